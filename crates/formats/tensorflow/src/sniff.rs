//! Recognizes TensorFlow's files by their first bytes.

use std::path::{Path, PathBuf};

use litesmith_tensor::{Bytes, Storage};
use litesmith_wire::Described;
use prost::encoding::decode_varint;

use crate::Flaw;
use crate::proto::{first_field, to_binary};

/// Whether `bytes` start as a GraphDef does, binary or text.
pub fn is_graph_def(bytes: &[u8]) -> bool {
    let first_operator = || {
        let (_, node) = field(bytes, 1)?;
        let (length, name) = field(node, 1)?;
        field(name.get(length..)?, 2)?.1.first().copied()
    };
    first_operator().is_some_and(|letter| letter.is_ascii_alphabetic() || letter == b'_')
        || matches!(first_field(bytes), Some("node" | "library" | "versions"))
}

/// Whether `bytes` start as a `saved_model.pb` or `saved_model.pbtxt` does.
pub fn is_saved_model(bytes: &[u8]) -> bool {
    const SCHEMA_VERSION: &[u8] = &[0x08, 1];
    let meta_graph = bytes
        .strip_prefix(SCHEMA_VERSION)
        .and_then(|rest| field(rest, 2));
    meta_graph.is_some_and(|(_, graph)| field(graph, 1).is_some())
        || matches!(
            first_field(bytes),
            Some("saved_model_schema_version" | "meta_graphs")
        )
}

/// The file that makes `directory` a SavedModel, if it is one.
pub fn saved_model_file(directory: &Path) -> Option<PathBuf> {
    let files = ["saved_model.pb", "saved_model.pbtxt"].map(|name| directory.join(name));
    files.into_iter().find(|file| file.is_file())
}

/// Whether a protobuf file is in its text form.
pub fn is_text(file: &[u8]) -> bool {
    // The binary form can start with a newline and then letters, but control bytes soon follow.
    let is_textual = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
    file.iter().take(4096).all(is_textual)
}

/// The binary form of a file that holds an `M` in either form.
pub(crate) fn binary<M: Described>(file: &Storage) -> Result<Bytes, Flaw> {
    if is_text(file) {
        return Ok(to_binary::<M>(file)?.into());
    }
    Ok(file.to_bytes())
}

/// If `bytes` start with the length-delimited field `number`: its length, and all that follows.
fn field(bytes: &[u8], number: u8) -> Option<(usize, &[u8])> {
    let mut rest = bytes.strip_prefix(&[number << 3 | 2])?;
    let length = decode_varint(&mut rest).ok()?;
    Some((length as usize, rest))
}
