//! The Rust types that stand for element types.

use std::fmt::Debug;

use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

use crate::DType;

/// A boolean as files store it: any byte but zero is true.
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
#[repr(transparent)]
pub struct Bool(u8);

impl Bool {
    /// The truth value.
    pub const fn get(self) -> bool {
        self.0 != 0
    }
}

impl PartialEq for Bool {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl From<bool> for Bool {
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

/// A Rust type that holds one element of a tensor.
///
/// The conversions are those of `as`: floats truncate and saturate, integers wrap, and a complex
/// number gives its real part.
pub trait Element: Pod + Debug + Default + PartialEq + Send + Sync {
    /// The element type that this stands for.
    const DTYPE: DType;

    /// Converts from a float.
    fn from_f64(value: f64) -> Self;
    /// Converts from an integer.
    fn from_i64(value: i64) -> Self;
    /// Converts to a float.
    fn to_f64(self) -> f64;
    /// Converts to an integer.
    fn to_i64(self) -> i64;
}

macro_rules! primitives {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;

            fn from_f64(value: f64) -> Self {
                value as Self
            }

            fn from_i64(value: i64) -> Self {
                value as Self
            }

            fn to_f64(self) -> f64 {
                self as f64
            }

            fn to_i64(self) -> i64 {
                self as i64
            }
        }
    )*};
}

primitives!(f32 => F32, f64 => F64, i8 => I8, i16 => I16, i32 => I32, i64 => I64);
primitives!(u8 => U8, u16 => U16, u32 => U32, u64 => U64);

macro_rules! through_f64 {
    ($($rust:ty => $dtype:ident, $from:expr, $to:expr;)*) => {$(
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;

            fn from_f64(value: f64) -> Self {
                $from(value)
            }

            fn from_i64(value: i64) -> Self {
                $from(value as f64)
            }

            fn to_f64(self) -> f64 {
                $to(self)
            }

            fn to_i64(self) -> i64 {
                $to(self) as i64
            }
        }
    )*};
}

// Halves are rounded by way of float32, as the frameworks round them. Their own `from_f64` drops the
// last bits first, and so takes a number just past a tie for the tie.
through_f64! {
    f16 => F16, |x| f16::from_f32(x as f32), f16::to_f64;
    bf16 => BF16, |x| bf16::from_f32(x as f32), bf16::to_f64;
    Bool => Bool, |x| Bool::from(x != 0.0), |x: Bool| f64::from(u8::from(x.get()));
    Complex32 => C64, |x| Complex32::from(x as f32), |x: Complex32| f64::from(x.re);
    Complex64 => C128, Complex64::from, |x: Complex64| x.re;
}

/// Evaluates `$body` with `$T` naming the [`Element`] of `$dtype`, or `$otherwise` where it has none.
#[macro_export]
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr, _ => $otherwise:expr $(,)?) => {
        $crate::with_element!(@match $dtype, $T, $body, $otherwise;
            F32 f32, F64 f64, F16 $crate::f16, BF16 $crate::bf16,
            I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64,
            Bool $crate::Bool, C64 $crate::Complex32, C128 $crate::Complex64)
    };
    (@match $dtype:expr, $T:ident, $body:expr, $otherwise:expr; $($variant:ident $rust:ty),*) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $rust;
                $body
            })*
            _ => $otherwise,
        }
    };
}
