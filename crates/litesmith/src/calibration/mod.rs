//! Calibration data, as a caller gives it.

mod feed;
mod files;
mod images;
mod layout;
mod stacks;
mod statistics;

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

pub use self::statistics::{Calibrated, Coverage, Statistics, calibrate};
pub(crate) use self::statistics::{Stored, observe};
use crate::Arrays;

/// Samples like those that the model will see, from which quantization learns its ranges.
///
/// They are read once, a few at a time. An array goes to the input of its name, and arrays named
/// `arr_0`, `arr_1` and so on go to the inputs in order.
///
/// ```
/// use litesmith::{Array, Arrays, Calibration, Call, Options, Precision};
///
/// let from_disk = Calibration::path("samples.npz");
/// let generated = Calibration::stream((0..100).map(|step| {
///     let image = Array::new(&[1, 2], vec![step as f32, 0.0])?;
///     Ok::<_, litesmith::Error>(Call::new(Arrays::new().with("image", image)))
/// }));
/// let options = Options::new().quantize(Precision::Int8).calibration(generated);
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Calibration {
    signature: Option<String>,
    data: Data,
}

type Calls = Box<dyn Iterator<Item = Result<Call, String>> + Send>;

#[derive(Clone)]
enum Data {
    Path(PathBuf),
    Arrays(Arrays),
    /// Empty once it has been read.
    Stream(Arc<Mutex<Option<Calls>>>),
}

impl fmt::Debug for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.fmt(f),
            Self::Arrays(arrays) => arrays.fmt(f),
            Self::Stream(_) => f.write_str("Stream"),
        }
    }
}

impl Calibration {
    /// An `.npz` or `.npy` file with samples stacked on axis 0, an image, or a folder of these.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        Self::of(Data::Path(path.into()))
    }

    /// Arrays with samples stacked on axis 0.
    pub fn arrays(arrays: Arrays) -> Self {
        Self::of(Data::Arrays(arrays))
    }

    /// One call after another, taken on the thread that converts. The first error ends the
    /// conversion. A stream serves one conversion only, however often it is cloned.
    pub fn stream<I, E>(calls: I) -> Self
    where
        I: IntoIterator<Item = Result<Call, E>, IntoIter: Send + 'static>,
        E: fmt::Display,
    {
        let calls = (calls.into_iter()).map(|call| call.map_err(|error| error.to_string()));
        Self::of(Data::Stream(Arc::new(Mutex::new(Some(Box::new(calls))))))
    }

    /// Gives the samples to the signature with this key alone.
    pub fn signature(mut self, key: impl Into<String>) -> Self {
        self.signature = Some(key.into());
        self
    }

    fn of(data: Data) -> Self {
        let signature = None;
        Self { signature, data }
    }

    /// The files that it reads, as far as they can be listed.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let Data::Path(path) = &self.data else {
            return Vec::new();
        };
        let found = files::list(path).into_iter().flat_map(|list| list.files);
        found.map(|file| file.path).collect()
    }
}

/// The inputs of one call in a [stream](Calibration::stream).
///
/// A model with state keeps it from each call to the next, until one [begins a
/// run](Self::beginning_run).
#[derive(Debug, Clone)]
#[must_use]
pub struct Call {
    inputs: Arrays,
    signature: Option<String>,
    begins_run: bool,
}

impl Call {
    /// A call with these inputs. A batch axis of one may be left out.
    pub fn new(inputs: Arrays) -> Self {
        Self {
            inputs,
            signature: None,
            begins_run: false,
        }
    }

    /// Calls the signature with this key.
    pub fn signature(mut self, key: impl Into<String>) -> Self {
        self.signature = Some(key.into());
        self
    }

    /// Returns the model to its first state before this call.
    pub fn beginning_run(mut self) -> Self {
        self.begins_run = true;
        self
    }
}

/// How the pixels of image files become inputs: `(pixel - mean) / deviation`, for red, green and
/// blue pixels from 0 to 255.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Normalization {
    pub mean: [f32; 3],
    pub deviation: [f32; 3],
}
