//! TensorList and TensorArray, as plain tensors with their elements stacked along a first axis.
//!
//! A TensorArray's contents travel in its flow. Its handle says only whether it may grow.

use litesmith_lower::Reserved;
use litesmith_lower::source::PartialShape;

use super::prelude::*;
use super::stacked::{self, Growth, Hint};

pub(super) const LOWERINGS: &[Lowering] = &[
    on_list("EmptyTensorList", |cx| reserve(cx, cx.int(0), hint(cx, 0)?)),
    on_list("TensorListReserve", |cx| {
        reserve(cx, cx.operand(1)?, hint(cx, 0)?)
    }),
    on_list("TensorListFromTensor", from_tensor),
    on_list("TensorListScatter", scatter_into_new),
    on_list("TensorListScatterV2", scatter_into_new),
    on_list("TensorListScatterIntoExistingList", scatter),
    on_list("TensorListSetItem", set_item),
    on_list("TensorListPushBack", push_back),
    on_list("TensorListPopBack", pop_back),
    on_list("TensorListResize", resize),
    on_list("TensorListLength", |cx| length(cx, 0)),
    on_list("TensorListElementShape", element_shape),
    on_list("TensorListGetItem", |cx| take(cx, 0, hint(cx, 2)?)),
    on_list("TensorListGather", |cx| take(cx, 0, hint(cx, 2)?)),
    on_list("TensorListStack", stack),
    on_list("TensorListConcat", |cx| concatenate(cx, 0)),
    on_list("TensorListConcatV2", |cx| concatenate(cx, 0)),
    on_list("TensorArrayV3", new_array),
    on_list("TensorArrayWriteV3", write_array),
    on_list("TensorArrayScatterV3", scatter_array),
    on_list("TensorArrayReadV3", |cx| take(cx, 2, None)),
    on_list("TensorArrayGatherV3", |cx| take(cx, 2, declared_hint(cx)?)),
    on_list("TensorArrayConcatV3", |cx| concatenate(cx, 1)),
    on_list("TensorArraySizeV3", |cx| length(cx, 1)),
    on_list("TensorArrayCloseV3", |_| Ok(Vec::new())),
];

const fn on_list(operator: &'static str, lower: fn(&Context) -> Result<Vec<Item>>) -> Lowering {
    const HARMLESS: &[&str] = &[
        "clear_after_read",
        "dtype",
        "element_dtype",
        "element_shape",
        "element_shape_except0",
        "identical_element_shapes",
        "shape_type",
        "tensor_array_name",
    ];
    Lowering::general(operator, lower).ignoring(HARMLESS)
}

/// The element shape in an operand, where -1 is an unknown size, and a scalar an unknown rank.
fn hint(cx: &Context, position: usize) -> Result<Hint> {
    let shape = cx.operand(position)?;
    let sizes = cx.graph().known(shape).and_then(|known| known.elements());
    let size = |size: Option<Dim>| size.filter(|size| size.bounds().0 >= 0);
    Ok(sizes
        .filter(|_| cx.rank(shape) == 1)
        .map(|sizes| sizes.into_iter().map(size).collect()))
}

fn declared_hint(cx: &Context) -> Result<Hint> {
    let PartialShape(sizes) = cx.attribute_or("element_shape", PartialShape(None))?;
    Ok(sizes.map(|sizes| sizes.into_iter().map(|size| size.map(Dim::from)).collect()))
}

fn reserved(cx: &Context, length: Value, element: Hint) -> Result<Item> {
    let dtype = cx
        .optional("dtype")?
        .map_or_else(|| cx.attribute("element_dtype"), Ok)?;
    ensure!(dtype != DType::Variant, "a list of lists is not supported");
    let length = cx.reshape(cx.cast(length, DType::I32)?, &[])?;
    Ok(Item::Reserved(Reserved {
        dtype,
        length,
        element,
    }))
}

fn reserve(cx: &Context, length: Value, element: Hint) -> Result<Vec<Item>> {
    Ok(vec![reserved(cx, length, element)?])
}

fn from_tensor(cx: &Context) -> Result<Vec<Item>> {
    let tensor = cx.operand(0)?;
    ensure!(cx.rank(tensor) > 0, "a scalar has no elements to list");
    Ok(vec![Item::List(tensor)])
}

/// The list is as long as the indices need, or as the fourth input says if that is more.
fn scatter_into_new(cx: &Context) -> Result<Vec<Item>> {
    let length = cx
        .operand(3)
        .map_or(Ok(cx.int(0)), |length| cx.maximum(length, 0.0))?;
    let list = reserved(cx, length, None)?;
    Ok(vec![stacked::scatter(
        cx,
        &list,
        cx.operand(1)?,
        cx.operand(0)?,
        Growth::AsNeeded,
    )?])
}

fn scatter(cx: &Context) -> Result<Vec<Item>> {
    Ok(vec![stacked::scatter(
        cx,
        cx.item(0)?,
        cx.operand(2)?,
        cx.operand(1)?,
        Growth::AsNeeded,
    )?])
}

fn growth(may_grow: bool) -> Growth {
    if may_grow {
        Growth::AsNeeded
    } else {
        Growth::Never
    }
}

fn set_item(cx: &Context) -> Result<Vec<Item>> {
    let growth = growth(cx.attribute_or("resize_if_index_out_of_bounds", false)?);
    Ok(vec![stacked::write(
        cx,
        cx.item(0)?,
        cx.operand(1)?,
        cx.operand(2)?,
        growth,
    )?])
}

fn push_back(cx: &Context) -> Result<Vec<Item>> {
    let added = cx.expand_dims(cx.operand(1)?, &[0])?;
    let [list, added] = stacked::fit(cx, cx.item(0)?, added)?;
    let is_empty = cx.shape(list)[0] == 0;
    Ok(vec![Item::List(if is_empty {
        added
    } else {
        cx.concatenate(&[list, added], 0)?
    })])
}

fn pop_back(cx: &Context) -> Result<Vec<Item>> {
    let list = stacked::elements(cx, cx.item(0)?, hint(cx, 1)?)?;
    let last = &cx.shape(list)[0] - 1;
    let element = cx.gather(list, cx.dim_value(&last, &[list])?, 0)?;
    Ok(vec![
        Item::List(cx.slice(list, 0, 0, last)?),
        element.into(),
    ])
}

fn resize(cx: &Context) -> Result<Vec<Item>> {
    let length = cx.operand(1)?;
    if let Item::Reserved(list) = cx.item(0)? {
        return Ok(vec![Item::Reserved(Reserved {
            length,
            ..list.clone()
        })]);
    }
    let list = stacked::grown(cx, stacked::elements(cx, cx.item(0)?, None)?, length)?;
    let [begin, stride] = [0, 1].map(|number| cx.ints(&[number]));
    let end = cx.pack(&[length], 0)?;
    Ok(vec![Item::List(cx.op(
        ops::StridedSlice::default(),
        [list, begin, end, stride],
    )?)])
}

fn length(cx: &Context, position: usize) -> Result<Vec<Item>> {
    Ok(vec![stacked::length(cx, cx.item(position)?)?.into()])
}

fn element_shape(cx: &Context) -> Result<Vec<Item>> {
    let shape = match cx.item(0)? {
        Item::Reserved(Reserved { element: None, .. }) => cx.int(-1),
        Item::Reserved(Reserved {
            element: Some(sizes),
            ..
        }) => {
            let sizes = sizes
                .iter()
                .map(|size| size.clone().unwrap_or(Dim::new(-1)));
            cx.dims_value(&sizes.collect::<Vec<_>>(), &[])?
        }
        list => {
            let list = stacked::elements(cx, list, None)?;
            cx.dims_value(&cx.shape(list)[1..], &[list])?
        }
    };
    Ok(vec![cx.cast(shape, cx.attribute("shape_type")?)?.into()])
}

/// The elements that the second input names, of the list at `position`.
fn take(cx: &Context, position: usize, hint: Hint) -> Result<Vec<Item>> {
    let (list, indices) = (
        stacked::elements(cx, cx.item(position)?, hint)?,
        cx.operand(1)?,
    );
    let is_whole = stacked::counts_up(cx, indices) && cx.shape(indices)[0] == cx.shape(list)[0];
    Ok(vec![
        if is_whole {
            list
        } else {
            cx.gather(list, indices, 0)?
        }
        .into(),
    ])
}

fn stack(cx: &Context) -> Result<Vec<Item>> {
    let list = stacked::elements(cx, cx.item(0)?, hint(cx, 1)?)?;
    let mut dims = cx.shape(list).to_vec();
    if let count @ 0.. = cx.attribute_or("num_elements", -1_i64)? {
        dims[0] = count.into();
    }
    Ok(vec![cx.reshape(list, &dims)?.into()])
}

/// Joins the elements along their first axis, and gives the size that each has there.
fn concatenate(cx: &Context, position: usize) -> Result<Vec<Item>> {
    let list = stacked::elements(cx, cx.item(position)?, None)?;
    let [count, rows, rest @ ..] = &cx.shape(list)[..] else {
        return Err(fault!("scalars cannot be joined"));
    };
    let joined = cx.reshape(list, &[&[count * rows], rest].concat())?;
    let rows = cx.cast(cx.dim_value(rows, &[list])?, DType::I64)?;
    let sizes = cx.broadcast_to(rows, std::slice::from_ref(count), &[list])?;
    Ok(vec![joined.into(), sizes.into()])
}

fn new_array(cx: &Context) -> Result<Vec<Item>> {
    let may_grow = u8::from(cx.attribute_or("dynamic_size", false)?);
    let handle = cx.scalar(DType::Bool, may_grow.into())?;
    Ok(vec![
        handle.into(),
        reserved(cx, cx.operand(0)?, declared_hint(cx)?)?,
    ])
}

fn array_growth(cx: &Context) -> Result<Growth> {
    let handle = cx.operand(0)?;
    Ok(growth(cx.graph().uniform(handle) != Some(0.0)))
}

fn write_array(cx: &Context) -> Result<Vec<Item>> {
    Ok(vec![stacked::write(
        cx,
        cx.item(3)?,
        cx.operand(1)?,
        cx.operand(2)?,
        array_growth(cx)?,
    )?])
}

fn scatter_array(cx: &Context) -> Result<Vec<Item>> {
    Ok(vec![stacked::scatter(
        cx,
        cx.item(3)?,
        cx.operand(1)?,
        cx.operand(2)?,
        array_growth(cx)?,
    )?])
}
