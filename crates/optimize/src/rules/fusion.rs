//! Merges operators into the forms that LiteRT runs fastest, once nothing else will move.

use litesmith_ir::Node;
use litesmith_ir::ops::*;
use litesmith_tensor::{DType, Tensor};

use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[
    Rule {
        name: "fuse-activation",
        rewrite: fuse_activation,
        #[cfg(test)]
        matches: &[
            |e| e.relu(e.pointwise(e.input(&[-1, 6, 6, 4]), 3)?),
            |e| {
                e.clamp(
                    e.op(Relu6, [e.add(e.input(&[9]), e.input(&[9]))?])?,
                    0.0,
                    9.0,
                )
            },
            |e| e.op(ReluN1To1, [e.dense(e.input(&[2, 3]), 4)?]),
            |e| e.relu(e.slice(e.dense(e.input(&[-1, 3]), 4)?, 1, 1, 2)?),
        ],
        #[cfg(test)]
        leaves: &[
            |e| e.relu(e.keep(e.dense(e.input(&[2, 3]), 4)?)),
            |e| e.relu(e.concatenate(&[e.input(&[2]), e.input(&[2])], 0)?),
            |e| e.tanh(e.dense(e.input(&[2, 3]), 4)?),
            |e| e.relu(e.slice(e.keep(e.dense(e.input(&[2, 3]), 4)?), 1, 1, 2)?),
        ],
    },
    Rule {
        name: "flatten-into-dense",
        rewrite: flatten_into_dense,
        #[cfg(test)]
        matches: &[
            |e| e.dense(e.view(e.input(&[-1, 2, 3]), &[-1, 6])?, 4),
            |e| e.view(e.dense(e.input(&[-1, 1, 1, 3]), 4)?, &[-1, 4]),
            |e| e.view(e.pointwise(e.input(&[-1, 1, 1, 3]), 4)?, &[-1, 4]),
        ],
        #[cfg(test)]
        leaves: &[|e| e.dense(e.view(e.input(&[2, 12]), &[2, 2, 6])?, 4)],
    },
    Rule {
        name: "scale-and-shift-as-depthwise",
        rewrite: scale_and_shift_as_depthwise,
        #[cfg(test)]
        matches: &[|e| {
            e.add(
                e.mul(e.input(&[-1, 5, 5, 4]), e.weights(&[4]))?,
                e.weights(&[4]),
            )
        }],
        #[cfg(test)]
        leaves: &[|e| {
            e.add(
                e.mul(e.input(&[-1, 5, 4]), e.weights(&[4]))?,
                e.weights(&[4]),
            )
        }],
    },
];

/// A kernel clamps its own result for free, also where a slice lies between them.
fn fuse_activation(g: Matcher, node: Node) -> Option<Patch> {
    let (x, activation) = g.fusable_activation(node)?;
    let slice = g.ranges(g.sole(x)?);
    let x = slice.as_ref().map_or(x, |(whole, _)| *whole);
    let source = g.sole(x).filter(|&source| g.is_bare(source))?;
    let (mut op, operands) = (g.op(source).clone(), g.operands(source).to_vec());
    // CONCATENATION has the attribute, but its kernel refuses it.
    require!(g.dtype(x) == DType::F32 && !op.is::<Concatenation>());
    *op.activation_mut()? = activation;
    let location = g.location(source).clone();
    Patch::new(move |b| {
        let outer = b.locate(location);
        let clamped = b.op(op, operands)?;
        b.locate(outer);
        slice.map_or(Ok(clamped), |(_, steps)| b.strided_slice(clamped, &steps))
    })
}

/// A dense layer whose result is a matrix flattens its input itself, in the oldest form of the
/// operator. A pointwise convolution that is flattened is such a layer too.
fn flatten_into_dense(g: Matcher, node: Node) -> Option<Patch> {
    let mut layer = match g.reshape(node) {
        Some(view) => g.layer(g.sole(view.source)?)?,
        None => g.layer(node)?,
    };
    let [_, units] = &**g.shape(g.output(node)) else {
        return None;
    };
    require!(units.size() == Some(layer.channels()) && g.is_full(&layer));
    require!(layer.op.is::<FullyConnected>() || layer.is_pointwise());
    layer.make_dense(false)?;
    if let Some(view) = g.source(layer.input).and_then(|source| g.reshape(source)) {
        layer.input = view.source;
    }
    Patch::new(move |b| layer.build(b))
}

/// A batch norm that no layer could absorb is a depthwise 1x1 convolution: one pass over the
/// image instead of two.
fn scale_and_shift_as_depthwise(g: Matcher, node: Node) -> Option<Patch> {
    let shift = g.affine(node).filter(|affine| !affine.scales())?;
    let affine = g.affine(g.sole(shift.input)?)?.then(&shift)?;
    let [_, _, _, channels] = &**g.shape(affine.input) else {
        return None;
    };
    let channels = channels
        .size()
        .filter(|&channels| affine.scale.len() == channels)?;
    require!(channels >= 4 && g.tolerates_rounding(g.output(node)));
    let conv = DepthwiseConv2d {
        padding: Padding::Valid,
        activation: affine.activation,
        ..Default::default()
    };
    Patch::new(move |b| {
        let bias = b.constant(Tensor::vector(affine.shift_of(channels)));
        let filter = b.constant(Tensor::new([1, 1, 1, channels], affine.scale)?);
        b.op(conv, [affine.input, filter, bias])
    })
}
