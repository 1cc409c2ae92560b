//! Combining the slices that share an id, and writing slices into a tensor by their coordinates.

use litesmith_ir::ops::{ScatterNd, UnsortedSegmentMax, UnsortedSegmentMin};
use litesmith_ir::ops::{UnsortedSegmentProd, UnsortedSegmentSum};
use litesmith_ir::{Builder, Dim, Op, Result, Value, ensure, fault};
use litesmith_tensor::DType;

/// How several slices that meet become one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Combination {
    /// Their sum.
    Sum,
    /// Their product.
    Product,
    /// The largest.
    Maximum,
    /// The smallest.
    Minimum,
}

/// Groups of the slices of tensors.
#[derive(Debug, Clone, Copy)]
pub struct Segments {
    /// The int32 segment of each slice, along one or more leading axes. A negative one is none.
    ids: Value,
    /// How many there are, as an int32 scalar.
    count: Value,
}

impl Segments {
    /// `count` segments. Both operands may be integers of any type.
    pub fn new(b: &Builder, ids: Value, count: Value) -> Result<Self> {
        let count = b.reshape(b.cast(count, DType::I32)?, &[])?;
        Ok(Self {
            ids: b.cast(ids, DType::I32)?,
            count,
        })
    }

    /// As many segments as a vector of ids needs.
    pub fn covering(b: &Builder, ids: Value) -> Result<Self> {
        let ids = b.cast(ids, DType::I32)?;
        let last = b.reduce_max(b.concatenate(&[b.ints(&[-1]), ids], 0)?, &[0], false)?;
        Self::new(b, ids, b.add(last, 1.0)?)
    }

    /// Combines each segment's slices. An empty one gives 0, 1, or the type's finite extreme.
    pub fn combine(self, b: &Builder, data: Value, combination: Combination) -> Result<Value> {
        let op: Op = match combination {
            Combination::Sum => UnsortedSegmentSum.into(),
            Combination::Product => UnsortedSegmentProd.into(),
            Combination::Maximum => UnsortedSegmentMax.into(),
            Combination::Minimum => UnsortedSegmentMin.into(),
        };
        let data = b.merge_leading(data, b.rank(self.ids))?;
        let ids = b.flatten(self.ids)?;
        if combination != Combination::Sum || b.dtype(data) != DType::I64 {
            return b.op(op, [data, ids, self.count]);
        }
        // Only SCATTER_ND adds int64. A spare first slice takes what is dropped.
        let (mut dims, [count]) = (b.shape(data).to_vec(), b.sizes(self.count)?);
        dims[0] = &count + 1;
        let rows = b.append_axes(b.maximum(b.add(ids, 1.0)?, 0.0)?, 1)?;
        b.slice(
            b.op(ScatterNd, [rows, data, b.dims_value(&dims, &[data])?])?,
            0,
            1,
            count,
        )
    }

    /// How many slices each segment has, as int32.
    pub fn sizes(self, b: &Builder) -> Result<Value> {
        self.combine(b, b.full_like(self.ids, 1.0)?, Combination::Sum)
    }

    /// [`Segments::sizes`], shaped so that they broadcast with a result of [`Segments::combine`].
    pub fn sizes_beside(self, b: &Builder, combined: Value) -> Result<Value> {
        b.append_axes(self.sizes(b)?, b.rank(combined) - 1)
    }

    /// For each segment, the position of its last slice, or the lowest int32.
    pub fn last_positions(self, b: &Builder) -> Result<Value> {
        let ids = b.flatten(self.ids)?;
        let positions = b.iota(&b.dim(ids, 0)?, &[ids])?;
        Self { ids, ..self }.combine(b, positions, Combination::Maximum)
    }
}

/// The position in row-major order, within `dims`, of each int32 coordinate along the last axis.
fn positions(b: &Builder, coordinates: Value, dims: &[Dim], near: Value) -> Result<Value> {
    let last = b.rank(coordinates) - 1;
    if dims.len() == 1 {
        return b.squeeze(coordinates, &[last]);
    }
    let strides: Vec<Dim> = (1..=dims.len())
        .map(|axis| dims[axis..].iter().product())
        .collect();
    b.sum(
        b.mul(coordinates, b.dims_value(&strides, &[near])?)?,
        &[last],
        false,
    )
}

/// A list of int32 coordinates, and a list of the slices for them.
fn listed(b: &Builder, coordinates: Value, updates: Value) -> Result<[Value; 2]> {
    let (leading, [_]) = b.split_dims(coordinates)?;
    let list = |value| b.merge_leading(value, leading.len());
    Ok([list(b.cast(coordinates, DType::I32)?)?, list(updates)?])
}

/// Adds slices into zeros of an integer `shape`, by coordinates along the leading axes.
pub fn scatter_into_zeros(
    b: &Builder,
    coordinates: Value,
    updates: Value,
    shape: Value,
) -> Result<Value> {
    let [coordinates, updates] = listed(b, coordinates, updates)?;
    b.op(
        ScatterNd,
        [coordinates, updates, b.cast(shape, DType::I32)?],
    )
}

/// Combines slices with those of `input` at coordinates along its leading axes. With no
/// `combination` they replace them, and the last of several for one place stays.
pub fn scatter(
    b: &Builder,
    input: Value,
    coordinates: Value,
    updates: Value,
    combination: Option<Combination>,
) -> Result<Value> {
    let ([coordinates, updates], shape) = (listed(b, coordinates, updates)?, b.shape(input));
    let depth = b
        .dim(coordinates, 1)?
        .size()
        .filter(|&depth| depth <= shape.len());
    let depth =
        depth.ok_or_else(|| fault!("the indices must name a fixed number of axes of {shape}"))?;
    let rows = b.merge_leading(input, depth)?;
    ensure!(
        b.rank(updates) == b.rank(rows),
        "the updates do not fit the indices and {shape}"
    );
    let count = b.dim_value(&b.dim(rows, 0)?, &[rows])?;
    let places = Segments::new(b, positions(b, coordinates, &shape[..depth], input)?, count)?;
    let Some(combination) = combination else {
        // One gather from the old and the new slices together serves elements of any type.
        let latest = b.add(places.last_positions(b)?, count)?;
        let sources = b.maximum(latest, b.count_to(count)?)?;
        return b.reshape(
            b.gather(b.concatenate(&[rows, updates], 0)?, sources, 0)?,
            &shape,
        );
    };
    let combined = places.combine(b, updates, combination)?;
    let is_touched = || b.greater(places.sizes_beside(b, combined)?, 0.0);
    let result = match combination {
        Combination::Sum => b.add(rows, combined),
        Combination::Product => b.mul(rows, combined),
        Combination::Maximum => b.select(is_touched()?, b.maximum(rows, combined)?, rows),
        Combination::Minimum => b.select(is_touched()?, b.minimum(rows, combined)?, rows),
    };
    b.reshape(result?, &shape)
}
