//! The slices in which a partitioned variable is stored.

use std::ops::Range;

use litesmith_tensor::{Constant, Tensor, element_count, strides};

use super::table::malformed;
use crate::Flaw;
use crate::proto::Extent;

/// A box of elements: a range along each axis.
#[derive(PartialEq)]
pub(super) struct Slice(Vec<Range<usize>>);

impl Slice {
    /// The slice of a tensor of `shape`. An extent with no length is a whole axis.
    pub(super) fn new(extents: &[Extent], shape: &[usize]) -> Result<Self, Flaw> {
        let range = |(extent, &size): (&Extent, &usize)| {
            let start = usize::try_from(extent.start).ok()?;
            let length = extent.length.map_or(Ok(size), usize::try_from).ok()?;
            (start.checked_add(length)? <= size).then(|| start..start + length)
        };
        let ranges: Option<_> = extents.iter().zip(shape).map(range).collect();
        let ranges = ranges.filter(|_| extents.len() == shape.len());
        ranges.map(Self).ok_or_else(malformed)
    }

    /// Reads a saver's notation: the whole shape, then `start,length` or `-` for each axis, as in
    /// `10 4 5,5:-`. An empty text is the whole tensor.
    pub(super) fn parse(text: &str, shape: &[usize]) -> Result<Self, Flaw> {
        let Some((_, extents)) = text.rsplit_once(' ') else {
            return Ok(Self(shape.iter().map(|&size| 0..size).collect()));
        };
        let extent = |text: &str| match text.split_once(',') {
            Some((start, length)) => Some(Extent {
                start: start.parse().ok()?,
                length: Some(length.parse().ok()?),
            }),
            None => (text == "-").then(Extent::default),
        };
        let extents: Option<Vec<_>> = extents.split(':').map(extent).collect();
        Self::new(&extents.ok_or_else(malformed)?, shape)
    }

    pub(super) fn shape(&self) -> Vec<usize> {
        self.0.iter().map(Range::len).collect()
    }

    /// The elements in both slices, unless there are none.
    pub(super) fn overlap(&self, other: &Self) -> Option<Self> {
        let ranges = self.0.iter().zip(&other.0);
        let ranges = ranges.map(|(a, b)| a.start.max(b.start)..a.end.min(b.end));
        Some(Self(ranges.collect())).filter(|both| !both.0.iter().any(Range::is_empty))
    }

    /// The offset within this slice at which each innermost run of `part` starts.
    fn runs(&self, part: &Self) -> impl Iterator<Item = usize> {
        let (strides, mut counts) = (strides(&self.shape()), part.shape());
        counts.pop();
        let corner = part.0.iter().zip(&self.0).zip(&strides);
        let corner: usize = corner
            .map(|((a, b), stride)| (a.start - b.start) * stride)
            .sum();
        (0..counts.iter().product()).map(move |mut run: usize| {
            let mut offset = corner;
            for (count, stride) in counts.iter().zip(&strides).rev() {
                offset += run % count * stride;
                run /= count;
            }
            offset
        })
    }

    /// Fills this slice from stored `parts`, which must cover it.
    pub(super) fn assemble(&self, parts: &[(Self, Tensor)]) -> Result<Constant, Flaw> {
        let dtype = match parts {
            [(slice, tensor)] if slice == self => return Ok(tensor.clone().into()),
            [(_, tensor), ..] => tensor.dtype(),
            [] => return Err(malformed()),
        };
        let unsupported = || Flaw::Unsupported(format!("a partitioned variable of type {dtype}"));
        let size = dtype.size().ok_or_else(unsupported)?;
        let count = element_count(&self.shape())?;
        let overlaps = parts.iter().filter_map(|(slice, _)| self.overlap(slice));
        let covered = overlaps.map(|both| both.shape().iter().product::<usize>());
        if covered.sum::<usize>() != count || parts.iter().any(|(_, t)| t.dtype() != dtype) {
            return Err(malformed());
        }
        let mut bytes = vec![0; count * size];
        for (slice, tensor) in parts {
            let (Some(both), Some(stored)) = (self.overlap(slice), tensor.storage()) else {
                continue;
            };
            let run = both.0.last().map_or(1, Range::len) * size;
            for (to, from) in self.runs(&both).zip(slice.runs(&both)) {
                bytes[to * size..][..run].copy_from_slice(&stored[from * size..][..run]);
            }
            stored.release();
        }
        Ok(Tensor::from_storage(dtype, self.shape(), bytes.into())?.into())
    }
}

/// The key under which a slice of the tensor `name` is stored: the number 0, the name, the rank,
/// and each extent, in a code that sorts as they do.
pub(super) fn key(name: &str, extents: &[Extent]) -> Vec<u8> {
    let mut key = vec![0];
    for byte in name.bytes() {
        key.push(byte);
        key.extend((byte == 0).then_some(0xff));
    }
    key.extend([0, 1]);
    match extents.len() {
        0 => key.push(0),
        rank => key.extend([1, rank as u8]),
    }
    for number in extents
        .iter()
        .flat_map(|e| [e.start, e.length.unwrap_or(-1)])
    {
        // Each byte holds seven bits of the number, and flips one leading bit.
        let bits = i64::BITS + 1 - number.max(!number).leading_zeros();
        let length = bits.div_ceil(7) as usize;
        let code = i128::from(number) ^ (((1 << length) - 1) << (7 * length));
        key.extend(&code.to_be_bytes()[16 - length..]);
    }
    key
}
