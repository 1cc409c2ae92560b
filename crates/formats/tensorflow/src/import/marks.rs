//! Hides the body of a function that is marked as standing for an operator.
//!
//! Such a function becomes one node, so that no call, branch or loop can reach a dummy body.

use litesmith_lower::source::{Attribute, Draft, Node, Operand};
use prost::Message;

use super::Importer;
use crate::Flaw;
use crate::lower::marks::{self, Mark};
use crate::lower::{RESULT_SHAPES, RESULT_TYPES};
use crate::proto::{AttrEntry, AttrValue, FunctionDef, ListValue, NameAttrList, NodeDef};
use crate::proto::{TensorShapeProto, decode};

impl Importer<'_> {
    /// The function that calls reach: `body`, unless `function` has a mark that LiteRT knows.
    pub(super) fn marked(&mut self, function: &FunctionDef, body: Draft) -> Result<Draft, Flaw> {
        let Some(entry) = function.attr.iter().find(|x| x.key == "_implements") else {
            return Ok(body);
        };
        let value: AttrValue = decode(&entry.value)?;
        let name = String::from_utf8_lossy(&value.s.unwrap_or_default()).into_owned();
        let attr = Vec::new();
        let NameAttrList { name, attr } = value.func.unwrap_or(NameAttrList { name, attr });
        let mut definition = NodeDef {
            op: name,
            attr,
            ..NodeDef::default()
        };
        let Some(mark) = Mark::of(&definition) else {
            return Ok(body);
        };
        let mut node = Node {
            name: definition.op.clone(),
            inputs: (0..body.parameters).map(Operand::Parameter).collect(),
            ..Node::default()
        };
        let result = |index| Operand::Result { node: 0, index };
        let mut draft = Draft {
            name: body.name.clone(),
            parameters: body.parameters,
            results: (0..body.results.len()).map(result).collect(),
            effects: Vec::from_iter((!body.effects.is_empty()).then_some(0)),
            ..Draft::default()
        };
        if mark == Mark::Detection {
            node.operator = marks::DETECTION.into();
            node.attributes = self.attributes(definition.attr.iter())?;
        } else {
            definition.attr.extend(results(function, &body)?);
            node.operator = marks::MARKED.into();
            node.attributes = vec![
                ("body".into(), Attribute::Function(self.add(body)?)),
                // Tells the node from one with the same body and another mark.
                ("mark".into(), Attribute::Text(entry.value.clone())),
            ];
        }
        node.encoded = definition.encode_to_vec().into();
        draft.nodes.push(node);
        Ok(draft)
    }
}

/// Attributes that state the types and the shapes of a function's results.
fn results(function: &FunctionDef, body: &Draft) -> Result<[AttrEntry; 2], Flaw> {
    let outputs = function.signature.iter().flat_map(|x| &x.output_arg);
    let types = ListValue {
        r#type: outputs.map(|output| output.r#type).collect(),
        ..ListValue::default()
    };
    let mut shapes = ListValue::default();
    for &result in &body.results {
        let mut stated = None;
        if let Operand::Result { node, index } = result {
            let node: NodeDef = decode(&body.nodes[node].encoded)?;
            let list = node.attribute(RESULT_SHAPES).and_then(|value| value.list);
            stated = list.and_then(|list| list.shape.into_iter().nth(index));
        }
        shapes.shape.push(stated.unwrap_or(TensorShapeProto {
            dim: Vec::new(),
            unknown_rank: true,
        }));
    }
    Ok(
        [(RESULT_TYPES, types), (RESULT_SHAPES, shapes)].map(|(key, list)| {
            let value = AttrValue {
                list: Some(list),
                ..AttrValue::default()
            };
            AttrEntry {
                key: key.into(),
                value: value.encode_to_vec().into(),
            }
        }),
    )
}
