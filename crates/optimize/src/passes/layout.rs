//! Chooses the order of axes for the whole graph, so that the fewest elements are transposed.
//!
//! Most operators can work on transposed operands and give a transposed result. Those that feed
//! each other form a group, around which lie transposes and operators with a fixed layout. For each
//! order that those transposes have, a minimum cut says which of the group should take it up: a
//! value costs a transpose exactly if it is made or wanted in both layouts.

mod cut;
mod ports;
mod shuffles;
#[cfg(test)]
mod tests;
mod turn;

use litesmith_ir::ops::{ShapeOf, Transpose};
use litesmith_ir::{Builder, Folder, Graph, Location, Node, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use self::cut::{Cut, Pin};
pub use self::ports::channels_last;
use self::turn::{Turnable, inverse, transposed};
use crate::matcher::Matcher;

/// What `--disable` calls this pass.
pub(crate) const LAYOUT: &str = "choose-layout";

/// Turning one group can join it to the next.
const MOST_SWEEPS: usize = 4;

/// Beyond this many operators, the rest of a group counts as fixed. A cut takes quadratic time.
const LARGEST_GROUP: usize = 2048;

/// What any operator costs, in elements moved, and what a dynamic size is taken to be.
const OVERHEAD: u64 = 256;
const TYPICAL_SIZE: i64 = 64;

/// Turns at most `most` groups, and gives a place in each.
pub(crate) fn choose_layout(graph: &mut Graph, folder: Folder, most: usize) -> Vec<Location> {
    let mut turned = Vec::new();
    if most > 0 {
        shuffles::move_to_last_axis(graph, folder);
    }
    for _ in 0..MOST_SWEEPS {
        let (before, mut seen) = (turned.len(), FxHashSet::default());
        let nodes = graph.walk(graph.body());
        if !nodes.iter().any(|&node| graph.op(node).is::<Transpose>()) {
            break;
        }
        for &node in nodes.iter().filter(|_| most > 0) {
            merge_transposes(graph, node, folder);
        }
        let positions: FxHashMap<_, _> = graph
            .walk(graph.body())
            .into_iter()
            .zip(0_usize..)
            .collect();
        for node in nodes {
            if turned.len() == most || graph.parent(node).is_none() || seen.contains(&node) {
                continue;
            }
            let Some(group) = Group::around(Matcher(graph, None), node) else {
                continue;
            };
            seen.extend(group.members.keys().copied());
            let plans = group
                .orders()
                .into_iter()
                .filter_map(|order| group.plan(order));
            let Some(mut plan) = plans.max_by_key(|plan| plan.saving) else {
                continue;
            };
            turned.push(graph.location(node).clone());
            // The outcome is the same in any order, but the file's bytes would not be.
            plan.nodes
                .sort_by_key(|node| (positions.get(node), node.index()));
            for node in plan.nodes {
                turn(graph, node, &plan.order, folder);
            }
        }
        if turned.len() == before {
            break;
        }
    }
    turned
}

/// Puts a transposed twin of an operator in its place, between transposes that make up for it.
fn turn(graph: &mut Graph, node: Node, order: &[usize], folder: Folder) {
    let Some(turnable) = graph
        .parent(node)
        .and_then(|_| Turnable::of(Matcher(graph, None), node))
    else {
        return;
    };
    if let Ok(results) = turnable.build(&Builder::before(graph, node, folder), order) {
        for user in replace(graph, node, &results) {
            merge_transposes(graph, user, folder);
        }
    }
}

/// Makes one transpose, or none, of an operator that transposes what a transpose gives.
fn merge_transposes(graph: &mut Graph, node: Node, folder: Folder) {
    let g = Matcher(graph, None);
    let view = g
        .parent(node)
        .filter(|_| g.is_plain(node))
        .and_then(|_| g.view(node));
    let Some((source, order)) = view.and_then(|view| Some((view.source, view.order?))) else {
        return;
    };
    if g.of::<Transpose, 2>(source).is_some()
        && let Ok(merged) = transposed(&Builder::before(graph, node, folder), source, &order)
    {
        replace(graph, node, &[merged]);
    }
}

/// Replaces an operator's results, and gives their users.
fn replace(graph: &mut Graph, node: Node, results: &[Value]) -> Vec<Node> {
    let mut users = Vec::new();
    for (old, &new) in graph.results(node).to_vec().into_iter().zip(results) {
        users.extend(graph.uses(old).iter().map(|at| at.node));
        graph.replace(old, new);
    }
    graph.erase_if_dead(node);
    users
}

/// Operators of one rank that could take up another order, and that feed each other.
struct Group<'g> {
    g: Matcher<'g>,
    rank: usize,
    /// Each with its number in the cut.
    members: FxHashMap<Node, (usize, Turnable)>,
    /// What they take and give, constants aside.
    values: Vec<Value>,
    has_value: FxHashSet<Value>,
}

/// Which of a group should take up an order.
struct Plan {
    order: Vec<usize>,
    nodes: Vec<Node>,
    saving: u64,
}

impl<'g> Group<'g> {
    fn around(g: Matcher<'g>, start: Node) -> Option<Self> {
        let rank = Turnable::of(g, start)?.rank;
        let mut group = Self {
            g,
            rank,
            members: FxHashMap::default(),
            values: Vec::new(),
            has_value: FxHashSet::default(),
        };
        let mut pending = vec![start];
        while let Some(node) = pending
            .pop()
            .filter(|_| group.members.len() < LARGEST_GROUP)
        {
            let is_new = !group.members.contains_key(&node) && g.parent(node) == g.parent(start);
            let Some(turnable) = is_new
                .then(|| Turnable::of(g, node))
                .flatten()
                .filter(|other| other.rank == rank)
            else {
                continue;
            };
            for value in turnable.values(g) {
                if !group.has_value.insert(value) {
                    continue;
                }
                group.values.push(value);
                if g.rank(value) == rank {
                    pending.extend(g.producer(value));
                    pending.extend(g.uses(value).iter().map(|at| at.node));
                }
            }
            group.members.insert(node, (group.members.len(), turnable));
        }
        Some(group)
    }

    fn order_of(&self, node: Node) -> Option<Vec<usize>> {
        self.g.is_plain(node).then(|| self.g.view(node)?.order)?
    }

    /// The orders that would cancel a transpose around the group.
    fn orders(&self) -> Vec<Vec<usize>> {
        let mut orders = Vec::new();
        for &value in self
            .values
            .iter()
            .filter(|&&value| self.g.rank(value) == self.rank)
        {
            let made = self.g.producer(value).and_then(|node| self.order_of(node));
            orders.extend(made.map(|order| inverse(&order)));
            orders.extend(
                self.g
                    .uses(value)
                    .iter()
                    .filter_map(|at| self.order_of(at.node)),
            );
        }
        orders.sort();
        orders.dedup();
        orders
    }

    fn plan(&self, order: Vec<usize>) -> Option<Plan> {
        let mut cut = Cut::new(self.members.len());
        for &value in &self.values {
            cut.join(self.cost(value, &order), &self.pins(value, &order));
        }
        for (&node, (number, turnable)) in &self.members {
            if self.g.pads_for_window(node) {
                cut.join(
                    elements(self.g, self.g.output(node)),
                    &[Pin::Free(*number), Pin::Kept],
                );
            }
            let slowed = turnable.slowed(self.g, &order);
            cut.join(
                slowed.map_or(0, |value| elements(self.g, value) / 2),
                &[Pin::Free(*number), Pin::Kept],
            );
        }
        let (saving, is_turned) = cut.solve();
        let nodes = self
            .members
            .iter()
            .filter(|(_, (number, _))| is_turned[*number]);
        (saving > 0).then(|| Plan {
            order,
            nodes: nodes.map(|(&node, _)| node).collect(),
            saving,
        })
    }

    /// Whether transposing a value moves any element, rather than only axes of size 1.
    fn moves(&self, value: Value, order: &[usize]) -> bool {
        let shape = self.g.shape(value);
        let is_long = |&&axis: &&usize| {
            (axis + shape.len())
                .checked_sub(self.rank)
                .is_some_and(|own| shape[own] != 1)
        };
        !order.iter().filter(is_long).is_sorted()
    }

    fn cost(&self, value: Value, order: &[usize]) -> u64 {
        OVERHEAD
            + if self.moves(value, order) {
                elements(self.g, value)
            } else {
                0
            }
    }

    /// The layouts in which a value is made and wanted. What merges with a transpose has no wish.
    fn pins(&self, value: Value, order: &[usize]) -> Vec<Pin> {
        let g = self.g;
        let member = |node: Node| {
            let (number, turnable) = self.members.get(&node)?;
            turnable
                .values(g)
                .contains(&value)
                .then_some(Pin::Free(*number))
        };
        let is_transpose = |node: Node| self.order_of(node).is_some();
        // A transpose within the group would be counted at both its ends.
        let outer = |node: Node, cancels: &[usize], far_end: Value| match self.order_of(node) {
            Some(_) if self.has_value.contains(&far_end) || g.rank(value) != self.rank => {
                Some(Pin::Kept)
            }
            Some(own) => (own == cancels).then_some(Pin::Turned),
            None if g.reshape(node).is_some() => {
                let mut beyond = g
                    .uses(far_end)
                    .iter()
                    .map(|at| at.node)
                    .chain(g.producer(far_end))
                    .filter(|&other| other != node);
                (self.moves(value, order) && !beyond.all(is_transpose)
                    || g.producer(far_end).is_none())
                .then_some(Pin::Kept)
            }
            None => (!g.op(node).is::<ShapeOf>()).then_some(Pin::Kept),
        };
        let made = match g.source(value) {
            Some(node) if g.view(node).is_some() => {
                outer(node, &inverse(order), g.operands(node)[0])
            }
            node => Some(node.and_then(member).unwrap_or(Pin::Kept)),
        };
        let wanted = g
            .uses(value)
            .iter()
            .filter_map(|at| match g.is_plain(at.node) {
                true => member(at.node).or_else(|| outer(at.node, order, g.output(at.node))),
                false => Some(Pin::Kept),
            });
        made.into_iter().chain(wanted).collect()
    }
}

fn elements(g: Matcher, value: Value) -> u64 {
    let size = |dim: &litesmith_ir::Dim| dim.size().unwrap_or(TYPICAL_SIZE as usize) as u64;
    let count = g.shape(value).iter().map(size).fold(1, u64::saturating_mul);
    count.min(litesmith_tensor::limits::ELEMENTS as u64)
}
