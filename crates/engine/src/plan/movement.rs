//! Planning operators that move elements of any type, or resample them.

use litesmith_ir::ops::{Bordering, Image, Indexing, Layout, ResizeBilinear, Slicing};
use litesmith_ir::{Op, resolve_axis};
use litesmith_kernels::reference::movement::Span;
use litesmith_kernels::reference::resize::Sampling;
use litesmith_kernels::tuned::padding::{Margins, pad};
use litesmith_kernels::tuned::rearrangement::rearrangement;
use litesmith_kernels::tuned::{Kernel, UNBOUNDED, movement, resize};
use litesmith_tensor::{DType, Tensor};

use super::listing::Listing;
use super::site::Site;
use super::{MOST_OPERANDS, Place};
use crate::call::Outcome;
use crate::operators::slicing;

/// Where each result lies.
pub(super) fn plan(site: &Site, listing: &mut Listing) -> Option<Vec<Place>> {
    let (result, node) = (site.result(), site.step.node);
    let data: Vec<_> = (0..site.operands.len())
        .filter(|&at| !site.steers(at))
        .collect();
    let alike = |&at: &usize| {
        site.operand(at)
            .is_some_and(|fact| fact.dtype == result.dtype)
    };
    let uniform = data.iter().all(alike)
        && site
            .outcomes
            .iter()
            .all(|other| other.dtype == result.dtype);
    let width = result
        .dtype
        .size()
        .filter(|_| uniform && site.bounds() == UNBOUNDED)?;
    let input = site.operand(*data.first()?)?;
    let (shape, output) = (&input.shape[..], &result.shape[..]);
    let kernels = match &site.step.op {
        Op::Layout(Layout::Reshape(_) | Layout::ExpandDims(_) | Layout::Squeeze(_)) => {
            return Some(vec![input.place()?]);
        }
        Op::Layout(Layout::Concatenation(op)) => return join(site, op.axis, width, listing),
        Op::Layout(Layout::Pack(op)) => return join(site, op.axis, width, listing),
        Op::Layout(Layout::Transpose(_)) => {
            let order = site.axes(1, 0)?;
            if order.iter().filter(|&&axis| shape[axis] > 1).is_sorted() {
                return Some(vec![input.place()?]);
            }
            vec![movement::transpose(width, shape, &order)?]
        }
        Op::Layout(Layout::BroadcastTo(_)) => vec![movement::broadcast(width, shape, output)?],
        Op::Layout(Layout::Tile(_)) => {
            let sizes = shape.iter().zip(output);
            let tiled: Vec<_> = sizes.flat_map(|(&size, &all)| [all / size, size]).collect();
            let once: Vec<_> = shape.iter().flat_map(|&size| [1, size]).collect();
            vec![movement::broadcast(width, &once, &tiled)?]
        }
        Op::Slicing(op) => slices(site, op, shape, width)?,
        Op::Bordering(Bordering::Pad(_)) => vec![border(site, &result.zero().ok()?)?],
        Op::Bordering(Bordering::PadV2(_)) if site.operand(2)?.constant().is_some() => {
            vec![border(
                site,
                &site
                    .operand(2)?
                    .tensor()
                    .filter(|filler| filler.len() == 1)?,
            )?]
        }
        _ => {
            let places = data.iter().map(|&at| site.operand(at)?.place());
            let places: Vec<_> = places.collect::<Option<_>>()?;
            let emit = |kernel| listing.emit(node, kernel, places.clone());
            return Some(learn(site, width)?.into_iter().map(emit).collect());
        }
    };
    let place = input.place()?;
    let emit = |kernel| listing.emit(node, kernel, vec![place.clone()]);
    Some(kernels.into_iter().map(emit).collect())
}

pub(super) fn resample(site: &Site, op: &ResizeBilinear, listing: &mut Listing) -> Option<Place> {
    let (input, result) = (site.operand(0)?, site.result());
    let sampling = Sampling {
        align_corners: op.align_corners,
        half_pixel_centers: op.half_pixel_centers,
    };
    let (from, sizes) = (
        input.shape[..].try_into().ok()?,
        result.shape.get(1..3)?.try_into().ok()?,
    );
    let kernel = resize::bilinear(input.dtype, sampling, from, sizes)
        .filter(|_| input.dtype == result.dtype)?;
    Some(listing.emit(site.step.node, kernel, vec![input.place()?]))
}

/// Joins the operands along an axis of the result, which they may lack.
fn join(site: &Site, axis: i32, width: usize, listing: &mut Listing) -> Option<Vec<Place>> {
    let result = site.result();
    let rounds = result.shape[..resolve_axis(axis, result.shape.len()).ok()?]
        .iter()
        .product();
    let part = |at: usize| {
        let fact = site
            .operand(at)
            .filter(|_| site.scaling(at) == result.scaling)?;
        Some((fact.len() * width / rounds, fact.place()?))
    };
    let mut parts: Vec<(usize, Place)> =
        (0..site.operands.len()).map(part).collect::<Option<_>>()?;
    while parts.len() > 1 {
        let mut emit = |parts: &[(usize, Place)]| {
            let (sizes, places) = parts.iter().cloned().unzip();
            let kernel = movement::join(rounds, sizes)?;
            Some((
                kernel.size() / rounds,
                listing.emit(site.step.node, kernel, places),
            ))
        };
        parts = parts
            .chunks(MOST_OPERANDS)
            .map(&mut emit)
            .collect::<Option<_>>()?;
    }
    Some(vec![parts.pop()?.1])
}

fn slices(
    site: &Site,
    op: &Slicing,
    shape: &[usize],
    width: usize,
) -> Option<Vec<Box<dyn Kernel>>> {
    let one =
        |spans: &[Span], part: &[usize]| Some(vec![movement::slice(width, shape, spans, part)?]);
    let axis = match op {
        Slicing::Slice(_) => {
            let spans: Vec<_> = site.ints(1)?.into_iter().map(Span::from).collect();
            return one(&spans, &site.result().shape);
        }
        Slicing::StridedSlice(op) => {
            let indices = [site.ints(1)?, site.ints(2)?, site.ints(3)?];
            let (spans, part) = slicing::spans(op, shape, indices).ok()?;
            return one(&spans, &part);
        }
        Slicing::Split(_) => *site.axes(0, 1)?.first()?,
        Slicing::SplitV(_) => *site.axes(2, 0)?.first()?,
        Slicing::Unpack(op) => resolve_axis(op.axis, shape.len()).ok()?,
    };
    let (mut spans, mut part) = (vec![Span::from(0); shape.len()], shape.to_vec());
    let next = |outcome: &Outcome| {
        part[axis] = if outcome.shape.len() < shape.len() {
            1
        } else {
            outcome.shape[axis]
        };
        let kernel = movement::slice(width, shape, &spans, &part);
        spans[axis].start += part[axis] as i64;
        kernel
    };
    site.outcomes.iter().map(next).collect()
}

fn border(site: &Site, filler: &Tensor) -> Option<Box<dyn Kernel>> {
    let (before, sizes) = (
        site.ints(1)?,
        site.shape(0)?.iter().zip(&site.result().shape),
    );
    let margins = before
        .into_iter()
        .step_by(2)
        .zip(sizes)
        .map(|(before, (&size, &padded))| {
            let before = before.try_into().ok()?;
            Some(Margins {
                before,
                size,
                padded,
            })
        });
    pad(&margins.collect::<Option<Vec<_>>>()?, filler.storage()?)
}

/// Whether an operator moves each row along the last axis of its first operand as a whole.
fn keeps_rows(site: &Site) -> Option<bool> {
    let shape = site.shape(0)?;
    Some(match &site.step.op {
        Op::Image(Image::ResizeNearestNeighbor(_)) => true,
        Op::Image(Image::SpaceToBatchNd(_) | Image::BatchToSpaceNd(_)) => {
            site.operand(1)?.len() + 1 < shape.len()
        }
        Op::Bordering(Bordering::MirrorPad(_)) => shape.last() == site.result().shape.last(),
        Op::Indexing(Indexing::Gather(op)) => {
            resolve_axis(op.axis, shape.len()).ok()? + 1 < shape.len()
        }
        _ => false,
    })
}

/// Kernels for any operator, by seeing where its reference kernel moves numbered elements.
fn learn(site: &Site, width: usize) -> Option<Vec<Box<dyn Kernel>>> {
    let row = site
        .result()
        .shape
        .last()
        .copied()
        .filter(|_| keeps_rows(site) == Some(true));
    let in_rows = |shape: &[usize]| match (row, shape) {
        (Some(_), [outer @ .., _]) => [outer, &[1]].concat(),
        _ => shape.to_vec(),
    };
    let (mut tensors, mut lengths, mut next) = (Vec::new(), Vec::new(), 1_u32);
    for position in 0..site.operands.len() {
        let fact = site.operand(position)?;
        tensors.push(Some(if site.steers(position) {
            fact.tensor()?
        } else {
            lengths.push(fact.len() / row.unwrap_or(1));
            let numbers = next..next.checked_add((*lengths.last()?).try_into().ok()?)?;
            next = numbers.end;
            Tensor::new(in_rows(&fact.shape), numbers.collect()).ok()?
        }));
    }
    let numbered = site.outcomes.iter().map(|outcome| Outcome {
        dtype: DType::U32,
        shape: in_rows(&outcome.shape),
        scaling: None,
    });
    let filler = match site.step.op {
        Op::Image(Image::SpaceToBatchNd(_)) => site.result().zero().ok()?.storage()?.to_vec(),
        _ => vec![0; width],
    };
    let kernel = |numbers: &Tensor| {
        rearrangement(
            &lengths,
            &numbers.values().ok()?,
            filler.repeat(row.unwrap_or(1)),
        )
    };
    site.evaluate(tensors, numbered.collect())?
        .iter()
        .map(kernel)
        .collect()
}
