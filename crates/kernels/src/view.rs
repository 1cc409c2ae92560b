//! Borrowed and owned arrays, as kernels read and write them.

use std::borrow::Cow;
use std::ops::Range;

use bytemuck::Pod;
use litesmith_tensor::{DType, Storage, Tensor, TensorError, element_count, limits, with_element};

use crate::error::fits;
use crate::number::Wide;
use crate::{KernelError, Result};

/// A row-major array that a kernel reads. Its bytes may be unaligned.
#[derive(Debug, Clone, Copy)]
pub struct View<'a> {
    pub(crate) dtype: DType,
    pub(crate) shape: &'a [usize],
    pub(crate) bytes: &'a [u8],
}

impl<'a> View<'a> {
    /// Views a tensor whose elements have a fixed width.
    pub fn of(tensor: &'a Tensor) -> Result<Self> {
        let (dtype, shape) = (tensor.dtype(), tensor.shape());
        let bytes = tensor.storage().ok_or(KernelError::Type(dtype))?;
        Ok(Self {
            dtype,
            shape,
            bytes,
        })
    }

    /// The same elements in another shape.
    pub fn reshaped(self, shape: &'a [usize]) -> Result<Self> {
        fits(element_count(shape)? == self.len())?;
        Ok(Self { shape, ..self })
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Refuses elements of another type.
    pub(crate) fn expect(&self, dtype: DType) -> Result {
        let (expected, found) = (dtype.name(), self.dtype);
        let error = || TensorError::Type { expected, found }.into();
        (found == dtype).then_some(()).ok_or_else(error)
    }

    /// The bytes in one element.
    pub(crate) fn width(&self) -> Result<usize> {
        self.dtype.size().ok_or(KernelError::Type(self.dtype))
    }

    /// The size of each of exactly `RANK` axes.
    pub(crate) fn sizes<const RANK: usize>(&self) -> Result<[usize; RANK]> {
        self.shape.try_into().map_err(|_| KernelError::Shapes)
    }

    /// The size of the last axis, which is 1 for a scalar.
    pub(crate) fn depth(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    /// The number of elements in the axes before, in and after `axes`.
    pub(crate) fn around(&self, axes: Range<usize>) -> Result<[usize; 3]> {
        let inside = self.shape.get(axes.clone()).ok_or(KernelError::Shapes)?;
        let parts = [&self.shape[..axes.start], inside, &self.shape[axes.end..]];
        Ok(parts.map(|part| part.iter().product()))
    }

    /// The bytes as values of `T`, which are copied only if they are unaligned.
    pub(crate) fn cells<T: Pod>(&self) -> Cow<'a, [T]> {
        let copy = |_| bytemuck::pod_collect_to_vec(self.bytes).into();
        bytemuck::try_cast_slice(self.bytes).map_or_else(copy, Cow::from)
    }

    /// The elements, converted to `W`.
    pub(crate) fn widened<W: Wide>(&self) -> Result<Cow<'a, [W]>> {
        if W::NATIVE == Some(self.dtype) {
            return Ok(self.cells());
        }
        let mut wide = zeros(self.shape)?;
        with_element!(self.dtype,
            T => std::iter::zip(&mut wide, &*self.cells::<T>()).for_each(|(to, &x)| *to = W::widen(x)),
            _ => return Err(KernelError::Type(self.dtype)));
        Ok(wide.into())
    }
}

/// A row-major array that a kernel fills. Its bytes are aligned for its elements.
#[derive(Debug)]
pub struct ViewMut<'a> {
    pub(crate) dtype: DType,
    pub(crate) shape: &'a [usize],
    pub(crate) bytes: &'a mut [u8],
}

impl ViewMut<'_> {
    /// The same elements in another shape.
    pub fn reshaped<'b>(&'b mut self, shape: &'b [usize]) -> Result<ViewMut<'b>> {
        fits(element_count(shape)? == self.len())?;
        Ok(ViewMut {
            dtype: self.dtype,
            shape,
            bytes: self.bytes,
        })
    }

    pub(crate) fn view(&self) -> View<'_> {
        View {
            dtype: self.dtype,
            shape: self.shape,
            bytes: self.bytes,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn cells<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(self.bytes)
    }

    /// Sets every element from a value of `W`.
    pub(crate) fn store<W: Wide>(&mut self, values: &[W]) -> Result {
        fits(values.len() == self.len())?;
        with_element!(self.dtype,
            T => std::iter::zip(self.cells::<T>(), values).for_each(|(to, x)| *to = x.narrow()),
            _ => return Err(KernelError::Type(self.dtype)));
        Ok(())
    }

    /// Sets the elements to what `fill` leaves in an array of zeros, unless there are none.
    pub(crate) fn compute<W: Wide>(&mut self, fill: impl FnOnce(&mut [W]) -> Result) -> Result {
        if self.len() == 0 {
            return Ok(());
        }
        let native = W::NATIVE == Some(self.dtype);
        let mut wide = if native { vec![] } else { zeros(self.shape)? };
        self.bytes.fill(0);
        fill(if native { self.cells() } else { &mut wide })?;
        if native { Ok(()) } else { self.store(&wide) }
    }
}

/// An array that owns its memory.
#[derive(Debug)]
pub struct Buffer {
    dtype: DType,
    shape: Vec<usize>,
    words: Vec<u64>,
}

impl Buffer {
    /// An array of zero bits, unless it is too large.
    pub fn zeros(dtype: DType, shape: impl Into<Vec<usize>>) -> Result<Self> {
        let shape = shape.into();
        let width = dtype.size().ok_or(KernelError::Type(dtype))?;
        let words = zeros(&[(element_count(&shape)? * width).div_ceil(size_of::<u64>())]);
        Ok(Self {
            dtype,
            words: words.map_err(|_| TensorError::TooLarge(shape.clone()))?,
            shape,
        })
    }

    /// The array, for reading.
    pub fn view(&self) -> View<'_> {
        View {
            dtype: self.dtype,
            shape: &self.shape,
            bytes: &bytemuck::cast_slice(&self.words)[..self.byte_len()],
        }
    }

    /// The array, for writing.
    pub fn view_mut(&mut self) -> ViewMut<'_> {
        let len = self.byte_len();
        ViewMut {
            dtype: self.dtype,
            shape: &self.shape,
            bytes: &mut bytemuck::cast_slice_mut(&mut self.words)[..len],
        }
    }

    /// Hands the memory over to a tensor.
    pub fn into_tensor(self) -> Result<Tensor> {
        let used = 0..self.byte_len();
        let storage = Storage::from_vec(self.words).slice(used);
        let storage = storage.unwrap_or_default();
        Ok(Tensor::from_storage(self.dtype, self.shape, storage)?)
    }

    fn byte_len(&self) -> usize {
        self.dtype.bytes_for(self.shape.iter().product())
    }
}

/// Zeros to fill `shape`, unless they are past the limits or past the memory that is left.
pub(crate) fn zeros<T: Pod>(shape: &[usize]) -> Result<Vec<T>> {
    let count = element_count(shape)?;
    let allowed = count * size_of::<T>() <= limits::COMPUTED_BYTES;
    let values = allowed.then(|| bytemuck::allocation::try_zeroed_vec(count).ok());
    let error = || TensorError::TooLarge(shape.to_vec()).into();
    values.flatten().ok_or_else(error)
}

/// Consecutive runs of `len` values. There are none if `len` is 0, as `values` is then empty.
pub(crate) fn rows<T>(values: &[T], len: usize) -> std::slice::ChunksExact<'_, T> {
    values.chunks_exact(len.max(1))
}

/// [`rows`], for writing.
pub(crate) fn rows_mut<T>(values: &mut [T], len: usize) -> std::slice::ChunksExactMut<'_, T> {
    values.chunks_exact_mut(len.max(1))
}
