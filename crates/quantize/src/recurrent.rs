//! Fused LSTM layers in integers.

use litesmith_ir::ops::{Op, UnidirectionalSequenceLstm};
use litesmith_ir::{Graph, Node, Origin};
use litesmith_tensor::DType;

/// The operands that hold the matrices of the gates, the peepholes and the projection.
pub(crate) const WEIGHTS: [usize; 12] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 16];

/// The operands that hold the last output and the cell.
const STATES: [usize; 2] = [18, 19];

/// A float LSTM with a state of its own. TensorFlow's converter gives those it writes empty
/// intermediates, which make them opaque and mean nothing.
pub(crate) fn lstm(graph: &Graph, node: Node) -> Option<UnidirectionalSequenceLstm> {
    let (op, operands) = (
        graph.op(node).inner().get::<UnidirectionalSequenceLstm>()?,
        graph.operands(node),
    );
    let is_state = |at: usize| {
        operands
            .get(at)
            .is_some_and(|&x| matches!(graph.origin(x), Origin::State))
    };
    let is_placed = matches!(graph.op(node), Op::Opaque(opaque) if !opaque.offsets.is_empty());
    let is_float = |&value| graph.dtype(value) == DType::F32 && graph.ty(value).ranked;
    let plain = STATES.into_iter().all(is_state) && operands.first().is_some_and(is_float);
    (plain && !is_placed && !op.diagonal_recurrent_tensors).then(|| op.clone())
}
