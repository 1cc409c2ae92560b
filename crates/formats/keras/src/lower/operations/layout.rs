//! Operations that reshape, reorder, join, split, repeat or pad.

use super::elementwise::{operand, pair, several};
use crate::lower::part::tensorflow_all;
use crate::lower::prelude::*;
use crate::lower::reshaping::repeat;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Reshape", |cx| {
        let shape = setting(cx, "newshape")?.map_or_else(|| argument(cx, 1, "shape"), Ok)?;
        tensorflow(cx, "Reshape", &[operand(cx)?, shape_from(cx, &shape)?], &[])
    }),
    Lowering::single("Ravel", |cx| cx.flatten(operand(cx)?)),
    Lowering::single("ExpandDims", expand),
    Lowering::single("Squeeze", |cx| {
        let axes = list(cx, "axis")?
            .unwrap_or_default()
            .into_iter()
            .map(Attribute::Int);
        tensorflow(
            cx,
            "Squeeze",
            &[operand(cx)?],
            &[("squeeze_dims", Attribute::List(axes.collect()))],
        )
    }),
    Lowering::single("Transpose", transpose),
    Lowering::single("linalg.matrix_transpose", |cx| {
        let x = operand(cx)?;
        require_off(cx, "conjugate")?;
        cx.swap_axes(x, resolve_axis(-2, cx.rank(x))?, cx.rank(x) - 1)
    }),
    Lowering::single("Swapaxes", |cx| {
        let x = operand(cx)?;
        cx.swap_axes(
            x,
            axis(cx, "axis1", 0, cx.rank(x))?,
            axis(cx, "axis2", 0, cx.rank(x))?,
        )
    }),
    Lowering::single("Moveaxis", move_axes),
    Lowering::single("Flip", |cx| {
        operand(cx).and_then(|x| flip(cx, x, &all_axes(cx, "axis", cx.rank(x))?))
    }),
    Lowering::single("Flipud", |cx| flip(cx, operand(cx)?, &[0])),
    Lowering::single("Fliplr", |cx| flip(cx, operand(cx)?, &[1])),
    Lowering::single("image.flip_left_right", |cx| {
        operand(cx).and_then(|x| flip(cx, x, &[resolve_axis(-2, cx.rank(x))?]))
    }),
    Lowering::single("image.flip_up_down", |cx| {
        operand(cx).and_then(|x| flip(cx, x, &[resolve_axis(-3, cx.rank(x))?]))
    }),
    Lowering::single("Rot90", rotate),
    Lowering::single("Roll", roll),
    Lowering::single("Concatenate", |cx| join(cx, several(cx)?)),
    Lowering::single("Append", |cx| join(cx, pair(cx)?.into())),
    Lowering::single("Stack", |cx| {
        let parts = several(cx)?;
        cx.pack(&parts, axis(cx, "axis", 0, cx.rank(parts[0]) + 1)?)
    }),
    Lowering::single("Hstack", |cx| {
        join_widened(cx, &[&[0]], |rank| usize::from(rank > 1))
    }),
    Lowering::single("Vstack", |cx| join_widened(cx, &[&[0, 1], &[0]], |_| 0)),
    Lowering::single("Dstack", |cx| {
        join_widened(cx, &[&[0, 1, 2], &[0, 2], &[2]], |_| 2)
    }),
    Lowering::single("ColumnStack", |cx| {
        join_widened(cx, &[&[0, 1], &[1]], |_| 1)
    }),
    Lowering::multiple("Unstack", unstack),
    Lowering::multiple("Split", |cx| split(cx, integer(cx, "axis", 0)?)),
    Lowering::multiple("ArraySplit", |cx| split(cx, integer(cx, "axis", 0)?)),
    Lowering::multiple("Vsplit", |cx| split(cx, 0)),
    Lowering::multiple("Hsplit", |cx| {
        split(cx, i64::from(cx.rank(operand(cx)?) > 1))
    }),
    Lowering::multiple("Dsplit", |cx| split(cx, 2)),
    Lowering::multiple("split", split_by_sizes),
    Lowering::single("Tile", tile),
    Lowering::single("Repeat", repeat_elements),
    Lowering::single("BroadcastTo", |cx| {
        cx.op(
            ops::BroadcastTo,
            [operand(cx)?, shape_from(cx, &argument(cx, 1, "shape")?)?],
        )
    }),
    Lowering::multiple("Meshgrid", grid),
    Lowering::single("Pad", pad),
    Lowering::single("shape", |cx| measured(cx, "Shape")).ignoring(&["optimize"]),
    Lowering::single("size", |cx| measured(cx, "Size")).ignoring(&["optimize"]),
    Lowering::single("rank", |cx| tensorflow(cx, "Rank", &[operand(cx)?], &[])),
    // The converted model does not check it.
    Lowering::single("ensure_shape", operand).ignoring(&["shape"]),
    Lowering::single("zeros", |cx| {
        fill(cx, &first_argument(cx)?, &Attribute::Float(0.0))
    }),
    Lowering::single("ones", |cx| {
        fill(cx, &first_argument(cx)?, &Attribute::Float(1.0))
    }),
    Lowering::single("fill", |cx| {
        fill(cx, &first_argument(cx)?, &argument(cx, 1, "value")?)
    }),
    Lowering::single("Full", |cx| {
        fill(cx, &cx.attribute("shape")?, &argument(cx, 0, "fill_value")?)
    }),
    Lowering::single("Arange", count_up),
    Lowering::single("Linspace", evenly_spaced),
    Lowering::single("sequence_mask", mask_of_lengths),
    Lowering::single("Rearrange", super::patterns::rearrange),
];

/// An int32 vector, from a tensor or from a list of numbers and tensors.
pub(super) fn shape_from(cx: &Context, shape: &Attribute) -> Result<Value> {
    cx.flatten(tensor_as(cx, shape, DType::I32)?)
}

fn expand(cx: &Context) -> Result<Value> {
    let x = operand(cx)?;
    let count = list::<i64>(cx, "axis")?.unwrap_or_default().len();
    cx.expand_dims(x, &all_axes(cx, "axis", cx.rank(x) + count)?)
}

fn transpose(cx: &Context) -> Result<Value> {
    let x = operand(cx)?;
    require_off(cx, "conjugate")?;
    let order = optional_axes(cx, "axes", cx.rank(x))?;
    cx.transpose(x, &order.unwrap_or_else(|| (0..cx.rank(x)).rev().collect()))
}

fn move_axes(cx: &Context) -> Result<Value> {
    let x = operand(cx)?;
    let [from, to] = ["source", "destination"].map(|name| optional_axes(cx, name, cx.rank(x)));
    let (from, to) = (from?.unwrap_or_default(), to?.unwrap_or_default());
    ensure!(
        from.len() == to.len(),
        "it needs a destination for each source"
    );
    let mut order: Vec<_> = (0..cx.rank(x))
        .filter(|axis| !from.contains(axis))
        .collect();
    let mut moves: Vec<_> = to.into_iter().zip(from).collect();
    moves.sort_unstable();
    for (to, from) in moves {
        order.insert(to.min(order.len()), from);
    }
    cx.transpose(x, &order)
}

/// LiteRT reverses one axis at a time.
fn flip(b: &Builder, x: Value, axes: &[usize]) -> Result<Value> {
    axes.iter()
        .try_fold(x, |x, &axis| b.op(ops::Reverse, [x, b.axes(&[axis])]))
}

fn rotate(cx: &Context) -> Result<Value> {
    let x = operand(cx)?;
    let [rows, columns] = optional_axes(cx, "axes", cx.rank(x))?.unwrap_or(vec![0, 1])[..] else {
        return Err(fault!("it takes two axes"));
    };
    let quarter = |x, _| cx.swap_axes(flip(cx, x, &[columns])?, rows, columns);
    (0..integer(cx, "k", 1)?.rem_euclid(4)).try_fold(x, quarter)
}

fn roll(cx: &Context) -> Result<Value> {
    let (x, shifts) = (operand(cx)?, shape_from(cx, &argument(cx, 1, "shift")?)?);
    let Some(mut axes) = list::<i64>(cx, "axis")? else {
        let rolled = tensorflow(cx, "Roll", &[cx.flatten(x)?, shifts, cx.ints(&[0])], &[])?;
        return cx.reshape(rolled, &cx.shape(x));
    };
    if let ([only], Some(count)) = (&axes[..], cx.dim(shifts, 0)?.size()) {
        axes = vec![*only; count];
    }
    let shifts = cx.broadcast_to(shifts, &[axes.len().into()], &[])?;
    tensorflow(cx, "Roll", &[x, shifts, cx.ints(&axes)], &[])
}

/// `axis=None` flattens the parts.
fn join(cx: &Context, parts: Vec<Value>) -> Result<Value> {
    match cx.optional("axis")? {
        Some(Attribute::Null) => cx.concatenate(
            &parts
                .into_iter()
                .map(|part| cx.flatten(part))
                .collect::<Result<Vec<_>>>()?,
            0,
        ),
        _ => cx.concatenate(&parts, axis(cx, "axis", 0, cx.rank(parts[0]))?),
    }
}

/// A part of rank `n` first gets the axes `added[n]`.
fn join_widened(cx: &Context, added: &[&[usize]], axis: fn(usize) -> usize) -> Result<Value> {
    let widened =
        |part| cx.expand_dims(part, added.get(cx.rank(part)).copied().unwrap_or_default());
    let parts = several(cx)?
        .into_iter()
        .map(widened)
        .collect::<Result<Vec<_>>>()?;
    cx.concatenate(&parts, axis(cx.rank(parts[0])))
}

fn unstack(cx: &Context) -> Result<Vec<Value>> {
    let x = operand(cx)?;
    let axis = axis(cx, "axis", 0, cx.rank(x))?;
    let count = setting(cx, "num")?.or(cx.dim(x, axis)?.fixed());
    let count = count.ok_or_else(|| fault!("the number of its results is not known"))?;
    tensorflow_all(
        cx,
        "Unpack",
        &[x],
        &[
            ("num", Attribute::Int(count)),
            ("axis", Attribute::Int(axis as i64)),
        ],
    )
}

/// Into a number of parts, of which the first may be longer, or at given places.
fn split(cx: &Context, axis: i64) -> Result<Vec<Value>> {
    let x = operand(cx)?;
    let axis = resolve_axis(axis, cx.rank(x))?;
    let size = cx.dim(x, axis)?;
    let cuts: Vec<Dim> = match cx.attribute("indices_or_sections")? {
        Attribute::Int(count) => {
            ensure!(
                (1..=litesmith_tensor::limits::RESULTS as i64).contains(&count),
                "it cannot make {count} parts"
            );
            let (each, extra) = (size.floor_div(count), size.floor_mod(count));
            if extra == 0 || cx.node().operator != "ArraySplit" {
                return cx.multi(
                    ops::Split {
                        count: count as i32,
                    },
                    [cx.int(axis as i64), x],
                );
            }
            (1..count)
                .map(|part| &each * part + extra.minimum(&part.into()))
                .collect()
        }
        _ => {
            let place = |place: i64| {
                if place < 0 {
                    &size + place
                } else {
                    place.into()
                }
            };
            list(cx, "indices_or_sections")?
                .unwrap_or_default()
                .into_iter()
                .map(place)
                .collect()
        }
    };
    let ends = [vec![Dim::new(0)], cuts, vec![size.clone()]].concat();
    let part = |ends: &[Dim]| {
        let (length, start) = (&ends[1] - &ends[0], ends[0].clone());
        ensure!(
            length.bounds().1 >= 0 && start.bounds().1 >= 0,
            "its places do not fit {}",
            cx.ty(x)
        );
        cx.slice(x, axis, start, length)
    };
    ends.windows(2).map(part).collect()
}

fn split_by_sizes(cx: &Context) -> Result<Vec<Value>> {
    let (x, stated) = (operand(cx)?, setting::<i64>(cx, "num")?);
    let axis = cx.int(axis(cx, "axis", 0, cx.rank(x))? as i64);
    let count = |count| [("num_split", Attribute::Int(count))];
    match argument(cx, 1, "num_or_size_splits")? {
        Attribute::Int(parts) => tensorflow_all(cx, "Split", &[axis, x], &count(parts)),
        sizes => {
            let sizes = shape_from(cx, &sizes)?;
            let parts = cx.dim(sizes, 0)?.fixed().or(stated).unwrap_or(0);
            tensorflow_all(cx, "SplitV", &[x, sizes, axis], &count(parts))
        }
    }
}

/// Whichever of the operand and the multiples is shorter gets leading ones.
fn tile(cx: &Context) -> Result<Value> {
    let (x, multiples) = (operand(cx)?, shape_from(cx, &argument(cx, 1, "repeats")?)?);
    let (rank, count) = (
        cx.rank(x),
        cx.dim(multiples, 0)?.size().unwrap_or(cx.rank(x)),
    );
    ensure!(
        count <= litesmith_tensor::limits::RANK,
        "it has too many multiples"
    );
    let multiples = cx.pad_axis(
        multiples,
        0,
        (rank.saturating_sub(count).into(), Dim::new(0)),
        1.0,
    )?;
    cx.op(
        ops::Tile,
        [
            cx.expand_dims(x, &vec![0; count.saturating_sub(rank)])?,
            multiples,
        ],
    )
}

fn repeat_elements(cx: &Context) -> Result<Value> {
    let (x, counts) = (operand(cx)?, shape_from(cx, &argument(cx, 1, "repeats")?)?);
    let (x, axis) = match setting::<i64>(cx, "axis")? {
        Some(axis) => (x, resolve_axis(axis, cx.rank(x))?),
        None => (cx.flatten(x)?, 0),
    };
    match &cx.sizes_in(counts)?[..] {
        [times] => repeat(cx, x, axis, times),
        _ => {
            // Each result's source is the number of runs that end at or before it.
            let ends = cx.op(ops::Cumsum::default(), [counts, cx.int(0)])?;
            let places = cx.append_axes(cx.count_to(cx.sum(counts, &[0], false)?)?, 1)?;
            let passed = cx.cast(cx.less_equal(ends, places)?, DType::I32)?;
            cx.gather(x, cx.sum(passed, &[1], false)?, axis)
        }
    }
}

fn grid(cx: &Context) -> Result<Vec<Value>> {
    let vectors = positional(cx)?
        .into_iter()
        .map(|vector| cx.flatten(tensor(cx, &vector)?));
    let vectors = vectors.collect::<Result<Vec<_>>>()?;
    let mut axes: Vec<_> = (0..vectors.len()).collect();
    if choice(cx, "indexing", &[("xy", true), ("ij", false)])? && axes.len() > 1 {
        axes.swap(0, 1);
    }
    let dims: Vec<_> = axes
        .iter()
        .map(|&axis| cx.shape(vectors[axis])[0].clone())
        .collect();
    let spread = |(&vector, axis): (&Value, &usize)| {
        cx.broadcast_to(
            cx.append_axes(vector, dims.len() - 1 - axis)?,
            &dims,
            &vectors,
        )
    };
    vectors.iter().zip(&axes).map(spread).collect()
}

fn pad(cx: &Context) -> Result<Value> {
    let (x, widths) = (
        operand(cx)?,
        tensor_as(cx, &cx.attribute("pad_width")?, DType::I32)?,
    );
    let widths = cx.broadcast_to(widths, &[cx.rank(x).into(), Dim::new(2)], &[])?;
    let filler = optional_argument(cx, 1, "constant_values")?.unwrap_or(Attribute::Int(0));
    let filler = tensor_as(cx, &filler, cx.dtype(x))?;
    let modes = [
        ("constant", None),
        ("reflect", Some(ops::Mirror::Reflect)),
        ("symmetric", Some(ops::Mirror::Symmetric)),
    ];
    let is_zero = cx.graph().uniform(filler) == Some(0.0);
    match choice(cx, "mode", &modes)? {
        Some(mode) => cx.op(ops::MirrorPad { mode }, [x, widths]),
        None if is_zero => cx.op(ops::Pad, [x, widths]),
        None => cx.op(ops::PadV2, [x, widths, filler]),
    }
}

fn measured(cx: &Context, operator: &str) -> Result<Value> {
    let out_type = Attribute::Type(dtype(cx, "out_type")?.unwrap_or(DType::I32));
    tensorflow(cx, operator, &[operand(cx)?], &[("out_type", out_type)])
}

fn fill(cx: &Context, shape: &Attribute, filler: &Attribute) -> Result<Value> {
    let own = if is_keras_2(cx) {
        common_type(cx, &[filler])?
    } else {
        DType::F32
    };
    let filler = tensor_as(cx, filler, dtype(cx, "dtype")?.unwrap_or(own))?;
    match cx.rank(filler) {
        0 => cx.op(ops::Fill, [shape_from(cx, shape)?, filler]),
        _ => cx.op(ops::BroadcastTo, [filler, shape_from(cx, shape)?]),
    }
}

fn count_up(cx: &Context) -> Result<Value> {
    let (first, step) = (
        argument(cx, 0, "start")?,
        optional_argument(cx, 2, "step")?.unwrap_or(Attribute::Int(1)),
    );
    let bounds = match optional_argument(cx, 1, "stop")? {
        Some(stop) => [first, stop, step],
        None => [Attribute::Int(0), first, step],
    };
    let numbers = cx.op(ops::Range, promoted(cx, &bounds.each_ref())?)?;
    dtype(cx, "dtype")?.map_or(Ok(numbers), |dtype| cx.cast(numbers, dtype))
}

fn evenly_spaced(cx: &Context) -> Result<Value> {
    require_off(cx, "retstep")?;
    let end = |position, name| tensor_as(cx, &argument(cx, position, name)?, DType::F32);
    let (start, count) = (end(0, "start")?, integer(cx, "num", 50)?);
    let span = cx.sub(end(1, "stop")?, start)?;
    let gaps = (count - i64::from(flag(cx, "endpoint", true)?)).max(1);
    let shares = cx.div(real(cx, cx.count_to(cx.int(count))?)?, gaps as f64)?;
    let points = cx.add(start, cx.mul(cx.append_axes(shares, cx.rank(span))?, span)?)?;
    let mut order: Vec<_> = (1..cx.rank(points)).collect();
    order.insert(axis(cx, "axis", 0, cx.rank(points))?, 0);
    cx.cast(
        cx.transpose(points, &order)?,
        dtype(cx, "dtype")?.unwrap_or(DType::F32),
    )
}

fn mask_of_lengths(cx: &Context) -> Result<Value> {
    let lengths = cx.cast(operand(cx)?, DType::I32)?;
    let width = match setting(cx, "maxlen")? {
        Some(width) => tensor_as(cx, &width, DType::I32)?,
        None => cx.maximum(cx.reduce_max(cx.flatten(lengths)?, &[0], false)?, 0.0)?,
    };
    let mask = cx.less(cx.count_to(width)?, cx.append_axes(lengths, 1)?)?;
    cx.cast(mask, dtype(cx, "dtype")?.unwrap_or(DType::Bool))
}
