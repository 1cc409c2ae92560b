//! Operators that rearrange or repeat elements.

use litesmith_compose::Channels;

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Concat", concatenate),
    Lowering::single("DepthToSpace", depth_to_space),
    Lowering::single("Expand", expand),
    Lowering::single("Flatten", flatten),
    Lowering::general("Identity", |cx| Ok(vec![cx.item(0)?.clone()])),
    Lowering::single("Reshape", reshape),
    Lowering::single("ReverseSequence", reverse_sequence),
    Lowering::single("SpaceToDepth", space_to_depth),
    Lowering::single("Squeeze", squeeze),
    Lowering::single("Tile", tile),
    Lowering::single("Transpose", transpose),
    Lowering::single("Unsqueeze", unsqueeze),
];

fn concatenate(cx: &Context) -> Result<Value> {
    let (first, mut parts) = (cx.operand(0)?, cx.all_operands()?);
    // PyTorch joins an empty vector with anything.
    let rank = parts.iter().map(|&part| cx.rank(part)).max().unwrap_or(0);
    let axis = resolve_axis(cx.attribute::<i64>("axis")?, rank)?;
    parts.retain(|&part| {
        cx.shape(part).get(axis).is_some_and(|size| *size != 0) || cx.shape(part).count() != 0
    });
    parts.retain(|&part| cx.rank(part) == rank || cx.shape(part).count() != 0);
    match parts.is_empty() {
        true => Ok(first),
        false => cx.concatenate(&parts, axis),
    }
}

/// A size of 0 copies the input's, unless `allowzero` is set. A size that is another tensor's
/// counts as itself even so, since exporters mean that.
fn reshape(cx: &Context) -> Result<Value> {
    let [x, shape] = cx.operands()?;
    let (from, copies) = (cx.shape(x), !cx.flag("allowzero", false)?);
    let mut sizes = cx.scalars(shape)?;
    for (size, own) in sizes.iter_mut().zip(from.iter()).filter(|_| copies) {
        let known = cx.graph().dims_in(*size);
        match known.as_deref() {
            Some([zero]) if *zero == 0 => *size = cx.dim_value(own, &[x])?,
            Some(_) => {}
            None => *size = cx.select(cx.equal(*size, 0.0)?, cx.dim_value(own, &[x])?, *size)?,
        }
    }
    if sizes.is_empty() {
        return cx.reshape(x, &[]);
    }
    let shape = cx.pack(&sizes, 0)?;
    let Some(mut dims) = cx.graph().dims_in(shape) else {
        return cx.op(ops::Reshape, [x, shape]);
    };
    // LiteRT cannot find the size for -1 beside a 0, as in an empty cache.
    if let Some(open) = dims.iter().position(|size| *size == -1) {
        let stated: Dim = dims.iter().filter(|&size| *size != -1).product();
        if let Some(rest) = from.count().exact_div(&stated) {
            dims[open] = rest;
        }
    }
    let is_proved = dims.iter().product::<Dim>() == from.count();
    match is_proved && dims.iter().all(|size| size.bounds().1 >= 0) {
        true => cx.reshape(x, &dims),
        false => cx.op(ops::Reshape, [x, shape]),
    }
}

fn flatten(cx: &Context) -> Result<Value> {
    let [x] = cx.operands()?;
    let shape = cx.shape(x);
    let axis = match cx.attribute_or("axis", 1_i64)? {
        axis @ 0.. => resolve_axis(axis, shape.len() + 1)?,
        axis => resolve_axis(axis, shape.len())?,
    };
    let (rows, columns) = shape.split_at(axis);
    cx.reshape(x, &[rows.iter().product(), columns.iter().product()])
}

fn squeeze(cx: &Context) -> Result<Value> {
    let x = cx.operand(0)?;
    let shape = cx.shape(x);
    let one = Dim::new(1);
    let Some(axes) = cx
        .listed_axes("axes", 1, shape.len())?
        .filter(|axes| !axes.is_empty())
    else {
        ensure!(
            shape
                .iter()
                .all(|size| *size == 1 || size.differs_from(&one)),
            "no axes are named, so the result's rank depends on a dynamic size of {shape}; fix that with --input-shape"
        );
        return cx.squeeze(
            x,
            &Vec::from_iter((0..shape.len()).filter(|&axis| shape[axis] == 1)),
        );
    };
    ensure!(
        !axes.iter().any(|&axis| shape[axis].differs_from(&one)),
        "the axes {axes:?} of {shape} must have size 1"
    );
    cx.squeeze(x, &axes)
}

fn unsqueeze(cx: &Context) -> Result<Value> {
    let x = cx.operand(0)?;
    let count = cx
        .listed("axes", 1)?
        .ok_or_else(|| fault!("the axes are missing"))?
        .len();
    ensure!(count <= limits::RANK, "{count} axes are too many");
    let mut axes = cx
        .listed_axes("axes", 1, cx.rank(x) + count)?
        .unwrap_or_default();
    axes.sort_unstable();
    cx.expand_dims(x, &axes)
}

fn transpose(cx: &Context) -> Result<Value> {
    let [x] = cx.operands()?;
    let order = cx.listed_axes("perm", 1, cx.rank(x))?;
    cx.transpose(x, &order.unwrap_or_else(|| (0..cx.rank(x)).rev().collect()))
}

fn expand(cx: &Context) -> Result<Value> {
    let [x, shape] = cx.operands()?;
    let dims = litesmith_ir::broadcast(&cx.shape(x), &cx.sizes_in(shape)?)?;
    match dims.iter().product::<Dim>() == cx.shape(x).count() && cx.shape(x).count() != 0 {
        true => cx.reshape(x, &dims),
        false => cx.broadcast_to(x, &dims, &[]),
    }
}

fn tile(cx: &Context) -> Result<Value> {
    let [x, repeats] = cx.operands()?;
    cx.op(ops::Tile, [x, cx.dims_value(&cx.sizes_in(repeats)?, &[])?])
}

fn reverse_sequence(cx: &Context) -> Result<Value> {
    let [x, lengths] = cx.operands()?;
    let op = ops::ReverseSequence {
        sequence_axis: cx.axis("time_axis", 0, cx.rank(x))? as i32,
        batch_axis: cx.axis("batch_axis", 1, cx.rank(x))? as i32,
    };
    cx.op(op, [x, cx.cast(lengths, DType::I32)?])
}

/// How the channels of a block's pixels are ordered.
#[derive(Clone, Copy, PartialEq)]
enum BlockOrder {
    /// Pixel by pixel, as LiteRT has them.
    ByPixel,
    /// Channel by channel, as PyTorch's pixel shuffle has them.
    ByChannel,
}

fn blocks(cx: &Context) -> Result<(usize, BlockOrder)> {
    let size: usize = cx.attribute("blocksize")?;
    ensure!(
        (1..1 << 15).contains(&size),
        "the block size cannot be {size}"
    );
    Ok((
        size,
        cx.choice(
            "mode",
            &[("DCR", BlockOrder::ByPixel), ("CRD", BlockOrder::ByChannel)],
        )?,
    ))
}

/// Reads the channels of an image as a matrix, and transposes that.
fn regrouped(cx: &Context, image: Value, matrix: [Dim; 2]) -> Result<Value> {
    let (pixels, [_]) = cx.split_dims(image)?;
    let [rows, columns] = matrix;
    let matrices = cx.reshape(image, &[pixels.iter().product(), rows, columns])?;
    cx.reshape(cx.swap_axes(matrices, 1, 2)?, &cx.shape(image))
}

fn depth_to_space(cx: &Context) -> Result<Value> {
    let ([x], (size, order)) = (cx.operands()?, blocks(cx)?);
    let [_, channels, _, _] = cx.dims(x)?;
    Channels::First.as_last(cx, x, &|mut image| {
        if order == BlockOrder::ByChannel {
            image = regrouped(
                cx,
                image,
                [channels.floor_div(size * size), (size * size).into()],
            )?;
        }
        cx.op(
            ops::DepthToSpace {
                block_size: size as i32,
            },
            [image],
        )
    })
}

fn space_to_depth(cx: &Context) -> Result<Value> {
    let ([x], (size, order)) = (cx.operands()?, blocks(cx)?);
    let [_, channels, _, _] = cx.dims(x)?;
    Channels::First.as_last(cx, x, &|image| {
        let deep = cx.op(
            ops::SpaceToDepth {
                block_size: size as i32,
            },
            [image],
        )?;
        match order {
            BlockOrder::ByPixel => Ok(deep),
            BlockOrder::ByChannel => regrouped(cx, deep, [(size * size).into(), channels.clone()]),
        }
    })
}
