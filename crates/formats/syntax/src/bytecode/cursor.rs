//! The numbers, lists and sections that bytecode is made of.

use std::ops::Range;

use crate::{Error, Result};

pub(super) fn damaged() -> Error {
    Error::new("the bytecode is truncated or damaged; copy or export it again")
}

/// What is left to read of a part of the file.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'b> {
    file: &'b [u8],
    at: usize,
    end: usize,
}

impl<'b> Cursor<'b> {
    pub fn new(file: &'b [u8]) -> Self {
        Self {
            file,
            at: 0,
            end: file.len(),
        }
    }

    pub fn range(&self) -> Range<usize> {
        self.at..self.end
    }

    pub fn bytes(&self) -> &'b [u8] {
        &self.file[self.range()]
    }

    pub fn is_empty(&self) -> bool {
        self.at == self.end
    }

    pub fn take(&mut self, length: usize) -> Result<Self> {
        if length > self.range().len() {
            return Err(damaged());
        }
        self.at += length;
        Ok(Self {
            at: self.at - length,
            end: self.at,
            ..*self
        })
    }

    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?.bytes()[0])
    }

    /// The zeros at the low end of the first byte say how many more bytes there are.
    pub fn number(&mut self) -> Result<u64> {
        let first = self.byte()?;
        let more = first.trailing_zeros();
        let rest = self.take(more as usize)?.bytes().iter().rev();
        let rest = rest.fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        Ok(if first == 0 {
            rest
        } else {
            (rest << 8 | u64::from(first)) >> (more + 1)
        })
    }

    pub fn signed(&mut self) -> Result<i64> {
        let zigzag = self.number()?;
        Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    pub fn size(&mut self) -> Result<usize> {
        self.number()?.try_into().map_err(|_| damaged())
    }

    pub fn flagged(&mut self) -> Result<(usize, bool)> {
        self.size().map(|both| (both >> 1, both & 1 != 0))
    }

    pub fn blob(&mut self) -> Result<Self> {
        let length = self.size()?;
        self.take(length)
    }

    /// A count, and as many items, each of at least a byte.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.size()?).map(|_| item(self)).collect()
    }

    /// A section's number and contents.
    pub fn section(&mut self) -> Result<(u8, Self)> {
        const ALIGNED: u8 = 0x80;
        const PADDING: u8 = 0xcb;
        let (number, length) = (self.byte()?, self.size()?);
        if number & ALIGNED != 0 {
            let alignment = self.size()?;
            while !self.at.is_multiple_of(alignment) && self.bytes().first() == Some(&PADDING) {
                self.at += 1;
            }
        }
        Ok((number & !ALIGNED, self.take(length)?))
    }
}
