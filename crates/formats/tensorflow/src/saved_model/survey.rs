//! Says what a SavedModel declares, whether or not it can be converted.

use std::collections::BTreeMap;

use litesmith_lower::source::{Input, PartialShape};
use litesmith_tensor::Storage;

use super::{select_meta_graph, signatures};
use crate::graph::Graph;
use crate::graph_def::census;
use crate::proto::{MetaGraphDef, PortEntry, SavedModel, decode};
use crate::{Error, sniff, tensor};

/// What can be said of a SavedModel without converting it.
#[derive(Debug)]
pub struct SavedModelSurvey {
    /// The tags of each of its graphs.
    pub tag_sets: Vec<Vec<String>>,
    /// The signatures of the chosen graph.
    pub signatures: Vec<DeclaredSignature>,
    /// How often each operator occurs, in that graph and in its functions.
    pub operators: BTreeMap<String, usize>,
}

/// A signature's dense tensors, as the file declares them.
#[derive(Debug)]
pub struct DeclaredSignature {
    /// Its key.
    pub key: String,
    /// What it takes, by name.
    pub inputs: Vec<Input>,
    /// What it gives, by name.
    pub outputs: Vec<Input>,
}

/// Surveys the graph with these tags in a `saved_model.pb`. With none, any graph will do.
pub fn survey_saved_model(file: &Storage, tags: &[String]) -> Result<SavedModelSurvey, Error> {
    let saved: SavedModel = decode(&sniff::binary::<SavedModel>(file)?)?;
    let all = &saved.meta_graphs;
    let fallback = all.first().filter(|_| tags.is_empty());
    let chosen = select_meta_graph(all, tags).or_else(|error| fallback.ok_or(error))?;
    let signatures = signatures::callable(chosen)
        .into_iter()
        .filter_map(|entry| {
            Some(DeclaredSignature {
                key: entry.key.clone(),
                inputs: declared(&entry.value.as_ref()?.inputs),
                outputs: declared(&entry.value.as_ref()?.outputs),
            })
        });
    let tags_of = |graph: &MetaGraphDef| Some(graph.meta_info_def.as_ref()?.tags.clone());
    Ok(SavedModelSurvey {
        tag_sets: all.iter().filter_map(tags_of).collect(),
        signatures: signatures.collect(),
        operators: census(&Graph::decode(&chosen.graph_def, file)?)?,
    })
}

fn declared(entries: &[PortEntry]) -> Vec<Input> {
    let port = |PortEntry { key, value }: &PortEntry| {
        let info = value.as_ref()?;
        Some(Input {
            name: key.clone(),
            dtype: tensor::dtype(info.dtype).ok()?,
            shape: PartialShape(info.tensor_shape.as_ref().and_then(|shape| shape.sizes())),
        })
    };
    let mut ports: Vec<_> = entries.iter().filter_map(port).collect();
    ports.sort_by(|a, b| a.name.cmp(&b.name));
    ports
}
