//! One array, as an `.npy` file stores it.

use std::io::{self, Write};

use bytes::Bytes;

use super::NumpyError;
use super::header::{self, Header, Item};
use crate::{DType, Storage, Tensor};

/// Reads an `.npy` file. Little-endian numbers in row-major order are not copied.
pub fn read_npy(file: &Storage) -> Result<Tensor, NumpyError> {
    let (header, length) = Header::read(&mut &**file, file.len() as u64)?;
    let data = file.slice(file.len() - length as usize..file.len());
    decode(header, data.ok_or(NumpyError::Header)?)
}

pub(super) fn decode(header: Header, mut data: Storage) -> Result<Tensor, NumpyError> {
    let (item, mut shape) = (header.item, header.shape);
    if header.big_endian {
        let mut swapped = data.to_vec();
        let words = swapped.chunks_exact_mut(item.word_size());
        words.for_each(<[u8]>::reverse);
        data = swapped.into();
    }
    if header.column_major {
        shape.reverse();
    }
    let cells = data.chunks_exact(item.size());
    let tensor = match item {
        Item::Number(dtype) => Tensor::from_storage(dtype, shape, data)?,
        Item::Bytes { .. } => Tensor::from_strings(shape, cells.map(unpadded).collect())?,
        Item::Utf32 { .. } => {
            let strings: Option<_> = cells.map(to_utf8).collect();
            Tensor::from_strings(shape, strings.ok_or(NumpyError::Unicode)?)?
        }
    };
    if !header.column_major {
        return Ok(tensor);
    }
    let reversed: Vec<_> = (0..tensor.shape().len()).rev().collect();
    Ok(tensor.permuted(&reversed)?)
}

fn unpadded(cell: &[u8]) -> Bytes {
    let last = cell.iter().rposition(|&byte| byte != 0);
    Bytes::copy_from_slice(&cell[..last.map_or(0, |last| last + 1)])
}

fn to_utf8(cell: &[u8]) -> Option<Bytes> {
    let points = cell.as_chunks().0.iter().copied().map(u32::from_le_bytes);
    let text: String = points.map(char::from_u32).collect::<Option<_>>()?;
    Some(unpadded(text.as_bytes()))
}

/// Writes an `.npy` file. NumPy has no bfloat16, so such a tensor is widened to float32.
pub fn write_npy(tensor: &Tensor, file: &mut dyn Write) -> io::Result<()> {
    if tensor.dtype() == DType::BF16 {
        let values = tensor.to_f64s().map_err(io::Error::other)?;
        let widened = Tensor::from_f64s(DType::F32, tensor.shape(), &values);
        return write_npy(&widened.map_err(io::Error::other)?, file);
    }
    if let Some(storage) = tensor.storage() {
        header::write(file, Item::Number(tensor.dtype()), tensor.shape())?;
        return file.write_all(storage);
    }
    let strings = tensor.strings().unwrap_or_default();
    let length = strings.iter().map(Bytes::len).fold(1, usize::max);
    header::write(file, Item::Bytes { length }, tensor.shape())?;
    let padding = vec![0; length];
    for string in strings {
        file.write_all(string)?;
        file.write_all(&padding[string.len()..])?;
    }
    Ok(())
}
