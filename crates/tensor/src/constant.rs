//! Constant tensors that cost no memory until they are read.

mod pieces;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::panic::RefUnwindSafe;
use std::sync::{Arc, OnceLock};

use xxhash_rust::xxh3::Xxh3;

use crate::tensor::{wrong_size, wrong_type};
use crate::{DType, Tensor, TensorError, element_count, footprint, layout, limits};

type Result<T> = std::result::Result<T, TensorError>;

/// Transforms of this many elements or fewer are computed at once.
const EAGER_ELEMENTS: usize = 4096;

/// A longer chain of deferred transforms is computed, which bounds the recursion in reading it.
const DEFERRED_DEPTH: usize = 16;

/// Identifies a constant: those with the same fingerprint have the same type, shape and elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fingerprint(u128);

/// A tensor that may be stored (perhaps as a view of a mapped file), one repeated element, or a
/// transform of other constants that is computed each time it is read. Cloning shares it.
#[derive(Clone)]
pub struct Constant(Arc<Inner>);

struct Inner {
    dtype: DType,
    shape: Vec<usize>,
    source: Source,
    depth: usize,
    fingerprint: OnceLock<Fingerprint>,
}

/// The elements in row-major order, whatever shape they are viewed in.
#[derive(Clone)]
enum Source {
    Stored(Tensor),
    Splat(Tensor),
    Permuted(Constant, Vec<usize>),
    Scaled(Constant, usize, Arc<[f32]>),
    Joined(Vec<Constant>, usize),
    /// With the digest that stands for the function.
    Derived(Constant, u128, Arc<Derivation>),
}

type Derivation = dyn Fn(&Tensor) -> Result<Tensor> + Send + Sync + RefUnwindSafe;

impl Source {
    fn parts(&self) -> &[Constant] {
        match self {
            Self::Stored(_) | Self::Splat(_) => &[],
            Self::Permuted(part, _) | Self::Scaled(part, ..) | Self::Derived(part, ..) => {
                std::slice::from_ref(part)
            }
            Self::Joined(parts, _) => parts,
        }
    }
}

impl From<Tensor> for Constant {
    fn from(tensor: Tensor) -> Self {
        let shape = tensor.shape().to_vec();
        Self::from_source(tensor.dtype(), shape, Source::Stored(tensor))
    }
}

impl Constant {
    fn from_source(dtype: DType, shape: Vec<usize>, source: Source) -> Self {
        let depth = source.parts().iter().map(|part| part.0.depth + 1).max();
        Self(Arc::new(Inner {
            dtype,
            shape,
            source,
            depth: depth.unwrap_or(0),
            fingerprint: OnceLock::new(),
        }))
    }

    fn deferred(dtype: DType, shape: Vec<usize>, source: Source) -> Result<Self> {
        if dtype.size().is_none() && dtype != DType::String {
            return Err(wrong_type("whole-byte", dtype));
        }
        Ok(Self::from_source(dtype, shape, source).computed_if_small())
    }

    fn computed_if_small(self) -> Self {
        match self.len() <= EAGER_ELEMENTS || self.0.depth > DEFERRED_DEPTH {
            true => self.tensor().into(),
            false => self,
        }
    }

    /// The one element of `element`, repeated to fill `shape`.
    pub fn splat(element: &Tensor, shape: impl Into<Vec<usize>>) -> Result<Self> {
        let shape = shape.into();
        let count = element_count(&shape)?;
        // Strings are neither read in pieces nor filled at run time.
        if let Some([string]) = element.strings()
            && count.saturating_mul(footprint(DType::String, 1) + string.len())
                > limits::REPEATED_STRING
        {
            return Err(TensorError::TooLarge(shape));
        }
        Self::deferred(element.dtype(), shape, Source::Splat(element.reshaped([])?))
    }

    /// The same elements in another shape.
    pub fn reshaped(&self, shape: impl Into<Vec<usize>>) -> Result<Self> {
        let shape = shape.into();
        if element_count(&shape)? != self.len() {
            return Err(wrong_size(self.dtype(), shape, self.len(), "elements"));
        }
        if shape == self.shape() {
            return Ok(self.clone());
        }
        let source = self.0.source.clone();
        Ok(Self::from_source(self.dtype(), shape, source))
    }

    /// The constant whose axis `i` is this one's axis `order[i]`.
    pub fn permuted(&self, order: &[usize]) -> Result<Self> {
        let shape = layout::permuted_shape(self.shape(), order)?;
        let moved = order.iter().filter(|&&axis| self.shape()[axis] != 1);
        if moved.is_sorted() || matches!(self.0.source, Source::Splat(_)) {
            return self.reshaped(shape);
        }
        if let Source::Permuted(part, first) = &self.0.source
            && layout::permuted_shape(part.shape(), first)? == self.shape()
        {
            return part.permuted(&order.iter().map(|&axis| first[axis]).collect::<Vec<_>>());
        }
        let source = Source::Permuted(self.clone(), order.to_vec());
        Self::deferred(self.dtype(), shape, source)
    }

    /// A float32 constant with each slice along `axis` multiplied by its factor.
    pub fn scaled(&self, axis: usize, factors: &[f32]) -> Result<Self> {
        let shape = self.shape().to_vec();
        if self.dtype() != DType::F32 {
            return Err(wrong_type("float32", self.dtype()));
        }
        if shape.get(axis) != Some(&factors.len()) {
            let axes = vec![axis];
            return Err(TensorError::Axes { axes, shape });
        }
        let source = Source::Scaled(self.clone(), axis, factors.into());
        Self::deferred(DType::F32, shape, source)
    }

    /// `parts` joined along `axis`.
    pub fn concatenate(parts: &[Self], axis: usize) -> Result<Self> {
        let shapes: Vec<_> = parts.iter().map(Self::shape).collect();
        let shape = layout::joined_shape(&shapes, axis)?;
        let dtype = parts[0].dtype();
        if let Some(other) = parts.iter().find(|part| part.dtype() != dtype) {
            return Err(wrong_type(dtype.name(), other.dtype()));
        }
        Self::deferred(dtype, shape, Source::Joined(parts.to_vec(), axis))
    }

    /// What `derive` makes of the elements. It must always give this type and this many elements,
    /// and `key` must differ between any two functions that do.
    pub fn derived(
        &self,
        dtype: DType,
        shape: impl Into<Vec<usize>>,
        key: impl Hash,
        derive: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + RefUnwindSafe + 'static,
    ) -> Self {
        let mut state = Xxh3::new();
        key.hash(&mut state);
        let source = Source::Derived(self.clone(), state.digest128(), Arc::new(derive));
        Self::from_source(dtype, shape.into(), source).computed_if_small()
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that the elements take once they are read; 0 for strings.
    pub fn byte_len(&self) -> usize {
        self.dtype().bytes_for(self.len())
    }

    /// The [`footprint`] of the elements once they are read.
    pub fn footprint(&self) -> usize {
        footprint(self.dtype(), self.len())
    }

    /// The element, as a scalar, if all are known to be the same. Computes no transform.
    pub fn uniform(&self) -> Option<Tensor> {
        match &self.0.source {
            Source::Splat(element) => Some(element.clone()),
            Source::Stored(tensor) => {
                let (bytes, size) = (tensor.storage()?, self.dtype().size()?);
                let first = bytes.slice(0..size)?;
                let same = bytes.chunks_exact(size).all(|element| *element == *first);
                same.then(|| Tensor::from_storage(self.dtype(), [], first).ok())?
            }
            _ => None,
        }
    }

    /// The elements. A deferred transform is computed anew by each call.
    pub fn tensor(&self) -> Tensor {
        let tensor = match &self.0.source {
            Source::Stored(tensor) => Ok(tensor.clone()),
            Source::Splat(element) => element.repeated(self.shape()),
            Source::Permuted(part, order) => part.tensor().permuted(order),
            Source::Scaled(..) => self.floats().map(Tensor::vector),
            Source::Derived(part, _, derive) => derive(&part.tensor()),
            Source::Joined(parts, axis) => {
                Tensor::concatenate(&parts.iter().map(Self::tensor).collect::<Vec<_>>(), *axis)
            }
        };
        self.0.source.parts().iter().for_each(Self::release);
        let tensor = tensor.and_then(|tensor| tensor.reshaped(self.shape()));
        tensor.expect("types and shapes are checked when a transform is deferred")
    }

    /// The elements of a float32 constant, in one buffer that each scaling changes in place.
    fn floats(&self) -> Result<Vec<f32>> {
        let values = match &self.0.source {
            Source::Scaled(part, axis, factors) => {
                let mut values = part.floats()?;
                scale(&mut values, &part.shape()[axis + 1..], factors);
                values
            }
            Source::Permuted(part, order) => {
                let (source, mut values) = (part.tensor(), vec![0.0_f32; self.len()]);
                let bytes = source.storage().map_or(&[][..], |storage| storage);
                let cells = bytemuck::cast_slice_mut::<f32, [u8; 4]>(&mut values);
                layout::permute(bytemuck::cast_slice(bytes), part.shape(), order, cells);
                values
            }
            _ => self.tensor().values()?.into_owned(),
        };
        self.0.source.parts().iter().for_each(Self::release);
        Ok(values)
    }

    /// Gives the mapped pages of a stored constant back to the system.
    pub fn release(&self) {
        if let Source::Stored(tensor) = &self.0.source
            && let Some(storage) = tensor.storage()
        {
            storage.release();
        }
    }

    /// Identifies the constant. Stored elements are read once; a transform is not computed, so
    /// it does not match the stored form of its result.
    pub fn fingerprint(&self) -> Fingerprint {
        *self.0.fingerprint.get_or_init(|| {
            let mut state = Xxh3::new();
            let kind = std::mem::discriminant(&self.0.source);
            (self.dtype(), self.shape(), kind).hash(&mut state);
            self.0.source.parts().hash(&mut state);
            match &self.0.source {
                Source::Stored(tensor) | Source::Splat(tensor) => match tensor.storage() {
                    Some(storage) => storage.scan(|piece| state.update(piece)),
                    None => tensor.strings().hash(&mut state),
                },
                Source::Permuted(_, order) => order.hash(&mut state),
                Source::Scaled(_, axis, factors) => {
                    (axis, bytemuck::cast_slice::<f32, u8>(factors)).hash(&mut state);
                }
                Source::Joined(_, axis) => axis.hash(&mut state),
                Source::Derived(_, key, _) => key.hash(&mut state),
            }
            Fingerprint(state.digest128())
        })
    }
}

/// Multiplies successive slices of shape `slice` by successive factors, over and over.
fn scale(values: &mut [f32], slice: &[usize], factors: &[f32]) {
    match slice.iter().product::<usize>() {
        1 => {
            for row in values.chunks_mut(factors.len().max(1)) {
                row.iter_mut()
                    .zip(factors)
                    .for_each(|(x, factor)| *x *= factor);
            }
        }
        run => {
            for (slice, factor) in values.chunks_mut(run.max(1)).zip(factors.iter().cycle()) {
                slice.iter_mut().for_each(|x| *x *= factor);
            }
        }
    }
}

impl PartialEq for Constant {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint() == other.fingerprint()
    }
}

impl Eq for Constant {}

impl Hash for Constant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.fingerprint().hash(state);
    }
}

impl fmt::Debug for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Constant({}{:?})", self.dtype(), self.shape())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Large enough to be deferred. The element at row `r` and column `c` is `100 * r + c`.
    fn matrix() -> Constant {
        let values = (0..8000).map(|i| i as f32).collect();
        Tensor::new([80, 100], values).unwrap().into()
    }

    #[test]
    fn deferred_transforms_apply_in_order() {
        let factors: Vec<f32> = (0..100).map(|i| i as f32).collect();
        let scaled = matrix().permuted(&[1, 0]).unwrap().scaled(0, &factors);
        let joined = Constant::concatenate(&[scaled.clone().unwrap(), scaled.unwrap()], 1);
        let tensor = joined.unwrap().tensor();
        assert_eq!(tensor.shape(), [100, 160]);
        assert_eq!(tensor.values::<f32>().unwrap()[3 * 160 + 82], 203.0 * 3.0);
    }

    #[test]
    fn a_permutation_and_its_inverse_cancel() {
        let there = matrix().permuted(&[1, 0]).unwrap();
        assert_ne!(there, matrix());
        assert_eq!(there.permuted(&[1, 0]).unwrap(), matrix());
    }

    #[test]
    fn a_reshape_between_permutations_is_kept() {
        let reshaped = matrix().permuted(&[1, 0]).unwrap().reshaped([80, 100]);
        let tensor = reshaped.unwrap().permuted(&[1, 0]).unwrap().tensor();
        assert_eq!(tensor.values::<f32>().unwrap()[1], 2001.0);
    }

    #[test]
    fn a_huge_splat_takes_no_memory() {
        let splat = Constant::splat(&Tensor::scalar(2.0_f32), [1 << 16, 1 << 16]).unwrap();
        assert_eq!(splat.uniform(), Some(Tensor::scalar(2.0_f32)));
    }
}
