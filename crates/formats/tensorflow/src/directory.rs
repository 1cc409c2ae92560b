//! Opens the files in a model's folder, and none outside it.

use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};

use litesmith_tensor::Storage;

use crate::{Error, Flaw};

/// A model's folder.
pub struct Directory(pub PathBuf);

impl Directory {
    pub(crate) fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.join(name)
    }

    /// Maps the file `name`, whose path and links must stay inside the folder.
    pub fn map(&self, name: &Path) -> Result<Storage, Error> {
        let path = self.join(name);
        let failed = |cause| Error::Io {
            path: path.clone(),
            cause,
        };
        let plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !name.components().all(plain) {
            return Err(Flaw::Outside.in_file(path));
        }
        let root = self.join(".").canonicalize().map_err(failed)?;
        if !path.canonicalize().map_err(failed)?.starts_with(root) {
            return Err(Flaw::Outside.in_file(path));
        }
        map(&path)
    }
}

pub(crate) fn map(path: &Path) -> Result<Storage, Error> {
    let open = || {
        // Opening a pipe would wait for ever.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        Storage::map(&File::open(path)?)
    };
    let storage = open().map_err(|cause| Error::Io {
        path: path.into(),
        cause,
    })?;
    if storage.starts_with(b"version https://git-lfs") {
        return Err(Flaw::Pointer.in_file(path));
    }
    Ok(storage)
}
