//! Convolutions: plain, causal and transposed.

use litesmith_compose::{Border, Channels, Sliding, Spacing, along_axis};

use super::prelude::*;
use super::windows::{AutoPad, Windows};

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::multiple("CausalConvWithState", causal),
    Lowering::single("Conv", |cx| {
        convolve(cx, cx.operand(0)?, cx.operand(1)?, cx.given(2)?)
    }),
    Lowering::single("ConvTranspose", transposed),
    Lowering::single("com.microsoft.FusedConv", fused),
];

/// The node's windows, and its weights `[a, b, space...]` as `[space..., b, a]`.
pub(super) fn windows_and_filter(
    cx: &Context,
    x: Value,
    weights: Value,
) -> Result<(Windows, Value)> {
    let shape = cx.shape(weights);
    let windows = Windows::of(cx, x, shape.iter().skip(2).cloned().collect())?;
    let stated: Vec<usize> = cx.attribute_or("kernel_shape", Vec::new())?;
    let differs = stated
        .iter()
        .zip(&windows.sizes)
        .any(|(&stated, size)| size.differs_from(&stated.into()));
    ensure!(
        !differs,
        "the kernel shape {stated:?} is not that of the weights {shape}"
    );
    let order: Vec<_> = (2..shape.len()).chain([1, 0]).collect();
    Ok((windows, cx.transpose(weights, &order)?))
}

/// Tells inference how many channels an input has, where the weights say more than its type.
fn with_channels(cx: &Context, x: Value, channels: Dim) -> Result<Value> {
    let mut dims = cx.shape(x).to_vec();
    ensure!(
        !dims[1].differs_from(&channels),
        "{} channels do not fit weights for {channels}",
        dims[1]
    );
    if channels.fixed().is_none() || dims[1] == channels {
        return Ok(x);
    }
    dims[1] = channels;
    cx.op(ops::Reshape, [x, cx.dims_value(&dims, &[x])?])
}

pub(super) fn biased(cx: &Context, image: Value, bias: Option<Value>) -> Result<Value> {
    let bias = bias.map(|bias| along_axis(cx, bias, image, cx.rank(image) - 1));
    cx.plus(image, bias.transpose()?)
}

/// The node's convolution, on these operands.
pub(super) fn convolve(
    cx: &Context,
    x: Value,
    weights: Value,
    bias: Option<Value>,
) -> Result<Value> {
    let (windows, filter) = windows_and_filter(cx, x, weights)?;
    let x = with_channels(
        cx,
        x,
        cx.dim(weights, 1)? * cx.attribute_or("group", 1_usize)?,
    )?;
    Channels::First.as_last(cx, x, &|image| {
        let mut sliding = windows.sliding.clone();
        let (image, border) = sliding.bordered(
            cx,
            image,
            &windows.sizes,
            &windows.margins(&cx.shape(image)),
            0.0,
        )?;
        sliding.border = border;
        biased(cx, compose::convolution(cx, image, filter, &sliding)?, bias)
    })
}

fn fused(cx: &Context) -> Result<Value> {
    let [_, _, bias, residual] = cx.up_to()?;
    let sum = cx.plus(
        convolve(cx, cx.operand(0)?, cx.operand(1)?, bias)?,
        residual,
    )?;
    let parameters: Vec<f32> = cx.attribute_or("activation_params", Vec::new())?;
    let Some(name) = cx.optional::<String>("activation")? else {
        return Ok(sum);
    };
    let parameter = |position: usize| parameters.get(position).copied();
    super::activation::named(&name, &mut || parameter(0), &mut || parameter(1))?(cx, sum)
}

/// A depthwise convolution that continues from the steps of an earlier call, and gives its own last.
fn causal(cx: &Context) -> Result<Vec<Value>> {
    let (x, weights, [_, _, bias, past]) = (cx.operand(0)?, cx.operand(1)?, cx.up_to()?);
    let ([_, _, steps], [_, _, size]) = (cx.dims(x)?, cx.dims(weights)?);
    let dilation = cx.attribute_or("dilation", 1_usize)?;
    let kept = (size - 1) * dilation;
    let is_gated = cx.choice(
        "activation",
        &[("none", false), ("silu", true), ("swish", true)],
    )?;
    let all = match past {
        Some(past) => cx.concatenate(&[past, x], 2)?,
        None => cx.pad_axis(x, 2, (kept.clone(), Dim::new(0)), 0.0)?,
    };
    let sliding = Sliding {
        strides: vec![1],
        dilations: vec![dilation],
        border: Border::Valid,
        channels: Channels::Last,
    };
    let filter = cx.transpose(weights, &[2, 1, 0])?;
    let output =
        Channels::First.as_last(cx, with_channels(cx, all, cx.dim(weights, 0)?)?, &|rows| {
            let sums = biased(cx, compose::convolution(cx, rows, filter, &sliding)?, bias)?;
            if is_gated {
                cx.mul(sums, cx.logistic(sums)?)
            } else {
                Ok(sums)
            }
        })?;
    Ok(vec![output, cx.slice(all, 2, steps, kept)?])
}

/// Along one axis of a transposed convolution: the part that is kept of all that windows cover.
struct Extent {
    covered: Dim,
    start: Dim,
    size: Dim,
}

fn extents(cx: &Context, windows: &Windows, space: &[Dim]) -> Result<Vec<Extent>> {
    let axes = space.len();
    let extra = cx.attribute_or("output_padding", vec![0_usize; axes])?;
    let wanted = cx.optional::<Vec<usize>>("output_shape")?;
    // Some exporters include the batch and the channels.
    let wanted = wanted
        .as_ref()
        .map(|sizes| &sizes[sizes.len().saturating_sub(axes)..]);
    ensure!(
        extra.len() == axes && wanted.is_none_or(|sizes| sizes.len() == axes),
        "the output's padding and shape must have {axes} axes"
    );
    let extent = |axis: usize| {
        let window = windows.along(axis);
        let covered = (&space[axis] - 1) * window.stride + window.span();
        let whole = &covered + extra[axis];
        let (before, after) = windows.stated(axis);
        let size = match (wanted, windows.auto_pad) {
            (Some(sizes), _) => sizes[axis].into(),
            (None, AutoPad::Stated) => {
                return Extent {
                    covered,
                    size: whole - &before - after,
                    start: before,
                };
            }
            (None, AutoPad::Valid) => whole.clone(),
            (None, _) => whole.minimum(&(&space[axis] * window.stride)),
        };
        let cropped = (whole - &size).maximum(&Dim::new(0));
        let start = match windows.auto_pad {
            AutoPad::Upper => cropped.floor_div(2),
            _ => cropped.ceil_div(2),
        };
        Extent {
            covered,
            start,
            size,
        }
    };
    Ok((0..axes).map(extent).collect())
}

fn transposed(cx: &Context) -> Result<Value> {
    let (x, weights, bias) = (cx.operand(0)?, cx.operand(1)?, cx.given(2)?);
    let (windows, filter) = windows_and_filter(cx, x, weights)?;
    let x = with_channels(cx, x, cx.dim(weights, 0)?)?;
    let groups = cx.attribute_or("group", 1_usize)?;
    ensure!(groups > 0, "there must be a group");
    let space = cx.shape(x)[2..].to_vec();
    let extents = extents(cx, &windows, &space)?;
    ensure!(
        extents.iter().all(|extent| extent.size.bounds().1 > 0),
        "the padding leaves no output"
    );
    Channels::First.as_last(cx, x, &|image| {
        let spread = |sizes: Vec<Dim>, border| {
            let dims = [vec![cx.dim(x, 0)?], sizes, vec![cx.dim(weights, 1)?]].concat();
            let sliding = Sliding {
                border,
                ..windows.sliding.clone()
            };
            compose::transposed_convolution(
                cx,
                image,
                filter,
                cx.dims_value(&dims, &[x])?,
                &sliding,
            )
        };
        let is_same = extents
            .iter()
            .enumerate()
            .all(|(axis, Extent { start, size, .. })| {
                let window = windows.along(axis);
                size.ceil_div(window.stride) == space[axis] && window.margins(size).0 == *start
            });
        let mut whole = match groups {
            1 if is_same => {
                return biased(
                    cx,
                    spread(
                        extents.iter().map(|extent| extent.size.clone()).collect(),
                        Border::Same,
                    )?,
                    bias,
                );
            }
            1 => spread(
                extents
                    .iter()
                    .map(|extent| extent.covered.clone())
                    .collect(),
                Border::Valid,
            )?,
            _ => in_groups(cx, image, filter, &windows, groups)?,
        };
        for (
            axis,
            Extent {
                covered,
                start,
                size,
            },
        ) in (1..).zip(&extents)
        {
            let beyond = (start + size - covered).maximum(&Dim::new(0));
            whole = cx.pad_axis(whole, axis, (Dim::new(0), beyond), 0.0)?;
        }
        let mut kept = (1..).zip(&extents);
        kept.try_fold(biased(cx, whole, bias)?, |image, (axis, extent)| {
            cx.slice(image, axis, &extent.start, &extent.size)
        })
    })
}

/// LiteRT's transposed convolution has no groups. A plain one with the flipped filter, on an image
/// with zeros between its pixels, gives all that the windows cover.
fn in_groups(
    cx: &Context,
    mut image: Value,
    filter: Value,
    windows: &Windows,
    groups: usize,
) -> Result<Value> {
    let (space, [each, inputs]) = cx.split_dims(filter)?;
    let (axes, members) = (space.len(), inputs.floor_div(groups));
    let mut filter = cx.reshape(
        filter,
        &[
            space.iter().product(),
            each.clone(),
            groups.into(),
            members.clone(),
        ],
    )?;
    filter = cx.transpose(cx.op(ops::Reverse, [filter, cx.axes(&[0])])?, &[0, 3, 2, 1])?;
    filter = cx.reshape(filter, &[space, vec![members, each * groups]].concat())?;
    for axis in 0..axes {
        let window = windows.along(axis);
        let reach = window
            .span()
            .fixed()
            .ok_or_else(|| fault!("the kernel's size must be fixed"))?
            - 1;
        let spacing = Spacing {
            before: reach,
            between: window.stride - 1,
            after: reach,
        };
        image = spacing.apply(cx, image, axis + 1, cx.scalar(cx.dtype(image), 0.0)?)?;
    }
    compose::convolution(
        cx,
        image,
        filter,
        &Sliding {
            strides: vec![1; axes],
            ..windows.sliding.clone()
        },
    )
}
