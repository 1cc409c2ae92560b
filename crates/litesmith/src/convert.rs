//! The pipeline: find, read and lower, compile, write.

use std::collections::BTreeMap;
use std::io::{Cursor, Seek, Write};
use std::path::Path;

use litesmith_engine::fold;
use litesmith_ir::Model;
use litesmith_optimize::Settings;
use litesmith_tflite::Written;
use serde::Serialize;

use crate::destination::{Destination, check_distinct};
use crate::error::Result;
use crate::fallback::with_fallbacks;
use crate::source::{IN_MEMORY, Source};
use crate::{Format, Options, Signature, explain};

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
    let model = compile(&source, options)?;
    let mut destination = Destination::create(path)?;
    let written = write(&model, destination.writer(), path)?;
    destination.finish()?;
    Ok(Summary::of(&source, &model, written))
}

/// Converts the model at `source` to the contents of a `.tflite` file.
pub fn convert_to_bytes(source: impl AsRef<Path>, options: &Options) -> Result<Converted> {
    let source = Source::open(source.as_ref())?;
    let (model, mut bytes) = (compile(&source, options)?, Vec::new());
    let written = write(&model, Cursor::new(&mut bytes), Path::new(IN_MEMORY))?;
    let summary = Summary::of(&source, &model, written);
    Ok(Converted { bytes, summary })
}

/// Reads a model, optimizes it, and leaves only operators that LiteRT has.
pub(crate) fn compile(source: &Source, options: &Options) -> Result<Model> {
    with_fallbacks(&options.selection, |selection| {
        optimize(source.read(selection)?, options)
    })
}

fn optimize(mut model: Model, options: &Options) -> Result<Model> {
    let settings = Settings {
        disabled: options.disabled.clone(),
        ..Settings::default()
    };
    litesmith_optimize::compile(&mut model, &settings, fold).map_err(explain::compiling)?;
    Ok(model)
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
}

impl Summary {
    fn of(source: &Source, model: &Model, written: Written) -> Self {
        Self {
            source_format: source.format,
            source_bytes: source.bytes(),
            bytes: written.bytes,
            signatures: Signature::all_of(model),
            operators: written.operators,
            notices: explain::notices(&model.notices),
        }
    }
}
