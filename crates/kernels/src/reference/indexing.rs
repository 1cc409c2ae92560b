//! Reading and writing at positions that data names.

use super::movement::broadcast;
use super::reduction::{Reduction, reduce_rows};
use crate::error::{fits, position};
use crate::view::rows_mut;
use crate::{Result, View, ViewMut};

/// The slices of `input` along `axis` that `indices` name. The two share their first `batch_axes`.
pub fn gather(
    input: View,
    indices: View,
    axis: usize,
    batch_axes: usize,
    output: &mut ViewMut,
) -> Result {
    input.expect(output.dtype)?;
    let [batches, outer, _] = input.around(batch_axes..axis)?;
    let [_, size, inner] = input.around(axis..axis + 1)?;
    let [_, index_batches, picks] = indices.around(0..batch_axes)?;
    let expected = (batches * outer * inner).checked_mul(picks);
    fits(batches == index_batches && expected == Some(output.len()))?;
    let (indices, run) = (indices.widened::<i64>()?, inner * input.width()?);
    for (row, target) in rows_mut(output.bytes, run).enumerate() {
        let (block, pick) = (row / picks, row % picks);
        let index = position(indices[block / outer * picks + pick], size)?;
        target.copy_from_slice(&input.bytes[(block * size + index) * run..][..run]);
    }
    Ok(())
}

/// Which slice of an array each row of `indices` names, and how many elements a slice has.
fn slices(indices: View, array: View) -> Result<(Vec<usize>, usize)> {
    let (rank, depth) = (indices.shape.len(), indices.depth());
    let [_, _, inner] = array.around(0..depth)?;
    let [_, count, _] = indices.around(0..rank.saturating_sub(1))?;
    let indices = indices.widened::<i64>()?;
    let mut slices = crate::view::zeros(&[count])?;
    for (slice, coordinates) in slices.iter_mut().zip(crate::view::rows(&indices, depth)) {
        for (&index, &size) in coordinates.iter().zip(array.shape) {
            *slice = *slice * size + position(index, size)?;
        }
    }
    Ok((slices, inner))
}

/// The slices of `input` whose leading coordinates are the rows of `indices`.
pub fn gather_nd(input: View, indices: View, output: &mut ViewMut) -> Result {
    input.expect(output.dtype)?;
    let (slices, inner) = slices(indices, input)?;
    fits(slices.len().checked_mul(inner) == Some(output.len()))?;
    let run = inner * input.width()?;
    for (target, slice) in rows_mut(output.bytes, run).zip(slices) {
        target.copy_from_slice(&input.bytes[slice * run..][..run]);
    }
    Ok(())
}

/// Zeros, with each slice of `updates` added where its row of `indices` says.
pub fn scatter_nd(indices: View, updates: View, output: &mut ViewMut) -> Result {
    let (slices, inner) = slices(indices, output.view())?;
    let targets: Vec<_> = slices.into_iter().map(Some).collect();
    reduce_rows(Reduction::Sum, updates, &targets, inner, output)
}

/// `filler`, but for `values` (one for each, or one for all) at the rows of `indices`.
pub fn sparse_to_dense(indices: View, values: View, filler: View, output: &mut ViewMut) -> Result {
    values.expect(output.dtype)?;
    let column = [indices.len(), 1];
    let indices = match indices.shape.len() {
        0 | 1 => indices.reshaped(&column)?,
        _ => indices,
    };
    let ((cells, inner), width) = (slices(indices, output.view())?, values.width()?);
    fits(inner == 1 && (values.len() == 1 || values.len() == cells.len()))?;
    broadcast(filler.reshaped(&[])?, output)?;
    for (cell, value) in cells.iter().zip(values.bytes.chunks_exact(width).cycle()) {
        output.bytes[cell * width..][..width].copy_from_slice(value);
    }
    Ok(())
}

/// `on` where the position along `axis` is the index, and `off` elsewhere.
pub fn one_hot(indices: View, on: View, off: View, axis: usize, output: &mut ViewMut) -> Result {
    on.expect(output.dtype)?;
    let ([outer, depth, inner], width) = (output.view().around(axis..axis + 1)?, on.width()?);
    fits(on.len() == 1 && indices.len() == outer * inner)?;
    broadcast(off.reshaped(&[])?, output)?;
    for (at, &index) in indices.widened::<i64>()?.iter().enumerate() {
        if let Ok(index) = position(index, depth) {
            let cell = (at / inner * depth + index) * inner + at % inner;
            output.bytes[cell * width..][..width].copy_from_slice(on.bytes);
        }
    }
    Ok(())
}
