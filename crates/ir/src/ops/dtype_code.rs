//! The numbers that `.tflite` files, and the options of custom operators, give to element types.

use litesmith_tensor::DType;

/// The element types, in the order of their codes.
const DTYPES: [DType; 23] = {
    use DType::*;
    [
        F32, F16, I32, U8, I64, String, Bool, I16, C64, I8, F64, C128, U64, Resource, Variant, U32,
        U16, I4, BF16, I2, U4, F8E4M3, F8E5M2,
    ]
};

/// The element type that has this code.
pub fn coded_dtype(code: u8) -> Option<DType> {
    DTYPES.get(usize::from(code)).copied()
}

/// An element type's code.
pub fn dtype_code(dtype: DType) -> u8 {
    let code = DTYPES.iter().position(|&known| known == dtype);
    code.expect("the format has every element type") as u8
}
