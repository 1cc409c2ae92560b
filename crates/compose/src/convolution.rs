//! Convolutions over one, two or three spatial axes, grouped, dilated and transposed.

use litesmith_ir::ops::{
    Conv2d, Conv3d, Conv3dTranspose, DepthwiseConv2d, Slice, Steps, TransposeConv, Window,
};
use litesmith_ir::{Builder, Dim, Result, Value, ensure, fault};
use litesmith_tensor::{DType, limits};

use crate::sliding::widened;
use crate::{Sliding, Spacing};

/// Convolves with a filter `[space..., in / groups, out]`. The channels decide the groups.
pub fn convolution(b: &Builder, input: Value, filter: Value, sliding: &Sliding) -> Result<Value> {
    let axes = check(b, input, filter, sliding)?;
    sliding.channels.as_last(b, input, &|input| {
        let input = b.pad(input, &sliding.margins().unwrap_or_default())?;
        match axes {
            1 => {
                let (input, filter) = (b.expand_dims(input, &[1])?, b.expand_dims(filter, &[0])?);
                b.squeeze(planar(b, input, filter, sliding)?, &[1])
            }
            2 => planar(b, input, filter, sliding),
            _ => solid(b, input, filter, sliding),
        }
    })
}

/// Turns a filter `[space..., in, multiplier]`, which treats each channel by itself, into that of
/// a convolution with a group for each channel.
pub fn depthwise_filter(b: &Builder, filter: Value) -> Result<Value> {
    let [space @ .., channels, multiplier] = &b.shape(filter)[..] else {
        return Err(fault!("{} has too few axes for a filter", b.ty(filter)));
    };
    b.reshape(
        filter,
        &[space, &[Dim::new(1), channels * multiplier]].concat(),
    )
}

/// The transpose of a [`convolution`] with this filter, which takes inputs of `shape`.
pub fn transposed_convolution(
    b: &Builder,
    input: Value,
    filter: Value,
    shape: Value,
    sliding: &Sliding,
) -> Result<Value> {
    let axes = check(b, input, filter, sliding)?;
    ensure!(
        *b.shape(shape) == [Dim::from(axes + 2)],
        "the shape needs {} sizes",
        axes + 2
    );
    let mut shape = b.cast(shape, DType::I32)?;
    let order = sliding.channels.last_order(axes + 2);
    if !order.is_sorted() {
        shape = b.gather(shape, b.axes(&order), 0)?;
    }
    let filter = dilated(b, filter, &sliding.dilations)?;
    sliding.channels.as_last(b, input, &|input| {
        let Some(margins) = sliding.margins() else {
            return transposed(b, input, filter, shape, sliding);
        };
        let (before, both): (Vec<_>, Vec<_>) =
            margins.iter().map(|(a, z)| (a.clone(), a + z)).unzip();
        let padded = b.add(shape, b.dims_value(&both, &[])?)?;
        let whole = transposed(b, input, filter, padded, sliding)?;
        b.op(Slice, [whole, b.dims_value(&before, &[])?, shape])
    })
}

fn check(b: &Builder, input: Value, filter: Value, sliding: &Sliding) -> Result<usize> {
    let axes = sliding.check(b, &[input, filter])?;
    ensure!(
        (1..=3).contains(&axes),
        "a convolution needs 1 to 3 spatial axes, not {axes}"
    );
    ensure!(
        b.dtype(input) == b.dtype(filter),
        "the input and the filter have different types"
    );
    Ok(axes)
}

/// How many groups of `each` make up `channels`. Dynamic channels are taken as one group.
fn groups(channels: &Dim, each: &Dim) -> Result<usize> {
    let Some((channels, each)) = channels.size().zip(each.size()) else {
        return Ok(1);
    };
    let groups = channels
        .checked_div(each)
        .filter(|&groups| groups > 0 && groups * each == channels);
    groups.ok_or_else(|| fault!("{channels} channels do not fit a filter for {each}"))
}

/// Slides along the last two of the axes that `sliding` has.
fn planar(b: &Builder, input: Value, filter: Value, sliding: &Sliding) -> Result<Value> {
    let [stride_h, stride_w] = widened(&sliding.strides);
    let [dilation_h, dilation_w] = widened(&sliding.dilations);
    let (padding, shape) = (sliding.padding(), b.shape(filter));
    let groups = groups(&b.shape(input)[3], &shape[2])?;
    if groups > 1
        && shape[2] == 1
        && let Some(outputs) = shape[3].size()
    {
        let depth_multiplier = (outputs / groups) as i32;
        let op = DepthwiseConv2d {
            padding,
            stride_w,
            stride_h,
            depth_multiplier,
            dilation_w,
            dilation_h,
            ..Default::default()
        };
        let dims = [2, 0, 1, 3].map(|axis| shape[axis].clone());
        return b.op(op, [input, b.reshape(filter, &dims)?]);
    }
    let op = Conv2d {
        padding,
        stride_w,
        stride_h,
        dilation_w,
        dilation_h,
        ..Default::default()
    };
    b.op(op, [input, b.transpose(filter, &[3, 0, 1, 2])?])
}

/// CONV_3D has no groups, so a grouped convolution is a sum of planar ones, which have.
fn solid(b: &Builder, input: Value, filter: Value, sliding: &Sliding) -> Result<Value> {
    let [stride_d, stride_h, stride_w] = widened(&sliding.strides);
    let [dilation_d, dilation_h, dilation_w] = widened(&sliding.dilations);
    let (padding, from, shape) = (sliding.padding(), b.shape(input), b.shape(filter));
    if groups(&from[4], &shape[3])? == 1 {
        let op = Conv3d {
            padding,
            stride_d,
            stride_w,
            stride_h,
            dilation_d,
            dilation_w,
            dilation_h,
            ..Default::default()
        };
        return b.op(op, [input, filter]);
    }
    let window = Window::new(&shape[0], stride_d, dilation_d, padding);
    let term = |(tap, images)| planar(b, images, b.at(filter, 0, tap)?, sliding);
    let terms = frames(b, input, &window)?.into_iter().enumerate().map(term);
    let sum = terms.reduce(|sum, term| b.add(sum?, term?));
    let sum = sum.ok_or_else(|| fault!("the filter is empty"))??;
    let leading = [from[0].clone(), window.output(&from[1])?];
    b.reshape(sum, &[&leading, &b.shape(sum)[1..]].concat())
}

/// For each tap of a window along the depth of channels-last volumes, the frames that it reads, as a
/// batch of images.
pub fn frames(b: &Builder, volumes: Value, window: &Window) -> Result<Vec<Value>> {
    let [batch, depth, height, width, channels] = &b.shape(volumes)[..] else {
        return Err(fault!("{} is no batch of volumes", b.ty(volumes)));
    };
    let taps = window
        .size
        .fixed()
        .filter(|&taps| taps <= limits::RESULTS as i64);
    let taps = taps.ok_or_else(|| fault!("a filter cannot be {} frames deep", window.size))?;
    let rows = [
        batch.clone(),
        depth.clone(),
        height * width,
        channels.clone(),
    ];
    let mut margins = vec![(Dim::new(0), Dim::new(0)); rows.len()];
    margins[1] = window.margins(depth);
    let padded = b.pad(b.reshape(volumes, &rows)?, &margins)?;

    let count = window.output(depth)?;
    let images = [
        batch * &count,
        height.clone(),
        width.clone(),
        channels.clone(),
    ];
    let read = |tap: i64| {
        let mut steps: Vec<_> = b.shape(padded).iter().map(Steps::all).collect();
        steps[1] = Steps {
            start: (tap * window.dilation).into(),
            stride: window.stride,
            count: count.clone(),
        };
        b.reshape(b.strided_slice(padded, &steps)?, &images)
    };
    (0..taps).map(read).collect()
}

/// Applies `convolve` to each group of the last axes of `input` and `filter`, and joins the results.
fn grouped(
    b: &Builder,
    input: Value,
    filter: Value,
    groups: usize,
    convolve: &dyn Fn(Value, Value) -> Result<Value>,
) -> Result<Value> {
    if groups == 1 {
        return convolve(input, filter);
    }
    ensure!(groups <= limits::RESULTS, "{groups} groups are too many");
    let last = b.rank(input) - 1;
    let split = |value| {
        let channels = b.shape(value)[last]
            .size()
            .filter(|size| size % groups == 0);
        let channels =
            channels.ok_or_else(|| fault!("{} does not make {groups} groups", b.ty(value)))?;
        b.split(value, last, &vec![channels / groups; groups])
    };
    let parts = split(input)?.into_iter().zip(split(filter)?);
    let parts: Vec<_> = parts
        .map(|(input, filter)| convolve(input, filter))
        .collect::<Result<_>>()?;
    b.concatenate(&parts, last)
}

/// Channels last, with no dilation and no explicit padding.
fn transposed(
    b: &Builder,
    input: Value,
    filter: Value,
    shape: Value,
    sliding: &Sliding,
) -> Result<Value> {
    let axes = sliding.strides.len();
    if axes == 1 {
        let mut sliding = sliding.clone();
        sliding.strides.insert(0, 1);
        let shape = b.concatenate(
            &[
                b.slice(shape, 0, 0, 1)?,
                b.ints(&[1]),
                b.slice(shape, 0, 1, 2)?,
            ],
            0,
        )?;
        let (input, filter) = (b.expand_dims(input, &[1])?, b.expand_dims(filter, &[0])?);
        return b.squeeze(transposed(b, input, filter, shape, &sliding)?, &[1]);
    }
    let known = b.graph().known(shape).and_then(|known| known.elements());
    let channels = known.and_then(|mut sizes| sizes.pop()?);
    let groups = channels.map_or(Ok(1), |channels| groups(&channels, &b.shape(filter)[axes]))?;
    let shape = match groups {
        1 => shape,
        _ => b.floor_div(shape, b.axes(&[&vec![1; axes + 1][..], &[groups]].concat()))?,
    };
    let (padding, [stride_d, stride_h, stride_w]) = (sliding.padding(), widened(&sliding.strides));
    grouped(b, input, filter, groups, &|input, filter| {
        if axes == 3 {
            let op = Conv3dTranspose {
                padding,
                stride_d,
                stride_w,
                stride_h,
                ..Default::default()
            };
            return b.op(op, [shape, filter, input]);
        }
        let op = TransposeConv {
            padding,
            stride_w,
            stride_h,
            ..Default::default()
        };
        b.op(op, [shape, b.transpose(filter, &[2, 0, 1, 3])?, input])
    })
}

/// The filter with zeros between its elements, which does what a dilation would.
fn dilated(b: &Builder, mut filter: Value, dilations: &[usize]) -> Result<Value> {
    for (axis, &dilation) in dilations.iter().enumerate().filter(|&(_, &step)| step > 1) {
        let spacing = Spacing {
            before: 0,
            between: dilation as i64 - 1,
            after: 0,
        };
        filter = spacing.apply(b, filter, axis, b.scalar(b.dtype(filter), 0.0)?)?;
    }
    Ok(filter)
}
