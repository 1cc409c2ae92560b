//! How sparse weights can reach the operators that read them, with and without XNNPACK.

use litesmith_ir::ops::*;
use litesmith_ir::{Graph, Quantization, Use, Value};
use litesmith_tensor::DType;

use super::encoding::Block;

/// Whether a DENSIFY may stand between a constant and its users, from the least demanding up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Route {
    /// It may.
    Open,
    /// XNNPACK would claim the layer, and then fail to find its weights. A RESHAPE after the
    /// DENSIFY hides that they are constant, so that it leaves the layer alone.
    Hidden,
    /// It may not.
    Closed,
}

impl Route {
    pub fn of(graph: &Graph, constant: Value) -> Self {
        let routes = graph.uses(constant).iter().map(|&at| Self::to(graph, at));
        routes.max().unwrap_or(Self::Closed)
    }

    fn to(graph: &Graph, at: Use) -> Self {
        let (op, ty) = (
            graph.op(at.node),
            graph.ty(graph.operands(at.node)[at.position]),
        );
        let input = graph.subject(at.node).map(|subject| graph.dtype(subject));
        match op {
            // Unless XNNPACK takes every reader of the floats, nothing runs the DENSIFY at all.
            Op::Conversion(Conversion::Dequantize(_)) => {
                let mut uses = graph.uses(graph.results(at.node)[0]).iter();
                if uses.all(|&at| is_delegated(graph, at)) {
                    Self::Open
                } else {
                    Self::Closed
                }
            }
            Op::Indexing(Indexing::Gather(_) | Indexing::EmbeddingLookup(_)) => Self::Open,
            Op::Convolution(Convolution::Conv2d(_) | Convolution::DepthwiseConv2d(_))
                if input == Some(DType::I8) && at.position == 1 =>
            {
                Self::Open
            }
            Op::Convolution(_) | Op::Matrix(_)
                if ty.is_quantized() && input != Some(DType::I16) =>
            {
                Self::Hidden
            }
            Op::Convolution(_) | Op::Matrix(_) => Self::Open,
            // The integer kernel reads its weights before any operator has run.
            Op::Recurrent(_) if input == Some(DType::F32) => Self::Open,
            _ => Self::Closed,
        }
    }
}

/// Whether XNNPACK is sure to take the float layer that has these weights.
fn is_delegated(graph: &Graph, at: Use) -> bool {
    let op = graph.op(at.node);
    let is_layer = op.is::<Conv2d>() || op.is::<DepthwiseConv2d>() || op.is::<FullyConnected>();
    let is_static = |value: Value| {
        let widened = graph
            .producer(value)
            .filter(|&node| graph.op(node).is::<Dequantize>());
        graph
            .constant(widened.map_or(value, |node| graph.operands(node)[0]))
            .is_some()
    };
    is_layer && at.position == 1 && graph.operands_in_role(at.node, Role::Bias).all(is_static)
}

/// The blocks in which every user of a constant has a kernel that reads it as it is stored.
pub(super) fn kernel_blocks(graph: &Graph, constant: Value) -> Vec<Block> {
    let ty = graph.ty(constant);
    let is_symmetric = match ty.quantization.as_deref() {
        Some(Quantization::PerTensor { zero_point, .. }) => *zero_point == 0,
        Some(Quantization::PerAxis { zero_points, .. }) => zero_points.iter().all(|&x| x == 0),
        _ => false,
    };
    let takes = |at: &Use, width: usize| {
        let op = graph.get::<FullyConnected>(at.node);
        let is_dense = op.is_some_and(|op| op.weights_format == WeightsFormat::Default);
        let input = graph.dtype(graph.operands(at.node)[0]);
        // The kernel that quantizes its own input counts a row's blocks in one byte.
        let is_short = ty.shape[1].size().is_some_and(|depth| depth / 16 < 256);
        is_dense
            && at.position == 1
            && match (input, ty.dtype) {
                (DType::F32, DType::F32) => width <= 4,
                (DType::F32, DType::I8) => width == 16 && is_symmetric && is_short,
                (DType::I8, DType::I8) => width == 16 && is_symmetric,
                _ => false,
            }
    };
    let widths = [1, 4, 16].into_iter();
    let widths = widths.filter(|&width| graph.uses(constant).iter().all(|at| takes(at, width)));
    widths.map(|width| Block { height: 1, width }).collect()
}
