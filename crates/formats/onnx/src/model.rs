//! Reads a whole model, or says what it declares.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use litesmith_compose::elementary::working_type;
use litesmith_ir::{Folder, Location, Model, Notice, Selection};
use litesmith_lower::source::Input;
use litesmith_tensor::Storage;
use prost::encoding::{WireType, decode_key, decode_varint};

use crate::error::Result;
use crate::external::Files;
use crate::interface::{self, Interface};
use crate::tensor::dtype;
use crate::{lower, proto};

/// Whether `bytes` start as an ONNX model does. Protobuf has no mark, but writers put the fields
/// in order: a small version, then some of the fields that lead up to the graph.
pub fn is_onnx(bytes: &[u8]) -> bool {
    const GRAPH: u32 = 7;
    let [0x08, 2..=32, rest @ ..] = bytes else {
        return false;
    };
    let mut rest = rest;
    loop {
        let (Ok((field, wire)), Ok(number)) = (decode_key(&mut rest), decode_varint(&mut rest))
        else {
            return false;
        };
        match (field, wire) {
            (GRAPH, WireType::LengthDelimited) => return true,
            (5, WireType::Varint) => {}
            (2..=4 | 6 | 8 | 14, WireType::LengthDelimited) => {
                // A file that ends here is a truncated one.
                match rest.get(number as usize..) {
                    Some(after @ [_, ..]) => rest = after,
                    _ => return true,
                }
            }
            _ => return false,
        }
    }
}

/// Reads the selected part of the model at `path`, and lowers it to core operators.
pub fn read(
    path: &Path,
    contents: &Storage,
    selection: &Selection,
    folder: Folder,
) -> Result<Model> {
    let source = proto::Model::of(contents)?;
    let files = Files::new(path, contents);
    let program =
        Interface::select(&source, &files, selection, folder)?.program(&source, &files)?;
    let mut model = lower::lower(&program, &selection.allowed.defined, folder)?;
    let is_half = |tensor: &proto::Tensor| {
        dtype(tensor.data_type.into()).is_ok_and(|own| working_type(own) != own)
    };
    if tensors(&source).any(is_half) {
        model.notices.push(Notice {
            message: "half precision is computed in float32, and stored so unless --quantize fp16 narrows it again".into(),
            location: Location::default(),
        });
    }
    let properties = source.metadata.into_iter();
    model.metadata = properties
        .map(|entry| (metadata_name(entry.key), contents.adopt(entry.value)))
        .collect();
    Ok(model)
}

/// A property keeps its key, unless runtimes would read that as one of their own entries.
fn metadata_name(key: String) -> String {
    const RESERVED: &[&str] = &[
        "CONVERSION_METADATA",
        "OfflineMemoryAllocation",
        "TFLITE_METADATA",
        "min_runtime_version",
        "model_control_dependencies",
        "reduced_precision_support",
    ];
    match RESERVED.contains(&&*key) {
        true => format!("onnx.{key}"),
        false => key,
    }
}

fn tensors(model: &proto::Model) -> impl Iterator<Item = &proto::Tensor> {
    let held = model.nodes().into_iter().flat_map(|node| {
        let own = node
            .attributes
            .iter()
            .filter_map(|attribute| attribute.tensor.as_deref());
        own.chain(node.graphs().flat_map(|graph| &graph.initializers))
    });
    model
        .graph
        .iter()
        .flat_map(|graph| &graph.initializers)
        .chain(held)
}

/// The files of weights that the model at `path` names, as far as they can be found.
pub fn external_files(path: &Path, contents: &Storage) -> Vec<PathBuf> {
    let (model, files) = (
        proto::Model::of(contents).unwrap_or_default(),
        Files::new(path, contents),
    );
    let external = tensors(&model).filter(|tensor| tensor.is_external);
    let paths: BTreeSet<_> = external.flat_map(|tensor| files.path_of(tensor)).collect();
    paths.into_iter().collect()
}

/// What a model declares, whether or not it can be converted.
#[derive(Debug)]
pub struct Survey {
    /// The inputs that are tensors.
    pub inputs: Vec<Input>,
    /// The outputs that are tensors.
    pub outputs: Vec<Input>,
    /// How often each operator occurs.
    pub operators: BTreeMap<String, usize>,
}

/// Says what a model declares.
pub fn survey(contents: &Storage) -> Result<Survey> {
    let model = proto::Model::of(contents)?;
    let mut operators = BTreeMap::new();
    for node in model.nodes() {
        *operators
            .entry(lower::full_name(&node.domain, &node.operator))
            .or_default() += 1;
    }
    let graph = model.main()?;
    Ok(Survey {
        inputs: interface::fed(graph)
            .flat_map(interface::declared)
            .collect(),
        outputs: graph.outputs.iter().flat_map(interface::declared).collect(),
        operators,
    })
}
