//! Merges reshapes, transposes and pads, and gives reshapes constant shapes.

use litesmith_ir::ops::*;
use litesmith_ir::{Dim, Node, Op};
use litesmith_tensor::DType;

use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[
    Rule {
        name: "needless-move",
        rewrite: needless_move,
        #[cfg(test)]
        matches: &[
            |e| e.op(Reshape, [e.input(&[-1, 3]), e.ints(&[-1, 3])]),
            |e| e.op(Tile, [e.input(&[-1, 3]), e.ints(&[1, 1])]),
            |e| e.op(Transpose, [e.input(&[3, 3]), e.ints(&[0, 1])]),
        ],
        #[cfg(test)]
        leaves: &[|e| e.transpose(e.input(&[3, 3]), &[1, 0])],
    },
    Rule {
        name: "merge-reshapes",
        rewrite: merge_reshapes,
        #[cfg(test)]
        matches: &[
            |e| e.view(e.view(e.input(&[-1, 6]), &[-1, 2, 3])?, &[-1, 3, 2]),
            |e| {
                e.view(
                    e.view(e.input(&[-1, -2, 6]), &[-1, -2, 2, 3])?,
                    &[-1, -2, 6],
                )
            },
        ],
        #[cfg(test)]
        leaves: &[|e| e.view(e.transpose(e.input(&[2, 3]), &[1, 0])?, &[6])],
    },
    Rule {
        name: "constant-shape",
        rewrite: constant_shape,
        #[cfg(test)]
        matches: &[
            |e| {
                let x = e.input(&[-1, 2, 3]);
                e.op(Reshape, [x, e.dims_value(&e.dims(&[-1, 6]), &[])?])
            },
            |e| e.op(ExpandDims, [e.input(&[-1, 3]), e.int(-1)]),
            |e| e.pack(&[e.input(&[-1, 3])], 1),
        ],
        #[cfg(test)]
        leaves: &[
            |e| e.view(e.input(&[-1, -2, 6]), &[-1, -2, 2, 3]),
            |e| e.view(e.input(&[-1, -2]), &[-1, 1, -2]),
        ],
    },
    Rule {
        name: "merge-transposes",
        rewrite: merge_transposes,
        #[cfg(test)]
        matches: &[|e| e.transpose(e.transpose(e.input(&[2, 3, 4]), &[1, 2, 0])?, &[0, 2, 1])],
        #[cfg(test)]
        leaves: &[|e| e.transpose(e.tanh(e.transpose(e.input(&[2, 3]), &[1, 0])?)?, &[1, 0])],
    },
    Rule {
        name: "transpose-as-reshape",
        rewrite: transpose_as_reshape,
        #[cfg(test)]
        matches: &[|e| e.transpose(e.input(&[-1, 1, 1, 4]), &[0, 3, 1, 2])],
        #[cfg(test)]
        leaves: &[|e| e.transpose(e.input(&[-1, 1, 4]), &[2, 1, 0])],
    },
    Rule {
        name: "reshape-into-reduction",
        rewrite: reshape_into_reduction,
        #[cfg(test)]
        matches: &[
            |e| {
                e.view(
                    e.mean(e.input(&[-1, 3, 3, 4]), &[1, 2], false)?,
                    &[-1, 1, 1, 4],
                )
            },
            |e| e.view(e.sum(e.input(&[-1, 3, 4]), &[1], true)?, &[-1, 4]),
        ],
        #[cfg(test)]
        leaves: &[|e| e.view(e.mean(e.input(&[2, 3, 4]), &[1], false)?, &[2, 4, 1])],
    },
    Rule {
        name: "merge-pads",
        rewrite: merge_pads,
        #[cfg(test)]
        matches: &[|e| {
            e.border(
                e.border(e.input(&[-1, 3]), &[[0, 1], [2, 0]])?,
                &[[1, 0], [1, 1]],
            )
        }],
        #[cfg(test)]
        leaves: &[|e| e.border(e.tanh(e.border(e.input(&[3]), &[[0, 1]])?)?, &[[1, 0]])],
    },
    Rule {
        name: "pad-with-zeros",
        rewrite: pad_with_zeros,
        #[cfg(test)]
        matches: &[|e| {
            let x = e.input(&[3]);
            e.op(
                PadV2,
                [
                    x,
                    e.view(e.ints(&[1, 2]), &[1, 2])?,
                    e.scalar(DType::F32, 0.0)?,
                ],
            )
        }],
        #[cfg(test)]
        leaves: &[|e| {
            let x = e.input(&[3]);
            e.op(
                PadV2,
                [
                    x,
                    e.view(e.ints(&[1, 2]), &[1, 2])?,
                    e.scalar(DType::F32, 1.0)?,
                ],
            )
        }],
    },
];

/// An operator that would keep the order of the elements, and keeps their shape, does nothing.
fn needless_move(g: Matcher, node: Node) -> Option<Patch> {
    let keeps_order = match g.op(node) {
        Op::Layout(
            Layout::Reshape(_) | Layout::Squeeze(_) | Layout::Tile(_) | Layout::BroadcastTo(_),
        ) => true,
        Op::Layout(Layout::Transpose(_)) => g.view(node)?.order?.is_sorted(),
        Op::Layout(Layout::Concatenation(_)) => g.operands(node).len() == 1 && g.is_bare(node),
        Op::Bordering(_) => true,
        Op::Reduction(_) => g.reduce(node)?.axes.is_empty(),
        _ => false,
    };
    let x = *g.operands(node).first()?;
    require!(keeps_order && g.same_shape(x, g.output(node)));
    Patch::forward(x)
}

/// Two reshapes are one.
fn merge_reshapes(g: Matcher, node: Node) -> Option<Patch> {
    let outer = g.reshape(node)?;
    let inner = g.reshape(g.source(outer.source)?)?;
    if inner.from == outer.to {
        return Patch::forward(inner.source);
    }
    // Its own shape operand is known to be available, where the sizes may not be.
    if let Some([_, shape]) = g.bare::<Reshape, 2>(node) {
        return Patch::new(move |b| b.op(Reshape, [inner.source, shape]));
    }
    require!(outer.to.has_constant_form());
    Patch::new(move |b| b.reshape(inner.source, &outer.to))
}

/// Where one size at most is dynamic, any change of shape is a reshape to a constant, with -1
/// for that size. XNNPACK takes no other.
fn constant_shape(g: Matcher, node: Node) -> Option<Patch> {
    let rewritten = match (g.op(node), g.operands(node)) {
        (Op::Layout(Layout::Reshape(_)), &[_, shape]) => {
            g.constant(shape).is_none() || g.dtype(shape) != DType::I32
        }
        (Op::Layout(Layout::ExpandDims(_) | Layout::Squeeze(_)), _)
        | (Op::Layout(Layout::Pack(_)), [_]) => true,
        (Op::Slicing(Slicing::Unpack(unpack)), _) => unpack.count == 1,
        _ => false,
    };
    require!(rewritten);
    let (x, to) = (g.operands(node)[0], g.shape(g.output(node)).clone());
    // A vector of sizes stays a PACK, which `sizes-from-inputs` would otherwise build again.
    require!(to.has_constant_form() && g.dims_in(x).is_none());
    Patch::new(move |b| b.reshape(x, &to))
}

/// Two transposes are one.
fn merge_transposes(g: Matcher, node: Node) -> Option<Patch> {
    let outer = g.view(node)?;
    let inner = g.view(g.source(outer.source)?)?;
    let (first, second) = (inner.order?, outer.order?);
    let order: Vec<_> = second.iter().map(|&axis| first[axis]).collect();
    Patch::new(move |b| b.transpose(inner.source, &order))
}

/// A transpose that moves only axes of size 1 moves no element.
fn transpose_as_reshape(g: Matcher, node: Node) -> Option<Patch> {
    let view = g.view(node)?;
    let moved = view
        .order
        .as_ref()?
        .iter()
        .filter(|&&axis| view.from[axis] != 1);
    require!(moved.is_sorted() && view.to.has_constant_form());
    Patch::new(move |b| b.reshape(view.source, &view.to))
}

/// A reduction can keep or drop its axes itself.
fn reshape_into_reduction(g: Matcher, node: Node) -> Option<Patch> {
    let view = g.reshape(node)?;
    let reduce = g.reduce(g.sole(view.source)?)?;
    let keep_dims = !reduce.keep_dims;
    let sizes = g.shape(reduce.input).iter().enumerate();
    let other_form = sizes.filter_map(|(axis, size)| match reduce.axes.contains(&axis) {
        true => keep_dims.then_some(Dim::new(1)),
        false => Some(size.clone()),
    });
    require!(other_form.eq(view.to.iter().cloned()));
    Patch::new(move |b| reduce.build(b, reduce.input, &reduce.axes, keep_dims))
}

/// Two borders of zeros are one.
fn merge_pads(g: Matcher, node: Node) -> Option<Patch> {
    let [padded, outer] = g.bare::<Pad, 2>(node)?;
    let [x, inner] = g.sole_of::<Pad, 2>(padded)?;
    let both = g.margins(outer)?.into_iter().zip(g.margins(inner)?);
    let margins: Vec<_> = both.map(|(a, b)| (a.0 + b.0, a.1 + b.1)).collect();
    Patch::new(move |b| b.pad(x, &margins))
}

/// Padding with the value 0 is PAD, which convolutions and XNNPACK take.
fn pad_with_zeros(g: Matcher, node: Node) -> Option<Patch> {
    let [x, paddings, value] = g.bare::<PadV2, 3>(node)?;
    require!(g.uniform(value) == Some(0.0));
    Patch::new(move |b| b.op(Pad, [x, paddings]))
}
