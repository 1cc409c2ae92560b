//! Operators that read and write by index. A negative index counts from the end.

use litesmith_compose::segments::{Combination, scatter};
use litesmith_ir::{Graph, Op};

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Compress", compress),
    Lowering::single("Gather", gather),
    Lowering::single("GatherElements", gather_elements),
    Lowering::single("GatherND", gather_nd),
    Lowering::single("NonZero", non_zero),
    Lowering::single("OneHot", one_hot),
    Lowering::single("Scatter", scatter_elements),
    Lowering::single("ScatterElements", scatter_elements),
    Lowering::single("ScatterND", scatter_nd),
    Lowering::single("TensorScatter", scatter_steps),
];

/// How many operators back [`is_natural`] looks.
const REACH: usize = 8;

/// Whether what makes these integers can give no negative one.
fn is_natural(graph: &Graph, indices: Value, depth: usize) -> bool {
    if graph.dtype(indices) == DType::Bool || graph.dtype(indices).is_unsigned() {
        return true;
    }
    if let Some(ints) = graph.ints(indices) {
        return ints.iter().all(|&index| index >= 0);
    }
    if let Some(dims) = graph.dims_in(indices) {
        return dims.iter().all(|dim| dim.bounds().0 >= 0);
    }
    let Some(node) = graph.producer(indices).filter(|_| depth > 0) else {
        return false;
    };
    let natural = |position: usize| is_natural(graph, graph.operands(node)[position], depth - 1);
    match graph.op(node) {
        op if op.is::<ops::ArgMax>() || op.is::<ops::ArgMin>() || op.is::<ops::Where>() => true,
        op if op.is::<ops::TopK>() => graph.results(node)[1] == indices,
        op if op.is::<ops::Range>() => natural(0) && natural(2),
        op if op.is::<ops::Add>() || op.is::<ops::Mul>() => natural(0) && natural(1),
        op if op.is::<ops::Concatenation>() || op.is::<ops::Pack>() => {
            let count = graph.operands(node).len();
            count <= 2 && (0..count).all(natural)
        }
        op if op.is::<ops::Cumsum>() => natural(0),
        op if op.is::<ops::Cast>() && graph.dtype(indices).bits() < 32 => false,
        op if op.is::<ops::Cast>() || op.is::<ops::StridedSlice>() || op.is::<ops::Gather>() => {
            natural(0)
        }
        Op::Layout(_) => natural(0),
        _ => false,
    }
}

/// Indices as int32 that count from the front of axes with these `sizes`.
pub(super) fn from_front(cx: &Context, indices: Value, sizes: Value) -> Result<Value> {
    ensure!(
        cx.dtype(indices).is_integer(),
        "indices must be integers, not {}",
        cx.dtype(indices)
    );
    let narrow = cx.cast(indices, DType::I32)?;
    if is_natural(&cx.graph(), indices, REACH) {
        return Ok(narrow);
    }
    cx.select(cx.less(narrow, 0.0)?, cx.add(narrow, sizes)?, narrow)
}

fn along(cx: &Context, indices: Value, x: Value, axis: usize) -> Result<Value> {
    from_front(cx, indices, cx.dim_value(&cx.dim(x, axis)?, &[x])?)
}

fn gather(cx: &Context) -> Result<Value> {
    let [x, indices] = cx.operands()?;
    let axis = cx.axis("axis", 0, cx.rank(x))?;
    let size = cx.dim(x, axis)?;
    let constant = cx.graph().ints(indices).unwrap_or_default();
    let is_outside =
        |&&index: &&i64| size.is_at_most(&Dim::new(if index < 0 { !index } else { index }));
    if let Some(index) = constant.iter().find(is_outside) {
        return Err(fault!("index {index} lies outside an axis of {size}"));
    }
    match constant[..] {
        [index @ ..0] if cx.rank(indices) == 0 => {
            cx.squeeze(cx.slice(x, axis, size + index, 1)?, &[axis])
        }
        _ => cx.gather(x, along(cx, indices, x, axis)?, axis),
    }
}

/// For each of `indices`, its position among all elements of `x`. It has its own coordinates,
/// but for that along `axis`.
fn positions(cx: &Context, x: Value, indices: Value, axis: usize) -> Result<Value> {
    let (shape, own) = (cx.shape(x), cx.shape(indices));
    ensure!(
        shape.len() == own.len(),
        "the indices {own} do not fit {shape}"
    );
    let mut others = cx.int(0);
    let stride = |axis: usize| cx.dim_value(&shape[axis + 1..].iter().product(), &[x]);
    for other in (0..shape.len()).filter(|&other| other != axis && own[other] != 1) {
        let steps = cx.mul(cx.iota(&own[other], &[indices])?, stride(other)?)?;
        others = cx.add(others, cx.append_axes(steps, shape.len() - other - 1)?)?;
    }
    cx.add(cx.mul(along(cx, indices, x, axis)?, stride(axis)?)?, others)
}

fn gather_elements(cx: &Context) -> Result<Value> {
    let [x, indices] = cx.operands()?;
    let axis = cx.axis("axis", 0, cx.rank(x))?;
    if axis + 1 == cx.rank(x)
        && cx.shape(indices).split_last().map(|parts| parts.1) == Some(&cx.shape(x)[..axis])
    {
        return cx.gather_paired(x, along(cx, indices, x, axis)?, axis);
    }
    cx.gather(cx.flatten(x)?, positions(cx, x, indices, axis)?, 0)
}

/// The sizes of the axes of `x`, from `first` on, that each row of `indices` has coordinates for.
fn indexed_sizes(cx: &Context, x: Value, indices: Value, first: usize) -> Result<Vec<Dim>> {
    let (leading, [depth]) = cx.split_dims(indices)?;
    let shape = cx.shape(x);
    let sizes = depth
        .size()
        .and_then(|depth| shape.get(first..first + depth));
    let sizes = sizes.filter(|_| first <= leading.len());
    Ok(sizes
        .ok_or_else(|| fault!("the indices {} do not fit {shape}", cx.shape(indices)))?
        .to_vec())
}

/// As a plain gather from the merged axes, which more targets take.
fn gather_nd(cx: &Context) -> Result<Value> {
    let [x, indices] = cx.operands()?;
    let batch = cx.attribute_or("batch_dims", 0_usize)?;
    let (shape, sizes) = (cx.shape(x), indexed_sizes(cx, x, indices, batch)?);
    let coordinates = from_front(cx, indices, cx.dims_value(&sizes, &[x])?)?;
    let strides: Vec<Dim> = (1..=sizes.len())
        .map(|axis| sizes[axis..].iter().product())
        .collect();
    let terms = cx.mul(coordinates, cx.dims_value(&strides, &[x])?)?;
    let last = [cx.rank(indices) - 1];
    let rows = match sizes.len() {
        1 => cx.squeeze(terms, &last)?,
        _ => cx.sum(terms, &last, false)?,
    };
    let merged = [
        &shape[..batch],
        &[sizes.iter().product()],
        &shape[batch + sizes.len()..],
    ]
    .concat();
    cx.gather_paired(cx.reshape(x, &merged)?, rows, batch)
}

/// Writes slices at coordinates, and combines them with those there as the node says.
fn written(cx: &Context, x: Value, coordinates: Value, updates: Value) -> Result<Value> {
    let choices = [
        ("none", None),
        ("add", Some(Combination::Sum)),
        ("mean", Some(Combination::Sum)),
        ("mul", Some(Combination::Product)),
        ("max", Some(Combination::Maximum)),
        ("min", Some(Combination::Minimum)),
    ];
    let combination = cx.choice("reduction", &choices)?;
    let combined = scatter(cx, x, coordinates, updates, combination)?;
    if cx
        .optional::<String>("reduction")?
        .is_none_or(|name| name != "mean")
    {
        return Ok(combined);
    }
    let ones = |like| cx.full_like(like, 1.0);
    let counts = scatter(cx, ones(x)?, coordinates, ones(updates)?, combination)?;
    match cx.dtype(x).is_float() {
        true => cx.div(combined, counts),
        false => cx.floor_div(combined, counts),
    }
}

fn scatter_elements(cx: &Context) -> Result<Value> {
    let [x, indices, updates] = cx.operands()?;
    let positions = positions(cx, x, indices, cx.axis("axis", 0, cx.rank(x))?)?;
    let positions = cx.append_axes(cx.flatten(positions)?, 1)?;
    let all = written(cx, cx.flatten(x)?, positions, cx.flatten(updates)?)?;
    cx.reshape(all, &cx.shape(x))
}

fn scatter_nd(cx: &Context) -> Result<Value> {
    let [x, indices, updates] = cx.operands()?;
    let sizes = cx.dims_value(&indexed_sizes(cx, x, indices, 0)?, &[x])?;
    written(cx, x, from_front(cx, indices, sizes)?, updates)
}

/// Writes steps into a cache of a fixed length, from each sample's own place on.
fn scatter_steps(cx: &Context) -> Result<Value> {
    let (cache, steps) = (cx.operand(0)?, cx.operand(1)?);
    let axis = cx.axis("axis", -2, cx.rank(cache))?;
    ensure!(axis > 0, "the steps cannot lie along the batch");
    let size = |x| cx.dim_value(&cx.dim(x, axis)?, &[x]);
    let starts = cx
        .given(2)?
        .map(|starts| cx.append_axes(cx.cast(starts, DType::I32)?, 1))
        .transpose()?;
    let places = cx.count_to(size(cache)?)?;
    let mut numbers = starts.map_or(Ok(places), |starts| cx.sub(places, starts))?;
    if cx.choice("mode", &[("linear", false), ("circular", true)])? {
        numbers = cx.floor_mod(numbers, size(cache)?)?;
    }
    let is_new = cx.within(numbers, 0.0, cx.sub(size(steps)?, 1.0)?)?;
    let sources = cx.select(is_new, cx.add(numbers, size(cache)?)?, places)?;
    let op = ops::Gather {
        axis: axis as i32,
        batch_dims: starts.is_some().into(),
    };
    cx.op(op, [cx.concatenate(&[cache, steps], axis)?, sources])
}

fn non_zero(cx: &Context) -> Result<Value> {
    let [x] = cx.operands()?;
    let x = if cx.rank(x) == 0 { cx.flatten(x)? } else { x };
    cx.swap_axes(cx.op(ops::Where, [cx.cast(x, DType::Bool)?])?, 0, 1)
}

fn compress(cx: &Context) -> Result<Value> {
    let [x, condition] = cx.operands()?;
    let (x, axis) = match cx.optional::<i64>("axis")? {
        Some(axis) => (x, resolve_axis(axis, cx.rank(x))?),
        None => (cx.flatten(x)?, 0),
    };
    let [_] = cx.dims(condition)?;
    cx.gather(x, compose::true_positions(cx, condition)?, axis)
}

fn one_hot(cx: &Context) -> Result<Value> {
    let [indices, depth, values] = cx.operands()?;
    let axis = cx.axis("axis", -1, cx.rank(indices) + 1)?;
    let depth = cx.reshape(cx.cast(depth, DType::I32)?, &[])?;
    // An index may be far out of range, and must not wrap into it. What only counts is not so far.
    let is_count = cx.dtype(indices).is_signed()
        && cx.graph().constant(indices).is_none()
        && is_natural(&cx.graph(), indices, REACH);
    let narrow = match is_count || cx.dtype(indices).is_float() {
        true => cx.cast(indices, DType::I32)?,
        false => compose::as_int32(cx, indices)?,
    };
    let indices = from_front(cx, narrow, depth)?;
    let classes = cx.append_axes(cx.count_to(depth)?, cx.rank(indices) - axis)?;
    let is_hot = cx.equal(cx.expand_dims(indices, &[axis])?, classes)?;
    let [off, on] = cx.components(values)?;
    cx.select(is_hot, on, off)
}
