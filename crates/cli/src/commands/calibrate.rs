//! `litesmith calibrate`.

use std::path::PathBuf;

use clap::Args;
use litesmith::{Coverage, Result};
use serde::Serialize;

use super::write_notices;
use crate::Host;
use crate::page::{Page, Report, counted, scaled};
use crate::quantizing::Samples;
use crate::selection::Selection;

#[derive(Args)]
pub struct Arguments {
    /// The file of statistics to write
    #[arg(short = 'o', value_name = "STATS")]
    destination: PathBuf,
    /// Store ranges only, and none of the samples themselves
    #[arg(long)]
    no_samples: bool,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    samples: Samples,
}

#[derive(Serialize)]
pub struct Stored {
    path: String,
    bytes: u64,
    signatures: Vec<Coverage>,
    notices: Vec<String>,
}

pub fn run(arguments: Arguments, host: Host) -> Result<Stored> {
    let options = arguments.samples.add_to(arguments.selection.options());
    let model = &arguments.selection.model;
    litesmith::check_distinct(&arguments.destination, [model])?;
    let calibrated = host.work(options, |options| litesmith::calibrate(model, options))?;
    litesmith::check_distinct(&arguments.destination, &calibrated.files)?;
    let statistics = match arguments.no_samples {
        true => calibrated.statistics.without_samples(),
        false => calibrated.statistics,
    };
    Ok(Stored {
        bytes: statistics.write(&arguments.destination)?,
        path: arguments.destination.display().to_string(),
        signatures: statistics.coverage(),
        notices: calibrated.notices,
    })
}

impl Report for Stored {
    fn write(&self, page: &mut Page) {
        page.line(format!("wrote {} ({}B)", self.path, scaled(self.bytes)));
        for coverage in &self.signatures {
            page.heading(format!("signature {}", coverage.signature));
            let mut seen = counted(coverage.samples as usize, "sample");
            if coverage.calls != coverage.samples {
                seen += &format!(" of {} calls in all", coverage.calls);
            }
            let tensors = counted(coverage.tensors, "tensor");
            page.line(format!("  the ranges of {tensors}, over {seen}"));
            page.line(match coverage.kept_samples {
                0 => "  none of the samples themselves".to_owned(),
                kept => {
                    format!("  {kept} of the samples themselves, which --no-samples leaves out")
                }
            });
        }
        write_notices(page, &self.notices);
    }
}
