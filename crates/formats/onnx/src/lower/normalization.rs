//! Normalization layers.

use litesmith_compose::{BatchNorm, Channels, along_axis};

use super::indexing::from_front;
use super::prelude::*;
use super::reader::RESULTS;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::multiple("BatchNormalization", batch).ignoring(&["is_test"]),
    Lowering::single("GroupNormalization", group),
    Lowering::single("ImageScaler", scale_image),
    Lowering::single("InstanceNormalization", instance),
    Lowering::single("LRN", local_response),
    Lowering::multiple("LayerNormalization", layer),
    Lowering::single("LpNormalization", by_length),
    Lowering::single("MeanVarianceNormalization", mean_and_variance),
    Lowering::multiple("RMSNormalization", root_mean_square),
    Lowering::multiple("SimplifiedLayerNormalization", root_mean_square),
    Lowering::multiple("com.microsoft.EmbedLayerNormalization", embedded)
        .ignoring(&["mask_index_type"]),
    Lowering::general("com.microsoft.SkipLayerNormalization", |cx| {
        skip(cx, Centering::Mean)
    }),
    Lowering::general("com.microsoft.SkipSimplifiedLayerNormalization", |cx| {
        skip(cx, Centering::None)
    }),
];

/// The epsilon of ONNX's own operators, and that of ONNX Runtime's.
const EPSILON: f32 = 1e-5;
const FUSED_EPSILON: f32 = 1e-12;

fn standardized(cx: &Context, x: Value, axes: &[usize], default_epsilon: f32) -> Result<Value> {
    let axes = axes.iter().map(|&axis| axis as i32).collect();
    let epsilon = cx.attribute_or("epsilon", default_epsilon)?;
    cx.op(ops::LayerNorm { axes, epsilon }, [x])
}

/// The reciprocal of the root of the mean square.
pub(super) fn inverse_magnitude(
    cx: &Context,
    x: Value,
    axes: &[usize],
    epsilon: f64,
) -> Result<Value> {
    cx.rsqrt(cx.add(cx.mean(cx.square(x)?, axes, true)?, epsilon)?)
}

fn affine(cx: &Context, x: Value, scale: Value, bias: Option<Value>) -> Result<Value> {
    let like = |value| cx.cast(value, cx.dtype(x));
    cx.plus(cx.mul(x, like(scale)?)?, bias.map(like).transpose()?)
}

/// Scales and shifts along axis 1 by the node's second and third inputs.
fn by_channel(cx: &Context, x: Value) -> Result<Value> {
    let vector = |position| along_axis(cx, cx.operand(position)?, x, 1);
    affine(cx, x, vector(1)?, Some(vector(2)?))
}

fn batch(cx: &Context) -> Result<Vec<Value>> {
    let [input, scale, offset, mean, variance] = cx.operands()?;
    let (epsilon, momentum) = (
        cx.attribute_or("epsilon", EPSILON)?,
        cx.real("momentum", 0.9)?,
    );
    let has_statistics = cx.attribute::<usize>(RESULTS)? > 1;
    let is_training = cx.flag("training_mode", has_statistics && cx.version() < 14)?;
    // A vector has one channel. Without `spatial`, every element of a sample is a channel.
    let x = match cx.flag("spatial", true)? && cx.rank(input) > 1 {
        true => input,
        false => cx.reshape(input, &[cx.dim(input, 0)?, cx.shape(scale).count()])?,
    };
    let [scale, offset, mean, variance] =
        [scale, offset, mean, variance].map(|vector| cx.cast(cx.flatten(vector)?, cx.dtype(x)));
    let mut norm = BatchNorm {
        scale: scale?,
        offset: offset?,
        mean: mean?,
        variance: variance?,
        epsilon,
    };
    let mut running = Vec::new();
    if is_training {
        let axes: Vec<_> = (0..cx.rank(x)).filter(|&axis| axis != 1).collect();
        let [mean, variance] = compose::moments(cx, x, &axes, false)?;
        for (stored, current) in [(&mut norm.mean, mean), (&mut norm.variance, variance)] {
            running.push(cx.add(cx.mul(*stored, momentum)?, cx.mul(current, 1.0 - momentum)?)?);
            *stored = current;
        }
    }
    Ok([
        vec![cx.reshape(norm.apply(cx, x, 1)?, &cx.shape(input))?],
        running,
    ]
    .concat())
}

/// An experiment of the first opsets, which models from Core ML still start with.
fn scale_image(cx: &Context) -> Result<Value> {
    let [x] = cx.operands()?;
    let bias = cx.constant(litesmith_tensor::Tensor::vector(
        cx.attribute::<Vec<f32>>("bias")?,
    ));
    let scale = cx.scalar(DType::F32, cx.real("scale", 1.0)?)?;
    affine(cx, x, scale, Some(along_axis(cx, bias, x, 1)?))
}

fn instance(cx: &Context) -> Result<Value> {
    let x = cx.operand(0)?;
    ensure!(cx.rank(x) > 2, "{} has no spatial axis", cx.ty(x));
    by_channel(
        cx,
        standardized(cx, x, &Vec::from_iter(2..cx.rank(x)), EPSILON)?,
    )
}

fn group(cx: &Context) -> Result<Value> {
    let [x, scale, bias] = cx.operands()?;
    let (groups, channels) = (cx.attribute::<usize>("num_groups")?, cx.dim(x, 1)?);
    ensure!(groups > 0, "there must be a group");
    Channels::First.as_last(cx, x, &|image| {
        let shape = cx.shape(image);
        let members = channels.floor_div(groups);
        let dims = [
            shape[0].clone(),
            shape[1..shape.len() - 1].iter().product(),
            groups.into(),
            members.clone(),
        ];
        let normalized = standardized(cx, cx.reshape(image, &dims)?, &[1, 3], EPSILON)?;
        // Before opset 21, a group's channels shared their scale and bias.
        let each = |vector| match cx.shape(vector).count() == channels {
            true => Ok(vector),
            false => cx.flatten(cx.broadcast_to(cx.append_axes(vector, 1)?, &dims[2..], &[])?),
        };
        affine(
            cx,
            cx.reshape(normalized, &shape)?,
            each(scale)?,
            Some(each(bias)?),
        )
    })
}

fn trailing_axes(cx: &Context, x: Value) -> Result<Vec<usize>> {
    Ok((cx.axis("axis", -1, cx.rank(x))?..cx.rank(x)).collect())
}

fn layer(cx: &Context) -> Result<Vec<Value>> {
    let x = cx.operand(0)?;
    let axes = trailing_axes(cx, x)?;
    let result = affine(
        cx,
        standardized(cx, x, &axes, EPSILON)?,
        cx.operand(1)?,
        cx.given(2)?,
    )?;
    if !cx.is_wanted(1) && !cx.is_wanted(2) {
        return Ok(vec![result]);
    }
    let mean = cx.mean(x, &axes, true)?;
    let inverse = inverse_magnitude(cx, cx.sub(x, mean)?, &axes, cx.real("epsilon", EPSILON)?)?;
    Ok(vec![
        result,
        cx.cast(mean, DType::F32)?,
        cx.cast(inverse, DType::F32)?,
    ])
}

fn root_mean_square(cx: &Context) -> Result<Vec<Value>> {
    let [x, scale] = cx.operands()?;
    let inverse = inverse_magnitude(cx, x, &trailing_axes(cx, x)?, cx.real("epsilon", EPSILON)?)?;
    Ok(vec![affine(cx, cx.mul(x, inverse)?, scale, None)?, inverse])
}

#[derive(Clone, Copy)]
enum Centering {
    Mean,
    None,
}

/// Normalizes the sum of a layer's output, its bias and a residual.
fn skip(cx: &Context, centering: Centering) -> Result<Vec<Item>> {
    let (shift, bias) = match centering {
        Centering::Mean => cx.up_to().map(|[_, _, _, shift, bias]| (shift, bias))?,
        Centering::None => cx.up_to().map(|[_, _, _, bias]| (None, bias))?,
    };
    let sum = cx.add(cx.plus(cx.operand(0)?, bias)?, cx.operand(1)?)?;
    let last = [resolve_axis(-1, cx.rank(sum))?];
    let normalized = match centering {
        Centering::Mean => standardized(cx, sum, &last, FUSED_EPSILON)?,
        Centering::None => cx.mul(
            sum,
            inverse_magnitude(cx, sum, &last, cx.real("epsilon", FUSED_EPSILON)?)?,
        )?,
    };
    let statistics = cx.failed(fault!("the statistics for training are not supported"));
    Ok(vec![
        affine(cx, normalized, cx.operand(2)?, shift)?.into(),
        statistics.clone(),
        statistics,
        sum.into(),
    ])
}

/// Normalizes the sum of the embeddings of words, positions and segments.
fn embedded(cx: &Context) -> Result<Vec<Value>> {
    let [_, segments, _, _, segment_table, _, shift, mask, positions] = cx.up_to()?;
    let words = cx.operand(0)?;
    let [batch, length] = cx.dims(words)?;
    let look_up = |table, ids| cx.gather(table, from_front(cx, ids, cx.int(0))?, 0);
    let positions = positions.map_or_else(|| cx.iota(&length, &[words]), Ok)?;
    let sum = cx.add(
        look_up(cx.operand(2)?, words)?,
        look_up(cx.operand(3)?, positions)?,
    )?;
    let segments = segment_table
        .zip(segments)
        .map(|(table, ids)| look_up(table, ids));
    let sum = cx.plus(sum, segments.transpose()?)?;
    let lengths = match mask {
        Some(mask) => cx.sum(cx.cast(cx.equal(mask, 1.0)?, DType::I32)?, &[1], false)?,
        None => cx.broadcast_to(cx.int(0), &[batch], &[words])?,
    };
    let normalized = standardized(cx, sum, &[2], FUSED_EPSILON)?;
    Ok(vec![
        affine(cx, normalized, cx.operand(5)?, shift)?,
        lengths,
        sum,
    ])
}

fn local_response(cx: &Context) -> Result<Value> {
    let ([x], size) = (cx.operands()?, cx.attribute::<usize>("size")?);
    ensure!(
        (1..=limits::RESULTS).contains(&size) && cx.rank(x) > 1,
        "a window of {size} channels does not fit {}",
        cx.ty(x)
    );
    let (alpha, beta) = (
        cx.real("alpha", 1e-4)? / size as f64,
        cx.real("beta", 0.75)?,
    );
    let bias = cx.real("bias", 1.0)?;
    Channels::First.as_last(cx, x, &|image| {
        if size % 2 == 1 && cx.rank(image) == 4 {
            let (radius, [bias, alpha, beta]) =
                ((size / 2) as i32, [bias, alpha, beta].map(|x| x as f32));
            return cx.op(
                ops::LocalResponseNormalization {
                    radius,
                    bias,
                    alpha,
                    beta,
                },
                [image],
            );
        }
        let last = cx.rank(image) - 1;
        let squares = cx.pad_axis(
            cx.square(image)?,
            last,
            (((size - 1) / 2).into(), (size / 2).into()),
            0.0,
        )?;
        let shifted = |start: usize| cx.slice(squares, last, start, cx.dim(image, last)?);
        let total =
            (1..size).try_fold(shifted(0)?, |total, start| cx.add(total, shifted(start)?))?;
        cx.mul(image, cx.pow(cx.add(cx.mul(total, alpha)?, bias)?, -beta)?)
    })
}

fn by_length(cx: &Context) -> Result<Value> {
    let [x] = cx.operands()?;
    let axes = [cx.axis("axis", -1, cx.rank(x))?];
    let tiny = f64::from(f32::MIN_POSITIVE);
    let (length, least) = match cx.attribute_or("p", 2_i64)? {
        1 => (cx.sum(cx.abs(x)?, &axes, true)?, tiny),
        2 => (cx.sqrt(cx.sum(cx.square(x)?, &axes, true)?)?, tiny.sqrt()),
        other => return Err(fault!("p must be 1 or 2, not {other}")),
    };
    // A vector of zeros stays so, and one whose squares vanish stays short.
    cx.div(x, cx.maximum(length, least)?)
}

fn mean_and_variance(cx: &Context) -> Result<Value> {
    let [x] = cx.operands()?;
    let axes = cx
        .listed_axes("axes", 1, cx.rank(x))?
        .unwrap_or_else(|| vec![0, 2, 3]);
    let centered = cx.sub(x, cx.mean(x, &axes, true)?)?;
    let deviation = cx.sqrt(cx.mean(cx.square(centered)?, &axes, true)?)?;
    cx.div(centered, cx.add(deviation, cx.real("epsilon", 1e-9)?)?)
}
