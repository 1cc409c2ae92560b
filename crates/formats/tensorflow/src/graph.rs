//! A GraphDef's nodes and functions, found by name.

use litesmith_tensor::{Bytes, Storage};
use rustc_hash::FxHashMap;

use crate::Flaw;
use crate::definitions::Definitions;
use crate::proto::{AttrValue, FunctionHeading, GraphDef, NodeDef, decode};

#[derive(Clone)]
pub(crate) struct Graph {
    /// The file that tensors are views of.
    pub(crate) file: Storage,
    pub(crate) nodes: Vec<NodeDef>,
    /// Each node as the file has it.
    pub(crate) encoded: Vec<Bytes>,
    /// Functions stay encoded until they are called.
    pub(crate) library: FxHashMap<String, Bytes>,
    pub(crate) producer: u32,
    pub(crate) definitions: Definitions,
    positions: FxHashMap<String, usize>,
}

/// A result of one of the graph's nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Port {
    pub(crate) node: usize,
    pub(crate) index: usize,
}

impl Graph {
    pub(crate) fn decode(bytes: &Bytes, file: &Storage) -> Result<Self, Flaw> {
        let graph: GraphDef = decode(bytes)?;
        let nodes: Vec<NodeDef> = graph.node.iter().map(decode).collect::<Result<_, _>>()?;
        let mut positions = FxHashMap::default();
        for (position, node) in nodes.iter().enumerate() {
            if positions.insert(node.name.clone(), position).is_some() {
                return Err(Flaw::Invalid(format!(
                    "two nodes are named {:?}",
                    node.name
                )));
            }
        }
        let mut library = FxHashMap::default();
        for function in graph.library.unwrap_or_default().function {
            let heading: FunctionHeading = decode(&function)?;
            library.insert(heading.signature.unwrap_or_default().name, function);
        }
        Ok(Self {
            file: file.clone(),
            nodes,
            encoded: graph.node,
            library,
            producer: graph.versions.unwrap_or_default().producer.max(0) as u32,
            definitions: Definitions::default(),
            positions,
        })
    }

    /// Adds a node, with `scope` in front of its name if that is taken, and gives its position.
    pub(crate) fn append(&mut self, mut node: NodeDef, encoded: Bytes, scope: &str) -> usize {
        if self.positions.contains_key(&node.name) {
            node.name = format!("{scope}/{}", node.name);
        }
        while self.positions.contains_key(&node.name) {
            node.name += &format!("_{}", self.nodes.len());
        }
        self.positions.insert(node.name.clone(), self.nodes.len());
        self.nodes.push(node);
        self.encoded.push(encoded);
        self.nodes.len() - 1
    }

    /// The nodes of `outputs` and all that they depend on, in the graph's order.
    pub(crate) fn ancestors(&self, outputs: &[Port]) -> Result<Vec<usize>, Flaw> {
        let mut needed = vec![false; self.nodes.len()];
        let mut pending = outputs.to_vec();
        while let Some(Port { node, .. }) = pending.pop() {
            if !std::mem::replace(&mut needed[node], true) {
                for reference in &self.nodes[node].input {
                    pending.push(self.listed_port(reference)?);
                }
            }
        }
        Ok((0..needed.len()).filter(|&node| needed[node]).collect())
    }

    /// What `NAME`, `NAME:N` or `^NAME` refers to.
    pub(crate) fn port(&self, reference: &str) -> Option<Port> {
        let (name, index) = split_reference(reference);
        let node = *self.positions.get(name)?;
        Some(Port { node, index })
    }

    /// A reference that the file itself makes, and which must therefore exist.
    pub(crate) fn listed_port(&self, reference: &str) -> Result<Port, Flaw> {
        let missing = || Flaw::Invalid(format!("the graph refers to {reference:?}, but lacks it"));
        self.port(reference).ok_or_else(missing)
    }

    /// The port's name, without `:0`.
    pub(crate) fn name(&self, port: Port) -> String {
        match (&self.nodes[port.node].name, port.index) {
            (name, 0) => name.clone(),
            (name, index) => format!("{name}:{index}"),
        }
    }
}

/// The node's name and the result's position in `NAME`, `NAME:N`, `NAME:RESULT:N` or `^NAME`.
pub(crate) fn split_reference(reference: &str) -> (&str, usize) {
    let reference = reference.trim_start_matches('^');
    let numbered = || {
        let (name, index) = reference.rsplit_once(':')?;
        Some((name, index.parse::<u16>().ok()?.into()))
    };
    numbered().unwrap_or((reference, 0))
}

impl NodeDef {
    /// The attribute `name`, if it is present and readable.
    pub(crate) fn attribute(&self, name: &str) -> Option<AttrValue> {
        let entry = self.attr.iter().find(|entry| entry.key == name)?;
        decode(&entry.value).ok()
    }

    /// Whether the node has a value only if the caller gives it one.
    pub(crate) fn must_be_fed(&self) -> bool {
        matches!(&*self.op, "Placeholder" | "PlaceholderV2" | "_Arg")
    }

    /// The name of the function that this node calls, if it is a call.
    pub(crate) fn callee(&self) -> Option<String> {
        Some(self.attribute("f")?.func?.name)
    }
}
