//! Opens the files in a model's folder, and none outside it.

use std::path::{Path, PathBuf};

use litesmith_tensor::{Storage, folder};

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
        match folder::resolve(&self.0, &name.to_string_lossy()).map_err(failed)? {
            Some(inside) => map(&inside),
            None => Err(Flaw::Outside.in_file(path)),
        }
    }
}

pub(crate) fn map(path: &Path) -> Result<Storage, Error> {
    let storage = folder::map(path).map_err(|cause| Error::Io {
        path: path.into(),
        cause,
    })?;
    if storage.starts_with(b"version https://git-lfs") {
        return Err(Flaw::Pointer.in_file(path));
    }
    Ok(storage)
}
