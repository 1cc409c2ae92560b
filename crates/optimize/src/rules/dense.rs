//! Turns matrix products into dense layers, and folds transposes into them.

use litesmith_ir::Node;
use litesmith_ir::ops::*;

use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[
    Rule {
        name: "matmul-as-dense",
        rewrite: matmul_as_dense,
        #[cfg(test)]
        matches: &[
            |e| e.matmul(e.input(&[-1, 2, 3]), e.weights(&[3, 4])),
            |e| e.matmul(e.input(&[2, 3]), e.weights(&[1, 1, 3, 4])),
            |e| {
                e.op(
                    BatchMatMul {
                        adj_x: true,
                        adj_y: true,
                        ..Default::default()
                    },
                    [e.input(&[3, 2]), e.weights(&[4, 3])],
                )
            },
        ],
        #[cfg(test)]
        leaves: &[
            |e| e.matmul(e.input(&[2, 2, 3]), e.weights(&[2, 3, 4])),
            |e| e.matmul(e.input(&[2, 3]), e.input(&[3, 4])),
        ],
    },
    Rule {
        name: "transpose-into-matmul",
        rewrite: transpose_into_matmul,
        #[cfg(test)]
        matches: &[
            |e| e.matmul(e.input(&[2, 3]), e.transpose(e.input(&[4, 3]), &[1, 0])?),
            |e| {
                e.matmul(
                    e.transpose(e.input(&[2, 3, 4]), &[0, 2, 1])?,
                    e.input(&[3, 4]),
                )
            },
        ],
        #[cfg(test)]
        leaves: &[|e| {
            e.matmul(
                e.transpose(e.input(&[2, 3, 4]), &[1, 0, 2])?,
                e.input(&[4, 4]),
            )
        }],
    },
    Rule {
        name: "explicit-rows",
        rewrite: explicit_rows,
        #[cfg(test)]
        matches: &[|e| {
            e.op(
                FullyConnected::default(),
                [e.input(&[-1, 2, 3]), e.weights(&[4, 6])],
            )
        }],
        #[cfg(test)]
        leaves: &[|e| e.dense(e.input(&[2, 3]), 4)],
    },
    Rule {
        name: "pointwise-as-dense",
        rewrite: pointwise_as_dense,
        #[cfg(test)]
        matches: &[|e| e.pointwise(e.view(e.input(&[-1, -2, 3]), &[-1, 1, -2, 3])?, 4)],
        #[cfg(test)]
        leaves: &[|e| e.pointwise(e.view(e.input(&[-1, 5, 3]), &[-1, 1, 5, 3])?, 4)],
    },
];

/// The order that swaps the last two of `rank` axes.
fn swapping_last_two(rank: usize) -> Vec<usize> {
    (0..rank - 2).chain([rank - 1, rank - 2]).collect()
}

/// A product with one matrix of weights is a dense layer.
fn matmul_as_dense(g: Matcher, node: Node) -> Option<Patch> {
    let (op, [x, weights]) = (
        g.get::<BatchMatMul>(node)?.clone(),
        g.bare::<BatchMatMul, 2>(node)?,
    );
    let [batch @ .., rows, columns] = g.floats(weights)?.shape() else {
        return None;
    };
    require!(batch.iter().all(|&size| size == 1) && rows * columns > 0);
    let (matrix, result) = (
        [(*rows).into(), (*columns).into()],
        g.shape(g.output(node)).clone(),
    );
    Patch::new(move |b| {
        let x = if op.adj_x {
            b.transpose(x, &swapping_last_two(b.rank(x)))?
        } else {
            x
        };
        let weights = b.transpose(
            b.reshape(weights, &matrix)?,
            if op.adj_y { &[0, 1] } else { &[1, 0] },
        )?;
        let dense = FullyConnected {
            keep_num_dims: true,
            ..Default::default()
        };
        b.reshape(b.op(dense, [x, weights])?, &result)
    })
}

/// A product can read either matrix transposed.
fn transpose_into_matmul(g: Matcher, node: Node) -> Option<Patch> {
    let (mut op, mut operands) = (
        g.get::<BatchMatMul>(node)?.clone(),
        g.bare::<BatchMatMul, 2>(node)?,
    );
    let (side, source) = (0..2).find_map(|side| {
        let view = g.view(g.source(operands[side])?)?;
        (view.order? == swapping_last_two(view.to.len())).then_some((side, view.source))
    })?;
    *[&mut op.adj_x, &mut op.adj_y][side] ^= true;
    operands[side] = source;
    Patch::new(move |b| b.op(op, operands))
}

/// A dense layer that flattens its input is a reshape and one that does not, which is the form
/// that other rules know. `flatten-into-dense` undoes this.
fn explicit_rows(g: Matcher, node: Node) -> Option<Patch> {
    let mut op = g.get::<FullyConnected>(node)?.clone();
    let [x, weights, bias] = g.operands(node).try_into().ok()?;
    require!(!op.keep_num_dims && op.weights_format == WeightsFormat::Default);
    let rows = [
        g.shape(g.output(node))[0].clone(),
        g.floats(weights)?.shape()[1].into(),
    ];
    op.keep_num_dims = true;
    Patch::new(move |b| b.op(op, [b.reshape(x, &rows)?, weights, bias]))
}

/// A pointwise convolution of a sequence of any length is a dense layer, which spares it two
/// reshapes that XNNPACK would not take.
fn pointwise_as_dense(g: Matcher, node: Node) -> Option<Patch> {
    let mut layer = g
        .layer(node)
        .filter(|layer| layer.is_pointwise() && g.is_full(layer))?;
    let expansion = g
        .source(layer.input)
        .filter(|&node| g.op(node).is::<ExpandDims>())?;
    let (view, to) = (g.view(expansion)?, g.shape(g.output(node)).clone());
    require!(view.from.last() == view.to.last());
    layer.make_dense(true)?;
    Patch::new(move |b| view.redo(b, layer.build_on(b, view.source)?, &to))
}
