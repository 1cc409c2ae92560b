//! Weights as symmetric integers.

use std::sync::Arc;

use half::{bf16, f16};
use litesmith_ir::{Graph, Quantization, Value};
use litesmith_tensor::{DType, Storage, Tensor, TensorError};

use crate::grid::levels;
use crate::{Granularity, Range, Result};

/// The integers that a tensor of weights is to become.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Scheme {
    /// int8 or int4.
    pub dtype: DType,
    /// How many share a scale. A block's size must divide the last axis.
    pub granularity: Granularity,
    /// The axis of the output channels.
    pub axis: usize,
}

/// Which scale each element of a tensor has.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sharing {
    /// How many elements in a row have the same scale.
    pub run: usize,
    /// How many scales there are. Runs take them in turn, over and over.
    pub count: usize,
}

impl Scheme {
    /// The greatest level. The least is its opposite, as LiteRT's kernels assume.
    pub fn top(self) -> f32 {
        levels(self.dtype).1 as f32
    }

    pub(crate) fn sharing(self, shape: &[usize]) -> Sharing {
        let all: usize = shape.iter().product();
        let (run, count) = match self.granularity {
            Granularity::Tensor => (all, 1),
            Granularity::Channel => (shape[self.axis + 1..].iter().product(), shape[self.axis]),
            Granularity::Block(size) => (size, all / size),
        };
        Sharing {
            run: run.max(1),
            count,
        }
    }

    /// The finest scales that clip no weight.
    pub fn scales(self, shape: &[usize], weights: &[f32]) -> Vec<f32> {
        let Sharing { run, count } = self.sharing(shape);
        let mut largest = vec![0.0_f32; count];
        for (run, slot) in weights.chunks(run).zip((0..count).cycle()) {
            largest[slot] = largest[slot].max(Range::of(run).magnitude());
        }
        let scale = |largest: f32| self.storable(largest / self.top());
        largest.into_iter().map(scale).collect()
    }

    /// The nearest scale that a file can hold and a kernel can divide by.
    pub(crate) fn storable(self, scale: f32) -> f32 {
        match self.granularity {
            // A file holds a float16, which XNNPACK cuts down to a bfloat16.
            Granularity::Block(_) => f16::from_f32(bf16::from_f32(scale).to_f32())
                .clamp(f16::MIN_POSITIVE_SUBNORMAL, f16::MAX)
                .to_f32(),
            _ => scale.max(1e-12),
        }
    }
}

/// Weights as symmetric integers.
#[derive(Debug, Clone, PartialEq)]
pub struct Rounded {
    /// Their type, and how they share scales.
    pub scheme: Scheme,
    /// The size of each axis.
    pub shape: Vec<usize>,
    /// The size of one step, for the tensor, each channel or each block.
    pub scales: Vec<f32>,
    /// The integers, one to a byte whatever their type.
    pub levels: Vec<i8>,
}

impl Rounded {
    /// Finite float32 weights, each rounded to the nearest level of a scale that clips none.
    pub fn nearest(weights: &Tensor, scheme: Scheme) -> Result<Self> {
        let (shape, values) = (weights.shape(), weights.values::<f32>()?);
        Ok(Self::with_scales(
            shape,
            &values,
            scheme,
            scheme.scales(shape, &values),
        ))
    }

    /// Weights, each rounded to the nearest level of its scale.
    pub fn with_scales(shape: &[usize], weights: &[f32], scheme: Scheme, scales: Vec<f32>) -> Self {
        let (top, mut levels) = (scheme.top(), Vec::with_capacity(weights.len()));
        for (run, scale) in weights
            .chunks(scheme.sharing(shape).run)
            .zip(scales.iter().cycle())
        {
            levels.extend(
                run.iter()
                    .map(|weight| nearest((weight / scale).clamp(-top, top)) as i8),
            );
        }
        Self {
            scheme,
            shape: shape.to_vec(),
            scales,
            levels,
        }
    }

    /// The real numbers that the levels stand for.
    pub fn reals(&self) -> Vec<f32> {
        let mut reals = Vec::with_capacity(self.levels.len());
        let runs = self.levels.chunks(self.scheme.sharing(&self.shape).run);
        for (run, scale) in runs.zip(self.scales.iter().cycle()) {
            reals.extend(run.iter().map(|&level| f32::from(level) * scale));
        }
        reals
    }

    /// A quantized constant of a graph.
    pub fn add_to(&self, graph: &mut Graph) -> Result<Value> {
        Ok(graph.add_quantized(self.packed()?.into(), Some(Arc::new(self.quantization()?))))
    }

    /// The levels as a file holds them.
    pub(crate) fn packed(&self) -> Result<Tensor, TensorError> {
        let bytes: Vec<u8> = match self.scheme.dtype {
            DType::I4 => {
                let nibbles = |pair: &[i8]| {
                    pair.iter()
                        .rfold(0, |byte, &level| byte << 4 | level as u8 & 0xf)
                };
                self.levels.chunks(2).map(nibbles).collect()
            }
            _ => self.levels.iter().map(|&level| level as u8).collect(),
        };
        Tensor::from_storage(self.scheme.dtype, &*self.shape, Storage::from(bytes))
    }

    pub(crate) fn quantization(&self) -> Result<Quantization> {
        Ok(match self.scheme.granularity {
            Granularity::Block(size) => {
                let mut shape = self.shape.clone();
                shape.last_mut().into_iter().for_each(|last| *last /= size);
                let scales = self.scales.iter().copied().map(f16::from_f32).collect();
                Quantization::PerBlock {
                    size,
                    scales: Tensor::new(shape, scales)?.into(),
                    zero_points: None,
                }
            }
            _ => symmetric(self.scheme.axis, self.scales.clone()),
        })
    }
}

/// One scale, or one for each slice along an axis, with zero points of 0.
pub(crate) fn symmetric(axis: usize, scales: Vec<f32>) -> Quantization {
    match scales[..] {
        [scale] => Quantization::PerTensor {
            scale,
            zero_point: 0,
        },
        _ => Quantization::PerAxis {
            axis,
            zero_points: vec![0; scales.len()],
            scales,
        },
    }
}

/// The nearest integer to a number below 2^22. Unlike `f32::round`, it is vectorized on every
/// processor: the sum has no bits left for a fraction.
pub(crate) fn nearest(value: f32) -> f32 {
    const SHIFT: f32 = 12_582_912.0;
    (value + SHIFT) - SHIFT
}
