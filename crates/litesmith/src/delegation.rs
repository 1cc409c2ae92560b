//! Says how much of a model its target runs, and why not the rest.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use litesmith_ir::Model;
use litesmith_optimize::target::Target;
use serde::Serialize;

/// How a model divides between its target and the kernels that the target falls back on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Delegation {
    /// The target's name.
    pub target: String,
    /// The pieces that the target runs, each as a whole. Data is handed over around each.
    pub partitions: Vec<Partition>,
    /// The other operators, the commonest first.
    pub left_out: Vec<LeftOut>,
}

/// Operators that a target runs as a whole.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Partition {
    /// The key of its signature, unless it is part of the initializer.
    pub signature: Option<String>,
    /// Whether it lies in a branch or a loop.
    pub nested: bool,
    /// How many operators it has.
    pub operators: usize,
    /// The place in the source of the first.
    pub first: String,
    /// The place in the source of the last.
    pub last: String,
}

/// Operators of one kind that a target leaves out for one reason.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LeftOut {
    /// LiteRT's name for them, or a custom operator's own.
    pub operator: String,
    /// Why, in words that follow the name.
    pub reason: String,
    /// The place in the source of each.
    pub places: Vec<String>,
}

impl Delegation {
    /// Nothing, for a target that takes all that LiteRT does.
    pub(crate) fn of(model: &Model, target: &Target) -> Option<Self> {
        if target.operators.is_none() && target.max_rank.is_none() {
            return None;
        }
        let (mut partitions, mut groups) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (position, graph) in model.graphs().enumerate() {
            let entry = model.entries.get(position);
            let placement = target.place(graph, entry.is_some() && model.is_initialized());
            let place = |node| graph.location(node).name().to_owned();
            partitions.extend(placement.partitions.iter().map(|each| Partition {
                signature: entry.map(|entry| entry.name.clone()),
                nested: each.region != graph.body(),
                operators: each.nodes.len(),
                first: place(each.nodes[0]),
                last: place(each.nodes[each.nodes.len() - 1]),
            }));
            for (node, refusal) in placement.left_out {
                let group = groups.entry((graph.op(node).file_name(), refusal));
                group.or_default().push(place(node));
            }
        }
        let left_out = groups.into_iter().map(|((name, refusal), places)| LeftOut {
            operator: name.to_owned(),
            reason: refusal.to_string(),
            places,
        });
        let mut left_out: Vec<_> = left_out.collect();
        left_out.sort_by_key(|group| Reverse(group.places.len()));
        Some(Self {
            target: target.name.clone(),
            partitions,
            left_out,
        })
    }
}
