//! Why a `.tflite` file could not be read or written.

use std::io;

use litesmith_ir::Located;

/// Why a `.tflite` file could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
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
