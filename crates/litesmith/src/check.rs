//! The self-check: runs the written file beside the model as it was read.

use std::num::NonZeroUsize;
use std::thread::available_parallelism;

use litesmith_check::{Coverage, Fault, Mismatch};
use litesmith_engine::{Engine, fold};
use litesmith_ir::trace::stage;
use litesmith_ir::{Folder, Model, Selection};
use litesmith_optimize::{Rewrite, Settings};
use litesmith_tensor::Storage;
use serde::Serialize;

use crate::error::{Error, ErrorKind, Result, abridged, quoted};

/// More threads than this gain little on one call.
const MOST_THREADS: usize = 8;

/// What a comparison of two models' answers has covered.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// How much.
    pub status: CheckStatus,
    /// How many calls were compared.
    pub calls: usize,
    /// Why it is less than full, a line for each reason.
    pub reasons: Vec<String>,
}

/// How much of a model a [`Check`] has covered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CheckStatus {
    /// Every output of every signature.
    Full,
    /// Some of them, or at one size only.
    Partial,
    /// Nothing.
    Skipped,
}

impl Check {
    pub(crate) fn switched_off() -> Self {
        Self {
            status: CheckStatus::Skipped,
            calls: 0,
            reasons: vec!["it was switched off".to_owned()],
        }
    }

    pub(crate) fn of(steps: &[Coverage]) -> Self {
        let mut reasons = Vec::new();
        for reason in steps
            .iter()
            .flat_map(|step| &step.gaps)
            .map(ToString::to_string)
        {
            if !reasons.contains(&reason) {
                reasons.push(reason);
            }
        }
        let calls = steps.iter().map(|step| step.calls).sum();
        let status = match (calls, reasons.is_empty()) {
            (0, _) => CheckStatus::Skipped,
            (_, true) => CheckStatus::Full,
            (_, false) => CheckStatus::Partial,
        };
        Self {
            status,
            calls,
            reasons,
        }
    }
}

/// The models on the way to a file.
pub(crate) struct Lineage {
    /// As it was read.
    pub source: Model,
    /// Whether its file's word was taken for the shapes that cannot be inferred.
    pub has_declared_shapes: bool,
    /// Just before and just after quantizing, which changes answers on purpose.
    pub quantizing: Option<[Model; 2]>,
    pub settings: Settings,
}

type Passes = fn(&mut Model, &Settings, Folder) -> Result<Vec<Rewrite>, litesmith_optimize::Error>;

impl Lineage {
    /// Fails if the file does not answer as the source does.
    pub(crate) fn check(&self, file: Storage) -> Result<Check> {
        use litesmith_optimize::{finish, prepare};

        let written = stage("read back", || {
            litesmith_tflite::read(file, &Selection::default())
        });
        let written = written.map_err(|cause| {
            let error = Error::new(ErrorKind::Check, "the converted file cannot be read back");
            error.with_detail(cause.to_string()).with_help(REPORT)
        })?;
        let steps = match &self.quantizing {
            None => vec![self.step(&self.source, &[prepare, finish], "writing", &written)?],
            Some([float, quantized]) => vec![
                self.step(&self.source, &[prepare], "quantizing", float)?,
                self.step(quantized, &[finish], "writing", &written)?,
            ],
        };
        Ok(Check::of(&steps))
    }

    /// Compares two models, of which `passes` and then `last_step` made the second from the first.
    fn step(
        &self,
        before: &Model,
        passes: &[Passes],
        last_step: &str,
        after: &Model,
    ) -> Result<Coverage> {
        let threads = available_parallelism().map_or(1, NonZeroUsize::get);
        litesmith_check::check(before, after, threads.min(MOST_THREADS)).map_err(|mismatch| {
            if let Some(error) = misdeclared(&mismatch).filter(|_| self.has_declared_shapes) {
                return error;
            }
            let message =
                "the converted model does not answer as its source does, so nothing was written";
            let error = Error::new(ErrorKind::Check, message).with_details(described(&mismatch));
            match self.culprit(&mismatch, passes) {
                Culprit::Rule(Rewrite { rule, location }) => error
                    .with_detail(format!(
                        "it goes wrong when the rule {rule} rewrites {location}"
                    ))
                    .with_help(format!(
                        "convert with --disable {rule}, and report this fault"
                    )),
                Culprit::Pass => error
                    .with_detail("it goes wrong in a pass that has no rules")
                    .with_help(REPORT),
                Culprit::Later => error
                    .with_detail(format!("it goes wrong in {last_step}, after every rewrite"))
                    .with_help(REPORT),
            }
        })
    }

    /// Bisects on the number of rewrites.
    fn culprit(&self, mismatch: &Mismatch, all: &[Passes]) -> Culprit {
        let mut before = mismatch.trial.reference.clone();
        for passes in all {
            let run = |most_rewrites| {
                let settings = Settings {
                    most_rewrites,
                    ..self.settings.clone()
                };
                let mut model = before.clone();
                let rewrites = passes(&mut model, &settings, fold).unwrap_or_default();
                (model, rewrites)
            };
            let (after, rewrites) = run(None);
            if mismatch.shows_in(&after) {
                let counts = Vec::from_iter(0..rewrites.len());
                let first =
                    counts.partition_point(|&count| !mismatch.shows_in(&run(Some(count)).0));
                let last_made = first.checked_sub(1).map(|at| rewrites[at].clone());
                return last_made.map_or(Culprit::Pass, Culprit::Rule);
            }
            before = after;
        }
        Culprit::Later
    }
}

const REPORT: &str = "this is a fault in litesmith; --no-verify writes the file all the same";

enum Culprit {
    Rule(Rewrite),
    Pass,
    Later,
}

/// The error for a source that computes another shape than it states, which misleads the rules.
fn misdeclared(mismatch: &Mismatch) -> Option<Error> {
    let (trial, call, mut found) = (&mismatch.trial, mismatch.call(), None);
    let graph = &trial.reference.entries[call.entry].graph;
    let mut engine = Engine::with_options(trial.reference, &trial.options).ok()?;
    let _ = engine.observe(call.entry, &call.inputs, &mut |value, tensor| {
        let (stated, computed) = (graph.ty(value), tensor.shape());
        let mut sizes = stated.shape.iter().zip(computed);
        if sizes.any(|(dim, &size)| dim.size().is_some_and(|fixed| fixed != size)) {
            found.get_or_insert_with(|| format!("a tensor of {stated} comes out as {computed:?}"));
        }
    });
    let error = Error::new(
        ErrorKind::Damaged,
        "the model contradicts the shapes that it states",
    );
    Some(
        error
            .with_detail(found?)
            .with_help("export or download it again"),
    )
}

/// What differs, and on which call.
pub(crate) fn described(mismatch: &Mismatch) -> [String; 2] {
    let call = mismatch.call();
    let entry = &mismatch.trial.reference.entries[call.entry];
    let inputs = entry.inputs.iter().zip(&call.inputs);
    let inputs = inputs.map(|(name, tensor)| format!("{} {:?}", quoted(name), tensor.shape()));
    let inputs = match abridged(inputs) {
        none if none.is_empty() => "no inputs".to_owned(),
        some => some,
    };
    let what = match &mismatch.fault {
        Fault::Differs(output, how) => format!("output {}: {how}", quoted(&entry.outputs[*output])),
        Fault::Fails(error) => error.to_string(),
    };
    [
        what,
        format!("in signature {}, given {inputs}", quoted(&entry.name)),
    ]
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::{Options, convert};

    const MODEL: &str = "../../examples/fashion/model";

    #[test]
    fn a_broken_rule_is_named_and_the_old_file_survives() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model.tflite");
        fs::write(&path, "old").unwrap();
        let options = Options {
            has_broken_rule: true,
            ..Options::new()
        };

        let error = convert(MODEL, &path, &options).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Check);
        assert!(
            error.details()[0].starts_with("output \"probabilities\": "),
            "{error}"
        );
        assert!(
            error.details()[2].contains("the rule broken-on-purpose rewrites"),
            "{error}"
        );
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);

        let unchecked = convert(MODEL, &path, &options.no_verify(true)).unwrap();
        assert_eq!(unchecked.check.status, CheckStatus::Skipped);
        let sound = convert(MODEL, &path, &Options::new()).unwrap();
        assert_eq!(sound.check.status, CheckStatus::Full);
    }
}
