//! Operations that pick or replace elements by position.

use super::elementwise::operand;
use super::layout::shape_from;
use super::reductions::summable;
use crate::lower::categories::{bucket, one_hot};
use crate::lower::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("GetItem", subscript).ignoring(&["var"]),
    Lowering::single("Slice", slice),
    Lowering::single("strided_slice", strided_slice),
    Lowering::single("SliceUpdate", |cx| {
        let (x, starts) = (
            operand(cx)?,
            shape_from(cx, &argument(cx, 1, "start_indices")?)?,
        );
        cx.op(
            ops::DynamicUpdateSlice,
            [
                x,
                tensor_as(cx, &argument(cx, 2, "updates")?, cx.dtype(x))?,
                starts,
            ],
        )
    }),
    Lowering::single("Take", take),
    Lowering::single("TakeAlongAxis", take_along),
    Lowering::single("gather", gather).ignoring(&["validate_indices"]),
    Lowering::single("nn.embedding_lookup", |cx| {
        ensure!(
            optional_number(cx, "max_norm")?.is_none(),
            "max_norm is not supported"
        );
        cx.gather(operand(cx)?, tensor(cx, &argument(cx, 1, "ids")?)?, 0)
    }),
    Lowering::single("gather_nd", |cx| {
        require_off(cx, "batch_dims")?;
        cx.op(ops::GatherNd, [operand(cx)?, indices(cx)?])
    }),
    Lowering::single("boolean_mask", |cx| {
        let (x, mask) = (operand(cx)?, tensor(cx, &argument(cx, 1, "mask")?)?);
        ensure!(integer(cx, "axis", 0)? == 0, "only axis=0 is supported");
        cx.op(ops::GatherNd, [x, cx.op(ops::Where, [mask])?])
    }),
    Lowering::single("Scatter", |cx| {
        let (places, updates) = (
            tensor(cx, &argument(cx, 0, "indices")?)?,
            tensor(cx, &argument(cx, 1, "updates")?)?,
        );
        tensorflow(
            cx,
            "ScatterNd",
            &[places, updates, shape_from(cx, &argument(cx, 2, "shape")?)?],
            &[],
        )
    }),
    Lowering::single("ScatterUpdate", scatter_into),
    Lowering::single("OneHot", |cx| encode(cx, operand(cx)?)),
    Lowering::single("MultiHot", |cx| {
        let x = operand(cx)?;
        cx.reduce_max(encode(cx, x)?, &[usize::from(cx.rank(x) > 1)], false)
    }),
    Lowering::single("Digitize", |cx| {
        let bins = tensor_as(cx, &argument(cx, 1, "bins")?, DType::F32)?;
        let bins = cx
            .graph()
            .constant(bins)
            .map(|bins| bins.tensor().to_f64s());
        let bins = bins.ok_or_else(|| fault!("its bins must be constant"))??;
        bucket(
            cx,
            operand(cx)?,
            &Vec::from_iter(bins.into_iter().map(Number)),
        )
    }),
    Lowering::single("SearchSorted", search),
    Lowering::single("IsIn", is_among).ignoring(&["assume_unique"]),
    Lowering::single("Tril", |cx| {
        triangle(cx, |b, offsets, k| b.less_equal(offsets, k))
    }),
    Lowering::single("Triu", |cx| {
        triangle(cx, |b, offsets, k| b.greater_equal(offsets, k))
    }),
    Lowering::single("linalg.band_part", |cx| {
        let count = |position, name| tensor_as(cx, &argument(cx, position, name)?, DType::I32);
        tensorflow(
            cx,
            "MatrixBandPart",
            &[operand(cx)?, count(1, "num_lower")?, count(2, "num_upper")?],
            &[],
        )
    }),
    Lowering::single("Diagonal", |cx| {
        diagonal(cx, operand(cx)?, integer(cx, "offset", 0)?)
    }),
    Lowering::single("Trace", |cx| {
        let diagonal = diagonal(cx, summable(cx)?, integer(cx, "offset", 0)?)?;
        cx.sum(diagonal, &[cx.rank(diagonal) - 1], false)
    }),
    Lowering::single("Diag", |cx| match operand(cx)? {
        x if cx.rank(x) == 1 => on_diagonal(cx, x),
        x => diagonal(cx, x, integer(cx, "k", 0)?),
    }),
    Lowering::single("Diagflat", |cx| on_diagonal(cx, cx.flatten(operand(cx)?)?)),
];

fn indices(cx: &Context) -> Result<Value> {
    let indices = tensor(cx, &argument(cx, 1, "indices")?)?;
    match cx.dtype(indices) {
        DType::I64 => Ok(indices),
        _ => cx.cast(indices, DType::I32),
    }
}

/// `x[key]`, where a key is numbers, slices, `None` and `...`.
fn subscript(cx: &Context) -> Result<Value> {
    let x = operand(cx)?;
    let keys = match cx.optional("1")?.map_or_else(|| cx.attribute("key"), Ok)? {
        Attribute::List(keys) => keys,
        key => vec![key],
    };
    ensure!(keys.len() < 32, "it has too many subscripts");
    let (mut op, mut bounds) = (ops::StridedSlice::default(), [const { Vec::new() }; 3]);
    for (position, key) in keys.iter().enumerate() {
        let (bit, mut own) = (1 << position, [0, 0, 1].map(|default| cx.int(default)));
        let number = |number| tensor_as(cx, number, DType::I32);
        match key {
            Attribute::Null => op.new_axis_mask |= bit,
            Attribute::Text(_) => op.ellipsis_mask |= bit,
            Attribute::Map(_) => {
                let masks = [&mut op.begin_mask, &mut op.end_mask, &mut 0];
                for ((name, mask), own) in ["start", "stop", "step"].iter().zip(masks).zip(&mut own)
                {
                    match entry(key, name) {
                        Attribute::Null => *mask |= bit,
                        bound => *own = number(bound)?,
                    }
                }
            }
            _ => {
                let index = tensor(cx, key)?;
                if cx.dtype(index) == DType::Bool && keys.len() == 1 {
                    return cx.op(ops::GatherNd, [x, cx.op(ops::Where, [index])?]);
                }
                ensure!(
                    cx.rank(index) == 0,
                    "a subscript that is an array is not supported"
                );
                (own[0], own[1]) = (number(key)?, cx.add(number(key)?, 1.0)?);
                op.shrink_axis_mask |= bit;
            }
        }
        bounds
            .iter_mut()
            .zip(own)
            .for_each(|(all, own)| all.push(own));
    }
    let [begin, end, strides] = bounds.map(|bounds| cx.pack(&bounds, 0));
    cx.op(op, [x, begin?, end?, strides?])
}

fn slice(cx: &Context) -> Result<Value> {
    let sizes = setting(cx, "size")?.map_or_else(|| argument(cx, 2, "shape"), Ok)?;
    let starts = argument(cx, 1, "start_indices")?;
    cx.op(
        ops::Slice,
        [
            operand(cx)?,
            shape_from(cx, &starts)?,
            shape_from(cx, &sizes)?,
        ],
    )
}

fn strided_slice(cx: &Context) -> Result<Value> {
    let (begin, end) = (
        shape_from(cx, &argument(cx, 1, "start_indices")?)?,
        shape_from(cx, &argument(cx, 2, "end")?)?,
    );
    let strides = setting(cx, "strides")?.map_or_else(
        || cx.full_like(begin, 1.0),
        |strides| shape_from(cx, &strides),
    )?;
    let masks = [
        "begin_mask",
        "end_mask",
        "ellipsis_mask",
        "new_axis_mask",
        "shrink_axis_mask",
    ];
    let masks = masks
        .into_iter()
        .map(|name| Ok((name, Attribute::Int(integer(cx, name, 0)?))));
    tensorflow(
        cx,
        "StridedSlice",
        &[operand(cx)?, begin, end, strides],
        &masks.collect::<Result<Vec<_>>>()?,
    )
}

/// The operand, the indices with negative ones counted from the end, and the axis.
fn taken(cx: &Context) -> Result<(Value, Value, usize)> {
    let (x, indices) = (operand(cx)?, indices(cx)?);
    let (x, axis) = match setting::<i64>(cx, "axis")? {
        Some(axis) => (x, resolve_axis(axis, cx.rank(x))?),
        None => (cx.flatten(x)?, 0),
    };
    let from_end = cx.add(
        indices,
        cx.dim_as(cx.dtype(indices), &cx.dim(x, axis)?, &[x])?,
    )?;
    Ok((
        x,
        cx.select(cx.less(indices, 0.0)?, from_end, indices)?,
        axis,
    ))
}

fn take(cx: &Context) -> Result<Value> {
    let (x, indices, axis) = taken(cx)?;
    cx.gather(x, indices, axis)
}

fn take_along(cx: &Context) -> Result<Value> {
    let (x, indices, axis) = taken(cx)?;
    ensure!(
        cx.rank(x) == cx.rank(indices),
        "the indices must have the operand's rank"
    );
    let last = cx.rank(x) - 1;
    let (x, indices) = (
        cx.swap_axes(x, axis, last)?,
        cx.swap_axes(indices, axis, last)?,
    );
    let leading = litesmith_ir::broadcast(&cx.shape(x)[..last], &cx.shape(indices)[..last])?;
    let spread = |value| {
        cx.broadcast_to(
            value,
            &[&leading[..], &cx.shape(value)[last..]].concat(),
            &[x, indices],
        )
    };
    cx.swap_axes(
        cx.gather_paired(spread(x)?, spread(indices)?, last)?,
        axis,
        last,
    )
}

fn gather(cx: &Context) -> Result<Value> {
    let paired = integer(cx, "batch_dims", 0)?;
    let operands = [
        operand(cx)?,
        indices(cx)?,
        cx.int(integer(cx, "axis", paired)?),
    ];
    tensorflow(
        cx,
        "GatherV2",
        &operands,
        &[("batch_dims", Attribute::Int(paired))],
    )
}

fn scatter_into(cx: &Context) -> Result<Value> {
    let reductions = [
        ("update", "TensorScatterUpdate"),
        ("add", "TensorScatterAdd"),
        ("max", "TensorScatterMax"),
        ("min", "TensorScatterMin"),
    ];
    let x = operand(cx)?;
    let operands = [
        x,
        indices(cx)?,
        tensor_as(cx, &argument(cx, 2, "updates")?, cx.dtype(x))?,
    ];
    tensorflow(cx, choice(cx, "reduction", &reductions)?, &operands, &[])
}

fn encode(cx: &Context, indices: Value) -> Result<Value> {
    require_off(cx, "sparse")?;
    let levels = [setting(cx, "on_value")?, setting(cx, "off_value")?];
    let own = match Vec::from_iter(levels.iter().flatten()) {
        given if given.is_empty() => DType::F32,
        given => common_type(cx, &given)?,
    };
    let dtype = dtype(cx, "dtype")?.unwrap_or(own);
    let (depth, axis) = (
        cx.attribute("num_classes")?,
        axis(cx, "axis", -1, cx.rank(indices) + 1)?,
    );
    if levels == [None, None] {
        return one_hot(cx, indices, depth, axis, dtype);
    }
    let level = |at: usize, default| {
        tensor_as(
            cx,
            levels[at].as_ref().unwrap_or(&Attribute::Int(default)),
            dtype,
        )
    };
    cx.select(
        one_hot(cx, indices, depth, axis, DType::Bool)?,
        level(0, 1)?,
        level(1, 0)?,
    )
}

fn search(cx: &Context) -> Result<Value> {
    let both = promoted(cx, &[&first_argument(cx)?, &argument(cx, 1, "values")?])?;
    ensure!(
        cx.rank(both[0]) == 1,
        "the sorted sequence must be a vector"
    );
    let row = |value| cx.expand_dims(cx.flatten(value)?, &[0]);
    let operator = choice(
        cx,
        "side",
        &[("left", "LowerBound"), ("right", "UpperBound")],
    )?;
    cx.reshape(
        tensorflow(cx, operator, &[row(both[0])?, row(both[1])?], &[])?,
        &cx.shape(both[1]),
    )
}

fn is_among(cx: &Context) -> Result<Value> {
    let [x, set] = super::elementwise::pair(cx)?;
    let found = cx.reduce_any(
        cx.equal(cx.append_axes(x, 1)?, cx.flatten(set)?)?,
        &[cx.rank(x)],
        false,
    )?;
    if flag(cx, "invert", false)? {
        cx.not(found)
    } else {
        Ok(found)
    }
}

/// Keeps the elements whose diagonal compares so with `k`.
fn triangle(cx: &Context, keeps: fn(&Builder, Value, f64) -> Result<Value>) -> Result<Value> {
    let x = operand(cx)?;
    let offsets = litesmith_compose::diagonals::offsets(cx, x)?;
    cx.select(keeps(cx, offsets, integer(cx, "k", 0)? as f64)?, x, 0.0)
}

/// The diagonal becomes the last axis.
fn diagonal(cx: &Context, x: Value, offset: i64) -> Result<Value> {
    let plane = [
        axis(cx, "axis1", 0, cx.rank(x))?,
        axis(cx, "axis2", 1, cx.rank(x))?,
    ];
    let order: Vec<_> = (0..cx.rank(x))
        .filter(|axis| !plane.contains(axis))
        .chain(plane)
        .collect();
    let operands = [
        cx.transpose(x, &order)?,
        cx.int(offset),
        cx.scalar(cx.dtype(x), 0.0)?,
    ];
    tensorflow(cx, "MatrixDiagPartV2", &operands, &[])
}

fn on_diagonal(cx: &Context, x: Value) -> Result<Value> {
    let operands = [
        x,
        cx.int(integer(cx, "k", 0)?),
        cx.int(-1),
        cx.int(-1),
        cx.scalar(cx.dtype(x), 0.0)?,
    ];
    tensorflow(cx, "MatrixDiagV2", &operands, &[])
}
