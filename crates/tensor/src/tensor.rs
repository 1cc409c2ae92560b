//! An array of known type and shape.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use bytes::Bytes;

use crate::{DType, Element, Storage, TensorError, element_count, layout, with_element};

type Result<T> = std::result::Result<T, TensorError>;

/// An immutable, row-major array. Cloning shares the elements, and allocates nothing.
#[derive(Clone, PartialEq)]
pub struct Tensor {
    dtype: DType,
    shape: Arc<[usize]>,
    data: Data,
}

#[derive(Clone, PartialEq)]
enum Data {
    Packed(Storage),
    Strings(Arc<[Bytes]>),
}

impl Tensor {
    /// A tensor of `values`, in row-major order.
    pub fn new<T: Element>(shape: impl Into<Vec<usize>>, values: Vec<T>) -> Result<Self> {
        Self::from_storage(T::DTYPE, shape, Storage::from_vec(values))
    }

    /// A tensor with no axes.
    pub fn scalar<T: Element>(value: T) -> Self {
        Self {
            shape: Arc::default(),
            ..Self::vector(vec![value])
        }
    }

    /// A tensor with one axis.
    pub fn vector<T: Element>(values: Vec<T>) -> Self {
        Self {
            dtype: T::DTYPE,
            shape: [values.len()].into(),
            data: Data::Packed(Storage::from_vec(values)),
        }
    }

    /// A tensor over little-endian elements, which need not be aligned.
    pub fn from_storage(
        dtype: DType,
        shape: impl Into<Vec<usize>>,
        storage: Storage,
    ) -> Result<Self> {
        let shape = shape.into();
        if dtype.bits() == 0 {
            return Err(wrong_type("fixed-width", dtype));
        }
        if dtype.bytes_for(element_count(&shape)?) != storage.len() {
            return Err(wrong_size(dtype, shape, storage.len(), "bytes"));
        }
        let data = Data::Packed(storage);
        Ok(Self {
            dtype,
            shape: shape.into(),
            data,
        })
    }

    /// A tensor of byte strings.
    pub fn from_strings(shape: impl Into<Vec<usize>>, strings: Vec<Bytes>) -> Result<Self> {
        let flat = Self {
            dtype: DType::String,
            shape: [strings.len()].into(),
            data: Data::Strings(strings.into()),
        };
        flat.reshaped(shape)
    }

    /// A tensor of `values` converted to `dtype`.
    pub fn from_f64s(dtype: DType, shape: impl Into<Vec<usize>>, values: &[f64]) -> Result<Self> {
        with_element!(dtype,
            T => Self::new(shape, values.iter().map(|&x| <T as Element>::from_f64(x)).collect()),
            _ => Err(wrong_type("numeric", dtype)))
    }

    /// A tensor of `values` converted to `dtype`.
    pub fn from_i64s(dtype: DType, shape: impl Into<Vec<usize>>, values: &[i64]) -> Result<Self> {
        with_element!(dtype,
            T => Self::new(shape, values.iter().map(|&x| T::from_i64(x)).collect()),
            _ => Err(wrong_type("numeric", dtype)))
    }

    /// A tensor of zero bits, or of empty strings.
    pub fn zeros(dtype: DType, shape: impl Into<Vec<usize>>) -> Result<Self> {
        let shape = shape.into();
        let count = element_count(&shape)?;
        match dtype {
            DType::String => Self::from_strings(shape, vec![Bytes::new(); count]),
            _ => Self::from_storage(dtype, shape, vec![0; dtype.bytes_for(count)].into()),
        }
    }

    /// A tensor of this type and shape whose elements have the bytes `contents`. It takes over this
    /// one's memory if that is not shared.
    pub fn refilled(self, contents: &[u8]) -> Result<Self> {
        match self.data {
            Data::Packed(storage) if storage.len() == contents.len() => Ok(Self {
                data: Data::Packed(storage.refilled(contents)),
                ..self
            }),
            _ => Err(wrong_size(
                self.dtype,
                self.shape.to_vec(),
                contents.len(),
                "bytes",
            )),
        }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements' bytes. A tensor of strings has none.
    pub fn storage(&self) -> Option<&Storage> {
        match &self.data {
            Data::Packed(storage) => Some(storage),
            Data::Strings(_) => None,
        }
    }

    /// The elements of a tensor of strings.
    pub fn strings(&self) -> Option<&[Bytes]> {
        match &self.data {
            Data::Packed(_) => None,
            Data::Strings(strings) => Some(strings),
        }
    }

    /// The elements, which are copied only if they are unaligned.
    pub fn values<T: Element>(&self) -> Result<Cow<'_, [T]>> {
        match &self.data {
            Data::Packed(bytes) if self.dtype == T::DTYPE => Ok(bytemuck::try_cast_slice(bytes)
                .map_or_else(|_| bytemuck::pod_collect_to_vec(bytes).into(), Cow::from)),
            _ => Err(wrong_type(T::DTYPE.name(), self.dtype)),
        }
    }

    /// The elements, converted to floats.
    pub fn to_f64s(&self) -> Result<Vec<f64>> {
        with_element!(self.dtype,
            T => Ok(self.values::<T>()?.iter().map(|&x| Element::to_f64(x)).collect()),
            _ => Err(wrong_type("numeric", self.dtype)))
    }

    /// The elements, converted to integers.
    pub fn to_i64s(&self) -> Result<Vec<i64>> {
        with_element!(self.dtype,
            T => Ok(self.values::<T>()?.iter().map(|x| x.to_i64()).collect()),
            _ => Err(wrong_type("numeric", self.dtype)))
    }

    /// The same elements in another shape.
    pub fn reshaped(&self, shape: impl Into<Vec<usize>>) -> Result<Self> {
        let shape = shape.into();
        if element_count(&shape)? != self.len() {
            return Err(wrong_size(self.dtype, shape, self.len(), "elements"));
        }
        let (dtype, data) = (self.dtype, self.data.clone());
        Ok(Self {
            dtype,
            shape: shape.into(),
            data,
        })
    }

    /// The tensor whose axis `i` is this one's axis `order[i]`.
    pub fn permuted(&self, order: &[usize]) -> Result<Self> {
        /// Moves elements as byte arrays, which need no alignment.
        fn permute<const N: usize>(bytes: &[u8], shape: &[usize], order: &[usize]) -> Storage
        where
            [u8; N]: Pod,
        {
            let mut target = vec![0; bytes.len()];
            let cells = bytemuck::cast_slice_mut::<u8, [u8; N]>(&mut target);
            layout::permute(bytemuck::cast_slice(bytes), shape, order, cells);
            target.into()
        }

        let shape = layout::permuted_shape(&self.shape, order)?;
        let data = match &self.data {
            Data::Strings(strings) => {
                let positions: Vec<_> = (0..strings.len()).collect();
                let mut moved = positions.clone();
                layout::permute(&positions, &self.shape, order, &mut moved);
                Data::Strings(moved.iter().map(|&from| strings[from].clone()).collect())
            }
            Data::Packed(bytes) => Data::Packed(match self.element_size()? {
                1 => permute::<1>(bytes, &self.shape, order),
                2 => permute::<2>(bytes, &self.shape, order),
                4 => permute::<4>(bytes, &self.shape, order),
                8 => permute::<8>(bytes, &self.shape, order),
                _ => permute::<16>(bytes, &self.shape, order),
            }),
        };
        let dtype = self.dtype;
        Ok(Self {
            dtype,
            shape: shape.into(),
            data,
        })
    }

    /// Some of the slices along axis 0. Numbers are not copied.
    pub fn rows(&self, rows: Range<usize>) -> Result<Self> {
        let mut shape = self.shape.to_vec();
        let Some(first) = shape.first_mut().filter(|first| rows.end <= **first) else {
            return Err(wrong_size(self.dtype, shape, rows.end, "rows"));
        };
        *first = rows.len();
        let row: usize = shape[1..].iter().product();
        let (start, end) = ((rows.end - rows.len()) * row, rows.end * row);
        match &self.data {
            Data::Strings(strings) => Self::from_strings(shape, strings[start..end].to_vec()),
            Data::Packed(bytes) => {
                let size = self.element_size()?;
                let part = bytes.slice(start * size..end * size);
                Self::from_storage(self.dtype, shape, part.unwrap_or_default())
            }
        }
    }

    /// `parts` joined along `axis`.
    pub fn concatenate(parts: &[Self], axis: usize) -> Result<Self> {
        let shapes: Vec<_> = parts.iter().map(Self::shape).collect();
        let shape = layout::joined_shape(&shapes, axis)?;
        let (dtype, rounds) = (parts[0].dtype, shape[..axis].iter().product());
        if let Some(other) = parts.iter().find(|part| part.dtype != dtype) {
            return Err(wrong_type(dtype.name(), other.dtype));
        }
        if dtype == DType::String {
            let parts: Vec<_> = parts.iter().filter_map(Self::strings).collect();
            return Self::from_strings(shape, layout::interleave(&parts, rounds));
        }
        parts[0].element_size()?;
        let parts: Vec<&[u8]> = parts.iter().flat_map(Self::storage).map(|s| &**s).collect();
        Self::from_storage(dtype, shape, layout::interleave(&parts, rounds).into())
    }

    /// All the elements repeated, end to end, until they fill `shape`.
    pub fn repeated(&self, shape: impl Into<Vec<usize>>) -> Result<Self> {
        let shape = shape.into();
        let times = element_count(&shape)?.checked_div(self.len()).unwrap_or(0);
        match &self.data {
            Data::Strings(strings) => Self::from_strings(shape, vec![&**strings; times].concat()),
            Data::Packed(bytes) => {
                self.element_size()?;
                Self::from_storage(self.dtype, shape, bytes.repeat(times).into())
            }
        }
    }

    fn element_size(&self) -> Result<usize> {
        let size = self.dtype.size();
        size.ok_or_else(|| wrong_type("whole-byte", self.dtype))
    }
}

pub(crate) fn wrong_type(expected: &'static str, found: DType) -> TensorError {
    TensorError::Type { expected, found }
}

pub(crate) fn wrong_size(
    dtype: DType,
    shape: Vec<usize>,
    found: usize,
    unit: &'static str,
) -> TensorError {
    TensorError::Size {
        dtype,
        shape,
        found,
        unit,
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)?;
        if self.len() > 64 {
            return Ok(());
        }
        with_element!(self.dtype,
            T => write!(f, " {:?}", self.values::<T>().unwrap_or_default()),
            _ => write!(f, " {:?}", self.strings().unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unaligned_elements_are_read() {
        let bytes = Storage::from(vec![9, 1, 0, 0, 0, 2, 0, 0, 0]);
        let tensor = Tensor::from_storage(DType::I32, [2], bytes.slice(1..9).unwrap()).unwrap();
        assert_eq!(*tensor.values::<i32>().unwrap(), [1, 2]);
    }

    #[test]
    fn data_must_fill_the_shape() {
        let error = Tensor::new([2, 2], vec![1.0_f32; 3]).unwrap_err();
        assert_eq!(
            error.to_string(),
            "float32[2, 2] does not match the 12 bytes of data"
        );
    }

    #[test]
    fn concatenation_interleaves_rows() {
        let left = Tensor::new([2, 1], vec![1, 4]).unwrap();
        let right = Tensor::new([2, 2], vec![2, 3, 5, 6]).unwrap();
        assert_eq!(
            Tensor::concatenate(&[left, right], 1),
            Tensor::new([2, 3], vec![1, 2, 3, 4, 5, 6])
        );
    }
}
