//! What calibration has seen, in a form that can be stored, and merged exactly in any order.
//!
//! Nothing here adds floats. It counts, takes the least and the greatest, and keeps the samples
//! with the lowest hashes, and each of those is associative and commutative.

mod extremes;
mod file;
mod fingerprint;
mod record;

use std::collections::BTreeMap;

use litesmith_ir::{Entry, Graph, Location, Model, Notice, Type, Value};
use litesmith_tensor::Tensor;

pub use self::file::Unreadable;
use self::fingerprint::{Key, keys};
pub use self::record::{Fed, Rejected};
use crate::samples::Kept;
use crate::{Error, Observed, Range, Request, Result, Sample, Spread};

/// What calibration has seen of a model. The default is nothing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Statistics {
    /// By the key of each signature that was called.
    sections: BTreeMap<String, Section>,
}

/// What calibration has seen of one signature.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Section {
    /// The names of its inputs, in order.
    inputs: Vec<String>,
    samples: u64,
    calls: u64,
    /// Each covers all the samples. The range of a value that none reached is empty.
    spreads: BTreeMap<Key, Spread>,
    kept: Kept,
}

impl Statistics {
    /// The key of each signature that was called, and what was seen of it.
    pub fn sections(&self) -> impl Iterator<Item = (&String, &Section)> {
        self.sections.iter()
    }

    /// Adds what another run saw. The result is what one run over both sets of samples gives.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        for (key, theirs) in &other.sections {
            let Some(ours) = self.sections.get_mut(key) else {
                self.sections.insert(key.clone(), theirs.clone());
                continue;
            };
            if ours.inputs != theirs.inputs {
                let (ours, theirs) = (&ours.inputs, &theirs.inputs);
                return Err(Error::request(
                    format!(
                        "the statistics are of two models: signature {key:?} takes {ours:?} in one and {theirs:?} in the other"
                    ),
                    "merge only statistics of one model",
                ));
            }
            ours.merge(theirs);
        }
        Ok(())
    }

    /// Drops the samples, here and in whatever this is merged with.
    pub fn forget_samples(&mut self) {
        for section in self.sections.values_mut() {
            section.kept = Kept::below(Some(0));
        }
    }

    /// Whether an entry was called.
    pub fn covers(&self, entry: &Entry) -> bool {
        self.section(entry).is_some()
    }

    fn section(&self, entry: &Entry) -> Option<&Section> {
        entry.keys().find_map(|key| self.sections.get(key))
    }

    /// What is known of each entry of a prepared model. The range of a computation that was not
    /// recorded comes from the kept samples, with a notice, or is refused if there are none.
    pub fn observed(
        &self,
        model: &Model,
        request: &Request,
        notices: &mut Vec<Notice>,
    ) -> Result<Vec<Observed>> {
        let mut all = Vec::new();
        for (position, (entry, keys)) in model.entries.iter().zip(keys(model)).enumerate() {
            let Some(section) = self.section(entry) else {
                all.push(Observed::default());
                continue;
            };
            section.check_fits(entry)?;
            let is_missing = |(_, key): &&(Value, Key)| !section.spreads.contains_key(key);
            let missing = Vec::from_iter(keys.iter().filter(is_missing).map(|&(value, _)| value));
            let mut recomputed = BTreeMap::new();
            if !missing.is_empty() {
                notices.push(section.recomputing(entry, &missing)?);
                recomputed = section.replayed(model, position, request)?;
            }
            let spread = |&(value, key): &(Value, Key)| {
                let spread = section.spreads.get(&key).or(recomputed.get(&key))?;
                (spread.range != Range::EMPTY).then(|| (value, spread.clone()))
            };
            let observed = Observed {
                spreads: keys.iter().filter_map(spread).collect(),
                samples: section.kept.samples().cloned().collect(),
            };
            notices.extend(section.monotony(entry, &observed));
            all.push(observed);
        }
        Ok(all)
    }
}

impl Section {
    /// How many samples were seen.
    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// How many calls they made together.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// How many of the samples are kept.
    pub fn kept(&self) -> usize {
        self.kept.samples().len()
    }

    /// How many tensors have a range.
    pub fn tensors(&self) -> usize {
        self.spreads.len()
    }

    fn merge(&mut self, other: &Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.calls = self.calls.saturating_add(other.calls);
        self.kept.merge(&other.kept);
        // A range that only one side has would pass for that of all the samples.
        self.spreads.retain(|key, ours| {
            let theirs = other.spreads.get(key);
            theirs.inspect(|theirs| widen(ours, theirs)).is_some()
        });
    }

    fn check_fits(&self, entry: &Entry) -> Result<()> {
        const HELP: &str = "run `litesmith calibrate` again, with this model and these flags";
        let (key, graph) = (&entry.name, &entry.graph);
        if self.inputs != entry.inputs {
            let (theirs, ours) = (&self.inputs, &entry.inputs);
            let message = format!(
                "the statistics are for the inputs {theirs:?}, and signature {key:?} takes {ours:?}"
            );
            return Err(Error::request(message, HELP));
        }
        let calls = self.kept.samples().flat_map(|sample| &sample.calls);
        let inputs = calls.flat_map(|call| call.iter().zip(graph.inputs()).zip(&entry.inputs));
        for ((tensor, &input), name) in inputs {
            let (found, ty) = (Type::fixed(tensor.dtype(), tensor.shape()), graph.ty(input));
            if !ty.is_compatible(&found) {
                let message =
                    format!("input {name:?} is {ty}, and the statistics' samples are {found}");
                return Err(Error::request(message, HELP));
            }
        }
        Ok(())
    }

    fn recomputing(&self, entry: &Entry, missing: &[Value]) -> Result<Notice> {
        let location = place(&entry.graph, missing[0], entry);
        let (kept, seen) = (self.kept(), self.samples);
        if kept == 0 {
            let more = match missing.len() - 1 {
                0 => String::new(),
                more => format!(" and {more} more tensors"),
            };
            return Err(Error::request(
                format!(
                    "the statistics have no range for {location}{more}, and no samples to compute one from"
                ),
                "the model, its flags or litesmith have changed; run `litesmith calibrate` again",
            ));
        }
        let message = format!(
            "the statistics lack {} ranges, which were computed from the {kept} kept of {seen} samples",
            missing.len()
        );
        Ok(Notice { message, location })
    }

    /// The spreads over the kept samples alone.
    fn replayed(
        &self,
        model: &Model,
        entry: usize,
        request: &Request,
    ) -> Result<BTreeMap<Key, Spread>> {
        let (total, mut stopped) = (Some(self.kept() as u64), Ok(()));
        let wanted = (0..).zip(self.kept.samples()).map_while(|(done, sample)| {
            stopped = request.watcher.report("recomputing", done, total);
            stopped.is_ok().then_some(sample)
        });
        let feed = |(position, inputs): (usize, &Vec<Tensor>)| Fed {
            entry,
            inputs: inputs.clone(),
            begins_run: position == 0,
            origin: String::new(),
        };
        let mut calls = wanted.flat_map(|Sample { calls }| calls.iter().enumerate().map(feed));
        let found = Statistics::record(model, request.threads, |sink| _ = calls.all(sink));
        stopped?;
        let section = found
            .map_err(|rejected| rejected.cause)?
            .sections
            .pop_first();
        Ok(section.unwrap_or_default().1.spreads)
    }

    /// Warnings of data that cannot be like what the model will see.
    fn monotony(&self, entry: &Entry, observed: &Observed) -> Vec<Notice> {
        let constant = |(name, input): (&String, &Value)| {
            let Range { min, max } = observed.spreads.get(input)?.range;
            (min == max).then(|| format!("every calibration value of input {name:?} is {min}"))
        };
        let inputs = entry.inputs.iter().zip(entry.graph.inputs());
        let mut findings = Vec::from_iter(inputs.filter_map(constant));
        let is_repeated = self.samples > 1 && self.kept() == 1 && self.kept.cutoff().is_none();
        if findings.is_empty() && is_repeated && !entry.inputs.is_empty() {
            findings.push(format!(
                "all {} calibration samples are the same",
                self.samples
            ));
        }
        let notice = |finding| Notice {
            message: format!("{finding}; constant data gives ranges that real data will overflow"),
            location: Location::default(),
        };
        findings.into_iter().map(notice).collect()
    }
}

fn place(graph: &Graph, value: Value, entry: &Entry) -> Location {
    let input = graph.inputs().iter().position(|&input| input == value);
    let owner = || graph.owner(graph.home(value)?);
    match (input, graph.producer(value).or_else(owner)) {
        (Some(position), _) => Location::new(entry.inputs[position].as_str(), None),
        (None, node) => node
            .map(|node| graph.location(node).clone())
            .unwrap_or_default(),
    }
}

/// Makes one spread of a computation cover another of the same.
fn widen(ours: &mut Spread, theirs: &Spread) {
    ours.range = ours.range.union(theirs.range);
    for (ours, theirs) in ours.channels.iter_mut().zip(&theirs.channels) {
        *ours = ours.union(*theirs);
    }
}
