//! Statistics of rows and columns: reductions, softmax and layer normalization.

use super::vector::{MOST_LANES, Vector, for_vectors};
use super::{Kernel, Piecewise, functions};

/// How many terms are summed before they join the total, which keeps rounding errors small.
const BLOCK: usize = 64;

/// What elements are reduced to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Statistic {
    Maximum,
    Mean,
    Sum,
}

impl Statistic {
    #[inline(always)]
    fn empty(self) -> f32 {
        if self == Self::Maximum {
            f32::NEG_INFINITY
        } else {
            0.0
        }
    }

    #[inline(always)]
    fn combine<V: Vector>(self, a: V, b: V) -> V {
        if self == Self::Maximum {
            a.maximum(b)
        } else {
            a.add(b)
        }
    }

    #[inline(always)]
    fn of_row<V: Vector>(self, row: &[f32]) -> f32 {
        let (whole, rest) = row.split_at(row.len() / V::LANES * V::LANES);
        let mut last = [self.empty(); MOST_LANES];
        V::read(rest).write(&mut last[..rest.len()]);
        let mut total = V::read(&last);
        for block in whole.chunks(BLOCK * V::LANES) {
            let mut part = V::splat(self.empty());
            for values in block.chunks_exact(V::LANES) {
                part = self.combine(part, V::read(values));
            }
            total = self.combine(total, part);
        }
        match self {
            Self::Maximum => total.fold(|a, b| if a > b || a.is_nan() { a } else { b }),
            Self::Mean => total.fold(|a, b| a + b) / row.len() as f32,
            Self::Sum => total.fold(|a, b| a + b),
        }
    }

    /// Sets `output` from the leading columns of a matrix whose rows lie `stride` apart.
    #[inline(always)]
    fn of_columns<V: Vector>(self, matrix: &[f32], stride: usize, output: &mut [f32]) {
        output.fill(self.empty());
        for block in matrix.chunks(BLOCK * stride) {
            for (at, totals) in output.chunks_mut(V::LANES).enumerate() {
                let mut part = V::splat(self.empty());
                for row in block.chunks(stride) {
                    part = self.combine(part, V::read(&row[at * V::LANES..]));
                }
                self.combine(V::read(totals), part).write(totals);
            }
        }
        if self == Self::Mean {
            let count = matrix.len().div_ceil(stride) as f32;
            output.iter_mut().for_each(|total| *total /= count);
        }
    }
}

struct Reduce {
    statistic: Statistic,
    size: usize,
    inner: usize,
}

/// A kernel that reduces the middle axis of `[…, size, inner]`.
pub fn reduce(statistic: Statistic, size: usize, inner: usize) -> Option<Box<dyn Kernel>> {
    let kernel = Reduce {
        statistic,
        size,
        inner,
    };
    (size > 0 && inner > 0).then(|| Box::new(kernel) as _)
}

impl Piecewise for Reduce {
    fn unit(&self) -> usize {
        if self.inner.is_multiple_of(MOST_LANES) {
            MOST_LANES
        } else {
            self.inner
        }
    }

    fn cost(&self) -> usize {
        self.size
    }

    #[inline(always)]
    fn compute<V: Vector>(&self, inputs: &[&[f32]], start: usize, mut output: &mut [f32]) {
        let area = self.size * self.inner;
        let mut skipped = start % self.inner;
        for matrix in inputs[0][start / self.inner * area..].chunks_exact(area) {
            let width = output.len().min(self.inner - skipped);
            match output.split_off_mut(..width) {
                None | Some([]) => break,
                Some([total]) if self.inner == 1 => *total = self.statistic.of_row::<V>(matrix),
                Some(totals) => {
                    self.statistic
                        .of_columns::<V>(&matrix[skipped..], self.inner, totals)
                }
            }
            skipped = 0;
        }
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
    width: usize,
}

/// A kernel that rescales rows of `width`.
pub fn normalize(how: Normalization, width: usize) -> Option<Box<dyn Kernel>> {
    let ordered = !matches!(how, Normalization::Softmax(..=0.0));
    (ordered && width > 0).then(|| Box::new(Normalize { how, width }) as _)
}

impl Piecewise for Normalize {
    fn unit(&self) -> usize {
        self.width
    }

    fn cost(&self) -> usize {
        4
    }

    #[inline(always)]
    fn compute<V: Vector>(&self, inputs: &[&[f32]], start: usize, output: &mut [f32]) {
        let rows = inputs[0][start..].chunks_exact(self.width);
        for (input, output) in rows.zip(output.chunks_exact_mut(self.width)) {
            match self.how {
                Normalization::Softmax(beta) => softmax::<V>(input, beta, output),
                Normalization::Layer(epsilon) => layer_norm::<V>(input, epsilon, output),
            }
        }
    }
}

#[inline(always)]
fn softmax<V: Vector>(input: &[f32], beta: f32, output: &mut [f32]) {
    let greatest = Statistic::Maximum.of_row::<V>(input);
    for_vectors!(output, x in input => functions::decay(x.offset(-greatest).scale(beta)));
    let factor = Statistic::Sum.of_row::<V>(output).recip();
    output.iter_mut().for_each(|x| *x *= factor);
}

#[inline(always)]
fn layer_norm<V: Vector>(input: &[f32], epsilon: f32, output: &mut [f32]) {
    let mean = Statistic::Mean.of_row::<V>(input);
    output
        .iter_mut()
        .zip(input)
        .for_each(|(to, x)| *to = (x - mean) * (x - mean));
    let factor = (Statistic::Mean.of_row::<V>(output) + epsilon)
        .sqrt()
        .recip();
    output
        .iter_mut()
        .zip(input)
        .for_each(|(to, x)| *to = (x - mean) * factor);
}
