//! Convolutions and dense layers with constant float32 weights, seen alike.

use litesmith_ir::ops::{
    Activation, Conv2d, Convolution, FullyConnected, Matrix, Padding, WeightsFormat, Window,
};
use litesmith_ir::{Builder, Location, Node, Op, Result, Shape, Value};
use litesmith_tensor::{Constant, DType, Tensor};

use super::Matcher;

/// A linear map of the last axis, perhaps over a window, plus a bias.
#[derive(Clone)]
pub(crate) struct Layer {
    pub op: Op,
    pub input: Value,
    pub weights: Constant,
    /// The weights, if they are computed. `weights` then has only their shape.
    computed: Option<Value>,
    /// One number for each output channel, or none.
    pub bias: Option<Constant>,
    /// The axis of the weights that runs along the output channels.
    pub output_axis: usize,
    /// The operand that a transposed convolution takes its result's shape from.
    output_shape: Option<Value>,
    /// Whether changing the weights would store a large tensor twice.
    pub shares_weights: bool,
    location: Location,
}

impl Matcher<'_> {
    /// An operator as a [`Layer`].
    pub fn layer(self, node: Node) -> Option<Layer> {
        self.any_layer(node)
            .filter(|layer| layer.computed.is_none())
    }

    /// The same with any weights, for a rule that leaves those alone.
    pub fn any_layer(self, node: Node) -> Option<Layer> {
        let (op, operands) = (self.op(node), self.operands(node));
        let computed = operands
            .get(1)
            .copied()
            .filter(|&weights| self.constant(weights).is_none());
        let (output_axis, transposed) = match op {
            Op::Convolution(Convolution::Conv2d(_)) => (0, false),
            Op::Convolution(Convolution::DepthwiseConv2d(_)) => (3, false),
            Op::Convolution(Convolution::Conv3d(_)) => (4, false),
            Op::Convolution(Convolution::TransposeConv(_)) => (0, true),
            Op::Convolution(Convolution::Conv3dTranspose(_)) => (3, true),
            Op::Matrix(Matrix::FullyConnected(dense))
                if (dense.keep_num_dims || computed.is_some())
                    && dense.weights_format == WeightsFormat::Default =>
            {
                (0, false)
            }
            _ => return None,
        };
        let input = operands[if transposed { 2 } else { 0 }];
        let weights = match computed {
            Some(weights) => {
                Constant::splat(&Tensor::scalar(0.0_f32), self.shape(weights).fixed()?).ok()?
            }
            None => self.floats(operands[1])?.clone(),
        };
        let bias = match operands.last()?.present() {
            Some(bias) => Some(self.floats(bias)?.clone()),
            None => None,
        };
        require!(self.dtype(input) == DType::F32 && !weights.is_empty());
        // Convolutions that share a filter share their batch norm too, so they stay equal.
        let large = matches!(op, Op::Matrix(_)) && weights.len() > 1 << 14;
        Some(Layer {
            op: op.clone(),
            input,
            weights,
            computed,
            bias,
            output_axis,
            output_shape: transposed.then(|| operands[0]),
            shares_weights: large && self.uses(operands[1]).len() > 1,
            location: self.location(node).clone(),
        })
    }

    /// The layer with no activation that gives a value to a single user.
    pub fn sole_linear_layer(self, value: Value) -> Option<Layer> {
        self.layer(self.sole(value).filter(|&node| self.is_bare(node))?)
    }

    /// Whether each output channel of a layer reads every input channel, along the weights'
    /// last axis.
    pub fn is_full(self, layer: &Layer) -> bool {
        let depth = self
            .shape(layer.input)
            .last()
            .and_then(|depth| depth.size());
        layer.output_axis == 0 && depth.as_ref() == layer.weights.shape().last()
    }
}

impl Layer {
    /// The number of output channels.
    pub fn channels(&self) -> usize {
        self.weights.shape()[self.output_axis]
    }

    /// The bias of each output channel.
    pub fn bias_values(&self) -> Result<Vec<f32>> {
        Ok(match &self.bias {
            Some(bias) => bias.tensor().values()?.into_owned(),
            None => vec![0.0; self.channels()],
        })
    }

    pub fn set_bias(&mut self, values: Vec<f32>) {
        self.bias = Some(Tensor::vector(values).into());
    }

    pub fn activation(&self) -> Activation {
        self.op.activation().unwrap_or_default()
    }

    /// Sets the activation, and returns the one it replaces.
    pub fn set_activation(&mut self, activation: Activation) -> Activation {
        let slot = self.op.activation_mut();
        slot.map_or(Activation::None, |slot| std::mem::replace(slot, activation))
    }

    /// The window along each spatial axis of a convolution that is not transposed.
    pub fn windows(&self) -> Option<Vec<Window>> {
        let filter = Shape::of(self.weights.shape());
        match &self.op {
            Op::Convolution(Convolution::Conv2d(conv)) => Some(conv.windows(&filter).into()),
            Op::Convolution(Convolution::DepthwiseConv2d(conv)) => {
                Some(conv.windows(&filter).into())
            }
            Op::Convolution(Convolution::Conv3d(conv)) => Some(conv.windows(&filter).into()),
            _ => None,
        }
    }

    /// Sets the strides, dilations and padding that [`Self::windows`] gives.
    pub fn set_windows(&mut self, windows: &[Window]) {
        let step = |window: &Window| (window.stride as i32, window.dilation as i32);
        let (down, across) = (&windows[windows.len() - 2], &windows[windows.len() - 1]);
        macro_rules! set_plane {
            ($conv:ident) => {{
                $conv.padding = down.padding;
                ($conv.stride_h, $conv.dilation_h) = step(down);
                ($conv.stride_w, $conv.dilation_w) = step(across);
            }};
        }
        match &mut self.op {
            Op::Convolution(Convolution::Conv2d(conv)) => set_plane!(conv),
            Op::Convolution(Convolution::DepthwiseConv2d(conv)) => set_plane!(conv),
            Op::Convolution(Convolution::Conv3d(conv)) => {
                (conv.stride_d, conv.dilation_d) = step(&windows[0]);
                set_plane!(conv);
            }
            _ => {}
        }
    }

    /// Whether this is a convolution that maps each pixel by itself, and skips none.
    pub fn is_pointwise(&self) -> bool {
        let single = |window: &Window| window.size == 1 && window.stride == 1;
        self.op.is::<Conv2d>() && self.windows().iter().flatten().all(single)
    }

    /// Turns a pointwise convolution or a dense layer into a dense layer of this form.
    pub fn make_dense(&mut self, keep_num_dims: bool) -> Option<()> {
        let (channels, activation) = (self.channels(), self.activation());
        self.weights = self
            .weights
            .reshaped([channels, self.weights.len() / channels])
            .ok()?;
        let dense = FullyConnected {
            activation,
            keep_num_dims,
            ..Default::default()
        };
        self.op = dense.into();
        Some(())
    }

    /// Whether every element under the window is one of the input's, never padding.
    pub fn reads_no_padding(&self) -> bool {
        let inside = |window: &Window| window.size == 1 || window.padding == Padding::Valid;
        matches!(self.op, Op::Matrix(_))
            || self.windows().is_some_and(|both| both.iter().all(inside))
    }

    /// Adds the layer, at its own place in the source.
    pub fn build(&self, b: &Builder) -> Result<Value> {
        self.build_on(b, self.input)
    }

    /// Adds the layer, on another input.
    pub fn build_on(&self, b: &Builder, input: Value) -> Result<Value> {
        let weights = self
            .computed
            .unwrap_or_else(|| b.constant(self.weights.clone()));
        let bias = self
            .bias
            .clone()
            .map_or(Value::ABSENT, |bias| b.constant(bias));
        let outer = b.locate(self.location.clone());
        let result = match self.output_shape {
            Some(shape) => b.op(self.op.clone(), [shape, weights, input, bias]),
            None => b.op(self.op.clone(), [input, weights, bias]),
        };
        b.locate(outer);
        result
    }
}
