//! Activation functions.

use litesmith_compose::Extreme;
use litesmith_compose::activations::{celu, elu, leaky_relu, softplus, softsign};
use litesmith_ir::Builder;
use litesmith_lower::{direct, unary};

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Affine", |cx| {
        cx.add(
            cx.mul(cx.operand(0)?, cx.real("alpha", 1.0)?)?,
            cx.real("beta", 0.0)?,
        )
    }),
    Lowering::single("Celu", |cx| {
        celu(cx, cx.operand(0)?, cx.real("alpha", 1.0)?)
    }),
    Lowering::multiple("Dropout", dropout).ignoring(&["is_test", "ratio", "seed"]),
    Lowering::single("Elu", |cx| elu(cx, cx.operand(0)?, cx.real("alpha", 1.0)?)),
    Lowering::single("GeGLU", |cx| {
        cx.mul(gelu(cx, cx.operand(0)?)?, cx.operand(1)?)
    }),
    Lowering::single("Gelu", |cx| gelu(cx, cx.operand(0)?)),
    Lowering::single("HardSigmoid", |cx| {
        hard_sigmoid(
            cx,
            cx.operand(0)?,
            cx.real("alpha", 0.2)?,
            cx.real("beta", 0.5)?,
        )
    }),
    Lowering::single("HardSwish", |cx| direct(cx, ops::HardSwish)),
    Lowering::single("Hardmax", |cx| by_rows(cx, &|rows| hardmax(cx, rows))),
    Lowering::single("LeakyRelu", |cx| {
        leaky_relu(cx, cx.operand(0)?, cx.real("alpha", 0.01)?)
    }),
    Lowering::single("LogSoftmax", |cx| {
        by_rows(cx, &|rows| cx.op(ops::LogSoftmax, [rows]))
    }),
    Lowering::single("Mish", |cx| {
        unary(cx, |b, x| b.mul(x, b.tanh(softplus(b, x)?)?))
    }),
    Lowering::single("PRelu", prelu),
    Lowering::single("Relu", relu),
    Lowering::single("Selu", selu),
    Lowering::single("Shrink", shrink),
    Lowering::single("Sigmoid", |cx| direct(cx, ops::Logistic)),
    Lowering::single("Softmax", |cx| {
        by_rows(cx, &|rows| cx.op(ops::Softmax { beta: 1.0 }, [rows]))
    }),
    Lowering::single("Softplus", |cx| unary(cx, softplus)),
    Lowering::single("Softsign", |cx| unary(cx, softsign)),
    Lowering::single("SwiGLU", |cx| cx.mul(swish(cx, 1.0)?, cx.operand(1)?)),
    Lowering::single("Swish", |cx| swish(cx, 1.0)),
    Lowering::single("Tanh", |cx| direct(cx, ops::Tanh)),
    Lowering::single("ThresholdedRelu", |cx| {
        thresholded(cx, cx.operand(0)?, cx.real("alpha", 1.0)?)
    }),
    Lowering::single("com.microsoft.BiasGelu", |cx| biased_gelu(cx, false)),
    Lowering::single("com.microsoft.FastGelu", |cx| biased_gelu(cx, true)),
    Lowering::single("com.microsoft.Gelu", |cx| biased_gelu(cx, false)),
    Lowering::single("com.microsoft.QuickGelu", |cx| swish(cx, 1.702)),
];

/// An activation that an attribute names, with the parameters that it takes from the two lists.
pub(super) type Named = Box<dyn Fn(&Context, Value) -> Result<Value>>;

/// The activation called `name`. `alpha` and `beta` give each parameter that it has, if stated.
pub(super) fn named(
    name: &str,
    alpha: &mut dyn FnMut() -> Option<f32>,
    beta: &mut dyn FnMut() -> Option<f32>,
) -> Result<Named> {
    let mut alpha = |default: f32| f64::from(alpha().unwrap_or(default));
    let mut beta = |default: f32| f64::from(beta().unwrap_or(default));
    let with = |function: fn(&Builder, Value, f64) -> Result<Value>, alpha| -> Named {
        Box::new(move |cx, x| function(cx, x, alpha))
    };
    Ok(match &*name.to_lowercase() {
        "relu" => Box::new(|cx, x| cx.relu(x)),
        "tanh" => Box::new(|cx, x| cx.tanh(x)),
        "sigmoid" => Box::new(|cx, x| cx.logistic(x)),
        "softsign" => Box::new(|cx, x| softsign(cx, x)),
        "softplus" => Box::new(|cx, x| softplus(cx, x)),
        "leakyrelu" => with(leaky_relu, alpha(0.01)),
        "thresholdedrelu" => with(thresholded, alpha(1.0)),
        "elu" => with(elu, alpha(1.0)),
        "affine" => {
            let (alpha, beta) = (alpha(1.0), beta(0.0));
            Box::new(move |cx, x| cx.add(cx.mul(x, alpha)?, beta))
        }
        "scaledtanh" => {
            let (alpha, beta) = (alpha(1.0), beta(1.0));
            Box::new(move |cx, x| cx.mul(cx.tanh(cx.mul(x, beta)?)?, alpha))
        }
        "hardsigmoid" => {
            let (alpha, beta) = (alpha(0.2), beta(0.5));
            Box::new(move |cx, x| hard_sigmoid(cx, x, alpha, beta))
        }
        "clip" => {
            let (low, high) = (alpha(f32::MIN), beta(f32::MAX));
            Box::new(move |cx, x| cx.clamp(x, low, high))
        }
        _ => return Err(fault!("the activation {name:?} is not supported")),
    })
}

fn relu(cx: &Context) -> Result<Value> {
    let [x] = cx.operands()?;
    match cx.dtype(x).is_float() {
        true => cx.relu(x),
        false => cx.maximum(x, 0.0),
    }
}

fn thresholded(b: &Builder, x: Value, threshold: f64) -> Result<Value> {
    b.select(b.greater(x, threshold)?, x, 0.0)
}

fn selu(cx: &Context) -> Result<Value> {
    let (alpha, gamma) = match cx.version() {
        ..6 => (1.6732, 1.0507),
        _ => (1.673_263_2, 1.050_701),
    };
    cx.mul(
        elu(cx, cx.operand(0)?, cx.real("alpha", alpha)?)?,
        cx.real("gamma", gamma)?,
    )
}

/// As a ReLU6 and a scale, because that fuses into the layer before it, and XNNPACK takes it.
fn hard_sigmoid(cx: &Context, x: Value, alpha: f64, beta: f64) -> Result<Value> {
    let line = cx.add(cx.mul(x, alpha * 6.0)?, beta * 6.0)?;
    cx.mul(cx.op(ops::Relu6, [line])?, 1.0 / 6.0)
}

fn gelu(cx: &Context, x: Value) -> Result<Value> {
    let approximate = cx.choice("approximate", &[("none", false), ("tanh", true)])?;
    cx.op(ops::Gelu { approximate }, [x])
}

fn biased_gelu(cx: &Context, approximate: bool) -> Result<Value> {
    let [_, bias] = cx.up_to()?;
    cx.op(ops::Gelu { approximate }, [cx.plus(cx.operand(0)?, bias)?])
}

fn swish(cx: &Context, default: f32) -> Result<Value> {
    let x = cx.operand(0)?;
    cx.mul(x, cx.logistic(cx.mul(x, cx.real("alpha", default)?)?)?)
}

fn prelu(cx: &Context) -> Result<Value> {
    let [x, mut slopes] = cx.operands()?;
    // Before broadcasting was defined, a vector ran along the channels.
    if cx.version() < 7 && cx.rank(slopes) == 1 {
        slopes = cx.append_axes(slopes, cx.rank(x).saturating_sub(2))?;
    }
    let uniform = cx.graph().uniform(slopes);
    match uniform {
        _ if !cx.dtype(x).is_float() => cx.select(cx.less(x, 0.0)?, cx.mul(x, slopes)?, x),
        Some(alpha) => leaky_relu(cx, x, alpha),
        None => cx.op(ops::Prelu, [x, slopes]),
    }
}

fn shrink(cx: &Context) -> Result<Value> {
    let [input] = cx.operands()?;
    let (bias, limit) = (cx.real("bias", 0.0)?, cx.real("lambd", 0.5)?);
    let x = cx.cast(
        input,
        if cx.dtype(input).is_float() {
            cx.dtype(input)
        } else {
            DType::F32
        },
    )?;
    let above = cx.select(cx.greater(x, limit)?, cx.sub(x, bias)?, 0.0)?;
    cx.cast(
        cx.select(cx.less(x, -limit)?, cx.add(x, bias)?, above)?,
        cx.dtype(input),
    )
}

fn dropout(cx: &Context) -> Result<Vec<Value>> {
    let (x, [_, ratio, training]) = (cx.operand(0)?, cx.up_to()?);
    let is_zero = |value| cx.graph().uniform(value) == Some(0.0);
    ensure!(
        training.is_none_or(is_zero) || ratio.is_some_and(is_zero),
        "it may be in training mode; export the model for inference"
    );
    if !cx.is_wanted(1) {
        return Ok(vec![x]);
    }
    let dtype = if cx.version() < 10 {
        cx.dtype(x)
    } else {
        DType::Bool
    };
    Ok(vec![x, cx.cast(cx.full_like(x, 1.0)?, dtype)?])
}

/// Applies a function of the last axis to the node's. Before opset 13, that took in all later ones.
fn by_rows(cx: &Context, work: &dyn Fn(Value) -> Result<Value>) -> Result<Value> {
    let [x] = cx.operands()?;
    rows_as_of(cx, x, cx.version().into(), work)
}

/// The same on any value, as an opset defines it.
pub(super) fn rows_as_of(
    cx: &Context,
    x: Value,
    opset: i64,
    work: &dyn Fn(Value) -> Result<Value>,
) -> Result<Value> {
    let shape = cx.shape(x);
    if opset >= 13 {
        return compose::as_last_axis(cx, x, cx.axis("axis", -1, shape.len())?, work);
    }
    let (leading, row) = shape.split_at(cx.axis("axis", 1, shape.len())?);
    let rows = cx.reshape(x, &[leading, &[row.iter().product()]].concat())?;
    cx.reshape(work(rows)?, &shape)
}

fn hardmax(cx: &Context, rows: Value) -> Result<Value> {
    let last = cx.rank(rows) - 1;
    let best = Extreme::Largest.position(cx, rows, last)?;
    let places = cx.iota(&cx.dim(rows, last)?, &[rows])?;
    cx.cast(cx.equal(cx.append_axes(best, 1)?, places)?, cx.dtype(rows))
}
