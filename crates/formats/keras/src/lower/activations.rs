//! Activations: by name in a layer's settings, and as layers.

use litesmith_compose::activations::{celu, elu, leaky_relu, selu, softplus, softsign};
use litesmith_lower::source::FromAttribute;

use super::part::Part;
use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Activation", |cx| activate(cx, input(cx)?)).keeping_mask(),
    Lowering::single("ReLU", rectify).keeping_mask(),
    Lowering::single("LeakyReLU", |cx| {
        let slope = number(cx, "negative_slope", number(cx, "alpha", 0.3)?)?;
        leaky_relu(cx, real_input(cx)?, slope)
    })
    .keeping_mask(),
    Lowering::single("ELU", |cx| {
        elu(cx, real_input(cx)?, number(cx, "alpha", 1.0)?)
    })
    .keeping_mask(),
    Lowering::single("ThresholdedReLU", |cx| {
        threshold(cx, real_input(cx)?, number(cx, "theta", 1.0)?, 0.0)
    })
    .keeping_mask(),
    // The slopes' shape shows which axes share them.
    Lowering::single("PReLU", |cx| {
        cx.op(ops::Prelu, [real_input(cx)?, weight(cx, "alpha")?])
    })
    .keeping_mask()
    .ignoring(&["shared_axes"]),
    Lowering::general("Softmax", softmax_layer),
];

/// Applies what the setting `activation` names or holds.
pub(super) fn activate(cx: &Context, x: Value) -> Result<Value> {
    activate_by(cx, "activation", "linear", x)
}

pub(super) fn activate_by(cx: &Context, key: &str, default: &str, x: Value) -> Result<Value> {
    let activation = cx.attribute_or(key, text(default))?;
    if let Some(name) = Option::<String>::from_attribute(&activation) {
        return named(cx, name.as_deref().unwrap_or("linear"), x);
    }
    Part::of(cx, key)?.apply(cx, x)
}

/// The function of this name, with its default parameters.
pub(super) fn named(cx: &Context, name: &str, x: Value) -> Result<Value> {
    if name == "linear" {
        return Ok(x);
    }
    let x = real(cx, x)?;
    let last = || resolve_axis(-1, cx.rank(x));
    match name {
        "relu" => cx.relu(x),
        "relu6" => cx.op(ops::Relu6, [x]),
        "leaky_relu" => leaky_relu(cx, x, 0.2),
        "elu" => elu(cx, x, 1.0),
        "celu" => celu(cx, x, 1.0),
        "selu" => selu(cx, x),
        "gelu" => cx.op(ops::Gelu { approximate: false }, [x]),
        "silu" | "swish" => cx.mul(x, cx.logistic(x)?),
        "hard_silu" | "hard_swish" => cx.op(ops::HardSwish, [x]),
        "mish" => cx.mul(x, cx.tanh(softplus(cx, x)?)?),
        "sigmoid" => cx.logistic(x),
        "hard_sigmoid" if is_keras_2(cx) => cx.clamp(cx.add(cx.mul(x, 0.2)?, 0.5)?, 0.0, 1.0),
        "hard_sigmoid" => cx.div(cx.op(ops::Relu6, [cx.add(x, 3.0)?])?, 6.0),
        "log_sigmoid" => cx.neg(softplus(cx, cx.neg(x)?)?),
        "sparse_sigmoid" => cx.clamp(cx.add(cx.mul(x, 0.5)?, 0.5)?, 0.0, 1.0),
        "tanh" => cx.tanh(x),
        "hard_tanh" => cx.clamp(x, -1.0, 1.0),
        "tanh_shrink" => cx.sub(x, cx.tanh(x)?),
        "soft_shrink" => soft_shrink(cx, x, 0.5),
        "hard_shrink" => hard_shrink(cx, x, 0.5),
        "softplus" => softplus(cx, x),
        "softsign" => softsign(cx, x),
        "squareplus" => squareplus(cx, x, 4.0),
        "sparse_plus" => {
            let bend = cx.mul(cx.square(cx.add(cx.clamp(x, -1.0, 1.0)?, 1.0)?)?, 0.25)?;
            cx.add(bend, cx.relu(cx.sub(x, 1.0)?)?)
        }
        "exponential" | "exp" => cx.exp(x),
        "softmax" | "softmax_v2" => softmax(cx, x, &[last()?]),
        "log_softmax" | "log_softmax_v2" => {
            along_last(cx, x, &[last()?], &|x| cx.op(ops::LogSoftmax, [x]))
        }
        "glu" => glu(cx, x, last()?),
        "sparsemax" => sparsemax(cx, x, last()?),
        _ => Err(fault!("the activation {name:?} is not one of Keras's own")),
    }
}

pub(super) fn rectify(cx: &Context) -> Result<Value> {
    let slope = number(cx, "negative_slope", number(cx, "alpha", 0.0)?)?;
    let (start, most) = (
        number(cx, "threshold", 0.0)?,
        optional_number(cx, "max_value")?,
    );
    let x = real_input(cx)?;
    let positive = match most {
        None if start == 0.0 => return leaky_relu(cx, x, slope),
        Some(6.0) if start == 0.0 => cx.op(ops::Relu6, [x])?,
        Some(most) if start == 0.0 => cx.clamp(x, 0.0, most)?,
        Some(most) => cx.clamp(threshold(cx, x, start, 0.0)?, 0.0, most)?,
        None => threshold(cx, x, start, 0.0)?,
    };
    match slope == 0.0 {
        true => Ok(positive),
        false => cx.sub(positive, cx.mul(cx.relu(cx.sub(start, x)?)?, slope)?),
    }
}

pub(super) fn threshold(b: &Builder, x: Value, least: f64, otherwise: f64) -> Result<Value> {
    b.select(b.greater(x, least)?, x, otherwise)
}

pub(super) fn soft_shrink(b: &Builder, x: Value, width: f64) -> Result<Value> {
    b.sub(x, b.clamp(x, -width, width)?)
}

pub(super) fn hard_shrink(b: &Builder, x: Value, width: f64) -> Result<Value> {
    b.select(b.greater(b.abs(x)?, width)?, x, 0.0)
}

pub(super) fn squareplus(b: &Builder, x: Value, bend: f64) -> Result<Value> {
    b.mul(b.add(x, b.sqrt(b.add(b.square(x)?, bend)?)?)?, 0.5)
}

pub(super) fn glu(b: &Builder, x: Value, axis: usize) -> Result<Value> {
    let halves = b.multi(ops::Split { count: 2 }, [b.int(axis as i64), x])?;
    b.mul(halves[0], b.logistic(halves[1])?)
}

/// The projection onto the simplex: what exceeds the level at which the excess sums to 1.
pub(super) fn sparsemax(b: &Builder, x: Value, axis: usize) -> Result<Value> {
    along_last(b, x, &[axis], &|x| {
        let last = b.rank(x) - 1;
        let size = b.dim(x, last)?;
        let sorted = b.multi(ops::TopK, [x, b.dim_value(&size, &[x])?])?[0];
        let sums = b.op(ops::Cumsum::default(), [sorted, b.int(last as i64)])?;
        let counts = b.add(real(b, b.iota(&size, &[x])?)?, 1.0)?;
        let level = b.reduce_max(b.div(b.sub(sums, 1.0)?, counts)?, &[last], true)?;
        b.relu(b.sub(x, level)?)
    })
}

pub(super) fn softmax(b: &Builder, x: Value, axes: &[usize]) -> Result<Value> {
    along_last(b, x, axes, &|x| b.op(ops::Softmax { beta: 1.0 }, [x]))
}

/// Applies a function that keeps the shape and works along the last axis to `axes` taken as one.
pub(super) fn along_last(
    b: &Builder,
    x: Value,
    axes: &[usize],
    function: &dyn Fn(Value) -> Result<Value>,
) -> Result<Value> {
    let others = (0..b.rank(x)).filter(|axis| !axes.contains(axis));
    let order: Vec<_> = others.chain(axes.iter().copied()).collect();
    let moved = b.transpose(x, &order)?;
    let shape = b.shape(moved);
    let (leading, last) = shape.split_at(shape.len() - axes.len());
    let result = function(b.reshape(moved, &[leading, &[last.iter().product()]].concat())?)?;
    let mut back: Vec<_> = (0..order.len()).collect();
    back.sort_by_key(|&position| order[position]);
    b.transpose(b.reshape(result, &shape)?, &back)
}

/// How a softmax leaves out what a mask hides.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Hiding {
    /// A billion is taken off, so large scores still show where a whole row is hidden.
    Lowered,
    /// The scores are replaced, so a row that is hidden whole is uniform.
    Replaced,
    /// A row that is hidden whole is zeros.
    Zeroed,
}

/// `mask` broadcasts over `x`. It is added, which is much faster in LiteRT than selecting.
pub(super) fn masked_softmax(
    b: &Builder,
    x: Value,
    axes: &[usize],
    mask: Option<Value>,
    hiding: Hiding,
) -> Result<Value> {
    /// So large that a sum with any score rounds to it.
    const ABSORBING: f64 = -1e30;
    let Some(mask) = mask else {
        return softmax(b, x, axes);
    };
    let shown = real(b, mask)?;
    let depth = if hiding == Hiding::Lowered {
        -1e9
    } else {
        ABSORBING
    };
    let result = softmax(b, b.add(x, b.mul(b.sub(1.0, shown)?, depth)?)?, axes)?;
    match hiding {
        Hiding::Zeroed => b.mul(result, shown),
        _ => Ok(result),
    }
}

/// What the `Softmax` layer does, in the release that wrote the node. `robust` is Keras 2's switch.
pub(super) fn layer_hiding(cx: &Context, robust: &str) -> Result<Hiding> {
    Ok(match flag(cx, robust, false)? {
        true => Hiding::Replaced,
        false if version(cx) >= Version::SOFTMAX_ZEROES => Hiding::Zeroed,
        false => Hiding::Lowered,
    })
}

fn softmax_layer(cx: &Context) -> Result<Vec<Item>> {
    let ((x, own), hiding) = (masked_input(cx)?, layer_hiding(cx, "robust_masking")?);
    let stated = optional_argument(cx, 1, "mask")?.map(|mask| tensor(cx, &mask));
    let mask = stated.transpose()?.or(own);
    let shown = match mask {
        Some(mask) if hiding != Hiding::Lowered && cx.dtype(mask) != DType::Bool => {
            Some(cx.greater(real(cx, mask)?, 0.5)?)
        }
        _ => mask,
    };
    let result = masked_softmax(cx, real(cx, x)?, &last_axes(cx, cx.rank(x))?, shown, hiding)?;
    Ok(vec![Item::masked(result, mask)])
}
