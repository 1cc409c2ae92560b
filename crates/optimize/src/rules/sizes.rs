//! Frees shape arithmetic from the tensors that it measures.

use litesmith_ir::ops::*;
use litesmith_ir::{Node, Use};
use litesmith_tensor::DType;

use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[
    Rule {
        name: "sizes-from-inputs",
        rewrite: sizes_from_inputs,
        #[cfg(test)]
        matches: &[
            |e| {
                let y = e.tanh(e.input(&[-1, -2, 6]))?;
                let leading = e.slice(e.shape_of(y)?, 0, 0, 2)?;
                e.op(Reshape, [y, e.concatenate(&[leading, e.ints(&[2, 3])], 0)?])
            },
            |e| {
                let y = e.conv(e.input(&[-1, -2, 1, 2]), 6, [3, 2], Padding::Same)?;
                let shape = e.shape(y);
                e.reshape(y, &[shape[0].clone(), shape[1].clone(), 2.into(), 3.into()])
            },
            |e| {
                let y = e.border(e.input(&[-1]), &[[1, 2]])?;
                e.iota(&e.shape(y)[0], &[y])
            },
        ],
        #[cfg(test)]
        leaves: &[
            |e| e.view(e.tanh(e.input(&[-1, -2, 6]))?, &[-1, -2, 2, 3]),
            |e| e.shape_of(e.op(Where, [e.typed(DType::Bool, &[-1])])?),
        ],
    },
    Rule {
        name: "reshape-into-fill",
        rewrite: reshape_into_fill,
        #[cfg(test)]
        matches: &[|e| e.view(e.full_like(e.input(&[-1]), 0.5)?, &[-1, 1, 1])],
        #[cfg(test)]
        leaves: &[|e| e.view(e.input(&[-1]), &[-1, 1, 1])],
    },
];

/// Sizes that follow from the inputs' are computed from those. All shape arithmetic can then run
/// first and once, and no longer counts as a user of the tensors that rules want to move.
fn sizes_from_inputs(g: Matcher, node: Node) -> Option<Patch> {
    let &[sizes] = g.results(node) else {
        return None;
    };
    let (dtype, rank) = (g.dtype(sizes), g.rank(sizes));
    require!(
        matches!(dtype, DType::I32 | DType::I64) && rank <= 1 && g.parent(node) == Some(g.body())
    );
    let dims = g.dims_in(sizes)?;
    let at_input = |symbol| {
        g.carrier(symbol)
            .filter(|&(carrier, _)| g.producer(carrier).is_none())
    };
    require!(dims.iter().all(|dim| {
        dim.evaluate(&|symbol| at_input(symbol).map(|_| 64))
            .is_some()
    }));
    // A size that only feeds more arithmetic goes when that does.
    let is_final = |at: &Use| {
        g.results(at.node)
            .first()
            .is_none_or(|&result| g.dims_in(result).is_none())
    };
    require!(g.uses(sizes).iter().any(is_final) && measures_a_result(g, node));
    Patch::new(move |b| match rank {
        0 => b.cast(b.dim_value(&dims[0], &[])?, dtype),
        _ => b.cast(b.dims_value(&dims, &[])?, dtype),
    })
}

/// Whether an operator, or one not far behind it, takes the shape of something other than an input.
fn measures_a_result(g: Matcher, node: Node) -> bool {
    const REACH: usize = 64;
    let mut behind = vec![node];
    for index in 0..REACH {
        let Some(&node) = behind.get(index) else {
            break;
        };
        let mut producers = g
            .operands(node)
            .iter()
            .flat_map(|&operand| g.producer(operand));
        if !g.op(node).is::<ShapeOf>() {
            behind.extend(producers);
        } else if producers.next().is_some() {
            return true;
        }
    }
    false
}

/// A reshaped fill is a fill, which `implicit-broadcast` may then remove.
fn reshape_into_fill(g: Matcher, node: Node) -> Option<Patch> {
    let view = g.reshape(node)?;
    let [_, element] = g.of::<Fill, 2>(view.source)?;
    require!(g.dims_in(view.source).is_none());
    Patch::new(move |b| b.op(Fill, [b.dims_value(&view.to, &[])?, element]))
}
