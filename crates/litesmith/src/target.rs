//! Finds the target that the options name.

use litesmith_deploy::target_file;
use litesmith_engine::Rounding;
use litesmith_optimize::target::Target;

use crate::Options;
use crate::error::{Error, ErrorKind, Result, quoted};

impl Options {
    /// How the engine computes, with the integer arithmetic of the target.
    pub(crate) fn engine_options(&self) -> Result<litesmith_engine::Options> {
        let rounding = match self.load_target()?.rounds_as_micro {
            true => Rounding::Micro,
            false => Rounding::LiteRt,
        };
        Ok(litesmith_engine::Options {
            rounding,
            ..self.engine.clone()
        })
    }

    /// What will run the file: LiteRT's own kernels, unless the options name something else.
    pub(crate) fn load_target(&self) -> Result<Target> {
        let Some(name) = &self.target else {
            return Ok(Target::default());
        };
        let target = name.to_str().and_then(target_file::built_in);
        target.ok_or_else(|| {
            let known = Vec::from_iter(target_file::built_in_names()).join(", ");
            let message = format!("there is no target {}", quoted(name));
            Error::new(ErrorKind::Options, message).with_help(format!("choose from {known}"))
        })
    }
}
