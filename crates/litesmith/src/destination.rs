//! Writes a file whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use litesmith_tensor::Storage;
use tempfile::{NamedTempFile, TempPath};

use crate::error::{Error, ErrorKind, Result, quoted};
use crate::scratch::Scratch;
use crate::source::folder_of;

/// A file that is being written. It takes its name when it is finished, and vanishes if dropped.
pub(crate) struct Destination {
    /// The path as the user wrote it.
    path: PathBuf,
    file: BufWriter<File>,
    /// Where the file is until then, and where it goes. A device or pipe is written in place.
    renaming: Option<(TempPath, Scratch, PathBuf)>,
}

impl Destination {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        let open = || match fs::metadata(path) {
            Ok(found) if !found.is_file() => Ok((File::options().write(true).open(path)?, None)),
            found => {
                // A link is written through, as any other program would.
                let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
                let (file, temporary) = temporary_beside(&target)?.into_parts();
                if let Ok(replaced) = found {
                    file.set_permissions(replaced.permissions())?;
                }
                let listed = Scratch::new(&temporary);
                Ok((file, Some((temporary, listed, target))))
            }
        };
        let (file, renaming) = open().map_err(|error| Error::io("write", path, error))?;
        Ok(Self {
            path: path.to_owned(),
            file: BufWriter::with_capacity(1 << 16, file),
            renaming,
        })
    }

    pub(crate) fn writer(&mut self) -> &mut (impl Write + Seek) {
        &mut self.file
    }

    /// What has been written so far, unless it has gone to a device.
    pub(crate) fn contents(&mut self) -> Result<Option<Storage>> {
        let mapped = self.renaming.as_ref().map(|_| {
            self.file.flush()?;
            Storage::map(self.file.get_ref())
        });
        mapped.transpose().map_err(|cause| self.failure(cause))
    }

    pub(crate) fn failure(&self, cause: io::Error) -> Error {
        Error::io("write", &self.path, cause)
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        let mut outcome = self.file.flush();
        drop(self.file);
        if let (Ok(()), Some((temporary, _listed, target))) = (&outcome, self.renaming) {
            outcome = temporary.persist(target).map_err(io::Error::from);
        }
        outcome.map_err(|error| Error::io("write", &self.path, error))
    }
}

fn temporary_beside(target: &Path) -> io::Result<NamedTempFile> {
    // The library's own way to open one would leave the file readable by its owner alone.
    let open = |path: &Path| File::create_new(path);
    let mut builder = tempfile::Builder::new();
    builder
        .prefix(".litesmith-")
        .make_in(folder_of(target), open)
}

/// Refuses a destination that is one of `sources`, by whatever path, or whose folder is missing.
///
/// [`convert`](crate::convert()) checks this itself.
pub fn check_distinct(
    destination: impl AsRef<Path>,
    sources: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<()> {
    let destination = destination.as_ref();
    // Neither of two files to write need exist yet.
    let resolved = |path: &Path| {
        let unborn = || {
            Some(
                fs::canonicalize(folder_of(path))
                    .ok()?
                    .join(path.file_name()?),
            )
        };
        fs::canonicalize(path).ok().or_else(unborn)
    };
    let Some(target) = resolved(destination) else {
        // This would otherwise show only when the work is done.
        let folder = fs::metadata(folder_of(destination)).map(drop);
        return folder.map_err(|error| Error::io("write", destination, error));
    };
    let mut sources = sources
        .into_iter()
        .filter_map(|source| resolved(source.as_ref()));
    if sources.any(|source| source == target) {
        let message = format!("writing {} would overwrite the input", quoted(destination));
        return Err(Error::new(ErrorKind::Options, message).with_help("name another file with -o"));
    }
    Ok(())
}
