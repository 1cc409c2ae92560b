//! Compares a model with the answers that a user recorded from their framework.

use litesmith_check::{Coverage, Fault, Layers, Numbers, Trial};
use litesmith_ir::{Entry, Model, Type};

use super::{Judge, Pair, Verification, call_of, mismatch};
use crate::error::{Error, ErrorKind, Result, abridged, quoted};
use crate::{Array, Arrays, explain};

const WHAT: &str = "the recorded answers";

/// A user's arrays, sorted out.
struct Recorded<'a> {
    /// For each output that has one.
    outputs: Vec<Option<Numbers>>,
    /// The others, in order.
    layers: Vec<(&'a str, Numbers)>,
}

impl<'a> Recorded<'a> {
    /// Arrays go by their names, or by their positions if they were saved without any.
    fn new(arrays: &'a Arrays, entry: &Entry) -> Result<Self> {
        let is_lone = entry.outputs.len() == 1 && arrays.iter().len() == 1;
        let output_of = |name: &str| {
            let named = entry.outputs.iter().position(|output| output == name);
            let numbered = name
                .strip_prefix("arr_")
                .and_then(|number| number.parse().ok());
            named.or(numbered).or(is_lone.then_some(0))
        };
        let mut recorded = Self {
            outputs: vec![None; entry.outputs.len()],
            layers: Vec::new(),
        };
        for (name, Array(tensor)) in arrays.iter() {
            match output_of(name).filter(|&output| output < entry.outputs.len()) {
                Some(output) => {
                    let ty = entry.graph.ty(entry.graph.outputs()[output]);
                    recorded.outputs[output] = Some(Numbers::of(tensor, ty));
                }
                None => {
                    let numbers = Numbers::of(tensor, &Type::unranked(tensor.dtype()));
                    recorded.layers.push((name, numbers));
                }
            }
        }
        let missing = entry.outputs.iter().zip(&recorded.outputs);
        let missing = abridged(
            missing
                .filter(|(_, found)| found.is_none())
                .map(|(name, _)| quoted(name)),
        );
        if missing.is_empty() {
            return Ok(recorded);
        }
        let found = abridged(arrays.iter().map(|(name, _)| quoted(name)));
        let names = abridged(entry.outputs.iter().map(|name| format!("{name}=…")));
        Err(Error::new(
            ErrorKind::Arrays,
            format!("no answer is recorded for {missing}"),
        )
        .with_detail(format!("the arrays are named {found}"))
        .with_help(format!(
            "give --expect a file from numpy.savez(path, {names})"
        )))
    }
}

impl Judge<'_> {
    pub(super) fn beside_answers(
        &self,
        inputs: Option<&Arrays>,
        answers: &Arrays,
        source: Option<&Model>,
    ) -> Result<Verification> {
        let trial = Trial::record(
            self.model,
            self.engine.clone(),
            [call_of(self.model, inputs)?],
        );
        let trial = trial.map_err(explain::running)?;
        let (call, entry) = (&trial.calls[0], &self.model.entries[trial.calls[0].entry]);
        let Recorded { outputs, layers } = Recorded::new(answers, entry)?;
        let outputs = Vec::from_iter(outputs.into_iter().flatten());
        let pair = |output| Pair {
            entry,
            output,
            expected: &outputs[output],
            found: &call.outputs[output],
        };
        let pairs = Vec::from_iter((0..outputs.len()).map(pair));

        let outcome = match self.min_sqnr {
            Some(_) => {
                let mut shortfalls = pairs.iter().filter_map(|pair| self.shortfall(pair));
                let (calls, gaps) = (1, Vec::new());
                shortfalls.next().map_or(Ok(Coverage { calls, gaps }), Err)
            }
            None => trial
                .expecting(outputs.clone())
                .map_err(|found| match found.fault {
                    Fault::Differs(output, how) => {
                        format!("output {}: {how}", quoted(&entry.outputs[output]))
                    }
                    Fault::Fails(error) => error.to_string(),
                }),
        };
        let difference = match outcome {
            Ok(coverage) => return self.passed(&pairs, coverage),
            Err(difference) => mismatch(WHAT, [difference]),
        };
        Err(match (self.first_stray(&trial, &layers), source) {
            (Some(layer), _) => difference.with_detail(layer),
            (None, Some(source)) => match self.beside_source(inputs, source) {
                Ok(_) => difference
                    .with_detail("it agrees with its source, as litesmith reads that")
                    .with_help(LAYERS),
                Err(other) => difference
                    .with_detail(other.message())
                    .with_details(other.details().to_vec()),
            },
            (None, None) => {
                difference.with_help(format!("{LAYERS}, or name the source with --against"))
            }
        })
    }

    /// The first of the recorded layers after which the model computes none. A rewrite may have
    /// taken an earlier one away.
    fn first_stray(&self, trial: &Trial, recorded: &[(&str, Numbers)]) -> Option<String> {
        let layers = Layers::of(trial, self.model).filter(|_| !recorded.is_empty())?;
        let is_computed =
            |(_, numbers): &(_, Numbers)| layers.has(numbers, self.least_of_a_layer());
        let last = recorded.iter().rposition(is_computed);
        let after = last.map(|last| quoted(recorded[last].0));
        Some(
            match (recorded.get(last.map_or(0, |last| last + 1)), after) {
                (Some((first, _)), None) => {
                    format!("the first layer that diverges is {}", quoted(first))
                }
                (Some((first, _)), Some(after)) => format!(
                    "the first layer that diverges is {}, after {after}",
                    quoted(first)
                ),
                (None, after) => format!("it diverges after the last recorded layer, {}", after?),
            },
        )
    }
}

const LAYERS: &str =
    "to find the layer, save the results of the framework's layers in the same file, in order";
