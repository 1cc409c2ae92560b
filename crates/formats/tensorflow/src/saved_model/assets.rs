//! The files, such as vocabularies, that a SavedModel keeps in its `assets` folder.

use std::path::Path;

use litesmith_lower::source::{Attribute, Draft};
use litesmith_tensor::{Storage, Tensor};

use super::collection;
use crate::directory::Directory;
use crate::graph::Graph;
use crate::proto::{AssetFileDef, MetaGraphDef, decode};
use crate::{Error, Flaw};

/// Each file's name, after the node through which TensorFlow feeds its path.
pub(super) struct Assets(Vec<(usize, String)>);

impl Assets {
    pub(super) fn list(meta_graph: &MetaGraphDef, graph: &Graph) -> Result<Self, Flaw> {
        let older = collection(meta_graph, "saved_model_assets")?
            .any_list
            .unwrap_or_default();
        let older = older.value.iter().map(|any| &any.value);
        let mut assets = Vec::new();
        for encoded in meta_graph.asset_file_def.iter().chain(older) {
            let asset: AssetFileDef = decode(encoded)?;
            let port = graph.port(&asset.tensor_info.unwrap_or_default().name);
            assets.extend(port.map(|port| (port.node, asset.filename)));
        }
        Ok(Self(assets))
    }

    /// Makes each of those nodes in `drafts` a constant that names its file, and maps the files.
    pub(super) fn bind(
        self,
        drafts: &mut [Draft],
        directory: &Directory,
    ) -> Result<Vec<(String, Storage)>, Error> {
        let mut files = Vec::new();
        for (position, name) in self.0 {
            let path = Tensor::from_strings([], vec![name.clone().into()]).map_err(Flaw::from)?;
            let nodes = drafts.iter_mut().map(|draft| &mut draft.nodes[position]);
            let mut needed = false;
            for node in nodes.filter(|node| !node.operator.is_empty()) {
                node.operator = "Const".into();
                node.inputs.clear();
                node.attributes = vec![("value".into(), Attribute::Tensor(path.clone().into()))];
                needed = true;
            }
            if needed {
                let file = directory.map(&Path::new("assets").join(&name))?;
                files.push((name, file));
            }
        }
        Ok(files)
    }
}
