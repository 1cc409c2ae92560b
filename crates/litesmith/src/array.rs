//! The values that a model takes and gives.

use std::fmt;

use litesmith_tensor::{Bool, Bytes, DType, Tensor, TensorError, with_element};
use serde::{Serialize, Serializer};

use crate::error::{Error, ErrorKind, Result};

/// The type of an array's elements. It prints as NumPy names it, such as `float32`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ElementType(pub(crate) DType);

impl ElementType {
    /// Byte strings of any length.
    pub const STRING: Self = Self(DType::String);

    /// The type whose elements are `T`s.
    pub const fn of<T: Element>() -> Self {
        T::TYPE
    }

    /// The type of this name, such as `float16` or `complex64`.
    pub fn named(name: &str) -> Option<Self> {
        let mut all = DType::ALL.iter().copied().map(Self);
        all.find(|each| each.name() == name)
    }

    /// The name that NumPy and TensorFlow use.
    pub const fn name(self) -> &'static str {
        self.0.name()
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Serialize for ElementType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// A Rust type that an [`Array`] can be made of and read as: `bool`, `f32`, `f64`, or an integer
/// of 8 to 64 bits.
pub trait Element: sealed::Stored {}

mod sealed {
    pub trait Stored: Copy {
        const TYPE: super::ElementType;
        type As: litesmith_tensor::Element + From<Self>;

        fn load(stored: Self::As) -> Self;
    }
}

macro_rules! elements {
    ($($rust:ty: $stored:ty, $load:expr;)*) => {$(
        impl Element for $rust {}

        impl sealed::Stored for $rust {
            const TYPE: ElementType = ElementType(<$stored as litesmith_tensor::Element>::DTYPE);
            type As = $stored;

            fn load(stored: $stored) -> Self {
                $load(stored)
            }
        }
    )*};
    ($($rust:ty),*) => {
        elements!($($rust: $rust, Self::from;)*);
    };
}

elements!(f32, f64, i8, i16, i32, i64, u8, u16, u32, u64);
elements!(bool: Bool, Bool::get;);

/// An immutable, row-major array. Cloning shares the elements.
#[derive(Clone, PartialEq)]
pub struct Array(pub(crate) Tensor);

impl Array {
    /// An array of `values`, which must fill `shape`.
    ///
    /// ```
    /// let array = litesmith::Array::new(&[2, 2], vec![1.0_f32, 2.0, 3.0, 4.0])?;
    /// assert_eq!(array.element_type().name(), "float32");
    /// assert_eq!(array.to_vec::<f32>()?[3], 4.0);
    /// # Ok::<(), litesmith::Error>(())
    /// ```
    pub fn new<T: Element>(shape: &[usize], values: Vec<T>) -> Result<Self> {
        let stored = values.into_iter().map(T::As::from).collect();
        Tensor::new(shape, stored).map(Self).map_err(misfit)
    }

    /// An array of little-endian elements, for a type that Rust lacks.
    pub fn from_bytes(element_type: ElementType, shape: &[usize], bytes: Vec<u8>) -> Result<Self> {
        let tensor = Tensor::from_storage(element_type.0, shape, bytes.into());
        tensor.map(Self).map_err(misfit)
    }

    /// As [`Self::from_bytes`], with no copy: the array keeps `owner`, and reads its bytes.
    pub fn from_owner(
        element_type: ElementType,
        shape: &[usize],
        owner: impl AsRef<[u8]> + Send + 'static,
    ) -> Result<Self> {
        let tensor = Tensor::from_storage(element_type.0, shape, Bytes::from_owner(owner).into());
        tensor.map(Self).map_err(misfit)
    }

    /// An array of byte strings.
    pub fn from_strings(
        shape: &[usize],
        strings: impl IntoIterator<Item = impl Into<Vec<u8>>>,
    ) -> Result<Self> {
        let strings = strings.into_iter().map(|string| string.into().into());
        let tensor = Tensor::from_strings(shape, strings.collect());
        tensor.map(Self).map_err(misfit)
    }

    /// The type of the elements.
    pub fn element_type(&self) -> ElementType {
        ElementType(self.0.dtype())
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// A copy of the elements, which must be `T`s.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let stored = self.0.values::<T::As>().map_err(misfit)?;
        Ok(stored.iter().copied().map(T::load).collect())
    }

    /// The little-endian elements, unless they are strings.
    pub fn bytes(&self) -> Option<&[u8]> {
        self.0.storage().map(|storage| &**storage)
    }

    /// The elements, if they are strings.
    pub fn strings(&self) -> Option<impl ExactSizeIterator<Item = &[u8]>> {
        Some(self.0.strings()?.iter().map(|string| &**string))
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The first few elements.
impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 6;
        fn first<T>(elements: &[T], show: impl Fn(&T) -> String) -> Vec<String> {
            elements.iter().take(SHOWN).map(show).collect()
        }

        let tensor = &self.0;
        let mut shown = match tensor.dtype() {
            DType::Bool => first(&self.to_vec::<bool>().unwrap_or_default(), bool::to_string),
            dtype => with_element!(dtype,
                T => first(&tensor.values::<T>().unwrap_or_default(), |x| format!("{x:?}")),
                _ => first(tensor.strings().unwrap_or_default(), |x| format!("{:?}", String::from_utf8_lossy(x)))),
        };
        if shown.len() < tensor.len() {
            shown.push("…".to_owned());
        }
        write!(f, "[{}]", shown.join(", "))
    }
}

pub(crate) fn misfit(error: TensorError) -> Error {
    Error::new(ErrorKind::Arrays, error.to_string())
}
