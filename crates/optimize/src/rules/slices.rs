//! Brings slices into one form, and merges them.

use litesmith_ir::Node;
use litesmith_ir::ops::*;

use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[
    Rule {
        name: "plain-slice",
        rewrite: plain_slice,
        #[cfg(test)]
        matches: &[
            |e| examples::index(e, e.input(&[-1, 4, 3]), -1),
            |e| {
                e.op(
                    Slice,
                    [e.input(&[-1, 4]), e.ints(&[0, 1]), e.ints(&[-1, 2])],
                )
            },
            |e| {
                e.op(
                    StridedSlice::default(),
                    [e.input(&[4, 3]), e.ints(&[0]), e.ints(&[9]), e.ints(&[1])],
                )
            },
            |e| e.gather(e.input(&[-1, 4, 3]), e.int(2), 1),
            |e| {
                e.gather(
                    e.input(&[-1, 4]),
                    e.view(e.ints(&[1, 2, 3]), &[1, 3, 1])?,
                    1,
                )
            },
        ],
        #[cfg(test)]
        leaves: &[
            |e| e.slice(e.input(&[-1, 4]), 1, 1, 2),
            |e| e.gather(e.input(&[4, 3]), e.ints(&[2, 0]), 0),
        ],
    },
    Rule {
        name: "plain-gather",
        rewrite: plain_gather,
        #[cfg(test)]
        matches: &[|e| {
            let rows = e.view(e.ints(&[2, 0, 0, 1]), &[2, 2, 1])?;
            e.op(GatherNd, [e.input(&[3, -1]), rows])
        }],
        #[cfg(test)]
        leaves: &[|e| {
            let places = e.view(e.ints(&[2, 0, 0, 1]), &[2, 2])?;
            e.op(GatherNd, [e.input(&[3, 2]), places])
        }],
    },
    Rule {
        name: "merge-slices",
        rewrite: merge_slices,
        #[cfg(test)]
        matches: &[|e| e.slice(e.slice(e.input(&[-1, 9]), 1, 2, 6)?, 1, 1, 3)],
        #[cfg(test)]
        leaves: &[|e| e.slice(e.tanh(e.slice(e.input(&[9]), 0, 2, 6)?)?, 0, 1, 3)],
    },
];

/// Any slice by constants is a strided slice with one range for each axis, and then a reshape.
/// XNNPACK takes no dropped axis, new axis, ellipsis or size of -1.
fn plain_slice(g: Matcher, node: Node) -> Option<Patch> {
    let (x, steps) = g.steps(node)?;
    let to = g.shape(g.output(node)).clone();
    let whole = steps
        .iter()
        .zip(g.shape(x).iter())
        .all(|(steps, size)| *steps == Steps::all(size));
    let is_plain = g.get::<StridedSlice>(node).is_some_and(|op| {
        let masks = op.ellipsis_mask | op.new_axis_mask | op.shrink_axis_mask;
        masks == 0 && g.shape(g.operands(node)[1]).count().size() == Some(steps.len())
    });
    require!((whole || !is_plain) && g.dtype(x).is_float());
    Patch::new(move |b| b.reshape(b.strided_slice(x, &steps)?, &to))
}

/// Constant coordinates along one axis make a GATHER, through which transposes can move.
fn plain_gather(g: Matcher, node: Node) -> Option<Patch> {
    let [x, coordinates] = g.bare::<GatherNd, 2>(node)?;
    require!(g.constant(coordinates)?.shape().last() == Some(&1));
    let last = g.rank(coordinates) - 1;
    Patch::new(move |b| b.gather(x, b.squeeze(coordinates, &[last])?, 0))
}

/// A slice of a slice is one slice.
fn merge_slices(g: Matcher, node: Node) -> Option<Patch> {
    let (sliced, outer) = g.ranges(node)?;
    let (x, inner) = g.ranges(g.sole(sliced)?)?;
    let both = inner.into_iter().zip(outer).map(|(inner, outer)| {
        Some(Steps {
            start: inner.start + outer.start * inner.stride,
            stride: inner.stride.checked_mul(outer.stride)?,
            count: outer.count,
        })
    });
    let steps: Vec<_> = both.collect::<Option<_>>()?;
    Patch::new(move |b| b.strided_slice(x, &steps))
}

#[cfg(test)]
mod examples {
    use litesmith_ir::{Result, Value};

    use super::*;
    use crate::rule::example::Example;

    /// `x[:, index]`.
    pub fn index(e: &Example, x: Value, index: i64) -> Result<Value> {
        let op = StridedSlice {
            begin_mask: 1,
            end_mask: 1,
            shrink_axis_mask: 2,
            ..Default::default()
        };
        e.op(
            op,
            [
                x,
                e.ints(&[0, index]),
                e.ints(&[0, index + 1]),
                e.ints(&[1, 1]),
            ],
        )
    }
}
