//! Non-maximum suppression of one list of boxes.

use litesmith_compose::{Selected, SoftSuppression, Suppression, Ties, just_above, overlaps};

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("NonMaxSuppression", oldest),
    Lowering::single("NonMaxSuppressionV2", indices).ignoring(&["T_threshold"]),
    Lowering::single("NonMaxSuppressionV3", indices).ignoring(&["T_threshold"]),
    Lowering::multiple("NonMaxSuppressionV4", indices_and_count).ignoring(&["T_threshold"]),
    Lowering::multiple("NonMaxSuppressionV5", with_scores),
    Lowering::single("NonMaxSuppressionWithOverlaps", by_given_overlaps),
];

fn float(cx: &Context, position: usize) -> Result<Value> {
    cx.cast(cx.operand(position)?, DType::F32)
}

/// No more boxes can be selected than there are, however many are allowed.
fn limit(cx: &Context) -> Result<Dim> {
    let ([allowed], [boxes]) = (cx.sizes(cx.operand(2)?)?, cx.dims(cx.operand(1)?)?);
    Ok(allowed.minimum(&boxes))
}

fn suppress(cx: &Context, overlap: Value) -> Result<Selected> {
    let suppression = Suppression {
        limit: limit(cx)?,
        overlap: just_above(cx, overlap)?,
        score: float(cx, 4).or_else(|_| cx.scalar(DType::F32, f32::MIN.into()))?,
        ties: Ties::First,
    };
    suppression.apply(cx, float(cx, 0)?, float(cx, 1)?)
}

fn trimmed(cx: &Context, list: Value, count: Value) -> Result<Value> {
    match cx.dim(list, 0)? == 0 {
        true => Ok(list),
        false => cx.op(ops::Slice, [list, cx.ints(&[0]), cx.flatten(count)?]),
    }
}

/// The first `count` of a list, with zeros after them up to the allowed size if the node asks.
fn finished(cx: &Context, list: Value, count: Value) -> Result<Value> {
    if !cx.attribute_or("pad_to_max_output_size", false)? {
        return trimmed(cx, list, count);
    }
    let ([allowed], length) = (cx.sizes(cx.operand(2)?)?, cx.dim(list, 0)?);
    let list = cx.select(cx.less(cx.iota(&length, &[list])?, count)?, list, 0.0)?;
    let padded = cx.pad_axis(list, 0, (Dim::new(0), &allowed - length), 0.0)?;
    cx.reshape(padded, &[allowed])
}

fn oldest(cx: &Context) -> Result<Value> {
    let overlap = cx.attribute_or("iou_threshold", 0.5_f32)?.into();
    let Selected { indices, count } = suppress(cx, cx.scalar(DType::F32, overlap)?)?;
    trimmed(cx, indices, count)
}

fn indices(cx: &Context) -> Result<Value> {
    Ok(indices_and_count(cx)?[0])
}

fn indices_and_count(cx: &Context) -> Result<Vec<Value>> {
    let Selected { indices, count } = suppress(cx, float(cx, 3)?)?;
    Ok(vec![finished(cx, indices, count)?, count])
}

/// With a positive sigma, overlap only lowers a score, and its threshold means nothing.
fn with_scores(cx: &Context) -> Result<Vec<Value>> {
    let (scores, overlap, sigma) = (float(cx, 1)?, float(cx, 3)?, float(cx, 5)?);
    let is_hard = cx.graph().uniform(sigma) == Some(0.0);
    let (Selected { indices, count }, scores) = if is_hard {
        let selected = suppress(cx, overlap)?;
        (selected, cx.gather(scores, selected.indices, 0)?)
    } else {
        let boxes = float(cx, 0)?;
        one_by_one(cx, &|best, scores| {
            let shared = overlaps(cx, boxes, best)?;
            let decay = cx.exp(cx.mul(cx.square(shared)?, cx.div(-0.5, sigma)?)?)?;
            let hard = cx.select(cx.greater(shared, overlap)?, f64::NEG_INFINITY, scores)?;
            cx.select(cx.greater(sigma, 0.0)?, cx.mul(scores, decay)?, hard)
        })?
    };
    let scores = cx.cast(finished(cx, scores, count)?, cx.dtype(cx.operand(1)?))?;
    Ok(vec![finished(cx, indices, count)?, scores, count])
}

fn one_by_one(
    cx: &Context,
    rescore: &dyn Fn(Value, Value) -> Result<Value>,
) -> Result<(Selected, Value)> {
    let (limit, score) = (limit(cx)?, float(cx, 4)?);
    SoftSuppression {
        limit,
        score,
        rescore,
    }
    .apply(cx, float(cx, 1)?)
}

fn by_given_overlaps(cx: &Context) -> Result<Value> {
    let (overlaps, threshold) = (float(cx, 0)?, float(cx, 3)?);
    let (Selected { indices, count }, _) = one_by_one(cx, &|best, scores| {
        let shared = cx.flatten(cx.gather(overlaps, best, 1)?)?;
        cx.select(cx.greater(shared, threshold)?, f64::NEG_INFINITY, scores)
    })?;
    trimmed(cx, indices, count)
}
