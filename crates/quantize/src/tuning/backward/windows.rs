//! Gradients of layers, pools and matrix products.

use litesmith_ir::ops::{BatchMatMul, MaxPool2d};
use litesmith_tensor::Tensor;

use super::elementwise::Stretch;
use super::{Gradients, Site};
use crate::Result;
use crate::layer::{Kind, Layer};
use crate::tuning::matrix::{Matrix, Products, add_multiple};
use crate::tuning::taps::Taps;

pub(super) fn layer(
    site: Site,
    gradient: &[f32],
    products: &mut Products,
) -> Result<Option<Gradients>> {
    let Some(layer) = Layer::of(site.graph, site.node) else {
        return Ok(None);
    };
    let (input, filter) = (site.tensor(layer.input)?, site.tensor(layer.weights)?);
    let Some(taps) = Taps::of(
        site.graph.op(site.node),
        input.shape(),
        filter.shape(),
        site.tensor(layer.output)?.shape(),
    ) else {
        return Ok(None);
    };
    let (mut inner, channels) = (vec![0.0; input.len()], layer.channels());
    let weights = filter.values::<f32>()?;
    if layer.kind == Kind::Depthwise {
        let multiplier = channels / taps.channels;
        for (pixel, slopes) in gradient.chunks(channels).enumerate() {
            for (start, weights) in taps.starts(pixel).zip(weights.chunks(channels)) {
                let Some(sums) = start.map(|start| &mut inner[start..][..taps.channels]) else {
                    continue;
                };
                let terms = slopes
                    .iter()
                    .zip(weights)
                    .map(|(slope, weight)| slope * weight);
                match multiplier {
                    1 => sums
                        .iter_mut()
                        .zip(terms)
                        .for_each(|(sum, term)| *sum += term),
                    _ => terms
                        .enumerate()
                        .for_each(|(at, term)| sums[at / multiplier] += term),
                }
            }
        }
        return Ok(Some(vec![(layer.input, inner)]));
    }
    let (depth, inputs) = (layer.depth(), filter.shape()[filter.shape().len() - 1]);
    let outputs = channels / (taps.channels / inputs);
    for (group, weights) in weights.chunks(outputs * depth).enumerate() {
        let (slopes, weights) = match outputs == channels {
            true => (
                Tensor::new([taps.outputs(), channels], gradient.to_vec())?,
                filter.reshaped([channels, depth])?,
            ),
            false => {
                let slope = |pixel, output| gradient[pixel * channels + group * outputs + output];
                (
                    Matrix::from_fn(taps.outputs(), outputs, slope).into_tensor()?,
                    Tensor::new([outputs, depth], weights.to_vec())?,
                )
            }
        };
        let patches = products.multiply(&slopes, &weights)?;
        for (pixel, patch) in patches.values::<f32>()?.chunks(depth).enumerate() {
            for (start, terms) in taps.starts(pixel).zip(patch.chunks(inputs)) {
                if let Some(start) = start {
                    add_multiple(&mut inner[start + group * inputs..], 1.0, terms);
                }
            }
        }
    }
    Ok(Some(vec![(layer.input, inner)]))
}

pub(super) fn pool(site: Site, gradient: &[f32]) -> Result<Option<Gradients>> {
    let (op, input) = (site.graph.op(site.node), site.tensor(site.operand(0))?);
    let Some(taps) = Taps::of(op, input.shape(), &[], &[]) else {
        return Ok(None);
    };
    let (inputs, results) = (input.values::<f32>()?, site.floats(site.result())?);
    let mut inner = vec![0.0; input.len()];
    let pixels = gradient
        .chunks(taps.channels)
        .zip(results.chunks(taps.channels));
    for (pixel, (slopes, results)) in pixels.enumerate() {
        let (mut slopes, share) = (
            slopes.to_vec(),
            1.0 / taps.starts(pixel).flatten().count() as f32,
        );
        for start in taps.starts(pixel).flatten() {
            if !op.is::<MaxPool2d>() {
                add_multiple(&mut inner[start..], share, &slopes);
                continue;
            }
            // Of equal maxima, the first takes all.
            let taken = inputs[start..]
                .iter()
                .zip(results)
                .map(|(x, y)| f32::from(x == y));
            for ((sum, slope), taken) in inner[start..].iter_mut().zip(&mut slopes).zip(taken) {
                *sum += taken * *slope;
                *slope -= taken * *slope;
            }
        }
    }
    Ok(Some(vec![(site.operand(0), inner)]))
}

pub(super) fn matrices(
    site: Site,
    op: &BatchMatMul,
    gradient: &[f32],
    products: &mut Products,
) -> Result<Option<Gradients>> {
    let split = |tensor: &Tensor| {
        let (batch, matrix) = tensor.shape().split_at(tensor.shape().len() - 2);
        (batch.to_vec(), [matrix[0], matrix[1]])
    };
    let flip = |matrix: Tensor, flips: bool| {
        if flips {
            matrix.permuted(&[1, 0])
        } else {
            Ok(matrix)
        }
    };
    let ((batch, sizes), flipped) = (split(site.tensor(site.result())?), [op.adj_x, op.adj_y]);
    let mut gradients = Gradients::new();
    for side in (0..2).filter(|&side| site.is_variable(site.operand(side))) {
        let (own, other) = (
            site.tensor(site.operand(side))?,
            site.tensor(site.operand(1 - side))?,
        );
        let ((own_batch, own_sizes), (other_batch, other_sizes)) = (split(own), split(other));
        let (targets, sources) = (
            Stretch::new(&own_batch, &batch),
            Stretch::new(&other_batch, &batch),
        );
        let (mut inner, factors) = (vec![0.0; own.len()], other.values::<f32>()?);
        for (position, slopes) in gradient.chunks(sizes[0] * sizes[1]).enumerate() {
            let len = other_sizes[0] * other_sizes[1];
            let factor = Tensor::new(
                other_sizes,
                factors[sources.source(position) * len..][..len].to_vec(),
            )?;
            let (slopes, factor) = (
                Tensor::new(sizes, slopes.to_vec())?,
                flip(factor, !flipped[1 - side])?,
            );
            let product = match side {
                0 => products.multiply(&slopes, &factor)?,
                _ => products.multiply(&factor, &slopes)?,
            };
            let start = targets.source(position) * own_sizes[0] * own_sizes[1];
            add_multiple(
                &mut inner[start..],
                1.0,
                &flip(product, flipped[side])?.values::<f32>()?,
            );
        }
        gradients.push((site.operand(side), inner));
    }
    Ok(Some(gradients))
}
