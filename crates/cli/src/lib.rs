//! The `litesmith` command, which the Python and C bindings call too.
//!
//! Internal to litesmith: any release may change this library.

mod commands;
mod embedded;
mod page;
mod progress;
mod quantizing;
mod selection;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::{CommandFactory, Parser, Subcommand};
use litesmith::{Error, ErrorKind};
use serde::Serialize;

use crate::commands::{
    bench, calibrate, completions, convert, embed, inspect, ops, opt, report, run, tflite_convert,
    verify, write_error,
};
pub use crate::embedded::{Host, Refusal, Reply, call, cause_of, flags, load};
use crate::page::{Page, Report, render};

/// Converts TensorFlow, Keras, ONNX and JAX models to optimized .tflite files for LiteRT.
#[derive(Parser)]
#[command(name = "litesmith", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object instead of text
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Convert a model to an optimized .tflite file
    Convert(Box<convert::Arguments>),
    /// Show a model's signatures, operators and sizes
    Inspect(inspect::Arguments),
    /// Call a model once, on arrays that NumPy saved
    Run(run::Arguments),
    /// Time a model, and each of its operators
    Bench(bench::Arguments),
    /// Compare a model with its source, or with answers recorded from a framework
    Verify(verify::Arguments),
    /// Store what calibration data says of a model, for convert --stats
    Calibrate(calibrate::Arguments),
    /// Write a model as C++ source for TFLite Micro
    Embed(embed::Arguments),
    /// Convert a model with the flags of TensorFlow's tflite_convert
    #[command(alias = "tflite_convert")]
    TfliteConvert(Box<tflite_convert::Arguments>),
    /// Write one offline HTML page about a model
    Report(report::Arguments),
    /// Run named passes on a model, and print it as MLIR
    Opt(opt::Arguments),
    /// List the supported operators, and the rewrites
    Ops(ops::Arguments),
    /// Print the script that completes commands and flags in a shell
    Completions(completions::Arguments),
}

/// The exit status for input that was refused. Wrong usage is 2, from `clap`.
const REFUSED: u8 = 1;

/// The exit status for a check of the numbers that failed.
const CHECK_FAILED: u8 = 3;

/// The exit status after an interrupt, as a shell gives it.
const INTERRUPTED: i32 = 130;

impl Command {
    fn run(self, host: Host) -> Result<Reply, Refusal> {
        Ok(match self {
            Command::Convert(arguments) => Reply::of(convert::run(*arguments, host)?),
            Command::Inspect(arguments) => Reply::of(inspect::run(arguments)?),
            Command::Run(arguments) => Reply::of(run::run(arguments)?),
            Command::Bench(arguments) => Reply::of(bench::run(arguments)?),
            Command::Verify(arguments) => Reply::of(verify::run(arguments)?),
            Command::Calibrate(arguments) => Reply::of(calibrate::run(arguments, host)?),
            Command::Embed(arguments) => Reply::of(embed::run(arguments)?),
            Command::TfliteConvert(arguments) => Reply::of(tflite_convert::run(*arguments, host)?),
            Command::Report(arguments) => Reply::of(report::run(arguments)?),
            Command::Completions(arguments) => {
                Reply::of(completions::run(arguments, Arguments::command()))
            }
            Command::Opt(arguments) => Reply::of(opt::run(arguments)?),
            Command::Ops(arguments) => Reply::of(ops::run(arguments)?),
        })
    }
}

/// Runs the command line that follows the program's name, and gives the exit status.
pub fn main(words: impl IntoIterator<Item = OsString>) -> u8 {
    // This fails where a signal is ignored, as under `nohup`, and then all stay as they are.
    let _ = ctrlc::try_set_handler(|| litesmith::abandon(INTERRUPTED));
    let (outcome, json) = match embedded::parse(words) {
        Ok(Arguments { command, json }) => (command.run(Host::Terminal), json),
        Err(error) => (Err(error.into()), false),
    };
    let (text, status) = match outcome {
        Ok(reply) => (if json { reply.json } else { reply.text }, 0),
        // This is also how `--help` and `--version` end.
        Err(Refusal::Usage(error)) => {
            let _ = error.print();
            (String::new(), error.exit_code() as u8)
        }
        Err(Refusal::Failed(error)) => {
            let status = match error.kind() {
                ErrorKind::Check => CHECK_FAILED,
                _ => REFUSED,
            };
            let failure = Failure { error };
            complain(&render(&failure, false));
            let text = json.then(|| render(&failure, true));
            (text.unwrap_or_default(), status)
        }
    };
    match (io::stdout().write_all(text.as_bytes())).and_then(|()| io::stdout().flush()) {
        // A reader such as `head` has seen all that it wants.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            complain(&format!("× cannot write to standard output: {error}\n"));
            REFUSED
        }
        _ => status,
    }
}

/// Unlike `eprint!`, this does not panic when nobody is listening.
fn complain(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

#[derive(Serialize)]
struct Failure {
    error: Error,
}

impl Report for Failure {
    fn write(&self, page: &mut Page) {
        write_error(page, &self.error);
    }
}
