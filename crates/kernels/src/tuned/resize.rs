//! Bilinear resampling of images of `[batch, height, width, channels]`.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use litesmith_tensor::DType;

use super::vector::{Vector, dispatch, for_vectors};
use super::{Context, Cuts, Kernel, Piecewise, addressable};
use crate::reference::resize::{Between, Sampling};

struct Bilinear {
    dtype: DType,
    width: usize,
    input: [usize; 4],
    /// Where each row of the output lies in the input, and each column.
    samples: [Vec<Between>; 2],
}

/// A kernel from an `input` of floats or signed integers to images of `sizes`.
pub fn bilinear(
    dtype: DType,
    sampling: Sampling,
    input: [usize; 4],
    sizes: [usize; 2],
) -> Option<Box<dyn Kernel>> {
    addressable(&input)?;
    addressable(&[input[0], sizes[0], sizes[1], input[3]])?;
    let along = |axis: usize| {
        let sample = |at| sampling.between(dtype, at, (input[axis + 1], sizes[axis]));
        (0..sizes[axis]).map(sample).collect()
    };
    let kernel = Bilinear {
        dtype,
        width: dtype.size()?,
        input,
        samples: [along(0), along(1)],
    };
    matches!(dtype, DType::F32 | DType::I8 | DType::I16).then(|| Box::new(kernel) as _)
}

impl Bilinear {
    /// Gives `blend` the four pixels around each of the output's, and its fractions down and across.
    #[inline(always)]
    fn pixels<T: Pod>(
        &self,
        input: &[u8],
        start: usize,
        output: &mut [u8],
        blend: impl Fn([&[T]; 4], [f64; 2], &mut [T]),
    ) {
        let ([_, height, width, channels], [rows, columns]) = (self.input, &self.samples);
        let (input, line) = (cast_slice::<_, T>(input), columns.len() * channels);
        let lines = cast_slice_mut(output).chunks_exact_mut(line);
        for (number, output) in (start / self.width / line..).zip(lines) {
            let (image, y) = (number / rows.len(), &rows[number % rows.len()]);
            let [above, below] = y
                .pixels
                .map(|row| &input[(image * height + row) * width * channels..]);
            for (x, output) in columns.iter().zip(output.chunks_exact_mut(channels)) {
                let (left, right) = (x.pixels[0] * channels, x.pixels[1] * channels);
                let corners = [
                    &above[left..],
                    &above[right..],
                    &below[left..],
                    &below[right..],
                ];
                blend(corners, [y.fraction, x.fraction], output);
            }
        }
    }
}

#[inline(always)]
fn floats<V: Vector>(corners: [&[f32]; 4], [down, across]: [f64; 2], output: &mut [f32]) {
    let (down, across) = (V::splat(down as f32), V::splat(across as f32));
    for_vectors!(output, a in corners[0], b in corners[1], c in corners[2], d in corners[3] => |_| {
        let (above, below) = (b.sub(a).mul_add(across, a), d.sub(c).mul_add(across, c));
        below.sub(above).mul_add(down, above)
    });
}

/// The fractions are whole 1024ths, so nothing is rounded before the result.
#[inline(always)]
fn integers<T: Copy + Into<i64>>(
    corners: [&[T]; 4],
    [down, across]: [f64; 2],
    output: &mut [T],
    narrow: impl Fn(i64) -> T,
) {
    let (down, across) = ((down * 1024.0) as i64, (across * 1024.0) as i64);
    let blend = |first: i64, second: i64, fraction: i64| {
        (first << 10).wrapping_add(second.wrapping_sub(first).wrapping_mul(fraction))
    };
    let (above, below) = (
        corners[0].iter().zip(corners[1]),
        corners[2].iter().zip(corners[3]),
    );
    for (result, ((&a, &b), (&c, &d))) in output.iter_mut().zip(above.zip(below)) {
        let sum = blend(
            blend(a.into(), b.into(), across),
            blend(c.into(), d.into(), across),
            down,
        );
        *result = narrow(sum.wrapping_add((1 << 19) + (sum >> 63)) >> 20);
    }
}

impl Piecewise for Bilinear {
    fn cuts(&self) -> Cuts {
        let line = self.samples[1].len() * self.input[3] * self.width;
        Cuts::new(self.input[0] * self.samples[0].len() * line, line, 16)
    }

    fn compute(&self, context: &mut Context, start: usize, piece: &mut [u8]) {
        let input = context.inputs[0];
        dispatch!(context.instructions, V => match self.dtype {
            DType::I8 => self.pixels(input, start, piece, #[inline(always)] |corners, fractions, output| {
                integers(corners, fractions, output, |x| x.clamp(i8::MIN.into(), i8::MAX.into()) as i8);
            }),
            DType::I16 => self.pixels(input, start, piece, #[inline(always)] |corners, fractions, output| {
                integers(corners, fractions, output, |x| x.clamp(i16::MIN.into(), i16::MAX.into()) as i16);
            }),
            _ => self.pixels(input, start, piece, #[inline(always)] |corners, fractions, output| {
                floats::<V>(corners, fractions, output);
            }),
        });
    }
}
