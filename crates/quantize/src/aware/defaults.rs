//! The range for tensors that have none.

use litesmith_ir::ops::Quantizing;
use litesmith_ir::{Entry, Location, Notice, Value};

use super::rounds;
use crate::integer::{data, float_results, shares_scale};
use crate::{Plan, Range};

/// Gives `range` to each tensor of an integer operator that has none and can take none from a
/// neighbour, and lists those tensors.
pub(super) fn fill(entry: &Entry, plan: &mut Plan, range: Range) {
    let graph = &entry.graph;
    let is_derived = |plan: &Plan, value: Value| {
        let source = graph
            .producer(value)
            .filter(|&node| plan.integers(node).is_some());
        source.is_some_and(|node| {
            let is_fixed = matches!(graph.op(node).spec().quantize, Quantizing::Range(..));
            is_fixed || shares_scale(graph, node) && data(graph, node).next().is_some()
        })
    };
    let mut names = Vec::new();
    for node in graph.walk(graph.body()) {
        if plan.integers(node).is_none() || rounds(graph.op(node)) {
            continue;
        }
        for value in data(graph, node).chain(float_results(graph, node)) {
            let is_known = graph.constant(value).is_some() || plan.range(graph, value).is_some();
            if !is_known && !is_derived(plan, value) {
                plan.spreads.insert(value, range.into());
                let input = graph.inputs().iter().position(|&input| input == value);
                let place = graph.location(graph.producer(value).unwrap_or(node)).name();
                names.push(format!(
                    "{:?}",
                    input.map_or(place, |input| &entry.inputs[input])
                ));
            }
        }
    }
    if !names.is_empty() {
        plan.notices.push(Notice {
            message: format!(
                "--default-range is only a guess at the range of {}",
                names.join(", ")
            ),
            location: Location::default(),
        });
    }
}
