//! Reads flatbuffer tables, checking every offset against the file.

use std::cell::Cell;
use std::ops::Range;

use bytemuck::Pod;
use litesmith_tensor::limits;

/// Why the bytes are not a flatbuffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    /// Something ends at this position, past the end of the file.
    PastEnd(u64),
    /// The table at this position has no valid list of fields.
    BadTable(usize),
    /// The same vectors are referred to so often that reading them would exhaust memory.
    Repetitive,
}

type Result<T> = std::result::Result<T, Fault>;

/// The bytes of a flatbuffer.
pub(crate) struct Flatbuffer<'a> {
    bytes: &'a [u8],
    /// How many more bytes may be copied out.
    allowance: Cell<usize>,
}

impl<'a> Flatbuffer<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        let allowance = Cell::new(bytes.len().saturating_mul(limits::DECODED_GROWTH));
        Self { bytes, allowance }
    }

    pub(crate) fn root(&'a self) -> Result<Table<'a>> {
        self.table_from(0)
    }

    /// The table that the offset at a position leads to.
    pub(crate) fn table_from(&'a self, position: usize) -> Result<Table<'a>> {
        self.table(self.follow(position)?)
    }

    /// The range of `length` bytes at `start`, if the file holds it.
    pub(crate) fn span(&self, start: u64, length: u64) -> Result<Range<usize>> {
        let end = start.saturating_add(length);
        if end > self.bytes.len() as u64 {
            return Err(Fault::PastEnd(end));
        }
        Ok(start as usize..end as usize)
    }

    fn load<T: Pod>(&self, position: usize) -> Result<T> {
        let span = self.span(position as u64, size_of::<T>() as u64)?;
        Ok(bytemuck::pod_read_unaligned(&self.bytes[span]))
    }

    fn follow(&self, position: usize) -> Result<usize> {
        let offset: u32 = self.load(position)?;
        Ok(self.span(position as u64, offset.into())?.end)
    }

    fn copy(&self, span: Range<usize>) -> Result<&'a [u8]> {
        self.spend(span.len())?;
        Ok(&self.bytes[span])
    }

    fn spend(&self, bytes: usize) -> Result<()> {
        let left = self.allowance.get().checked_sub(bytes);
        self.allowance.set(left.ok_or(Fault::Repetitive)?);
        Ok(())
    }

    fn table(&'a self, position: usize) -> Result<Table<'a>> {
        let back: i32 = self.load(position)?;
        let vtable = usize::try_from(position as i64 - i64::from(back));
        let vtable = vtable.map_err(|_| Fault::BadTable(position))?;
        let length: u16 = self.load(vtable)?;
        let span = self.span(vtable as u64, length.into())?;
        // The list of fields opens with its own length and the table's.
        let slots = self.bytes[span].get(4..).ok_or(Fault::BadTable(position))?;
        Ok(Table {
            file: self,
            position,
            size: self.load(vtable + 2)?,
            slots,
        })
    }
}

/// A table, whose fields are addressed by their position in the schema.
#[derive(Clone, Copy)]
pub(crate) struct Table<'a> {
    file: &'a Flatbuffer<'a>,
    position: usize,
    size: u16,
    slots: &'a [u8],
}

impl<'a> Table<'a> {
    /// The bytes of the table itself, without what its fields lead to.
    pub(crate) fn extent(self) -> Range<usize> {
        self.position..self.position + usize::from(self.size)
    }

    /// The position of a field, unless it is absent.
    pub(crate) fn field(self, slot: u16) -> Option<usize> {
        let entry = self.slots.get(2 * usize::from(slot)..)?.first_chunk()?;
        let offset = u16::from_le_bytes(*entry);
        (offset != 0).then(|| self.position + usize::from(offset))
    }

    /// A number, unless it is absent.
    pub(crate) fn optional<T: Pod>(self, slot: u16) -> Result<Option<T>> {
        self.field(slot).map(|at| self.file.load(at)).transpose()
    }

    /// A number whose default is zero.
    pub(crate) fn scalar<T: Pod>(self, slot: u16) -> Result<T> {
        Ok(self.optional(slot)?.unwrap_or_else(T::zeroed))
    }

    /// A boolean whose default is false.
    pub(crate) fn flag(self, slot: u16) -> Result<bool> {
        Ok(self.scalar::<u8>(slot)? != 0)
    }

    pub(crate) fn table(self, slot: u16) -> Result<Option<Self>> {
        let table = |at| self.file.table_from(at);
        self.field(slot).map(table).transpose()
    }

    /// Where in the file the elements of a vector lie. An absent vector is empty.
    pub(crate) fn span<T>(self, slot: u16) -> Result<Range<usize>> {
        let Some(field) = self.field(slot) else {
            return Ok(0..0);
        };
        let start = self.file.follow(field)?;
        let count: u32 = self.file.load(start)?;
        let length = u64::from(count) * size_of::<T>() as u64;
        self.file.span(start as u64 + 4, length)
    }

    pub(crate) fn vector<T: Pod>(self, slot: u16) -> Result<Vec<T>> {
        let bytes = self.file.copy(self.span::<T>(slot)?)?;
        Ok(bytemuck::pod_collect_to_vec(bytes))
    }

    pub(crate) fn string(self, slot: u16) -> Result<String> {
        let bytes = self.file.copy(self.span::<u8>(slot)?)?;
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }

    /// Each table of a vector, as `read` makes it.
    pub(crate) fn tables<T, E: From<Fault>>(
        self,
        slot: u16,
        mut read: impl FnMut(Self) -> std::result::Result<T, E>,
    ) -> std::result::Result<Vec<T>, E> {
        let span = self.span::<u32>(slot)?;
        self.file.spend(span.len() / 4 * size_of::<T>())?;
        span.step_by(4)
            .map(|at| read(self.file.table_from(at)?))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use flatbuffers::FlatBufferBuilder;

    use super::*;

    /// A table with 7 in its first field and `[1, 2, 3]` in its third.
    fn sample() -> Vec<u8> {
        let mut builder = FlatBufferBuilder::new();
        let vector = builder.create_vector(&[1_i32, 2, 3]);
        let table = builder.start_table();
        builder.push_slot_always(4, 7_i16);
        builder.push_slot_always(8, vector);
        let table = builder.end_table(table);
        builder.finish_minimal(table);
        builder.finished_data().to_vec()
    }

    #[test]
    fn present_and_absent_fields_are_told_apart() {
        let bytes = sample();
        let file = Flatbuffer::new(&bytes);
        let root = file.root().unwrap();
        assert_eq!(root.optional::<i16>(0), Ok(Some(7)));
        assert_eq!(root.optional::<i16>(1), Ok(None));
        assert_eq!(root.vector::<i32>(2), Ok(vec![1, 2, 3]));
        assert_eq!(root.vector::<i32>(40), Ok(vec![]));
    }

    #[test]
    fn every_truncation_is_noticed() {
        let bytes = sample();
        for length in 0..bytes.len() {
            let file = Flatbuffer::new(&bytes[..length]);
            let vector = file.root().and_then(|root| root.vector::<i32>(2));
            assert!(matches!(vector, Err(Fault::PastEnd(_))), "{length} bytes");
        }
    }
}
