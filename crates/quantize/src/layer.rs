//! Convolutions and dense layers with constant float weights, seen alike.

use litesmith_ir::ops::{Convolution, Matrix, WeightsFormat};
use litesmith_ir::{Graph, Node, Op, Use, Value};
use litesmith_tensor::{Constant, DType, Tensor};

use crate::{Choice, Granularity, Scheme};

/// Which operator a layer is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Dense,
    Convolution,
    Depthwise,
    Transposed,
}

impl Kind {
    pub fn of(op: &Op) -> Option<Self> {
        Some(match op {
            Op::Matrix(Matrix::FullyConnected(op))
                if op.weights_format == WeightsFormat::Default =>
            {
                Self::Dense
            }
            Op::Convolution(Convolution::Conv2d(_)) => Self::Convolution,
            Op::Convolution(Convolution::DepthwiseConv2d(_)) => Self::Depthwise,
            Op::Convolution(Convolution::TransposeConv(_)) => Self::Transposed,
            _ => return None,
        })
    }

    /// The position of the input among the operands.
    pub fn input(self) -> usize {
        if self == Self::Transposed { 2 } else { 0 }
    }
}

/// A convolution or a dense layer whose weights and bias are float32 constants.
#[derive(Debug, Clone)]
pub(crate) struct Layer {
    pub node: Node,
    pub kind: Kind,
    pub input: Value,
    pub weights: Value,
    pub filter: Constant,
    pub bias: Option<Constant>,
    pub output: Value,
}

impl Layer {
    pub fn of(graph: &Graph, node: Node) -> Option<Self> {
        let (kind, operands) = (Kind::of(graph.op(node))?, graph.operands(node));
        let floats = |value| {
            graph
                .constant(value)
                .filter(|c| c.dtype() == DType::F32)
                .cloned()
        };
        let bias = match operands
            .get(Self::bias_position(kind))
            .and_then(|bias| bias.present())
        {
            Some(bias) => Some(floats(bias)?),
            None => None,
        };
        Some(Self {
            node,
            kind,
            input: operands[kind.input()],
            weights: operands[1],
            filter: floats(operands[1]).filter(|filter| !filter.is_empty())?,
            bias,
            output: graph.results(node)[0],
        })
    }

    fn bias_position(kind: Kind) -> usize {
        if kind == Kind::Transposed { 3 } else { 2 }
    }

    pub fn weights_use(&self) -> Use {
        Use {
            node: self.node,
            position: 1,
        }
    }

    pub fn bias_use(&self) -> Use {
        Use {
            node: self.node,
            position: Self::bias_position(self.kind),
        }
    }

    /// The axis of the weights that has the output channels.
    pub fn axis(&self) -> usize {
        if self.kind == Kind::Depthwise { 3 } else { 0 }
    }

    /// The number of output channels.
    pub fn channels(&self) -> usize {
        self.filter.shape()[self.axis()]
    }

    /// How many products each element of the output sums.
    pub fn depth(&self) -> usize {
        self.filter.len() / self.channels()
    }

    /// A number for each output channel; zeros if there is no bias.
    pub fn bias_values(&self) -> Vec<f32> {
        let values = |bias: &Constant| Some(bias.tensor().values().ok()?.into_owned());
        (self.bias.as_ref().and_then(values)).unwrap_or_else(|| vec![0.0; self.channels()])
    }

    /// Gives the operator another bias, if it has one.
    pub fn set_bias(&self, graph: &mut Graph, values: Vec<f32>) {
        if self.bias.is_some() {
            let bias = graph.add_constant(Tensor::vector(values).into());
            graph.set_operand(self.bias_use(), bias);
        }
    }

    /// The weights nearest to a choice that the kernel for integer activations takes.
    pub fn integer_scheme(&self, choice: Choice) -> Scheme {
        let takes_int4 = match self.kind {
            Kind::Dense => true,
            Kind::Convolution | Kind::Depthwise => choice.activations.integers() == Some(DType::I8),
            Kind::Transposed => false,
        };
        Scheme {
            dtype: choice
                .weights
                .integers()
                .filter(|_| takes_int4)
                .unwrap_or(DType::I8),
            granularity: match choice.granularity {
                Granularity::Tensor => Granularity::Tensor,
                Granularity::Channel | Granularity::Block(_) => Granularity::Channel,
            },
            axis: self.axis(),
        }
    }
}
