//! A node's tensors: the arguments of its call, their masks, and its weights.

use litesmith_ir::{Builder, Dim, Result, Value, ensure, fault};
use litesmith_lower::source::Attribute;
use litesmith_lower::{Context, Item};
use litesmith_tensor::{Constant, DType, Tensor};

use super::settings::setting;
use crate::model::literal;

/// An argument, by its position or its name, unless it is absent or `None`.
pub fn optional_argument(cx: &Context, position: usize, name: &str) -> Result<Option<Attribute>> {
    Ok(setting(cx, &position.to_string())?.or(setting(cx, name)?))
}

pub fn argument(cx: &Context, position: usize, name: &str) -> Result<Attribute> {
    let found = optional_argument(cx, position, name)?;
    found.ok_or_else(|| fault!("the argument {name:?} is missing"))
}

/// All the arguments that are given by position.
pub fn positional(cx: &Context) -> Result<Vec<Attribute>> {
    let given = (0..).map_while(|position: usize| cx.optional(&position.to_string()).transpose());
    given.collect()
}

/// The first argument, whatever the layer or operation calls it.
pub fn first_argument(cx: &Context) -> Result<Attribute> {
    for name in [
        "0",
        "inputs",
        "x",
        "x1",
        "sequences",
        "query",
        "data",
        "images",
    ] {
        if let Some(found) = setting(cx, name)? {
            return Ok(found);
        }
    }
    Err(fault!("it is called on nothing"))
}

/// The leaves of nested lists and maps, in Keras's order.
pub fn leaves(value: &Attribute) -> Vec<&Attribute> {
    match value {
        Attribute::List(values) => values.iter().flat_map(leaves).collect(),
        Attribute::Map(entries) => entries
            .iter()
            .flat_map(|(_, value)| leaves(value))
            .collect(),
        leaf => vec![leaf],
    }
}

/// A tensor with its mask.
pub fn item(cx: &Context, value: &Attribute) -> Result<Item> {
    match value {
        Attribute::Input(position) => cx.item(*position).cloned(),
        _ => tensor(cx, value).map(Item::from),
    }
}

/// The tensors in a structure, with their masks.
pub fn items(cx: &Context, value: &Attribute) -> Result<Vec<Item>> {
    leaves(value)
        .into_iter()
        .map(|leaf| item(cx, leaf))
        .collect()
}

/// The tensors of the first argument, with any masks that the call states in place of their own.
pub fn inputs(cx: &Context) -> Result<Vec<Item>> {
    let mut inputs = items(cx, &first_argument(cx)?)?;
    let stated = setting(cx, "mask")?.unwrap_or(Attribute::Null);
    for (input, mask) in inputs.iter_mut().zip(leaves(&stated)) {
        if *mask != Attribute::Null {
            *input = Item::masked(cx.tensor(input)?, Some(tensor(cx, mask)?));
        }
    }
    Ok(inputs)
}

/// A layer's one input, in float32 if it is a float, and its mask.
pub fn masked_input(cx: &Context) -> Result<(Value, Option<Value>)> {
    match &inputs(cx)?[..] {
        [only] => Ok((working(cx, cx.tensor(only)?)?, only.mask())),
        several => Err(fault!("it takes one tensor, not {}", several.len())),
    }
}

/// A layer's one input, in float32 if it is a float.
pub fn input(cx: &Context) -> Result<Value> {
    Ok(masked_input(cx)?.0)
}

/// A layer's one input, in float32 whatever it is.
pub fn real_input(cx: &Context) -> Result<Value> {
    real(cx, input(cx)?)
}

pub fn real(b: &Builder, value: Value) -> Result<Value> {
    ensure!(
        !b.dtype(value).is_complex(),
        "complex numbers are not supported here"
    );
    b.cast(value, DType::F32)
}

/// A float in float32, and anything else as it is.
pub fn working(b: &Builder, value: Value) -> Result<Value> {
    match b.dtype(value).is_float() {
        true => real(b, value),
        false => Ok(value),
    }
}

/// Where a value is not zero.
pub fn truth(b: &Builder, value: Value) -> Result<Value> {
    match b.dtype(value) {
        DType::Bool => Ok(value),
        _ => b.not_equal(value, 0.0),
    }
}

/// A weight in float32. A wrapper may have put a tensor of its own in its place.
pub fn weight(cx: &Context, name: &str) -> Result<Value> {
    match cx.attribute(name)? {
        // The builder leaves a cast that would double a large constant to run time.
        Attribute::Tensor(weight) if weight.dtype() != DType::F32 => {
            Ok(cx.constant(widened(&weight)?))
        }
        weight => tensor(cx, &weight),
    }
}

fn widened(weight: &Constant) -> Result<Tensor> {
    Ok(Tensor::from_f64s(
        DType::F32,
        weight.shape(),
        &weight.tensor().to_f64s()?,
    )?)
}

/// A weight that the layer's settings may leave out.
pub fn optional_weight(cx: &Context, name: &str) -> Result<Option<Value>> {
    cx.node()
        .attribute(name)
        .map(|_| weight(cx, name))
        .transpose()
}

/// Checks that the size in a setting is the one that the weights have.
pub fn check_size(cx: &Context, name: &str, found: &Dim) -> Result<()> {
    let stated = setting::<usize>(cx, name)?;
    let fits = stated.is_none_or(|stated| !found.differs_from(&stated.into()));
    ensure!(
        fits,
        "{name} is {}, but the weights have {found}",
        stated.unwrap_or(0)
    );
    Ok(())
}

/// A value as a tensor of its own type.
pub fn tensor(cx: &Context, value: &Attribute) -> Result<Value> {
    match value {
        Attribute::Input(position) => cx.operand(*position),
        _ => tensor_as(cx, value, common_type(cx, &[value])?),
    }
}

/// A tensor, a number, or lists of those, as one tensor of `dtype`.
pub fn tensor_as(cx: &Context, value: &Attribute, dtype: DType) -> Result<Value> {
    if let Some(constant) = literal(value, dtype) {
        return Ok(cx.constant(constant?));
    }
    match value {
        Attribute::Input(position) => cx.cast(cx.operand(*position)?, dtype),
        Attribute::Tensor(constant) => cx.cast(cx.constant(constant.clone()), dtype),
        Attribute::List(parts) => {
            let parts = parts.iter().map(|part| tensor_as(cx, part, dtype));
            cx.pack(&parts.collect::<Result<Vec<_>>>()?, 0)
        }
        Attribute::Unreadable(reason) => Err(fault!("an argument cannot be read: {reason}")),
        _ => Err(fault!("an argument must be a tensor or a number")),
    }
}

/// The type in which values meet. A Python number takes a tensor's type if that is of its kind.
pub fn common_type(cx: &Context, values: &[&Attribute]) -> Result<DType> {
    let (mut of_tensors, mut of_numbers) = (None, DType::Bool);
    for leaf in values.iter().flat_map(|value| leaves(value)) {
        let dtype = match leaf {
            Attribute::Input(position) => cx.dtype(cx.operand(*position)?),
            Attribute::Tensor(constant) => constant.dtype(),
            Attribute::Bool(_) => continue,
            number => {
                let is_float = matches!(number, Attribute::Float(_));
                of_numbers =
                    promoted_type(of_numbers, if is_float { DType::F32 } else { DType::I32 });
                continue;
            }
        };
        of_tensors = Some(promoted_type(of_tensors.unwrap_or(dtype), dtype));
    }
    Ok(match of_tensors {
        Some(dtype) if dtype.is_integer() && of_numbers.is_integer() => dtype,
        Some(dtype) => promoted_type(dtype, of_numbers),
        None => of_numbers,
    })
}

fn promoted_type(one: DType, other: DType) -> DType {
    let wider = if one.bits() >= other.bits() {
        one
    } else {
        other
    };
    match [one, other] {
        _ if one.is_complex() => one,
        _ if other.is_complex() => other,
        _ if one.is_float() || other.is_float() => DType::F32,
        [DType::Bool, only] | [only, DType::Bool] => only,
        _ if one.is_signed() == other.is_signed() => wider,
        _ => {
            let bits = |dtype: DType| dtype.bits() << usize::from(dtype.is_unsigned());
            let mut signed = [DType::I16, DType::I32].into_iter();
            signed
                .find(|dtype| dtype.bits() >= bits(one).max(bits(other)))
                .unwrap_or(DType::I64)
        }
    }
}

/// Values as tensors of their common type.
pub fn promoted(cx: &Context, values: &[&Attribute]) -> Result<Vec<Value>> {
    let dtype = common_type(cx, values)?;
    values
        .iter()
        .map(|value| tensor_as(cx, value, dtype))
        .collect()
}

/// A mask with axes added at its end, so that it broadcasts over `value`.
pub fn spread_mask(b: &Builder, mask: Value, value: Value) -> Result<Value> {
    b.append_axes(truth(b, mask)?, b.rank(value).saturating_sub(b.rank(mask)))
}

/// Converts to a type, and gives what lies beyond its range the nearest value within it.
pub fn saturated(b: &Builder, x: Value, to: DType) -> Result<Value> {
    let from = b.dtype(x);
    let range = |dtype: DType| match dtype {
        DType::Bool => (0.0, 1.0),
        DType::F16 => (-65504.0, 65504.0),
        _ if dtype.is_float() => (f32::MIN.into(), f32::MAX.into()),
        _ => {
            let end = 2_f64.powi(dtype.bits() as i32 - i32::from(dtype.is_signed()));
            let below = if from.is_float() {
                f64::from((end as f32).next_down())
            } else {
                end
            };
            (
                if dtype.is_signed() { -end } else { 0.0 },
                below.min(end - 1.0),
            )
        }
    };
    let (own, wanted) = (range(from), range(to));
    b.cast(b.clamp(x, own.0.max(wanted.0), own.1.min(wanted.1))?, to)
}
