//! Dynamic dimensions as formulas, which MLIR's types have no place for.

use std::collections::{BTreeMap, BTreeSet};

use super::joined;
use crate::{Atom, Dim, Graph, Symbol};

/// Numbers a graph's symbols from 0 in the order in which they were made, which orders their terms.
pub(super) struct Symbols(BTreeMap<Symbol, usize>);

impl Symbols {
    pub(super) fn of(graph: &Graph) -> Self {
        let nodes = graph.walk(graph.body());
        let regions = nodes
            .iter()
            .flat_map(|&node| graph.regions(node))
            .copied()
            .chain([graph.body()]);
        let parameters = regions.flat_map(|region| graph.parameters(region));
        let values = parameters.chain(nodes.iter().flat_map(|&node| graph.results(node)));
        let (mut pending, mut found) = (
            Vec::from_iter(values.flat_map(|&value| graph.shape(value).iter())),
            BTreeSet::new(),
        );
        while let Some(dim) = pending.pop() {
            for atom in dim.terms().iter().flat_map(|(atoms, _)| atoms) {
                match atom {
                    Atom::Symbol(symbol) => _ = found.insert(*symbol),
                    Atom::Floor(a, b) | Atom::Min(a, b) | Atom::Max(a, b) => pending.extend([a, b]),
                    Atom::Broadcast(dims) => pending.extend(dims),
                }
            }
        }
        Self(found.into_iter().zip(0..).collect())
    }

    pub(super) fn expression(&self, dim: &Dim) -> String {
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

    /// The sizes that the symbols have until a caller resizes them, if the source gave any.
    pub(super) fn default_sizes(&self, graph: &Graph) -> Option<String> {
        let known = self
            .0
            .iter()
            .filter_map(|(&symbol, number)| Some((number, graph.default_size(symbol)?)));
        let known: Vec<_> = known.collect();
        let sizes = joined(
            known
                .iter()
                .map(|(number, size)| format!("s{number} = {size}")),
        );
        (!known.is_empty()).then(|| format!("litesmith.default_sizes = {{{sizes}}}"))
    }

    fn atom(&self, atom: &Atom) -> String {
        let (function, arguments) = match atom {
            Atom::Symbol(symbol) => return format!("s{}", self.0[symbol]),
            Atom::Floor(a, b) => ("floordiv", vec![a, b]),
            Atom::Min(a, b) => ("min", vec![a, b]),
            Atom::Max(a, b) => ("max", vec![a, b]),
            Atom::Broadcast(dims) => ("broadcast", dims.iter().collect()),
        };
        let arguments = joined(arguments.into_iter().map(|dim| self.expression(dim)));
        format!("{function}({arguments})")
    }
}
