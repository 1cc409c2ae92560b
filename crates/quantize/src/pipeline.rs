//! The quantizer's steps, in order.

use std::num::NonZeroUsize;
use std::thread;

use litesmith_ir::trace::stage;
use litesmith_ir::{Entry, Model};
use litesmith_optimize::target::Target;
use litesmith_tensor::DType;

use crate::draft::Draft;
use crate::fidelity::{Reference, Runner};
use crate::{Error, Observed, Plan, Report, Request, Result, aware, integer, sparse};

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
    let mut quantized = stage("rewrite", || draft.build())?;
    let mut report = Report::default();
    for (entry, samples) in samples
        .iter()
        .enumerate()
        .filter(|(_, samples)| !samples.is_empty())
    {
        let runner = Runner {
            entry,
            threads,
            target,
        };
        let reference = Reference::new(&float, &samples[..samples.len().min(16)], runner)?;
        report
            .fidelity
            .extend(reference.compare(&quantized)?.fidelity());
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
    for (name, range) in &request.input_ranges {
        let position = entry.inputs.iter().position(|input| input == name);
        plan.given
            .extend(position.map(|position| (entry.graph.inputs()[position], *range)));
    }
    aware::adopt(entry, plan, request)?;
    let graph = &mut entry.graph;
    plan.has_data |= !plan.spreads.is_empty() || !plan.grids.is_empty();
    integer::adopt_boundaries(graph, plan)?;
    integer::respell(graph, plan, target);
    integer::limit_masks(graph, plan);
    integer::settle(graph, plan, target);
    Ok(())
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
