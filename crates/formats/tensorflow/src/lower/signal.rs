//! Fourier transforms, and the features of speech models.

use litesmith_compose::Complex;
use litesmith_compose::fourier::{Direction, inverse_real_transform, real_transform, transform};
use litesmith_compose::speech::{Cepstrum, spectrogram};

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    complex("FFT", |cx| whole(cx, 1, Direction::Forward)),
    complex("FFT2D", |cx| whole(cx, 2, Direction::Forward)),
    complex("FFT3D", |cx| whole(cx, 3, Direction::Forward)),
    complex("IFFT", |cx| whole(cx, 1, Direction::Inverse)),
    complex("IFFT2D", |cx| whole(cx, 2, Direction::Inverse)),
    complex("IFFT3D", |cx| whole(cx, 3, Direction::Inverse)),
    complex("RFFT", from_real),
    complex("RFFT2D", from_real),
    complex("RFFT3D", from_real),
    complex("IRFFT", to_real),
    complex("IRFFT2D", to_real),
    complex("IRFFT3D", to_real),
    Lowering::single("AudioSpectrogram", audio_spectrogram),
    Lowering::single("Mfcc", cepstrum),
];

/// A transform's precision follows from its input's.
const fn complex(operator: &'static str, lower: fn(&Context) -> Result<Value>) -> Lowering {
    Lowering::single(operator, lower).ignoring(&["Tcomplex", "Treal"])
}

fn whole(cx: &Context, axes: usize, direction: Direction) -> Result<Value> {
    let [input] = cx.operands()?;
    let shape = cx.shape(input);
    ensure!(shape.len() >= axes, "{shape} has too few axes");
    transform(
        cx,
        Complex::of(cx, input)?,
        &shape[shape.len() - axes..],
        direction,
    )?
    .join(cx)
}

fn from_real(cx: &Context) -> Result<Value> {
    let [input, lengths] = cx.operands()?;
    real_transform(cx, input, &cx.sizes_in(lengths)?)
}

fn to_real(cx: &Context) -> Result<Value> {
    let [input, lengths] = cx.operands()?;
    inverse_real_transform(cx, Complex::of(cx, input)?, &cx.sizes_in(lengths)?)
}

fn audio_spectrogram(cx: &Context) -> Result<Value> {
    let (size, stride) = (cx.attribute("window_size")?, cx.attribute("stride")?);
    let magnitudes = spectrogram(cx, cx.operand(0)?, size, stride)?;
    match cx.attribute_or("magnitude_squared", false)? {
        true => cx.square(magnitudes),
        false => Ok(magnitudes),
    }
}

fn cepstrum(cx: &Context) -> Result<Value> {
    let [power, rate] = cx.operands()?;
    let limit = |name, default: f32| cx.attribute_or(name, default).map(f64::from);
    let cepstrum = Cepstrum {
        sample_rate: cx.constant_int(rate, "the sample rate")? as f64,
        frequencies: [
            limit("lower_frequency_limit", 20.0)?,
            limit("upper_frequency_limit", 4000.0)?,
        ],
        bands: cx.attribute_or("filterbank_channel_count", 40)?,
        coefficients: cx.attribute_or("dct_coefficient_count", 13)?,
    };
    cepstrum.apply(cx, power)
}
