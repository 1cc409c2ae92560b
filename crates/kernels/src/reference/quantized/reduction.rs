//! Sums and products of many quantized elements.

use litesmith_tensor::DType;

use super::Rounding;
use crate::error::fits;
use crate::fixed_point::Multiplier;
use crate::reference::reduction::{self, Reduction, Scan};
use crate::{Buffer, Operand, Result, Target};

/// Combines the elements along `axes`.
pub fn reduce(reduction: Reduction, input: Operand, axes: &[usize], output: &mut Target) -> Result {
    let (from, to) = (f64::from(input.scale()?), f64::from(output.scale()?));
    let count = (input.view.len() / output.view.len().max(1)).max(1);
    let mut ratio = Multiplier::new(from / to);
    match reduction {
        Reduction::Maximum | Reduction::Minimum => {
            return reduction::reduce(reduction, input.view, axes, &mut output.view);
        }
        Reduction::Product => {
            // Each factor is scaled as it comes, so that the product stays in 32 bits.
            let step = Multiplier::new(from / to.powf(1.0 / count as f64));
            let mut products = vec![None; output.view.len()];
            let offsets = input.offsets()?;
            reduction::for_each_term(input.view.shape, axes, products.len(), |from, to| {
                let scaled = |product: i64| step.apply_wide(product.saturating_mul(offsets[from]));
                products[to] = Some(products[to].map_or(offsets[from], scaled));
            })?;
            return output.store(products.iter().map(|x| step.apply_wide(x.unwrap_or(0))));
        }
        Reduction::Mean => ratio = mean_ratio(ratio, count),
        Reduction::Sum => {}
    }
    let mut sums = Buffer::zeros(DType::I64, output.view.shape)?;
    reduction::reduce(
        Reduction::Sum,
        input.centred()?.view(),
        axes,
        &mut sums.view_mut(),
    )?;
    output.store(sums.view().cells().iter().map(|&sum| ratio.apply(sum)))
}

/// `ratio / count`.
pub(crate) fn mean_ratio(ratio: Multiplier, count: usize) -> Multiplier {
    let bits = count.ilog2().cast_signed().min(32).min(31 + ratio.exponent);
    Multiplier {
        significand: (ratio.significand << bits) / count as i64,
        exponent: ratio.exponent - bits,
    }
}

/// The running sums along an axis.
pub fn cumulative_sum(
    input: Operand,
    scan: Scan,
    rounding: Rounding,
    output: &mut Target,
) -> Result {
    let mut sums = Buffer::zeros(DType::I64, output.view.shape)?;
    reduction::cumulative_sum(input.centred()?.view(), scan, &mut sums.view_mut())?;
    store_sums(&sums.view().cells(), input, rounding, output)
}

/// The sum of arrays of one shape, on the grid of the first.
pub fn add_all(terms: &[Operand], rounding: Rounding, output: &mut Target) -> Result {
    let mut sums = vec![0; output.view.len()];
    for term in terms {
        fits(term.view.shape == output.view.shape && term.affine()? == terms[0].affine()?)?;
        let pairs = sums.iter_mut().zip(term.offsets()?);
        pairs.for_each(|(sum, x)| *sum += x);
    }
    fits(!terms.is_empty())?;
    store_sums(&sums, terms[0], rounding, output)
}

/// Only TFLite Micro has these two kernels, and it starts its sums from a stored 0, not a real one.
fn store_sums(sums: &[i64], term: Operand, rounding: Rounding, output: &mut Target) -> Result {
    let start = match rounding {
        Rounding::LiteRt => 0,
        Rounding::Micro => -term.affine()?.zero_point,
    };
    let bits = if term.view.dtype.bits() == 8 { 19 } else { 0 };
    let ratio = Multiplier::new(libm::ldexp(term.ratio_to(output)?, -bits));
    let scaled = |sum: &i64| ratio.apply((start + sum).saturating_mul(1 << bits));
    output.store(sums.iter().map(scaled))
}
