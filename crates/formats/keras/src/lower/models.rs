//! Models within models, their inputs, and the layers that only wrap another.

use litesmith_lower::source::FunctionId;

use super::part::Part;
use super::prelude::*;
use super::{NARROW, UNMASK};
use crate::model::INPUT_LAYER;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::general(INPUT_LAYER, conform).ignoring(&[
        "sparse",
        "ragged",
        "optional",
        "type_spec",
    ]),
    Lowering::general("Functional", call_model),
    Lowering::general("Model", call_model),
    Lowering::general("Sequential", call_model),
    Lowering::general("Pipeline", call_model).ignoring(&["training"]),
    Lowering::general("TimeDistributed", distribute),
    // Its kernel is stored normalized.
    Lowering::general("SpectralNormalization", call_inner)
        .ignoring(&["power_iterations", "vector_u"]),
];

pub(super) const INTERNAL: &[Lowering] = &[
    Lowering::single(UNMASK, |cx| cx.operand(0)),
    Lowering::single(NARROW, |cx| {
        let (value, dtype) = (cx.operand(0)?, cx.attribute("dtype")?);
        match cx.dtype(value).is_float() {
            true => cx.cast(value, dtype),
            false => Ok(value),
        }
    }),
];

/// A model gives its argument the declared type, and adds or removes a last axis of size 1.
fn conform(cx: &Context) -> Result<Vec<Item>> {
    let (mut value, mask) = (cx.operand(0)?, cx.item(0)?.mask());
    let declared = list::<Option<i64>>(cx, "batch_shape")?.unwrap_or_default();
    let shape = cx.shape(value);
    if shape.len() == declared.len() + 1
        && !declared.is_empty()
        && shape.last().is_some_and(|size| *size == 1)
    {
        value = cx.squeeze(value, &[declared.len()])?;
    } else if shape.len() + 1 == declared.len() && declared.last() == Some(&Some(1)) {
        value = cx.append_axes(value, 1)?;
    }
    value = match dtype(cx, "dtype")? {
        Some(dtype) if dtype.is_float() && !cx.dtype(value).is_float() => real(cx, value)?,
        Some(dtype) if !dtype.is_float() => cx.cast(value, dtype)?,
        _ => value,
    };
    Ok(vec![Item::masked(value, mask)])
}

fn call_model(cx: &Context) -> Result<Vec<Item>> {
    let (body, keys): (FunctionId, Vec<String>) = (cx.attribute("body")?, cx.attribute("keys")?);
    let inputs = inputs(cx)?;
    let by_key = |key: &String| match first_argument(cx).ok()? {
        Attribute::Map(entries) if entries.len() == inputs.len() => {
            let position = entries.iter().position(|(known, _)| known == key)?;
            Some(inputs[position].clone())
        }
        _ => None,
    };
    let named: Option<Vec<_>> = keys.iter().map(by_key).collect();
    cx.call(body, &named.unwrap_or(inputs))
}

/// Calls the wrapped layer with this call's arguments.
pub(super) fn call_inner(cx: &Context) -> Result<Vec<Item>> {
    cx.lower_part(
        &forward_arguments(cx, Part::of(cx, "layer")?)?.0,
        cx.items().to_vec(),
    )
}

/// The wrapped layer, with those of this node's attributes that are arguments of a call.
pub(super) fn forward_arguments(cx: &Context, mut layer: Part) -> Result<Part> {
    const SWITCHES: &[&str] = &["0", "use_causal_mask", "return_attention_scores"];
    let is_tensor = |leaf: &&Attribute| matches!(leaf, Attribute::Input(_));
    for (name, value) in &cx.node().attributes {
        if SWITCHES.contains(&&**name) || name != "layer" && leaves(value).iter().any(is_tensor) {
            layer = layer.with(name, cx.attribute(name)?);
        }
    }
    Ok(layer)
}

/// The steps become part of the batch.
fn distribute(cx: &Context) -> Result<Vec<Item>> {
    ensure!(
        !flag(cx, "stateful", false)?,
        "a stateful layer within it is not supported"
    );
    let inputs = inputs(cx)?;
    let first = inputs
        .first()
        .ok_or_else(|| fault!("it is called on nothing"))?;
    let sequence = cx.tensor(first)?;
    let outer = [cx.dim(sequence, 0)?, cx.dim(sequence, 1)?];
    let merged = |input: &Item| {
        let mask = input
            .mask()
            .map(|mask| cx.merge_leading(mask, 2))
            .transpose()?;
        Ok(Item::masked(cx.merge_leading(cx.tensor(input)?, 2)?, mask))
    };
    let apart = |value: Value| {
        cx.dim(value, 0)?;
        cx.reshape(value, &[&outer, &cx.shape(value)[1..]].concat())
    };
    let merged = inputs.iter().map(merged).collect::<Result<Vec<_>>>()?;
    let result = |result: &Item| {
        let mask = match (result.mask(), first.mask()) {
            (_, mask) if !is_keras_2(cx) => super::recurrent::passed_mask(cx, mask),
            (Some(inner), _) => Some(apart(inner)?),
            (None, Some(mask)) if cx.rank(mask) > 2 => {
                Some(cx.reduce_any(truth(cx, mask)?, &Vec::from_iter(2..cx.rank(mask)), false)?)
            }
            (None, mask) => mask,
        };
        Ok(Item::masked(apart(cx.tensor(result)?)?, mask))
    };
    Part::of(cx, "layer")?
        .call(cx, &[("0", &merged)])?
        .iter()
        .map(result)
        .collect()
}
