//! Why a target does not take an operator.

use std::fmt;

use litesmith_ir::ops::Release;

use super::{Condition, Element};

/// Why a target does not take an operator. Limits are checked in this order, so the greater of
/// two refusals comes from the form that the operator fits better.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    /// It has no such operator.
    Operator,
    /// The data is of this type.
    Type(Element),
    /// The weights are of this type.
    Weights(Element),
    /// A result is of this type.
    Result(Element),
    /// A size, an axis or a position is of this type.
    Index(Element),
    /// The operand of this name is computed.
    Computed(&'static str),
    /// A tensor has more axes than this.
    Rank(usize),
    /// The data has fewer axes than this.
    LowRank(usize),
    /// It has more operands than this.
    Operands(usize),
    /// It has more results than this.
    Results(usize),
    /// A stride is above this.
    Stride(usize),
    /// A window is higher or wider than this.
    Window(usize),
    /// It does not meet this condition.
    Needs(Condition),
    /// It needs a version above this one.
    Version(i32),
    /// The size of a tensor depends on the data.
    SizedByData,
    /// It needs this release of the runtime.
    Release(Release),
    /// It is supported, but what it serves is not.
    Unneeded,
    /// It is supported, but lies outside the one partition that the target takes.
    OtherPartition,
}

/// What follows an operator's name.
impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operator => f.write_str("is not supported"),
            Self::Type(element) => write!(f, "is not supported on {element}"),
            Self::Weights(element) => write!(f, "is not supported with {element} weights here"),
            Self::Result(element) => write!(f, "cannot give {element} here"),
            Self::Index(element) => write!(f, "is not supported with {element} indices"),
            Self::Computed(operand) => write!(f, "needs a constant as its {operand}"),
            Self::Rank(most) => write!(f, "takes at most {most} axes"),
            Self::LowRank(least) => write!(f, "needs a rank of {least} or more"),
            Self::Operands(most) => write!(f, "takes at most {most} operands"),
            Self::Results(most) => write!(f, "gives at most {most} results"),
            Self::Stride(most) => write!(f, "takes strides up to {most} here"),
            Self::Window(most) => write!(f, "takes windows up to {most} wide here"),
            Self::Needs(condition) => write!(f, "needs {condition}"),
            Self::Version(most) => write!(f, "is supported up to version {most}"),
            Self::SizedByData => f.write_str("has a size that depends on the data"),
            Self::Release(release) => write!(f, "needs runtime {release}"),
            Self::Unneeded => f.write_str("serves an operator that is left out"),
            Self::OtherPartition => f.write_str("lies outside the one partition that is taken"),
        }
    }
}
