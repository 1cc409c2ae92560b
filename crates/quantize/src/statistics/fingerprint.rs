//! Names each float value by the computation behind it.
//!
//! Two values with one key hold the same numbers on the same samples, in whatever graph they are.
//! The reverse need not hold: a key that differs without cause only costs a range computed anew.

use std::hash::Hash;

use litesmith_ir::ops::Effect;
use litesmith_ir::{Dim, Graph, Model, Node, Origin, Region, Value};
use litesmith_tensor::DType;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::Xxh3;

use super::extremes::channels;

pub(super) type Key = u128;

fn digest(parts: impl Hash) -> Key {
    let mut state = Xxh3::new();
    parts.hash(&mut state);
    state.digest128()
}

/// For each entry, its float32 inputs, parameters and results in order, with their keys.
pub(super) fn keys(model: &Model) -> Vec<Vec<(Value, Key)>> {
    let graphs = Vec::from_iter(model.graphs().map(Walk::of));
    // Any graph may write what another reads.
    let state = digest(Vec::from_iter(graphs.iter().map(|walk| walk.effects)));
    let entries = graphs.iter().take(model.entries.len());
    entries.map(|walk| walk.keys(state)).collect()
}

/// A computation in terms of the parameters around it, whatever those hold.
#[derive(Clone, Copy, Default, Hash)]
struct Formula {
    hash: Key,
    reads_state: bool,
}

impl Formula {
    fn with(self, other: Self) -> Self {
        Self {
            hash: digest((self.hash, other.hash)),
            reads_state: self.reads_state || other.reads_state,
        }
    }

    fn of(parts: impl Hash) -> Self {
        Self {
            hash: digest(parts),
            reads_state: false,
        }
    }
}

struct Walk<'a> {
    graph: &'a Graph,
    values: FxHashMap<Value, Formula>,
    nodes: FxHashMap<Node, Formula>,
    /// All the operators with effects so far, in order.
    effects: Key,
}

impl<'a> Walk<'a> {
    fn of(graph: &'a Graph) -> Self {
        let mut walk = Self {
            graph,
            values: FxHashMap::default(),
            nodes: FxHashMap::default(),
            effects: 0,
        };
        walk.region(graph.body(), 0);
        walk
    }

    /// The formula of what a region yields.
    fn region(&mut self, region: Region, depth: usize) -> Formula {
        let graph = self.graph;
        for (position, &parameter) in graph.parameters(region).iter().enumerate() {
            // The size of a batch changes nothing, but samples of another size are other samples.
            let sizes = Vec::from_iter(graph.shape(parameter).iter().skip(1).map(Dim::size));
            let formula = Formula::of(("parameter", depth, position, sizes));
            self.define(parameter, formula);
        }
        graph.nodes(region).for_each(|node| self.node(node, depth));
        self.operands(graph.terminator(region))
    }

    fn node(&mut self, node: Node, depth: usize) {
        let graph = self.graph;
        let mut formula = Formula::of(format!("{:?}", graph.op(node))).with(self.operands(node));
        for &region in graph.regions(node) {
            formula = formula.with(self.region(region, depth + 1));
        }
        if graph.effect(node) != Effect::None {
            self.effects = digest((self.effects, formula));
            formula = Formula {
                hash: self.effects,
                reads_state: true,
            };
        }
        self.nodes.insert(node, formula);
        for (position, &result) in graph.results(node).iter().enumerate() {
            self.define(result, formula.with(Formula::of(position)));
        }
    }

    fn operands(&mut self, node: Node) -> Formula {
        let graph = self.graph;
        let mut all = Formula::default();
        for &operand in graph.operands(node) {
            if !self.values.contains_key(&operand) {
                let formula = match graph.origin(operand) {
                    Origin::Constant(constant) => Formula::of(constant.fingerprint()),
                    Origin::State => Formula::of(("state", self.values.len())),
                    _ => Formula::default(),
                };
                self.define(operand, formula);
            }
            all = all.with(self.values[&operand]);
        }
        all
    }

    fn define(&mut self, value: Value, formula: Formula) {
        let ty = self.graph.ty(value);
        let meaning = (ty.dtype.name(), format!("{:?}", ty.quantization));
        (self.values).insert(value, formula.with(Formula::of(meaning)));
    }

    fn keys(&self, state: Key) -> Vec<(Value, Key)> {
        let (graph, mut keys) = (self.graph, Vec::new());
        // What a value in a branch or loop holds also depends on when, and on what, that runs.
        let mut pending = vec![(graph.body(), Formula::default())];
        while let Some((region, context)) = pending.pop() {
            let mut values = graph.parameters(region).to_vec();
            for node in graph.nodes(region) {
                values.extend(graph.results(node));
                for (position, &inner) in graph.regions(node).iter().enumerate() {
                    let owner = self.nodes[&node].with(Formula::of(position));
                    pending.push((inner, context.with(owner)));
                }
            }
            values.retain(|&value| graph.dtype(value) == DType::F32);
            keys.extend(values.into_iter().map(|value| {
                let Formula { hash, reads_state } = context.with(self.values[&value]);
                let state = reads_state.then_some(state);
                (value, digest((hash, state, channels(graph.ty(value)))))
            }));
        }
        keys
    }
}
