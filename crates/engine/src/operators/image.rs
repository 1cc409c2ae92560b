//! Pooling, resizing and regrouping of images, and suppression of boxes.

use litesmith_ir::ops::{Image, Window};
use litesmith_kernels::View;
use litesmith_kernels::reference::blocks;
use litesmith_kernels::reference::boxes::{Scored, Suppression, suppress};
use litesmith_kernels::reference::pooling::{Pooling, pool};
use litesmith_kernels::reference::resize::{self, Sampling};
use litesmith_tensor::Tensor;

use super::padding::leading;
use super::window::placed;
use crate::call::Call;
use crate::error::Result;

pub(super) fn evaluate(op: &Image, call: &Call) -> Result<Vec<Tensor>> {
    let input = call.view(0)?;
    let pooled = |pooling, windows: [Window; 2]| {
        let window = placed(&windows, call.shape(0)?, &call.outcome(0)?.shape)?;
        call.fill(|output| pool(pooling, input, window, output))
    };
    let sampling = |align_corners, half_pixel_centers| Sampling {
        align_corners,
        half_pixel_centers,
    };
    let block = || -> Result<Vec<usize>> {
        Ok(call
            .ints(1)?
            .into_iter()
            .map(|size| size.max(0) as usize)
            .collect())
    };
    match op {
        Image::AveragePool2d(op) => pooled(Pooling::Average, op.windows()),
        Image::MaxPool2d(op) => pooled(Pooling::Maximum, op.windows()),
        Image::L2Pool2d(op) => pooled(Pooling::L2, op.windows()),
        Image::ResizeBilinear(op) => {
            let sampling = sampling(op.align_corners, op.half_pixel_centers);
            call.fill(|output| resize::bilinear(input, sampling, output))
        }
        Image::ResizeNearestNeighbor(op) => {
            let sampling = sampling(op.align_corners, op.half_pixel_centers);
            call.fill(|output| resize::nearest(input, sampling, output))
        }
        Image::SpaceToDepth(op) => {
            call.fill(|output| blocks::space_to_depth(input, op.block_size as usize, output))
        }
        Image::DepthToSpace(op) => {
            call.fill(|output| blocks::depth_to_space(input, op.block_size as usize, output))
        }
        Image::SpaceToBatchNd(_) => {
            let (block, before, zero) = (block()?, leading(call, 2)?, call.outcome(0)?.zero()?);
            call.fill(|output| {
                blocks::space_to_batch(input, &block, &before, View::of(&zero)?, output)
            })
        }
        Image::BatchToSpaceNd(_) => {
            let (block, before) = (block()?, leading(call, 2)?);
            call.fill(|output| blocks::batch_to_space(input, &block, &before, output))
        }
        Image::NonMaxSuppressionV4(_) => suppressed(call, 0.0, &[|kept| kept.index as f64]),
        Image::NonMaxSuppressionV5(_) => suppressed(
            call,
            call.number(5)?,
            &[|kept| kept.index as f64, |kept| kept.score.into()],
        ),
    }
}

/// A list, padded with zeros, of each of `fields` of the selected boxes; then their number.
fn suppressed(call: &Call, sigma: f64, fields: &[fn(&Scored) -> f64]) -> Result<Vec<Tensor>> {
    let suppression = Suppression {
        limit: call.number(2)? as usize,
        overlap_threshold: call.number(3)? as f32,
        score_threshold: call.number(4)? as f32,
        sigma: sigma as f32,
    };
    let selected = suppress(call.view(0)?, call.view(1)?, suppression)?;
    let lists = fields.iter().zip(&call.outcomes);
    let lists = lists.map(|(field, outcome)| outcome.starting_with(selected.iter().map(field)));
    lists
        .chain([Ok(Tensor::scalar(selected.len() as i32))])
        .collect()
}
