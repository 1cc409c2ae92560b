//! Element types as a target's table names them.

use std::borrow::Cow;
use std::fmt;

use litesmith_ir::Type;
use litesmith_tensor::DType;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

/// An element type, and whether it is quantized: `int8` counts, and `qint8` stands for reals.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Element {
    /// What is stored.
    pub dtype: DType,
    /// Whether it has a scale.
    pub quantized: bool,
}

impl Element {
    /// Elements that stand for themselves.
    pub const fn plain(dtype: DType) -> Self {
        let quantized = false;
        Self { dtype, quantized }
    }

    /// Integers that stand for real numbers.
    pub const fn quantized(dtype: DType) -> Self {
        let quantized = true;
        Self { dtype, quantized }
    }

    /// The elements of a tensor.
    pub fn of(ty: &Type) -> Self {
        Self {
            dtype: ty.dtype,
            quantized: ty.is_quantized(),
        }
    }

    fn all() -> impl Iterator<Item = Self> {
        let dtypes = DType::ALL.iter().copied();
        let integers = dtypes.clone().filter(|dtype| dtype.is_integer());
        dtypes.map(Self::plain).chain(integers.map(Self::quantized))
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.quantized { "q" } else { "" }, self.dtype)
    }
}

impl TryFrom<String> for Element {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let found = Self::all().find(|element| element.to_string() == name);
        found.ok_or_else(|| format!("{name:?} is not a type such as float32, int32 or qint8"))
    }
}

impl JsonSchema for Element {
    fn schema_name() -> Cow<'static, str> {
        "Element".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let names: Vec<_> = Self::all().map(|element| element.to_string()).collect();
        json_schema!({
            "description": "An element type. A leading q marks a quantized one.",
            "enum": names,
        })
    }
}
