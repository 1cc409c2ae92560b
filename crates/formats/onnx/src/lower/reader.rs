//! The nodes and attributes that the reader adds to a model's own.

use std::ops::Range;

use litesmith_lower::source::{Attribute, FromAttribute, FunctionId, Node, Operand};

use super::prelude::*;

/// The attribute that says how many results a node has.
pub(crate) const RESULTS: &str = "<results>";

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::general("<absent>", |_| Ok(vec![Item::Unused])),
    Lowering::general("<call>", |cx| {
        cx.call(cx.attribute("function")?, cx.items())
    })
    .despite_failures(),
    Lowering::single("<convert>", |cx| {
        cx.cast(cx.operand(0)?, cx.attribute("to")?)
    }),
];

fn node(name: &str, operator: &str, inputs: Vec<Operand>, attribute: (&str, Attribute)) -> Node {
    Node {
        name: name.into(),
        operator: operator.into(),
        inputs,
        attributes: vec![(attribute.0.into(), attribute.1)],
        ..Node::default()
    }
}

/// Gives the value of an optional input that is left out.
pub(crate) fn absent() -> Node {
    Node {
        operator: "<absent>".into(),
        ..Node::default()
    }
}

pub(crate) fn constant(name: &str, value: Attribute) -> Node {
    node(name, "Constant", Vec::new(), ("value", value))
}

pub(crate) fn call(name: &str, inputs: Vec<Operand>, function: FunctionId) -> Node {
    node(
        name,
        "<call>",
        inputs,
        ("function", Attribute::Function(function)),
    )
}

/// A cast that, unlike the model's own, may give half precision.
pub(crate) fn convert(name: &str, input: Operand, to: DType) -> Node {
    node(name, "<convert>", vec![input], ("to", Attribute::Type(to)))
}

/// The attribute that is read as a [`Body`].
pub(crate) fn body(function: FunctionId, captures: Range<usize>) -> Attribute {
    let [start, end] = [captures.start, captures.end].map(|place| Attribute::Int(place as i64));
    Attribute::List(vec![Attribute::Function(function), start, end])
}

/// A branch, or a loop's body.
pub(super) struct Body {
    pub function: FunctionId,
    /// Which of the node's inputs it takes after its own parameters.
    pub captures: Range<usize>,
}

impl FromAttribute for Body {
    fn from_attribute(attribute: &Attribute) -> Option<Self> {
        let Attribute::List(parts) = attribute else {
            return None;
        };
        let [Attribute::Function(function), start, end] = &parts[..] else {
            return None;
        };
        let captures = usize::from_attribute(start)?..usize::from_attribute(end)?;
        Some(Self {
            function: *function,
            captures,
        })
    }
}

impl Body {
    /// Lowers it in place. Results that are not `wanted` are left out.
    pub(super) fn call(
        &self,
        cx: &Context,
        arguments: &[Item],
        wanted: &dyn Fn(usize) -> bool,
    ) -> Result<Vec<Item>> {
        let arguments = [arguments, &cx.items()[self.captures.clone()]].concat();
        cx.call_for(self.function, &arguments, wanted)
    }
}
