//! What a tensor's elements stand for, whatever their storage.

use std::hash::BuildHasher;

use litesmith_ir::{Quantization, Type};
use litesmith_tensor::{DType, Tensor};
use rustc_hash::FxBuildHasher;

/// A tensor as real numbers. A complex element is two, and a string is its hash.
#[derive(Debug, Clone, PartialEq)]
pub struct Numbers {
    /// The size of each axis.
    pub shape: Vec<usize>,
    /// The elements.
    pub values: Vec<f64>,
    /// The relative error of storing one of them, which is 0 for integers and strings.
    pub precision: f64,
    /// The distance between neighbours, if they are quantized.
    pub step: f64,
}

impl Numbers {
    /// The numbers in a tensor of type `ty`.
    pub fn of(tensor: &Tensor, ty: &Type) -> Self {
        let (step, zero_point) = grid(ty).filter(|_| tensor.dtype().is_integer()).unzip();
        let mut values = match tensor.strings() {
            Some(strings) => {
                let hash = |string| (FxBuildHasher.hash_one(string) >> 16) as f64;
                strings.iter().map(hash).collect()
            }
            None => parts(tensor).to_f64s().unwrap_or_default(),
        };
        if let Some((step, zero_point)) = step.zip(zero_point) {
            values
                .iter_mut()
                .for_each(|x| *x = (*x - zero_point) * step);
        }
        Self {
            shape: tensor.shape().to_vec(),
            values,
            precision: precision(tensor.dtype()),
            step: step.unwrap_or(0.0),
        }
    }

    /// Whether they are counts, indices, truths or strings, which are equal or else wrong.
    pub fn are_exact(&self) -> bool {
        self.precision == 0.0 && self.step == 0.0
    }
}

/// The median size of those that are finite and not zero, which a mask of -1e9 does not sway.
pub(crate) fn typical(values: &[f64]) -> f64 {
    const SAMPLED: usize = 1021;

    // An odd stride does not keep to one channel of a power of two.
    let sampled = values.iter().step_by((values.len() / SAMPLED) | 1);
    let mut sizes = Vec::from_iter(sampled.filter(|x| x.is_normal()).map(|x| x.abs()));
    match sizes.len() {
        0 => 0.0,
        count => *sizes.select_nth_unstable_by(count / 2, f64::total_cmp).1,
    }
}

/// The distance from 1 to the next float of a type. A wider one may be narrowed to float32.
pub(crate) fn precision(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => 2_f64.powi(-10),
        DType::BF16 => 2_f64.powi(-7),
        _ if dtype.is_float() || dtype.is_complex() => f32::EPSILON.into(),
        _ => 0.0,
    }
}

/// The scale and zero point of a type that has one of each.
pub(crate) fn grid(ty: &Type) -> Option<(f64, f64)> {
    match *ty.quantization.as_deref()? {
        Quantization::PerTensor { scale, zero_point } => Some((scale.into(), zero_point as f64)),
        _ => None,
    }
}

/// The type of a complex number's parts, and how many numbers make an element.
pub(crate) fn part_type(dtype: DType) -> (DType, usize) {
    match dtype {
        DType::C64 => (DType::F32, 2),
        DType::C128 => (DType::F64, 2),
        real => (real, 1),
    }
}

/// A flat tensor of the real numbers that make up this one.
pub(crate) fn parts(tensor: &Tensor) -> Tensor {
    let (dtype, count) = part_type(tensor.dtype());
    let flat = |storage| Tensor::from_storage(dtype, [count * tensor.len()], storage).ok();
    let flat = tensor.storage().cloned().and_then(flat);
    flat.unwrap_or_else(|| tensor.clone())
}

/// The tensor of which [`parts`] holds these values.
pub(crate) fn from_parts(dtype: DType, shape: &[usize], values: &[f64]) -> Option<Tensor> {
    let flat = Tensor::from_f64s(part_type(dtype).0, [values.len()], values).ok()?;
    Tensor::from_storage(dtype, shape, flat.storage()?.clone()).ok()
}

/// A tensor of type `from`, as near as the elements of type `to` hold it.
pub fn retyped(tensor: &Tensor, from: &Type, to: &Type) -> Tensor {
    if (from.dtype, grid(from)) == (to.dtype, grid(to)) {
        return tensor.clone();
    }
    // Integers without a scale are taken as they are stored, as a caller would pass them.
    let is_real = |ty: &Type| !ty.dtype.is_integer() || ty.is_quantized();
    let mut values = match is_real(to) {
        true => Numbers::of(tensor, from).values,
        false => tensor.to_f64s().unwrap_or_default(),
    };
    if let Some((step, zero_point)) = grid(to).filter(|_| is_real(from)) {
        (values.iter_mut()).for_each(|x| *x = (*x / step).round() + zero_point);
    }
    from_parts(to.dtype, tensor.shape(), &values).unwrap_or_else(|| tensor.clone())
}
