//! Chooses the sizes that dynamic dimensions have until a caller resizes an input.
//!
//! LiteRT prepares every kernel with these sizes when it loads a file, so they must fit the
//! graph: 1 does not suit an image that is pooled, or the depth of a matrix product.

use litesmith_ir::{Dim, Graph, Known, Node, Symbol, Type};
use rustc_hash::FxHashMap;

/// How many times the sizes are changed before the search gives up.
const ATTEMPTS: usize = 24;

/// The largest size that is tried without a hint from the graph.
const LARGEST_GUESS: i64 = 1024;

/// A size for each symbol of a graph's inputs.
#[derive(Clone)]
pub struct Sizes<'m> {
    graph: &'m Graph,
    chosen: FxHashMap<Symbol, i64>,
}

impl<'m> Sizes<'m> {
    /// The source's own sizes, and elsewhere the first that every operator accepts, or else 1.
    pub fn choose(graph: &'m Graph) -> Self {
        let dims = graph.inputs().iter().flat_map(|&v| graph.shape(v).iter());
        let symbols: Vec<_> = dims.filter_map(Dim::symbol).collect();
        let first = |&symbol: &Symbol| (symbol, graph.default_size(symbol).unwrap_or(1) as i64);
        let chosen = symbols.iter().map(first).collect();
        let mut sizes = Self { graph, chosen };
        let mut free = symbols;
        free.retain(|&symbol| graph.default_size(symbol).is_none());
        if free.is_empty() {
            return sizes;
        }
        let nodes: Vec<_> = graph.nodes(graph.body()).collect();
        for _ in 0..ATTEMPTS {
            let Some(unfit) = nodes.iter().position(|&node| !sizes.fit(node)) else {
                break;
            };
            let mut changes = sizes.changes(nodes[unfit], &free);
            let better = changes.find(|sizes| nodes[..=unfit].iter().rev().all(|&n| sizes.fit(n)));
            drop(changes);
            match better {
                Some(better) => sizes = better,
                None => break,
            }
        }
        sizes
    }

    /// A dimension's size. One that data decides is 1 unless the source says otherwise.
    pub fn of(&self, dim: &Dim) -> i64 {
        let size = |symbol| {
            let stated = || Some(self.graph.default_size(symbol)? as i64);
            self.chosen
                .get(&symbol)
                .copied()
                .or_else(stated)
                .or(Some(1))
        };
        dim.evaluate(&size).filter(|&size| size >= 0).unwrap_or(1)
    }

    /// Other sizes for the symbols that an operator sees: one symbol at a time, then all but the
    /// batch, then all.
    fn changes(&self, node: Node, free: &[Symbol]) -> impl Iterator<Item = Self> {
        let graph = self.graph;
        let values = graph.operands(node).iter().chain(graph.results(node));
        let dims: Vec<_> = values.flat_map(|&v| graph.shape(v).iter()).collect();
        let mut seen = free.to_vec();
        seen.retain(|&symbol| {
            let without = |other| (other != symbol).then_some(LARGEST_GUESS);
            dims.iter().any(|dim| dim.evaluate(&without).is_none())
        });
        let is_batch = |symbol| graph.carrier(symbol).is_some_and(|(_, axis)| axis == 0);
        let inner = seen.iter().copied().filter(|&s| !is_batch(s)).collect();
        let mut groups: Vec<Vec<_>> = seen.iter().rev().map(|&symbol| vec![symbol]).collect();
        groups.extend([inner, seen]);

        let doubled = std::iter::successors(Some(2), |size| Some(size * 2));
        let mut guesses: Vec<_> = doubled.take_while(|&size| size <= LARGEST_GUESS).collect();
        guesses.extend(dims.iter().map(|dim| self.of(dim)).filter(|&size| size > 1));
        guesses.extend(3..8);
        let current = self.clone();
        let pairs = groups.into_iter().flat_map(move |group| {
            let guesses = guesses.clone().into_iter();
            guesses.map(move |guess| (group.clone(), guess))
        });
        pairs.map(move |(group, guess)| {
            let mut changed = current.clone();
            changed
                .chosen
                .extend(group.iter().map(|&symbol| (symbol, guess)));
            changed
        })
    }

    fn exact(&self, dim: &Dim) -> Option<Dim> {
        let size = dim.evaluate(&|symbol| self.chosen.get(&symbol).copied());
        size.map(Dim::new)
    }

    /// Whether an operator accepts these sizes and gives something. One that data decides does.
    fn fit(&self, node: Node) -> bool {
        let graph = self.graph;
        let results = graph.results(node).iter();
        let mut dims = results.flat_map(|&result| graph.shape(result).iter());
        let vanishes = |dim: &Dim| self.exact(dim).is_some_and(|size| size.offset() < 1);
        if dims.any(|dim| dim.fixed().is_none() && vanishes(dim)) {
            return false;
        }
        let operands = graph.operands(node).iter().map(|&value| graph.known(value));
        let operands: Vec<_> = operands.collect();
        let exact = |known: &Known| -> Option<(Type, Option<Vec<_>>)> {
            let dims = known.ty.shape.iter().map(|dim| self.exact(dim));
            let element = |element: &Option<Dim>| self.exact(element.as_ref()?);
            let contents = known.contents.map(|all| all.iter().map(element).collect());
            Some((
                known.ty.with_shape(dims.collect::<Option<Vec<_>>>()?),
                contents,
            ))
        };
        let Some(exact) = operands
            .iter()
            .flatten()
            .map(exact)
            .collect::<Option<Vec<_>>>()
        else {
            return true;
        };
        let mut exact = exact.iter();
        let operands = operands.iter().map(|known| {
            let (known, (ty, contents)) = (known.as_ref()?, exact.next()?);
            Some(Known {
                ty,
                constant: known.constant,
                contents: contents.as_deref(),
            })
        });
        graph
            .op(node)
            .infer(&operands.collect::<Vec<_>>(), &mut 0)
            .is_ok()
    }
}
