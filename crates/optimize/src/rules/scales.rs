//! Folds scales and shifts, batch norms among them, into the layers beside them.

use litesmith_ir::ops::*;
use litesmith_ir::{Node, Result, Value};
use std::iter::{repeat_n, successors};

use crate::matcher::{Affine, Layer, Matcher};
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[
    Rule {
        name: "scale-into-previous-layer",
        rewrite: scale_into_previous_layer,
        #[cfg(test)]
        matches: &[
            |e| {
                e.mul(
                    e.weights(&[3]),
                    e.conv(e.input(&[-1, 5, 5, 2]), 3, [3, 1], Padding::Same)?,
                )
            },
            |e| {
                e.sub(
                    e.weights(&[1, 1, 4]),
                    e.depthwise(e.input(&[-1, 5, 5, 2]), 2, Padding::Same)?,
                )
            },
            |e| e.div(e.dense(e.input(&[2, 3]), 4)?, e.weights(&[4])),
        ],
        #[cfg(test)]
        leaves: &[
            |e| e.add(e.dense(e.input(&[2, 3]), 4)?, e.weights(&[1, 1, 4])),
            |e| e.add(e.dense(e.input(&[2, 3]), 1)?, e.weights(&[4])),
            |e| e.mul(e.dense(e.input(&[4, 3]), 4)?, e.weights(&[4, 1])),
            |e| e.mul(e.keep(e.dense(e.input(&[2, 3]), 4)?), 2.0),
            |e| e.div(e.weights(&[4]), e.dense(e.input(&[2, 3]), 4)?),
        ],
    },
    Rule {
        name: "scale-into-next-layer",
        rewrite: scale_into_next_layer,
        #[cfg(test)]
        matches: &[
            |e| e.dense(e.add(e.input(&[2, 3]), e.weights(&[3]))?, 4),
            |e| {
                e.conv(
                    e.mul(e.input(&[-1, 5, 5, 2]), e.weights(&[2]))?,
                    3,
                    [3, 2],
                    Padding::Same,
                )
            },
            |e| {
                e.conv(
                    e.sub(e.input(&[-1, 5, 5, 2]), e.weights(&[2]))?,
                    3,
                    [3, 2],
                    Padding::Valid,
                )
            },
            |e| {
                e.depthwise(
                    e.sub(e.weights(&[2]), e.input(&[-1, 5, 5, 2]))?,
                    2,
                    Padding::Valid,
                )
            },
        ],
        #[cfg(test)]
        leaves: &[
            |e| {
                e.conv(
                    e.add(e.input(&[-1, 5, 5, 2]), 1.0)?,
                    3,
                    [3, 1],
                    Padding::Same,
                )
            },
            |e| e.dense(e.keep(e.mul(e.input(&[2, 3]), 2.0)?), 4),
            |e| e.dense(e.sub(e.input(&[2, 3]), 1e6)?, 4),
        ],
    },
    Rule {
        name: "shift-before-scale",
        rewrite: shift_before_scale,
        #[cfg(test)]
        matches: &[|e| {
            let scaled = e.mul(e.input(&[-1, 5, 5, 2]), e.weights(&[2]))?;
            e.conv(e.sub(scaled, 1.0)?, 3, [3, 2], Padding::Same)
        }],
        #[cfg(test)]
        leaves: &[|e| {
            let scaled = e.mul(e.input(&[-1, 5, 5, 2]), 0.0)?;
            e.conv(e.sub(scaled, 1.0)?, 3, [3, 2], Padding::Same)
        }],
    },
    Rule {
        name: "gate-scale-into-next-layer",
        rewrite: gate_scale_into_next_layer,
        #[cfg(test)]
        matches: &[|e| {
            e.pointwise(
                e.mul(
                    e.input(&[-1, 5, 5, 2]),
                    e.div(e.input(&[-1, 1, 1, 2]), 6.0)?,
                )?,
                3,
            )
        }],
        #[cfg(test)]
        leaves: &[|e| {
            e.pointwise(
                e.mul(
                    e.input(&[-1, 5, 5, 2]),
                    e.add(e.input(&[-1, 1, 1, 2]), 6.0)?,
                )?,
                3,
            )
        }],
    },
    Rule {
        name: "scale-into-matmul-operand",
        rewrite: scale_into_matmul_operand,
        #[cfg(test)]
        matches: &[|e| {
            e.mul(
                e.matmul(
                    e.input(&[2, 4]),
                    e.transpose(e.dense(e.input(&[2, 3]), 4)?, &[1, 0])?,
                )?,
                0.125,
            )
        }],
        #[cfg(test)]
        leaves: &[|e| e.mul(e.matmul(e.input(&[2, 4]), e.input(&[4, 2]))?, 0.125)],
    },
    Rule {
        name: "merge-scales",
        rewrite: merge_scales,
        #[cfg(test)]
        matches: &[
            |e| e.div(e.mul(e.input(&[2, 3]), e.weights(&[3]))?, 4.0),
            |e| {
                e.add(
                    e.mul(e.sub(e.input(&[2, 3]), e.weights(&[3]))?, e.weights(&[3]))?,
                    1.0,
                )
            },
        ],
        #[cfg(test)]
        leaves: &[
            |e| e.add(e.mul(e.input(&[3]), 2.0)?, 1.0),
            |e| e.floor(e.mul(e.div(e.input(&[3]), 49.0)?, 7.0)?),
            |e| e.sub(e.add(e.input(&[3]), 8_388_608.0)?, 8_388_608.0),
            |e| e.mul(e.mul(e.input(&[3]), 1e-30)?, 1e-30),
        ],
    },
];

/// `layer(x, w, bias) * s + t` is `layer(x, w * s, bias * s + t)`.
fn scale_into_previous_layer(g: Matcher, node: Node) -> Option<Patch> {
    let affine = g.affine(node)?;
    let mut layer = match affine.scales() {
        true => g
            .sole_linear_layer(affine.input)
            .filter(|layer| !layer.shares_weights)?,
        false => g.any_layer(g.sole(affine.input).filter(|&source| g.is_bare(source))?)?,
    };
    Patch::new(move |b| {
        let (scale, shift) = (
            affine.scale_of(layer.channels()),
            affine.shift_of(layer.channels()),
        );
        if affine.scales() {
            layer.weights = layer.weights.scaled(layer.output_axis, &scale)?;
        }
        if affine.shifts() || layer.bias.is_some() {
            let terms = layer.bias_values()?.into_iter().zip(scale).zip(shift);
            layer.set_bias(
                terms
                    .map(|((bias, scale), shift)| bias * scale + shift)
                    .collect(),
            );
        }
        layer.set_activation(affine.activation);
        layer.build(b)
    })
}

/// How many output channels of a depthwise layer each input channel feeds; 1 for any other layer
/// whose weights' last axis runs along the input channels.
fn fan_out(g: Matcher, layer: &Layer) -> Option<usize> {
    if layer.op.is::<DepthwiseConv2d>() {
        return layer
            .channels()
            .checked_div(g.shape(layer.input).last()?.size()?);
    }
    g.is_full(layer).then_some(1)
}

/// `layer(x * s + t, w, bias)` is `layer(x, w * s, bias + w t)`. Padding would not be shifted, so
/// a layer that reads some takes only a scale.
fn scale_into_next_layer(g: Matcher, node: Node) -> Option<Patch> {
    let layer = g.layer(node)?;
    let affine = g.affine(g.source(layer.input)?)?;
    require!(affine.activation == Activation::None && affine.has_modest_shift());
    let takes_it = |user: Node| {
        let next = g.layer(user).filter(|next| fan_out(g, next).is_some());
        next.is_some_and(|next| {
            (!affine.shifts() || next.reads_no_padding())
                && !(affine.scales() && next.shares_weights)
        })
    };
    require!(g.users(layer.input)?.into_iter().all(takes_it));
    let fan_out = fan_out(g, &layer)?;
    Patch::new(move |b| absorbing(layer, fan_out, &affine)?.build_on(b, affine.input))
}

/// The layer that does what this one does after `affine`.
pub(super) fn absorbing(mut layer: Layer, fan_out: usize, affine: &Affine) -> Result<Layer> {
    let last = layer.weights.shape().len() - 1;
    let channels = layer.weights.shape()[last] / fan_out;
    let spread = |values: Vec<f32>| -> Vec<f32> {
        values
            .into_iter()
            .flat_map(|value| repeat_n(value, fan_out))
            .collect()
    };
    if affine.shifts() {
        layer.set_bias(shifted_bias(&layer, &spread(affine.shift_of(channels)))?);
    }
    if affine.scales() {
        layer.weights = layer
            .weights
            .scaled(last, &spread(affine.scale_of(channels)))?;
    }
    Ok(layer)
}

/// The bias plus the layer's answer to `shift`, which runs along the weights' last axis.
fn shifted_bias(layer: &Layer, shift: &[f32]) -> Result<Vec<f32>> {
    let mut sums: Vec<f64> = layer.bias_values()?.into_iter().map(f64::from).collect();
    let tensor = layer.weights.tensor();
    let weights = tensor.values::<f32>()?;
    let rows_per_channel = weights.len() / shift.len() / sums.len();
    for (index, row) in weights.chunks(shift.len()).enumerate() {
        let products = row
            .iter()
            .zip(shift)
            .map(|(&w, &t)| f64::from(w) * f64::from(t));
        match layer.output_axis {
            0 => sums[index / rows_per_channel] += products.sum::<f64>(),
            _ => sums
                .iter_mut()
                .zip(products)
                .for_each(|(sum, product)| *sum += product),
        }
    }
    Ok(sums.into_iter().map(|sum| sum as f32).collect())
}

/// `x * s + t` is `(x + t / s) * s`, and a layer that reads padding can still take that scale.
fn shift_before_scale(g: Matcher, node: Node) -> Option<Patch> {
    let mut layer = g.layer(node).filter(|layer| g.is_full(layer))?;
    let shift = g.affine(g.sole(layer.input)?)?;
    let mut affine = g.affine(g.sole(shift.input)?)?.then(&shift)?;
    require!(!shift.scales() && affine.scales() && affine.activation == Activation::None);
    let (last, depth) = (
        layer.weights.shape().len() - 1,
        *layer.weights.shape().last()?,
    );
    let scale = affine.scale_of(depth);
    let count = affine.scale.len().max(affine.shift.len());
    affine.shift = affine
        .shift_of(count)
        .iter()
        .zip(&scale)
        .map(|(t, s)| t / s)
        .collect();
    affine.scale = vec![1.0];
    require!(affine.has_modest_shift() && !layer.shares_weights);
    Patch::new(move |b| {
        layer.weights = layer.weights.scaled(last, &scale)?;
        layer.build_on(b, affine.build(b)?)
    })
}

/// `layer(x * (gate * k), w)` is `layer(x * gate, w * k)`, as after a hard sigmoid.
fn gate_scale_into_next_layer(g: Matcher, node: Node) -> Option<Patch> {
    let mut layer = g.layer(node).filter(|layer| !layer.shares_weights)?;
    let (coefficient, factors) = g.factors(g.sole(layer.input)?)?;
    let [x, gate] = factors.try_into().ok()?;
    require!(coefficient != 1.0 && (coefficient as f32).is_normal());
    Patch::new(move |b| {
        layer.weights = layer.weights.scaled(
            layer.output_axis,
            &vec![coefficient as f32; layer.channels()],
        )?;
        layer.build_on(b, b.mul(x, gate)?)
    })
}

/// `(q @ k) * s` is `(q * s) @ k`, where a layer behind `q` will take the scale.
fn scale_into_matmul_operand(g: Matcher, node: Node) -> Option<Patch> {
    let affine = g.affine(node)?;
    require!(affine.scale.len() == 1 && !affine.shifts() && affine.activation == Activation::None);
    let product = g.sole(affine.input)?;
    let (op, mut operands) = (g.op(product).clone(), g.bare::<BatchMatMul, 2>(product)?);
    let behind = |&value: &Value| Some(g.view(g.sole(value)?)?.source);
    let side = operands.iter().position(|&operand| {
        let layer = successors(Some(operand), behind)
            .take(4)
            .find_map(|value| g.sole_linear_layer(value));
        layer.is_some_and(|layer| !layer.shares_weights)
    })?;
    require!(operands[0] != operands[1]);
    Patch::new(move |b| {
        operands[side] = b.mul(operands[side], f64::from(affine.scale[0]))?;
        b.op(op, operands)
    })
}

/// A chain of scales and shifts is one multiplication and one addition at most.
fn merge_scales(g: Matcher, node: Node) -> Option<Patch> {
    let earlier = |affine: &Affine| g.affine(g.sole(affine.input)?)?.then(affine);
    let chain = successors(g.affine(node), earlier).take(3);
    let shorter = |(merged, affine): &(usize, Affine)| {
        usize::from(affine.scales()) + usize::from(affine.shifts()) <= *merged
    };
    let (_, affine) = chain.enumerate().skip(1).find(shorter)?;
    require!(g.tolerates_rounding(g.output(node)));
    Patch::new(move |b| affine.build(b))
}
