//! Copying evenly spaced elements: slices, padding, broadcasts and transposes.

use bytemuck::Pod;

use crate::error::{fits, position, require};
use crate::walk::{Layout, walk};
use crate::{Result, View, ViewMut};

/// Evenly spaced positions along an axis. The array on the other side says how many.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    /// The first position.
    pub start: i64,
    /// The distance to the next, which may be negative.
    pub step: i64,
}

impl Span {
    /// Consecutive positions.
    pub const fn from(start: i64) -> Self {
        Self { start, step: 1 }
    }
}

/// Where the elements of `part` lie in `whole`.
pub(crate) fn spanned(whole: &[usize], spans: &[Span], part: &[usize]) -> Result<Layout> {
    fits(whole.len() == spans.len() && whole.len() == part.len())?;
    let mut layout = Layout::dense(whole);
    if part.contains(&0) {
        return Ok(layout);
    }
    for (axis, span) in spans.iter().enumerate() {
        let step = if part[axis] == 1 { 1 } else { span.step };
        let reach = step.saturating_mul(part[axis] as i64 - 1);
        let first = position(span.start, whole[axis])?;
        position(span.start.saturating_add(reach), whole[axis])?;
        layout.start += first * layout.strides[axis].cast_unsigned();
        layout.strides[axis] *= step as isize;
    }
    Ok(layout)
}

/// Copies an array of `shape` from one layout to another.
pub(crate) fn copy(
    shape: &[usize],
    (input, from): (View, &Layout),
    (output, to): (&mut ViewMut, &Layout),
) -> Result {
    /// Moves elements as byte arrays, which need no alignment.
    fn sized<T: Pod>(shape: &[usize], layouts: [&Layout; 2], input: &[u8], output: &mut [u8]) {
        let input: &[T] = bytemuck::cast_slice(input);
        let output: &mut [T] = bytemuck::cast_slice_mut(output);
        walk(shape, layouts, &mut |run| match (run.start, run.step) {
            ([from, to], [1, 1]) => {
                output[to..][..run.len].copy_from_slice(&input[from..][..run.len]);
            }
            _ => run
                .positions()
                .for_each(|[from, to]| output[to] = input[from]),
        });
    }

    input.expect(output.dtype)?;
    let copy = match input.width()? {
        1 => sized::<[u8; 1]>,
        2 => sized::<[u8; 2]>,
        4 => sized::<[u8; 4]>,
        8 => sized::<[u8; 8]>,
        _ => sized::<[u8; 16]>,
    };
    copy(shape, [from, to], input.bytes, output.bytes);
    Ok(())
}

fn read(input: View, from: &Layout, output: &mut ViewMut) -> Result {
    let shape = output.shape;
    copy(shape, (input, from), (output, &Layout::dense(shape)))
}

/// The part of `input` that `spans` pick.
pub fn slice(input: View, spans: &[Span], output: &mut ViewMut) -> Result {
    read(input, &spanned(input.shape, spans, output.shape)?, output)
}

/// Writes `input` over the part of `output` that `spans` pick, and leaves the rest.
pub fn embed(input: View, spans: &[Span], output: &mut ViewMut) -> Result {
    let to = spanned(output.shape, spans, input.shape)?;
    copy(
        input.shape,
        (input, &Layout::dense(input.shape)),
        (output, &to),
    )
}

/// `input`, repeated along the axes that it lacks or that have size 1.
pub fn broadcast(input: View, output: &mut ViewMut) -> Result {
    read(
        input,
        &Layout::broadcast(input.shape, output.shape)?,
        output,
    )
}

/// `input` at `spans`, and the one element of `filler` everywhere else.
pub fn pad(input: View, spans: &[Span], filler: View, output: &mut ViewMut) -> Result {
    broadcast(filler.reshaped(&[])?, output)?;
    embed(input, spans, output)
}

/// The array whose axis `i` is axis `order[i]` of `input`, in row-major order.
pub fn transpose(input: View, order: &[usize], output: &mut ViewMut) -> Result {
    let rank = input.shape.len();
    require(
        order.len() == rank && (0..rank).all(|axis| order.contains(&axis)),
        "a permutation must name each axis once",
    )?;
    let dense = Layout::dense(input.shape).strides;
    let strides = order.iter().map(|&axis| dense[axis]).collect();
    let shape: Vec<_> = order.iter().map(|&axis| input.shape[axis]).collect();
    let from = Layout { start: 0, strides };
    read(input, &from, &mut output.reshaped(&shape)?)
}

/// `input`, repeated along each axis until it fills `output`.
pub fn tile(input: View, output: &mut ViewMut) -> Result {
    fits(input.shape.len() == output.shape.len())?;
    let dense = Layout::dense(input.shape).strides;
    let strides = dense.iter().flat_map(|&stride| [0, stride]).collect();
    let sizes = input.shape.iter().zip(output.shape);
    let shape = sizes.flat_map(|(&size, &tiled)| [tiled / size.max(1), size]);
    let shape: Vec<_> = shape.collect();
    fits(
        shape
            .iter()
            .fold(1, |n: usize, &size| n.saturating_mul(size))
            == output.len(),
    )?;
    if output.len() == 0 {
        return Ok(());
    }
    let from = Layout { start: 0, strides };
    copy(&shape, (input, &from), (output, &Layout::dense(&shape)))
}

/// Writes `diagonal` over the main diagonal of each matrix in `output`.
pub fn set_diagonal(diagonal: View, output: &mut ViewMut) -> Result {
    let [batch @ .., rows, columns] = output.shape else {
        return fits(false);
    };
    fits(diagonal.shape.split_last() == Some((rows.min(columns), batch)))?;
    let mut to = Layout::dense(output.shape);
    to.strides.pop();
    to.strides[batch.len()] += 1;
    let from = Layout::dense(diagonal.shape);
    copy(diagonal.shape, (diagonal, &from), (output, &to))
}

/// The element at `[i, j, …]` is the input's at `[sources[0][i], sources[1][j], …]`.
pub(crate) fn remap(input: View, sources: &[Vec<usize>], output: &mut ViewMut) -> Result {
    input.expect(output.dtype)?;
    let run = input.around(0..sources.len())?[2] * input.width()?;
    fits(output.shape.get(sources.len()..) == input.shape.get(sources.len()..))?;
    for (mut index, target) in crate::view::rows_mut(output.bytes, run).enumerate() {
        let (mut from, mut stride) = (0, run);
        for (axis, sources) in sources.iter().enumerate().rev() {
            from += sources[index % sources.len()] * stride;
            stride *= input.shape[axis];
            index /= sources.len();
        }
        target.copy_from_slice(&input.bytes[from..][..run]);
    }
    Ok(())
}

/// Where the mirror of [`mirror_pad`] stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mirror {
    /// On the outermost element, which is not repeated.
    Reflect,
    /// Just outside it.
    Symmetric,
}

/// `input`, continued by its mirror image, with `before[axis]` elements ahead of each axis.
pub fn mirror_pad(input: View, before: &[i64], mirror: Mirror, output: &mut ViewMut) -> Result {
    fits(before.len() == input.shape.len() && before.len() == output.shape.len())?;
    if output.len() == 0 {
        return Ok(());
    }
    let repeated = i64::from(mirror == Mirror::Symmetric);
    let sources = |axis: usize| {
        let size = input.shape[axis];
        let source = |at: i64| match at.saturating_sub(before[axis]) {
            at if at < 0 => position(-(at + repeated), size),
            at if at >= size as i64 => position(2 * (size as i64 - 1) + repeated - at, size),
            at => position(at, size),
        };
        (0..output.shape[axis] as i64).map(source).collect()
    };
    let sources: Vec<_> = (0..before.len()).map(sources).collect::<Result<_>>()?;
    remap(input, &sources, output)
}

/// Reverses the first `lengths[i]` steps along `time` of each slice `i` along `batch`.
pub fn reverse_sequence(
    input: View,
    lengths: View,
    [batch, time]: [usize; 2],
    output: &mut ViewMut,
) -> Result {
    let rank = input.shape.len();
    fits(batch < rank && time < rank && batch != time && input.shape == output.shape)?;
    fits(lengths.len() == input.shape[batch])?;
    broadcast(input, output)?;
    let mut part = input.shape.to_vec();
    part[batch] = 1;
    for (index, &length) in lengths.widened::<i64>()?.iter().enumerate() {
        part[time] = position(length, input.shape[time] + 1)?;
        let mut spans = vec![Span::from(0); rank];
        spans[batch].start = index as i64;
        let to = spanned(input.shape, &spans, &part)?;
        (spans[time].start, spans[time].step) = (length - 1, -1);
        let from = spanned(input.shape, &spans, &part)?;
        copy(&part, (input, &from), (output, &to))?;
    }
    Ok(())
}
