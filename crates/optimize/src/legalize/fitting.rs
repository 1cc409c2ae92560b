//! Rules that respell what a target refuses.
//!
//! A rule here sees only operators that the target refuses, and offers one other spelling. It need
//! not ask whether the target takes that: [`helps`] does, and the next rule is tried if not.

mod copies;
#[cfg(test)]
pub(crate) mod examples;
mod functions;
mod indexing;
mod layers;
mod loops;
mod repeats;

use litesmith_ir::ops::{Misfit, Slicing};
use litesmith_ir::{Graph, Node, Op};

use super::{axes, broadcasts, forms, slices, types};
use crate::rule::Rule;
use crate::rules::mirrors;
use crate::target::{Condition, Refusal, Target};

pub(crate) use loops::RULES as LOOPS;

/// Ranks come first, so that the other rules meet few axes.
pub(crate) const OPERATORS: &[&[Rule]] = &[
    broadcasts::RULES,
    axes::RULES,
    copies::RULES,
    mirrors::FOR_TARGETS,
    indexing::RULES,
    repeats::RULES,
    layers::RULES,
    functions::RULES,
    forms::RULES,
    slices::RULES,
    types::LAST_RESORT,
];

/// With fewer axes than this, a transpose cannot be taken in steps.
const LOWEST_RANK: usize = 4;

/// A target's refusal in the terms of the rules that fit operators to LiteRT's own kernels.
pub(crate) fn misfit(target: &Target, graph: &Graph, node: Node) -> Option<Misfit> {
    let mut values = graph.operands(node).iter().chain(graph.results(node));
    let form = Some(Misfit::Form("is not supported"));
    match target.refusal(graph, node)? {
        Refusal::Rank(most) if most >= LOWEST_RANK => Some(Misfit::Rank(most)),
        // Kernels gained their fifth axis late.
        Refusal::Release(_) | Refusal::Version(_) if values.any(|&v| graph.rank(v) > 4) => {
            Some(Misfit::Rank(4))
        }
        Refusal::Operator | Refusal::Release(_) | Refusal::Version(_) => form,
        Refusal::Needs(Condition::NoActivation) => form,
        // Floats are no way out where a fallback has the integer kernel.
        Refusal::Type(_) | Refusal::Weights(_) if target.fallback.is_none() => form,
        _ => None,
    }
}

/// Whether it is a gain to replace `old` with `new`. Any of `targets` may run an operator, and
/// the last is the one that `old` is being fitted to.
pub(crate) fn helps(targets: &[&Target], graph: &Graph, old: Node, new: &[Node]) -> bool {
    let Some((target, others)) = targets.split_last() else {
        return true;
    };
    let is_over_rank = matches!(misfit(target, graph, old), Some(Misfit::Rank(_)));
    if is_over_rank || !graph.regions(old).is_empty() {
        return true;
    }
    let is_avoided = (target.avoided.iter()).any(|name| name == graph.op(old).file_name());
    new.iter().all(|&node| {
        let is_tolerable = match target.refusal(graph, node) {
            None => true,
            Some(Refusal::Operator) => false,
            Some(refusal) => is_avoided || is_mended_next(graph.op(node), refusal),
        };
        is_tolerable || (others.iter()).any(|other| other.refusal(graph, node).is_none())
    })
}

/// Whether another rule removes a refusal, and never brings an earlier one back.
fn is_mended_next(op: &Op, refusal: Refusal) -> bool {
    match refusal {
        Refusal::Rank(most) => most >= LOWEST_RANK,
        Refusal::LowRank(_) => matches!(op, Op::Slicing(Slicing::StridedSlice(_))),
        Refusal::Operands(most) => most >= 2,
        Refusal::Results(_) | Refusal::Needs(Condition::AlignedRanks) => true,
        _ => false,
    }
}
