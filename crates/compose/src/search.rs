//! Finding where values belong in sorted sequences, and where a condition holds.

use litesmith_ir::ops::Where;
use litesmith_ir::{Builder, Dim, Result, Value};
use litesmith_tensor::DType;

use crate::iteration::{bit_length, iterate, powers_of_two};

/// Up to this length, comparing with every element takes fewer operators and no more time.
const SHORT_SEQUENCE: usize = 64;

/// Where a value goes among elements that equal it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// Before them.
    Left,
    /// After them.
    Right,
}

/// The int32 places at which each row of `values` would enter its row of ascending `sequences`.
pub fn search_sorted(b: &Builder, sequences: Value, values: Value, side: Side) -> Result<Value> {
    let ([_, length], [_, _]): ([Dim; 2], [Dim; 2]) = (b.dims(sequences)?, b.dims(values)?);
    let precedes = |element, value| match side {
        Side::Left => b.less(element, value),
        Side::Right => b.less_equal(element, value),
    };
    if length
        .size()
        .is_some_and(|length| (1..=SHORT_SEQUENCE).contains(&length))
    {
        let before = precedes(b.expand_dims(sequences, &[1])?, b.append_axes(values, 1)?)?;
        return b.sum(b.cast(before, DType::I32)?, &[2], false);
    }
    // Bisection finds the bits of each place, highest first.
    let length = b.dim_value(&length, &[sequences])?;
    let steps = bit_length(b, length)?;
    let start = b.broadcast_to(b.int(0), &b.shape(values), &[values])?;
    let [places] = iterate(b, steps, [start], &|step, [places]| {
        let bit = b.gather(powers_of_two(b), b.sub(b.sub(steps, 1.0)?, step)?, 0)?;
        let further = b.minimum(b.add(places, bit)?, length)?;
        let passed = b.gather_paired(sequences, b.sub(further, 1.0)?, 1)?;
        Ok([b.select(precedes(passed, values)?, further, places)?])
    })?;
    Ok(places)
}

/// The int32 positions, in row-major order, at which truth values hold.
pub fn true_positions(b: &Builder, truths: Value) -> Result<Value> {
    let found = b.op(Where, [b.flatten(truths)?])?;
    b.cast(b.flatten(found)?, DType::I32)
}
