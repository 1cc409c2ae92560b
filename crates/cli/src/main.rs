//! The `litesmith` command.

mod commands;
mod page;
mod progress;
mod quantizing;
mod selection;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use litesmith::{Error, ErrorKind};
use serde::Serialize;

use crate::commands::{bench, calibrate, convert, inspect, ops, run, verify, write_error};
use crate::page::{Page, Report, render};

/// Converts TensorFlow models to optimized .tflite files for LiteRT.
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
    /// List the supported operators, and the rewrites
    Ops(ops::Arguments),
}

/// The exit status for input that was refused. Wrong usage is 2, from `clap`.
const REFUSED: u8 = 1;

/// The exit status for a check of the numbers that failed.
const CHECK_FAILED: u8 = 3;

fn main() -> ExitCode {
    let Arguments { command, json } = Arguments::parse();
    let outcome = match command {
        Command::Convert(arguments) => convert::run(*arguments).map(|done| render(&done, json)),
        Command::Inspect(arguments) => inspect::run(arguments).map(|done| render(&done, json)),
        Command::Run(arguments) => run::run(arguments).map(|done| render(&done, json)),
        Command::Bench(arguments) => bench::run(arguments).map(|done| render(&done, json)),
        Command::Verify(arguments) => verify::run(arguments).map(|done| render(&done, json)),
        Command::Calibrate(arguments) => calibrate::run(arguments).map(|done| render(&done, json)),
        Command::Ops(arguments) => Ok(render(&ops::run(arguments), json)),
    };
    let (text, status) = match outcome {
        Ok(text) => (text, ExitCode::SUCCESS),
        Err(error) => {
            let status = match error.kind() {
                ErrorKind::Check => CHECK_FAILED,
                _ => REFUSED,
            };
            let failure = Failure { error };
            complain(&render(&failure, false));
            let text = json.then(|| render(&failure, true));
            (text.unwrap_or_default(), status.into())
        }
    };
    match io::stdout().write_all(text.as_bytes()) {
        // A reader such as `head` has seen all that it wants.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            complain(&format!("× cannot write to standard output: {error}\n"));
            REFUSED.into()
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
