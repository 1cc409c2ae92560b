//! The commands, for the bindings to call. A flag that is added reaches Python and C this way.

use std::any::Any;
use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser};
use litesmith::{Error, Options, Runner};

use crate::page::{Report, render};
use crate::{Arguments, Command, progress};

/// Who runs a command.
pub enum Host {
    /// A person or a script, through the command line.
    Terminal,
    /// A program, with what it adds to the flags: data in memory, and a listener for progress.
    Program(Box<dyn FnOnce(Options) -> Options + Send>),
}

impl Host {
    /// Does long work with the options that the flags give.
    pub(crate) fn work<T>(self, options: Options, work: impl FnOnce(&Options) -> T) -> T {
        match self {
            Self::Terminal => progress::shown(options, work),
            Self::Program(add) => work(&add(options)),
        }
    }
}

/// What a command would print.
pub struct Reply {
    /// For a person.
    pub text: String,
    /// With `--json`.
    pub json: String,
}

impl Reply {
    pub(crate) fn of(report: impl Report) -> Self {
        Self {
            text: render(&report, false),
            json: render(&report, true),
        }
    }
}

/// Why a command did nothing.
pub enum Refusal {
    /// The flags are wrong in themselves.
    Usage(clap::Error),
    /// The library refused.
    Failed(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<clap::Error> for Refusal {
    fn from(error: clap::Error) -> Self {
        Self::Usage(error)
    }
}

impl Refusal {
    /// The words for a caller who has no command line, and so no use for its synopsis.
    pub fn into_message(self) -> String {
        match self {
            Self::Failed(error) => error.to_string(),
            Self::Usage(mut error) => {
                if error.kind() == ErrorKind::UnknownArgument {
                    error.remove(ContextKind::Suggested);
                }
                error.remove(ContextKind::Usage);
                let text = error.render().to_string();
                let text = text.split("\nFor more information").next();
                let text = text.unwrap_or_default().trim_start_matches("error: ");
                text.trim_end().replace("\n\n", "\n")
            }
        }
    }
}

pub(crate) fn parse(words: impl IntoIterator<Item = OsString>) -> Result<Arguments, clap::Error> {
    Arguments::try_parse_from(["litesmith".into()].into_iter().chain(words))
}

/// Runs the command that is the first of `words`, and prints nothing.
pub fn call(words: Vec<OsString>, host: Host) -> Result<Reply, Refusal> {
    parse(words)?.command.run(host)
}

/// Loads a model as `litesmith run` would with these words after it.
pub fn load(words: Vec<OsString>) -> Result<Runner, Refusal> {
    match parse(["run".into()].into_iter().chain(words))?.command {
        Command::Run(arguments) => Ok(arguments.load()?),
        _ => unreachable!("the command is `run`"),
    }
}

/// Each command, with each of its flags as its help shows it and the values that it lists.
pub fn flags() -> Vec<(String, Vec<String>)> {
    let mut program = Arguments::command();
    program.build();
    let describe = |flag: &clap::Arg| {
        let takes_values = flag.get_action().takes_values();
        let values = flag.get_possible_values();
        let values = values.iter().filter(|_| takes_values);
        values.fold(flag.to_string(), |line, value| {
            line + " " + value.get_name()
        })
    };
    let commands = program.get_subcommands().filter(|c| c.get_name() != "help");
    let flags = |command: &clap::Command| command.get_arguments().map(describe).collect();
    (commands.map(|command| (command.get_name().to_owned(), flags(command)))).collect()
}

/// What a panic that a binding has caught says.
pub fn cause_of(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted
        .or(panic.downcast_ref().copied())
        .unwrap_or_default()
}
