//! Reading, writing and keeping bands of the diagonals of matrices.

use litesmith_ir::{Builder, Dim, Result, Value, ensure};

/// Which end of its row a diagonal lies at, when it is shorter than the longest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Alignment {
    /// The start.
    Left,
    /// The end.
    Right,
}

/// Adjacent diagonals, packed as the rows of a matrix with the highest first. The main diagonal
/// is number 0, and those above it are positive.
#[derive(Debug, Clone, Copy)]
pub struct Band {
    /// The number of the lowest.
    pub lowest: i32,
    /// The number of the highest.
    pub highest: i32,
    /// How those above the main diagonal are packed.
    pub above: Alignment,
    /// How those below it are packed.
    pub below: Alignment,
}

impl Band {
    /// How many diagonals it has.
    pub fn count(&self) -> Dim {
        Dim::from(self.highest) - self.lowest + 1
    }

    /// How many rows, and how many columns, its longest diagonal stays away from.
    pub fn insets(&self) -> [Dim; 2] {
        [
            -&Dim::from(self.highest.min(0)),
            Dim::from(self.lowest.max(0)),
        ]
    }

    fn longest(&self, [rows, columns]: &[Dim; 2]) -> Dim {
        let [top, left] = self.insets();
        (rows - top).minimum(&(columns - left))
    }

    /// The lengths of the diagonals with these numbers, and where in their rows they start.
    fn extents(
        &self,
        b: &Builder,
        numbers: Value,
        dims: &[Dim; 2],
        near: Value,
    ) -> Result<[Value; 2]> {
        let size = |dim| b.dim_value(dim, &[near]);
        let rows = b.add(b.minimum(numbers, 0.0)?, size(&dims[0])?)?;
        let lengths = b.minimum(rows, b.sub(size(&dims[1])?, b.maximum(numbers, 0.0)?)?)?;
        let slack = b.sub(size(&self.longest(dims))?, lengths)?;
        let start = |alignment| {
            if alignment == Alignment::Left {
                b.int(0)
            } else {
                slack
            }
        };
        let is_above = b.greater(numbers, 0.0)?;
        Ok([
            lengths,
            b.select(is_above, start(self.above), start(self.below))?,
        ])
    }

    /// The packed diagonals of matrices, with `padding` beside the short ones.
    pub fn read(&self, b: &Builder, matrices: Value, padding: Value) -> Result<Value> {
        let (batch, dims) = b.split_dims(matrices)?;
        let ranks = b.append_axes(b.iota(&self.count(), &[])?, 1)?;
        let numbers = b.sub(f64::from(self.highest), ranks)?;
        let [lengths, starts] = self.extents(b, numbers, &dims, matrices)?;
        let along = b.sub(b.iota(&self.longest(&dims), &[matrices])?, starts)?;
        let row = b.sub(along, b.minimum(numbers, 0.0)?)?;
        let column = b.add(along, b.maximum(numbers, 0.0)?)?;
        let places = b.add(b.mul(row, b.dim_value(&dims[1], &[matrices])?)?, column)?;
        let is_inside = b.and(b.greater_equal(along, 0.0)?, b.less(along, lengths)?)?;
        pick(b, matrices, batch.len(), places, is_inside, padding)
    }

    /// Matrices with `dims` that have these packed diagonals, and `others` everywhere else.
    pub fn write(
        &self,
        b: &Builder,
        packed: Value,
        dims: &[Dim; 2],
        others: Value,
    ) -> Result<Value> {
        let ((batch, [count, length]), longest) = (b.split_dims(packed)?, self.longest(dims));
        ensure!(
            !count.differs_from(&self.count()) && !length.differs_from(&longest),
            "it needs {} diagonals of {longest} elements, not {count} of {length}",
            self.count()
        );
        let [row, column] = grid(b, dims, others)?;
        let numbers = b.sub(column, row)?;
        let [_, starts] = self.extents(b, numbers, dims, others)?;
        let (lowest, highest) = (f64::from(self.lowest), f64::from(self.highest));
        let earlier = b.mul(b.sub(highest, numbers)?, b.dim_value(&length, &[packed])?)?;
        let places = b.add(earlier, b.add(b.minimum(row, column)?, starts)?)?;
        pick(
            b,
            packed,
            batch.len(),
            places,
            b.within(numbers, lowest, highest)?,
            others,
        )
    }
}

/// The numbers of a matrix's rows and of its columns, which broadcast together.
pub(crate) fn grid(b: &Builder, [rows, columns]: &[Dim; 2], near: Value) -> Result<[Value; 2]> {
    Ok([
        b.append_axes(b.iota(rows, &[near])?, 1)?,
        b.iota(columns, &[near])?,
    ])
}

/// The elements of each matrix at row-major `places` where those are valid, and else `others`.
fn pick(
    b: &Builder,
    matrices: Value,
    batch: usize,
    places: Value,
    is_valid: Value,
    others: Value,
) -> Result<Value> {
    let shape = b.shape(matrices);
    let (leading, matrix) = shape.split_at(batch);
    let elements = b.reshape(matrices, &[leading, &[matrix.iter().product()]].concat())?;
    let picked = b.gather(elements, b.select(is_valid, places, 0.0)?, batch)?;
    b.select(is_valid, picked, others)
}

/// How far above the main diagonal each element of the last two axes lies, as int32.
pub fn offsets(b: &Builder, matrices: Value) -> Result<Value> {
    let [row, column] = grid(b, &b.split_dims(matrices)?.1, matrices)?;
    b.sub(column, row)
}

/// Keeps a number of diagonals below and above the main one, and zeroes the rest. Both numbers
/// are int32 scalars, and a negative one keeps that whole side.
pub fn band_part(b: &Builder, matrices: Value, below: Value, above: Value) -> Result<Value> {
    let [row, column] = grid(b, &b.split_dims(matrices)?.1, matrices)?;
    let mut kept = None;
    for (reach, near, far) in [(below, row, column), (above, column, row)] {
        if b.graph().uniform(reach).is_some_and(|reach| reach < 0.0) {
            continue;
        }
        let reach = b.select(b.less(reach, 0.0)?, f64::from(i32::MAX), reach)?;
        let is_near = b.less_equal(b.sub(near, reach)?, far)?;
        kept = Some(kept.map_or(Ok(is_near), |kept| b.and(kept, is_near))?);
    }
    kept.map_or(Ok(matrices), |kept| b.select(kept, matrices, 0.0))
}
