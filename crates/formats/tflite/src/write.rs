//! Writes a model: numbers its tensors and operators, encodes them, then streams the constants.

mod encode;
mod layout;
mod plan;
mod sizes;
mod stream;
mod subgraph;

use std::io::{Seek, Write};

use litesmith_ir::Model;

use crate::Error;

/// The most bytes that a flatbuffer's signed 32-bit offsets span.
const FLATBUFFER_LIMIT: u64 = i32::MAX as u64;

/// Writes a model whose operators LiteRT has, and whose regions use no outer values.
///
/// The same model gives the same bytes. Only one constant is in memory at a time.
pub fn write(model: &Model, output: impl Write + Seek) -> Result<(), Error> {
    write_within(model, output, FLATBUFFER_LIMIT)
}

/// As [`write`], with the constants behind the flatbuffer if it would pass `limit` bytes.
pub(crate) fn write_within(
    model: &Model,
    mut output: impl Write + Seek,
    limit: u64,
) -> Result<(), Error> {
    let mut file = plan::plan(model)?;
    let mut head = encode::encode(&file);
    if stream::most_bytes(&file, &head) > limit {
        file.move_constants_outside();
        head = encode::encode(&file);
    }
    Ok(stream::stream(
        &file,
        head,
        model.archive.as_deref(),
        &mut output,
    )?)
}
