//! Finds the model at a path and tells its format, or says what is there instead.

mod archive;
mod content;
mod folder;

use std::fmt;
use std::path::{Path, PathBuf};

use litesmith_engine::fold;
use litesmith_ir::{Model, Selection};
use litesmith_keras::is_keras_folder;
use litesmith_tensor::Storage;
use litesmith_tensorflow::{read_graph_def, read_saved_model, saved_model_file};
use serde::Serialize;

use self::archive::Unpacked;
pub(crate) use self::content::{Content, Unreadable};
use crate::error::{Error, ErrorKind, Result, quoted};
use crate::{Options, explain};

/// What errors call a file that has no path.
pub(crate) const IN_MEMORY: &str = "<bytes>";

/// A model format that litesmith reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Format {
    /// A TensorFlow SavedModel: a folder with a graph, its variables and its assets.
    SavedModel,
    /// A frozen TensorFlow graph, binary or text.
    GraphDef,
    /// A LiteRT file.
    Tflite,
    /// A `.keras` file, zipped or as a folder.
    Keras,
    /// A Keras model in an `.h5` file.
    KerasHdf5,
    /// An ONNX model, perhaps with its weights in files beside it.
    Onnx,
    /// MLIR text, or the bytecode of versioned StableHLO.
    Mlir,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::SavedModel => "SavedModel",
            Self::GraphDef => "GraphDef",
            Self::Tflite => "LiteRT file",
            Self::Keras => "Keras model",
            Self::KerasHdf5 => "Keras HDF5 file",
            Self::Onnx => "ONNX model",
            Self::Mlir => "module of MLIR",
        })
    }
}

/// A model that has been found and not yet read.
pub(crate) struct Source {
    pub format: Format,
    /// The file with the graph.
    pub path: PathBuf,
    pub contents: Storage,
    /// The other files in a model's folder.
    pub companions: Vec<PathBuf>,
    /// Where those files have come from, if the model was in an archive.
    unpacked: Option<Unpacked>,
}

impl Source {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        if is_keras_folder(path) {
            return folder::keras_source(path);
        }
        let path = graph_file(path)?;
        let contents = map(&path)?;
        let format = match Content::of(&contents) {
            Content::Archive(packing) => {
                let unpacked = Unpacked::new(&path, &contents, packing)?;
                let inside = Self::open(&unpacked.model()?)?;
                let unpacked = Some(unpacked);
                return Ok(Self { unpacked, ..inside });
            }
            Content::Unreadable(_) if is_keras_folder(folder_of(&path)) => {
                return Err(unreadable(&path, Unreadable::PartOfKerasModel));
            }
            Content::Unreadable(Unreadable::Unknown) if is_beside_saved_model(&path) => {
                return Err(unreadable(&path, Unreadable::PartOfSavedModel));
            }
            Content::Unreadable(what) => return Err(unreadable(&path, what)),
            model => model.format().expect("all other contents are models"),
        };
        let companions = match format {
            Format::SavedModel => folder::companions(folder_of(&path)),
            Format::Onnx => litesmith_onnx::external_files(&path, &contents),
            _ => Vec::new(),
        };
        Ok(Self {
            format,
            path,
            contents,
            companions,
            unpacked: None,
        })
    }

    /// The contents of a `.tflite` file.
    pub(crate) fn in_memory(bytes: Vec<u8>) -> Self {
        Self {
            format: Format::Tflite,
            path: IN_MEMORY.into(),
            contents: bytes.into(),
            companions: Vec::new(),
            unpacked: None,
        }
    }

    /// Reads the selected part, and lowers it to core operators.
    pub(crate) fn read(&self, selection: &Selection) -> Result<Model> {
        let mut model = self.read_as_it_is(selection)?;
        if let (Some(definitions), Format::Tflite | Format::Mlir) =
            (&selection.allowed.defined.0, self.format)
        {
            litesmith_mlir::define_customs(&mut model, &**definitions, fold).map_err(|fault| {
                Error::new(ErrorKind::Unsupported, "the model cannot be converted")
                    .with_detail(fault.to_string())
            })?;
        }
        if selection.channels_last {
            litesmith_optimize::channels_last(&mut model, fold)
                .map_err(|fault| Error::new(ErrorKind::Internal, fault.to_string()))?;
        }
        Ok(model)
    }

    fn read_as_it_is(&self, selection: &Selection) -> Result<Model> {
        let (path, contents) = (&self.path, &self.contents);
        let flawed = |error| explain::tensorflow(error, path);
        match self.format {
            Format::SavedModel => read_saved_model(path, selection, fold).map_err(flawed),
            Format::GraphDef => read_graph_def(contents, selection, fold).map_err(flawed),
            Format::Keras | Format::KerasHdf5 => {
                litesmith_keras::read(path, contents, selection, fold)
                    .map_err(|error| explain::keras(error, self))
            }
            Format::Onnx => litesmith_onnx::read(path, contents, selection, fold)
                .map_err(|error| explain::onnx(error, path)),
            Format::Mlir => litesmith_mlir::read(contents, selection, fold)
                .map_err(|error| explain::mlir(error, path)),
            Format::Tflite => litesmith_tflite::read(contents.clone(), selection)
                .map_err(|error| explain::tflite(error, path)),
        }
    }

    /// The file or folder that the user named, for a Keras model.
    pub(crate) fn keras_path(&self) -> &Path {
        match self.companions.is_empty() {
            true => &self.path,
            false => folder_of(&self.path),
        }
    }

    /// Every file that the model is made of.
    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        let (first, rest) = match &self.unpacked {
            Some(unpacked) => (&unpacked.archive, &[][..]),
            None => (&self.path, &self.companions[..]),
        };
        [first].into_iter().chain(rest).map(PathBuf::as_path)
    }

    /// Those files, and the ones that the options name. No output may take the place of any.
    pub(crate) fn files_with(&self, options: &Options) -> Vec<PathBuf> {
        let own = self.files().map(Path::to_owned);
        own.chain(options.files()).collect()
    }

    /// The size of the model's files together.
    pub(crate) fn bytes(&self) -> u64 {
        let found = self.files().filter_map(|file| file.metadata().ok());
        found.map(|metadata| metadata.len()).sum()
    }
}

/// The file with the graph of the model at a path, which may be a folder.
pub(crate) fn graph_file(path: &Path) -> Result<PathBuf> {
    if path.is_dir() {
        folder::graph_file(path)
    } else if is_checkpoint_part(path) {
        Err(unreadable(path, Unreadable::Checkpoint))
    } else {
        Ok(path.to_owned())
    }
}

/// The folder that a file is in, which is `.` for a bare name.
pub(crate) fn folder_of(file: &Path) -> &Path {
    let parent = file.parent().filter(|path| !path.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}

/// Maps a file that the user named.
pub(crate) fn map(path: &Path) -> Result<Storage> {
    litesmith_tensor::folder::map(path).map_err(|error| Error::io("read", path, error))
}

/// Maps a file that should define operators. The parser says what is wrong with any odd text.
pub(crate) fn definitions(path: &Path) -> Result<Storage> {
    let contents = map(path)?;
    match Content::of(&contents) {
        Content::Mlir | Content::Unreadable(Unreadable::Unknown) => Ok(contents),
        Content::Unreadable(
            what @ (Unreadable::Empty | Unreadable::WideText | Unreadable::LfsPointer),
        ) => Err(unreadable(path, what)),
        _ => {
            let error = Error::new(ErrorKind::Format, format!("{} is not MLIR", quoted(path)));
            Err(error.with_help("--ops takes a module of functions that define operators"))
        }
    }
}

fn is_beside_saved_model(file: &Path) -> bool {
    saved_model_file(folder_of(file)).is_some_and(|graph| graph.file_name() != file.file_name())
}

/// A checkpoint is named by the prefix of its files, and its shards have no mark of their own.
fn is_checkpoint_part(path: &Path) -> bool {
    let mut index = path.as_os_str().to_owned();
    index.push(".index");
    let extension = path.extension().unwrap_or_default().to_string_lossy();
    match path.exists() {
        true => extension.starts_with("data-") && path.with_extension("index").exists(),
        false => Path::new(&index).exists(),
    }
}

/// Refuses a file that Git LFS has not fetched. Any other fault is for its reader to find.
pub(crate) fn check_fetched(path: &Path) -> Result<()> {
    match map(path).map(|contents| Content::of(&contents)) {
        Ok(Content::Unreadable(what @ Unreadable::LfsPointer)) => Err(unreadable(path, what)),
        _ => Ok(()),
    }
}

fn unreadable(path: &Path, what: Unreadable) -> Error {
    let (description, help) = what.explanation();
    let message = format!("{} is {description}", quoted(path));
    Error::new(ErrorKind::Format, message).with_help(help)
}
