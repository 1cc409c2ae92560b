//! The members of a `.keras` file, zipped or in a folder.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

use litesmith_tensor::{Bytes, Storage, limits};
use litesmith_tensorflow::{Directory, Flaw};
use zip::{CompressionMethod, ZipArchive};

use crate::error::{Error, Result, invalid, unsupported};

pub(crate) enum Archive {
    Folder(PathBuf),
    Zipped(Zipped),
}

pub(crate) struct Zipped {
    file: Storage,
    members: RefCell<ZipArchive<Cursor<Bytes>>>,
    /// How many more bytes may be unpacked.
    allowance: Cell<u64>,
}

impl Archive {
    pub fn zipped(file: &Storage) -> Result<Self> {
        // The list of members comes last.
        let members = ZipArchive::new(Cursor::new(file.to_bytes())).map_err(|_| Flaw::Truncated)?;
        Ok(Self::Zipped(Zipped {
            file: file.clone(),
            members: members.into(),
            allowance: limits::unpacked(file.len()).into(),
        }))
    }

    pub fn has(&self, name: &str) -> bool {
        match self {
            Self::Folder(folder) => folder.join(name).exists(),
            Self::Zipped(zipped) => zipped.members.borrow().index_for_name(name).is_some(),
        }
    }

    /// A view of the file, unless the member is compressed.
    pub fn member(&self, name: &str) -> Result<Storage> {
        match self {
            Self::Folder(folder) => Ok(Directory(folder.clone()).map(Path::new(name))?),
            Self::Zipped(zipped) => zipped.member(name),
        }
    }
}

impl Zipped {
    fn member(&self, name: &str) -> Result<Storage> {
        let mut members = self.members.borrow_mut();
        let missing = || invalid(format!("the archive has no {name:?} at its top"));
        let index = members.index_for_name(name).ok_or_else(missing)?;
        let member = members.by_index(index).map_err(damaged)?;
        let size = member.size();
        if member.compression() == CompressionMethod::Stored {
            let start = member.data_start().ok_or(Flaw::Truncated)? as usize;
            let stored = self.file.slice(start..start.saturating_add(size as usize));
            let stored = stored.ok_or(Flaw::Truncated)?;
            let mut checksum = crc32fast::Hasher::new();
            stored.scan(|piece| checksum.update(piece));
            return match checksum.finalize() == member.crc32() {
                true => Ok(stored),
                false => Err(Flaw::Checksum(format!("{name:?}")).into()),
            };
        }
        let left = self.allowance.get().checked_sub(size);
        let limit = limits::unpacked(self.file.len()) >> 20;
        let too_large = || unsupported(format!("an archive that unpacks to more than {limit} MiB"));
        self.allowance.set(left.ok_or_else(too_large)?);
        // One more byte reaches the member's end, which is where its checksum is compared.
        let mut contents = Vec::new();
        let found = member.take(size + 1).read_to_end(&mut contents);
        match found.map_err(damaged)? as u64 == size {
            true => Ok(contents.into()),
            false => Err(damaged(format!("{name:?} does not have its stated size"))),
        }
    }
}

fn damaged(cause: impl Display) -> Error {
    invalid(format!("the archive is damaged: {cause}"))
}
