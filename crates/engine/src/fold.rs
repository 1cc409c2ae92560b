//! Computing an operator whose operands are constant.

use litesmith_ir::{Op, Type};
use litesmith_tensor::Tensor;

use crate::call::{Argument, Call, Outcome};
use crate::storage::stored_as;
use crate::{Rounding, operators};

/// The results of `op`, by the reference kernels, given its inferred result types.
///
/// It declines an operator that fails, which is left to fail when the model runs, and one that
/// needs state.
pub fn fold(op: &Op, operands: &[Option<Tensor>], types: &[Type]) -> Option<Vec<Tensor>> {
    let plain = |ty: &Type| stored_as(ty.dtype) == ty.dtype && !ty.is_quantized();
    if !types.iter().all(plain) {
        return None;
    }
    let argument = |tensor| Argument {
        tensor,
        scaling: None,
    };
    let mut call = Call {
        op,
        arguments: operands
            .iter()
            .map(|operand| operand.clone().map(argument))
            .collect(),
        outcomes: types.iter().map(|ty| Outcome::new(ty, None)).collect(),
        intermediates: &[],
        rounding: Rounding::default(),
    };
    if types.iter().any(|ty| ty.shape.fixed().is_none()) {
        call.infer(std::iter::repeat(None)).ok()?;
    }
    operators::evaluate(call).ok()
}
