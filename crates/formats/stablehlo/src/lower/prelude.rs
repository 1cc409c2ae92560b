//! What every family needs in scope: how a node states its results, lists and regions.

pub(super) use litesmith_ir::{Builder, Dim, Result, Value, ensure, fault, ops};
pub(super) use litesmith_lower::source::FunctionId;
use litesmith_lower::source::{Attribute, Declared, FromAttribute};
pub(super) use litesmith_lower::{Context, Item, Lowering};
pub(super) use litesmith_tensor::DType;
use litesmith_tensor::limits;

use crate::{OPERANDS, REGIONS, RESULTS};

/// The declared type of the result at a position.
pub(super) fn result(cx: &Context, position: usize) -> Result<Declared> {
    match cx
        .attribute::<Vec<Attribute>>(RESULTS)?
        .into_iter()
        .nth(position)
    {
        Some(Attribute::Declared(declared)) => Ok(declared),
        Some(Attribute::Unreadable(reason)) => Err(fault!("{reason}")),
        _ => Err(fault!("it lacks result {position}")),
    }
}

/// The type that a result is computed in: float32 for a quantized one.
pub(super) fn result_dtype(cx: &Context, position: usize) -> Result<DType> {
    result(cx, position).map(|ty| {
        if ty.quantization.is_some() {
            DType::F32
        } else {
            ty.dtype
        }
    })
}

/// The shape of the one result, which its type must fix.
pub(super) fn result_dims(cx: &Context) -> Result<Vec<Dim>> {
    let shape = result(cx, 0)?.shape;
    let dims = shape
        .0
        .as_ref()
        .and_then(|sizes| sizes.iter().map(|size| size.map(Dim::from)).collect());
    dims.ok_or_else(|| fault!("its result needs fixed sizes, not {shape}"))
}

/// Integers in a list or a tensor, in row-major order. An absent attribute has none.
pub(super) fn ints(cx: &Context, name: &str) -> Result<Vec<i64>> {
    let Some(value) = cx.optional::<Attribute>(name)? else {
        return Ok(Vec::new());
    };
    let small = value
        .to_tensor()
        .filter(|list| list.len() <= 2 * limits::RANK && !list.dtype().is_float());
    let ints = small.and_then(|list| list.tensor().to_i64s().ok());
    let fitting = ints.filter(|ints| ints.iter().all(|&int| i32::try_from(int).is_ok()));
    fitting.ok_or_else(|| fault!("{name} must be a short list of integers"))
}

/// A list of sizes or axes.
pub(super) fn sizes(cx: &Context, name: &str) -> Result<Vec<usize>> {
    let size = |int| usize::try_from(int).map_err(|_| fault!("{name} cannot hold {int}"));
    ints(cx, name)?.into_iter().map(size).collect()
}

/// `count` integers, which are all `default` if the attribute is absent or empty.
pub(super) fn each(cx: &Context, name: &str, count: usize, default: i64) -> Result<Vec<i64>> {
    match ints(cx, name)? {
        none if none.is_empty() => Ok(vec![default; count]),
        ints if ints.len() == count => Ok(ints),
        ints => Err(fault!("{name} needs {count} numbers, not {}", ints.len())),
    }
}

/// A positive stride, dilation or size for each of `count` axes, which is 1 by default.
pub(super) fn steps(cx: &Context, name: &str, count: usize) -> Result<Vec<usize>> {
    positive(each(cx, name, count, 1)?, name)
}

pub(super) fn positive(steps: Vec<i64>, name: &str) -> Result<Vec<usize>> {
    ensure!(
        steps
            .iter()
            .all(|&step| (1..=i32::MAX.into()).contains(&step)),
        "{name} must be positive"
    );
    Ok(steps.into_iter().map(|step| step as usize).collect())
}

/// The axes below `rank` that are in none of the lists, which may name each only once.
pub(super) fn other_axes(rank: usize, lists: &[&[usize]]) -> Result<Vec<usize>> {
    let named = lists.concat();
    let others: Vec<_> = (0..rank).filter(|axis| !named.contains(axis)).collect();
    ensure!(
        others.len() + named.len() == rank,
        "the axes {named:?} do not fit a rank of {rank}"
    );
    Ok(others)
}

/// Moves each axis of `value` to its entry in `places`.
pub(super) fn placed(b: &Builder, value: Value, places: &[usize]) -> Result<Value> {
    let mut order: Vec<_> = (0..places.len()).collect();
    order.sort_by_key(|&axis| places[axis]);
    b.transpose(value, &order)
}

/// The inputs that are the node's own operands, and those that its regions use.
pub(super) fn inputs<'c>(cx: &'c Context) -> (&'c [Item], &'c [Item]) {
    let count = cx
        .node()
        .attribute(OPERANDS)
        .and_then(usize::from_attribute);
    cx.items().split_at(count.unwrap_or(cx.items().len()))
}

/// The node's own operands.
pub(super) fn own_operands(cx: &Context) -> Result<Vec<Value>> {
    inputs(cx).0.iter().map(|item| cx.tensor(item)).collect()
}

/// The functions that the node's `N` regions have become.
pub(super) fn regions<const N: usize>(cx: &Context) -> Result<[FunctionId; N]> {
    let regions: Vec<_> = cx.attribute_or(REGIONS, Vec::new())?;
    regions
        .try_into()
        .map_err(|_| fault!("it needs {N} regions"))
}

/// Lowers a region in place.
pub(super) fn enter(cx: &Context, region: FunctionId, arguments: &[Item]) -> Result<Vec<Item>> {
    cx.call_for(region, &[arguments, inputs(cx).1].concat(), &|_| true)
}

/// Applies a region on scalars to each element of its arguments, which broadcast together.
pub(super) fn apply(cx: &Context, region: FunctionId, arguments: &[Value]) -> Result<Vec<Value>> {
    let dims = arguments.iter().try_fold(Vec::new(), |dims, &value| {
        litesmith_ir::broadcast(&dims, &cx.shape(value))
    })?;
    let results = enter(
        cx,
        region,
        &Vec::from_iter(arguments.iter().copied().map(Item::from)),
    )?;
    cx.require(&results)?;
    results
        .iter()
        .map(|item| cx.broadcast_to(cx.tensor(item)?, &dims, arguments))
        .collect()
}

/// The one result of a region that decides something.
pub(super) fn decide(cx: &Context, region: FunctionId, arguments: &[Value]) -> Result<Value> {
    match apply(cx, region, arguments)?[..] {
        [truth] => Ok(truth),
        _ => Err(fault!("its region must give one truth value")),
    }
}

/// The operands of the operator of type `T` that gives a value.
pub(super) fn made_by<T: ops::Operator>(b: &Builder, value: Value) -> Option<Vec<Value>> {
    let graph = b.graph();
    let node = graph
        .producer(value)
        .filter(|&node| graph.op(node).is::<T>())?;
    Some(graph.operands(node).to_vec())
}
