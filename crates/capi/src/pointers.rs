//! Turns the caller's pointers into references. Each must be valid or null; null is an error.

use std::ffi::{CStr, CString, OsString, c_char};
use std::{ptr, slice};

use crate::status::{Failure, Outcome, guarded};

fn null(name: &str) -> Failure {
    Failure::usage(format!("`{name}` is null"))
}

/// Where the caller wants a pointer. It holds null until it is filled.
pub(crate) struct Slot<T>(*mut *mut T);

impl<T> Slot<T> {
    pub unsafe fn new(place: *mut *mut T, name: &str) -> Outcome<Self> {
        if place.is_null() {
            return Err(null(name));
        }
        Self(place).fill(ptr::null_mut());
        Ok(Self(place))
    }

    pub fn fill(self, pointer: *mut T) {
        // SAFETY: `new` was given a valid place.
        unsafe { self.0.write(pointer) }
    }
}

pub(crate) unsafe fn borrowed_mut<'a, T>(pointer: *mut T, name: &str) -> Outcome<&'a mut T> {
    // SAFETY: it is valid or null.
    unsafe { pointer.as_mut() }.ok_or_else(|| null(name))
}

/// An empty list may be null.
pub(crate) unsafe fn items<'a, T>(first: *const T, count: usize, name: &str) -> Outcome<&'a [T]> {
    match count {
        0 => Ok(&[]),
        _ if first.is_null() => Err(null(name)),
        // SAFETY: it points to that many items.
        _ => Ok(unsafe { slice::from_raw_parts(first, count) }),
    }
}

pub(crate) unsafe fn optional_text<'a>(
    first: *const c_char,
    name: &str,
) -> Outcome<Option<&'a str>> {
    // SAFETY: it points to bytes that end in a zero.
    let bytes = (!first.is_null()).then(|| unsafe { CStr::from_ptr(first) });
    let text = bytes.map(CStr::to_str).transpose();
    text.map_err(|_| Failure::usage(format!("`{name}` is not UTF-8")))
}

pub(crate) unsafe fn text<'a>(first: *const c_char, name: &str) -> Outcome<&'a str> {
    // SAFETY: it is valid or null.
    unsafe { optional_text(first, name) }?.ok_or_else(|| null(name))
}

/// The flags, and then the model, whatever its name starts with.
pub(crate) unsafe fn command_line(
    model: *const c_char,
    flags: *const *const c_char,
    count: usize,
) -> Outcome<Vec<OsString>> {
    // SAFETY: all are valid or null.
    unsafe {
        let flags = items(flags, count, "flags")?.iter();
        let flags = flags.map(|&flag| text(flag, "flags[i]"));
        let words = flags.chain([Ok("--"), text(model, "the model's path")]);
        words.map(|word| word.map(OsString::from)).collect()
    }
}

/// Drops what `Box::into_raw` gave, unless it is null.
pub(crate) unsafe fn release<T>(handle: *mut T) {
    guarded(|| {
        // SAFETY: it came from a box, and is not used again.
        drop((!handle.is_null()).then(|| unsafe { Box::from_raw(handle) }));
        Ok(())
    });
}

/// A name from a model may hold a zero byte, which would end the text.
pub(crate) fn to_c(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}
