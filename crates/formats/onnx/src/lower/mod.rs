//! ONNX's operators, by family, each with the function that lowers it.

mod activation;
mod arithmetic;
mod attention;
mod control;
mod convolution;
mod detection;
mod fused_attention;
mod generation;
mod indexing;
mod layout;
mod matrix;
mod node;
mod normalization;
mod packed;
mod patches;
mod pooling;
mod quantization;
mod quantized;
pub(crate) mod reader;
mod recurrent;
mod reduction;
mod resize;
mod rotary;
mod sampling;
mod sequence;
mod signal;
mod sizes;
mod slicing;
mod windows;

use litesmith_ir::{Folder, Model};
use litesmith_lower::source::Program;
use litesmith_lower::{Lowering, Table};

use crate::proto;

/// The last version of the standard operators whose changes are known here.
pub(crate) const NEWEST_OPSET: i64 = 29;

const FAMILIES: &[&[Lowering]] = &[
    activation::LOWERINGS,
    arithmetic::LOWERINGS,
    attention::LOWERINGS,
    control::LOWERINGS,
    convolution::LOWERINGS,
    detection::LOWERINGS,
    fused_attention::LOWERINGS,
    generation::LOWERINGS,
    indexing::LOWERINGS,
    layout::LOWERINGS,
    matrix::LOWERINGS,
    normalization::LOWERINGS,
    packed::LOWERINGS,
    patches::LOWERINGS,
    pooling::LOWERINGS,
    quantization::LOWERINGS,
    quantized::LOWERINGS,
    recurrent::LOWERINGS,
    reduction::LOWERINGS,
    resize::LOWERINGS,
    rotary::LOWERINGS,
    sampling::LOWERINGS,
    sequence::LOWERINGS,
    signal::LOWERINGS,
    slicing::LOWERINGS,
];

/// A hint about memory in the first opsets, and choices of a precision that float32 meets.
const HARMLESS: &[&str] = &["consumed_inputs", "softmax_precision", "stash_type"];

pub(crate) fn lower(
    program: &Program,
    defined: &litesmith_ir::Defined,
    folder: Folder,
) -> Result<Model, litesmith_lower::Error> {
    let table = Table::new(&[FAMILIES, &[reader::LOWERINGS]].concat(), HARMLESS);
    litesmith_lower::lower(program, &table.defining(defined), folder)
}

/// The ONNX operators that litesmith converts, in alphabetical order. Those outside the standard
/// have their domain in front.
pub fn operators() -> Vec<&'static str> {
    Lowering::names(FAMILIES)
}

pub(crate) fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// An operator's name in the table and in messages.
pub(crate) fn full_name(domain: &str, operator: &str) -> String {
    match is_standard(domain) {
        true => operator.into(),
        false => format!("{domain}.{operator}"),
    }
}

/// How many results a node has, if its operator's meaning depends on that.
pub(crate) fn needs_result_count(node: &proto::Node) -> Option<usize> {
    match &*node.operator {
        "Split" => Some(node.outputs.len()),
        "BatchNormalization" => Some(node.outputs.iter().filter(|name| !name.is_empty()).count()),
        _ => None,
    }
}

/// What every family uses.
mod prelude {
    pub(super) use litesmith_compose as compose;
    pub(super) use litesmith_ir::{Dim, Result, Value, ensure, fault, ops, resolve_axis};
    pub(super) use litesmith_lower::{Context, Item, Lowering};
    pub(super) use litesmith_tensor::{DType, limits};

    pub(super) use super::node::OnnxNode;
}
