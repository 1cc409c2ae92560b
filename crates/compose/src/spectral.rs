//! Singular values and eigenvalues of batches of small real matrices, by Jacobi's rotations.

use litesmith_ir::ops::TopK;
use litesmith_ir::{Builder, Result, Value};

use crate::iteration::iterate;
use crate::linear_algebra::{Layout, qr};

/// How often each pair of columns is rotated. The error is squared each time, once it is small.
const SWEEPS: f64 = 12.0;

/// Matrices as `left @ diag(values) @ transpose(right)`.
#[derive(Debug, Clone, Copy)]
pub struct Singular {
    /// The singular values, largest first.
    pub values: Value,
    /// Square orthogonal matrices, whose first columns belong to the values.
    pub left: Value,
    /// The same for the other side.
    pub right: Value,
}

/// Rotates pairs of columns until all are orthogonal. Gives the columns' lengths in descending
/// order, and the product of the rotations.
fn orthogonalized(b: &Builder, matrices: Value) -> Result<[Value; 2]> {
    let (batch, [_, width]) = b.split_dims(matrices)?;
    let (down, across, dtype) = (batch.len(), batch.len() + 1, b.dtype(matrices));
    let identities = Layout::of(b, b.swap_axes(matrices, down, across)?)?.identities(dtype)?;
    let (count, own) = (
        b.dim_value(&width, &[matrices])?,
        b.iota(&width, &[matrices])?,
    );
    let dot = |x, y| b.sum(b.mul(x, y)?, &[down], true);
    let [columns, rotations] = iterate(
        b,
        b.mul(count, SWEEPS)?,
        [matrices, identities],
        &|step, state @ [columns, _]| {
            // Columns pair up by the sum of their numbers, so each step rotates all at once.
            let partners = b.floor_mod(b.sub(step, own)?, count)?;
            let swapped = |x| b.gather(x, partners, across);
            let norms = dot(columns, columns)?;
            let gap = b.sub(swapped(norms)?, norms)?;
            let order = b.cast(b.sub(partners, own)?, dtype)?;
            let side = b.sign(b.select(b.equal(gap, 0.0)?, order, gap)?)?;
            let overlap = b.mul(b.mul(dot(columns, swapped(columns)?)?, side)?, 2.0)?;
            let angle = b.mul(b.atan2(overlap, b.abs(gap)?)?, 0.5)?;
            let (cos, sin) = (b.cos(angle)?, b.sin(angle)?);
            let rotated = |x| b.sub(b.mul(x, cos)?, b.mul(swapped(x)?, sin)?);
            Ok([rotated(state[0])?, rotated(state[1])?])
        },
    )?;
    // Rounding stretches a column and its rotation alike.
    let stretch = b.sqrt(dot(rotations, rotations)?)?;
    let lengths = b.squeeze(b.div(b.sqrt(dot(columns, columns)?)?, stretch)?, &[down])?;
    let sorted = b.multi(TopK, [lengths, count])?;
    let rows = b.swap_axes(b.div(rotations, stretch)?, down, across)?;
    Ok([
        sorted[0],
        b.swap_axes(b.gather_paired(rows, sorted[1], down)?, down, across)?,
    ])
}

/// The matrices over their largest magnitudes, so that no square overflows, and those magnitudes.
fn normalized(b: &Builder, matrices: Value) -> Result<[Value; 2]> {
    let down = b.split_dims::<2>(matrices)?.0.len();
    let size = b.maximum(
        b.reduce_max(b.abs(matrices)?, &[down, down + 1], true)?,
        1e-30,
    )?;
    Ok([b.div(matrices, size)?, b.squeeze(size, &[down])?])
}

/// The singular value decomposition.
pub fn singular(b: &Builder, matrices: Value) -> Result<Singular> {
    let (batch, [height, width]) = b.split_dims(matrices)?;
    let (down, across, count) = (batch.len(), batch.len() + 1, height.minimum(&width));
    let [matrices, size] = normalized(b, matrices)?;
    let [lengths, right] = orthogonalized(b, matrices)?;
    // Reflections give unit vectors even for values that vanish, and complete the basis.
    let [left, upper] = qr(b, b.matmul(matrices, right)?)?;
    let layout = Layout::of(b, upper)?;
    let is_flipped = b.and(b.equal(layout.rows, layout.columns)?, b.less(upper, 0.0)?)?;
    let is_flipped = b.expand_dims(b.reduce_any(is_flipped, &[across], false)?, &[down])?;
    Ok(Singular {
        values: b.mul(b.slice(lengths, down, 0, count)?, size)?,
        left: b.select(is_flipped, b.neg(left)?, left)?,
        right,
    })
}

/// The ascending eigenvalues of the symmetric matrices with these lower triangles, and their
/// eigenvectors as columns.
pub fn symmetric_eigen(b: &Builder, matrices: Value) -> Result<[Value; 2]> {
    let layout = Layout::of_square(b, matrices)?;
    let (down, dtype) = (layout.down(), b.dtype(matrices));
    let mirrored = b.swap_axes(matrices, down, down + 1)?;
    let symmetric = b.select(b.less(layout.rows, layout.columns)?, mirrored, matrices)?;
    let [symmetric, size] = normalized(b, symmetric)?;
    // Taken from a bound on them, the eigenvalues become singular values, well away from zero.
    let norm = b.sqrt(b.sum(b.square(symmetric)?, &[down, down + 1], true)?)?;
    let bound = b.add(b.mul(norm, 1.25)?, 0.25)?;
    let positive = b.sub(b.mul(layout.identities(dtype)?, bound)?, symmetric)?;
    let [distances, vectors] = orthogonalized(b, positive)?;
    Ok([
        b.mul(b.sub(b.squeeze(bound, &[down])?, distances)?, size)?,
        vectors,
    ])
}
