//! The quantizer's steps, in order.

use std::num::NonZeroUsize;
use std::thread;

use litesmith_ir::trace::stage;
use litesmith_ir::{Entry, Location, Model, Notice};
use litesmith_optimize::target::Target;
use litesmith_tensor::DType;

use crate::draft::Draft;
use crate::fidelity::Reference;
use crate::runner::Runner;
use crate::tuning::{Budget, Spending, Tuner, cut_runs};
use crate::{
    Effort, Error, Observed, Plan, Report, Request, Result, Sample, aware, integer, sparse,
};

/// Noise of a third of the signal changes many answers.
const POOR_DB: f64 = 10.0;

/// A model before and after quantizing.
#[derive(Debug, Clone)]
pub struct Quantized {
    /// The float model that the result is measured against. It answers as the one given does.
    pub float: Model,
    /// The result, which has yet to be legalized.
    pub quantized: Model,
    /// How the two compare.
    pub report: Report,
}

/// Quantizes a prepared model, given what calibration has seen of each of its entries.
pub fn quantize(
    float: Model,
    observed: Vec<Observed>,
    request: &Request,
    target: &Target,
) -> Result<Quantized> {
    let (spreads, samples): (Vec<_>, Vec<_>) = observed
        .into_iter()
        .map(|seen| (seen.spreads, seen.samples))
        .unzip();
    check_input_ranges(&float, request)?;
    if request.min_sqnr.is_some() {
        check_measurable(&float, &samples)?;
    }
    let mut draft = Draft {
        model: float.clone(),
        plans: Vec::new(),
    };
    for (entry, spreads) in draft.model.entries.iter_mut().zip(spreads) {
        let mut plan = Plan::new(&entry.graph, request.recipe.as_ref(), spreads);
        stage("plan", || prepare(entry, &mut plan, request, target))?;
        draft.plans.push(plan);
    }
    check_ranges(&draft.plans)?;

    let cores = || thread::available_parallelism().ok();
    let threads = NonZeroUsize::new(request.threads)
        .or_else(cores)
        .map_or(1, NonZeroUsize::get);
    let mut measures = Vec::new();
    for (entry, samples) in samples.iter().enumerate() {
        if samples.is_empty() {
            continue;
        }
        let watcher = &request.watcher;
        let runner = Runner {
            entry,
            threads,
            target,
            watcher,
        };
        measures.push(stage("tune", || {
            tune(&mut draft, &float, samples, request, runner)
        })?);
    }

    let mut quantized = stage("rewrite", || draft.build())?;
    let mut report = Report::default();
    for reference in measures.iter().filter(|reference| reference.has_floats) {
        let errors = stage("measure", || reference.compare(&quantized))?;
        report.fidelity.extend(errors.fidelity());
        if errors.worst() < POOR_DB && request.min_sqnr.is_none() {
            quantized.notices.push(Notice {
 message: format!("an output keeps less than {POOR_DB} dB; --min-sqnr raises the precision where it is lost"),
 location: Location::default(),
});
        }
        if let Some(wanted) = request.min_sqnr.filter(|&wanted| errors.worst() < wanted) {
            return Err(Error::Unreached {
                wanted,
                reached: errors.worst(),
                fidelity: errors.fidelity(),
            });
        }
    }
    if request.sparse {
        stage("sparse", || sparse::store(&mut quantized))?;
    }
    Ok(Quantized {
        float,
        quantized,
        report,
    })
}

/// Adds to a plan all that is given, and settles which operators compute in integers.
fn prepare(entry: &mut Entry, plan: &mut Plan, request: &Request, target: &Target) -> Result<()> {
    (plan.input_type, plan.output_type) = (request.input_type, request.output_type);
    plan.effort = request.effort;
    plan.needs_float_weights = !crate::weights::are_taken_by(target);
    for (name, range) in &request.input_ranges {
        let position = entry.inputs.iter().position(|input| input == name);
        plan.given
            .extend(position.map(|position| (entry.graph.inputs()[position], *range)));
    }
    aware::adopt(entry, plan, request)?;
    let graph = &mut entry.graph;
    plan.has_data |= !plan.spreads.is_empty() || !plan.grids.is_empty();
    integer::adopt_boundaries(graph, plan)?;
    integer::respell(graph, plan, target)?;
    integer::limit_masks(graph, plan);
    integer::settle(graph, plan, target);
    Ok(())
}

/// Improves one entry's plan. Returns the answers against which its fidelity is to be stated.
fn tune<'a>(
    draft: &mut Draft,
    float: &Model,
    samples: &[Sample],
    request: &Request,
    runner: Runner<'a>,
) -> Result<Reference<'a>> {
    let budget = Budget::of(float, runner.entry, samples)?;
    let runs = || cut_runs(samples.to_vec());
    if let Some(decibels) = request.min_sqnr {
        let tuner = Tuner::new(
            float,
            runs(),
            Spending::PROMISE,
            budget,
            request.effort,
            runner,
        )?;
        *draft = tuner.reach(draft, decibels)?.draft;
        return Ok(tuner.into_reference());
    }
    if request.effort == Effort::Best && Tuner::applies(draft, runner.entry, &runs()) {
        let tuner = Tuner::new(
            float,
            runs(),
            Spending::CHECK,
            budget,
            request.effort,
            runner,
        )?;
        *draft = tuner.improve(draft)?.draft;
    }
    let spending = match request.effort {
        Effort::Fast => Spending::QUICK_STATEMENT,
        Effort::Best => Spending::STATEMENT,
    };
    Reference::new(float, budget.take(samples, spending), runner)
}

/// A fidelity can be promised only where it can be measured.
fn check_measurable(model: &Model, samples: &[Vec<Sample>]) -> Result<()> {
    let gives_floats = |entry: &Entry| {
        entry
            .graph
            .outputs()
            .iter()
            .any(|&output| entry.graph.dtype(output) == DType::F32)
    };
    if !model.entries.iter().any(gives_floats) {
        return Err(Error::request(
            "--min-sqnr needs a float32 output to measure",
            "cut the model before its whole numbers with --output, or use a --recipe",
        ));
    }
    let lacks = |(entry, samples): &(&Entry, &Vec<Sample>)| {
        samples.is_empty() && gives_floats(entry) && !entry.inputs.is_empty()
    };
    match model.entries.iter().zip(samples).find(lacks) {
        Some((entry, _)) => Err(Error::request(
            format!(
                "--min-sqnr needs samples of the signature {:?} to measure on",
                entry.name
            ),
            "give --calibration SIGNATURE=DATA, or statistics that kept their samples",
        )),
        None => Ok(()),
    }
}

fn check_input_ranges(model: &Model, request: &Request) -> Result<()> {
    let floats = model.entries.iter().flat_map(|entry| {
        let inputs = entry.inputs.iter().zip(entry.graph.inputs());
        inputs
            .filter(|&(_, &input)| entry.graph.dtype(input) == DType::F32)
            .map(|(name, _)| name)
    });
    let floats: Vec<_> = floats.collect();
    match request
        .input_ranges
        .iter()
        .find(|(name, _)| !floats.contains(&name))
    {
        Some((name, _)) => Err(Error::request(
            format!("the model has no float32 input {name:?}"),
            format!("--input-range takes one of {floats:?}"),
        )),
        None => Ok(()),
    }
}

/// Without any range, the file would be a float one by another name.
fn check_ranges(plans: &[Plan]) -> Result<()> {
    match plans.iter().any(|plan| plan.lacks_ranges) && !plans.iter().any(|plan| plan.has_data) {
        true => Err(Error::request(
            "integer activations need the range of each tensor",
            "give typical inputs with --calibration or --stats, or use --quantize dynamic, which needs none",
        )),
        false => Ok(()),
    }
}
