//! Gives the images among a model's inputs and outputs their channels last.

use litesmith_ir::ops::Transpose;
use litesmith_ir::{Builder, Folder, Graph, Location, Model, Node, Notice, Op, Result, Value};
use rustc_hash::FxHashSet;

use super::turn::{Turnable, inverse};
use crate::matcher::Matcher;

/// Makes NHWC of each input and output that is an NCHW image: one that has the layout of what a
/// transpose prepares for a convolution, pool or resize, or makes of their result.
pub fn channels_last(model: &mut Model, folder: Folder) -> Result<()> {
    const ORDER: [usize; 4] = [0, 2, 3, 1];
    let mut found = false;
    for entry in &mut model.entries {
        let graph = &mut entry.graph;
        let images = images(Matcher(graph, None), &ORDER);
        let (inputs, mut outputs) = (graph.inputs().to_vec(), graph.outputs().to_vec());
        let b = Builder::new(graph, folder);
        for output in outputs.iter_mut().filter(|output| images.contains(output)) {
            (*output, found) = (b.transpose(*output, &ORDER)?, true);
        }
        b.finish(&outputs);
        for input in inputs.into_iter().filter(|input| images.contains(input)) {
            reorder_input(graph, input, &ORDER, folder)?;
            found = true;
        }
    }
    if !found {
        let message =
            "--channels-last changes nothing, since no input or output is a channels-first image"
                .into();
        model.notices.push(Notice {
            message,
            location: Location::default(),
        });
    }
    Ok(())
}

fn reorder_input(graph: &mut Graph, input: Value, order: &[usize], folder: Folder) -> Result<()> {
    let (shape, uses) = (graph.shape(input).clone(), graph.uses(input).to_vec());
    graph.permute_parameter(input, order);
    let first = graph.first(graph.body());
    let restored = Builder::before(graph, first, folder).transpose(input, &inverse(order))?;
    debug_assert_eq!(*graph.shape(restored), shape);
    uses.into_iter()
        .for_each(|at| graph.set_operand(at, restored));
    Ok(())
}

/// The values that are channels-first images.
fn images(g: Matcher, order: &[usize]) -> FxHashSet<Value> {
    let mut seeds = Vec::new();
    for node in g.walk(g.body()) {
        if matches!(g.op(node), Op::Convolution(_) | Op::Image(_)) {
            seeds.extend(g.operands(node).iter().chain(g.results(node)));
        }
    }
    let channels_last = alike(g, seeds);
    let mut seeds = Vec::new();
    for node in g
        .walk(g.body())
        .into_iter()
        .filter(|&node| g.op(node).is::<Transpose>())
    {
        let (source, result) = (g.operands(node)[0], g.output(node));
        match g.view(node).and_then(|view| view.order) {
            Some(own) if own == order && channels_last.contains(&result) => seeds.push(source),
            Some(own) if own == inverse(order) && channels_last.contains(&source) => {
                seeds.push(result)
            }
            _ => {}
        }
    }
    alike(g, seeds)
}

/// The values of four axes that have the layout of one of `seeds`.
fn alike(g: Matcher, mut seeds: Vec<Value>) -> FxHashSet<Value> {
    let (mut found, mut seen) = (FxHashSet::default(), FxHashSet::<Node>::default());
    while let Some(value) = seeds.pop() {
        if value.present().is_none()
            || g.rank(value) != 4
            || g.constant(value).is_some()
            || !found.insert(value)
        {
            continue;
        }
        let neighbours = g
            .producer(value)
            .into_iter()
            .chain(g.uses(value).iter().map(|at| at.node));
        for node in neighbours.filter(|&node| seen.insert(node)) {
            seeds.extend(
                Turnable::of(g, node)
                    .map(|turnable| turnable.values(g))
                    .unwrap_or_default(),
            );
            seeds.extend(across_softmax(g, node).into_iter().flatten());
        }
    }
    found
}

/// The two ends of a softmax that a transpose starts, as that over a segmentation's classes.
fn across_softmax(g: Matcher, node: Node) -> Option<[Value; 2]> {
    let only_user = |value| Some(g.users(value).filter(|users| users.len() == 1)?[0]);
    let softmax = match g.op(node) {
        Op::Normalization(_) => node,
        op if op.is::<Transpose>() => only_user(g.output(node))?,
        _ => return None,
    };
    require!(matches!(g.op(softmax), Op::Normalization(_)));
    let (input, output) = (g.operands(softmax)[0], g.output(softmax));
    if softmax == node {
        return Some([input, output]);
    }
    let (there, back) = (g.view(node)?, only_user(output)?);
    (g.view(back)?.order? == inverse(&there.order?)).then(|| [there.source, g.output(back)])
}
