//! Moves reshapes and transposes later, until they meet and cancel.

use litesmith_ir::ops::*;
use litesmith_ir::{Dim, Node, Op, Result, Value, resolve_axis};

use crate::matcher::{Matcher, View};
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[
    Rule {
        name: "sink-past-elementwise",
        rewrite: sink_past_elementwise,
        #[cfg(test)]
        matches: &[
            |e| e.tanh(e.transpose(e.input(&[-1, 3, 4]), &[2, 0, 1])?),
            |e| {
                e.mul(
                    e.transpose(e.input(&[-1, 3, 4]), &[2, 0, 1])?,
                    e.weights(&[4, 1, 3]),
                )
            },
            |e| {
                e.sub(
                    e.weights(&[3]),
                    e.transpose(e.input(&[-1, 3, 4]), &[2, 0, 1])?,
                )
            },
            |e| {
                e.add(
                    e.transpose(e.input(&[-1, 3, 4]), &[2, 0, 1])?,
                    e.transpose(e.input(&[-1, 3, 4]), &[2, 0, 1])?,
                )
            },
            |e| {
                e.add(
                    e.view(e.input(&[-1, -2, 6]), &[-1, -2, 2, 3])?,
                    e.weights(&[2, 3]),
                )
            },
            |e| {
                let x = e.view(e.input(&[-1, 1, 3, 4]), &[-1, 3, 4])?;
                e.mul(x, e.logistic(x)?)
            },
        ],
        #[cfg(test)]
        leaves: &[
            |e| e.add(e.view(e.input(&[-1, 6]), &[-1, 2, 3])?, e.weights(&[3])),
            |e| {
                e.add(
                    e.transpose(e.input(&[-1, 3, 4]), &[2, 0, 1])?,
                    e.input(&[4, -1, 3]),
                )
            },
            |e| e.add(e.view(e.input(&[6]), &[6, 1])?, e.weights(&[6])),
            |e| {
                e.add(
                    e.transpose(e.input(&[3, 3]), &[1, 0])?,
                    e.view(e.input(&[9]), &[3, 3])?,
                )
            },
            |e| e.tanh(e.keep(e.transpose(e.input(&[-1, 3, 4]), &[2, 0, 1])?)),
        ],
    },
    Rule {
        name: "sink-past-rows",
        rewrite: sink_past_rows,
        #[cfg(test)]
        matches: &[
            |e| e.dense(e.view(e.input(&[2, 3, 4]), &[6, 4])?, 5),
            |e| {
                e.op(
                    Softmax { beta: 1.0 },
                    [e.view(e.input(&[-1, 1, 3, 4]), &[-1, 3, 4])?],
                )
            },
        ],
        #[cfg(test)]
        leaves: &[
            |e| e.dense(e.view(e.input(&[2, 3, 4]), &[2, 12])?, 5),
            |e| e.dense(e.transpose(e.input(&[-1, 3, 4]), &[2, 0, 1])?, 5),
        ],
    },
    Rule {
        name: "sink-past-pad",
        rewrite: sink_past_pad,
        #[cfg(test)]
        matches: &[
            |e| {
                e.border(
                    e.transpose(e.input(&[-1, 3, 4]), &[2, 0, 1])?,
                    &[[1, 0], [0, 0], [2, 1]],
                )
            },
            |e| {
                e.border(
                    e.view(e.input(&[-1, 1, 3, 4]), &[-1, 3, 4])?,
                    &[[0, 0], [2, 0], [0, 0]],
                )
            },
        ],
        #[cfg(test)]
        leaves: &[
            |e| e.border(e.view(e.input(&[6]), &[2, 3])?, &[[0, 0], [2, 0]]),
            |e| {
                let image = e.transpose(e.input(&[1, 2, 4, 4]), &[0, 2, 3, 1])?;
                e.conv(
                    e.border(image, &[[0, 0], [1, 1], [1, 1], [0, 0]])?,
                    3,
                    [3, 2],
                    Padding::Valid,
                )
            },
        ],
    },
    Rule {
        name: "sink-past-concatenation",
        rewrite: sink_past_concatenation,
        #[cfg(test)]
        matches: &[
            |e| {
                e.concatenate(
                    &[
                        e.transpose(e.input(&[-1, 3, 4]), &[2, 0, 1])?,
                        e.transpose(e.input(&[-1, 3, 4]), &[2, 0, 1])?,
                    ],
                    0,
                )
            },
            |e| {
                e.concatenate(
                    &[
                        e.view(e.input(&[-1, 1, 3, 4]), &[-1, 3, 4])?,
                        e.view(e.input(&[-1, 1, 3, 4]), &[-1, 3, 4])?,
                    ],
                    2,
                )
            },
        ],
        #[cfg(test)]
        leaves: &[|e| {
            e.concatenate(
                &[
                    e.transpose(e.input(&[-1, 3, 4]), &[2, 0, 1])?,
                    e.input(&[2, -1, 3]),
                ],
                0,
            )
        }],
    },
    Rule {
        name: "view-into-reduction",
        rewrite: view_into_reduction,
        #[cfg(test)]
        matches: &[
            |e| e.reduce_max(e.view(e.input(&[-1, 1, 3, 4]), &[-1, 3, 4])?, &[1], false),
            |e| {
                e.mean(
                    e.transpose(e.input(&[2, 3, 4, 5]), &[0, 3, 1, 2])?,
                    &[2, 3],
                    false,
                )
            },
            |e| e.sum(e.transpose(e.input(&[-1, 3, 4]), &[2, 0, 1])?, &[2], true),
        ],
        #[cfg(test)]
        leaves: &[
            |e| e.sum(e.view(e.input(&[6]), &[2, 3])?, &[1], false),
            |e| e.sum(e.transpose(e.input(&[-1, 3, 4]), &[2, 0, 1])?, &[2], false),
        ],
    },
];

/// These also come early, since a norm between two reshapes would stand in the layout's way.
pub(crate) const NORMS: &[Rule] = &[Rule {
    name: "sink-past-layer-norm",
    rewrite: sink_past_layer_norm,
    #[cfg(test)]
    matches: &[
        |e| e.layer_norm(e.view(e.input(&[-1, 2, 6]), &[-1, 2, 2, 3])?, &[2, 3]),
        |e| {
            e.layer_norm(
                e.op(Reshape, [e.input(&[-1, -2, 4]), e.ints(&[1, -1, 4, 1])])?,
                &[0, 2, 3],
            )
        },
        |e| e.layer_norm(e.transpose(e.input(&[2, 3, 4]), &[2, 0, 1])?, &[1]),
    ],
    #[cfg(test)]
    leaves: &[
        |e| e.layer_norm(e.view(e.input(&[-1, 6]), &[-1, 2, 3])?, &[2]),
        |e| e.layer_norm(e.transpose(e.input(&[2, 3, 4]), &[0, 2, 1])?, &[2]),
    ],
}];

/// The view that gives a value, if all its users could take it along, so that none is left behind.
fn movable(g: Matcher, value: Value) -> Option<View> {
    let view = g.view(g.source(value)?)?;
    let takes_it = |user: Node| {
        g.is_elementwise(user)
            || (g.reshape(user).is_some() && view.order.is_none())
            || (g.op(user).is::<Pad>() && view.keeps_axes())
    };
    (g.sole(value).is_some() || g.users(value)?.into_iter().all(takes_it)).then_some(view)
}

/// `f(view(x), c)` is `view(f(x, c'))`, and `f(view(x), view(y))` is `view(f(x, y))`.
fn sink_past_elementwise(g: Matcher, node: Node) -> Option<Patch> {
    require!(g.is_elementwise(node) && !g.op(node).is::<Prelu>());
    let (op, result) = (g.op(node).clone(), g.output(node));
    let leads = |&operand: &Value| movable(g, operand).filter(|_| g.same_shape(operand, result));
    let view = g.operands(node).iter().find_map(leads)?;
    // Shape arithmetic stays as it is, and the rank stays one that accelerators take.
    require!(g.dims_in(result).is_none() && view.from.len() <= view.to.len().max(4));
    let operands = g.operands(node).iter().map(|&operand| {
        let shape = view.source_shape_of(g.shape(operand))?;
        if g.constant(operand).is_some() {
            return Some((operand, (g.rank(operand) > 0).then_some(shape)));
        }
        let other = g.view(g.source(operand)?)?;
        (other.order == view.order && *other.from == shape).then_some((other.source, None))
    });
    let operands: Vec<_> = operands.collect::<Option<_>>()?;
    Patch::new(move |b| {
        let undone = operands.into_iter().map(|(operand, shape)| match shape {
            Some(shape) => view.undo(b, operand, &shape),
            None => Ok(operand),
        });
        view.redo(b, b.op(op, undone.collect::<Result<Vec<_>>>()?)?, &view.to)
    })
}

/// An operator that maps each row by itself does so in any arrangement of the rows.
fn sink_past_rows(g: Matcher, node: Node) -> Option<Patch> {
    let (op, mut operands) = (g.op(node).clone(), g.operands(node).to_vec());
    let view = g.reshape(g.sole(*operands.first()?)?)?;
    require!(view.from.last()? == view.to.last()?);
    match &op {
        Op::Matrix(Matrix::FullyConnected(dense)) if dense.keep_num_dims && view.from.len() > 1 => {
        }
        Op::Normalization(Normalization::Softmax(_) | Normalization::LogSoftmax(_)) => {}
        _ => return None,
    }
    require!(view.from.len() <= 4);
    operands[0] = view.source;
    let to = g.shape(g.output(node)).clone();
    Patch::new(move |b| view.redo(b, b.op(op, operands)?, &to))
}

/// A border goes on the same axes before a view as after it.
fn sink_past_pad(g: Matcher, node: Node) -> Option<Patch> {
    let [viewed, paddings] = g.bare::<Pad, 2>(node)?;
    let view = movable(g, viewed).filter(|view| view.from.len() <= 4)?;
    let none = (Dim::new(0), Dim::new(0));
    let mut margins = vec![none.clone(); view.from.len()];
    for (axis, margin) in g.margins(paddings)?.into_iter().enumerate() {
        if margin != none {
            margins[view.source_axis(axis)?] = margin;
        }
    }
    let to = g.shape(g.output(node)).clone();
    require!(view.keeps_axes() && (view.order.is_none() || !g.pads_for_window(node)));
    Patch::new(move |b| view.redo(b, b.pad(view.source, &margins)?, &to))
}

/// Parts that are all viewed alike can be joined first.
fn sink_past_concatenation(g: Matcher, node: Node) -> Option<Patch> {
    let mut op = g.get::<Concatenation>(node)?.clone();
    let views = g.operands(node).iter().map(|&part| g.view(g.sole(part)?));
    let views: Vec<_> = views.collect::<Option<_>>()?;
    let (first, to) = (views[0].clone(), g.shape(g.output(node)).clone());
    let axis = resolve_axis(op.axis, to.len()).ok()?;
    let alike = |view: &View| view.keeps_axes() && view.groups() == first.groups();
    require!(views.iter().all(alike) && first.from.len() <= to.len().max(4));
    op.axis = first.source_axis(axis)? as i32;
    let parts: Vec<_> = views.iter().map(|view| view.source).collect();
    Patch::new(move |b| first.redo(b, b.op(op, parts)?, &to))
}

/// A reduction can work on a view's source. One that drops its axes may need no view at all.
fn view_into_reduction(g: Matcher, node: Node) -> Option<Patch> {
    let reduce = g.reduce(node)?;
    let view = g
        .view(g.source(reduce.input)?)
        .filter(|view| view.keeps_axes())?;
    let to = g.shape(g.output(node)).clone();
    let reduced = |axis: &usize| reduce.axes.contains(axis);
    let axes: Vec<_> = (0..view.to.len())
        .filter(reduced)
        .flat_map(|axis| view.source_axis(axis))
        .collect();
    require!(!axes.is_empty() && view.from.len() <= view.to.len().max(4));
    if reduce.keep_dims {
        g.sole(reduce.input)?;
        return Patch::new(move |b| view.redo(b, reduce.build(b, view.source, &axes, true)?, &to));
    }
    let kept = (0..view.to.len())
        .filter(|axis| !reduced(axis))
        .map(|axis| view.source_axis(axis));
    let kept: Vec<_> = kept.collect::<Option<_>>()?;
    require!(kept.is_sorted());
    let axes: Vec<_> = (0..view.from.len())
        .filter(|axis| !kept.contains(axis))
        .collect();
    Patch::new(move |b| reduce.build(b, view.source, &axes, false))
}

/// A norm can work on a view's source, where its axes are whole axes of that.
fn sink_past_layer_norm(g: Matcher, node: Node) -> Option<Patch> {
    let mut norm = g.get::<LayerNorm>(node)?.clone();
    let view = g.view(g.sole(g.operands(node)[0])?)?;
    let was_last = norm.axes == [view.to.len() as i32 - 1];
    // The mean has size 1 exactly along the axes that are normalized.
    let mut mean = view.to.to_vec();
    norm.axes
        .iter()
        .for_each(|&axis| mean[axis as usize] = Dim::new(1));
    let mean = view.source_shape_of(&mean)?;
    let normalized = (0..mean.len()).filter(|&axis| mean[axis] != view.from[axis]);
    norm.axes = normalized.map(|axis| axis as i32).collect();
    // Kernels are fastest along the last axis, so a norm that is there stays there.
    let is_last = *norm.axes.last()? as usize == view.from.len() - 1;
    require!((is_last || !was_last) && view.from.len() <= view.to.len().max(4));
    Patch::new(move |b| view.redo(b, b.op(norm, [view.source])?, &view.to))
}
