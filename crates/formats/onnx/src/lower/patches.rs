//! Operators that read or write each element of each window at a place of its own.

use litesmith_compose::grid::{Outside, Reading, sample_grid};
use litesmith_compose::resampling::Filter;
use litesmith_compose::segments::{Combination, Segments};
use litesmith_compose::{Border, Channels, Sliding};

use super::convolution::{biased, windows_and_filter};
use super::prelude::*;
use super::windows::Windows;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Col2Im", fold),
    Lowering::single("DeformConv", deformed),
];

/// Where windows lie over an image.
struct Places {
    /// How many there are along each spatial axis.
    steps: Vec<Dim>,
    /// Along each axis, the int32 `[windows, elements]` coordinates. Some lie in the padding.
    coordinates: Vec<Value>,
}

impl Places {
    fn of(cx: &Context, windows: &Windows, space: &[Dim]) -> Result<Self> {
        let count = |(axis, size): (usize, &Dim)| {
            let (window, (before, after)) = (windows.along(axis), windows.stated(axis));
            (size + before + after - window.span()).floor_div(window.stride) + 1
        };
        let steps: Vec<_> = space.iter().enumerate().map(count).collect();
        let value = |dim: &Dim| cx.dim_value(dim, &[]);
        let digits = |sizes: &[Dim], axis: usize| {
            let all = cx.iota(&sizes.iter().product(), &[])?;
            let runs = cx.floor_div(all, value(&sizes[axis + 1..].iter().product())?)?;
            cx.floor_mod(runs, value(&sizes[axis])?)
        };
        let along = |axis: usize| {
            let window = windows.along(axis);
            let starts = cx.mul(digits(&steps, axis)?, window.stride as f64)?;
            let offsets = cx.mul(digits(&windows.sizes, axis)?, window.dilation as f64)?;
            cx.add(
                cx.append_axes(starts, 1)?,
                cx.sub(offsets, value(&windows.stated(axis).0)?)?,
            )
        };
        let coordinates = (0..space.len()).map(along).collect::<Result<_>>()?;
        Ok(Self { steps, coordinates })
    }
}

/// Adds up windows `[batch, channels * elements, windows]` where they overlap.
fn fold(cx: &Context) -> Result<Value> {
    let [x, space, sizes] = cx.operands()?;
    let (space, windows) = (
        cx.sizes_in(space)?,
        Windows::sized(cx, cx.sizes_in(sizes)?)?,
    );
    ensure!(
        space.len() == windows.sizes.len(),
        "the image and the window differ in rank"
    );
    let Places { steps, coordinates } = Places::of(cx, &windows, &space)?;
    let (mut positions, mut is_inside) = (cx.int(0), cx.scalar(DType::Bool, 1.0)?);
    for (size, coordinates) in space.iter().zip(coordinates) {
        let size = cx.dim_value(size, &[])?;
        positions = cx.add(cx.mul(positions, size)?, coordinates)?;
        is_inside = cx.and(is_inside, cx.within(coordinates, 0.0, cx.sub(size, 1.0)?)?)?;
    }
    let ([batch, depth, _], elements) = (cx.dims(x)?, windows.sizes.iter().product::<Dim>());
    let channels = depth.floor_div(&elements);
    let planes = cx.reshape(x, &[&batch * &channels, elements, steps.iter().product()])?;
    let pixels = Segments::new(
        cx,
        cx.select(is_inside, positions, -1.0)?,
        cx.dim_value(&space.iter().product(), &[])?,
    )?;
    let sums = pixels.combine(cx, cx.swap_axes(planes, 0, 2)?, Combination::Sum)?;
    cx.reshape(
        cx.swap_axes(sums, 0, 1)?,
        &[vec![batch, channels], space].concat(),
    )
}

/// Samples the image at each element's shifted place, and convolves the samples.
fn deformed(cx: &Context) -> Result<Value> {
    let (x, weights, offsets) = (cx.operand(0)?, cx.operand(1)?, cx.operand(2)?);
    let ([_, _, _, bias, gains], (windows, filter)) =
        (cx.up_to()?, windows_and_filter(cx, x, weights)?);
    let (shape, parts) = (cx.shape(x), cx.attribute_or("offset_group", 1_usize)?);
    ensure!(parts > 0, "there must be a group of offsets");
    let (batch, space) = (&shape[0], &shape[2..]);
    let channels = cx.dim(weights, 1)? * cx.attribute_or("group", 1_usize)?;
    let Places { steps, coordinates } = Places::of(cx, &windows, space)?;
    let [count, elements] = [&steps, &windows.sizes].map(|sizes| sizes.iter().product::<Dim>());

    // The channels that share their offsets count as an image of their own.
    let (images, members) = (batch * parts, channels.floor_div(parts));
    let by_window = |value, depth: usize| {
        let dims = [
            images.clone(),
            elements.clone(),
            depth.into(),
            count.clone(),
        ];
        cx.transpose(cx.reshape(value, &dims)?, &[0, 3, 1, 2])
    };
    let corners = cx.cast(cx.pack(&coordinates, 2)?, DType::F32)?;
    let centers = cx.add(cx.add(corners, 0.5)?, by_window(offsets, space.len())?)?;
    let halves = cx.mul(cx.cast(cx.dims_value(space, &[x])?, DType::F32)?, 0.5)?;
    let grid = cx.op(
        ops::Reverse,
        [cx.sub(cx.div(centers, halves)?, 1.0)?, cx.axes(&[3])],
    )?;
    let reading = Reading {
        filter: Some(Filter::Triangle),
        outside: Outside::Zeros,
        aligns_corners: false,
    };
    let apart = cx.reshape(x, &[&[images.clone(), members.clone()], space].concat())?;
    let mut samples = sample_grid(
        cx,
        compose::move_axis(cx, apart, 1, shape.len() - 1)?,
        grid,
        reading,
    )?;
    if let Some(gains) = gains {
        samples = cx.mul(samples, by_window(gains, 1)?)?;
    }

    let samples = cx.reshape(
        samples,
        &[batch.clone(), parts.into(), &count * &elements, members],
    )?;
    let rows = cx.reshape(
        cx.swap_axes(samples, 1, 2)?,
        &[batch.clone(), count, elements, channels],
    )?;
    let filter = cx.expand_dims(cx.merge_leading(filter, space.len())?, &[0])?;
    let sliding = Sliding {
        strides: vec![1; 2],
        dilations: vec![1; 2],
        border: Border::Valid,
        channels: Channels::Last,
    };
    let sums = biased(cx, compose::convolution(cx, rows, filter, &sliding)?, bias)?;
    let image = cx.reshape(
        sums,
        &[vec![batch.clone()], steps, vec![cx.dim(weights, 0)?]].concat(),
    )?;
    compose::move_axis(cx, image, shape.len() - 1, 1)
}
