//! The nearest form to a choice of integer weights that LiteRT runs, with and without XNNPACK.

use litesmith_ir::ops::*;
use litesmith_ir::{Graph, Node, Value};
use litesmith_tensor::DType;

use crate::{Activations, Choice, Granularity, Scheme, recurrent};

/// A scale and a zero point take 12 bytes, which is under 2% of an int8 row this long.
const LONG_ROW: usize = 768;

/// XNNPACK takes blocks of a multiple of this many weights.
const DELEGATED_BLOCK: usize = 32;

/// How an operator reads integer weights.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Reading {
    /// As floats, from a DEQUANTIZE that runs once.
    Widened,
    /// As they are: its kernel quantizes the input at each call.
    Direct,
    /// The same, once it is a dense layer.
    Dense,
    /// It picks integer rows, and only those become floats.
    Table,
}

/// The integers that one operand becomes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Form {
    pub position: usize,
    pub scheme: Scheme,
    pub reading: Reading,
    /// What the user should know of it.
    pub caveat: Option<&'static str>,
}

/// The operand that holds a float layer's weights, and the integers that they become.
pub(crate) fn scheme(graph: &Graph, node: Node, choice: Choice) -> Option<(Value, Scheme)> {
    match forms(graph, node, choice)[..] {
        [form] => Some((graph.operands(node)[form.position], form.scheme)),
        _ => None,
    }
}

/// The form of each of an operator's constant float weights.
pub(super) fn forms(graph: &Graph, node: Node, choice: Choice) -> Vec<Form> {
    let site = Site {
        graph,
        node,
        choice,
    };
    match recurrent::lstm(graph, node) {
        _ if choice.weights.integers().is_none() => Vec::new(),
        Some(_) => site.lstm().unwrap_or_default(),
        None => site.layer().into_iter().collect(),
    }
}

struct Site<'a> {
    graph: &'a Graph,
    node: Node,
    choice: Choice,
}

impl Site<'_> {
    /// The shape of an operand that is a float32 constant with elements.
    fn weights(&self, position: usize) -> Option<&[usize]> {
        let constant = self
            .graph
            .constant(*self.graph.operands(self.node).get(position)?)?;
        (constant.dtype() == DType::F32 && !constant.is_empty()).then(|| constant.shape())
    }

    fn wants_int4(&self) -> bool {
        self.choice.weights.integers() == Some(DType::I4)
    }

    fn is_dynamic(&self) -> bool {
        self.choice.activations == Activations::Dynamic
    }

    /// The form that every operator has: int8 that is widened.
    fn plain(&self, position: usize, axis: usize) -> Form {
        let granularity = match self.choice.granularity {
            Granularity::Block(_) => Granularity::Channel,
            other => other,
        };
        let caveat = "weights are int8, since LiteRT has no int4 kernel for such a layer";
        Form {
            position,
            scheme: Scheme {
                dtype: DType::I8,
                granularity,
                axis,
            },
            reading: Reading::Widened,
            caveat: self.wants_int4().then_some(caveat),
        }
    }

    fn layer(&self) -> Option<Form> {
        let plain = |position, axis| self.weights(position).map(|_| self.plain(position, axis));
        match self.graph.op(self.node) {
            Op::Convolution(Convolution::Conv2d(op)) => self.convolution(op),
            // XNNPACK takes a depthwise layer only with float weights, and it widens them itself.
            Op::Convolution(Convolution::DepthwiseConv2d(_) | Convolution::Conv3dTranspose(_)) => {
                plain(1, 3)
            }
            Op::Convolution(Convolution::TransposeConv(_)) => plain(1, 0),
            Op::Convolution(Convolution::Conv3d(_)) => plain(1, 4),
            Op::Matrix(Matrix::FullyConnected(op))
                if op.weights_format == WeightsFormat::Default =>
            {
                self.dense()
            }
            Op::Matrix(Matrix::BatchMatMul(op)) => {
                let last = |position| self.weights(position).map(|shape| shape.len() - 1);
                let right = last(1).and_then(|last| plain(1, last - usize::from(op.adj_y)));
                right.or_else(|| plain(0, last(0)? - usize::from(!op.adj_x)))
            }
            Op::Indexing(Indexing::Gather(op)) => self.table(0, op.axis == 0 && op.batch_dims == 0),
            Op::Indexing(Indexing::EmbeddingLookup(_)) => self.table(1, true),
            _ => None,
        }
    }

    /// Makes a form int4 where that is wished for. Kernels unpack rows of whole bytes only.
    fn packed(&self, mut form: Form, row: usize, caveat: Option<&'static str>) -> Form {
        if self.wants_int4() && row.is_multiple_of(2) {
            (form.scheme.dtype, form.caveat) = (DType::I4, caveat);
        } else if self.wants_int4() {
            form.caveat = Some("weights are int8, since int4 needs rows of an even length");
        }
        form
    }

    fn widened_int4(&self, row: usize) -> Form {
        let caveat = "XNNPACK cannot widen int4 weights, so their layer may run without it";
        self.packed(self.plain(1, 0), row, Some(caveat))
    }

    fn dense(&self) -> Option<Form> {
        let shape = self.weights(1)?;
        let (units, depth) = (shape[0], shape[shape.len() - 1]);
        if !self.is_dynamic() {
            return Some(self.widened_int4(depth));
        }
        let mut form = self.packed(self.plain(1, 0), depth, None);
        form.reading = Reading::Dense;
        // With fewer units or less depth, LiteRT's kernel reads no scales of blocks.
        let has_blocks = form.scheme.dtype == DType::I4 && units >= 4 && depth >= 32;
        if let Granularity::Block(size) = self.choice.granularity
            && has_blocks
            && depth.is_multiple_of(size)
            && size.is_multiple_of(2)
        {
            form.scheme.granularity = self.choice.granularity;
            let caveat = "XNNPACK takes only blocks of a multiple of 32 weights";
            form.caveat = (!size.is_multiple_of(DELEGATED_BLOCK)).then_some(caveat);
        }
        Some(form)
    }

    fn convolution(&self, op: &Conv2d) -> Option<Form> {
        let &[_, height, width, depth] = self.weights(1)? else {
            return None;
        };
        let row = height * width * depth;
        // The kernel for grouped layers crashes where all scales happen to be equal.
        let is_grouped = self.graph.shape(self.graph.operands(self.node)[0])[3] != depth as i64;
        if !self.is_dynamic() || is_grouped {
            return Some(self.widened_int4(row));
        }
        if self.wants_int4() && (row, op.stride_h, op.stride_w) == (depth, 1, 1) {
            return self.dense();
        }
        let caveat = "XNNPACK does not take a convolution with int4 weights, so it runs slower";
        let form = self.packed(self.plain(1, 0), row, Some(caveat));
        Some(Form {
            reading: Reading::Direct,
            ..form
        })
    }

    /// Only a table whose rows are picked can have more than one scale.
    fn table(&self, position: usize, by_row: bool) -> Option<Form> {
        let shape = self.weights(position).filter(|shape| shape.len() >= 2)?;
        let row: usize = shape[1..].iter().product();
        let mut form = self.plain(position, 0);
        if by_row {
            form = self.packed(form, row, None);
        }
        // Tied to a dense layer, a table shares its bytes only if it has the same scales.
        let mut users = self
            .graph
            .uses(self.graph.operands(self.node)[position])
            .iter();
        let is_tied = users.any(|at| self.graph.op(at.node).is::<FullyConnected>());
        let is_int4 = form.scheme.dtype == DType::I4;
        match self.choice.granularity {
            Granularity::Block(size) if is_int4 && shape.len() == 2 => {
                let fits = row.is_multiple_of(size) && size.is_multiple_of(2);
                form.scheme.granularity = Granularity::Block(if fits { size } else { row });
            }
            _ if by_row && (is_int4 || is_tied || row >= LONG_ROW) => {}
            _ => form.scheme.granularity = Granularity::Tensor,
        }
        Some(Form {
            reading: Reading::Table,
            ..form
        })
    }

    /// The kernel takes one scale for each matrix.
    fn lstm(&self) -> Option<Vec<Form>> {
        let operands = self.graph.operands(self.node);
        let present = recurrent::WEIGHTS
            .into_iter()
            .filter(|&at| operands[at].present().is_some());
        let form = |position| {
            let mut form = self.weights(position).map(|_| self.plain(position, 0))?;
            if self.is_dynamic() {
                (form.scheme.granularity, form.reading) = (Granularity::Tensor, Reading::Direct);
            }
            Some(form)
        };
        let mut forms: Vec<_> = present.map(form).collect::<Option<_>>()?;
        forms[1..].iter_mut().for_each(|form| form.caveat = None);
        Some(forms)
    }
}
