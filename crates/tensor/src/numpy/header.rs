//! The header of an `.npy` file: a Python dictionary with the element type, order and shape.

use std::io::{self, Read, Write};

use super::NumpyError;
use crate::{DType, element_count, limits};

/// How every `.npy` file starts.
pub const MAGIC: &[u8; 6] = b"\x93NUMPY";

/// NumPy's code for each numeric type: its kind, then its width in bytes.
const CODES: [(&str, DType); 14] = [
    ("b1", DType::Bool),
    ("i1", DType::I8),
    ("i2", DType::I16),
    ("i4", DType::I32),
    ("i8", DType::I64),
    ("u1", DType::U8),
    ("u2", DType::U16),
    ("u4", DType::U32),
    ("u8", DType::U64),
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
    ("c8", DType::C64),
    ("c16", DType::C128),
];

/// How one element is stored. Strings are padded with zeros to a fixed length.
#[derive(Clone, Copy)]
pub(super) enum Item {
    Number(DType),
    Bytes { length: usize },
    Utf32 { length: usize },
}

impl Item {
    fn parse(code: &str) -> Result<Self, NumpyError> {
        if let Some(&(_, dtype)) = CODES.iter().find(|(known, _)| *known == code) {
            return Ok(Self::Number(dtype));
        }
        let (kind, width) = code.split_at_checked(1).ok_or(NumpyError::Header)?;
        let what = match (kind, width.parse::<u32>().map(|length| length as usize)) {
            ("S", Ok(length @ 1..)) => return Ok(Self::Bytes { length }),
            ("U", Ok(length @ 1..)) => return Ok(Self::Utf32 { length }),
            ("O", _) => return Err(NumpyError::Pickled),
            ("M" | "m", _) => "dates or durations",
            ("f" | "c", _) => "extended-precision numbers",
            ("V", _) => "opaque elements, which is how NumPy saves bfloat16",
            _ => "elements of this type",
        };
        Err(NumpyError::Unsupported(format!("{what} ({code})")))
    }

    pub(super) fn size(self) -> usize {
        match self {
            Self::Number(dtype) => dtype.bytes_for(1),
            Self::Bytes { length } => length,
            Self::Utf32 { length } => length.saturating_mul(4),
        }
    }

    /// The width of the parts that byte order applies to.
    pub(super) fn word_size(self) -> usize {
        match self {
            Self::Number(dtype) if dtype.is_complex() => self.size() / 2,
            Self::Number(_) => self.size(),
            Self::Bytes { .. } => 1,
            Self::Utf32 { .. } => 4,
        }
    }
}

#[derive(Clone)]
pub(super) struct Header {
    pub item: Item,
    pub big_endian: bool,
    pub column_major: bool,
    pub shape: Vec<usize>,
}

impl Header {
    /// Reads up to the first element of a file of `length` bytes, and says how many bytes follow.
    pub(super) fn read(file: &mut dyn Read, length: u64) -> Result<(Self, u64), NumpyError> {
        let mut start = [0; 8];
        if file.read_exact(&mut start).is_err() || !start.starts_with(MAGIC) {
            return Err(NumpyError::NotAnArray);
        }
        let mut fill = |buffer: &mut [u8]| file.read_exact(buffer).or(Err(NumpyError::Header));
        let mut text_length = [0; 4];
        let width = if start[MAGIC.len()] == 1 { 2 } else { 4 };
        fill(&mut text_length[..width])?;
        let text_length = u32::from_le_bytes(text_length) as usize;
        if text_length > limits::ARRAY_HEADER {
            return Err(NumpyError::Header);
        }
        let mut text = vec![0; text_length];
        fill(&mut text)?;

        let header = Self::parse(&String::from_utf8_lossy(&text))?;
        let declared = element_count(&header.shape)? as u128 * header.item.size() as u128;
        let found = length.saturating_sub((start.len() + width + text_length) as u64);
        if declared != u128::from(found) {
            return Err(NumpyError::Size { declared, found });
        }
        Ok((header, found))
    }

    fn parse(text: &str) -> Result<Self, NumpyError> {
        let text = text.replace('"', "'").replace(char::is_whitespace, "");
        let after = |key| Some(text.split_once(key)?.1);
        let between = |key, end| Some(after(key)?.split_once(end)?.0);
        if after("'descr':[").is_some() {
            return Err(NumpyError::Unsupported("records with named fields".into()));
        }
        let descriptor = between("'descr':'", '\'').ok_or(NumpyError::Header)?;
        let sizes = between("'shape':(", ')').ok_or(NumpyError::Header)?;
        // Python 2 wrote its long integers with a suffix.
        let size = |size: &str| size.trim_end_matches('L').parse();
        let shape: Result<_, _> = sizes.split_terminator(',').map(size).collect();
        Ok(Self {
            item: Item::parse(descriptor.trim_start_matches(['<', '>', '|', '=']))?,
            big_endian: descriptor.starts_with('>'),
            column_major: match after("'fortran_order':") {
                Some(rest) if rest.starts_with("True") => true,
                Some(rest) if rest.starts_with("False") => false,
                _ => return Err(NumpyError::Header),
            },
            shape: shape.or(Err(NumpyError::Header))?,
        })
    }
}

/// Writes the header of a little-endian, row-major array.
pub(super) fn write(file: &mut dyn Write, item: Item, shape: &[usize]) -> io::Result<()> {
    /// The magic string, the version and the header's length.
    const PREFIX: usize = 10;
    const ALIGNMENT: usize = 64;

    let code = match item {
        Item::Bytes { length } => format!("S{length}"),
        Item::Utf32 { length } => format!("U{length}"),
        Item::Number(dtype) => match CODES.iter().find(|(_, known)| *known == dtype) {
            Some((code, _)) => code.to_string(),
            None => return Err(io::Error::other(format!("NumPy has no type for {dtype}"))),
        },
    };
    let order = if item.word_size() == 1 { '|' } else { '<' };
    let sizes: Vec<_> = shape.iter().map(usize::to_string).collect();
    let sizes = sizes.join(", ") + if shape.len() == 1 { "," } else { "" };
    let text =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({sizes}), }}");
    let length = (PREFIX + text.len() + 1).next_multiple_of(ALIGNMENT) - PREFIX;
    file.write_all(MAGIC)?;
    file.write_all(&[1, 0])?;
    file.write_all(&(length as u16).to_le_bytes())?;
    writeln!(file, "{text:width$}", width = length - 1)
}
