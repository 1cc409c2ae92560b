//! Resizing and cropping images.

use super::prelude::*;

/// Settings for the boxes that may come with an image in a dictionary.
const BOXES: &[&str] = &["bounding_box_format", "training"];

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Resizing", resize_layer).ignoring(BOXES),
    Lowering::single("CenterCrop", crop_centre).ignoring(BOXES),
    Lowering::single("RandomCrop", crop_at_inference).ignoring(&["bounding_box_format"]),
    Lowering::single("AutoContrast", stretch_contrast).ignoring(BOXES),
];

/// How `tf.image.resize` finds a pixel.
#[derive(Clone, Copy)]
pub(super) struct Method {
    filter: Filter,
    antialias: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Filter {
    Bilinear,
    Nearest,
    Bicubic,
    Area,
    Named(&'static str),
}

impl Method {
    const BILINEAR: Self = Self {
        filter: Filter::Bilinear,
        antialias: false,
    };

    pub fn of(cx: &Context, name: &str, default: &'static str) -> Result<Self> {
        let named = ["lanczos3", "lanczos5", "gaussian", "mitchellcubic"]
            .map(|name| (name, Filter::Named(name)));
        let plain = [
            ("bilinear", Filter::Bilinear),
            ("nearest", Filter::Nearest),
            ("bicubic", Filter::Bicubic),
            ("area", Filter::Area),
        ];
        let mut filters = [plain, named].concat();
        filters.sort_by_key(|(name, _)| *name != default);
        Ok(Self {
            filter: choice(cx, name, &filters)?,
            antialias: flag(cx, "antialias", false)?,
        })
    }
}

/// Resizes a batch of channels-last images. The result is float32, unless pixels are only picked.
pub(super) fn resize(
    cx: &Context,
    images: Value,
    size: &[Dim; 2],
    method: Method,
) -> Result<Value> {
    let wanted = cx.dims_value(size, &[images])?;
    let centred = [("half_pixel_centers", Attribute::Bool(true))];
    let kernel = match method.filter {
        Filter::Nearest => {
            return tensorflow(cx, "ResizeNearestNeighbor", &[images, wanted], &centred);
        }
        Filter::Area => return tensorflow(cx, "ResizeArea", &[images, wanted], &[]),
        Filter::Bilinear if method.antialias => "triangle",
        Filter::Bilinear => return tensorflow(cx, "ResizeBilinear", &[images, wanted], &centred),
        Filter::Bicubic if method.antialias => "keyscubic",
        Filter::Bicubic => return tensorflow(cx, "ResizeBicubic", &[images, wanted], &centred),
        Filter::Named(kernel) => kernel,
    };
    let present = cx.dims_value(&cx.dims::<4>(images)?[1..3], &[images])?;
    let scales = cx.div(real(cx, wanted)?, real(cx, present)?)?;
    let settings = [
        ("kernel_type", text(kernel)),
        ("antialias", Attribute::Bool(method.antialias)),
    ];
    let operands = [images, wanted, scales, cx.vector(DType::F32, &[0.0; 2])?];
    tensorflow(cx, "ScaleAndTranslate", &operands, &settings)
}

/// Applies `work`, which takes a channels-last batch, to one image or a batch in the node's layout.
pub(super) fn as_batch(
    cx: &Context,
    images: Value,
    work: &dyn Fn(Value) -> Result<Value>,
) -> Result<Value> {
    let added: &[usize] = if cx.rank(images) == 3 { &[0] } else { &[] };
    let batch = cx.expand_dims(images, added)?;
    cx.dims::<4>(batch)?;
    cx.squeeze(channels(cx)?.as_last(cx, batch, work)?, added)
}

fn target(cx: &Context) -> Result<[usize; 2]> {
    positive([cx.attribute("height")?, cx.attribute("width")?])
}

pub(super) fn positive(size: [usize; 2]) -> Result<[usize; 2]> {
    ensure!(!size.contains(&0), "the size must be positive");
    Ok(size)
}

/// The middle of each image, rounded toward its start.
fn middle(b: &Builder, images: Value, size: [Dim; 2]) -> Result<Value> {
    let mut steps: Vec<_> = b.shape(images).iter().map(ops::Steps::all).collect();
    for (steps, size) in steps[1..].iter_mut().zip(size) {
        (steps.start, steps.count) = ((&steps.count - &size).floor_div(2), size);
    }
    b.strided_slice(images, &steps)
}

/// For each side, the length that would give an image the proportions of `size`.
fn proportional(b: &Builder, images: Value, [height, width]: [usize; 2]) -> Result<[Dim; 2]> {
    let [_, rows, columns, _] = b.dims(images)?;
    Ok([
        (columns * height as i64).floor_div(width),
        (rows * width as i64).floor_div(height),
    ])
}

/// Crops to the proportions of `size`, and then resizes.
fn fill(cx: &Context, images: Value, size: [usize; 2], method: Method) -> Result<Value> {
    let ([rows, columns], shape) = (proportional(cx, images, size)?, cx.shape(images));
    let side = |side: Dim, axis: usize| side.maximum(&Dim::new(1)).minimum(&shape[axis]);
    let cropped = middle(cx, images, [side(rows, 1), side(columns, 2)])?;
    resize(cx, cropped, &size.map(Dim::from), method)
}

/// Resizes by the node's settings, which may crop or pad first to keep the proportions.
pub(super) fn resize_to(cx: &Context, images: Value, size: [usize; 2]) -> Result<Value> {
    let method = Method::of(cx, "interpolation", "bilinear")?;
    let (crops, pads) = (
        flag(cx, "crop_to_aspect_ratio", false)?,
        flag(cx, "pad_to_aspect_ratio", false)?,
    );
    let (filler, ()) = (
        number(cx, "fill_value", 0.0)?,
        choice(cx, "fill_mode", &[("constant", ())])?,
    );
    as_batch(cx, images, &|mut images| {
        if crops {
            return fill(cx, images, size, method);
        }
        if pads {
            for (axis, side) in (1..).zip(proportional(cx, images, size)?) {
                let margin = (side - cx.dim(images, axis)?)
                    .maximum(&Dim::new(0))
                    .floor_div(2);
                images = cx.pad_axis(images, axis, (margin.clone(), margin), filler)?;
            }
        }
        resize(cx, images, &size.map(Dim::from), method)
    })
}

fn resize_layer(cx: &Context) -> Result<Value> {
    let images = input(cx)?;
    let resized = resize_to(cx, real(cx, images)?, target(cx)?)?;
    match cx.dtype(images) {
        dtype if dtype.is_integer() && version(cx) >= Version::RESIZING_KEEPS_INTEGERS => {
            saturated(cx, cx.round(resized)?, dtype)
        }
        _ => Ok(resized),
    }
}

/// An image that is too small is enlarged instead.
fn crop_centre(cx: &Context) -> Result<Value> {
    let size = target(cx)?;
    as_batch(cx, real_input(cx)?, &|images| {
        let [_, rows, columns, _] = cx.dims(images)?;
        let sides = [rows, columns].into_iter().zip(size);
        let fits: Option<Vec<_>> = sides
            .map(|(side, wanted)| Some(side.size()? >= wanted))
            .collect();
        match fits {
            Some(fits) if fits.contains(&false) => fill(cx, images, size, Method::BILINEAR),
            Some(_) => middle(cx, images, size.map(Dim::from)),
            None => Err(fault!(
                "whether it crops or enlarges depends on the image's size; fix that with --input-shape"
            )),
        }
    })
}

fn crop_at_inference(cx: &Context) -> Result<Value> {
    let (images, size) = (real(cx, super::training::at_inference(cx)?)?, target(cx)?);
    as_batch(
        cx,
        images,
        &|images| match version(cx) >= Version::RANDOM_CROP_IS_IDLE {
            true => Ok(images),
            false => fill(cx, images, size, Method::BILINEAR),
        },
    )
}

/// Stretches each channel over the whole range. One that is constant stays.
fn stretch_contrast(cx: &Context) -> Result<Value> {
    let (x, range) = (
        real_input(cx)?,
        list::<Number>(cx, "value_range")?.unwrap_or_default(),
    );
    let [Number(least), Number(most)] = range[..] else {
        return Err(fault!("value_range must have two numbers"));
    };
    // Keras takes these axes in either layout, and three axes for one image.
    channels(cx)?;
    let axes = if cx.rank(x) == 3 { [0, 1] } else { [1, 2] };
    let (low, high) = (
        cx.reduce_min(x, &axes, true)?,
        cx.reduce_max(x, &axes, true)?,
    );
    let share = cx.div(cx.sub(x, low)?, cx.sub(high, low)?)?;
    cx.select(
        cx.greater(high, low)?,
        cx.add(cx.mul(share, most - least)?, least)?,
        x,
    )
}
