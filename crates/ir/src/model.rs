//! A whole model: its entry graphs and what travels with them.

use litesmith_tensor::Storage;

use crate::{Graph, Location};

/// Entry graphs that share constants and state.
///
/// Graphs share a constant by holding the same `Constant`, a variable by the name in its
/// `VarHandle`, and a table by the number in its `Hashtable`.
#[derive(Debug, Clone, Default)]
pub struct Model {
    /// What callers can run. The first is the one that a caller gets who names none.
    pub entries: Vec<Entry>,
    /// Runs once, before the first call of any entry. It has no inputs or outputs.
    pub initializer: Option<Graph>,
    /// Named blobs for applications, such as `TFLITE_METADATA`.
    pub metadata: Vec<(String, Storage)>,
    /// A zip archive of files that belong to the model, such as labels.
    pub archive: Option<Storage>,
    /// What the user should know about the conversion.
    pub notices: Vec<Notice>,
}

impl Model {
    /// Whether anything must run before the first call.
    pub fn is_initialized(&self) -> bool {
        let mut graphs = self.initializer.iter();
        graphs.any(|graph| graph.nodes(graph.body()).next().is_some())
    }

    /// The entry graphs, then the initializer.
    pub fn graphs(&self) -> impl Iterator<Item = &Graph> {
        let entries = self.entries.iter().map(|entry| &entry.graph);
        entries.chain(&self.initializer)
    }

    /// The entry graphs, then the initializer.
    pub fn graphs_mut(&mut self) -> impl Iterator<Item = &mut Graph> {
        let entries = self.entries.iter_mut().map(|entry| &mut entry.graph);
        entries.chain(&mut self.initializer)
    }
}

/// A graph that callers run by name: a signature.
#[derive(Debug, Clone)]
pub struct Entry {
    /// The signature's key.
    pub name: String,
    /// Further keys by which callers run the same graph.
    pub aliases: Vec<String>,
    /// A name for each input of the graph, in order.
    pub inputs: Vec<String>,
    /// A name for each output of the graph, in order.
    pub outputs: Vec<String>,
    /// The computation.
    pub graph: Graph,
}

impl Entry {
    /// The key of a signature that the source does not name.
    pub const DEFAULT_NAME: &str = "serving_default";

    /// The key, and then its aliases.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        [&self.name].into_iter().chain(&self.aliases)
    }
}

/// A way in which the converted model differs from its source, such as lost precision.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Notice {
    /// What differs. It names no place, so that equal notices can be counted together.
    pub message: String,
    /// Where.
    pub location: Location,
}
