//! Why something could not be done, in words for the user.

use std::path::Path;
use std::{fmt, io};

use serde::Serialize;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, where, and what to do about it.
///
/// Its text may hold names from the model, which a caller should escape before showing them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    details: Vec<String>,
    help: Option<String>,
}

/// What an [`Error`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file could not be read or written.
    Io,
    /// The path holds no model, or one in a format that litesmith does not read.
    Format,
    /// The model is truncated, damaged or inconsistent.
    Damaged,
    /// The model needs something that litesmith or LiteRT lacks.
    Unsupported,
    /// The options name what the model lacks, contradict it, or leave out what it needs.
    Options,
    /// The arrays cannot be read, or do not fit the model's inputs.
    Arrays,
    /// The model failed while it ran.
    Run,
    /// A check of the numbers failed: answers differ, or fall short of a stated fidelity.
    Check,
    /// litesmith itself is at fault.
    Internal,
    /// The listener of [`Options::progress`](crate::Options::progress) asked to stop.
    Cancelled,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            details: Vec::new(),
            help: None,
        }
    }

    pub(crate) fn io(action: &str, path: &Path, cause: io::Error) -> Self {
        // The number that follows the system's words tells a user nothing more.
        let cause = cause.to_string();
        let words = cause.split(" (os error").next().unwrap_or_default();
        let message = format!("cannot {action} {}: {words}", quoted(path));
        Self::new(ErrorKind::Io, message)
    }

    pub(crate) fn with_detail(mut self, detail: impl Into<String>) -> Self {
        self.details.push(detail.into());
        self
    }

    pub(crate) fn with_details(mut self, details: impl IntoIterator<Item = String>) -> Self {
        self.details.extend(details);
        self
    }

    pub(crate) fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// What the error is about.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What went wrong, in one line.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// A line for each place or cause.
    pub fn details(&self) -> &[String] {
        &self.details
    }

    /// What to do about it. Options go by the names of the command's flags.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }
}

/// The message, the details and the help, a line each.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        for detail in &self.details {
            write!(f, "\n  {detail}")?;
        }
        (self.help.iter()).try_for_each(|help| write!(f, "\nhelp: {help}"))
    }
}

impl std::error::Error for Error {}

pub(crate) fn quoted(name: impl AsRef<Path>) -> String {
    format!("\"{}\"", name.as_ref().display())
}

/// The first few items, and how many more there are.
pub(crate) fn abridged(items: impl IntoIterator<Item = String>) -> String {
    const LISTED: usize = 8;
    let mut items = items.into_iter();
    let listed = Vec::from_iter(items.by_ref().take(LISTED)).join(", ");
    match items.count() {
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}
