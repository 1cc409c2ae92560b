//! Calls a model in litesmith's own engine.

use std::fmt;
use std::path::{Path, PathBuf};

use litesmith_engine::Engine;

use crate::arguments::arguments;
use crate::error::Result;
use crate::source::Source;
use crate::{Array, Arrays, Options, Signature, explain};

/// A model that is ready to be called. Its variables keep their values from one call to the next.
///
/// An array goes to the input of its name, and a lone array to a lone input. Arrays named `arr_0`,
/// `arr_1` and so on go to the inputs in order. An array of another numeric type is taken if its
/// integers keep their values, or its floats are only rounded.
pub struct Runner {
    engine: Engine,
    signatures: Vec<Signature>,
    files: Vec<PathBuf>,
}

impl Runner {
    /// Loads a model of any format, as it is: no optimization has a part in its answers.
    ///
    /// The files must not change while the runner lasts, because weights are read from them.
    pub fn load(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        Self::new(&Source::open(path.as_ref())?, options)
    }

    /// Loads the contents of a `.tflite` file.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        Self::new(&Source::in_memory(bytes), &Options::new())
    }

    fn new(source: &Source, options: &Options) -> Result<Self> {
        let model = source.read(&options.selected()?)?;
        Ok(Self {
            engine: Engine::with_options(&model, &options.engine_options()?)
                .map_err(explain::running)?,
            signatures: Signature::all_of(&model),
            files: source.files_with(options),
        })
    }

    /// The ways to call the model.
    pub fn signatures(&self) -> &[Signature] {
        &self.signatures
    }

    /// The files that the model and its options were read from.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// Returns its variables to their values before the first call.
    pub fn reset(&mut self) -> Result<()> {
        self.engine.reset().map_err(explain::running)
    }

    /// Calls the model's only signature, or else `serving_default`.
    pub fn run(&mut self, inputs: &Arrays) -> Result<Arrays> {
        self.call(Signature::default_among(&self.signatures)?, inputs)
    }

    /// Calls the signature with this key.
    pub fn run_signature(&mut self, key: &str, inputs: &Arrays) -> Result<Arrays> {
        self.call(Signature::find(&self.signatures, key)?, inputs)
    }

    fn call(&mut self, position: usize, inputs: &Arrays) -> Result<Arrays> {
        let signature = &self.signatures[position];
        let results = self.engine.run(position, &arguments(signature, inputs)?);
        let results = results.map_err(explain::running)?;
        let names = signature.outputs.iter().map(|port| &port.name);
        Ok(names.zip(results.into_iter().map(Array)).collect())
    }
}

impl fmt::Debug for Runner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Runner");
        fields.field("signatures", &self.signatures);
        fields.finish_non_exhaustive()
    }
}
