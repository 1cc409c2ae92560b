//! Why a `.tflite` file could not be read or written.

use std::io;

use litesmith_ir::Located;

use crate::flatbuffer::Fault;

/// Why a `.tflite` file could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file refers to bytes past its end.
    #[error("the file is truncated: it needs at least {0} bytes; copy or download it again")]
    Truncated(u64),
    /// Contents that LiteRT would not load either.
    #[error("the file is damaged: {0}")]
    Invalid(String),
    /// Valid contents that litesmith cannot represent.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// The selection names what the model lacks, or contradicts it.
    #[error(transparent)]
    Selection(#[from] litesmith_lower::Error),
    /// Operators that LiteRT would not run, each with the reason.
    #[error("{}", refusals(.0))]
    Refused(Vec<Located>),
    /// An operator or a tensor is inconsistent.
    #[error(transparent)]
    Graph(#[from] Located),
    /// The output could not be written.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::PastEnd(needed) => Self::Truncated(needed),
            Fault::BadTable(at) => Self::Invalid(format!("the table at byte {at} has no layout")),
            Fault::Repetitive => Self::Invalid("it refers to the same bytes over and over".into()),
        }
    }
}

/// One line for each reason, with the first place that has it.
fn refusals(refused: &[Located]) -> String {
    const SHOWN: usize = 10;
    let mut reasons: Vec<(&Located, usize)> = Vec::new();
    for next in refused {
        let known = reasons
            .iter()
            .position(|(first, _)| first.fault == next.fault);
        match known {
            Some(index) => reasons[index].1 += 1,
            None if reasons.len() < SHOWN => reasons.push((next, 0)),
            None => {}
        }
    }
    let lines = reasons.iter().map(|(first, more)| match more {
        0 => format!("\n  {first}"),
        _ => format!("\n  {first} and {more} more"),
    });
    let lines: String = lines.collect();
    format!(
        "LiteRT cannot run {} of the model's operators:{lines}",
        refused.len()
    )
}
