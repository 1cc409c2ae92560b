//! Sequences and optional values.
//!
//! A sequence is a tuple of separate tensors while its length is known. Where a loop, a branch or
//! data decides that, it is a list: one tensor, so that its elements must have one shape.

use litesmith_lower::Reserved;

use super::indexing::from_front;
use super::prelude::*;
use super::reader::Body;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("ConcatFromSequence", concatenate),
    Lowering::general("Optional", |cx| {
        Ok(vec![cx.item(0).map_or(Item::Unused, Item::clone)])
    })
    .ignoring(&["type"]),
    Lowering::general("OptionalGetElement", |cx| Ok(vec![cx.item(0)?.clone()])),
    Lowering::single("OptionalHasElement", |cx| {
        let is_present = cx.item(0).is_ok_and(|item| *item != Item::Unused);
        cx.scalar(DType::Bool, f64::from(u8::from(is_present)))
    }),
    Lowering::single("SequenceAt", element),
    Lowering::general("SequenceConstruct", |cx| {
        Ok(vec![Item::Tuple(cx.all_operands()?)])
    }),
    Lowering::general("SequenceEmpty", |cx| {
        Ok(vec![empty(
            cx,
            cx.element_type("dtype")?.unwrap_or(DType::F32),
        )])
    }),
    Lowering::general("SequenceErase", erase),
    Lowering::general("SequenceInsert", insert),
    Lowering::single("SequenceLength", length),
    Lowering::general("SequenceMap", map),
    Lowering::general("SplitToSequence", split),
];

/// A list that takes its type and shape from what is first added.
pub(super) fn empty(cx: &Context, dtype: DType) -> Item {
    Item::Reserved(Reserved {
        dtype,
        length: cx.int(0),
        element: None,
    })
}

/// An item in a form that a loop or a branch can pass on.
pub(super) fn carried(cx: &Context, item: Item) -> Result<Item> {
    match &item {
        Item::Tuple(elements) if elements.is_empty() => Ok(empty(cx, DType::F32)),
        Item::Tuple(elements) => {
            elements.iter().try_for_each(|&element| {
                require_alike(&cx.shape(elements[0]), &cx.shape(element))
            })?;
            Ok(Item::List(cx.pack(elements, 0)?))
        }
        _ => Ok(item),
    }
}

fn require_alike(one: &[Dim], other: &[Dim]) -> Result<()> {
    ensure!(
        one == other,
        "the elements of a sequence in a loop or a branch must all have one shape"
    );
    Ok(())
}

/// The list with one more element, whose shape the others must have.
pub(super) fn appended(cx: &Context, list: &Item, element: Value) -> Result<Item> {
    let row = cx.expand_dims(element, &[0])?;
    let &Item::List(rows) = list else {
        return Ok(Item::List(row));
    };
    // An empty list may not know the sizes yet.
    let dims = [&[cx.dim(rows, 0)?], &cx.shape(element)[..]].concat();
    let rows = match *cx.shape(rows) == dims {
        true => rows,
        false => cx.op(
            ops::Reshape,
            [rows, cx.dims_value(&dims, &[rows, element])?],
        )?,
    };
    Ok(Item::List(cx.concatenate(&[rows, row], 0)?))
}

/// The elements of a sequence of a known length.
fn elements(cx: &Context, sequence: &Item) -> Result<Vec<Value>> {
    match sequence {
        Item::Tuple(elements) => Ok(elements.clone()),
        Item::Reserved(_) => Ok(Vec::new()),
        &Item::List(rows) => {
            let count = cx
                .dim(rows, 0)?
                .size()
                .filter(|&count| count <= limits::RESULTS);
            (0..count.ok_or_else(|| fault!("the sequence's length must be fixed"))?)
                .map(|row| cx.at(rows, 0, row))
                .collect()
        }
        other => Err(fault!("it takes a sequence, not {}", other.kind())),
    }
}

fn length(cx: &Context) -> Result<Value> {
    match cx.item(0)? {
        &Item::List(rows) => cx.dim_as(DType::I64, &cx.dim(rows, 0)?, &[rows]),
        other => cx.scalar(DType::I64, elements(cx, other)?.len() as f64),
    }
}

fn element(cx: &Context) -> Result<Value> {
    let position = cx.reshape(cx.operand(1)?, &[])?;
    if let (Item::Tuple(elements), Ok(position)) =
        (cx.item(0)?, cx.constant_int(position, "the position"))
    {
        return Ok(elements[place(position, elements.len())?]);
    }
    let Item::List(rows) = carried(cx, cx.item(0)?.clone())? else {
        return Err(fault!("it takes a sequence that has elements"));
    };
    cx.gather(
        rows,
        from_front(cx, position, cx.dim_value(&cx.dim(rows, 0)?, &[rows])?)?,
        0,
    )
}

fn place(position: i64, length: usize) -> Result<usize> {
    resolve_axis(position, length)
        .map_err(|_| fault!("a sequence of {length} has no position {position}"))
}

fn insert(cx: &Context) -> Result<Vec<Item>> {
    let (sequence, element) = (cx.item(0)?, cx.operand(1)?);
    let position = cx
        .given(2)?
        .map(|position| cx.constant_int(position, "the position"))
        .transpose()?;
    let appends = position.is_none() && !matches!(sequence, Item::Tuple(_));
    if appends && (cx.is_in_region() || matches!(sequence, Item::List(_))) {
        if let &Item::List(rows) = sequence {
            require_alike(&cx.shape(rows)[1..], &cx.shape(element))?;
        }
        return Ok(vec![appended(cx, sequence, element)?]);
    }
    let mut elements = elements(cx, sequence)?;
    match position.filter(|&position| position != elements.len() as i64) {
        Some(position) => elements.insert(place(position, elements.len())?, element),
        None => elements.push(element),
    }
    Ok(vec![Item::Tuple(elements)])
}

fn erase(cx: &Context) -> Result<Vec<Item>> {
    let mut elements = elements(cx, cx.item(0)?)?;
    let position = cx
        .given(1)?
        .map_or(Ok(-1), |position| cx.constant_int(position, "the position"))?;
    elements.remove(place(position, elements.len())?);
    Ok(vec![Item::Tuple(elements)])
}

fn concatenate(cx: &Context) -> Result<Value> {
    let stacks = cx.flag("new_axis", false)?;
    let axis = |rank: usize| resolve_axis(cx.attribute::<i64>("axis")?, rank + usize::from(stacks));
    let &Item::List(rows) = cx.item(0)? else {
        let elements = elements(cx, cx.item(0)?)?;
        let axis = axis(
            cx.rank(
                *elements
                    .first()
                    .ok_or_else(|| fault!("the sequence is empty"))?,
            ),
        )?;
        return if stacks {
            cx.pack(&elements, axis)
        } else {
            cx.concatenate(&elements, axis)
        };
    };
    let axis = axis(cx.rank(rows) - 1)?;
    let stacked = compose::move_axis(cx, rows, 0, axis)?;
    let mut dims = cx.shape(stacked).to_vec();
    if !stacks {
        let count = dims.remove(axis);
        dims[axis] = count * &dims[axis];
    }
    cx.reshape(stacked, &dims)
}

fn split(cx: &Context) -> Result<Vec<Item>> {
    let x = cx.operand(0)?;
    let (axis, keeps_axis) = (cx.axis("axis", 0, cx.rank(x))?, cx.flag("keepdims", true)?);
    let sizes = match cx.given(1)? {
        None => {
            let rows = compose::move_axis(cx, x, axis, 0)?;
            return Ok(vec![Item::List(if keeps_axis {
                cx.expand_dims(rows, &[axis + 1])?
            } else {
                rows
            })]);
        }
        Some(sizes) if cx.rank(sizes) == 1 => cx.sizes_in(sizes)?,
        Some(each) => {
            let each = usize::try_from(cx.constant_int(each, "the size of a part")?)
                .ok()
                .filter(|&each| each > 0);
            let sizes = cx
                .dim(x, axis)?
                .size()
                .zip(each)
                .filter(|(whole, each)| whole / each <= limits::RESULTS);
            let (whole, each) = sizes.ok_or_else(|| fault!("the number of parts must be fixed"))?;
            (0..whole)
                .step_by(each)
                .map(|start| each.min(whole - start).into())
                .collect()
        }
    };
    Ok(vec![Item::Tuple(super::slicing::parts(
        cx, x, axis, &sizes,
    )?)])
}

fn map(cx: &Context) -> Result<Vec<Item>> {
    let body: Body = cx.attribute("body")?;
    let count = elements(cx, cx.item(0)?)?.len();
    let column = |item: &Item| match item {
        &Item::Tensor(shared) => Ok(vec![shared; count]),
        sequence => elements(cx, sequence),
    };
    let columns =
        Result::<Vec<_>>::from_iter(cx.items()[..body.captures.start].iter().map(column))?;
    ensure!(
        columns.iter().all(|column| column.len() == count),
        "the sequences differ in length"
    );
    let mut results = vec![Vec::new(); cx.function(body.function).results.len()];
    for row in 0..count {
        let arguments: Vec<Item> = columns.iter().map(|column| column[row].into()).collect();
        let items = body.call(cx, &arguments, &|_| true)?;
        if let Some(failed) = cx.failed_with(&items) {
            return Ok(vec![failed; results.len()]);
        }
        for (result, item) in results.iter_mut().zip(&items) {
            result.push(cx.tensor(item)?);
        }
    }
    Ok(results.into_iter().map(Item::Tuple).collect())
}
