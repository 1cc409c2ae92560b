//! Registers in plain Rust, for any processor.

use std::array::from_fn;

use super::{Integers, Narrow, Register, Vector};

#[derive(Clone, Copy)]
pub(in crate::tuned) struct Plain<T, const LANES: usize>([T; LANES]);

/// Kept out of line, like [`set_first`], so that its loop is not compiled into every tile.
#[inline(never)]
fn padded<T: Copy + Default, const LANES: usize>(values: &[T]) -> [T; LANES] {
    from_fn(|lane| values.get(lane).copied().unwrap_or_default())
}

#[inline(never)]
fn set_first<T: Copy, const LANES: usize>(lanes: [T; LANES], values: &mut [T]) {
    values.iter_mut().zip(lanes).for_each(|(to, x)| *to = x);
}

/// Defines methods by what they do to one lane of each argument.
macro_rules! lanewise {
    ($($name:ident($first:ident $(, $rest:ident)*) = $lane:expr;)*) => {$(
        #[inline(always)]
        fn $name(self $(, $rest: Self)*) -> Self {
            Self(from_fn(|lane| {
                let $first = self.0[lane];
                $(let $rest = $rest.0[lane];)*
                $lane
            }))
        }
    )*};
}

/// Defines what registers of every type do alike.
macro_rules! register {
    ($lane:ty) => {
        type Lane = $lane;
        const LANES: usize = LANES;

        #[inline(always)]
        fn splat(value: $lane) -> Self {
            Self([value; LANES])
        }

        #[inline(always)]
        fn read(values: &[$lane]) -> Self {
            match values.first_chunk() {
                Some(&lanes) => Self(lanes),
                None => Self(padded(values)),
            }
        }

        #[inline(always)]
        fn write(self, values: &mut [$lane]) {
            match values.first_chunk_mut() {
                Some(lanes) => *lanes = self.0,
                None => set_first(self.0, values),
            }
        }

        lanewise! {
            max(a, b) = if a > b { a } else { b };
            min(a, b) = if a < b { a } else { b };
        }
    };
}

impl<const LANES: usize> Register for Plain<f32, LANES> {
    register!(f32);

    lanewise! {
        add(a, b) = a + b;
        sub(a, b) = a - b;
        mul(a, b) = a * b;
    }
}

impl<const LANES: usize> Vector for Plain<f32, LANES> {
    type Integers = Plain<i32, LANES>;

    lanewise! {
        div(a, b) = a / b;
        // Elsewhere a fused product may be a slow library call.
        mul_add(a, b, c) = if cfg!(target_arch = "aarch64") { a.mul_add(b, c) } else { a * b + c };
        sqrt(a) = a.sqrt();
        if_less(a, b, then, otherwise) = if a < b { then } else { otherwise };
        or_nan(a, probe) = if probe.is_nan() { probe } else { a };
        // Adding 2^23 leaves the biased exponent in the low bits.
        exp2(a) = f32::from_bits((a + 8_388_735.0).to_bits() << 23);
    }

    #[inline(always)]
    fn zip(self, other: Self) -> [Self; 2] {
        let lane = |at: usize| [self.0, other.0][at % 2][at / 2];
        [Self(from_fn(lane)), Self(from_fn(|at| lane(LANES + at)))]
    }

    #[inline(always)]
    fn any_less(self, other: Self) -> bool {
        (0..LANES).any(|lane| self.0[lane] < other.0[lane])
    }

    #[inline(always)]
    fn truncate(self) -> Self::Integers {
        Plain(from_fn(|lane| self.0[lane] as i32))
    }

    #[inline(always)]
    fn convert(integers: Self::Integers) -> Self {
        Self(from_fn(|lane| integers.0[lane] as f32))
    }
}

impl<const LANES: usize> Register for Plain<i32, LANES> {
    register!(i32);

    lanewise! {
        add(a, b) = a.wrapping_add(b);
        sub(a, b) = a.wrapping_sub(b);
        mul(a, b) = a.wrapping_mul(b);
    }
}

impl<const LANES: usize> Integers for Plain<i32, LANES> {
    lanewise! {
        shift_left(a, bits) = a.wrapping_shl(bits.cast_unsigned());
        shift_right(a, bits) = a.wrapping_shr(bits.cast_unsigned());
        multiply_high(a, b) = (i64::from(a).wrapping_mul(b.into()).wrapping_add(1 << 30) >> 31) as i32;
        multiply_add_high(a, b, low, high) = {
            let term = i64::from(high) << 32 | i64::from(low.cast_unsigned());
            (i64::from(a).wrapping_mul(b.into()).wrapping_add(term) >> 32) as i32
        };
        dot_halves(a, b) = {
            let low = i32::from(a as i16).wrapping_mul((b as i16).into());
            low.wrapping_add((a >> 16).wrapping_mul(b >> 16))
        };
    }

    #[inline(always)]
    fn read_narrow(narrow: Narrow, bytes: &[u8]) -> Self {
        let count = bytes.len() / narrow.size();
        match count >= LANES {
            true => Self(from_fn(|lane| narrow.get(bytes, lane))),
            false => Self(from_fn(|lane| {
                if lane < count {
                    narrow.get(bytes, lane)
                } else {
                    0
                }
            })),
        }
    }

    #[inline(always)]
    fn write_narrow(self, narrow: Narrow, bytes: &mut [u8]) {
        for (lane, value) in (0..bytes.len() / narrow.size()).zip(self.0) {
            narrow.set(bytes, lane, value);
        }
    }
}
