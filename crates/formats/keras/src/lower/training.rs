//! Layers that act only in training: dropout, noise and augmentation.

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    noise("Dropout"),
    noise("SpatialDropout1D"),
    noise("SpatialDropout2D"),
    noise("SpatialDropout3D"),
    noise("AlphaDropout"),
    noise("GaussianDropout"),
    noise("GaussianNoise"),
    Lowering::single("ActivityRegularization", input)
        .keeping_mask()
        .ignoring(&["l1", "l2"]),
    Lowering::single("StochasticDepth", |cx| {
        cx.attribute::<Number>("drop_path_rate")?;
        at_inference(cx)
    })
    .keeping_mask(),
    Lowering::general("Identity", |cx| match is_keras_2(cx) {
        true => inputs(cx)?
            .iter()
            .map(|input| cx.tensor(input).map(Item::from))
            .collect(),
        false => inputs(cx),
    }),
    augmentation("AugMix"),
    augmentation("CutMix"),
    augmentation("Equalization"),
    augmentation("MixUp"),
    augmentation("Mosaic"),
    augmentation("RandAugment"),
    augmentation("RandomBrightness"),
    augmentation("RandomColorDegeneration"),
    augmentation("RandomColorJitter"),
    augmentation("RandomContrast"),
    augmentation("RandomElasticTransform"),
    augmentation("RandomErasing"),
    augmentation("RandomFlip"),
    augmentation("RandomGaussianBlur"),
    augmentation("RandomGrayscale"),
    augmentation("RandomHeight"),
    augmentation("RandomHue"),
    augmentation("RandomInvert"),
    augmentation("RandomPerspective"),
    augmentation("RandomPosterization"),
    augmentation("RandomRotation"),
    augmentation("RandomSaturation"),
    augmentation("RandomSharpness"),
    augmentation("RandomShear"),
    augmentation("RandomTranslation"),
    augmentation("RandomWidth"),
    augmentation("RandomZoom"),
    augmentation("Solarization"),
];

const fn noise(class: &'static str) -> Lowering {
    let settings = &["rate", "stddev", "noise_shape", "data_format"];
    Lowering::single(class, at_inference)
        .keeping_mask()
        .ignoring(settings)
}

const fn augmentation(class: &'static str) -> Lowering {
    Lowering::single(class, |cx| {
        let image = real(cx, at_inference(cx)?)?;
        // No setting of such a layer has any effect at inference.
        for (name, _) in &cx.node().attributes {
            cx.optional::<Attribute>(name)?;
        }
        Ok(image)
    })
}

/// The input, unless the model asks for the layer's training behaviour on every call.
pub(super) fn at_inference(cx: &Context) -> Result<Value> {
    ensure!(
        !flag(cx, "training", false)?,
        "it is called with training=True, so it acts as in training on every call"
    );
    input(cx)
}
