//! Spells out strided slices and block moves that are more general than their kernels.

use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Dim, Node, Result, Value};

use super::site::{Site, view};
use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "spell-out-slice",
        rewrite: spell_out_slice,
        #[cfg(test)]
        matches: &[
            |e| {
                let op = StridedSlice {
                    new_axis_mask: 0b0001,
                    ellipsis_mask: 0b0010,
                    shrink_axis_mask: 0b0100,
                    begin_mask: 0b1100,
                    ..Default::default()
                };
                let begin = e.typed(litesmith_tensor::DType::I32, &[4]);
                e.op(
                    op,
                    [
                        e.input(&[-1, 2, 3, 4]),
                        begin,
                        e.ints(&[0, 0, 0, 3]),
                        e.ints(&[1, 1, 1, 2]),
                    ],
                )
            },
            |e| {
                e.op(
                    StridedSlice::default(),
                    [e.input(&[4, 3]), e.ints(&[1]), e.ints(&[3]), e.ints(&[1])],
                )
            },
        ],
        #[cfg(test)]
        leaves: &[|e| e.slice(e.input(&[4, 3]), 0, 1, 2)],
    },
    Rule {
        name: "move-blocks-by-transposing",
        rewrite: move_blocks_by_transposing,
        #[cfg(test)]
        matches: &[
            |e| {
                let margins = e.view(e.ints(&[1, 0, 0, 0, 1, 2]), &[3, 2])?;
                e.op(
                    SpaceToBatchNd,
                    [e.input(&[-1, 3, 2, 3, 2]), e.ints(&[2, 2, 3]), margins],
                )
            },
            |e| {
                e.op(
                    BatchToSpaceNd,
                    [
                        e.input(&[6, -1]),
                        e.ints(&[3]),
                        e.view(e.ints(&[1, 2]), &[1, 2])?,
                    ],
                )
            },
        ],
        #[cfg(test)]
        leaves: &[|e| {
            e.op(
                BatchToSpaceNd,
                [
                    e.input(&[6, 2, 1]),
                    e.ints(&[3]),
                    e.view(e.ints(&[1, 2]), &[1, 2])?,
                ],
            )
        }],
    },
];

/// Gives the slice one range or index for each axis of its input, and adds new axes afterwards.
fn spell_out_slice(g: Matcher, node: Node) -> Option<Patch> {
    let op = g.get::<StridedSlice>(node)?.clone();
    let site = Site::misshapen(g, node)?;
    let (x, count) = (site.operands[0], g.shape(site.operands[1]).count().size()?);
    require!(g.ty(x).quantization == site.results[0].quantization);
    let set = |mask: i32, place: usize| place < count && mask >> place & 1 == 1;
    let named = (0..count).filter(|&place| !set(op.ellipsis_mask | op.new_axis_mask, place));
    let unnamed = g.rank(x) - named.count();

    // For each axis of the input, its place in the operands; `count` where it is taken whole.
    let (mut places, mut new_axes, mut result_axis) = (Vec::new(), Vec::new(), 0);
    for place in 0..count {
        if set(op.ellipsis_mask, place) {
            places.extend(vec![count; unnamed]);
            result_axis += unnamed;
        } else if set(op.new_axis_mask, place) {
            new_axes.push(result_axis);
            result_axis += 1;
        } else {
            places.push(place);
            result_axis += usize::from(!set(op.shrink_axis_mask, place));
        }
    }
    places.resize(g.rank(x), count);
    let shrinks = |place| set(op.shrink_axis_mask, place);
    let mask = |bit: &dyn Fn(usize) -> bool| {
        places
            .iter()
            .rev()
            .fold(0, |mask, &place| mask << 1 | i32::from(bit(place)))
    };
    let open = |ends: i32| mask(&|place| place == count || set(ends, place) && !shrinks(place));
    let spelled = StridedSlice {
        begin_mask: open(op.begin_mask),
        end_mask: open(op.end_mask),
        shrink_axis_mask: mask(&shrinks),
        offset: op.offset,
        ..Default::default()
    };
    let stepped: Vec<_> = places
        .iter()
        .map(|&place| if shrinks(place) { count } else { place })
        .collect();
    Patch::new(move |b| {
        let pick = |position: usize, places: &[usize], neutral| {
            let operand = view(b, site.operands[position], &[count.into()])?;
            b.gather(
                b.concatenate(&[operand, b.ints(&[neutral])], 0)?,
                b.axes(places),
                0,
            )
        };
        let sliced = match places.is_empty() {
            true => x,
            false => b.op(
                spelled,
                [
                    x,
                    pick(1, &places, 0)?,
                    pick(2, &places, 0)?,
                    pick(3, &stepped, 1)?,
                ],
            )?,
        };
        b.expand_dims(sliced, &new_axes)
    })
}

fn move_blocks_by_transposing(g: Matcher, node: Node) -> Option<Patch> {
    let spread = match g.op(node) {
        op if op.is::<SpaceToBatchNd>() => space_to_batch,
        op if op.is::<BatchToSpaceNd>() => batch_to_space,
        _ => return None,
    };
    let site = Site::misshapen(g, node)?;
    let (x, block, margins) = (
        site.operands[0],
        g.dims_in(site.operands[1])?,
        g.margins(site.operands[2])?,
    );
    require!(g.ty(x).quantization == site.results[0].quantization);
    Patch::new(move |b| site.restore(b, spread(b, x, &block, &margins)?))
}

/// With `n` spatial axes, `[batch, steps, block, steps, block, …, rest]` has the axes of
/// `[block…, batch, steps…, rest]` in this order.
fn blocks_first(n: usize) -> Vec<usize> {
    let blocks = (1..=n).map(|axis| 2 * axis);
    blocks
        .chain([0])
        .chain((0..=n).map(|axis| 2 * axis + 1))
        .collect()
}

fn space_to_batch(b: &Builder, x: Value, block: &[Dim], margins: &[(Dim, Dim)]) -> Result<Value> {
    let mut all = vec![(Dim::new(0), Dim::new(0)); b.rank(x)];
    all[1..=block.len()].clone_from_slice(margins);
    let padded = b.pad(x, &all)?;
    let dims = b.shape(padded);
    let mut split = vec![dims[0].clone()];
    for (size, block) in dims[1..].iter().zip(block) {
        split.extend([size.floor_div(block), block.clone()]);
    }
    split.push(dims[block.len() + 1..].iter().product());
    b.transpose(view(b, padded, &split)?, &blocks_first(block.len()))
}

fn batch_to_space(b: &Builder, x: Value, block: &[Dim], crops: &[(Dim, Dim)]) -> Result<Value> {
    let (dims, n) = (b.shape(x), block.len());
    let batch = dims[0].floor_div(block.iter().product::<Dim>());
    let rest: Dim = dims[n + 1..].iter().product();
    let (batch, rest) = ([batch], [rest]);
    let split = view(b, x, &[block, &batch, &dims[1..=n], &rest].concat())?;
    let mut order: Vec<_> = (0..2 * n + 2).collect();
    order.sort_by_key(|&axis| blocks_first(n)[axis]);
    let sizes: Vec<_> = dims[1..]
        .iter()
        .zip(block)
        .map(|(size, block)| size * block)
        .collect();
    let joined = view(
        b,
        b.transpose(split, &order)?,
        &[&batch[..], &sizes, &rest].concat(),
    )?;
    let mut steps: Vec<_> = b.shape(joined).iter().map(Steps::all).collect();
    for (steps, (before, after)) in steps[1..].iter_mut().zip(crops) {
        (steps.start, steps.count) = (before.clone(), &steps.count - before - after);
    }
    b.strided_slice(joined, &steps)
}
