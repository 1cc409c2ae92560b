//! Finds the target that the options name.

use std::collections::BTreeMap;
use std::path::Path;

use litesmith_deploy::target_file;
use litesmith_engine::Rounding;
use litesmith_optimize::target::{Form, Target};
use serde::Serialize;

use crate::error::{Error, ErrorKind, Result, quoted};
use crate::{Options, source};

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
        let target = self.target.as_deref().map(find).transpose()?;
        let target = target.unwrap_or_default();
        let Some(version) = &self.runtime_version else {
            return Ok(target);
        };
        let release = version
            .trim()
            .trim_start_matches('v')
            .parse()
            .map_err(|()| {
                Error::new(
                    ErrorKind::Options,
                    format!("{version:?} is not a runtime version"),
                )
                .with_help("give TensorFlow Lite's numbers, such as 2.14 or 2.16.1")
            })?;
        Ok(target.no_newer_than(release))
    }

    /// The target's file, if it is not a built-in one.
    pub(crate) fn target_file(&self) -> Option<&Path> {
        let is_built_in =
            |name| target_file::built_in_names().any(|known| name == Path::new(known));
        self.target.as_deref().filter(|&name| !is_built_in(name))
    }
}

fn find(name: &Path) -> Result<Target> {
    if let Some(target) = name.to_str().and_then(target_file::built_in) {
        return Ok(target);
    }
    let known = || Vec::from_iter(target_file::built_in_names()).join(", ");
    if !name.exists() {
        let message = format!("{} is neither a built-in target nor a file", quoted(name));
        let help = format!("choose from {}, or give the path of a target file", known());
        return Err(Error::new(ErrorKind::Options, message).with_help(help));
    }
    let contents = source::map(name)?;
    let message = format!("cannot read the target {}", quoted(name));
    let refusal = |cause: String| Error::new(ErrorKind::Options, &message).with_detail(cause);
    let text = str::from_utf8(&contents)
        .map_err(|_| refusal("it is not UTF-8 text".into()).with_help(FORMAT))?;
    target_file::parse(text.trim_start_matches('\u{feff}')).map_err(|error| {
        refusal(error.to_string()).with_help(match error {
            target_file::Error::Version(_) => "use a newer litesmith".to_owned(),
            target_file::Error::UnknownTarget(_) => format!("choose from {}", known()),
            _ => FORMAT.to_owned(),
        })
    })
}

const FORMAT: &str = "a target file is JSON, in the form that docs/targets.md describes";

/// What a target takes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TargetSupport {
    /// Its name.
    pub name: String,
    /// The name of the target that runs what it does not. Without one, such operators are errors.
    pub fallback: Option<String>,
    /// The most axes that a tensor may have, where there is a limit.
    pub highest_rank: Option<usize>,
    /// For each operator that it takes, by name, the limits of each form in words. `None` stands
    /// for all that LiteRT's kernels take.
    pub operators: Option<BTreeMap<String, Vec<String>>>,
}

/// Lists what a target takes, given as to [`Options::target`].
pub fn target_support(target: impl AsRef<Path>) -> Result<TargetSupport> {
    let target = find(target.as_ref())?;
    let described =
        |(name, forms): (String, Vec<Form>)| (name, forms.iter().map(Form::to_string).collect());
    Ok(TargetSupport {
        name: target.name,
        fallback: target.fallback.map(|fallback| fallback.name.clone()),
        highest_rank: target.max_rank,
        operators: target
            .operators
            .map(|all| all.into_iter().map(described).collect()),
    })
}
