//! The Philox 4x32-10 generator in integer operators, so that a seed gives the source's numbers.

use std::f64::consts::TAU;

use litesmith_ir::{Builder, Dim, Result, Value, ensure};
use litesmith_tensor::DType;

use crate::elementary::working_type;

const ROUNDS: usize = 10;
const MULTIPLIERS: [u32; 2] = [0xD251_1F53, 0xCD9E_8D57];
const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];

/// A stream of random bits.
#[derive(Debug, Clone, Copy)]
pub struct Philox {
    /// Which stream, as one 64-bit integer.
    pub key: Value,
    /// Where in it, as a vector of two 64-bit integers, the low one first.
    pub counter: Value,
}

impl Philox {
    /// The first `count` words, as a vector of int32.
    pub fn words(&self, b: &Builder, count: &Dim) -> Result<Value> {
        let halves = |wide| b.components::<2>(b.bitcast(wide, DType::I32)?);
        let mut key = halves(b.reshape(self.key, &[])?)?;
        let [low, high] = b.components(b.bitcast(self.counter, DType::I64)?)?;
        let blocks = b.cast(b.iota(&count.ceil_div(4), &[])?, DType::I64)?;
        let (mut first, mut second) = (halves(b.add(blocks, low)?)?, halves(high)?);
        for _ in 0..ROUNDS {
            let product = |word, by: u32| halves(b.mul(unsigned(b, word)?, f64::from(by))?);
            let [low_0, high_0] = product(first[0], MULTIPLIERS[0])?;
            let [low_1, high_1] = product(second[0], MULTIPLIERS[1])?;
            (first, second) = (
                [b.xor(high_1, b.xor(first[1], key[0])?)?, low_1],
                [b.xor(high_0, b.xor(second[1], key[1])?)?, low_0],
            );
            for (word, step) in key.iter_mut().zip(KEY_STEPS) {
                *word = b.add(*word, f64::from(step.cast_signed()))?;
            }
        }
        b.slice(
            b.flatten(b.pack(&[first, second].concat(), 1)?)?,
            0,
            0,
            count,
        )
    }

    /// A vector of `count` floats from 0 up to 1, each made of as many bits as it can hold.
    pub fn uniform(&self, b: &Builder, dtype: DType, count: &Dim) -> Result<Value> {
        let fraction = |words, bits: i32| {
            let scale = 2_f64.powi(bits);
            b.mul(b.cast(b.floor_mod(words, scale)?, dtype)?, scale.recip())
        };
        match dtype {
            DType::BF16 => fraction(self.words(b, count)?, 7),
            DType::F16 => fraction(self.words(b, count)?, 10),
            DType::F32 => fraction(self.words(b, count)?, 23),
            _ => {
                ensure!(dtype == DType::F64, "it cannot draw {dtype}");
                let [high, low] = pairs(b, self.words(b, &(count * 2))?, count)?;
                let rest = b.mul(b.cast(unsigned(b, low)?, dtype)?, 2_f64.powi(-52))?;
                b.add(fraction(high, 20)?, rest)
            }
        }
    }

    /// A vector of `count` normally distributed floats, by Box and Muller's method.
    pub fn normal(&self, b: &Builder, dtype: DType, count: &Dim) -> Result<Value> {
        let half = count.ceil_div(2);
        let [level, turn] = pairs(
            b,
            self.uniform(b, working_type(dtype), &(&half * 2))?,
            &half,
        )?;
        let radius = b.sqrt(b.mul(b.log(b.maximum(level, 1e-7)?)?, -2.0)?)?;
        let angle = b.mul(turn, TAU)?;
        let points = [b.mul(b.sin(angle)?, radius)?, b.mul(b.cos(angle)?, radius)?];
        b.cast(
            b.slice(b.flatten(b.pack(&points, 1)?)?, 0, 0, count)?,
            dtype,
        )
    }

    /// A vector of `count` integers of 32 or 64 bits, any of which is as likely as any other.
    pub fn integers(&self, b: &Builder, dtype: DType, count: &Dim) -> Result<Value> {
        let words = match dtype.bits() {
            64 => b.reshape(self.words(b, &(count * 2))?, &[count.clone(), Dim::new(2)])?,
            _ => self.words(b, count)?,
        };
        b.bitcast(words, dtype)
    }

    /// A vector of `count` integers from the scalar `low` up to, but not including, `high`.
    pub fn integers_between(
        &self,
        b: &Builder,
        low: Value,
        high: Value,
        count: &Dim,
    ) -> Result<Value> {
        let (dtype, low) = (b.dtype(low), b.cast(low, DType::I64)?);
        let range = b.sub(b.cast(high, DType::I64)?, low)?;
        let offsets = if dtype.bits() == 64 {
            // Read as signed, the upper half of the numbers is 2 ^ 64 too low.
            let bits = self.integers(b, DType::I64, count)?;
            let doubled = |rest| b.floor_mod(b.mul(rest, 2.0)?, range);
            let lost = doubled(doubled(b.floor_mod(2_f64.powi(62), range)?)?)?;
            b.add(
                b.floor_mod(bits, range)?,
                b.select(b.less(bits, 0.0)?, lost, 0.0)?,
            )?
        } else {
            unsigned(b, self.words(b, count)?)?
        };
        b.cast(b.add(b.floor_mod(offsets, range)?, low)?, dtype)
    }
}

/// The bits of int32 words as non-negative int64.
fn unsigned(b: &Builder, words: Value) -> Result<Value> {
    b.cast(b.bitcast(words, DType::U32)?, DType::I64)
}

/// The first and the second elements of `count` pairs in a vector.
fn pairs(b: &Builder, vector: Value, count: &Dim) -> Result<[Value; 2]> {
    b.components(b.reshape(vector, &[count.clone(), Dim::new(2)])?)
}
