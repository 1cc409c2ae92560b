//! Compares a model with the model that it was made from.

use litesmith_check::{Coverage, Fault, Trial, counterpart};
use litesmith_ir::{Entry, Model};

use super::{Judge, Pair, Verification, call_of, explained, mismatch};
use crate::error::{Error, ErrorKind, Result, abridged, quoted};
use crate::source::Source;
use crate::{Arrays, Options, census, explain};

const WHAT: &str = "its source";

/// Those signatures of a source that a model has.
pub(crate) fn read_counterpart(model: &Model, source: &Source, options: &Options) -> Result<Model> {
    let mut source = source.read(&options.selected()?)?;
    let keys = abridged(source.entries.iter().flat_map(Entry::keys).map(quoted));
    if source.entries.len() > 1 {
        let has = |key: &String| {
            model
                .entries
                .iter()
                .flat_map(Entry::keys)
                .any(|own| own == key)
        };
        source.entries.retain(|entry| entry.keys().any(has));
    }
    let unpaired = || {
        let error = Error::new(ErrorKind::Options, "the two models share no signature");
        error.with_help(format!(
            "choose one of the source's with --signature: {keys}"
        ))
    };
    for entry in &source.entries {
        let other = &model.entries[counterpart(entry, model).ok_or_else(unpaired)?];
        let ports = |entry: &Entry| (entry.inputs.len(), entry.outputs.len());
        if ports(entry) != ports(other) {
            let ((inputs, outputs), own) = (ports(entry), ports(other));
            let counts = format!(
                "it has {} inputs and {} outputs in signature {}, and the source has {inputs} and {outputs}",
                own.0,
                own.1,
                quoted(&entry.name),
            );
            let help = "if it was cut, give the same --input and --output";
            return Err(mismatch(WHAT, [counts]).with_help(help));
        }
    }
    match source.entries.is_empty() {
        true => Err(unpaired()),
        false => Ok(source),
    }
}

impl Judge<'_> {
    /// Calls of `source`, on the inputs given or else on generated ones.
    pub(super) fn trial<'a>(
        &self,
        inputs: Option<&Arrays>,
        source: &'a Model,
    ) -> Result<(Trial<'a>, Coverage)> {
        let mut coverage = Coverage::default();
        if inputs.is_some() {
            let trial = Trial::record(source, self.engine.clone(), [call_of(source, inputs)?]);
            return Ok((trial.map_err(explain::running)?, coverage));
        }
        if has_integer_activations(self.model) && !has_integer_activations(source) {
            let message =
                "generated inputs would lie outside the ranges that the model was quantized for";
            let error = Error::new(ErrorKind::Options, message);
            return Err(error.with_help("give real inputs with --inputs"));
        }
        let (trial, gaps) = Trial::generate(source, self.model, self.engine.clone());
        coverage.gaps = gaps;
        Ok((trial, coverage))
    }

    pub(super) fn beside_source(
        &self,
        inputs: Option<&Arrays>,
        source: &Model,
    ) -> Result<Verification> {
        let (trial, mut coverage) = self.trial(inputs, source)?;
        let answers = trial.replay(self.model);
        let mut pairs = Vec::new();
        for (position, (call, answer)) in trial.calls.iter().zip(&answers).enumerate() {
            let found = answer.as_ref().map_err(failure)?;
            for (output, (expected, found)) in call.outputs.iter().zip(found).enumerate() {
                let pair = Pair {
                    entry: &source.entries[call.entry],
                    output,
                    expected,
                    found,
                };
                if let Some(shortfall) = self.shortfall(&pair) {
                    let layer = self.first_divergence(&trial.excerpt(position), output);
                    return Err(mismatch(WHAT, [shortfall].into_iter().chain(layer)));
                }
                pairs.push(pair);
            }
        }
        coverage.calls = answers.len();
        if self.min_sqnr.is_none() {
            let judged = match inputs {
                Some(_) => trial.judge(&answers),
                None => trial.judge_generated(self.model, &answers),
            };
            let judged = judged.map_err(|found| match found.fault {
                Fault::Differs(output, _) => explained(WHAT, &found)
                    .with_details(self.first_divergence(&found.trial, output)),
                Fault::Fails(_) => explained(WHAT, &found),
            })?;
            coverage.gaps.extend(judged.gaps);
        }
        self.passed(&pairs, coverage)
    }
}

/// The source has answered, so a model that refuses the same inputs differs from it.
fn failure(cause: &litesmith_engine::Error) -> Error {
    match explain::running(cause.clone()) {
        error if error.kind() == ErrorKind::Unsupported => error,
        error => mismatch(WHAT, [error.message().to_owned()]),
    }
}

fn has_integer_activations(model: &Model) -> bool {
    census::nodes(model).any(|(graph, node)| {
        (graph.results(node).iter()).any(|&result| graph.ty(result).is_quantized())
    })
}
