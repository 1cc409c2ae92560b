//! Rescales channels between layers, so that narrow ones get more of their tensor's levels.
//!
//! The layer that computes a channel takes its factor for free, since each channel's weights have a
//! scale of their own. The layers that read it get uneven columns, so the two errors are weighed.

mod component;

use litesmith_ir::{Graph, Value};

use self::component::{Component, Context};
use super::channels::Channels;
use super::sensitivity::Sensitivities;
use super::{Sharing, scheme};
use crate::integer::Groups;
use crate::layer::Layer;
use crate::{Granularity, Plan, Range, Result, Spread};

/// Equalizes the channels of a graph wherever that lowers the predicted error.
pub(super) fn equalize(
    graph: &mut Graph,
    plan: &mut Plan,
    sensitivities: &Sensitivities,
    sharing: &Sharing,
    samples: usize,
) -> Result<()> {
    let can_scale = |layer: &Layer| {
        let has_own_scales = scheme(graph, plan, layer)
            .is_none_or(|scheme| scheme.granularity != Granularity::Tensor);
        has_own_scales && !sharing.is_shared(layer) && !plan.rounded.contains_key(&layer.weights)
    };
    let channels = Channels::of(graph, plan, can_scale);
    let layers = graph
        .walk(graph.body())
        .into_iter()
        .filter_map(|node| Layer::of(graph, node));
    let layers: Vec<_> = layers.filter(can_scale).collect();
    let groups = Groups::of(graph, plan);
    let mut factors = vec![1.0; channels.bound()];
    for tensors in components(&channels) {
        let context = Context {
            graph,
            plan,
            channels: &channels,
            sensitivities,
        };
        Component::new(context, &tensors, &groups, &layers)?.choose(&mut factors, samples);
    }

    let of = |value| {
        Vec::from_iter(
            channels
                .factors(value)
                .iter()
                .map(|&factor| factors[factor]),
        )
    };
    let changes = |factors: &Vec<f32>| factors.iter().any(|&factor| factor != 1.0);
    for layer in &layers {
        let mut filter = layer.filter.clone();
        if let Some(inputs) = Some(of(layer.input)).filter(changes) {
            let inverses: Vec<_> = inputs.into_iter().map(f32::recip).collect();
            let last = filter.shape().len() - 1;
            filter = filter.scaled(
                last,
                &inverses.repeat(filter.shape()[last] / inverses.len()),
            )?;
        }
        if let Some(outputs) = Some(of(layer.output)).filter(changes) {
            filter = filter.scaled(layer.axis(), &outputs)?;
            let bias = layer
                .bias_values()
                .into_iter()
                .zip(&outputs)
                .map(|(bias, factor)| bias * factor);
            layer.set_bias(graph, bias.collect());
        }
        let filter = graph.add_constant(filter);
        graph.set_operand(layer.weights_use(), filter);
    }
    for &tensor in &channels.tensors {
        if let Some(spread) = plan
            .spreads
            .get_mut(&tensor)
            .filter(|_| changes(&of(tensor)))
        {
            let scaled = spread
                .channels
                .iter()
                .zip(of(tensor))
                .map(|(range, factor)| range.times(factor));
            let channels: Vec<_> = scaled.collect();
            *spread = Spread {
                range: channels.iter().copied().fold(Range::EMPTY, Range::union),
                channels,
            };
        }
    }
    Ok(())
}

/// The sets of tensors that share factors, directly or through one another.
fn components(channels: &Channels) -> Vec<Vec<Value>> {
    let (mut sets, mut owners) = (Vec::<Vec<Value>>::new(), vec![None; channels.bound()]);
    for &tensor in &channels.tensors {
        let mut met: Vec<usize> = channels
            .factors(tensor)
            .iter()
            .filter_map(|&factor| owners[factor])
            .collect();
        met.sort_unstable();
        met.dedup();
        let home = met.first().copied().unwrap_or_else(|| {
            sets.push(Vec::new());
            sets.len() - 1
        });
        let mut joining: Vec<_> = met
            .iter()
            .skip(1)
            .flat_map(|&set| std::mem::take(&mut sets[set]))
            .collect();
        joining.push(tensor);
        joining
            .iter()
            .flat_map(|&tensor| channels.factors(tensor))
            .for_each(|&factor| owners[factor] = Some(home));
        sets[home].extend(joining);
    }
    sets.retain(|set| !set.is_empty());
    sets
}
