//! The stored form of statistics: a mark, a version, a protobuf message, and their checksum.

use litesmith_tensor::{Bytes, DType, Tensor};
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use super::{Section, Statistics};
use crate::samples::Kept;
use crate::{Range, Sample, Spread};

const MARK: &[u8] = b"litesmith statistics\n";
const VERSION: u32 = 1;

/// Why bytes are not statistics that this release reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    /// They are something else.
    #[error("it is not a file of statistics")]
    Foreign,
    /// A later release wrote them.
    #[error("it has version {0} of the format, and this litesmith reads version {VERSION}")]
    Newer(u32),
    /// They have been cut short or changed.
    #[error("it is cut short or damaged")]
    Damaged,
}

#[derive(Message)]
struct File {
    #[prost(message, repeated, tag = "1")]
    sections: Vec<StoredSection>,
}

#[derive(Message)]
struct StoredSection {
    #[prost(string, tag = "1")]
    signature: String,
    #[prost(string, repeated, tag = "2")]
    inputs: Vec<String>,
    #[prost(uint64, tag = "3")]
    samples: u64,
    #[prost(uint64, tag = "4")]
    calls: u64,
    #[prost(message, repeated, tag = "5")]
    spreads: Vec<StoredSpread>,
    #[prost(message, repeated, tag = "6")]
    kept: Vec<StoredSample>,
    /// A little-endian hash.
    #[prost(bytes = "vec", optional, tag = "7")]
    cutoff: Option<Vec<u8>>,
}

#[derive(Message)]
struct StoredSpread {
    /// A little-endian fingerprint.
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    /// The bits of the least and the greatest value: of the whole tensor, then of each channel.
    #[prost(fixed32, repeated, tag = "2")]
    ends: Vec<u32>,
}

#[derive(Message)]
struct StoredSample {
    #[prost(message, repeated, tag = "1")]
    calls: Vec<StoredCall>,
}

#[derive(Message)]
struct StoredCall {
    #[prost(message, repeated, tag = "1")]
    inputs: Vec<StoredTensor>,
}

#[derive(Message)]
struct StoredTensor {
    /// As NumPy names it.
    #[prost(string, tag = "1")]
    dtype: String,
    #[prost(uint64, repeated, tag = "2")]
    shape: Vec<u64>,
    #[prost(bytes = "bytes", tag = "3")]
    numbers: Bytes,
    #[prost(bytes = "bytes", repeated, tag = "4")]
    strings: Vec<Bytes>,
}

impl Statistics {
    /// The stored form. Equal statistics give equal bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let sections = self.sections().map(StoredSection::of).collect();
        let message = File { sections }.encode_to_vec();
        let mut bytes = [MARK, &VERSION.to_le_bytes(), &message].concat();
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        bytes
    }

    /// Reads the stored form.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Unreadable> {
        let rest = bytes.strip_prefix(MARK).ok_or(Unreadable::Foreign)?;
        let (version, rest) = rest.split_first_chunk().ok_or(Unreadable::Damaged)?;
        match u32::from_le_bytes(*version) {
            VERSION => {}
            0 => return Err(Unreadable::Damaged),
            newer => return Err(Unreadable::Newer(newer)),
        }
        let read = || -> Option<_> {
            let (message, sum) = rest.split_last_chunk()?;
            let is_whole = xxh3_64(&bytes[..bytes.len() - sum.len()]) == u64::from_le_bytes(*sum);
            let file = is_whole.then(|| File::decode(message))?.ok()?;
            file.sections.into_iter().map(StoredSection::read).collect()
        };
        let sections = read().ok_or(Unreadable::Damaged)?;
        Ok(Self { sections })
    }
}

fn wide(bytes: Vec<u8>) -> Option<u128> {
    bytes.try_into().ok().map(u128::from_le_bytes)
}

impl StoredSection {
    fn of((signature, section): (&String, &Section)) -> Self {
        let spread = |(key, spread): (&u128, &Spread)| {
            let ranges = [&spread.range].into_iter().chain(&spread.channels);
            let ends = ranges.flat_map(|range| [range.min, range.max]);
            StoredSpread {
                key: key.to_le_bytes().into(),
                ends: ends.map(f32::to_bits).collect(),
            }
        };
        let call = |inputs: &Vec<Tensor>| StoredCall {
            inputs: inputs.iter().map(StoredTensor::of).collect(),
        };
        let sample = |sample: &Sample| StoredSample {
            calls: sample.calls.iter().map(call).collect(),
        };
        Self {
            signature: signature.clone(),
            inputs: section.inputs.clone(),
            samples: section.samples,
            calls: section.calls,
            spreads: section.spreads.iter().map(spread).collect(),
            kept: section.kept.samples().map(sample).collect(),
            cutoff: section.kept.cutoff().map(|hash| hash.to_le_bytes().into()),
        }
    }

    fn read(self) -> Option<(String, Section)> {
        let mut kept = Kept::below(match self.cutoff {
            Some(bytes) => Some(wide(bytes)?),
            None => None,
        });
        let call = |StoredCall { inputs }| {
            let is_whole = inputs.len() == self.inputs.len();
            is_whole.then(|| inputs.into_iter().map(StoredTensor::read).collect())?
        };
        for StoredSample { calls } in self.kept {
            let calls = calls.into_iter().map(call).collect::<Option<_>>()?;
            kept.offer(&Sample { calls });
        }
        let spread = |StoredSpread { key, ends }| {
            let range =
                |&[min, max]: &[u32; 2]| Range::new(f32::from_bits(min), f32::from_bits(max));
            let mut ranges = ends.as_chunks().0.iter().map(range);
            let (range, channels) = (ranges.next()?, ranges.collect());
            Some((wide(key)?, Spread { range, channels }))
        };
        let section = Section {
            spreads: self
                .spreads
                .into_iter()
                .map(spread)
                .collect::<Option<_>>()?,
            inputs: self.inputs,
            samples: self.samples,
            calls: self.calls,
            kept,
        };
        Some((self.signature, section))
    }
}

impl StoredTensor {
    fn of(tensor: &Tensor) -> Self {
        Self {
            dtype: tensor.dtype().name().into(),
            shape: tensor.shape().iter().map(|&size| size as u64).collect(),
            numbers: tensor.storage().map(|s| s.to_bytes()).unwrap_or_default(),
            strings: tensor.strings().unwrap_or_default().to_vec(),
        }
    }

    fn read(self) -> Option<Tensor> {
        let dtype = *DType::ALL.iter().find(|dtype| dtype.name() == self.dtype)?;
        let sizes = self.shape.into_iter().map(|size| size.try_into().ok());
        let shape = sizes.collect::<Option<Vec<usize>>>()?;
        match dtype {
            DType::String => Tensor::from_strings(shape, self.strings).ok(),
            _ => Tensor::from_storage(dtype, shape, self.numbers.into()).ok(),
        }
    }
}
