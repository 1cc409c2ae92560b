//! The last steps of an object detector: decoding boxes, and keeping the best of them.

use litesmith_ir::ops::TopK;
use litesmith_ir::{Builder, Dim, Result, Value};
use litesmith_tensor::{DType, Tensor};

use crate::Suppression;

/// What was found in each image, best first, and padded with zeros.
#[derive(Debug, Clone, Copy)]
pub struct Detections {
    /// `[images, detections, 4]`.
    pub boxes: Value,
    /// `[images, detections]`, as float32.
    pub classes: Value,
    /// `[images, detections]`.
    pub scores: Value,
    /// `[images]`, as int32: how many boxes were kept.
    pub count: Value,
}

/// The corners of `[images, n, 4]` boxes, which are given as `[y, x, height, width]` relative to
/// `[n, 4]` anchors of that form, and multiplied by `scales`.
pub fn decode_boxes(
    b: &Builder,
    encodings: Value,
    anchors: Value,
    scales: [f32; 4],
) -> Result<Value> {
    let scales = b.constant(Tensor::vector(scales.to_vec()));
    let relative = b.split(b.div(encodings, scales)?, 2, &[2, 2])?;
    let anchors = b.split(anchors, 1, &[2, 2])?;
    let centre = b.add(b.mul(relative[0], anchors[1])?, anchors[0])?;
    let half = b.mul(b.exp(relative[1])?, b.mul(anchors[1], 0.5)?)?;
    b.concatenate(&[b.sub(centre, half)?, b.add(centre, half)?], 2)
}

impl Detections {
    /// Suppresses boxes within each class, and keeps the `total` best of those that remain.
    ///
    /// `scores` is `[images, n, classes]`, and `boxes` is `[images, n, classes or 1, 4]`. A place
    /// that a class leaves empty competes with the score `vacant`, and has the class -1 if it wins.
    pub fn by_class(
        b: &Builder,
        [boxes, scores]: [Value; 2],
        suppression: &Suppression,
        total: &Dim,
        vacant: f32,
    ) -> Result<Self> {
        let [images, n, classes] = b.dims(scores)?;
        let [_, _, sets, corners] = b.dims(boxes)?;
        let suppression = among(suppression, &n);
        let boxes = b.transpose(boxes, &[0, 2, 1, 3])?;
        let scores = b.transpose(scores, &[0, 2, 1])?;
        let selected = suppression.apply_to_each(b, boxes, scores)?;

        let (limit, candidates) = (&suppression.limit, &classes * &suppression.limit);
        let flat = |value| b.reshape(value, &[images.clone(), candidates.clone()]);
        let is_taken = before(b, selected.count, limit)?;
        let scores = b.gather_paired(scores, selected.indices, 2)?;
        let scores = flat(b.select(is_taken, scores, f64::from(vacant))?)?;
        let indices = flat(b.select(is_taken, selected.indices, -1.0)?)?;

        let kept = total.minimum(&candidates);
        let kept_value = b.dim_value(&kept, &[scores])?;
        let best = b.multi(TopK, [scores, kept_value])?;
        let count = b.minimum(b.sum(selected.count, &[1], false)?, kept_value)?;
        let is_found = before(b, count, &kept)?;
        let indices = b.gather_paired(indices, best[1], 1)?;
        let is_box = b.greater_equal(indices, 0.0)?;
        let classes = b.floor_div(best[1], b.dim_value(&limit.maximum(&Dim::new(1)), &[])?)?;

        let mut places = b.maximum(indices, 0.0)?;
        if sets != 1 {
            let set = b.floor_mod(classes, b.dim_value(&sets, &[boxes])?)?;
            places = b.add(places, b.mul(set, b.dim_value(&n, &[boxes])?)?)?;
        }
        let boxes = b.reshape(boxes, &[images.clone(), &sets * &n, corners])?;
        let has_corners = b.expand_dims(b.and(is_found, is_box)?, &[2])?;
        let classes = b.select(is_box, b.cast(classes, DType::F32)?, -1.0)?;
        let found = Self {
            boxes: b.select(has_corners, b.gather_paired(boxes, places, 1)?, 0.0)?,
            classes: b.select(is_found, classes, 0.0)?,
            scores: b.select(is_found, best[0], 0.0)?,
            count,
        };
        found.padded(b, total)
    }

    /// Suppresses `[images, n, 4]` boxes by the best of their `[images, n, classes]` scores. Each
    /// box that remains has `room` places, for its best classes.
    pub fn by_box(
        b: &Builder,
        [boxes, scores]: [Value; 2],
        suppression: &Suppression,
        room: usize,
    ) -> Result<Self> {
        let [images, n, classes] = b.dims(scores)?;
        let (room, total) = (Dim::from(room), &suppression.limit);
        let suppression = among(suppression, &n);
        let best = b.expand_dims(b.reduce_max(scores, &[2], false)?, &[1])?;
        let selected = suppression.apply_to_each(b, b.expand_dims(boxes, &[1])?, best)?;
        let indices = b.squeeze(selected.indices, &[1])?;
        let count = b.squeeze(selected.count, &[1])?;

        let (limit, reported) = (&suppression.limit, room.minimum(&classes));
        let reported_value = b.dim_value(&reported, &[scores])?;
        let best = b.multi(TopK, [b.gather_paired(scores, indices, 1)?, reported_value])?;
        let is_found = b.expand_dims(before(b, count, limit)?, &[2])?;
        let boxes = b.select(is_found, b.gather_paired(boxes, indices, 1)?, 0.0)?;
        let repeated = [images.clone(), limit.clone(), reported, Dim::new(4)];
        let boxes = b.broadcast_to(b.expand_dims(boxes, &[2])?, &repeated, &[])?;
        let in_places = |value| {
            let rest = &b.shape(value)[3..];
            let dims = [&[images.clone(), limit * &room], rest].concat();
            b.reshape(extended(b, value, 2, &room)?, &dims)
        };
        let found = Self {
            boxes: in_places(boxes)?,
            classes: in_places(b.select(is_found, b.cast(best[1], DType::F32)?, 0.0)?)?,
            scores: in_places(b.select(is_found, best[0], 0.0)?)?,
            count,
        };
        found.padded(b, &(total * &room))
    }

    /// The same detections, with zeros up to `length`.
    pub fn padded(self, b: &Builder, length: &Dim) -> Result<Self> {
        Ok(Self {
            boxes: extended(b, self.boxes, 1, length)?,
            classes: extended(b, self.classes, 1, length)?,
            scores: extended(b, self.scores, 1, length)?,
            count: self.count,
        })
    }
}

/// The same suppression, with a limit of no more than the `n` boxes that there are.
fn among(suppression: &Suppression, n: &Dim) -> Suppression {
    Suppression {
        limit: suppression.limit.minimum(n),
        ..suppression.clone()
    }
}

/// Along a new last axis of `length`, whether each position lies before its `count`.
fn before(b: &Builder, count: Value, length: &Dim) -> Result<Value> {
    b.less(
        b.iota(length, &[])?,
        b.expand_dims(count, &[b.rank(count)])?,
    )
}

/// The input with zeros after it, up to `length` along `axis`.
fn extended(b: &Builder, input: Value, axis: usize, length: &Dim) -> Result<Value> {
    b.pad_axis(
        input,
        axis,
        (Dim::new(0), length - &b.dim(input, axis)?),
        0.0,
    )
}
