//! Operators on quantized tensors, as the same operators on the floats that those stand for.

use litesmith_compose::activations::leaky_relu;
use litesmith_ir::ops::{Levels, Snap, Snapping};

use super::activation::rows_as_of;
use super::convolution::convolve;
use super::matrix::{product, scaled_product};
use super::packed::dequantized_constant;
use super::pooling::average;
use super::prelude::*;
use super::quantization::{Scaling, quantize_by_range};

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("ConvInteger", integer_convolution),
    Lowering::single("MatMulInteger", integer_product),
    Lowering::single("QLinearConv", convolution),
    Lowering::single("QLinearMatMul", |cx| binary(cx, &|a, b| product(cx, a, b))),
    Lowering::single("com.microsoft.DynamicQuantizeMatMul", ranged_product),
    Lowering::single("com.microsoft.MatMulIntegerToFloat", real_product),
    Lowering::single("com.microsoft.QGemm", gemm),
    Lowering::single("com.microsoft.QLinearAdd", |cx| {
        binary(cx, &|a, b| cx.add(a, b))
    }),
    Lowering::single("com.microsoft.QLinearAveragePool", |cx| {
        pool(cx, &|x| average(cx, x))
    }),
    Lowering::single("com.microsoft.QLinearConcat", concatenate),
    Lowering::single("com.microsoft.QLinearGlobalAveragePool", |cx| {
        pool(cx, &|x| cx.mean(x, &Vec::from_iter(2..cx.rank(x)), true))
    }),
    Lowering::single("com.microsoft.QLinearLeakyRelu", |cx| {
        unary(cx, &|x| leaky_relu(cx, x, cx.real("alpha", 0.01)?))
    }),
    Lowering::single("com.microsoft.QLinearMul", |cx| {
        binary(cx, &|a, b| cx.mul(a, b))
    }),
    Lowering::single("com.microsoft.QLinearSigmoid", |cx| {
        unary(cx, &|x| cx.logistic(x))
    }),
    Lowering::single("com.microsoft.QLinearSoftmax", softmax),
];

/// Integers less their zero point, which runs along `axis`, as float32.
fn centered(cx: &Context, integers: Value, zero: Option<Value>, axis: i64) -> Result<Value> {
    /// Weights that are known to lie on these levels are stored in a byte each.
    const BYTES: Levels = Levels {
        step: 1.0,
        density: 1.0,
        lowest: -127,
        highest: 127,
    };
    let scaling = Scaling {
        scale: cx.scalar(DType::F32, 1.0)?,
        zero,
        axis,
        block: 0,
    };
    let Some(weights) = dequantized_constant(cx, integers, scaling)? else {
        return cx.sub(
            cx.cast(integers, DType::F32)?,
            scaling.beside(cx, integers)?[1],
        );
    };
    let tensor = cx.graph().constant(weights).map(|weights| weights.tensor());
    let fits = |values: &[f32]| {
        values
            .iter()
            .all(|value| value.abs() <= BYTES.highest as f32)
    };
    if tensor.is_some_and(|tensor| tensor.values().is_ok_and(|values| fits(&values))) {
        return cx.op(Snap::new(0, &[BYTES], Snapping::HalfEven), [weights]);
    }
    cx.notice("weights with a zero point are stored as float32; --quantize dynamic makes them 8-bit again");
    Ok(weights)
}

/// The first two inputs less the next two, which run along these axes.
fn centered_pair(cx: &Context, axes: [i64; 2]) -> Result<[Value; 2]> {
    let at = |position: usize| {
        centered(
            cx,
            cx.operand(position)?,
            cx.given(position + 2)?,
            axes[position],
        )
    };
    Ok([at(0)?, at(1)?])
}

fn integer_product(cx: &Context) -> Result<Value> {
    let [left, right] = centered_pair(cx, [-2, -1])?;
    cx.cast(product(cx, left, right)?, DType::I32)
}

fn integer_convolution(cx: &Context) -> Result<Value> {
    let [x, weights] = centered_pair(cx, [1, 0])?;
    cx.cast(convolve(cx, x, weights, None)?, DType::I32)
}

/// The product of integers and weights, each with its scale and zero, and then a bias.
fn scaled_sums(
    cx: &Context,
    [(x, left), (weights, right)]: [(Value, Scaling); 2],
    bias: Option<Value>,
) -> Result<Value> {
    let sums = product(
        cx,
        centered(cx, x, left.zero, -2)?,
        centered(cx, weights, right.zero, -1)?,
    )?;
    cx.plus(cx.mul(sums, cx.mul(left.scale, right.scale)?)?, bias)
}

fn ranged_product(cx: &Context) -> Result<Value> {
    let weights = (cx.operand(1)?, Scaling::at(cx, 2, -1)?);
    scaled_sums(
        cx,
        [quantize_by_range(cx, cx.operand(0)?)?, weights],
        cx.given(4)?,
    )
}

fn real_product(cx: &Context) -> Result<Value> {
    let factor = |position: usize| {
        let scaling = Scaling {
            zero: cx.given(position + 4)?,
            ..Scaling::at(cx, position + 2, -1)?
        };
        Ok::<_, litesmith_ir::Fault>((cx.operand(position)?, scaling))
    };
    scaled_sums(cx, [factor(0)?, factor(1)?], cx.given(6)?)
}

/// The floats of an input that is followed by its scale and zero, which run along `axis`.
fn real(cx: &Context, position: usize, axis: i64) -> Result<Value> {
    Scaling::at(cx, position + 1, axis)?.dequantize(cx, cx.operand(position)?)
}

/// Quantizes a result by the scale at `position`, and the zero after it.
fn requantized(cx: &Context, result: Value, position: usize, axis: i64) -> Result<Value> {
    let scaling = Scaling::at(cx, position, axis)?;
    scaling.quantize(cx, result, cx.dtype(scaling.zero.unwrap_or(cx.operand(0)?)))
}

fn unary(cx: &Context, work: &dyn Fn(Value) -> Result<Value>) -> Result<Value> {
    requantized(cx, work(real(cx, 0, 1)?)?, 3, 1)
}

fn binary(cx: &Context, work: &dyn Fn(Value, Value) -> Result<Value>) -> Result<Value> {
    requantized(cx, work(real(cx, 0, -2)?, real(cx, 3, -1)?)?, 6, -2)
}

fn pool(cx: &Context, work: &dyn Fn(Value) -> Result<Value>) -> Result<Value> {
    unary(cx, &|x| {
        let channels = if cx.flag("channels_last", false)? {
            cx.rank(x).saturating_sub(1)
        } else {
            1
        };
        compose::move_axis(
            cx,
            work(compose::move_axis(cx, x, channels, 1)?)?,
            1,
            channels,
        )
    })
}

fn softmax(cx: &Context) -> Result<Value> {
    let work = |rows| cx.op(ops::Softmax { beta: 1.0 }, [rows]);
    unary(cx, &|x| rows_as_of(cx, x, cx.attribute("opset")?, &work))
}

/// The result's scale and zero come first.
fn concatenate(cx: &Context) -> Result<Value> {
    let positions = (2..cx.items().len()).step_by(3);
    let parts = Result::<Vec<_>>::from_iter(positions.map(|position| real(cx, position, 1)))?;
    let axis = resolve_axis(cx.attribute::<i64>("axis")?, cx.rank(cx.operand(2)?))?;
    requantized(cx, cx.concatenate(&parts, axis)?, 0, 1)
}

/// The floats of an int32 bias, whose scale is the product of the first two inputs'.
fn bias(cx: &Context, position: usize) -> Result<Option<Value>> {
    let scale = cx.mul(cx.operand(1)?, cx.operand(4)?)?;
    cx.given(position)?
        .map(|bias| cx.mul(cx.cast(bias, DType::F32)?, scale))
        .transpose()
}

fn convolution(cx: &Context) -> Result<Value> {
    let sums = convolve(cx, real(cx, 0, 1)?, real(cx, 3, 0)?, bias(cx, 8)?)?;
    requantized(cx, sums, 6, 1)
}

/// Without a scale of its own, the result is float.
fn gemm(cx: &Context) -> Result<Value> {
    let units = i64::from(!cx.flag("transB", false)?);
    let product = scaled_product(cx, [real(cx, 0, 1)?, real(cx, 3, units)?])?;
    let addend = bias(cx, 6)?.map(|bias| cx.mul(bias, cx.real("alpha", 1.0)?));
    let sums = cx.plus(product, addend.transpose()?)?;
    cx.given(7)?
        .map_or(Ok(sums), |_| requantized(cx, sums, 7, 1))
}
