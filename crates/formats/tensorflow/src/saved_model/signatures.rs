//! Chooses among a SavedModel's signatures.

use std::borrow::Cow;

use litesmith_ir::{Folder, Selection};
use litesmith_lower::Error as LowerError;
use litesmith_lower::source::{Input, PartialShape};

use crate::graph::{Graph, Port};
use crate::interface::{DEFAULT_SIGNATURE, Interface, declared_shape};
use crate::proto::{MetaGraphDef, PortEntry, SignatureEntry, TensorInfo};
use crate::{Error, Flaw, tensor};

/// Starts the keys of the signatures that only TensorFlow's loader calls.
const INTERNAL: &str = "__saved_model_";

/// The nodes that the initializing signature names.
pub(super) fn initializer(meta_graph: &MetaGraphDef) -> Vec<String> {
    let signatures = meta_graph.signature_def.iter();
    let initializers = signatures.filter(|entry| entry.key == "__saved_model_init_op");
    let ports = initializers
        .flat_map(|entry| &entry.value)
        .flat_map(|value| &value.outputs);
    ports
        .flat_map(|port| &port.value)
        .map(|info| info.name.clone())
        .collect()
}

/// The signatures that are meant for users, the default one first.
pub(super) fn callable(meta_graph: &MetaGraphDef) -> Vec<&SignatureEntry> {
    let mut signatures: Vec<_> = meta_graph.signature_def.iter().collect();
    signatures.retain(|entry| !entry.key.starts_with(INTERNAL));
    signatures.sort_by_key(|&entry| (entry.key != DEFAULT_SIGNATURE, &entry.key));
    signatures
}

/// The signatures that `selection` asks for: by default all, the default one first.
pub(super) fn select(
    meta_graph: &MetaGraphDef,
    graph: &mut Cow<Graph>,
    selection: &Selection,
    folder: Folder,
) -> Result<Vec<Interface>, Error> {
    let mut signatures = callable(meta_graph);
    let keys = || signatures.iter().map(|entry| entry.key.clone());
    if let Some(wrong) = selection
        .signatures
        .iter()
        .find(|&key| keys().all(|k| k != *key))
    {
        return Err(LowerError::unknown_name("signature", wrong, keys()).into());
    }
    if !selection.signatures.is_empty() {
        signatures.retain(|entry| selection.signatures.contains(&entry.key));
    }
    let refuse = |reason: &str| Err(LowerError::Selection(reason.into()).into());
    let is_cut = !(selection.inputs.is_empty() && selection.outputs.is_empty());
    match (is_cut, signatures.first()) {
        (false, Some(_)) => signatures
            .iter()
            .map(|entry| Ok(interface(entry, graph)?))
            .collect(),
        (true, _) if selection.signatures.len() > 1 => {
            refuse("--input and --output cut one signature; give --signature only once")
        }
        (_, None) if selection.outputs.is_empty() => refuse(
            "this SavedModel has no signature; export it with `model.export(path)` or \
             `tf.saved_model.save(model, path, signatures=...)`, or name nodes with --output",
        ),
        (_, first) => {
            let whole = first.map(|entry| interface(entry, graph)).transpose()?;
            Ok(vec![
                whole
                    .unwrap_or_default()
                    .narrowed(graph, selection, folder)?,
            ])
        }
    }
}

fn interface(entry: &SignatureEntry, graph: &Graph) -> Result<Interface, Flaw> {
    let name = entry.key.clone();
    let Some(signature) = entry
        .value
        .as_ref()
        .filter(|value| !value.outputs.is_empty())
    else {
        let reason =
            format!("the signature {name:?} returns nothing; choose others with --signature");
        return Err(Flaw::Invalid(reason));
    };
    let mut inputs = Vec::new();
    for (name, port, info) in ports(&signature.inputs, graph)? {
        let listed = PartialShape(info.tensor_shape.as_ref().and_then(|shape| shape.sizes()));
        let shape = listed.merge(&declared_shape(graph, port)).unwrap_or(listed);
        let dtype = tensor::dtype(info.dtype)?;
        inputs.push((Input { name, dtype, shape }, port));
    }
    let outputs = ports(&signature.outputs, graph)?.into_iter();
    let outputs = outputs.map(|(name, port, _)| (name, port)).collect();
    Ok(Interface {
        name,
        inputs,
        outputs,
    })
}

/// A signature has no order, so the names decide.
fn ports<'a>(
    entries: &'a [PortEntry],
    graph: &Graph,
) -> Result<Vec<(String, Port, &'a TensorInfo)>, Flaw> {
    let mut ports = Vec::new();
    for PortEntry { key, value } in entries {
        let dense = value.as_ref().filter(|info| !info.name.is_empty());
        let composite = || Flaw::Unsupported(format!("the sparse or ragged tensor {key:?}"));
        let info = dense.ok_or_else(composite)?;
        ports.push((key.clone(), graph.listed_port(&info.name)?, info));
    }
    ports.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(ports)
}
