//! How many samples each step runs: all of them for a small model, and a few for a large one.
//!
//! The counts follow from the model's arithmetic, never from a clock, so every run agrees.

use litesmith_engine::{Engine, Options};
use litesmith_ir::Model;

use crate::{Result, Sample};

/// What a step may spend.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Spending {
    /// The multiply-adds of its calls together, counting each once.
    work: f64,
    /// How many calls it gets whatever they cost.
    fewest: usize,
}

impl Spending {
    /// Weighing channels, which takes only averages.
    pub const CHANNELS: Self = Self::new(5e8, 4);
    /// Choosing ranges, which rare values decide.
    pub const RANGES: Self = Self::new(3e9, 16);
    /// Fitting weights.
    pub const WEIGHTS: Self = Self::new(1e10, 32);
    /// Comparing two drafts.
    pub const CHECK: Self = Self::new(2e9, 8);
    /// Making sure of a fidelity that was asked for.
    pub const PROMISE: Self = Self::new(5e10, 24);
    /// Stating the fidelity of the result.
    pub const STATEMENT: Self = Self::new(6e9, 8);

    /// The same, where little else is done.
    pub const QUICK_STATEMENT: Self = Self::new(1.5e9, 8);

    const fn new(work: f64, fewest: usize) -> Self {
        Self { work, fewest }
    }
}

/// What one call of a signature costs.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Budget {
    /// In multiply-adds.
    work: f64,
    /// The bytes of its largest tensor.
    largest: usize,
}

impl Budget {
    pub fn of(model: &Model, entry: usize, samples: &[Sample]) -> Result<Self> {
        let options = Options {
            budget: Some(u64::MAX),
            ..Options::default()
        };
        let (mut engine, mut largest) = (Engine::with_options(model, &options)?, 1);
        if let Some(inputs) = samples.iter().flat_map(|sample| &sample.calls).next() {
            engine.observe(entry, inputs, &mut |_, tensor| {
                largest = largest.max(4 * tensor.len())
            })?;
        }
        Ok(Self {
            work: (u64::MAX - engine.budget().unwrap_or(0)).max(1) as f64,
            largest,
        })
    }

    /// The first samples, with as many calls as a step can pay for.
    pub fn take(self, samples: &[Sample], Spending { work, fewest }: Spending) -> Vec<Sample> {
        /// Even the smallest call has a cost of its own.
        const MOST_CALLS: usize = 4096;
        first_calls(
            samples,
            ((work / self.work) as usize).clamp(fewest, MOST_CALLS),
        )
    }

    /// The same, for a step that holds a few tensors of every call at once.
    pub fn take_held(self, samples: &[Sample], spending: Spending) -> Vec<Sample> {
        const BYTES_OF_ONE_TENSOR: usize = 128 << 20;
        first_calls(
            &self.take(samples, spending),
            (BYTES_OF_ONE_TENSOR / self.largest).max(2),
        )
    }
}

fn first_calls(samples: &[Sample], mut count: usize) -> Vec<Sample> {
    let start = |sample: &Sample| {
        let calls = sample.calls[..sample.calls.len().min(count)].to_vec();
        count -= calls.len();
        (!calls.is_empty()).then_some(Sample { calls })
    };
    samples.iter().map_while(start).collect()
}

/// A few long runs of a model with state as many shorter ones, so that some can be set aside.
pub(crate) fn cut_runs(samples: Vec<Sample>) -> Vec<Sample> {
    const ENOUGH: usize = 8;
    /// A state takes some calls to fill.
    const FEWEST_CALLS: usize = 32;
    let pieces = ENOUGH.div_ceil(samples.len().max(1));
    let cut = |Sample { calls }: Sample| {
        let runs = calls.chunks(calls.len().div_ceil(pieces).max(FEWEST_CALLS));
        Vec::from_iter(runs.map(|calls| Sample {
            calls: calls.to_vec(),
        }))
    };
    samples.into_iter().flat_map(cut).collect()
}
