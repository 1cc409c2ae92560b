//! Random numbers. Those of the stateless operators are TensorFlow's own, for the same seed.

use litesmith_compose::Philox;
use litesmith_compose::special::normal_quantile;
use litesmith_ir::Type;

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("RandomUniform", |cx| {
        typed(cx, uniform(cx, cx.operand(0)?)?)
    }),
    Lowering::single("RandomStandardNormal", normal),
    Lowering::single("TruncatedNormal", |cx| {
        truncated_normal(cx, uniform(cx, cx.operand(0)?)?)
    }),
    Lowering::single("RandomUniformInt", integers).ignoring(&["Tout"]),
    Lowering::single("RandomShuffle", shuffle),
    Lowering::single("Multinomial", multinomial),
    seeded("StatelessRandomUniform", |cx| draw(cx, Philox::uniform)),
    seeded("StatelessRandomUniformV2", |cx| draw(cx, Philox::uniform)),
    seeded("StatelessRandomNormal", |cx| draw(cx, Philox::normal)),
    seeded("StatelessRandomNormalV2", |cx| draw(cx, Philox::normal)),
    seeded("StatelessRandomUniformFullInt", |cx| {
        draw(cx, Philox::integers)
    }),
    seeded("StatelessRandomUniformFullIntV2", |cx| {
        draw(cx, Philox::integers)
    }),
    seeded("StatelessRandomUniformInt", seeded_integers),
    seeded("StatelessRandomUniformIntV2", seeded_integers),
    seeded("StatelessTruncatedNormal", seeded_truncated_normal),
    seeded("StatelessTruncatedNormalV2", seeded_truncated_normal),
    Lowering::multiple("StatelessRandomGetKeyCounter", key_and_counter).ignoring(&["Tseed"]),
    Lowering::multiple("StatelessRandomGetKeyCounterAlg", key_and_counter).ignoring(&["Tseed"]),
    Lowering::single("StatelessRandomGetAlg", |cx| Ok(cx.int(PHILOX))),
];

/// The numbers of algorithms. The automatic choice is Philox on a processor.
const PHILOX: i64 = 1;
const AUTOMATIC: i64 = 3;

/// The key under which a seed is scrambled.
const SEED_KEY: u64 = 0x0246_1e29_3ec8_f720;

/// The normal distribution function at -2, where a truncated one starts.
const TRUNCATED_SHARE: f64 = 0.022_750_131_948_179_21;

const fn seeded(operator: &'static str, lower: fn(&Context) -> Result<Value>) -> Lowering {
    Lowering::single(operator, lower).ignoring(&["Tseed", "dtype"])
}

fn seeds(cx: &Context) -> Result<(i64, i64)> {
    Ok((cx.attribute_or("seed", 0)?, cx.attribute_or("seed2", 0)?))
}

fn dtype(cx: &Context) -> Result<DType> {
    cx.attribute_or("dtype", DType::F32)
}

fn typed(cx: &Context, numbers: Value) -> Result<Value> {
    cx.cast(numbers, dtype(cx)?)
}

fn uniform(cx: &Context, shape: Value) -> Result<Value> {
    let (seed, seed2) = seeds(cx)?;
    let numbers = cx.op(
        ops::RandomUniform { seed, seed2 },
        [cx.cast(shape, DType::I32)?],
    )?;
    // Rounding to fewer bits must not reach 1.
    let levels = match dtype(cx)? {
        DType::F16 => 1024.0,
        DType::BF16 => 128.0,
        _ => return Ok(numbers),
    };
    cx.div(cx.floor(cx.mul(numbers, levels)?)?, levels)
}

fn normal(cx: &Context) -> Result<Value> {
    let ((seed, seed2), shape) = (seeds(cx)?, cx.cast(cx.operand(0)?, DType::I32)?);
    typed(
        cx,
        cx.op(ops::RandomStandardNormal { seed, seed2 }, [shape])?,
    )
}

fn notice_other_numbers(cx: &Context) {
    cx.notice("the random numbers have TensorFlow's distribution, but differ for the same seed");
}

/// TensorFlow draws again until a number lies within 2. Here the distribution is inverted.
fn truncated_normal(cx: &Context, uniform: Value) -> Result<Value> {
    notice_other_numbers(cx);
    let shares = cx.add(
        cx.mul(uniform, 1.0 - 2.0 * TRUNCATED_SHARE)?,
        TRUNCATED_SHARE,
    )?;
    typed(cx, cx.clamp(normal_quantile(cx, shares)?, -2.0, 2.0)?)
}

/// A stream whose key is drawn anew in each call.
fn fresh_stream(cx: &Context) -> Result<Philox> {
    notice_other_numbers(cx);
    let halves = cx.mul(uniform(cx, cx.ints(&[2]))?, f64::from(1 << 23))?;
    let key = cx.bitcast(cx.cast(halves, DType::I32)?, DType::I64)?;
    Ok(Philox {
        key,
        counter: cx.vector(DType::I64, &[0.0; 2])?,
    })
}

/// Gives the first input's shape to a vector that `numbers` makes for its count.
fn shaped(cx: &Context, numbers: &dyn Fn(&Dim) -> Result<Value>) -> Result<Value> {
    let dims = cx.sizes_in(cx.operand(0)?)?;
    cx.reshape(numbers(&dims.iter().product())?, &dims)
}

fn integers(cx: &Context) -> Result<Value> {
    let ([_, low, high], stream) = (cx.operands()?, fresh_stream(cx)?);
    shaped(cx, &|count| stream.integers_between(cx, low, high, count))
}

fn shuffle(cx: &Context) -> Result<Value> {
    let [input] = cx.operands()?;
    let Some(length) = cx.shape(input).first().cloned() else {
        return seeds(cx).map(|_| input);
    };
    let keys = fresh_stream(cx)?.integers(cx, DType::I32, &length)?;
    let sorted = cx.multi(ops::TopK, [keys, cx.dim_value(&length, &[input])?])?;
    cx.gather(input, sorted[1], 0)
}

fn multinomial(cx: &Context) -> Result<Value> {
    let ([logits, samples], (seed, seed2)) = (cx.operands()?, seeds(cx)?);
    let ([rows, _], [columns]) = (cx.dims(logits)?, cx.sizes(samples)?);
    let ty = Type::new(
        cx.attribute_or("output_dtype", DType::I64)?,
        [rows, columns],
    );
    let operands = [cx.cast(logits, DType::F32)?, samples];
    Ok(cx.declare(ops::Multinomial { seed, seed2 }, &operands, &[], vec![ty])?[0])
}

/// The stream of a seed of two integers: its scrambled bits are the key and the high counter.
fn scrambled(cx: &Context, seed: Value) -> Result<Philox> {
    let key = cx.constant(litesmith_tensor::Tensor::scalar(SEED_KEY));
    let counter = cx.cast(seed, DType::I64)?;
    let [key, high] =
        cx.components(Philox { key, counter }.integers(cx, DType::I64, &Dim::new(2))?)?;
    let counter = cx.pack(&[cx.scalar(DType::I64, 0.0)?, high], 0)?;
    Ok(Philox { key, counter })
}

fn key_and_counter(cx: &Context) -> Result<Vec<Value>> {
    let Philox { key, counter } = scrambled(cx, cx.operand(0)?)?;
    let unsigned = |bits| cx.bitcast(cx.flatten(bits)?, DType::U64);
    Ok(vec![unsigned(key)?, unsigned(counter)?, cx.int(PHILOX)])
}

/// The stream that the inputs after the shape state, and the inputs after those.
fn stream(cx: &Context) -> Result<(Philox, Vec<Value>)> {
    match &cx.all_operands()?[..] {
        [_, key, counter, algorithm, rest @ ..] if cx.dtype(*key) == DType::U64 => {
            let algorithm = cx.constant_int(*algorithm, "the algorithm")?;
            ensure!(
                [PHILOX, AUTOMATIC].contains(&algorithm),
                "only the Philox algorithm is supported"
            );
            Ok((
                Philox {
                    key: *key,
                    counter: *counter,
                },
                rest.to_vec(),
            ))
        }
        [_, seed, rest @ ..] => Ok((scrambled(cx, *seed)?, rest.to_vec())),
        _ => Err(fault!("the seed is missing")),
    }
}

fn draw(
    cx: &Context,
    numbers: fn(&Philox, &Builder, DType, &Dim) -> Result<Value>,
) -> Result<Value> {
    let (stream, _) = stream(cx)?;
    shaped(cx, &|count| numbers(&stream, cx, dtype(cx)?, count))
}

fn seeded_integers(cx: &Context) -> Result<Value> {
    let (stream, bounds) = stream(cx)?;
    let [low, high] = bounds[..] else {
        return Err(fault!("it needs two bounds"));
    };
    shaped(cx, &|count| stream.integers_between(cx, low, high, count))
}

fn seeded_truncated_normal(cx: &Context) -> Result<Value> {
    let (stream, _) = stream(cx)?;
    truncated_normal(
        cx,
        shaped(cx, &|count| stream.uniform(cx, DType::F32, count))?,
    )
}
