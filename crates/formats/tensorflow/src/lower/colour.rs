//! Conversions and adjustments of colour.

use litesmith_compose::colour::{Hsv, rotate_hue};
use litesmith_compose::elementary::widened;

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("RGBToHSV", |cx| {
        widened(cx, cx.operand(0)?, &|rgb| Hsv::from_rgb(cx, rgb)?.join(cx))
    }),
    Lowering::single("HSVToRGB", |cx| {
        widened(cx, cx.operand(0)?, &|hsv| Hsv::split(cx, hsv)?.to_rgb(cx))
    }),
    Lowering::single("AdjustHue", |cx| adjust(cx, rotate_hue)),
    Lowering::single("AdjustSaturation", |cx| adjust(cx, saturate)),
    Lowering::single("AdjustContrastv2", |cx| adjust(cx, stretch)),
];

/// Changes images by a float32 amount.
fn adjust(cx: &Context, change: Binary) -> Result<Value> {
    let [images, amount] = cx.operands()?;
    widened(cx, images, &|images| change(cx, images, amount))
}

fn saturate(b: &Builder, images: Value, factor: Value) -> Result<Value> {
    let colours = Hsv::from_rgb(b, images)?;
    let saturation = b.clamp(b.mul(colours.saturation, factor)?, 0.0, 1.0)?;
    Hsv {
        saturation,
        ..colours
    }
    .to_rgb(b)
}

/// Scales each channel's distance from its mean over the image.
fn stretch(b: &Builder, images: Value, factor: Value) -> Result<Value> {
    let (batch, [_, _, _]) = b.split_dims(images)?;
    let mean = b.mean(images, &[batch.len(), batch.len() + 1], true)?;
    b.add(b.mul(b.sub(images, mean)?, factor)?, mean)
}
