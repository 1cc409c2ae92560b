//! The pipeline: find, read and lower, optimize, quantize, legalize, write.

use std::collections::BTreeMap;
use std::io::{Cursor, Seek, Write};
use std::path::Path;

use litesmith_engine::fold;
use litesmith_ir::{Model, Selection};
use litesmith_optimize::Settings;
use litesmith_quantize::{Quantized, Report, quantize};
use litesmith_tflite::Written;
use serde::Serialize;

use crate::destination::{Destination, check_distinct};
use crate::error::Result;
use crate::fallback::with_fallbacks;
use crate::source::{IN_MEMORY, Source};
use crate::{Fidelity, Format, Options, Signature, explain, quantization};

/// Converts the model at `source` to a `.tflite` file.
///
/// The file appears whole or not at all, and one that is there already survives a failure.
pub fn convert(
    source: impl AsRef<Path>,
    destination: impl AsRef<Path>,
    options: &Options,
) -> Result<Summary> {
    let (source, path) = (Source::open(source.as_ref())?, destination.as_ref());
    check_distinct(path, source.files())?;
    let compiled = compile(&source, options)?;
    let mut destination = Destination::create(path)?;
    let written = write(&compiled.model, destination.writer(), path)?;
    destination.finish()?;
    Ok(Summary::of(&source, &compiled, written))
}

/// Converts the model at `source` to the contents of a `.tflite` file.
pub fn convert_to_bytes(source: impl AsRef<Path>, options: &Options) -> Result<Converted> {
    let source = Source::open(source.as_ref())?;
    let (compiled, mut bytes) = (compile(&source, options)?, Vec::new());
    let written = write(
        &compiled.model,
        Cursor::new(&mut bytes),
        Path::new(IN_MEMORY),
    )?;
    let summary = Summary::of(&source, &compiled, written);
    Ok(Converted { bytes, summary })
}

/// A model that has only operators that LiteRT has.
pub(crate) struct Compiled {
    pub model: Model,
    /// What quantizing did, if there was any.
    pub report: Option<Report>,
}

/// Reads a model, optimizes it, quantizes it if asked, and fits it to LiteRT's kernels.
pub(crate) fn compile(source: &Source, options: &Options) -> Result<Compiled> {
    let request = &options.quantization;
    let (mut model, mut report) = (prepare(source, options)?, None);
    if request.applies_to(&model) {
        let observed = quantization::observe(&model, options)?;
        // `float` answers as `model` does, but its channels may have been rescaled.
        let Quantized {
            float: _,
            quantized,
            report: found,
        } = quantize(model, observed, request, &options.load_target()?)
            .map_err(quantization::explain)?;
        (model, report) = (quantized, Some(found));
    }
    let model = finish(model, options)?;
    Ok(Compiled { model, report })
}

/// The optimized float model: what is calibrated and quantized.
pub(crate) fn prepare(source: &Source, options: &Options) -> Result<Model> {
    let optimized = |selection: &Selection| {
        let mut model = source.read(selection)?;
        let settings = Settings {
            keep_trained_ranges: options.quantization.keeps_trained_ranges(&model),
            ..settings(options)?
        };
        litesmith_optimize::prepare(&mut model, &settings, fold).map_err(explain::compiling)?;
        Ok(model)
    };
    with_fallbacks(&options.selection, optimized, |model| {
        finish(model, options)
    })
}

fn finish(mut model: Model, options: &Options) -> Result<Model> {
    litesmith_optimize::finish(&mut model, &settings(options)?, fold)
        .map_err(explain::compiling)?;
    Ok(model)
}

fn settings(options: &Options) -> Result<Settings> {
    Ok(Settings {
        disabled: options.disabled.clone(),
        target: options.load_target()?,
        ..Settings::default()
    })
}

pub(crate) fn write(model: &Model, output: impl Write + Seek, path: &Path) -> Result<Written> {
    litesmith_tflite::write(model, output).map_err(|error| explain::writing(error, path))
}

/// A converted model in memory.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Converted {
    /// The contents of the `.tflite` file.
    pub bytes: Vec<u8>,
    /// What is in it.
    pub summary: Summary,
}

/// What a conversion made.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// What the source was.
    pub source_format: Format,
    /// The size of the source's files together.
    pub source_bytes: u64,
    /// The size of the `.tflite` file.
    pub bytes: u64,
    /// The ways to call it.
    pub signatures: Vec<Signature>,
    /// How often each operator occurs, by LiteRT's name for it.
    pub operators: BTreeMap<String, usize>,
    /// Each way in which it differs from the source, such as lost precision, with the place.
    pub notices: Vec<String>,
    /// How closely each output follows the float model, if it was quantized with samples.
    pub fidelity: Vec<Fidelity>,
}

impl Summary {
    fn of(source: &Source, compiled: &Compiled, written: Written) -> Self {
        let Compiled { model, report } = compiled;
        Self {
            source_format: source.format,
            source_bytes: source.bytes(),
            bytes: written.bytes,
            signatures: Signature::all_of(model),
            operators: written.operators,
            notices: explain::notices(&model.notices),
            fidelity: report.iter().flat_map(Fidelity::all_of).collect(),
        }
    }
}
