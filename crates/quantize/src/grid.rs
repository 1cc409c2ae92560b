//! Ranges of real numbers, and the evenly spaced levels that cover them.

use std::sync::Arc;

use litesmith_ir::{Graph, Quantization, Type, Value};
use litesmith_tensor::{DType, Tensor};

use crate::Result;

/// The real numbers from `min` to `max`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Range {
    /// The least.
    pub min: f32,
    /// The greatest.
    pub max: f32,
}

impl Range {
    /// The range of no numbers: its union with any other is that one.
    pub const EMPTY: Self = Self::new(f32::INFINITY, f32::NEG_INFINITY);

    /// The numbers from `min` to `max`.
    pub const fn new(min: f32, max: f32) -> Self {
        Self { min, max }
    }

    /// The range of some numbers, NaNs aside.
    pub fn of(values: &[f32]) -> Self {
        let points = values.iter().map(|&value| Self::new(value, value));
        points.fold(Self::EMPTY, Self::union)
    }

    /// The smallest range that holds both.
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self::new(self.min.min(other.min), self.max.max(other.max))
    }

    /// The smallest range that holds this one and 0, as every grid does.
    #[must_use]
    pub fn with_zero(self) -> Self {
        self.union(Self::new(0.0, 0.0))
    }

    /// The range of the numbers times a positive factor.
    #[must_use]
    pub fn times(self, factor: f32) -> Self {
        Self::new(self.min * factor, self.max * factor)
    }

    /// The length that a grid for it covers.
    pub fn span(self) -> f32 {
        let Self { min, max } = self.with_zero();
        max - min
    }

    /// The greatest distance from 0.
    pub fn magnitude(self) -> f32 {
        let Self { min, max } = self.with_zero();
        max.max(-min)
    }
}

/// The levels of a tensor with one scale: `real = scale * (stored - zero_point)`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Grid {
    /// The type of the stored integers: int8, uint8 or int16.
    pub dtype: DType,
    /// The size of one step.
    pub scale: f32,
    /// The integer that stands for zero.
    pub zero_point: i64,
}

impl Grid {
    /// The finest grid that covers a finite range and has 0 as a level. An int16 one is symmetric.
    pub fn covering(range: Range, dtype: DType) -> Self {
        /// Products of two such scales, as biases have, must stay normal float32 numbers.
        const LEAST_MAGNITUDE: f32 = 1e-12;
        let range = match range.magnitude() < LEAST_MAGNITUDE {
            true => Range::new(-1e-6, 1e-6),
            false => range.with_zero(),
        };
        let (low, high) = levels(dtype);
        let (scale, zero_point) = match dtype {
            DType::I16 => (f64::from(range.magnitude()) / high as f64, 0),
            _ => {
                let scale = (f64::from(range.max) - f64::from(range.min)) / (high - low) as f64;
                (scale, low - (f64::from(range.min) / scale).round() as i64)
            }
        };
        Self {
            dtype,
            scale: scale as f32,
            zero_point,
        }
    }

    /// The finest grid that covers a finite range and has a zero point of 0.
    pub fn symmetric(range: Range, dtype: DType) -> Self {
        let Range { min, max } = Self::covering(range, DType::I16).range();
        let scale = max.min(-min) / levels(dtype).1 as f32;
        Self {
            dtype,
            scale,
            zero_point: 0,
        }
    }

    /// The grid that LiteRT demands of a kernel whose results have this range.
    pub(crate) fn of_kernel(range: Range, dtype: DType) -> Self {
        let (low, high) = levels(dtype);
        let (scale, zero_point) = match dtype {
            DType::I16 => (range.magnitude() / -low as f32, 0),
            _ => {
                let scale = range.span() / (high - low + 1) as f32;
                (scale, high.min(low - (range.min / scale) as i64))
            }
        };
        Self {
            dtype,
            scale,
            zero_point,
        }
    }

    /// The same levels in another type of the same width.
    #[must_use]
    pub fn stored_as(self, dtype: DType) -> Self {
        let zero_point = self.zero_point - levels(self.dtype).0 + levels(dtype).0;
        Self {
            dtype,
            zero_point,
            ..self
        }
    }

    /// The stored integer that is nearest to a real number.
    pub fn level(self, real: f32) -> i64 {
        let (low, high) = levels(self.dtype);
        ((real / self.scale).round() as i64)
            .saturating_add(self.zero_point)
            .clamp(low, high)
    }

    /// A quantized constant of a graph, with the nearest level to each of some floats.
    pub(crate) fn add_constant(self, graph: &mut Graph, reals: &Tensor) -> Result<Value> {
        let levels: Vec<_> = reals
            .values::<f32>()?
            .iter()
            .map(|&real| self.level(real))
            .collect();
        let stored = Tensor::from_i64s(self.dtype, reals.shape(), &levels)?;
        Ok(graph.add_quantized(stored.into(), Some(self.quantization())))
    }

    /// The grid of a type that has one scale.
    pub fn of(ty: &Type) -> Option<Self> {
        match **ty.quantization.as_ref()? {
            Quantization::PerTensor { scale, zero_point } => Some(Self {
                dtype: ty.dtype,
                scale,
                zero_point,
            }),
            _ => None,
        }
    }

    /// From the lowest level to the highest.
    pub fn range(self) -> Range {
        let real = |level: i64| self.scale * (level - self.zero_point) as f32;
        let (low, high) = levels(self.dtype);
        Range::new(real(low), real(high))
    }

    /// The grid as part of a type.
    pub fn quantization(self) -> Arc<Quantization> {
        let Self {
            scale, zero_point, ..
        } = self;
        Arc::new(Quantization::PerTensor { scale, zero_point })
    }

    /// The type of a tensor with the shape of `like` and these levels.
    pub fn ty(self, like: &Type) -> Type {
        Type {
            quantization: Some(self.quantization()),
            ..like.with_dtype(self.dtype)
        }
    }
}

/// The least and the greatest stored integer.
pub(crate) fn levels(dtype: DType) -> (i64, i64) {
    let count = 1_i64 << dtype.bits();
    match dtype {
        DType::U8 => (0, count - 1),
        _ => (-count / 2, count / 2 - 1),
    }
}
