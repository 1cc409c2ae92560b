//! Named arrays, and the NumPy files that hold them.

use std::path::Path;

use litesmith_tensor::numpy::{self, NumpyError};

use crate::Array;
use crate::destination::Destination;
use crate::error::{Error, ErrorKind, Result, quoted};
use crate::source::{check_fetched, map};

/// The name that NumPy gives the first array that it saves without one.
pub(crate) const UNNAMED: &str = "arr_0";

/// The inputs or outputs of one call, by name and in order.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Arrays(Vec<(String, Array)>);

impl Arrays {
    /// No arrays.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an array, in place of any other of that name.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, array: Array) -> Self {
        let name = name.into();
        match self.0.iter_mut().find(|(known, _)| *known == name) {
            Some((_, place)) => *place = array,
            None => self.0.push((name, array)),
        }
        self
    }

    /// The array of this name.
    pub fn get(&self, name: &str) -> Option<&Array> {
        let found = self.iter().find(|(known, _)| *known == name);
        found.map(|(_, array)| array)
    }

    /// The names and arrays, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Array)> {
        self.0.iter().map(|(name, array)| (name.as_str(), array))
    }

    /// Reads an `.npz` file, or an `.npy` file, whose one array is then named `arr_0`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = map(path)?;
        let tensors = if file.starts_with(b"PK") {
            numpy::read_npz(&file)
        } else {
            check_fetched(path)?;
            // A copy, because the caller may keep the array after the file has changed.
            numpy::read_npy(&file.to_vec().into()).map(|tensor| vec![(UNNAMED.into(), tensor)])
        };
        let tensors = tensors.map_err(|error| unreadable(path, &error))?;
        let arrays = tensors.into_iter().map(|(name, each)| (name, Array(each)));
        Ok(Self(arrays.collect()))
    }

    /// Writes an `.npz` file, whole or not at all. A path that ends in `.npy` takes one array.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let is_npy = path
            .extension()
            .is_some_and(|ending| ending.eq_ignore_ascii_case("npy"));
        let mut destination = Destination::create(path)?;
        let written = match &self.0[..] {
            [(_, array)] if is_npy => numpy::write_npy(&array.0, destination.writer()),
            all if is_npy => {
                let message = format!("an .npy file holds one array, and there are {}", all.len());
                return Err(Error::new(ErrorKind::Options, message).with_help("name an .npz file"));
            }
            all => {
                let tensors = all.iter().map(|(name, array)| (name.as_str(), &array.0));
                numpy::write_npz(tensors, destination.writer())
            }
        };
        written.map_err(|error| Error::io("write", path, error))?;
        destination.finish()
    }
}

impl<Name: Into<String>> FromIterator<(Name, Array)> for Arrays {
    fn from_iter<I: IntoIterator<Item = (Name, Array)>>(arrays: I) -> Self {
        let add = |all: Self, (name, array)| all.with(name, array);
        arrays.into_iter().fold(Self::new(), add)
    }
}

pub(crate) fn unreadable(path: &Path, error: &NumpyError) -> Error {
    Error::new(ErrorKind::Arrays, format!("cannot read {}", quoted(path)))
        .with_detail(error.to_string())
        .with_help(way_out(error))
}

fn way_out(error: &NumpyError) -> &'static str {
    match error {
        NumpyError::Member(_, cause) => way_out(cause),
        NumpyError::NotAnArray => "save the inputs with numpy.savez(path, NAME=array, …)",
        NumpyError::Pickled => {
            "save each input as a plain array: numpy.savez(path, **inputs), and .astype(\"S\") for strings"
        }
        NumpyError::Unsupported(_) => "convert the array to the input's type with .astype()",
        NumpyError::TooLarge | NumpyError::Tensor(_) => "split the data into smaller files",
        _ => "the file is cut short or damaged; save it again",
    }
}
