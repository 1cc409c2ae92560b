//! Solving and factoring batches of small real matrices, one column in each step of a loop.

use litesmith_ir::ops::BatchMatMul;
use litesmith_ir::{Builder, Dim, Result, Value, broadcast, ensure};
use litesmith_tensor::DType;

use crate::Extreme;
use crate::diagonals::grid;
use crate::iteration::iterate;

/// Which side of the diagonal a triangular matrix has. The other is never read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Triangle {
    /// Below it.
    Lower,
    /// Above it.
    Upper,
}

/// The axes and positions of a batch of matrices.
pub(crate) struct Layout<'a, 'g> {
    b: &'a Builder<'g>,
    batch: Vec<Dim>,
    dims: [Dim; 2],
    /// The number of each row, as a column.
    pub rows: Value,
    /// The number of each column, as a vector.
    pub columns: Value,
}

impl<'a, 'g> Layout<'a, 'g> {
    pub fn of(b: &'a Builder<'g>, matrices: Value) -> Result<Self> {
        let dtype = b.dtype(matrices);
        ensure!(
            dtype.is_float(),
            "it is supported for real floats, not for {dtype}"
        );
        let (batch, dims) = b.split_dims(matrices)?;
        let [rows, columns] = grid(b, &dims, matrices)?;
        Ok(Self {
            b,
            batch,
            dims,
            rows,
            columns,
        })
    }

    pub fn of_square(b: &'a Builder<'g>, matrices: Value) -> Result<Self> {
        let layout = Self::of(b, matrices)?;
        ensure!(
            !layout.dims[0].differs_from(&layout.dims[1]),
            "{} is not square",
            b.ty(matrices)
        );
        Ok(layout)
    }

    /// The axis along which the rows are counted.
    pub fn down(&self) -> usize {
        self.batch.len()
    }

    fn height(&self) -> Result<Value> {
        self.b.dim_value(&self.dims[0], &[self.rows])
    }

    /// Row `k`, as a matrix.
    fn row(&self, matrices: Value, k: Value) -> Result<Value> {
        let axis = self.b.rank(matrices) - 2;
        self.b.gather(matrices, self.b.flatten(k)?, axis)
    }

    /// Column `k`, as a matrix.
    fn column(&self, matrices: Value, k: Value) -> Result<Value> {
        let axis = self.b.rank(matrices) - 1;
        self.b.gather(matrices, self.b.flatten(k)?, axis)
    }

    /// Identity matrices with as many rows as these have.
    pub fn identities(&self, dtype: DType) -> Result<Value> {
        let (b, size) = (self.b, &self.dims[0]);
        let ones = b.cast(b.equal(self.rows, b.flatten(self.rows)?)?, dtype)?;
        let dims = [&self.batch[..], &[size.clone(), size.clone()]].concat();
        b.broadcast_to(ones, &dims, &[])
    }

    /// The row from `k` down with the largest entry in column `k`, and the order of the rows that
    /// exchanges those two.
    fn pivoting(&self, matrices: Value, k: Value) -> Result<[Value; 2]> {
        let (b, down, rows) = (self.b, self.down(), self.rows);
        let sizes = b.select(b.less(rows, k)?, -1.0, b.abs(self.column(matrices, k)?)?)?;

        let best = b.append_axes(Extreme::Largest.position(b, sizes, down)?, 1)?;
        let order = b.select(
            b.equal(rows, k)?,
            best,
            b.select(b.equal(rows, best)?, k, rows)?,
        )?;
        Ok([best, b.squeeze(order, &[down + 1])?])
    }

    /// Gauss and Jordan's elimination with partial pivoting, of square matrices that may have
    /// more columns joined on. Gives those, and a column of pivots that multiply to the determinant.
    fn eliminate(&self, matrices: Value) -> Result<[Value; 2]> {
        let (b, down, rows) = (self.b, self.down(), self.rows);
        let pivots = b.full_like(b.slice(matrices, down + 1, 0, 1)?, 1.0)?;
        iterate(b, self.height()?, [matrices, pivots], &|k,
                                                         [
            matrices,
            pivots,
        ]| {
            let (is_current, [best, order]) = (b.equal(rows, k)?, self.pivoting(matrices, k)?);
            let matrices = b.gather_paired(matrices, order, down)?;
            let column = self.column(matrices, k)?;
            let pivot = self.row(column, k)?;
            let row = b.div(self.row(matrices, k)?, pivot)?;
            let signed = b.select(b.equal(best, k)?, pivot, b.neg(pivot)?)?;
            Ok([
                b.select(is_current, row, b.sub(matrices, b.mul(column, row)?)?)?,
                b.select(is_current, signed, pivots)?,
            ])
        })
    }
}

/// Solves `matrices @ x = right`. A singular matrix gives numbers that are huge or none.
pub fn solve(b: &Builder, matrices: Value, right: Value) -> Result<Value> {
    let layout = Layout::of_square(b, matrices)?;
    let across = layout.down() + 1;
    let [reduced, _] = layout.eliminate(b.concatenate(&[matrices, right], across)?)?;
    b.slice(reduced, across, &layout.dims[1], b.dim(right, across)?)
}

/// The inverses.
pub fn inverse(b: &Builder, matrices: Value) -> Result<Value> {
    solve(
        b,
        matrices,
        Layout::of_square(b, matrices)?.identities(b.dtype(matrices))?,
    )
}

/// For each matrix, a vector whose product is its determinant.
pub fn determinant_factors(b: &Builder, matrices: Value) -> Result<Value> {
    let layout = Layout::of_square(b, matrices)?;
    let [_, pivots] = layout.eliminate(matrices)?;
    let pivots = b.squeeze(pivots, &[layout.down() + 1])?;
    // The pivots after a zero are not numbers.
    let is_singular = b.reduce_any(b.equal(pivots, 0.0)?, &[layout.down()], true)?;
    b.select(is_singular, 0.0, pivots)
}

/// The determinants.
pub fn determinant(b: &Builder, matrices: Value) -> Result<Value> {
    let factors = determinant_factors(b, matrices)?;
    b.reduce_prod(factors, &[b.rank(factors) - 1], false)
}

/// Solves `matrices @ x = right` by substitution. The batches broadcast.
pub fn solve_triangular(
    b: &Builder,
    matrices: Value,
    right: Value,
    triangle: Triangle,
) -> Result<Value> {
    let (layout, (batch, dims)) = (Layout::of_square(b, matrices)?, b.split_dims::<2>(right)?);
    let dims = [broadcast(&layout.batch, &batch)?, dims.to_vec()].concat();
    let (right, height) = (b.broadcast_to(right, &dims, &[matrices])?, layout.height()?);
    let [solution] = iterate(b, height, [right], &|step, [right]| {
        let (k, is_open) = match triangle {
            Triangle::Lower => (step, b.greater(layout.rows, step)?),
            Triangle::Upper => {
                let k = b.sub(b.sub(height, 1.0)?, step)?;
                (k, b.less(layout.rows, k)?)
            }
        };
        let column = layout.column(matrices, k)?;
        let row = b.div(layout.row(right, k)?, layout.row(column, k)?)?;
        let rest = b.sub(right, b.mul(b.select(is_open, column, 0.0)?, row)?)?;
        Ok([b.select(b.equal(layout.rows, k)?, row, rest)?])
    })?;
    Ok(solution)
}

/// Lower triangular factors with ones on the diagonal and upper triangular ones, in one matrix,
/// and the int32 order in which their product has the rows.
pub fn lu(b: &Builder, matrices: Value) -> Result<[Value; 2]> {
    let layout = Layout::of_square(b, matrices)?;
    let dims = [&layout.batch[..], &layout.dims[..1]].concat();
    let rows = b.broadcast_to(layout.columns, &dims, &[matrices])?;
    iterate(b, layout.height()?, [matrices, rows], &|k,
                                                     [
        matrices,
        rows,
    ]| {
        let [_, order] = layout.pivoting(matrices, k)?;
        let reordered = |x| b.gather_paired(x, order, layout.down());
        let (matrices, is_below) = (reordered(matrices)?, b.greater(layout.rows, k)?);
        let column = layout.column(matrices, k)?;
        let ratios = b.div(column, layout.row(column, k)?)?;
        let row = b.select(b.greater(layout.columns, k)?, layout.row(matrices, k)?, 0.0)?;
        let rest = b.sub(matrices, b.mul(ratios, row)?)?;
        let lower = b.select(b.equal(layout.columns, k)?, ratios, rest)?;
        Ok([b.select(is_below, lower, matrices)?, reordered(rows)?])
    })
}

/// The lower triangular `l` for which `l @ transpose(l)` has these lower triangles.
pub fn cholesky(b: &Builder, matrices: Value) -> Result<Value> {
    let layout = Layout::of_square(b, matrices)?;
    let [factor] = iterate(b, layout.height()?, [matrices], &|k, [matrices]| {
        let column = layout.column(matrices, k)?;
        let scaled = b.div(column, b.sqrt(layout.row(column, k)?)?)?;
        let column = b.select(b.less(layout.rows, k)?, 0.0, scaled)?;
        let row = b.swap_axes(column, layout.down(), layout.down() + 1)?;
        let rest = b.sub(matrices, b.mul(column, row)?)?;
        Ok([b.select(b.equal(layout.columns, k)?, column, rest)?])
    })?;
    Ok(factor)
}

/// Square orthogonal matrices and upper triangular ones, by Householder's reflections, with the
/// signs that LAPACK gives them.
pub fn qr(b: &Builder, matrices: Value) -> Result<[Value; 2]> {
    let layout = Layout::of(b, matrices)?;
    let (rows, down) = (layout.rows, layout.down());
    let steps = b.dim_value(&layout.dims[0].minimum(&layout.dims[1]), &[matrices])?;
    let start = [layout.identities(b.dtype(matrices))?, matrices];
    let [transposed, upper] = iterate(b, steps, start, &|k, [transposed, upper]| {
        let column = layout.column(upper, k)?;
        let (head, tail) = (
            layout.row(column, k)?,
            b.select(b.greater(rows, k)?, column, 0.0)?,
        );
        let tail_norm = b.sum(b.square(tail)?, &[down], true)?;
        let length = b.sqrt(b.add(b.square(head)?, tail_norm)?)?;
        let lead = b.add(head, b.select(b.less(head, 0.0)?, b.neg(length)?, length)?)?;
        let normal = b.select(b.equal(rows, k)?, lead, tail)?;
        let weight = b.div(2.0, b.add(b.square(lead)?, tail_norm)?)?;
        let scaled = b.mul(normal, b.select(b.equal(tail_norm, 0.0)?, 0.0, weight)?)?;
        let reflected = |x| {
            let projection = b.op(
                BatchMatMul {
                    adj_x: true,
                    ..Default::default()
                },
                [normal, x],
            )?;
            b.sub(x, b.mul(scaled, projection)?)
        };
        Ok([reflected(transposed)?, reflected(upper)?])
    })?;
    let upper = b.select(b.greater(rows, layout.columns)?, 0.0, upper)?;
    Ok([b.swap_axes(transposed, down, down + 1)?, upper])
}
