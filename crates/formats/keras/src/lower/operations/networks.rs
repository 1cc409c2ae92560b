//! Activations, convolutions, pools, norms and attention, as operations.

use litesmith_compose::activations::{celu, elu, leaky_relu};
use litesmith_compose::{Border, Pooling, Sliding, convolution, depthwise_filter, pool};

use super::elementwise::real_operand;
use super::reductions::length;
use crate::lower::activations::{self, Hiding, along_last, masked_softmax, named};
use crate::lower::attention::{attend, distances};
use crate::lower::convolution::{by_channel, enlarge, in_place, sliding_of, spatial_rank};
use crate::lower::normalization::{by_statistics, layer, root_mean_square, unit_length};
use crate::lower::pooling;
use crate::lower::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Relu", |cx| plain(cx, "relu")),
    Lowering::single("ReLU", activations::rectify),
    Lowering::single("Relu6", |cx| plain(cx, "relu6")),
    Lowering::single("Sigmoid", |cx| plain(cx, "sigmoid")),
    Lowering::single("HardSigmoid", |cx| plain(cx, "hard_sigmoid")),
    Lowering::single("LogSigmoid", |cx| plain(cx, "log_sigmoid")),
    Lowering::single("SparseSigmoid", |cx| plain(cx, "sparse_sigmoid")),
    Lowering::single("Softplus", |cx| plain(cx, "softplus")),
    Lowering::single("Softsign", |cx| plain(cx, "softsign")),
    Lowering::single("SparsePlus", |cx| plain(cx, "sparse_plus")),
    Lowering::single("Selu", |cx| plain(cx, "selu")),
    Lowering::single("Mish", |cx| plain(cx, "mish")),
    Lowering::single("HardSilu", |cx| plain(cx, "hard_silu")),
    Lowering::single("HardTanh", |cx| plain(cx, "hard_tanh")),
    Lowering::single("TanhShrink", |cx| plain(cx, "tanh_shrink")),
    Lowering::single("Silu", |cx| {
        tuned(cx, "beta", 1.0, |b, x, beta| {
            b.mul(x, b.logistic(b.mul(x, beta)?)?)
        })
    }),
    Lowering::single("LeakyRelu", |cx| {
        tuned(cx, "negative_slope", number(cx, "alpha", 0.2)?, leaky_relu)
    }),
    Lowering::single("Elu", |cx| tuned(cx, "alpha", 1.0, elu)),
    Lowering::single("Celu", |cx| tuned(cx, "alpha", 1.0, celu)),
    Lowering::single("SoftShrink", |cx| {
        tuned(cx, "threshold", 0.5, activations::soft_shrink)
    }),
    Lowering::single("HardShrink", |cx| {
        tuned(cx, "threshold", 0.5, activations::hard_shrink)
    }),
    Lowering::single("Squareplus", |cx| {
        tuned(cx, "b", 4.0, activations::squareplus)
    }),
    Lowering::single("Threshold", |cx| {
        activations::threshold(
            cx,
            real_operand(cx)?,
            number(cx, "threshold", 0.0)?,
            number(cx, "default_value", 0.0)?,
        )
    }),
    Lowering::single("Gelu", |cx| {
        let approximate = flag(cx, "approximate", !is_keras_2(cx))?;
        cx.op(ops::Gelu { approximate }, [real_operand(cx)?])
    }),
    Lowering::single("Glu", |cx| along(cx, activations::glu)),
    Lowering::single("Sparsemax", |cx| along(cx, activations::sparsemax)),
    Lowering::single("Softmax", |cx| {
        shares(cx, ops::Softmax { beta: 1.0 }.into())
    }),
    Lowering::single("LogSoftmax", |cx| shares(cx, ops::LogSoftmax.into())),
    Lowering::single("MaxPool", pooling::maximum),
    Lowering::single("AveragePool", pooling::average),
    Lowering::single("AdaptiveMaxPool", pooling::adaptive_maximum),
    Lowering::single("AdaptiveAveragePool", pooling::adaptive_average),
    Lowering::single("nn.max_pool", |cx| tensorflow_pool(cx, Pooling::Maximum)),
    Lowering::single("nn.avg_pool", |cx| tensorflow_pool(cx, Pooling::Average)),
    Lowering::single("Conv", |cx| {
        let kernel = floats(cx, 1, "kernel")?;
        convolution(cx, real_operand(cx)?, kernel, &sliding_of(cx, kernel)?)
    }),
    Lowering::single("DepthwiseConv", |cx| {
        by_channel(cx, real_operand(cx)?, floats(cx, 1, "kernel")?)
    }),
    Lowering::single("SeparableConv", |cx| {
        let spread = by_channel(cx, real_operand(cx)?, floats(cx, 1, "depthwise_kernel")?)?;
        in_place(cx, spread, floats(cx, 2, "pointwise_kernel")?)
    }),
    Lowering::single("ConvTranspose", |cx| {
        enlarge(cx, real_operand(cx)?, floats(cx, 1, "kernel")?)
    }),
    Lowering::single("nn.convolution", |cx| {
        tensorflow_convolution(cx, floats(cx, 1, "filters")?)
    })
    .ignoring(&["use_cudnn_on_gpu"]),
    Lowering::single("nn.depthwise_conv2d", |cx| {
        tensorflow_convolution(cx, depthwise_filter(cx, floats(cx, 1, "filters")?)?)
    }),
    Lowering::single("nn.bias_add", |cx| {
        let x = real_operand(cx)?;
        cx.add(
            x,
            litesmith_compose::along_axis(
                cx,
                floats(cx, 1, "bias")?,
                x,
                channels(cx)?.axis(cx.rank(x)),
            )?,
        )
    }),
    Lowering::single("nn.local_response_normalization", local_response),
    Lowering::single("BatchNorm", |cx| {
        let statistics = [floats(cx, 1, "mean")?, floats(cx, 2, "variance")?];
        let weights = [
            optional_floats(cx, 4, "scale")?,
            optional_floats(cx, 3, "offset")?,
        ];
        by_statistics(cx, real_operand(cx)?, statistics, weights)
    }),
    Lowering::single("LayerNorm", |cx| {
        layer(
            cx,
            [
                optional_floats(cx, 1, "gamma")?,
                optional_floats(cx, 2, "beta")?,
            ],
            EPSILON,
        )
    }),
    Lowering::single("RMSNorm", |cx| {
        root_mean_square(cx, optional_floats(cx, 1, "scale")?, EPSILON)
    }),
    Lowering::single("Normalize", normalize),
    Lowering::single("math.l2_normalize", |cx| {
        let x = real_operand(cx)?;
        unit_length(
            cx,
            x,
            &all_axes(cx, "axis", cx.rank(x))?,
            number(cx, "epsilon", 1e-12)?,
        )
    }),
    Lowering::single("DotProductAttention", attention).ignoring(&["flash_attention"]),
];

fn optional_floats(cx: &Context, position: usize, name: &str) -> Result<Option<Value>> {
    optional_argument(cx, position, name)?
        .map(|value| tensor_as(cx, &value, DType::F32))
        .transpose()
}

pub(super) fn floats(cx: &Context, position: usize, name: &str) -> Result<Value> {
    tensor_as(cx, &argument(cx, position, name)?, DType::F32)
}

fn plain(cx: &Context, name: &str) -> Result<Value> {
    named(cx, name, real_operand(cx)?)
}

/// An activation with one parameter.
fn tuned(
    cx: &Context,
    name: &str,
    default: f64,
    function: fn(&Builder, Value, f64) -> Result<Value>,
) -> Result<Value> {
    function(cx, real_operand(cx)?, number(cx, name, default)?)
}

fn along(cx: &Context, function: fn(&Builder, Value, usize) -> Result<Value>) -> Result<Value> {
    let x = real_operand(cx)?;
    function(cx, x, axis(cx, "axis", -1, cx.rank(x))?)
}

/// `axis=None` is the last axis in TensorFlow, and all of them in Keras 3.
fn shares(cx: &Context, op: litesmith_ir::Op) -> Result<Value> {
    let x = real_operand(cx)?;
    let axes = match is_keras_2(cx) {
        true => vec![axis(cx, "axis", -1, cx.rank(x))?],
        false => last_axes(cx, cx.rank(x))?,
    };
    along_last(cx, x, &axes, &|x| cx.op(op.clone(), [x]))
}

/// A number for each of `count` spatial axes. TensorFlow also takes one for every axis.
fn spatial_sizes(cx: &Context, name: &str, count: usize) -> Result<Vec<usize>> {
    match list::<usize>(cx, name)? {
        Some(all) if all.len() == count + 2 => {
            let axes = spatial_axes(channels(cx)?, all.len());
            let are_others_one = (0..all.len()).all(|axis| axes.contains(&axis) || all[axis] == 1);
            ensure!(
                are_others_one,
                "{name} along the batch or the channels is not supported"
            );
            Ok(axes.into_iter().map(|axis| all[axis]).collect())
        }
        _ => sizes(cx, name, count),
    }
}

fn tensorflow_sliding(cx: &Context, count: usize) -> Result<Sliding> {
    Ok(Sliding {
        strides: spatial_sizes(cx, "strides", count)?,
        dilations: spatial_sizes(cx, "dilations", count)?,
        border: choice(
            cx,
            "padding",
            &[("valid", Border::Valid), ("same", Border::Same)],
        )?,
        channels: channels(cx)?,
    })
}

fn tensorflow_pool(cx: &Context, pooling: Pooling) -> Result<Value> {
    let x = real_operand(cx)?;
    let count = cx.rank(x).saturating_sub(2);
    pool(
        cx,
        x,
        pooling,
        &spatial_sizes(cx, "ksize", count)?,
        &tensorflow_sliding(cx, count)?,
    )
}

fn tensorflow_convolution(cx: &Context, kernel: Value) -> Result<Value> {
    convolution(
        cx,
        real_operand(cx)?,
        kernel,
        &tensorflow_sliding(cx, spatial_rank(cx, kernel)?)?,
    )
}

fn local_response(cx: &Context) -> Result<Value> {
    let op = ops::LocalResponseNormalization {
        radius: integer(cx, "depth_radius", 5)? as i32,
        bias: number(cx, "bias", 1.0)? as f32,
        alpha: number(cx, "alpha", 1.0)? as f32,
        beta: number(cx, "beta", 0.5)? as f32,
    };
    cx.op(op, [real_operand(cx)?])
}

fn normalize(cx: &Context) -> Result<Value> {
    let (x, least) = (real_operand(cx)?, number(cx, "epsilon", EPSILON)?);
    let axes = last_axes(cx, cx.rank(x))?;
    match number(cx, "order", 2.0)? {
        2.0 => unit_length(cx, x, &axes, least * least),
        order => {
            ensure!(
                axes.len() == 1,
                "a norm of order {order} over several axes is not supported"
            );
            cx.div(x, cx.maximum(length(cx, x, order, &axes, true)?, least)?)
        }
    }
}

fn attention(cx: &Context) -> Result<Value> {
    let [query, key, value] = [
        floats(cx, 0, "query")?,
        floats(cx, 1, "key")?,
        floats(cx, 2, "value")?,
    ];
    ensure!(
        optional_number(cx, "attn_logits_soft_cap")?.is_none(),
        "attn_logits_soft_cap is not supported"
    );
    let [_, _, _, depth] = cx.dims(key)?;
    let scale = optional_floats(cx, 5, "scale")?;
    let scale = scale.map_or_else(|| cx.rsqrt(cx.dim_as(DType::F32, &depth, &[key])?), Ok)?;
    let mut mask = optional_argument(cx, 4, "mask")?
        .map(|mask| truth(cx, tensor(cx, &mask)?))
        .transpose()?;
    if flag(cx, "is_causal", false)? {
        let causal = cx.greater_equal(distances(cx, query, key)?, 0.0)?;
        mask = Some(mask.map_or(Ok(causal), |mask| cx.and(mask, causal))?);
    }
    let [attended, _] = attend(cx, [cx.mul(query, scale)?, key, value], &[1], &|scores| {
        let scores =
            optional_floats(cx, 3, "bias")?.map_or(Ok(scores), |bias| cx.add(scores, bias))?;
        masked_softmax(cx, scores, &[3], mask, Hiding::Replaced)
    })?;
    Ok(attended)
}
