//! The target that the examples of the fitting rules are fitted to.

use std::collections::BTreeMap;

use litesmith_ir::ops::{Builtin, While};
use litesmith_ir::{Graph, Op};

use crate::target::{Condition, Form, Target};

/// Whether a rule is one of those that only a target's refusal sets off.
pub(crate) fn needs_target(rule: &str) -> bool {
    use super::*;
    let tables = [
        copies::RULES,
        indexing::RULES,
        repeats::RULES,
        layers::RULES,
    ];
    let tables = tables.into_iter().chain([functions::RULES, loops::RULES]);
    tables.flatten().any(|each| each.name == rule)
}

/// A target that takes the operators that `takes` picks up to rank 4, some within limits, and no
/// loop.
pub(crate) fn taking(takes: impl FnMut(&Builtin) -> bool) -> Target {
    let form = |name: &str| {
        let mut form = Form::default();
        match name {
            "CONCATENATION" => form.max_operands = Some(3),
            "SPLIT" => form.max_results = Some(3),
            "PAD" => form.min_rank = Some(3),
            "ADD" => form.requires.push(Condition::AlignedRanks),
            "GATHER" => form.requires.push(Condition::FlatIndices),
            "CONV_2D" => form.requires.push(Condition::Ungrouped),
            "FULLY_CONNECTED" => form.max_version = Some(4),
            _ => {}
        }
        (name.to_owned(), vec![form])
    };
    let builtins = Op::specs().filter_map(|spec| spec.tflite).filter(takes);
    let mut operators: BTreeMap<_, _> = builtins.map(|builtin| form(builtin.name)).collect();
    operators.remove(Op::from(While).file_name());
    Target {
        operators: Some(operators),
        max_rank: Some(4),
        ..Target::default()
    }
}

/// Such a target that takes everything, but not an example's last operator as it is.
pub(crate) fn refusing_last(graph: &Graph) -> Target {
    let mut target = taking(|_| true);
    let last = graph.nodes(graph.body()).last();
    if let Some(node) = last.filter(|&node| target.refusal(graph, node).is_none()) {
        let operators = target.operators.get_or_insert_default();
        operators.remove(graph.op(node).file_name());
    }
    target
}
