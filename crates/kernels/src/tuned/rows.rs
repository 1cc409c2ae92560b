//! Statistics of rows and columns of floats: reductions, softmax and layer normalization.

use bytemuck::{cast_slice, cast_slice_mut};

use super::vector::{MOST_LANES, Vector, dispatch, for_vectors, unroll};
use super::{Context, Cuts, Kernel, Piecewise, addressable, functions};

/// How many terms are summed before they join the total, which keeps rounding errors small.
const BLOCK: usize = 64;

/// What elements are reduced to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Statistic {
    Maximum,
    Mean,
    Minimum,
    Sum,
}

impl Statistic {
    #[inline(always)]
    fn empty(self) -> f32 {
        match self {
            Self::Maximum => f32::NEG_INFINITY,
            Self::Minimum => f32::INFINITY,
            Self::Mean | Self::Sum => 0.0,
        }
    }

    #[inline(always)]
    fn combine<V: Vector>(self, a: V, b: V) -> V {
        match self {
            Self::Maximum => a.maximum(b),
            Self::Minimum => a.min(b).or_nan(a),
            Self::Mean | Self::Sum => a.add(b),
        }
    }

    #[inline(always)]
    fn of_row<V: Vector>(self, row: &[f32]) -> f32 {
        const NUMBERS: [f32; MOST_LANES] = [
            0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.,
        ];
        let (whole, rest) = row.split_at(row.len() / V::LANES * V::LANES);
        let empty = V::splat(self.empty());
        let mut total =
            V::read(&NUMBERS).if_less(V::splat(rest.len() as f32), V::read(rest), empty);
        for block in whole.chunks(BLOCK * V::LANES) {
            let mut part = empty;
            for values in block.chunks_exact(V::LANES) {
                part = self.combine(part, V::read(values));
            }
            total = self.combine(total, part);
        }
        for _ in 0..V::LANES.ilog2() {
            let [low, high] = total.zip(total);
            total = self.combine(low, high);
        }
        match self {
            Self::Mean => total.first() / row.len() as f32,
            _ => total.first(),
        }
    }

    /// Sets `output` from the leading columns of a matrix whose rows lie `stride` apart.
    #[inline(always)]
    fn of_columns<V: Vector>(self, matrix: &[f32], stride: usize, output: &mut [f32]) {
        const WIDE: usize = 4;
        output.fill(self.empty());
        let wide = output.len() / (WIDE * V::LANES) * WIDE * V::LANES;
        for block in matrix.chunks(BLOCK * stride) {
            for first in (0..wide).step_by(WIDE * V::LANES) {
                let totals = &mut output[first..][..WIDE * V::LANES];
                self.gather::<V, WIDE>(&block[first..], stride, totals);
            }
            for (at, totals) in output[wide..].chunks_mut(V::LANES).enumerate() {
                self.gather::<V, 1>(&block[wide + at * V::LANES..], stride, totals);
            }
        }
        if self == Self::Mean {
            let count = matrix.len().div_ceil(stride) as f32;
            output.iter_mut().for_each(|total| *total /= count);
        }
    }

    /// Combines the leading columns of `block` into `totals`, which reach into `COUNT` vectors.
    #[inline(always)]
    fn gather<V: Vector, const COUNT: usize>(
        self,
        block: &[f32],
        stride: usize,
        totals: &mut [f32],
    ) {
        let mut parts = [V::splat(self.empty()); COUNT];
        for row in block.chunks(stride) {
            let row = &row[..totals.len()];
            unroll!(at < COUNT => parts[at] = self.combine(parts[at], V::read(&row[at * V::LANES..])));
        }
        unroll!(at < COUNT => {
            let totals = &mut totals[at * V::LANES..];
            self.combine(V::read(totals), parts[at]).write(totals);
        });
    }
}

/// An array of `[outer, size, inner]`, whose middle axis is reduced.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct Extents {
    pub outer: usize,
    pub size: usize,
    pub inner: usize,
}

struct Reduce {
    statistic: Statistic,
    extents: Extents,
}

/// A kernel that reduces the middle axis.
pub fn reduce(statistic: Statistic, extents: Extents) -> Option<Box<dyn Kernel>> {
    addressable(&[extents.outer, extents.size, extents.inner])?;
    Some(Box::new(Reduce { statistic, extents }))
}

impl Reduce {
    #[inline(always)]
    fn reduce<V: Vector>(
        &self,
        statistic: Statistic,
        input: &[f32],
        first: usize,
        mut output: &mut [f32],
    ) {
        let Extents { size, inner, .. } = self.extents;
        let mut skipped = first % inner;
        for matrix in input[first / inner * size * inner..].chunks_exact(size * inner) {
            let width = output.len().min(inner - skipped);
            match output.split_off_mut(..width) {
                None | Some([]) => break,
                Some([total]) if inner == 1 => *total = statistic.of_row::<V>(matrix),
                Some(totals) => statistic.of_columns::<V>(&matrix[skipped..], inner, totals),
            }
            skipped = 0;
        }
    }
}

impl Piecewise for Reduce {
    fn cuts(&self) -> Cuts {
        let Extents { outer, size, inner } = self.extents;
        // Narrow columns of a long matrix would be read a cache line at a time.
        let unit = match outer {
            1 => MOST_LANES * inner.div_ceil(2 * MOST_LANES).min(8),
            _ => inner,
        };
        Cuts::new(
            outer * inner * size_of::<f32>(),
            unit * size_of::<f32>(),
            2 * size,
        )
    }

    fn compute(&self, context: &mut Context, start: usize, piece: &mut [u8]) {
        let (input, output) = (cast_slice(context.inputs[0]), cast_slice_mut(piece));
        let first = start / size_of::<f32>();
        dispatch!(context.instructions, V => match self.statistic {
            // The commonest gets loops that do not ask which it is.
            Statistic::Mean => self.reduce::<V>(Statistic::Mean, input, first, output),
            other => self.reduce::<V>(other, input, first, output),
        });
    }
}

/// How each row is rescaled.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Normalization {
    /// `exp(beta x) / Σ exp(beta x)`, for this positive `beta`.
    Softmax(f32),
    /// `(x - mean) / √(variance + epsilon)`, for this `epsilon`.
    Layer(f32),
}

struct Normalize {
    how: Normalization,
    rows: usize,
    width: usize,
}

/// A kernel that rescales `rows` of `width`.
pub fn normalize(how: Normalization, rows: usize, width: usize) -> Option<Box<dyn Kernel>> {
    addressable(&[rows, width])?;
    let ordered = !matches!(how, Normalization::Softmax(..=0.0));
    ordered.then(|| Box::new(Normalize { how, rows, width }) as _)
}

impl Piecewise for Normalize {
    fn cuts(&self) -> Cuts {
        let row = self.width * size_of::<f32>();
        Cuts::new(self.rows * row, row, 12)
    }

    fn compute(&self, context: &mut Context, start: usize, piece: &mut [u8]) {
        let rows = cast_slice(&context.inputs[0][start..]).chunks_exact(self.width);
        let rows = rows.zip(cast_slice_mut(piece).chunks_exact_mut(self.width));
        dispatch!(context.instructions, V => for (input, output) in rows {
            match self.how {
                Normalization::Softmax(beta) => softmax::<V>(input, beta, output),
                Normalization::Layer(epsilon) => layer_norm::<V>(input, epsilon, output),
            }
        });
    }
}

#[inline(always)]
fn softmax<V: Vector>(input: &[f32], beta: f32, output: &mut [f32]) {
    let greatest = Statistic::Maximum.of_row::<V>(input);
    for_vectors!(output, x in input => |_| functions::decay(x.offset(-greatest).scale(beta)));
    let factor = Statistic::Sum.of_row::<V>(output).recip();
    for_vectors!(output => |x| x.scale(factor));
}

#[inline(always)]
fn layer_norm<V: Vector>(input: &[f32], epsilon: f32, output: &mut [f32]) {
    let mean = V::splat(Statistic::Mean.of_row::<V>(input));
    for_vectors!(output, x in input => |_| x.sub(mean).mul(x.sub(mean)));
    let variance = Statistic::Mean.of_row::<V>(output);
    let factor = (variance + epsilon).sqrt().recip();
    for_vectors!(output, x in input => |_| x.sub(mean).scale(factor));
}
