//! Reads variables from a checkpoint: an index, and shards that hold the tensors.

mod slice;
mod table;

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use litesmith_tensor::{Bytes, Constant, DType, Storage, Tensor, element_count};
use rustc_hash::FxHashMap;

use self::slice::Slice;
use self::table::{length, malformed, masked};
use crate::directory::Directory;
use crate::proto::{BundleEntryProto, BundleHeaderProto, decode};
use crate::{Error, Flaw, tensor};

const INDEX: &str = "variables/variables.index";

/// Names a stored tensor, or a slice of one.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub(crate) name: String,
    /// In a saver's notation; empty for the whole tensor.
    pub(crate) slice: String,
}

impl Key {
    pub(crate) fn whole(name: impl Into<String>) -> Self {
        let (name, slice) = (name.into(), String::new());
        Self { name, slice }
    }
}

pub(crate) struct Checkpoint<'a> {
    directory: &'a Directory,
    entries: FxHashMap<Vec<u8>, Bytes>,
    shard_count: i32,
    shards: RefCell<FxHashMap<i32, Storage>>,
}

impl<'a> Checkpoint<'a> {
    pub(crate) fn open(directory: &'a Directory) -> Result<Self, Error> {
        let index = directory.map(Path::new(INDEX))?.to_bytes();
        let open = || {
            let entries = table::entries(&index)?;
            let header = entries.get(&b""[..]).ok_or_else(malformed)?;
            let header: BundleHeaderProto = decode(header)?;
            if header.endianness != 0 {
                return Err(Flaw::Unsupported("a big-endian checkpoint".into()));
            }
            Ok(Self {
                directory,
                entries,
                shard_count: header.num_shards,
                shards: RefCell::default(),
            })
        };
        open().map_err(|flaw| flaw.in_file(directory.join(INDEX)))
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.entries.contains_key(name.as_bytes())
    }

    /// The tensor, as a view of its shard, once its checksum has been verified.
    pub(crate) fn read(&self, key: &Key) -> Result<Constant, Error> {
        let in_index = |flaw: Flaw| flaw.in_file(self.directory.join(INDEX));
        let entry = self.entry(key.name.as_bytes(), key).map_err(in_index)?;
        let shape = tensor::known_shape(entry.shape.as_ref()).map_err(in_index)?;
        let wanted = Slice::parse(&key.slice, &shape).map_err(in_index)?;
        let mut parts = Vec::new();
        if entry.slices.is_empty() {
            let whole = Slice::parse("", &shape).map_err(in_index)?;
            parts.push((whole, self.stored(&entry, shape.clone(), key)?));
        }
        for listed in &entry.slices {
            let slice = Slice::new(&listed.extent, &shape).map_err(in_index)?;
            if slice == wanted || slice.overlap(&wanted).is_some() {
                let entry = self.entry(&slice::key(&key.name, &listed.extent), key);
                let tensor = self.stored(&entry.map_err(in_index)?, slice.shape(), key)?;
                parts.push((slice, tensor));
            }
        }
        wanted.assemble(&parts).map_err(in_index)
    }

    fn entry(&self, stored_key: &[u8], key: &Key) -> Result<BundleEntryProto, Flaw> {
        let missing = || Flaw::Invalid(format!("the checkpoint lacks the tensor {:?}", key.name));
        decode(self.entries.get(stored_key).ok_or_else(missing)?)
    }

    fn stored(
        &self,
        entry: &BundleEntryProto,
        shape: Vec<usize>,
        key: &Key,
    ) -> Result<Tensor, Error> {
        let (id, count) = (entry.shard_id, self.shard_count);
        let path = PathBuf::from(format!("variables/variables.data-{id:05}-of-{count:05}"));
        let mut shards = self.shards.borrow_mut();
        let shard = match shards.entry(id) {
            Entry::Occupied(mapped) => mapped.into_mut(),
            Entry::Vacant(slot) => slot.insert(self.directory.map(&path)?),
        };
        let tensor = verified(shard, entry, shape, key);
        tensor.map_err(|flaw| flaw.in_file(self.directory.join(path)))
    }
}

fn verified(
    shard: &Storage,
    entry: &BundleEntryProto,
    shape: Vec<usize>,
    key: &Key,
) -> Result<Tensor, Flaw> {
    let range = entry.offset as usize..entry.offset.saturating_add(entry.size) as usize;
    let bytes = shard.slice(range).ok_or(Flaw::Truncated)?;
    let mut checksum = 0;
    let tensor = match tensor::dtype(entry.dtype)? {
        DType::String => strings(bytes.to_bytes(), shape, &mut checksum)?,
        dtype => {
            bytes.scan(|piece| checksum = crc32c::crc32c_append(checksum, piece));
            Tensor::from_storage(dtype, shape, bytes)?
        }
    };
    if masked(checksum) != entry.crc32c {
        return Err(Flaw::Checksum(format!("the tensor {:?}", key.name)));
    }
    Ok(tensor)
}

/// Strings are stored as their lengths, four bytes that check those, and their contents. The
/// checksum takes each length as 32 bits.
fn strings(mut bytes: Bytes, shape: Vec<usize>, checksum: &mut u32) -> Result<Tensor, Flaw> {
    let mut lengths = vec![4];
    for _ in 0..element_count(&shape)? {
        let length = length(&mut bytes)?;
        *checksum = crc32c::crc32c_append(*checksum, &(length as u32).to_le_bytes());
        lengths.push(length);
    }
    *checksum = crc32c::crc32c_append(*checksum, &bytes);
    let cut = |length| (length <= bytes.len()).then(|| bytes.split_to(length));
    let parts: Option<Vec<_>> = lengths.into_iter().map(cut).collect();
    let strings = parts.ok_or_else(malformed)?.split_off(1);
    Ok(Tensor::from_strings(shape, strings)?)
}
