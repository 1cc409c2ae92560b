//! Raises the precision of the operators whose rounding costs most, for `--min-sqnr`.

use litesmith_ir::ops::FullyConnected;
use litesmith_ir::{Graph, Node, Notice};
use litesmith_optimize::target::{Element, Target};
use litesmith_tensor::DType;

use super::clipping::{rounded_members, rounding_variance};
use super::scheme;
use super::sensitivity::Sensitivities;
use crate::integer::{Grids, settle};
use crate::layer::Layer;
use crate::{Activations, Choice, Plan, Result, Weights};

/// Wider activations make a file slower, but no larger. Widening all of them is taken to cost as
/// much as this share of its bytes.
const PRICE_OF_ACTIVATIONS: f32 = 0.1;

#[derive(Debug, Clone)]
enum Raise {
    /// The operators around one group of tensors.
    Activations(Vec<Node>, Activations),
    Weights(Node, Weights),
}

/// Ways to raise the precision, from the one that removes the most noise for its price.
pub(super) struct Ladder(Vec<Raise>);

impl Ladder {
    pub fn of(
        graph: &Graph,
        plan: &Plan,
        sensitivities: &Sensitivities,
        target: &Target,
    ) -> Result<Self> {
        let takes_floats = target.takes(
            &FullyConnected::default().into(),
            Element::plain(DType::F32),
            None,
        );
        // LiteRT runs floats faster than int16, but integer inputs tell of a device without them.
        let prefers_integers =
            !takes_floats || plan.input_type.is_some() || plan.output_type.is_some();
        let nodes = graph.walk(graph.body());
        let layers: Vec<_> = nodes
            .iter()
            .filter_map(|&node| Layer::of(graph, node))
            .collect();
        let bytes = layers
            .iter()
            .map(|layer| layer.filter.len())
            .sum::<usize>()
            .max(1) as f32;
        let grids = Grids::of(graph, plan, |_| 0.0);
        let price = PRICE_OF_ACTIVATIONS * bytes / grids.groups.all.len().max(1) as f32;
        let mut rungs = Vec::new();
        for group in grids
            .groups
            .all
            .iter()
            .filter(|group| !group.members.is_empty())
        {
            let weights = rounded_members(graph, plan, group)
                .into_iter()
                .filter_map(|member| sensitivities.get(&member));
            let step = grids
                .get(group.members[0], group.dtype)
                .map_or(0.0, |grid| grid.scale);
            let mut noise =
                rounding_variance(step) * weights.map(|known| known.weight()).sum::<f32>();
            let producers = group
                .members
                .iter()
                .filter_map(|&member| graph.producer(member));
            let users = group
                .members
                .iter()
                .flat_map(|&member| graph.uses(member))
                .map(|at| at.node);
            let around: Vec<_> = producers
                .chain(users)
                .filter(|&node| plan.integers(node).is_some())
                .collect();
            if prefers_integers && group.dtype == DType::I8 {
                rungs.push((
                    noise / price,
                    Raise::Activations(around.clone(), Activations::Int16),
                ));
                noise /= 65536.0;
            }
            rungs.extend(takes_floats.then(|| {
                (
                    noise / price,
                    Raise::Activations(around, Activations::Float),
                )
            }));
        }
        for &node in &nodes {
            let holds_weights = graph.operands(node).iter().any(|&value| {
                graph
                    .constant(value)
                    .is_some_and(|constant| constant.dtype() == DType::F32 && constant.len() > 1)
            });
            let layer = Layer::of(graph, node);
            // What cannot be predicted, as for a table or an LSTM, comes last.
            let mut worth = layer.map_or(Ok(0.0), |layer| {
                weight_noise(graph, plan, sensitivities, &layer)
            })?;
            let weights = plan.choice(node).weights;
            if holds_weights && weights == Weights::Int4 {
                rungs.push((2.0 * worth, Raise::Weights(node, Weights::Int8)));
                worth /= 256.0;
            }
            if holds_weights
                && takes_floats
                && !matches!(weights, Weights::Float32 | Weights::Float16)
            {
                rungs.push((worth, Raise::Weights(node, Weights::Float16)));
            }
        }
        rungs.sort_by(|(one, _), (other, _)| other.total_cmp(one));
        Ok(Self(rungs.into_iter().map(|(_, raise)| raise).collect()))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Takes the first `count` steps, and notes what they change.
    pub fn climb(&self, count: usize, graph: &Graph, plan: &mut Plan, target: &Target) {
        let before = plan.choices.clone();
        for raise in &self.0[..count] {
            match raise {
                Raise::Activations(nodes, activations) => {
                    for &node in nodes {
                        plan.choices.entry(node).and_modify(|choice| {
                            if choice.activations != Activations::Float {
                                choice.activations = *activations;
                            }
                        });
                    }
                }
                Raise::Weights(node, Weights::Float16) => {
                    plan.choices
                        .insert(*node, Choice::new(Activations::Float, Weights::Float16));
                }
                Raise::Weights(node, weights) => {
                    plan.choices.entry(*node).or_default().weights = *weights;
                }
            }
        }
        settle(graph, plan, target);
        for node in graph.walk(graph.body()) {
            let (old, new) = (
                before.get(&node).copied().unwrap_or_default(),
                plan.choice(node),
            );
            let raised = match (new.weights, new.activations) {
                _ if old == new => continue,
                (Weights::Float16, _) if old.weights != new.weights => "float16 weights",
                (Weights::Int8, _) if old.weights != new.weights => "int8 weights",
                (_, Activations::Int16) => "int16 activations",
                _ => "float activations",
            };
            plan.notices.push(Notice {
                message: format!(
                    "{} has {raised}, to keep the fidelity asked for",
                    graph.op(node)
                ),
                location: graph.location(node).clone(),
            });
        }
    }
}

/// What rounding a layer's weights costs the outputs, for each weight.
fn weight_noise(
    graph: &Graph,
    plan: &Plan,
    sensitivities: &Sensitivities,
    layer: &Layer,
) -> Result<f32> {
    let (Some(input), Some(output)) = (
        sensitivities.get(&layer.input),
        sensitivities.get(&layer.output),
    ) else {
        return Ok(0.0);
    };
    let filter = layer.filter.tensor();
    let scheme =
        scheme(graph, plan, layer).unwrap_or_else(|| layer.integer_scheme(plan.choice(layer.node)));
    let scales = scheme.scales(filter.shape(), &filter.values::<f32>()?);
    let step = |channel: usize| scales[channel * scales.len() / layer.channels()];
    let variances = input.variances();
    let variance = variances.iter().sum::<f32>() / variances.len() as f32;
    let each = output
        .weights
        .iter()
        .enumerate()
        .map(|(channel, weight)| weight * rounding_variance(step(channel)));
    Ok(variance * each.sum::<f32>() / layer.channels() as f32)
}
