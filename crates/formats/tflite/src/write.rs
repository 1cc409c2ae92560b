//! Writes a model: numbers its tensors and operators, encodes them, then streams the constants.

mod encode;
mod layout;
mod plan;
mod sizes;
mod stream;
mod subgraph;

use std::collections::BTreeMap;
use std::io::{Seek, Write};

use litesmith_ir::ops::Release;
use litesmith_ir::{Located, Model, Op};

use crate::Error;

/// The builtin that each signature starts with in a file that has an initializer.
pub const INITIALIZER_CALL: &str = "CALL_ONCE";

/// The most bytes that a flatbuffer's signed 32-bit offsets span.
const FLATBUFFER_LIMIT: u64 = i32::MAX as u64;

/// What is in a file that has been written.
#[derive(Debug)]
pub struct Written {
    /// Its size.
    pub bytes: u64,
    /// How often each operator occurs, those that the format needs beyond the graph's included.
    pub operators: BTreeMap<String, usize>,
    /// The oldest runtime that has every one of them.
    pub release: Release,
}

/// Writes a model whose operators LiteRT has, and whose regions use no outer values.
///
/// The same model gives the same bytes. Only the next few constants are in memory at a time.
pub fn write(model: &Model, output: impl Write + Seek) -> Result<Written, Error> {
    write_within(model, output, FLATBUFFER_LIMIT)
}

/// The operators that LiteRT would not run, for which [`write`] refuses a model.
pub fn refusals(model: &Model) -> Vec<Located> {
    match plan::plan(model) {
        Err(Error::Refused(refused)) => refused,
        _ => Vec::new(),
    }
}

/// As [`write`], with the constants behind the flatbuffer if it would pass `limit` bytes.
pub(crate) fn write_within(
    model: &Model,
    mut output: impl Write + Seek,
    limit: u64,
) -> Result<Written, Error> {
    let mut file = plan::plan(model)?;
    let mut head = encode::encode(&file);
    if stream::most_bytes(&file, &head) > limit {
        file.move_constants_outside();
        head = encode::encode(&file);
    }
    stream::stream(&file, head, model.archive.as_deref(), &mut output)?;
    Ok(Written {
        bytes: output.stream_position()?,
        operators: operator_counts(&file),
        release: file.release,
    })
}

fn operator_counts(file: &layout::File) -> BTreeMap<String, usize> {
    let mut counts = vec![0; file.codes.len()];
    for operator in file.subgraphs.iter().flat_map(|graph| &graph.operators) {
        counts[operator.code] += 1;
    }
    let name = |code: &layout::OperatorCode| {
        let mut builtins = Op::specs().filter_map(|spec| spec.tflite);
        let builtin = builtins.find(|builtin| builtin.code == code.builtin);
        // The table has every builtin but the one that calls the initializer.
        let name = builtin.map_or(INITIALIZER_CALL, |builtin| builtin.name);
        code.custom.clone().unwrap_or_else(|| name.to_owned())
    };
    file.codes.iter().map(name).zip(counts).collect()
}
