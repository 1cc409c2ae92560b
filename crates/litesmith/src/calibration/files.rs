//! Finds the files of calibration data at a path, and opens those that hold arrays.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use litesmith_tensor::numpy::{self, NumpyError, Rows};
use walkdir::{DirEntry, WalkDir};

use crate::arrays::{UNNAMED, unreadable};
use crate::error::{Error, ErrorKind, Result, quoted};
use crate::source::check_fetched;

const KINDS: &str = "an .npz or .npy file, a JPEG, PNG, BMP or WebP image, or a folder of these";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Npz,
    Npy,
    Image,
}

pub(super) struct DataFile {
    pub path: PathBuf,
    pub kind: Kind,
}

#[derive(Default)]
pub(super) struct Listing {
    /// In the order of their names.
    pub files: Vec<DataFile>,
    /// The other files of a folder, hidden ones aside.
    pub skipped: Vec<PathBuf>,
}

/// The file at `path`, or the data files anywhere under it.
pub(super) fn list(path: &Path) -> Result<Listing> {
    let mut listing = Listing::default();
    if !path.is_dir() {
        listing.files.push(DataFile::at(path.to_owned())?);
        return Ok(listing);
    }
    let is_shown = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name();
    for entry in walk.into_iter().filter_entry(is_shown) {
        let entry = entry.map_err(|error| {
            let place = error.path().unwrap_or(path).to_owned();
            let endless = || io::Error::other("it links to a folder that holds it");
            Error::io(
                "read",
                &place,
                error.into_io_error().unwrap_or_else(endless),
            )
        })?;
        let ending = entry.path().extension().unwrap_or_default();
        match &*ending.to_string_lossy().to_lowercase() {
            _ if entry.file_type().is_dir() => {}
            "npz" | "npy" | "jpg" | "jpeg" | "png" | "bmp" | "webp" => {
                listing.files.push(DataFile::at(entry.into_path())?);
            }
            _ => listing.skipped.push(entry.into_path()),
        }
    }
    if listing.files.is_empty() {
        let message = format!("{} holds no calibration samples", quoted(path));
        return Err(Error::new(ErrorKind::Arrays, message).with_help(format!("give {KINDS}")));
    }
    Ok(listing)
}

impl DataFile {
    /// Tells a file's kind by its content.
    fn at(path: PathBuf) -> Result<Self> {
        let mut start = Vec::new();
        let mut read = || {
            // Opening a pipe would wait for a writer.
            if !fs::metadata(&path)?.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            File::open(&path)?.take(16).read_to_end(&mut start)
        };
        read().map_err(|error| Error::io("read", &path, error))?;
        let kind = if start.starts_with(b"PK") {
            Kind::Npz
        } else if start.starts_with(numpy::MAGIC) {
            Kind::Npy
        } else if image::guess_format(&start).is_ok_and(|format| format.reading_enabled()) {
            Kind::Image
        } else {
            check_fetched(&path)?;
            let what = if start.is_empty() {
                "is empty"
            } else {
                "is not calibration data"
            };
            let message = format!("{} {what}", quoted(&path));
            return Err(Error::new(ErrorKind::Arrays, message).with_help(format!("give {KINDS}")));
        };
        Ok(Self { path, kind })
    }

    /// The arrays of a NumPy file. One that cannot be read is an error only to whoever wants it.
    pub fn arrays(&self) -> Result<Vec<(String, Result<Rows>)>> {
        let failed = |error: NumpyError| unreadable(&self.path, &error);
        if self.kind == Kind::Npy {
            return Ok(vec![(
                UNNAMED.into(),
                Rows::of_npy(&self.path).map_err(failed),
            )]);
        }
        let array = |(name, rows): (String, Result<_, NumpyError>)| {
            let rows = rows.map_err(|error| failed(NumpyError::Member(name.clone(), error.into())));
            (name, rows)
        };
        Ok((Rows::of_npz(&self.path)
            .map_err(failed)?
            .into_iter()
            .map(array))
        .collect())
    }
}
