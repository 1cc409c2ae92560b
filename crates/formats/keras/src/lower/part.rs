//! Lowers what a node holds or stands for: a wrapper's layer, or an operator of TensorFlow.

use litesmith_ir::{Result, Value, fault};
use litesmith_lower::source::{Attribute, FromAttribute, Node};
use litesmith_lower::{Context, Item};

use super::settings::text;

/// A layer's node as an attribute of the node that holds it.
pub(crate) fn pack(node: Node) -> Attribute {
    let (domain, operator) = (text(&node.domain), text(&node.operator));
    Attribute::List(vec![
        domain,
        operator,
        Attribute::Int(node.version.into()),
        Attribute::Map(node.attributes),
    ])
}

/// A layer that another holds.
#[derive(Clone)]
pub(super) struct Part(pub Node);

impl FromAttribute for Part {
    fn from_attribute(attribute: &Attribute) -> Option<Self> {
        let Attribute::List(fields) = attribute else {
            return None;
        };
        let [
            domain,
            operator,
            Attribute::Int(version),
            Attribute::Map(attributes),
        ] = &fields[..]
        else {
            return None;
        };
        Some(Self(Node {
            domain: String::from_attribute(domain)?,
            operator: String::from_attribute(operator)?,
            version: *version as u32,
            attributes: attributes.clone(),
            ..Node::default()
        }))
    }
}

impl Part {
    /// The one layer in a role.
    pub fn of(cx: &Context, role: &str) -> Result<Self> {
        let parts: Vec<Self> = cx.attribute(role)?;
        parts
            .into_iter()
            .next()
            .ok_or_else(|| fault!("it holds no {role}"))
    }

    pub fn is_on(&self, switch: &str) -> bool {
        self.0.attribute(switch) == Some(&Attribute::Bool(true))
    }

    /// The same layer with another value for an attribute.
    pub fn with(mut self, name: &str, value: Attribute) -> Self {
        self.0.attributes.retain(|(known, _)| known != name);
        self.0.attributes.push((name.into(), value));
        self
    }

    /// Calls the layer with lists of tensors, each under an argument's name.
    pub fn call(&self, cx: &Context, arguments: &[(&str, &[Item])]) -> Result<Vec<Item>> {
        let (mut part, mut inputs) = (self.clone(), Vec::new());
        for &(name, items) in arguments.iter().filter(|(_, items)| !items.is_empty()) {
            let positions = inputs.len()..inputs.len() + items.len();
            let value = match items {
                [_] => Attribute::Input(positions.start),
                _ => Attribute::List(positions.map(Attribute::Input).collect()),
            };
            part = part.with(name, value);
            inputs.extend_from_slice(items);
        }
        cx.lower_part(&part.0, inputs)
    }

    /// Calls a layer that takes one tensor and gives one.
    pub fn apply(&self, cx: &Context, input: Value) -> Result<Value> {
        only(cx, &self.call(cx, &[("0", &[input.into()])])?)
    }
}

pub(super) fn only(cx: &Context, results: &[Item]) -> Result<Value> {
    match results {
        [only] => cx.tensor(only),
        _ => Err(fault!("it gives {} results in place of one", results.len())),
    }
}

/// The results of an operator of TensorFlow.
pub fn tensorflow_all(
    cx: &Context,
    operator: &str,
    operands: &[Value],
    attributes: &[(&str, Attribute)],
) -> Result<Vec<Value>> {
    let node = Node {
        operator: operator.into(),
        attributes: attributes
            .iter()
            .map(|(name, value)| ((*name).into(), value.clone()))
            .collect(),
        ..Node::default()
    };
    let results = cx.lower_part(&node, operands.iter().copied().map(Item::from).collect())?;
    results.iter().map(|result| cx.tensor(result)).collect()
}

/// The first result of an operator of TensorFlow.
pub fn tensorflow(
    cx: &Context,
    operator: &str,
    operands: &[Value],
    attributes: &[(&str, Attribute)],
) -> Result<Value> {
    let results = tensorflow_all(cx, operator, operands, attributes)?;
    results
        .first()
        .copied()
        .ok_or_else(|| fault!("{operator} has no result"))
}
