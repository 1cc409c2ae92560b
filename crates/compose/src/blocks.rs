//! XLA's general forms of padding and gathering.

use litesmith_ir::ops::{GatherNd, PadV2};
use litesmith_ir::{Builder, Dim, Result, Value, ensure, fault};
use litesmith_tensor::DType;

/// What is added along one axis. A negative margin cuts elements off.
#[derive(Debug, Clone, Copy)]
pub struct Spacing {
    /// Before the first element.
    pub before: i64,
    /// Between neighbours.
    pub between: i64,
    /// After the last.
    pub after: i64,
}

impl Spacing {
    /// Adds the scalar `filler` along an axis.
    pub fn apply(self, b: &Builder, mut input: Value, axis: usize, filler: Value) -> Result<Value> {
        let fits = |margin: i64| i32::try_from(margin).is_ok();
        ensure!(
            self.between >= 0
                && [self.before, self.between, self.after]
                    .into_iter()
                    .all(fits),
            "the padding is out of range"
        );
        let padded = |input, axis: usize, before: i64, after: i64| {
            if before <= 0 && after <= 0 {
                return Ok(input);
            }
            let mut margins = vec![(Dim::new(0), Dim::new(0)); b.rank(input)];
            margins[axis] = (before.max(0).into(), after.max(0).into());
            b.op(PadV2, [input, b.paddings(input, &margins)?, filler])
        };
        let (mut dims, size) = (b.shape(input).to_vec(), b.dim(input, axis)?);
        dims[axis] = &size * (self.between + 1);
        if self.between > 0 {
            let spaced = padded(
                b.expand_dims(input, &[axis + 1])?,
                axis + 1,
                0,
                self.between,
            )?;
            input = b.reshape(spaced, &dims)?;
        }
        let after = self.after - if size == 0 { 0 } else { self.between };
        let length = &dims[axis] + self.before + after;
        b.slice(
            padded(input, axis, self.before, after)?,
            axis,
            (-self.before).max(0),
            length,
        )
    }
}

/// Gathers blocks of `sizes`. The last axis of `starts` holds where each begins along `axes`, and
/// is clamped so that it fits; along the others it begins at 0. The result has the leading axes
/// of `starts`, and then those of a block.
pub fn gather_blocks(
    b: &Builder,
    mut input: Value,
    starts: Value,
    axes: &[usize],
    sizes: &[Dim],
) -> Result<Value> {
    let (shape, (batch, [_])) = (b.shape(input), b.split_dims(starts)?);
    ensure!(
        sizes.len() == shape.len() && axes.iter().all(|&axis| axis < shape.len()),
        "the blocks do not fit {shape}"
    );
    let others: Vec<_> = (0..shape.len())
        .filter(|axis| !axes.contains(axis))
        .collect();
    for &axis in &others {
        input = b.slice(input, axis, 0, &sizes[axis])?;
    }
    let slack: Vec<_> = axes
        .iter()
        .map(|&axis| &shape[axis] - &sizes[axis])
        .collect();
    let starts = b.clamp(
        b.cast(starts, DType::I32)?,
        0.0,
        b.dims_value(&slack, &[input])?,
    )?;
    let within: Vec<_> = (batch.len()..batch.len() + axes.len()).collect();
    let mut coordinates = b.expand_dims(starts, &within)?;
    for (place, &axis) in axes.iter().enumerate() {
        let unit: Vec<_> = (0..axes.len())
            .map(|other| i64::from(other == place))
            .collect();
        let steps = b.append_axes(b.iota(&sizes[axis], &[input])?, axes.len() - place)?;
        coordinates = b.add(coordinates, b.mul(steps, b.ints(&unit))?)?;
    }
    let order = [axes, &others].concat();
    let blocks = b.op(GatherNd, [b.transpose(input, &order)?, coordinates])?;
    let place = |axis| {
        order
            .iter()
            .position(|&own| own == axis)
            .map(|place| place + batch.len())
    };
    let restored: Option<Vec<_>> = (0..batch.len())
        .map(Some)
        .chain((0..shape.len()).map(place))
        .collect();
    b.transpose(
        blocks,
        &restored.ok_or_else(|| fault!("an axis is named twice"))?,
    )
}

/// Indices as int32. One that is too large for that stays too large.
pub fn as_int32(b: &Builder, indices: Value) -> Result<Value> {
    let (dtype, most) = (b.dtype(indices), f64::from(i32::MAX));
    ensure!(dtype.is_integer(), "indices must be integers, not {dtype}");
    match dtype {
        DType::I64
            if b.graph().dims_in(indices).is_none() || b.graph().constant(indices).is_some() =>
        {
            b.cast(b.clamp(indices, -most, most)?, DType::I32)
        }
        DType::U32 | DType::U64 => {
            let wide = if dtype == DType::U32 {
                b.cast(indices, DType::I64)?
            } else {
                b.bitcast(indices, DType::I64)?
            };
            b.cast(
                b.select(b.within(wide, 0.0, most)?, wide, most)?,
                DType::I32,
            )
        }
        _ => b.cast(indices, DType::I32),
    }
}
