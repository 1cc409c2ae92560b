//! Shows a binary model field by field, as far as it is whole.

use std::ffi::OsStr;
use std::path::Path;

use litesmith_wire::{Kind, protobuf};
use serde::Serialize;

use crate::error::{Error, ErrorKind, Result, quoted};
use crate::source::{Content, Unreadable, graph_file, map};

/// The fields of a protobuf or flatbuffer file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Wire {
    /// What the file was read as, such as `a GraphDef`.
    pub read_as: String,
    /// Its size.
    pub bytes: u64,
    /// Each field, before those that it holds.
    pub fields: Vec<WireField>,
    /// Whether there were more fields than the limit allows.
    pub is_abridged: bool,
    /// Where it is broken, by position. Nothing can be read past a protobuf's first break.
    pub breaks: Vec<WireBreak>,
}

/// A field of a binary file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct WireField {
    /// The position of its first byte.
    pub offset: u64,
    /// How many bytes it takes.
    pub length: u64,
    /// How many fields it lies within.
    pub depth: usize,
    /// Its name, or `#` and its number.
    pub name: String,
    /// Its value or the start of it, for a person to read.
    pub value: String,
}

/// A place where a binary file stops making sense.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct WireBreak {
    /// The position of the field that is wrong, or that leads to what is missing.
    pub offset: u64,
    /// The names of the fields that lead there, joined by dots.
    pub path: String,
    /// What is wrong.
    pub reason: String,
}

/// Dumps the model at `path`. A damaged one is no error: the result says where it breaks.
pub fn inspect_wire(path: impl AsRef<Path>) -> Result<Wire> {
    let path = graph_file(path.as_ref())?;
    let file = map(&path)?;
    let is_named =
        |part: Option<&OsStr>, name| part.is_some_and(|part| part.eq_ignore_ascii_case(name));
    // Where the first bytes are damaged too, only the name says what the file should be.
    let content = match Content::of(&file) {
        Content::Unreadable(Unreadable::Unknown) => match path.extension() {
            _ if is_named(path.file_stem(), "saved_model") => Content::SavedModel,
            extension if is_named(extension, "tflite") => Content::Tflite,
            extension if is_named(extension, "onnx") => Content::Onnx,
            extension if is_named(extension, "pb") => Content::GraphDef,
            _ => Content::Unreadable(Unreadable::Unknown),
        },
        content => content,
    };
    let message = |name, kind: Option<Kind>| (name, protobuf::dump(&file, kind));
    let (read_as, mut dump) = match content {
        Content::Tflite => ("a LiteRT flatbuffer", litesmith_tflite::dump(&file)),
        _ if litesmith_tensorflow::is_text(&file) => return Err(neither(&path)),
        Content::SavedModel => message("a SavedModel", Some(litesmith_tensorflow::SAVED_MODEL)),
        Content::Onnx => message("an ONNX model", Some(litesmith_onnx::MODEL)),
        Content::GraphDef => message("a GraphDef", Some(litesmith_tensorflow::GRAPH_DEF)),
        Content::Unreadable(Unreadable::Unknown | Unreadable::MetaGraph) => {
            message("a protobuf of some kind", None)
        }
        _ => return Err(neither(&path)),
    };
    dump.breaks.sort_by_key(|at| at.offset);
    Ok(Wire {
        read_as: read_as.to_owned(),
        bytes: file.len() as u64,
        is_abridged: dump.is_full(),
        fields: Vec::from_iter(dump.rows.into_iter().map(|row| WireField {
            offset: row.span.start as u64,
            length: row.span.len() as u64,
            depth: row.depth,
            name: row.name,
            value: row.value,
        })),
        breaks: Vec::from_iter(dump.breaks.into_iter().map(|at| WireBreak {
            offset: at.offset as u64,
            path: at.path,
            reason: at.reason,
        })),
    })
}

fn neither(path: &Path) -> Error {
    let message = format!(
        "{} is neither a binary protobuf nor a flatbuffer",
        quoted(path)
    );
    Error::new(ErrorKind::Format, message).with_help("inspect it without --wire")
}
