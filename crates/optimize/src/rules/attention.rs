//! Sees through the views with which exporters spell attention's heads and a norm's groups.

use litesmith_ir::ops::*;
use litesmith_ir::{Dim, Node, Op, Shape, Value};
use litesmith_tensor::{Constant, Tensor};

use crate::matcher::{Factors, Matcher, View, chain_before};
use crate::rule::{Patch, Rule};

pub(crate) const PROJECTIONS: &[Rule] = &[Rule {
    name: "separate-projections",
    rewrite: separate_projections,
    #[cfg(test)]
    matches: &[
        |e| {
            let all = examples::heads(e)?;
            e.add(e.at(all, 0, 0)?, e.at(all, 0, 2)?)
        },
        |e| {
            let parts = e.split(examples::heads(e)?, 0, &[1, 1, 1])?;
            e.mul(e.keep(parts[0]), e.sub(parts[1], parts[2])?)
        },
    ],
    #[cfg(test)]
    leaves: &[
        |e| e.at(e.keep(examples::heads(e)?), 0, 1),
        |e| e.slice(examples::heads(e)?, 3, 0, 1),
        |e| {
            let all = examples::heads(e)?;
            e.add(e.slice(all, 0, 0, 2)?, e.slice(all, 0, 1, 2)?)
        },
    ],
}];

pub(crate) const GROUPS: &[Rule] = &[Rule {
    name: "norm-before-rearrangement",
    rewrite: norm_before_rearrangement,
    #[cfg(test)]
    matches: &[|e| e.layer_norm(examples::groups(e)?, &[2])],
    #[cfg(test)]
    leaves: &[|e| {
        e.layer_norm(
            e.view(e.transpose(e.input(&[2, 3, 4]), &[0, 2, 1])?, &[8, 3])?,
            &[1],
        )
    }],
}];

/// The one axis along which an operator cuts `whole`, and where each of its results starts there
/// and how long it is.
fn cuts(g: Matcher, node: Node, whole: Value) -> Option<(usize, Vec<[usize; 2]>)> {
    let shape = g.shape(whole);
    if g.op(node).is::<Split>() || g.op(node).is::<SplitV>() {
        let axis = (0..shape.len()).find(|&axis| g.shape(g.output(node))[axis] != shape[axis])?;
        let sizes = g
            .results(node)
            .iter()
            .map(|&part| g.shape(part)[axis].size());
        let cut = |end: &mut usize, size: Option<usize>| {
            Some(size.map(|size| [std::mem::replace(end, *end + size), size]))
        };
        return Some((axis, sizes.scan(0, cut).collect::<Option<_>>()?));
    }
    let (_, steps) = g.steps(node).filter(|(input, _)| *input == whole)?;
    let mut partial = (0..shape.len()).filter(|&axis| steps[axis] != Steps::all(&shape[axis]));
    let axis = partial
        .next()
        .filter(|&axis| partial.next().is_none() && steps[axis].stride == 1)?;
    Some((
        axis,
        vec![[steps[axis].start.size()?, steps[axis].count.size()?]],
    ))
}

/// Queries, keys and values that are cut from one transposed projection each get a projection of
/// their own. That spares a copy and a fifth axis, and lets each take its own scale.
fn separate_projections(g: Matcher, node: Node) -> Option<Patch> {
    require!(matches!(g.op(node), Op::Slicing(_)) || g.op(node).is::<Gather>());
    let whole = g.operands(node)[usize::from(g.op(node).is::<Split>())];
    let chain = chain_before(g, g.source(whole)?);
    require!(chain.iter().any(|view| view.order.is_some()));
    let layer = g.layer(g.sole(chain[0].source)?)?;
    require!(layer.op.is::<FullyConnected>() && !layer.shares_weights);
    let (axis, own) = cuts(g, node, whole)?;
    let mut taken = 0;
    for user in g.users(whole)? {
        let (_, parts) = cuts(g, user, whole).filter(|(other, _)| *other == axis)?;
        taken += parts.iter().map(|[_, count]| count).sum::<usize>();
    }
    require!(own.iter().all(|[_, count]| *count > 0) && taken <= g.shape(whole)[axis].size()?);

    // The axis must be one of those that the layer's channels are taken apart into.
    let factors = Factors::of(&chain)?;
    let [factor] = factors.axes[axis][..] else {
        return None;
    };
    let inner = factors.sizes[factor + 1..].iter().product::<Dim>().size()?;
    let length = factors.sizes[factor].size()?;
    require!(layer.channels() % (length * inner) == 0);
    let outer = layer.channels() / (length * inner);
    let shapes: Vec<_> = g
        .results(node)
        .iter()
        .map(|&part| g.shape(part).clone())
        .collect();
    Patch::multi(move |b| {
        let project = |([start, count], shape): ([usize; 2], Shape)| {
            let rows = |constant: &Constant| {
                let mut sizes = constant.shape().to_vec();
                sizes[0] = sizes[0] / length * count;
                let runs = constant.reshaped([outer, length, constant.len() / outer / length])?;
                let cut = move |runs: &Tensor| {
                    runs.permuted(&[1, 0, 2])?
                        .rows(start..start + count)?
                        .permuted(&[1, 0, 2])
                };
                let kept = [outer, count, runs.shape()[2]];
                runs.derived(runs.dtype(), kept, ("rows", start, count), cut)
                    .reshaped(sizes)
            };
            let (mut part, mut factors) = (layer.clone(), factors.clone());
            (part.weights, part.bias) = (
                rows(&layer.weights)?,
                layer.bias.as_ref().map(rows).transpose()?,
            );
            factors.sizes[factor] = count.into();
            factors.build(b, part.build(b)?, &shape)
        };
        own.into_iter().zip(shapes).map(project).collect()
    })
}

/// A group norm reshapes a channels-first image. On the channels-last one that it came from, it is
/// a norm along two axes, and the transposes around it then cancel.
fn norm_before_rearrangement(g: Matcher, node: Node) -> Option<Patch> {
    let mut norm = g.get::<LayerNorm>(node)?.clone();
    let chain: Vec<View> = chain_before(g, g.sole(g.operands(node)[0])?);
    require!(chain.len() > 1 && chain.iter().any(|view| view.order.is_some()));
    let factors = Factors::of(&chain)?;
    let combined: Vec<_> = norm
        .axes
        .iter()
        .flat_map(|&axis| factors.axes[axis as usize].clone())
        .collect();
    let all: Vec<_> = (0..factors.sizes.len()).collect();
    let runs: Vec<_> = all
        .chunk_by(|a, b| combined.contains(a) == combined.contains(b))
        .collect();
    // Kernels are fastest along the last axis.
    require!(runs.len() <= 4 && combined.contains(all.last()?));
    let size = |run: &&[usize]| {
        run.iter()
            .map(|&factor| &factors.sizes[factor])
            .product::<Dim>()
    };
    let dims: Vec<_> = runs.iter().map(size).collect();
    norm.axes = (0..)
        .zip(&runs)
        .filter(|(_, run)| combined.contains(&run[0]))
        .map(|(axis, _)| axis)
        .collect();
    Patch::new(move |b| {
        let normalized = b.op(norm, [b.reshape(chain[0].source, &dims)?])?;
        chain
            .iter()
            .try_fold(b.reshape(normalized, &chain[0].from)?, |value, view| {
                view.redo(b, value, &view.to)
            })
    })
}

#[cfg(test)]
mod examples {
    use litesmith_ir::{Result, Value};

    use crate::rule::example::Example;

    /// `[3, batch, heads, steps, depth]`.
    pub fn heads(e: &Example) -> Result<Value> {
        let projected = e.dense(e.input(&[-1, 5, 4]), 24)?;
        e.transpose(e.view(projected, &[-1, 5, 3, 2, 4])?, &[2, 0, 3, 1, 4])
    }

    /// `[batch, groups, elements]`.
    pub fn groups(e: &Example) -> Result<Value> {
        e.view(
            e.transpose(e.input(&[-1, 3, 4, 6]), &[0, 3, 1, 2])?,
            &[-1, 2, 36],
        )
    }
}
