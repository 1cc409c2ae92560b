//! Makes a quantized model more faithful, by methods that are each checked on samples set aside.

mod backward;
mod budget;
mod channels;
mod clipping;
mod equalize;
mod fit;
mod matrix;
mod noise;
mod patches;
mod raise;
mod sensitivity;
mod step;
mod streams;
mod taps;
mod triangular;

use std::sync::Arc;

use litesmith_ir::trace::stage;
use litesmith_ir::{Graph, Model, Value};
use litesmith_tensor::{DType, Fingerprint};
use rustc_hash::FxHashMap;

pub(crate) use budget::{Budget, Spending, cut_runs};
use equalize::equalize;
use raise::Ladder;
use sensitivity::Sensitivities;

use crate::draft::Draft;
use crate::fidelity::{Errors, Reference};
use crate::layer::Layer;
use crate::runner::Runner;
use crate::{Effort, Error, Plan, Range, Result, Sample, Scheme, weights};

/// With fewer samples, none can be spared to check on.
const FEWEST_SAMPLES: usize = 4;

/// A gain in decibels that the choice of samples does not explain.
const CLEAR_GAIN: f64 = 1.0;

/// The integers that a layer's weights become, if any.
fn scheme(graph: &Graph, plan: &Plan, layer: &Layer) -> Option<Scheme> {
    let choice = plan.choice(layer.node);
    match choice.activations.integers() {
        Some(_) => Some(layer.integer_scheme(choice)),
        None => weights::scheme(graph, layer.node, choice).map(|(_, scheme)| scheme),
    }
}

/// How often each float constant is used in a whole model.
struct Sharing(FxHashMap<Fingerprint, usize>);

impl Sharing {
    fn of(model: &Model) -> Self {
        let mut counts = FxHashMap::default();
        for graph in model.graphs() {
            let operands = graph
                .walk(graph.body())
                .into_iter()
                .flat_map(|node| graph.operands(node));
            for constant in operands.filter_map(|&value| graph.constant(value)) {
                *counts.entry(constant.fingerprint()).or_default() += 1;
            }
        }
        Self(counts)
    }

    /// Whether changing a layer's weights would store them twice.
    fn is_shared(&self, layer: &Layer) -> bool {
        self.0
            .get(&layer.filter.fingerprint())
            .is_some_and(|&count| count > 1)
    }
}

/// A draft that has been tried on the samples set aside.
pub(crate) struct Trial {
    pub draft: Draft,
    pub errors: Errors,
}

/// Tunes one signature.
pub(crate) struct Tuner<'a> {
    runner: Runner<'a>,
    effort: Effort,
    budget: Budget,
    sharing: Sharing,
    /// The samples to learn from.
    samples: Vec<Sample>,
    /// The float model's answers to the others.
    reference: Reference<'a>,
}

impl<'a> Tuner<'a> {
    /// Whether tuning could change anything.
    pub fn applies(draft: &Draft, entry: usize, samples: &[Sample]) -> bool {
        let (graph, plan) = (&draft.model.entries[entry].graph, &draft.plans[entry]);
        let rounds = |node| {
            plan.integers(node).is_some()
                || Layer::of(graph, node).is_some_and(|layer| scheme(graph, plan, &layer).is_some())
        };
        samples.len() >= FEWEST_SAMPLES && graph.walk(graph.body()).into_iter().any(rounds)
    }

    /// Sets aside a quarter of the samples, or as many of those as `spending` pays for.
    pub fn new(
        float: &Model,
        mut samples: Vec<Sample>,
        spending: Spending,
        budget: Budget,
        effort: Effort,
        runner: Runner<'a>,
    ) -> Result<Self> {
        let aside = budget.take(&samples[..samples.len().div_ceil(4)], spending);
        if aside.len() < samples.len() {
            samples.drain(..aside.len());
        }
        let reference = Reference::new(float, aside, runner)?;
        Ok(Self {
            runner,
            effort,
            budget,
            sharing: Sharing::of(float),
            samples,
            reference,
        })
    }

    /// The float model's answers to the samples set aside.
    pub fn into_reference(self) -> Reference<'a> {
        self.reference
    }

    /// The best of the plain draft and its tuned forms.
    pub fn improve(&self, plain: &Draft) -> Result<Trial> {
        let mut best = self.try_out(plain.clone())?;
        if self.effort == Effort::Fast || self.samples.len() < FEWEST_SAMPLES - 1 {
            return Ok(best);
        }
        for sets_ranges in [true, false] {
            // Rounding can lead an index or a size astray, and then the plain draft stands.
            let tuned = match self
                .tune(plain.clone(), sets_ranges)
                .and_then(|draft| self.try_out(draft))
            {
                Err(Error::Run(_)) => continue,
                other => other?,
            };
            let gain = tuned.errors.gain_over(&best.errors);
            if gain > 0.0 {
                best = tuned;
            }
            if gain > CLEAR_GAIN {
                break;
            }
        }
        Ok(best)
    }

    /// The lowest precision at which every output keeps `decibels`, or else the highest there is.
    pub fn reach(&self, plain: &Draft, decibels: f64) -> Result<Trial> {
        // The search stops where the samples happen to pass, so other inputs would fall short.
        const HEADROOM: f64 = 0.5;
        let (first, decibels) = (self.improve(plain)?, decibels + HEADROOM);
        if first.errors.worst() >= decibels {
            return Ok(first);
        }
        let (entry, target) = (self.runner.entry, self.runner.target);
        let sensitivities = self.measure(&first.draft, &FxHashMap::default(), Spending::RANGES)?;
        let ladder = Ladder::of(
            &first.draft.model.entries[entry].graph,
            &first.draft.plans[entry],
            &sensitivities,
            target,
        )?;
        let (mut failed, mut enough, mut best) = (0, ladder.len() + 1, first);
        while failed + 1 < enough {
            let (count, mut draft) = (failed.midpoint(enough), plain.clone());
            ladder.climb(
                count,
                &plain.model.entries[entry].graph,
                &mut draft.plans[entry],
                target,
            );
            let trial = self.improve(&draft)?;
            let reached = trial.errors.worst();
            *(if reached >= decibels {
                &mut enough
            } else {
                &mut failed
            }) = count;
            if reached >= decibels.min(best.errors.worst()) {
                best = trial;
            }
        }
        Ok(best)
    }

    /// Equalizes channels, and then chooses the int8 ranges.
    fn set_ranges(&self, draft: &mut Draft) -> Result<()> {
        let sensitivities = self.measure(draft, &FxHashMap::default(), Spending::CHANNELS)?;
        let (graph, plan) = draft.entry_mut(self.runner.entry);
        let samples = self.samples.len();
        stage("equalize", || {
            equalize(graph, plan, &sensitivities, &self.sharing, samples)
        })?;
        clipping::drop_flat_ends(graph, plan);
        let candidates = clipping::candidates(graph, plan, &self.samples);
        if !candidates.is_empty() {
            let sensitivities = self.measure(draft, &candidates, Spending::RANGES)?;
            let (graph, plan) = draft.entry_mut(self.runner.entry);
            clipping::clip(graph, plan, &sensitivities);
        }
        Ok(())
    }

    fn tune(&self, mut draft: Draft, sets_ranges: bool) -> Result<Draft> {
        let entry = self.runner.entry;
        if sets_ranges {
            self.set_ranges(&mut draft)?;
        }
        let (graph, plan) = draft.entry_mut(entry);
        clipping::leave_room(graph, plan);
        let samples = self.budget.take_held(&self.samples, Spending::WEIGHTS);
        stage("compensate", || {
            streams::compensate(&mut draft, &samples, &self.sharing, self.runner)
        })?;
        share_rounding(&mut draft, entry);
        Ok(draft)
    }

    fn measure(
        &self,
        draft: &Draft,
        clipped: &FxHashMap<Value, Range>,
        spending: Spending,
    ) -> Result<Sensitivities> {
        let samples = self.budget.take(&self.samples, spending);
        self.runner.watcher.report("weighing errors", 0, None)?;
        stage("gradients", || {
            sensitivity::measure(draft, &samples, clipped, self.runner)
        })
    }

    fn try_out(&self, draft: Draft) -> Result<Trial> {
        let errors = stage("try", || self.reference.compare(&draft.build()?))?;
        Ok(Trial { draft, errors })
    }
}

/// Gives the other signatures the same integers for the same weights, so they are stored once.
fn share_rounding(draft: &mut Draft, source: usize) {
    let graph = &draft.model.entries[source].graph;
    let decided = draft.plans[source].rounded.iter();
    let decided: FxHashMap<_, _> = decided
        .filter_map(|(&value, rounded)| {
            Some((graph.constant(value)?.fingerprint(), Arc::clone(rounded)))
        })
        .collect();
    for (entry, plan) in draft.model.entries.iter().zip(&mut draft.plans) {
        let graph = &entry.graph;
        for &value in graph
            .walk(graph.body())
            .into_iter()
            .flat_map(|node| graph.operands(node))
        {
            let floats = graph
                .constant(value)
                .filter(|constant| constant.dtype() == DType::F32);
            if let Some(rounded) = floats.and_then(|constant| decided.get(&constant.fingerprint()))
            {
                plan.rounded
                    .entry(value)
                    .or_insert_with(|| Arc::clone(rounded));
            }
        }
    }
}
