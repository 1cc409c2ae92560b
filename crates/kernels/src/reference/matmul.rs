//! Matrix products.

use std::borrow::Cow;

use crate::error::fits;
use crate::number::{Ring, with_ring};
use crate::view::{rows, rows_mut, zeros};
use crate::walk::{Layout, walk};
use crate::{Result, View, ViewMut};

/// How many rows of the left matrix share one pass over the right.
pub(crate) const BLOCK: usize = 16;

/// The sum of products, in several independent lanes so that the additions overlap.
pub(crate) fn dot<R: Ring>(left: &[R], right: &[R]) -> R {
    const LANES: usize = 16;
    let mut sums = [R::default(); LANES];
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks(), right.as_chunks());
    for (a, b) in std::iter::zip::<&[[R; LANES]], &[[R; LANES]]>(left, right) {
        sums = std::array::from_fn(|lane| sums[lane].plus(a[lane].times(b[lane])));
    }
    let rest = left_rest.iter().zip(right_rest).map(|(&a, &b)| a.times(b));
    sums.into_iter().chain(rest).fold(R::default(), R::plus)
}

/// Adds `left[i] · right[j]` to `results[i * stride + j]`, for rows of `depth` values.
pub(crate) fn accumulate<R: Ring>(
    left: &[R],
    right: &[R],
    depth: usize,
    results: &mut [R],
    stride: usize,
) {
    for (block, left) in left.chunks(BLOCK * depth.max(1)).enumerate() {
        for (j, right) in rows(right, depth).enumerate() {
            for (i, left) in rows(left, depth).enumerate() {
                let result = &mut results[(block * BLOCK + i) * stride + j];
                *result = result.plus(dot(left, right));
            }
        }
    }
}

/// The values of an optional bias for `channels`.
pub(crate) fn bias_values<R: Ring>(bias: Option<View>, channels: usize) -> Result<Cow<[R]>> {
    let values = bias.map_or_else(|| zeros(&[channels]).map(Cow::from), |bias| bias.widened())?;
    fits(values.len() == channels)?;
    Ok(values)
}

/// Sets every row of `results` to `bias`.
pub(crate) fn start_from<R: Ring>(
    bias: Option<View>,
    channels: usize,
    results: &mut [R],
) -> Result {
    let bias = bias_values(bias, channels)?;
    rows_mut(results, channels).for_each(|row| row.copy_from_slice(&bias));
    Ok(())
}

/// `input · weightsᵀ + bias`, where `input` is read as rows as long as those of `weights`.
pub fn fully_connected(
    input: View,
    weights: View,
    bias: Option<View>,
    output: &mut ViewMut,
) -> Result {
    let [units, depth] = weights.sizes()?;
    let batch = output.len() / units.max(1);
    fits(
        units == 0
            || batch * units == output.len() && batch.checked_mul(depth) == Some(input.len()),
    )?;
    with_ring!(output.dtype, R => output.compute(|results: &mut [R]| {
        start_from(bias, units, results)?;
        accumulate(&input.widened()?, &weights.widened()?, depth, results, units);
        Ok(())
    }))
}

/// The sizes in a product of batches of matrices, `[…, rows, depth] · […, columns, depth]ᵀ`.
pub(crate) struct Batches {
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    /// Which left and right matrix each result multiplies.
    pub pairs: Vec<[usize; 2]>,
}

impl Batches {
    pub fn new(left: &[usize], right: &[usize], output: &[usize]) -> Result<Self> {
        let ([left @ .., m, k], [right @ .., n, depth], [batch @ .., rows, columns]) =
            (left, right, output)
        else {
            return Err(crate::KernelError::Shapes);
        };
        fits([m, n, k] == [rows, columns, depth])?;
        let layouts = [
            &Layout::broadcast(left, batch)?,
            &Layout::broadcast(right, batch)?,
        ];
        let mut pairs = Vec::new();
        if !output.contains(&0) {
            walk(batch, layouts, &mut |run| pairs.extend(run.positions()));
        }
        Ok(Self {
            rows: *rows,
            columns: *columns,
            depth: *depth,
            pairs,
        })
    }
}

/// `left · rightᵀ` for each pair of matrices, with the leading axes broadcast.
pub fn batch_matmul(left: View, right: View, output: &mut ViewMut) -> Result {
    let batches = Batches::new(left.shape, right.shape, output.shape)?;
    let (columns, depth) = (batches.columns, batches.depth);
    let (left_size, right_size) = (batches.rows * depth, columns * depth);
    with_ring!(output.dtype, R => output.compute(|results: &mut [R]| {
        let (left, right) = (left.widened()?, right.widened()?);
        for (results, [a, b]) in rows_mut(results, batches.rows * columns).zip(&batches.pairs) {
            let left = &left[a * left_size..][..left_size];
            let right = &right[b * right_size..][..right_size];
            accumulate(left, right, depth, results, columns);
        }
        Ok(())
    }))
}
