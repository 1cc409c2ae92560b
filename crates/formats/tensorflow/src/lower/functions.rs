//! Mathematical functions that are composed of several core operators.

use litesmith_compose::elementary::{self, widened};
use litesmith_compose::{Complex, activations, bits, conjugate, special};
use litesmith_compose::{incomplete_beta, incomplete_gamma};

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Log1p", |cx| {
        real_or_complex(cx, elementary::log1p, |b, z| b.log(b.add(z, 1.0)?))
    }),
    Lowering::single("Expm1", |cx| {
        real_or_complex(cx, elementary::expm1, elementary::expm1)
    }),
    Lowering::single("Softplus", |cx| real(cx, activations::softplus)),
    Lowering::single("Softsign", |cx| real(cx, activations::softsign)),
    Lowering::single("Selu", |cx| real(cx, activations::selu)),
    Lowering::single("Tan", |cx| {
        real_or_complex(cx, elementary::tan, elementary::tan)
    }),
    Lowering::single("Asin", |cx| real(cx, elementary::asin)),
    Lowering::single("Acos", |cx| real(cx, elementary::acos)),
    Lowering::single("Atan", |cx| real(cx, elementary::atan)),
    Lowering::single("Sinh", |cx| {
        real_or_complex(cx, elementary::sinh, |b, z| {
            b.mul(b.tanh(z)?, complex_cosh(b, z)?)
        })
    }),
    Lowering::single("Cosh", |cx| {
        real_or_complex(cx, elementary::cosh, complex_cosh)
    }),
    Lowering::single("Asinh", |cx| real(cx, elementary::asinh)),
    Lowering::single("Acosh", |cx| real(cx, elementary::acosh)),
    Lowering::single("Atanh", |cx| real(cx, elementary::atanh)),
    Lowering::single("Lgamma", |cx| real(cx, special::lgamma)),
    Lowering::single("Digamma", |cx| real(cx, special::digamma)),
    Lowering::single("Polygamma", polygamma),
    Lowering::single("Zeta", zeta),
    Lowering::single("Igamma", |cx| Ok(gamma_shares(cx)?[0])),
    Lowering::single("Igammac", |cx| Ok(gamma_shares(cx)?[1])),
    Lowering::single("Betainc", beta_share),
    Lowering::single("Erfinv", |cx| real(cx, special::erfinv)),
    Lowering::single("Ndtri", |cx| real(cx, special::normal_quantile)),
    Lowering::single("BesselI0e", |cx| real(cx, special::scaled_bessel_i0)),
    Lowering::single("BesselI1e", |cx| real(cx, special::scaled_bessel_i1)),
    Lowering::single("BesselI0", |cx| unscaled(cx, special::scaled_bessel_i0)),
    Lowering::single("BesselI1", |cx| unscaled(cx, special::scaled_bessel_i1)),
    Lowering::single("IsNan", |cx| unary(cx, elementary::is_nan)),
    Lowering::single("IsInf", |cx| unary(cx, elementary::is_infinite)),
    Lowering::single("IsFinite", |cx| unary(cx, elementary::is_finite)),
    Lowering::single("NextAfter", |cx| binary(cx, elementary::next_after)),
    Lowering::single("ApproximateEqual", approximately_equal),
    Lowering::single("Mod", |cx| binary(cx, elementary::remainder)),
    Lowering::single("TruncateMod", |cx| binary(cx, elementary::remainder)),
    Lowering::single("TruncateDiv", truncated_quotient),
    Lowering::single("DivNoNan", |cx| zero_with(cx, 1, |b, x, y| b.div(x, y))),
    Lowering::single("MulNoNan", |cx| zero_with(cx, 1, |b, x, y| b.mul(x, y))),
    Lowering::single("Xdivy", |cx| zero_with(cx, 0, |b, x, y| b.div(x, y))),
    Lowering::single("Xlogy", |cx| {
        zero_with(cx, 0, |b, x, y| b.mul(x, b.log(y)?))
    }),
    Lowering::single("Xlog1py", |cx| {
        zero_with(cx, 0, |b, x, y| {
            b.mul(x, widened(b, y, &|y| elementary::log1p(b, y))?)
        })
    }),
    Lowering::single("BitwiseAnd", |cx| binary(cx, bits::and)),
    Lowering::single("BitwiseOr", |cx| binary(cx, bits::or)),
    Lowering::single("BitwiseXor", |cx| binary(cx, bits::xor)),
    Lowering::single("Invert", |cx| unary(cx, bits::invert)),
    Lowering::single("LeftShift", |cx| binary(cx, bits::left_shift)),
    Lowering::single("RightShift", |cx| binary(cx, bits::right_shift)),
    Lowering::single("PopulationCount", |cx| unary(cx, bits::population_count)),
    Lowering::single("Complex", |cx| {
        binary(cx, |b, re, im| Complex { re, im }.join(b))
    })
    .ignoring(&["Tout"]),
    Lowering::single("Real", |cx| Ok(parts(cx)?.re)).ignoring(&["Tout"]),
    Lowering::single("Imag", |cx| Ok(parts(cx)?.im)).ignoring(&["Tout"]),
    Lowering::single("Angle", |cx| parts(cx)?.angle(cx)).ignoring(&["Tout"]),
    Lowering::single("ComplexAbs", |cx| direct(cx, ops::ComplexAbs)).ignoring(&["Tout"]),
    Lowering::single("Conj", |cx| unary(cx, conjugate)),
];

/// A function of real floats.
fn real(cx: &Context, function: Unary) -> Result<Value> {
    widened(cx, cx.operand(0)?, &|x| function(cx, x))
}

fn real_or_complex(cx: &Context, of_real: Unary, of_complex: Unary) -> Result<Value> {
    match cx.dtype(cx.operand(0)?).is_complex() {
        true => unary(cx, of_complex),
        false => real(cx, of_real),
    }
}

fn complex_cosh(b: &Builder, z: Value) -> Result<Value> {
    b.mul(b.add(b.exp(z)?, b.exp(b.neg(z)?)?)?, 0.5)
}

fn notice_large_parameters(cx: &Context) {
    cx.notice("the function loses accuracy as its parameters grow, and is unreliable past 200");
}

fn gamma_shares(cx: &Context) -> Result<[Value; 2]> {
    let [a, x] = cx.operands()?;
    notice_large_parameters(cx);
    incomplete_gamma(cx, a, x)
}

fn beta_share(cx: &Context) -> Result<Value> {
    let [p, q, x] = cx.operands()?;
    notice_large_parameters(cx);
    incomplete_beta(cx, p, q, x)
}

/// A Bessel function, from its product with `exp(-|x|)`.
fn unscaled(cx: &Context, scaled: Unary) -> Result<Value> {
    widened(cx, cx.operand(0)?, &|x| {
        cx.mul(scaled(cx, x)?, cx.exp(cx.abs(x)?)?)
    })
}

fn zeta(cx: &Context) -> Result<Value> {
    let [s, q] = cx.operands()?;
    notice_domain(cx, q);
    special::zeta(cx, s, q)
}

fn notice_domain(cx: &Context, argument: Value) {
    if cx.graph().uniform(argument).is_none_or(|x| x <= 0.0) {
        cx.notice("the zeta function is not a number unless its second argument is positive");
    }
}

/// Derivative `n` of digamma is `(-1) ^ (n + 1) n! zeta(n + 1, x)`.
fn polygamma(cx: &Context) -> Result<Value> {
    let [order, x] = cx.operands()?;
    notice_domain(cx, x);
    let next = cx.add(order, 1.0)?;
    let sign = cx.sub(cx.mul(cx.floor_mod(order, 2.0)?, 2.0)?, 1.0)?;
    let factor = cx.mul(sign, cx.round(cx.exp(special::lgamma(cx, next)?)?)?)?;
    let derivative = cx.mul(factor, special::zeta(cx, next, x)?)?;
    let derivative = cx.select(cx.equal(order, cx.floor(order)?)?, derivative, f64::NAN)?;
    cx.select(cx.equal(order, 0.0)?, special::digamma(cx, x)?, derivative)
}

fn approximately_equal(cx: &Context) -> Result<Value> {
    let ([x, y], tolerance) = (cx.operands()?, cx.attribute_or("tolerance", 1e-5_f32)?);
    cx.less_equal(cx.abs(cx.sub(x, y)?)?, f64::from(tolerance))
}

fn truncated_quotient(cx: &Context) -> Result<Value> {
    let quotient = direct(cx, ops::Div::default())?;
    match cx.dtype(quotient).is_float() {
        true => elementary::truncate(cx, quotient),
        false => Ok(quotient),
    }
}

/// A function that is 0 wherever the operand at `position` is.
fn zero_with(cx: &Context, position: usize, function: Binary) -> Result<Value> {
    let is_zero = cx.equal(cx.operand(position)?, 0.0)?;
    cx.select(is_zero, 0.0, binary(cx, function)?)
}

fn parts(cx: &Context) -> Result<Complex> {
    Complex::of(cx, cx.operand(0)?)
}
