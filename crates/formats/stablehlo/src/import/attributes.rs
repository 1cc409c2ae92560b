//! Turns MLIR's attributes into those of source nodes.

use litesmith_lower::source::{Attribute, PartialShape};
use litesmith_syntax::{self as syntax, Type};

use super::Importer;

/// A number, a text, a type, a shape or a tensor. Anything else is unreadable.
pub fn plain_attribute(value: &syntax::Attribute) -> Attribute {
    use syntax::Attribute::*;
    match value {
        Bool(truth) => Attribute::Bool(*truth),
        Int(number) => Attribute::Int(*number),
        Float(number) => Attribute::Float(*number as f32),
        Text(text) => Attribute::Text(text.clone()),
        Type(self::Type::Scalar(dtype)) => Attribute::Type(*dtype),
        Type(ty) => super::types::attribute(ty),
        Shape(sizes) => Attribute::Shape(PartialShape(sizes.clone())),
        Elements(constant) => Attribute::Tensor(constant.clone()),
        Unreadable(reason) => Attribute::Unreadable(reason.clone()),
        Symbol(_) | List(_) | Dictionary(_) | Given(_) => {
            Attribute::Unreadable("it cannot have this kind of value".into())
        }
    }
}

/// Whether a name is that of a note, which by MLIR's rules anyone may drop.
fn is_note(name: &str) -> bool {
    let is_meant =
        name.starts_with("litesmith.") || matches!(name, "mhlo.attributes" | "mhlo.backend_config");
    name.starts_with('_') || name.contains('.') && !is_meant
}

impl Importer<'_> {
    pub(super) fn attributes(
        &mut self,
        entries: &[(String, syntax::Attribute)],
    ) -> Vec<(String, Attribute)> {
        self.entries(entries, 0)
    }

    fn entries(
        &mut self,
        entries: &[(String, syntax::Attribute)],
        depth: usize,
    ) -> Vec<(String, Attribute)> {
        let meant = entries.iter().filter(|(name, _)| !is_note(name));
        meant
            .map(|(name, value)| (name.clone(), self.attribute(value, depth)))
            .collect()
    }

    fn attribute(&mut self, value: &syntax::Attribute, depth: usize) -> Attribute {
        use syntax::Attribute::*;
        let count = match value {
            List(list) => list.len(),
            Dictionary(entries) => entries.len(),
            _ => 0,
        };
        if count > self.budget || depth > litesmith_tensor::limits::NESTING {
            return Attribute::Unreadable("it holds too many values".into());
        }
        self.budget -= count;
        match value {
            Symbol(name) => self.callee(name),
            List(list) => Attribute::List(
                list.iter()
                    .map(|each| self.attribute(each, depth + 1))
                    .collect(),
            ),
            Dictionary(entries) => Attribute::Map(self.entries(entries, depth + 1)),
            Given(name) => self.dialects.given(name).unwrap_or_else(|| {
                Attribute::Unreadable(format!(
                    "the operator that is being defined has no attribute {name:?}"
                ))
            }),
            value => plain_attribute(value),
        }
    }
}
