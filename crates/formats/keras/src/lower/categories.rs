//! Layers that turn numbers into categories, and categories into vectors.

use litesmith_compose::{Side, search_sorted};
use litesmith_tensor::Tensor;

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("CategoryEncoding", |cx| {
        let encoding = Encoding::of(cx, "multi_hot")?;
        encode(
            cx,
            input(cx)?,
            encoding,
            cx.attribute("num_tokens")?,
            DType::F32,
        )
    }),
    // These only guide `adapt`.
    Lowering::single("Discretization", discretize).ignoring(&["num_bins", "epsilon", "summary"]),
    Lowering::single("IntegerLookup", look_up).ignoring(&[
        "vocabulary_size",
        "vocabulary_dtype",
        "has_input_vocabulary",
    ]),
];

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Index,
    OneHot,
    MultiHot,
    Count,
}

impl Encoding {
    fn of(cx: &Context, default: &str) -> Result<Self> {
        require_off(cx, "sparse")?;
        let mut modes = [
            ("int", Self::Index),
            ("one_hot", Self::OneHot),
            ("multi_hot", Self::MultiHot),
            ("binary", Self::MultiHot),
            ("count", Self::Count),
        ];
        modes.sort_by_key(|(name, _)| *name != default);
        choice(cx, "output_mode", &modes)
    }
}

pub(super) fn one_hot(
    b: &Builder,
    indices: Value,
    depth: usize,
    axis: usize,
    dtype: DType,
) -> Result<Value> {
    let (on, off) = (b.scalar(dtype, 1.0)?, b.scalar(dtype, 0.0)?);
    b.op(
        ops::OneHot { axis: axis as i32 },
        [b.cast(indices, DType::I32)?, b.int(depth as i64), on, off],
    )
}

fn encode(
    cx: &Context,
    mut indices: Value,
    encoding: Encoding,
    depth: usize,
    dtype: DType,
) -> Result<Value> {
    let (leading, [last]) = cx.split_dims(indices)?;
    match encoding {
        Encoding::Index => return cx.cast(indices, dtype),
        Encoding::OneHot if last == 1 && (is_keras_2(cx) || !leading.is_empty()) => {
            indices = cx.squeeze(indices, &[leading.len()])?
        }
        _ => {}
    }
    let mut hot = one_hot(cx, indices, depth, cx.rank(indices), DType::F32)?;
    if let Some(weights) = optional_argument(cx, 1, "count_weights")? {
        hot = cx.mul(
            hot,
            cx.append_axes(tensor_as(cx, &weights, DType::F32)?, 1)?,
        )?;
    }
    let axes = [leading.len().min(1)];
    let encoded = match encoding {
        Encoding::MultiHot => cx.reduce_max(hot, &axes, false)?,
        Encoding::Count => cx.sum(hot, &axes, false)?,
        _ => hot,
    };
    cx.cast(encoded, dtype)
}

/// The int32 number of boundaries that are at most each element.
pub(super) fn bucket(b: &Builder, x: Value, boundaries: &[Number]) -> Result<Value> {
    let boundaries = boundaries
        .iter()
        .map(|boundary| boundary.0 as f32)
        .collect();
    b.op(ops::Bucketize { boundaries }, [real(b, x)?])
}

fn discretize(cx: &Context) -> Result<Value> {
    let unadapted = || fault!("the file does not have its boundaries");
    let boundaries = list(cx, "bin_boundaries")?.ok_or_else(unadapted)?;
    let encoding = Encoding::of(cx, "int")?;
    let dtype = match encoding {
        Encoding::Index if is_keras_2(cx) => DType::I64,
        Encoding::Index => DType::I32,
        _ => DType::F32,
    };
    encode(
        cx,
        bucket(cx, input(cx)?, &boundaries)?,
        encoding,
        boundaries.len() + 1,
        dtype,
    )
}

/// The indices are the mask's, those for unknown tokens, and then the vocabulary's.
fn look_up(cx: &Context) -> Result<Value> {
    let (x, encoding) = (cx.cast(input(cx)?, DType::I64)?, Encoding::of(cx, "int")?);
    let (mask, unknown) = (
        setting::<i64>(cx, "mask_token")?,
        setting(cx, "oov_token")?.unwrap_or(-1),
    );
    let buckets = setting::<usize>(cx, "num_oov_indices")?.unwrap_or(1);
    choice(cx, "oov_method", &[("floormod", ())])?;
    for unsupported in ["idf_weights", "salt"] {
        ensure!(
            setting::<Attribute>(cx, unsupported)?.is_none(),
            "{unsupported} is not supported"
        );
    }
    let (stated, adapted) = (
        list::<i64>(cx, "vocabulary")?,
        list::<i64>(cx, "adapted_vocabulary")?,
    );
    let mut tokens = adapted
        .or(stated)
        .ok_or_else(|| fault!("the file does not have its vocabulary"))?;
    let masks = Vec::from_iter(mask.filter(|_| encoding == Encoding::Index));
    ensure!(
        buckets <= litesmith_tensor::limits::TABLE,
        "num_oov_indices is out of range"
    );
    let special = [masks.clone(), vec![unknown; buckets]].concat();
    if !tokens.starts_with(&special) {
        tokens.splice(..0, special.iter().copied());
    }
    let vector = |values: Vec<i64>| cx.constant(Tensor::vector(values));
    let (most, pads) = (
        setting(cx, "max_tokens")?,
        flag(cx, "pad_to_max_tokens", false)?,
    );
    if flag(cx, "invert", false)? {
        let is_known = cx.within(x, 0.0, tokens.len() as f64 - 1.0)?;
        let place = cx.select(is_known, x, tokens.len() as f64)?;
        return cx.gather(vector([tokens, vec![unknown]].concat()), place, 0);
    }

    let mut order: Vec<_> = (special.len()..tokens.len()).collect();
    ensure!(!order.is_empty(), "its vocabulary is empty");
    order.sort_by_key(|&index| tokens[index]);
    let keys = vector(order.iter().map(|&index| tokens[index]).collect());
    let row = |value| cx.expand_dims(cx.flatten(value)?, &[0]);
    let place = cx.reshape(
        search_sorted(cx, row(keys)?, row(x)?, Side::Left)?,
        &cx.shape(x),
    )?;
    let place = cx.minimum(place, order.len() as f64 - 1.0)?;
    let known = cx.gather(
        vector(order.iter().map(|&index| index as i64).collect()),
        place,
        0,
    )?;
    let otherwise = match buckets {
        0 => cx.scalar(DType::I64, -1.0)?,
        _ => cx.add(cx.floor_mod(x, buckets as f64)?, masks.len() as f64)?,
    };
    let mut indices = cx.select(cx.equal(cx.gather(keys, place, 0)?, x)?, known, otherwise)?;
    if let Some(mask) = mask {
        // An index of -1 is in no vector.
        indices = cx.select(
            cx.equal(x, cx.constant(Tensor::scalar(mask)))?,
            masks.len() as f64 - 1.0,
            indices,
        )?;
    }
    let dtype = if is_keras_2(cx) && encoding != Encoding::Index {
        DType::F32
    } else {
        DType::I64
    };
    encode(
        cx,
        indices,
        encoding,
        most.filter(|_| pads).unwrap_or(tokens.len()),
        dtype,
    )
}
