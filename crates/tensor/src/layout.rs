//! Row-major layout: counting elements and moving them about.

use bytes::Bytes;

use crate::{DType, TensorError, limits};

/// How many elements a shape has, unless that is past the limits.
pub fn element_count(shape: &[usize]) -> Result<usize, TensorError> {
    // Empty axes are left out, so that no stride of an accepted shape overflows either.
    shape
        .iter()
        .try_fold(1_usize, |count, &size| count.checked_mul(size.max(1)))
        .filter(|&count| count <= limits::ELEMENTS && shape.len() <= limits::RANK)
        .map(|count| if shape.contains(&0) { 0 } else { count })
        .ok_or_else(|| TensorError::TooLarge(shape.to_vec()))
}

/// The memory that `count` elements take. One without a fixed width, such as a string, counts as its
/// handle.
pub fn footprint(dtype: DType, count: usize) -> usize {
    match dtype.bits() {
        0 => count.saturating_mul(size_of::<Bytes>()),
        _ => dtype.bytes_for(count),
    }
}

/// How many elements apart neighbours along each axis lie.
pub fn strides(shape: &[usize]) -> Vec<usize> {
    let mut strides = vec![1; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis];
    }
    strides
}

/// The shape whose axis `i` is axis `order[i]` of `shape`.
pub(crate) fn permuted_shape(shape: &[usize], order: &[usize]) -> Result<Vec<usize>, TensorError> {
    if order.len() == shape.len() && (0..shape.len()).all(|axis| order.contains(&axis)) {
        return Ok(order.iter().map(|&axis| shape[axis]).collect());
    }
    Err(TensorError::Axes {
        axes: order.to_vec(),
        shape: shape.to_vec(),
    })
}

/// The shape of `parts` joined along `axis`.
pub(crate) fn joined_shape(parts: &[&[usize]], axis: usize) -> Result<Vec<usize>, TensorError> {
    let mut shape = parts.first().copied().unwrap_or_default().to_vec();
    let fits = |part: &&[usize]| {
        part.len() == shape.len() && (0..part.len()).all(|i| i == axis || part[i] == shape[i])
    };
    if axis >= shape.len() || !parts.iter().all(fits) {
        let axes = vec![axis];
        return Err(TensorError::Axes { axes, shape });
    }
    shape[axis] = parts.iter().map(|part| part[axis]).sum();
    element_count(&shape)?;
    Ok(shape)
}

/// An axis of a permutation's result, and how far a step along it moves on each side.
#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    source: usize,
    target: usize,
}

/// The result's axes, without those of size 1, and with neighbours that move together merged.
fn merged_axes(shape: &[usize], order: &[usize]) -> Vec<Axis> {
    let strides = strides(shape);
    let mut axes: Vec<Axis> = Vec::new();
    let mut target = 1;
    for &axis in order.iter().rev().filter(|&&axis| shape[axis] != 1) {
        let (size, source) = (shape[axis], strides[axis]);
        match axes.last_mut() {
            Some(inner) if inner.source * inner.size == source => inner.size *= size,
            _ => axes.push(Axis {
                size,
                source,
                target,
            }),
        }
        target *= size;
    }
    axes
}

/// Fills `target` so that its axis `i` is axis `order[i]` of `source`.
pub(crate) fn permute<T: Copy>(source: &[T], shape: &[usize], order: &[usize], target: &mut [T]) {
    let mut outer = merged_axes(shape, order);
    if outer.len() < 2 || source.is_empty() {
        return target.copy_from_slice(source);
    }
    let columns = outer.remove(0);
    let rows = outer.iter().position(|axis| axis.source == 1);
    let rows = rows.map(|index| outer.remove(index));
    for mut block in 0..outer.iter().map(|axis| axis.size).product() {
        let (mut from, mut to) = (0, 0);
        for axis in &outer {
            from += block % axis.size * axis.source;
            to += block % axis.size * axis.target;
            block /= axis.size;
        }
        match rows {
            Some(rows) => transpose(&source[from..], rows, columns, &mut target[to..]),
            None => target[to..][..columns.size].copy_from_slice(&source[from..][..columns.size]),
        }
    }
}

/// Copies a matrix whose rows are contiguous in `target` and whose columns are in `source`.
///
/// Each tile passes through a buffer, so that both sides move whole cache lines. Weights have
/// strides that are powers of two, at which a tile's lines would evict each other.
fn transpose<T: Copy>(source: &[T], rows: Axis, columns: Axis, target: &mut [T]) {
    const TILE: usize = 16;
    let mut tile = [[source[0]; TILE]; TILE];
    for top in (0..rows.size).step_by(TILE) {
        let height = TILE.min(rows.size - top);
        for left in (0..columns.size).step_by(TILE) {
            let width = TILE.min(columns.size - left);
            for (column, line) in tile[..width].iter_mut().enumerate() {
                let cells = &source[(left + column) * columns.source + top..];
                match cells.first_chunk() {
                    Some(whole) => *line = *whole,
                    None => line[..height].copy_from_slice(&cells[..height]),
                }
            }
            for row in 0..height {
                let line: [T; TILE] = std::array::from_fn(|column| tile[column][row]);
                let cells = &mut target[(top + row) * rows.target + left..][..width];
                match cells.first_chunk_mut() {
                    Some(whole) => *whole = line,
                    None => cells.copy_from_slice(&line[..width]),
                }
            }
        }
    }
}

/// Cuts each part into `rounds` equal runs, and takes a run from each in turn.
pub(crate) fn interleave<T: Clone>(parts: &[&[T]], rounds: usize) -> Vec<T> {
    let mut joined = Vec::with_capacity(parts.iter().map(|part| part.len()).sum());
    for round in 0..rounds {
        for part in parts {
            let run = part.len() / rounds;
            joined.extend_from_slice(&part[round * run..][..run]);
        }
    }
    joined
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn shape_and_order() -> impl Strategy<Value = (Vec<usize>, Vec<usize>)> {
        let size = prop_oneof![4 => 0..4_usize, 1 => 15..19_usize];
        prop::collection::vec(size, 0..5).prop_flat_map(|shape| {
            let order = Just((0..shape.len()).collect::<Vec<_>>()).prop_shuffle();
            (Just(shape), order)
        })
    }

    proptest! {
        #[test]
        fn permuting_follows_the_index_formula((shape, order) in shape_and_order()) {
            let source: Vec<usize> = (0..shape.iter().product()).collect();
            let mut target = vec![0; source.len()];
            permute(&source, &shape, &order, &mut target);
            let result = permuted_shape(&shape, &order).unwrap();
            let (before, after) = (strides(&shape), strides(&result));
            for (index, &found) in target.iter().enumerate() {
                let along = |i: usize| index / after[i] % result[i] * before[order[i]];
                prop_assert_eq!(found, (0..shape.len()).map(along).sum::<usize>());
            }
        }
    }

    #[test]
    fn an_empty_axis_does_not_hide_a_huge_one() {
        assert_eq!(element_count(&[0, 5]), Ok(0));
        assert!(element_count(&[0, 1 << 40, 1 << 40]).is_err());
    }
}
