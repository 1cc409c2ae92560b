//! Reads a constant piece by piece, so that a transform of huge weights is never whole in memory.

use std::ops::Range;

use super::{Constant, Source, scale};
use crate::{Tensor, layout};

/// About how many bytes of a transform are computed at a time.
const PIECE_BYTES: usize = 64 << 20;

impl Constant {
    /// Visits the bytes of the elements, in order. Strings have none.
    pub fn scan(&self, visit: &mut dyn FnMut(&[u8])) {
        self.scan_in_pieces_of(PIECE_BYTES, visit);
    }

    fn scan_in_pieces_of(&self, bytes: usize, visit: &mut dyn FnMut(&[u8])) {
        let mut visit = |tensor: Tensor| tensor.storage().map(|all| all.scan(&mut *visit));
        if let Source::Splat(element) = &self.0.source {
            let step = (bytes / self.dtype().size().unwrap_or(1)).max(1);
            let counts = (0..self.len()).step_by(step);
            let pieces = counts.flat_map(|start| element.repeated([step.min(self.len() - start)]));
            return pieces.for_each(|piece| _ = visit(piece));
        }
        let shape = self.0.source.shape().filter(|_| self.byte_len() > bytes);
        let outermost = shape.and_then(|shape| (0..).zip(shape).find(|&(_, size)| size > 1));
        let mut pieces = (outermost.into_iter())
            .flat_map(|(axis, size)| {
                let step = (bytes / (self.byte_len() / size)).max(1);
                let starts = (0..size).step_by(step);
                starts.map(move |start| self.0.source.part(axis, start..size.min(start + step)))
            })
            .map(|piece| piece.and_then(&mut visit));
        // Whether a transform can be cut does not depend on where.
        match pieces.next().flatten() {
            Some(()) => pieces.for_each(drop),
            None => _ = visit(self.tensor()),
        }
        self.release_all();
    }

    fn release_all(&self) {
        self.release();
        self.0.source.parts().iter().for_each(Self::release_all);
    }

    /// The elements within `range` along `axis`, unless they come from a reshaped transform.
    fn part(&self, axis: usize, range: Range<usize>) -> Option<Tensor> {
        let mut shape = self.shape().to_vec();
        let size = std::mem::replace(&mut shape[axis], range.len());
        match &self.0.source {
            Source::Splat(element) => element.repeated(shape).ok(),
            Source::Stored(tensor) => {
                let step = self.dtype().size()? * shape[axis + 1..].iter().product::<usize>();
                let mut bytes = Vec::with_capacity(self.byte_len() / size.max(1) * range.len());
                for row in tensor.storage()?.chunks_exact((size * step).max(1)) {
                    bytes.extend_from_slice(&row[range.start * step..range.end * step]);
                }
                Tensor::from_storage(self.dtype(), shape, bytes.into()).ok()
            }
            source if source.shape()? == self.shape() => source.part(axis, range),
            _ => None,
        }
    }
}

impl Source {
    /// The shape that a transform gives.
    fn shape(&self) -> Option<Vec<usize>> {
        match self {
            Self::Stored(_) | Self::Splat(_) | Self::Derived(..) => None,
            Self::Permuted(part, order) => layout::permuted_shape(part.shape(), order).ok(),
            Self::Scaled(part, ..) => Some(part.shape().to_vec()),
            Self::Joined(parts, axis) => {
                let shapes: Vec<_> = parts.iter().map(Constant::shape).collect();
                layout::joined_shape(&shapes, *axis).ok()
            }
        }
    }

    /// What a transform gives within `range` along `axis`.
    fn part(&self, axis: usize, range: Range<usize>) -> Option<Tensor> {
        match self {
            Self::Stored(_) | Self::Splat(_) | Self::Derived(..) => None,
            Self::Permuted(whole, order) => whole.part(order[axis], range)?.permuted(order).ok(),
            Self::Scaled(whole, along, factors) => {
                let own = if *along == axis {
                    &factors[range.clone()]
                } else {
                    factors
                };
                let part = whole.part(axis, range)?;
                let mut values = part.values().ok()?.into_owned();
                scale(&mut values, &part.shape()[along + 1..], own);
                Tensor::new(part.shape(), values).ok()
            }
            Self::Joined(parts, along) => {
                let mut start = 0;
                let cut = |part: &Constant| {
                    let size = part.shape()[axis];
                    let within = |position: usize| position.saturating_sub(start).min(size);
                    let range = within(range.start)..within(range.end);
                    start += if *along == axis { size } else { 0 };
                    part.part(axis, range)
                };
                let parts: Vec<_> = parts.iter().map(cut).collect::<Option<_>>()?;
                Tensor::concatenate(&parts, *along).ok()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks that the pieces make up the constant, and gives the size of the largest.
    fn largest_piece(constant: &Constant) -> usize {
        let mut pieces = Vec::new();
        constant.scan_in_pieces_of(5000, &mut |piece| pieces.push(piece.to_vec()));
        assert_eq!(pieces.concat(), **constant.tensor().storage().unwrap());
        pieces.iter().map(Vec::len).max().unwrap()
    }

    #[test]
    fn one_number_is_repeated_a_piece_at_a_time() {
        let splat = Constant::splat(&Tensor::scalar(3.0_f32), [8, 1000]).unwrap();
        assert_eq!(largest_piece(&splat), 5000);
    }

    #[test]
    fn transforms_are_read_in_pieces_unless_a_reshape_lies_between_them() {
        let values: Vec<_> = (0..8000).map(|i| i as f32).collect();
        let stored = Constant::from(Tensor::new([1, 80, 100], values.clone()).unwrap());
        let turned = stored.permuted(&[0, 2, 1]).unwrap();
        for axis in [1, 2] {
            let scaled = turned
                .scaled(axis, &values[..turned.shape()[axis]])
                .unwrap();
            let joined = Constant::concatenate(&[scaled, turned.clone()], axis).unwrap();
            assert!(largest_piece(&joined.reshaped([16000]).unwrap()) <= 5000);
        }
        let reshaped = turned.reshaped([80, 100]).unwrap();
        assert_eq!(largest_piece(&reshaped.permuted(&[1, 0]).unwrap()), 32000);
    }
}
