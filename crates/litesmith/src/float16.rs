//! Checks a model in simulated float16, for a target that computes in it.

use litesmith_deploy::float16;
use litesmith_ir::{Location, Model, Notice};
use litesmith_optimize::target::Target;
use litesmith_quantize::{Observed, Range};
use litesmith_tensor::{Tensor, limits};
use serde::Serialize;

use crate::{Options, Result};

/// More of the user's samples than this seldom show a larger number.
const MOST_SAMPLES: usize = 16;

/// What running a model in simulated float16 has shown.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Float16Check {
    /// How many calls were simulated.
    pub calls: usize,
    /// Whether every output stayed finite.
    pub finite: bool,
    /// The places in the source that now compute at a smaller scale.
    pub rescaled: Vec<String>,
    /// The places in the source whose overflow still spoils an output.
    pub overflows: Vec<String>,
}

/// Checks the float model on the samples of `observed`, or else on inputs that are made up, and
/// mends what it can. Gives nothing, and leaves a notice, if the model cannot be run.
pub(crate) fn check(
    model: &mut Model,
    target: &Target,
    observed: &[Observed],
    options: &Options,
) -> Result<Option<Float16Check>> {
    let engine = litesmith_engine::Options {
        budget: Some(MOST_SAMPLES as u64 * limits::CHECKED_WORK),
        ..options.engine_options()?
    };
    // Ranges that were observed for quantizing would not be those of rescaled values.
    let may_rescale = !options.needs_ranges(model);
    let mut attempt = || -> Result<_, String> {
        let mut calls = Vec::new();
        for entry in 0..model.entries.len() {
            let samples = observed.get(entry).map_or(&[][..], |seen| &seen.samples);
            let given = samples
                .iter()
                .take(MOST_SAMPLES)
                .flat_map(|sample| &sample.calls);
            calls.extend(given.map(|inputs| (entry, inputs.clone())));
            if samples.is_empty() {
                calls.push((entry, made_up(model, entry, options, &engine)?));
            }
        }
        let count = calls.len();
        let found = float16::check(model, target, calls, &engine, may_rescale);
        let found = found.map_err(|error| error.to_string())?;
        let names = |places: Vec<Location>| places.iter().map(|at| at.name().to_owned()).collect();
        Ok(Float16Check {
            calls: count,
            finite: found.is_finite,
            rescaled: names(found.rescaled),
            overflows: names(found.overflows),
        })
    };
    let outcome = attempt();
    model
        .notices
        .extend(outcome.as_ref().err().map(|reason| Notice {
            message: format!("the model is not checked in float16, since {reason}"),
            location: Location::default(),
        }));
    Ok(outcome.ok())
}

/// Valid inputs, of which those with a known range are spread over it.
fn made_up(
    model: &Model,
    entry: usize,
    options: &Options,
    engine: &litesmith_engine::Options,
) -> Result<Vec<Tensor>, String> {
    let mut inputs =
        litesmith_check::sample(model, entry, engine).map_err(|gap| gap.to_string())?;
    for (name, input) in model.entries[entry].inputs.iter().zip(&mut inputs) {
        let mut ranges = options.quantization.input_ranges.iter();
        if let Some(&(_, Range { min, max })) = ranges.rfind(|(known, _)| known == name)
            && let Ok(numbers) = input.values::<f32>()
        {
            // The logistic function takes normal numbers to nearly uniform ones.
            let spread = numbers
                .iter()
                .map(|x| min + (max - min) / (1.0 + (-1.7 * x).exp()));
            *input =
                Tensor::new(input.shape(), spread.collect()).map_err(|error| error.to_string())?;
        }
    }
    Ok(inputs)
}
