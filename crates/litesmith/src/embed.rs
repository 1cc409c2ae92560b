//! Writes a model as C++ source for TFLite Micro.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use litesmith_deploy::micro::{Embedding, SelfTest, SourceFile};
use litesmith_engine::Engine;
use litesmith_ir::{Model, Selection};
use litesmith_quantize::has_state;
use litesmith_tflite::outline::Outline;
use serde::Serialize;

use crate::arena::{check_one_signature, measure};
use crate::arguments::arguments;
use crate::convert::convert_to_bytes;
use crate::destination::{Destination, check_distinct};
use crate::error::{Error, ErrorKind, Result, quoted};
use crate::source::{Source, folder_of};
use crate::{Arena, Arrays, Format, Options, Signature, explain, fitting};

/// How often the self-test calls a model with state, so that the state has a part in the answer.
const CALLS_WITH_STATE: usize = 3;

/// What [`embed`] wrote.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Embedded {
    /// The header, the model with its set-up, and the self-test if there is one.
    #[serde(serialize_with = "as_text")]
    pub files: Vec<PathBuf>,
    /// The C++ namespace of all that they declare.
    pub namespace: String,
    /// The size of the model's array.
    pub model_bytes: u64,
    /// The memory that it needs.
    pub arena: Arena,
    /// What the user should know.
    pub notices: Vec<String>,
}

fn as_text<S: serde::Serializer>(paths: &[PathBuf], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

/// Writes the model at `source` into `folder` as C++ source for TFLite Micro.
///
/// A whole `.tflite` file is embedded as it is, and anything else is converted first. The target is
/// `micro` unless the options name another. The self-test uses `inputs`, or else made-up ones.
pub fn embed(
    source: impl AsRef<Path>,
    folder: impl AsRef<Path>,
    inputs: Option<&Arrays>,
    options: &Options,
) -> Result<Embedded> {
    let (path, folder) = (source.as_ref(), folder.as_ref());
    let source = Source::open(path)?;
    let options = &for_micro(options)?;
    let request = options.with_recipe_read()?.quantization;
    let is_as_it_is = source.format == Format::Tflite
        && options.selection == Selection::default()
        && !request.applies_to(&source.read(&options.selected()?)?);
    let (converted, mut notices) = match is_as_it_is {
        true => (None, Vec::new()),
        false => {
            let converted = convert_to_bytes(path, options)?;
            (
                Some(Source::in_memory(converted.bytes)),
                converted.summary.notices,
            )
        }
    };
    let file = converted.as_ref().unwrap_or(&source);
    let (outline, measured) = measure(&file.contents, &file.path)?;
    let model = as_it_runs(file, &outline)?;
    let target = options.load_target()?;
    fitting::check_operators(&model, target.chain().last().unwrap_or(&target))?;

    let self_test = match self_test(&model, &outline, inputs, options) {
        Ok(test) => Some(test),
        Err(error) if inputs.is_some() => return Err(error),
        Err(error) => {
            notices.push(format!("there is no self-test: {}", error.message()));
            None
        }
    };
    if !measured.is_planned && is_as_it_is && target.plans_memory {
        notices.push("the file has no memory plan; convert --target micro makes one".into());
    }
    let embedding = Embedding {
        name: &name_of(&source),
        file: &file.contents,
        outline: &outline,
        entry: &model.entries[0],
        arena: &measured,
    };
    Ok(Embedded {
        files: write_all(&embedding.files(self_test.as_ref()), folder, &source)?,
        namespace: embedding.identifier(),
        model_bytes: file.contents.len() as u64,
        arena: Arena::new(&outline, &measured),
        notices,
    })
}

fn for_micro(options: &Options) -> Result<Options> {
    let options = match options.target {
        Some(_) => options.clone(),
        None => options.clone().target("micro"),
    };
    let target = options.load_target()?;
    if target
        .chain()
        .all(|each| !each.plans_memory && !each.rounds_as_micro)
    {
        let message = format!("the target {} is not TFLite Micro", target.name);
        return Err(Error::new(ErrorKind::Options, message).with_help("leave out --target"));
    }
    Ok(options)
}

/// Reads a file with each dynamic size at its default, which is all that TFLite Micro looks at.
fn as_it_runs(file: &Source, outline: &Outline) -> Result<Model> {
    let (model, main) = (file.read(&Selection::default())?, &outline.subgraphs[0]);
    check_one_signature(&model)?;
    let names = &model.entries[0].inputs;
    if names.len() != main.inputs.len() {
        let message = format!(
            "{} lists a constant or a repeat among its inputs",
            quoted(&file.path)
        );
        let help = "pass it through convert --target micro first";
        return Err(Error::new(ErrorKind::Unsupported, message).with_help(help));
    }
    let shape = |&tensor: &usize| {
        main.tensors[tensor]
            .shape
            .iter()
            .copied()
            .map(Some)
            .collect()
    };
    file.read(&Selection {
        input_shapes: names
            .iter()
            .cloned()
            .zip(main.inputs.iter().map(shape))
            .collect(),
        ..Selection::default()
    })
}

fn self_test(
    model: &Model,
    outline: &Outline,
    inputs: Option<&Arrays>,
    options: &Options,
) -> Result<SelfTest> {
    let engine_options = options.engine_options()?;
    let inputs = match inputs {
        Some(arrays) => arguments(&Signature::all_of(model)[0], arrays)?,
        None => litesmith_check::sample(model, 0, &engine_options)
            .map_err(|gap| Error::new(ErrorKind::Run, gap.to_string()))?,
    };
    let mut engine = Engine::with_options(model, &engine_options).map_err(explain::running)?;
    let calls = if has_state(model) {
        CALLS_WITH_STATE
    } else {
        1
    };
    let mut outputs = Vec::new();
    for _ in 0..calls {
        outputs = engine.run(0, &inputs).map_err(explain::running)?;
    }
    // A signature may give one tensor under several names, which come last.
    outputs.truncate(outline.subgraphs[0].outputs.len());
    Ok(SelfTest {
        calls,
        inputs,
        outputs,
    })
}

/// The name of a model's file, or of its folder if it is one.
fn name_of(source: &Source) -> String {
    let folder = folder_of(&source.path).canonicalize().unwrap_or_default();
    let name = match source.format {
        Format::SavedModel => folder.file_name(),
        Format::Keras if !source.companions.is_empty() => folder.file_name(),
        _ => source.path.file_stem(),
    };
    name.map(OsStr::to_string_lossy).unwrap_or_default().into()
}

/// No file takes its name before all are written.
fn write_all(files: &[SourceFile], folder: &Path, source: &Source) -> Result<Vec<PathBuf>> {
    let paths: Vec<_> = files.iter().map(|file| folder.join(&file.name)).collect();
    for path in paths.iter().filter(|path| path.exists()) {
        check_distinct(path, source.files())?;
    }
    fs::create_dir_all(folder).map_err(|error| Error::io("make the folder", folder, error))?;
    let mut destinations = Vec::new();
    for (file, path) in files.iter().zip(&paths) {
        let mut destination = Destination::create(path)?;
        let writer = destination.writer();
        let written = writer
            .write_all(file.text.as_bytes())
            .and_then(|()| writer.flush());
        written.map_err(|error| Error::io("write", path, error))?;
        destinations.push(destination);
    }
    destinations.into_iter().try_for_each(Destination::finish)?;
    Ok(paths)
}
