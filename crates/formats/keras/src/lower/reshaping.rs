//! Layers that move, repeat, pad or crop elements.

use super::images::{Method, resize};
use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Flatten", flatten),
    Lowering::single("Reshape", reshape),
    Lowering::single("Permute", |cx| {
        let order = [vec![0], cx.attribute("dims")?].concat();
        cx.op(ops::Transpose, [input(cx)?, cx.axes(&order)])
    }),
    Lowering::single("RepeatVector", |cx| {
        repeat(
            cx,
            cx.expand_dims(input(cx)?, &[1])?,
            1,
            &cx.attribute::<usize>("n")?.into(),
        )
    }),
    Lowering::single("ZeroPadding1D", pad),
    Lowering::single("ZeroPadding2D", pad),
    Lowering::single("ZeroPadding3D", pad),
    Lowering::single("Cropping1D", crop),
    Lowering::single("Cropping2D", crop),
    Lowering::single("Cropping3D", crop),
    Lowering::single("UpSampling1D", repeat_in_space),
    Lowering::single("UpSampling2D", upsample_image),
    Lowering::single("UpSampling3D", repeat_in_space),
];

/// Channels come last in the result, wherever they were.
fn flatten(cx: &Context) -> Result<Value> {
    let (mut x, channels) = (input(cx)?, channels(cx)?);
    if cx.rank(x) > 1 {
        x = cx.transpose(x, &channels.last_order(cx.rank(x)))?;
    }
    cx.reshape(x, &[cx.dim(x, 0)?, cx.shape(x)[1..].iter().product()])
}

fn reshape(cx: &Context) -> Result<Value> {
    let x = input(cx)?;
    let (batch, count) = (cx.dim(x, 0)?, cx.shape(x)[1..].iter().product::<Dim>());
    let target = list::<i64>(cx, "target_shape")?.unwrap_or_default();
    let known = target.iter().filter(|&&size| size >= 0);
    let known = known.fold(1_i64, |product, &size| product.saturating_mul(size));
    let unknown = target.iter().filter(|&&size| size < 0).count();
    ensure!(
        unknown <= 1 && (1..=i32::MAX.into()).contains(&known),
        "the shape {target:?} is not valid"
    );
    let rest = count
        .exact_div(&known.into())
        .unwrap_or_else(|| count.floor_div(known));
    let sizes = target
        .iter()
        .map(|&size| if size < 0 { rest.clone() } else { size.into() });
    let dims: Vec<_> = [batch].into_iter().chain(sizes).collect();
    let total: Dim = dims[1..].iter().product();
    ensure!(
        !total.differs_from(&count),
        "{} does not fit the shape {target:?}",
        cx.ty(x)
    );
    cx.reshape(x, &dims)
}

/// Each spatial axis, with the amounts before and after it.
fn margins(cx: &Context, name: &str, x: Value) -> Result<Vec<(usize, [usize; 2])>> {
    let axes = spatial_axes(channels(cx)?, cx.rank(x));
    let rows = list::<Several<usize>>(cx, name)?.unwrap_or_default();
    let amounts: Vec<_> = rows.into_iter().flat_map(|Several(row)| row).collect();
    ensure!(
        amounts.len() == 2 * axes.len(),
        "{name} does not fit {}",
        cx.ty(x)
    );
    Ok(axes
        .into_iter()
        .zip(amounts.as_chunks().0.iter().copied())
        .collect())
}

fn pad(cx: &Context) -> Result<Value> {
    let x = input(cx)?;
    let mut all = vec![(Dim::new(0), Dim::new(0)); cx.rank(x)];
    for (axis, [before, after]) in margins(cx, "padding", x)? {
        all[axis] = (before.into(), after.into());
    }
    cx.pad(x, &all)
}

fn crop(cx: &Context) -> Result<Value> {
    let x = input(cx)?;
    let mut steps: Vec<_> = cx.shape(x).iter().map(ops::Steps::all).collect();
    for (axis, [before, after]) in margins(cx, "cropping", x)? {
        steps[axis].start = before.into();
        steps[axis].count = &steps[axis].count - (before + after) as i64;
        ensure!(
            steps[axis].count.bounds().1 >= 0,
            "it crops more than {} has",
            cx.ty(x)
        );
    }
    cx.strided_slice(x, &steps)
}

/// Repeats each element along an axis.
pub(super) fn repeat(b: &Builder, x: Value, axis: usize, times: &Dim) -> Result<Value> {
    let (size, mut dims) = (b.dim(x, axis)?, b.shape(x).to_vec());
    if *times == 1 {
        return Ok(x);
    }
    let mut multiples = vec![Dim::new(1); dims.len() + 1];
    multiples[axis + 1] = times.clone();
    let tiled = b.op(
        ops::Tile,
        [
            b.expand_dims(x, &[axis + 1])?,
            b.dims_value(&multiples, &[x])?,
        ],
    )?;
    dims[axis] = &size * times;
    b.reshape(tiled, &dims)
}

fn repeat_in_space(cx: &Context) -> Result<Value> {
    let x = input(cx)?;
    let axes = spatial_axes(channels(cx)?, cx.rank(x));
    let factors = sizes(cx, "size", axes.len())?;
    axes.into_iter()
        .zip(factors)
        .try_fold(x, |x, (axis, times)| repeat(cx, x, axis, &times.into()))
}

fn upsample_image(cx: &Context) -> Result<Value> {
    let (factors, method) = (
        sizes(cx, "size", 2)?,
        Method::of(cx, "interpolation", "nearest")?,
    );
    channels(cx)?.as_last(cx, input(cx)?, &|x| {
        let [_, height, width, _] = cx.dims(x)?;
        resize(
            cx,
            x,
            &[height * factors[0] as i64, width * factors[1] as i64],
            method,
        )
    })
}
