//! Convolutions of images and volumes.

use litesmith_ir::Shape;
use litesmith_ir::ops::Convolution;
use litesmith_kernels::Window;
use litesmith_kernels::reference::convolution::{self, convolve, depthwise, transposed};
use litesmith_tensor::Tensor;

use super::product::Weighted;
use super::window::placed;
use crate::call::{Argument, Call};
use crate::error::Result;

/// Which way a convolution goes, and where its operands stand. The filter is the second.
pub(crate) struct Geometry {
    pub transposed: bool,
    pub input: usize,
    pub bias: usize,
}

impl Geometry {
    pub fn of(op: &Convolution) -> Self {
        let transposed = matches!(
            op,
            Convolution::TransposeConv(_) | Convolution::Conv3dTranspose(_)
        );
        let (input, bias) = if transposed { (2, 3) } else { (0, 2) };
        Self {
            transposed,
            input,
            bias,
        }
    }

    /// The window, which in a transposed convolution slides over the output.
    pub fn window(
        &self,
        op: &Convolution,
        input: &[usize],
        filter: &[usize],
        output: &[usize],
    ) -> Result<Window> {
        let filter = Shape::of(filter);
        let windows = match op {
            Convolution::Conv2d(op) => op.windows(&filter).to_vec(),
            Convolution::DepthwiseConv2d(op) => op.windows(&filter).to_vec(),
            Convolution::TransposeConv(op) => op.windows(&filter).to_vec(),
            Convolution::Conv3d(op) => op.windows(&filter).to_vec(),
            Convolution::Conv3dTranspose(op) => op.windows(&filter).to_vec(),
        };
        match self.transposed {
            true => placed(&windows, output, input),
            false => placed(&windows, input, output),
        }
    }
}

pub(super) fn evaluate(op: &Convolution, call: &Call) -> Result<Vec<Tensor>> {
    let geometry = Geometry::of(op);
    let (input, filter) = (call.argument(geometry.input)?, call.argument(1)?);
    let shape = input.tensor.shape();
    let window = geometry.window(op, shape, filter.tensor.shape(), &call.outcome(0)?.shape)?;
    let kernel = match op {
        Convolution::DepthwiseConv2d(_) => depthwise,
        _ if geometry.transposed => transposed,
        _ => convolve,
    };
    let tensor = match op {
        Convolution::Conv3d(_) => filter.tensor.permuted(&[4, 0, 1, 2, 3])?,
        Convolution::Conv3dTranspose(_) => filter.tensor.permuted(&[3, 0, 1, 2, 4])?,
        _ => filter.tensor.clone(),
    };
    let weighted = Weighted {
        input,
        weights: &Argument { tensor, ..*filter },
        bias: call.optional(geometry.bias),
        parts: shape[0],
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
