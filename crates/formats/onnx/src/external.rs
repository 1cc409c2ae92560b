//! Finds the weights that a model keeps in files beside it.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use litesmith_tensor::{Storage, folder};
use rustc_hash::FxHashMap;

use crate::error::{Error, Result};
use crate::proto;

/// The files of a model. Each is mapped once.
pub(crate) struct Files<'a> {
    path: &'a Path,
    /// The file with the graph.
    pub model: &'a Storage,
    mapped: RefCell<FxHashMap<PathBuf, Storage>>,
}

impl<'a> Files<'a> {
    pub(crate) fn new(path: &'a Path, model: &'a Storage) -> Self {
        Self {
            path,
            model,
            mapped: RefCell::default(),
        }
    }

    /// The file that holds a tensor.
    pub(crate) fn path_of(&self, tensor: &proto::Tensor) -> Result<PathBuf> {
        let name = property(tensor, "location")?.unwrap_or_default();
        let root = self.path.with_file_name("");
        match folder::resolve(&root, name) {
            Ok(Some(path)) => Ok(path),
            Ok(None) => Err(Error::Invalid(format!(
                "its weights are in {name:?}, outside the model's folder; \
                 copy them into the folder, or save the model again"
            ))),
            Err(cause) => Err(Error::Weights {
                path: root.join(name),
                cause,
            }),
        }
    }

    /// The `length` bytes of a tensor.
    pub(crate) fn bytes_of(&self, tensor: &proto::Tensor, length: usize) -> Result<Storage> {
        let path = self.path_of(tensor)?;
        let mut mapped = self.mapped.borrow_mut();
        if !mapped.contains_key(&path) {
            let file = folder::map(&path).map_err(|cause| Error::Weights {
                path: path.clone(),
                cause,
            })?;
            mapped.insert(path.clone(), file);
        }
        let file = &mapped[&path];
        let invalid = |what: &str| Error::Invalid(format!("{path:?} {what}"));
        if file.starts_with(b"version https://git-lfs") {
            return Err(invalid(
                "is a Git LFS pointer; run `git lfs pull` to fetch the file itself",
            ));
        }
        let number = |key| {
            let parsed = property(tensor, key)?.map(str::parse::<usize>).transpose();
            parsed
                .map_err(|_| Error::Invalid(format!("the {key} of {:?} is no number", tensor.name)))
        };
        if let Some(stated) = number("length")?.filter(|&stated| stated != length) {
            let name = &tensor.name;
            return Err(Error::Invalid(format!(
                "{name:?} needs {length} bytes, not {stated}"
            )));
        }
        let offset = number("offset")?.unwrap_or(0);
        let part = file.slice(offset..offset.saturating_add(length));
        part.ok_or_else(|| invalid("is truncated; copy or download it again"))
    }
}

fn property<'t>(tensor: &'t proto::Tensor, key: &str) -> Result<Option<&'t str>> {
    let found = tensor.external.iter().find(|entry| entry.key == key);
    let text = found.map(|entry| str::from_utf8(&entry.value)).transpose();
    text.map_err(|_| Error::Invalid(format!("the {key} of {:?} is no text", tensor.name)))
}
