//! Named arrays, as an `.npz` file stores them: a zip archive of `.npy` files.

use std::fmt::Display;
use std::io::{self, Cursor, Read, Seek, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::header::Header;
use super::{NumpyError, array};
use crate::{Tensor, limits};

const SUFFIX: &str = ".npy";

/// Reads an `.npz` file. The arrays keep their order.
pub fn read_npz(file: &[u8]) -> Result<Vec<(String, Tensor)>, NumpyError> {
    let mut archive = ZipArchive::new(Cursor::new(file)).map_err(damaged)?;
    let mut allowance = limits::UNPACKED;
    let mut arrays = Vec::new();
    for index in 0..archive.len() {
        let mut member = archive.by_index(index).map_err(damaged)?;
        let length = member.size();
        allowance = allowance.checked_sub(length).ok_or(NumpyError::TooLarge)?;
        let name = array_name(member.name_raw());
        match read_member(&mut member, length) {
            Ok(tensor) => arrays.push((name, tensor)),
            Err(error) => return Err(NumpyError::Member(name, Box::new(error))),
        }
    }
    Ok(arrays)
}

fn read_member(member: &mut dyn Read, length: u64) -> Result<Tensor, NumpyError> {
    let (header, declared) = Header::read(member, length)?;
    // The buffer grows with what really unpacks. Asking for one more byte reaches the end of the
    // member, which is where its checksum is compared.
    let mut data = Vec::new();
    let found = member.take(declared + 1).read_to_end(&mut data);
    let found = found.map_err(damaged)? as u64;
    if found != declared {
        let declared = declared.into();
        return Err(NumpyError::Size { declared, found });
    }
    array::decode(header, data.into())
}

pub(super) fn array_name(member: &[u8]) -> String {
    let name = String::from_utf8_lossy(member);
    name.strip_suffix(SUFFIX).unwrap_or(&name).to_owned()
}

pub(super) fn damaged(error: impl Display) -> NumpyError {
    NumpyError::Archive(error.to_string())
}

/// Writes an `.npz` file, uncompressed. The same arrays give the same bytes.
pub fn write_npz<'a>(
    arrays: impl IntoIterator<Item = (&'a str, &'a Tensor)>,
    file: impl Write + Seek,
) -> io::Result<()> {
    let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored);
    let mut archive = ZipWriter::new(file);
    for (name, tensor) in arrays {
        archive.start_file(format!("{name}{SUFFIX}"), options.large_file(true))?;
        array::write_npy(tensor, &mut archive)?;
    }
    archive.finish()?.flush()
}
