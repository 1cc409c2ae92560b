//! Ranges that were learned in training.
//!
//! The operators that round activations stay in the float graph, where they clip as they did in
//! training. In the integer graph each is just the type of a tensor.

mod defaults;
mod lattice;
mod rounders;

use litesmith_ir::ops::{Mean, Quantizing, Unary};
use litesmith_ir::{Entry, Graph, Model, Node, Notice, Op, Value};
use litesmith_tensor::DType;
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use rounders::{dissolve, rounds};

use crate::integer::{copies, data, float_results, shares_scale};
use crate::layer::Layer;
use crate::{Activations, Grid, Plan, Request, Result, Weights};

/// Whether the model's trained ranges are to become integer operators. A recipe that computes
/// wholly in float, as fp16 does, leaves them as arithmetic.
pub(crate) fn applies(model: &Model, request: &Request) -> bool {
    model.graphs().any(|graph| {
        let nodes = graph.walk(graph.body());
        let is_float = |recipe: &crate::Recipe| {
            let mut choices = nodes.iter().map(|&node| recipe.choice(graph, node));
            choices.all(|choice| choice.activations == Activations::Float)
        };
        is_trained(graph, &nodes) && !request.recipe.as_ref().is_some_and(is_float)
    })
}

fn is_trained(graph: &Graph, nodes: &[Node]) -> bool {
    !graph.trained_steps().is_empty() || nodes.iter().any(|&node| rounds(graph.op(node)))
}

/// Which operators are to compute in integers.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    /// None.
    Nothing,
    /// Those that training prepared for it.
    Trained,
    /// Those that the recipe names.
    Recipe,
    /// All that can.
    Everything,
}

/// Moves a graph's trained ranges and weights into its plan, and then the default range.
pub(crate) fn adopt(entry: &Entry, plan: &mut Plan, request: &Request) -> Result<()> {
    let graph = &entry.graph;
    let nodes = graph.walk(graph.body());
    let is_dynamic = |&node: &Node| plan.choice(node).activations == Activations::Dynamic;
    let has_edges = request.input_type.is_some() || request.output_type.is_some();
    let scope = match request.recipe {
        Some(_) if nodes.iter().any(|&node| plan.integers(node).is_some()) => Scope::Recipe,
        Some(_) if !nodes.iter().any(is_dynamic) => Scope::Nothing,
        None if request.default_range.is_some() => Scope::Everything,
        _ if !is_trained(graph, &nodes) => Scope::Nothing,
        _ if has_edges => Scope::Everything,
        _ => Scope::Trained,
    };
    let mut layers = FxHashSet::default();
    if !graph.trained_steps().is_empty() {
        let lattices = lattice::Lattices::of(graph);
        for &node in &nodes {
            let is_left = plan.choice(node).weights.integers().is_none();
            let is_recipes = matches!(scope, Scope::Nothing | Scope::Recipe);
            if !(is_left && is_recipes) && lattices.adopt(plan, node)? {
                layers.insert(node);
            }
        }
    }
    if scope != Scope::Nothing {
        let awaited = awaited(graph, &nodes);
        let mut walk = Walk {
            graph,
            plan,
            scope,
            layers: &layers,
            awaited,
            held: FxHashMap::default(),
        };
        let asked = walk.plan.clone();
        nodes.iter().for_each(|&node| walk.visit(node));
        // With nothing to compute in integers, rounding in float is exact and loses nothing.
        let computes = |&node: &Node| {
            plan.integers(node).is_some() && !rounds(graph.op(node)) && !copies(graph, node)
        };
        if scope == Scope::Trained && !nodes.iter().any(computes) {
            *plan = asked;
        }
        for &node in nodes
            .iter()
            .filter(|node| scope == Scope::Trained && layers.contains(node))
        {
            range_at_each_call(graph, plan, node);
        }
    }
    // Nobody asked for integers, so it is no error if the ranges suffice for none.
    plan.has_data |= scope == Scope::Trained;
    if let Some(range) = request.default_range {
        defaults::fill(entry, plan, range);
    }
    Ok(())
}

/// Lets a layer find its input's range at each call, if training gave one only to its weights and
/// its result. TensorFlow 1 leaves the first layer so.
fn range_at_each_call(graph: &Graph, plan: &mut Plan, node: Node) {
    let Some(Layer { input, output, .. }) = Layer::of(graph, node) else {
        return;
    };
    let is_integer = graph
        .producer(input)
        .is_some_and(|source| plan.integers(source).is_some());
    if is_integer || plan.range(graph, input).is_some() || !plan.grids.contains_key(&output) {
        return;
    }
    plan.choices.entry(node).or_default().activations = Activations::Dynamic;
    plan.notices.push(Notice {
        message: format!(
            "{} reads floats, since its input has no range; give --input-range or --calibration",
            graph.op(node)
        ),
        location: graph.location(node).clone(),
    });
}

/// The operators whose results lead to a trained range.
fn awaited(graph: &Graph, nodes: &[Node]) -> FxHashSet<Node> {
    let mut awaited = FxHashSet::default();
    for &node in nodes.iter().rev() {
        if rounds(graph.op(node)) || awaited.contains(&node) {
            awaited.extend(data(graph, node).filter_map(|value| graph.producer(value)));
        }
    }
    awaited
}

/// Follows trained levels forwards through a graph.
struct Walk<'a> {
    graph: &'a Graph,
    plan: &'a mut Plan,
    scope: Scope,
    /// The layers whose weights were trained.
    layers: &'a FxHashSet<Node>,
    awaited: FxHashSet<Node>,
    /// The nearest trained levels behind each tensor, and whether it lies within them.
    held: FxHashMap<Value, (Grid, bool)>,
}

impl Walk<'_> {
    fn visit(&mut self, node: Node) {
        let graph = self.graph;
        if self.scope == Scope::Recipe && self.plan.integers(node).is_none() {
            return;
        }
        if rounds(graph.op(node)) {
            return self.visit_rounder(node);
        }
        let variables = || data(graph, node).filter(|&value| graph.constant(value).is_none());
        let sources: Vec<_> = variables()
            .filter_map(|value| self.held.get(&value).copied())
            .collect();
        let widest = sources
            .iter()
            .map(|(grid, _)| *grid)
            .max_by_key(|grid| grid.dtype.bits());
        let is_within = sources.len() == variables().count()
            && sources
                .iter()
                .all(|&(grid, within)| within && Some(grid) == widest);
        // These have a scale of their own, but never leave their operand's range.
        let stays = matches!(
            graph.op(node),
            Op::Unary(Unary::Relu(_) | Unary::Relu0To1(_) | Unary::ReluN1To1(_))
        ) || graph.op(node).is::<Mean>();
        for (result, grid) in
            float_results(graph, node).filter_map(|result| Some((result, widest?)))
        {
            self.held.insert(
                result,
                (grid, is_within && (stays || shares_scale(graph, node))),
            );
            if is_within && stays && !self.plan.spreads.contains_key(&result) {
                self.plan.grids.insert(result, grid);
            }
        }
        if self.is_wished(node, widest.is_some()) {
            let is_trained =
                is_within || self.awaited.contains(&node) || self.layers.contains(&node);
            self.wish(node, widest.filter(|_| is_trained).map(|grid| grid.dtype));
        }
    }

    /// Past the last trained range, integers would add rounding that training never saw.
    fn is_wished(&mut self, node: Node, follows_range: bool) -> bool {
        let graph = self.graph;
        if self.scope != Scope::Trained || self.layers.contains(&node) {
            return true;
        }
        let is_ranged =
            |value| self.plan.given.contains_key(&value) || self.plan.spreads.contains_key(&value);
        let is_fed = follows_range || data(graph, node).any(is_ranged);
        let is_between = is_fed && self.awaited.contains(&node);
        if is_between && Layer::of(graph, node).is_some() {
            self.plan.notices.push(Notice {
                message: format!(
                    "{} stays in float, since its weights were not trained in 8 bits; --quantize int8 rounds them",
                    graph.op(node)
                ),
                location: graph.location(node).clone(),
            });
            return false;
        }
        let is_exact = |value| self.held.get(&value).is_some_and(|&(_, within)| within);
        is_between
            || copies(graph, node) && follows_range && float_results(graph, node).all(is_exact)
    }

    /// Asks for an operator in the integers that it was trained in, or else in the recipe's.
    fn wish(&mut self, node: Node, trained: Option<DType>) {
        let choice = self.plan.choices.entry(node).or_default();
        choice.activations = match trained.or(choice.activations.integers()) {
            Some(DType::I16) => Activations::Int16,
            _ => Activations::Int8,
        };
        if choice.weights.integers().is_none() && self.scope != Scope::Trained {
            choice.weights = Weights::Int8;
        }
    }

    fn visit_rounder(&mut self, node: Node) {
        let (graph, result) = (self.graph, self.graph.results(node)[0]);
        let Some(grid) = rounders::grid(graph, node) else {
            self.plan.choices.remove(&node);
            self.plan.notices.push(Notice {
                message:
                    "a trained range stays float arithmetic, since no integer tensor has its levels"
                        .into(),
                location: graph.location(node).clone(),
            });
            return;
        };
        self.wish(node, Some(grid.dtype));
        self.plan.grids.insert(result, grid);
        self.held.insert(result, (grid, true));

        // What only this operator reads can be computed straight into its levels.
        let operand = graph.operands(node)[0];
        let mut readers = graph
            .uses(operand)
            .iter()
            .filter(|at| !rounders::reads_only_sizes(graph, at.node));
        let source = graph.producer(operand).map(|source| graph.op(source));
        if !readers.all(|at| at.node == node) || source.is_some_and(rounds) {
            return;
        }
        // An average must not have its input clipped to the narrower range of its result.
        if source.is_some_and(|op| op.spec().quantize == Quantizing::SameScale) {
            self.plan.spreads.insert(operand, grid.range().into());
        } else {
            self.plan.grids.insert(operand, grid);
        }
    }
}
