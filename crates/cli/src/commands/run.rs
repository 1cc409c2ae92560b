//! `litesmith run`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use litesmith::{Array, Arrays, ElementType, Result, Runner};
use serde::Serialize;

use crate::page::{Page, Report};
use crate::selection::Selection;

#[derive(Args)]
pub struct Arguments {
    /// An .npz file with an array for each input name, or an .npy file for a lone input
    #[arg(long, value_name = "IN.npz")]
    inputs: Option<PathBuf>,
    /// Where to save the outputs, under their names
    #[arg(short = 'o', value_name = "OUT.npz")]
    destination: Option<PathBuf>,
    /// How many threads to compute with
    #[arg(long, value_name = "N", default_value = "1")]
    threads: NonZeroUsize,
    /// Use only the plain kernels, which are slower
    #[arg(long)]
    reference: bool,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Serialize)]
pub struct Answer {
    path: Option<String>,
    outputs: Vec<Output>,
}

#[derive(Serialize)]
struct Output {
    name: String,
    element_type: ElementType,
    shape: Vec<usize>,
    #[serde(skip)]
    array: Array,
}

impl Arguments {
    pub fn load(&self) -> Result<Runner> {
        let options = self.selection.options().threads(self.threads.get());
        let options = options.reference_kernels(self.reference);
        Runner::load(&self.selection.model, &options)
    }
}

pub fn run(arguments: Arguments) -> Result<Answer> {
    let mut runner = arguments.load()?;
    if let Some(destination) = &arguments.destination {
        litesmith::check_distinct(destination, runner.files().iter().chain(&arguments.inputs))?;
    }
    let inputs = arguments.inputs.as_ref().map(Arrays::read).transpose()?;
    let outputs = runner.run(&inputs.unwrap_or_default())?;
    if let Some(destination) = &arguments.destination {
        outputs.write(destination)?;
    }
    let output = |(name, array): (&str, &Array)| Output {
        name: name.to_owned(),
        element_type: array.element_type(),
        shape: array.shape().to_vec(),
        array: array.clone(),
    };
    Ok(Answer {
        path: arguments.destination.map(|path| path.display().to_string()),
        outputs: outputs.iter().map(output).collect(),
    })
}

impl Report for Answer {
    fn write(&self, page: &mut Page) {
        match &self.path {
            Some(path) => page.line(format!("wrote {path}")),
            None => page.line("outputs, which -o would save"),
        }
        page.table(self.outputs.iter().map(|output| {
            let ty = format!("{}{:?}", output.element_type, output.shape);
            [output.name.clone(), ty, output.array.to_string()]
        }));
    }
}
