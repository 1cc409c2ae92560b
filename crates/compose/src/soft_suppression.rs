//! Greedy selection of boxes in a loop, for rules of suppression that LiteRT's kernel lacks.

use litesmith_ir::{Builder, Dim, Result, Value};
use litesmith_tensor::DType;

use crate::iteration::iterate;
use crate::{Extreme, Selected};

/// Selection in which each selected box changes the scores of the rest. Of equal scores the first wins.
pub struct SoftSuppression<'a> {
    /// The most boxes to select.
    pub limit: Dim,
    /// A float32 scalar. A box that scores no more than this is dropped.
    pub score: Value,
    /// Gives new scores from the position of a selected box, as a vector of one, and the old scores.
    pub rescore: &'a dyn Fn(Value, Value) -> Result<Value>,
}

impl SoftSuppression<'_> {
    /// The selected boxes, and the scores that they had when they were.
    pub fn apply(&self, b: &Builder, scores: Value) -> Result<(Selected, Value)> {
        let [total] = b.dims(scores)?;
        let (positions, slots) = (b.iota(&total, &[scores])?, b.iota(&self.limit, &[scores])?);
        let steps = b.dim_value(&total.minimum(&self.limit), &[scores])?;
        let indices = b.full_like(slots, 0.0)?;
        let is_open = |scores| b.greater(scores, self.score);
        let sifted = |scores| b.select(is_open(scores)?, scores, f64::NEG_INFINITY);
        let start = [
            sifted(scores)?,
            indices,
            b.cast(indices, DType::F32)?,
            b.int(0),
        ];
        let [_, indices, scores, count] =
            iterate(b, steps, start, &|step, [open, indices, scores, count]| {
                // ARG_MAX refuses an empty list, even in a loop that never runs.
                let padded = b.pad_axis(open, 0, (Dim::new(0), Dim::new(1)), f64::NEG_INFINITY)?;
                let best = Extreme::Largest.position(b, padded, 0)?;
                let score = b.gather(open, best, 0)?;
                let (is_slot, stays) = (
                    b.equal(slots, step)?,
                    b.and(b.not_equal(positions, best)?, is_open(open)?)?,
                );
                let rescored = (self.rescore)(b.flatten(best)?, open)?;
                Ok([
                    sifted(b.select(stays, rescored, f64::NEG_INFINITY)?)?,
                    b.select(is_slot, best, indices)?,
                    b.select(is_slot, score, scores)?,
                    b.add(count, b.cast(is_open(score)?, DType::I32)?)?,
                ])
            })?;
        Ok((Selected { indices, count }, scores))
    }
}

/// The intersection over union of each of `[n, 4]` boxes with the one at a position.
pub fn overlaps(b: &Builder, boxes: Value, position: Value) -> Result<Value> {
    let area = |least, greatest| {
        let [height, width] = b.components(b.relu(b.sub(greatest, least)?)?)?;
        b.mul(height, width)
    };
    let corners = b.split(boxes, 1, &[2, 2])?;
    let least = b.minimum(corners[0], corners[1])?;
    let greatest = b.maximum(corners[0], corners[1])?;
    let (areas, chosen) = (area(least, greatest)?, |all| b.gather(all, position, 0));
    let shared = area(
        b.maximum(least, chosen(least)?)?,
        b.minimum(greatest, chosen(greatest)?)?,
    )?;
    let union = b.sub(b.add(areas, chosen(areas)?)?, shared)?;
    b.select(b.greater(shared, 0.0)?, b.div(shared, union)?, 0.0)
}
