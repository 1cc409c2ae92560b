//! Operators that make tensors: constants, shapes, ranges and random numbers.

use litesmith_tensor::{Bytes, Constant, Tensor};

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Bernoulli", bernoulli),
    Lowering::single("Constant", constant),
    Lowering::single("ConstantOfShape", constant_of_shape),
    Lowering::single("EyeLike", eye),
    Lowering::single("Multinomial", multinomial),
    Lowering::single("RandomNormal", normal),
    Lowering::single("RandomNormalLike", normal),
    Lowering::single("RandomUniform", uniform),
    Lowering::single("RandomUniformLike", uniform),
    Lowering::single("Range", range),
    Lowering::single("Shape", shape),
    Lowering::single("Size", size),
];

fn constant(cx: &Context) -> Result<Value> {
    let [(name, _)] = &cx.node().attributes[..] else {
        return Err(fault!("it needs exactly one attribute"));
    };
    let tensor = match &**name {
        "value_float" => Tensor::scalar(cx.attribute::<f32>(name)?),
        "value_floats" => Tensor::vector(cx.attribute::<Vec<f32>>(name)?),
        "value_int" => Tensor::scalar(cx.attribute::<i64>(name)?),
        "value_ints" => Tensor::vector(cx.attribute::<Vec<i64>>(name)?),
        "value_string" => Tensor::from_strings([], vec![cx.attribute(name)?])?,
        "value_strings" => {
            let strings: Vec<Bytes> = cx.attribute(name)?;
            Tensor::from_strings([strings.len()], strings)?
        }
        _ => return Ok(cx.constant(cx.attribute::<Constant>(name)?)),
    };
    Ok(cx.constant(tensor))
}

fn constant_of_shape(cx: &Context) -> Result<Value> {
    let [shape] = cx.operands()?;
    let element = cx.attribute_or("value", Constant::from(Tensor::scalar(0.0_f32)))?;
    let shape = cx.dims_value(&cx.sizes_in(shape)?, &[])?;
    cx.op(ops::Fill, [shape, cx.constant(element.reshaped([])?)])
}

fn shape(cx: &Context) -> Result<Value> {
    let [x] = cx.operands()?;
    let (dims, rank) = (cx.shape(x), cx.rank(x) as i64);
    let place = |index: i64| (index + if index < 0 { rank } else { 0 }).clamp(0, rank) as usize;
    let start = place(cx.attribute_or("start", 0)?);
    let end = place(cx.attribute_or("end", rank)?).max(start);
    cx.cast(cx.dims_value(&dims[start..end], &[x])?, DType::I64)
}

fn size(cx: &Context) -> Result<Value> {
    let [x] = cx.operands()?;
    cx.dim_as(DType::I64, &cx.shape(x).count(), &[x])
}

fn range(cx: &Context) -> Result<Value> {
    let [start, limit, delta] = cx.operands::<3>()?.map(|bound| cx.reshape(bound, &[]));
    let (start, limit, delta) = (start?, limit?, delta?);
    // A range that runs the wrong way is empty, where LiteRT would fail.
    let step = cx.graph().uniform(delta);
    let is_ordered = cx.graph().dims_in(start).zip(cx.graph().dims_in(limit));
    let is_ordered = is_ordered.is_some_and(|(start, limit)| start[0].is_at_most(&limit[0]));
    let limit = match step {
        Some(step) if step > 0.0 && is_ordered => limit,
        Some(step) if step > 0.0 => cx.maximum(limit, start)?,
        Some(_) => cx.minimum(limit, start)?,
        None => cx.select(
            cx.greater(delta, 0.0)?,
            cx.maximum(limit, start)?,
            cx.minimum(limit, start)?,
        )?,
    };
    cx.op(ops::Range, [start, limit, delta])
}

fn eye(cx: &Context) -> Result<Value> {
    let [x] = cx.operands()?;
    let on_diagonal = cx.equal(
        compose::diagonals::offsets(cx, x)?,
        cx.int(cx.attribute_or("k", 0)?),
    )?;
    cx.cast(
        on_diagonal,
        cx.element_type("dtype")?.unwrap_or(cx.dtype(x)),
    )
}

/// LiteRT's two seeds. Both at 0 ask for other numbers on each run.
fn seeds(cx: &Context) -> Result<(i64, i64)> {
    cx.notice("the random numbers have ONNX's distribution, but differ from ONNX Runtime's");
    Ok(cx
        .optional::<f32>("seed")?
        .map_or((0, 0), |seed| (seed.to_bits().into(), 1)))
}

/// The shape and type of the numbers to draw.
fn drawn(cx: &Context) -> Result<(Value, DType)> {
    let (shape, dtype) = match cx.up_to()? {
        [Some(like)] => (cx.dims_value(&cx.shape(like), &[like])?, cx.dtype(like)),
        [None] => (cx.axes(&cx.attribute::<Vec<usize>>("shape")?), DType::F32),
    };
    Ok((shape, cx.element_type("dtype")?.unwrap_or(dtype)))
}

fn normal(cx: &Context) -> Result<Value> {
    let ((seed, seed2), (shape, dtype)) = (seeds(cx)?, drawn(cx)?);
    let numbers = cx.op(ops::RandomStandardNormal { seed, seed2 }, [shape])?;
    let scaled = cx.mul(numbers, cx.real("scale", 1.0)?)?;
    cx.cast(cx.add(scaled, cx.real("mean", 0.0)?)?, dtype)
}

fn uniform(cx: &Context) -> Result<Value> {
    let ((seed, seed2), (shape, dtype)) = (seeds(cx)?, drawn(cx)?);
    let numbers = cx.op(ops::RandomUniform { seed, seed2 }, [shape])?;
    let (low, high) = (cx.real("low", 0.0)?, cx.real("high", 1.0)?);
    cx.cast(cx.add(cx.mul(numbers, high - low)?, low)?, dtype)
}

fn bernoulli(cx: &Context) -> Result<Value> {
    let ((seed, seed2), (shape, dtype)) = (seeds(cx)?, drawn(cx)?);
    let numbers = cx.op(ops::RandomUniform { seed, seed2 }, [shape])?;
    cx.cast(
        cx.less(numbers, cx.cast(cx.operand(0)?, DType::F32)?)?,
        dtype,
    )
}

fn multinomial(cx: &Context) -> Result<Value> {
    let ([logits], (seed, seed2)) = (cx.operands()?, seeds(cx)?);
    let count = cx.int(cx.attribute_or("sample_size", 1)?);
    let classes = cx.op(ops::Multinomial { seed, seed2 }, [logits, count])?;
    cx.cast(classes, cx.element_type("dtype")?.unwrap_or(DType::I32))
}
