//! Opens the files that a model names, and none outside its folder.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::Storage;

/// A path that a model or an archive states, unless it would lead out of a folder on any system.
pub fn relative(name: &str) -> Option<PathBuf> {
    let parts = name.split(['/', '\\']).filter(|&part| part != ".");
    // Windows drops a name's last dots and spaces, and a colon names a drive or a stream.
    let is_odd = |part: &str| {
        part.contains(':') || !part.is_empty() && part.chars().all(|c| matches!(c, '.' | ' '))
    };
    let leaves = name.starts_with(['/', '\\']) || parts.clone().any(is_odd);
    (!leaves).then(|| parts.collect())
}

/// The path of the file that a model in `folder` calls `name`, unless that or a link leads outside.
pub fn resolve(folder: &Path, name: &str) -> io::Result<Option<PathBuf>> {
    let Some(path) = relative(name).map(|name| folder.join(name)) else {
        return Ok(None);
    };
    let (real, root) = (path.canonicalize()?, folder.join(".").canonicalize()?);
    // A Hugging Face cache links each file of REPOSITORY/snapshots/REVISION into a folder of blobs,
    // which is the repository's or the whole cache's.
    let snapshots = root.ancestors().find(|above| above.ends_with("snapshots"));
    let owners = snapshots
        .iter()
        .flat_map(|at| at.ancestors().skip(1).take(2));
    let mut blobs = owners.map(|owner| owner.join("blobs"));
    let is_inside = real.starts_with(&root) || blobs.any(|blobs| real.starts_with(blobs));
    Ok(is_inside.then_some(path))
}

/// Maps a regular file.
pub fn map(path: &Path) -> io::Result<Storage> {
    // Opening a pipe would wait for a writer, and a device may never end.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Storage::map(&File::open(path)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stated_path_stays_inside_in_any_spelling() {
        for name in [
            "..", "a/../b", "/a", "\\a", "..\\a", "C:a", "C:\\a", ".. /a",
        ] {
            assert_eq!(relative(name), None, "{name}");
        }
        for name in ["a/b.bin", "./a//b.bin", "a\\b.bin", ".\\a\\b.bin"] {
            assert_eq!(relative(name).unwrap(), Path::new("a").join("b.bin"));
        }
    }
}
