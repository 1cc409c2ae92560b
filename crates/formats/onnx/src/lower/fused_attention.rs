//! ONNX Runtime's own attention operators.

use super::attention::{Attention, HIDDEN, after, distances, is_before};
use super::normalization::inverse_magnitude;
use super::prelude::*;
use super::rotary::{Rotation, join_heads, split_heads};

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::multiple("com.microsoft.Attention", projecting).ignoring(&["rotary_embedding_dim"]),
    Lowering::multiple("com.microsoft.GroupQueryAttention", grouped)
        .ignoring(&["kv_cache_bit_width"]),
    Lowering::multiple("com.microsoft.MultiHeadAttention", multi_head),
];

/// Which of `[batch, heads, steps, depth]` keys count, by any of the forms that a mask has.
fn visible(cx: &Context, mask: Value, keys: Value) -> Result<Value> {
    let (mask, batch) = (cx.cast(mask, DType::I32)?, cx.dim(keys, 0)?);
    match &cx.shape(mask)[..] {
        [count] if *count == &batch * 2 => {
            let ends = is_before(cx, keys, cx.slice(mask, 0, 0, &batch)?)?;
            cx.and(
                ends,
                cx.not(is_before(cx, keys, cx.slice(mask, 0, &batch, &batch)?)?)?,
            )
        }
        // A reshape fails at run time if the mask has another form after all.
        [count] if !count.differs_from(&batch) => is_before(
            cx,
            keys,
            cx.op(ops::Reshape, [mask, cx.dims_value(&[batch], &[keys])?])?,
        ),
        [_, _] => cx.greater(cx.expand_dims(mask, &[1, 2])?, 0.0),
        [_, _, _] => cx.greater(cx.expand_dims(mask, &[1])?, 0.0),
        _ => Err(fault!(
            "a mask of shape {} is not supported",
            cx.shape(mask)
        )),
    }
}

/// What `Attention` and `MultiHeadAttention` share. Gives the output and the biased scores.
fn attend(
    cx: &Context,
    [queries, keys, values]: [Value; 3],
    past: Option<Value>,
    mask: Option<Value>,
    bias: Option<Value>,
) -> Result<[Value; 2]> {
    let mut attention = Attention {
        bias,
        ..Attention::of(cx)?
    };
    let penalty = cx.real("mask_filter_value", -10_000.0)?;
    if let Some(mask) = mask {
        attention.mask(cx, visible(cx, mask, keys)?, penalty)?;
    }
    if cx.flag("unidirectional", false)? {
        let offset = past.map_or(Ok(cx.int(0)), |past| {
            cx.dim_value(&cx.dim(past, 2)?, &[past])
        })?;
        // A single query sees every key.
        let is_alone = cx.equal(cx.dim_value(&cx.dim(queries, 2)?, &[queries])?, 1.0)?;
        let is_earlier = cx.greater_equal(distances(cx, [queries, keys], offset)?, 0.0)?;
        attention.mask(cx, cx.or(is_earlier, is_alone)?, HIDDEN)?;
    }
    let attended = attention.apply(cx, [queries, keys, values])?;
    Ok([join_heads(cx, attended.output)?, attended.stages[2]])
}

fn projecting(cx: &Context) -> Result<Vec<Value>> {
    let [_, _, bias, mask, past, score_bias] = cx.up_to()?;
    let (x, weights, heads) = (cx.operand(0)?, cx.operand(1)?, cx.attribute("num_heads")?);
    let is_plain = !cx.flag("do_rotary", false)? && !cx.flag("past_present_share_buffer", false)?;
    ensure!(
        is_plain,
        "do_rotary and past_present_share_buffer are not supported"
    );
    let [_, width] = cx.dims(weights)?;
    let widths = cx.attribute_or(
        "qkv_hidden_sizes",
        vec![width.floor_div(3).size().unwrap_or(0); 3],
    )?;
    ensure!(
        widths.len() == 3 && !widths.contains(&0),
        "the weights must have three parts of fixed sizes"
    );
    let biases = bias.map(|bias| cx.split(bias, 0, &widths)).transpose()?;
    let weights = cx.split(weights, 1, &widths)?;
    let part = |number: usize| {
        let bias = biases.as_ref().map(|biases| biases[number]);
        split_heads(cx, cx.plus(cx.matmul(x, weights[number])?, bias)?, heads)
    };
    let cached = |number| past.map(|past| cx.at(past, 0, number)).transpose();
    let (keys, values) = (
        after(cx, cached(0)?, part(1)?)?,
        after(cx, cached(1)?, part(2)?)?,
    );
    let [output, _] = attend(cx, [part(0)?, keys, values], cached(0)?, mask, score_bias)?;
    match cx.is_wanted(1) {
        true => Ok(vec![output, cx.pack(&[keys, values], 0)?]),
        false => Ok(vec![output]),
    }
}

fn multi_head(cx: &Context) -> Result<Vec<Value>> {
    let [
        _,
        keys,
        values,
        bias,
        mask,
        score_bias,
        past_keys,
        past_values,
    ] = cx.up_to()?;
    let (queries, heads) = (cx.operand(0)?, cx.attribute("num_heads")?);
    // Packed inputs are `[batch, steps, heads, parts, depth]`.
    let unpacked = |packed, part| {
        let [batch, steps, heads, _, depth] = cx.dims(packed)?;
        cx.reshape(cx.at(packed, 3, part)?, &[batch, steps, heads * depth])
    };
    let mut parts = match (keys, values) {
        (Some(keys), Some(values)) => [queries, keys, values],
        (Some(packed), None) => [queries, unpacked(packed, 0)?, unpacked(packed, 1)?],
        (None, _) => [
            unpacked(queries, 0)?,
            unpacked(queries, 1)?,
            unpacked(queries, 2)?,
        ],
    };
    let width = cx.dim(parts[0], 2)?;
    // Keys and values that come in heads have been biased already.
    for (number, part) in parts
        .iter_mut()
        .enumerate()
        .filter(|(_, part)| cx.rank(**part) == 3)
    {
        let own = bias.map(|bias| cx.slice(bias, 0, &width * number, cx.dim(*part, 2)?));
        *part = split_heads(cx, cx.plus(*part, own.transpose()?)?, heads)?;
    }
    let (keys, values) = (
        after(cx, past_keys, parts[1])?,
        after(cx, past_values, parts[2])?,
    );
    let [output, scores] = attend(cx, [parts[0], keys, values], past_keys, mask, score_bias)?;
    Ok(vec![output, keys, values, scores])
}

/// A cache of `length` steps: each sample's first `kept` of `past`, then the `new` ones, then zeros.
fn updated_cache(
    cx: &Context,
    past: Value,
    new: Value,
    kept: Value,
    length: &Dim,
) -> Result<Value> {
    let size = |x| cx.dim_value(&cx.dim(x, 2)?, &[x]);
    let all = cx.pad_axis(
        cx.concatenate(&[past, new], 2)?,
        2,
        (Dim::new(0), Dim::new(1)),
        0.0,
    )?;
    let (places, kept) = (cx.iota(length, &[past])?, cx.append_axes(kept, 1)?);
    let later = cx.add(cx.minimum(cx.sub(places, kept)?, size(new)?)?, size(past)?)?;
    let sources = cx.select(cx.less(places, kept)?, places, later)?;
    cx.op(
        ops::Gather {
            axis: 2,
            batch_dims: 1,
        },
        [all, sources],
    )
}

fn grouped(cx: &Context) -> Result<Vec<Value>> {
    let [
        _,
        keys,
        values,
        past_keys,
        past_values,
        _,
        _,
        cosines,
        sines,
        positions,
        bias,
        sinks,
        _,
        _,
        query_gains,
        key_gains,
    ] = cx.up_to()?;
    for name in ["k_quant_type", "v_quant_type"] {
        cx.choice(name, &[("NONE", ())])?;
    }
    ensure!(
        !cx.flag("sliding_window_cache", false)? && !cx.flag("qk_output", false)?,
        "sliding_window_cache and qk_output are not supported"
    );
    let (heads, groups): (usize, usize) =
        (cx.attribute("num_heads")?, cx.attribute("kv_num_heads")?);
    let mut parts = match keys.zip(values) {
        Some((keys, values)) => vec![
            split_heads(cx, cx.operand(0)?, heads)?,
            split_heads(cx, keys, groups)?,
            split_heads(cx, values, groups)?,
        ],
        None => cx.split(
            split_heads(cx, cx.operand(0)?, heads + 2 * groups)?,
            1,
            &[heads, groups, groups],
        )?,
    };
    let epsilon = cx.attribute_or("qk_norm_epsilon", 1e-6)?;
    for (part, (gains, name)) in parts.iter_mut().zip([
        (query_gains, "q_norm_epsilon"),
        (key_gains, "k_norm_epsilon"),
    ]) {
        let epsilon = cx.real(name, epsilon)?;
        if let Some(gains) = gains {
            *part = cx.mul(
                cx.mul(*part, inverse_magnitude(cx, *part, &[3], epsilon)?)?,
                gains,
            )?;
        }
    }

    // Each sample has its own number of earlier steps. In a first call, shorter ones are padded.
    let steps = cx.dim(parts[0], 2)?;
    let ends = cx.add(
        cx.reshape(
            cx.cast(cx.operand(5)?, DType::I32)?,
            &[cx.dim(parts[0], 0)?],
        )?,
        1.0,
    )?;
    let earlier = cx.maximum(cx.sub(ends, cx.dim_value(&steps, &parts)?)?, 0.0)?;
    let is_interleaved = cx.flag("rotary_interleaved", false)?;
    if cx.flag("do_rotary", false)? {
        let (cosines, sines) = cosines
            .zip(sines)
            .ok_or_else(|| fault!("the cosines and sines are missing"))?;
        let counted = cx.add(cx.append_axes(earlier, 1)?, cx.iota(&steps, &parts)?)?;
        let rotation = Rotation::at(
            cx,
            [cosines, sines],
            positions.unwrap_or(counted),
            is_interleaved,
        )?;
        (parts[0], parts[1]) = (rotation.apply(cx, parts[0])?, rotation.apply(cx, parts[1])?);
    }
    if let Some((past_keys, past_values)) = past_keys.zip(past_values) {
        let [total] = cx.sizes(cx.operand(6)?)?;
        let length = total.maximum(&cx.dim(past_keys, 2)?);
        parts[1] = updated_cache(cx, past_keys, parts[1], earlier, &length)?;
        parts[2] = updated_cache(cx, past_values, parts[2], earlier, &length)?;
    }

    let distances = distances(cx, [parts[0], parts[1]], earlier)?;
    let mut visible = is_before(cx, parts[1], ends)?;
    if cx.flag("causal", true)? {
        visible = cx.and(visible, cx.greater_equal(distances, 0.0)?)?;
    }
    if let window @ 0.. = cx.attribute_or("local_window_size", -1_i64)? {
        visible = cx.and(visible, cx.less(distances, window as f64)?)?;
    }
    let is_smooth = cx.attribute_or("smooth_softmax", 0_i64)? == 1;
    let zeros = is_smooth
        .then(|| cx.vector(cx.dtype(parts[0]), &[0.0]))
        .transpose()?;
    let mut attention = Attention {
        sinks: sinks.or(zeros),
        ..Attention::of(cx)?
    };
    attention.mask(cx, visible, HIDDEN)?;
    if let Some(bias) = bias {
        let rest = cx.dim(parts[1], 2)? - cx.dim(bias, 3)?;
        attention.add(cx, cx.pad_axis(bias, 3, (Dim::new(0), rest), 0.0)?)?;
    }
    let output = attention.apply(cx, [parts[0], parts[1], parts[2]])?.output;
    Ok(vec![join_heads(cx, output)?, parts[1], parts[2]])
}
