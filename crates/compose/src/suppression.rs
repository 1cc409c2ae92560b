//! Non-maximum suppression, around the quirks of LiteRT's kernel.
//!
//! That kernel breaks ties between scores in no fixed way. It also queues each selected box again,
//! and counts on the box to hide itself, so that one without area is selected for ever.

use litesmith_ir::ops::{DynamicUpdateSlice, NonMaxSuppressionV4, TopK};
use litesmith_ir::{Builder, Dim, Result, Value, ensure, fault};
use litesmith_tensor::{DType, Tensor};

use crate::in_loop;

/// Which of two boxes with equal scores is taken first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ties {
    /// The one that is listed first. This sorts all the scores.
    First,
    /// Either.
    Any,
}

/// Greedy selection of boxes by score.
#[derive(Debug, Clone)]
pub struct Suppression {
    /// The most boxes to select.
    pub limit: Dim,
    /// A float32 scalar. A box that overlaps a selected one at least this much is dropped.
    pub overlap: Value,
    /// A float32 scalar. A box that scores no more than this is dropped.
    pub score: Value,
    /// How equal scores rank.
    pub ties: Ties,
}

/// The boxes that were selected.
#[derive(Debug, Clone, Copy)]
pub struct Selected {
    /// Their positions, best first, along a last axis as long as the limit. Any may pad it.
    pub indices: Value,
    /// How many there are, as int32.
    pub count: Value,
}

/// The float32 after a `threshold` that is not negative, so that `x > t` is `x >= just_above(t)`.
pub fn just_above(b: &Builder, threshold: Value) -> Result<Value> {
    // Between 0.6 and 1.3 units in the last place, which rounds to one.
    let step = b.mul(threshold, 0.625 * f64::from(f32::EPSILON))?;
    // LiteRT takes subnormal numbers for zero.
    b.maximum(b.add(threshold, step)?, f64::from(f32::MIN_POSITIVE))
}

impl Suppression {
    /// Selects from `[n, 4]` boxes, each two opposite corners, by `[n]` scores.
    pub fn apply(&self, b: &Builder, boxes: Value, scores: Value) -> Result<Selected> {
        self.select(b, self.separated(b, boxes)?, scores)
    }

    /// Selects for each image and class. `scores` is `[images, classes, n]`, and `boxes` is
    /// `[images, classes, n, 4]`, or `[images, 1, n, 4]` where the classes share them.
    pub fn apply_to_each(&self, b: &Builder, boxes: Value, scores: Value) -> Result<Selected> {
        let (box_shape, score_shape) = (b.shape(boxes), b.shape(scores));
        let misfit = || fault!("boxes {box_shape} do not fit scores {score_shape}");
        let ([_, sets, _, _], [images, classes, n]) = (&*box_shape, &*score_shape) else {
            return Err(misfit());
        };
        let differs = |axis: usize| box_shape[axis].differs_from(&score_shape[axis]);
        if differs(0) || differs(2) || differs(1) && sets.differs_from(&Dim::new(1)) {
            return Err(misfit());
        }
        let (rows, corners) = (images * classes, Dim::new(4));
        let separated = self.separated(b, boxes)?;
        let Selected { indices, count } = if rows == 1 {
            let boxes = b.reshape(separated, &[n.clone(), corners])?;
            self.select(b, boxes, b.reshape(scores, std::slice::from_ref(n))?)?
        } else {
            let box_rows = b.reshape(separated, &[images * sets, n.clone(), corners])?;
            let score_rows = b.reshape(scores, &[rows.clone(), n.clone()])?;
            let sharing = classes.floor_div(sets.maximum(&Dim::new(1)));
            let sharing = b.dim_value(&sharing, &[boxes, scores])?;
            self.for_each_row(b, score_rows, |row| {
                let boxes = b.gather(box_rows, b.floor_div(row, sharing)?, 0)?;
                self.select(b, boxes, b.gather(score_rows, row, 0)?)
            })?
        };
        let dims = [images.clone(), classes.clone(), self.limit.clone()];
        Ok(Selected {
            indices: b.reshape(indices, &dims)?,
            count: b.reshape(count, &dims[..2])?,
        })
    }

    /// The boxes, with a stand-in for each that can hide no other: one far from all the rest.
    fn separated(&self, b: &Builder, boxes: Value) -> Result<Value> {
        let shape = b.shape(boxes);
        let is_list = shape.len() >= 2 && !shape[shape.len() - 1].differs_from(&Dim::new(4));
        ensure!(is_list, "boxes {shape} must have 4 coordinates each");
        let last = shape.len() - 1;
        let corners = b.split(boxes, last, &[2, 2])?;
        let sides = b.split(b.sub(corners[1], corners[0])?, last, &[1, 1])?;
        let area = b.abs(b.mul(sides[0], sides[1])?)?;
        let never = b.scalar(DType::F32, f64::INFINITY)?;
        let least = b.select(b.greater(self.overlap, 1.0)?, never, 0.0)?;

        let row = |corners: [f32; 4]| b.constant(Tensor::vector(corners.to_vec()));
        let positions = b.cast(b.iota(&shape[last - 1], &[boxes])?, DType::F32)?;
        let shifts = b.mul(b.expand_dims(positions, &[1])?, row([0.0, 1.0, 0.0, 1.0]))?;
        let stand_ins = b.add(shifts, row([1e30, 0.0, 2e30, 1.0]))?;
        b.select(b.greater(area, least)?, boxes, stand_ins)
    }

    fn select(&self, b: &Builder, boxes: Value, scores: Value) -> Result<Selected> {
        let limit = b.dim_value(&self.limit, &[scores])?;
        let overlap = b.minimum(self.overlap, 1.0)?;
        let kernel = |boxes, scores, least| -> Result<Selected> {
            let results = b.multi(NonMaxSuppressionV4, [boxes, scores, limit, overlap, least])?;
            let (indices, count) = (results[0], results[1]);
            Ok(Selected { indices, count })
        };
        if self.ties == Ties::Any {
            return kernel(boxes, scores, self.score);
        }
        // A stable sort gives each box a rank, which is a score that no other has.
        let n = b.shape(scores).count();
        let sorted = b.multi(TopK, [scores, b.dim_value(&n, &[scores])?])?;
        let (scores, order) = (sorted[0], sorted[1]);
        let ranks = b.neg(b.cast(b.iota(&n, &[scores])?, DType::F32)?)?;
        let dropped = b.scalar(DType::F32, f32::MIN.into())?;
        let ranks = b.select(b.greater(scores, self.score)?, ranks, dropped)?;
        let Selected { indices, count } = kernel(b.gather(boxes, order, 0)?, ranks, dropped)?;
        let indices = b.gather(order, indices, 0)?;
        Ok(Selected { indices, count })
    }

    /// Stacks, in a loop, what `select` gives for the number of each row of `scores`.
    fn for_each_row(
        &self,
        b: &Builder,
        scores: Value,
        select: impl Fn(Value) -> Result<Selected>,
    ) -> Result<Selected> {
        let dims = [b.shape(scores)[0].clone(), self.limit.clone()];
        let (zero, rows) = (b.int(0), b.dim_value(&dims[0], &[scores])?);
        let zeros = |dims| b.broadcast_to(zero, dims, &[scores]);
        let initial = vec![zeros(&dims)?, zeros(&dims[..1])?];
        let results = in_loop(b, rows, initial, &|row, stacked| {
            let selected = select(row)?;
            let put = |stacked, part, corner: &[Value]| {
                let operands = [stacked, b.expand_dims(part, &[0])?, b.pack(corner, 0)?];
                b.op(DynamicUpdateSlice, operands)
            };
            Ok(vec![
                put(stacked[0], selected.indices, &[row, zero])?,
                put(stacked[1], selected.count, &[row])?,
            ])
        })?;
        let (indices, count) = (results[0], results[1]);
        Ok(Selected { indices, count })
    }
}
