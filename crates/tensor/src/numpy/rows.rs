//! An array that is read a few rows at a time, so that its size does not matter.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;
use zip::{CompressionMethod, ZipArchive};

use super::archive::{array_name, damaged};
use super::header::{Header, Item};
use super::{NumpyError, array};
use crate::{DType, Tensor, limits};

type Result<T> = std::result::Result<T, NumpyError>;
type Stream = CrcReader<Box<dyn Read + Send>>;

/// How many bytes of rows one pass over a column-major array gathers.
const GATHERED: usize = if cfg!(test) { 40 } else { 32 << 20 };

/// Where in a file the bytes of one `.npy` array are.
struct Place {
    path: PathBuf,
    start: u64,
    length: u64,
    is_deflated: bool,
    checksum: Option<u32>,
}

impl Place {
    /// The header, and the elements behind it.
    fn open(&self) -> Result<(Header, Stream)> {
        let mut file = File::open(&self.path).map_err(unreadable)?;
        file.seek(SeekFrom::Start(self.start)).map_err(unreadable)?;
        let file = BufReader::with_capacity(1 << 16, file);
        let mut stream: Stream = CrcReader::new(match self.is_deflated {
            true => Box::new(BufReader::new(DeflateDecoder::new(file))),
            false => Box::new(file),
        });
        let (header, _) = Header::read(&mut stream, self.length)?;
        Ok((header, stream))
    }

    fn check_end(&self, stream: &Stream) -> Result<()> {
        match self.checksum {
            Some(sum) if sum != stream.crc().sum() => Err(damaged("its checksum is wrong")),
            _ => Ok(()),
        }
    }
}

/// An array in a file, of which each read gives the next slices along axis 0.
pub struct Rows {
    place: Place,
    header: Header,
    /// How many rows have been read from the file.
    done: usize,
    /// Opened on first use, so that an array that nobody reads holds no file.
    stream: Option<Stream>,
    /// Rows of a column-major array that are gathered and not yet given.
    gathered: Option<Tensor>,
}

impl Rows {
    /// The array of an `.npy` file.
    pub fn of_npy(path: &Path) -> Result<Self> {
        Self::at(Place {
            path: path.to_owned(),
            start: 0,
            length: path.metadata().map_err(unreadable)?.len(),
            is_deflated: false,
            checksum: None,
        })
    }

    /// The arrays of an `.npz` file, in order. They can be read side by side.
    pub fn of_npz(path: &Path) -> Result<Vec<(String, Result<Self>)>> {
        let file = BufReader::new(File::open(path).map_err(unreadable)?);
        let mut archive = ZipArchive::new(file).map_err(damaged)?;
        let count = archive.len();
        let member = |index| {
            let member = archive.by_index_raw(index).map_err(damaged)?;
            let place = Place {
                path: path.to_owned(),
                start: (member.data_start()).ok_or_else(|| damaged("a member has no data"))?,
                length: member.size(),
                is_deflated: match member.compression() {
                    CompressionMethod::Stored => false,
                    CompressionMethod::Deflated => true,
                    _ => return Err(damaged("it is not compressed as NumPy compresses")),
                },
                checksum: Some(member.crc32()),
            };
            Ok((array_name(member.name_raw()), Self::at(place)))
        };
        (0..count).map(member).collect()
    }

    fn at(place: Place) -> Result<Self> {
        Ok(Self {
            header: place.open()?.0,
            place,
            done: 0,
            stream: None,
            gathered: None,
        })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        match self.header.item {
            Item::Number(dtype) => dtype,
            Item::Bytes { .. } | Item::Utf32 { .. } => DType::String,
        }
    }

    /// The shape of the whole array.
    pub fn shape(&self) -> &[usize] {
        &self.header.shape
    }

    /// The next `count` rows, or as many as are left. An array with no axes is its own one row.
    pub fn read(&mut self, count: usize) -> Result<Tensor> {
        if !self.header.column_major || self.shape().len() < 2 {
            return self.read_on(count);
        }
        let held = match self.gathered.take() {
            Some(held) if held.shape()[0] >= count || self.left() == 0 => held,
            Some(held) if held.shape()[0] > 0 => {
                let more = self.gather(count)?;
                Tensor::concatenate(&[held, more], 0)?
            }
            _ => self.gather(count)?,
        };
        let (all, count) = (held.shape()[0], count.min(held.shape()[0]));
        self.gathered = Some(held.rows(count..all)?);
        Ok(held.rows(0..count)?)
    }

    fn left(&self) -> usize {
        self.shape().first().unwrap_or(&1) - self.done
    }

    fn row_bytes(&self) -> usize {
        let elements: usize = self.shape().iter().skip(1).product();
        elements.saturating_mul(self.header.item.size())
    }

    /// The header of the next rows, which then count as read.
    fn advance(&mut self, count: usize) -> Result<Header> {
        if self.row_bytes().saturating_mul(count) as u64 > limits::UNPACKED {
            return Err(NumpyError::TooLarge);
        }
        self.done += count;
        let mut header = self.header.clone();
        if let Some(first) = header.shape.first_mut() {
            *first = count;
        }
        Ok(header)
    }

    fn read_on(&mut self, count: usize) -> Result<Tensor> {
        let count = count.min(self.left());
        let header = self.advance(count)?;
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => self.place.open()?.1,
        };
        let mut data = Vec::new();
        append(&mut stream, self.row_bytes() * count, &mut data)?;
        match self.left() {
            0 => self.place.check_end(&stream)?,
            _ => self.stream = Some(stream),
        }
        array::decode(header, data.into())
    }

    /// In column-major order each row is spread over the whole array, so a pass takes many rows.
    fn gather(&mut self, at_least: usize) -> Result<Tensor> {
        let fitting = GATHERED / self.row_bytes().max(1);
        let count = at_least.max(fitting).min(self.left());
        let (size, before) = (self.header.item.size(), self.done);
        let header = self.advance(count)?;
        let (mut stream, mut data) = (self.place.open()?.1, Vec::new());
        for _ in 0..self.row_bytes() / size {
            skip(&mut stream, before * size)?;
            append(&mut stream, count * size, &mut data)?;
            skip(&mut stream, self.left() * size)?;
        }
        self.place.check_end(&stream)?;
        array::decode(header, data.into())
    }
}

/// The buffer grows with what is really there, whatever the header declares.
fn append(stream: &mut Stream, length: usize, data: &mut Vec<u8>) -> Result<()> {
    data.reserve(length.min(GATHERED));
    let found = stream.take(length as u64).read_to_end(data);
    whole(found.map(|found| found as u64), length)
}

fn skip(stream: &mut Stream, length: usize) -> Result<()> {
    whole(
        io::copy(&mut stream.take(length as u64), &mut io::sink()),
        length,
    )
}

fn whole(found: io::Result<u64>, length: usize) -> Result<()> {
    match found.map_err(unreadable)? == length as u64 {
        true => Ok(()),
        false => Err(unreadable(io::ErrorKind::UnexpectedEof.into())),
    }
}

fn unreadable(error: io::Error) -> NumpyError {
    NumpyError::Read(error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numpy::read_npz;

    /// The files are NumPy's own, and other tests check what `read_npz` finds in them.
    #[test]
    fn rows_join_to_the_whole_array() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/arrays");
        let mut column_major = 0;
        for file in folder.read_dir().unwrap() {
            let path = file.unwrap().path();
            let Ok(arrays) = read_npz(&std::fs::read(&path).unwrap()) else {
                continue;
            };
            for count in [1, 2, 5] {
                for ((name, rows), whole) in Rows::of_npz(&path).unwrap().into_iter().zip(&arrays) {
                    let mut rows = rows.unwrap();
                    column_major += usize::from(rows.header.column_major);
                    let found = match rows.shape().first() {
                        None | Some(0) => rows.read(count).unwrap(),
                        Some(length) => {
                            let reads = 0..length.div_ceil(count);
                            let parts = Vec::from_iter(reads.map(|_| rows.read(count).unwrap()));
                            Tensor::concatenate(&parts, 0).unwrap()
                        }
                    };
                    assert_eq!(&(name, found), whole);
                }
            }
        }
        assert!(column_major > 0);
    }
}
