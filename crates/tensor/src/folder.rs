//! Opens the files that a model names, and none outside its folder.

use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};

use crate::Storage;

/// Whether `name`, which a model gives for the file at `path`, stays inside one of `folders`,
/// with all links followed.
pub fn lies_within(name: &Path, path: &Path, folders: &[PathBuf]) -> io::Result<bool> {
    let plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    if !name.components().all(plain) {
        return Ok(false);
    }
    let real = path.canonicalize()?;
    let mut roots = folders
        .iter()
        .flat_map(|folder| folder.join(".").canonicalize());
    Ok(roots.any(|root| real.starts_with(root)))
}

/// Maps a regular file.
pub fn map(path: &Path) -> io::Result<Storage> {
    // Opening a pipe would wait for a writer, and a device may never end.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Storage::map(&File::open(path)?)
}
