//! Pooling over windows, over whole images, and to a given size.

use litesmith_compose::{Pooling, pool};

use super::convolution::sliding;
use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("MaxPooling1D", maximum),
    Lowering::single("MaxPooling2D", maximum),
    Lowering::single("MaxPooling3D", maximum),
    Lowering::single("AveragePooling1D", average),
    Lowering::single("AveragePooling2D", average),
    Lowering::single("AveragePooling3D", average),
    Lowering::single("GlobalMaxPooling1D", global_maximum),
    Lowering::single("GlobalMaxPooling2D", global_maximum),
    Lowering::single("GlobalMaxPooling3D", global_maximum),
    Lowering::single("GlobalAveragePooling1D", average_of_steps),
    Lowering::single("GlobalAveragePooling2D", global_average),
    Lowering::single("GlobalAveragePooling3D", global_average),
    Lowering::single("AdaptiveMaxPooling1D", adaptive_maximum),
    Lowering::single("AdaptiveMaxPooling2D", adaptive_maximum),
    Lowering::single("AdaptiveMaxPooling3D", adaptive_maximum),
    Lowering::single("AdaptiveAveragePooling1D", adaptive_average),
    Lowering::single("AdaptiveAveragePooling2D", adaptive_average),
    Lowering::single("AdaptiveAveragePooling3D", adaptive_average),
];

pub(super) fn maximum(cx: &Context) -> Result<Value> {
    windowed(cx, Pooling::Maximum)
}

pub(super) fn average(cx: &Context) -> Result<Value> {
    windowed(cx, Pooling::Average)
}

fn windowed(cx: &Context, pooling: Pooling) -> Result<Value> {
    let x = real_input(cx)?;
    let count = cx.rank(x).saturating_sub(2);
    let window = sizes(cx, "pool_size", count)?;
    let mut sliding = sliding(cx, &Vec::from_iter(window.iter().copied().map(Dim::from)))?;
    sliding.strides = optional_sizes(cx, "strides", count)?.unwrap_or_else(|| window.clone());
    pool(cx, x, pooling, &window, &sliding)
}

fn reduce(b: &Builder, x: Value, pooling: Pooling, axes: &[usize], keeps: bool) -> Result<Value> {
    match pooling {
        Pooling::Maximum => b.reduce_max(x, axes, keeps),
        Pooling::Average => b.mean(x, axes, keeps),
    }
}

fn global(cx: &Context, x: Value, pooling: Pooling) -> Result<Value> {
    let (channels, rank) = (channels(cx)?, cx.rank(x));
    ensure!(rank > 2, "{} has no spatial axes", cx.ty(x));
    reduce(
        cx,
        x,
        pooling,
        &spatial_axes(channels, rank),
        flag(cx, "keepdims", false)?,
    )
}

fn global_maximum(cx: &Context) -> Result<Value> {
    global(cx, input(cx)?, Pooling::Maximum)
}

fn global_average(cx: &Context) -> Result<Value> {
    global(cx, real_input(cx)?, Pooling::Average)
}

/// Masked steps do not count.
fn average_of_steps(cx: &Context) -> Result<Value> {
    let (x, Some(mask)) = masked_input(cx)? else {
        return global_average(cx);
    };
    let counted = cx.expand_dims(real(cx, truth(cx, mask)?)?, &[channels(cx)?.axis(3)])?;
    let mean = |x| global(cx, x, Pooling::Average);
    cx.div(mean(cx.mul(real(cx, x)?, counted)?)?, mean(counted)?)
}

pub(super) fn adaptive_maximum(cx: &Context) -> Result<Value> {
    adaptive(cx, Pooling::Maximum)
}

pub(super) fn adaptive_average(cx: &Context) -> Result<Value> {
    adaptive(cx, Pooling::Average)
}

/// Each result covers its share of an axis, widened to whole elements.
fn adaptive(cx: &Context, pooling: Pooling) -> Result<Value> {
    let mut x = real_input(cx)?;
    let axes = spatial_axes(channels(cx)?, cx.rank(x));
    for (&axis, count) in axes.iter().zip(sizes(cx, "output_size", axes.len())?) {
        let mut shape = cx.shape(x).to_vec();
        let size = shape[axis].clone();
        ensure!(
            (1..=litesmith_tensor::limits::RESULTS).contains(&count),
            "output_size is out of range"
        );
        x = match size.exact_div(&count.into()) {
            Some(run) => {
                shape.splice(axis..=axis, [count.into(), run]);
                reduce(cx, cx.reshape(x, &shape)?, pooling, &[axis + 1], false)?
            }
            None => {
                let share = |number: i64| {
                    let start = (&size * number).floor_div(count);
                    let length = (&size * (number + 1)).ceil_div(count as i64) - &start;
                    reduce(
                        cx,
                        cx.slice(x, axis, start, length)?,
                        pooling,
                        &[axis],
                        true,
                    )
                };
                cx.concatenate(
                    &(0..count as i64).map(share).collect::<Result<Vec<_>>>()?,
                    axis,
                )?
            }
        };
    }
    Ok(x)
}
