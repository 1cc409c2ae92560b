//! Constants as 16-bit floats.

use std::cmp::Reverse;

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

/// A constant as float16 or bfloat16, or why it must stay float32. Given the axis of a layer's
/// output channels, which is the first or the last, the errors of each channel cancel.
pub(super) fn halved(
    constant: &Constant,
    dtype: DType,
    axis: Option<usize>,
) -> Result<Result<Constant, &'static str>> {
    let tensor = constant.tensor();
    let values = tensor.values::<f32>()?;
    let finite = values
        .iter()
        .map(|x| if x.is_finite() { x.abs() } else { 0.0 });
    let largest = finite.fold(0.0, f32::max);
    let (shape, key) = (constant.shape(), ("halves", axis));
    let axis = axis.filter(|_| values.iter().all(|x| x.is_finite()));
    Ok(match dtype {
        DType::F16 if f16::from_f32(largest).is_infinite() => {
            Err("weights that overflow float16 stay float32")
        }
        DType::F16 if largest > 0.0 && largest < f16::MIN_POSITIVE.to_f32() => {
            Err("weights that underflow float16 stay float32")
        }
        DType::F16 => Ok(constant.derived(dtype, shape, key, move |floats| {
            convert::<f16>(floats, axis)
        })),
        _ if bf16::from_f32(largest).is_infinite() => {
            Err("weights that overflow bfloat16 stay float32")
        }
        _ => Ok(constant.derived(dtype, shape, key, move |floats| {
            convert::<bf16>(floats, axis)
        })),
    })
}

fn convert<T: Element>(floats: &Tensor, axis: Option<usize>) -> Result<Tensor, TensorError>
where
    [T]: HalfFloatSliceExt,
{
    let weights = floats.values::<f32>()?;
    let mut halves = vec![T::default(); weights.len()];
    halves.convert_from_f32_slice(&weights);
    if let Some(axis) = axis {
        let channels = floats.shape()[axis];
        let len = weights.len() / channels;
        for channel in 0..channels {
            let places = (0..len).map(|at| match axis {
                0 => channel * len + at,
                _ => at * channels + channel,
            });
            cancel_errors(&weights, &mut halves, places);
        }
    }
    Tensor::new(floats.shape(), halves)
}

/// Rounds a channel's weights again, each with its share of the errors of those before it, for the
/// reason that [`super::balance`] gives. A weight that the type holds exactly stays as it is.
fn cancel_errors<T: Element>(weights: &[f32], halves: &mut [T], places: impl Iterator<Item = usize>)
where
    [T]: HalfFloatSliceExt,
{
    let widened = |half: T| {
        let mut float = [0.0];
        [half].convert_to_f32_slice(&mut float);
        float[0]
    };
    let mut places = Vec::from_iter(places.filter(|&at| widened(halves[at]) != weights[at]));
    // Small weights have fine steps, so they can make up for the large ones.
    places.sort_by_key(|&at| Reverse(weights[at].abs().to_bits() >> (f32::MANTISSA_DIGITS - 1)));
    let mut owed = 0.0;
    for (done, &at) in places.iter().enumerate() {
        let (share, mut half) = (owed / (places.len() - done + 1) as f32, [T::default()]);
        half.convert_from_f32_slice(&[weights[at] + share]);
        if widened(half[0]).is_finite() {
            halves[at] = half[0];
        }
        owed += weights[at] - widened(halves[at]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_weights_make_up_for_large_ones_and_exact_ones_stay() {
        // float16 has steps of 1 from 1024, and of 1/1024 from 1.
        let weights = Tensor::new([1, 4], vec![0.0, 1.0001, 1024.25, 3.0_f32]).unwrap();
        let rounded = |axis| convert::<f16>(&weights, axis).unwrap().to_f64s().unwrap();
        assert_eq!(rounded(None), [0.0, 1.0, 1024.0, 3.0]);
        assert_eq!(rounded(Some(0)), [0.0, 1.125, 1024.0, 3.0]);
    }
}
