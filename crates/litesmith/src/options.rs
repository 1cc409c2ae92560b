//! What a caller can ask for.

mod quantizing;

use std::path::PathBuf;
use std::sync::Arc;

use litesmith_engine::Kernels;
use litesmith_ir::{Defined, Selection};
use litesmith_mlir::Library;
use litesmith_tensor::limits;

use self::quantizing::Written;
pub use self::quantizing::{Effort, Precision, Progress};
use crate::calibration::{Calibration, Normalization, Stored};
use crate::{Result, explain, source};

/// Which part of a model to take, and how to convert it. Each method may be repeated.
///
/// ```
/// let options = litesmith::Options::new()
///     .output("logits")
///     .input_shape("image", [None, Some(224), Some(224), Some(3)]);
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Options {
    pub(crate) selection: Selection,
    pub(crate) definitions: Vec<PathBuf>,
    pub(crate) disabled: Vec<String>,
    pub(crate) target: Option<PathBuf>,
    pub(crate) runtime_version: Option<String>,
    pub(crate) labels: Option<PathBuf>,
    pub(crate) skips_check: bool,
    pub(crate) depfile: Option<PathBuf>,
    pub(crate) trace: Option<PathBuf>,
    #[cfg(test)]
    pub(crate) has_broken_rule: bool,
    pub(crate) engine: litesmith_engine::Options,
    /// Its recipe is empty until `precision` and `recipe` are read into it.
    pub(crate) quantization: litesmith_quantize::Request,
    pub(crate) precision: Option<Precision>,
    pub(crate) recipe: Option<Written>,
    pub(crate) calibration: Vec<Calibration>,
    pub(crate) normalization: Option<Normalization>,
    pub(crate) statistics: Vec<Stored>,
}

impl Options {
    /// The whole model, with every optimization.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the signature with this key. All serving signatures are taken by default.
    pub fn signature(mut self, key: impl Into<String>) -> Self {
        self.selection.signatures.push(key.into());
        self
    }

    /// Takes the graph of a SavedModel that has this tag, along with the others given.
    pub fn tag(mut self, tag: impl Into<String>) -> Self {
        self.selection.tags.push(tag.into());
        self
    }

    /// Cuts the graph at `NAME` or `NAME:N`, which becomes an input.
    pub fn input(mut self, name: impl Into<String>) -> Self {
        self.selection.inputs.push(name.into());
        self
    }

    /// Cuts the graph at `NAME` or `NAME:N`, which becomes an output.
    pub fn output(mut self, name: impl Into<String>) -> Self {
        self.selection.outputs.push(name.into());
        self
    }

    /// Fixes the shape of an input. `None` leaves a dimension as the model has it.
    pub fn input_shape(
        mut self,
        name: impl Into<String>,
        shape: impl IntoIterator<Item = Option<usize>>,
    ) -> Self {
        let shape = shape.into_iter().collect();
        self.selection.input_shapes.push((name.into(), shape));
        self
    }

    /// Makes NHWC of the NCHW images among the inputs and outputs. Shapes given to
    /// [`Self::input_shape`] stay in the source's order.
    pub fn channels_last(mut self, reorder: bool) -> Self {
        self.selection.channels_last = reorder;
        self
    }

    /// Says what will run the file: `litert` (the default), `xnnpack`, `gpu`, `qualcomm`,
    /// `edgetpu`, `micro`, `ethos-u`, or the path of a target file.
    pub fn target(mut self, target: impl Into<PathBuf>) -> Self {
        self.target = Some(target.into());
        self
    }

    /// Stores the class names in a text file, one on each line, as the metadata that MediaPipe
    /// and the Task Library read.
    pub fn labels(mut self, path: impl Into<PathBuf>) -> Self {
        self.labels = Some(path.into());
        self
    }

    /// Names the oldest runtime that must load the file, by TensorFlow Lite's version, such as
    /// `2.14`. Newer operators are respelled or refused.
    pub fn runtime_version(mut self, version: impl Into<String>) -> Self {
        self.runtime_version = Some(version.into());
        self
    }

    /// Computes with this many threads; no result depends on that. By default a
    /// [`Runner`](crate::Runner) has one, and quantization one for each core.
    pub fn threads(mut self, threads: usize) -> Self {
        self.engine.threads = threads;
        self.quantization.threads = threads.min(limits::THREADS);
        self
    }

    /// Keeps a [`Runner`](crate::Runner) to its plain kernels, which are slower.
    pub fn reference_kernels(mut self, only: bool) -> Self {
        self.engine.kernels = if only {
            Kernels::Reference
        } else {
            Kernels::Tuned
        };
        self
    }

    /// Keeps what LiteRT's builtins cannot do as TensorFlow's own operators. The file then needs
    /// the Flex delegate.
    pub fn allow_flex(mut self, allow: bool) -> Self {
        self.selection.allowed.flex = allow;
        self
    }

    /// Keeps what LiteRT's builtins cannot do, and functions that are marked as custom operators,
    /// as operators that the application must register.
    pub fn allow_custom(mut self, allow: bool) -> Self {
        self.selection.allowed.custom = allow;
        self
    }

    /// Adds a file of MLIR functions that define operators by known ones.
    pub fn ops(mut self, path: impl Into<PathBuf>) -> Self {
        self.definitions.push(path.into());
        self
    }

    /// The selection, with the definitions read.
    pub(crate) fn selected(&self) -> Result<Selection> {
        let mut selection = self.selection.clone();
        if !self.definitions.is_empty() {
            let mut library = Library::new(selection.allowed.custom);
            for path in &self.definitions {
                let added = library.add(path.display().to_string(), &source::definitions(path)?);
                added.map_err(|error| explain::mlir(error, path))?;
            }
            selection.allowed.defined = Defined(Some(Arc::new(library)));
        }
        Ok(selection)
    }

    /// Skips the self-check, which runs the converted file beside its source before it is kept.
    pub fn no_verify(mut self, skip: bool) -> Self {
        self.skips_check = skip;
        self
    }

    /// Writes the time of each pass of a conversion, or of each operator of a
    /// [`bench`](crate::bench()), to a file that Perfetto opens.
    pub fn trace(mut self, path: impl Into<PathBuf>) -> Self {
        self.trace = Some(path.into());
        self
    }

    /// Makes [`convert`](crate::convert()) list the files that it has read, for Make and Ninja.
    pub fn depfile(mut self, path: impl Into<PathBuf>) -> Self {
        self.depfile = Some(path.into());
        self
    }

    /// The files that the options name to be read.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let mut files = self.calibration_files();
        files.extend(self.target_file().map(PathBuf::from));
        files.extend(self.labels.clone());
        files.extend(self.definitions.clone());
        files
    }

    /// Switches off the rewrite of this name.
    pub fn disable(mut self, rule: impl Into<String>) -> Self {
        self.disabled.push(rule.into());
        self
    }
}
