//! Matrix products, diagonals and transforms.

use litesmith_ir::ops::{BatchMatMul, FullyConnected, Matrix, WeightsFormat};
use litesmith_ir::{ensure, fault};
use litesmith_kernels::reference::{fourier, matmul, movement};
use litesmith_tensor::Tensor;

use super::product::Weighted;
use crate::call::{Argument, Call};
use crate::error::Result;

pub(super) fn evaluate(op: &Matrix, call: &Call) -> Result<Vec<Tensor>> {
    let input = call.view(0)?;
    match op {
        Matrix::FullyConnected(op) => fully_connected(op, call),
        Matrix::BatchMatMul(op) => batch_matmul(op, call),
        Matrix::MatrixDiag(_) => call.fill(|output| movement::set_diagonal(input, output)),
        Matrix::MatrixSetDiag(_) => {
            let diagonal = call.view(1)?;
            call.fill(|output| {
                movement::broadcast(input, output)?;
                movement::set_diagonal(diagonal, output)
            })
        }
        Matrix::Rfft2d(_) => {
            let [height, width] = call.ints(1)?[..] else {
                return Err(fault!("it takes two lengths").into());
            };
            let lengths = [height, width].map(|length| length.max(0) as usize);
            call.fill(|output| fourier::real_2d(input, lengths, output))
        }
    }
}

/// How many rows the result has.
fn rows(call: &Call) -> Result<usize> {
    Ok(call.outcome(0)?.shape.iter().rev().skip(1).product())
}

fn fully_connected(op: &FullyConnected, call: &Call) -> Result<Vec<Tensor>> {
    ensure!(
        op.weights_format == WeightsFormat::Default,
        "shuffled weights are not supported"
    );
    let weighted = Weighted {
        input: call.argument(0)?,
        weights: call.argument(1)?,
        bias: call.optional(2),
        parts: rows(call)?,
    };
    weighted.evaluate(call, &matmul::fully_connected)
}

fn batch_matmul(op: &BatchMatMul, call: &Call) -> Result<Vec<Tensor>> {
    let oriented = |position, transposed: bool| -> Result<Argument> {
        let mut argument = call.argument(position)?.clone();
        if transposed {
            let mut order: Vec<_> = (0..argument.tensor.shape().len()).collect();
            let rows = order.len() - 2;
            order.swap(rows, rows + 1);
            argument.tensor = argument.tensor.permuted(&order)?;
        }
        Ok(argument)
    };
    let (mut left, right) = (oriented(0, op.adj_x)?, oriented(1, !op.adj_y)?);
    if left.scaling.is_none() && right.scaling.is_some() {
        // Each row of the result needs a row of its own to take its range from.
        let mut outcome = call.outcome(0)?.clone();
        outcome.shape.pop();
        outcome.shape.extend(left.tensor.shape().last());
        let rows = litesmith_kernels::View::of(&left.tensor)?;
        left.tensor = outcome.make(|output| Ok(movement::broadcast(rows, &mut output.view)?))?;
    }
    let weighted = Weighted {
        input: &left,
        weights: &right,
        bias: None,
        parts: rows(call)?,
    };
    weighted.evaluate(call, &|left, right, _, output| {
        matmul::batch_matmul(left, right, output)
    })
}
