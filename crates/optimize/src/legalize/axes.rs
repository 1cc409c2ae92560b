//! Lowers the rank of operators that work along some axes, by merging the axes between those.

use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Dim, Node, Result, Value, ensure, resolve_axis};

use super::site::{Site, view};
use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "reduce-in-steps",
        rewrite: reduce_in_steps,
        #[cfg(test)]
        matches: &[
            |e| e.sum(e.input(&[-1, 2, 2, 3, 2, 2, 2]), &[3], false),
            |e| e.mean(e.input(&[2, 2, -1, 2, 2, -2, 2]), &[0, 2, 4, 6], true),
        ],
        #[cfg(test)]
        leaves: &[|e| e.sum(e.input(&[2, 2, 2, 2, 2, 2]), &[0, 2], false)],
    },
    Rule {
        name: "copy-in-steps",
        rewrite: copy_in_steps,
        #[cfg(test)]
        matches: &[
            |e| {
                e.border(
                    e.input(&[-1, 2, 1, 2, 2, 3]),
                    &[[1, 0], [0, 0], [0, 2], [1, 1], [0, 0], [2, 0]],
                )
            },
            |e| e.slice(e.input(&[2, -1, 2, 4, -2, 2]), 3, 1, 2),
            |e| e.op(Reverse, [e.input(&[2, 2, 3, 2, 2, 2, 2]), e.ints(&[2, 3])]),
        ],
        #[cfg(test)]
        leaves: &[|e| e.slice(e.input(&[2, 2, 4, 2, 2]), 2, 1, 2)],
    },
    Rule {
        name: "merge-around-axis",
        rewrite: merge_around_axis,
        #[cfg(test)]
        matches: &[
            |e| {
                e.concatenate(
                    &[
                        e.input(&[2, -1, 2, 3, 2, 2, 2]),
                        e.input(&[2, -1, 2, 1, 2, 2, 2]),
                    ],
                    3,
                )
            },
            |e| Ok(e.split(e.input(&[2, 2, -1, 2, 4, 2, 2]), 4, &[2, 2])?[1]),
        ],
        #[cfg(test)]
        leaves: &[|e| Ok(e.split(e.input(&[2, 4]), 1, &[2, 2])?[1])],
    },
    Rule {
        name: "merge-leading-axes",
        rewrite: merge_leading_axes,
        #[cfg(test)]
        matches: &[
            |e| e.op(LogSoftmax, [e.input(&[-1, 2, -2, 2, 5])]),
            |e| e.dense(e.input(&[2, 2, 2, -1, 2, 2, 3]), 4),
        ],
        #[cfg(test)]
        leaves: &[|e| e.op(LogSoftmax, [e.input(&[2, 2, 2, 5])])],
    },
    Rule {
        name: "transpose-in-steps",
        rewrite: transpose_in_steps,
        #[cfg(test)]
        matches: &[
            |e| e.transpose(e.input(&[2, 3, 1, 2, -1, 2, 2]), &[4, 5, 2, 0, 1, 6, 3]),
            |e| {
                e.transpose(
                    e.input(&[2, 3, 2, -1, 2, 2, 2, 2]),
                    &[7, 5, 3, 1, 6, 4, 2, 0],
                )
            },
        ],
        #[cfg(test)]
        leaves: &[|e| e.transpose(e.input(&[2; 6]), &[5, 4, 3, 2, 1, 0])],
    },
];

/// A shape in which some axes stand alone, and each run of the others is one axis.
struct Merged {
    dims: Vec<Dim>,
    /// For each of its axes, the original one if that stands alone.
    origins: Vec<Option<usize>>,
}

impl Merged {
    fn around(dims: &[Dim], alone: &[usize]) -> Self {
        let (mut merged, mut origins) = (Vec::<Dim>::new(), Vec::new());
        for (axis, dim) in dims.iter().enumerate() {
            let origin = alone.contains(&axis).then_some(axis);
            match merged
                .last_mut()
                .filter(|_| origin.is_none() && origins.last() == Some(&None))
            {
                Some(last) => *last = &*last * dim,
                None => {
                    merged.push(dim.clone());
                    origins.push(origin);
                }
            }
        }
        Self {
            dims: merged,
            origins,
        }
    }

    /// The positions of the axes that stand alone.
    fn alone(&self) -> Vec<usize> {
        (0..self.dims.len())
            .filter(|&axis| self.origins[axis].is_some())
            .collect()
    }

    /// An operand with a row for each original axis, as one with a row for each of these axes.
    fn rows(&self, b: &Builder, operand: Value, neutral: i64) -> Result<Value> {
        let mut dims = b.shape(operand).to_vec();
        let count = std::mem::replace(&mut dims[0], Dim::new(1))
            .size()
            .unwrap_or(0);
        let neutral = b.broadcast_to(b.int(neutral), &dims, &[])?;
        let picks: Vec<_> = self
            .origins
            .iter()
            .map(|axis| axis.unwrap_or(count))
            .collect();
        b.gather(b.concatenate(&[operand, neutral], 0)?, b.axes(&picks), 0)
    }

    /// A mask with a bit for each original axis, as one with a bit for each of these axes.
    fn bits(&self, mask: i32, neutral: i32) -> i32 {
        let bit = |origin: &Option<usize>| origin.map_or(neutral, |axis| mask >> axis & 1);
        self.origins
            .iter()
            .rev()
            .fold(0, |bits, origin| bits << 1 | bit(origin))
    }
}

/// Works along `axes`, as many at a time as fit in `most` merged axes, and then removes `dropped`.
/// Each `step` must keep the rank.
fn in_steps(
    b: &Builder,
    mut value: Value,
    [mut axes, dropped]: [&[usize]; 2],
    most: usize,
    step: impl Fn(Value, &Merged) -> Result<Value>,
) -> Result<Value> {
    let mut dims = b.shape(value).to_vec();
    while !axes.is_empty() {
        let fits = |&count: &usize| Merged::around(&dims, &axes[..count]).dims.len() <= most;
        let count = (1..=axes.len()).rfind(fits).unwrap_or(1);
        let merged = Merged::around(&dims, &axes[..count]);
        value = step(view(b, value, &merged.dims)?, &merged)?;
        for (&axis, position) in axes.iter().zip(merged.alone()) {
            dims[axis] = b.shape(value)[position].clone();
        }
        axes = &axes[count..];
    }
    let kept = (0..dims.len()).filter(|axis| !dropped.contains(axis));
    view(
        b,
        value,
        &kept.map(|axis| dims[axis].clone()).collect::<Vec<_>>(),
    )
}

fn reduce_in_steps(g: Matcher, node: Node) -> Option<Patch> {
    let (site, most) = Site::over_rank(g, node)?;
    let mut reduce = g.reduce(node)?;
    let ty = &site.results[0];
    let (is_quantized, truncates) = (
        ty.is_quantized(),
        site.op.is::<Mean>() && ty.dtype.is_integer(),
    );
    Patch::new(move |b| {
        let (x, axes) = (reduce.input, &reduce.axes);
        if truncates && !is_quantized {
            // A mean of truncated means is not the truncated mean.
            let count: Dim = axes.iter().map(|&axis| b.shape(x)[axis].clone()).product();
            let count = b.cast(b.dim_value(&count, &[x])?, b.dtype(x))?;
            return b.div(b.sum(x, axes, reduce.keep_dims)?, count);
        }
        let dropped = if reduce.keep_dims { &[] } else { &axes[..] };
        reduce
            .op
            .keep_dims_mut()
            .into_iter()
            .for_each(|keep| *keep = true);
        in_steps(b, x, [axes, dropped], most, |x, merged| {
            let alone = merged.alone();
            ensure!(
                !is_quantized || alone.len() == axes.len(),
                "partial results have no scale"
            );
            Ok(site.build(b, Op::Reduction(reduce.op.clone()), &[x, b.axes(&alone)])?[0])
        })
    })
}

/// Pads, slices or reverses, which treat each axis by itself.
fn copy_in_steps(g: Matcher, node: Node) -> Option<Patch> {
    let (site, most) = Site::over_rank(g, node)?;
    let (x, result) = (site.operands[0], site.results[0].shape.clone());
    let dims = g.shape(x).clone();
    let resized = |axis: &usize| dims[*axis] != result[*axis];
    let all = 0..dims.len();
    let mut dropped = Vec::new();
    let axes: Vec<_> = match &site.op {
        Op::Bordering(_) | Op::Slicing(Slicing::Slice(_)) => all.filter(resized).collect(),
        Op::Slicing(Slicing::StridedSlice(op)) => {
            let known = |at: usize| g.known(site.operands[at])?.elements();
            let cuts = op.cuts(&dims, [&known(1)?, &known(2)?, &known(3)?]).ok()?;
            dropped.extend(
                all.clone()
                    .filter(|&axis| matches!(cuts[axis], Cut::Index(_))),
            );
            all.filter(|&axis| cuts[axis] != Cut::Range(Some(Steps::all(&dims[axis]))))
                .collect()
        }
        Op::Layout(Layout::Reverse(_)) => {
            let axes = g.axes(site.operands[1], dims.len())?;
            all.filter(|axis| axes.contains(axis)).collect()
        }
        _ => return None,
    };
    Patch::new(move |b| {
        in_steps(b, x, [&axes, &dropped], most, |x, merged| {
            let rows = |position: usize, neutral| merged.rows(b, site.operands[position], neutral);
            match &site.op {
                Op::Bordering(_) => {
                    site.once(b, &[&[x, rows(1, 0)?], &site.operands[2..]].concat())
                }
                Op::Slicing(Slicing::Slice(_)) => site.once(b, &[x, rows(1, 0)?, rows(2, -1)?]),
                Op::Slicing(Slicing::StridedSlice(op)) => {
                    let op = StridedSlice {
                        begin_mask: merged.bits(op.begin_mask, 1),
                        end_mask: merged.bits(op.end_mask, 1),
                        shrink_axis_mask: merged.bits(op.shrink_axis_mask, 0),
                        ..op.clone()
                    };
                    let shrunk = |axis: &usize| op.shrink_axis_mask >> axis & 1 == 1;
                    let shrunk: Vec<_> = (0..merged.dims.len()).filter(shrunk).collect();
                    let operands = [x, rows(1, 0)?, rows(2, 0)?, rows(3, 1)?];
                    b.expand_dims(b.op(op, operands)?, &shrunk)
                }
                _ => site.once(b, &[x, b.axes(&merged.alone())]),
            }
        })
    })
}

/// Joins or splits along one axis.
fn merge_around_axis(g: Matcher, node: Node) -> Option<Patch> {
    let (mut site, _) = Site::over_rank(g, node)?;
    let rank = site.results[0].rank();
    let axis = match &site.op {
        Op::Layout(Layout::Concatenation(op)) => resolve_axis(op.axis, rank).ok()?,
        Op::Slicing(Slicing::Split(_)) => *g.axes(site.operands[0], rank)?.first()?,
        _ => return None,
    };
    Patch::multi(move |b| {
        let merge = |x| view(b, x, &Merged::around(&b.shape(x), &[axis]).dims);
        let (mut operands, position) = (site.map_data(merge)?, axis.min(1));
        match &mut site.op {
            Op::Layout(Layout::Concatenation(op)) => op.axis = position as i32,
            _ => operands[0] = b.int(position as i64),
        }
        let results = site.again(b, &operands)?.into_iter().zip(&site.results);
        results
            .map(|(value, ty)| view(b, value, &ty.shape))
            .collect()
    })
}

/// Works along the last axis.
fn merge_leading_axes(g: Matcher, node: Node) -> Option<Patch> {
    require!(matches!(g.op(node), Op::Normalization(_)) || g.op(node).is::<FullyConnected>());
    let needs_image = g.op(node).is::<LocalResponseNormalization>();
    let mut site = match needs_image {
        true => Site::misshapen(g, node)?,
        false => Site::over_rank(g, node)?.0,
    };
    Patch::new(move |b| {
        let dims = b.shape(site.operands[0]);
        let (leading, last) = dims.split_at(dims.len() - 1);
        let mut dims = vec![leading.iter().product(), last[0].clone()];
        if needs_image {
            dims.splice(1..1, [Dim::new(1), Dim::new(1)]);
        }
        site.operands[0] = view(b, site.operands[0], &dims)?;
        site.restore(b, site.once(b, &site.operands)?)
    })
}

/// Merges axes that move together. If none do, it first moves some into place, where they merge.
fn transpose_in_steps(g: Matcher, node: Node) -> Option<Patch> {
    g.get::<Transpose>(node)?;
    let (site, most) = Site::over_rank(g, node)?;
    let (x, dims) = (site.operands[0], g.shape(site.operands[0]).clone());
    let order = g.axes(site.operands[1], dims.len())?;
    let mut runs: Vec<(usize, Dim)> = Vec::new();
    let mut next = None;
    for &axis in order.iter().filter(|&&axis| dims[axis] != 1) {
        match runs.last_mut().filter(|_| next == Some(axis)) {
            Some((_, size)) => *size = &*size * &dims[axis],
            None => runs.push((axis, dims[axis].clone())),
        }
        next = (axis + 1..dims.len()).find(|&later| dims[later] != 1);
    }
    let place = |among: &[usize], axis| among.iter().position(|&each| each == axis).unwrap_or(0);
    Patch::new(move |b| {
        if runs.len() == dims.len() {
            // Moving two axes takes five, and moving the first that is out of place takes four.
            let moved = &order[..if most > 4 || order[0] == 0 { 2 } else { 1 }];
            let mut first = moved.to_vec();
            first.extend((0..dims.len()).filter(|axis| !moved.contains(axis)));
            let rest: Vec<_> = order.iter().map(|&axis| place(&first, axis)).collect();
            return b.transpose(b.transpose(x, &first)?, &rest);
        }
        let mut sorted = runs.clone();
        sorted.sort_by_key(|(start, _)| *start);
        let (starts, sizes): (Vec<_>, Vec<_>) = sorted.into_iter().unzip();
        let order: Vec<_> = runs
            .iter()
            .map(|(start, _)| place(&starts, *start))
            .collect();
        site.restore(b, b.transpose(view(b, x, &sizes)?, &order)?)
    })
}
