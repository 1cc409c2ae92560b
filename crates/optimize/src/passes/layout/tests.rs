//! Graphs whose transposes must go, or stay where they are.

use litesmith_engine::fold;
use litesmith_ir::ops::*;
use litesmith_ir::{Result, Value};

use super::choose_layout;
use crate::rule::example::{Example, Sketch, build, compare};

const FIRST: [usize; 4] = [0, 3, 1, 2];
const LAST: [usize; 4] = [0, 2, 3, 1];

fn image(e: &Example) -> Result<Value> {
    e.transpose(e.input(&[-1, 5, 6, 4]), &FIRST)
}

/// How many transposes the pass leaves. The numbers must stay the same.
fn transposes(sketch: Sketch) -> usize {
    let before = build(sketch);
    let mut after = before.clone();
    let graph = &mut after.entries[0].graph;
    choose_layout(graph, fold, usize::MAX);
    crate::passes::clean_up(graph, fold);
    let nodes = graph.walk(graph.body()).into_iter();
    let count = nodes
        .filter(|&node| graph.op(node).is::<Transpose>())
        .count();
    compare(&before, &after, 1e-6).unwrap();
    count
}

#[test]
fn transposes_cancel_across_every_kind_of_operator() {
    let left = transposes(|e| {
        let (x, y) = (image(e)?, image(e)?);
        let gated = e.mul(e.sub(x, e.mean(y, &[2, 3], true)?)?, e.weights(&[4, 1, 1]))?;
        let joined = e.concatenate(&[gated, e.layer_norm(y, &[1])?], 1)?;
        let padded = e.border(joined, &[[0, 0], [0, 0], [1, 0], [0, 2]])?;
        let parts = e.split(e.slice(padded, 3, 1, 6)?, 1, &[3, 5])?;
        e.keep(e.transpose(e.op(Reverse, [parts[0], e.axes(&[2])])?, &LAST)?);
        e.keep(e.reduce_max(parts[1], &[1], false)?);
        e.transpose(e.gather(parts[1], e.ints(&[4, 0]), 1)?, &LAST)
    });
    assert_eq!(left, 0);
}

#[test]
fn one_operand_is_transposed_to_spare_two_transposes() {
    let left = transposes(|e| e.transpose(e.add(image(e)?, e.input(&[-1, 4, 5, 6]))?, &LAST));
    assert_eq!(left, 1);
}

#[test]
fn small_transposes_are_not_traded_for_a_large_one() {
    let left = transposes(|e| {
        let small = || e.transpose(e.input(&[2, 1, 3, 4]), &FIRST);
        e.mul(e.input(&[2, 4, 90, 3]), small()?)
            .and_then(|large| e.add(large, small()?))
    });
    assert_eq!(left, 2);
}

#[test]
fn a_shuffle_of_channels_keeps_only_its_own_transpose() {
    let left = transposes(|e| {
        let groups = e.view(
            e.concatenate(&[image(e)?, image(e)?], 1)?,
            &[-1, 2, 4, 5, 6],
        )?;
        let shuffled = e.view(e.swap_axes(groups, 1, 2)?, &[-1, 8, 5, 6])?;
        e.keep(e.transpose(e.slice(shuffled, 1, 0, 3)?, &LAST)?);
        e.transpose(e.slice(shuffled, 1, 3, 5)?, &LAST)
    });
    assert_eq!(left, 1);
}
