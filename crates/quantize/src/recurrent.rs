//! Fused LSTM layers in integers.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use litesmith_ir::ops::{Activation, Op, Opaque, Operator, ResetState, UnidirectionalSequenceLstm};
use litesmith_ir::{Graph, Node, Origin, Type, Value};
use litesmith_tensor::{Constant, DType};

use crate::{Error, Granularity, Grid, Plan, Range, Result, Rounded, Scheme};

/// The operands that hold each gate's matrix for the input, and then each one's for the last output.
const MATRICES: RangeInclusive<usize> = 1..=8;

/// The operands that hold each gate's bias.
const BIASES: RangeInclusive<usize> = 12..=15;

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

/// Whether both LiteRT and TFLite Micro have an int8 kernel for an LSTM. Peepholes, projections and
/// norms need the ranges of inner steps, which calibration cannot see.
pub(crate) fn has_integer_form(graph: &Graph, node: Node) -> bool {
    let is_right = |(position, &value): (usize, &Value)| match position {
        0 => true,
        _ if STATES.contains(&position) => true,
        _ if MATRICES.contains(&position) || BIASES.contains(&position) => {
            let tensor = graph.constant(value).map(Constant::tensor);
            let is_finite = |values: Cow<[f32]>| values.iter().all(|value| value.is_finite());
            tensor.is_some_and(|tensor| tensor.values().is_ok_and(is_finite))
        }
        _ => value == Value::ABSENT,
    };
    lstm(graph, node).is_some_and(|op| op.activation == Activation::Tanh)
        && graph.operands(node).iter().enumerate().all(is_right)
}

/// Gives an LSTM whose input and result are int8 its integer weights, biases and states.
pub(crate) fn attach(
    graph: &mut Graph,
    plan: &Plan,
    node: Node,
    op: UnidirectionalSequenceLstm,
) -> Result<()> {
    let mut operands = graph.operands(node).to_vec();
    operands.resize(
        UnidirectionalSequenceLstm::SPEC.operands.len(),
        Value::ABSENT,
    );
    let [input, output] =
        [operands[0], graph.results(node)[0]].map(|value| Grid::of(graph.ty(value)));
    let (input, output) = input
        .zip(output)
        .ok_or_else(|| Error::Internal("an LSTM has no scales".into()))?;

    let scheme = Scheme {
        dtype: DType::I8,
        granularity: Granularity::Tensor,
        axis: 0,
    };
    for (gate, position) in MATRICES.enumerate() {
        let mut rounded = plan.round(graph, operands[position], scheme)?;
        // A gate's bias counts in steps of the input times the input's weights.
        if let Some(at) = Some(BIASES.start() + gate).filter(|at| BIASES.contains(at)) {
            let biases = graph.constant(operands[at]).map(Constant::tensor);
            let biases = biases.ok_or_else(|| Error::Internal("a bias is not constant".into()))?;
            let least = Range::of(&biases.values()?).magnitude() / input.scale / 2_f32.powi(29);
            if rounded.scales[0] < least {
                rounded =
                    Rounded::with_scales(&rounded.shape, &rounded.reals(), scheme, vec![least])
                        .into();
            }
            let scale = rounded.scales[0] * input.scale;
            operands[at] = Grid {
                dtype: DType::I32,
                scale,
                zero_point: 0,
            }
            .add_constant(graph, &biases)?;
        }
        operands[position] = rounded.add_to(graph)?;
    }
    for (at, grid) in STATES
        .into_iter()
        .zip([output, cell_grid(graph, node, &op)])
    {
        graph.set_type(operands[at], grid.ty(graph.ty(operands[at])));
    }
    graph.set_operands(node, &operands);

    // The kernels read only the last of these, which has the levels of the output.
    let mut intermediates = vec![Type::fixed(DType::F32, &[0]); 5];
    intermediates[4] = output.ty(&intermediates[4]);
    let opaque = Opaque {
        op: UnidirectionalSequenceLstm {
            asymmetric_quantize_inputs: false,
            ..op
        }
        .into(),
        version: 1,
        intermediates,
        updated: STATES.into(),
        offsets: Vec::new(),
    };
    graph.set_op(node, Op::Opaque(opaque.into()));
    Ok(())
}

/// The levels of the cell, whose step must be a power of two. A cell grows by less than 1 at each
/// step. Up to 32, its step is still an eighth of the output's, and its tanh has long been 1.
fn cell_grid(graph: &Graph, node: Node, op: &UnidirectionalSequenceLstm) -> Grid {
    let operands = graph.operands(node);
    let is_reset = graph
        .uses(operands[STATES[1]])
        .iter()
        .any(|at| graph.op(at.node).is::<ResetState>());
    let steps = graph.shape(operands[0])[usize::from(!op.time_major)]
        .size()
        .filter(|_| is_reset);
    let bounds = [
        steps.map(|steps| steps as f32),
        Some(op.cell_clip).filter(|&clip| clip > 0.0),
    ];
    let bound = bounds.into_iter().flatten().fold(32.0, f32::min).max(1.0);
    Grid {
        dtype: DType::I16,
        scale: (bound.log2().ceil() - 15.0).exp2(),
        zero_point: 0,
    }
}
