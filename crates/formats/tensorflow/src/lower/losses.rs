//! Losses.

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("L2Loss", half_sum_of_squares),
    Lowering::multiple("SoftmaxCrossEntropyWithLogits", dense_cross_entropy),
    Lowering::multiple("SparseSoftmaxCrossEntropyWithLogits", sparse_cross_entropy)
        .ignoring(&["Tlabels"]),
];

fn half_sum_of_squares(cx: &Context) -> Result<Value> {
    let halves = cx.mul(cx.square(cx.flatten(cx.operand(0)?)?)?, 0.5)?;
    cx.sum(halves, &[0], false)
}

/// The loss of each row, and its gradient.
fn dense_cross_entropy(cx: &Context) -> Result<Vec<Value>> {
    let [logits, labels] = cx.operands()?;
    let logs = cx.op(ops::LogSoftmax, [logits])?;
    let losses = cx.neg(cx.sum(cx.mul(logs, labels)?, &[1], false)?)?;
    Ok(vec![losses, cx.sub(cx.exp(logs)?, labels)?])
}

fn sparse_cross_entropy(cx: &Context) -> Result<Vec<Value>> {
    let [logits, labels] = cx.operands()?;
    let ([_, classes], logs) = (cx.dims(logits)?, cx.op(ops::LogSoftmax, [logits])?);
    let labels = cx.append_axes(cx.cast(labels, DType::I32)?, 1)?;
    let losses = cx.neg(cx.flatten(cx.gather_paired(logs, labels, 1)?)?)?;
    let ones = cx.cast(
        cx.equal(labels, cx.iota(&classes, &[logits])?)?,
        cx.dtype(logs),
    )?;
    Ok(vec![losses, cx.sub(cx.exp(logs)?, ones)?])
}
