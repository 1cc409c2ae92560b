//! Functions of matching elements of two tensors.

use std::cmp::Ordering;

use litesmith_ir::ops::Binary;
use litesmith_kernels::reference::quantized::arithmetic;
use litesmith_kernels::reference::{elementwise, scalar};
use litesmith_tensor::{Complex64, DType, Tensor};

use crate::Rounding;
use crate::call::Call;
use crate::error::Result;

pub(super) const ADD: elementwise::Binary = elementwise::Binary {
    real: Some(|a, b| a + b),
    integer: Some(|a, b| Ok(a + b)),
    complex: Some(|a, b| a + b),
};

pub(super) fn evaluate(op: &Binary, call: &Call) -> Result<Vec<Tensor>> {
    let operands @ [left, right] = [call.operand(0)?, call.operand(1)?];
    if call.is_quantized(0) {
        let apply =
            |kernel: &dyn Fn(&mut litesmith_kernels::Target) -> litesmith_kernels::Result| {
                call.target(|output| Ok(kernel(output)?))
            };
        // TFLite Micro has no kernel that only shifts.
        let shifts = |allowed| allowed && call.rounding == Rounding::LiteRt;
        match op {
            Binary::Add(op) => {
                return apply(&|to| arithmetic::add(operands, 1, shifts(op.pot_scale_int16), to));
            }
            Binary::Sub(op) => {
                return apply(&|to| arithmetic::add(operands, -1, shifts(op.pot_scale_int16), to));
            }
            Binary::Mul(_) => return apply(&|to| arithmetic::multiply(operands, to)),
            Binary::Div(_) => return apply(&|to| arithmetic::divide(operands, to)),
            Binary::SquaredDifference(_) => {
                return apply(&|to| arithmetic::squared_difference(operands, to));
            }
            Binary::Prelu(_) => return apply(&|to| arithmetic::prelu(operands, to)),
            // LiteRT compares real numbers, and gives the stored integers to the rest.
            _ => {}
        }
    }
    let with =
        |function| call.fill(|output| elementwise::binary(function, left.view, right.view, output));
    let apply = |real, integer, complex| {
        with(elementwise::Binary {
            real,
            integer,
            complex,
        })
    };
    let integer = |integer| apply(None, Some(integer), None);
    // LiteRT orders 16-bit integers as they are stored.
    let by_value = call.tensor(0)?.dtype() != DType::I16
        || matches!(op, Binary::Equal(_) | Binary::NotEqual(_));
    let compare = |accept: fn(Option<Ordering>) -> bool| match call.is_quantized(0) && by_value {
        true => call.fill(|output| arithmetic::compare(accept, operands, output)),
        false => call.fill(|output| elementwise::compare(accept, left.view, right.view, output)),
    };
    match op {
        Binary::Add(_) => with(ADD),
        Binary::Sub(_) => apply(
            Some(|a, b| a - b),
            Some(|a, b| Ok(a - b)),
            Some(|a, b| a - b),
        ),
        Binary::Mul(_) => apply(
            Some(|a, b| a * b),
            Some(|a, b| Ok(a.wrapping_mul(b))),
            Some(|a, b| a * b),
        ),
        Binary::Div(_) => apply(
            Some(|a, b| a / b),
            Some(scalar::integer_div),
            Some(Complex64::fdiv),
        ),
        // The quotient is rounded to the element type first, as in TensorFlow.
        Binary::FloorDiv(_) if call.tensor(0)?.dtype() == DType::F32 => {
            apply(Some(|a, b| ((a / b) as f32).floor().into()), None, None)
        }
        Binary::FloorDiv(_) => apply(
            Some(|a, b| (a / b).floor()),
            Some(scalar::integer_floor_div),
            None,
        ),
        Binary::FloorMod(_) => apply(
            Some(scalar::floor_mod),
            Some(scalar::integer_floor_mod),
            None,
        ),
        Binary::Pow(_) => apply(
            Some(f64::powf),
            Some(scalar::integer_pow),
            Some(Complex64::powc),
        ),
        Binary::Maximum(_) => apply(Some(scalar::maximum), Some(|a, b| Ok(a.max(b))), None),
        Binary::Minimum(_) => apply(Some(scalar::minimum), Some(|a, b| Ok(a.min(b))), None),
        Binary::SquaredDifference(_) => apply(
            Some(|a, b| (a - b) * (a - b)),
            Some(|a, b| Ok((a - b).wrapping_pow(2))),
            Some(|a, b| (a - b).norm_sqr().into()),
        ),
        Binary::Atan2(_) => apply(Some(f64::atan2), None, None),
        Binary::Prelu(_) => apply(
            Some(|x, slope| if x >= 0.0 { x } else { x * slope }),
            None,
            None,
        ),
        Binary::BitwiseXor(_) => integer(|a, b| Ok(a ^ b)),
        Binary::RightShift(_) => integer(match call.tensor(0)?.dtype().bits() {
            8 => shift_right::<8>,
            16 => shift_right::<16>,
            32 => shift_right::<32>,
            _ => shift_right::<64>,
        }),
        Binary::LogicalAnd(_) => integer(|a, b| Ok(a & b)),
        Binary::LogicalOr(_) => integer(|a, b| Ok(a | b)),
        Binary::Equal(_) => compare(|order| order.is_some_and(Ordering::is_eq)),
        Binary::NotEqual(_) => compare(|order| order.is_none_or(Ordering::is_ne)),
        Binary::Less(_) => compare(|order| order.is_some_and(Ordering::is_lt)),
        Binary::LessEqual(_) => compare(|order| order.is_some_and(Ordering::is_le)),
        Binary::Greater(_) => compare(|order| order.is_some_and(Ordering::is_gt)),
        Binary::GreaterEqual(_) => compare(|order| order.is_some_and(Ordering::is_ge)),
    }
}

/// The distance is clamped to the width of the type.
fn shift_right<const BITS: i128>(x: i128, distance: i128) -> litesmith_kernels::Result<i128> {
    Ok(x >> distance.clamp(0, BITS - 1))
}
