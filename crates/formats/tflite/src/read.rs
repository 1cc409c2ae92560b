//! Reads a model: decodes the file, picks what was asked for, and builds a graph for each entry.

mod decode;
mod graph;
mod options;
pub mod outline;
mod select;
mod sparse;
mod tensors;

pub(crate) use self::options::spec_of;
use litesmith_ir::{Location, Model, Notice, Selection};
use litesmith_tensor::Storage;

use crate::flatbuffer::{Fault, Flatbuffer};
use crate::{Error, archive, schema};

/// Metadata about the graph as it was written, or about the tool that wrote it.
const STALE_METADATA: &[&str] = &[
    schema::MINIMUM_RUNTIME,
    schema::BUFFER_LOCATION,
    schema::MEMORY_PLAN,
    "CONVERSION_METADATA",
    "debug_metadata",
    "keep_stablehlo_constant",
    "model_control_dependencies",
    "op_order",
    "signature_defs_metadata",
    "tflite_use_stablehlo_tensor",
];

/// Metadata that describes the first subgraph's inputs and outputs, by position.
const PORT_METADATA: &str = "TFLITE_METADATA";

/// Metadata without which tensors' bytes mean something else.
const COMPRESSION_METADATA: &str = "COMPRESSION_METADATA";

/// Whether bytes start as a `.tflite` file does.
pub fn is_tflite(bytes: &[u8]) -> bool {
    bytes.get(4..8) == Some(schema::IDENTIFIER.as_bytes())
}

/// Reads the selected part of a model, operator for operator. Constants are views of `storage`.
pub fn read(storage: Storage, selection: &Selection) -> Result<Model, Error> {
    if !is_tflite(&storage) {
        return Err(match storage.len() {
            0..8 => Fault::PastEnd(8).into(),
            _ => Error::Invalid("it lacks the identifier of a .tflite file".into()),
        });
    }
    let flatbuffer = Flatbuffer::new(&storage);
    let file = decode::decode(&flatbuffer, &storage)?;
    if file
        .metadata
        .iter()
        .any(|(name, _)| name == COMPRESSION_METADATA)
    {
        return Err(Error::Unsupported(
            "TFLite Micro's compression of weights".into(),
        ));
    }
    let interfaces = select::interfaces(&file, selection)?;
    let mut reader = graph::Reader::new(&file);
    let entries = interfaces.iter().map(|interface| reader.entry(interface));
    let mut model = Model {
        entries: entries.collect::<Result<_, _>>()?,
        initializer: reader.initializer()?,
        archive: archive::extract(&storage),
        ..Model::default()
    };

    let mut notice = |message| {
        let location = Location::default();
        model.notices.push(Notice { message, location });
    };
    if archive::is_zip64(&storage) {
        notice("the appended archive is left out, as it is in the zip64 format".into());
    }
    let whole = selection.signatures.is_empty() && interfaces.iter().all(|each| !each.is_cut);
    if let (true, unread @ 1..) = (whole, reader.unread_subgraphs()) {
        notice(format!(
            "subgraphs that no signature or operator runs are left out ({unread})"
        ));
    }
    let same_ports = interfaces
        .first()
        .is_some_and(|first| first.subgraph == 0 && !first.is_cut);
    for (name, data) in &file.metadata {
        if name == PORT_METADATA && !same_ports {
            notice(format!(
                "{name} is left out, as it describes other inputs and outputs"
            ));
        } else if !STALE_METADATA.contains(&name.as_str()) {
            model.metadata.push((name.clone(), data.clone()));
        }
    }
    Ok(model)
}
