//! The quantizer's steps, in order.

use litesmith_ir::Model;

use crate::{Observed, Plan, Report, Request, Result, aware, weights};

/// A model before and after quantizing.
#[derive(Debug, Clone)]
pub struct Quantized {
    /// The float model that was rounded. It answers as the one given does, but for its last bits.
    pub float: Model,
    /// The result, which has yet to be legalized.
    pub quantized: Model,
    /// How the two compare.
    pub report: Report,
}

/// Quantizes a prepared model, given what calibration has seen of each of its entries.
pub fn quantize(mut float: Model, observed: Vec<Observed>, request: &Request) -> Result<Quantized> {
    let mut plans = Vec::new();
    for (entry, observed) in float.entries.iter_mut().zip(observed) {
        let mut plan = Plan::new(&entry.graph, request.recipe.as_ref(), observed.spreads);
        aware::adopt(&mut entry.graph, &mut plan, request)?;
        plans.push(plan);
    }
    let quantized = rewrite(&float, &plans)?;
    Ok(Quantized {
        float,
        quantized,
        report: Report::default(),
    })
}

/// The model that the plans of its entries describe.
fn rewrite(float: &Model, plans: &[Plan]) -> Result<Model> {
    let mut model = float.clone();
    for (entry, plan) in model.entries.iter_mut().zip(plans) {
        weights::narrow(&mut entry.graph, plan, &mut model.notices)?;
    }
    Ok(model)
}
