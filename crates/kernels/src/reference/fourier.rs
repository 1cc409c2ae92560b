//! The discrete Fourier transform.

use std::f64::consts::TAU;

use litesmith_tensor::Complex64;

use crate::error::{fits, require};
use crate::view::{rows_mut, zeros};
use crate::{Result, View, ViewMut};

/// The `count` roots of unity, clockwise.
fn roots(count: usize) -> Vec<Complex64> {
    let root = |k| Complex64::cis(-TAU * k as f64 / count as f64);
    (0..count).map(root).collect()
}

/// Transforms the `spectrum.len()` elements of `signal` that lie `stride` apart, halving the
/// problem while its length is even.
fn transform(signal: &[Complex64], stride: usize, roots: &[Complex64], spectrum: &mut [Complex64]) {
    let count = spectrum.len();
    let root = |k: usize| roots[k % count * (roots.len() / count)];
    if count % 2 == 1 {
        for (k, bin) in spectrum.iter_mut().enumerate() {
            *bin = (0..count).map(|n| signal[n * stride] * root(k * n)).sum();
        }
        return;
    }
    let (even, odd) = spectrum.split_at_mut(count / 2);
    transform(signal, 2 * stride, roots, even);
    transform(&signal[stride..], 2 * stride, roots, odd);
    for (k, (even, odd)) in even.iter_mut().zip(odd).enumerate() {
        let turned = *odd * root(k);
        (*even, *odd) = (*even + turned, *even - turned);
    }
}

/// The non-negative horizontal frequencies of each real matrix, once it is cropped or padded with
/// zeros to `[height, width]`.
pub fn real_2d(input: View, [height, width]: [usize; 2], output: &mut ViewMut) -> Result {
    require(
        height > 0 && width > 0,
        "a transform's lengths must be positive",
    )?;
    let short = |length: usize| length >> length.trailing_zeros() < 1 << 12;
    require(
        short(height) && short(width),
        "the odd factor of a transform's length must be under 4096",
    )?;
    let bins = width / 2 + 1;
    let [batch @ .., rows, columns] = input.shape else {
        return fits(false);
    };
    fits(output.shape == [batch, &[height, bins]].concat())?;
    let values = input.widened::<f64>()?;
    output.compute(|results: &mut [Complex64]| {
        let (mut signal, mut across) = (zeros(&[width])?, zeros(&[width])?);
        let mut down = zeros(&[height])?;
        let (row_roots, column_roots) = (roots(width), roots(height));
        for (matrix, results) in rows_mut(results, height * bins).enumerate() {
            for (row, results) in rows_mut(results, bins).take(*rows).enumerate() {
                let row = &values[(matrix * rows + row) * columns..][..*columns];
                std::iter::zip(&mut signal, row).for_each(|(to, x)| *to = Complex64::from(x));
                transform(&signal, 1, &row_roots, &mut across);
                results.copy_from_slice(&across[..bins]);
            }
            for column in 0..bins {
                transform(&results[column..], bins, &column_roots, &mut down);
                let cells = results[column..].iter_mut().step_by(bins);
                cells.zip(&down).for_each(|(to, &bin)| *to = bin);
            }
        }
        Ok(())
    })
}
