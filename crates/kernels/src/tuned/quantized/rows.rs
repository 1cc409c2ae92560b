//! Reductions and softmax of quantized integers.

use bytemuck::cast_slice_mut;

use super::{Coding, Store};
use crate::Rounding;
use crate::fixed_point::Multiplier;
use crate::reference::quantized::normalization::Softmax;
use crate::reference::quantized::reduction::mean_ratio;
use crate::tuned::rows::{Extents, Statistic};
use crate::tuned::vector::{Integers, MOST_LANES, Vector, dispatch};
use crate::tuned::{Context, Cuts, Kernel, Piecewise, UNBOUNDED, addressable};

struct Reduce {
    statistic: Statistic,
    extents: Extents,
    input: Coding,
    ratio: Multiplier,
    store: Store,
}

/// A kernel that reduces the middle axis, from the first of `codings` to the second.
pub fn reduce(
    statistic: Statistic,
    extents: Extents,
    [input, output]: [Coding; 2],
) -> Option<Box<dyn Kernel>> {
    addressable(&[extents.outer, extents.size, extents.inner])?;
    i32::try_from(extents.size << (8 * input.narrow.size())).ok()?;
    let ratio = Multiplier::new(f64::from(input.scale) / f64::from(output.scale));
    let kernel = Reduce {
        statistic,
        extents,
        input,
        ratio: if statistic == Statistic::Mean {
            mean_ratio(ratio, extents.size)
        } else {
            ratio
        },
        store: output.store(UNBOUNDED),
    };
    (input.narrow == output.narrow).then(|| Box::new(kernel) as _)
}

impl Reduce {
    #[inline(always)]
    fn combine<I: Integers>(&self, a: I, b: I) -> I {
        match self.statistic {
            Statistic::Maximum => a.max(b),
            Statistic::Minimum => a.min(b),
            Statistic::Mean | Statistic::Sum => a.add(b),
        }
    }

    /// Combines the leading columns of rows that lie `stride` bytes apart.
    #[inline(always)]
    fn columns<I: Integers>(&self, matrix: &[u8], stride: usize) -> [i32; MOST_LANES] {
        let mut total = I::read_narrow(self.input.narrow, matrix);
        for first in (stride..matrix.len()).step_by(stride) {
            total = self.combine(total, I::read_narrow(self.input.narrow, &matrix[first..]));
        }
        let mut totals = [0; MOST_LANES];
        total.write(&mut totals);
        totals
    }

    #[inline(always)]
    fn row<I: Integers>(&self, row: &[u8]) -> Option<i32> {
        let (narrow, vector) = (self.input.narrow, I::LANES * self.input.narrow.size());
        let (whole, rest) = row.split_at(row.len() / vector * vector);
        let lanes = self.columns::<I>(whole, vector).into_iter();
        let lanes = lanes.take(if whole.is_empty() { 0 } else { I::LANES });
        let terms = lanes.chain((0..rest.len() / narrow.size()).map(|at| narrow.get(rest, at)));
        match self.statistic {
            Statistic::Maximum => terms.max(),
            Statistic::Minimum => terms.min(),
            Statistic::Mean | Statistic::Sum => Some(terms.sum()),
        }
    }

    fn set(&self, output: &mut [u8], at: usize, total: i32) {
        let offset = i64::from(total) - self.extents.size as i64 * i64::from(self.input.zero_point);
        match self.statistic {
            Statistic::Maximum | Statistic::Minimum => self.store.narrow.set(output, at, total),
            Statistic::Mean | Statistic::Sum => {
                self.store.set(output, at, self.ratio.apply(offset))
            }
        }
    }

    #[inline(always)]
    fn matrix<I: Integers>(&self, matrix: &[u8], output: &mut [u8]) {
        let (inner, width) = (self.extents.inner, self.input.narrow.size());
        if inner == 1 {
            return self.set(output, 0, self.row::<I>(matrix).unwrap_or_default());
        }
        for first in (0..inner).step_by(I::LANES) {
            let totals = self.columns::<I>(&matrix[first * width..], inner * width);
            for (at, total) in (first..inner.min(first + I::LANES)).zip(totals) {
                self.set(output, at, total);
            }
        }
    }
}

impl Piecewise for Reduce {
    fn cuts(&self) -> Cuts {
        let Extents { outer, size, inner } = self.extents;
        let unit = inner * self.store.narrow.size();
        Cuts::new(outer * unit, unit, 8 * size)
    }

    fn compute(&self, context: &mut Context, start: usize, piece: &mut [u8]) {
        let (size, unit) = (self.extents.size, self.cuts().unit);
        let matrices = context.inputs[0][start * size..].chunks_exact(size * unit);
        dispatch!(context.instructions, V => for (matrix, output) in matrices.zip(piece.chunks_exact_mut(unit)) {
            self.matrix::<<V as Vector>::Integers>(matrix, output);
        });
    }
}

struct Normalize {
    softmax: Softmax,
    input: Coding,
    store: Store,
    rows: usize,
    width: usize,
}

/// A kernel that takes the softmax of `rows` of `width`, from the first of `codings` to the second.
pub fn softmax(
    beta: f32,
    rounding: Rounding,
    [rows, width]: [usize; 2],
    [input, output]: [Coding; 2],
) -> Option<Box<dyn Kernel>> {
    addressable(&[rows, width])?;
    let [least, greatest] = output.narrow.range().map(i64::from);
    Some(Box::new(Normalize {
        softmax: Softmax::new(
            input.narrow.size() == 2,
            input.scale,
            beta,
            rounding,
            least..=greatest,
        ),
        input,
        store: Store {
            zero_point: 0,
            ..output.store(UNBOUNDED)
        },
        rows,
        width,
    }))
}

impl Piecewise for Normalize {
    fn cuts(&self) -> Cuts {
        let row = self.width * self.store.narrow.size();
        Cuts {
            scratch: self.width * size_of::<i64>(),
            ..Cuts::new(self.rows * row, row, 512)
        }
    }

    fn compute(&self, context: &mut Context, start: usize, piece: &mut [u8]) {
        let (narrow, row) = (self.input.narrow, self.cuts().unit);
        let values = &mut cast_slice_mut::<_, i64>(context.scratch)[..self.width];
        let inputs = context.inputs[0]
            .chunks_exact(self.width * narrow.size())
            .skip(start / row);
        for (input, output) in inputs.zip(piece.chunks_exact_mut(row)) {
            for (at, value) in values.iter_mut().enumerate() {
                *value = narrow.get(input, at).into();
            }
            self.softmax.apply(values);
            for (at, &value) in values.iter().enumerate() {
                self.store.set(output, at, value);
            }
        }
    }
}
