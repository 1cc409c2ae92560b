//! Runs a model as a target would that computes in float16, and keeps its numbers in range.
//!
//! The model is run in float32 to see how large each value and each running sum gets. What comes
//! near float16's limit is computed at a smaller scale, by powers of two, which changes no float32
//! answer. The result is then run with every number rounded to float16.

mod masks;
mod measure;
mod rescale;
mod simulate;
#[cfg(test)]
mod tests;

use litesmith_check::{Numbers, Trial, sqnr};
use litesmith_engine::{Error, Options};
use litesmith_ir::ops::{Add, Log, Maximum, Rsqrt, Sqrt};
use litesmith_ir::{Graph, Location, Model, Notice};
use litesmith_optimize::target::Target;
use litesmith_tensor::Tensor;

use self::measure::Peaks;
use self::simulate::Simulation;

/// The largest finite float16.
const LARGEST: f64 = 65504.0;

/// Answers this far above their noise, in decibels, have only been rounded.
const SOUND: f64 = 20.0;

/// Answers this far above their noise, in decibels, are the same in float32.
const UNCHANGED: f64 = 100.0;

/// What a simulation in float16 found.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Findings {
    /// Whether each output is finite wherever it is in float32.
    pub is_finite: bool,
    /// The operators that now compute at a smaller scale.
    pub rescaled: Vec<Location>,
    /// The operators whose overflow still spoils an output.
    pub overflows: Vec<Location>,
}

/// Checks a model on these calls, each for the entry at a position, and adds notices to it.
/// With `may_rescale` it mends what it can.
pub fn check(
    model: &mut Model,
    target: &Target,
    calls: Vec<(usize, Vec<Tensor>)>,
    options: &Options,
    may_rescale: bool,
) -> Result<Findings, Error> {
    let original = model.clone();
    let trial = Trial::record(&original, options.clone(), calls)?;
    let simulated = |model: &Model| {
        let peaks = Peaks::measure(model, &trial)?;
        Simulation::run(model, target, &trial, &peaks)
    };
    let (mut mended, mut rescaled) = (original.clone(), Vec::new());
    let mut notices = Vec::new();
    if may_rescale {
        notices.extend(mended.graphs_mut().flat_map(masks::shorten));
    }
    let peaks = Peaks::measure(&mended, &trial)?;
    for (entry, peaks) in mended
        .entries
        .iter_mut()
        .zip(&peaks)
        .filter(|_| may_rescale)
    {
        rescaled.extend(rescale::rescale(&mut entry.graph, target, peaks));
    }
    let simulation = if notices.is_empty() && rescaled.is_empty() {
        Simulation::run(&original, target, &trial, &peaks)?
    } else {
        let answers = trial
            .replay(&mended)
            .into_iter()
            .collect::<Result<Vec<_>, _>>()?;
        let after = simulated(&mended)?;
        let is_faithful = fidelity(&trial, &answers) >= UNCHANGED;
        let before = (after.fidelity < SOUND || !is_faithful).then(|| simulated(&original));
        match before.transpose()? {
            Some(before) if !is_faithful || before.fidelity >= after.fidelity => {
                (notices, rescaled) = Default::default();
                before
            }
            _ => {
                *model = mended;
                after
            }
        }
    };
    let message = "the numbers are scaled down to stay within float16";
    notices.extend(rescaled.iter().map(|location| notice(message, location)));
    notices.extend(model.graphs().flat_map(lost_epsilons));
    let overflows = simulation.harmful_overflows(&mut notices);
    model.notices.append(&mut notices);
    Ok(Findings {
        is_finite: simulation.is_finite,
        rescaled,
        overflows,
    })
}

fn notice(message: impl Into<String>, location: &Location) -> Notice {
    Notice {
        message: message.into(),
        location: location.clone(),
    }
}

/// The signal over the noise, in decibels, of the worst float output.
fn fidelity(trial: &Trial, answers: &[Vec<Numbers>]) -> f64 {
    let ratios = pairs(trial, answers).filter(|(expected, _)| !expected.are_exact());
    let ratio = |(expected, found): (&Numbers, &Numbers)| match expected.shape == found.shape {
        true => sqnr(
            expected
                .values
                .iter()
                .copied()
                .zip(found.values.iter().copied()),
        ),
        false => f64::NEG_INFINITY,
    };
    ratios.map(ratio).fold(f64::INFINITY, f64::min)
}

/// Each recorded output, with the one that stands for it in `answers`.
fn pairs<'a>(
    trial: &'a Trial,
    answers: &'a [Vec<Numbers>],
) -> impl Iterator<Item = (&'a Numbers, &'a Numbers)> {
    let calls = trial.calls.iter().zip(answers);
    calls.flat_map(|(call, found)| call.outputs.iter().zip(found))
}

/// The small constants that keep a root or a logarithm away from 0, and are 0 in float16. Samples
/// seldom have the blank rows on which that shows.
fn lost_epsilons(graph: &Graph) -> Vec<Notice> {
    let is_lost = |epsilon: &f64| *epsilon > 0.0 && half::f16::from_f64(*epsilon).to_f64() == 0.0;
    let lost = |node| {
        let op = graph.op(node);
        let guards = op.is::<Rsqrt>() || op.is::<Sqrt>() || op.is::<Log>();
        let guard = graph.producer(*graph.operands(node).first().filter(|_| guards)?)?;
        let is_floor = graph.op(guard).is::<Add>() || graph.op(guard).is::<Maximum>();
        let constants = graph
            .operands(guard)
            .iter()
            .filter_map(|&v| graph.uniform(v));
        let epsilon = constants.filter(|_| is_floor).find(is_lost)? as f32;
        let message =
            format!("an epsilon of {epsilon:e} is 0 in float16, so blank data may give NaN");
        Some(notice(message, graph.location(guard)))
    };
    graph
        .walk(graph.body())
        .into_iter()
        .filter_map(lost)
        .collect()
}
