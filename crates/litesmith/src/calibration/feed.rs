//! Turns all the calibration data into one stream of checked calls.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::PoisonError;

use litesmith_quantize::Fed;
use litesmith_tensor::Tensor;

use super::files::{self, DataFile, Kind, Listing};
use super::images::Frame;
use super::layout::Intent;
use super::stacks::{Deck, Named, Stack};
use super::{Calibration, Call, Calls, Data};
use crate::arguments::{converted, stated};
use crate::error::{Error, ErrorKind, Result, abridged, quoted};
use crate::{Arrays, Options, Port, Signature, quantization};

/// Takes each call, and says whether it wants more.
pub(super) type Sink<'a> = &'a mut dyn FnMut(Fed) -> bool;

/// Arrays or an image that one signature is to be called on.
struct Job<'a> {
    entry: usize,
    material: Material<'a>,
}

#[derive(Clone, Copy)]
enum Material<'a> {
    File(&'a DataFile),
    Arrays(&'a Arrays),
}

/// Reads the data of some options for the signatures of a model.
pub(super) struct Feeder<'a> {
    signatures: &'a [Signature],
    has_state: bool,
    options: &'a Options,
    sink: Sink<'a>,
    is_wanted: bool,
    done: u64,
    total: Option<u64>,
    notices: BTreeSet<String>,
}

impl<'a> Feeder<'a> {
    pub fn new(
        signatures: &'a [Signature],
        has_state: bool,
        options: &'a Options,
        sink: Sink<'a>,
    ) -> Self {
        Self {
            signatures,
            has_state,
            options,
            sink,
            is_wanted: true,
            done: 0,
            total: Some(0),
            notices: BTreeSet::new(),
        }
    }

    /// Feeds the sink, and gives what the user should know. Every file's names and shapes are
    /// checked before the first call is made.
    pub fn feed(mut self) -> Result<BTreeSet<String>> {
        let sources = &self.options.calibration;
        let listings = sources.iter().map(|source| self.listing(source));
        let listings = listings.collect::<Result<Vec<_>>>()?;
        let has_images = (listings.iter().flatten()).any(|file| file.kind == Kind::Image);
        if self.options.normalization.is_some() && !has_images {
            let notice = "--normalize is not applied to calibration arrays, which must be as the model takes them";
            self.notices.insert(notice.to_owned());
        }
        let jobs = sources
            .iter()
            .zip(&listings)
            .map(|(source, files)| self.survey(source, files));
        let jobs = jobs.collect::<Result<Vec<_>>>()?;
        for (source, jobs) in sources.iter().zip(jobs) {
            jobs.iter().try_for_each(|job| self.work(job))?;
            if let Data::Stream(shared) = &source.data {
                let calls = shared.lock().unwrap_or_else(PoisonError::into_inner).take();
                self.stream(source, calls.ok_or_else(spent)?)?;
            }
        }
        self.report()?;
        Ok(self.notices)
    }

    fn listing(&mut self, source: &Calibration) -> Result<Vec<DataFile>> {
        let Data::Path(path) = &source.data else {
            return Ok(Vec::new());
        };
        let Listing { files, skipped } = files::list(path)?;
        if let Some(first) = skipped.first() {
            let more = match skipped.len() - 1 {
                0 => String::new(),
                more => format!(" and {more} more"),
            };
            self.notices.insert(format!(
                "calibration passed over files of other kinds: {}{more}",
                quoted(first)
            ));
        }
        Ok(files)
    }

    /// Checks what can be checked without reading samples, and counts the calls.
    fn survey<'b>(
        &mut self,
        source: &'b Calibration,
        files: &'b [DataFile],
    ) -> Result<Vec<Job<'b>>> {
        let materials = match &source.data {
            Data::Path(_) => files.iter().map(Material::File).collect(),
            Data::Arrays(arrays) => vec![Material::Arrays(arrays)],
            Data::Stream(_) => {
                self.total = None;
                Vec::new()
            }
        };
        let mut jobs = Vec::new();
        for material in materials {
            let arrays = material.arrays()?.unwrap_or_default();
            let names = Vec::from_iter(arrays.iter().map(|(name, _)| name.as_str()));
            let mut unused = Vec::from_iter(names.iter().map(|&name| name.to_owned()));
            for entry in self.takers(source.signature.as_deref(), &names)? {
                let job = Job { entry, material };
                let deck = self.deck(&job)?;
                if deck.is_none() {
                    Frame::of(&self.signatures[entry], self.options.normalization)?;
                }
                unused.retain(|name| deck.iter().any(|deck| deck.unused.contains(name)));
                let calls = deck.map_or(1, |deck| deck.parts.calls());
                self.total = self.total.map(|total| total + calls as u64);
                jobs.push(job);
            }
            self.note_unused(&unused);
        }
        Ok(jobs)
    }

    fn note_unused(&mut self, names: &[String]) {
        let notice = |name| {
            format!(
                "calibration passed over the array {}, since no input has that name",
                quoted(name)
            )
        };
        self.notices.extend(names.iter().map(notice));
    }

    /// The signatures that arrays of these names are for.
    fn takers(&self, key: Option<&str>, names: &[&str]) -> Result<Vec<usize>> {
        let all = self.signatures;
        let keyed = |key: &str| {
            all.iter()
                .position(|one| one.keys().any(|known| known == key))
        };
        let keys = || abridged(all.iter().map(|signature| quoted(&signature.key)));
        if let Some(key) = key {
            return keyed(key).map(|entry| vec![entry]).ok_or_else(|| {
                let message = format!(
                    "the calibration data is for signature {}, which is not being converted",
                    quoted(key)
                );
                Error::new(ErrorKind::Options, message)
                    .with_help(format!("the signatures are {}", keys()))
            });
        }
        let is_named = |port: &Port| names.contains(&port.name.as_str());
        let takes = |inputs: &[Port]| !inputs.is_empty() && inputs.iter().all(is_named);
        let named = Vec::from_iter((0..all.len()).filter(|&entry| takes(&all[entry].inputs)));
        // Calls of one signature would change the state that the next one sees.
        if named.len() == 1 || named.len() > 1 && !self.has_state {
            return Ok(named);
        }
        let fitting = (0..all.len()).filter(|&entry| !all[entry].inputs.is_empty());
        let only = <[_; 1]>::try_from(Vec::from_iter(fitting))
            .ok()
            .map(|[entry]| entry);
        let usual = only
            .or(keyed(litesmith_ir::Entry::DEFAULT_NAME))
            .or((all.len() == 1).then_some(0));
        usual.map(|entry| vec![entry]).ok_or_else(|| {
            Error::new(
                ErrorKind::Options,
                "nothing says which signature the calibration data is for",
            )
            .with_help(format!(
                "write --calibration SIGNATURE=DATA, with one of {}",
                keys()
            ))
        })
    }

    /// `None` for an image.
    fn deck(&self, job: &Job) -> Result<Option<Deck>> {
        let (signature, what) = (&self.signatures[job.entry], job.material.describe());
        let deck = |arrays| Deck::new(signature, arrays, Intent::Stacked, self.has_state, &what);
        job.material.arrays()?.map(deck).transpose()
    }

    fn work(&mut self, job: &Job) -> Result<()> {
        if !self.is_wanted {
            return Ok(());
        }
        let what = job.material.describe();
        match (self.deck(job)?, job.material) {
            (Some(deck), _) => {
                self.deal(job.entry, deck, true, |place| format!("{place} of {what}"))
            }
            (None, Material::File(file)) => self.picture(job.entry, &file.path),
            (None, Material::Arrays(_)) => Ok(()),
        }
    }

    fn picture(&mut self, entry: usize, path: &Path) -> Result<()> {
        let frame = Frame::of(&self.signatures[entry], self.options.normalization)?;
        // For a model with state, images are the frames of one run.
        self.call(entry, vec![frame.read(path)?], self.done == 0, quoted(path))
    }

    fn stream(&mut self, source: &Calibration, mut calls: Calls) -> Result<()> {
        let mut number = 0;
        while self.is_wanted
            && let Some(call) = calls.next()
        {
            let what = format!("sample {number} of the stream");
            let Call {
                inputs,
                signature,
                begins_run,
            } = call.map_err(|cause| {
                Error::new(ErrorKind::Arrays, format!("cannot read {what}")).with_detail(cause)
            })?;
            let names = Vec::from_iter(inputs.iter().map(|(name, _)| name));
            let key = signature.as_ref().or(source.signature.as_ref());
            let takers = self.takers(key.map(String::as_str), &names)?;
            for &entry in &takers {
                let signature = &self.signatures[entry];
                let deck = Deck::new(
                    signature,
                    in_memory(&inputs),
                    Intent::OneCall,
                    self.has_state,
                    &what,
                )?;
                if takers.len() == 1 {
                    self.note_unused(&deck.unused);
                }
                let begins_run = begins_run || number == 0 || deck.parts.calls() > 1;
                self.deal(entry, deck, begins_run, |_| what.clone())?;
            }
            number += 1;
        }
        if number == 0 && self.is_wanted {
            let inputs = self
                .signatures
                .iter()
                .flat_map(|signature| &signature.inputs);
            let inputs = abridged(inputs.map(|port| quoted(&port.name)));
            return Err(Error::new(
                ErrorKind::Arrays,
                format!("the stream gave no calibration samples for {inputs}"),
            )
            .with_help("a generator or an iterator that has been read before is empty"));
        }
        Ok(())
    }

    fn deal(
        &mut self,
        entry: usize,
        mut deck: Deck,
        begins_run: bool,
        origin: impl Fn(String) -> String,
    ) -> Result<()> {
        for position in 0..deck.parts.calls() {
            if !self.is_wanted {
                break;
            }
            let begins_run = match deck.parts.run {
                Some(calls) => position % calls == 0,
                None => begins_run && position == 0,
            };
            self.call(
                entry,
                deck.deal()?,
                begins_run,
                origin(deck.describe(position)),
            )?;
        }
        Ok(())
    }

    fn call(
        &mut self,
        entry: usize,
        stored: Vec<Tensor>,
        begins_run: bool,
        origin: String,
    ) -> Result<()> {
        self.report()?;
        let ports = self.signatures[entry].inputs.iter().zip(&stored);
        let inputs = ports.map(|(port, tensor)| checked(port, tensor, &origin));
        let inputs = inputs.collect::<Result<_>>()?;
        self.is_wanted = (self.sink)(Fed {
            entry,
            inputs,
            begins_run,
            origin,
        });
        self.done += 1;
        Ok(())
    }

    fn report(&self) -> Result<()> {
        let watcher = &self.options.quantization.watcher;
        (watcher.report("calibrating", self.done, self.total)).map_err(quantization::explain)
    }
}

impl Material<'_> {
    /// `None` for an image.
    fn arrays(self) -> Result<Option<Named>> {
        Ok(match self {
            Self::Arrays(arrays) => Some(in_memory(arrays)),
            Self::File(file) if file.kind == Kind::Image => None,
            Self::File(file) => {
                let stack = |rows| Stack::File {
                    rows: Box::new(rows),
                    path: file.path.clone(),
                };
                let arrays = file.arrays()?.into_iter();
                Some(arrays.map(|(name, rows)| (name, rows.map(stack))).collect())
            }
        })
    }

    fn describe(self) -> String {
        match self {
            Self::File(file) => quoted(&file.path),
            Self::Arrays(_) => "the arrays".into(),
        }
    }
}

fn in_memory(arrays: &Arrays) -> Named {
    let stack = |tensor| Ok(Stack::Memory { tensor, done: 0 });
    (arrays
        .iter()
        .map(|(name, array)| (name.to_owned(), stack(array.0.clone()))))
    .collect()
}

fn spent() -> Error {
    Error::new(
        ErrorKind::Options,
        "the stream of calibration samples has been read already",
    )
    .with_help("make a new one, or call calibrate once and convert with its statistics")
}

/// The tensor in the input's type, if all its numbers are finite.
fn checked(port: &Port, stored: &Tensor, origin: &str) -> Result<Tensor> {
    let tensor = converted(stored, port).map_err(|advice| {
        let message = format!("{origin} has the wrong type");
        Error::new(ErrorKind::Arrays, message)
            .with_detail(format!("{}, not {}{advice}", stated(port), stored.dtype()))
            .with_help(format!(
                "convert the array with .astype(\"{}\")",
                port.element_type
            ))
    })?;
    let Some(number) = litesmith_quantize::first_non_finite(&tensor) else {
        return Ok(tensor);
    };
    let what = if number.is_nan() {
        "NaN"
    } else {
        "an infinity"
    };
    let message = format!("input {} holds {what} in {origin}", quoted(&port.name));
    Err(Error::new(ErrorKind::Arrays, message)
        .with_help("no range holds it; drop that sample, or mend the code that made it"))
}
