//! Quantized tensors, as floats that are rounded to their levels.
//!
//! The rounding is a `Snap`, from which the quantizer makes integer operators again. Integers
//! themselves remain only where the model looks at them.

use litesmith_compose::along_axis;

use litesmith_ir::ops::{Levels, Operator, Snap, Snapping};
use litesmith_ir::{Graph, Op};

use super::packed::{dequantized_constant, unpacked};
use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("DequantizeLinear", dequantize),
    Lowering::multiple("DynamicQuantizeLinear", |cx| {
        let (integers, Scaling { scale, zero, .. }) = quantize_by_range(cx, cx.operand(0)?)?;
        Ok([integers, scale].into_iter().chain(zero).collect())
    }),
    Lowering::single("QuantizeLinear", quantize).ignoring(&["precision", "saturate"]),
    Lowering::single("com.microsoft.DequantizeLinear", dequantize),
    Lowering::single("com.microsoft.QuantizeLinear", quantize),
];

/// How integers stand for real numbers.
#[derive(Clone, Copy)]
pub(super) struct Scaling {
    /// One float, or one for each slice or block along `axis`.
    pub scale: Value,
    /// Integers in the same shape.
    pub zero: Option<Value>,
    pub axis: i64,
    /// The slices in a block; 0 without blocks.
    pub block: usize,
}

impl Scaling {
    /// From the node's inputs at `position` and after it.
    pub(super) fn at(cx: &Context, position: usize, axis: i64) -> Result<Self> {
        Ok(Self {
            scale: cx.operand(position)?,
            zero: cx.given(position + 1)?,
            axis,
            block: 0,
        })
    }

    fn stated(cx: &Context) -> Result<Self> {
        Ok(Self {
            block: cx.attribute_or("block_size", 0)?,
            ..Self::at(cx, 1, cx.attribute_or("axis", 1)?)?
        })
    }

    /// The scale and the zero as float32 that broadcasts against `x`.
    pub(super) fn beside(self, cx: &Context, x: Value) -> Result<[Value; 2]> {
        let spread = |numbers| {
            let numbers = cx.cast(unpacked(cx, numbers)?, DType::F32)?;
            if cx.shape(numbers).count() == 1 {
                return cx.reshape(numbers, &[]);
            }
            let axis = resolve_axis(self.axis, cx.rank(x))?;
            match (self.block, cx.rank(numbers)) {
                (0, 1) => along_axis(cx, numbers, x, axis),
                (0, _) => Ok(numbers),
                (block, _) => cx.gather(
                    numbers,
                    cx.floor_div(cx.iota(&cx.dim(x, axis)?, &[x])?, block as f64)?,
                    axis,
                ),
            }
        };
        Ok([
            spread(self.scale)?,
            self.zero
                .map_or_else(|| cx.scalar(DType::F32, 0.0), spread)?,
        ])
    }

    /// The rounding to the levels that `dtype` has, if they are constant and have no blocks.
    fn snap(self, cx: &Context, x: Value, dtype: DType) -> Option<Snap> {
        let numbers = |value| {
            let value = unpacked(cx, value).ok()?;
            cx.graph().constant(value)?.tensor().to_f64s().ok()
        };
        let steps = numbers(self.scale)
            .filter(|_| self.block == 0 && cx.rank(self.scale) < 2 && dtype.bits() <= 16)?;
        let zeros = self.zero.map_or(Some(vec![0.0]), numbers)?;
        let [lowest, highest] = ends(dtype);
        let levels = steps.iter().zip(zeros.iter().cycle()).map(|(&step, zero)| {
            let step = Some(step as f32).filter(|step| step.is_normal() && *step > 0.0)?;
            Some(Levels {
                step,
                density: step.recip(),
                lowest: (lowest - zero) as i32,
                highest: (highest - zero) as i32,
            })
        });
        let axis = if steps.len() == 1 {
            0
        } else {
            resolve_axis(self.axis, cx.rank(x)).ok()?
        };
        Some(Snap::new(
            axis as i32,
            &levels.collect::<Option<Vec<_>>>()?,
            Snapping::HalfEven,
        ))
    }

    /// Integers of `dtype`, or of one byte if that is narrower.
    pub(super) fn quantize(self, cx: &Context, x: Value, dtype: DType) -> Result<Value> {
        ensure!(
            dtype.is_integer() && dtype.bits() <= 16,
            "it cannot give {dtype}"
        );
        let x = cx.cast(x, DType::F32)?;
        let ([scale, zero], [lowest, highest]) = (self.beside(cx, x)?, ends(dtype));
        let levels = |x| cx.add(cx.round(cx.div(x, scale)?)?, zero);
        let is_constant = cx.graph().constant(x).is_some();
        let levels = match self.snap(cx, x, dtype).filter(|_| !is_constant) {
            Some(snap) => levels(cx.op(snap, [x])?)?,
            None => cx.clamp(levels(x)?, lowest, highest)?,
        };
        let whole = if dtype.is_signed() {
            DType::I8
        } else {
            DType::U8
        };
        cx.cast(levels, if dtype.size().is_some() { dtype } else { whole })
    }

    /// The float32 that integers stand for.
    pub(super) fn dequantize(self, cx: &Context, integers: Value) -> Result<Value> {
        let dtype = cx.dtype(integers);
        ensure!(dtype.is_integer(), "it takes integers, not {dtype}");
        let real = match dequantized_constant(cx, integers, self)? {
            Some(constant) => constant,
            None => {
                let [scale, zero] = self.beside(cx, integers)?;
                let moves =
                    moves_before(&cx.graph(), integers, cx.rank(scale) + cx.rank(zero) == 0);
                let first = moves.last().map_or(integers, |(_, operands)| operands[0]);
                let rounded = rounded_before(&cx.graph(), first, [scale, zero]);
                if let Some(rounded) = rounded {
                    let again = |x, (op, mut operands): (Op, Vec<Value>)| {
                        operands[0] = x;
                        if op.is::<ops::Cast>() {
                            Ok(x)
                        } else {
                            cx.op(op, operands)
                        }
                    };
                    return cx.reshape(
                        moves.into_iter().rev().try_fold(rounded, again)?,
                        &cx.shape(integers),
                    );
                }
                cx.mul(
                    cx.sub(cx.cast(unpacked(cx, integers)?, DType::F32)?, zero)?,
                    scale,
                )?
            }
        };
        // The floats are on their levels already, but this says which those are.
        self.snap(cx, real, dtype)
            .map_or(Ok(real), |snap| cx.op(snap, [real]))
    }
}

/// The least and the greatest integer of a type.
fn ends(dtype: DType) -> [f64; 2] {
    let count = (dtype.bits() as f64).exp2();
    if dtype.is_signed() {
        [-count / 2.0, count / 2.0 - 1.0]
    } else {
        [0.0, count - 1.0]
    }
}

/// The operators that have only picked or moved these integers, the last first. They can do the same
/// to the floats, if those `share_scale`.
fn moves_before(graph: &Graph, integers: Value, share_scale: bool) -> Vec<(Op, Vec<Value>)> {
    const MOST: usize = 32;
    let only_moves = |value: Value| {
        let node = graph.producer(value)?;
        let (op, operands) = (graph.op(node), graph.operands(node));
        let moves = match op {
            // A pool of integers works between two casts, and the first of all casts follows a sum.
            _ if op.is::<ops::Cast>() => {
                let is_exact = [value, operands[0]]
                    .iter()
                    .all(|&side| [DType::F32, graph.dtype(integers)].contains(&graph.dtype(side)));
                is_exact
                    && graph
                        .producer(operands[0])
                        .is_some_and(|source| !graph.op(source).is::<ops::Add>())
            }
            _ if op.is::<ops::PadV2>() => graph.uniform(operands[2]) == Some(f64::NEG_INFINITY),
            Op::Layout(_) => !op.is::<ops::Concatenation>() && !op.is::<ops::Pack>(),
            _ => {
                op.is::<ops::MaxPool2d>() || op.is::<ops::StridedSlice>() || op.is::<ops::Gather>()
            }
        };
        (moves && share_scale).then(|| (op.clone(), operands.to_vec()))
    };
    let earlier = |(_, operands): &(Op, Vec<Value>)| only_moves(operands[0]);
    std::iter::successors(only_moves(integers), earlier)
        .take(MOST)
        .collect()
}

/// The rounded floats of which [`Scaling::quantize`] made these integers, with the same scaling.
fn rounded_before(graph: &Graph, integers: Value, [scale, zero]: [Value; 2]) -> Option<Value> {
    fn behind<T: Operator>(graph: &Graph, value: Value, other: Option<Value>) -> Option<Value> {
        let node = graph
            .producer(value)
            .filter(|&node| graph.op(node).is::<T>())?;
        (graph.operands(node).get(1).copied() == other).then(|| graph.operands(node)[0])
    }
    let shifted = behind::<ops::Cast>(graph, integers, None)?;
    let levels =
        behind::<ops::Round>(graph, behind::<ops::Add>(graph, shifted, Some(zero))?, None)?;
    let rounded = behind::<ops::Div>(graph, levels, Some(scale))?;
    behind::<Snap>(graph, rounded, None).map(|_| rounded)
}

fn quantize(cx: &Context) -> Result<Value> {
    let (scaling, stated) = (Scaling::stated(cx)?, cx.element_type("output_dtype")?);
    let dtype = scaling.zero.map(|zero| cx.dtype(zero)).or(stated);
    scaling.quantize(cx, cx.operand(0)?, dtype.unwrap_or(DType::U8))
}

fn dequantize(cx: &Context) -> Result<Value> {
    let real = Scaling::stated(cx)?.dequantize(cx, cx.operand(0)?)?;
    cx.cast(real, cx.element_type("output_dtype")?.unwrap_or(DType::F32))
}

/// Bytes whose levels just cover the elements and zero.
pub(super) fn quantize_by_range(cx: &Context, x: Value) -> Result<(Value, Scaling)> {
    let all = cx.flatten(x)?;
    let low = cx.minimum(cx.reduce_min(all, &[0], false)?, 0.0)?;
    let span = cx.sub(cx.maximum(cx.reduce_max(all, &[0], false)?, 0.0)?, low)?;
    let scale = cx.select(cx.equal(span, 0.0)?, 1.0, cx.div(span, 255.0)?)?;
    let zero = cx.round(cx.clamp(cx.neg(cx.div(low, scale)?)?, 0.0, 255.0)?)?;
    let zero = cx.cast(zero, DType::U8)?;
    let scaling = Scaling {
        scale,
        zero: Some(zero),
        axis: 0,
        block: 0,
    };
    Ok((scaling.quantize(cx, x, DType::U8)?, scaling))
}
