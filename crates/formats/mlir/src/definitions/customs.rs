//! Applies definitions to the custom operators of a graph that is already built.

use flexbuffers::{FlexBufferType, Reader};
use litesmith_ir::ops::{Custom, Dequantize, Quantize};
use litesmith_ir::{
    Builder, Definitions, Folder, Foreign, Graph, Located, Model, Node, Result, Type, Value,
    ensure, fault,
};
use litesmith_lower::source::Attribute;
use litesmith_tensor::{Constant, DType};

/// Replaces each custom operator that has a definition, and gives it the options as attributes.
pub fn define_customs(
    model: &mut Model,
    definitions: &dyn Definitions,
    folder: Folder,
) -> Result<(), Located> {
    for graph in model.graphs_mut() {
        for node in graph.walk(graph.body()) {
            let custom = graph
                .op(node)
                .inner()
                .get::<Custom>()
                .filter(|custom| definitions.has("", &custom.code));
            if let Some(custom) = custom.cloned() {
                let replaced = replace(graph, node, &custom, definitions, folder);
                replaced.map_err(|fault| {
                    fault!("{}: {fault}", custom.code.escape_debug()).at(graph.location(node))
                })?;
            }
        }
    }
    Ok(())
}

/// A quantized operator is computed in floats, between conversions.
fn replace(
    graph: &mut Graph,
    node: Node,
    custom: &Custom,
    definitions: &dyn Definitions,
    folder: Folder,
) -> Result<()> {
    let (operands, results) = (graph.operands(node).to_vec(), graph.results(node).to_vec());
    let b = Builder::before(graph, node, folder);
    let real = |&value: &Value| match b.ty(value) {
        ty if ty.is_quantized() => {
            Ok(b.declare(Dequantize, &[value], &[], vec![ty.with_dtype(DType::F32)])?[0])
        }
        _ => Ok(value),
    };
    let operands: Vec<_> = operands.iter().map(real).collect::<Result<_>>()?;
    let built = definitions.build(
        &b,
        &Foreign {
            domain: "",
            operator: &custom.code,
            operands: &operands,
            attributes: options(&custom.options)?,
        },
    )?;
    ensure!(
        built.len() == results.len(),
        "its definition gives {} results, not {}",
        built.len(),
        results.len()
    );
    for (old, mut new) in results.into_iter().zip(built) {
        let stated = b.ty(old);
        if stated.is_quantized() && b.dtype(new) == DType::F32 {
            new = b.declare(Quantize, &[new], &[], vec![stated.with_shape(b.shape(new))])?[0];
        }
        let own: Type = b.ty(new);
        ensure!(
            own.is_compatible(&stated) && own.quantization == stated.quantization,
            "its definition gives {own}, not {stated}"
        );
        b.graph_mut().replace(old, new);
    }
    graph.erase(node);
    Ok(())
}

fn options(bytes: &[u8]) -> Result<Vec<(String, Option<Constant>)>> {
    if bytes.is_empty() {
        return Ok(Vec::new());
    }
    let map = Reader::get_root(bytes)
        .and_then(|root| root.get_map())
        .ok()
        .filter(|map| map.len() < bytes.len());
    let map = map.ok_or_else(|| fault!("its options are no flexbuffer map"))?;
    let value = |value: Reader<&[u8]>| match value
        .get_vector()
        .ok()
        .filter(|_| value.flexbuffer_type().is_vector())
    {
        Some(list) if list.len() < bytes.len() => {
            Attribute::List(list.iter().map(scalar).collect()).to_tensor()
        }
        _ => scalar(value).to_tensor(),
    };
    Ok(map
        .iter_keys()
        .map(String::from)
        .zip(map.iter_values().map(value))
        .collect())
}

fn scalar(value: Reader<&[u8]>) -> Attribute {
    use FlexBufferType::*;
    match value.flexbuffer_type() {
        Bool => Attribute::Bool(value.as_bool()),
        Int | UInt | IndirectInt | IndirectUInt => Attribute::Int(value.as_i64()),
        Float | IndirectFloat => Attribute::Float(value.as_f32()),
        String | Key => Attribute::Text(value.as_str().to_owned().into()),
        _ => Attribute::Null,
    }
}
