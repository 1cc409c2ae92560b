//! `litesmith completions`.

use clap::{Args, Command};
use clap_complete::{Shell, generate};
use serde::Serialize;

use crate::page::{Page, Report};

#[derive(Args)]
pub struct Arguments {
    /// The shell to complete in
    shell: Shell,
}

#[derive(Serialize)]
pub struct Completions {
    script: String,
}

pub fn run(Arguments { shell }: Arguments, mut program: Command) -> Completions {
    let mut script = Vec::new();
    generate(shell, &mut program, "litesmith", &mut script);
    Completions {
        script: String::from_utf8_lossy(&script).into_owned(),
    }
}

impl Report for Completions {
    fn write(&self, page: &mut Page) {
        // A page would show a tab as an escape.
        for line in self.script.lines() {
            page.line(line.replace('\t', " "));
        }
    }
}
