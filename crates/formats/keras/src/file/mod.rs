//! Opens either kind of Keras file, and finds its configuration and its weights.

mod archive;
pub(crate) mod hdf5;
mod json;

use std::collections::BTreeSet;
use std::path::Path;

use litesmith_tensor::Storage;
use serde_json::Value as Json;

pub(crate) use self::archive::Archive;
use self::hdf5::{Hdf5, Tree};
use crate::error::{Error, Result, invalid, unsupported};
use crate::version::Version;

/// The member of a `.keras` file or folder that describes the layers.
pub const CONFIGURATION: &str = "config.json";
const METADATA: &str = "metadata.json";
const WEIGHTS: &str = "model.weights.h5";
const SHARDS: &str = "model.weights.json";
const PICKLED_WEIGHTS: &str = "model.weights.npz";

/// Whether a folder is an unzipped `.keras` file.
pub fn is_keras_folder(folder: &Path) -> bool {
    let has = |name| folder.join(name).exists();
    has(CONFIGURATION) && [WEIGHTS, SHARDS, PICKLED_WEIGHTS].into_iter().any(has)
}

/// Where a model is stored.
pub(crate) enum Container {
    Archive(Archive),
    Hdf5(Hdf5),
}

/// What a file says of its model, beside the weights.
pub(crate) struct Description {
    pub configuration: Json,
    pub version: Version,
    /// Theano's convolutions mirror their kernels.
    pub is_from_theano: bool,
}

impl Container {
    /// Opens an `.h5` or `.keras` file, or the folder whose [`CONFIGURATION`] is at `path`.
    pub fn open(path: &Path, contents: &Storage) -> Result<Self> {
        Ok(match contents.first() {
            Some(0x89) => Self::Hdf5(Hdf5::open(contents.clone())?),
            Some(b'P') => Self::Archive(Archive::zipped(contents)?),
            _ => Self::Archive(Archive::Folder(path.with_file_name(""))),
        })
    }

    pub fn describe(&self) -> Result<Description> {
        let (configuration, version, backend) = match self {
            Self::Archive(archive) => {
                let metadata = json::parse(&archive.member(METADATA)?, METADATA)?;
                let version = metadata["keras_version"].as_str().map(str::to_owned);
                let configuration = json::parse(&archive.member(CONFIGURATION)?, CONFIGURATION)?;
                (configuration, version, None)
            }
            Self::Hdf5(file) => {
                let attributes = hdf5::Attributes::of(&file.root()?)?;
                let Some(text) = attributes.text("model_config")? else {
                    return Err(match file.has_keras_weights(&attributes)? {
                        true => Error::WeightsOnly,
                        false => Error::OtherData,
                    });
                };
                let configuration = json::parse(text.as_bytes(), "the model's configuration")?;
                let version = attributes.text("keras_version")?;
                (configuration, version, attributes.text("backend")?)
            }
        };
        let version = version.as_deref().and_then(Version::parse);
        let version = version.ok_or_else(|| invalid("it does not say which Keras wrote it"))?;
        if version < Version::KERAS_2 {
            return Err(unsupported("a file of Keras 1"));
        }
        Ok(Description {
            configuration,
            version,
            is_from_theano: backend.as_deref() == Some("theano"),
        })
    }
}

impl Archive {
    /// The arrays of the model's layers, from one file or from all its shards.
    pub fn weights(&self) -> Result<Tree> {
        if self.has(PICKLED_WEIGHTS) && !self.has(WEIGHTS) {
            return Err(unsupported(
                "a file whose weights are pickled, in model.weights.npz,",
            ));
        }
        let mut names = BTreeSet::from([WEIGHTS.to_owned()]);
        if self.has(SHARDS) && !self.has(WEIGHTS) {
            let index = json::parse(&self.member(SHARDS)?, SHARDS)?;
            let entries = index["weight_map"].as_object().into_iter().flatten();
            let shards = entries.flat_map(|(_, shards)| match shards {
                Json::Array(shards) => shards,
                shard => std::slice::from_ref(shard),
            });
            names = shards.filter_map(Json::as_str).map(str::to_owned).collect();
        }
        let mut tree = Tree::default();
        for name in names {
            Hdf5::open(self.member(&name)?)?.add_to(&mut tree)?;
        }
        Ok(tree)
    }
}
