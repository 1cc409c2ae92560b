//! Which operators may put their result where an operand lies, in TFLite Micro's arena.

use litesmith_ir::Op;
use litesmith_ir::ops::*;
use litesmith_tensor::DType;

/// How an operator's only result may use the memory of an operand with as many elements.
///
/// Convolutions and pools are left out, as vendors' kernels visit their elements in other orders
/// than the reference kernels do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    /// It has the bytes of the first operand, which stays as it is.
    View,
    /// It may overwrite any operand, since each element is read before its place is written.
    Any,
    /// It may overwrite the first operand, if no other lies there.
    First,
    /// It may overwrite the first operand, even with single bytes, since it goes from the front.
    Narrowing,
}

impl Sharing {
    /// `None` if the result needs memory of its own.
    pub fn of(op: &Op) -> Option<Self> {
        match op.inner() {
            Op::Layout(Layout::Reshape(_) | Layout::Squeeze(_) | Layout::ExpandDims(_)) => {
                Some(Self::View)
            }
            Op::Unary(_)
            | Op::Binary(_)
            | Op::Normalization(Normalization::Softmax(_))
            | Op::Reduction(Reduction::AddN(_)) => Some(Self::Any),
            Op::Conversion(Conversion::Quantize(_)) => Some(Self::Narrowing),
            op if op.is::<DynamicUpdateSlice>() => Some(Self::First),
            _ => None,
        }
    }

    /// Whether a result may start where the operand at `position` does, given the types of
    /// their elements. Only bytes may stand where a C++ compiler expects another type.
    pub fn allows(self, position: usize, operand: DType, result: DType) -> bool {
        let narrows = self == Self::Narrowing && result.size() == Some(1);
        (operand == result || narrows) && (position == 0 || self == Self::Any)
    }
}
