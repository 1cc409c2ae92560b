//! The typed attributes of source nodes.

use std::fmt;
use std::sync::Arc;

use litesmith_ir::Quantization;
use litesmith_tensor::{Bytes, Constant, DType, Tensor};

use super::FunctionId;

/// The value of a node's attribute.
#[derive(Debug, Clone, PartialEq)]
pub enum Attribute {
    /// A truth value.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// A real number.
    Float(f32),
    /// A string, which need not be UTF-8.
    Text(Bytes),
    /// An element type.
    Type(DType),
    /// A shape.
    Shape(PartialShape),
    /// A tensor's type.
    Declared(Declared),
    /// A tensor.
    Tensor(Constant),
    /// A function of the same program.
    Function(FunctionId),
    /// Several values.
    List(Vec<Attribute>),
    /// Values by name.
    Map(Vec<(String, Attribute)>),
    /// The node's input at this position, where a format passes tensors among other values.
    Input(usize),
    /// No value, which may mean something else than the default.
    Null,
    /// Why the reader could not represent the value. That matters only if it is needed.
    Unreadable(String),
}

impl Attribute {
    /// The functions that this attribute names.
    pub fn functions(&self) -> impl Iterator<Item = FunctionId> {
        let values = match self {
            Self::List(values) => values,
            value => std::slice::from_ref(value),
        };
        values.iter().filter_map(FunctionId::from_attribute)
    }

    /// A number, a text or a list of one kind of those, as a tensor.
    pub fn to_tensor(&self) -> Option<Constant> {
        let tensor = match self {
            Self::Tensor(constant) => return Some(constant.clone()),
            Self::Bool(truth) => Tensor::from_i64s(DType::Bool, [], &[(*truth).into()]).ok()?,
            Self::Int(number) => Tensor::scalar(*number),
            Self::Float(number) => Tensor::scalar(*number),
            Self::Text(text) => Tensor::from_strings([], vec![text.clone()]).ok()?,
            Self::List(list) if list.is_empty() => Tensor::zeros(DType::I64, [0]).ok()?,
            Self::List(list) => {
                let row = |element: &Self| {
                    let element = element.to_tensor()?.tensor();
                    element.reshaped([&[1], element.shape()].concat()).ok()
                };
                Tensor::concatenate(&list.iter().map(row).collect::<Option<Vec<_>>>()?, 0).ok()?
            }
            _ => return None,
        };
        Some(tensor.into())
    }
}

/// What a source says of a tensor.
#[derive(Debug, Clone, PartialEq)]
pub struct Declared {
    /// The type of the stored elements.
    pub dtype: DType,
    /// What is known of its shape.
    pub shape: PartialShape,
    /// What the stored integers stand for, if not themselves.
    pub quantization: Option<Arc<Quantization>>,
}

/// A shape in which sizes, or even the rank, may be unknown.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PartialShape(pub Option<Vec<Option<usize>>>);

impl PartialShape {
    /// All that either shape says, unless they contradict each other.
    pub fn merge(&self, other: &Self) -> Option<Self> {
        let (Some(ours), Some(theirs)) = (&self.0, &other.0) else {
            return Some(Self(self.0.clone().or_else(|| other.0.clone())));
        };
        let pairs = ours.iter().zip(theirs);
        let agree = pairs.clone().all(|(a, b)| a.or(*b) == b.or(*a));
        let sizes = pairs.map(|(a, b)| a.or(*b)).collect();
        (agree && ours.len() == theirs.len()).then_some(Self(Some(sizes)))
    }
}

impl fmt::Display for PartialShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(sizes) = &self.0 else {
            return f.write_str("[*]");
        };
        let text = |size: &Option<usize>| size.map_or("?".into(), |size| size.to_string());
        let sizes: Vec<_> = sizes.iter().map(text).collect();
        write!(f, "[{}]", sizes.join(", "))
    }
}

/// A Rust type as which an attribute can be read.
pub trait FromAttribute: Sized {
    /// The attribute's value, if it is of this kind.
    fn from_attribute(attribute: &Attribute) -> Option<Self>;
}

macro_rules! conversions {
    ($($rust:ty: $variant:ident($value:ident) => $conversion:expr;)*) => {$(
        impl FromAttribute for $rust {
            fn from_attribute(attribute: &Attribute) -> Option<Self> {
                match attribute {
                    Attribute::$variant($value) => $conversion,
                    _ => None,
                }
            }
        }
    )*};
}

conversions! {
    bool: Bool(value) => Some(*value);
    i64: Int(value) => Some(*value);
    // Sizes and counts are 32-bit in every format that we write.
    usize: Int(value) => i32::try_from(*value).ok()?.try_into().ok();
    f32: Float(value) => Some(*value);
    Bytes: Text(value) => Some(value.clone());
    String: Text(value) => String::from_utf8(value.to_vec()).ok();
    DType: Type(value) => Some(*value);
    PartialShape: Shape(value) => Some(value.clone());
    Declared: Declared(value) => Some(value.clone());
    Constant: Tensor(value) => Some(value.clone());
    FunctionId: Function(value) => Some(*value);
}

impl FromAttribute for Attribute {
    fn from_attribute(attribute: &Attribute) -> Option<Self> {
        Some(attribute.clone())
    }
}

impl<T: FromAttribute> FromAttribute for Option<T> {
    fn from_attribute(attribute: &Attribute) -> Option<Self> {
        match attribute {
            Attribute::Null => Some(None),
            _ => T::from_attribute(attribute).map(Some),
        }
    }
}

impl<T: FromAttribute> FromAttribute for Vec<T> {
    fn from_attribute(attribute: &Attribute) -> Option<Self> {
        match attribute {
            Attribute::List(values) => values.iter().map(T::from_attribute).collect(),
            _ => None,
        }
    }
}
