//! A model between passes, as MLIR text.

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};

use litesmith_engine::fold;
use litesmith_ir::Model;
use litesmith_optimize::Settings;
use serde::Serialize;

use crate::convert::{selection, settings};
use crate::destination::{Destination, check_distinct};
use crate::source::Source;
use crate::{Error, ErrorKind, Options, Result, census, explain};

/// A model of any format in litesmith's own operators, on which single passes can run.
///
/// `{:#}` gives MLIR text that reads back to the same model. `{}` leaves out the elements of large
/// constants.
pub struct Module {
    model: Model,
    settings: Settings,
    /// The files that it was read from.
    sources: Vec<PathBuf>,
}

/// One of the optimizer's passes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pass {
    /// What [`Module::run`] calls it.
    pub name: &'static str,
    /// The rewrites that it applies, unless it is a single algorithm.
    pub rules: Vec<&'static str>,
}

/// The passes of a conversion that does not quantize, in order. Some occur more than once.
pub fn passes() -> Vec<Pass> {
    litesmith_optimize::pass_names()
        .into_iter()
        .map(|(name, rules)| Pass { name, rules })
        .collect()
}

impl Module {
    /// Reads the part of a model that the options select. No pass has run on it.
    pub fn read(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let source = Source::open(path.as_ref())?;
        Ok(Self {
            model: source.read(&selection(options)?)?,
            settings: settings(options)?,
            sources: source.files_with(options),
        })
    }

    /// Runs a pass, after folding constants and removing what is dead or repeated. Gives the name
    /// of the rule behind each rewrite.
    pub fn run(&mut self, pass: &str) -> Result<Vec<&'static str>> {
        let position = passes()
            .iter()
            .position(|known| known.name == pass)
            .ok_or_else(|| {
                let error = Error::new(
                    ErrorKind::Options,
                    format!("there is no pass named {pass:?}"),
                );
                error.with_help("`litesmith opt --list-passes` lists them")
            })?;
        let rewrites =
            litesmith_optimize::run_pass(position, &mut self.model, &self.settings, fold);
        Ok(rewrites
            .map_err(explain::compiling)?
            .into_iter()
            .map(|rewrite| rewrite.rule)
            .collect())
    }

    /// How many operators it has.
    pub fn operators(&self) -> usize {
        census::nodes(&self.model).count()
    }

    /// As in [`Summary::notices`](crate::Summary::notices).
    pub fn notices(&self) -> Vec<String> {
        explain::notices(&self.model.notices)
    }

    /// Writes all its text to a file, which appears whole or not at all.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        check_distinct(&path, &self.sources)?;
        let mut file = Destination::create(path.as_ref())?;
        write!(file.writer(), "{self:#}").map_err(|cause| file.failure(cause))?;
        file.finish()
    }
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.model.fmt(f)
    }
}
