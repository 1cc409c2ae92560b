//! The regularized incomplete gamma and beta functions, by series and continued fractions that
//! are summed from their last term.

use litesmith_ir::{Builder, Result, Value};

use crate::elementary::finite_log1p;
use crate::iteration::iterate;
use crate::special::lgamma;

/// Enough for parameters up to 200, where float32 has lost four digits of the leading factor.
const TERMS: i64 = 80;

/// Applies `step` to its own result with `k` from [`TERMS`] down to 1, starting from zeros.
fn backwards(
    b: &Builder,
    like: Value,
    step: &dyn Fn(Value, Value) -> Result<Value>,
) -> Result<Value> {
    let [result] = iterate(
        b,
        b.int(TERMS),
        [b.full_like(like, 0.0)?],
        &|number, [rest]| {
            Ok([step(
                b.cast(b.sub(TERMS as f64, number)?, b.dtype(like))?,
                rest,
            )?])
        },
    )?;
    Ok(result)
}

/// The shares of the integral for `gamma(a)` that lie below and above `x`.
pub fn incomplete_gamma(b: &Builder, a: Value, x: Value) -> Result<[Value; 2]> {
    let lead = b.exp(b.sub(b.sub(b.mul(a, b.log(x)?)?, x)?, lgamma(b, a)?)?)?;
    let series = backwards(b, lead, &|k, rest| {
        b.div(b.mul(b.add(rest, 1.0)?, x)?, b.add(a, k)?)
    })?;
    let below = b.div(b.mul(lead, b.add(series, 1.0)?)?, a)?;
    let excess = b.add(b.sub(x, a)?, 1.0)?;
    let fraction = backwards(b, lead, &|k, rest| {
        b.div(
            b.mul(k, b.sub(k, a)?)?,
            b.sub(b.add(excess, b.mul(k, 2.0)?)?, rest)?,
        )
    })?;
    let above = b.select(
        b.greater(x, 1e30)?,
        0.0,
        b.div(lead, b.sub(excess, fraction)?)?,
    )?;

    let is_valid = b.and(b.greater(a, 0.0)?, b.greater_equal(x, 0.0)?)?;
    let either = |low, high| {
        b.select(
            is_valid,
            b.select(b.less(excess, 2.0)?, low, high)?,
            f64::NAN,
        )
    };
    Ok([
        either(below, b.sub(1.0, above)?)?,
        either(b.sub(1.0, below)?, above)?,
    ])
}

/// The share of the integral for `beta(p, q)` that lies below `x`.
pub fn incomplete_beta(b: &Builder, p: Value, q: Value, x: Value) -> Result<Value> {
    let (sum, is_valid) = (
        b.add(p, q)?,
        b.and(b.greater(b.minimum(p, q)?, 0.0)?, b.within(x, 0.0, 1.0)?)?,
    );
    let powers = b.add(b.mul(p, b.log(x)?)?, b.mul(q, finite_log1p(b, b.neg(x)?)?)?)?;
    let beta = b.sub(b.add(lgamma(b, p)?, lgamma(b, q)?)?, lgamma(b, sum)?)?;
    let lead = b.exp(b.sub(powers, beta)?)?;

    // The fraction converges below the mean. Above it, the other end's share is found.
    let is_low = b.less(b.mul(x, b.add(sum, 2.0)?)?, b.add(p, 1.0)?)?;
    let (p, q) = (b.select(is_low, p, q)?, b.select(is_low, q, p)?);
    let x = b.select(is_low, x, b.sub(1.0, x)?)?;
    let fraction = backwards(b, lead, &|k, rest| {
        let (m, top) = (b.sub(k, 1.0)?, b.add(p, b.mul(k, 2.0)?)?);
        let middle = b.sub(top, 1.0)?;
        let term = |above, other, rest| {
            b.div(
                b.mul(above, x)?,
                b.mul(b.mul(middle, other)?, b.add(rest, 1.0)?)?,
            )
        };
        let even = term(b.mul(k, b.sub(q, k)?)?, top, rest)?;
        b.neg(term(
            b.mul(b.add(p, m)?, b.add(sum, m)?)?,
            b.sub(top, 2.0)?,
            even,
        )?)
    })?;
    let share = b.div(lead, b.mul(p, b.add(fraction, 1.0)?)?)?;
    b.select(
        is_valid,
        b.select(is_low, share, b.sub(1.0, share)?)?,
        f64::NAN,
    )
}
