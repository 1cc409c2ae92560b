//! What a target can ask of an operator, beyond types and sizes.

use std::fmt;

use litesmith_ir::ops::*;
use litesmith_ir::{Dim, Graph, Node, Op, Quantization, Type, Value, resolve_axis};
use schemars::JsonSchema;
use serde::Deserialize;

use super::form::windows;

/// Declares each condition once: its name in files, its words in messages, and its test. A test
/// gives `None` for an operator that it does not concern.
macro_rules! conditions {
    ($($name:ident $words:literal $test:expr;)*) => {
        /// Something that an operator must have. It holds of operators that it does not concern.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum Condition {
            $(#[doc = $words] $name,)*
        }

        impl Condition {
            pub(super) fn holds(self, graph: &Graph, node: Node) -> bool {
                let test: fn(Instance<'_>) -> Option<bool> = match self {
                    $(Self::$name => $test,)*
                };
                test(Instance { graph, node }).unwrap_or(true)
            }
        }

        impl fmt::Display for Condition {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$name => $words,)*
                })
            }
        }
    };
}

conditions! {
    NotEmpty "tensors that are not empty" not_empty;
    SingleBatch "at most three axes that are longer than 1, the last three" single_batch;
    KeepsBatch "to leave the batch axis alone" keeps_batch;
    LastAxis "to work along the last axis" |x| Some(x.axes()? == [x.data()?.rank().checked_sub(1)?]);
    NotLastAxis "to leave the last axis alone" |x| Some(!x.axes()?.contains(&x.data()?.rank().checked_sub(1)?));
    NoActivation "no fused activation" |x| Some(x.op().activation()? == Activation::None);
    ValidPadding "VALID padding" |x| x.each_window(|window| window.padding == Padding::Valid);
    Undilated "no dilation" |x| x.each_window(|window| window.dilation == 1);
    EqualDilations "the same dilation along both axes" equal_dilations;
    StrideWithinWindow "a stride no longer than its window" stride_within_window;
    Ungrouped "a single group of channels" ungrouped;
    SingleRow "a result of one row" |x| Some(is_vector(&x.result()?.shape));
    ChannelSlopes "slopes that vary only by channel" |x| Some(is_vector(&x.operand(1)?.shape));
    AlignedRanks "operands of the same rank, or a scalar or a vector" aligned_ranks;
    FlatIndices "indices with one axis" |x| Some(x.operand(1)?.rank() == 1);
    WholeBranches "branches that are scalars or have the result's shape" whole_branches;
    FeedsSelection "a single CAST or SELECT to float as its user" feeds_selection;
    UnitStrides "strides of 1" unit_strides;
    PlainRanges "one explicit range for each axis" plain_ranges;
    FixedLength "a result that is not a vector of dynamic length" fixed_length;
    UnitBeta "a beta of 1" |x| Some(x.op().get::<Softmax>()?.beta == 1.0);
    Reflection "the REFLECT mode" |x| Some(x.op().get::<MirrorPad>()?.mode == Mirror::Reflect);
    Doubling "a factor of 2, 4 or 8 along both axes" doubling;
    ZeroConstant "no constant operand, or two operands of which one is all zeros" zero_constant;
    PerTensor "operands with a single scale" per_tensor;
    PlainCell "tanh, an input gate, and no peephole, projection or normalization" plain_cell;
    AxesFromFront "axes that are counted from the front" axes_from_front;
    NoBlocks "weights that are not quantized in blocks" no_blocks;
    MatchingWeights "weights of the data's type" |x| Some(x.operand(1)?.dtype == x.data()?.dtype);
    DenseWeights "weights that are not sparse" |x| Some(x.graph.sparsity(x.value(1)?).is_none());
    SymmetricWeights "weights with a zero point of 0" symmetric_weights;
    WholeBytes "rows of whole bytes, and blocks of a multiple of 32 weights" whole_bytes;
    ModerateScales "scales that are closer to each other" moderate_scales;
    SameGrid "a result with its operand's scale and zero point" |x| Some(x.data()?.quantization == x.result()?.quantization);
    StatedMultiplier "a depth multiplier that agrees with its filter" stated_multiplier;
    WideBias "an int64 bias" wide_bias;
}

/// An operator in its graph. It may be opaque, with operands of any number and rank.
#[derive(Clone, Copy)]
struct Instance<'a> {
    graph: &'a Graph,
    node: Node,
}

impl<'a> Instance<'a> {
    fn op(self) -> &'a Op {
        self.graph.op(self.node).inner()
    }

    fn value(self, position: usize) -> Option<Value> {
        self.graph.operands(self.node).get(position)?.present()
    }

    fn operand(self, position: usize) -> Option<&'a Type> {
        Some(self.graph.ty(self.value(position)?))
    }

    fn ints(self, position: usize) -> Option<Vec<i64>> {
        self.graph.ints(self.value(position)?)
    }

    fn data(self) -> Option<&'a Type> {
        Some(self.graph.ty(self.graph.subject(self.node)?))
    }

    fn result(self) -> Option<&'a Type> {
        Some(self.graph.ty(*self.graph.results(self.node).first()?))
    }

    /// The types of the operands that hold data, and of the results.
    fn flowing(self) -> impl Iterator<Item = &'a Type> {
        let results = self.graph.results(self.node).iter().copied();
        let data = self.graph.operands_in_role(self.node, Role::Data);
        data.chain(results).map(|value| self.graph.ty(value))
    }

    fn each_window(self, test: fn(&Window) -> bool) -> Option<bool> {
        Some(windows(self.graph, self.node)?.iter().all(test))
    }

    /// The axes that it reduces, joins, splits or pads along.
    fn axes(self) -> Option<Vec<usize>> {
        let rank = self.data()?.rank();
        let (listed, rank) = match self.op() {
            Op::Reduction(_) | Op::Layout(Layout::Reverse(_)) => (self.ints(1)?, rank),
            Op::Layout(Layout::Concatenation(op)) => (vec![op.axis.into()], rank),
            Op::Layout(Layout::Pack(op)) => (vec![op.axis.into()], rank + 1),
            Op::Slicing(Slicing::Split(_)) => (self.ints(0)?, rank),
            Op::Bordering(_) => {
                let margins = self.ints(1)?;
                let padded = (0..).zip(margins.chunks(2)).filter(|(_, m)| *m != [0, 0]);
                (padded.map(|(axis, _)| axis).collect(), rank)
            }
            _ => return None,
        };
        (listed.into_iter().map(|axis| resolve_axis(axis, rank).ok())).collect()
    }
}

/// A dynamic size counts as 1, which it is until the caller sets another.
fn may_be_one(size: &Dim) -> bool {
    !size.differs_from(&Dim::new(1))
}

fn is_vector(dims: &[Dim]) -> bool {
    dims.iter().rev().skip(1).all(may_be_one)
}

fn not_empty(x: Instance) -> Option<bool> {
    Some(x.flowing().all(|ty| ty.shape.iter().all(|dim| *dim != 0)))
}

fn single_batch(x: Instance) -> Option<bool> {
    let fits = |ty: &Type| ty.shape.iter().rev().skip(3).all(may_be_one);
    Some(x.flowing().all(fits))
}

/// Only an image has a batch axis.
fn keeps_batch(x: Instance) -> Option<bool> {
    Some(x.flowing().all(|ty| ty.rank() < 4) || !x.axes()?.contains(&0))
}

fn equal_dilations(x: Instance) -> Option<bool> {
    let [height, width] = windows(x.graph, x.node)?;
    Some(height.dilation == width.dilation)
}

fn stride_within_window(x: Instance) -> Option<bool> {
    x.each_window(|window| Dim::new(window.stride).is_at_most(&window.size))
}

fn ungrouped(x: Instance) -> Option<bool> {
    x.op().get::<Conv2d>()?;
    Some(x.operand(0)?.shape.last() == x.operand(1)?.shape.last())
}

fn aligned_ranks(x: Instance) -> Option<bool> {
    let (left, right) = (x.operand(0)?.rank(), x.operand(1)?.rank());
    let (low, high) = (left.min(right), x.result()?);
    let is_lone_image = low == 3 && high.rank() == 4 && may_be_one(&high.shape[0]);
    Some(left == right || low <= 1 || is_lone_image)
}

fn whole_branches(x: Instance) -> Option<bool> {
    let fits = |position| {
        let (ty, is_computed) = (
            x.operand(position)?,
            x.graph.constant(x.value(position)?).is_none(),
        );
        let is_scalar = ty.rank() <= 1 && ty.shape.count() == 1;
        Some((is_scalar || ty.shape == x.result()?.shape) && !(is_computed && ty.rank() == 2))
    };
    Some(fits(1)? && fits(2)?)
}

fn feeds_selection(x: Instance) -> Option<bool> {
    let graph = x.graph;
    let [only] = graph.uses(*graph.results(x.node).first()?) else {
        return Some(false);
    };
    let user = graph.op(only.node);
    let selects = user.is::<Cast>() || user.is::<Select>() || user.is::<SelectV2>();
    Some(selects && graph.dtype(graph.results(only.node)[0]).is_float())
}

fn unit_strides(x: Instance) -> Option<bool> {
    x.op().get::<StridedSlice>()?;
    Some(x.ints(3).is_some_and(|all| all.iter().all(|&one| one == 1)))
}

fn plain_ranges(x: Instance) -> Option<bool> {
    if x.op().is::<Slice>() {
        return Some(x.ints(2)?.iter().all(|&size| size > 0));
    }
    let op = x.op().get::<StridedSlice>()?;
    let masks = op.ellipsis_mask | op.new_axis_mask | op.shrink_axis_mask;
    Some(masks == 0 && x.operand(1)?.shape.count().size() == Some(x.data()?.rank()))
}

fn fixed_length(x: Instance) -> Option<bool> {
    x.op().get::<Reshape>()?;
    Some(!matches!(x.ints(1)?[..], [-1 | 0]))
}

fn doubling(x: Instance) -> Option<bool> {
    let (corners, factors): (_, &[i64]) = match x.op() {
        Op::Image(Image::ResizeBilinear(op)) if op.half_pixel_centers => (false, &[1, 2]),
        Op::Image(Image::ResizeBilinear(op)) => (op.align_corners, &[1, 2, 4, 8]),
        Op::Image(Image::ResizeNearestNeighbor(op)) => (op.align_corners, &[1, 2, 4, 8]),
        _ => return None,
    };
    let (from, to) = (x.data()?.shape.get(1..3)?, x.result()?.shape.get(1..3)?);
    let ends = i64::from(corners);
    let grows = |factor: i64| {
        let mut pairs = from.iter().zip(to);
        pairs.all(|(from, to)| *to == 1 && *from == 1 || to - ends == (from - ends) * factor)
    };
    Some(from.iter().all(|size| *size == 1) || factors.iter().copied().any(grows))
}

fn zero_constant(x: Instance) -> Option<bool> {
    let operands = x.graph.operands(x.node);
    let value = *operands.iter().find(|&&v| x.graph.constant(v).is_some())?;
    let zero = scale_and_zero(x.graph.ty(value)).map_or(0, |(_, zero)| zero);
    let element = x.graph.constant(value)?.uniform();
    let is_zero = element.is_some_and(|each| each.to_f64s() == Ok(vec![zero as f64]));
    Some(operands.len() == 2 && is_zero)
}

fn scale_and_zero(ty: &Type) -> Option<(f32, i64)> {
    match *ty.quantization.as_deref()? {
        Quantization::PerTensor { scale, zero_point } => Some((scale, zero_point)),
        _ => None,
    }
}

fn per_tensor(x: Instance) -> Option<bool> {
    let roles = [Role::Data, Role::Weights].into_iter();
    let operands = roles.flat_map(|role| x.graph.operands_in_role(x.node, role));
    let mut types = operands.map(|value| x.graph.ty(value));
    Some(types.all(|ty| !ty.is_quantized() || scale_and_zero(ty).is_some()))
}

fn plain_cell(x: Instance) -> Option<bool> {
    let is_usual = x.op().get::<UnidirectionalSequenceLstm>()?.activation == Activation::Tanh;
    let mut extras = [9, 10, 11, 16, 17, 20, 21, 22, 23].into_iter();
    Some(is_usual && x.value(1).is_some() && extras.all(|position| x.value(position).is_none()))
}

fn stated_multiplier(x: Instance) -> Option<bool> {
    let stated = x.op().get::<DepthwiseConv2d>()?.depth_multiplier;
    let channels = |position| x.operand(position)?.shape.last()?.size();
    Some(usize::try_from(stated).is_ok_and(|each| channels(0).map(|n| n * each) == channels(1)))
}

fn wide_bias(x: Instance) -> Option<bool> {
    let bias = x.graph.operands_in_role(x.node, Role::Bias).next()?;
    Some(x.graph.dtype(bias) == litesmith_tensor::DType::I64)
}

fn axes_from_front(x: Instance) -> Option<bool> {
    x.op().get::<Transpose>()?;
    Some(x.ints(1)?.iter().all(|&axis| axis >= 0))
}

fn no_blocks(x: Instance) -> Option<bool> {
    let scales = x.operand(1)?.quantization.as_deref()?;
    Some(!matches!(scales, Quantization::PerBlock { .. }))
}

fn symmetric_weights(x: Instance) -> Option<bool> {
    Some(scale_and_zero(x.operand(1)?)?.1 == 0)
}

fn whole_bytes(x: Instance) -> Option<bool> {
    let weights = x.operand(1)?;
    let blocks_fit = match weights.quantization.as_deref()? {
        Quantization::PerBlock { size, .. } => size % 32 == 0,
        _ => true,
    };
    Some(blocks_fit && (weights.shape.last()?.size()? * weights.dtype.bits()).is_multiple_of(8))
}

/// The ratios that XNNPACK's fixed-point multipliers hold.
fn moderate_scales(x: Instance) -> Option<bool> {
    let result = scale_and_zero(x.result()?)?.0;
    let scale = |position| Some(scale_and_zero(x.operand(position)?)?.0);
    let converts = |ratio: f32| (1.0 / 256.0..=128.0).contains(&ratio.abs());
    Some(match x.op() {
        Op::Binary(Binary::Mul(_)) => {
            (1.0 / 65536.0..256.0).contains(&(scale(0)? * scale(1)? / result))
        }
        Op::Binary(_) => [scale(0)?, scale(1)?]
            .iter()
            .all(|own| (1.0 / 1024.0..256.0).contains(&(own / result))),
        Op::Unary(Unary::LeakyRelu(op)) => {
            converts(scale(0)? / result) && converts(scale(0)? / result * op.alpha)
        }
        _ => converts(scale(0)? / result),
    })
}
