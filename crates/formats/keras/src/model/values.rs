//! Turns serialized Python values into attributes.

use litesmith_lower::source::Attribute;
use litesmith_tensor::{DType, Tensor, TensorError};
use serde_json::Value as Json;

use super::{KNOWN_PACKAGES, dtype_named};
use crate::lower::text;

/// A value that holds no symbolic tensor.
pub(crate) fn plain(json: &Json) -> Attribute {
    convert(json, &mut |_| None)
}

/// A value in which `symbolic` knows the symbolic tensors. A slice becomes a map of its bounds,
/// and the ellipsis the text `...`.
pub(super) fn convert(
    json: &Json,
    symbolic: &mut dyn FnMut(&Json) -> Option<Attribute>,
) -> Attribute {
    if let Some(tensor) = symbolic(json) {
        return tensor;
    }
    match json {
        Json::Null => Attribute::Null,
        Json::Bool(truth) => Attribute::Bool(*truth),
        Json::Number(number) => match number.as_i64() {
            Some(integer) => Attribute::Int(integer),
            None => Attribute::Float(number.as_f64().unwrap_or(f64::NAN) as f32),
        },
        Json::String(string) => text(string),
        Json::Array(items) => {
            Attribute::List(items.iter().map(|item| convert(item, symbolic)).collect())
        }
        Json::Object(entries) => match json["class_name"].as_str() {
            // Keras 2.2 writes a NumPy scalar so.
            None if json["type"] == "ndarray" => convert(&json["value"], symbolic),
            Some("__nan__") => Attribute::Float(f32::NAN),
            Some("__ellipsis__") => text("..."),
            Some("__slice__") => convert(&json["config"], symbolic),
            Some("__numpy__" | "__tensor__") => array(&json["config"]),
            Some("__lambda__") => Attribute::Unreadable("it is Python code".into()),
            Some("function") => {
                let name = json["config"].as_str().unwrap_or_default();
                let package = json["module"]
                    .as_str()
                    .and_then(|module| module.split('.').next());
                match package.is_some_and(|package| KNOWN_PACKAGES.contains(&package)) {
                    true => text(name),
                    false => Attribute::Unreadable(format!("{name:?} is Python code")),
                }
            }
            _ => {
                let entry =
                    |(key, value): (&String, &Json)| (key.clone(), convert(value, symbolic));
                Attribute::Map(entries.iter().map(entry).collect())
            }
        },
    }
}

fn array(settings: &Json) -> Attribute {
    let dtype = settings["dtype"].as_str().and_then(dtype_named);
    let tensor = dtype.and_then(|dtype| literal(&plain(&settings["value"]), dtype));
    match tensor {
        Some(Ok(tensor)) => Attribute::Tensor(tensor.into()),
        _ => Attribute::Unreadable("it is no array of real numbers".into()),
    }
}

/// The tensor that a number or nested lists of numbers spell, unless they hold anything else.
pub(crate) fn literal(value: &Attribute, dtype: DType) -> Option<Result<Tensor, TensorError>> {
    let (mut shape, mut level) = (Vec::new(), vec![value]);
    while let Some(Attribute::List(first)) = level.first() {
        shape.push(first.len());
        let rows = level.iter().map(|row| match row {
            Attribute::List(row) if row.len() == first.len() => Some(row),
            _ => None,
        });
        level = rows
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect();
    }
    let integer = |value: &&Attribute| match value {
        Attribute::Bool(truth) => Some(i64::from(*truth)),
        Attribute::Int(integer) => Some(*integer),
        _ => None,
    };
    if let Some(integers) = level.iter().map(integer).collect::<Option<Vec<_>>>() {
        return Some(Tensor::from_i64s(dtype, shape, &integers));
    }
    let number = |value: &&Attribute| match value {
        Attribute::Float(number) => Some(f64::from(*number)),
        _ => integer(value).map(|integer| integer as f64),
    };
    let numbers = level.iter().map(number).collect::<Option<Vec<_>>>()?;
    Some(Tensor::from_f64s(dtype, shape, &numbers))
}
