//! Arrays on their way to and from NumPy, which `python/litesmith/_arrays.py` takes apart.

use litesmith::{Array, Arrays, ElementType};
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyList};

use crate::errors::raised;

/// For each array its name, its element type and its shape, and then a list of byte strings or a
/// buffer of little-endian bytes.
pub type Given<'py> = Vec<(String, String, Vec<usize>, Bound<'py, PyAny>)>;

#[derive(Clone, Copy)]
pub enum Ownership {
    /// For an array that Python may change while we hold it, as a generator's often does.
    Copied,
    /// For one that lies still until the call returns, and may be larger than memory.
    Shared,
}

/// A contiguous buffer.
struct Lent(PyBuffer<u8>);

impl AsRef<[u8]> for Lent {
    #[allow(unsafe_code)]
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the buffer is contiguous and not empty, and its exporter keeps it in place until
        // it is released. Another thread that writes to it meanwhile changes what we read, as it
        // would for any NumPy routine that releases the GIL.
        unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), self.0.len_bytes()) }
    }
}

pub fn taken(py: Python<'_>, given: Given<'_>, ownership: Ownership) -> PyResult<Arrays> {
    let array =
        |(name, type_name, shape, elements): (String, String, Vec<usize>, Bound<'_, PyAny>)| {
            let unknown = || {
                PyTypeError::new_err(format!("no model takes {type_name}, the type of {name:?}"))
            };
            let element_type = ElementType::named(&type_name).ok_or_else(unknown)?;
            let array = if element_type == ElementType::STRING {
                Array::from_strings(&shape, elements.extract::<Vec<Vec<u8>>>()?)
            } else {
                let buffer = PyBuffer::<u8>::get(&elements)?;
                match ownership {
                    Ownership::Shared if buffer.is_c_contiguous() && buffer.len_bytes() > 0 => {
                        Array::from_owner(element_type, &shape, Lent(buffer))
                    }
                    _ => Array::from_bytes(element_type, &shape, buffer.to_vec(py)?),
                }
            };
            Ok((name, array.map_err(|error| raised(py, error))?))
        };
    given.into_iter().map(array).collect()
}

pub fn given<'py>(py: Python<'py>, arrays: &Arrays) -> PyResult<Given<'py>> {
    let parts = |(name, array): (&str, &Array)| {
        let elements = match array.strings() {
            Some(strings) => PyList::new(py, strings)?.into_any(),
            None => PyByteArray::new(py, array.bytes().unwrap_or_default()).into_any(),
        };
        let type_name = array.element_type().name().to_owned();
        Ok((name.to_owned(), type_name, array.shape().to_vec(), elements))
    };
    arrays.iter().map(parts).collect()
}
