//! Makes a call fail where a conversion has had to assume something.

use litesmith_ir::{Builder, Result, Value};
use litesmith_tensor::DType;

/// `value`, if a boolean scalar `holds`. Otherwise the call fails, on an index out of range.
pub fn guarded(b: &Builder, value: Value, holds: Value) -> Result<Value> {
    let index = b.cast(b.not(holds)?, DType::I32)?;
    b.gather(b.expand_dims(value, &[0])?, index, 0)
}
