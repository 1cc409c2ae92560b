//! The activation functions that several formats have, and LiteRT lacks or has in one form only.

use litesmith_ir::ops::{Elu, LeakyRelu};
use litesmith_ir::{Builder, Result, Value};

use crate::elementary::{expm1, small_log1p};

/// `x` above zero, and `slope * x` below.
pub fn leaky_relu(b: &Builder, x: Value, slope: f64) -> Result<Value> {
    let alpha = slope as f32;
    match alpha == 0.0 {
        true => b.relu(x),
        false => b.op(LeakyRelu { alpha }, [x]),
    }
}

/// `x` above zero, and `alpha * (exp(x) - 1)` below.
pub fn elu(b: &Builder, x: Value, alpha: f64) -> Result<Value> {
    let plain = b.op(Elu, [x])?;
    match alpha == 1.0 {
        true => Ok(plain),
        false => leaky_relu(b, plain, alpha),
    }
}

/// `x` above zero, and `alpha * (exp(x / alpha) - 1)` below.
pub fn celu(b: &Builder, x: Value, alpha: f64) -> Result<Value> {
    if alpha > 0.0 {
        return b.mul(b.op(Elu, [b.div(x, alpha)?])?, alpha);
    }
    let below = expm1(b, b.div(b.minimum(x, 0.0)?, alpha)?)?;
    b.add(b.relu(x)?, b.mul(below, alpha)?)
}

/// `log(1 + exp(x))`, in operators that XNNPACK takes.
pub fn softplus(b: &Builder, x: Value) -> Result<Value> {
    b.add(b.relu(x)?, small_log1p(b, b.exp(b.neg(b.abs(x)?)?)?)?)
}

/// `x / (1 + |x|)`.
pub fn softsign(b: &Builder, x: Value) -> Result<Value> {
    b.div(x, b.add(b.abs(x)?, 1.0)?)
}

/// The slope of [`selu`] above zero.
pub const SELU_SCALE: f64 = 1.050_700_987_355_480_5;

/// The negation of the limit of [`selu`] far below zero.
pub const SELU_DEPTH: f64 = 1.758_099_340_847_376_8;

/// The self-normalizing exponential linear unit.
pub fn selu(b: &Builder, x: Value) -> Result<Value> {
    let below = b.mul(b.op(Elu, [b.minimum(x, 0.0)?])?, SELU_DEPTH)?;
    b.add(b.mul(b.relu(x)?, SELU_SCALE)?, below)
}
