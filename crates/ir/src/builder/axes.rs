//! Shorthand for working along one axis, whatever the others are.

use crate::ops::{Gather, PadV2, Unpack};
use crate::{Builder, Dim, Result, Value, ensure, fault};

impl Builder<'_> {
    /// The dimensions of a value that must have exactly `N` axes.
    pub fn dims<const N: usize>(&self, value: Value) -> Result<[Dim; N]> {
        let dims = self.shape(value).to_vec().try_into();
        dims.map_err(|_| fault!("{} must have {N} axes", self.ty(value)))
    }

    /// The leading dimensions of a value, and its last `N`.
    pub fn split_dims<const N: usize>(&self, value: Value) -> Result<(Vec<Dim>, [Dim; N])> {
        let shape = self.shape(value);
        let too_few = || fault!("{} must have {N} axes or more", self.ty(value));
        let (leading, last) = shape.split_last_chunk().ok_or_else(too_few)?;
        Ok((leading.to_vec(), last.clone()))
    }

    /// The size of an axis.
    pub fn dim(&self, value: Value, axis: usize) -> Result<Dim> {
        let size = self.shape(value).get(axis).cloned();
        size.ok_or_else(|| fault!("{} has no axis {axis}", self.ty(value)))
    }

    /// All the elements along one axis.
    pub fn flatten(&self, input: Value) -> Result<Value> {
        self.reshape(input, &[self.shape(input).count()])
    }

    /// Makes one axis of the first `count`.
    pub fn merge_leading(&self, input: Value, count: usize) -> Result<Value> {
        let shape = self.shape(input);
        ensure!(count <= shape.len(), "{} has too few axes", self.ty(input));
        let (leading, rest) = shape.split_at(count);
        self.reshape(input, &[&[leading.iter().product()], rest].concat())
    }

    /// Adds `count` axes of size 1 at the end, so that a value broadcasts along leading axes.
    pub fn append_axes(&self, input: Value, count: usize) -> Result<Value> {
        let rank = self.rank(input);
        self.expand_dims(input, &(rank..rank + count).collect::<Vec<_>>())
    }

    /// Exchanges two axes.
    pub fn swap_axes(&self, input: Value, one: usize, other: usize) -> Result<Value> {
        self.dim(input, one.max(other))?;
        let mut order: Vec<_> = (0..self.rank(input)).collect();
        order.swap(one, other);
        self.transpose(input, &order)
    }

    /// One position along an axis, without that axis.
    pub fn at(&self, input: Value, axis: usize, position: usize) -> Result<Value> {
        self.squeeze(self.slice(input, axis, position, 1)?, &[axis])
    }

    /// The `N` slices along the last axis, without that axis.
    pub fn components<const N: usize>(&self, input: Value) -> Result<[Value; N]> {
        let (leading, [size]) = self.split_dims(input)?;
        let (axis, misfit) = (leading.len(), || {
            fault!("the last axis of {} must have size {N}", self.ty(input))
        });
        // UNPACK fails on a tensor that turns out to be empty.
        let slices = match self.shape(input).fixed() {
            _ if size.differs_from(&N.into()) => return Err(misfit()),
            Some(_) => self.multi(
                Unpack {
                    count: N as i32,
                    axis: axis as i32,
                },
                [input],
            )?,
            None => (0..N)
                .map(|position| self.at(input, axis, position))
                .collect::<Result<_>>()?,
        };
        slices.try_into().map_err(|_| misfit())
    }

    /// Pads one axis with a number, before and after.
    pub fn pad_axis(
        &self,
        input: Value,
        axis: usize,
        (before, after): (Dim, Dim),
        filler: f64,
    ) -> Result<Value> {
        self.dim(input, axis)?;
        let mut margins = vec![(Dim::new(0), Dim::new(0)); self.rank(input)];
        let plain = filler == 0.0 || (before == 0 && after == 0);
        margins[axis] = (before, after);
        if plain {
            return self.pad(input, &margins);
        }
        let filler = self.scalar(self.dtype(input), filler)?;
        self.op(PadV2, [input, self.paddings(input, &margins)?, filler])
    }

    /// Slices along an axis, by indices that pair up with the input along all axes before it.
    pub fn gather_paired(&self, input: Value, indices: Value, axis: usize) -> Result<Value> {
        let (axis, batch_dims) = (axis as i32, axis as i32);
        self.op(Gather { axis, batch_dims }, [input, indices])
    }
}
