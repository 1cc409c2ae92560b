//! What a source value becomes.

use litesmith_ir::ops::Fill;
use litesmith_ir::{Builder, Dim, Result, Symbol, Type, Value};
use litesmith_tensor::{DType, Tensor};

use crate::{FailureId, TableId, VariableId};

/// What a source value becomes. Only tensors reach the core graph.
#[derive(Debug, Clone, PartialEq)]
pub enum Item {
    /// A tensor.
    Tensor(Value),
    /// A tensor that carries a mask, which only some operators heed.
    Masked {
        /// The tensor.
        value: Value,
        /// Which of its steps count.
        mask: Value,
    },
    /// A list of tensors of one shape, stacked along a first axis.
    List(Value),
    /// A list that nothing has been written to.
    Reserved(Reserved),
    /// A list of a known length, whose tensors may differ in shape.
    Tuple(Vec<Value>),
    /// A variable's handle.
    Variable(VariableId),
    /// A variable that stands for its value at the moment when an operator takes it.
    Reference(VariableId),
    /// A lookup table's handle.
    Table(TableId),
    /// A value that nothing reads.
    Unused,
    /// A value in a branch that is never taken.
    Dead,
    /// A value that could not be lowered. That is an error only if the model needs it.
    Failed(FailureId),
}

impl From<Value> for Item {
    fn from(value: Value) -> Self {
        Self::Tensor(value)
    }
}

impl Item {
    /// A tensor, with its mask if it has one.
    pub fn masked(value: Value, mask: Option<Value>) -> Self {
        mask.map_or(Self::Tensor(value), |mask| Self::Masked { value, mask })
    }

    /// The mask that a tensor carries.
    pub fn mask(&self) -> Option<Value> {
        match self {
            Self::Masked { mask, .. } => Some(*mask),
            _ => None,
        }
    }

    pub(crate) fn failure(&self) -> Option<FailureId> {
        match self {
            Self::Failed(failure) => Some(*failure),
            _ => None,
        }
    }

    /// The core value that holds a tensor or a list.
    pub(crate) fn value(&self) -> Option<Value> {
        match self {
            Self::Tensor(value) | Self::Masked { value, .. } | Self::List(value) => Some(*value),
            _ => None,
        }
    }

    /// An item of the same kind, held in `value`.
    pub(crate) fn held_in(&self, value: Value) -> Self {
        match self {
            Self::List(_) | Self::Reserved(_) => Self::List(value),
            _ => Self::Tensor(value),
        }
    }

    /// What this is, as a phrase for messages.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Tensor(_) | Self::Masked { .. } => "a tensor",
            Self::List(_) | Self::Reserved(_) | Self::Tuple(_) => "a list",
            Self::Variable(_) | Self::Reference(_) => "a variable",
            Self::Table(_) => "a table",
            Self::Dead => "a value from a branch that is never taken",
            Self::Unused | Self::Failed(_) => "no value",
        }
    }
}

/// A list whose elements take their shape from the first write, and are zeros until written.
#[derive(Debug, Clone, PartialEq)]
pub struct Reserved {
    /// The type of the elements.
    pub dtype: DType,
    /// An int32 scalar.
    pub length: Value,
    /// What the source says of an element's shape, if it gives the rank.
    pub element: Option<Vec<Option<Dim>>>,
}

impl Reserved {
    /// The stacked zeros, for elements of shape `element`, whose sizes `near` may have.
    pub fn zeros(&self, builder: &Builder, element: &[Dim], near: &[Value]) -> Result<Value> {
        let mut sizes = vec![self.length];
        for size in element {
            sizes.push(builder.dim_value(size, near)?);
        }
        let zero = builder.constant(Tensor::zeros(self.dtype, [])?);
        builder.op(Fill, [builder.pack(&sizes, 0)?, zero])
    }
}

/// Tells the sizes that exist outside some regions from those that arise within them.
#[derive(Clone, Copy)]
pub(crate) struct Outside(Option<Symbol>);

impl Outside {
    /// Must be made before the regions are built.
    pub(crate) fn new(builder: &Builder) -> Self {
        Self(builder.fresh_dim().symbol())
    }

    /// Zeros for `list`, with elements like those of `model`, a list within a region. A size that
    /// arises there is 0, and the first write enlarges it.
    pub(crate) fn zeros_like(
        self,
        builder: &Builder,
        list: &Reserved,
        model: &Type,
    ) -> Result<Value> {
        let known = |dim: &Dim| dim.evaluate(&|symbol| (Some(symbol) < self.0).then_some(1));
        let size = |dim: &Dim| known(dim).map_or(Dim::new(0), |_| dim.clone());
        let element: Vec<_> = model.shape.iter().skip(1).map(size).collect();
        let list = Reserved {
            dtype: model.dtype,
            ..list.clone()
        };
        list.zeros(builder, &element, &[])
    }
}
