//! Which outputs depend on what.

use litesmith_ir::ops::{Effect, Generation};
use litesmith_ir::{Graph, Model, Node, Op};

/// Whether a call can change what a later call answers.
pub(crate) fn has_state(model: &Model) -> bool {
    model.entries.iter().any(|entry| {
        let graph = &entry.graph;
        (graph.nodes(graph.body())).any(|node| graph.effect(node) == Effect::Writes)
    })
}

/// For each output, whether the elements of the inputs have a way to it.
pub(crate) fn follows_inputs(graph: &Graph) -> Vec<bool> {
    let mut marked = vec![false; graph.value_bound()];
    (graph.inputs().iter()).for_each(|input| marked[input.index()] = true);
    spread(graph, marked, |node, is_reached| {
        is_reached && !matches!(graph.op(node), Op::Generation(Generation::ShapeOf(_)))
    })
}

/// For each output, whether random numbers have a way to it.
pub(crate) fn follows_chance(graph: &Graph) -> Vec<bool> {
    let draws = |&node: &Node| {
        let op = graph.op(node).inner();
        matches!(op, Op::Generation(_)) && op.spec().effect != Effect::None
    };
    let mut is_stored = false;
    let marked = vec![false; graph.value_bound()];
    let mut outputs = spread(graph, marked, |node, is_reached| {
        let mut inner = graph.regions(node).iter().flat_map(|&at| graph.walk(at));
        let is_random = is_reached || draws(&node) || inner.any(|node| draws(&node));
        is_stored |= is_random && graph.effect(node) == Effect::Writes;
        is_random
    });
    outputs.iter_mut().for_each(|output| *output |= is_stored);
    outputs
}

/// Marks the results of each operator for which `marks` holds, given whether it uses a marked
/// value, and returns the marks of the outputs.
fn spread(
    graph: &Graph,
    mut marked: Vec<bool>,
    mut marks: impl FnMut(Node, bool) -> bool,
) -> Vec<bool> {
    for node in graph.nodes(graph.body()) {
        let captures = graph.captures(node);
        let mut used = graph.operands(node).iter().chain(&captures);
        if marks(node, used.any(|value| marked[value.index()])) {
            (graph.results(node).iter()).for_each(|result| marked[result.index()] = true);
        }
    }
    let outputs = graph.outputs().iter();
    outputs.map(|output| marked[output.index()]).collect()
}
