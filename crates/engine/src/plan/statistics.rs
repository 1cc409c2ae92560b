//! Planning reductions and normalizations.

use litesmith_ir::ops::{Normalization, Reduction};
use litesmith_ir::{Op, resolve_axis};
use litesmith_kernels::tuned::quantized::rows as quantized;
use litesmith_kernels::tuned::rows::{self, Extents, Statistic};

use super::Place;
use super::listing::Listing;
use super::site::{Kind, Site};

pub(super) fn plan(site: &Site, listing: &mut Listing) -> Option<Place> {
    let (input, shape) = (site.operand(0)?, site.shape(0)?);
    let codings = match (site.kind(0)?, site.result_kind()?) {
        (Kind::Real, Kind::Real) => None,
        (Kind::Quantized(input), Kind::Quantized(output)) => Some([input, output]),
        _ => return None,
    };
    let kernel = match (&site.step.op, codings) {
        (Op::Normalization(Normalization::Softmax(op)), _) => {
            let width = *shape.last()?;
            let count = input.len() / width;
            match codings {
                None => rows::normalize(rows::Normalization::Softmax(op.beta), count, width),
                Some(codings) => {
                    quantized::softmax(op.beta, site.rounding, [count, width], codings)
                }
            }
        }
        (Op::Normalization(Normalization::LayerNorm(op)), None) => {
            let axes = op
                .axes
                .iter()
                .map(|&axis| resolve_axis(axis, shape.len()).ok());
            let extents = adjacent(shape, &axes.collect::<Option<Vec<_>>>()?);
            let Extents { outer, size, .. } = extents.filter(|extents| extents.inner == 1)?;
            rows::normalize(rows::Normalization::Layer(op.epsilon), outer, size)
        }
        (Op::Reduction(op), _) => {
            let statistic = match op {
                Reduction::Mean(_) => Statistic::Mean,
                Reduction::ReduceMax(_) => Statistic::Maximum,
                Reduction::ReduceMin(_) => Statistic::Minimum,
                Reduction::Sum(_) => Statistic::Sum,
                _ => return None,
            };
            let extents = adjacent(shape, &site.axes(1, 0)?)?;
            match codings {
                None => rows::reduce(statistic, extents),
                Some(codings) => quantized::reduce(statistic, extents, codings),
            }
        }
        _ => None,
    };
    Some(listing.emit(site.step.node, kernel?, vec![input.place()?]))
}

/// The numbers of elements before, along and after `axes`, if they are adjacent.
fn adjacent(shape: &[usize], axes: &[usize]) -> Option<Extents> {
    let span = *axes.iter().min()?..axes.iter().max()? + 1;
    let whole = span
        .clone()
        .all(|axis| axes.contains(&axis) || shape[axis] == 1);
    whole.then(|| Extents {
        outer: shape[..span.start].iter().product(),
        size: shape[span.clone()].iter().product(),
        inner: shape[span.end..].iter().product(),
    })
}
