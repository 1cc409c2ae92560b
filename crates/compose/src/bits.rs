//! Bit operations on integers of any width, from exclusive or, right shifts and arithmetic.

use litesmith_ir::{Builder, Result, Value, ensure};
use litesmith_tensor::{DType, Tensor};

type OnWords = fn(&Builder, Value, Value) -> Result<Value>;

fn check(b: &Builder, x: Value) -> Result<DType> {
    let dtype = b.dtype(x);
    ensure!(dtype.is_integer(), "it takes integers, not {dtype}");
    Ok(dtype)
}

/// Applies a bitwise function of int32. Narrower integers are widened, and wider ones split.
fn by_words(b: &Builder, x: Value, y: Value, work: OnWords) -> Result<Value> {
    let dtype = check(b, x)?;
    let convert = |value, to| match dtype.bits() {
        ..32 => b.cast(value, to),
        _ => b.bitcast(value, to),
    };
    let words = work(b, convert(x, DType::I32)?, convert(y, DType::I32)?)?;
    convert(words, dtype)
}

/// `x + y - (x ^ y)` is twice `x & y`. Taken of the halves it cannot overflow, and lacks only the
/// lowest bit.
fn and_words(b: &Builder, x: Value, y: Value) -> Result<Value> {
    for (value, mask) in [(x, y), (y, x)] {
        let mask = b.graph().uniform(mask).filter(|_| b.rank(mask) == 0);
        let modulus = mask.map(|mask| mask as i64 + 1);
        if let Some(modulus @ 1..=0x4000_0000) = modulus.filter(|m| m.count_ones() == 1) {
            return b.floor_mod(value, modulus as f64);
        }
    }
    let (half_x, half_y) = (b.right_shift(x, 1.0)?, b.right_shift(y, 1.0)?);
    let upper = b.sub(b.add(half_x, half_y)?, b.xor(half_x, half_y)?)?;
    b.add(upper, b.mul(b.floor_mod(x, 2.0)?, b.floor_mod(y, 2.0)?)?)
}

/// The bits that both have.
pub fn and(b: &Builder, x: Value, y: Value) -> Result<Value> {
    by_words(b, x, y, and_words)
}

/// The bits that either has.
pub fn or(b: &Builder, x: Value, y: Value) -> Result<Value> {
    by_words(b, x, y, |b, x, y| b.xor(b.xor(x, y)?, and_words(b, x, y)?))
}

/// The bits that only one has.
pub fn xor(b: &Builder, x: Value, y: Value) -> Result<Value> {
    match check(b, x)?.bits() {
        64 => by_words(b, x, y, |b, x, y| b.xor(x, y)),
        _ => b.xor(x, y),
    }
}

/// Flips every bit.
pub fn invert(b: &Builder, x: Value) -> Result<Value> {
    xor(
        b,
        x,
        b.constant(Tensor::from_i64s(check(b, x)?, [], &[-1])?),
    )
}

/// The same bits as a signed integer of 32 bits or more, in which products wrap.
fn signed(b: &Builder, x: Value) -> Result<Value> {
    match b.dtype(x).bits() {
        64 => b.bitcast(x, DType::I64),
        _ => b.cast(x, DType::I32),
    }
}

/// A shift's distance as int32, clamped to the width of its type.
fn clamped(b: &Builder, distance: Value) -> Result<Value> {
    let dtype = b.dtype(distance);
    let (distance, most) = (signed(b, distance)?, (dtype.bits() - 1) as f64);
    let too_low = if dtype.is_signed() { 0.0 } else { most };
    let within = b.select(b.less(distance, 0.0)?, too_low, b.minimum(distance, most)?)?;
    b.cast(within, DType::I32)
}

fn power_of_two(b: &Builder, dtype: DType, exponent: Value) -> Result<Value> {
    let powers: Vec<_> = (0..dtype.bits()).map(|bit| 1_i64 << bit).collect();
    let table = b.constant(Tensor::from_i64s(dtype, [powers.len()], &powers)?);
    b.gather(table, exponent, 0)
}

/// Shifts bits up. The distance is clamped to the width of the type.
pub fn left_shift(b: &Builder, x: Value, distance: Value) -> Result<Value> {
    let (dtype, x) = (check(b, x)?, signed(b, x)?);
    let shifted = b.mul(x, power_of_two(b, b.dtype(x), clamped(b, distance)?)?)?;
    match dtype.bits() {
        64 => b.bitcast(shifted, dtype),
        _ => b.cast(shifted, dtype),
    }
}

/// Shifts bits down, keeping any sign. The distance is clamped to the width of the type.
pub fn right_shift(b: &Builder, x: Value, distance: Value) -> Result<Value> {
    let dtype = check(b, x)?;
    if dtype.bits() < 64 {
        return b.right_shift(x, distance);
    }
    let distance = clamped(b, distance)?;
    let [low, high] = b.components(b.bitcast(x, DType::I32)?)?;
    let low = b.bitcast(low, DType::U32)?;
    let high = b.bitcast(
        high,
        if dtype.is_signed() {
            DType::I32
        } else {
            DType::U32
        },
    )?;
    let shift = |word, by| b.cast(b.right_shift(word, b.cast(by, b.dtype(word))?)?, DType::I64);
    let short = b.minimum(distance, 31.0)?;
    let weight = power_of_two(b, DType::I64, b.sub(32.0, short)?)?;
    let both = b.add(
        b.mul(b.cast(high, DType::I64)?, weight)?,
        shift(low, short)?,
    )?;
    let high_alone = shift(high, b.maximum(b.sub(distance, 32.0)?, 0.0)?)?;
    b.bitcast(b.select(b.less(distance, 32.0)?, both, high_alone)?, dtype)
}

/// How many bits are set, as uint8.
pub fn population_count(b: &Builder, x: Value) -> Result<Value> {
    check(b, x)?;
    let table: Vec<_> = (0..=u8::MAX).map(|byte| byte.count_ones().into()).collect();
    let bytes = b.cast(b.bitcast(x, DType::U8)?, DType::I32)?;
    let mut counts = b.gather(b.ints(&table), bytes, 0)?;
    if b.rank(counts) > b.rank(x) {
        counts = b.sum(counts, &[b.rank(x)], false)?;
    }
    b.cast(counts, DType::U8)
}
