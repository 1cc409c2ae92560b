//! Resizing, and moving pixels between space, the channels and the batch.

use super::convolution::channels;
use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("ResizeBilinear", resize_bilinear),
    Lowering::single("ResizeNearestNeighbor", resize_nearest),
    Lowering::single("SpaceToDepth", |cx| {
        regroup(cx, |block_size| ops::SpaceToDepth { block_size }.into())
    }),
    Lowering::single("DepthToSpace", |cx| {
        regroup(cx, |block_size| ops::DepthToSpace { block_size }.into())
    }),
    Lowering::single("SpaceToBatchND", |cx| direct(cx, ops::SpaceToBatchNd))
        .ignoring(&["Tblock_shape"]),
    Lowering::single("BatchToSpaceND", |cx| direct(cx, ops::BatchToSpaceNd))
        .ignoring(&["Tblock_shape", "Tcrops"]),
    Lowering::single("SpaceToBatch", |cx| {
        square_blocks(cx, ops::SpaceToBatchNd.into())
    }),
    Lowering::single("BatchToSpace", |cx| {
        square_blocks(cx, ops::BatchToSpaceNd.into())
    }),
];

/// The attributes `align_corners` and `half_pixel_centers`, which exclude each other.
pub(super) fn alignment(cx: &Context) -> Result<[bool; 2]> {
    let corners = cx.attribute_or("align_corners", false)?;
    let centers = cx.attribute_or("half_pixel_centers", false)?;
    ensure!(
        !(corners && centers),
        "align_corners and half_pixel_centers cannot both be set"
    );
    Ok([corners, centers])
}

/// The result is float32, whatever the image is.
fn resize_bilinear(cx: &Context) -> Result<Value> {
    let ([image, size], [align_corners, half_pixel_centers]) = (cx.operands()?, alignment(cx)?);
    let op = ops::ResizeBilinear {
        align_corners,
        half_pixel_centers,
    };
    cx.op(op, [cx.cast(image, DType::F32)?, size])
}

fn resize_nearest(cx: &Context) -> Result<Value> {
    let [align_corners, half_pixel_centers] = alignment(cx)?;
    direct(
        cx,
        ops::ResizeNearestNeighbor {
            align_corners,
            half_pixel_centers,
        },
    )
}

fn regroup(cx: &Context, op: fn(i32) -> Op) -> Result<Value> {
    let ([image], size) = (cx.operands()?, small(cx, "block_size", 0)?);
    channels(cx)?.as_last(cx, image, &|image| cx.op(op(size), [image]))
}

fn square_blocks(cx: &Context, op: Op) -> Result<Value> {
    let ([image, margins], size) = (cx.operands()?, cx.attribute("block_size")?);
    cx.op(op, [image, cx.ints(&[size, size]), margins])
}
