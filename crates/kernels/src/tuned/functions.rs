//! Transcendental functions of vectors, accurate to a few units in the last place.

use std::f32::consts::{FRAC_2_SQRT_PI, LN_2, LOG2_E};

use super::vector::Vector;

/// A polynomial whose highest coefficient comes first.
#[inline(always)]
fn polynomial<V: Vector>(x: V, coefficients: &[f32]) -> V {
    let mut sum = V::splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, V::splat(coefficient));
    }
    sum
}

/// A whole `n` and a small `p` for which `e^x = 2^n (1 + p)`.
#[inline(always)]
fn reduce<V: Vector>(x: V) -> (V, V) {
    /// The leading bits of ln 2, few enough that their products with `n` are exact.
    const HIGH: f32 = f32::from_bits(LN_2.to_bits() & 0xffff_f000);
    const LOW: f32 = (std::f64::consts::LN_2 - HIGH as f64) as f32;
    const TAYLOR: [f32; 6] = [
        1.0 / 5040.0,
        1.0 / 720.0,
        1.0 / 120.0,
        1.0 / 24.0,
        1.0 / 6.0,
        0.5,
    ];
    let n = x.scale(LOG2_E).round();
    let r = n.mul_add(V::splat(-LOW), n.mul_add(V::splat(-HIGH), x));
    (n, polynomial(r, &TAYLOR).mul_add(r.mul(r), r))
}

#[inline(always)]
pub(super) fn exp<V: Vector>(x: V) -> V {
    let (n, p) = reduce(x.clamp([-104.0, 89.0]));
    // The power is applied in two halves, which lets the result overflow or become subnormal.
    let half = n.scale(0.5).round();
    p.offset(1.0).mul(half.exp2()).mul(n.sub(half).exp2())
}

/// [`exp`] for `x <= 0`, and 0 where that would be subnormal, which processors are slow at.
#[inline(always)]
pub(super) fn decay<V: Vector>(x: V) -> V {
    let least = V::splat(-87.0);
    let (n, p) = reduce(least.max(x));
    let power = n.exp2();
    x.if_less(least, V::splat(0.0), power.mul_add(p, power))
}

#[inline(always)]
pub(super) fn logistic<V: Vector>(x: V) -> V {
    let small = decay(x.min(x.scale(-1.0)));
    x.if_less(V::splat(0.0), small, V::splat(1.0))
        .div(small.offset(1.0))
}

/// `e^x - 1` for `x <= 0`, which keeps its accuracy near zero.
#[inline(always)]
pub(super) fn decay_less_one<V: Vector>(x: V) -> V {
    let (n, p) = reduce(V::splat(-20.0).max(x));
    let power = n.exp2();
    power.mul_add(p, power.offset(-1.0))
}

#[inline(always)]
pub(super) fn tanh<V: Vector>(x: V) -> V {
    let less_one = decay_less_one(x.abs().scale(-2.0));
    let negative = less_one.div(less_one.offset(2.0));
    x.if_less(V::splat(0.0), negative, negative.abs())
}

/// `1 - erf(x)`. Its relative error grows with `x²`, whose rounding the exponential magnifies.
#[inline(always)]
pub(super) fn erfc<V: Vector>(x: V) -> V {
    /// A least-squares fit of `erfc(z) e^(z²) / t` in `t = 2 / (2 + z)`, for `z` up to 10. Its
    /// relative error is under 2e-7.
    const FIT: [f32; 9] = [
        -0.061_875_58,
        0.297_187_86,
        -0.511_090_64,
        0.302_882,
        -0.042_020_146,
        0.208_503_04,
        0.241_802_2,
        0.282_532_5,
        0.282_078_6,
    ];
    let t = V::splat(2.0).div(x.abs().offset(2.0));
    let tail = decay(x.mul(x).scale(-1.0)).mul(polynomial(t, &FIT).mul(t));
    x.if_less(V::splat(0.0), V::splat(2.0).sub(tail), tail)
}

/// The Taylor series near zero, where `1 - erfc(x)` would cancel.
#[inline(always)]
pub(super) fn erf<V: Vector>(x: V) -> V {
    const TAYLOR: [f32; 6] = [
        -1.0 / 1320.0,
        1.0 / 216.0,
        -1.0 / 42.0,
        0.1,
        -1.0 / 3.0,
        1.0,
    ];
    let square = x.mul(x);
    let near = polynomial(square, &TAYLOR).mul(x.scale(FRAC_2_SQRT_PI));
    square.if_less(V::splat(0.25), near, V::splat(1.0).sub(erfc(x)))
}
