//! The error function and its complement, to float32 accuracy.
//!
//! The coefficients are minimax fits for relative error, highest power first.

use litesmith_ir::{Builder, Result, Value};

use crate::elementary::polynomial;

/// `atanh(erf(x)) / x` as a polynomial in `x * x`, up to 4. The error in erf is below 1e-7.
const ARTANH_OF_ERF: [f64; 7] = [
    1.418_519_6e-7,
    -5.668_470_7e-6,
    8.763_729_4e-5,
    -6.197_846e-4,
    -1.918_309_1e-4,
    0.102_769_054,
    std::f64::consts::FRAC_2_SQRT_PI,
];

/// `log(erfc(x) exp(x * x) / t)` as a polynomial in `t = 1 / (1 + x / 2)`, until erfc underflows.
/// The error is below 3e-7.
const LOG_OF_SCALED_ERFC: [f64; 9] = [
    0.072_177_52,
    -0.525_306_64,
    1.416_778_6,
    -1.719_412_6,
    0.812_388_06,
    -0.220_460_82,
    0.435_614_82,
    0.993_437_23,
    -1.265_216_4,
];

/// The error function, in operators that XNNPACK takes.
pub fn erf(b: &Builder, x: Value) -> Result<Value> {
    let squared = b.minimum(b.square(x)?, 16.0)?;
    b.tanh(b.mul(x, polynomial(b, squared, &ARTANH_OF_ERF)?)?)
}

/// `1 - erf(x)`, which keeps its relative accuracy far into the tail.
pub fn erfc(b: &Builder, x: Value) -> Result<Value> {
    let t = b.div(2.0, b.add(b.abs(x)?, 2.0)?)?;
    let exponent = b.sub(polynomial(b, t, &LOG_OF_SCALED_ERFC)?, b.square(x)?)?;
    let tail = b.mul(t, b.exp(exponent)?)?;
    b.select(b.less(x, 0.0)?, b.sub(2.0, tail)?, tail)
}
