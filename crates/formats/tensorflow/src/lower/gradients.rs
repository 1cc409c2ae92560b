//! The operators that automatic differentiation adds, for models that compute their own gradients.

use litesmith_compose::activations::{SELU_DEPTH, SELU_SCALE};
use litesmith_compose::segments::{Combination, Segments};
use litesmith_compose::windows;

use super::convolution::{channels, sliding};
use super::indexing::masks;
use super::patches::{places, pool_window};
use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("SigmoidGrad", |cx| {
        by_result(cx, |b, y| b.mul(y, b.sub(1.0, y)?))
    }),
    Lowering::single("TanhGrad", |cx| {
        by_result(cx, |b, y| b.sub(1.0, b.square(y)?))
    }),
    Lowering::single("SqrtGrad", |cx| by_result(cx, |b, y| b.div(0.5, y))),
    Lowering::single("RsqrtGrad", |cx| {
        by_result(cx, |b, y| b.mul(b.square(y)?, b.mul(y, -0.5)?))
    }),
    Lowering::single("ReciprocalGrad", |cx| {
        by_result(cx, |b, y| b.neg(b.square(y)?))
    }),
    Lowering::single("InvGrad", |cx| by_result(cx, |b, y| b.neg(b.square(y)?))),
    Lowering::single("ReluGrad", |cx| {
        binary(cx, |b, dy, x| b.select(b.greater(x, 0.0)?, dy, 0.0))
    }),
    Lowering::single("Relu6Grad", |cx| {
        binary(cx, |b, dy, x| {
            b.select(b.and(b.greater(x, 0.0)?, b.less(x, 6.0)?)?, dy, 0.0)
        })
    }),
    Lowering::single("LeakyReluGrad", leaky_relu),
    Lowering::single("EluGrad", |cx| exponential_unit(cx, 1.0, 1.0)),
    Lowering::single("SeluGrad", |cx| {
        exponential_unit(cx, SELU_SCALE, SELU_DEPTH)
    }),
    Lowering::single("SoftplusGrad", |cx| {
        binary(cx, |b, dy, x| b.mul(dy, b.logistic(x)?))
    }),
    Lowering::single("SoftsignGrad", |cx| {
        binary(cx, |b, dy, x| b.div(dy, b.square(b.add(b.abs(x)?, 1.0)?)?))
    }),
    Lowering::single("BiasAddGrad", bias),
    Lowering::multiple("BroadcastGradientArgs", broadcast_axes),
    Lowering::multiple("ConcatOffset", concatenation_offsets).ignoring(&["shape_type"]),
    Lowering::single("StridedSliceGrad", strided_slice).ignoring(&["Index"]),
    Lowering::single("Conv2DBackpropFilter", filter).ignoring(&["use_cudnn_on_gpu"]),
    Lowering::single("MaxPoolGrad", max_pool),
    Lowering::single("AvgPoolGrad", average_pool),
];

/// The gradient of a function whose `derivative` follows from its result.
fn by_result(cx: &Context, derivative: Unary) -> Result<Value> {
    let [result, gradient] = cx.operands()?;
    cx.mul(
        gradient,
        litesmith_compose::conjugate(cx, derivative(cx, result)?)?,
    )
}

fn leaky_relu(cx: &Context) -> Result<Value> {
    let ([gradient, x], alpha) = (cx.operands()?, cx.attribute_or("alpha", 0.2_f32)?);
    cx.select(
        cx.greater(x, 0.0)?,
        gradient,
        cx.mul(gradient, f64::from(alpha))?,
    )
}

fn exponential_unit(cx: &Context, scale: f64, depth: f64) -> Result<Value> {
    let [gradient, y] = cx.operands()?;
    cx.mul(
        gradient,
        cx.select(cx.less(y, 0.0)?, cx.add(y, depth)?, scale)?,
    )
}

fn bias(cx: &Context) -> Result<Value> {
    let [gradient] = cx.operands()?;
    let mut others = channels(cx)?.last_order(cx.rank(gradient));
    others.pop();
    cx.sum(gradient, &others, false)
}

/// For each of two shapes, the axes along which to sum a gradient of their broadcast.
fn broadcast_axes(cx: &Context) -> Result<Vec<Value>> {
    let [one, other] = cx.operands()?;
    let (shapes, unit) = ([cx.sizes_in(one)?, cx.sizes_in(other)?], Dim::new(1));
    let rank = shapes[0].len().max(shapes[1].len());
    let padded = shapes.map(|shape| [vec![unit.clone(); rank - shape.len()], shape].concat());
    let axes = |own: &[Dim], other: &[Dim]| {
        let is_decided = |axis: usize| {
            own[axis] == unit
                || own[axis].differs_from(&unit)
                || own[axis] == other[axis]
                || other[axis] == unit
        };
        let axes = if (0..rank).all(is_decided) {
            let is_summed = |&axis: &usize| own[axis] == unit && own != other;
            cx.axes(&(0..rank).filter(is_summed).collect::<Vec<_>>())
        } else {
            cx.flatten(cx.op(ops::Where, [cx.equal(cx.dims_value(own, &[])?, 1.0)?])?)?
        };
        cx.cast(axes, cx.dtype(one))
    };
    Ok(vec![
        axes(&padded[0], &padded[1])?,
        axes(&padded[1], &padded[0])?,
    ])
}

fn concatenation_offsets(cx: &Context) -> Result<Vec<Value>> {
    let (first, operands) = (cx.operand(1)?, cx.all_operands()?);
    let rank = cx.sizes_in(first)?.len();
    let mut along = vec![0.0; rank];
    along[litesmith_ir::resolve_axis(cx.constant_int(operands[0], "the axis")?, rank)?] = 1.0;
    let along = cx.vector(cx.dtype(first), &along)?;
    let mut offset = cx.full_like(first, 0.0)?;
    let advance = |&shape: &Value| {
        let next = cx.add(offset, cx.mul(shape, along)?)?;
        Ok(std::mem::replace(&mut offset, next))
    };
    operands[1..].iter().map(advance).collect()
}

/// Adds each element of `gradient` to zeros of `dims`, at the row-major place beside it.
fn routed(cx: &Context, gradient: Value, places: Value, dims: &[Dim]) -> Result<Value> {
    let count = cx.dim_value(&dims.iter().product(), &[])?;
    let sums = Segments::new(cx, places, count)?.combine(cx, gradient, Combination::Sum)?;
    cx.reshape(sums, dims)
}

fn strided_slice(cx: &Context) -> Result<Value> {
    let [shape, begin, end, strides, gradient] = cx.operands()?;
    let dims = cx.sizes_in(shape)?;
    let sliced = cx.op(masks(cx)?, [places(cx, &dims)?, begin, end, strides])?;
    routed(cx, gradient, sliced, &dims)
}

fn filter(cx: &Context) -> Result<Value> {
    let [input, shape, gradient] = cx.operands()?;
    let (dims, sliding) = (
        cx.sizes::<4>(shape)?,
        sliding(cx, &cx.attribute::<Vec<usize>>("strides")?)?,
    );
    let last = |image| cx.transpose(image, &sliding.channels.last_order(4));
    ensure!(
        !cx.dim(last(input)?, 3)?.differs_from(&dims[2]),
        "groups are not supported"
    );
    let windows = cx.merge_leading(windows(cx, last(input)?, &dims[..2], &sliding, 0.0)?, 3)?;
    let rows = cx.reshape(windows, &[cx.dim(windows, 0)?, dims[..3].iter().product()])?;
    let product = ops::BatchMatMul {
        adj_x: true,
        ..Default::default()
    };
    cx.reshape(
        cx.op(product, [rows, cx.merge_leading(last(gradient)?, 3)?])?,
        &dims,
    )
}

fn max_pool(cx: &Context) -> Result<Value> {
    let ([input, _, gradient], (window, sliding)) = (cx.operands()?, pool_window(cx)?);
    let gradient = cx.transpose(gradient, &sliding.channels.last_order(4))?;
    sliding.channels.as_last(cx, input, &|input| {
        let dims = cx.shape(input);
        let [_, places] = super::patches::largest(cx, input, &window, &sliding)?;
        routed(cx, gradient, places, &dims)
    })
}

fn average_pool(cx: &Context) -> Result<Value> {
    let ([shape, gradient], (window, sliding)) = (cx.operands()?, pool_window(cx)?);
    let dims = cx.sizes::<4>(shape)?;
    let dims: Vec<_> = sliding
        .channels
        .last_order(4)
        .into_iter()
        .map(|axis| dims[axis].clone())
        .collect();
    sliding.channels.as_last(cx, gradient, &|gradient| {
        let places = windows(cx, places(cx, &dims)?, &window, &sliding, -1.0)?;
        let inside = cx.cast(cx.greater_equal(places, 0.0)?, cx.dtype(gradient))?;
        let shares = cx.div(inside, cx.sum(inside, &[3], true)?)?;
        routed(
            cx,
            cx.mul(cx.expand_dims(gradient, &[3])?, shares)?,
            places,
            &dims,
        )
    })
}
