//! Tells what a file holds from its first and last bytes.

use litesmith_onnx::is_onnx;
use litesmith_tensor::numpy;
use litesmith_tensorflow::{is_graph_def, is_saved_model};
use litesmith_tflite::is_tflite;

use super::Format;

/// How many bytes at either end of a file are looked at.
const WINDOW: usize = 4096;

/// What a file holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Content {
    SavedModel,
    GraphDef,
    Tflite,
    Keras,
    Hdf5,
    Onnx,
    Mlir,
    Archive(Packing),
    Unreadable(Unreadable),
}

/// How an archive holds its files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Packing {
    Zip,
    Tar,
    GzippedTar,
}

/// What is given in place of a model that we read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unreadable {
    Empty,
    LfsPointer,
    WebPage,
    Archive,
    Arrays,
    PyTorch,
    Weights,
    Checkpoint,
    MetaGraph,
    PartOfSavedModel,
    PartOfKerasModel,
    KerasLayers,
    Json,
    WideText,
    Unknown,
}

impl Content {
    pub(crate) fn of(file: &[u8]) -> Self {
        const LEVELDB_FOOTER: [u8; 8] = 0xdb47_7524_8b80_fb57_u64.to_le_bytes();
        const TAR_MARK: usize = 257;

        let head = &file[..file.len().min(WINDOW)];
        let tail = &file[file.len().saturating_sub(WINDOW)..];
        let at = |offset: usize, mark: &[u8]| head.get(offset..offset + mark.len()) == Some(mark);
        let mentions = |name: &str| {
            let mut windows = head.windows(name.len()).chain(tail.windows(name.len()));
            windows.any(|window| window == name.as_bytes())
        };
        let is_keras_start = mentions("keras_version") && mentions("config.json");
        Self::Unreadable(match head {
            [] => Unreadable::Empty,
            _ if is_tflite(file) => return Self::Tflite,
            _ if litesmith_mlir::is_bytecode(file) || litesmith_mlir::is_text(file) => {
                return Self::Mlir;
            }
            _ if is_saved_model(file) => return Self::SavedModel,
            _ if is_graph_def(file) => return Self::GraphDef,
            _ if is_onnx(file) => return Self::Onnx,
            _ if at(0, b"PK\x03\x04") && (mentions("model.weights.") || is_keras_start) => {
                return Self::Keras;
            }
            _ if at(0, b"PK\x03\x04") && mentions("data.pkl") => Unreadable::PyTorch,
            _ if at(0, b"PK\x03\x04") && mentions(".npy") && !mentions("saved_model.pb") => {
                Unreadable::Arrays
            }
            _ if at(0, b"PK\x03\x04") => return Self::Archive(Packing::Zip),
            _ if at(0, b"\x1f\x8b") => return Self::Archive(Packing::GzippedTar),
            _ if at(TAR_MARK, b"ustar\0") || at(TAR_MARK, b"ustar  \0") => {
                return Self::Archive(Packing::Tar);
            }
            _ if at(0, b"\xfd7zXZ") || at(0, b"BZh") || at(0, b"7z\xbc") => Unreadable::Archive,
            _ if at(0, numpy::MAGIC) => Unreadable::Arrays,
            _ if at(0, b"\x89HDF") => return Self::Hdf5,
            _ if at(0, b"GGUF") || at(4, b"\0\0\0\0{\"") => Unreadable::Weights,
            _ if tail.ends_with(&LEVELDB_FOOTER) => Unreadable::Checkpoint,
            [0x80, 2..=5, ..] => Unreadable::PyTorch,
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Unreadable::WideText,
            _ if head.iter().all(is_textual) => Unreadable::of_text(head),
            // Protobuf has no mark, but writers put the fields in order. A meta graph starts with a
            // message that has no field 1.
            [0x0a, rest @ ..] if after_length(rest) == Some(0x12) => Unreadable::MetaGraph,
            _ => Unreadable::Unknown,
        })
    }

    /// The format, if this is a model that can be read as it is.
    pub(crate) fn format(self) -> Option<Format> {
        Some(match self {
            Self::SavedModel => Format::SavedModel,
            Self::GraphDef => Format::GraphDef,
            Self::Tflite => Format::Tflite,
            Self::Onnx => Format::Onnx,
            Self::Mlir => Format::Mlir,
            Self::Keras => Format::Keras,
            Self::Hdf5 => Format::KerasHdf5,
            Self::Archive(_) | Self::Unreadable(_) => return None,
        })
    }
}

fn after_length(field: &[u8]) -> Option<u8> {
    field
        .iter()
        .copied()
        .skip_while(|byte| byte & 0x80 != 0)
        .nth(1)
}

fn is_textual(byte: &u8) -> bool {
    !byte.is_ascii_control() || byte.is_ascii_whitespace()
}

impl Unreadable {
    fn of_text(head: &[u8]) -> Self {
        let text = String::from_utf8_lossy(head);
        let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        let is_comment = |line: &str| line.starts_with('#') || line.starts_with("//");
        let first = lines.find(|line| !line.is_empty() && !is_comment(line));
        let starts = |start| first.is_some_and(|line| line.starts_with(start));
        match first {
            None if head.len() < WINDOW => Self::Empty,
            _ if starts("version https://git-lfs") => Self::LfsPointer,
            _ if starts("meta_info_def") => Self::MetaGraph,
            _ if starts("model_checkpoint_path") => Self::Checkpoint,
            _ if starts("<") => Self::WebPage,
            _ if starts("{") && text.contains("\"class_name\"") => Self::KerasLayers,
            _ if starts("{") => Self::Json,
            _ => Self::Unknown,
        }
    }

    /// Completes "the file is …", and says what to do about it.
    pub(crate) fn explanation(self) -> (&'static str, &'static str) {
        const FORMATS: &str = "litesmith reads SavedModels, Keras files, frozen GraphDefs, ONNX models, MLIR and .tflite files";
        match self {
            Self::Empty => ("empty", "the download or export failed; fetch it again"),
            Self::LfsPointer => (
                "a Git LFS pointer, not the file that it stands for",
                "run `git lfs pull` in the repository, or download the file itself",
            ),
            Self::WebPage => (
                "a web page, not a model",
                "the download saved a page about the file, or an error; use the link to the raw file",
            ),
            Self::Archive => (
                "an archive that is neither zip nor tar.gz",
                "unpack it, and give the model inside",
            ),
            Self::Arrays => ("a file of NumPy arrays, not a model", FORMATS),
            Self::KerasLayers => (
                "a Keras model's layers in JSON, without its weights",
                "load both in Keras, and save them together with model.save(\"model.keras\")",
            ),
            Self::PartOfKerasModel => (
                "part of an unzipped Keras model",
                "give the folder that it is in",
            ),
            Self::PyTorch => (
                "a PyTorch or pickled model, which only its Python code can load",
                "export it with torch.onnx.export, and give the ONNX file",
            ),
            Self::Weights => (
                "a file of weights (safetensors or GGUF) with no graph",
                "load the weights in their framework, and export a SavedModel",
            ),
            Self::Checkpoint => (
                "a TensorFlow checkpoint, which has weights but no graph",
                "restore it in TensorFlow, and export a SavedModel with tf.saved_model.save",
            ),
            Self::MetaGraph => (
                "the graph of a TensorFlow 1 checkpoint, which has no weights",
                "restore it in TensorFlow, and export it with tf.compat.v1.saved_model.simple_save",
            ),
            Self::PartOfSavedModel => (
                "beside a SavedModel, and no model itself",
                "give the folder that it is in",
            ),
            Self::Json => ("JSON, not a model that litesmith reads", FORMATS),
            Self::WideText => (
                "text in UTF-16",
                "save it as UTF-8, which is what MLIR and a text GraphDef must be",
            ),
            Self::Unknown => ("not a model that litesmith recognizes", FORMATS),
        }
    }
}
