//! The precision that one operator is to have.

use litesmith_tensor::DType;

/// What an operator computes in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Activations {
    /// Floats. Narrow weights are widened before use, so they only make the file smaller.
    #[default]
    Float,
    /// Floats, which a layer with integer weights quantizes for itself at each call.
    Dynamic,
    /// 8-bit integers with a zero point.
    Int8,
    /// Symmetric 16-bit integers.
    Int16,
}

impl Activations {
    /// The type of the elements, if they are integers, which need a known range.
    pub fn integers(self) -> Option<DType> {
        match self {
            Self::Float | Self::Dynamic => None,
            Self::Int8 => Some(DType::I8),
            Self::Int16 => Some(DType::I16),
        }
    }
}

/// How an operator's constant weights are stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Weights {
    /// As they are.
    #[default]
    Float32,
    /// IEEE half precision.
    Float16,
    /// The upper half of a float32.
    Bfloat16,
    /// Symmetric 8-bit integers.
    Int8,
    /// Symmetric 4-bit integers.
    Int4,
}

impl Weights {
    /// The type of the elements, if they are integers.
    pub fn integers(self) -> Option<DType> {
        match self {
            Self::Float32 | Self::Float16 | Self::Bfloat16 => None,
            Self::Int8 => Some(DType::I8),
            Self::Int4 => Some(DType::I4),
        }
    }
}

/// How many integer weights share a scale.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Granularity {
    /// All of them.
    Tensor,
    /// Those of one output channel.
    #[default]
    Channel,
    /// Each run of this many along the last axis.
    Block(usize),
}

/// The precision that one operator is to have. The default leaves it alone.
///
/// It is a wish: where LiteRT has no such kernel, the operator gets the nearest that it has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Choice {
    /// What it computes in.
    pub activations: Activations,
    /// How its constant weights are stored.
    pub weights: Weights,
    /// How many integer weights share a scale.
    pub granularity: Granularity,
}

impl Choice {
    /// A choice with a scale for each channel.
    pub const fn new(activations: Activations, weights: Weights) -> Self {
        Self {
            activations,
            weights,
            granularity: Granularity::Channel,
        }
    }
}
