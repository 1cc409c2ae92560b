//! What LiteRT's kernel for an operator accepts.
//!
//! The limits are those that hold with and without XNNPACK. Past them a kernel may fail, crash
//! or answer wrongly. Some ranks are set lower than today's runtime needs, for older ones.

use std::fmt;

use litesmith_tensor::{DType, limits};

use crate::ops::{Activation, Op, Operator, Quantizing, Role};
use crate::{Graph, Node, Type, Value};

/// Sets of element types, one bit each, to be joined with `|`. Integers are unquantized.
pub(crate) mod types {
    use litesmith_tensor::DType;

    pub const fn plain(dtype: DType) -> u64 {
        1 << dtype as u64
    }

    pub const fn quantized(dtype: DType) -> u64 {
        plain(dtype) << 32
    }

    macro_rules! plain {
        ($($name:ident $dtype:ident),*) => {
            $(pub const $name: u64 = plain(DType::$dtype);)*
        };
    }

    plain!(F16 F16, BF16 BF16, F32 F32, F64 F64, C64 C64, C128 C128, BOOL Bool, STRING String);
    plain!(I2 I2, I4 I4, I8 I8, I16 I16, I32 I32, I64 I64);
    plain!(U4 U4, U8 U8, U16 U16, U32 U32, U64 U64);

    pub const QI8: u64 = quantized(DType::I8);
    pub const QU8: u64 = quantized(DType::U8);
    pub const Q16: u64 = quantized(DType::I16);
    pub const Q8: u64 = QI8 | QU8;
    pub const QUANTIZED: u64 = Q8 | Q16;
    /// What nearly every kernel that only copies elements takes.
    pub const COPIED: u64 = F32 | I8 | U8 | I32 | I64 | Q8;
    /// What a kernel takes that does not look at the elements.
    pub const BYTES: u64 =
        COPIED | F16 | BF16 | F64 | C64 | C128 | BOOL | I16 | U16 | U32 | U64 | Q16;
}

/// The most axes that XNNPACK takes. It claims some operators with more, and then fails.
const XNNPACK_RANK: usize = 6;

/// Says what else a kernel refuses of an operator, if anything.
pub(crate) type Objection = fn(Instance<'_>) -> Option<&'static str>;

/// What LiteRT's kernel for an operator accepts.
#[derive(Debug, Clone, Copy)]
pub struct Kernel {
    types: u64,
    /// The most axes that an operand or a result may have.
    pub rank: usize,
    /// The same, where the operands' shapes differ. It is 0 for a kernel that cannot broadcast.
    pub broadcast_rank: Option<usize>,
    /// Whether the operand `indices` may be int64. Other sizes, axes and positions are int32.
    pub long_indices: bool,
    /// Whether it handles tensors that have no elements.
    pub empty: bool,
    objection: Option<Objection>,
}

/// A kernel for these types of the operator's subject.
pub(crate) const fn takes(types: u64) -> Kernel {
    Kernel {
        types,
        rank: XNNPACK_RANK,
        broadcast_rank: None,
        long_indices: false,
        empty: true,
        objection: None,
    }
}

impl Kernel {
    pub(crate) const fn rank(self, rank: usize) -> Self {
        Self { rank, ..self }
    }

    pub(crate) const fn any_rank(self) -> Self {
        self.rank(limits::RANK)
    }

    pub(crate) const fn broadcasts(mut self, rank: usize) -> Self {
        self.broadcast_rank = Some(rank);
        self
    }

    pub(crate) const fn long_indices(mut self) -> Self {
        self.long_indices = true;
        self
    }

    pub(crate) const fn never_empty(mut self) -> Self {
        self.empty = false;
        self
    }

    pub(crate) const fn unless(mut self, objection: Objection) -> Self {
        self.objection = Some(objection);
        self
    }

    /// Whether the subject may be unquantized elements of this type.
    pub fn takes(&self, dtype: DType) -> bool {
        self.types & types::plain(dtype) != 0
    }

    /// Whether the subject may be quantized to this type.
    pub fn takes_quantized(&self, dtype: DType) -> bool {
        self.types & types::quantized(dtype) != 0
    }
}

/// Why LiteRT cannot run an operator as it is.
#[derive(Debug, Clone, PartialEq)]
pub enum Misfit {
    /// It is not one of LiteRT's.
    Composite,
    /// A tensor has no elements.
    Empty,
    /// The operand at this position has the wrong integer type.
    Index(usize),
    /// The subject has this type.
    Type(Type),
    /// Something peculiar to the kernel.
    Form(&'static str),
    /// A tensor has more axes than this.
    Rank(usize),
}

/// What follows "LiteRT's ADD".
impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Composite => f.write_str("does not exist"),
            Self::Empty => f.write_str("does not take empty tensors"),
            Self::Index(position) => write!(f, "needs int32 as operand {position}"),
            Self::Type(ty) if ty.is_quantized() => write!(f, "does not take quantized {ty}"),
            Self::Type(ty) => write!(f, "does not take {ty}"),
            Self::Form(reason) => f.write_str(reason),
            Self::Rank(0) => f.write_str("does not broadcast"),
            Self::Rank(most) => write!(f, "takes at most {most} axes here"),
        }
    }
}

/// An operator in its graph, as the table's conditions see it.
#[derive(Clone, Copy)]
pub(crate) struct Instance<'a> {
    pub graph: &'a Graph,
    pub node: Node,
}

impl<'a> Instance<'a> {
    pub fn op<T: Operator>(self) -> &'a T {
        let op = self.graph.get(self.node);
        op.expect("a condition gets its own operator")
    }

    pub fn operand(self, position: usize) -> Value {
        let operand = self.graph.operands(self.node).get(position);
        operand.copied().unwrap_or(Value::ABSENT)
    }

    pub fn ty(self, position: usize) -> &'a Type {
        self.graph.ty(self.operand(position))
    }

    pub fn ints(self, position: usize) -> Option<Vec<i64>> {
        self.graph.ints(self.operand(position))
    }

    pub fn result(self) -> &'a Type {
        let result = self.graph.results(self.node).first();
        self.graph.ty(result.copied().unwrap_or(Value::ABSENT))
    }

    /// The types of the operands that are present, then those of the results.
    pub fn types(self) -> impl Iterator<Item = &'a Type> {
        let operands = self.graph.operands(self.node).iter();
        let all = operands.chain(self.graph.results(self.node));
        all.filter_map(|value| Some(self.graph.ty(value.present()?)))
    }

    pub fn rank(self) -> usize {
        self.types().map(Type::rank).max().unwrap_or(0)
    }

    /// Whether the operands' shapes may differ.
    pub fn broadcasts(self) -> bool {
        let mut operands = self.graph.operands(self.node).iter();
        operands.any(|&operand| *self.graph.shape(operand) != self.ty(0).shape)
    }

    fn wrong_index(self, kernel: &Kernel) -> Option<usize> {
        let spec = self.graph.op(self.node).spec();
        (0..spec.operands.len()).find(|&position| {
            let operand = &spec.operands[position];
            let long = kernel.long_indices && operand.name == "indices";
            match self.ty(position).dtype {
                DType::I32 => false,
                DType::I64 if long => false,
                _ => operand.role == Role::Index,
            }
        })
    }

    /// What every kernel of a kind refuses.
    fn common_objection(self) -> Option<&'static str> {
        let (graph, op) = (self.graph, self.graph.op(self.node));
        if let Some(Activation::Tanh | Activation::SignBit) = op.activation() {
            return Some("ignores this fused activation");
        }
        let copies = [Quantizing::Copies, Quantizing::SameScale].contains(&op.spec().quantize);
        let result = &self.result().quantization;
        let mut data = graph.operands_in_role(self.node, Role::Data);
        let rescales = copies && data.any(|value| graph.ty(value).quantization != *result);
        rescales.then_some("cannot change a tensor's scale")
    }
}

impl Graph {
    /// The operands that are present and have this role.
    pub fn operands_in_role(&self, node: Node, role: Role) -> impl Iterator<Item = Value> {
        let spec = self.op(node).spec();
        let operands = self.operands(node).iter().enumerate();
        operands
            .filter(move |&(position, _)| spec.operand(position).is_some_and(|o| o.role == role))
            .filter_map(|(_, value)| value.present())
    }

    /// The operand whose type picks the kernel's code: the first that holds data.
    pub fn subject(&self, node: Node) -> Option<Value> {
        let roles = [Role::Data, Role::Weights, Role::Control].into_iter();
        let mut candidates = roles.flat_map(|role| self.operands_in_role(node, role));
        candidates.next()
    }

    /// The first reason why LiteRT cannot run an operator as it is.
    pub fn misfit(&self, node: Node) -> Option<Misfit> {
        let (op, x) = (self.op(node), Instance { graph: self, node });
        if matches!(op, Op::Opaque(_)) || op.is::<super::ResetState>() {
            return None;
        }
        if op.spec().tflite.is_none() {
            return Some(Misfit::Composite);
        }
        let kernel = op.spec().kernel.as_ref()?;
        if !kernel.empty && x.types().any(|ty| ty.shape.iter().any(|dim| *dim == 0)) {
            return Some(Misfit::Empty);
        }
        if let Some(position) = x.wrong_index(kernel) {
            return Some(Misfit::Index(position));
        }
        if let Some(ty) = self.subject(node).map(|subject| self.ty(subject)) {
            let taken = match ty.is_quantized() {
                true => kernel.takes_quantized(ty.dtype),
                false => kernel.takes(ty.dtype),
            };
            if !taken {
                return Some(Misfit::Type(ty.clone()));
            }
        }
        if let Some(reason) = x.common_objection().or_else(|| kernel.objection?(x)) {
            return Some(Misfit::Form(reason));
        }
        let broadcast_rank = kernel.broadcast_rank.filter(|_| x.broadcasts());
        let most = broadcast_rank.unwrap_or(kernel.rank);
        (x.rank() > most).then_some(Misfit::Rank(most))
    }
}

/// The objection of a kernel that needs at least one axis.
pub(crate) fn scalar(x: Instance) -> Option<&'static str> {
    (x.result().rank() == 0).then_some("does not take scalars")
}
