//! The pipeline: find, read and lower, optimize, quantize, legalize, write, check.

use std::collections::BTreeMap;
use std::io::{Cursor, Seek, Write};
use std::path::{Path, PathBuf};

use litesmith_engine::fold;
use litesmith_ir::trace::stage;
use litesmith_ir::{Model, Selection};
use litesmith_optimize::Settings;
use litesmith_quantize::{Quantized, Report, quantize};
use litesmith_tensor::Storage;
use litesmith_tflite::Written;
use serde::Serialize;

use crate::arena::{self, Arena};
use crate::check::Lineage;
use crate::destination::{Destination, check_distinct};
use crate::error::Result;
use crate::fallback::with_fallbacks;
use crate::metadata::Description;
use crate::source::{IN_MEMORY, Source};
use crate::trace::traced;
use crate::{Check, Fidelity, Format, Options, Signature, calibration, explain, quantization};
use crate::{Delegation, Float16Check, depfile, fitting, float16};

/// Converts the model at `source` to a `.tflite` file.
///
/// The file appears whole or not at all, and one that is there already survives a failure.
pub fn convert(
    source: impl AsRef<Path>,
    destination: impl AsRef<Path>,
    options: &Options,
) -> Result<Summary> {
    let (source, path) = (Source::open(source.as_ref())?, destination.as_ref());
    let read = source.files_with(options);
    let read = || read.iter().map(PathBuf::as_path);
    check_distinct(path, read())?;
    let depfile = options.depfile.as_deref().map(|depfile| {
        check_distinct(depfile, read().chain([path]))?;
        depfile::draft(depfile, path, read())
    });
    let depfile = depfile.transpose()?;
    let others = read().chain([path]).chain(options.depfile.as_deref());
    let (file, summary) = traced(options, others, || {
        let compiled = compile(&source, options)?;
        let mut file = Destination::create(path)?;
        let written = write(&compiled.model, file.writer(), path)?;
        options.begin("checking")?;
        let check = compiled.check(|| match file.contents()? {
            Some(contents) => Ok(contents),
            None => Ok(write_to_memory(&compiled.model)?.0.into()),
        })?;
        Ok((file, Summary::of(&source, &compiled, written, check)))
    })?;
    options.begin("writing")?;
    depfile.into_iter().try_for_each(Destination::finish)?;
    file.finish()?;
    Ok(summary)
}

/// Converts the model at `source` to the contents of a `.tflite` file.
pub fn convert_to_bytes(source: impl AsRef<Path>, options: &Options) -> Result<Converted> {
    let source = Source::open(source.as_ref())?;
    let read = source.files_with(options);
    traced(options, read.iter().map(PathBuf::as_path), || {
        let compiled = compile(&source, options)?;
        let (bytes, written) = write_to_memory(&compiled.model)?;
        options.begin("checking")?;
        let check = compiled.check(|| Ok(bytes.clone().into()))?;
        let summary = Summary::of(&source, &compiled, written, check);
        Ok(Converted { bytes, summary })
    })
}

/// A model that has only operators that LiteRT has.
pub(crate) struct Compiled {
    pub model: Model,
    /// What quantizing did, if there was any.
    pub report: Option<Report>,
    /// How it divides between the target and its fallback.
    pub delegation: Option<Delegation>,
    float16: Option<Float16Check>,
    /// What it needs in TFLite Micro, if that is the target.
    pub arena: Option<Arena>,
    /// What the self-check needs, unless it is switched off.
    lineage: Option<Lineage>,
}

impl Compiled {
    fn check(&self, file: impl FnOnce() -> Result<Storage>) -> Result<Check> {
        match &self.lineage {
            Some(lineage) => stage("check", || lineage.check(file()?)),
            None => Ok(Check::switched_off()),
        }
    }
}

/// Reads a model, optimizes it, quantizes it if asked, and fits it to LiteRT's kernels.
pub(crate) fn compile(source: &Source, options: &Options) -> Result<Compiled> {
    let options = &options.with_recipe_read()?;
    let (request, target) = (&options.quantization, options.load_target()?);
    fitting::check_precision(request, &target)?;
    let description = Description::read(options)?;
    let ((mut model, mut lineage), mut report) = (prepare(source, options)?, None);
    options.check_useful(&model, &target)?;
    let (mut observed, mut in_float16) = (Vec::new(), None);
    if request.applies_to(&model) || options.has_samples() {
        observed = stage("calibrate", || calibration::observe(&mut model, options))?;
    }
    if target.computes_in_float16 {
        in_float16 = stage("float16", || {
            float16::check(&mut model, &target, &observed, options)
        })?;
    }
    if request.applies_to(&model) {
        // Trained ranges round numbers, and the quantizer takes them out of its float model.
        let trained = request.keeps_trained_ranges(&model).then(|| model.clone());
        let Quantized {
            float,
            quantized,
            report: found,
        } = stage("quantize", || quantize(model, observed, request, &target))
            .map_err(quantization::explain)?;
        if let Some(lineage) = &mut lineage {
            lineage.quantizing = Some([trained.unwrap_or(float), quantized.clone()]);
        }
        (model, report) = (quantized, Some(found));
    }
    let mut model = finish(model, options)?;
    fitting::check_operators(&model, &target)?;
    let lack = fitting::lack_of_integers(&model, &target);
    model.notices.extend(lack);
    description.attach(&mut model)?;
    let arena = target
        .plans_memory
        .then(|| stage("arena", || arena::plan(&mut model)));
    Ok(Compiled {
        arena: arena.transpose()?,
        delegation: Delegation::of(&model, &target),
        float16: in_float16,
        model,
        report,
        lineage,
    })
}

/// The optimized float model, which is what is calibrated and quantized, and where it came from.
pub(crate) fn prepare(source: &Source, options: &Options) -> Result<(Model, Option<Lineage>)> {
    let (target, mut lineage) = (options.load_target()?, None);
    let selection = selection(options)?;
    let optimized = |selection: &Selection| {
        options.begin("optimizing")?;
        let mut model = stage("read", || source.read(selection))?;
        fitting::check_sizes(&model, &target)?;
        let settings = Settings {
            keep_trained_ranges: options.quantization.keeps_trained_ranges(&model),
            ..settings(options)?
        };
        lineage = (!options.skips_check).then(|| Lineage {
            source: model.clone(),
            has_declared_shapes: source.format == Format::Tflite,
            quantizing: None,
            settings: settings.clone(),
        });
        litesmith_optimize::prepare(&mut model, &settings, fold).map_err(explain::compiling)?;
        Ok(model)
    };
    let model = with_fallbacks(&selection, optimized, |model| finish(model, options))?;
    Ok((model, lineage))
}

fn finish(mut model: Model, options: &Options) -> Result<Model> {
    litesmith_optimize::finish(&mut model, &settings(options)?, fold)
        .map_err(explain::compiling)?;
    Ok(model)
}

/// What is read of a model for the target.
pub(crate) fn selection(options: &Options) -> Result<Selection> {
    Ok(Selection {
        single_batch: !options.load_target()?.dynamic_sizes,
        ..options.selected()?
    })
}

pub(crate) fn settings(options: &Options) -> Result<Settings> {
    Ok(Settings {
        disabled: options.disabled.clone(),
        target: options.load_target()?,
        #[cfg(test)]
        has_broken_rule: options.has_broken_rule,
        ..Settings::default()
    })
}

pub(crate) fn write(model: &Model, output: impl Write + Seek, path: &Path) -> Result<Written> {
    let written = stage("write", || litesmith_tflite::write(model, output));
    written.map_err(|error| explain::writing(error, path))
}

pub(crate) fn write_to_memory(model: &Model) -> Result<(Vec<u8>, Written)> {
    let mut bytes = Vec::new();
    let written = write(model, Cursor::new(&mut bytes), Path::new(IN_MEMORY))?;
    Ok((bytes, written))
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
    /// The oldest runtime that loads it, by TensorFlow Lite's version.
    pub oldest_runtime: String,
    /// How much of it the target runs, unless the target is LiteRT's own kernels.
    pub delegation: Option<Delegation>,
    /// What simulated float16 has shown, for a target that computes in it.
    pub float16: Option<Float16Check>,
    /// Each way in which it differs from the source, such as lost precision, with the place.
    pub notices: Vec<String>,
    /// How closely each output follows the float model, if it was quantized with samples.
    pub fidelity: Vec<Fidelity>,
    /// What the self-check has compared. A file that fails it is not written.
    pub check: Check,
    /// The [`Arena::bytes`] that it needs, if the target is TFLite Micro.
    pub arena_bytes: Option<u64>,
}

impl Summary {
    fn of(source: &Source, compiled: &Compiled, written: Written, check: Check) -> Self {
        let Compiled { model, report, .. } = compiled;
        Self {
            source_format: source.format,
            source_bytes: source.bytes(),
            bytes: written.bytes,
            signatures: Signature::all_of(model),
            operators: written.operators,
            oldest_runtime: written.release.to_string(),
            delegation: compiled.delegation.clone(),
            float16: compiled.float16.clone(),
            notices: explain::notices(&model.notices),
            fidelity: report.iter().flat_map(Fidelity::all_of).collect(),
            check,
            arena_bytes: compiled.arena.as_ref().map(|arena| arena.bytes),
        }
    }
}
