//! Applying a scalar function to every element, with broadcasting.
//!
//! Floats are computed in `f64` and rounded once, which for `+`, `-`, `*`, `/` and the square root
//! gives exactly the result of the narrower arithmetic. Integers are computed in `i128` and wrap.

use std::cmp::Ordering;

use litesmith_tensor::{Bool, Complex64, DType, Element, with_element};

use crate::error::fits;
use crate::number::{Ring, Wide, with_ring};
use crate::walk::{Layout, walk};
use crate::{KernelError, Result, View, ViewMut};

/// A function of one element, for each kind of number that it is defined for.
#[derive(Default, Clone, Copy)]
pub struct Unary<'a> {
    /// For floats.
    pub real: Option<&'a dyn Fn(f64) -> f64>,
    /// For integers, and for booleans as 0 and 1.
    pub integer: Option<&'a dyn Fn(i128) -> i128>,
    /// For complex numbers.
    pub complex: Option<&'a dyn Fn(Complex64) -> Complex64>,
}

/// A function of two elements, for each kind of number that it is defined for.
#[derive(Default, Clone, Copy)]
pub struct Binary {
    /// For floats.
    pub real: Option<fn(f64, f64) -> f64>,
    /// For integers, and for booleans as 0 and 1.
    pub integer: Option<fn(i128, i128) -> Result<i128>>,
    /// For complex numbers.
    pub complex: Option<fn(Complex64, Complex64) -> Complex64>,
}

/// `function` of each element. A complex result that is stored as a float gives its real part.
pub fn unary(function: Unary, input: View, output: &mut ViewMut) -> Result {
    fits(input.len() == output.len())?;
    let undefined = KernelError::Type(input.dtype);
    match input.dtype {
        DType::F32 if output.dtype == DType::F32 => {
            let function = function.real.ok_or(undefined)?;
            for (to, &x) in output.cells::<f32>().iter_mut().zip(&*input.cells::<f32>()) {
                *to = function(x.into()) as f32;
            }
            Ok(())
        }
        dtype if dtype.is_float() => map(function.real.ok_or(undefined)?, input, output),
        dtype if dtype.is_complex() => map(function.complex.ok_or(undefined)?, input, output),
        _ => map(function.integer.ok_or(undefined)?, input, output),
    }
}

fn map<W: Wide>(function: &dyn Fn(W) -> W, input: View, output: &mut ViewMut) -> Result {
    let mut values = input.widened::<W>()?.into_owned();
    values.iter_mut().for_each(|x| *x = function(*x));
    output.store(&values)
}

/// Keeps each element between two bounds, which must be whole numbers or infinite.
pub fn clamp([least, greatest]: [f32; 2], output: &mut ViewMut) -> Result {
    if output.dtype == DType::F32 {
        output
            .cells::<f32>()
            .iter_mut()
            .for_each(|x| *x = x.clamp(least, greatest));
        return Ok(());
    }
    let function = Unary {
        real: Some(&|x| x.clamp(least.into(), greatest.into())),
        integer: Some(&|x| x.clamp(least as i128, greatest as i128)),
        complex: None,
    };
    let bytes = &output.bytes.to_vec();
    let (dtype, shape) = (output.dtype, output.shape);
    unary(
        function,
        View {
            dtype,
            shape,
            bytes,
        },
        output,
    )
}

/// `function` of each pair of elements.
pub fn binary(function: Binary, left: View, right: View, output: &mut ViewMut) -> Result {
    fn typed<T: Element>(function: Binary, operands: [View; 2], output: &mut ViewMut) -> Result {
        let undefined = KernelError::Type(T::DTYPE);
        if const { T::DTYPE.is_float() } {
            let function = function.real.ok_or(undefined)?;
            zip(operands, output, |a: T, b| {
                Ok(function(Wide::widen(a), Wide::widen(b)).narrow::<T>())
            })
        } else if const { T::DTYPE.is_complex() } {
            let function = function.complex.ok_or(undefined)?;
            zip(operands, output, |a: T, b| {
                Ok(function(Wide::widen(a), Wide::widen(b)).narrow::<T>())
            })
        } else {
            let function = function.integer.ok_or(undefined)?;
            zip(operands, output, |a: T, b| {
                Ok(function(Wide::widen(a), Wide::widen(b))?.narrow::<T>())
            })
        }
    }

    with_element!(left.dtype,
        T => typed::<T>(function, [left, right], output),
        _ => Err(KernelError::Type(left.dtype)))
}

/// Whether `accept` holds for the order of each pair. A NaN has no order, nor do two complex
/// numbers that differ.
pub fn compare(
    accept: fn(Option<Ordering>) -> bool,
    left: View,
    right: View,
    output: &mut ViewMut,
) -> Result {
    fn order<T: Element>(a: T, b: T) -> Option<Ordering> {
        if T::DTYPE.is_float() {
            a.to_f64().partial_cmp(&b.to_f64())
        } else if T::DTYPE.is_complex() {
            (a == b).then_some(Ordering::Equal)
        } else {
            Some(i128::widen(a).cmp(&i128::widen(b)))
        }
    }

    with_element!(left.dtype,
        T => zip([left, right], output, |a: T, b| Ok(Bool::from(accept(order(a, b))))),
        _ => Err(KernelError::Type(left.dtype)))
}

pub(crate) fn zip<T: Element, U: Element>(
    [left, right]: [View; 2],
    output: &mut ViewMut,
    function: impl Fn(T, T) -> Result<U>,
) -> Result {
    left.expect(T::DTYPE)?;
    right.expect(T::DTYPE)?;
    output.view().expect(U::DTYPE)?;
    let shape = output.shape;
    let left_layout = Layout::broadcast(left.shape, shape)?;
    let right_layout = Layout::broadcast(right.shape, shape)?;
    let (left, right) = (left.cells::<T>(), right.cells::<T>());
    let mut results = output.cells::<U>().iter_mut();
    let mut outcome = Ok(());
    walk(shape, [&left_layout, &right_layout], &mut |run| {
        for ([a, b], result) in run.positions().zip(&mut results) {
            match function(left[a], right[b]) {
                Ok(value) => *result = value,
                Err(error) => outcome = Err(error),
            }
        }
    });
    outcome
}

/// The element of `chosen` where `condition` holds, and of `other` elsewhere.
pub fn select(condition: View, chosen: View, other: View, output: &mut ViewMut) -> Result {
    condition.expect(DType::Bool)?;
    chosen.expect(output.dtype)?;
    other.expect(output.dtype)?;
    let (shape, width) = (output.shape, chosen.width()?);
    let layouts = [
        &Layout::broadcast(condition.shape, shape)?,
        &Layout::broadcast(chosen.shape, shape)?,
        &Layout::broadcast(other.shape, shape)?,
    ];
    let mut results = output.bytes.chunks_exact_mut(width);
    walk(shape, layouts, &mut |run| {
        for ([flag, a, b], result) in run.positions().zip(&mut results) {
            result.copy_from_slice(match condition.bytes[flag] {
                0 => &other.bytes[b * width..][..width],
                _ => &chosen.bytes[a * width..][..width],
            });
        }
    });
    Ok(())
}

/// `start`, `start + step` and so on. Floats accumulate, as LiteRT's do.
pub fn range(start: View, step: View, output: &mut ViewMut) -> Result {
    fn count_up<R: Ring>(start: View, step: View, output: &mut ViewMut) -> Result {
        let (mut value, step) = (start.widened::<R>()?[0], step.widened::<R>()?[0]);
        output.compute(|values| {
            values.fill_with(|| {
                let next = value.plus(step);
                std::mem::replace(&mut value, next)
            });
            Ok(())
        })
    }

    fits(start.len() == 1 && step.len() == 1)?;
    with_ring!(output.dtype, R => count_up::<R>(start, step, output))
}
