//! Moving between floats and grids, and functions of one integer, which are tables.

use bytemuck::{cast_slice, cast_slice_mut};

use super::{Coding, Dynamic};
use crate::reference::quantized::product::DynamicRange;
use crate::tuned::vector::{Integers, MOST_LANES, Narrow, Register, Vector, dispatch};
use crate::tuned::{Context, Cpu, Cuts, Kernel, Memory, Piecewise, UNBOUNDED, Update, addressable};

/// The nearest integers between `least` and `greatest`, and 0 for a NaN.
#[inline(always)]
fn nearest<V: Vector>(x: V, [least, greatest]: [f32; 2]) -> V::Integers {
    let zero = V::splat(0.0);
    // Each comparison gives its second operand for a NaN.
    let signed = x.max(zero).add(x.min(zero));
    signed.clamp([least, greatest]).round_away()
}

struct Quantize(Coding, usize);

/// A kernel from `count` floats to the nearest points of a grid.
pub fn quantize(output: Coding, count: usize) -> Option<Box<dyn Kernel>> {
    Some(Box::new(Quantize(output, addressable(&[count])?)))
}

impl Piecewise for Quantize {
    fn cuts(&self) -> Cuts {
        Cuts::new(self.1 * self.0.narrow.size(), Memory::LINE, 24)
    }

    fn compute(&self, context: &mut Context, start: usize, piece: &mut [u8]) {
        let (store, scale, width) = (self.0.store(UNBOUNDED), self.0.scale, self.0.narrow.size());
        let input = &cast_slice::<_, f32>(context.inputs[0])[start / width..];
        dispatch!(context.instructions, V => {
            for (reals, stored) in input.chunks(V::LANES).zip(piece.chunks_mut(V::LANES * width)) {
                store.write(nearest(V::read(reals).div(V::splat(scale)), [-65536.0, 65536.0]), stored);
            }
        });
    }
}

struct Dequantize(Coding, usize);

/// A kernel from `count` integers to the floats that they stand for.
pub fn dequantize(input: Coding, count: usize) -> Option<Box<dyn Kernel>> {
    Some(Box::new(Dequantize(input, addressable(&[count])?)))
}

impl Piecewise for Dequantize {
    fn cuts(&self) -> Cuts {
        Cuts::new(self.1 * size_of::<f32>(), Memory::LINE, 2)
    }

    fn compute(&self, context: &mut Context, start: usize, piece: &mut [u8]) {
        let Coding {
            narrow,
            scale,
            zero_point,
        } = self.0;
        let input = &context.inputs[0][start / size_of::<f32>() * narrow.size()..];
        dispatch!(context.instructions, V => {
            let reals = cast_slice_mut(piece).chunks_mut(V::LANES);
            for (stored, reals) in input.chunks(V::LANES * narrow.size()).zip(reals) {
                let stored = V::convert(Integers::read_narrow(narrow, stored));
                stored.offset(-zero_point as f32).scale(scale).write(reals);
            }
        });
    }
}

struct RoundParts {
    range: DynamicRange,
    parts: usize,
    part: usize,
}

impl Dynamic {
    /// A kernel from `count` floats to their 16-bit distances from their grids' zero points, and
    /// after those the grids' scales.
    pub(in crate::tuned) fn quantizer(&self, count: usize) -> Option<Box<dyn Kernel>> {
        let (range, parts, part) = (self.range, self.parts, count.checked_div(self.parts)?);
        (parts * part == count).then(|| Box::new(RoundParts { range, parts, part }) as _)
    }
}

impl RoundParts {
    /// Sets `offsets`, and returns the scale.
    #[inline(always)]
    fn round<V: Vector>(&self, reals: &[f32], offsets: &mut [u8]) -> f32 {
        let (mut least, mut greatest) = (V::splat(0.0), V::splat(0.0));
        for reals in reals.chunks(V::LANES) {
            (least, greatest) = (V::read(reals).min(least), V::read(reals).max(greatest));
        }
        let mut ends = [0.0; 2 * MOST_LANES];
        least.write(&mut ends);
        greatest.write(&mut ends[MOST_LANES..]);
        let (grid, inverse) = self.range.grid(&ends);
        let zero_point = V::Integers::splat(grid.zero_point as i32);
        for (reals, offsets) in reals.chunks(V::LANES).zip(offsets.chunks_mut(2 * V::LANES)) {
            let stored = V::read(reals).scale(inverse).offset(grid.zero_point as f32);
            nearest(stored, [-128.0, 127.0])
                .sub(zero_point)
                .write_narrow(Narrow::I16, offsets);
        }
        grid.scale
    }
}

impl Piecewise for RoundParts {
    fn cuts(&self) -> Cuts {
        let offsets =
            (self.parts * self.part * size_of::<i16>()).next_multiple_of(size_of::<f32>());
        let size = offsets + self.parts * size_of::<f32>();
        Cuts::new(size, size, 1)
    }

    fn compute(&self, context: &mut Context, _: usize, piece: &mut [u8]) {
        let (offsets, scales) = piece.split_at_mut(piece.len() - self.parts * size_of::<f32>());
        let reals = cast_slice(context.inputs[0]).chunks_exact(self.part);
        let parts = reals.zip(offsets.chunks_exact_mut(self.part * size_of::<i16>()));
        for ((reals, offsets), scale) in parts.zip(cast_slice_mut::<_, f32>(scales)) {
            *scale = dispatch!(context.instructions, V => self.round::<V>(reals, offsets));
        }
    }
}

/// Each element's replacement, by its bits.
enum Table {
    Bytes(Box<[u8; 1 << 8]>),
    Shorts(Box<[u16; 1 << 16]>),
}

/// An update that replaces each 8 or 16-bit element by the one of `results` that its bits number.
pub fn table(results: &[u8]) -> Option<Box<dyn Update>> {
    Some(Box::new(match results.try_into() {
        Ok(bytes) => Table::Bytes(Box::new(bytes)),
        Err(_) => Table::Shorts(bytemuck::pod_collect_to_vec(results).try_into().ok()?),
    }))
}

impl Update for Table {
    fn apply(&self, cpu: &Cpu, _: &[u8], _: usize, piece: &mut [u8]) {
        match self {
            Self::Bytes(table) => {
                let rest = cpu.instructions.look_up(table, piece);
                rest.iter_mut().for_each(|x| *x = table[usize::from(*x)]);
            }
            Self::Shorts(table) => {
                let shorts = cast_slice_mut::<_, u16>(piece);
                shorts.iter_mut().for_each(|x| *x = table[usize::from(*x)]);
            }
        }
    }
}

struct Recode {
    /// A result of `width` bytes for each input, by its bits.
    results: Vec<u8>,
    widths: [usize; 2],
    count: usize,
}

/// As [`table`], for `count` inputs and results of different `widths`.
pub fn recode(results: Vec<u8>, widths: [usize; 2], count: usize) -> Option<Box<dyn Kernel>> {
    let fits = matches!(widths, [1, 2] | [2, 1]) && results.len() == widths[1] << (8 * widths[0]);
    fits.then(|| {
        Box::new(Recode {
            results,
            widths,
            count,
        }) as _
    })
}

impl Piecewise for Recode {
    fn cuts(&self) -> Cuts {
        Cuts::new(self.count * self.widths[1], Memory::LINE, 64)
    }

    fn compute(&self, context: &mut Context, start: usize, piece: &mut [u8]) {
        if self.widths[0] == 1 {
            let results = self.results.as_chunks::<2>().0;
            for (to, &x) in piece
                .as_chunks_mut()
                .0
                .iter_mut()
                .zip(&context.inputs[0][start / 2..])
            {
                *to = results[usize::from(x)];
            }
        } else {
            for (to, &x) in piece
                .iter_mut()
                .zip(&cast_slice::<_, u16>(context.inputs[0])[start..])
            {
                *to = self.results[usize::from(x)];
            }
        }
    }
}
