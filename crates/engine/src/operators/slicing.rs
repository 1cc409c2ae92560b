//! Operators that cut regular parts out of a tensor.

use litesmith_ir::ops::{Cut, Slicing, StridedSlice};
use litesmith_ir::{Dim, Shape, fault, resolve_axis};
use litesmith_kernels::reference::movement::{Span, slice};
use litesmith_tensor::Tensor;

use crate::call::{Call, Outcome};
use crate::error::Result;

pub(super) fn evaluate(op: &Slicing, call: &Call) -> Result<Vec<Tensor>> {
    match op {
        Slicing::Slice(_) => {
            let spans: Vec<_> = call.ints(1)?.into_iter().map(Span::from).collect();
            let input = call.view(0)?;
            call.fill(|output| slice(input, &spans, output))
        }
        Slicing::StridedSlice(op) => strided_slice(op, call),
        Slicing::Split(_) => split(call, 1, call.axis(0, 1)?),
        Slicing::SplitV(_) => split(call, 0, call.axis(2, 0)?),
        Slicing::Unpack(op) => split(call, 0, resolve_axis(op.axis, call.shape(0)?.len())?),
    }
}

fn strided_slice(op: &StridedSlice, call: &Call) -> Result<Vec<Tensor>> {
    let indices = [call.ints(1)?, call.ints(2)?, call.ints(3)?];
    let ((spans, shape), input) = (spans(op, call.shape(0)?, indices)?, call.view(0)?);
    call.fill(|output| slice(input, &spans, &mut output.reshaped(&shape)?))
}

/// What `[begin, end, strides]` pick along each axis of `shape`, and how many elements.
pub(crate) fn spans(
    op: &StridedSlice,
    shape: &[usize],
    indices: [Vec<i64>; 3],
) -> Result<(Vec<Span>, Vec<usize>)> {
    let known = indices.map(|ints| Vec::from_iter(ints.into_iter().map(|int| Some(Dim::new(int)))));
    let cuts = op.cuts(&Shape::of(shape), [&known[0], &known[1], &known[2]])?;
    let span = |cut: &Cut| match cut {
        Cut::Index(index) => Some((Span::from(index.as_ref()?.fixed()?), 1)),
        Cut::Range(Some(steps)) => {
            let (start, step) = (steps.start.fixed()?, steps.stride);
            Some((Span { start, step }, steps.count.size()?))
        }
        Cut::Range(None) | Cut::NewAxis => None,
    };
    let spans = cuts.iter().filter(|&cut| *cut != Cut::NewAxis).map(span);
    let spans: Option<(Vec<_>, Vec<_>)> = spans.collect();
    Ok(spans.ok_or_else(|| fault!("its indices are out of range"))?)
}

/// Cuts an operand into consecutive parts along an axis, which the results may lack.
fn split(call: &Call, position: usize, axis: usize) -> Result<Vec<Tensor>> {
    let input = call.view(position)?;
    let mut spans = vec![Span::from(0); call.shape(position)?.len()];
    let part = |outcome: &Outcome| {
        let mut shape = outcome.shape.clone();
        if shape.len() < spans.len() {
            shape.insert(axis, 1);
        }
        let part =
            outcome.make(|output| Ok(slice(input, &spans, &mut output.view.reshaped(&shape)?)?));
        spans[axis].start += shape[axis] as i64;
        part
    };
    call.outcomes.iter().map(part).collect()
}
