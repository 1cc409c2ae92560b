//! Memory for tuned kernels: aligned, and in large pages where there is much of it.
//!
//! With ordinary pages, a model's first call spends more time in page faults than in packing.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use litesmith_tensor::{TensorError, limits};
use memmap2::{MmapMut, MmapRaw};

use crate::Result;

const LARGE_PAGE: usize = 2 << 20;

/// A cache line.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Line([u8; Memory::LINE]);

impl Line {
    /// Enough lines for `size` bytes.
    pub fn zeros(size: usize) -> Vec<Self> {
        vec![Self::zeroed(); size.div_ceil(Memory::LINE)]
    }
}

enum Owner {
    Heap(Vec<Line>),
    /// Other [`Memory`] may have other ranges of it.
    Mapping(Arc<MmapRaw>),
}

/// Bytes that start on a cache line.
pub struct Memory {
    owner: Owner,
    range: Range<usize>,
}

impl Memory {
    /// The bytes in a cache line.
    pub const LINE: usize = 64;

    /// `size` zeros, unless they are too many.
    pub fn zeros(size: usize) -> Result<Self> {
        if size < LARGE_PAGE / 4 {
            let (owner, range) = (Owner::Heap(Line::zeros(size)), 0..size);
            return Ok(Self { owner, range });
        }
        let map = || MmapMut::map_anon(size.next_multiple_of(LARGE_PAGE) + LARGE_PAGE).ok();
        let mapping = (size <= limits::COMPUTED_BYTES).then(map).flatten();
        let mapping = mapping.ok_or_else(|| TensorError::TooLarge(vec![size]))?;
        // Advice that is not taken leaves ordinary pages.
        #[cfg(target_os = "linux")]
        let _ = mapping.advise(memmap2::Advice::HugePage);
        let start = mapping.as_ptr().addr().wrapping_neg() % LARGE_PAGE;
        Ok(Self {
            owner: Owner::Mapping(Arc::new(mapping.into())),
            range: start..start + size,
        })
    }

    /// An aligned copy.
    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut copy = Self::zeros(bytes.len())?;
        copy.copy_from_slice(bytes);
        Ok(copy)
    }

    /// Gives up the first `size` bytes of a mapping.
    fn split_off(&mut self, size: usize) -> Option<Self> {
        let Owner::Mapping(mapping) = &self.owner else {
            return None;
        };
        let taken = size.checked_next_multiple_of(Self::LINE)?;
        let start = (taken <= self.range.len()).then_some(self.range.start)?;
        self.range.start += taken;
        Some(Self {
            owner: Owner::Mapping(Arc::clone(mapping)),
            range: start..start + size,
        })
    }
}

impl Default for Memory {
    fn default() -> Self {
        let (owner, range) = (Owner::Heap(Vec::new()), 0..0);
        Self { owner, range }
    }
}

impl Deref for Memory {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        let Range { start, end } = self.range;
        match &self.owner {
            Owner::Heap(lines) => &bytemuck::cast_slice(lines)[..end],
            // SAFETY: the range lies inside the mapping, and no other `Memory` has any of it.
            Owner::Mapping(mapping) => unsafe {
                std::slice::from_raw_parts(mapping.as_ptr().add(start), end - start)
            },
        }
    }
}

impl DerefMut for Memory {
    fn deref_mut(&mut self) -> &mut [u8] {
        let Range { start, end } = self.range;
        match &mut self.owner {
            Owner::Heap(lines) => &mut bytemuck::cast_slice_mut(lines)[..end],
            // SAFETY: as in `deref`.
            Owner::Mapping(mapping) => unsafe {
                std::slice::from_raw_parts_mut(mapping.as_mut_ptr().add(start), end - start)
            },
        }
    }
}

/// Hands out memory that will be freed together, so that its parts can share large pages.
#[derive(Default)]
pub struct Stock {
    rest: Memory,
    taken: usize,
}

impl Stock {
    /// `size` zeros, unless they are too many.
    pub fn take(&mut self, size: usize) -> Result<Memory> {
        /// Only the pages that are written count towards a process's memory.
        const SUPPLY: usize = 64 * LARGE_PAGE;

        self.taken = self.taken.saturating_add(size);
        if self.taken < LARGE_PAGE / 8 || size > SUPPLY / 8 {
            return Memory::zeros(size);
        }
        loop {
            match self.rest.split_off(size) {
                Some(part) => return Ok(part),
                None => self.rest = Memory::zeros(SUPPLY)?,
            }
        }
    }
}

/// An output whose bytes several threads write, each its own.
pub(super) struct Shared<'a> {
    start: *mut u8,
    size: usize,
    borrow: PhantomData<&'a mut [u8]>,
}

// SAFETY: every access is unsafe, and its callers keep threads to different bytes.
unsafe impl Sync for Shared<'_> {}

impl<'a> Shared<'a> {
    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self {
            start: bytes.as_mut_ptr(),
            size: bytes.len(),
            borrow: PhantomData,
        }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }

    /// The `size` bytes from `at` on.
    ///
    /// # Safety
    ///
    /// Nothing else may use those bytes while the slice lasts.
    #[allow(clippy::mut_from_ref)]
    #[inline(always)]
    pub unsafe fn part(&self, at: usize, size: usize) -> &mut [u8] {
        assert!(at <= self.size && size <= self.size - at);
        // SAFETY: the bytes lie inside the borrowed slice, and the caller has them to itself.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(at), size) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_of_a_stock_are_aligned_and_apart() {
        let mut stock = Stock::default();
        let sizes = [3, 300_001, 0, 77, 3 << 20, 5];
        let mut parts = sizes.map(|size| stock.take(size).unwrap());
        for (part, mark) in parts.iter_mut().zip(1..) {
            assert!(part.iter().all(|&byte| byte == 0));
            part.fill(mark);
        }
        for ((part, size), mark) in parts.iter().zip(sizes).zip(1..) {
            assert_eq!(part.as_ptr().addr() % Memory::LINE, 0);
            assert_eq!(**part, vec![mark; size]);
        }
    }
}
