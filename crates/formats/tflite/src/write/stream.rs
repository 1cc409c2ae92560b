//! Writes the data behind the head, one constant at a time, and then the head that points to it.

use std::collections::hash_map::Entry;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::sync::mpsc;
use std::thread::{self, Scope};

use litesmith_tensor::{Constant, Storage};
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::encode::{BufferFields, Head};
use super::layout::File;
use crate::archive;

/// Data starts at a multiple of this. As many bytes follow the last, since XNNPACK reads past ends.
const ALIGNMENT: u64 = 16;

/// The bytes of the length that precedes the data of a buffer inside the flatbuffer.
const PREFIX: u64 = 4;

/// Mapped data up to this size stays in memory between being hashed and being written.
const RESIDENT: usize = 32 << 20;

/// A larger constant is written as it is computed, and shares a buffer only by its fingerprint.
const COMPARED: usize = 256 << 20;

/// Hands the bytes of a buffer to a visitor, piece by piece.
type Pieces<'a> = &'a dyn Fn(&mut dyn FnMut(&[u8]));

/// A smaller constant is computed faster than it is handed from one thread to another.
const WORTH_A_THREAD: usize = 32 << 10;

pub trait Output: Write + Seek {}

impl<T: Write + Seek> Output for T {}

/// The file's size if no constants turn out equal.
pub fn most_bytes(file: &File, head: &Head) -> u64 {
    let constants = file.constants.iter().map(|constant| constant.byte_len());
    let lengths = constants.chain(file.metadata.iter().map(|(_, data)| data.len()));
    let data: u64 = lengths
        .map(|length| length as u64 + PREFIX + ALIGNMENT)
        .sum();
    head.bytes.len() as u64 + data + ALIGNMENT
}

struct Stream<'o> {
    output: BufWriter<&'o mut dyn Output>,
    head: Head,
    position: u64,
    /// How many of the head's buffers have data.
    filled: usize,
}

pub fn stream(
    file: &File,
    head: Head,
    archive: Option<&[u8]>,
    output: &mut dyn Output,
) -> io::Result<()> {
    let start = output.stream_position()?;
    let mut stream = Stream {
        output: BufWriter::with_capacity(1 << 16, output),
        position: head.bytes.len() as u64,
        head,
        filled: 0,
    };
    stream.output.write_all(&stream.head.bytes)?;
    for (_, data) in &file.metadata {
        stream.stored(data)?;
    }
    let buffers = thread::scope(|scope| stream.constants(&file.constants, scope))?;
    stream.pad(ALIGNMENT)?;
    if let Some(archive) = archive {
        stream
            .output
            .write_all(&archive::placed(archive, stream.position))?;
    }

    for (field, constant) in std::mem::take(&mut stream.head.tensors) {
        stream.patch(field, &buffers[constant].to_le_bytes());
    }
    let count = stream.filled as u32 + 1;
    stream.patch(stream.head.buffer_count, &count.to_le_bytes());
    let end = stream.output.stream_position()?;
    stream.output.seek(SeekFrom::Start(start))?;
    stream.output.write_all(&stream.head.bytes)?;
    stream.output.seek(SeekFrom::Start(end))?;
    stream.output.flush()
}

/// A constant's bytes, and their digest.
fn prepare(constant: &Constant) -> (Storage, u128) {
    let data = constant.tensor().storage().cloned().unwrap_or_default();
    let digest = digest(&data);
    (data, digest)
}

fn digest(data: &Storage) -> u128 {
    if data.len() <= RESIDENT {
        return xxh3_128(data);
    }
    let mut state = Xxh3::new();
    data.scan(|piece| state.update(piece));
    state.digest128()
}

impl Stream<'_> {
    fn patch(&mut self, position: usize, bytes: &[u8]) {
        self.head.bytes[position..][..bytes.len()].copy_from_slice(bytes);
    }

    fn pad(&mut self, count: u64) -> io::Result<()> {
        self.position += count;
        self.output
            .write_all(&[0; ALIGNMENT as usize][..count as usize])
    }

    /// Writes each distinct constant, and returns the buffer of each. A second thread computes
    /// the next while one is being written.
    fn constants<'s>(
        &mut self,
        constants: &'s [Constant],
        scope: &'s Scope<'s, '_>,
    ) -> io::Result<Vec<u32>> {
        let is_ahead =
            |constant: &&Constant| (WORTH_A_THREAD..=RESIDENT).contains(&constant.byte_len());
        let (sender, ahead) = mpsc::sync_channel(1);
        let mut large = constants.iter().filter(is_ahead);
        thread::Builder::new().spawn_scoped(scope, move || {
            large.try_for_each(|constant| sender.send(prepare(constant)))
        })?;

        let mut by_content = FxHashMap::default();
        let buffers = constants.iter().map(|constant| {
            if constant.byte_len() > COMPARED {
                return self.buffer(constant.byte_len(), &|visit| constant.scan(visit));
            }
            let (data, digest) = match is_ahead(&constant) {
                true => ahead.recv().map_err(io::Error::other)?,
                false => prepare(constant),
            };
            let buffer = match by_content.entry(digest) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => *new.insert(self.stored(&data)?),
            };
            constant.release();
            Ok(buffer)
        });
        buffers.collect()
    }

    fn stored(&mut self, data: &Storage) -> io::Result<u32> {
        self.buffer(data.len(), &|visit| data.scan(visit))
    }

    /// Writes the data of the next buffer, and returns its index.
    fn buffer(&mut self, length: usize, pieces: Pieces) -> io::Result<u32> {
        let start = (self.position + PREFIX).next_multiple_of(ALIGNMENT);
        let length = length as u64;
        self.pad(start - PREFIX - self.position)?;
        let prefix = match self.head.buffers[self.filled] {
            BufferFields::Inside { data: field } => {
                let distance = (start - PREFIX) as u32 - field as u32;
                self.patch(field, &distance.to_le_bytes());
                length as u32
            }
            BufferFields::Outside { offset, size } => {
                self.patch(offset, &start.to_le_bytes());
                self.patch(size, &length.to_le_bytes());
                0
            }
        };
        let mut written = self.output.write_all(&prefix.to_le_bytes());
        pieces(&mut |piece| {
            if written.is_ok() {
                written = self.output.write_all(piece);
            }
        });
        self.position = start + length;
        self.filled += 1;
        written.map(|()| self.filled as u32)
    }
}
