//! The form in which the engine holds values.

use litesmith_kernels::reference::cast::cast;
use litesmith_kernels::{Buffer, View};
use litesmith_tensor::{Constant, DType, Tensor, TensorError, limits};

use crate::error::Result;

/// The element type that the engine holds values of `dtype` in. A resource is a number.
pub(crate) fn stored_as(dtype: DType) -> DType {
    match dtype {
        DType::I2 | DType::I4 => DType::I8,
        DType::U4 => DType::U8,
        DType::Resource => DType::I32,
        other => other,
    }
}

/// A constant's elements, with a whole byte for each integer if they are packed closer.
pub(crate) fn loaded(constant: &Constant) -> Result<Tensor> {
    if constant.footprint() > limits::COMPUTED_BYTES {
        return Err(TensorError::TooLarge(constant.shape().to_vec()).into());
    }
    let (tensor, dtype) = (constant.tensor(), stored_as(constant.dtype()));
    if dtype == tensor.dtype() {
        return Ok(tensor);
    }
    let mut bytes = Buffer::zeros(dtype, tensor.shape())?;
    cast(View::of(&tensor)?, &mut bytes.view_mut())?;
    Ok(bytes.into_tensor()?)
}
