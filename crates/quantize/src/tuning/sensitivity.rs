//! What rounding and clipping each tensor would cost the outputs, to first order.
//!
//! Each call takes the gradient `g` of a random signed sum of the outputs. An error `e` in a tensor
//! then costs `(g · e)²`, which on average is the energy of the error that it causes in the outputs.

use litesmith_ir::ops::Softmax;
use litesmith_ir::{Graph, Value};
use litesmith_tensor::DType;
use rustc_hash::FxHashMap;

use super::backward::{Backward, Tape, sources};
use super::matrix::add_multiple;
use super::noise::Noise;
use crate::draft::Draft;
use crate::integer::float_results;
use crate::joins::Tail;
use crate::runner::Runner;
use crate::{Plan, Range, Result, Sample};

/// The places at which each end of a range may be clipped are this many even steps from 0.
pub(super) const CUTS: usize = 32;

/// No range is clipped at fewer steps.
pub(super) const FIRST_CUT: usize = 3;

/// Other inputs will reach further than the samples did, so values count as this much larger, and a
/// range may grow to hold them.
const REACH: f32 = LAST_CUT as f32 / CUTS as f32;
pub(super) const LAST_CUT: usize = CUTS + 3;

/// What is known of one tensor, as sums over calls.
#[derive(Debug, Clone, Default)]
pub(super) struct Sensitivity {
    /// For each position along the last axis, the cost of independent errors of variance 1. Zeros,
    /// which are never rounded, do not count.
    pub weights: Vec<f32>,
    /// The same for the elements and their squares.
    moments: [Vec<f32>; 2],
    pixels: f32,
    /// For the lower end and the upper, the cost of clipping at each cut of the group's range.
    pub clipping: [Vec<f32>; 2],
}

impl Sensitivity {
    fn of(values: &[f32], gradient: &[f32], channels: usize, range: Option<Range>) -> Self {
        let [mut weights, mut sums, mut squares] = [(); 3].map(|()| vec![0.0; channels]);
        for (values, slopes) in values.chunks(channels).zip(gradient.chunks(channels)) {
            let slots = weights.iter_mut().zip(&mut sums).zip(&mut squares);
            for (((weight, sum), square), (&x, slope)) in slots.zip(values.iter().zip(slopes)) {
                *weight += if x == 0.0 { 0.0 } else { slope * slope };
                *sum += x;
                *square += x * x;
            }
        }
        let pixels = (values.len() / channels) as f32;
        let typical = weights.iter().sum::<f32>() / values.len() as f32;
        let ends = range.map_or([0.0; 2], |range| [range.min.min(0.0), range.max.max(0.0)]);
        let clipping = ends.map(|end| clipping(values, gradient, typical, end));
        Self {
            weights,
            moments: [sums, squares],
            pixels,
            clipping,
        }
    }

    fn add(&mut self, other: Self) {
        if self.pixels == 0.0 {
            *self = other;
            return;
        }
        self.pixels += other.pixels;
        let sums = self
            .moments
            .iter_mut()
            .chain(&mut self.clipping)
            .chain([&mut self.weights]);
        let terms = other
            .moments
            .iter()
            .chain(&other.clipping)
            .chain([&other.weights]);
        sums.zip(terms)
            .for_each(|(sums, terms)| add_multiple(sums, 1.0, terms));
    }

    /// The cost of independent errors of variance 1 in all its elements.
    pub fn weight(&self) -> f32 {
        self.weights.iter().sum()
    }

    /// The variance at each position along the last axis.
    pub fn variances(&self) -> Vec<f32> {
        let variance = |(sum, square): (&f32, &f32)| {
            (square / self.pixels - (sum / self.pixels).powi(2)).max(0.0)
        };
        self.moments[0]
            .iter()
            .zip(&self.moments[1])
            .map(variance)
            .collect()
    }
}

/// The cost of clipping at each cut between 0 and `end`. `typical` is the mean squared gradient.
fn clipping(values: &[f32], gradient: &[f32], typical: f32, end: f32) -> Vec<f32> {
    // A gradient of 0, as in a saturated gate, holds only for small errors. So a share of each error
    // counts wherever it is.
    const BLIND_SHARE: f32 = 0.3;
    if end == 0.0 {
        return Vec::new();
    }
    let (step, mut beyond) = (end / CUTS as f32, [[0.0_f32; 5]; LAST_CUT + 1]);
    let per_step = 1.0 / step;
    for (x, slope) in values.iter().zip(gradient) {
        let steps = x * per_step;
        if steps > FIRST_CUT as f32 / REACH {
            // What lies at the very end has saturated, and goes no further.
            let steps = if steps > CUTS as f32 - 1e-3 {
                CUTS as f32
            } else {
                steps * REACH
            };
            let terms = [*slope, slope * steps, 1.0, steps, steps * steps];
            add_multiple(&mut beyond[(steps as usize).min(LAST_CUT)], 1.0, &terms);
        }
    }
    let (mut costs, mut sums) = (vec![0.0; LAST_CUT + 1], [0.0; 5]);
    for cut in (FIRST_CUT..=LAST_CUT).rev() {
        add_multiple(&mut sums, 1.0, &beyond[cut]);
        let ([slopes, moments, count, first, second], at) = (sums, cut as f32);
        let squares = (second - 2.0 * at * first + at * at * count).max(0.0);
        costs[cut] =
            step * step * ((moments - at * slopes).powi(2) + BLIND_SHARE * typical * squares);
    }
    costs
}

/// The sensitivity of each tensor of an entry's body that leads to an output.
pub(super) type Sensitivities = FxHashMap<Value, Sensitivity>;

/// Runs the float model forwards and backwards. `clipped` has the range of each tensor to clip.
pub(super) fn measure(
    draft: &Draft,
    samples: &[Sample],
    clipped: &FxHashMap<Value, Range>,
    runner: Runner,
) -> Result<Sensitivities> {
    let (graph, plan) = (
        &draft.model.entries[runner.entry].graph,
        &draft.plans[runner.entry],
    );
    let operands = graph
        .nodes(graph.body())
        .flat_map(|node| graph.operands(node));
    let constants: Tape = operands
        .filter_map(|&value| Some((value, graph.constant(value)?.tensor())))
        .collect();
    let ends = ends(graph);
    let calls = runner.each_call_with(
        &draft.model,
        samples,
        || Backward::new(graph),
        |engine, backward, number, inputs| {
            let (mut tape, mut noise) = (constants.clone(), Noise::new(number));
            engine.observe(runner.entry, inputs, &mut |value, tensor| {
                drop(tape.insert(value, tensor.clone()))
            })?;
            let seeds = ends
                .iter()
                .filter_map(|&end| Some((end, seed(graph, plan, &tape, end, &mut noise)?)))
                .collect();
            let mut found = Vec::new();
            backward.run(&tape, seeds, &mut noise, |value, values, gradient| {
                let channels = graph
                    .shape(value)
                    .last()
                    .and_then(|size| size.size())
                    .unwrap_or(1);
                if !values.is_empty() {
                    found.push((
                        value,
                        Sensitivity::of(values, gradient, channels, clipped.get(&value).copied()),
                    ));
                }
            })?;
            Ok(found)
        },
    )?;
    let mut all = Sensitivities::default();
    for (value, sensitivity) in calls.into_iter().flatten() {
        all.entry(value).or_default().add(sensitivity);
    }
    all.retain(|_, sensitivity| sensitivity.weight().is_finite());
    Ok(all)
}

/// The floats whose errors count: the parts of outputs, and what becomes state or whole numbers.
fn ends(graph: &Graph) -> Vec<Value> {
    let mut ends: Vec<_> = graph
        .outputs()
        .iter()
        .flat_map(|&output| Tail::of(graph, output).parts)
        .collect();
    for node in graph.nodes(graph.body()) {
        if float_results(graph, node).next().is_none()
            && !graph.op(node).is::<litesmith_ir::ops::ShapeOf>()
        {
            ends.extend(sources(graph, node));
        }
    }
    ends.retain(|&end| graph.dtype(end) == DType::F32 && graph.home(end).is_some());
    ends
}

/// Random signs, so sized that each end counts by its relative error.
fn seed(
    graph: &Graph,
    plan: &Plan,
    tape: &Tape,
    end: Value,
    noise: &mut Noise,
) -> Option<Vec<f32>> {
    let values = tape.get(&end)?.values::<f32>().ok()?;
    let count = values.len() as f32;
    // A call with almost no signal must not count for more than the others.
    let least = (plan.range(graph, end)?.magnitude() / 32.0).powi(2) * count;
    let size = (values.iter().map(|x| x * x).sum::<f32>() + least)
        .sqrt()
        .recip();
    let mut signs = noise.signs(values.len(), Some(size).filter(|size| size.is_finite())?);
    // Only the few calls in doubt move probabilities. This weighs them as cross-entropy does, so
    // that the others have a say too.
    if graph
        .producer(end)
        .is_some_and(|node| graph.op(node).is::<Softmax>())
    {
        signs
            .iter_mut()
            .zip(values.iter())
            .for_each(|(sign, p)| *sign /= (p + 1e-6).sqrt());
    }
    Some(signs)
}
