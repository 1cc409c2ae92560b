//! Orders operators so that the tensors that are alive at once take as few bytes as possible.
//!
//! What is alive depends only on which operators have run, not on their order. So the search keeps
//! the best way to each such set, and goes on from the most promising sets of each size. It is
//! exact for a graph with few parallel branches.

use std::rc::Rc;

use litesmith_ir::ops::{AssignVariable, Effect, ReadVariable, VarHandle};
use litesmith_ir::{Graph, Node, Op, Region, Value};
use litesmith_tensor::limits;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Sharing;

/// The most sets of one size that the search goes on from.
const WIDEST: usize = 512;

/// Bounds the width times the square of the number of operators.
const WORK: usize = 1 << 24;

/// Reorders each region for which an order with a lower peak is found.
pub(crate) fn lower_peak_memory(graph: &mut Graph) {
    let nodes = graph.walk(graph.body());
    let is_pinned =
        |&node: &Node| matches!(graph.op(node), Op::Opaque(op) if !op.offsets.is_empty());
    if nodes.iter().any(is_pinned) {
        return;
    }
    let inner = nodes.iter().flat_map(|&node| graph.regions(node)).copied();
    for region in inner.chain([graph.body()]).collect::<Vec<_>>() {
        let (nodes, end): (Vec<_>, _) = (graph.nodes(region).collect(), graph.terminator(region));
        for step in Problem::new(graph, region, &nodes).better_order() {
            graph.move_before(nodes[step], end);
        }
    }
}

/// A tensor in the arena.
struct Buffer {
    bytes: u64,
    users: Vec<usize>,
    /// Whether the region gives it.
    is_kept: bool,
}

/// An operator. It refers to others, and to buffers, by number.
#[derive(Default)]
struct Step {
    follows: Vec<usize>,
    precedes: Vec<usize>,
    operands: Vec<usize>,
    results: Vec<usize>,
    /// The operands that the result may replace, if this is their last use.
    replaces: Vec<usize>,
}

#[derive(Default)]
struct Problem {
    steps: Vec<Step>,
    buffers: Vec<Buffer>,
    /// The bytes that are alive before the first step.
    start: u64,
}

/// The steps that have run, last first.
struct Trail(usize, Option<Rc<Trail>>);

/// Dropping a long list would otherwise recurse along it.
impl Drop for Trail {
    fn drop(&mut self) {
        while let Some(mut earlier) = self.1.take().and_then(Rc::into_inner) {
            self.1 = earlier.1.take();
        }
    }
}

/// Some steps that have run.
#[derive(Clone)]
struct State {
    done: Vec<bool>,
    /// The same for the same steps in any order.
    key: u64,
    ready: Vec<usize>,
    alive: u64,
    peak: u64,
    trail: Option<Rc<Trail>>,
}

impl Problem {
    fn new(graph: &Graph, region: Region, nodes: &[Node]) -> Self {
        let (mut problem, mut numbers) = (Self::default(), FxHashMap::default());
        let kept: FxHashSet<_> = graph.yields(region).iter().collect();
        let results = nodes.iter().flat_map(|&node| graph.results(node));
        for value in graph.parameters(region).iter().chain(results) {
            let count = graph.shape(*value).count().size().unwrap_or(0);
            numbers.insert(*value, problem.buffers.len());
            problem.buffers.push(Buffer {
                bytes: graph.dtype(*value).bytes_for(count.min(1 << 36)) as u64,
                users: Vec::new(),
                is_kept: kept.contains(value),
            });
        }
        let positions: FxHashMap<_, _> = nodes.iter().zip(0..).collect();
        let mut effects = Effects::default();
        for (position, &node) in nodes.iter().enumerate() {
            let operands = graph.operands(node);
            let producers = operands.iter().filter_map(|&value| graph.producer(value));
            let producers = producers.filter_map(|node| positions.get(&node).copied());
            let step = Step {
                follows: distinct(producers.chain(effects.before(graph, node, position))),
                precedes: Vec::new(),
                operands: distinct(operands.iter().filter_map(|v| numbers.get(v).copied())),
                results: graph.results(node).iter().map(|v| numbers[v]).collect(),
                replaces: distinct(
                    replaceable(graph, node).filter_map(|v| numbers.get(&v).copied()),
                ),
            };
            for &earlier in &step.follows {
                problem.steps[earlier].precedes.push(position);
            }
            for &operand in &step.operands {
                problem.buffers[operand].users.push(position);
            }
            problem.steps.push(step);
        }
        let given = &problem.buffers[..graph.parameters(region).len()];
        let needed = given.iter().filter(|b| b.is_kept || !b.users.is_empty());
        problem.start = needed.map(|buffer| buffer.bytes).sum();
        problem
    }

    /// The bytes that are alive while `step` runs after `state`, and once it has.
    fn cost(&self, state: &State, step: usize) -> (u64, u64) {
        let ends = |buffer: &&usize| {
            let Buffer { users, is_kept, .. } = &self.buffers[**buffer];
            !is_kept
                && users
                    .iter()
                    .rev()
                    .all(|&user| user == step || state.done[user])
        };
        let bytes = |buffer: &usize| self.buffers[*buffer].bytes;
        let step = &self.steps[step];
        let all = state.alive + step.results.iter().map(bytes).sum::<u64>();
        let freed = step.operands.iter().chain(&step.results).filter(ends);
        let freed: u64 = freed.map(bytes).sum();
        let in_place = step.replaces.iter().any(|buffer| ends(&buffer));
        (if in_place { state.alive } else { all }, all - freed)
    }

    fn after(&self, state: &State, step: usize) -> State {
        let (during, alive) = self.cost(state, step);
        let mut next = State {
            key: state.key ^ key(step),
            alive,
            peak: state.peak.max(during),
            trail: Some(Rc::new(Trail(step, state.trail.clone()))),
            ..state.clone()
        };
        next.done[step] = true;
        next.ready.retain(|&other| other != step);
        let is_ready = |later: &&usize| self.steps[**later].follows.iter().all(|&s| next.done[s]);
        next.ready
            .extend(self.steps[step].precedes.iter().filter(is_ready));
        next
    }

    /// Every step, in an order with a lower peak than the present one, or else none.
    fn better_order(&self) -> Vec<usize> {
        let count = self.steps.len();
        if count > limits::ARENA_TENSORS {
            return Vec::new();
        }
        let first = (0..count).filter(|&step| self.steps[step].follows.is_empty());
        let start = State {
            done: vec![false; count],
            key: 0,
            ready: first.collect(),
            alive: self.start,
            peak: self.start,
            trail: None,
        };
        let present = (0..count).fold(start.clone(), |state, step| self.after(&state, step));
        let width = (WORK / count.max(1).pow(2)).clamp(1, WIDEST);
        let mut states = vec![start];
        for _ in 0..count {
            let mut moves = Vec::new();
            for (number, state) in states.iter().enumerate() {
                for &step in &state.ready {
                    let (during, alive) = self.cost(state, step);
                    moves.push((alive, state.peak.max(during), step, number));
                }
            }
            moves.retain(|&(_, peak, ..)| peak < present.peak);
            moves.sort_unstable();
            // Half of the places go to the least that is alive, and the rest to the lowest peaks.
            let mut seen = FxHashSet::default();
            moves.retain(|&(.., step, number)| seen.insert(states[number].key ^ key(step)));
            if let Some(rest) = moves.get_mut(width.div_ceil(2)..) {
                rest.sort_by_key(|&(_, peak, ..)| peak);
            }
            let kept = moves.iter().take(width);
            states = kept
                .map(|&(.., step, number)| self.after(&states[number], step))
                .collect();
        }
        let best = states.iter().min_by_key(|state| state.peak);
        let last = best.and_then(|state| state.trail.as_deref());
        let trail = std::iter::successors(last, |trail| trail.1.as_deref());
        let mut order: Vec<_> = trail.map(|trail| trail.0).collect();
        order.reverse();
        order
    }
}

/// Well-mixed bits for a step, so that sets of steps have different sums.
fn key(step: usize) -> u64 {
    let mix = |x: u64| (x ^ (x >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mix(mix(mix(step as u64 + 1)))
}

fn distinct(numbers: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut numbers: Vec<_> = numbers.collect();
    numbers.sort_unstable();
    numbers.dedup();
    numbers
}

/// The operands whose memory an operator's result may take.
fn replaceable(graph: &Graph, node: Node) -> impl Iterator<Item = Value> {
    let sharing = Sharing::of(graph.op(node)).zip(graph.results(node).first());
    let fits = move |&(position, &operand): &(usize, &Value)| {
        sharing.is_some_and(|(sharing, &result)| {
            sharing.allows(position, graph.dtype(operand), graph.dtype(result))
                && graph.shape(operand).count() == graph.shape(result).count()
        })
    };
    let operands = graph.operands(node).iter().enumerate();
    let operands = operands.filter(|(_, operand)| operand.present().is_some());
    operands.filter(fits).map(|(_, &operand)| operand)
}

/// Keeps the uses of each variable in order, and every other effect in order with all of them.
#[derive(Default)]
struct Effects<'g> {
    /// The last use of each variable, by its container and name, since the last other effect.
    variables: FxHashMap<(&'g str, &'g str), usize>,
    other: Option<usize>,
}

impl<'g> Effects<'g> {
    /// The steps whose effects must come before those of the next.
    fn before(&mut self, graph: &'g Graph, node: Node, step: usize) -> Vec<usize> {
        if graph.effect(node) == Effect::None {
            return Vec::new();
        }
        let variable = || {
            let op = graph.op(node);
            (op.is::<ReadVariable>() || op.is::<AssignVariable>()).then_some(())?;
            let handle = graph.get::<VarHandle>(graph.producer(graph.operands(node)[0])?)?;
            Some((handle.container.as_str(), handle.shared_name.as_str()))
        };
        match variable() {
            Some(name) => Vec::from_iter(self.variables.insert(name, step).or(self.other)),
            None => {
                let uses = self.variables.drain().map(|(_, step)| step);
                uses.chain(self.other.replace(step)).collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use litesmith_ir::ops::Custom;
    use litesmith_ir::{Builder, Type};
    use litesmith_tensor::DType;

    use super::*;

    /// Orders operators that are each named by a letter, take the results of the letters that
    /// follow it, and give as many bytes as the number says. Those with `!` have effects.
    fn ordered(operators: &str) -> String {
        let mut graph = Graph::default();
        let b = Builder::new(&mut graph, |_, _, _| None);
        let (mut values, mut last) = (FxHashMap::default(), Vec::new());
        for word in operators.split(' ') {
            let mut letters = word.chars().filter(char::is_ascii_alphabetic);
            let name = letters.next().unwrap();
            let op = Custom {
                code: name.into(),
                stateless: !word.contains('!'),
                ..Custom::default()
            };
            let operands: Vec<_> = letters.map(|letter| values[&letter]).collect();
            let bytes = word.trim_matches(|c: char| !c.is_ascii_digit());
            let types = vec![Type::fixed(DType::I8, &[bytes.parse().unwrap()])];
            last = b.declare(op, &operands, &[], types).unwrap().to_vec();
            values.insert(name, last[0]);
        }
        b.finish(&last);
        lower_peak_memory(&mut graph);
        graph.verify().unwrap();
        let code = |node| graph.get::<Custom>(node).unwrap().code.clone();
        graph.nodes(graph.body()).map(code).collect()
    }

    #[test]
    fn a_wide_branch_is_narrowed_before_the_next_begins() {
        assert_eq!(ordered("x1 ax90 bx80 ca2 db2 ecd1"), "xacbde");
    }

    #[test]
    fn the_branch_with_the_highest_peak_runs_while_least_is_held() {
        assert_eq!(ordered("x1 ax30 bx90 cb10 dac1"), "xbcad");
    }

    #[test]
    fn an_order_that_cannot_be_bettered_stays() {
        assert_eq!(ordered("x9 ax5 bx3 cab1"), "xabc");
    }

    #[test]
    fn effects_keep_their_order() {
        assert_eq!(ordered("x1 ax30! bx90! cb10 dac1"), "xabcd");
    }
}
