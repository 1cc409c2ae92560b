//! Functions of 16-bit integers, interpolated between samples.

use std::sync::LazyLock;

use crate::fixed_point::Word;
use crate::reference::scalar::logistic;

/// A function at every 128th 16-bit integer.
pub(super) struct Table(Vec<i64>);

/// The size of a step, and the integer that stands for zero.
pub(super) type Steps = (f64, i64);

impl Table {
    /// A table computed in `f32`.
    pub fn narrow(function: &dyn Fn(f32) -> f32, input: Steps, output: Steps) -> Self {
        let narrow = |x: f64| f64::from(x as f32);
        let [input, output] = [input, output].map(|(step, zero)| (narrow(step), zero));
        Self::new(&|x| function(x as f32).into(), input, output, narrow)
    }

    /// A table computed in `f64`.
    pub fn wide(function: &dyn Fn(f64) -> f64, input: Steps, output: Steps) -> Self {
        Self::new(function, input, output, |x| x)
    }

    /// Samples `function`, with `narrow` rounding each operation to the runtime's precision.
    /// Each sample takes on half of the error that interpolation would make midway to the next.
    fn new(
        function: &dyn Fn(f64) -> f64,
        input: Steps,
        output: Steps,
        narrow: fn(f64) -> f64,
    ) -> Self {
        let ends = |(step, zero): Steps| [-32768, 32767].map(|x| narrow(step * (x - zero) as f64));
        let ([first, last], [bottom, top]) = (ends(input), ends(output));
        let (step, factor) = (
            narrow(last - first) / 512.0,
            narrow(65536.0 / narrow(top - bottom)),
        );
        let place = |index: u16| narrow(first + narrow(f64::from(index) * step));
        let scaled = |x: f64| narrow(narrow(function(x)) * factor);
        let sample = |index: u16| {
            let (here, next) = (scaled(place(index)).round(), scaled(place(index + 1)));
            let midway = scaled(narrow(place(index) + step / 2.0)).round();
            here - (((narrow(here + next) / 2.0).round() - midway) / 2.0).round()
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
