//! Chooses the factors of one set of tensors, by the error that they are predicted to leave.

use litesmith_ir::{Graph, Value};
use litesmith_tensor::DType;
use rustc_hash::FxHashMap;

use crate::integer::Groups;
use crate::layer::{Kind, Layer};
use crate::tuning::channels::{Channels, Freedom, takes_factors};
use crate::tuning::clipping::{rounded_members, rounding_variance};
use crate::tuning::matrix::Matrix;
use crate::tuning::scheme;
use crate::tuning::sensitivity::Sensitivities;
use crate::{Plan, Range, Result};

/// No channel is stretched further: one so quiet in the samples may be loud on other inputs.
const MOST_STRETCH: f32 = 64.0;

/// A channel is stretched by at most this power of its room, and by half that with few samples.
const BOLDEST: f32 = 0.8;
const FEW_SAMPLES: f32 = 4.0;

/// The share of the weights' error that is expected to be left after compensated rounding.
const UNCOMPENSATED: f32 = 0.5;

#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub graph: &'a Graph,
    pub plan: &'a Plan,
    pub channels: &'a Channels,
    pub sensitivities: &'a Sensitivities,
}

/// A set of int8 tensors with one scale.
struct Shared {
    /// The factor and the range of each channel of each member that is scaled.
    ranges: Vec<(usize, Range)>,
    /// What the other members hold.
    rest: Range,
    /// The factor and the weight of each channel that is rounded.
    weights: Vec<(usize, f32)>,
}

/// A layer that mixes the channels, and whose weights are rounded.
struct Reader {
    factors: Vec<usize>,
    variances: Vec<f32>,
    /// The largest weight between each output and input channel.
    largest: Matrix,
    /// For each output channel, what a largest weight of 1 and an input of variance 1 cost.
    costs: Vec<f32>,
}

/// Tensors that share factors, and all that those factors affect.
pub(super) struct Component {
    /// Each factor that is not 1, and its bounds.
    free: Vec<(usize, Range)>,
    shared: Vec<Shared>,
    readers: Vec<Reader>,
}

impl Component {
    pub fn new(
        context: Context,
        tensors: &[Value],
        groups: &Groups,
        layers: &[Layer],
    ) -> Result<Self> {
        let Context {
            graph,
            plan,
            channels,
            sensitivities,
        } = context;
        let ranges = |tensor: Value| {
            let ranges = plan
                .spreads
                .get(&tensor)
                .map_or(&[][..], |spread| &spread.channels);
            channels
                .factors(tensor)
                .iter()
                .copied()
                .zip(ranges.iter().copied())
        };
        let mut positions: Vec<_> = tensors
            .iter()
            .filter_map(|&tensor| groups.position(tensor, DType::I8))
            .collect();
        positions.sort_unstable();
        positions.dedup();
        let share = |position: &usize| {
            let group = &groups.all[*position];
            let (scaled, others): (Vec<_>, Vec<_>) = group
                .members
                .iter()
                .partition(|&member| tensors.contains(member));
            let weights = rounded_members(graph, plan, group)
                .into_iter()
                .filter_map(|member| {
                    Some(
                        channels
                            .factors(member)
                            .iter()
                            .copied()
                            .zip(sensitivities.get(&member)?.weights.iter().copied()),
                    )
                });
            let rest = others
                .into_iter()
                .filter_map(|member| plan.range(graph, member));
            Shared {
                ranges: scaled.into_iter().flat_map(ranges).collect(),
                rest: rest
                    .chain(group.fixed.map(|grid| grid.range()))
                    .fold(Range::EMPTY, Range::union),
                weights: weights.flatten().collect(),
            }
        };
        let shared: Vec<_> = positions.iter().map(share).collect();

        let mut free = FxHashMap::<usize, Range>::default();
        for (factor, range) in tensors.iter().flat_map(|&tensor| ranges(tensor)) {
            let bounds = match channels.freedom(factor) {
                Freedom::Full => Range::new(MOST_STRETCH.recip(), MOST_STRETCH),
                // Clipping at 6 over the factor is what the int8 levels would do anyway.
                Freedom::Capped if !shared.is_empty() => {
                    Range::new(1.0, (6.0 / range.magnitude()).clamp(1.0, MOST_STRETCH))
                }
                Freedom::Capped | Freedom::None => continue,
            };
            let known = free.entry(factor).or_insert(bounds);
            known.max = known.max.min(bounds.max);
        }
        let mut free = Vec::from_iter(free);
        free.sort_unstable_by_key(|&(factor, _)| factor);
        let reads = |layer: &&Layer| {
            !free.is_empty()
                && layer.kind != Kind::Depthwise
                && tensors.contains(&layer.input)
                && takes_factors(graph, layer)
        };
        let readers = layers
            .iter()
            .filter(reads)
            .map(|layer| Reader::new(context, layer));
        let readers = readers.collect::<Result<Option<Vec<_>>>>()?;
        let is_measured = tensors
            .iter()
            .all(|tensor| sensitivities.contains_key(tensor));
        if readers.is_none() || !is_measured {
            free.clear();
        }
        Ok(Self {
            free,
            shared,
            readers: readers.unwrap_or_default(),
        })
    }

    /// Sets the factors to the best of a family: a power of how much room each channel has, times
    /// a power of how large its weights are beside its values.
    pub fn choose(&self, factors: &mut [f32], samples: usize) {
        if self.free.is_empty() {
            return;
        }
        let (room, balance) = (self.room(factors), self.balance(factors.len()));
        // The fewer the samples, the further other inputs will pass each channel's range.
        let boldest = BOLDEST * samples as f32 / (samples as f32 + FEW_SAMPLES);
        let set = |factors: &mut [f32], (filling, balancing): (f32, f32)| {
            for &(factor, bounds) in &self.free {
                let wanted = room[factor].powf(filling * boldest) * balance[factor].powf(balancing);
                factors[factor] = wanted.clamp(bounds.min, bounds.max);
            }
        };
        let (mut best, mut least) = ((0.0, 0.0), 0.95 * self.cost(factors));
        let fillings = if self.shared.is_empty() {
            &[0.0][..]
        } else {
            &[0.0, 0.33, 0.67, 1.0]
        };
        let balancings = if self.readers.is_empty() {
            &[0.0][..]
        } else {
            &[0.0, 0.25, 0.5]
        };
        for powers in fillings
            .iter()
            .flat_map(|&one| balancings.iter().map(move |&other| (one, other)))
        {
            set(factors, powers);
            let cost = self.cost(factors);
            if cost < least {
                (best, least) = (powers, cost);
            }
        }
        set(factors, best);
    }

    /// By how much each channel can grow before it widens a range. A silent one stays as it is.
    fn room(&self, factors: &[f32]) -> Vec<f32> {
        let mut fill = vec![0.0_f32; factors.len()];
        for shared in &self.shared {
            let whole = shared.range(factors);
            for &(factor, Range { min, max }) in &shared.ranges {
                let share =
                    |end: f32, whole: f32| if end * whole > 0.0 { end / whole } else { 0.0 };
                fill[factor] = fill[factor]
                    .max(share(min, whole.min))
                    .max(share(max, whole.max));
            }
        }
        fill.into_iter()
            .map(|fill| {
                if fill > 0.0 {
                    fill.recip().min(MOST_STRETCH)
                } else {
                    1.0
                }
            })
            .collect()
    }

    /// How large each channel's weights are beside its deviation, relative to the typical channel.
    fn balance(&self, bound: usize) -> Vec<f32> {
        let (mut weights, mut variances) = (vec![0.0_f32; bound], vec![0.0_f32; bound]);
        for reader in &self.readers {
            for (output, cost) in reader.costs.iter().enumerate() {
                let row = reader.factors.iter().zip(reader.largest.row(output));
                row.for_each(|(&factor, weight)| weights[factor] += cost * weight * weight);
            }
            reader
                .factors
                .iter()
                .zip(&reader.variances)
                .for_each(|(&factor, variance)| variances[factor] += variance);
        }
        let ratios: Vec<_> = weights
            .iter()
            .zip(variances)
            .map(|(weight, variance)| (weight / variance).sqrt())
            .collect();
        let mut usable: Vec<_> = ratios
            .iter()
            .copied()
            .filter(|ratio| ratio.is_normal())
            .collect();
        usable.sort_unstable_by(f32::total_cmp);
        let typical = usable.get(usable.len() / 2).copied().unwrap_or(1.0);
        let relative = |ratio: f32| {
            if ratio.is_normal() {
                (ratio / typical).clamp(MOST_STRETCH.recip(), MOST_STRETCH)
            } else {
                1.0
            }
        };
        ratios.into_iter().map(relative).collect()
    }

    /// The predicted error of the outputs from rounding these tensors and their readers' weights.
    fn cost(&self, factors: &[f32]) -> f32 {
        let of_activations = self.shared.iter().map(|shared| {
            let weight: f32 = shared
                .weights
                .iter()
                .map(|&(factor, weight)| weight / factors[factor].powi(2))
                .sum();
            weight * rounding_variance(shared.range(factors).span() / 255.0)
        });
        let of_weights = self.readers.iter().map(|reader| {
            let own: Vec<_> = reader
                .factors
                .iter()
                .map(|&factor| factors[factor])
                .collect();
            let variance: f32 = own
                .iter()
                .zip(&reader.variances)
                .map(|(factor, variance)| variance * factor * factor)
                .sum();
            let largest = |output| {
                (reader.largest.row(output).iter().zip(&own))
                    .map(|(weight, factor)| weight / factor)
                    .fold(0.0, f32::max)
            };
            variance
                * reader
                    .costs
                    .iter()
                    .enumerate()
                    .map(|(output, cost)| cost * largest(output).powi(2))
                    .sum::<f32>()
        });
        of_activations.chain(of_weights).sum()
    }
}

impl Shared {
    fn range(&self, factors: &[f32]) -> Range {
        let ranges = self
            .ranges
            .iter()
            .map(|&(factor, range)| range.times(factors[factor]));
        ranges.fold(self.rest, Range::union).with_zero()
    }
}

impl Reader {
    /// `None` if its effect on the outputs is unknown.
    fn new(context: Context, layer: &Layer) -> Result<Option<Self>> {
        let Some((input, output)) = context
            .sensitivities
            .get(&layer.input)
            .zip(context.sensitivities.get(&layer.output))
        else {
            return Ok(None);
        };
        let factors = context.channels.factors(layer.input).to_vec();
        let (filter, mut largest) = (
            layer.filter.tensor(),
            Matrix::zeros(layer.channels(), factors.len()),
        );
        for (output, taps) in filter.values::<f32>()?.chunks(layer.depth()).enumerate() {
            for weights in taps.chunks(factors.len()) {
                let pairs = largest.row_mut(output).iter_mut().zip(weights);
                pairs.for_each(|(largest, weight)| *largest = largest.max(weight.abs()));
            }
        }
        let step =
            scheme(context.graph, context.plan, layer).map_or(0.0, |scheme| scheme.top().recip());
        let each = UNCOMPENSATED * rounding_variance(step) * (layer.depth() / factors.len()) as f32;
        let costs = output.weights.iter().map(|weight| weight * each).collect();
        Ok(Some(Self {
            factors,
            variances: input.variances(),
            largest,
            costs,
        }))
    }
}
