//! Says what is in a model, even one that cannot be converted.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use litesmith_ir::{Model, Selection};
use litesmith_tensorflow::{DeclaredSignature, Input, survey_graph_def, survey_saved_model};
use serde::Serialize;

use crate::arena::Arena;
use crate::census::Census;
use crate::convert::{Compiled, compile, write};
use crate::source::Source;
use crate::{Delegation, TensorGroup, explain};
use crate::{Error, ErrorKind, Format, OperatorUse, Options, Port, Result, Signature};

/// What is in a model.
///
/// A `.tflite` file is described as it is, and any other model as [`convert`](crate::convert())
/// would write it.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// What the model is.
    pub format: Format,
    /// The size of its files together.
    pub bytes: u64,
    /// The tags of each graph of a SavedModel.
    pub tag_sets: Vec<Vec<String>>,
    /// The placeholders that a frozen graph's likely outputs depend on.
    pub likely_inputs: Vec<Port>,
    /// The values of a frozen graph that nothing uses.
    pub likely_outputs: Vec<String>,
    /// How often each operator or Keras layer occurs in the file, whether or not it is needed.
    pub source_operators: BTreeMap<String, usize>,
    /// The ways to call it. Where there is an obstacle, these are what the source declares.
    pub signatures: Vec<Signature>,
    /// Its LiteRT operators, by name.
    pub operators: Vec<OperatorUse>,
    /// Its tensors, by type and quantization.
    pub tensors: Vec<TensorGroup>,
    /// How much of it the target runs, unless the target is LiteRT's own kernels.
    pub delegation: Option<Delegation>,
    /// The size of each blob that it carries for applications, by name.
    pub metadata: BTreeMap<String, u64>,
    /// The size of the archive of labels and other files that is appended to it.
    pub archive_bytes: Option<u64>,
    /// The [`Arena::bytes`] that it needs, if the target is TFLite Micro.
    pub arena_bytes: Option<u64>,
    /// What that is made of.
    pub arena: Option<Arena>,
    /// As in [`Summary::notices`](crate::Summary::notices).
    pub notices: Vec<String>,
    /// Why it cannot be converted as it stands.
    pub obstacle: Option<Error>,
}

/// Describes the model at `path`. Fails if it is damaged, or if the options do not fit it.
pub fn inspect(path: impl AsRef<Path>, options: &Options) -> Result<Inspection> {
    let (source, target) = (Source::open(path.as_ref())?, options.load_target()?);
    let mut inspection = Inspection::of_file(&source);
    inspection.survey(&source, &options.selection)?;
    let is_whole = options.selection == Selection::default();
    match as_written(&source, options) {
        Ok((model, census, arena)) => {
            inspection.describe(&model, census);
            inspection.arena_bytes = arena.as_ref().map(|arena| arena.bytes);
            inspection.arena = arena;
            inspection.delegation = Delegation::of(&model, &target);
        }
        Err(error) => match error.kind() {
            ErrorKind::Unsupported | ErrorKind::Internal => inspection.obstacle = Some(error),
            // The model needs options, and what is known of it helps to choose them.
            ErrorKind::Options if is_whole => inspection.obstacle = Some(error),
            _ => return Err(error),
        },
    }
    Ok(inspection)
}

fn as_written(source: &Source, options: &Options) -> Result<(Model, Census, Option<Arena>)> {
    if source.format == Format::Tflite {
        let model = source.read(&options.selected()?)?;
        let census = Census::of(&model);
        let in_micro = options.load_target()?.plans_memory;
        let arena = in_micro.then(|| Arena::of_file(&source.contents, &source.path));
        return Ok((model, census, arena.transpose()?));
    }
    let Compiled { model, arena, .. } = compile(source, options)?;
    let mut census = Census::of(&model);
    // Only the writer knows all that LiteRT would refuse.
    census.recount(write(&model, io::empty(), &source.path)?.operators);
    Ok((model, census, arena))
}

impl Inspection {
    fn of_file(source: &Source) -> Self {
        Self {
            format: source.format,
            bytes: source.bytes(),
            tag_sets: Vec::new(),
            likely_inputs: Vec::new(),
            likely_outputs: Vec::new(),
            source_operators: BTreeMap::new(),
            signatures: Vec::new(),
            operators: Vec::new(),
            tensors: Vec::new(),
            delegation: None,
            metadata: BTreeMap::new(),
            archive_bytes: None,
            arena_bytes: None,
            arena: None,
            notices: Vec::new(),
            obstacle: None,
        }
    }

    fn survey(&mut self, source: &Source, selection: &Selection) -> Result<()> {
        let flawed = |error| explain::tensorflow(error, &source.path);
        match source.format {
            Format::SavedModel => {
                let survey =
                    survey_saved_model(&source.contents, &selection.tags).map_err(flawed)?;
                self.tag_sets = survey.tag_sets;
                self.signatures = survey.signatures.into_iter().map(signature).collect();
                self.source_operators = survey.operators;
            }
            Format::GraphDef => {
                let survey = survey_graph_def(&source.contents).map_err(flawed)?;
                self.likely_inputs = ports(survey.inputs);
                self.likely_outputs = survey.outputs;
                self.source_operators = survey.operators;
            }
            Format::Keras | Format::KerasHdf5 => {
                match litesmith_keras::survey(&source.path, &source.contents) {
                    Ok(survey) => {
                        self.signatures = vec![signature(survey.signature)];
                        self.source_operators = survey.classes;
                    }
                    // That shows as the obstacle.
                    Err(litesmith_keras::Error::Subclassed(_)) => {}
                    Err(error) => return Err(explain::keras(error, source)),
                }
            }
            Format::Onnx => self.survey_onnx(source)?,
            Format::Mlir => {
                let survey = litesmith_mlir::survey(&source.contents)
                    .map_err(|error| explain::mlir(error, &source.path))?;
                let declared =
                    survey
                        .signatures
                        .into_iter()
                        .map(|(key, inputs, outputs)| DeclaredSignature {
                            key,
                            inputs,
                            outputs,
                        });
                self.signatures = declared.map(signature).collect();
                self.source_operators = survey.operators;
            }
            Format::Tflite => {}
        }
        Ok(())
    }

    fn survey_onnx(&mut self, source: &Source) -> Result<()> {
        let survey = litesmith_onnx::survey(&source.contents)
            .map_err(|error| explain::onnx(error, &source.path))?;
        self.signatures = vec![signature(DeclaredSignature {
            key: litesmith_ir::Entry::DEFAULT_NAME.into(),
            inputs: survey.inputs,
            outputs: survey.outputs,
        })];
        self.source_operators = survey.operators;
        Ok(())
    }

    fn describe(&mut self, model: &Model, census: Census) {
        self.signatures = Signature::all_of(model);
        self.operators = census.operators.into_values().collect();
        self.tensors = census.tensors.into_values().collect();
        for (name, contents) in &model.metadata {
            *self.metadata.entry(name.clone()).or_default() += contents.len() as u64;
        }
        self.archive_bytes = model.archive.as_ref().map(|archive| archive.len() as u64);
        self.notices = explain::notices(&model.notices);
    }
}

fn signature(declared: DeclaredSignature) -> Signature {
    Signature {
        key: declared.key,
        aliases: Vec::new(),
        inputs: ports(declared.inputs),
        outputs: ports(declared.outputs),
    }
}

fn ports(declared: Vec<Input>) -> Vec<Port> {
    let port = |Input { name, dtype, shape }| Port {
        name,
        element_type: crate::ElementType(dtype),
        shape: shape.0,
        quantization: None,
    };
    declared.into_iter().map(port).collect()
}
