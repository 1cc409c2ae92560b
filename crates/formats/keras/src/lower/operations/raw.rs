//! `TensorFlowOpLayer`, in which TensorFlow 1.14 to 2.3 wrap one node of a graph.

use base64::prelude::{BASE64_STANDARD, Engine};
use litesmith_lower::source::{FromAttribute, PartialShape};
use litesmith_tensorflow::named_dtype;

use crate::lower::part::tensorflow_all;
use crate::lower::prelude::*;

pub(super) const LOWERINGS: &[Lowering] =
    &[Lowering::multiple("TensorFlowOpLayer", lower).ignoring(&["dtype"])];

/// The attributes that give an integer operand's type where it is not `T`.
const INDEX_TYPES: &[&str] = &[
    "Tidx",
    "Tindices",
    "Tshape",
    "Tpaddings",
    "Tperm",
    "Tmultiples",
    "Tdim",
    "Taxis",
    "Tlen",
    "Index",
];

fn lower(cx: &Context) -> Result<Vec<Value>> {
    let definition: Attribute = cx.attribute("node_def")?;
    let operator = String::from_attribute(entry(&definition, "op")).unwrap_or_default();
    let declared = entries(entry(&definition, "attr"))
        .iter()
        .filter(|(name, _)| !name.starts_with('_'));
    let attributes: Vec<_> = declared
        .map(|(name, value)| (&**name, attribute(value)))
        .collect();

    let inputs = inputs(cx)?.into_iter().map(|input| cx.tensor(&input));
    let mut operands = inputs.collect::<Result<Vec<_>>>()?;
    let constants = cx.attribute_or("constants", Attribute::Null)?;
    let placed = entries(&constants)
        .iter()
        .map(|(position, value)| (position.parse().unwrap_or(usize::MAX), value));
    let mut placed: Vec<_> = placed.collect();
    placed.sort_by_key(|&(position, _)| position);
    let type_of = |wanted: &dyn Fn(&str) -> bool| {
        attributes
            .iter()
            .find(|(name, _)| wanted(name))
            .and_then(|(_, value)| DType::from_attribute(value))
    };
    for (position, value) in placed {
        ensure!(
            position <= operands.len(),
            "a constant has no place among its inputs"
        );
        // The file has lost a constant's type, and shows only its kind.
        let own = common_type(cx, &[value])?;
        let stated = match own.is_float() {
            true => type_of(&|name| name == "T"),
            false => type_of(&|name| INDEX_TYPES.contains(&name)).or(type_of(&|name| name == "T")),
        };
        let dtype = stated.filter(|stated| {
            stated.is_float() == own.is_float() && stated.is_integer() == own.is_integer()
        });
        operands.insert(position, tensor_as(cx, value, dtype.unwrap_or(own))?);
    }
    tensorflow_all(cx, &operator, &operands, &attributes)
}

fn entries(map: &Attribute) -> &[(String, Attribute)] {
    match map {
        Attribute::Map(entries) => entries,
        _ => &[],
    }
}

/// Reads an `AttrValue` as protobuf writes it in JSON.
fn attribute(json: &Attribute) -> Attribute {
    let value = match entries(json) {
        [(kind, list)] if kind == "list" => match entries(list) {
            [] => Some(Attribute::List(Vec::new())),
            [(kind, Attribute::List(values))] => values
                .iter()
                .map(|value| single(kind, value))
                .collect::<Option<_>>()
                .map(Attribute::List),
            _ => None,
        },
        [(kind, value)] => single(kind, value),
        _ => None,
    };
    value.unwrap_or_else(|| Attribute::Unreadable("its form is not supported".into()))
}

/// Wide integers are written as text, and strings in base 64.
fn single(kind: &str, value: &Attribute) -> Option<Attribute> {
    let integer = |value: &Attribute| {
        i64::from_attribute(value).or_else(|| String::from_attribute(value)?.parse().ok())
    };
    Some(match kind {
        "b" => Attribute::Bool(bool::from_attribute(value)?),
        "i" => Attribute::Int(integer(value)?),
        "f" => Attribute::Float(Number::from_attribute(value)?.0 as f32),
        "s" => Attribute::Text(
            BASE64_STANDARD
                .decode(String::from_attribute(value)?)
                .ok()?
                .into(),
        ),
        "type" => Attribute::Type(named_dtype(&String::from_attribute(value)?)?),
        "shape" => {
            let size = |axis: &Attribute| integer(entry(axis, "size")).unwrap_or(0).try_into().ok();
            let axes = Vec::<Attribute>::from_attribute(entry(value, "dim")).unwrap_or_default();
            let is_ranked = *entry(value, "unknownRank") == Attribute::Null;
            Attribute::Shape(PartialShape(
                is_ranked.then(|| axes.iter().map(size).collect()),
            ))
        }
        _ => return None,
    })
}
