//! Biases, batch normalization and softmax.

use litesmith_compose::{BatchNorm, along_axis, moments};

use super::convolution::channels;
use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("BiasAdd", bias_add),
    Lowering::single("BiasAddV1", bias_add),
    Lowering::multiple("FusedBatchNorm", fused_batch_norm),
    Lowering::multiple("FusedBatchNormV2", fused_batch_norm).ignoring(&["U"]),
    Lowering::multiple("FusedBatchNormV3", fused_batch_norm).ignoring(&["U"]),
    Lowering::single("BatchNormWithGlobalNormalization", global_batch_norm),
    Lowering::single("LRN", local_response),
    Lowering::single("Softmax", |cx| direct(cx, ops::Softmax { beta: 1.0 })),
    Lowering::single("LogSoftmax", |cx| direct(cx, ops::LogSoftmax)),
];

fn bias_add(cx: &Context) -> Result<Value> {
    let [input, bias] = cx.operands()?;
    let axis = channels(cx)?.axis(cx.rank(input));
    cx.add(input, along_axis(cx, bias, input, axis)?)
}

/// Gives the result, and then the running mean and variance.
fn fused_batch_norm(cx: &Context) -> Result<Vec<Value>> {
    let [input, scale, offset, mean, variance] = cx.operands()?;
    let axis = channels(cx)?.axis(cx.rank(input));
    let epsilon = cx.attribute_or("epsilon", 1e-4)?;
    let weight = f64::from(cx.attribute_or("exponential_avg_factor", 1.0_f32)?);
    let stored = BatchNorm {
        scale,
        offset,
        mean,
        variance,
        epsilon,
    };
    if !cx.attribute_or("is_training", true)? {
        return Ok(vec![stored.apply(cx, input, axis)?, mean, variance]);
    }

    let others: Vec<_> = (0..cx.rank(input)).filter(|&other| other != axis).collect();
    let wide = cx.cast(input, cx.dtype(scale))?;
    let [mean, variance] = moments(cx, wide, &others, false)?;
    let axes = others.iter().map(|&axis| axis as i32).collect();
    let normalized = cx.op(ops::LayerNorm { axes, epsilon }, [wide])?;
    let scaled = cx.mul(normalized, along_axis(cx, scale, input, axis)?)?;
    let result = cx.add(scaled, along_axis(cx, offset, input, axis)?)?;
    let result = cx.cast(result, cx.dtype(input))?;

    // The running variance is the unbiased estimate.
    let count: Dim = others
        .iter()
        .map(|&other| cx.shape(input)[other].clone())
        .product();
    let count = cx.cast(cx.dim_value(&count, &[input])?, cx.dtype(scale))?;
    let unbiased = cx.mul(
        variance,
        cx.div(count, cx.maximum(cx.sub(count, 1.0)?, 1.0)?)?,
    )?;
    let running = |old, new| match weight == 1.0 {
        true => Ok(new),
        false => cx.add(cx.mul(old, 1.0 - weight)?, cx.mul(new, weight)?),
    };
    Ok(vec![
        result,
        running(stored.mean, mean)?,
        running(stored.variance, unbiased)?,
    ])
}

fn global_batch_norm(cx: &Context) -> Result<Value> {
    let [input, mean, variance, offset, mut scale] = cx.operands()?;
    if !cx.attribute("scale_after_normalization")? {
        scale = cx.full_like(mean, 1.0)?;
    }
    let epsilon = cx.attribute("variance_epsilon")?;
    BatchNorm {
        scale,
        offset,
        mean,
        variance,
        epsilon,
    }
    .apply(cx, input, 3)
}

fn local_response(cx: &Context) -> Result<Value> {
    let op = ops::LocalResponseNormalization {
        radius: small(cx, "depth_radius", 5)?,
        bias: cx.attribute_or("bias", 1.0)?,
        alpha: cx.attribute_or("alpha", 1.0)?,
        beta: cx.attribute_or("beta", 0.5)?,
    };
    direct(cx, op)
}
