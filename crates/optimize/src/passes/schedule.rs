//! Orders operators so that those of one delegate form as few groups as possible.
//!
//! Operators run in phases: the others in even ones, and the delegate's in odd ones. Each takes the
//! first phase of its kind that is not before anything that it must follow. So there are as many
//! odd phases as the worst chain of dependencies has runs of the delegate's operators.

use litesmith_ir::ops::{Custom, Effect};
use litesmith_ir::{Graph, Node, Region};
use rustc_hash::FxHashMap;

use crate::rewrite::Context;

/// Groups Flex operators, since each group costs a round trip through TensorFlow.
pub(crate) fn group_flex_operators(graph: &mut Graph) {
    schedule(graph, &|graph, node| {
        let custom = graph.op(node).inner().get::<Custom>();
        custom.is_some_and(Custom::is_flex)
    });
}

/// Groups what an accelerator takes. LiteRT starts with the side of the first operator, so the
/// order decides whether there is one partition more.
pub(crate) fn group_delegated_operators(graph: &mut Graph, context: &mut Context<'_>) {
    let target = &context.settings.target;
    if target.fallback.is_some() {
        let refusals = target.refusals(graph);
        schedule(graph, &|_, node| !refusals.contains_key(&node));
    }
}

/// Puts the operators that are `delegated` into as few groups as dependencies and effects allow.
/// Within a phase, operators keep their order.
pub(crate) fn schedule(graph: &mut Graph, delegated: &dyn Fn(&Graph, Node) -> bool) {
    let nodes = graph.walk(graph.body());
    if !nodes.iter().any(|&node| delegated(graph, node)) {
        return;
    }
    let inner = nodes.iter().flat_map(|&node| graph.regions(node)).copied();
    for region in inner.chain([graph.body()]).collect::<Vec<_>>() {
        let end = graph.terminator(region);
        for node in phases(graph, region, delegated).into_iter().flatten() {
            graph.move_before(node, end);
        }
    }
}

fn phases(
    graph: &Graph,
    region: Region,
    delegated: &dyn Fn(&Graph, Node) -> bool,
) -> Vec<Vec<Node>> {
    let mut phases: Vec<Vec<Node>> = Vec::new();
    let mut phase_of = FxHashMap::default();
    // The phase of the last write, and the latest phase with any effect.
    let (mut written, mut touched) = (0, 0);
    for node in graph.nodes(region) {
        let effect = graph.effect(node);
        let ordered = match effect {
            Effect::None => 0,
            Effect::Reads => written,
            Effect::Writes => touched,
        };
        let operands = graph.operands(node).iter().copied();
        let needed = operands.chain(graph.captures(node));
        let earliest = needed
            .filter_map(|value| phase_of.get(&graph.producer(value)?).copied())
            .fold(ordered, usize::max);
        let phase = earliest + usize::from((earliest % 2 == 1) != delegated(graph, node));
        if effect != Effect::None {
            touched = touched.max(phase);
        }
        if effect == Effect::Writes {
            written = phase;
        }
        phase_of.insert(node, phase);
        phases.resize(phases.len().max(phase + 1), Vec::new());
        phases[phase].push(node);
    }
    phases
}

#[cfg(test)]
mod tests {
    use litesmith_ir::{Builder, Type};
    use litesmith_tensor::DType;

    use super::*;

    /// Schedules operators that are each named by a letter, and take the results of those that
    /// follow it. Capitals are Flex operators, and those with `!` have effects.
    fn scheduled(operators: &str) -> String {
        let mut graph = Graph::default();
        let b = Builder::new(&mut graph, |_, _, _| None);
        let mut values = FxHashMap::default();
        for word in operators.split(' ') {
            let mut letters = word.chars().filter(char::is_ascii_alphabetic);
            let name = letters.next().unwrap();
            let prefix = if name.is_uppercase() { "Flex" } else { "" };
            let op = Custom {
                code: format!("{prefix}{name}"),
                stateless: !word.contains('!'),
                ..Custom::default()
            };
            let operands: Vec<_> = letters.map(|letter| values[&letter]).collect();
            let types = vec![Type::fixed(DType::F32, &[])];
            values.insert(name, b.declare(op, &operands, &[], types).unwrap()[0]);
        }
        b.finish(&[]);
        group_flex_operators(&mut graph);
        graph.verify().unwrap();
        let code = |node| graph.get::<Custom>(node).unwrap().code.replace("Flex", "");
        graph.nodes(graph.body()).map(code).collect()
    }

    #[test]
    fn independent_chains_share_a_group() {
        assert_eq!(scheduled("a Ba cB d Ed fE G"), "adBEGcf");
    }

    #[test]
    fn a_dependency_through_a_builtin_splits_the_group() {
        assert_eq!(scheduled("A bA Cb D"), "ADbC");
    }

    #[test]
    fn effects_keep_their_order() {
        assert_eq!(scheduled("A! b! C! D"), "ADbC");
    }
}
