//! Reads a node's settings as Python would: `None` is the default, and a number may stand for a list.

use litesmith_compose::Channels;
use litesmith_ir::{Result, ensure, fault, resolve_axis};
use litesmith_lower::Context;
use litesmith_lower::source::{Attribute, FromAttribute};
use litesmith_tensor::DType;

use crate::model::dtype_named;
use crate::version::Version;

/// Keras's default for small denominators.
pub const EPSILON: f64 = 1e-7;

/// The release of Keras that wrote the node.
pub fn version(cx: &Context) -> Version {
    Version(cx.node().version)
}

pub fn is_keras_2(cx: &Context) -> bool {
    version(cx) < Version::KERAS_3
}

/// A setting, unless it is absent or `None`.
pub fn setting<T: FromAttribute>(cx: &Context, name: &str) -> Result<Option<T>> {
    Ok(cx.optional(name)?.flatten())
}

/// An integer or a float.
pub struct Number(pub f64);

impl FromAttribute for Number {
    fn from_attribute(attribute: &Attribute) -> Option<Self> {
        match *attribute {
            Attribute::Bool(truth) => Some(Self(truth.into())),
            Attribute::Int(integer) => Some(Self(integer as f64)),
            Attribute::Float(number) => Some(Self(number.into())),
            _ => None,
        }
    }
}

/// A list, or its only element.
pub struct Several<T>(pub Vec<T>);

impl<T: FromAttribute> FromAttribute for Several<T> {
    fn from_attribute(attribute: &Attribute) -> Option<Self> {
        if let Attribute::Tensor(array) = attribute {
            let numbers = array
                .tensor()
                .to_i64s()
                .ok()
                .filter(|_| array.dtype().is_integer())?;
            return Self::from_attribute(&Attribute::List(
                numbers.into_iter().map(Attribute::Int).collect(),
            ));
        }
        let only = || Some(vec![T::from_attribute(attribute)?]);
        Vec::from_attribute(attribute).or_else(only).map(Self)
    }
}

pub fn optional_number(cx: &Context, name: &str) -> Result<Option<f64>> {
    Ok(setting(cx, name)?.map(|Number(number)| number))
}

pub fn number(cx: &Context, name: &str, default: f64) -> Result<f64> {
    Ok(optional_number(cx, name)?.unwrap_or(default))
}

pub fn flag(cx: &Context, name: &str, default: bool) -> Result<bool> {
    Ok(number(cx, name, default.into())? != 0.0)
}

/// An integer that fits in 32 bits.
pub fn integer(cx: &Context, name: &str, default: i64) -> Result<i64> {
    let value = setting(cx, name)?.unwrap_or(default);
    ensure!(
        i32::try_from(value).is_ok(),
        "{name} = {value} is out of range"
    );
    Ok(value)
}

pub fn list<T: FromAttribute>(cx: &Context, name: &str) -> Result<Option<Vec<T>>> {
    Ok(setting(cx, name)?.map(|Several(items)| items))
}

/// A size for each of `count` axes, unless the setting is absent. One size serves for all.
pub fn optional_sizes(cx: &Context, name: &str, count: usize) -> Result<Option<Vec<usize>>> {
    let Some(sizes) = list::<usize>(cx, name)? else {
        return Ok(None);
    };
    ensure!(
        sizes.len() == 1 || sizes.len() == count,
        "{name} must have {count} numbers"
    );
    Ok(Some(sizes.into_iter().cycle().take(count).collect()))
}

/// As [`optional_sizes`], and 1 by default.
pub fn sizes(cx: &Context, name: &str, count: usize) -> Result<Vec<usize>> {
    Ok(optional_sizes(cx, name, count)?.unwrap_or_else(|| vec![1; count]))
}

/// Axes in the given order, counted from the front, unless the setting is absent.
pub fn optional_axes(cx: &Context, name: &str, rank: usize) -> Result<Option<Vec<usize>>> {
    let resolve = |axes: Vec<i64>| {
        axes.into_iter()
            .map(|axis| resolve_axis(axis, rank))
            .collect()
    };
    list(cx, name)?.map(resolve).transpose()
}

/// The distinct, ascending axes in the setting `axis`: the last if it is absent, and all for `None`.
pub fn last_axes(cx: &Context, rank: usize) -> Result<Vec<usize>> {
    match cx.node().attribute("axis") {
        Some(_) => all_axes(cx, "axis", rank),
        None => Ok(vec![resolve_axis(-1, rank)?]),
    }
}

/// Distinct, ascending axes; all by default.
pub fn all_axes(cx: &Context, name: &str, rank: usize) -> Result<Vec<usize>> {
    let mut axes = optional_axes(cx, name, rank)?.unwrap_or_else(|| (0..rank).collect());
    axes.sort_unstable();
    axes.dedup();
    Ok(axes)
}

pub fn axis(cx: &Context, name: &str, default: i64, rank: usize) -> Result<usize> {
    match optional_axes(cx, name, rank)?.as_deref() {
        None => resolve_axis(default, rank),
        Some(&[only]) => Ok(only),
        Some(_) => Err(fault!("{name} must be one axis")),
    }
}

/// What a word stands for, in either case. The first choice is the default.
pub fn choice<T: Clone>(cx: &Context, name: &str, choices: &[(&str, T)]) -> Result<T> {
    let word: String = setting(cx, name)?.unwrap_or_else(|| choices[0].0.into());
    let found = choices
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(&word));
    let unknown = || fault!("{name} = {word:?} is not supported");
    Ok(found.ok_or_else(unknown)?.1.clone())
}

/// The layout in the setting `data_format`, by Keras's names or TensorFlow's.
pub fn channels(cx: &Context) -> Result<Channels> {
    let last = ["channels_last", "NWC", "NHWC", "NDHWC"].map(|name| (name, Channels::Last));
    let first = ["channels_first", "NCW", "NCHW", "NCDHW"].map(|name| (name, Channels::First));
    choice(cx, "data_format", &[last, first].concat())
}

/// The axes between the batch and the channels.
pub fn spatial_axes(channels: Channels, rank: usize) -> Vec<usize> {
    (1..rank)
        .filter(|&axis| axis != channels.axis(rank))
        .collect()
}

pub fn dtype(cx: &Context, name: &str) -> Result<Option<DType>> {
    let known = |name: String| {
        let dtype = match &*name {
            "float" => Some(DType::F32),
            "int" => Some(DType::I64),
            _ => dtype_named(&name),
        };
        dtype.ok_or_else(|| fault!("the type {name:?} is not supported"))
    };
    setting(cx, name)?.map(known).transpose()
}

/// Refuses a switch that is on.
pub fn require_off(cx: &Context, name: &str) -> Result<()> {
    ensure!(!flag(cx, name, false)?, "{name}=True is not supported");
    Ok(())
}

/// The value of a key in an attribute that is a map.
pub fn entry<'a>(map: &'a Attribute, key: &str) -> &'a Attribute {
    let found = match map {
        Attribute::Map(entries) => entries.iter().find(|(known, _)| known == key),
        _ => None,
    };
    found.map_or(&Attribute::Null, |(_, value)| value)
}

pub fn text(text: &str) -> Attribute {
    Attribute::Text(text.to_owned().into())
}
