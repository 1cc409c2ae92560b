//! Choosing how a convolution or matrix product is computed, by how its operands are quantized.

use litesmith_ir::Op;
use litesmith_ir::ops::{Convolution, Matrix};
use litesmith_kernels::reference::quantized::conversion::dequantize;
use litesmith_kernels::reference::quantized::product::{
    DynamicRange, Factors, Product, Requantization, dynamic, integer,
};
use litesmith_kernels::{Buffer, View};
use litesmith_tensor::{DType, Tensor};

use crate::Rounding;
use crate::call::{Argument, Call};
use crate::error::Result;
use crate::scaling::Granularity;

/// The ways in which the runtimes' kernels for one product differ from those for the others.
pub(crate) struct Habits {
    /// For a quantized input.
    pub requantization: Requantization,
    /// Whether its sums have 64 bits.
    pub wide: bool,
    /// For a real input and quantized weights.
    pub range: DynamicRange,
}

/// What a product's [`Habits`] depend on.
pub(crate) struct Signature<'a> {
    pub input: DType,
    pub weights: DType,
    pub bias: Option<DType>,
    pub weight_scales: &'a [f32],
    /// Whether the weights' last axis has all of the input's channels.
    pub ungrouped: bool,
}

impl Habits {
    pub fn new(op: &Op, rounding: Rounding, signature: &Signature) -> Self {
        let (mut requantization, scales) = (Requantization::FixedPoint, signature.weight_scales);
        let (accumulator, asymmetric) = match op {
            Op::Convolution(Convolution::Conv2d(op)) => {
                // LiteRT keeps an older kernel for a plain convolution with one scale throughout.
                let older = signature.ungrouped && scales.iter().all(|&scale| scale == scales[0]);
                (op.quantized_bias_type, !older)
            }
            Op::Convolution(Convolution::TransposeConv(op)) => (op.quantized_bias_type, true),
            Op::Matrix(Matrix::FullyConnected(op)) => {
                if rounding == Rounding::LiteRt && signature.weights != DType::I16 {
                    requantization = Requantization::Float;
                }
                (op.quantized_bias_type, op.asymmetric_quantize_inputs)
            }
            Op::Matrix(Matrix::BatchMatMul(op)) => (DType::I64, op.asymmetric_quantize_inputs),
            _ => (DType::I64, true),
        };
        let accumulator = signature.bias.unwrap_or(accumulator);
        Self {
            requantization,
            wide: signature.weights == DType::I16
                || signature.input == DType::I16 && accumulator != DType::I32,
            range: dynamic_range(asymmetric),
        }
    }
}

/// The operands of a product.
pub(super) struct Weighted<'a> {
    pub input: &'a Argument<'a>,
    pub weights: &'a Argument<'a>,
    pub bias: Option<&'a Argument<'a>>,
    /// How many parts of a real input are each given a range of their own.
    pub parts: usize,
}

pub(super) fn dynamic_range(asymmetric: bool) -> DynamicRange {
    match asymmetric {
        true => DynamicRange::Asymmetric,
        false => DynamicRange::Symmetric,
    }
}

impl Weighted<'_> {
    pub fn evaluate(&self, call: &Call, product: Product) -> Result<Vec<Tensor>> {
        let bias = self.bias.map(|bias| &bias.tensor);
        let factors = Factors {
            input: self.input.operand()?,
            weights: self.weights.operand()?,
            bias: bias.map(View::of).transpose()?,
        };
        let direct = |weights| {
            call.fill(|output| product(factors.input.view, weights, factors.bias, output))
        };
        let (input, weights) = (&self.input.tensor, &self.weights.tensor);
        let signature = Signature {
            input: input.dtype(),
            weights: weights.dtype(),
            bias: bias.map(Tensor::dtype),
            weight_scales: self.weights.scaling.map_or(&[], |scaling| &scaling.scales),
            ungrouped: input.shape().last() == weights.shape().last(),
        };
        let Habits {
            requantization,
            wide,
            range,
        } = Habits::new(call.op, call.rounding, &signature);
        match (self.input.scaling, self.weights.scaling) {
            (_, None) => direct(factors.weights.view),
            (Some(_), Some(_)) => {
                call.target(|output| Ok(integer(product, factors, requantization, wide, output)?))
            }
            (None, Some(scaling)) if matches!(scaling.granularity, Granularity::Block(_)) => {
                let mut reals = Buffer::zeros(DType::F32, self.weights.tensor.shape())?;
                dequantize(factors.weights, &mut reals.view_mut())?;
                call.fill(|output| product(factors.input.view, reals.view(), factors.bias, output))
            }
            (None, Some(_)) => {
                call.fill(|output| dynamic(product, factors, range, self.parts, output))
            }
        }
    }
}
