//! Makes one transpose of the lowest rank, or none, of a chain of reshapes and transposes.

use litesmith_ir::Node;
use litesmith_ir::ops::*;

use crate::matcher::{Factors, Form, Matcher, chain_before};
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[
    Rule {
        name: "merge-rearrangements",
        rewrite: merge_rearrangements,
        #[cfg(test)]
        matches: &[
            // An image as a sequence of pixels.
            |e| {
                e.transpose(
                    e.view(
                        e.transpose(e.input(&[-1, 2, 3, 4]), &[0, 3, 1, 2])?,
                        &[-1, 4, 6],
                    )?,
                    &[0, 2, 1],
                )
            },
            // Windows of an image.
            |e| {
                e.view(
                    e.transpose(
                        e.view(e.input(&[1, 4, 6, 5]), &[1, 2, 2, 2, 3, 5])?,
                        &[0, 1, 3, 2, 4, 5],
                    )?,
                    &[4, 6, 5],
                )
            },
            // A shuffle of channels.
            |e| {
                let groups = e.view(
                    e.transpose(e.input(&[2, 4, 5, 6]), &[0, 3, 1, 2])?,
                    &[2, 2, 3, 4, 5],
                )?;
                e.transpose(
                    e.view(e.transpose(groups, &[0, 2, 1, 3, 4])?, &[2, 6, 4, 5])?,
                    &[0, 2, 3, 1],
                )
            },
            // Keys, as PyTorch transposes them.
            |e| {
                e.view(
                    e.transpose(e.view(e.input(&[2, 3, 4, 5]), &[6, 4, 5])?, &[0, 2, 1])?,
                    &[2, 3, 5, 4],
                )
            },
        ],
        #[cfg(test)]
        leaves: &[
            |e| {
                e.transpose(
                    e.view(e.transpose(e.input(&[2, 3]), &[1, 0])?, &[2, 3])?,
                    &[1, 0],
                )
            },
            |e| e.transpose(e.view(e.input(&[-1, 4, 6]), &[-1, 4, 2, 3])?, &[0, 2, 1, 3]),
            |e| {
                e.transpose(
                    e.view(
                        e.keep(e.transpose(e.input(&[2, 3, 4]), &[2, 0, 1])?),
                        &[2, 2, 6],
                    )?,
                    &[1, 0, 2],
                )
            },
        ],
    },
    Rule {
        name: "transpose-into-dense",
        rewrite: transpose_into_dense,
        #[cfg(test)]
        matches: &[|e| {
            e.dense(
                e.view(
                    e.transpose(e.input(&[-1, 2, 3, 4]), &[0, 3, 1, 2])?,
                    &[-1, 24],
                )?,
                5,
            )
        }],
        #[cfg(test)]
        leaves: &[|e| {
            e.dense(
                e.view(
                    e.transpose(e.input(&[2, 2, 3, 4]), &[1, 0, 3, 2])?,
                    &[2, 24],
                )?,
                5,
            )
        }],
    },
    Rule {
        name: "measure-before-transpose",
        rewrite: measure_before_transpose,
        #[cfg(test)]
        matches: &[|e| e.shape_of(e.transpose(e.input(&[-1, 3, -2]), &[2, 0, 1])?)],
        #[cfg(test)]
        leaves: &[|e| e.shape_of(e.input(&[-1, 3]))],
    },
];

fn merge_rearrangements(g: Matcher, node: Node) -> Option<Patch> {
    let mut chain = chain_before(g, node);
    require!(chain.iter().any(|view| view.order.is_some()));
    // A transpose that others use too can still be undone.
    if let Some(shared) = g.source(chain[0].source).and_then(|node| g.view(node)) {
        chain.insert(0, shared);
        let is_undone =
            Factors::of(&chain).is_some_and(|factors| factors.axes.concat().is_sorted());
        chain.drain(..usize::from(!is_undone));
    }
    let (start, form) = (0..chain.len() - 1)
        .find_map(|start| Some((start, Form::cheaper_than(&chain[start..])?)))?;
    let (source, to) = (chain[start].source, g.shape(g.output(node)).clone());
    Patch::new(move |b| form.build(b, source, &to))
}

/// A dense layer reads a flattened image in any order, if its weights are in that order too.
fn transpose_into_dense(g: Matcher, node: Node) -> Option<Patch> {
    let mut layer = g
        .layer(node)
        .filter(|layer| layer.op.is::<FullyConnected>() && !layer.shares_weights)?;
    let chain = chain_before(g, g.sole(layer.input)?);
    let factors = Factors::of(&chain)?;
    let (row, rows) = factors.axes.split_last()?;
    let leading = rows.concat().len();
    require!(rows.concat().into_iter().eq(0..leading) && !row.is_sorted());
    let sizes = row.iter().map(|&factor| factors.sizes[factor].size());
    let shape: Vec<_> = [Some(layer.channels())]
        .into_iter()
        .chain(sizes)
        .collect::<Option<_>>()?;
    let mut order: Vec<_> = (0..shape.len()).collect();
    order[1..].sort_by_key(|&axis| row[axis - 1]);
    let (source, to) = (chain[0].source, g.shape(layer.input).clone());
    Patch::new(move |b| {
        layer.weights = layer
            .weights
            .reshaped(shape)?
            .permuted(&order)?
            .reshaped(layer.weights.shape())?;
        layer.build_on(b, b.reshape(source, &to)?)
    })
}

/// The shape of a transposed tensor needs no transpose.
fn measure_before_transpose(g: Matcher, node: Node) -> Option<Patch> {
    let op = g.get::<ShapeOf>(node)?.clone();
    let [source, order] = g.of::<Transpose, 2>(g.operands(node)[0])?;
    let order = g.axes(order, g.rank(source))?;
    Patch::new(move |b| b.gather(b.op(op, [source])?, b.axes(&order), 0))
}
