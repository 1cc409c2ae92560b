//! Turns attribute messages into typed attributes.

use litesmith_lower::source::{Attribute, PartialShape};
use litesmith_tensor::Bytes;

use super::Importer;
use crate::proto::{AttrEntry, AttrValue, ListValue, TensorShapeProto, decode};
use crate::{Flaw, tensor};

impl Importer<'_> {
    pub(super) fn attributes<'e>(
        &mut self,
        entries: impl Iterator<Item = &'e AttrEntry>,
    ) -> Result<Vec<(String, Attribute)>, Flaw> {
        let attribute = |entry: &AttrEntry| {
            let value = self.attribute(decode(&entry.value)?);
            let value = value.unwrap_or_else(|flaw| Attribute::Unreadable(flaw.to_string()));
            Ok((String::from_utf8_lossy(&entry.key).into_owned(), value))
        };
        // A map's entries are stored in any order.
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by_key(|entry| &entry.key);
        entries.into_iter().map(attribute).collect()
    }

    fn attribute(&mut self, value: AttrValue) -> Result<Attribute, Flaw> {
        Ok(match value {
            AttrValue { s: Some(text), .. } => Attribute::Text(text),
            AttrValue {
                i: Some(number), ..
            } => Attribute::Int(number),
            AttrValue {
                f: Some(number), ..
            } => Attribute::Float(number),
            AttrValue { b: Some(truth), .. } => Attribute::Bool(truth),
            AttrValue {
                r#type: Some(number),
                ..
            } => Attribute::Type(tensor::dtype(number)?),
            AttrValue {
                shape: Some(proto), ..
            } => shape(&proto),
            AttrValue {
                tensor: Some(encoded),
                ..
            } => self.tensor(&encoded)?,
            AttrValue {
                func: Some(function),
                ..
            } => self.function(&function.name),
            AttrValue {
                placeholder: Some(name),
                ..
            } => {
                return Err(Flaw::Unsupported(format!(
                    "the function's parameter ${name:?}"
                )));
            }
            AttrValue { list, .. } => Attribute::List(self.list(list.unwrap_or_default())?),
        })
    }

    fn list(&mut self, list: ListValue) -> Result<Vec<Attribute>, Flaw> {
        let mut values: Vec<_> = list.s.into_iter().map(Attribute::Text).collect();
        values.extend(list.i.into_iter().map(Attribute::Int));
        values.extend(list.f.into_iter().map(Attribute::Float));
        values.extend(list.b.into_iter().map(Attribute::Bool));
        values.extend(list.shape.iter().map(shape));
        values.extend(
            list.func
                .iter()
                .map(|function| self.function(&function.name)),
        );
        for number in list.r#type {
            values.push(Attribute::Type(tensor::dtype(number)?));
        }
        for encoded in &list.tensor {
            values.push(self.tensor(encoded)?);
        }
        Ok(values)
    }

    fn tensor(&self, encoded: &Bytes) -> Result<Attribute, Flaw> {
        tensor::constant(decode(encoded)?, &self.graph.file).map(Attribute::Tensor)
    }
}

fn shape(proto: &TensorShapeProto) -> Attribute {
    Attribute::Shape(PartialShape(proto.sizes()))
}
