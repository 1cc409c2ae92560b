//! Functions of 16-bit integers, interpolated between samples.

use std::sync::LazyLock;

use crate::fixed_point::Word;
use crate::grid::Affine;
use crate::reference::scalar::logistic;

/// A function at every 128th 16-bit integer.
pub(super) struct Table(Vec<i64>);

impl Table {
    /// Samples `function` in `f32`. Each sample takes on half of the error that interpolation
    /// would make midway to the next.
    pub fn new(function: &dyn Fn(f32) -> f32, input: Affine, output: Affine) -> Self {
        let ends =
            |grid: Affine| [-32768, 32767].map(|x| grid.scale * (x - grid.zero_point) as f32);
        let ([first, last], [bottom, top]) = (ends(input), ends(output));
        let step = (last - first) / 512.0;
        let scaled = |x: f32| function(x) * (65536.0 / (top - bottom));
        let sample = |index: u16| {
            let at = first + f32::from(index) * step;
            let (here, next) = (
                scaled(at).round(),
                scaled(first + f32::from(index + 1) * step),
            );
            let error = ((here + next) / 2.0).round() - scaled(at + step / 2.0).round();
            here - (error / 2.0).round()
        };
        let samples = (0..512).map(sample).chain([scaled(last).round()]);
        Self(samples.map(|x| Word::SHORT.saturate(x as i64)).collect())
    }

    pub fn at(&self, x: i64) -> i64 {
        let x = Word::SHORT.saturate(x);
        let index = (256 + (x >> 7)) as usize;
        let (here, next) = (self.0[index], self.0[index + 1]);
        here + (((next - here) * (x & 127) + 64) >> 7)
    }
}

/// The logistic function in steps of 1/24, times 2^16, corrected as a [`Table`] is.
static LOGISTIC: LazyLock<[i64; 256]> = LazyLock::new(|| {
    let at = |step: f64| 65536.0 * logistic(step / 24.0);
    std::array::from_fn(|step| match step as f64 {
        255.0 => 65535,
        x => (at(x) + (at(x + 0.5) - at(x).midpoint(at(x + 1.0))) / 2.0).round() as i64,
    })
});

/// The logistic function of `x / 2^bits` steps, times `2^(16 + bits)`, unless it is past the table.
pub(super) fn logistic_at(x: i64, bits: u32) -> Option<i64> {
    let index = (x >> bits) as usize;
    let (here, next) = (LOGISTIC.get(index)?, LOGISTIC.get(index + 1)?);
    Some((here << bits) + (x & ((1 << bits) - 1)) * (next - here))
}
