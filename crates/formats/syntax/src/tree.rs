//! Operations, types and attributes, whatever their dialect and however they were stored.

use std::fmt;
use std::sync::Arc;

use litesmith_tensor::{Bytes, Constant, DType};

/// The result of reading MLIR.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What is wrong with a module, and where in its text.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", place.map(|place| format!("{place}: ")).unwrap_or_default())]
pub struct Error {
    /// Bytecode has none.
    pub place: Option<Place>,
    /// The cause, and after a semicolon perhaps a remedy.
    pub message: String,
}

impl Error {
    /// A fault that has no one place.
    pub fn new(message: impl ToString) -> Self {
        Self {
            place: None,
            message: message.to_string(),
        }
    }
}

/// A position in text. Both numbers start at 1, and columns count characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    /// The line.
    pub line: usize,
    /// The column.
    pub column: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}", self.line, self.column)
    }
}

/// A whole file. Modules within it are flattened.
#[derive(Debug, Clone, Default)]
pub struct Module {
    /// The attributes of its modules.
    pub attributes: Vec<(String, Attribute)>,
    /// Its functions, and whatever else stands beside them.
    pub operations: Vec<Operation>,
    /// Indexed by [`ValueId`].
    pub values: Vec<Value>,
}

impl Module {
    pub(crate) fn adopt(&mut self, operations: Vec<Operation>) {
        for operation in operations {
            if operation.name != "builtin.module" {
                self.operations.push(operation);
                continue;
            }
            self.attributes.extend(operation.attributes);
            for region in operation.regions {
                self.adopt(region.operations);
            }
        }
    }

    /// Adds a value that no operation defines yet.
    pub fn add_value(&mut self, ty: Type) -> ValueId {
        self.values.push(Value {
            ty,
            name: String::new(),
        });
        ValueId(self.values.len() - 1)
    }

    /// A value's type.
    pub fn ty(&self, value: ValueId) -> &Type {
        &self.values[value.0].ty
    }

    /// The functions, in order.
    pub fn functions(&self) -> impl Iterator<Item = &Operation> {
        self.operations
            .iter()
            .filter(|operation| operation.name == "func.func")
    }
}

/// A position in [`Module::values`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ValueId(pub usize);

/// A region's parameter, or an operation's result.
#[derive(Debug, Clone)]
pub struct Value {
    /// Its type.
    pub ty: Type,
    /// The name in a parameter's location, if any.
    pub name: String,
}

/// What an operation's `loc(…)` says of its origin. Either part may be empty.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Origin {
    /// The node or scope that it came from.
    pub name: String,
    /// The function that held that.
    pub function: String,
}

/// One operation, in the generic form.
#[derive(Debug, Clone, Default)]
pub struct Operation {
    /// The dialect, a dot and the operator.
    pub name: String,
    /// What it takes.
    pub operands: Vec<ValueId>,
    /// What it gives.
    pub results: Vec<ValueId>,
    /// Its properties and other attributes.
    pub attributes: Vec<(String, Attribute)>,
    /// The regions that it owns.
    pub regions: Vec<Region>,
    /// Where its name stands, in text.
    pub place: Option<Place>,
    /// Where it came from.
    pub origin: Origin,
}

/// The value under `name`.
pub fn entry<'a>(entries: &'a [(String, Attribute)], name: &str) -> Option<&'a Attribute> {
    let found = entries.iter().find(|(known, _)| known == name);
    found.map(|(_, value)| value)
}

impl Operation {
    /// The attribute called `name`.
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        entry(&self.attributes, name)
    }

    /// Adds an attribute.
    pub fn set(&mut self, name: &str, value: Attribute) {
        self.attributes.push((name.into(), value));
    }

    /// The two parts of its name.
    pub fn dialect_and_operator(&self) -> (&str, &str) {
        self.name.split_once('.').unwrap_or(("", &self.name))
    }

    /// A function's name.
    pub fn symbol(&self) -> &str {
        self.attribute("sym_name")
            .and_then(Attribute::text)
            .unwrap_or_default()
    }

    /// Whether a function is only for others to call.
    pub fn is_private(&self) -> bool {
        self.attribute("sym_visibility").and_then(Attribute::text) == Some("private")
    }

    /// A function's body.
    pub fn body(&self) -> Result<&Region> {
        let body = self
            .regions
            .first()
            .filter(|body| !body.operations.is_empty());
        body.ok_or_else(|| self.error(format!("the function {:?} has no body", self.symbol())))
    }

    /// Every operation in its regions, at any depth, in order.
    pub fn descendants(&self) -> impl Iterator<Item = &Self> {
        fn children(parent: &Operation) -> impl Iterator<Item = &Operation> {
            parent
                .regions
                .iter()
                .flat_map(|region| &region.operations)
                .rev()
        }
        let mut pending: Vec<_> = children(self).collect();
        std::iter::from_fn(move || pending.pop().inspect(|next| pending.extend(children(next))))
    }

    /// A fault of this operation.
    pub fn error(&self, message: impl ToString) -> Error {
        Error {
            place: self.place,
            message: message.to_string(),
        }
    }
}

/// One block of operations.
#[derive(Debug, Clone, Default)]
pub struct Region {
    /// What it is given.
    pub parameters: Vec<ValueId>,
    /// Its operations, with the one that ends it.
    pub operations: Vec<Operation>,
}

impl Region {
    /// The operation that gives its results, and those before. `owner` takes the blame for none.
    pub fn split(&self, owner: &Operation) -> Result<(&Operation, &[Operation])> {
        let ends = |last: &Operation| {
            matches!(
                last.dialect_and_operator().1,
                "return" | "yield" | "Yield" | "fetch"
            )
        };
        let parts = self.operations.split_last().filter(|(last, _)| ends(last));
        let name = owner.name.escape_debug();
        parts.ok_or_else(|| {
            owner.error(format!(
                "a region of {name} does not end in a return or a yield"
            ))
        })
    }
}

/// Sizes, some perhaps dynamic, unless even the rank is unknown.
pub type Sizes = Option<Vec<Option<usize>>>;

/// A type. Cloning shares its parts.
#[derive(Debug, Clone, PartialEq)]
pub enum Type {
    /// A number, or a string or handle of TensorFlow's.
    Scalar(DType),
    /// TensorFlow's resource or variant, and the type of the elements that it holds.
    Handle(DType, DType),
    /// An integer that stands for a real number.
    Quantized(Arc<Quantized>),
    /// Sizes and an element type, which is no tensor or function.
    Tensor(Arc<(Sizes, Type)>),
    /// Parameters and results, none of which is a function.
    Function(Arc<[Vec<Type>; 2]>),
    /// Any other type, by its name, such as `none`, `tuple` or `!stablehlo.token`.
    Other(Arc<str>),
}

impl Type {
    /// The name of the type of a value that only orders operations.
    pub const CONTROL: &str = "!tf_executor.control";
    /// The name of the type of a value that only orders effects.
    pub const TOKEN: &str = "!stablehlo.token";

    pub(crate) fn other(name: &str) -> Self {
        Self::Other(name.into())
    }

    pub(crate) fn tensor(sizes: Sizes, element: Self) -> Self {
        let element = match element {
            Self::Tensor(_) | Self::Function(_) => Self::other("tensor"),
            element => element,
        };
        Self::Tensor(Arc::new((sizes, element)))
    }

    pub(crate) fn function(mut sides: [Vec<Self>; 2]) -> Self {
        for ty in sides
            .iter_mut()
            .flatten()
            .filter(|ty| matches!(ty, Self::Function(_)))
        {
            *ty = Self::other("function");
        }
        Self::Function(sides.into())
    }

    /// Whether it is the [`Type::Other`] of this name.
    pub fn is(&self, name: &str) -> bool {
        matches!(self, Self::Other(own) if **own == *name)
    }

    /// The type of a tensor's elements; any other type is its own.
    pub fn element(&self) -> &Self {
        match self {
            Self::Tensor(tensor) => &tensor.1,
            _ => self,
        }
    }

    /// A tensor's sizes. Any other type has no axes.
    pub fn sizes(&self) -> Sizes {
        match self {
            Self::Tensor(tensor) => tensor.0.clone(),
            _ => Some(Vec::new()),
        }
    }

    /// How the elements are stored, if litesmith has such a type.
    pub fn dtype(&self) -> Option<DType> {
        match self.element() {
            Self::Scalar(dtype) | Self::Handle(dtype, _) => Some(*dtype),
            Self::Quantized(quantized) => Some(quantized.storage),
            _ => None,
        }
    }

    /// What the elements stand for, if they are quantized.
    pub fn quantized(&self) -> Option<&Quantized> {
        match self.element() {
            Self::Quantized(quantized) => Some(quantized),
            _ => None,
        }
    }
}

/// As litesmith's other messages spell types: `float32[?, 3]`.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(dtype) => dtype.fmt(f),
            Self::Handle(kind, dtype) => write!(f, "{kind} of {dtype}"),
            Self::Quantized(quantized) => write!(f, "quantized {}", quantized.storage),
            Self::Function(_) => f.write_str("a function"),
            Self::Other(name) => name.escape_debug().fmt(f),
            Self::Tensor(tensor) => {
                let size = |size: &Option<usize>| size.map_or("?".into(), |size| size.to_string());
                let sizes = tensor
                    .0
                    .as_ref()
                    .map(|sizes| Vec::from_iter(sizes.iter().map(size)).join(", "));
                write!(f, "{}[{}]", tensor.1, sizes.as_deref().unwrap_or("..."))
            }
        }
    }
}

/// The parameters of `!quant.uniform`.
#[derive(Debug, Clone, PartialEq)]
pub struct Quantized {
    /// The type of the integers.
    pub storage: DType,
    /// The type of what they stand for.
    pub expressed: DType,
    /// The lowest and the highest integer, where they are stated.
    pub range: Option<[i64; 2]>,
    /// Which elements share a scale.
    pub sharing: Sharing,
    /// The size of one step, in row-major order.
    pub scales: Vec<f32>,
    /// The integer that stands for zero, for each scale.
    pub zero_points: Vec<i64>,
}

/// Which elements of a tensor share a scale.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Sharing {
    /// All.
    Tensor,
    /// Those of a slice along this axis.
    Axis(usize),
    /// Those of a block, given as pairs of an axis and the size along it.
    Blocks(Vec<(usize, usize)>),
}

/// An attribute's value. Cloning shares its parts.
#[derive(Debug, Clone, PartialEq)]
pub enum Attribute {
    /// A truth value. A name that stands alone is true.
    Bool(bool),
    /// An integer of any width.
    Int(i64),
    /// A real number.
    Float(f64),
    /// A string, or the name of one of a few choices.
    Text(Bytes),
    /// The name of a function.
    Symbol(String),
    /// A type.
    Type(Type),
    /// TensorFlow's shape.
    Shape(Sizes),
    /// A tensor.
    Elements(Constant),
    /// Several values.
    List(Arc<[Attribute]>),
    /// Values by name.
    Dictionary(Arc<[(String, Attribute)]>),
    /// `#litesmith.attribute<"name">`: an attribute of the operator that is being defined.
    Given(String),
    /// Why the value cannot be represented. That matters only if it is needed.
    Unreadable(String),
}

impl Attribute {
    /// A string.
    pub fn of_text(text: impl Into<String>) -> Self {
        Self::Text(text.into().into())
    }

    /// The string, if this is one in UTF-8.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => str::from_utf8(text).ok(),
            _ => None,
        }
    }

    /// The integer, if this is one.
    pub fn int(&self) -> Option<i64> {
        match self {
            Self::Int(int) => Some(*int),
            _ => None,
        }
    }

    /// Each element as `read` gives it, if this is a list of such.
    pub fn each<'a, T>(&'a self, read: impl FnMut(&'a Self) -> Option<T>) -> Option<Vec<T>> {
        match self {
            Self::List(list) => list.iter().map(read).collect(),
            _ => None,
        }
    }

    /// The value under `name`, if this is a dictionary.
    pub fn get(&self, name: &str) -> Option<&Self> {
        match self {
            Self::Dictionary(entries) => entry(entries, name),
            _ => None,
        }
    }
}
