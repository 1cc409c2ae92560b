//! Statistics that can be stored and merged, and the calibration that makes them.

use std::collections::BTreeSet;
use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use litesmith_ir::{Location, Model, Notice};
use litesmith_quantize::{self as quantize, Fed, Observed, Section, Unreadable, has_state};
use serde::Serialize;

use super::feed::Feeder;
use crate::convert::prepare;
use crate::destination::Destination;
use crate::error::{Error, ErrorKind, Result, quoted};
use crate::source::{IN_MEMORY, Source, check_fetched, map};
use crate::{Options, Signature, explain, quantization};

/// What calibration has seen of a model: the range of each tensor, and some of the samples.
///
/// They serve any precision. Those of separate shards of the data merge, in any order, to the same
/// bytes as one run over all of it gives.
#[derive(Clone, PartialEq)]
pub struct Statistics(Arc<quantize::Statistics>);

/// What [`Statistics`] hold for one signature.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Coverage {
    /// The key of the signature.
    pub signature: String,
    /// How many samples were seen.
    pub samples: u64,
    /// How many calls they made together. Only a model with state has more calls than samples.
    pub calls: u64,
    /// How many of the samples are stored.
    pub kept_samples: usize,
    /// How many tensors have a range.
    pub tensors: usize,
}

impl Statistics {
    /// Reads a file that [`Self::write`] wrote.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::decode(&map(path)?, path).map_err(|error| check_fetched(path).err().unwrap_or(error))
    }

    /// Reads what [`Self::to_bytes`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::decode(bytes, Path::new(IN_MEMORY))
    }

    fn decode(bytes: &[u8], path: &Path) -> Result<Self> {
        let found = quantize::Statistics::from_bytes(bytes).map_err(|error| {
            let (kind, help) = match error {
                Unreadable::Foreign => (
                    ErrorKind::Format,
                    "`litesmith calibrate` writes statistics; samples go with --calibration",
                ),
                Unreadable::Newer(_) => (
                    ErrorKind::Format,
                    "upgrade litesmith, or calibrate again with this one",
                ),
                Unreadable::Damaged => (ErrorKind::Damaged, "copy it again, or calibrate again"),
            };
            let message = format!("cannot read {}", quoted(path));
            (Error::new(kind, message).with_detail(error.to_string())).with_help(help)
        })?;
        Ok(Self(found.into()))
    }

    /// Writes a file, whole or not at all, and gives its size.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<u64> {
        let (path, bytes) = (path.as_ref(), self.to_bytes());
        let mut destination = Destination::create(path)?;
        let written = destination.writer().write_all(&bytes);
        written.map_err(|error| Error::io("write", path, error))?;
        destination.finish().map(|()| bytes.len() as u64)
    }

    /// The contents of such a file.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    /// The statistics of both sets of samples together.
    pub fn merge(mut self, other: &Self) -> Result<Self> {
        let merged = Arc::make_mut(&mut self.0).merge(&other.0);
        merged.map_err(quantization::explain).map(|()| self)
    }

    /// The ranges alone, for data that must not be passed on. Quantizing then rounds to nearest
    /// between the least and the greatest value, and cannot measure fidelity.
    #[must_use]
    pub fn without_samples(mut self) -> Self {
        Arc::make_mut(&mut self.0).forget_samples();
        self
    }

    /// What they hold for each signature that was called.
    pub fn coverage(&self) -> Vec<Coverage> {
        let coverage = |(key, section): (&String, &Section)| Coverage {
            signature: key.clone(),
            samples: section.samples(),
            calls: section.calls(),
            kept_samples: section.kept(),
            tensors: section.tensors(),
        };
        self.0.sections().map(coverage).collect()
    }
}

impl fmt::Debug for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Statistics").field(&self.coverage()).finish()
    }
}

/// Statistics among the options.
#[derive(Debug, Clone)]
pub(crate) enum Stored {
    File(PathBuf),
    Memory(Statistics),
}

/// What [`calibrate`] found.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Calibrated {
    /// Of all the data and all the statistics that were given.
    pub statistics: Statistics,
    /// What the user should know of the data, such as that it is constant.
    pub notices: Vec<String>,
    /// The files that were read.
    pub files: Vec<PathBuf>,
}

/// Runs the model at `source` on the options' calibration data, and merges in their statistics.
///
/// Options that change the graph, such as a cut or a target, should be those of the conversion.
pub fn calibrate(source: impl AsRef<Path>, options: &Options) -> Result<Calibrated> {
    if !options.has_samples() {
        return Err(
            Error::new(ErrorKind::Options, "there is nothing to calibrate on")
                .with_help("give --calibration DATA, or --stats to merge stored statistics"),
        );
    }
    options
        .normalization
        .iter()
        .try_for_each(|given| given.check())?;
    let source = Source::open(source.as_ref())?;
    let (model, mut notices) = (prepare(&source, options)?.0, Vec::new());
    let statistics = gather(&model, options, &mut notices)?;
    // This refuses now what converting would refuse later.
    let observed = statistics.observed(&model, &options.quantization, &mut notices);
    observed.map_err(quantization::explain)?;
    Ok(Calibrated {
        statistics: Statistics(statistics.into()),
        notices: explain::notices(&notices),
        files: source.files_with(options),
    })
}

/// What the calibration data and the stored statistics say of a prepared model.
pub(crate) fn observe(model: &mut Model, options: &Options) -> Result<Vec<Observed>> {
    if let Some(recipe) = &options.quantization.recipe {
        model.notices.extend(recipe.notices(model));
    }
    if !options.has_samples() {
        return Ok(vec![Observed::default(); model.entries.len()]);
    }
    let mut notices = Vec::new();
    let mut statistics = gather(model, options, &mut notices)?;
    // A signature with no inputs needs no data.
    let entries = model.entries.iter().enumerate();
    let idle = entries.filter(|(_, entry)| entry.inputs.is_empty() && !statistics.covers(entry));
    let idle = Vec::from_iter(idle.map(|(entry, _)| entry));
    if !idle.is_empty() {
        let called = record(model, options, |sink| {
            let call = |entry| Fed {
                entry,
                inputs: Vec::new(),
                begins_run: true,
                origin: "a call with no inputs".into(),
            };
            idle.iter().all(|&entry| sink(call(entry)));
        });
        statistics.merge(&called?).map_err(quantization::explain)?;
    }
    let unseen = model
        .entries
        .iter()
        .filter(|entry| !statistics.covers(entry));
    notices.extend(unseen.map(|entry| Notice {
        message: format!(
            "signature {0:?} has no calibration data; give it some with --calibration {0:?}=DATA",
            entry.name
        ),
        location: Location::default(),
    }));
    let observed = statistics.observed(model, &options.quantization, &mut notices);
    model.notices.extend(notices);
    observed.map_err(quantization::explain)
}

fn gather(
    model: &Model,
    options: &Options,
    notices: &mut Vec<Notice>,
) -> Result<quantize::Statistics> {
    let mut all = quantize::Statistics::default();
    for stored in &options.statistics {
        let found = match stored {
            Stored::File(path) => Statistics::read(path)?,
            Stored::Memory(statistics) => statistics.clone(),
        };
        if !model.entries.iter().any(|entry| found.0.covers(entry)) {
            let theirs = found.0.sections().map(|(key, _)| key.as_str());
            let ours = model.entries.iter().map(|entry| entry.name.as_str());
            let (theirs, ours) = (Vec::from_iter(theirs), Vec::from_iter(ours));
            let message = format!(
                "the statistics are for the signatures {theirs:?}, and the model has {ours:?}"
            );
            return Err(Error::new(ErrorKind::Options, message)
                .with_help("run `litesmith calibrate` on this model"));
        }
        all.merge(&found.0).map_err(quantization::explain)?;
    }
    if options.calibration.is_empty() {
        return Ok(all);
    }
    let (signatures, mut fed) = (Signature::all_of(model), Ok(BTreeSet::new()));
    let seen = record(model, options, |sink| {
        fed = Feeder::new(&signatures, has_state(model), options, sink).feed();
    })?;
    notices.extend(fed?.into_iter().map(|message| Notice {
        message,
        location: Location::default(),
    }));
    all.merge(&seen).map_err(quantization::explain)?;
    Ok(all)
}

fn record(
    model: &Model,
    options: &Options,
    feed: impl FnOnce(&mut dyn FnMut(Fed) -> bool),
) -> Result<quantize::Statistics> {
    let recorded = quantize::Statistics::record(model, options.quantization.threads, feed);
    recorded.map_err(|rejected| {
        let cause = explain::running(rejected.cause);
        let (message, help) = match cause.kind() {
            ErrorKind::Unsupported => (
                "calibration runs the model, and litesmith cannot run all of it".to_owned(),
                "cut that part off with --input or --output, or quantize without data: --quantize dynamic",
            ),
            _ => (
                format!("the model failed on {}", rejected.origin),
                "check that the sample is one that the model takes",
            ),
        };
        let details = [cause.message().to_owned()].into_iter().chain(cause.details().to_vec());
        Error::new(cause.kind(), message).with_details(details).with_help(help)
    })
}
