//! Operators that rescale a tensor by statistics of its own.

use litesmith_ir::ops::Normalization;
use litesmith_ir::resolve_axis;
use litesmith_kernels::reference::normalization::{self as real, LocalResponse};
use litesmith_kernels::reference::quantized::normalization as quantized;
use litesmith_tensor::Tensor;

use crate::call::Call;
use crate::error::Result;

pub(super) fn evaluate(op: &Normalization, call: &Call) -> Result<Vec<Tensor>> {
    let input = call.operand(0)?;
    let rank = call.shape(0)?.len();
    call.target(|output| {
        Ok(match (op, call.is_quantized(0)) {
            (Normalization::Softmax(op), true) => {
                quantized::softmax(input, op.beta, call.rounding, output)
            }
            (Normalization::Softmax(op), false) => {
                real::softmax(input.view, op.beta, &mut output.view)
            }
            (Normalization::LogSoftmax(_), true) => quantized::log_softmax(input, output),
            (Normalization::LogSoftmax(_), false) => {
                real::log_softmax(input.view, &mut output.view)
            }
            (Normalization::L2Normalization(_), true) => quantized::l2_normalize(input, output),
            (Normalization::L2Normalization(_), false) => {
                real::l2_normalize(input.view, &mut output.view)
            }
            (Normalization::LocalResponseNormalization(op), _) => {
                let response = LocalResponse {
                    radius: op.radius.max(0) as usize,
                    bias: op.bias,
                    alpha: op.alpha,
                    beta: op.beta,
                };
                real::local_response(input.view, response, &mut output.view)
            }
            (Normalization::LayerNorm(op), _) => {
                let axes = op.axes.iter().map(|&axis| resolve_axis(axis, rank));
                let axes: Vec<_> = axes.collect::<litesmith_ir::Result<_>>()?;
                real::layer_norm(input.view, &axes, op.epsilon, &mut output.view)
            }
        }?)
    })
}
