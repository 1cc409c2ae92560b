//! Finding elements: the greatest, the distinct, the true, and the bucket of each.

use std::collections::HashMap;

use litesmith_tensor::{Complex64, strides};

use crate::error::{fits, require};
use crate::view::{rows, rows_mut};
use crate::{KernelError, Result, View, ViewMut};

/// Integers in the order of the elements. Both zeros are equal, and a NaN lies below all else.
fn keys(input: View) -> Result<Vec<i128>> {
    if input.dtype.is_complex() {
        return Err(KernelError::Type(input.dtype));
    }
    if !input.dtype.is_float() {
        return Ok(input.widened()?.into_owned());
    }
    let key = |x: &f64| match i128::from(x.abs().to_bits()) {
        _ if x.is_nan() => NAN,
        magnitude if *x < 0.0 => -magnitude,
        magnitude => magnitude,
    };
    Ok(input.widened()?.iter().map(key).collect())
}

const NAN: i128 = i128::MIN;

/// One end of an order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extreme {
    /// The least.
    Least,
    /// The greatest.
    Greatest,
}

/// The first position along `axis` of the extreme element. NaNs are passed over.
pub fn arg_extreme(extreme: Extreme, input: View, axis: usize, output: &mut ViewMut) -> Result {
    let [outer, size, inner] = input.around(axis..axis + 1)?;
    fits(output.len() == outer * inner)?;
    let keys = keys(input)?;
    output.compute(|results: &mut [i64]| {
        for (at, result) in results.iter_mut().enumerate() {
            let start = at / inner * size * inner + at % inner;
            let best = (0..size).min_by_key(|index| match keys[start + index * inner] {
                NAN => i128::MAX,
                key if extreme == Extreme::Greatest => -key,
                key => key,
            });
            *result = best.ok_or(KernelError::Requirement("the axis must not be empty"))? as i64;
        }
        Ok(())
    })
}

/// The greatest elements along the last axis, in order, and their positions. Of equal elements
/// the first comes first.
pub fn top_k(input: View, values: &mut ViewMut, indices: &mut ViewMut) -> Result {
    input.expect(values.dtype)?;
    let (depth, count, width) = (input.depth(), values.view().depth(), input.width()?);
    require(
        count <= depth,
        "k must not exceed the size of the last axis",
    )?;
    fits(values.shape == indices.shape && values.len() == input.len() / depth.max(1) * count)?;
    let keys = keys(input)?;
    let mut chosen = values.bytes.chunks_exact_mut(width);
    indices.compute(|indices: &mut [i64]| {
        for (row, (keys, indices)) in rows(&keys, depth).zip(rows_mut(indices, count)).enumerate() {
            let mut order: Vec<_> = (0..depth).collect();
            order.sort_by_key(|&index| std::cmp::Reverse(keys[index]));
            for ((to, index), value) in indices.iter_mut().zip(order).zip(&mut chosen) {
                *to = index as i64;
                value.copy_from_slice(&input.bytes[(row * depth + index) * width..][..width]);
            }
        }
        Ok(())
    })
}

/// Returns where each distinct element first occurs, and sets `indices` to the number of each
/// element in that list. No NaN equals another.
pub fn unique(input: View, indices: &mut ViewMut) -> Result<Vec<i64>> {
    let (mut firsts, mut numbers) = (Vec::new(), HashMap::new());
    let number = |(at, key): (usize, i128)| {
        let next = firsts.len() as i64;
        let number = match key {
            NAN => next,
            key => *numbers.entry(key).or_insert(next),
        };
        firsts.extend((number == next).then_some(at as i64));
        number
    };
    indices.store(
        &keys(input)?
            .into_iter()
            .enumerate()
            .map(number)
            .collect::<Vec<_>>(),
    )?;
    Ok(firsts)
}

/// The row-major positions of the elements that are not zero.
pub fn nonzero(input: View) -> Result<Vec<usize>> {
    let values = input.widened::<Complex64>()?;
    Ok((0..values.len())
        .filter(|&at| values[at] != Complex64::ZERO)
        .collect())
}

/// A row of coordinates for each row-major position in `shape`.
pub fn coordinates(positions: &[usize], shape: &[usize], output: &mut ViewMut) -> Result {
    fits(output.shape == [positions.len(), shape.len()])?;
    let strides = strides(shape);
    output.compute(|results: &mut [i64]| {
        for (row, position) in rows_mut(results, shape.len()).zip(positions) {
            for (axis, coordinate) in row.iter_mut().enumerate() {
                *coordinate = (position / strides[axis] % shape[axis]) as i64;
            }
        }
        Ok(())
    })
}

/// How many of the sorted `boundaries` each element has reached.
pub fn bucketize(input: View, boundaries: &[f32], output: &mut ViewMut) -> Result {
    require(boundaries.is_sorted(), "the boundaries must be sorted")?;
    let bucket = |&x: &f64| boundaries.partition_point(|&edge| x >= edge.into() || x.is_nan());
    let values = input.widened::<f64>()?;
    output.store(&values.iter().map(|x| bucket(x) as i64).collect::<Vec<_>>())
}
