//! What a model takes and gives.

use litesmith_ir::{Dim, Entry, Model, Type, Value};
use serde::Serialize;

use crate::ElementType;
use crate::error::{Error, ErrorKind, Result, abridged, quoted};

/// One way to call a model.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Signature {
    /// What callers know it by: `serving_default`, unless the source names others.
    pub key: String,
    /// Further keys that run the same computation, such as `serve` in an export of Keras.
    pub aliases: Vec<String>,
    /// What it takes, in order.
    pub inputs: Vec<Port>,
    /// What it gives, in order.
    pub outputs: Vec<Port>,
}

/// An input or an output.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Port {
    /// Its name in the signature.
    pub name: String,
    /// The type of its elements.
    pub element_type: ElementType,
    /// The size of each axis, or `None` for a dynamic one. The rank itself may be unknown.
    pub shape: Option<Vec<Option<usize>>>,
    /// What its integers stand for, if it is quantized with one scale.
    pub quantization: Option<Quantization>,
}

/// How stored integers stand for real numbers: `real = scale * (stored - zero_point)`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Quantization {
    /// The size of one step.
    pub scale: f32,
    /// The integer that stands for zero.
    pub zero_point: i64,
}

impl Signature {
    pub(crate) fn all_of(model: &Model) -> Vec<Self> {
        model.entries.iter().map(Self::of).collect()
    }

    /// The position of the only signature, or else of `serving_default`.
    pub(crate) fn default_among(all: &[Self]) -> Result<usize> {
        match all {
            [_] => Ok(0),
            _ => Self::find(all, Entry::DEFAULT_NAME),
        }
    }

    /// The position of the signature with this key.
    pub(crate) fn find(all: &[Self], key: &str) -> Result<usize> {
        let is_named = |signature: &Self| signature.keys().any(|known| known == key);
        all.iter().position(is_named).ok_or_else(|| {
            let message = format!("the model has no signature {}", quoted(key));
            let keys = abridged(all.iter().flat_map(Self::keys).map(quoted));
            Error::new(ErrorKind::Options, message)
                .with_help(format!("choose with --signature: {keys}"))
        })
    }

    /// The key, and then its aliases.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        [&self.key].into_iter().chain(&self.aliases)
    }

    fn of(entry: &Entry) -> Self {
        let ports = |names: &[String], values: &[Value]| {
            let port = |(name, &value): (&String, _)| Port::of(name, entry.graph.ty(value));
            names.iter().zip(values).map(port).collect()
        };
        Self {
            key: entry.name.clone(),
            aliases: entry.aliases.clone(),
            inputs: ports(&entry.inputs, entry.graph.inputs()),
            outputs: ports(&entry.outputs, entry.graph.outputs()),
        }
    }
}

impl Port {
    fn of(name: &str, ty: &Type) -> Self {
        Self {
            name: name.to_owned(),
            element_type: ElementType(ty.dtype),
            shape: ty.ranked.then(|| ty.shape.iter().map(Dim::size).collect()),
            quantization: match ty.quantization.as_deref() {
                Some(&litesmith_ir::Quantization::PerTensor { scale, zero_point }) => {
                    Some(Quantization { scale, zero_point })
                }
                _ => None,
            },
        }
    }

    /// Whether an array of this shape can be given for it.
    pub(crate) fn fits(&self, shape: &[usize]) -> bool {
        self.shape.as_ref().is_none_or(|declared| {
            let mut pairs = declared.iter().zip(shape);
            declared.len() == shape.len() && pairs.all(|(a, b)| a.is_none_or(|a| a == *b))
        })
    }

    /// The element type and the shape, as in `float32[?, 224, 224, 3]`.
    pub fn describe_type(&self) -> String {
        let size = |size: &Option<usize>| size.map_or("?".to_owned(), |size| size.to_string());
        let sizes = match &self.shape {
            Some(shape) => Vec::from_iter(shape.iter().map(size)).join(", "),
            None => "...".to_owned(),
        };
        format!("{}[{sizes}]", self.element_type)
    }
}
