//! Reads and writes a list whose elements are stacked along the first axis of one tensor.

use litesmith_compose::segments;

use super::prelude::*;

/// What an operator says of the shape of a list's elements, if it gives their rank.
pub(super) type Hint = Option<Vec<Option<Dim>>>;

/// Whether a write past the end of a list lengthens it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Growth {
    Never,
    AsNeeded,
}

/// The stacked elements. Those of a list that was never written are zeros.
pub(super) fn elements(cx: &Context, list: &Item, hint: Hint) -> Result<Value> {
    match list {
        Item::List(stacked) => Ok(*stacked),
        Item::Reserved(list) => {
            let complete = |hint: &Hint| hint.clone()?.into_iter().collect::<Option<Vec<_>>>();
            let element = complete(&list.element).or_else(|| complete(&hint));
            let unknown = || fault!("the list is read before anything gives its elements a shape");
            list.zeros(cx, &element.ok_or_else(unknown)?, &[])
        }
        other => Err(fault!("it takes a list, not {}", other.kind())),
    }
}

pub(super) fn length(cx: &Context, list: &Item) -> Result<Value> {
    if let Item::Reserved(list) = list {
        return Ok(list.length);
    }
    let stacked = elements(cx, list, None)?;
    cx.dim_value(&cx.shape(stacked)[0], &[stacked])
}

/// Whether `indices` is 0, 1, 2 and so on.
pub(super) fn counts_up(cx: &Context, indices: Value) -> bool {
    if let Ok(listed) = cx.constant_ints(indices, "the indices") {
        return cx.rank(indices) == 1 && listed.iter().copied().eq(0..listed.len() as i64);
    }
    let graph = cx.graph();
    let range = graph
        .producer(indices)
        .filter(|&node| graph.op(node).is::<ops::Range>());
    let operand = |position: usize| graph.uniform(graph.operands(range?)[position]);
    operand(0) == Some(0.0) && operand(2) == Some(1.0)
}

/// The list's elements and `added`, which are stacked too, made to agree in their shape.
pub(super) fn fit(cx: &Context, list: &Item, added: Value) -> Result<[Value; 2]> {
    let mut dims = cx.shape(added).to_vec();
    ensure!(!dims.is_empty(), "a scalar has no elements to list");
    if let Item::Reserved(list) = list {
        return Ok([list.zeros(cx, &dims[1..], &[added])?, added]);
    }
    let stacked = elements(cx, list, None)?;
    let shape = cx.shape(stacked);
    let mismatch = || {
        fault!(
            "a list stacked as {shape} cannot take elements stacked as {}",
            cx.shape(added)
        )
    };
    if shape.len() != dims.len() {
        return Err(mismatch());
    }
    let mut margins = vec![(Dim::new(0), Dim::new(0)); dims.len()];
    for (axis, (own, size)) in shape.iter().zip(&mut dims).enumerate().skip(1) {
        if own != size && may_be_unsized(cx, stacked, axis) {
            cx.notice("a list's elements are taken to have one shape");
            margins[axis].1 = (&*size - own).maximum(&Dim::new(0));
        } else if own.differs_from(size) {
            return Err(mismatch());
        } else if own.fixed().is_some() {
            size.clone_from(own);
        }
    }
    Ok([cx.pad(stacked, &margins)?, cx.reshape(added, &dims)?])
}

/// Whether this size may still be the 0 that stands in for one that arises only within a loop or a
/// branch. Carried through those, it becomes a symbol that the list itself introduces.
fn may_be_unsized(cx: &Context, stacked: Value, axis: usize) -> bool {
    let shape = cx.shape(stacked);
    let carrier = shape[axis]
        .symbol()
        .and_then(|symbol| cx.graph().carrier(symbol));
    shape[axis] == 0
        || carrier.is_some_and(|(value, along)| along == axis && cx.rank(value) == shape.len())
}

/// The list, with zeros added until it has at least `length` elements.
pub(super) fn grown(cx: &Context, stacked: Value, length: Value) -> Result<Value> {
    let shape = cx.shape(stacked);
    let mut margins = vec![cx.int(0); 2 * shape.len()];
    margins[1] = cx.maximum(cx.sub(length, cx.dim_value(&shape[0], &[stacked])?)?, 0.0)?;
    if cx.graph().uniform(margins[1]) == Some(0.0) {
        return Ok(stacked);
    }
    let margins = cx.reshape(cx.pack(&margins, 0)?, &[shape.len().into(), Dim::new(2)])?;
    cx.op(ops::Pad, [stacked, margins])
}

/// The list with `element` at `index`.
pub(super) fn write(
    cx: &Context,
    list: &Item,
    index: Value,
    element: Value,
    growth: Growth,
) -> Result<Item> {
    overwrite(
        cx,
        list,
        cx.reshape(index, &[])?,
        cx.expand_dims(element, &[0])?,
        growth,
    )
}

/// The list with the stacked elements of `added` from `start` on.
fn overwrite(
    cx: &Context,
    list: &Item,
    start: Value,
    added: Value,
    growth: Growth,
) -> Result<Item> {
    let [mut stacked, mut added] = fit(cx, list, added)?;
    let (count, length) = (cx.shape(added)[0].clone(), cx.shape(stacked)[0].clone());
    let from_first = cx.graph().uniform(start) == Some(0.0);
    if from_first && (count == length || growth == Growth::AsNeeded && length.is_at_most(&count)) {
        return Ok(Item::List(added));
    }
    if growth == Growth::AsNeeded {
        stacked = grown(cx, stacked, cx.add(start, cx.dim_value(&count, &[added])?)?)?;
    } else if depends_on_data(cx, &length) {
        // LiteRT prepares a loop that never runs too, and refuses an update to an empty list.
        added = cx.slice(added, 0, 0, count.minimum(&length))?;
    }
    let mut corner = vec![cx.int(0); cx.rank(stacked)];
    corner[0] = start;
    cx.op(
        ops::DynamicUpdateSlice,
        [stacked, added, cx.pack(&corner, 0)?],
    )
    .map(Item::List)
}

/// Whether a size follows from more than the sizes of the graph's inputs.
fn depends_on_data(cx: &Context, size: &Dim) -> bool {
    let graph = cx.graph();
    let is_given = |symbol| {
        graph
            .carrier(symbol)
            .is_some_and(|(value, _)| graph.inputs().contains(&value))
    };
    size.evaluate(&|symbol| is_given(symbol).then_some(1))
        .is_none()
}

/// The list with each of the stacked elements of `added` at its index. The last write wins.
pub(super) fn scatter(
    cx: &Context,
    list: &Item,
    indices: Value,
    added: Value,
    growth: Growth,
) -> Result<Item> {
    if counts_up(cx, indices) {
        return overwrite(cx, list, cx.int(0), added, growth);
    }
    let [mut stacked, added] = fit(cx, list, added)?;
    if growth == Growth::AsNeeded {
        stacked = grown(
            cx,
            stacked,
            cx.add(cx.reduce_max(indices, &[0], false)?, 1.0)?,
        )?;
    }
    segments::scatter(cx, stacked, cx.append_axes(indices, 1)?, added, None).map(Item::List)
}
