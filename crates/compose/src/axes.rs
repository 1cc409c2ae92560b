//! Moving an axis, and finding the extremes along any.

use litesmith_ir::ops::{ArgMax, ArgMin, TopK};
use litesmith_ir::{Builder, Result, Value};
use litesmith_tensor::DType;

/// Moves one axis, and keeps the order of the others.
pub fn move_axis(b: &Builder, x: Value, from: usize, to: usize) -> Result<Value> {
    b.dim(x, from.max(to))?;
    let mut order: Vec<_> = (0..b.rank(x)).filter(|&axis| axis != from).collect();
    order.insert(to, from);
    b.transpose(x, &order)
}

/// Applies `work`, which acts along the last axis, along `axis`.
pub fn as_last_axis(
    b: &Builder,
    x: Value,
    axis: usize,
    work: &dyn Fn(Value) -> Result<Value>,
) -> Result<Value> {
    let last = b.rank(x).saturating_sub(1);
    move_axis(b, work(move_axis(b, x, axis, last)?)?, last, axis)
}

/// One end of the order of numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extreme {
    /// The upper one.
    Largest,
    /// The lower one.
    Smallest,
}

impl Extreme {
    /// The int32 position of the first most extreme element along an axis, without that axis.
    pub fn position(self, b: &Builder, x: Value, axis: usize) -> Result<Value> {
        let (output_type, operands) = (DType::I32, [x, b.int(axis as i64)]);
        match self {
            Self::Largest => b.op(ArgMax { output_type }, operands),
            Self::Smallest => b.op(ArgMin { output_type }, operands),
        }
    }

    /// The `count` most extreme elements along an axis, in order, and their int32 positions.
    pub fn take(self, b: &Builder, x: Value, count: Value, axis: usize) -> Result<[Value; 2]> {
        // Integers are complemented, since their lowest has no negation.
        let oriented = |x| match self {
            Self::Largest => Ok(x),
            Self::Smallest if b.dtype(x).is_integer() => crate::bits::invert(b, x),
            Self::Smallest => b.neg(x),
        };
        let last = b.rank(x).saturating_sub(1);
        let best = b.multi(TopK, [oriented(move_axis(b, x, axis, last)?)?, count])?;
        Ok([
            move_axis(b, oriented(best[0])?, last, axis)?,
            move_axis(b, best[1], last, axis)?,
        ])
    }
}
