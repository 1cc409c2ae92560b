//! Dynamic dimensions as formulas, which MLIR's types have no place for.

use rustc_hash::FxHashMap;

use super::joined;
use crate::{Atom, Dim, Graph, Symbol};

/// Numbers symbols in the order in which they are printed.
#[derive(Default)]
pub(super) struct Symbols(FxHashMap<Symbol, usize>);

impl Symbols {
    pub(super) fn expression(&mut self, dim: &Dim) -> String {
        let mut terms = Vec::new();
        for (atoms, coefficient) in dim.terms() {
            let factors: Vec<_> = atoms.iter().map(|atom| self.atom(atom)).collect();
            terms.push(match coefficient {
                1 => factors.join("*"),
                -1 => format!("-{}", factors.join("*")),
                _ => format!("{coefficient}*{}", factors.join("*")),
            });
        }
        if dim.offset() != 0 || terms.is_empty() {
            terms.push(dim.offset().to_string());
        }
        terms.join(" + ").replace("+ -", "- ")
    }

    /// The sizes that the symbols so far have until a caller resizes them, if the source gave any.
    pub(super) fn default_sizes(&self, graph: &Graph) -> Option<String> {
        let known = self
            .0
            .iter()
            .filter_map(|(&symbol, number)| Some((number, graph.default_size(symbol)?)));
        let mut known: Vec<_> = known.collect();
        known.sort_unstable();
        let sizes = joined(
            known
                .iter()
                .map(|(number, size)| format!("s{number} = {size}")),
        );
        (!known.is_empty()).then(|| format!("litesmith.default_sizes = {{{sizes}}}"))
    }

    fn atom(&mut self, atom: &Atom) -> String {
        let (function, arguments) = match atom {
            Atom::Symbol(symbol) => {
                let next = self.0.len();
                return format!("s{}", self.0.entry(*symbol).or_insert(next));
            }
            Atom::Floor(a, b) => ("floordiv", vec![a, b]),
            Atom::Min(a, b) => ("min", vec![a, b]),
            Atom::Max(a, b) => ("max", vec![a, b]),
            Atom::Broadcast(dims) => ("broadcast", dims.iter().collect()),
        };
        let arguments = joined(arguments.into_iter().map(|dim| self.expression(dim)));
        format!("{function}({arguments})")
    }
}
