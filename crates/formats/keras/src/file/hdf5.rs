//! The groups, arrays and attributes of an HDF5 file. Arrays are views of it where they can be.

use std::collections::BTreeMap;
use std::rc::Rc;

use hdf5_reader::group::Group;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::layout::DataLayout;
use hdf5_reader::{Attribute, ByteOrder, Dataset, Datatype, Hdf5File, OpenOptions};
use litesmith_tensor::{Constant, DType, Storage, Tensor, limits};
use litesmith_tensorflow::Flaw;
use rustc_hash::FxHashSet;

use crate::error::{Error, Result, invalid, unsupported};

/// Groups that hold only what training needs.
const TRAINING_STATE: &[&str] = &["optimizer", "optimizer_weights"];

#[derive(Clone)]
pub(crate) struct Hdf5 {
    file: Rc<Hdf5File>,
    contents: Storage,
}

/// Groups and arrays, by their paths without a leading slash.
#[derive(Default)]
pub(crate) struct Tree {
    pub groups: BTreeMap<String, Group>,
    pub arrays: BTreeMap<String, Array>,
}

/// An array that has been found and not yet read.
pub(crate) struct Array {
    home: Hdf5,
    dataset: Dataset,
}

impl Hdf5 {
    /// Links to other files are not followed.
    pub fn open(contents: Storage) -> Result<Self> {
        let most = contents.len().saturating_mul(limits::HDF5_GROWTH);
        let options = OpenOptions::default().with_max_read_bytes(most);
        let file = Hdf5File::from_owner(contents.to_bytes(), options).map_err(damaged)?;
        if file.superblock().eof_address > contents.len() as u64 {
            return Err(Flaw::Truncated.into());
        }
        let file = file.into();
        Ok(Self { file, contents })
    }

    pub fn root(&self) -> Result<Group> {
        self.file.root_group().map_err(damaged)
    }

    /// Whether the file is laid out as `save_weights` does it, in any generation.
    pub fn has_keras_weights(&self, attributes: &Attributes) -> Result<bool> {
        let (groups, _) = self.root()?.member_names().map_err(damaged)?;
        let is_telling = |name: &String| ["layers", "vars", "model_weights"].contains(&&**name);
        Ok(groups.iter().any(is_telling) || !attributes.texts("layer_names")?.is_empty())
    }

    /// Lists the whole file.
    pub fn add_to(&self, tree: &mut Tree) -> Result<()> {
        let mut pending = vec![(String::new(), self.root()?)];
        // Links can lead back to a group.
        let mut seen = FxHashSet::default();
        while let Some((path, group)) = pending.pop() {
            if !seen.insert(group.address()) || TRAINING_STATE.contains(&&*path) {
                continue;
            }
            if path.len() > limits::CHECKPOINT_KEY {
                let limit = limits::CHECKPOINT_KEY;
                return Err(unsupported(format!(
                    "a weight's name of more than {limit} bytes"
                )));
            }
            let within = |name: &str| match &*path {
                "" => name.to_owned(),
                path => format!("{path}/{name}"),
            };
            let (groups, datasets) = group.members().map_err(damaged)?;
            pending.extend(
                groups
                    .into_iter()
                    .map(|group| (within(group.name()), group)),
            );
            for dataset in datasets {
                let (home, path) = (self.clone(), within(dataset.name()));
                tree.arrays.insert(path, Array { home, dataset });
            }
            tree.groups.insert(path, group);
        }
        Ok(())
    }
}

impl Array {
    pub fn read(&self) -> Result<Constant> {
        let (dtype, order) = self.element()?;
        let shape: Vec<_> = self
            .dataset
            .shape()
            .iter()
            .map(|&size| size as usize)
            .collect();
        let bytes = match self.view()? {
            Some(view) if order == ByteOrder::LittleEndian => view,
            _ => self.dataset.read_native_bytes().map_err(damaged)?.into(),
        };
        Ok(Tensor::from_storage(dtype, shape, bytes)?.into())
    }

    /// The elements, if they lie in the file in one piece.
    fn view(&self) -> Result<Option<Storage>> {
        let header = self.home.file.get_or_parse_header(self.dataset.address());
        for message in &header.map_err(damaged)?.messages {
            if let HdfMessage::DataLayout(message) = message
                && let DataLayout::Contiguous { address, size } = message.layout
                && size > 0
            {
                let range = address as usize..address.saturating_add(size) as usize;
                let outside = || invalid("a weight's values are not in the file");
                return self
                    .home
                    .contents
                    .slice(range)
                    .map(Some)
                    .ok_or_else(outside);
            }
        }
        Ok(None)
    }

    fn element(&self) -> Result<(DType, ByteOrder)> {
        let (kind, size, order) = match *self.dataset.dtype() {
            Datatype::FloatingPoint { size, byte_order } => ("float", size, byte_order),
            Datatype::FixedPoint {
                size,
                signed,
                byte_order,
            } => (if signed { "int" } else { "uint" }, size, byte_order),
            // NumPy has no bfloat16 of its own, so h5py stores it as plain bytes.
            Datatype::Opaque { size: 2, .. } => ("bfloat", 2, ByteOrder::LittleEndian),
            _ => return Err(unsupported("a weight that does not hold numbers")),
        };
        let name = format!("{kind}{}", 8 * usize::from(size));
        let dtype = crate::model::dtype_named(&name);
        Ok((dtype.ok_or_else(|| unsupported(name))?, order))
    }
}

pub(crate) struct Attributes(Vec<Attribute>);

impl Attributes {
    pub fn of(group: &Group) -> Result<Self> {
        group.attributes().map(Self).map_err(damaged)
    }

    fn find(&self, name: &str) -> Result<Option<Vec<String>>> {
        let Some(attribute) = self.0.iter().find(|attribute| attribute.name == name) else {
            return Ok(None);
        };
        // An empty list is stored as floats.
        match attribute.num_elements().map_err(damaged)? {
            0 => Ok(Some(Vec::new())),
            _ => attribute.read_strings().map(Some).map_err(damaged),
        }
    }

    pub fn text(&self, name: &str) -> Result<Option<String>> {
        Ok(self.find(name)?.and_then(|mut texts| texts.pop()))
    }

    /// A list, which Keras splits into `name0`, `name1`, … where it is too long for one attribute.
    pub fn texts(&self, name: &str) -> Result<Vec<String>> {
        let mut texts = self.find(name)?.unwrap_or_default();
        for number in 0.. {
            match self.find(&format!("{name}{number}"))? {
                Some(piece) => texts.extend(piece),
                None => break,
            }
        }
        Ok(texts)
    }
}

fn damaged(error: hdf5_reader::error::Error) -> Error {
    match error {
        hdf5_reader::error::Error::UnexpectedEof { .. } => Flaw::Truncated.into(),
        _ => invalid(format!("its HDF5 structure cannot be read: {error}")),
    }
}
