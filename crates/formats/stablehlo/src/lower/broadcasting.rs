//! Broadcasts, which StableHLO spells out and LiteRT's elementwise operators imply.

use litesmith_ir::broadcast;

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("broadcast_in_dim", |cx| {
        spread(
            cx,
            cx.operand(0)?,
            &sizes(cx, "broadcast_dimensions")?,
            &result_dims(cx)?,
        )
    }),
    Lowering::single("dynamic_broadcast_in_dim", |cx| {
        let [input, shape] = cx.operands()?;
        spread(
            cx,
            input,
            &sizes(cx, "broadcast_dimensions")?,
            &stated_sizes(cx, shape)?,
        )
    })
    .ignoring(&[
        "known_expanding_dimensions",
        "known_nonexpanding_dimensions",
    ]),
    Lowering::single("broadcast", |cx| {
        let (input, added) = (cx.operand(0)?, sizes(cx, "broadcast_sizes")?);
        let dims = added
            .into_iter()
            .map(Dim::from)
            .chain(cx.shape(input).to_vec());
        stretch(cx, input, &Vec::from_iter(dims), &[])
    }),
    Lowering::single("iota", |cx| iota(cx, &result_dims(cx)?)),
    Lowering::single("dynamic_iota", |cx| {
        iota(cx, &stated_sizes(cx, cx.operand(0)?)?)
    }),
];

/// The shape that an operand gives the result. The result's type may know more of it.
pub(super) fn stated_sizes(cx: &Context, shape: Value) -> Result<Vec<Dim>> {
    let mut dims = cx.sizes_in(shape)?;
    for (dim, size) in dims
        .iter_mut()
        .zip(result(cx, 0)?.shape.0.unwrap_or_default())
    {
        if let Some(size) = size.filter(|_| dim.fixed().is_none()) {
            *dim = size.into();
        }
    }
    Ok(dims)
}

/// What a value is before it is broadcast.
pub(super) fn narrow(b: &Builder, value: Value) -> Value {
    let constant = b
        .graph()
        .constant(value)
        .filter(|_| !b.graph().ty(value).is_quantized())
        .cloned();
    let element = constant
        .and_then(|constant| constant.uniform())
        .map(|element| b.constant(element));
    element
        .or_else(|| Some(made_by::<ops::BroadcastTo>(b, value)?[0]))
        .unwrap_or(value)
}

/// Broadcasts to `dims`. Floats are not folded yet, so that a bias stays a vector for its users.
fn stretch(b: &Builder, input: Value, dims: &[Dim], near: &[Value]) -> Result<Value> {
    let shape = b.shape(input);
    if dims.len() >= shape.len()
        && shape.count() == dims.iter().product::<Dim>()
        && shape.count() != 0
        && dims.ends_with(&shape)
    {
        return b.reshape(input, dims);
    }
    let input = narrow(b, input);
    if !b.dtype(input).is_float() || b.rank(input) == 0 {
        return b.broadcast_to(input, dims, near);
    }
    let (op, operands) = (ops::BroadcastTo.into(), [input, b.dims_value(dims, near)?]);
    let types = b.infer(&op, &operands)?.unwrap_or_default();
    Ok(b.declare(op, &operands, &[], types)?[0])
}

/// Broadcasts to `dims`, where axis `i` of the input becomes axis `places[i]`.
pub(super) fn spread(b: &Builder, input: Value, places: &[usize], dims: &[Dim]) -> Result<Value> {
    ensure!(
        places.len() == b.rank(input),
        "it needs a place for each axis of {}",
        b.ty(input)
    );
    other_axes(dims.len(), &[places])?;
    let input = narrow(b, input);
    let places = &places[places.len() - b.rank(input)..];
    let mut aligned = vec![Dim::new(1); dims.len()];
    for (&place, size) in places.iter().zip(b.shape(input).iter()) {
        aligned[place] = size.clone();
    }
    let input = placed(b, input, places)?;
    if aligned == dims {
        return b.reshape(input, dims);
    }
    let first = places.iter().min().copied().unwrap_or(dims.len());
    stretch(b, b.reshape(input, &aligned[first..])?, dims, &[input])
}

fn iota(cx: &Context, dims: &[Dim]) -> Result<Value> {
    let axis: usize = cx.attribute("iota_dimension")?;
    let size = dims
        .get(axis)
        .ok_or_else(|| fault!("the result has no axis {axis}"))?;
    spread(
        cx,
        cx.cast(cx.iota(size, &[])?, result_dtype(cx, 0)?)?,
        &[axis],
        dims,
    )
}

/// Applies elementwise `work` to operands as they were before they were broadcast, and broadcasts
/// its result if that is still needed. So a broadcast sinks until an operator implies it.
pub(super) fn pointwise<const N: usize>(
    b: &Builder,
    operands: [Value; N],
    work: impl FnOnce([Value; N]) -> Result<Value>,
) -> Result<Value> {
    let whole = operands
        .iter()
        .try_fold(Vec::new(), |dims, &value| broadcast(&dims, &b.shape(value)))?;
    let narrowed = operands.map(|value| narrow(b, value));
    let result = work(narrowed)?;
    // The operands have one shape, even where their dynamic sizes are not proved equal.
    let shape = b.shape(result);
    let is_whole =
        |(&own, &narrowed): (&Value, &Value)| own == narrowed && b.rank(own) == whole.len();
    let fits = |(own, full): (&Dim, &Dim)| {
        own == full || *own != 1 && operands.iter().zip(&narrowed).any(is_whole)
    };
    match shape.len() == whole.len() && shape.iter().zip(&whole).all(fits) {
        true => Ok(result),
        false => stretch(b, result, &whole, &[]),
    }
}
