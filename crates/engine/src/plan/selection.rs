//! Which tuned kernel computes an operator.

use litesmith_ir::ops::{
    Binary, Convolution, Image, Matrix, Normalization, Reduction, Unary, WeightsFormat, Window,
};
use litesmith_ir::{Op, resolve_axis};
use litesmith_kernels::tuned::product::{self, Filtering, Product, Strides};
use litesmith_kernels::tuned::rows::{self, Statistic};
use litesmith_kernels::tuned::windowed::{Combination, windowed};
use litesmith_kernels::tuned::{Bounds, Cpu, Kernel, UNBOUNDED, elementwise};

use super::planner::Fact;
use crate::call::bounds;
use crate::operators::convolution::Geometry;
use crate::operators::window::placed;

/// A kernel, and the positions of the operands that it reads if they are present.
pub(super) enum Selected {
    Direct(Box<dyn Kernel>, &'static [usize]),
    /// The weights are the second operand, and are not among those listed.
    Packed(Product, &'static [usize]),
}

/// An operator on floats, whose operands have passed its type rule and are not empty.
pub(super) struct Site<'a> {
    pub cpu: &'a Cpu,
    pub op: &'a Op,
    pub operands: &'a [Option<Fact>],
    pub output: &'a [usize],
}

impl Site<'_> {
    pub fn select(&self) -> Option<Selected> {
        let of_first = |kernel| Selected::Direct(kernel, &[0]);
        match self.op {
            Op::Binary(op) => Some(Selected::Direct(self.binary(op)?, &[0, 1])),
            Op::Convolution(op) => self.convolution(op),
            Op::Image(op) => self.pooling(op).map(of_first),
            Op::Matrix(op) => Some(Selected::Packed(self.matrix(op)?, &[0, 2])),
            Op::Normalization(op) => self.normalization(op).map(of_first),
            Op::Reduction(op) => self.reduction(op).map(of_first),
            Op::Unary(op) => unary(op).map(elementwise::unary).map(of_first),
            _ => None,
        }
    }

    fn shape(&self, position: usize) -> Option<&[usize]> {
        Some(&self.operands.get(position)?.as_ref()?.shape)
    }

    fn bounds(&self) -> Bounds {
        self.op.activation().and_then(bounds).unwrap_or(UNBOUNDED)
    }

    fn binary(&self, op: &Binary) -> Option<Box<dyn Kernel>> {
        let function = match op {
            Binary::Add(_) => elementwise::Binary::Add,
            Binary::Div(_) => elementwise::Binary::Div,
            Binary::Maximum(_) => elementwise::Binary::Maximum,
            Binary::Minimum(_) => elementwise::Binary::Minimum,
            Binary::Mul(_) => elementwise::Binary::Mul,
            Binary::Prelu(_) => elementwise::Binary::Prelu,
            Binary::SquaredDifference(_) => elementwise::Binary::SquaredDifference,
            Binary::Sub(_) => elementwise::Binary::Sub,
            _ => return None,
        };
        elementwise::binary(
            function,
            self.bounds(),
            [self.shape(0)?, self.shape(1)?],
            self.output,
        )
    }

    fn convolution(&self, op: &Convolution) -> Option<Selected> {
        let (geometry, filter) = (Geometry::of(op), self.shape(1)?);
        let input = self.shape(geometry.input)?;
        let window = geometry.window(op, input, filter, self.output).ok()?;
        let (batch, inputs, outputs) = (input[0], *input.last()?, *self.output.last()?);
        let (depth, len) = (*filter.last()?, filter.iter().product::<usize>());
        let (groups, [output, tap, input]) = match op {
            Convolution::DepthwiseConv2d(_) if inputs == outputs => {
                let kernel = windowed(
                    Combination::Weighted,
                    self.bounds(),
                    &window,
                    [batch, inputs],
                );
                return Some(Selected::Direct(kernel?, &[0, 1, 2]));
            }
            Convolution::DepthwiseConv2d(_) => (inputs, [1, outputs, 0]),
            Convolution::Conv2d(_) | Convolution::TransposeConv(_) => {
                (inputs / depth, [len / outputs, depth, 1])
            }
            Convolution::Conv3d(_) => (1, [1, inputs * outputs, outputs]),
            Convolution::Conv3dTranspose(_) => (1, [inputs, inputs * outputs, 1]),
        };
        let sizes = Filtering {
            window,
            batch,
            inputs,
            outputs,
            strides: Strides { output, tap, input },
            bounds: self.bounds(),
        };
        Some(match geometry.transposed {
            true => Selected::Packed(product::transposed_convolution(self.cpu, sizes)?, &[2, 3]),
            false => Selected::Packed(product::convolution(self.cpu, sizes, groups)?, &[0, 2]),
        })
    }

    fn matrix(&self, op: &Matrix) -> Option<Product> {
        let (left, mut right) = (self.shape(0)?, self.shape(1)?.to_vec());
        match op {
            Matrix::FullyConnected(op) if op.weights_format == WeightsFormat::Default => {
                let rows = left.iter().product::<usize>() / right[1];
                let shapes = [&[rows, right[1]], &right[..], &[rows, right[0]]];
                product::matrices(self.cpu, shapes, true, self.bounds())
            }
            Matrix::BatchMatMul(op) if !op.adj_x => {
                if !op.adj_y {
                    right.last_chunk_mut::<2>()?.reverse();
                }
                product::matrices(self.cpu, [left, &right, self.output], op.adj_y, UNBOUNDED)
            }
            _ => None,
        }
    }

    fn pooling(&self, op: &Image) -> Option<Box<dyn Kernel>> {
        let (combination, windows): (_, [Window; 2]) = match op {
            Image::AveragePool2d(op) => (Combination::Average, op.windows()),
            Image::MaxPool2d(op) => (Combination::Maximum, op.windows()),
            _ => return None,
        };
        let window = placed(&windows, self.shape(0)?, self.output).ok()?;
        windowed(
            combination,
            self.bounds(),
            &window,
            [self.output[0], self.output[3]],
        )
    }

    fn normalization(&self, op: &Normalization) -> Option<Box<dyn Kernel>> {
        match op {
            Normalization::Softmax(op) => {
                rows::normalize(rows::Normalization::Softmax(op.beta), *self.output.last()?)
            }
            Normalization::LayerNorm(op) => {
                match self.adjacent(op.axes.iter().map(|&axis| axis.into()))? {
                    (width, 1) => rows::normalize(rows::Normalization::Layer(op.epsilon), width),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn reduction(&self, op: &Reduction) -> Option<Box<dyn Kernel>> {
        let statistic = match op {
            Reduction::Mean(_) => Statistic::Mean,
            Reduction::ReduceMax(_) => Statistic::Maximum,
            Reduction::Sum(_) => Statistic::Sum,
            _ => return None,
        };
        let axes = self.operands[1]
            .as_ref()?
            .constant()?
            .tensor()
            .to_i64s()
            .ok()?;
        let (size, inner) = self.adjacent(axes.into_iter())?;
        rows::reduce(statistic, size, inner)
    }

    /// The number of the first operand's elements along `axes` and after them, if they are adjacent.
    fn adjacent(&self, axes: impl Iterator<Item = i64>) -> Option<(usize, usize)> {
        let shape = self.shape(0)?;
        let axes: Vec<_> = axes
            .map(|axis| resolve_axis(axis, shape.len()).ok())
            .collect::<Option<_>>()?;
        let span = *axes.iter().min()?..axes.iter().max()? + 1;
        let whole = span
            .clone()
            .all(|axis| axes.contains(&axis) || shape[axis] == 1);
        whole.then(|| {
            (
                shape[span.clone()].iter().product(),
                shape[span.end..].iter().product(),
            )
        })
    }
}

fn unary(op: &Unary) -> Option<elementwise::Unary> {
    Some(match op {
        Unary::Abs(_) => elementwise::Unary::Abs,
        Unary::Erf(_) => elementwise::Unary::Erf,
        Unary::Erfc(_) => elementwise::Unary::Erfc,
        Unary::Exp(_) => elementwise::Unary::Exp,
        Unary::Gelu(op) if op.approximate => elementwise::Unary::ApproximateGelu,
        Unary::Gelu(_) => elementwise::Unary::Gelu,
        Unary::HardSwish(_) => elementwise::Unary::HardSwish,
        Unary::LeakyRelu(op) => elementwise::Unary::LeakyRelu(op.alpha),
        Unary::Logistic(_) => elementwise::Unary::Logistic,
        Unary::Neg(_) => elementwise::Unary::Neg,
        Unary::Relu(_) => elementwise::Unary::Clamp([0.0, f32::INFINITY]),
        Unary::Relu0To1(_) => elementwise::Unary::Clamp([0.0, 1.0]),
        Unary::Relu6(_) => elementwise::Unary::Clamp([0.0, 6.0]),
        Unary::ReluN1To1(_) => elementwise::Unary::Clamp([-1.0, 1.0]),
        Unary::Rsqrt(_) => elementwise::Unary::Rsqrt,
        Unary::Sqrt(_) => elementwise::Unary::Sqrt,
        Unary::Square(_) => elementwise::Unary::Square,
        Unary::Tanh(_) => elementwise::Unary::Tanh,
        _ => return None,
    })
}
