//! A vector in plain Rust, for any processor.

use std::array::from_fn;

use super::Vector;

#[derive(Clone, Copy)]
pub(super) struct Plain<const LANES: usize>([f32; LANES]);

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

impl<const LANES: usize> Vector for Plain<LANES> {
    const LANES: usize = LANES;

    #[inline(always)]
    fn splat(value: f32) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    fn read(values: &[f32]) -> Self {
        match values.first_chunk() {
            Some(&lanes) => Self(lanes),
            None => Self(from_fn(|lane| values.get(lane).copied().unwrap_or(0.0))),
        }
    }

    #[inline(always)]
    fn write(self, values: &mut [f32]) {
        match values.first_chunk_mut() {
            Some(lanes) => *lanes = self.0,
            None => values.iter_mut().zip(self.0).for_each(|(to, x)| *to = x),
        }
    }

    lanewise! {
        add(a, b) = a + b;
        sub(a, b) = a - b;
        mul(a, b) = a * b;
        div(a, b) = a / b;
        // Elsewhere a fused product may be a slow library call.
        mul_add(a, b, c) = if cfg!(target_arch = "aarch64") { a.mul_add(b, c) } else { a * b + c };
        sqrt(a) = a.sqrt();
        max(a, b) = if a > b { a } else { b };
        min(a, b) = if a < b { a } else { b };
        if_less(a, b, then, otherwise) = if a < b { then } else { otherwise };
        or_nan(a, probe) = if probe.is_nan() { probe } else { a };
        // Adding 2^23 leaves the biased exponent in the low bits.
        exp2(a) = f32::from_bits((a + 8_388_735.0).to_bits() << 23);
    }
}
