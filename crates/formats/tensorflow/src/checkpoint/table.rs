//! Reads a checkpoint's index, which is one LevelDB table.

use litesmith_tensor::{Bytes, limits};
use prost::encoding::decode_varint;
use rustc_hash::FxHashMap;

use crate::Flaw;

const FOOTER: usize = 48;
const MAGIC: u64 = 0xdb47_7524_8b80_fb57;

/// Snappy's longest copy writes 64 bytes for 3, so no honest block grows more than this.
const GREATEST_EXPANSION: usize = 32;

/// The form in which checksums are stored.
pub(super) fn masked(checksum: u32) -> u32 {
    checksum.rotate_right(15).wrapping_add(0xa282_ead8)
}

/// Every key of the table, with its value.
pub(super) fn entries(file: &Bytes) -> Result<FxHashMap<Vec<u8>, Bytes>, Flaw> {
    let start = file.len().checked_sub(FOOTER);
    let start = start.filter(|_| file.ends_with(&MAGIC.to_le_bytes()));
    let mut footer = file.slice(start.ok_or(Flaw::Truncated)?..);
    let _filters = Handle::read(&mut footer)?;
    let index = Handle::read(&mut footer)?.block(file)?;

    let mut entries = FxHashMap::default();
    let mut end = 0;
    visit(index, &mut |_, mut handle| {
        let handle = Handle::read(&mut handle)?;
        if handle.offset < end {
            return Err(malformed());
        }
        end = handle.offset.saturating_add(handle.size);
        visit(handle.block(file)?, &mut |key, value| {
            entries.insert(key.to_vec(), value);
            Ok(())
        })
    })?;
    Ok(entries)
}

/// Where a block lies in the file.
struct Handle {
    offset: usize,
    size: usize,
}

impl Handle {
    fn read(bytes: &mut Bytes) -> Result<Self, Flaw> {
        let (offset, size) = (length(bytes)?, length(bytes)?);
        Ok(Self { offset, size })
    }

    /// The block's contents. A byte that names the compression follows them, then a checksum.
    fn block(&self, file: &Bytes) -> Result<Bytes, Flaw> {
        let rest = file.get(self.offset..);
        let parts = rest.and_then(|rest| rest.split_at_checked(self.size));
        let Some((stored, &[compression, a, b, c, d, ..])) = parts else {
            return Err(Flaw::Truncated);
        };
        let checksum = crc32c::crc32c_append(crc32c::crc32c(stored), &[compression]);
        if masked(checksum) != u32::from_le_bytes([a, b, c, d]) {
            return Err(Flaw::Checksum(format!("the block at byte {}", self.offset)));
        }
        let plausible = |size| size <= GREATEST_EXPANSION * stored.len();
        match compression {
            0 => Ok(file.slice_ref(stored)),
            1 if snap::raw::decompress_len(stored).is_ok_and(plausible) => {
                let contents = snap::raw::Decoder::new().decompress_vec(stored);
                contents.map(Bytes::from).map_err(|_| malformed())
            }
            _ => Err(malformed()),
        }
    }
}

type Visitor<'a> = dyn FnMut(&[u8], Bytes) -> Result<(), Flaw> + 'a;

/// Visits a block's entries. It ends with a list of 32-bit offsets and their count, for searching.
fn visit(mut block: Bytes, visitor: &mut Visitor) -> Result<(), Flaw> {
    let offsets = u32::from_le_bytes(*block.last_chunk().ok_or_else(malformed)?) as usize;
    let end = block
        .len()
        .checked_sub(offsets.saturating_add(1).saturating_mul(4));
    block.truncate(end.ok_or_else(malformed)?);
    let mut key = Vec::new();
    while !block.is_empty() {
        let (shared, own, value) = (
            length(&mut block)?,
            length(&mut block)?,
            length(&mut block)?,
        );
        let inside = shared <= key.len() && own.saturating_add(value) <= block.len();
        if !inside || shared + own > limits::CHECKPOINT_KEY {
            return Err(malformed());
        }
        key.truncate(shared);
        key.extend_from_slice(&block.split_to(own));
        visitor(&key, block.split_to(value))?;
    }
    Ok(())
}

pub(super) fn length(bytes: &mut Bytes) -> Result<usize, Flaw> {
    let length = decode_varint(bytes).map_err(|_| malformed())?;
    usize::try_from(length).map_err(|_| malformed())
}

pub(super) fn malformed() -> Flaw {
    Flaw::Invalid("the checkpoint's structure is damaged".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Appends a block of `entries`, each as the length of its shared prefix, the rest of its key
    /// and its value. Gives the block's handle.
    fn append(file: &mut Vec<u8>, entries: &[(u8, &[u8], &[u8])], compression: u8) -> [u8; 2] {
        let mut block = Vec::new();
        for &(shared, key, value) in entries {
            block.extend([&[shared, key.len() as u8, value.len() as u8], key, value].concat());
        }
        block.extend([0_u32, 1].map(u32::to_le_bytes).concat());
        if compression == 1 {
            block = snap::raw::Encoder::new().compress_vec(&block).unwrap();
        }
        let handle = [file.len() as u8, block.len() as u8];
        block.push(compression);
        block.extend(masked(crc32c::crc32c(&block)).to_le_bytes());
        file.extend(block);
        handle
    }

    #[test]
    fn compressed_blocks_and_shared_prefixes_are_read() {
        let mut file = Vec::new();
        let first = append(
            &mut file,
            &[(0, b"dense/bias", &[7; 40]), (6, b"kernel", b"k")],
            1,
        );
        let second = append(&mut file, &[(0, b"step", b"s")], 0);
        let index = append(&mut file, &[(0, b"e", &first), (0, b"t", &second)], 0);
        file.extend([&[0, 0][..], &index, &[0; 36], &MAGIC.to_le_bytes()].concat());
        let entries = entries(&file.into()).unwrap();
        assert_eq!(*entries[&b"dense/bias"[..]], [7; 40]);
        assert_eq!(entries[&b"dense/kernel"[..]], "k");
        assert_eq!(entries[&b"step"[..]], "s");
    }
}
