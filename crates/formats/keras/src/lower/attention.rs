//! Attention: with projections and several heads, and plain.

use litesmith_compose::einsum;

use super::activations::{Hiding, layer_hiding, masked_softmax};
use super::prelude::*;
use super::reshaping::repeat;

/// What the weights' shapes say too, and what picks among ways to compute the same.
const HARMLESS: &[&str] = &[
    "use_bias",
    "use_gate",
    "use_scale",
    "output_shape",
    "value_dim",
    "num_key_value_heads",
    "query_shape",
    "key_shape",
    "value_shape",
    "flash_attention",
    "dropout",
];

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::general("MultiHeadAttention", with_heads).ignoring(HARMLESS),
    Lowering::general("GroupedQueryAttention", with_heads).ignoring(HARMLESS),
    Lowering::general("Attention", |cx| plain(cx, luong_scores)).ignoring(HARMLESS),
    Lowering::general("AdditiveAttention", |cx| plain(cx, bahdanau_scores)).ignoring(HARMLESS),
];

/// Where all of several masks hold. They broadcast.
fn intersection(b: &Builder, masks: &[Value]) -> Result<Option<Value>> {
    let Some((&first, rest)) = masks.split_first() else {
        return Ok(None);
    };
    rest.iter()
        .try_fold(first, |all, &mask| b.and(truth(b, all)?, truth(b, mask)?))
        .map(Some)
}

/// Each query's position less each key's, as `[1, queries, keys]`. Both have steps along axis 1.
pub(super) fn distances(b: &Builder, query: Value, key: Value) -> Result<Value> {
    let rows = b.expand_dims(b.iota(&b.dim(query, 1)?, &[query])?, &[0, 2])?;
    b.sub(rows, b.iota(&b.dim(key, 1)?, &[key])?)
}

/// Weighs values `[batch, …, heads, depth]` along `axes`. `weigh` turns the scores, whose axes are
/// the others, the queries' and the keys', into weights. Gives the result and the weights.
pub(super) fn attend(
    b: &Builder,
    [query, mut key, mut value]: [Value; 3],
    axes: &[usize],
    weigh: &dyn Fn(Value) -> Result<Value>,
) -> Result<[Value; 2]> {
    let rank = b.rank(query);
    ensure!(
        (3..=12).contains(&rank) && axes.iter().all(|&axis| axis < rank - 1),
        "the axes do not fit {}",
        b.ty(query)
    );
    // Each head of the keys may serve a group of the queries' heads.
    if let Some((own, theirs)) = b
        .dim(query, rank - 2)?
        .size()
        .zip(b.dim(key, rank - 2)?.size())
        && own > theirs
        && theirs > 0
    {
        (key, value) = (
            repeat(b, key, rank - 2, &(own / theirs).into())?,
            repeat(b, value, rank - 2, &(own / theirs).into())?,
        );
    }
    let letter = |axis: &usize| char::from(b'a' + *axis as u8);
    let other = |axis: &usize| letter(axis).to_ascii_uppercase();
    let all: Vec<_> = (0..rank).collect();
    let queries: String = all.iter().map(letter).collect();
    let keys: String = all
        .iter()
        .map(|axis| {
            if axes.contains(axis) {
                other(axis)
            } else {
                letter(axis)
            }
        })
        .collect();
    let shared = all[..rank - 1].iter().filter(|axis| !axes.contains(axis));
    let scores: String = shared
        .chain(axes)
        .map(letter)
        .chain(axes.iter().map(other))
        .collect();
    let weights = weigh(einsum(
        b,
        &format!("{queries},{keys}->{scores}"),
        &[query, key],
    )?)?;
    Ok([
        einsum(b, &format!("{scores},{keys}->{queries}"), &[weights, value])?,
        weights,
    ])
}

/// Applies the inner dense layer `holder` to the last `summed` axes.
fn project(cx: &Context, holder: &str, x: Value, summed: usize) -> Result<Value> {
    let kernel = weight(cx, &format!("{holder}/kernel"))?;
    let (labels, rank) = ("abcdefgh", cx.rank(kernel));
    ensure!(
        (summed..=labels.len()).contains(&rank),
        "{} is no projection",
        cx.ty(kernel)
    );
    let equation = format!(
        "...{},{}->...{}",
        &labels[..summed],
        &labels[..rank],
        &labels[summed..rank]
    );
    let product = einsum(cx, &equation, &[real(cx, x)?, kernel])?;
    optional_weight(cx, &format!("{holder}/bias"))?
        .map_or(Ok(product), |bias| cx.add(product, bias))
}

/// The tensor at a position, with the mask that the call may state for it.
fn masked_argument(cx: &Context, position: usize, name: &str) -> Result<Option<Item>> {
    let stated = setting(cx, &format!("{name}_mask"))?
        .map(|mask| tensor(cx, &mask))
        .transpose()?;
    let with_mask = |argument| {
        let item = item(cx, &argument)?;
        Ok(Item::masked(cx.tensor(&item)?, stated.or(item.mask())))
    };
    optional_argument(cx, position, name)?
        .map(with_mask)
        .transpose()
}

fn with_heads(cx: &Context) -> Result<Vec<Item>> {
    let missing = || fault!("it needs a query and a value");
    let mut query = masked_argument(cx, 0, "query")?.ok_or_else(missing)?;
    if cx.node().operator == "MultiHeadAttention" && version(cx) >= Version::ATTENTION_TAKES_MASKS {
        query = item(cx, &argument(cx, 0, "query")?)?;
    }
    let value = masked_argument(cx, 1, "value")?.ok_or_else(missing)?;
    let key = masked_argument(cx, 2, "key")?.unwrap_or_else(|| value.clone());
    let (queries, keys, values) = (cx.tensor(&query)?, cx.tensor(&key)?, cx.tensor(&value)?);

    let mut masks = Vec::from_iter(
        setting(cx, "attention_mask")?
            .map(|mask| tensor(cx, &mask))
            .transpose()?,
    );
    for (item, missing_axis) in [(&query, 2), (&value, 1), (&key, 1)] {
        masks.extend(
            item.mask()
                .map(|mask| cx.expand_dims(mask, &[missing_axis]))
                .transpose()?,
        );
    }
    if let Some(width) = optional_number(cx, "sliding_window")? {
        masks.push(cx.less(cx.abs(distances(cx, queries, values)?)?, width)?);
    }
    let may_hide_rows = !masks.is_empty();
    if flag(cx, "use_causal_mask", false)? {
        masks.push(cx.greater_equal(distances(cx, queries, values)?, 0.0)?);
    }

    let projected = project(cx, "query_dense", queries, 1)?;
    let (leading, [heads, depth]) = cx.split_dims(projected)?;
    for (name, size) in [
        ("num_heads", &heads),
        ("num_query_heads", &heads),
        ("key_dim", &depth),
        ("head_dim", &depth),
    ] {
        check_size(cx, name, size)?;
    }
    let axes = optional_axes(cx, "attention_axes", leading.len() + 1)?
        .unwrap_or_else(|| (1..leading.len()).collect());
    let gives_scores = flag(cx, "return_attention_scores", false)?;
    let uses_layer = number(cx, "dropout", 0.0)? > 0.0 || gives_scores || leading.len() != 2;
    let hiding = match layer_hiding(cx, "softmax_robust_masking")? {
        Hiding::Zeroed if !uses_layer || !may_hide_rows => Hiding::Replaced,
        hiding => hiding,
    };
    let scaled = cx.mul(projected, 1.0 / (depth.fixed().unwrap_or(1) as f64).sqrt())?;
    let operands = [
        scaled,
        project(cx, "key_dense", keys, 1)?,
        project(cx, "value_dense", values, 1)?,
    ];
    let [mut attended, scores] = attend(cx, operands, &axes, &|scores| {
        let rank = cx.rank(scores);
        let widened = |mask: Value| {
            let mask = if is_keras_2(cx) {
                mask
            } else {
                truth(cx, mask)?
            };
            let place = cx.rank(mask).saturating_sub(2 * axes.len());
            cx.expand_dims(mask, &vec![place; rank.saturating_sub(cx.rank(mask))])
        };
        let mask = intersection(cx, &masks)?.map(widened).transpose()?;
        masked_softmax(
            cx,
            scores,
            &Vec::from_iter(rank - axes.len()..rank),
            mask,
            hiding,
        )
    })?;
    if cx.node().attribute("gate_dense/kernel").is_some() {
        attended = cx.mul(
            attended,
            cx.logistic(project(cx, "gate_dense", queries, 1)?)?,
        )?;
    }
    let output = Item::masked(project(cx, "output_dense", attended, 2)?, query.mask());
    Ok([output]
        .into_iter()
        .chain(gives_scores.then(|| scores.into()))
        .collect())
}

fn scaled(cx: &Context, x: Value) -> Result<Value> {
    optional_weight(cx, "scale")?.map_or(Ok(x), |scale| cx.mul(x, scale))
}

/// The sum of each query with each key.
fn pairs(b: &Builder, query: Value, key: Value) -> Result<Value> {
    let rank = b.rank(query);
    b.add(
        b.expand_dims(query, &[rank - 1])?,
        b.expand_dims(key, &[rank - 2])?,
    )
}

fn luong_scores(cx: &Context, query: Value, key: Value) -> Result<Value> {
    if choice(cx, "score_mode", &[("dot", true), ("concat", false)])? {
        return scaled(cx, einsum(cx, "...qd,...kd->...qk", &[query, key])?);
    }
    let terms = cx.tanh(scaled(cx, pairs(cx, query, key)?)?)?;
    cx.mul(
        cx.sum(terms, &[cx.rank(query)], false)?,
        weight(cx, "concat_score_weight")?,
    )
}

fn bahdanau_scores(cx: &Context, query: Value, key: Value) -> Result<Value> {
    cx.sum(
        scaled(cx, cx.tanh(pairs(cx, query, key)?)?)?,
        &[cx.rank(query)],
        false,
    )
}

fn plain(cx: &Context, score: fn(&Context, Value, Value) -> Result<Value>) -> Result<Vec<Item>> {
    let inputs = inputs(cx)?;
    let ([query, value @ key] | [query, value, key]) = &inputs[..] else {
        return Err(fault!("it takes a query, a value, and perhaps a key"));
    };
    let [queries, values, keys] = [query, value, key].map(|item| real(cx, cx.tensor(item)?));
    let (queries, values) = (queries?, values?);
    ensure!(cx.rank(queries) >= 2, "{} has too few axes", cx.ty(queries));
    let scores = score(cx, queries, keys?)?;
    let (leading, [rows, columns]) = cx.split_dims(scores)?;

    let of_keys = |mask| cx.expand_dims(mask, &[cx.rank(mask).saturating_sub(1)]);
    let mut masks = Vec::from_iter(value.mask().map(of_keys).transpose()?);
    if flag(cx, "causal", false)? | flag(cx, "use_causal_mask", false)? {
        let rows = cx.append_axes(cx.iota(&rows, &[scores])?, 1)?;
        masks.push(cx.greater_equal(rows, cx.iota(&columns, &[scores])?)?);
    }
    let hiding = if version(cx) >= Version::ATTENTION_ZEROES {
        Hiding::Zeroed
    } else {
        Hiding::Lowered
    };
    let weights = masked_softmax(
        cx,
        scores,
        &[leading.len() + 1],
        intersection(cx, &masks)?,
        hiding,
    )?;
    let mut output = cx.matmul(weights, values)?;
    if let Some(mask) = query.mask() {
        output = cx.mul(output, real(cx, cx.append_axes(mask, 1)?)?)?;
    }
    let weights = flag(cx, "return_attention_scores", false)?.then(|| weights.into());
    Ok([Item::masked(output, query.mask())]
        .into_iter()
        .chain(weights)
        .collect())
}
