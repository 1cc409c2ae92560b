//! Operators that look at each element of each window: patches, dilation, and where maxima lie.

use litesmith_compose::{Sliding, windows};

use super::convolution::{sliding, spatial};
use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("ExtractImagePatches", patches),
    Lowering::single("ExtractVolumePatches", patches),
    Lowering::single("Dilation2D", dilation),
    Lowering::multiple("MaxPoolWithArgmax", max_pool_with_places),
];

fn window_sizes(cx: &Context, name: &str, sliding: &Sliding) -> Result<Vec<Dim>> {
    let sizes = spatial(
        &cx.attribute::<Vec<usize>>(name)?,
        1,
        sliding.channels,
        "a window",
    )?;
    Ok(sizes.into_iter().map(Dim::from).collect())
}

/// The window of a pool, and how it moves.
pub(super) fn pool_window(cx: &Context) -> Result<(Vec<Dim>, Sliding)> {
    let sliding = sliding(cx, &cx.attribute::<Vec<usize>>("strides")?)?;
    Ok((window_sizes(cx, "ksize", &sliding)?, sliding))
}

/// These operators call their dilations `rates`.
fn sliding_at_rates(cx: &Context) -> Result<Sliding> {
    let mut sliding = sliding(cx, &cx.attribute::<Vec<usize>>("strides")?)?;
    if let Some(rates) = cx.optional::<Vec<usize>>("rates")? {
        sliding.dilations = spatial(&rates, 1, sliding.channels, "a rate")?;
    }
    Ok(sliding)
}

fn patches(cx: &Context) -> Result<Value> {
    let ([input], sliding) = (cx.operands()?, sliding_at_rates(cx)?);
    let windows = windows(
        cx,
        input,
        &window_sizes(cx, "ksizes", &sliding)?,
        &sliding,
        0.0,
    )?;
    let (mut dims, [elements, channels]) = cx.split_dims(windows)?;
    dims.push(elements * channels);
    cx.reshape(windows, &dims)
}

fn dilation(cx: &Context) -> Result<Value> {
    let ([input, filter], sliding) = (cx.operands()?, sliding_at_rates(cx)?);
    let (dtype, [height, width, _]) = (cx.dtype(input), cx.dims(filter)?);
    // What lies past the edges must stay lowest when the filter is added to it.
    let (wide, lowest) = match dtype.is_float() {
        true => (dtype, f64::NEG_INFINITY),
        false => (DType::I64, -(2_f64.powi(62))),
    };
    let windows = windows(
        cx,
        cx.cast(input, wide)?,
        &[height, width],
        &sliding,
        lowest,
    )?;
    let sums = cx.add(windows, cx.merge_leading(cx.cast(filter, wide)?, 2)?)?;
    cx.cast(cx.reduce_max(sums, &[3], false)?, dtype)
}

/// A tensor of `dims` in which each element is its own row-major place.
pub(super) fn places(cx: &Context, dims: &[Dim]) -> Result<Value> {
    cx.reshape(cx.iota(&dims.iter().product(), &[])?, dims)
}

/// The first largest element of each window over a channels-last image, and its row-major place.
pub(super) fn largest(
    cx: &Context,
    image: Value,
    window: &[Dim],
    sliding: &Sliding,
) -> Result<[Value; 2]> {
    let [_, _, _, _] = cx.dims(image)?;
    let elements = windows(cx, image, window, sliding, f64::NEG_INFINITY)?;
    let largest = cx.reduce_max(elements, &[3], true)?;
    let beyond = f64::from(i32::MAX);
    let places = windows(cx, places(cx, &cx.shape(image))?, window, sliding, beyond)?;
    let places = cx.select(cx.less(elements, largest)?, beyond, places)?;
    Ok([
        cx.squeeze(largest, &[3])?,
        cx.reduce_min(places, &[3], false)?,
    ])
}

fn max_pool_with_places(cx: &Context) -> Result<Vec<Value>> {
    let ([image], (window, sliding)) = (cx.operands()?, pool_window(cx)?);
    let [largest, mut places] = largest(cx, image, &window, &sliding)?;
    if !cx.attribute_or("include_batch_in_index", false)? {
        let each = cx.shape(image)[1..].iter().product();
        places = cx.floor_mod(places, cx.dim_value(&each, &[image])?)?;
    }
    Ok(vec![
        largest,
        cx.cast(places, cx.attribute_or("Targmax", DType::I64)?)?,
    ])
}
