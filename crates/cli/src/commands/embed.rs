//! `litesmith embed`.

use std::path::PathBuf;

use clap::Args;
use litesmith::{Arrays, Embedded, Result};

use super::{write_arena, write_notices};
use crate::page::{Page, Report, scaled};
use crate::selection::Selection;

#[derive(Args)]
pub struct Arguments {
    /// The folder to write the source files into
    #[arg(short = 'o', value_name = "DIR")]
    folder: PathBuf,
    /// The self-test's input, as for run; made up by default
    #[arg(long, value_name = "IN.npz")]
    inputs: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(arguments: Arguments) -> Result<Embedded> {
    let inputs = arguments.inputs.as_ref().map(Arrays::read).transpose()?;
    let (model, options) = (&arguments.selection.model, arguments.selection.options());
    litesmith::embed(model, &arguments.folder, inputs.as_ref(), &options)
}

impl Report for Embedded {
    fn write(&self, page: &mut Page) {
        let (size, namespace) = (scaled(self.model_bytes), &self.namespace);
        page.line(format!(
            "wrote a model of {size}B, in namespace {namespace}"
        ));
        page.table(self.files.iter().map(|path| [path.display().to_string()]));
        write_arena(page, &self.arena);
        write_notices(page, &self.notices);
    }
}
