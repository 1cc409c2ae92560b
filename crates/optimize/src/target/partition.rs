//! Works out which operators an accelerator takes over, and in how many pieces.

use litesmith_ir::ops::{If, ResetState, VarHandle, While};
use litesmith_ir::{Graph, Node, Origin, Region, Value};
use litesmith_tensor::DType;
use rustc_hash::FxHashMap;

use super::{Partitions, Refusal, Target};

/// Operators of one region that a target runs as a whole.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Partition {
    /// The graph's body, or a branch or a loop's part.
    pub region: Region,
    /// The operators, in the graph's order.
    pub nodes: Vec<Node>,
}

/// Where each operator of a graph runs.
#[derive(Debug, Clone, Default)]
pub struct Placement {
    /// What the target takes: the body's partitions in the order in which they run, then others'.
    pub partitions: Vec<Partition>,
    /// Each other operator, and why it is left out.
    pub left_out: Vec<(Node, Refusal)>,
}

impl Target {
    /// Divides a graph as LiteRT does. `is_initialized` says whether its file starts it with a
    /// call of the initializer.
    pub fn place(&self, graph: &Graph, is_initialized: bool) -> Placement {
        let (nodes, mut refusals) = (graph.walk(graph.body()), self.refusals(graph));
        let inner = nodes.iter().flat_map(|&node| graph.regions(node)).copied();
        let mut partitions = Vec::new();
        for region in [graph.body()].into_iter().chain(inner) {
            let is_taken = |node| !refusals.contains_key(&node);
            let starts_outside = is_initialized && region == graph.body();
            let runs = match self.fallback {
                Some(_) => runs(graph, region, &is_taken, starts_outside),
                None => vec![graph.nodes(region).filter(|&node| is_taken(node)).collect()],
            };
            let chosen = match self.partitions {
                Partitions::All => None,
                Partitions::First => Some(0),
                Partitions::Largest => (0..runs.len()).rev().max_by_key(|&run| runs[run].len()),
            };
            for (run, nodes) in runs.into_iter().enumerate() {
                if chosen.is_some_and(|chosen| chosen != run) {
                    refusals.extend(nodes.into_iter().map(|n| (n, Refusal::OtherPartition)));
                } else if !nodes.is_empty() {
                    partitions.push(Partition { region, nodes });
                }
            }
        }
        let explained = |node| Some((node, *refusals.get(&node)?));
        Placement {
            partitions,
            left_out: nodes.into_iter().filter_map(explained).collect(),
        }
    }

    /// Why each operator that is left out is so, partitions aside.
    pub(crate) fn refusals(&self, graph: &Graph) -> FxHashMap<Node, Refusal> {
        let (nodes, mut refusals) = (graph.walk(graph.body()), FxHashMap::default());
        // A file states one version for all operators of a kind.
        let mut versions = FxHashMap::default();
        for &node in &nodes {
            let version = versions.entry(graph.op(node).file_name()).or_insert(1);
            *version = graph.version(node).number.max(*version);
        }
        for node in nodes.into_iter().rev() {
            let op = graph.op(node);
            let outdated = self
                .max_version(op)
                .filter(|&most| versions[op.file_name()] > most);
            let uses = graph.results(node).iter().flat_map(|&v| graph.uses(v));
            let mut users = uses.map(|at| refusals.contains_key(&at.node));
            // Unpacked constants are not written anywhere, so no other kernel can read them.
            let is_unneeded = match op.is::<VarHandle>() {
                _ if self.fallback.is_none() => false,
                true => users.all(|is_refused| is_refused),
                false => self.unpacks(graph, node) && users.any(|is_refused| is_refused),
            };
            let unneeded = is_unneeded.then_some(Refusal::Unneeded);
            let refusal = self.refusal(graph, node).or(outdated.map(Refusal::Version));
            refusals.extend(refusal.or(unneeded).map(|why| (node, why)));
        }
        refusals
    }
}

/// The runs of operators that are taken. Starting with the first operator's side, each side in
/// turn runs all that it can. Operators on resources, and those with regions, keep their order.
fn runs(
    graph: &Graph,
    region: Region,
    is_taken: &dyn Fn(Node) -> bool,
    starts_outside: bool,
) -> Vec<Vec<Node>> {
    // The target's turns are the odd ones.
    let first = usize::from(!starts_outside && graph.nodes(region).next().is_some_and(is_taken));
    let (mut written, mut ordered) = (FxHashMap::<Value, usize>::default(), first);
    let mut runs: Vec<Vec<Node>> = Vec::new();
    for node in graph.nodes(region) {
        let (op, operands) = (graph.op(node).inner(), graph.operands(node));
        let mut values = operands.iter().chain(graph.results(node));
        let keeps_order = op.is::<If>()
            || op.is::<While>()
            || values.any(|&value| graph.dtype(value) == DType::Resource);
        let ready = operands.iter().filter_map(|value| written.get(value));
        let earliest = (ready.copied()).fold(if keeps_order { ordered } else { first }, usize::max);
        let turn = earliest + usize::from((earliest % 2 == 1) != is_taken(node));
        let is_reset =
            |v: &&Value| op.is::<ResetState>() && matches!(graph.origin(**v), Origin::State);
        let results = graph
            .results(node)
            .iter()
            .chain(operands.iter().filter(is_reset));
        written.extend(results.map(|&value| (value, turn)));
        if keeps_order {
            ordered = turn;
        }
        if turn % 2 == 1 {
            runs.resize(runs.len().max(turn / 2 + 1), Vec::new());
            runs[turn / 2].push(node);
        }
    }
    runs
}
