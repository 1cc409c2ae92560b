//! Operations on images: resizing, patches, margins and colours.

use litesmith_compose::{along_axis, moments, windows};

use super::elementwise::{operand, real_operand};
use super::layout::shape_from;
use super::networks::floats;
use crate::lower::convolution::sliding;
use crate::lower::images::{Method, as_batch, positive, resize, resize_to};
use crate::lower::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Resize", |cx| {
        let size = sizes(cx, "size", 2)?;
        resize_to(cx, operand(cx)?, positive([size[0], size[1]])?)
    }),
    Lowering::single("image.resize", resize_by_tensor),
    Lowering::single("DepthToSpace", |cx| regroup(cx, "DepthToSpace")),
    Lowering::single("SpaceToDepth", |cx| regroup(cx, "SpaceToDepth")),
    Lowering::single("ExtractPatches", patches),
    Lowering::single("image.extract_patches", tensorflow_patches),
    Lowering::single("PadImages", |cx| reframe(cx, "padding", 1)),
    Lowering::single("CropImages", |cx| reframe(cx, "cropping", -1)),
    Lowering::single("AffineTransform", warp),
    Lowering::single("RGBToGrayscale", grey),
    Lowering::single("image.grayscale_to_rgb", |cx| {
        let x = operand(cx)?;
        cx.concatenate(&[x; 3], resolve_axis(-1, cx.rank(x))?)
    }),
    Lowering::single("RGBToHSV", |cx| {
        as_batch(cx, real_operand(cx)?, &|x| {
            tensorflow(cx, "RGBToHSV", &[x], &[])
        })
    }),
    Lowering::single("HSVToRGB", |cx| {
        as_batch(cx, real_operand(cx)?, &|x| {
            tensorflow(cx, "HSVToRGB", &[x], &[])
        })
    }),
    Lowering::single("image.per_image_standardization", standardize),
];

fn resize_by_tensor(cx: &Context) -> Result<Value> {
    require_off(cx, "preserve_aspect_ratio")?;
    let (size, method) = (
        cx.sizes(shape_from(cx, &argument(cx, 1, "size")?)?)?,
        Method::of(cx, "method", "bilinear")?,
    );
    as_batch(cx, operand(cx)?, &|images| {
        resize(cx, images, &size, method)
    })
}

fn regroup(cx: &Context, operator: &str) -> Result<Value> {
    let size = [("block_size", Attribute::Int(cx.attribute("block_size")?))];
    as_batch(cx, operand(cx)?, &|images| {
        tensorflow(cx, operator, &[images], &size)
    })
}

fn patches(cx: &Context) -> Result<Value> {
    let size = sizes(cx, "size", 2)?;
    let window: Vec<_> = size.iter().copied().map(Dim::from).collect();
    let mut sliding = sliding(cx, &window)?;
    sliding.strides = optional_sizes(cx, "strides", 2)?.unwrap_or(size);
    as_batch(cx, operand(cx)?, &|images| {
        let patches = windows(cx, images, &window, &sliding, 0.0)?;
        let (leading, [elements, depth]) = cx.split_dims(patches)?;
        cx.reshape(patches, &[leading, vec![elements * depth]].concat())
    })
}

fn tensorflow_patches(cx: &Context) -> Result<Value> {
    let names = [
        ("ksizes", "sizes"),
        ("strides", "strides"),
        ("rates", "rates"),
        ("padding", "padding"),
    ];
    let settings = names
        .into_iter()
        .map(|(raw, name)| Ok((raw, cx.attribute(name)?)));
    tensorflow(
        cx,
        "ExtractImagePatches",
        &[operand(cx)?],
        &settings.collect::<Result<Vec<_>>>()?,
    )
}

/// Adds margins if `sign` is 1, and else takes them off. A target size stands in for one of them.
fn reframe(cx: &Context, kind: &str, sign: i64) -> Result<Value> {
    as_batch(cx, operand(cx)?, &|mut images| {
        for (axis, [first, last, size]) in [
            (1, ["top", "bottom", "height"]),
            (2, ["left", "right", "width"]),
        ] {
            let amount = |side| {
                Result::<_>::Ok(setting::<usize>(cx, &format!("{side}_{kind}"))?.map(Dim::from))
            };
            let (present, target) = (
                cx.dim(images, axis)?,
                setting::<usize>(cx, &format!("target_{size}"))?,
            );
            let change = target.map(|target| (Dim::from(target) - &present) * sign);
            let (before, after) = match (amount(first)?, amount(last)?, change) {
                (Some(before), Some(after), _) => (before, after),
                (Some(before), None, Some(change)) => (before.clone(), change - before),
                (None, Some(after), Some(change)) => (change - &after, after),
                _ => {
                    return Err(fault!(
                        "two of {first}, {last} and the target {size} must be given"
                    ));
                }
            };
            let rest = &present - &before - &after;
            let is_possible = before.bounds().1 >= 0
                && after.bounds().1 >= 0
                && (sign == 1 || rest.bounds().1 >= 0);
            ensure!(is_possible, "its margins do not fit {}", cx.ty(images));
            images = match sign {
                1 => cx.pad_axis(images, axis, (before, after), 0.0)?,
                _ => cx.slice(images, axis, before, rest)?,
            };
        }
        Ok(images)
    })
}

fn warp(cx: &Context) -> Result<Value> {
    let transforms = floats(cx, 1, "transform")?;
    let transforms = cx.expand_dims(transforms, &vec![0; usize::from(cx.rank(transforms) == 1)])?;
    let word = |name, default: &str| {
        Result::<_>::Ok((
            name,
            text(&cx.attribute_or(name, default.to_owned())?.to_uppercase()),
        ))
    };
    let settings = [
        word("interpolation", "bilinear")?,
        word("fill_mode", "constant")?,
    ];
    let filler = cx.scalar(DType::F32, number(cx, "fill_value", 0.0)?)?;
    as_batch(cx, operand(cx)?, &|images| {
        let size = cx.dims_value(&cx.shape(images)[1..3], &[images])?;
        tensorflow(
            cx,
            "ImageProjectiveTransformV3",
            &[images, transforms, size, filler],
            &settings,
        )
    })
}

fn grey(cx: &Context) -> Result<Value> {
    let x = operand(cx)?;
    ensure!(
        cx.dtype(x).is_float() || !is_keras_2(cx),
        "integer pixels are not supported"
    );
    let axis = resolve_axis(
        if channels(cx)? == Channels::Last {
            -1
        } else {
            -3
        },
        cx.rank(x),
    )?;
    if cx.dim(x, axis)? == 1 {
        return Ok(x);
    }
    let shares = along_axis(cx, cx.vector(DType::F32, &[0.2989, 0.587, 0.114])?, x, axis)?;
    cx.cast(
        cx.sum(cx.mul(real(cx, x)?, shares)?, &[axis], true)?,
        cx.dtype(x),
    )
}

/// The deviation counts as at least the inverse root of the number of elements.
fn standardize(cx: &Context) -> Result<Value> {
    let x = real_operand(cx)?;
    let first = resolve_axis(-3, cx.rank(x))?;
    let [mean, variance] = moments(cx, x, &[first, first + 1, first + 2], true)?;
    let count = cx.dim_as(DType::F32, &cx.shape(x)[first..].iter().product(), &[x])?;
    cx.mul(
        cx.sub(x, mean)?,
        cx.rsqrt(cx.maximum(variance, cx.div(1.0, count)?)?)?,
    )
}
