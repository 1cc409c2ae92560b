//! Scaled dot-product attention, as the standard defines it.

use super::prelude::*;
use super::rotary::{join_heads, split_heads};

pub(super) const LOWERINGS: &[Lowering] = &[Lowering::multiple("Attention", standard)];

/// What is added to a score that must not count. Infinity would spoil a row that has no others.
pub(super) const HIDDEN: f64 = f32::MIN as f64;

/// Attention over `[batch, heads, steps, depth]`. Keys and values may have fewer heads.
#[derive(Default)]
pub(super) struct Attention {
    /// By default, the reciprocal of the root of the depth.
    pub scale: Option<f32>,
    /// What scores approach and never exceed.
    pub cap: Option<f32>,
    /// Added to the scores.
    pub bias: Option<Value>,
    /// For each head, the score of one more key whose value is zero.
    pub sinks: Option<Value>,
}

/// The result of attention, and the steps on the way to it.
pub(super) struct Attended {
    pub output: Value,
    /// The scores as they are, capped, biased, and as weights.
    pub stages: [Value; 4],
}

impl Attention {
    /// With the node's `scale`, where 0 stands for the default, and no bias.
    pub(super) fn of(cx: &Context) -> Result<Self> {
        let stated = |name| {
            Ok::<_, litesmith_ir::Fault>(cx.optional::<f32>(name)?.filter(|&number| number != 0.0))
        };
        Ok(Self {
            scale: stated("scale")?,
            cap: stated("softcap")?.filter(|&cap| cap > 0.0),
            ..Self::default()
        })
    }

    /// Adds a term to the bias.
    pub(super) fn add(&mut self, cx: &Context, term: Value) -> Result<()> {
        self.bias = Some(cx.plus(term, self.bias)?);
        Ok(())
    }

    /// Adds `penalty` to each score that is not `visible`.
    pub(super) fn mask(&mut self, cx: &Context, visible: Value, penalty: f64) -> Result<()> {
        self.add(
            cx,
            cx.select(visible, cx.scalar(DType::F32, 0.0)?, penalty)?,
        )
    }

    pub(super) fn apply(
        &self,
        cx: &Context,
        [queries, keys, values]: [Value; 3],
    ) -> Result<Attended> {
        let ([batch, heads, steps, depth], [_, groups, _, _]) = (cx.dims(queries)?, cx.dims(keys)?);
        let scale = match self.scale {
            Some(scale) => cx.scalar(cx.dtype(queries), scale.into())?,
            None => cx.rsqrt(cx.dim_as(cx.dtype(queries), &depth, &[queries])?)?,
        };
        // The heads that share their keys count as more steps, so that nothing is repeated.
        let shares = heads.differs_from(&groups);
        let product = |rows: Value, matrices, adj_y| {
            let op = ops::BatchMatMul {
                adj_y,
                ..Default::default()
            };
            if !shares {
                return cx.op(op, [rows, matrices]);
            }
            let grouped = [
                batch.clone(),
                groups.clone(),
                heads.floor_div(&groups) * &steps,
                cx.dim(rows, 3)?,
            ];
            let result = cx.op(op, [cx.reshape(rows, &grouped)?, matrices])?;
            cx.reshape(
                result,
                &[
                    batch.clone(),
                    heads.clone(),
                    steps.clone(),
                    cx.dim(result, 3)?,
                ],
            )
        };
        let scores = product(cx.mul(queries, scale)?, keys, true)?;
        let capped = self.cap.map(f64::from).map_or(Ok(scores), |cap| {
            cx.mul(cx.tanh(cx.div(scores, cap)?)?, cap)
        })?;
        let bias = self
            .bias
            .map(|bias| cx.cast(bias, cx.dtype(scores)))
            .transpose()?;
        let biased = cx.plus(
            capped,
            bias.map(|bias| cx.maximum(bias, HIDDEN)).transpose()?,
        )?;
        let softmax = |scores| cx.op(ops::Softmax { beta: 1.0 }, [scores]);
        let weights = match self.sinks {
            Some(sinks) => {
                let column = [batch.clone(), heads.clone(), steps.clone(), Dim::new(1)];
                let sinks = cx.broadcast_to(cx.append_axes(sinks, 2)?, &column, &[biased])?;
                cx.slice(
                    softmax(cx.concatenate(&[biased, sinks], 3)?)?,
                    3,
                    0,
                    cx.dim(biased, 3)?,
                )?
            }
            None => softmax(biased)?,
        };
        Ok(Attended {
            output: product(weights, values, false)?,
            stages: [scores, capped, biased, weights],
        })
    }
}

/// How far each key lies before each query, as int32 `[..., queries, keys]`. The first query is
/// at the place of the key `offset`, which is a scalar or has one element for each sample.
pub(super) fn distances(cx: &Context, [queries, keys]: [Value; 2], offset: Value) -> Result<Value> {
    let places = |x| cx.iota(&cx.dim(x, 2)?, &[x]);
    let offset = cx.append_axes(offset, 3 * cx.rank(offset))?;
    cx.sub(
        cx.add(cx.append_axes(places(queries)?, 1)?, offset)?,
        places(keys)?,
    )
}

/// Whether each key lies before the `[batch]` int32 `ends`, as `[batch, 1, 1, keys]`.
pub(super) fn is_before(cx: &Context, keys: Value, ends: Value) -> Result<Value> {
    cx.less(
        cx.iota(&cx.dim(keys, 2)?, &[keys])?,
        cx.append_axes(ends, 3)?,
    )
}

/// The steps of a cache, if there is one, and then the new ones.
pub(super) fn after(cx: &Context, past: Option<Value>, new: Value) -> Result<Value> {
    past.map_or(Ok(new), |past| cx.concatenate(&[past, new], 2))
}

fn standard(cx: &Context) -> Result<Vec<Value>> {
    let [_, _, _, mask, past_keys, past_values, lengths] = cx.up_to()?;
    let is_joined = cx.rank(cx.operand(0)?) == 3;
    let heads =
        |position, attribute| match (cx.operand(position)?, cx.attribute_or(attribute, 0_usize)?) {
            (x, count) if is_joined => split_heads(cx, x, count),
            (x, _) => Ok(x),
        };
    let (queries, new_keys) = (heads(0, "q_num_heads")?, heads(1, "kv_num_heads")?);
    let (keys, values) = (
        after(cx, past_keys, new_keys)?,
        after(cx, past_values, heads(2, "kv_num_heads")?)?,
    );

    let (mut attention, never) = (Attention::of(cx)?, f64::NEG_INFINITY);
    let mut conditions = Vec::new();
    if let Some(given) = mask {
        let is_condition = cx.dtype(given) == DType::Bool;
        // A mask that is too short hides the other keys.
        let (leading, [covered]) = cx.split_dims(given)?;
        let rest = (Dim::new(0), cx.dim(keys, 2)? - covered);
        let whole = cx.pad_axis(
            given,
            leading.len(),
            rest,
            if is_condition { 0.0 } else { never },
        )?;
        if is_condition {
            conditions.push(whole);
        } else {
            attention.bias = Some(cx.cast(whole, DType::F32)?);
        }
    }
    let lengths = lengths
        .map(|lengths| cx.cast(lengths, DType::I32))
        .transpose()?;
    let size = |x| cx.dim_value(&cx.dim(x, 2)?, &[x]);
    let offset = match lengths {
        Some(lengths) => cx.sub(lengths, size(queries)?)?,
        None => past_keys.map_or(Ok(cx.int(0)), size)?,
    };
    let window = |name| {
        Ok::<_, litesmith_ir::Fault>(
            Some(cx.attribute_or(name, -1_i64)? as f64).filter(|&size| size >= 0.0),
        )
    };
    let (behind, ahead) = (window("left_window_size")?, window("right_window_size")?);
    let distances = || distances(cx, [queries, keys], offset);
    if let Some(ahead) = cx.flag("is_causal", false)?.then_some(0.0).or(ahead) {
        conditions.push(cx.greater_equal(distances()?, -ahead)?);
    }
    if let Some(behind) = behind {
        conditions.push(cx.less_equal(distances()?, behind)?);
    }
    if let Some(lengths) = lengths {
        conditions.push(is_before(cx, keys, lengths)?);
    }
    // Sums may turn an infinity into the lowest float, so what is hidden is selected, never added.
    if let Some((&first, rest)) = conditions.split_first() {
        let visible = rest
            .iter()
            .try_fold(first, |all, &next| cx.and(all, next))?;
        let bias = attention.bias.unwrap_or(cx.scalar(DType::F32, 0.0)?);
        attention.bias = Some(cx.select(visible, bias, never)?);
    }
    let Attended {
        mut output,
        mut stages,
    } = attention.apply(cx, [queries, keys, values])?;
    if let Some(bias) = attention.bias {
        stages[2] = cx.select(cx.equal(bias, never)?, never, stages[2])?;
        // A query that sees no key gives zeros.
        if mask.or(lengths).is_some() || behind.is_some() {
            let sees = cx.reduce_any(cx.greater(bias, never)?, &[cx.rank(bias) - 1], true)?;
            let sees = cx.cast(sees, cx.dtype(output))?;
            (output, stages[3]) = (cx.mul(output, sees)?, cx.mul(stages[3], sees)?);
        }
    }
    let stage = stages.get(cx.attribute_or("qk_matmul_output_mode", 0_usize)?);
    let stage = *stage.ok_or_else(|| fault!("qk_matmul_output_mode must be at most 3"))?;
    Ok(vec![
        if is_joined {
            join_heads(cx, output)?
        } else {
            output
        },
        keys,
        values,
        stage,
    ])
}
