//! Operations along axes: sums, extremes, statistics, running results and orders.

use litesmith_compose::elementary::is_finite;
use litesmith_compose::{Extreme, moments};

use super::elementwise::{operand, real_operand};
use crate::lower::part::tensorflow_all;
use crate::lower::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Sum", |cx| {
        reduce(cx, summable(cx)?, |b, x, axes, keeps| b.sum(x, axes, keeps))
    }),
    Lowering::single("Prod", |cx| {
        reduce(cx, summable(cx)?, |b, x, axes, keeps| {
            b.reduce_prod(x, axes, keeps)
        })
    }),
    Lowering::single("Mean", |cx| reduce(cx, real_operand(cx)?, mean)),
    Lowering::single("math.reduce_mean", |cx| reduce(cx, operand(cx)?, mean)),
    Lowering::single("Average", average),
    Lowering::single("Max", largest),
    Lowering::single("Amax", largest),
    Lowering::single("Min", smallest),
    Lowering::single("Amin", smallest),
    Lowering::single("Ptp", |cx| cx.sub(largest(cx)?, smallest(cx)?)),
    Lowering::single("All", |cx| {
        reduce(cx, truth(cx, operand(cx)?)?, |b, x, axes, keeps| {
            b.reduce_all(x, axes, keeps)
        })
    }),
    Lowering::single("Any", |cx| {
        reduce(cx, truth(cx, operand(cx)?)?, |b, x, axes, keeps| {
            b.reduce_any(x, axes, keeps)
        })
    }),
    Lowering::single("CountNonzero", count),
    Lowering::single("Var", variance),
    Lowering::single("Std", |cx| cx.sqrt(variance(cx)?)),
    Lowering::multiple("Moments", |cx| {
        let x = real_operand(cx)?;
        Ok(moments(
            cx,
            x,
            &all_axes(cx, "axes", cx.rank(x))?,
            flag(cx, "keepdims", false)?,
        )?
        .into())
    })
    .ignoring(&["synchronized", "shift"]),
    Lowering::single("Logsumexp", |cx| reduce(cx, real_operand(cx)?, log_of_sum)),
    Lowering::single("Norm", norm),
    Lowering::single("Median", |cx| quantile(cx, 0.5)),
    Lowering::single("Quantile", |cx| quantile(cx, share(cx)?)),
    Lowering::single("Percentile", |cx| quantile(cx, share(cx)? / 100.0)),
    Lowering::single("Argmax", |cx| position(cx, "ArgMax")),
    Lowering::single("Argmin", |cx| position(cx, "ArgMin")),
    Lowering::single("Cumsum", |cx| running(cx, "Cumsum")),
    Lowering::single("Cumprod", |cx| running(cx, "Cumprod")),
    Lowering::single("Diff", differences),
    Lowering::single("Sort", |cx| sorted(cx, 0)),
    Lowering::single("Argsort", |cx| sorted(cx, 1)).ignoring(&["stable"]),
    Lowering::multiple("TopK", top).ignoring(&["sorted", "is_stable"]),
    Lowering::single("InTopK", |cx| {
        let [targets, scores] = [(0, "targets"), (1, "predictions")]
            .map(|(at, name)| tensor(cx, &argument(cx, at, name)?));
        tensorflow(
            cx,
            "InTopKV2",
            &[scores?, targets?, cx.int(cx.attribute("k")?)],
            &[],
        )
    }),
    Lowering::single("SegmentSum", |cx| segments(cx, "UnsortedSegmentSum")).ignoring(&["sorted"]),
    Lowering::single("SegmentMax", |cx| segments(cx, "UnsortedSegmentMax")).ignoring(&["sorted"]),
    Lowering::single("SegmentMin", |cx| segments(cx, "UnsortedSegmentMin")).ignoring(&["sorted"]),
    Lowering::single("SegmentProd", |cx| segments(cx, "UnsortedSegmentProd")).ignoring(&["sorted"]),
];

type Reduction = fn(&Builder, Value, &[usize], bool) -> Result<Value>;

fn reduce(cx: &Context, x: Value, reduction: Reduction) -> Result<Value> {
    let (axes, keeps) = (
        all_axes(cx, "axis", cx.rank(x))?,
        flag(cx, "keepdims", false)?,
    );
    match axes.is_empty() {
        true => Ok(x),
        false => reduction(cx, x, &axes, keeps),
    }
}

fn mean(b: &Builder, x: Value, axes: &[usize], keeps: bool) -> Result<Value> {
    b.mean(x, axes, keeps)
}

/// The operand in the type that is asked for. Keras 3 widens narrow integers by itself.
pub(super) fn summable(cx: &Context) -> Result<Value> {
    let x = operand(cx)?;
    let widened = match cx.dtype(x) {
        own if is_keras_2(cx) => own,
        DType::Bool | DType::I8 | DType::I16 => DType::I32,
        DType::U8 | DType::U16 => DType::U32,
        own => own,
    };
    cx.cast(x, dtype(cx, "dtype")?.unwrap_or(widened))
}

fn largest(cx: &Context) -> Result<Value> {
    let found = reduce(cx, operand(cx)?, |b, x, axes, keeps| {
        b.reduce_max(x, axes, keeps)
    })?;
    optional_number(cx, "initial")?.map_or(Ok(found), |least| cx.maximum(found, least))
}

fn smallest(cx: &Context) -> Result<Value> {
    let found = reduce(cx, operand(cx)?, |b, x, axes, keeps| {
        b.reduce_min(x, axes, keeps)
    })?;
    optional_number(cx, "initial")?.map_or(Ok(found), |most| cx.minimum(found, most))
}

fn average(cx: &Context) -> Result<Value> {
    let x = real_operand(cx)?;
    let Some(weights) = optional_argument(cx, 1, "weights")? else {
        return reduce(cx, x, mean);
    };
    let mut weights = tensor_as(cx, &weights, DType::F32)?;
    if cx.rank(weights) < cx.rank(x) {
        weights = litesmith_compose::along_axis(cx, weights, x, axis(cx, "axis", 0, cx.rank(x))?)?;
    }
    let weights = cx.broadcast_to(weights, &cx.shape(x), &[x])?;
    cx.div(
        reduce(cx, cx.mul(x, weights)?, mean)?,
        reduce(cx, weights, mean)?,
    )
}

fn count(cx: &Context) -> Result<Value> {
    let ones = cx.cast(truth(cx, operand(cx)?)?, DType::I32)?;
    let count = reduce(cx, ones, |b, x, axes, keeps| b.sum(x, axes, keeps))?;
    cx.cast(count, dtype(cx, "dtype")?.unwrap_or(index_type(cx)))
}

fn index_type(cx: &Context) -> DType {
    if is_keras_2(cx) {
        DType::I64
    } else {
        DType::I32
    }
}

fn variance(cx: &Context) -> Result<Value> {
    let x = real_operand(cx)?;
    let axes = all_axes(cx, "axis", cx.rank(x))?;
    Ok(moments(cx, x, &axes, flag(cx, "keepdims", false)?)?[1])
}

/// The largest element is taken out first, unless it is infinite.
fn log_of_sum(b: &Builder, x: Value, axes: &[usize], keeps: bool) -> Result<Value> {
    let largest = b.reduce_max(x, axes, true)?;
    let shift = b.select(is_finite(b, largest)?, largest, 0.0)?;
    let result = b.add(b.log(b.sum(b.exp(b.sub(x, shift)?)?, axes, true)?)?, shift)?;
    b.squeeze(result, if keeps { &[] } else { axes })
}

/// The norm of vectors of some order.
pub(super) fn length(
    b: &Builder,
    x: Value,
    order: f64,
    axes: &[usize],
    keeps: bool,
) -> Result<Value> {
    match order {
        0.0 => b.sum(real(b, truth(b, x)?)?, axes, keeps),
        1.0 => b.sum(b.abs(x)?, axes, keeps),
        2.0 => b.sqrt(b.sum(b.square(x)?, axes, keeps)?),
        f64::INFINITY => b.reduce_max(b.abs(x)?, axes, keeps),
        f64::NEG_INFINITY => b.reduce_min(b.abs(x)?, axes, keeps),
        _ => b.pow(b.sum(b.pow(b.abs(x)?, order)?, axes, keeps)?, 1.0 / order),
    }
}

fn norm(cx: &Context) -> Result<Value> {
    let (x, keeps) = (real(cx, operand(cx)?)?, flag(cx, "keepdims", false)?);
    let (all, stated) = (
        all_axes(cx, "axis", cx.rank(x))?,
        optional_axes(cx, "axis", cx.rank(x))?,
    );
    let order = match setting(cx, "ord")? {
        Some(Attribute::Text(name)) if name == "euclidean" || name == "fro" => None,
        _ => optional_number(cx, "ord")?,
    };
    // Without axes, TensorFlow takes all elements as one vector, and Keras 3 takes a matrix as one.
    let axes = stated.or((!is_keras_2(cx)).then(|| all.clone()));
    let (Some(order), Some(&[rows, columns])) = (order, axes.as_deref()) else {
        return length(cx, x, order.unwrap_or(2.0), &all, keeps);
    };
    let (summed, compared) = match order.abs() {
        1.0 => (rows, columns),
        f64::INFINITY => (columns, rows),
        _ => {
            return Err(fault!(
                "the norm of order {order} of matrices is not supported"
            ));
        }
    };
    let extreme = length(
        cx,
        length(cx, x, 1.0, &[summed], true)?,
        f64::INFINITY.copysign(order),
        &[compared],
        true,
    )?;
    cx.squeeze(extreme, if keeps { &[] } else { &all })
}

/// The values and the int32 positions along an axis, from one extreme on. Equal ones keep their order.
fn ranked(b: &Builder, x: Value, axis: usize, first: Extreme) -> Result<[Value; 2]> {
    first.take(b, x, b.dim_value(&b.dim(x, axis)?, &[x])?, axis)
}

/// The operand and its axis. `axis=None` flattens it, where that is not the default.
fn along_one(cx: &Context, x: Value, default: Option<i64>) -> Result<(Value, usize)> {
    match (cx.optional::<Option<i64>>("axis")?, default) {
        (Some(Some(axis)), _) | (None, Some(axis)) => Ok((x, resolve_axis(axis, cx.rank(x))?)),
        _ => Ok((cx.flatten(x)?, 0)),
    }
}

fn sorted(cx: &Context, result: usize) -> Result<Value> {
    let (x, axis) = along_one(cx, operand(cx)?, Some(-1))?;
    let directions = [
        ("ascending", Extreme::Smallest),
        ("descending", Extreme::Largest),
    ];
    Ok(ranked(cx, x, axis, choice(cx, "direction", &directions)?)?[result])
}

fn top(cx: &Context) -> Result<Vec<Value>> {
    let count = tensor(
        cx,
        &optional_argument(cx, 1, "k")?.unwrap_or(Attribute::Int(1)),
    )?;
    let index_type = Attribute::Type(dtype(cx, "index_type")?.unwrap_or(DType::I32));
    tensorflow_all(
        cx,
        "TopKV2",
        &[operand(cx)?, count],
        &[("index_type", index_type)],
    )
}

fn share(cx: &Context) -> Result<f64> {
    optional_number(cx, "1")?.map_or_else(|| Ok(cx.attribute::<Number>("q")?.0), Ok)
}

fn quantile(cx: &Context, share: f64) -> Result<Value> {
    ensure!((0.0..=1.0).contains(&share), "q is out of range");
    let x = real(cx, operand(cx)?)?;
    let axes = all_axes(cx, "axis", cx.rank(x))?;
    let kept: Vec<_> = (0..cx.rank(x))
        .filter(|axis| !axes.contains(axis))
        .collect();
    let moved = cx.transpose(x, &[&kept[..], &axes].concat())?;
    let shape = cx.shape(moved);
    let count: Dim = shape[kept.len()..].iter().product();
    let rows = cx.reshape(
        moved,
        &[&shape[..kept.len()], std::slice::from_ref(&count)].concat(),
    )?;
    let ordered = ranked(cx, rows, kept.len(), Extreme::Smallest)?[0];

    let exact = cx.mul(cx.dim_as(DType::F32, &(count - 1), &[x])?, share)?;
    let (low, high) = (cx.floor(exact)?, cx.ceil(exact)?);
    let middle = cx.mul(cx.add(low, high)?, 0.5)?;
    let places = [
        ("linear", exact),
        ("lower", low),
        ("higher", high),
        ("midpoint", middle),
        ("nearest", cx.round(exact)?),
    ];
    let mut place = choice(cx, "method", &places)?;
    if cx.node().operator == "Quantile" && place != exact {
        cx.notice("Keras ignores the method of a quantile in a model, so it is linear here too");
        place = exact;
    }
    let [below, above] =
        [low, high].map(|place| cx.gather(ordered, cx.cast(place, DType::I32)?, kept.len()));
    let (below, above) = (below?, above?);
    let result = cx.add(below, cx.mul(cx.sub(above, below)?, cx.sub(place, low)?)?)?;
    cx.expand_dims(
        result,
        if flag(cx, "keepdims", false)? {
            &axes
        } else {
            &[]
        },
    )
}

/// TensorFlow's default is the first axis, and Keras 3's all elements.
fn position(cx: &Context, operator: &str) -> Result<Value> {
    let whole = operand(cx)?;
    let (x, axis) = match is_keras_2(cx) {
        true => (whole, axis(cx, "axis", 0, cx.rank(whole))?),
        false => along_one(cx, whole, None)?,
    };
    let output_type = Attribute::Type(dtype(cx, "output_type")?.unwrap_or(index_type(cx)));
    let found = tensorflow(
        cx,
        operator,
        &[x, cx.int(axis as i64)],
        &[("output_type", output_type)],
    )?;
    match flag(cx, "keepdims", false)? {
        true => cx.expand_dims(found, &vec![axis; cx.rank(whole) - cx.rank(found)]),
        false => Ok(found),
    }
}

fn running(cx: &Context, operator: &str) -> Result<Value> {
    let x = operand(cx)?;
    let own = if cx.dtype(x) == DType::Bool {
        DType::I32
    } else {
        cx.dtype(x)
    };
    let x = cx.cast(x, dtype(cx, "dtype")?.unwrap_or(own))?;
    let (x, axis) = along_one(cx, x, is_keras_2(cx).then_some(0))?;
    let switch = |name| Result::<_>::Ok((name, Attribute::Bool(flag(cx, name, false)?)));
    tensorflow(
        cx,
        operator,
        &[x, cx.int(axis as i64)],
        &[switch("exclusive")?, switch("reverse")?],
    )
}

fn differences(cx: &Context) -> Result<Value> {
    let ((x, axis), times) = (along_one(cx, operand(cx)?, Some(-1))?, integer(cx, "n", 1)?);
    ensure!(
        times <= litesmith_tensor::limits::RESULTS as i64,
        "n is out of range"
    );
    (0..times).try_fold(x, |x, _| {
        let count = (cx.dim(x, axis)? - 1).maximum(&Dim::new(0));
        let (later, earlier) = (
            cx.slice(x, axis, 1, count.clone())?,
            cx.slice(x, axis, 0, count)?,
        );
        match cx.dtype(x) {
            DType::Bool => cx.not_equal(later, earlier),
            _ => cx.sub(later, earlier),
        }
    })
}

fn segments(cx: &Context, operator: &str) -> Result<Value> {
    let mut operands = vec![operand(cx)?, tensor(cx, &argument(cx, 1, "segment_ids")?)?];
    operands.extend(
        optional_argument(cx, 2, "num_segments")?
            .map(|count| tensor(cx, &count))
            .transpose()?,
    );
    tensorflow(cx, operator, &operands, &[])
}
