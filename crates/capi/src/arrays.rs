//! The arrays that a model takes and gives, as C sees them.

use std::ffi::{CString, c_char, c_void};
use std::ptr;

use litesmith::{Array, Arrays, ElementType};

use crate::pointers::{items, optional_text, release, text, to_c};
use crate::status::{Failure, Outcome};

/// A view of an array of numbers, in row-major order.
#[repr(C)]
pub struct LitesmithArray {
    /// The name of the input or output. It may be null for a model's only input.
    pub name: *const c_char,
    /// As NumPy names it, such as "float32" or "int8".
    pub element_type: *const c_char,
    /// The size of each axis.
    pub shape: *const usize,
    /// The number of axes.
    pub rank: usize,
    /// The elements. An output's are aligned for their type.
    pub data: *const c_void,
    /// Their size together.
    pub byte_count: usize,
}

impl LitesmithArray {
    /// Its pointers must be valid or null.
    pub(crate) unsafe fn copied(&self) -> Outcome<(String, Array)> {
        // SAFETY: the caller's pointers are valid or null.
        let (name, type_name, shape, bytes) = unsafe {
            (
                optional_text(self.name, "name")?.unwrap_or_default(),
                text(self.element_type, "element_type")?,
                items(self.shape, self.rank, "shape")?,
                items(self.data.cast::<u8>(), self.byte_count, "data")?,
            )
        };
        let unknown = || Failure::usage(format!("{type_name:?} is not an element type"));
        let element_type = ElementType::named(type_name).ok_or_else(unknown)?;
        Ok((
            name.to_owned(),
            Array::from_bytes(element_type, shape, bytes.to_vec())?,
        ))
    }
}

/// The outputs of one call.
pub struct LitesmithOutputs(Vec<Output>);

struct Output {
    view: LitesmithArray,
    /// What the view points into: the name, the type's name, the shape and the aligned elements.
    _parts: (CString, CString, Vec<usize>, Vec<u64>),
}

impl LitesmithOutputs {
    pub(crate) fn of(arrays: &Arrays) -> Outcome<Self> {
        let output = |(name, array): (&str, &Array)| {
            let strings = || {
                Failure::refused(format!(
                    "output {name:?} holds strings, which the C API cannot give"
                ))
            };
            let bytes = array.bytes().ok_or_else(strings)?;
            let words: Vec<u64> = bytemuck::pod_collect_to_vec(bytes);
            let parts = (
                to_c(name),
                to_c(array.element_type().name()),
                array.shape().to_vec(),
                words,
            );
            let view = LitesmithArray {
                name: parts.0.as_ptr(),
                element_type: parts.1.as_ptr(),
                shape: parts.2.as_ptr(),
                rank: parts.2.len(),
                data: parts.3.as_ptr().cast(),
                byte_count: bytes.len(),
            };
            Ok(Output {
                view,
                _parts: parts,
            })
        };
        arrays.iter().map(output).collect::<Outcome<_>>().map(Self)
    }
}

/// The output at a position, which lasts as long as `outputs`. Null past the last, and for null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn litesmith_outputs_get(
    outputs: *const LitesmithOutputs,
    position: usize,
) -> *const LitesmithArray {
    // SAFETY: the caller's pointer is valid or null.
    let output = unsafe { outputs.as_ref() }.and_then(|outputs| outputs.0.get(position));
    output.map_or(ptr::null(), |output| &output.view)
}

/// Frees the outputs of a call. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn litesmith_outputs_free(outputs: *mut LitesmithOutputs) {
    // SAFETY: it is null, or came from `litesmith_model_run`.
    unsafe { release(outputs) }
}
