//! Convolutions of images and volumes.

use litesmith_ir::Shape;
use litesmith_ir::ops::Convolution;
use litesmith_kernels::reference::convolution::{self, convolve, depthwise, transposed};
use litesmith_kernels::reference::quantized::product::Requantization;
use litesmith_tensor::DType;
use litesmith_tensor::Tensor;

use super::product::{Weighted, dynamic_range};
use super::window::placed;
use crate::call::Argument;
use crate::call::Call;
use crate::error::Result;

pub(super) fn evaluate(op: &Convolution, call: &Call) -> Result<Vec<Tensor>> {
    let is_transposed = matches!(
        op,
        Convolution::TransposeConv(_) | Convolution::Conv3dTranspose(_)
    );
    let (input, bias) = match is_transposed {
        true => (call.argument(2)?, call.optional(3)),
        false => (call.argument(0)?, call.optional(2)),
    };
    let filter = call.argument(1)?;
    let dims = Shape::of(filter.tensor.shape());
    let (windows, accumulator) = match op {
        Convolution::Conv2d(op) => (op.windows(&dims).to_vec(), op.quantized_bias_type),
        Convolution::DepthwiseConv2d(op) => (op.windows(&dims).to_vec(), DType::I64),
        Convolution::TransposeConv(op) => (op.windows(&dims).to_vec(), op.quantized_bias_type),
        Convolution::Conv3d(op) => (op.windows(&dims).to_vec(), DType::I64),
        Convolution::Conv3dTranspose(op) => (op.windows(&dims).to_vec(), DType::I64),
    };
    let (from, to) = (input.tensor.shape(), &call.outcome(0)?.shape);
    let window = match is_transposed {
        true => placed(&windows, to, from)?,
        false => placed(&windows, from, to)?,
    };
    let kernel = match op {
        Convolution::DepthwiseConv2d(_) => depthwise,
        _ if is_transposed => transposed,
        _ => convolve,
    };
    let tensor = match op {
        Convolution::Conv3d(_) => filter.tensor.permuted(&[4, 0, 1, 2, 3])?,
        Convolution::Conv3dTranspose(_) => filter.tensor.permuted(&[3, 0, 1, 2, 4])?,
        _ => filter.tensor.clone(),
    };
    // LiteRT keeps an older kernel for a plain convolution whose filter has one scale throughout.
    let one_scale = filter
        .scaling
        .is_some_and(|s| s.scales.iter().all(|&scale| scale == s.scales[0]));
    let older =
        matches!(op, Convolution::Conv2d(_)) && one_scale && from.last() == tensor.shape().last();
    let weighted = Weighted {
        input,
        weights: &Argument { tensor, ..*filter },
        bias,
        requantization: match input.tensor.dtype() {
            DType::U8 => Requantization::FixedPointOfRoundedScale,
            _ => Requantization::FixedPoint,
        },
        accumulator,
        range: dynamic_range(!older),
        parts: from[0],
    };
    weighted.evaluate(call, &|input, filter, bias, output| {
        kernel(
            convolution::Convolution {
                input,
                filter,
                bias,
                window,
            },
            output,
        )
    })
}
