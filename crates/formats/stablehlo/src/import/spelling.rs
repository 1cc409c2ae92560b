//! Gives StableHLO's nodes one form, whichever of its spellings they came in.

use litesmith_lower::source::{Attribute, Node, Operand};
use litesmith_syntax::{Module, Operation};

use super::{RESULTS, Scope};
use crate::lower::CUSTOM_CALL;

/// How a custom call reaches its kernel, which says nothing of what that computes.
const CALLING: &[&str] = &[
    "api_version",
    "has_side_effect",
    "operand_layouts",
    "output_operand_aliases",
    "result_layouts",
    "result_tilings",
];

/// Takes apart the attributes that only group others, and names a custom call by its target.
pub(super) fn normalize(node: &mut Node) {
    if !matches!(&*node.domain, "stablehlo" | "mhlo") {
        return;
    }
    node.domain = "stablehlo".into();
    let is_call = node.operator == CUSTOM_CALL;
    for (name, value) in std::mem::take(&mut node.attributes) {
        match value {
            Attribute::Map(fields) if is_call || name.ends_with("dimension_numbers") => {
                node.attributes.extend(fields)
            }
            Attribute::Text(target) if name == "call_target_name" => {
                node.operator = String::from_utf8_lossy(&target).into()
            }
            _ if is_call && CALLING.contains(&&*name) => {}
            Attribute::Text(text) if is_call && text.is_empty() => {}
            Attribute::List(list) if name == "called_computations" && list.is_empty() => {}
            value => node.attributes.push((name, value)),
        }
    }
    if is_call {
        node.domain = CUSTOM_CALL.into();
    }
}

/// StableHLO defines an operator on quantized tensors as one on the floats that they stand for.
/// Adds the conversions to `scope`, and gives the node that takes the operator's place.
pub(super) fn in_floats(
    mut node: Node,
    operation: &Operation,
    module: &Module,
    scope: &mut Scope,
) -> Node {
    const AS_THEY_ARE: &[&str] = &[
        "bitcast_convert",
        "case",
        "composite",
        "constant",
        "get_dimension_size",
        "if",
        "optimization_barrier",
        "while",
    ];
    if node.domain != "stablehlo" || AS_THEY_ARE.contains(&&*node.operator) {
        return node;
    }
    let name = node.name.clone();
    let step = |operator: &str, inputs, attributes| Node {
        name: name.clone(),
        domain: "stablehlo".into(),
        operator: operator.into(),
        inputs,
        attributes,
        ..Node::default()
    };
    let is_dequantizing = node.operator == "uniform_dequantize";
    for (input, &value) in node.inputs.iter_mut().zip(&operation.operands) {
        if module.ty(value).quantized().is_some() && !is_dequantizing {
            *input =
                Operand::first(scope.add(step("uniform_dequantize", vec![*input], Vec::new())));
        }
    }
    let types = operation.results.iter().map(|&value| module.ty(value));
    if types.clone().all(|ty| ty.quantized().is_none()) {
        return node;
    }
    let inner = scope.add(node);
    let result = |(index, ty): (usize, &litesmith_syntax::Type)| {
        let float = Operand::Result { node: inner, index };
        let Some(quantized) = ty.quantized() else {
            return float;
        };
        let mut attributes = vec![(
            RESULTS.to_owned(),
            Attribute::List(vec![super::types::attribute(ty)]),
        )];
        attributes.extend(quantized.range.map(|range| {
            (
                "range".into(),
                Attribute::List(range.map(Attribute::Int).into()),
            )
        }));
        Operand::first(scope.add(step(crate::lower::QUANTIZE, vec![float], attributes)))
    };
    step(
        "optimization_barrier",
        types.enumerate().map(result).collect(),
        Vec::new(),
    )
}
