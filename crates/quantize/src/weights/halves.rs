//! Constants as 16-bit floats.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use litesmith_ir::ops::{Binary, Role};
use litesmith_ir::{Graph, Node, Op};
use litesmith_tensor::{Constant, DType, Element, Tensor, TensorError};

use crate::Result;

/// Fewer weights save less than the operator that widens them takes.
const LEAST_WEIGHTS: usize = 128;

/// Other constants are often exact, such as a window or a grid of coordinates, and rounding a small
/// one gains little.
const LEAST_DATA: usize = 1024;

/// The positions of the operands that are worth storing in 16 bits. Biases never are.
pub(super) fn operands(graph: &Graph, node: Node) -> Vec<usize> {
    let op = graph.op(node);
    let reads_exactly = matches!(
        op.inner(),
        Op::Control(_) | Op::Stablehlo(_) | Op::Binary(Binary::FloorDiv(_) | Binary::FloorMod(_))
    );
    let gives_floats = graph
        .results(node)
        .iter()
        .any(|&x| graph.dtype(x) == DType::F32);
    let is_worth = |position: usize| {
        let least = match op.spec().operand(position)?.role {
            Role::Weights => LEAST_WEIGHTS,
            Role::Data => LEAST_DATA,
            _ => return None,
        };
        let constant = graph.constant(graph.operands(node)[position])?;
        (constant.dtype() == DType::F32 && constant.len() >= least).then_some(position)
    };
    let positions = (0..graph.operands(node).len()).filter(|_| gives_floats && !reads_exactly);
    positions.filter_map(is_worth).collect()
}

/// A constant as float16 or bfloat16, or why it must stay float32.
pub(super) fn halved(constant: &Constant, dtype: DType) -> Result<Result<Constant, &'static str>> {
    let tensor = constant.tensor();
    let values = tensor.values::<f32>()?;
    let finite = values
        .iter()
        .map(|x| if x.is_finite() { x.abs() } else { 0.0 });
    let largest = finite.fold(0.0, f32::max);
    let (shape, key) = (constant.shape(), "halves");
    Ok(match dtype {
        DType::F16 if f16::from_f32(largest).is_infinite() => {
            Err("weights that overflow float16 stay float32")
        }
        DType::F16 if largest > 0.0 && largest < f16::MIN_POSITIVE.to_f32() => {
            Err("weights that underflow float16 stay float32")
        }
        DType::F16 => Ok(constant.derived(dtype, shape, key, convert::<f16>)),
        _ if bf16::from_f32(largest).is_infinite() => {
            Err("weights that overflow bfloat16 stay float32")
        }
        _ => Ok(constant.derived(dtype, shape, key, convert::<bf16>)),
    })
}

fn convert<T: Element>(floats: &Tensor) -> Result<Tensor, TensorError>
where
    [T]: HalfFloatSliceExt,
{
    let mut halves = vec![T::default(); floats.len()];
    halves.convert_from_f32_slice(&floats.values::<f32>()?);
    Tensor::new(floats.shape(), halves)
}
