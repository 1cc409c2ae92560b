//! The types of values.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use litesmith_tensor::{Constant, DType};

use crate::Dim;

/// The size of each axis. Cloning shares them.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Shape(Arc<[Dim]>);

impl Shape {
    /// A shape with no dynamic dimension.
    pub fn of(sizes: &[usize]) -> Self {
        sizes.iter().map(|&size| Dim::from(size)).collect()
    }

    /// The sizes, if none is dynamic.
    pub fn fixed(&self) -> Option<Vec<usize>> {
        self.iter().map(Dim::size).collect()
    }

    /// The number of elements.
    pub fn count(&self) -> Dim {
        self.iter().product()
    }

    /// Whether constants and one -1 can spell it, as the operand of a reshape.
    pub fn has_constant_form(&self) -> bool {
        let dynamic = self.iter().filter(|dim| dim.fixed().is_none()).count();
        dynamic == 0 || (dynamic == 1 && !self.contains(&Dim::new(0)))
    }
}

impl Deref for Shape {
    type Target = [Dim];

    fn deref(&self) -> &[Dim] {
        &self.0
    }
}

impl FromIterator<Dim> for Shape {
    fn from_iter<I: IntoIterator<Item = Dim>>(dims: I) -> Self {
        Self(dims.into_iter().collect())
    }
}

impl From<Vec<Dim>> for Shape {
    fn from(dims: Vec<Dim>) -> Self {
        Self(dims.into())
    }
}

impl From<&[Dim]> for Shape {
    fn from(dims: &[Dim]) -> Self {
        Self(dims.into())
    }
}

impl<const N: usize> From<[Dim; N]> for Shape {
    fn from(dims: [Dim; N]) -> Self {
        Self(dims.into())
    }
}

/// As users write shapes: `[?, 224, 224, 3]`.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dims: Vec<_> = self.iter().map(Dim::to_string).collect();
        write!(f, "[{}]", dims.join(", "))
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// How stored integers stand for real numbers: `real = scale * (stored - zero_point)`.
#[derive(Debug, Clone, PartialEq)]
pub enum Quantization {
    /// One scale for the whole tensor.
    PerTensor {
        /// The size of one step.
        scale: f32,
        /// The integer that stands for zero.
        zero_point: i64,
    },
    /// A scale for each slice along an axis.
    PerAxis {
        /// The axis that the scales run along.
        axis: usize,
        /// The size of one step in each slice.
        scales: Vec<f32>,
        /// The integer that stands for zero in each slice.
        zero_points: Vec<i64>,
    },
    /// A scale for each run of `size` elements along the last axis.
    PerBlock {
        /// The elements in a block.
        size: usize,
        /// The size of one step in each block.
        scales: Constant,
        /// The integer that stands for zero in each block; 0 where there are none.
        zero_points: Option<Constant>,
    },
}

/// What a value holds.
#[derive(Debug, Clone, PartialEq)]
pub struct Type {
    /// The type of the stored elements.
    pub dtype: DType,
    /// The size of each axis.
    pub shape: Shape,
    /// What the stored integers stand for, if not themselves.
    pub quantization: Option<Arc<Quantization>>,
    /// False where even the rank is unknown, and `shape` means nothing. Only operators with
    /// declared result types, which no rule looks into, may use such a value.
    pub ranked: bool,
}

impl Type {
    /// An unquantized tensor.
    pub fn new(dtype: DType, shape: impl Into<Shape>) -> Self {
        Self {
            dtype,
            shape: shape.into(),
            quantization: None,
            ranked: true,
        }
    }

    /// An unquantized tensor with no dynamic dimension.
    pub fn fixed(dtype: DType, sizes: &[usize]) -> Self {
        Self::new(dtype, Shape::of(sizes))
    }

    /// A tensor of unknown rank.
    pub fn unranked(dtype: DType) -> Self {
        Self {
            ranked: false,
            ..Self::fixed(dtype, &[])
        }
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// Whether the elements are quantized.
    pub fn is_quantized(&self) -> bool {
        self.quantization.is_some()
    }

    /// The same elements in another shape.
    pub fn with_shape(&self, shape: impl Into<Shape>) -> Self {
        Self {
            quantization: self.quantization.clone(),
            ..Self::new(self.dtype, shape)
        }
    }

    /// Other, unquantized elements in the same shape.
    pub fn with_dtype(&self, dtype: DType) -> Self {
        Self::new(dtype, self.shape.clone())
    }

    /// Whether one tensor could have both types, quantization aside.
    pub fn is_compatible(&self, other: &Self) -> bool {
        let mut pairs = self.shape.iter().zip(other.shape.iter());
        let shapes_fit = self.rank() == other.rank() && pairs.all(|(a, b)| !a.differs_from(b));
        self.dtype == other.dtype && (shapes_fit || !self.ranked || !other.ranked)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ranked {
            true => write!(f, "{}{}", self.dtype, self.shape),
            false => write!(f, "{}[...]", self.dtype),
        }
    }
}
