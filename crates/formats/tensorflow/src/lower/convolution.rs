//! Convolutions and pools.

use litesmith_compose::{Border, Channels, Pooling, Sliding};
use litesmith_compose::{convolution, depthwise_filter, pool, transposed_convolution};

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Conv2D", convolve).ignoring(&["use_cudnn_on_gpu"]),
    Lowering::single("Conv3D", convolve),
    Lowering::single("Conv", convolve_batches).ignoring(&["groups"]),
    Lowering::single("DepthwiseConv2dNative", convolve_depthwise),
    Lowering::single("Conv2DBackpropInput", transpose).ignoring(&["use_cudnn_on_gpu"]),
    Lowering::single("Conv3DBackpropInputV2", transpose),
    Lowering::single("DepthwiseConv2dNativeBackpropInput", transpose_depthwise),
    Lowering::single("MaxPool", |cx| pool_by_attributes(cx, Pooling::Maximum)),
    Lowering::single("MaxPool3D", |cx| pool_by_attributes(cx, Pooling::Maximum)),
    Lowering::single("MaxPoolV2", pool_by_operands),
    Lowering::single("AvgPool", |cx| pool_by_attributes(cx, Pooling::Average)),
    Lowering::single("AvgPool3D", |cx| pool_by_attributes(cx, Pooling::Average)),
];

/// The layout that the attribute `data_format` names.
pub(super) fn channels(cx: &Context) -> Result<Channels> {
    let last = ["NHWC", "NDHWC", "CHANNELS_LAST"].map(|name| (name, Channels::Last));
    let first = ["NCHW", "NCDHW", "CHANNELS_FIRST"].map(|name| (name, Channels::First));
    cx.choice("data_format", &[last, first].concat())
}

/// The spatial elements of a list with one for each axis. The others must be `neutral`.
pub(super) fn spatial<T: Copy + PartialEq>(
    list: &[T],
    neutral: T,
    channels: Channels,
    name: &str,
) -> Result<Vec<T>> {
    ensure!(
        list.len() >= 3,
        "{name} must cover the batch, space and the channels"
    );
    let order = channels.last_order(list.len());
    let mut list: Vec<_> = order.into_iter().map(|axis| list[axis]).collect();
    let ends = [list.pop(), Some(list.remove(0))];
    ensure!(
        ends == [Some(neutral); 2],
        "{name} along the batch or the channels is not supported"
    );
    Ok(list)
}

/// How a window moves, from `strides` for every axis and the node's other attributes.
pub(super) fn sliding(cx: &Context, strides: &[usize]) -> Result<Sliding> {
    let channels = channels(cx)?;
    let mut dilations: Vec<usize> = cx.attribute_or("dilations", Vec::new())?;
    if dilations.is_empty() {
        dilations = vec![1; strides.len()];
    }
    let margins: Vec<usize> = cx.attribute_or("explicit_paddings", Vec::new())?;
    let border = match cx.attribute::<String>("padding")?.as_str() {
        "VALID" => Border::Valid,
        "SAME" => Border::Same,
        "EXPLICIT" => {
            Border::Explicit(spatial(margins.as_chunks().0, [0, 0], channels, "padding")?)
        }
        other => return Err(fault!("padding = {other:?} is not supported")),
    };
    Ok(Sliding {
        strides: spatial(strides, 1, channels, "a stride")?,
        dilations: spatial(&dilations, 1, channels, "a dilation")?,
        border,
        channels,
    })
}

fn strided(cx: &Context) -> Result<Sliding> {
    sliding(cx, &cx.attribute::<Vec<usize>>("strides")?)
}

fn convolve(cx: &Context) -> Result<Value> {
    let [input, filter] = cx.operands()?;
    convolution(cx, input, filter, &strided(cx)?)
}

/// A convolution with any number of batch axes.
fn convolve_batches(cx: &Context) -> Result<Value> {
    let ([input, filter], count) = (cx.operands()?, cx.attribute_or("batch_dims", 1_usize)?);
    let shape = cx.shape(input);
    let too_few = || fault!("{} has no {count} batch axes", cx.ty(input));
    let (batch, rest) = shape.split_at_checked(count).ok_or_else(too_few)?;
    let input = cx.reshape(input, &[&[batch.iter().product()], rest].concat())?;
    let result = convolution(cx, input, filter, &strided(cx)?)?;
    cx.reshape(result, &[batch, &cx.shape(result)[1..]].concat())
}

fn convolve_depthwise(cx: &Context) -> Result<Value> {
    let ([input, filter], sliding) = (cx.operands()?, strided(cx)?);
    ensure!(
        cx.rank(input) == 4 && cx.rank(filter) == 4,
        "the input and the filter need 4 axes"
    );
    // The filter decides the channels, even where the input's are not known.
    let (mut dims, axis) = (cx.shape(input).to_vec(), sliding.channels.axis(4));
    let channels = cx.shape(filter)[2].clone();
    ensure!(
        !dims[axis].differs_from(&channels),
        "{} channels do not fit a filter for {channels}",
        dims[axis]
    );
    dims[axis] = channels;
    convolution(
        cx,
        cx.reshape(input, &dims)?,
        depthwise_filter(cx, filter)?,
        &sliding,
    )
}

fn transpose(cx: &Context) -> Result<Value> {
    let ([mut shape, filter, input], sliding) = (cx.operands()?, strided(cx)?);
    if *cx.shape(shape) == [Dim::new(2)] && cx.rank(input) == 4 && cx.rank(filter) == 4 {
        // Only the height and the width are given.
        let size = |value, axis: usize| cx.dims_value(&cx.shape(value)[axis..=axis], &[value]);
        let mut parts = vec![size(input, 0)?, shape];
        parts.insert(sliding.channels.axis(3), size(filter, 2)?);
        shape = cx.concatenate(&parts, 0)?;
    }
    transposed_convolution(cx, input, filter, shape, &sliding)
}

fn transpose_depthwise(cx: &Context) -> Result<Value> {
    let [shape, filter, input] = cx.operands()?;
    transposed_convolution(
        cx,
        input,
        depthwise_filter(cx, filter)?,
        shape,
        &strided(cx)?,
    )
}

fn pool_by_attributes(cx: &Context, pooling: Pooling) -> Result<Value> {
    pool_windows(
        cx,
        pooling,
        cx.attribute("ksize")?,
        cx.attribute("strides")?,
    )
}

fn pool_by_operands(cx: &Context) -> Result<Value> {
    let sizes = |position| -> Result<Vec<usize>> {
        let sizes = cx.constant_ints(cx.operand(position)?, "the window and the strides")?;
        Ok(sizes
            .into_iter()
            .map(|size| size.clamp(0, i32::MAX.into()) as usize)
            .collect())
    };
    pool_windows(cx, Pooling::Maximum, sizes(1)?, sizes(2)?)
}

fn pool_windows(
    cx: &Context,
    pooling: Pooling,
    mut window: Vec<usize>,
    mut strides: Vec<usize>,
) -> Result<Value> {
    let (mut input, channels) = (cx.operand(0)?, channels(cx)?);
    let (mut dims, axis) = (cx.shape(input).to_vec(), channels.axis(window.len()));
    let fits = dims.len() > 2 && window.len() == dims.len() && strides.len() == dims.len();
    ensure!(
        fits,
        "the window and the strides do not fit {}",
        cx.ty(input)
    );
    if pooling == Pooling::Maximum && window[axis] > 1 && window[axis] == strides[axis] {
        // The maximum over each run of channels.
        let run = Dim::from(window[axis]);
        dims.splice(axis..=axis, [dims[axis].floor_div(&run), run]);
        input = cx.reduce_max(cx.reshape(input, &dims)?, &[axis + 1], false)?;
        (window[axis], strides[axis]) = (1, 1);
    }
    let window = spatial(&window, 1, channels, "a window")?;
    pool(cx, input, pooling, &window, &sliding(cx, &strides)?)
}
