//! Functions of single numbers that the standard library lacks, or defines differently.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use crate::error::require;
use crate::{KernelError, Result};

/// The error function.
pub fn erf(x: f64) -> f64 {
    libm::erf(x)
}

/// `1 - erf(x)`.
pub fn erfc(x: f64) -> f64 {
    libm::erfc(x)
}

/// `1 / (1 + e^-x)`.
pub fn logistic(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// `x Φ(x)`, through `erfc`, which stays accurate far below zero.
pub fn gelu(x: f64) -> f64 {
    0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2)
}

/// The usual approximation of [`gelu`] by a hyperbolic tangent.
pub fn approximate_gelu(x: f64) -> f64 {
    let inner = FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x * x * x);
    x * logistic(2.0 * inner)
}

/// `x relu6(x + 3) / 6`.
pub fn hard_swish(x: f64) -> f64 {
    x * (x + 3.0).clamp(0.0, 6.0) / 6.0
}

/// -1, 0 or 1; a NaN stays one.
pub fn sign(x: f64) -> f64 {
    if x == 0.0 { 0.0 } else { x.signum() }
}

/// The greater number, or a NaN if either is one.
pub fn maximum(a: f64, b: f64) -> f64 {
    if a > b || a.is_nan() { a } else { b }
}

/// The lesser number, or a NaN if either is one.
pub fn minimum(a: f64, b: f64) -> f64 {
    if a < b || a.is_nan() { a } else { b }
}

/// The remainder that has the divisor's sign.
pub fn floor_mod(a: f64, b: f64) -> f64 {
    let remainder = a % b;
    let opposed = remainder != 0.0 && (remainder < 0.0) != (b < 0.0);
    if opposed { remainder + b } else { remainder }
}

/// The quotient, rounded towards zero.
pub fn integer_div(a: i128, b: i128) -> Result<i128> {
    a.checked_div(b).ok_or(KernelError::DivisionByZero)
}

/// The quotient, rounded down.
pub fn integer_floor_div(a: i128, b: i128) -> Result<i128> {
    let quotient = integer_div(a, b)?;
    Ok(quotient - i128::from(quotient * b != a && (a < 0) != (b < 0)))
}

/// The remainder that has the divisor's sign.
pub fn integer_floor_mod(a: i128, b: i128) -> Result<i128> {
    Ok(a - integer_floor_div(a, b)? * b)
}

/// `base` to the power of `exponent`, wrapping.
pub fn integer_pow(mut base: i128, mut exponent: i128) -> Result<i128> {
    require(exponent >= 0, "an integer has no negative powers")?;
    let mut power: i128 = 1;
    while exponent > 0 {
        if exponent & 1 == 1 {
            power = power.wrapping_mul(base);
        }
        base = base.wrapping_mul(base);
        exponent >>= 1;
    }
    Ok(power)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floored_division_matches_python() {
        let pairs = [(7, 2), (-7, 2), (7, -2), (-7, -2), (-6, 2)];
        let quotients = pairs.map(|(a, b)| integer_floor_div(a, b).unwrap());
        let remainders = pairs.map(|(a, b)| integer_floor_mod(a, b).unwrap());
        assert_eq!(quotients, [3, -4, -4, 3, -3]);
        assert_eq!(remainders, [1, 1, -1, -1, 0]);
        assert_eq!(floor_mod(-7.5, 2.0), 0.5);
    }

    #[test]
    fn integers_refuse_what_has_no_answer() {
        assert_eq!(integer_floor_mod(1, 0), Err(KernelError::DivisionByZero));
        assert!(integer_pow(2, -1).is_err());
    }
}
