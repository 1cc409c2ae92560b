//! Respells dense layers and convolutions.

use litesmith_ir::ops::*;
use litesmith_ir::{Dim, Node, Result, Value};
use litesmith_tensor::{DType, Tensor};

use crate::legalize::site::{Site, view};
use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};
use crate::target::{Condition, Refusal};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "dense-as-convolution",
        rewrite: dense_as_convolution,
        #[cfg(test)]
        matches: &[|e| {
            let weights = [e.weights(&[3, 4]), e.weights(&[3])];
            e.op(
                FullyConnected::default(),
                [e.input(&[2, 5, 4]), weights[0], weights[1]],
            )
        }],
        #[cfg(test)]
        leaves: &[|e| {
            e.op(
                FullyConnected::default(),
                [e.input(&[2, 4]), e.input(&[3, 4])],
            )
        }],
    },
    Rule {
        name: "dense-on-rows",
        rewrite: dense_on_rows,
        #[cfg(test)]
        matches: &[
            |e| e.dense(e.input(&[-1, 5, 4]), 3),
            |e| {
                e.op(
                    FullyConnected::default(),
                    [e.input(&[2, 4]), e.weights(&[3, 4])],
                )
            },
        ],
        #[cfg(test)]
        leaves: &[|e| e.pointwise(e.input(&[1, 2, 2, 4]), 3)],
    },
    Rule {
        name: "ungroup-convolution",
        rewrite: ungroup_convolution,
        #[cfg(test)]
        matches: &[|e| {
            let operands = [
                e.input(&[-1, 4, 4, 6]),
                e.weights(&[4, 3, 3, 3]),
                e.weights(&[4]),
            ];
            e.op(Conv2d::default(), operands)
        }],
        #[cfg(test)]
        leaves: &[|e| e.pointwise(e.input(&[1, 2, 2, 4]), 3)],
    },
];

/// The rows of a dense layer are the pixels of an image one pixel high.
fn dense_as_convolution(g: Matcher, node: Node) -> Option<Patch> {
    let op = g.get::<FullyConnected>(node)?;
    let wanted = [Refusal::Operator, Refusal::Needs(Condition::SingleRow)];
    require!(g.is_plain(node) && wanted.contains(&g.refusal(node)?));
    let site = Site::of(g, node);
    let [x, weights, bias] = site.operands[..].try_into().ok()?;
    let &[units, depth] = g.floats(weights)?.shape() else {
        return None;
    };
    let rows = g.shape(x).count().floor_div(depth);
    let conv = Conv2d {
        padding: Padding::Valid,
        activation: op.activation,
        ..Default::default()
    };
    Patch::new(move |b| {
        let image = view(b, x, &[1.into(), 1.into(), rows, depth.into()])?;
        let filter = b.reshape(weights, &[units, 1, 1, depth].map(Dim::from))?;
        site.restore(b, b.op(conv, [image, filter, bias])?)
    })
}

/// The first dense kernels gave a matrix, and needed a bias.
fn dense_on_rows(g: Matcher, node: Node) -> Option<Patch> {
    let (mut op, mut site) = (g.get::<FullyConnected>(node)?.clone(), Site::of(g, node));
    let units = g.shape(site.operands[1])[0].size()?;
    let lacks_bias = site.operands[2] == Value::ABSENT && g.dtype(site.operands[0]) == DType::F32;
    require!(op.keep_num_dims || lacks_bias);
    require!(Site::over_rank(g, node).is_none() && site.results[0].shape.has_constant_form());
    op.keep_num_dims = false;
    Patch::new(move |b| {
        if lacks_bias {
            site.operands[2] = b.constant(Tensor::zeros(DType::F32, [units])?);
        }
        site.restore(b, site.build(b, op, &site.operands)?[0])
    })
}

fn ungroup_convolution(g: Matcher, node: Node) -> Option<Patch> {
    const MOST_GROUPS: usize = 64;
    let op = g.get::<Conv2d>(node)?.clone();
    let [x, filter, bias] = g.operands(node).try_into().ok()?;
    let &[channels, _, _, depth] = g.floats(filter)?.shape() else {
        return None;
    };
    let groups = g.shape(x)[3].size()?.checked_div(depth)?;
    require!(g.is_plain(node) && (2..=MOST_GROUPS).contains(&groups));
    Patch::new(move |b| {
        let size = channels / groups;
        let group = |group: usize| {
            let own = |constant: Value| match constant.present() {
                Some(constant) => b.slice(constant, 0, group * size, size),
                None => Ok(constant),
            };
            b.op(
                op.clone(),
                [
                    b.slice(x, 3, group * depth, depth)?,
                    own(filter)?,
                    own(bias)?,
                ],
            )
        };
        b.concatenate(&(0..groups).map(group).collect::<Result<Vec<_>>>()?, 3)
    })
}
