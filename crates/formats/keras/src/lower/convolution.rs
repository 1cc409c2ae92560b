//! Convolutions of each kind, over one, two or three axes.

use litesmith_compose::{
    Border, Sliding, along_axis, convolution, depthwise_filter, einsum, transposed_convolution,
    windows,
};

use super::activations::activate;
use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    layer("Conv1D", plain),
    layer("Conv2D", plain),
    layer("Conv3D", plain),
    layer("DepthwiseConv1D", depthwise),
    layer("DepthwiseConv2D", depthwise),
    layer("SeparableConv1D", separable),
    layer("SeparableConv2D", separable),
    layer("Conv1DTranspose", transposed),
    layer("Conv2DTranspose", transposed),
    layer("Conv3DTranspose", transposed),
    layer("LocallyConnected1D", locally_connected),
    layer("LocallyConnected2D", locally_connected),
];

/// The kernel's shape shows the groups. See the dense layers for LoRA.
const fn layer(class: &'static str, lower: fn(&Context) -> Result<Value>) -> Lowering {
    Lowering::single(class, lower).ignoring(&[
        "use_bias",
        "groups",
        "rank",
        "lora_rank",
        "lora_alpha",
    ])
}

/// The number of a kernel's spatial axes.
pub(super) fn spatial_rank(b: &Builder, kernel: Value) -> Result<usize> {
    let axes = b
        .rank(kernel)
        .checked_sub(2)
        .filter(|axes| (1..=3).contains(axes));
    axes.ok_or_else(|| fault!("{} is no kernel", b.ty(kernel)))
}

/// A weight `[space..., in, out]`, as a correlation takes it.
pub(super) fn kernel(cx: &Context, name: &str) -> Result<Value> {
    let kernel = weight(cx, name)?;
    let axes = spatial_rank(cx, kernel)?;
    match flag(cx, "mirrored", false)? {
        true => cx.op(ops::Reverse, [kernel, cx.axes(&Vec::from_iter(0..axes))]),
        false => Ok(kernel),
    }
}

/// How a window of these sizes moves, by the node's settings.
pub(super) fn sliding(cx: &Context, window: &[Dim]) -> Result<Sliding> {
    let dilations = sizes(cx, "dilation_rate", window.len())?;
    let reach = |(size, dilation): (&Dim, &usize)| {
        [size.size().unwrap_or(0).saturating_sub(1) * dilation, 0]
    };
    let causal = Border::Explicit(window.iter().zip(&dilations).map(reach).collect());
    let borders = [
        ("valid", Border::Valid),
        ("same", Border::Same),
        ("causal", causal),
    ];
    if let Some(stated) = optional_sizes(cx, "kernel_size", window.len())? {
        let fits = stated
            .iter()
            .zip(window)
            .all(|(&stated, size)| *size == Dim::from(stated));
        ensure!(
            fits,
            "kernel_size is {stated:?}, but the weights have another"
        );
    }
    Ok(Sliding {
        strides: sizes(cx, "strides", window.len())?,
        dilations,
        border: choice(cx, "padding", &borders)?,
        channels: channels(cx)?,
    })
}

pub(super) fn sliding_of(cx: &Context, kernel: Value) -> Result<Sliding> {
    sliding(cx, &cx.shape(kernel)[..spatial_rank(cx, kernel)?])
}

/// Adds the bias along the channels, if there is one.
pub(super) fn add_bias(cx: &Context, x: Value) -> Result<Value> {
    let axis = channels(cx)?.axis(cx.rank(x));
    optional_weight(cx, "bias")?.map_or(Ok(x), |bias| cx.add(x, along_axis(cx, bias, x, axis)?))
}

fn finish(cx: &Context, x: Value) -> Result<Value> {
    check_size(cx, "filters", &cx.dim(x, channels(cx)?.axis(cx.rank(x)))?)?;
    activate(cx, add_bias(cx, x)?)
}

/// Keras 2 takes any number of batch axes.
fn plain(cx: &Context) -> Result<Value> {
    let (x, kernel) = (real_input(cx)?, kernel(cx, "kernel")?);
    let leading = (cx.rank(x) + 1).saturating_sub(cx.rank(kernel)).max(1);
    let result = convolution(
        cx,
        cx.merge_leading(x, leading)?,
        kernel,
        &sliding_of(cx, kernel)?,
    )?;
    let result = finish(cx, result)?;
    cx.reshape(
        result,
        &[&cx.shape(x)[..leading], &cx.shape(result)[1..]].concat(),
    )
}

/// Convolves each channel by itself, with a kernel `[space..., channels, multiplier]`.
pub(super) fn by_channel(cx: &Context, x: Value, kernel: Value) -> Result<Value> {
    let (sliding, (_, [channels, multiplier])) = (sliding_of(cx, kernel)?, cx.split_dims(kernel)?);
    check_size(cx, "depth_multiplier", &multiplier)?;
    let found = cx.dim(x, sliding.channels.axis(cx.rank(x)))?;
    ensure!(
        found == channels,
        "{found} channels do not fit a kernel for {channels}"
    );
    convolution(cx, x, depthwise_filter(cx, kernel)?, &sliding)
}

fn depthwise(cx: &Context) -> Result<Value> {
    finish(cx, by_channel(cx, real_input(cx)?, weight(cx, "kernel")?)?)
}

/// A convolution that keeps the size of its input.
pub(super) fn in_place(cx: &Context, x: Value, kernel: Value) -> Result<Value> {
    let ones = vec![1; spatial_rank(cx, kernel)?];
    let sliding = Sliding {
        strides: ones.clone(),
        dilations: ones,
        border: Border::Same,
        channels: channels(cx)?,
    };
    convolution(cx, x, kernel, &sliding)
}

fn separable(cx: &Context) -> Result<Value> {
    let spread = by_channel(cx, real_input(cx)?, weight(cx, "depthwise_kernel")?)?;
    finish(cx, in_place(cx, spread, weight(cx, "pointwise_kernel")?)?)
}

/// With a kernel `[space..., out, in]`.
pub(super) fn enlarge(cx: &Context, x: Value, kernel: Value) -> Result<Value> {
    let (sliding, window) = (sliding_of(cx, kernel)?, cx.shape(kernel));
    let (count, mut shape) = (sliding.strides.len(), cx.shape(x).to_vec());
    ensure!(
        shape.len() == count + 2,
        "{} must have {} axes",
        cx.ty(x),
        count + 2
    );
    let extras = optional_sizes(cx, "output_padding", count)?;
    for (number, axis) in spatial_axes(sliding.channels, count + 2)
        .into_iter()
        .enumerate()
    {
        let stride = sliding.strides[number] as i64;
        let reach =
            (window[number].fixed().unwrap_or(1) - 1) * sliding.dilations[number] as i64 + 1;
        let extra = extras.as_ref().map(|extras| extras[number] as i64);
        // How far the result goes past the start of the last input's window.
        let (tail, least) = match (&sliding.border, extra) {
            (Border::Valid, None) => (reach.max(stride), reach),
            (Border::Valid, Some(extra)) => (reach + extra, reach),
            (_, None) => (stride, 1),
            (_, Some(extra)) => (reach % 2 + extra, 1),
        };
        ensure!(
            (least..least + stride).contains(&tail),
            "output_padding does not fit the strides"
        );
        shape[axis] = (&shape[axis] - 1) * stride + tail;
    }
    shape[sliding.channels.axis(count + 2)] = window[count].clone();
    transposed_convolution(cx, x, kernel, cx.dims_value(&shape, &[x])?, &sliding)
}

fn transposed(cx: &Context) -> Result<Value> {
    finish(cx, enlarge(cx, real_input(cx)?, kernel(cx, "kernel")?)?)
}

/// Each position has a kernel of its own, in a weight `[positions, window × in, out]`.
fn locally_connected(cx: &Context) -> Result<Value> {
    let implementation = integer(cx, "implementation", 1)?;
    ensure!(
        implementation == 1,
        "implementation={implementation} is not supported"
    );
    let (x, kernel) = (real_input(cx)?, weight(cx, "kernel")?);
    let window = sizes(cx, "kernel_size", cx.rank(x).saturating_sub(2))?;
    let window: Vec<_> = window.into_iter().map(Dim::from).collect();
    let sliding = sliding(cx, &window)?;
    let result = sliding.channels.as_last(cx, x, &|x| {
        let mut patches = windows(cx, x, &window, &sliding, 0.0)?;
        let (outer, [elements, depth]) = cx.split_dims(patches)?;
        if sliding.channels == Channels::First {
            patches = cx.swap_axes(patches, outer.len(), outer.len() + 1)?;
        }
        let rows = [
            outer[0].clone(),
            outer[1..].iter().product(),
            elements * depth,
        ];
        let products = einsum(cx, "bpi,pio->bpo", &[cx.reshape(patches, &rows)?, kernel])?;
        cx.reshape(products, &[outer, vec![cx.dim(kernel, 2)?]].concat())
    })?;
    check_size(cx, "filters", &cx.dim(kernel, 2)?)?;
    // Keras reads the bias in the result's shape, in either layout.
    let biased = |bias| cx.add(result, cx.reshape(bias, &cx.shape(result)[1..])?);
    activate(cx, optional_weight(cx, "bias")?.map_or(Ok(result), biased)?)
}
