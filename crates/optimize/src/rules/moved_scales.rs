//! Folds a norm's scale and shift into dense layers that read a copy of it, such as in windows.

use litesmith_ir::ops::{Activation, Concatenation, FullyConnected, Steps};
use litesmith_ir::{Node, Value};

use super::scales::absorbing;
use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[Rule {
    name: "scale-through-copies",
    rewrite: scale_through_copies,
    #[cfg(test)]
    matches: &[|e| e.dense(examples::windows(e, examples::scaled(e)?, [0, 2, 1, 3])?, 5)],
    #[cfg(test)]
    leaves: &[
        |e| e.dense(examples::windows(e, examples::scaled(e)?, [0, 1, 3, 2])?, 5),
        |e| {
            e.dense(
                examples::windows(e, e.keep(examples::scaled(e)?), [0, 2, 1, 3])?,
                5,
            )
        },
        |e| {
            e.dense(
                e.keep(examples::windows(e, examples::scaled(e)?, [0, 2, 1, 3])?),
                5,
            )
        },
    ],
}];

/// No more operators than this lie between a scale and its layers.
const MOST_COPIES: usize = 12;

/// What an operator copies, if it leaves each element its place in a run of `channels`.
fn copied(g: Matcher, node: Node, channels: usize) -> Option<Vec<Value>> {
    let has_runs = |&value: &Value| {
        g.shape(value)
            .last()
            .and_then(|last| last.size())
            .is_some_and(|last| last % channels == 0)
    };
    let parts = if let Some(view) = g.view(node) {
        require!(
            view.order
                .is_none_or(|order| order.last() == Some(&(view.from.len() - 1)))
        );
        vec![view.source]
    } else if let Some((x, steps)) = g.ranges(node) {
        require!(*steps.last()? == Steps::all(g.shape(x).last()?));
        vec![x]
    } else {
        require!(g.op(node).is::<Concatenation>() && g.is_bare(node));
        g.operands(node).to_vec()
    };
    (parts.iter().all(has_runs) && has_runs(&g.output(node))).then_some(parts)
}

/// `dense(copies(x * s + t), w, bias)` is `dense(copies(x), w * s, bias + w t)`.
fn scale_through_copies(g: Matcher, node: Node) -> Option<Patch> {
    let channels = g
        .shape(g.output(node))
        .last()?
        .size()
        .filter(|&size| size > 0)?;
    copied(g, node, channels)?;
    let (moved, users) = (g.output(node), g.users(g.output(node))?);
    let dense = |&user: &Node| {
        g.layer(user)
            .filter(|layer| layer.op.is::<FullyConnected>() && !layer.shares_weights)
    };
    let layers: Vec<_> = users.iter().map(dense).collect::<Option<_>>()?;

    // A copy is listed once all its users are, so that the list can be built from its end.
    let (mut copies, mut pending) = (vec![node], copied(g, node, channels)?);
    let scaled = loop {
        let is_ready = |&value: &Value| g.uses(value).iter().all(|at| copies.contains(&at.node));
        let value = *pending.iter().find(|value| is_ready(value))?;
        pending.retain(|&other| other != value);
        let source = g
            .source(value)
            .filter(|&source| g.parent(source) == g.parent(node))?;
        let Some(parts) = copied(g, source, channels) else {
            break source;
        };
        require!(copies.len() < MOST_COPIES);
        copies.push(source);
        pending.extend(parts);
    };
    let affine = g
        .affine(scaled)
        .filter(|affine| affine.activation == Activation::None && affine.has_modest_shift())?;
    require!(
        pending.is_empty()
            && !layers.is_empty()
            && *g.shape(affine.input).last()? == channels as i64
    );

    let copy = |&node: &Node| {
        (
            g.op(node).clone(),
            g.operands(node).to_vec(),
            g.output(node),
            g.shape(g.output(node)).clone(),
        )
    };
    let copies: Vec<_> = copies.iter().rev().map(copy).collect();
    let mut twins = vec![(g.output(scaled), affine.input)];
    let results = users.iter().map(|&user| g.output(user)).collect();
    Patch::siblings(results, moved, move |b| {
        let mut copy = affine.input;
        for (op, operands, result, shape) in copies {
            let twin = |operand| {
                twins
                    .iter()
                    .find(|(old, _)| *old == operand)
                    .map_or(operand, |(_, new)| *new)
            };
            copy = b.op(op, Vec::from_iter(operands.into_iter().map(twin)))?;
            if b.graph().producer(copy).is_some() {
                b.graph_mut().set_shape(copy, shape);
            }
            twins.push((result, copy));
        }
        layers
            .into_iter()
            .map(|layer| absorbing(layer, 1, &affine)?.build_on(b, copy))
            .collect()
    })
}

#[cfg(test)]
mod examples {
    use litesmith_ir::{Result, Value};

    use crate::rule::example::Example;

    pub fn scaled(e: &Example) -> Result<Value> {
        e.add(
            e.mul(e.input(&[4, 6, 3]), e.weights(&[3]))?,
            e.weights(&[3]),
        )
    }

    /// Rolls the rows, and cuts them into windows.
    pub fn windows(e: &Example, x: Value, order: [usize; 4]) -> Result<Value> {
        let rolled = e.concatenate(&[e.slice(x, 0, 1, 3)?, e.slice(x, 0, 0, 1)?], 0)?;
        e.view(
            e.transpose(e.view(rolled, &[2, 2, 3, 6])?, &order)?,
            &[6, 4, 3],
        )
    }
}
