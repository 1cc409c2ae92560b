//! A node's attributes as the options of a custom operator.

use std::collections::BTreeMap;

use litesmith_tensor::Bytes;

pub(in crate::lower) use super::flexbuffer::{Field, map as encode};
use crate::lower::prelude::*;
use crate::proto::{AttrValue, ListValue, NodeDef, decode};

/// The attributes that options can hold. TensorFlow's converter drops the others too.
pub(in crate::lower) fn fields(cx: &Context, node: &NodeDef) -> Result<BTreeMap<Bytes, Field>> {
    let mut fields = BTreeMap::new();
    for entry in node.attr.iter().filter(|x| !x.key.starts_with(b"_")) {
        let name = entry.key.escape_ascii();
        ensure!(!entry.key.contains(&0), "\"{name}\" cannot name an option");
        match field(decode(&entry.value).map_err(super::faulty)?) {
            Some(field) => drop(fields.insert(entry.key.clone(), field)),
            None => cx.notice(format!("a custom operator loses its attribute \"{name}\"")),
        }
    }
    Ok(fields)
}

fn field(value: AttrValue) -> Option<Field> {
    let dtype = value.r#type.and_then(|x| crate::tensor::dtype(x).ok());
    let code = dtype.map(|dtype| ops::dtype_code(dtype).into());
    (value.s.map(Field::Text))
        .or(value.i.or(code).map(Field::Int))
        .or(value.f.map(Field::Float))
        .or(value.b.map(Field::Bool))
        .or_else(|| list(value.list?))
}

fn list(ListValue { s, i, f, .. }: ListValue) -> Option<Field> {
    match (s.is_empty(), i.is_empty(), f.is_empty()) {
        (false, ..) => Some(Field::Texts(s)),
        (_, false, _) => Some(Field::Ints(i)),
        (.., false) => Some(Field::Floats(f)),
        _ => None,
    }
}
