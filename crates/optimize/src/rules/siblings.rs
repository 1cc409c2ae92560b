//! Merges convolutions that read the same input.

use litesmith_ir::ops::*;
use litesmith_ir::{Node, Result};
use litesmith_tensor::Constant;

use crate::matcher::{Layer, Matcher};
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[Rule {
    name: "merge-sibling-convolutions",
    rewrite: merge_sibling_convolutions,
    #[cfg(test)]
    matches: &[
        |e| {
            let x = e.input(&[-1, 4, 4, 3]);
            e.keep(e.pointwise(x, 4)?);
            e.mul(e.pointwise(x, 4)?, e.pointwise(x, 4)?)
        },
        |e| {
            let x = e.input(&[-1, 6, 6, 4]);
            e.keep(e.pointwise(x, 2)?);
            e.keep(e.pointwise(x, 5)?);
            e.pointwise(x, 3)
        },
    ],
    #[cfg(test)]
    leaves: &[|e| {
        let x = e.input(&[-1, 6, 6, 4]);
        e.keep(e.conv(x, 2, [1, 2], Padding::Valid)?);
        e.keep(e.conv(x, 2, [3, 1], Padding::Valid)?);
        e.pointwise(x, 2)
    }],
}];

/// Convolutions that differ only in their weights are one wider one, which reads the input once.
/// Dense layers are left apart: in XNNPACK, splitting their result costs more than that saves.
fn merge_sibling_convolutions(g: Matcher, node: Node) -> Option<Patch> {
    let mut merged = g.layer(node)?;
    require!(merged.op.is::<Conv2d>());
    let alike = |layer: &Layer| {
        let same_window = layer.weights.shape()[1..] == merged.weights.shape()[1..];
        layer.op == merged.op && same_window && g.is_full(layer) && !layer.shares_weights
    };
    let users = g.users(merged.input)?.into_iter();
    let layers = users.filter_map(|user| Some((g.output(user), g.layer(user).filter(alike)?)));
    let (results, layers): (Vec<_>, Vec<_>) = layers.unzip();
    require!(layers.len() >= 3 && results.contains(&g.output(node)));
    Patch::siblings(results, merged.input, move |b| {
        let weights: Vec<_> = layers.iter().map(|layer| layer.weights.clone()).collect();
        let biases: Result<Vec<_>> = layers.iter().map(Layer::bias_values).collect();
        merged.weights = Constant::concatenate(&weights, 0)?;
        merged.set_bias(biases?.concat());
        let joined = merged.build(b)?;
        let sizes: Vec<_> = layers.iter().map(Layer::channels).collect();
        b.split(joined, b.rank(joined) - 1, &sizes)
    })
}
