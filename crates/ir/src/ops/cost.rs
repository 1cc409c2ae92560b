//! How much arithmetic an operator does.

use crate::ops::{Convolution, Image, Matrix, Normalization, Op, Recurrent, Role, Window};

impl Op {
    /// The multiply-adds of a convolution, a matrix product or a fused LSTM, and 0 for any other
    /// operator. An operand that is absent has an empty shape.
    pub fn multiply_adds(&self, operands: &[&[usize]], result: &[usize]) -> u64 {
        self.inner().products(operands, result).unwrap_or(0)
    }

    /// What an operator's time grows with beyond the size of its result: its multiply-adds, or else
    /// the elements of all the windows that it summarizes.
    pub fn terms(&self, operands: &[&[usize]], result: &[usize]) -> u64 {
        match self
            .inner()
            .window(operands.first().copied().unwrap_or_default())
        {
            Some(window) => count(result).saturating_mul(window),
            None => self.multiply_adds(operands, result),
        }
    }

    /// The most elements of `input` in a window of a pool or a local normalization.
    fn window(&self, input: &[usize]) -> Option<u64> {
        let pooled = |windows: [Window; 2]| {
            let within = |axis: usize| Some(windows[axis].size.size()?.min(*input.get(axis + 1)?));
            Some(count(&[within(0)?, within(1)?]))
        };
        match self {
            Op::Image(Image::AveragePool2d(pool)) => pooled(pool.windows()),
            Op::Image(Image::MaxPool2d(pool)) => pooled(pool.windows()),
            Op::Image(Image::L2Pool2d(pool)) => pooled(pool.windows()),
            Op::Normalization(Normalization::LocalResponseNormalization(op)) => {
                let width = 2 * u64::try_from(op.radius).ok()? + 1;
                Some(width.min(*input.last()? as u64))
            }
            _ => None,
        }
    }

    /// Every multiply-add pairs an element of the result, or of a transposed convolution's input,
    /// with one of a run of weights.
    fn products(&self, operands: &[&[usize]], result: &[usize]) -> Option<u64> {
        let operand = |position: usize| operands.get(position).copied();
        let (elements, run) = match self {
            Op::Convolution(Convolution::Conv2d(_)) | Op::Matrix(Matrix::FullyConnected(_)) => {
                (result, operand(1)?.get(1..)?)
            }
            Op::Convolution(Convolution::DepthwiseConv2d(_)) => (result, operand(1)?.get(1..3)?),
            Op::Convolution(Convolution::Conv3d(_)) => (result, operand(1)?.get(..4)?),
            Op::Convolution(Convolution::TransposeConv(_)) => (operand(2)?, operand(1)?.get(..3)?),
            Op::Convolution(Convolution::Conv3dTranspose(_)) => {
                (operand(2)?, operand(1)?.get(..4)?)
            }
            Op::Matrix(Matrix::BatchMatMul(product)) => {
                let depth = operand(0)?.iter().nth_back(product.adj_x.into())?;
                (result, std::slice::from_ref(depth))
            }
            Op::Recurrent(Recurrent::UnidirectionalSequenceLstm(_)) => {
                let matrices = (self.spec().operands.iter().zip(operands))
                    .filter(|(operand, shape)| operand.role == Role::Weights && shape.len() == 2);
                let step = matrices.map(|(_, shape)| count(shape));
                let step = step.fold(0, u64::saturating_add);
                return Some(count(operand(0)?.get(..2)?).saturating_mul(step));
            }
            _ => return None,
        };
        Some(count(elements).saturating_mul(count(run)))
    }
}

fn count(shape: &[usize]) -> u64 {
    let sizes = shape.iter();
    sizes.fold(1, |count, &size| count.saturating_mul(size as u64))
}
