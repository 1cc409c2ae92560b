//! What the table says about each operator.

use crate::infer::Rule;
use crate::ops::version::Revision;
use crate::ops::{Attribute, Kernel, Op};

/// An operator's entry in the table.
#[derive(Debug)]
pub struct Spec {
    /// The name of its struct.
    pub name: &'static str,
    /// What it computes.
    pub doc: &'static str,
    /// Its operands, in order. Only the last may be variadic.
    pub operands: &'static [OperandSpec],
    /// Its attributes, in order.
    pub attributes: &'static [AttributeSpec],
    /// The regions that it owns, each with the slot of its subgraph's index in the options table.
    pub regions: &'static [(&'static str, u16)],
    /// The slot of a list of subgraph indices, for an operator that owns any number of regions.
    pub region_list: Option<u16>,
    /// The operator with each attribute at its default: what a file that omits one means. The
    /// format's own default for a stride is 0, so a writer must omit none.
    pub default: fn() -> Op,
    /// The operator with these attributes, unless one is of the wrong kind or out of range.
    pub build: fn(&mut dyn Iterator<Item = Attribute>) -> Option<Op>,
    pub(crate) infer: Option<Rule>,
    /// What it does besides computing its results.
    pub effect: Effect,
    /// How it treats quantized tensors.
    pub quantize: Quantizing,
    /// Its form in a `.tflite` file. A composite has none, and is expanded by legalization.
    pub tflite: Option<Builtin>,
    /// What LiteRT's kernel accepts, where there are limits to check.
    pub kernel: Option<Kernel>,
    pub(super) versions: &'static [Revision],
}

impl Spec {
    pub(super) const BLANK: Self = Self {
        name: "",
        doc: "",
        operands: &[],
        attributes: &[],
        regions: &[],
        region_list: None,
        default: || super::Yield.into(),
        build: |_| None,
        infer: None,
        effect: Effect::None,
        quantize: Quantizing::Never,
        tflite: None,
        kernel: None,
        versions: &[],
    };

    /// What the operand at a position is.
    pub fn operand(&self, position: usize) -> Option<&'static OperandSpec> {
        let variadic = self.operands.last().filter(|o| o.arity == Arity::Variadic);
        self.operands.get(position).or(variadic)
    }

    /// Whether the result types follow from the operands, or must be declared.
    pub fn is_inferred(&self) -> bool {
        self.infer.is_some()
    }
}

/// One of an operator's operands.
#[derive(Debug)]
pub struct OperandSpec {
    /// Its name in messages and in the reference.
    pub name: &'static str,
    /// What it is for.
    pub role: Role,
    /// How often it occurs.
    pub arity: Arity,
}

/// What an operand is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Numbers to compute with or to copy.
    Data,
    /// A filter or a matrix, usually constant.
    Weights,
    /// What is added to a sum of products.
    Bias,
    /// Integers that are sizes, axes or positions.
    Index,
    /// Anything else that steers the operator: a condition, a threshold, a handle.
    Control,
    /// A tensor that the operator updates in place.
    State,
}

/// How often an operand occurs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arity {
    /// Once.
    Required,
    /// Once, but it may be absent.
    Optional,
    /// Any number of times.
    Variadic,
}

/// One of an operator's attributes.
#[derive(Debug)]
pub struct AttributeSpec {
    /// The name of its field.
    pub name: &'static str,
    /// Its slot in LiteRT's options table, unless a file holds it in another way.
    pub slot: Option<u16>,
}

/// What an operator does besides computing its results. Operators with any effect keep their order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// Nothing: it may be folded, merged with its twin, or removed.
    None,
    /// Its results may differ from one call to the next. It may be removed if they are unused.
    Reads,
    /// It changes state, and is never removed.
    Writes,
}

/// How an operator treats quantized tensors.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Quantizing {
    /// It has no quantized kernel.
    Never,
    /// Its result has a scale of its own.
    OwnScale,
    /// Its data operands and results share one scale.
    SameScale,
    /// Its results hold only zeros and copies of elements of its data operands, picked by the
    /// other operands. They all share one scale.
    Copies,
    /// Its result's scale is fixed by this range.
    Range(f32, f32),
    /// It marks where numbers change their storage, so it stays whole on constants too.
    Boundary,
}

/// An operator's form in a `.tflite` file.
#[derive(Debug, Clone, Copy)]
pub struct Builtin {
    /// Its `BuiltinOperator` code.
    pub code: i32,
    /// Its `BuiltinOperator` name.
    pub name: &'static str,
    /// The type of its options table.
    pub options: Options,
}

/// The type of an options table: its tag in one of the format's two unions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Options {
    /// The operator has no options.
    None,
    /// A tag in `BuiltinOptions`.
    First(u8),
    /// A tag in `BuiltinOptions2`.
    Second(u8),
}

/// A builtin without options.
pub(crate) const fn builtin(code: i32, name: &'static str) -> Option<Builtin> {
    builtin_with(code, name, Options::None)
}

/// A builtin with options.
pub(crate) const fn builtin_with(
    code: i32,
    name: &'static str,
    options: Options,
) -> Option<Builtin> {
    Some(Builtin {
        code,
        name,
        options,
    })
}
