//! The weights and bias of a layer that computes in integers.

use std::sync::Arc;

use litesmith_ir::Graph;
use litesmith_tensor::{DType, Tensor};

use crate::grid::levels;
use crate::layer::Layer;
use crate::rounding::symmetric;
use crate::{Granularity, Grid, Plan, Result, Rounded};

/// A layer's weights as integers: those that the plan has, in any form that the kernel takes.
pub(super) fn round(graph: &Graph, plan: &Plan, layer: &Layer) -> Result<Arc<Rounded>> {
    let decided = plan
        .rounded
        .get(&layer.weights)
        .map(|rounded| rounded.scheme);
    let mut scheme = layer.integer_scheme(plan.choice(layer.node));
    if decided.is_some_and(|other| other.granularity == Granularity::Tensor) {
        scheme.granularity = Granularity::Tensor;
    }
    plan.round(graph, layer.weights, scheme)
}

/// For each channel, the finest scale of weights at which the bias still fits the accumulator, and
/// the kernel's multiplier its 31 bits of shift. It matters where weights have all but died.
pub(crate) fn least_scales(layer: &Layer, input: Grid, output: Grid) -> Vec<f32> {
    let room = 2_f32.powi(if input.dtype == DType::I16 { 44 } else { 29 });
    let least = output.scale * 2_f32.powi(-30);
    let scale = |bias: f32| (bias.abs() / room).max(least) / input.scale;
    layer.bias_values().into_iter().map(scale).collect()
}

/// Gives a layer its integer weights and bias.
pub(super) fn attach(
    graph: &mut Graph,
    layer: &Layer,
    rounded: Arc<Rounded>,
    [input, output]: [Grid; 2],
) -> Result<()> {
    let rounded = fit(layer, rounded, input, output);
    let weights = rounded.add_to(graph)?;
    graph.set_operand(layer.weights_use(), weights);
    if layer.bias.is_none() {
        return Ok(());
    }
    let scales: Vec<_> = rounded
        .scales
        .iter()
        .map(|scale| scale * input.scale)
        .collect();
    let level = |(bias, &scale): (f32, &f32)| (f64::from(bias) / f64::from(scale)).round() as i64;
    let levels: Vec<_> = layer
        .bias_values()
        .into_iter()
        .zip(scales.iter().cycle())
        .map(level)
        .collect();
    let dtype = if input.dtype == DType::I16 {
        DType::I64
    } else {
        DType::I32
    };
    let tensor = Tensor::from_i64s(dtype, [levels.len()], &levels)?;
    let bias = graph.add_quantized(tensor.into(), Some(symmetric(0, scales).into()));
    graph.set_operand(layer.bias_use(), bias);
    Ok(())
}

/// The weights, with coarser scales for any channel whose accumulator could overflow.
fn fit(layer: &Layer, rounded: Arc<Rounded>, input: Grid, output: Grid) -> Arc<Rounded> {
    let mut scales = rounded.scales.clone();
    let shared = scales.len();
    let crowding = crowding(layer, &rounded, input);
    for (channel, least) in least_scales(layer, input, output).into_iter().enumerate() {
        let own = rounded.scales[channel % shared]
            * crowding.get(channel).map_or(1.0, |share| share.max(1.0));
        scales[channel % shared] = scales[channel % shared].max(least).max(own);
    }
    match scales == rounded.scales {
        true => rounded,
        false => Arc::new(Rounded::with_scales(
            &rounded.shape,
            &rounded.reals(),
            rounded.scheme,
            scales,
        )),
    }
}

/// For each channel, the largest sum of products over the room that an int32 has beside the bias.
/// Empty where no weights could fill it.
fn crowding(layer: &Layer, rounded: &Rounded, input: Grid) -> Vec<f32> {
    const ROOM: f32 = (3 << 29) as f32;
    let (low, high) = levels(input.dtype);
    let farthest = (high - input.zero_point).max(input.zero_point - low) as f32;
    if input.dtype == DType::I16 || layer.depth() as f32 * rounded.scheme.top() * farthest < ROOM {
        return Vec::new();
    }
    let run: usize = rounded.shape[layer.axis() + 1..].iter().product();
    let mut sums = vec![0_u64; layer.channels()];
    for (run, channel) in rounded.levels.chunks(run).zip((0..sums.len()).cycle()) {
        sums[channel] += run
            .iter()
            .map(|level| u64::from(level.unsigned_abs()))
            .sum::<u64>();
    }
    sums.into_iter()
        .map(|sum| sum as f32 * farthest / ROOM)
        .collect()
}
