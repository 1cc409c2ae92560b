//! Resizing with other filters than LiteRT's, cropping and warping.

use litesmith_compose::elementary::truncate;
use litesmith_compose::resampling::{Filter, Placement, Resampling};
use litesmith_compose::sampling::{Interpolation, Surround, Warp, crop_and_resize};

use super::image::alignment;
use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("ResizeBicubic", |cx| {
        placed(cx, |axis, placement| axis.bicubic(placement))
    }),
    Lowering::single("ResizeArea", |cx| {
        placed(cx, |axis, placement| axis.area(placement))
    }),
    Lowering::single("ScaleAndTranslate", scale_and_translate),
    Lowering::single("CropAndResize", crop),
    Lowering::single("ExtractGlimpse", |cx| glimpse(cx, true)),
    Lowering::single("ExtractGlimpseV2", |cx| {
        glimpse(
            cx,
            cx.attribute_or("centered", true)? && cx.attribute_or("normalized", true)?,
        )
    }),
    Lowering::single("ImageProjectiveTransformV2", warp).ignoring(&["dtype"]),
    Lowering::single("ImageProjectiveTransformV3", warp).ignoring(&["dtype"]),
];

const FILTERS: &[(&str, Filter)] = &[
    ("lanczos3", Filter::Lanczos(3.0)),
    ("lanczos1", Filter::Lanczos(1.0)),
    ("lanczos5", Filter::Lanczos(5.0)),
    ("gaussian", Filter::Gaussian),
    ("box", Filter::Box),
    ("triangle", Filter::Triangle),
    ("keyscubic", Filter::Cubic(-0.5)),
    ("mitchellcubic", Filter::Mitchell),
];

/// Resizes the height, which is number 0, and then the width. The result is float32.
fn resized(cx: &Context, resize: &dyn Fn(Resampling, usize) -> Result<Value>) -> Result<Value> {
    let mut image = cx.cast(cx.operand(0)?, DType::F32)?;
    let [_, _, _, _] = cx.dims(image)?;
    for (number, size) in cx.sizes::<2>(cx.operand(1)?)?.iter().enumerate() {
        image = resize(Resampling::new(cx, image, number + 1, size)?, number)?;
    }
    Ok(image)
}

fn placed(cx: &Context, resize: fn(Resampling, Placement) -> Result<Value>) -> Result<Value> {
    let placement = match alignment(cx)? {
        [true, _] => Placement::Corners,
        [_, true] => Placement::Edges,
        _ => Placement::Origin,
    };
    resized(cx, &|axis, _| resize(axis, placement))
}

fn scale_and_translate(cx: &Context) -> Result<Value> {
    let [_, _, scales, shifts] = cx.operands()?;
    let (scales, shifts) = (cx.components::<2>(scales)?, cx.components::<2>(shifts)?);
    let (filter, antialias) = (
        cx.choice("kernel_type", FILTERS)?,
        cx.attribute_or("antialias", true)?,
    );
    resized(cx, &|axis, number| {
        axis.filtered(filter, scales[number], shifts[number], antialias)
    })
}

fn crop(cx: &Context) -> Result<Value> {
    let [batch, boxes, images, size] = cx.operands()?;
    let methods = [
        ("bilinear", Interpolation::Bilinear),
        ("nearest", Interpolation::Nearest),
    ];
    let filler = cx.attribute_or("extrapolation_value", 0.0_f32)?.into();
    crop_and_resize(
        cx,
        [batch, boxes, images],
        &cx.sizes(size)?,
        cx.choice("method", &methods)?,
        filler,
    )
}

fn warp(cx: &Context) -> Result<Value> {
    let methods = [
        ("NEAREST", Interpolation::Nearest),
        ("BILINEAR", Interpolation::Bilinear),
    ];
    let surrounds = [
        ("CONSTANT", Surround::Constant),
        ("NEAREST", Surround::Nearest),
        ("REFLECT", Surround::Reflect),
        ("WRAP", Surround::Wrap),
    ];
    let warp = Warp {
        transforms: cx.operand(1)?,
        size: cx.sizes(cx.operand(2)?)?,
        interpolation: cx.choice("interpolation", &methods)?,
        surround: cx.choice("fill_mode", &surrounds)?,
        filler: cx.operand(3).or_else(|_| cx.scalar(DType::F32, 0.0))?,
    };
    warp.apply(cx, cx.operand(0)?)
}

/// A window of each image, moved by whole pixels. Its offset is that of its middle or its corner.
fn glimpse(cx: &Context, by_middle: bool) -> Result<Value> {
    let [images, size, mut offsets] = cx.operands()?;
    let whole = cx.cast(
        cx.dims_value(&cx.dims::<4>(images)?[1..3], &[images])?,
        DType::F32,
    )?;
    let is_normalized = cx.attribute_or("normalized", true)?;
    if is_normalized {
        offsets = cx.mul(offsets, whole)?;
    }
    if cx.attribute_or("centered", true)? {
        let is_halved = is_normalized || by_middle;
        offsets = cx.add(
            cx.mul(offsets, if is_halved { 0.5 } else { 1.0 })?,
            cx.mul(whole, 0.5)?,
        )?;
    }
    if by_middle {
        offsets = cx.sub(offsets, cx.mul(cx.cast(size, DType::F32)?, 0.5)?)?;
    }
    let is_uniform = cx.attribute_or("uniform_noise", true)?;
    if cx.attribute_or("noise", String::from("uniform"))? != "zero" || is_uniform {
        cx.notice("what lies outside the image is 0, not noise");
    }
    let entry = |at: usize| {
        cx.vector(
            DType::F32,
            &std::array::from_fn::<_, 8, _>(|own| f64::from(own == at)),
        )
    };
    let [y, x] = cx.components(cx.expand_dims(truncate(cx, offsets)?, &[1])?)?;
    let shifts = cx.add(cx.mul(x, entry(2)?)?, cx.mul(y, entry(5)?)?)?;
    let warp = Warp {
        transforms: cx.add(shifts, cx.add(entry(0)?, entry(4)?)?)?,
        size: cx.sizes(size)?,
        interpolation: Interpolation::Nearest,
        surround: Surround::Constant,
        filler: cx.scalar(DType::F32, 0.0)?,
    };
    warp.apply(cx, images)
}
