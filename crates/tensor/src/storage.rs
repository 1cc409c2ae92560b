//! Shared bytes, owned or mapped from a file.

use std::fs::File;
use std::ops::{Deref, Range};
use std::sync::Arc;
use std::{fmt, io};

use bytemuck::Pod;
use bytes::{Bytes, BytesMut};
use memmap2::Mmap;

/// How much of a mapped file a scan keeps resident.
const SCAN_STEP: usize = 8 << 20;

/// Immutable bytes that are cheap to clone and to slice. They may be unaligned.
#[derive(Clone, Default)]
pub struct Storage {
    bytes: Bytes,
    mapping: Option<Arc<Mmap>>,
}

struct Owned<T>(Vec<T>);

impl<T: Pod> AsRef<[u8]> for Owned<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

struct Mapped(Arc<Mmap>);

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Storage {
    /// Maps a whole file, read-only.
    #[allow(unsafe_code)]
    pub fn map(file: &File) -> io::Result<Self> {
        // SAFETY: the mapping is read-only. Another process that rewrites the file meanwhile
        // changes what we read, which no program that maps its input can prevent.
        let mapping = Arc::new(unsafe { Mmap::map(file) }?);
        Ok(Self {
            bytes: Bytes::from_owner(Mapped(Arc::clone(&mapping))),
            mapping: Some(mapping),
        })
    }

    /// Takes over a vector without copying it.
    pub fn from_vec<T: Pod + Send>(values: Vec<T>) -> Self {
        Bytes::from_owner(Owned(values)).into()
    }

    /// A copy of `contents`, which can be [refilled](crate::Tensor::refilled) without allocating.
    pub fn copy_of(contents: &[u8]) -> Self {
        // Once split, the buffer has a count of references, so that no clone has to allocate one.
        BytesMut::from(contents).split().freeze().into()
    }

    /// A copy of as many `contents`, in this memory if nothing else uses it.
    pub(crate) fn refilled(self, contents: &[u8]) -> Self {
        let Ok(mut bytes) = self.bytes.try_into_mut() else {
            return Self::copy_of(contents);
        };
        bytes.copy_from_slice(contents);
        bytes.freeze().into()
    }

    /// The same bytes, for a decoder that hands out parts of them.
    pub fn to_bytes(&self) -> Bytes {
        self.bytes.clone()
    }

    /// Wraps bytes that a decoder cut from this storage, so that their pages can be released.
    pub fn adopt(&self, part: Bytes) -> Self {
        Self {
            bytes: part,
            mapping: self.mapping.clone(),
        }
    }

    /// A part of the bytes, unless the range lies outside them.
    pub fn slice(&self, range: Range<usize>) -> Option<Self> {
        let part = self.bytes.get(range)?;
        Some(self.adopt(self.bytes.slice_ref(part)))
    }

    /// Visits the bytes in order and in pieces, releasing mapped pages behind each piece.
    pub fn scan(&self, mut visit: impl FnMut(&[u8])) {
        for piece in self.bytes.chunks(SCAN_STEP) {
            visit(piece);
            self.release_part(piece);
        }
    }

    /// Gives mapped pages back to the system. They are read again if they are needed.
    pub fn release(&self) {
        self.release_part(&self.bytes);
    }

    #[cfg(unix)]
    #[allow(unsafe_code)]
    fn release_part(&self, part: &[u8]) {
        const WORTH_A_CALL: usize = 64 << 10;
        let Some(mapping) = &self.mapping else { return };
        let whole = mapping.as_ptr_range();
        if part.len() >= WORTH_A_CALL && whole.contains(&part.as_ptr()) {
            let offset = part.as_ptr().addr() - whole.start.addr();
            let advice = memmap2::UncheckedAdvice::DontNeed;
            // SAFETY: the mapping is read-only and backed by a file, so dropped pages come back
            // with the same contents. Advice that fails only leaves them resident.
            let _ = unsafe { mapping.unchecked_advise_range(advice, offset, part.len()) };
        }
    }

    #[cfg(not(unix))]
    fn release_part(&self, _: &[u8]) {}
}

impl From<Bytes> for Storage {
    fn from(bytes: Bytes) -> Self {
        Self {
            bytes,
            mapping: None,
        }
    }
}

impl From<Vec<u8>> for Storage {
    fn from(bytes: Vec<u8>) -> Self {
        Bytes::from(bytes).into()
    }
}

impl Deref for Storage {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl PartialEq for Storage {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Storage({} bytes)", self.len())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn released_pages_are_read_again() {
        let contents: Vec<u8> = (0..300_000).map(|i| (i % 251) as u8).collect();
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&contents).unwrap();
        let part = Storage::map(&file).unwrap().slice(7..290_000).unwrap();
        part.release();
        assert_eq!(*part, contents[7..290_000]);
    }

    #[test]
    fn a_slice_past_the_end_is_refused() {
        assert_eq!(Storage::from(vec![1, 2, 3]).slice(2..4), None);
    }
}
