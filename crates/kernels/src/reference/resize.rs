//! Resampling images of `[batch, height, width, channels]`.

use litesmith_tensor::DType;

use super::movement::remap;
use crate::error::{fits, require};
use crate::view::rows_mut;
use crate::{Result, View, ViewMut};

/// How the output's pixels lie over the input's.
#[derive(Debug, Clone, Copy)]
pub struct Sampling {
    /// Whether the centres of the corner pixels coincide.
    pub align_corners: bool,
    /// Whether a pixel's centre lies half a pixel from its coordinate.
    pub half_pixel_centers: bool,
}

impl Sampling {
    /// The distances that correspond in the input and the output.
    fn ratio(self, input: usize, output: usize) -> (usize, usize) {
        match self.align_corners && output > 1 {
            true => (input - 1, output - 1),
            false => (input, output),
        }
    }

    /// Where a pixel's centre falls in the input. Every runtime computes it in `f32`, and which
    /// pixel is nearest depends on that.
    fn centre(self, at: usize, input: usize, output: usize) -> f32 {
        let (from, to) = self.ratio(input, output);
        (at as f32 + self.offset()) * (from as f32 / to as f32)
    }

    fn offset(self) -> f32 {
        if self.half_pixel_centers { 0.5 } else { 0.0 }
    }
}

/// The input's and the output's size along the height, then along the width.
fn extents(input: View, output: View) -> Result<[(usize, usize); 2]> {
    let (from, to) = (input.sizes::<4>()?, output.sizes::<4>()?);
    fits(from[0] == to[0] && from[3] == to[3])?;
    let extents = [(from[1], to[1]), (from[2], to[2])];
    let filled = extents.iter().all(|&(from, to)| from > 0 && to > 0);
    require(filled, "an image must have a positive height and width")?;
    Ok(extents)
}

/// Takes the nearest pixel.
pub fn nearest(input: View, sampling: Sampling, output: &mut ViewMut) -> Result {
    let extents = extents(input, output.view())?;
    if output.len() == 0 {
        return Ok(());
    }
    let [rows, columns] = extents.map(|(from, to)| {
        let source = |at| match sampling.centre(at, from, to) {
            centre if sampling.align_corners => centre.round() as usize,
            centre => centre as usize,
        };
        (0..to).map(|at| source(at).min(from - 1)).collect()
    });
    remap(
        input,
        &[(0..input.shape[0]).collect(), rows, columns],
        output,
    )
}

/// The two pixels that a sample lies between, and how far it is past the first.
pub(crate) struct Between {
    pub pixels: [usize; 2],
    pub fraction: f64,
}

impl Sampling {
    /// Where pixel `at` of the output lies. LiteRT places the samples of `int8` and `int16` images
    /// in fixed point, with ten bits of fraction.
    pub(crate) fn between(self, dtype: DType, at: usize, (from, to): (usize, usize)) -> Between {
        let place = if matches!(dtype, DType::I8 | DType::I16) {
            let (from, to) = self.ratio(from, to);
            let step = (1024 * from + to / 2) / to;
            let half = usize::from(self.half_pixel_centers);
            ((at * step + half * step / 2) as f64 - 512.0 * half as f64) / 1024.0
        } else {
            f64::from(self.centre(at, from, to) - self.offset())
        };
        Between {
            pixels: [place.floor(), place.ceil()].map(|pixel| (pixel as usize).min(from - 1)),
            fraction: place - place.floor().max(0.0),
        }
    }
}

/// Interpolates between the four nearest pixels. Integers round to nearest.
pub fn bilinear(input: View, sampling: Sampling, output: &mut ViewMut) -> Result {
    let extents = extents(input, output.view())?;
    let between = |at, extent| sampling.between(input.dtype, at, extent);
    let [(height, rows), (width, columns)] = extents;
    let (values, channels) = (input.widened::<f64>()?, input.depth());
    output.compute(|results: &mut [f64]| {
        for (at, results) in rows_mut(results, channels).enumerate() {
            let x = between(at % columns, extents[1]);
            let y = between(at / columns % rows, extents[0]);
            let image = at / columns / rows * height;
            for (channel, result) in results.iter_mut().enumerate() {
                let value =
                    |row, column| values[((image + row) * width + column) * channels + channel];
                let corners = y
                    .pixels
                    .map(|row| x.pixels.map(|column| value(row, column)));
                *result = match input.dtype {
                    DType::U8 => blend_bytes(corners, y.fraction as f32, x.fraction as f32),
                    _ => blend(corners.map(|row| blend(row, x.fraction)), y.fraction),
                };
                if input.dtype.is_integer() {
                    *result = result.round();
                }
            }
        }
        Ok(())
    })
}

fn blend([first, second]: [f64; 2], fraction: f64) -> f64 {
    first + (second - first) * fraction
}

/// LiteRT's sum for `uint8`, whose roundings in `f32` decide the ties.
fn blend_bytes(corners: [[f64; 2]; 2], y: f32, x: f32) -> f64 {
    let [[a, b], [c, d]] = corners.map(|row| row.map(|value| value as f32));
    let sum = a * (1.0 - y) * (1.0 - x) + c * y * (1.0 - x) + b * (1.0 - y) * x + d * y * x;
    (sum + 0.5).floor().into()
}
