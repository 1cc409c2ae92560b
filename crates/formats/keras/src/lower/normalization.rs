//! Layers that rescale a tensor, by stored statistics or by its own.

use litesmith_compose::{BatchNorm, along_axis, moments};

use super::prelude::*;
use super::training::at_inference;

/// The weights show whether there is a scale or an offset.
const AFFINE: &[&str] = &["center", "scale", "input_dim"];

/// What only updates the statistics.
const BATCH_TRAINING: &[&str] = &[
    "center",
    "scale",
    "momentum",
    "synchronized",
    "fused",
    "renorm",
    "renorm_clipping",
    "renorm_momentum",
    "moving_stddev",
    "renorm_mean",
    "renorm_stddev",
];

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("BatchNormalization", batch)
        .keeping_mask()
        .ignoring(BATCH_TRAINING),
    Lowering::single("LayerNormalization", |cx| {
        layer(
            cx,
            [optional_weight(cx, "gamma")?, optional_weight(cx, "beta")?],
            1e-3,
        )
    })
    .keeping_mask()
    .ignoring(AFFINE),
    Lowering::single("GroupNormalization", group)
        .keeping_mask()
        .ignoring(AFFINE),
    Lowering::single("RMSNormalization", |cx| {
        root_mean_square(cx, Some(weight(cx, "scale")?), 1e-6)
    })
    .ignoring(AFFINE),
    Lowering::single("UnitNormalization", unit).keeping_mask(),
    Lowering::general("Normalization", |cx| preprocessed(cx, standardize)).ignoring(&["count"]),
    Lowering::general("Rescaling", |cx| preprocessed(cx, rescale)),
    // ConvNeXt's.
    Lowering::single("LayerScale", |cx| {
        let gamma = weight(cx, "gamma")?;
        cx.attribute::<Number>("init_values")?;
        check_size(cx, "projection_dim", &cx.dim(gamma, 0)?)?;
        cx.mul(real_input(cx)?, gamma)
    }),
];

/// A weight with an element for each position along `axes`, shaped to broadcast over `x`.
fn along_axes(b: &Builder, weight: Value, x: Value, axes: &[usize]) -> Result<Value> {
    let shape = b.shape(x);
    let first = axes.first().copied().unwrap_or(shape.len());
    let size = |axis| {
        if axes.contains(&axis) {
            shape[axis].clone()
        } else {
            Dim::new(1)
        }
    };
    let dims: Vec<_> = (first..shape.len()).map(size).collect();
    match b.rank(weight) {
        1 if axes.len() == 1 => along_axis(b, weight, x, first),
        _ => b.reshape(weight, &dims),
    }
}

fn affine(
    b: &Builder,
    mut x: Value,
    [scale, offset]: [Option<Value>; 2],
    axes: &[usize],
) -> Result<Value> {
    if let Some(scale) = scale {
        x = b.mul(x, along_axes(b, scale, x, axes)?)?;
    }
    offset.map_or(Ok(x), |offset| b.add(x, along_axes(b, offset, x, axes)?))
}

fn batch(cx: &Context) -> Result<Value> {
    let x = real(cx, at_inference(cx)?)?;
    let statistics = [weight(cx, "moving_mean")?, weight(cx, "moving_variance")?];
    by_statistics(
        cx,
        x,
        statistics,
        [optional_weight(cx, "gamma")?, optional_weight(cx, "beta")?],
    )
}

pub(super) fn by_statistics(
    cx: &Context,
    x: Value,
    [mean, variance]: [Value; 2],
    [scale, offset]: [Option<Value>; 2],
) -> Result<Value> {
    let (axes, epsilon) = (last_axes(cx, cx.rank(x))?, number(cx, "epsilon", 1e-3)?);
    let scale = scale.map_or_else(|| cx.full_like(mean, 1.0), Ok)?;
    let offset = offset.map_or_else(|| cx.full_like(mean, 0.0), Ok)?;
    if let ([axis], 1) = (&axes[..], cx.rank(mean)) {
        let epsilon = epsilon as f32;
        return BatchNorm {
            scale,
            offset,
            mean,
            variance,
            epsilon,
        }
        .apply(cx, x, *axis);
    }
    let factor = cx.mul(scale, cx.rsqrt(cx.add(variance, epsilon)?)?)?;
    let shift = cx.sub(offset, cx.mul(mean, factor)?)?;
    affine(cx, x, [Some(factor), Some(shift)], &axes)
}

fn centred(b: &Builder, x: Value, axes: &[usize], epsilon: f64) -> Result<Value> {
    let (axes, epsilon) = (
        axes.iter().map(|&axis| axis as i32).collect(),
        epsilon as f32,
    );
    b.op(ops::LayerNorm { axes, epsilon }, [x])
}

pub(super) fn layer(cx: &Context, weights: [Option<Value>; 2], epsilon: f64) -> Result<Value> {
    let x = real_input(cx)?;
    let (axes, epsilon) = (last_axes(cx, cx.rank(x))?, number(cx, "epsilon", epsilon)?);
    // Despite its name, `rms_scaling` divides by the deviation. It only leaves the mean in.
    match flag(cx, "rms_scaling", false)? {
        true => {
            let [_, variance] = moments(cx, x, &axes, true)?;
            let scaled = cx.mul(x, cx.rsqrt(cx.add(variance, epsilon)?)?)?;
            affine(cx, scaled, [weights[0], None], &axes)
        }
        false => affine(cx, centred(cx, x, &axes, epsilon)?, weights, &axes),
    }
}

fn group(cx: &Context) -> Result<Value> {
    let (x, mask) = masked_input(cx)?;
    ensure!(
        mask.is_none() || !is_keras_2(cx),
        "statistics under a mask are not supported"
    );
    let (shape, axis) = (cx.shape(x), axis(cx, "axis", -1, cx.rank(x))?);
    let groups = match integer(cx, "groups", 32)? {
        -1 => shape[axis].clone(),
        groups => groups.into(),
    };
    let each = shape[axis]
        .exact_div(&groups)
        .filter(|_| axis > 0 && groups.size().is_some_and(|groups| groups > 0));
    let each =
        each.ok_or_else(|| fault!("{} channels do not make {groups} groups", shape[axis]))?;
    // The axes on either side of the groups are merged, which keeps the rank low.
    let (before, after): (Dim, Dim) = (
        shape[1..axis].iter().product(),
        shape[axis + 1..].iter().product(),
    );
    let grouped = cx.reshape(
        real(cx, x)?,
        &[shape[0].clone(), before, groups, each * after],
    )?;
    let normalized = cx.reshape(
        centred(cx, grouped, &[1, 3], number(cx, "epsilon", 1e-3)?)?,
        &shape,
    )?;
    affine(
        cx,
        normalized,
        [optional_weight(cx, "gamma")?, optional_weight(cx, "beta")?],
        &[axis],
    )
}

pub(super) fn root_mean_square(cx: &Context, scale: Option<Value>, epsilon: f64) -> Result<Value> {
    let x = real_input(cx)?;
    let squares = cx.mean(cx.square(x)?, &last_axes(cx, cx.rank(x))?, true)?;
    let scaled = cx.mul(
        x,
        cx.rsqrt(cx.add(squares, number(cx, "epsilon", epsilon)?)?)?,
    )?;
    scale.map_or(Ok(scaled), |scale| cx.mul(scaled, scale))
}

/// Divides by the Euclidean norm, or by the root of `least` if that is larger.
pub(super) fn unit_length(b: &Builder, x: Value, axes: &[usize], least: f64) -> Result<Value> {
    b.mul(
        x,
        b.rsqrt(b.maximum(b.sum(b.square(x)?, axes, true)?, least)?)?,
    )
}

fn unit(cx: &Context) -> Result<Value> {
    let (x, least) = (real_input(cx)?, if is_keras_2(cx) { 1e-12 } else { 1e-24 });
    unit_length(cx, x, &last_axes(cx, cx.rank(x))?, least)
}

/// Keras 2's preprocessing drops masks.
fn preprocessed(cx: &Context, lower: fn(&Context, Value) -> Result<Value>) -> Result<Vec<Item>> {
    let (x, mask) = masked_input(cx)?;
    Ok(vec![Item::masked(
        lower(cx, real(cx, x)?)?,
        mask.filter(|_| !is_keras_2(cx)),
    )])
}

fn standardize(cx: &Context, x: Value) -> Result<Value> {
    let mut axes = optional_axes(cx, "axis", cx.rank(x))?.unwrap_or_default();
    axes.sort_unstable();
    let kept: Vec<_> = axes.iter().map(|&axis| cx.shape(x)[axis].clone()).collect();
    let statistic = |name: &str| {
        let value = match setting(cx, name)? {
            Some(given) => tensor_as(cx, &given, DType::F32)?,
            None => weight(cx, &format!("adapt_{name}"))?,
        };
        match cx.shape(value).count() == 1 {
            true => cx.reshape(value, &[]),
            false => along_axes(cx, cx.broadcast_to(value, &kept, &[])?, x, &axes),
        }
    };
    let (mean, deviation) = (
        statistic("mean")?,
        cx.maximum(cx.sqrt(statistic("variance")?)?, EPSILON)?,
    );
    match flag(cx, "invert", false)? {
        true => cx.add(cx.mul(x, deviation)?, mean),
        false => cx.div(cx.sub(x, mean)?, deviation),
    }
}

fn rescale(cx: &Context, x: Value) -> Result<Value> {
    let operand = |name, default| {
        tensor_as(
            cx,
            &setting(cx, name)?.unwrap_or(Attribute::Int(default)),
            DType::F32,
        )
    };
    let mut scale = operand("scale", 1)?;
    // Keras 3 turns a scale for each channel by a global setting, which no file records.
    if let ([count], [_, first, _, last]) = (&cx.shape(scale)[..], &cx.shape(x)[..])
        && count == first
        && count != last
    {
        scale = cx.append_axes(scale, 2)?;
    }
    cx.add(cx.mul(x, scale)?, operand("offset", 0)?)
}
