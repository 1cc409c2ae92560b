//! `litesmith convert`.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use clap::Args;
use litesmith::{Options, Result, Summary};
use serde::Serialize;

use super::delegation::write_delegation;
use super::{ARENA_TERMS, write_check, write_counts, write_notices, write_signatures};
use crate::Host;
use crate::page::{Page, Report, counted, scaled};
use crate::quantizing::{Quantizing, Samples};
use crate::selection::Selection;

#[derive(Args)]
pub struct Arguments {
    /// The file to write; by default the model's name and .tflite, in the current folder
    #[arg(short = 'o', value_name = "OUT")]
    destination: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    /// Keep what has no builtin as TensorFlow's own operators, which need the Flex delegate
    #[arg(long)]
    allow_flex: bool,
    /// Keep what has no builtin, and marked functions, as operators that the application registers
    #[arg(long)]
    allow_custom: bool,
    /// The oldest runtime that must load the file, by TensorFlow Lite's version
    #[arg(long, value_name = "V")]
    runtime_version: Option<String>,
    /// Class names, one on each line, to store as metadata for MediaPipe and the Task Library
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// Skip the self-check, which runs the result beside its source
    #[arg(long)]
    no_verify: bool,
    /// Write the time of each pass as a trace that Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// List the files that were read, for Make and Ninja
    #[arg(long, value_name = "FILE")]
    depfile: Option<PathBuf>,
    /// Switch off the rewrite of this name; repeatable
    #[arg(long = "disable", value_name = "RULE")]
    disabled: Vec<String>,
    #[command(flatten)]
    quantizing: Quantizing,
    #[command(flatten)]
    samples: Samples,
}

#[derive(Serialize)]
pub struct Converted {
    path: String,
    #[serde(flatten)]
    pub summary: Summary,
}

pub fn run(arguments: Arguments, host: Host) -> Result<Converted> {
    let model = &arguments.selection.model;
    let destination = arguments.destination.unwrap_or_else(|| named_after(model));
    let options = arguments.selection.options();
    let options = options.allow_flex(arguments.allow_flex);
    let options = options.allow_custom(arguments.allow_custom);
    let options = arguments.disabled.iter().fold(options, Options::disable);
    let options = arguments
        .runtime_version
        .iter()
        .fold(options, Options::runtime_version);
    let options = arguments.labels.iter().fold(options, Options::labels);
    let options = options.no_verify(arguments.no_verify);
    let options = arguments.depfile.iter().fold(options, Options::depfile);
    let options = arguments.trace.iter().fold(options, Options::trace);
    let options = arguments
        .samples
        .add_to(arguments.quantizing.add_to(options));
    let convert = |options: &Options| litesmith::convert(model, &destination, options);
    Ok(Converted {
        summary: host.work(options, convert)?,
        path: destination.display().to_string(),
    })
}

fn named_after(model: &Path) -> PathBuf {
    let is =
        |part: Option<&OsStr>, text: &str| part.is_some_and(|part| part.eq_ignore_ascii_case(text));
    let name = if model.is_dir() {
        folder_name(model)
    } else if is(model.file_stem(), "saved_model") && !is(model.extension(), "tflite") {
        folder_name(&model.with_file_name("."))
    } else if is(model.with_extension("").extension(), "tar") {
        model.with_extension("").file_stem().map(OsStr::to_owned)
    } else {
        model.file_stem().map(OsStr::to_owned)
    };
    let mut name = name.unwrap_or_else(|| "model".into());
    if is(model.extension(), "tflite") {
        name.push(".optimized");
    }
    name.push(".tflite");
    name.into()
}

/// The last part of a path, even of `.` or `..`.
fn folder_name(folder: &Path) -> Option<OsString> {
    let resolved = || Some(folder.canonicalize().ok()?.file_name()?.to_owned());
    folder.file_name().map(OsStr::to_owned).or_else(resolved)
}

impl Report for Converted {
    fn write(&self, page: &mut Page) {
        let summary = &self.summary;
        let format = summary.source_format.to_string();
        let article = if format.starts_with('O') { "an" } else { "a" };
        page.line(format!(
            "wrote {} ({}B) from {article} {format} ({}B)",
            self.path,
            scaled(summary.bytes),
            scaled(summary.source_bytes),
        ));
        write_signatures(page, &summary.signatures);
        let operators = counted(summary.operators.values().sum(), "operator");
        page.heading(match summary.signatures.len() {
            1 => operators,
            count => format!("{operators} in {count} signatures, which share their weights"),
        });
        write_counts(page, &summary.operators);
        page.line(format!(
            "  the oldest runtime that has them is {}",
            summary.oldest_runtime
        ));
        summary
            .delegation
            .iter()
            .for_each(|each| write_delegation(page, each));
        write_fidelity(page, summary);
        write_check(page, &summary.check, "the source");
        if let Some(simulated) = &summary.float16 {
            let verdict = match simulated.finite && simulated.overflows.is_empty() {
                true => "stays finite",
                false => "OVERFLOWS",
            };
            page.line(format!(
                "{verdict} in simulated float16, on {}",
                counted(simulated.calls, "call")
            ));
        }
        if let Some(bytes) = summary.arena_bytes {
            page.heading(format!("an arena of {bytes} bytes, {ARENA_TERMS}"));
        }
        write_notices(page, &summary.notices);
    }
}

fn write_fidelity(page: &mut Page, summary: &Summary) {
    if !summary.fidelity.is_empty() {
        page.heading("signal to noise, against the float model");
    }
    page.table(summary.fidelity.iter().map(|fidelity| {
        let name = match summary.signatures.len() {
            1 => fidelity.output.clone(),
            _ => format!("{} of {}", fidelity.output, fidelity.signature),
        };
        let parts = Vec::from_iter(
            fidelity
                .parts_sqnr_db
                .iter()
                .map(|part| format!("{part:.1}")),
        );
        let parts =
            (!parts.is_empty()).then(|| format!("its joined parts: {} dB", parts.join(", ")));
        let samples = format!("on {}", counted(fidelity.samples, "sample"));
        [
            name,
            format!("{:.1} dB", fidelity.sqnr_db),
            samples,
            parts.unwrap_or_default(),
        ]
    }));
}
