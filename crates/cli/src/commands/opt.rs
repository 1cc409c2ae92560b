//! `litesmith opt`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Args;
use litesmith::{Module, Options, Pass, Result};
use serde::Serialize;

use crate::page::{Page, Report, counted};
use crate::selection::Selection;

/// Stands for every pass of a conversion, in order.
const ALL: &str = "all";

#[derive(Args)]
#[command(mut_arg("model", |model| model.required(false).required_unless_present("list_passes")))]
pub struct Arguments {
    /// The file to write; by default the text goes to standard output
    #[arg(short = 'o', value_name = "OUT.mlir")]
    destination: Option<PathBuf>,
    /// The passes to run, in this order, or all; none by default
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    passes: Vec<String>,
    /// Print the model as it was read and after each pass, without its large constants
    #[arg(long)]
    print_after_each: bool,
    /// List the passes of a conversion, in order, with their rules
    #[arg(long, conflicts_with = "model")]
    list_passes: bool,
    #[command(flatten)]
    selection: Option<Selection>,
    /// As for convert
    #[arg(long)]
    allow_flex: bool,
    /// As for convert
    #[arg(long)]
    allow_custom: bool,
    /// Switch off the rewrite of this name; repeatable
    #[arg(long = "disable", value_name = "RULE")]
    disabled: Vec<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Outcome {
    Listed { passes: Vec<Pass> },
    Printed(Printed),
}

#[derive(Serialize)]
pub struct Printed {
    path: Option<String>,
    /// The whole module, unless it has gone to a file or the stages show it.
    text: Option<String>,
    stages: Vec<Stage>,
    notices: Vec<String>,
}

/// The model as it was read, or after a pass.
#[derive(Serialize)]
struct Stage {
    pass: Option<String>,
    operators: usize,
    rewrites: BTreeMap<&'static str, usize>,
    text: Option<String>,
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let Some(selection) = arguments.selection.filter(|_| !arguments.list_passes) else {
        return Ok(Outcome::Listed {
            passes: litesmith::passes(),
        });
    };
    let options = selection
        .options()
        .allow_flex(arguments.allow_flex)
        .allow_custom(arguments.allow_custom);
    let mut module = Module::read(
        &selection.model,
        &arguments.disabled.iter().fold(options, Options::disable),
    )?;
    let stage = |module: &Module, pass: Option<&str>, rules: Vec<&'static str>| {
        let mut rewrites = BTreeMap::new();
        rules
            .into_iter()
            .for_each(|rule| *rewrites.entry(rule).or_default() += 1);
        let text = arguments.print_after_each.then(|| module.to_string());
        Stage {
            pass: pass.map(String::from),
            operators: module.operators(),
            rewrites,
            text,
        }
    };
    let mut stages = vec![stage(&module, None, Vec::new())];
    let expanded = arguments.passes.iter().flat_map(|name| match &**name {
        ALL => litesmith::passes()
            .into_iter()
            .map(|pass| pass.name)
            .collect(),
        name => vec![name],
    });
    for pass in expanded {
        let rules = module.run(pass)?;
        stages.push(stage(&module, Some(pass), rules));
    }
    arguments
        .destination
        .iter()
        .try_for_each(|path| module.write(path))?;
    Ok(Outcome::Printed(Printed {
        text: (arguments.destination.is_none() && !arguments.print_after_each)
            .then(|| format!("{module:#}")),
        path: arguments.destination.map(|path| path.display().to_string()),
        stages,
        notices: module.notices(),
    }))
}

impl Report for Outcome {
    fn write(&self, page: &mut Page) {
        match self {
            Self::Printed(printed) => printed.write(page),
            Self::Listed { passes } => {
                for pass in passes {
                    page.line(pass.name);
                    if !pass.rules.is_empty() {
                        page.list(&pass.rules);
                    }
                }
            }
        }
    }
}

impl Printed {
    /// Whatever stands beside MLIR is a comment.
    fn write(&self, page: &mut Page) {
        let has_text = self.text.is_some() || self.stages.iter().any(|stage| stage.text.is_some());
        let mark = if has_text { "// " } else { "" };
        for stage in &self.stages {
            let when = stage
                .pass
                .as_ref()
                .map_or("as read".to_owned(), |pass| format!("after {pass}"));
            let rewrites = stage
                .rewrites
                .iter()
                .map(|(rule, count)| format!(", {count} {rule}"));
            page.line(format!(
                "{mark}{when}: {}{}",
                counted(stage.operators, "operator"),
                String::from_iter(rewrites)
            ));
            stage
                .text
                .iter()
                .flat_map(|text| text.lines())
                .for_each(|line| page.line(line));
        }
        self.notices
            .iter()
            .for_each(|notice| page.line(format!("{mark}note: {notice}")));
        self.text
            .iter()
            .flat_map(|text| text.lines())
            .for_each(|line| page.line(line));
        self.path
            .iter()
            .for_each(|path| page.line(format!("{mark}wrote {path}")));
    }
}
