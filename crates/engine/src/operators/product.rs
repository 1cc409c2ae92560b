//! Choosing how a convolution or matrix product is computed, by how its operands are quantized.

use litesmith_kernels::reference::quantized::conversion::dequantize;
use litesmith_kernels::reference::quantized::product::{
    DynamicRange, Factors, Product, Requantization, dynamic, integer,
};
use litesmith_kernels::{Buffer, View};
use litesmith_tensor::{DType, Tensor};

use crate::call::{Argument, Call};
use crate::error::Result;
use crate::scaling::Granularity;

/// A product, and the ways in which LiteRT's kernels for it differ from the others.
pub(super) struct Weighted<'a> {
    pub input: &'a Argument<'a>,
    pub weights: &'a Argument<'a>,
    pub bias: Option<&'a Argument<'a>>,
    /// For a quantized input.
    pub requantization: Requantization,
    /// The operator's `quantized_bias_type`.
    pub accumulator: DType,
    /// For a real input and quantized weights.
    pub range: DynamicRange,
    /// How many parts of such an input are each given a range of their own.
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
        match (self.input.scaling, self.weights.scaling) {
            (_, None) => direct(factors.weights.view),
            (Some(_), Some(_)) => {
                let accumulator = bias.map_or(self.accumulator, Tensor::dtype);
                let wide = self.weights.tensor.dtype() == DType::I16
                    || self.input.tensor.dtype() == DType::I16 && accumulator != DType::I32;
                call.target(|output| {
                    Ok(integer(
                        product,
                        factors,
                        self.requantization,
                        wide,
                        output,
                    )?)
                })
            }
            (None, Some(scaling)) if matches!(scaling.granularity, Granularity::Block(_)) => {
                let mut reals = Buffer::zeros(DType::F32, self.weights.tensor.shape())?;
                dequantize(factors.weights, &mut reals.view_mut())?;
                call.fill(|output| product(factors.input.view, reals.view(), factors.bias, output))
            }
            (None, Some(_)) => {
                call.fill(|output| dynamic(product, factors, self.range, self.parts, output))
            }
        }
    }
}
