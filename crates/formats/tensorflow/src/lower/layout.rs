//! Operators that reshape, reorder, join, split or pad whole tensors.

use litesmith_compose::conjugate;
use litesmith_ir::resolve_axis;

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Reshape", reshape),
    Lowering::single("ExpandDims", expand_dims),
    Lowering::single("Squeeze", squeeze),
    Lowering::single("Transpose", |cx| direct(cx, ops::Transpose)).ignoring(&["Tperm"]),
    Lowering::single("ConjugateTranspose", |cx| {
        conjugate(cx, direct(cx, ops::Transpose)?)
    })
    .ignoring(&["Tperm"]),
    Lowering::single("Roll", roll).ignoring(&["Tshift"]),
    Lowering::single("Reverse", reverse_flagged),
    Lowering::single("ReverseV2", |cx| direct(cx, ops::Reverse)),
    Lowering::single("ReverseSequence", reverse_sequence).ignoring(&["Tlen"]),
    Lowering::single("Tile", |cx| direct(cx, ops::Tile)).ignoring(&["Tmultiples"]),
    Lowering::single("BroadcastTo", |cx| direct(cx, ops::BroadcastTo)),
    Lowering::single("Concat", |cx| concatenate(cx, 0)),
    Lowering::single("ConcatV2", |cx| {
        concatenate(cx, cx.items().len().saturating_sub(1))
    }),
    Lowering::single("ParallelConcat", |cx| {
        cx.concatenate(&cx.all_operands()?, 0)
    })
    .ignoring(&["shape"]),
    Lowering::single("Pack", pack),
    Lowering::multiple("Unpack", unpack),
    Lowering::multiple("Split", split),
    Lowering::multiple("SplitV", split_by_sizes).ignoring(&["Tlen"]),
    Lowering::single("Pad", |cx| direct(cx, ops::Pad)),
    Lowering::single("PadV2", |cx| direct(cx, ops::PadV2)),
    Lowering::single("MirrorPad", mirror_pad),
];

fn reshape(cx: &Context) -> Result<Value> {
    let [input, shape] = cx.operands()?;
    cx.op(ops::Reshape, [input, cx.flatten(shape)?])
}

fn expand_dims(cx: &Context) -> Result<Value> {
    let [input, axis] = cx.operands()?;
    match cx.constant_int(axis, "the axis") {
        Ok(axis) => cx.expand_dims(input, &[resolve_axis(axis, cx.rank(input) + 1)?]),
        Err(_) => direct(cx, ops::ExpandDims),
    }
}

fn squeeze(cx: &Context) -> Result<Value> {
    let [input] = cx.operands()?;
    let (shape, one) = (cx.shape(input), Dim::new(1));
    let axes: Vec<i64> = cx.attribute_or("squeeze_dims", Vec::new())?;
    let axes = axes.into_iter().map(|axis| resolve_axis(axis, shape.len()));
    let mut axes = axes.collect::<Result<Vec<_>>>()?;
    if axes.is_empty() {
        ensure!(
            shape
                .iter()
                .all(|size| *size == one || size.differs_from(&one)),
            "the rank of the result depends on a dynamic size of {shape}; fix it with --input-shape"
        );
        axes.extend((0..shape.len()).filter(|&axis| shape[axis] == one));
    }
    for &axis in &axes {
        ensure!(
            !shape[axis].differs_from(&one),
            "axis {axis} of {shape} does not have size 1"
        );
    }
    cx.squeeze(input, &axes)
}

/// Moves elements along axes, and those that fall off the end back to the start.
fn roll(cx: &Context) -> Result<Value> {
    let [mut input, shifts, axes] = cx.operands()?;
    let shifts = cx.flatten(shifts)?;
    for (position, axis) in cx.constant_ints(axes, "the axes")?.into_iter().enumerate() {
        let axis = resolve_axis(axis, cx.rank(input))?;
        let (size, shift) = (cx.dim(input, axis)?, cx.at(shifts, 0, position)?);
        let length = cx.dim_as(cx.dtype(shift), &size.maximum(&Dim::new(1)), &[input])?;
        let shift = cx.cast(cx.floor_mod(shift, length)?, DType::I32)?;
        let constant = cx.graph().uniform(shift).map(|shift| shift as i64);
        input = match constant {
            Some(0) => input,
            Some(shift) => {
                let end = cx.slice(input, axis, &size - shift, shift)?;
                cx.concatenate(&[end, cx.slice(input, axis, 0, &size - shift)?], axis)?
            }
            None => {
                let sources = cx.sub(cx.iota(&size, &[input])?, shift)?;
                cx.gather(
                    input,
                    cx.floor_mod(sources, cx.cast(length, DType::I32)?)?,
                    axis,
                )?
            }
        };
    }
    Ok(input)
}

/// The oldest form has a flag for each axis.
fn reverse_flagged(cx: &Context) -> Result<Value> {
    let [input, flags] = cx.operands()?;
    let flags = cx.constant_ints(flags, "the flags")?;
    let axes: Vec<_> = (0..flags.len()).filter(|&axis| flags[axis] != 0).collect();
    cx.op(ops::Reverse, [input, cx.axes(&axes)])
}

fn reverse_sequence(cx: &Context) -> Result<Value> {
    let (sequence_axis, batch_axis) = (small(cx, "seq_dim", 0)?, small(cx, "batch_dim", 0)?);
    direct(
        cx,
        ops::ReverseSequence {
            sequence_axis,
            batch_axis,
        },
    )
}

/// The input at `position` is the axis, and the others are joined.
fn concatenate(cx: &Context, position: usize) -> Result<Value> {
    let mut parts = cx.all_operands()?;
    ensure!(parts.len() > 1, "it has nothing to join");
    let axis = parts.remove(position);
    cx.concatenate(&parts, cx.constant_axis(axis, parts[0])?)
}

fn pack(cx: &Context) -> Result<Value> {
    let axis = resolve_axis(small(cx, "axis", 0)?, cx.rank(cx.operand(0)?) + 1)?;
    cx.pack(&cx.all_operands()?, axis)
}

fn unpack(cx: &Context) -> Result<Vec<Value>> {
    let ([input], count) = (cx.operands()?, small(cx, "num", 0)?);
    let axis = resolve_axis(small(cx, "axis", 0)?, cx.rank(input))? as i32;
    match count {
        0 => Ok(Vec::new()),
        _ => cx.multi(ops::Unpack { count, axis }, [input]),
    }
}

fn split(cx: &Context) -> Result<Vec<Value>> {
    let count = small(cx, "num_split", 0)?;
    cx.multi(ops::Split { count }, cx.all_operands()?)
}

fn split_by_sizes(cx: &Context) -> Result<Vec<Value>> {
    let count = small(cx, "num_split", 0)?;
    cx.multi(ops::SplitV { count }, cx.all_operands()?)
}

fn mirror_pad(cx: &Context) -> Result<Value> {
    let modes = [
        ("REFLECT", ops::Mirror::Reflect),
        ("SYMMETRIC", ops::Mirror::Symmetric),
    ];
    let mode = cx.choice("mode", &modes)?;
    direct(cx, ops::MirrorPad { mode })
}
