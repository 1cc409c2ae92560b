//! Finds a model's files in its folder, or says what the folder holds instead.

use std::io;
use std::path::{Path, PathBuf};

use litesmith_keras::{CONFIGURATION, is_keras_folder};
use litesmith_tensorflow::saved_model_file;
use walkdir::{DirEntry, WalkDir};

use super::content::{Content, Unreadable};
use super::{Format, Source, map, unreadable};
use crate::error::{Error, ErrorKind, Result, abridged, quoted};

/// How many entries of a folder that is no SavedModel are searched for one.
const SEARCHED: usize = 1000;

/// The file with the graph of the SavedModel in `folder`.
pub(super) fn graph_file(folder: &Path) -> Result<PathBuf> {
    match saved_model_file(folder) {
        Some(file) => Ok(file),
        None => Err(match entries(folder) {
            Ok(entries) => no_model(folder, &entries[..entries.len().min(SEARCHED)]),
            Err(error) => Error::io("read", folder, error),
        }),
    }
}

/// The files of a SavedModel's variables and assets.
pub(super) fn companions(folder: &Path) -> Vec<PathBuf> {
    let parts = ["variables", "assets"].map(|part| entries(&folder.join(part)));
    let paths = parts.into_iter().flatten().flatten();
    paths.filter(|path| path.is_file()).collect()
}

/// The unzipped `.keras` file in `folder`.
pub(super) fn keras_source(folder: &Path) -> Result<Source> {
    let path = folder.join(CONFIGURATION);
    let mut companions = entries(folder).map_err(|error| Error::io("read", folder, error))?;
    companions.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name == "metadata.json" || name.starts_with("model") && name.contains(".weights.")
    });
    let assets = WalkDir::new(folder.join("assets")).sort_by_file_name();
    let assets = assets.into_iter().flatten().map(DirEntry::into_path);
    companions.extend(assets.filter(|path| path.is_file()));
    Ok(Source {
        format: Format::Keras,
        contents: map(&path)?,
        path,
        companions,
        unpacked: None,
    })
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = folder.read_dir()?.map(|entry| Ok(entry?.path()));
    let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    Ok(entries)
}

fn no_model(folder: &Path, entries: &[PathBuf]) -> Error {
    let (mut models, mut foreign) = (Vec::new(), None);
    for entry in entries {
        match map(entry).map(|contents| Content::of(&contents)) {
            Ok(Content::Unreadable(what)) if what.is_model() => {
                foreign.get_or_insert((entry, what));
            }
            Ok(Content::Unreadable(_)) => {}
            Err(_) if saved_model_file(entry).is_none() && !is_keras_folder(entry) => {}
            _ => models.push(entry),
        }
    }
    let message = format!("{} is a folder with no saved_model.pb", quoted(folder));
    let error = Error::new(ErrorKind::Format, message);
    if !models.is_empty() {
        let models = abridged(models.into_iter().map(quoted));
        return error.with_help(format!("give a model that is inside it: {models}"));
    }
    if saved_model_file(&folder.join("..")).is_some() {
        return error.with_help("it is part of a SavedModel; give the folder above it");
    }
    if folder.join("saved_model.cpb").exists() {
        return error
            .with_detail("it holds a SavedModel in the experimental chunked format")
            .with_help("save it again without experimental_image_format");
    }
    if let Some((path, what)) = foreign {
        return unreadable(path, what);
    }
    let names = entries.iter().filter_map(|entry| entry.file_name());
    let contents = match abridged(names.map(|name| name.to_string_lossy().into_owned())) {
        names if names.is_empty() => "it is empty".to_owned(),
        names => format!("it holds {names}"),
    };
    let help = "give a SavedModel's folder, a Keras file, a frozen GraphDef, an ONNX model, MLIR or a .tflite file";
    error.with_detail(contents).with_help(help)
}

impl Unreadable {
    /// Whether this is a model, or a stand-in for one, rather than any other file.
    fn is_model(self) -> bool {
        use Unreadable::*;
        matches!(
            self,
            LfsPointer | PyTorch | Weights | Checkpoint | MetaGraph
        )
    }
}
