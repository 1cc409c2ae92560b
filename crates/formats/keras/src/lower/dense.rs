//! Dense layers and embeddings, in floats or as Keras quantizes them to int8.

use litesmith_compose::{einsum, project};

use super::QUANTIZATION;
use super::activations::activate;
use super::prelude::*;

/// A `.keras` file has LoRA's product added to the weights, and an `.h5` file would have too many.
const SETTINGS: &[&str] = &[
    "use_bias",
    "bias_axes",
    "output_shape",
    "input_length",
    "tie_weights",
    "reverse_dtype",
    "lora_rank",
    "lora_alpha",
];

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Dense", dense)
        .keeping_mask()
        .ignoring(SETTINGS),
    Lowering::single("EinsumDense", einsum_dense).ignoring(SETTINGS),
    Lowering::single("TernaryDense", ternary)
        .keeping_mask()
        .ignoring(SETTINGS),
    Lowering::general("Embedding", embed).ignoring(SETTINGS),
    Lowering::general("ReversibleEmbedding", reversible).ignoring(SETTINGS),
    Lowering::general("Masking", mask_steps),
];

/// Adds the bias if there is one, and applies the activation.
fn finish(cx: &Context, product: Value) -> Result<Value> {
    let bias = optional_weight(cx, "bias")?;
    activate(cx, bias.map_or(Ok(product), |bias| cx.add(product, bias))?)
}

fn dense(cx: &Context) -> Result<Value> {
    let (x, kernel) = (real_input(cx)?, weight(cx, "kernel")?);
    check_size(cx, "units", &cx.dims::<2>(kernel)?[1])?;
    let last = resolve_axis(-1, cx.rank(x))?;
    finish(cx, quantized(cx, x, &[last], &|x| project(cx, x, kernel))?)
}

fn einsum_dense(cx: &Context) -> Result<Value> {
    let (x, kernel, equation) = (
        real_input(cx)?,
        weight(cx, "kernel")?,
        cx.attribute::<String>("equation")?,
    );
    let (labels, rest) = equation.split_once(',').unwrap_or_default();
    let (_, output) = rest.split_once("->").unwrap_or_default();
    let hidden = (cx.rank(x) + 3).saturating_sub(labels.len());
    let labels = labels.replace("...", &".".repeat(hidden));
    let summed = labels
        .chars()
        .enumerate()
        .filter(|&(_, label)| !output.contains(label));
    let summed: Vec<_> = summed.map(|(axis, _)| axis).collect();
    finish(
        cx,
        quantized(cx, x, &summed, &|x| einsum(cx, &equation, &[x, kernel]))?,
    )
}

/// A product with a kernel. In an int8 layer that holds whole numbers, and the input is rounded to
/// 255 levels of its own range along `summed`.
fn quantized(
    cx: &Context,
    x: Value,
    summed: &[usize],
    product: &dyn Fn(Value) -> Result<Value>,
) -> Result<Value> {
    let settings = setting(cx, "quantization_config")?;
    if !is_int8(cx)? {
        return product(x);
    }
    let quantizer = settings
        .as_ref()
        .map(|settings| entry(entry(settings, "config"), "activation_quantizer"));
    let rounded = match quantizer {
        Some(Attribute::Null) => x,
        _ => {
            ensure!(
                quantizer.is_none_or(is_default_quantizer),
                "its activation_quantizer is not supported"
            );
            let largest = cx.reduce_max(cx.abs(x)?, summed, true)?;
            let scale = cx.div(127.0, cx.add(largest, EPSILON)?)?;
            cx.div(cx.round(cx.mul(x, scale)?)?, scale)?
        }
    };
    cx.div(product(rounded)?, weight(cx, "kernel_scale")?)
}

fn is_default_quantizer(quantizer: &Attribute) -> bool {
    let settings = entry(quantizer, "config");
    *entry(quantizer, "class_name") == text("AbsMaxQuantizer")
        && *entry(settings, "value_range")
            == Attribute::List([-127, 127].map(Attribute::Int).into())
        && *entry(settings, "epsilon") == Attribute::Float(EPSILON as f32)
}

fn is_int8(cx: &Context) -> Result<bool> {
    let is_int8 = flag(cx, QUANTIZATION, false)?;
    if is_int8 {
        cx.notice("Keras's int8 weights are written as floats, unless --quantize is given");
    }
    Ok(is_int8)
}

/// Each weight counts as its sign if it is large enough, and else as 0.
fn ternary(cx: &Context) -> Result<Value> {
    let (x, kernel) = (real_input(cx)?, weight(cx, "kernel")?);
    check_size(cx, "units", &cx.dims::<2>(kernel)?[1])?;
    let mean = cx.mean(cx.abs(kernel)?, &[0, 1], false)?;
    let (least, scale) = match optional_number(cx, "threshold")? {
        Some(least) => (cx.scalar(DType::F32, least)?, cx.scalar(DType::F32, 1.0)?),
        None => (cx.mul(mean, 0.5)?, mean),
    };
    let kernel = cx.select(
        cx.greater(cx.abs(kernel)?, least)?,
        cx.mul(cx.sign(kernel)?, scale)?,
        0.0,
    )?;
    finish(cx, project(cx, x, kernel)?)
}

fn table(cx: &Context) -> Result<Value> {
    let table = weight(cx, "embeddings")?;
    let [rows, columns] = cx.dims(table)?;
    check_size(cx, "input_dim", &rows)?;
    check_size(cx, "output_dim", &columns)?;
    // It says how the table was rounded, which its scales say too.
    setting::<Attribute>(cx, "quantization_config")?;
    match is_int8(cx)? {
        true => cx.div(
            table,
            cx.reshape(weight(cx, "embeddings_scale")?, &[rows, Dim::new(1)])?,
        ),
        false => Ok(table),
    }
}

fn embed(cx: &Context) -> Result<Vec<Item>> {
    let given = input(cx)?;
    let indices = match cx.dtype(given) {
        DType::I64 => given,
        _ => cx.cast(given, DType::I32)?,
    };
    let mask = flag(cx, "mask_zero", false)?
        .then(|| truth(cx, given))
        .transpose()?;
    Ok(vec![Item::masked(cx.gather(table(cx)?, indices, 0)?, mask)])
}

fn reversible(cx: &Context) -> Result<Vec<Item>> {
    let (own, cap) = (
        optional_weight(cx, "reverse_embeddings")?,
        optional_number(cx, "logit_soft_cap")?,
    );
    if optional_argument(cx, 1, "reverse")? != Some(Attribute::Bool(true)) {
        return embed(cx);
    }
    flag(cx, "mask_zero", false)?;
    let tied = cx.transpose(table(cx)?, &[1, 0])?;
    let logits = project(cx, real_input(cx)?, own.unwrap_or(tied))?;
    let capped = |cap| cx.mul(cx.tanh(cx.div(logits, cap)?)?, cap);
    Ok(vec![cap.map_or(Ok(logits), capped)?.into()])
}

/// A step whose features all have the marked value is masked, and becomes zeros.
fn mask_steps(cx: &Context) -> Result<Vec<Item>> {
    let (x, mark) = (input(cx)?, number(cx, "mask_value", 0.0)?);
    let last = resolve_axis(-1, cx.rank(x))?;
    let mask = cx.reduce_any(cx.not_equal(x, mark)?, &[last], false)?;
    let value = match mark == 0.0 {
        true => x,
        false => cx.select(spread_mask(cx, mask, x)?, x, 0.0)?,
    };
    Ok(vec![Item::Masked { value, mask }])
}
