//! Lowers the rank of operators that broadcast.

use litesmith_ir::ops::{BatchMatMul, Select, SelectV2};
use litesmith_ir::{Builder, Dim, Node, Op, Result, Value};

use super::site::{Site, spread, view};
use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "merge-broadcast-axes",
        rewrite: merge_broadcast_axes,
        #[cfg(test)]
        matches: &[
            |e| e.less(e.input(&[-1, 2, 3, 2, 4]), e.input(&[2, 4])),
            |e| e.less(e.input(&[2, 1, 3, 1, 2]), e.input(&[1, -1, 1, 2, 1])),
            |e| e.less(e.input(&[-1, 2, 2, -2, 2]), e.input(&[-3, 2, 2, -2, 2])),
            |e| e.add(e.input(&[2, -1, 2, 1, 2, -2, 2]), 1.0),
            |e| e.atan2(e.input(&[3, 1]), e.input(&[-1])),
        ],
        #[cfg(test)]
        leaves: &[|e| e.add(e.input(&[2, 1, 3, 1, 2]), e.input(&[1, 2, 1, 2, 1]))],
    },
    Rule {
        name: "merge-batch-axes",
        rewrite: merge_batch_axes,
        #[cfg(test)]
        matches: &[
            |e| e.matmul(e.input(&[-1, 2, 2, 2, 3, 4]), e.input(&[4, 2])),
            |e| e.matmul(e.input(&[2, 1, 2, 1, 3, 4]), e.input(&[-1, 1, 2, 4, 2])),
        ],
        #[cfg(test)]
        leaves: &[|e| e.matmul(e.input(&[2, 2, 2, 3, 4]), e.input(&[4, 2]))],
    },
];

/// How an operand runs along an axis of the result.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Whole,
    Repeated,
    /// Only run time tells which.
    Either,
}

/// Each shape with neighbouring axes merged wherever all broadcast alike along them.
fn merged(shapes: &[Vec<Dim>], result: &[Dim]) -> Vec<Vec<Dim>> {
    let one = Dim::new(1);
    let mut merged = vec![Vec::<Dim>::new(); shapes.len()];
    let mut previous = Vec::new();
    for (axis, size) in result.iter().enumerate().filter(|(_, size)| **size != 1) {
        let along = |shape: &Vec<Dim>| {
            let own = (axis + shape.len()).checked_sub(result.len());
            own.map_or(&one, |own| &shape[own]).clone()
        };
        let dims: Vec<_> = shapes.iter().map(along).collect();
        let extent = |dim: &Dim| match dim {
            _ if *dim == 1 => Extent::Repeated,
            _ if dim == size => Extent::Whole,
            _ => Extent::Either,
        };
        let extents: Vec<_> = dims.iter().map(extent).collect();
        let joins = extents == previous && !extents.contains(&Extent::Either);
        for (shape, dim) in merged.iter_mut().zip(dims) {
            match shape.last_mut().filter(|_| joins) {
                Some(last) => *last = &*last * dim,
                None => shape.push(dim),
            }
        }
        previous = extents;
    }
    merged
}

/// Operands that broadcast to the same elements in at most `most` axes. The last `kept` axes of
/// each take no part.
fn lowered(
    b: &Builder,
    operands: &[Value],
    result: &[Dim],
    kept: usize,
    most: usize,
) -> Result<Vec<Value>> {
    let parts = |value: Value| {
        let mut leading = b.shape(value).to_vec();
        let trailing = leading.split_off(leading.len() - kept);
        (leading, trailing)
    };
    let outer = &result[..result.len() - kept];
    let shapes: Vec<_> = operands.iter().map(|&value| parts(value).0).collect();
    let merged = merged(&shapes, outer);
    let lower = |(&value, merged): (&Value, &Vec<Dim>)| {
        let (leading, trailing) = parts(value);
        if most > 0 && leading.iter().all(|dim| *dim == 1) {
            return view(b, value, &trailing);
        }
        if most > 0 && merged.len() + kept <= most {
            return view(b, value, &[&merged[..], &trailing].concat());
        }
        let whole = spread(b, value, &[outer, &trailing].concat(), operands)?;
        view(b, whole, &[vec![outer.iter().product()], trailing].concat())
    };
    operands.iter().zip(&merged).map(lower).collect()
}

fn merge_broadcast_axes(g: Matcher, node: Node) -> Option<Patch> {
    let (site, most) = Site::over_rank(g, node)?;
    let selects = site.op.is::<Select>() || site.op.is::<SelectV2>();
    require!(selects || matches!(site.op, Op::Binary(_)));
    Patch::new(move |b| {
        let (mut op, mut operands) = (site.op.clone(), site.operands.clone());
        let dims = &site.results[0].shape;
        if op.is::<Select>() {
            // Its condition lines up with the first axes, not the last.
            let missing: Vec<_> = (b.rank(operands[0])..dims.len()).collect();
            (op, operands[0]) = (SelectV2.into(), b.expand_dims(operands[0], &missing)?);
        }
        let operands = lowered(b, &operands, dims, 0, most)?;
        site.restore(b, site.build(b, op, &operands)?[0])
    })
}

fn merge_batch_axes(g: Matcher, node: Node) -> Option<Patch> {
    g.get::<BatchMatMul>(node)?;
    let (site, most) = Site::over_rank(g, node)?;
    Patch::new(move |b| {
        let operands = lowered(b, &site.operands, &site.results[0].shape, 2, most)?;
        site.restore(b, site.once(b, &operands)?)
    })
}
