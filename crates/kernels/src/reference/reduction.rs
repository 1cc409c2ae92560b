//! Combining elements along axes, by segment, and cumulatively.

use litesmith_tensor::{Complex64, DType, bf16, f16};

use super::scalar::{maximum, minimum};
use crate::error::{fits, position};
use crate::number::{Ring, Wide, with_ring};
use crate::view::{rows, rows_mut};
use crate::walk::{Layout, walk};
use crate::{KernelError, Result, View, ViewMut};

/// How elements combine. Of booleans, the maximum is "any" and the minimum "all".
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reduction {
    /// The sum.
    Sum,
    /// The sum over the count. Integers round towards zero.
    Mean,
    /// The product.
    Product,
    /// The greatest.
    Maximum,
    /// The least.
    Minimum,
}

/// A wide type that reductions accumulate in.
trait Accumulator: Wide {
    /// The result for no elements of `dtype`, and how to take in another.
    fn monoid(reduction: Reduction, dtype: DType) -> Result<Monoid<Self>>;

    fn divided(self, count: usize) -> Self;

    /// The nearest value that is finite in `dtype`.
    fn finite(self, _: DType) -> Self {
        self
    }
}

type Monoid<A> = (A, fn(A, A) -> A);

impl Accumulator for f64 {
    fn monoid(reduction: Reduction, _: DType) -> Result<Monoid<Self>> {
        Ok(match reduction {
            Reduction::Sum | Reduction::Mean => (0.0, Ring::plus),
            Reduction::Product => (1.0, Ring::times),
            Reduction::Maximum => (Self::NEG_INFINITY, maximum),
            Reduction::Minimum => (Self::INFINITY, minimum),
        })
    }

    fn divided(self, count: usize) -> Self {
        self / count as Self
    }

    fn finite(self, dtype: DType) -> Self {
        let largest = match dtype {
            DType::F16 => f16::MAX.into(),
            DType::BF16 => bf16::MAX.into(),
            DType::F32 => f32::MAX.into(),
            _ => Self::MAX,
        };
        self.clamp(-largest, largest)
    }
}

impl Accumulator for i128 {
    fn monoid(reduction: Reduction, dtype: DType) -> Result<Monoid<Self>> {
        let (least, greatest) = match dtype {
            DType::Bool => (0, 1),
            _ if dtype.is_signed() => (-1 << (dtype.bits() - 1), (1 << (dtype.bits() - 1)) - 1),
            _ => (0, (1 << dtype.bits()) - 1),
        };
        Ok(match reduction {
            Reduction::Sum | Reduction::Mean => (0, Self::wrapping_add),
            Reduction::Product => (1, Self::wrapping_mul),
            Reduction::Maximum => (least, Ord::max),
            Reduction::Minimum => (greatest, Ord::min),
        })
    }

    fn divided(self, count: usize) -> Self {
        self / count.max(1) as Self
    }
}

impl Accumulator for Complex64 {
    fn monoid(reduction: Reduction, dtype: DType) -> Result<Monoid<Self>> {
        match reduction {
            Reduction::Sum | Reduction::Mean => Ok((Self::ZERO, Ring::plus)),
            Reduction::Product => Ok((Self::ONE, Ring::times)),
            Reduction::Maximum | Reduction::Minimum => Err(KernelError::Type(dtype)),
        }
    }

    fn divided(self, count: usize) -> Self {
        self / count as f64
    }
}

/// Calls `$function` with the [`Accumulator`] of `$dtype`.
macro_rules! accumulating {
    ($dtype:expr, $function:ident $arguments:tt) => {
        match $dtype {
            dtype if dtype.is_float() => $function::<f64> $arguments,
            dtype if dtype.is_complex() => $function::<Complex64> $arguments,
            _ => $function::<i128> $arguments,
        }
    };
}

/// Calls `visit(element, result)` with the position of each element of `shape`, in order, and that
/// of the one among `results` that reducing along `axes` puts it in.
pub(crate) fn for_each_term(
    shape: &[usize],
    axes: &[usize],
    results: usize,
    mut visit: impl FnMut(usize, usize),
) -> Result {
    let mut kept = shape.to_vec();
    for &axis in axes {
        *kept.get_mut(axis).ok_or(KernelError::Shapes)? = 1;
    }
    fits(kept.iter().product::<usize>() == results)?;
    let layouts = [&Layout::dense(shape), &Layout::broadcast(&kept, shape)?];
    walk(shape, layouts, &mut |run| {
        run.positions().for_each(|[from, to]| visit(from, to))
    });
    Ok(())
}

/// Combines the elements along `axes`, which `output` may keep with size 1 or lack.
pub fn reduce(reduction: Reduction, input: View, axes: &[usize], output: &mut ViewMut) -> Result {
    fn typed<A: Accumulator>(
        reduction: Reduction,
        input: View,
        axes: &[usize],
        output: &mut ViewMut,
    ) -> Result {
        let (empty, combine) = A::monoid(reduction, input.dtype)?;
        let values = input.widened::<A>()?;
        output.compute(|results| {
            results.fill(empty);
            for_each_term(input.shape, axes, results.len(), |from, to| {
                results[to] = combine(results[to], values[from]);
            })?;
            if reduction == Reduction::Mean {
                let count = values.len() / results.len();
                results.iter_mut().for_each(|sum| *sum = sum.divided(count));
            }
            Ok(())
        })
    }

    accumulating!(input.dtype, typed(reduction, input, axes, output))
}

/// Combines each row of `width` elements into the row of `output` that `targets` names.
pub(crate) fn reduce_rows(
    reduction: Reduction,
    input: View,
    targets: &[Option<usize>],
    width: usize,
    output: &mut ViewMut,
) -> Result {
    fn typed<A: Accumulator>(
        reduction: Reduction,
        input: View,
        targets: &[Option<usize>],
        width: usize,
        output: &mut ViewMut,
    ) -> Result {
        let (empty, combine) = A::monoid(reduction, input.dtype)?;
        let values = input.widened::<A>()?;
        output.compute(|results| {
            results.fill(empty.finite(input.dtype));
            for (row, target) in rows(&values, width).zip(targets) {
                let Some(target) = target else { continue };
                for (result, &value) in results[target * width..].iter_mut().zip(row) {
                    *result = combine(*result, value);
                }
            }
            Ok(())
        })
    }

    fits(targets.len().checked_mul(width) == Some(input.len()))?;
    accumulating!(input.dtype, typed(reduction, input, targets, width, output))
}

/// Combines the slices of `input` that have the same entry in `segments`, and skips those whose
/// entry is negative. The maximum of an empty segment is the least finite number.
pub fn reduce_segments(
    reduction: Reduction,
    input: View,
    segments: View,
    output: &mut ViewMut,
) -> Result {
    let [_, count, width] = output.view().around(0..1)?;
    let target = |&id: &i64| (id >= 0).then(|| position(id, count)).transpose();
    let targets: Result<Vec<_>> = segments.widened::<i64>()?.iter().map(target).collect();
    reduce_rows(reduction, input, &targets?, width, output)
}

/// Which elements a running sum covers.
#[derive(Debug, Clone, Copy)]
pub struct Scan {
    /// The axis that it runs along.
    pub axis: usize,
    /// Whether each sum leaves out its own element.
    pub exclusive: bool,
    /// Whether it runs from the end.
    pub reverse: bool,
}

/// Running sums.
pub fn cumulative_sum(input: View, scan: Scan, output: &mut ViewMut) -> Result {
    fn typed<R: Ring>(input: View, scan: Scan, output: &mut ViewMut) -> Result {
        let [_, size, inner] = input.around(scan.axis..scan.axis + 1)?;
        let values = input.widened::<R>()?;
        output.compute(|results: &mut [R]| {
            let blocks = rows(&values, size * inner).zip(rows_mut(results, size * inner));
            for (values, results) in blocks {
                let mut sums = vec![R::default(); inner];
                for step in 0..size {
                    let start = inner * if scan.reverse { size - 1 - step } else { step };
                    for (at, sum) in (start..).zip(&mut sums) {
                        let before = std::mem::replace(sum, sum.plus(values[at]));
                        results[at] = if scan.exclusive { before } else { *sum };
                    }
                }
            }
            Ok(())
        })
    }

    fits(input.shape == output.shape)?;
    with_ring!(input.dtype, R => typed::<R>(input, scan, output))
}
