//! Orders pooling, resizing and pointwise convolutions so that there is least to compute.

use litesmith_ir::Node;
use litesmith_ir::ops::*;

use crate::matcher::{Layer, Matcher};
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[
    Rule {
        name: "max-pool-over-zeros",
        rewrite: max_pool_over_zeros,
        #[cfg(test)]
        matches: &[|e| padded_max_pool(e, e.relu(e.input(&[-1, 4, 4, 2]))?, 1)],
        #[cfg(test)]
        leaves: &[
            |e| padded_max_pool(e, e.input(&[-1, 4, 4, 2]), 1),
            |e| padded_max_pool(e, e.relu(e.input(&[-1, 4, 4, 2]))?, 2),
        ],
    },
    Rule {
        name: "pool-before-pointwise",
        rewrite: pool_before_pointwise,
        #[cfg(test)]
        matches: &[
            |e| {
                e.average_pool(
                    e.pointwise(e.input(&[-1, 6, 6, 4]), 3)?,
                    [2, 2],
                    Padding::Valid,
                )
            },
            |e| {
                e.average_pool(
                    e.pointwise(e.input(&[-1, 6, 6, 4]), 3)?,
                    [3, 2],
                    Padding::Same,
                )
            },
            |e| e.mean(e.pointwise(e.input(&[-1, 6, 6, 4]), 3)?, &[1, 2], false),
        ],
        #[cfg(test)]
        leaves: &[
            |e| {
                e.average_pool(
                    e.relu(e.pointwise(e.input(&[-1, 6, 6, 4]), 3)?)?,
                    [2, 2],
                    Padding::Valid,
                )
            },
            |e| {
                e.average_pool(
                    e.conv(e.input(&[-1, 6, 6, 4]), 3, [3, 1], Padding::Same)?,
                    [2, 2],
                    Padding::Valid,
                )
            },
            |e| e.mean(e.pointwise(e.input(&[-1, 6, 6, 4]), 3)?, &[3], false),
            |e| e.sum(e.pointwise(e.input(&[-1, 6, 6, 4]), 3)?, &[1, 2], false),
        ],
    },
    Rule {
        name: "pointwise-before-pool",
        rewrite: pointwise_before_pool,
        #[cfg(test)]
        matches: &[|e| {
            e.pointwise(
                e.average_pool(e.input(&[-1, 6, 6, 4]), [3, 1], Padding::Same)?,
                2,
            )
        }],
        #[cfg(test)]
        leaves: &[
            |e| {
                e.pointwise(
                    e.average_pool(e.input(&[-1, 6, 6, 4]), [3, 1], Padding::Same)?,
                    8,
                )
            },
            |e| {
                e.pointwise(
                    e.average_pool(e.input(&[-1, 6, 6, 4]), [2, 2], Padding::Same)?,
                    2,
                )
            },
        ],
    },
    Rule {
        name: "pointwise-before-enlarging",
        rewrite: pointwise_before_enlarging,
        #[cfg(test)]
        matches: &[|e| {
            e.pointwise(
                e.op(
                    ResizeBilinear::default(),
                    [e.input(&[-1, 6, 6, 4]), e.ints(&[12, 9])],
                )?,
                2,
            )
        }],
        #[cfg(test)]
        leaves: &[|e| {
            e.pointwise(
                e.op(
                    ResizeBilinear::default(),
                    [e.input(&[-1, 6, 6, 4]), e.ints(&[3, 3])],
                )?,
                2,
            )
        }],
    },
    Rule {
        name: "relu-after-max-pool",
        rewrite: relu_after_max_pool,
        #[cfg(test)]
        matches: &[|e| {
            e.op(
                MaxPool2d {
                    filter_h: 2,
                    filter_w: 2,
                    ..Default::default()
                },
                [e.relu(e.input(&[-1, 6, 6, 4]))?],
            )
        }],
        #[cfg(test)]
        leaves: &[
            |e| e.average_pool(e.relu(e.input(&[-1, 6, 6, 4]))?, [2, 2], Padding::Valid),
            |e| {
                e.op(
                    MaxPool2d::default(),
                    [e.relu(e.pointwise(e.input(&[-1, 6, 6, 4]), 3)?)?],
                )
            },
        ],
    },
];

/// An average of pixels commutes with a linear map of each pixel, bias and all, because padding
/// does not count in it. One that shrinks the image goes first.
fn pool_before_pointwise(g: Matcher, node: Node) -> Option<Patch> {
    let mut layer = g
        .sole_linear_layer(*g.operands(node).first()?)
        .filter(Layer::is_pointwise)?;
    if let Some(mut pool) = g.get::<AveragePool2d>(node).cloned() {
        require!(pool.stride_h > 1 || pool.stride_w > 1);
        layer.set_activation(std::mem::take(&mut pool.activation));
        return Patch::new(move |b| layer.build_on(b, b.op(pool, [layer.input])?));
    }
    let mean = g
        .reduce(node)
        .filter(|reduce| matches!(reduce.op, Reduction::Mean(_)))?;
    require!(mean.axes == [1, 2]);
    let to = g.shape(g.output(node)).clone();
    Patch::new(move |b| b.reshape(layer.build_on(b, b.mean(layer.input, &[1, 2], true)?)?, &to))
}

/// A pointwise layer that has fewer channels out than in, and the operator that feeds only it.
fn narrowing(g: Matcher, node: Node) -> Option<(Layer, Node)> {
    let layer = g.layer(node).filter(Layer::is_pointwise)?;
    require!(layer.channels() < g.shape(layer.input)[3].size()?);
    let feeder = g.sole(layer.input).filter(|&feeder| g.is_bare(feeder))?;
    Some((layer, feeder))
}

/// An average that does not shrink the image goes where there are fewer channels.
fn pointwise_before_pool(g: Matcher, node: Node) -> Option<Patch> {
    let (mut layer, feeder) = narrowing(g, node)?;
    let (mut pool, x) = (
        g.get::<AveragePool2d>(feeder)?.clone(),
        g.operands(feeder)[0],
    );
    require!(pool.stride_h == 1 && pool.stride_w == 1 && pool.padding == Padding::Same);
    pool.activation = layer.set_activation(Activation::None);
    Patch::new(move |b| b.op(pool, [layer.build_on(b, x)?]))
}

/// Interpolation is an average too. Enlarging goes last, on fewer channels.
fn pointwise_before_enlarging(g: Matcher, node: Node) -> Option<Patch> {
    let (layer, feeder) = narrowing(g, node)?;
    let resize = g.op(feeder).clone();
    require!(
        resize.is::<ResizeNearestNeighbor>() || (resize.is::<ResizeBilinear>() && g.is_bare(node))
    );
    let [x, size] = g.operands(feeder).try_into().ok()?;
    require!((1..3).all(|axis| g.shape(x)[axis].is_at_most(&g.shape(layer.input)[axis])));
    Patch::new(move |b| b.op(resize, [layer.build_on(b, x)?, size]))
}

/// A clamp commutes with a maximum. One that nothing before it can absorb goes into the pool.
fn relu_after_max_pool(g: Matcher, node: Node) -> Option<Patch> {
    let (mut pool, [clamped]) = (
        g.get::<MaxPool2d>(node)?.clone(),
        g.bare::<MaxPool2d, 1>(node)?,
    );
    let x;
    (x, pool.activation) = g.fusable_activation(g.sole(clamped)?)?;
    require!(
        g.sole(x)
            .is_none_or(|source| g.op(source).activation().is_none())
    );
    Patch::new(move |b| b.op(pool, [x]))
}

/// After a ReLU, no border of zeros wins a window that also has a pixel. XNNPACK takes PAD, and an
/// infinite border could not be quantized.
fn max_pool_over_zeros(g: Matcher, node: Node) -> Option<Patch> {
    let pool = g.get::<MaxPool2d>(node)?.clone();
    let [x, paddings, filler] = g.sole_of::<PadV2, 3>(g.operands(node)[0])?;
    let (_, [low, _]) = g.clamp(g.source(x)?)?;
    let sides = [1, pool.filter_h, pool.filter_w, 1];
    let mut margins = g.margins(paddings)?.into_iter().zip(sides);
    require!(low >= 0.0 && g.uniform(filler)? <= 0.0 && pool.padding == Padding::Valid);
    require!(
        margins
            .all(|((before, after), side)| before.maximum(&after).is_at_most(&(side - 1).into()))
    );
    Patch::new(move |b| b.op(pool, [b.op(Pad, [x, paddings])?]))
}

#[cfg(test)]
fn padded_max_pool(
    e: &crate::rule::example::Example,
    x: litesmith_ir::Value,
    margin: i64,
) -> litesmith_ir::Result<litesmith_ir::Value> {
    let margins = [0, margin, margin, 0].map(|size| (size.into(), size.into()));
    let padded = e.op(
        PadV2,
        [x, e.paddings(x, &margins)?, e.scalar(e.dtype(x), -9.0)?],
    )?;
    let pool = MaxPool2d {
        padding: Padding::Valid,
        filter_h: 2,
        filter_w: 2,
        ..Default::default()
    };
    e.op(pool, [padded])
}
