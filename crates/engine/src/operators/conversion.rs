//! Changes of element type and of storage.

use litesmith_ir::ensure;
use litesmith_ir::ops::Conversion;
use litesmith_kernels::reference::cast;
use litesmith_kernels::reference::quantized::conversion;
use litesmith_tensor::Tensor;

use crate::call::Call;
use crate::error::Result;

pub(super) fn evaluate(op: &Conversion, call: &Call) -> Result<Vec<Tensor>> {
    let input = call.operand(0)?;
    match op {
        Conversion::Cast(_) | Conversion::Densify(_) => {
            call.fill(|output| cast::cast(input.view, output))
        }
        Conversion::Bitcast(_) => {
            let (outcome, bytes) = (call.outcome(0)?, call.tensor(0)?.storage());
            let bytes = bytes.cloned().unwrap_or_default();
            Ok(vec![Tensor::from_storage(
                outcome.dtype,
                outcome.shape.clone(),
                bytes,
            )?])
        }
        Conversion::Quantize(_) if call.outcome(0)?.scaling.is_none() => {
            call.fill(|output| conversion::dequantize(input, output))
        }
        Conversion::Quantize(_) => call.target(|output| Ok(conversion::quantize(input, output)?)),
        Conversion::Dequantize(_) => call.fill(|output| conversion::dequantize(input, output)),
        Conversion::Snap(op) => Ok(vec![op.apply(call.tensor(0)?)?]),
        Conversion::FakeQuant(op) => {
            ensure!(
                (2..=16).contains(&op.num_bits),
                "it takes from 2 to 16 bits"
            );
            let steps = (1 << op.num_bits) - 1 - u32::from(op.narrow_range);
            call.fill(|output| {
                conversion::fake_quantize(input.view, [op.min, op.max], steps, output)
            })
        }
    }
}
