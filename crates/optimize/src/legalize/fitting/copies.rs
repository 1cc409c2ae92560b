//! Respells reshapes, slices, splits and joins.

use litesmith_ir::ops::*;
use litesmith_ir::{Dim, Node, Op, Quantization, Result, Type, resolve_axis};

use crate::legalize::site::{Site, view};
use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};
use crate::target::Refusal;

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "direct-reshape",
        rewrite: direct_reshape,
        #[cfg(test)]
        matches: &[
            |e| e.view(e.view(e.input(&[4, 6]), &[2, 2, 1, 2, 3])?, &[8, 3]),
            |e| e.op(ExpandDims, [e.input(&[2, 3]), e.int(1)]),
        ],
        #[cfg(test)]
        leaves: &[|e| e.view(e.input(&[2, 2, 1, 2, 3]), &[8, 3])],
    },
    Rule {
        name: "merge-elementwise-axes",
        rewrite: merge_elementwise_axes,
        #[cfg(test)]
        matches: &[
            |e| e.tanh(e.input(&[2, 3, 2, 2, 3])),
            |e| e.tanh(e.view(e.input(&[-1, 12]), &[-1, 2, 1, 2, 3])?),
        ],
        #[cfg(test)]
        leaves: &[|e| e.tanh(e.input(&[2, 3, 2, 2]))],
    },
    Rule {
        name: "pack-as-concatenation",
        rewrite: pack_as_concatenation,
        #[cfg(test)]
        matches: &[
            |e| e.pack(&[e.input(&[-1, 3]), e.input(&[-1, 3])], 1),
            |e| e.pack(&[e.input(&[2, 2, 2, 3]), e.input(&[2, 2, 2, 3])], 4),
        ],
        #[cfg(test)]
        leaves: &[|e| e.concatenate(&[e.input(&[2]), e.input(&[3])], 0)],
    },
    Rule {
        name: "concatenate-in-groups",
        rewrite: concatenate_in_groups,
        #[cfg(test)]
        matches: &[|e| e.concatenate(&Vec::from_iter((1..12).map(|n| e.input(&[2, n]))), 1)],
        #[cfg(test)]
        leaves: &[|e| e.concatenate(&[e.input(&[2]), e.input(&[3])], 0)],
    },
    Rule {
        name: "split-as-slices",
        rewrite: split_as_slices,
        #[cfg(test)]
        matches: &[
            |e| Ok(e.split(e.input(&[-1, 8]), 1, &[2; 4])?[2]),
            |e| Ok(e.split(e.input(&[7, 2]), 0, &[3, 4])?[1]),
            |e| Ok(e.components::<3>(e.input(&[2, 2, 2, 2, 3]))?[1]),
        ],
        #[cfg(test)]
        leaves: &[|e| e.tanh(e.split(e.input(&[-1, 4]), 1, &[2, 2])?[1])],
    },
    Rule {
        name: "slice-as-ranges",
        rewrite: slice_as_ranges,
        #[cfg(test)]
        matches: &[
            |e| e.gather(e.input(&[3, 4, 2]), e.int(2), 1),
            |e| e.op(Slice, [e.input(&[3, 4]), e.ints(&[1, 1]), e.ints(&[-1, 2])]),
        ],
        #[cfg(test)]
        leaves: &[|e| e.slice(e.input(&[3, 4, 2]), 1, 1, 2)],
    },
    Rule {
        name: "ranges-as-slice",
        rewrite: ranges_as_slice,
        #[cfg(test)]
        matches: &[|e| e.slice(e.input(&[3, 4, 2]), 1, 1, 2)],
        #[cfg(test)]
        leaves: &[|e| e.slice(e.input(&[-1, 4]), 1, 1, 2)],
    },
    Rule {
        name: "add-leading-axes",
        rewrite: add_leading_axes,
        #[cfg(test)]
        matches: &[|e| e.border(e.input(&[-1, 3]), &[[1, 0], [2, 1]])],
        #[cfg(test)]
        leaves: &[|e| e.border(e.input(&[1, 2, 3]), &[[0, 0], [1, 0], [2, 1]])],
    },
];

/// Any change of shape is one RESHAPE of what came before all such changes.
fn direct_reshape(g: Matcher, node: Node) -> Option<Patch> {
    let outer = g.reshape(node)?;
    let follows_another = g.producer(outer.source).and_then(|node| g.reshape(node));
    require!(outer.to.has_constant_form());
    require!(follows_another.is_some() || !g.op(node).is::<Reshape>());
    let source = follows_another.map_or(outer.source, |inner| inner.source);
    Patch::new(move |b| b.reshape(source, &outer.to))
}

/// A function of single elements works in any shape: best in the one that its operand came from.
fn merge_elementwise_axes(g: Matcher, node: Node) -> Option<Patch> {
    let (site, most) = Site::over_rank(g, node)?;
    let converts = matches!(site.op, Op::Conversion(_)) && !site.op.is::<Bitcast>();
    require!(converts || matches!(site.op, Op::Unary(_)));
    let x = site.operands[0];
    let has_one_scale = |ty: &Type| {
        let scales = ty.quantization.as_deref();
        scales.is_none_or(|scales| matches!(scales, Quantization::PerTensor { .. }))
    };
    require!(g.constant(x).is_none() && has_one_scale(g.ty(x)) && has_one_scale(&site.results[0]));
    let earlier = g.producer(x).and_then(|node| g.reshape(node));
    let dims = match earlier.filter(|earlier| earlier.from.len() <= most) {
        Some(earlier) => earlier.from.to_vec(),
        None => {
            let (leading, rest) = g.shape(x).split_at(g.rank(x) + 1 - most);
            [&[leading.iter().product()], rest].concat()
        }
    };
    Patch::new(move |b| site.restore(b, site.once(b, &[view(b, x, &dims)?])?))
}

fn pack_as_concatenation(g: Matcher, node: Node) -> Option<Patch> {
    let (op, site) = (g.get::<Pack>(node)?, Site::of(g, node));
    let mut dims = site.results[0].shape.to_vec();
    let axis = resolve_axis(op.axis, dims.len()).ok()?;
    require!(g.keeps_scale(node));
    dims[axis] = Dim::new(1);
    Patch::new(move |b| b.concatenate(&site.map_data(|x| view(b, x, &dims))?, axis))
}

fn concatenate_in_groups(g: Matcher, node: Node) -> Option<Patch> {
    let (op, Refusal::Operands(most @ 2..)) = (g.get::<Concatenation>(node)?, g.refusal(node)?)
    else {
        return None;
    };
    require!(g.is_bare(node) && g.keeps_scale(node));
    let mut parts = g.operands(node).to_vec();
    let axis = resolve_axis(op.axis, g.rank(parts[0])).ok()?;
    Patch::new(move |b| {
        while parts.len() > 1 {
            let groups = parts.chunks(most).map(|group| b.concatenate(group, axis));
            parts = groups.collect::<Result<_>>()?;
        }
        Ok(parts[0])
    })
}

fn split_as_slices(g: Matcher, node: Node) -> Option<Patch> {
    let (site, x) = (Site::of(g, node), g.subject(node)?);
    let listed = |position: usize| g.axes(site.operands[position], g.rank(x))?.pop();
    let axis = match &site.op {
        Op::Slicing(Slicing::Split(_)) => listed(0)?,
        Op::Slicing(Slicing::SplitV(_)) => listed(2)?,
        Op::Slicing(Slicing::Unpack(op)) => resolve_axis(op.axis, g.rank(x)).ok()?,
        _ => return None,
    };
    let size = |ty: &Type| match site.op.is::<Unpack>() {
        true => Some(1),
        false => ty.shape[axis].size().filter(|&size| size > 0),
    };
    let sizes: Vec<_> = site.results.iter().map(size).collect::<Option<_>>()?;
    require!(g.keeps_scale(node));
    Patch::multi(move |b| {
        let mut end = 0;
        let part = |(size, ty): (usize, &Type)| {
            end += size;
            view(b, b.slice(x, axis, end - size, size)?, &ty.shape)
        };
        sizes.into_iter().zip(&site.results).map(part).collect()
    })
}

/// Any slice by constants is a STRIDED_SLICE with one range for each axis, and a reshape.
fn slice_as_ranges(g: Matcher, node: Node) -> Option<Patch> {
    let (x, steps) = g.steps(node)?;
    let site = Site::of(g, node);
    let is_so_already = site.op.is::<StridedSlice>() && g.ranges(node).is_some();
    require!(!is_so_already && g.keeps_scale(node));
    Patch::new(move |b| site.restore(b, b.strided_slice(x, &steps)?))
}

fn ranges_as_slice(g: Matcher, node: Node) -> Option<Patch> {
    g.get::<StridedSlice>(node)?;
    let (x, steps) = g.ranges(node)?;
    require!(g.keeps_scale(node) && steps.iter().all(|steps| steps.stride == 1));
    let range = |steps: &Steps| Some((steps.start.size()?, steps.count.size()?));
    let (starts, sizes): (Vec<_>, Vec<_>) = steps.iter().map(range).collect::<Option<_>>()?;
    Patch::new(move |b| b.op(Slice, [x, b.axes(&starts), b.axes(&sizes)]))
}

/// Slices or pads with more axes in front.
fn add_leading_axes(g: Matcher, node: Node) -> Option<Patch> {
    let Refusal::LowRank(least) = g.refusal(node)? else {
        return None;
    };
    let (site, x) = (Site::of(g, node), g.subject(node)?);
    let added = least - g.rank(x);
    let dims = [&vec![Dim::new(1); added][..], g.shape(x)].concat();
    require!(g.keeps_scale(node));
    if let Some((_, steps)) = g.steps(node) {
        let steps = [vec![Steps::all(&Dim::new(1)); added], steps].concat();
        return Patch::new(move |b| site.restore(b, b.strided_slice(view(b, x, &dims)?, &steps)?));
    }
    require!(matches!(site.op, Op::Bordering(_)));
    let none = vec![(Dim::new(0), Dim::new(0)); added];
    let margins = [none, g.margins(site.operands[1])?].concat();
    Patch::new(move |b| {
        let x = view(b, x, &dims)?;
        let operands = [&[x, b.paddings(x, &margins)?], &site.operands[2..]].concat();
        site.restore(b, site.once(b, &operands)?)
    })
}
