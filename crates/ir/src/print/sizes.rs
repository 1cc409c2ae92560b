//! Dynamic dimensions as formulas, which MLIR's types have no place for.

use rustc_hash::FxHashMap;

use super::joined;
use crate::{Atom, Dim, Symbol};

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
