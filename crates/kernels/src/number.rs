//! The few wide types that kernels compute in, whatever type the elements are stored in.

use std::ops::{Add, Mul};

use bytemuck::Pod;
use litesmith_tensor::{Complex32, Complex64, DType, Element};

/// A type that elements are widened to before arithmetic and narrowed from after it.
pub(crate) trait Wide: Pod + Default + PartialEq {
    /// The element type that needs no conversion.
    const NATIVE: Option<DType>;

    fn widen<T: Element>(element: T) -> Self;

    /// Floats round to nearest, and integers wrap.
    fn narrow<T: Element>(self) -> T;
}

impl Wide for f32 {
    const NATIVE: Option<DType> = Some(DType::F32);

    fn widen<T: Element>(element: T) -> Self {
        element.to_f64() as Self
    }

    fn narrow<T: Element>(self) -> T {
        T::from_f64(self.into())
    }
}

impl Wide for f64 {
    const NATIVE: Option<DType> = Some(DType::F64);

    fn widen<T: Element>(element: T) -> Self {
        element.to_f64()
    }

    fn narrow<T: Element>(self) -> T {
        T::from_f64(self)
    }
}

/// Exact for wrapping sums and products of every integer type.
impl Wide for i64 {
    const NATIVE: Option<DType> = Some(DType::I64);

    fn widen<T: Element>(element: T) -> Self {
        element.to_i64()
    }

    fn narrow<T: Element>(self) -> T {
        T::from_i64(self)
    }
}

/// Holds every integer type in order, which division and comparison need.
impl Wide for i128 {
    const NATIVE: Option<DType> = None;

    fn widen<T: Element>(element: T) -> Self {
        match T::DTYPE {
            DType::U64 => element.to_i64().cast_unsigned().into(),
            _ => element.to_i64().into(),
        }
    }

    fn narrow<T: Element>(self) -> T {
        T::from_i64(self as i64)
    }
}

impl Wide for Complex64 {
    const NATIVE: Option<DType> = Some(DType::C128);

    fn widen<T: Element>(element: T) -> Self {
        match T::DTYPE {
            DType::C128 => bytemuck::cast(element),
            DType::C64 => {
                let Complex32 { re, im } = bytemuck::cast(element);
                Self::new(re.into(), im.into())
            }
            _ => element.to_f64().into(),
        }
    }

    fn narrow<T: Element>(self) -> T {
        match T::DTYPE {
            DType::C128 => bytemuck::cast(self),
            DType::C64 => bytemuck::cast(Complex32::new(self.re as f32, self.im as f32)),
            _ => T::from_f64(self.re),
        }
    }
}

/// A wide type that sums of products are accumulated in.
pub(crate) trait Ring: Wide + Add<Output = Self> + Mul<Output = Self> {
    fn plus(self, other: Self) -> Self {
        self + other
    }

    fn times(self, other: Self) -> Self {
        self * other
    }
}

impl Ring for f32 {}
impl Ring for f64 {}
impl Ring for Complex64 {}

impl Ring for i64 {
    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }

    fn times(self, other: Self) -> Self {
        self.wrapping_mul(other)
    }
}

/// Evaluates `$body` with `$R` naming the [`Ring`] that products of `$dtype` are summed in.
macro_rules! with_ring {
    ($dtype:expr, $R:ident => $body:expr) => {
        match $dtype {
            litesmith_tensor::DType::F64 => {
                type $R = f64;
                $body
            }
            dtype if dtype.is_float() => {
                type $R = f32;
                $body
            }
            dtype if dtype.is_complex() => {
                type $R = litesmith_tensor::Complex64;
                $body
            }
            _ => {
                type $R = i64;
                $body
            }
        }
    };
}

pub(crate) use with_ring;
