//! The spectrogram and the mel cepstrum of TensorFlow's speech models.

use std::f64::consts::{PI, TAU};

use litesmith_ir::ops::{ComplexAbs, Padding, Window};
use litesmith_ir::{Builder, Dim, Result, Value, ensure, fault};
use litesmith_tensor::{DType, Tensor, limits};

use crate::fourier::real_transform;
use crate::windows::unfolded;

/// The magnitudes `[channels, frames, bins]` of samples `[time, channels]` under a periodic Hann
/// window, which is padded to a power of two.
pub fn spectrogram(b: &Builder, samples: Value, size: usize, stride: usize) -> Result<Value> {
    ensure!(
        (2..=limits::TABLE).contains(&size) && stride > 0,
        "the window's size or stride is out of range"
    );
    let [time, _] = b.dims(samples)?;
    let window = Window::new(size, stride as i32, 1, Padding::Valid);
    let count = (time - size + 1)
        .ceil_div(window.stride)
        .maximum(&Dim::new(0));
    let frames = unfolded(b, b.swap_axes(samples, 0, 1)?, 1, &window, count)?;
    let hann = |at: usize| 0.5 - 0.5 * (TAU * at as f64 / size as f64).cos();
    let hann = b.vector(DType::F32, &(0..size).map(hann).collect::<Vec<_>>())?;
    let spectrum = real_transform(b, b.mul(frames, hann)?, &[size.next_power_of_two().into()])?;
    b.op(ComplexAbs, [spectrum])
}

/// Mel-frequency cepstral coefficients.
#[derive(Debug, Clone)]
pub struct Cepstrum {
    /// Samples in a second.
    pub sample_rate: f64,
    /// The lowest and the highest frequency that count, in hertz.
    pub frequencies: [f64; 2],
    /// How many triangular filters there are.
    pub bands: usize,
    /// How many coefficients are kept.
    pub coefficients: usize,
}

impl Cepstrum {
    /// The coefficients of squared magnitudes along the last axis.
    pub fn apply(&self, b: &Builder, power: Value) -> Result<Value> {
        let (_, [_, bins]) = b.split_dims(power)?;
        let bins = bins
            .size()
            .ok_or_else(|| fault!("the number of bins must be fixed"))?;
        let [low, high] = self.frequencies;
        ensure!(
            bins >= 2 && 0.0 <= low && low < high && high <= self.sample_rate / 2.0,
            "the frequencies from {low} to {high} do not fit the spectrogram"
        );
        ensure!(
            (1..=self.bands).contains(&self.coefficients)
                && self.bands.saturating_mul(bins.max(self.bands)) <= limits::TABLE,
            "{} coefficients of {} bands are not supported",
            self.coefficients,
            self.bands
        );
        let filters = table(b, [bins, self.bands], &|bin, band| {
            self.weight(bins, bin, band)
        })?;
        let logs = b.log(b.maximum(b.matmul(b.sqrt(power)?, filters)?, 1e-12)?)?;
        let bands = self.bands as f64;
        let cosine = |band: f64, order: f64| {
            (2.0 / bands).sqrt() * (order * PI / bands * (band + 0.5)).cos()
        };
        b.matmul(logs, table(b, [self.bands, self.coefficients], &cosine)?)
    }

    /// The triangles are evenly spaced in mels, and each reaches the peaks of its neighbours.
    fn weight(&self, bins: usize, bin: f64, band: f64) -> f64 {
        let ([low, high], spacing) = (self.frequencies, self.sample_rate / 2.0 / (bins - 1) as f64);
        if bin < (1.5 + low / spacing).floor() || bin > high / spacing {
            return 0.0;
        }
        let mels = |hertz: f64| (hertz / 700.0).ln_1p() - (low / 700.0).ln_1p();
        let place = mels(bin * spacing) / mels(high) * (self.bands + 1) as f64;
        (1.0 - (place - band - 1.0).abs()).max(0.0)
    }
}

fn table(
    b: &Builder,
    shape @ [rows, columns]: [usize; 2],
    entry: &dyn Fn(f64, f64) -> f64,
) -> Result<Value> {
    let entry = |at: usize| entry((at / columns) as f64, (at % columns) as f64);
    let entries: Vec<_> = (0..rows * columns).map(entry).collect();
    Ok(b.constant(Tensor::from_f64s(DType::F32, shape, &entries)?))
}
