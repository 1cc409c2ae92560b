//! Turns the needed parts of a GraphDef into source functions.

mod attributes;
mod inline;
mod library;
mod marks;
mod module;

use litesmith_lower::source::{Attribute, Draft, Function, FunctionId, Node, Operand};
use litesmith_tensor::Bytes;
use rustc_hash::FxHashMap;

use crate::Flaw;
use crate::graph::{Graph, Port};
use crate::proto::NodeDef;
use crate::raise::raise;

/// A part of the main graph.
#[derive(Default)]
pub(crate) struct Cut {
    pub(crate) inputs: Vec<Port>,
    pub(crate) outputs: Vec<Port>,
    /// Nodes that run for their effects.
    pub(crate) targets: Vec<usize>,
}

pub(crate) struct Importer<'a> {
    graph: &'a Graph,
    functions: Vec<Function>,
    /// The library's functions that some node has named.
    named: FxHashMap<&'a str, FunctionId>,
    /// Those of them that are not imported yet.
    pending: Vec<(FunctionId, &'a Bytes)>,
}

impl<'a> Importer<'a> {
    pub(crate) fn new(graph: &'a Graph) -> Self {
        Self {
            graph,
            functions: Vec::new(),
            named: FxHashMap::default(),
            pending: Vec::new(),
        }
    }

    /// The part of the main graph that lies between the cut's inputs and its outputs.
    pub(crate) fn draft(&mut self, cut: &Cut) -> Result<Draft, Flaw> {
        let graph = self.graph;
        let parameters: FxHashMap<Port, usize> = cut.inputs.iter().copied().zip(0..).collect();
        let fed = |node| parameters.contains_key(&Port { node, index: 0 });
        let operand = |port: Port| match parameters.get(&port) {
            Some(&parameter) => Operand::Parameter(parameter),
            None => Operand::Result {
                node: port.node,
                index: port.index,
            },
        };
        let results: Vec<_> = cut.outputs.iter().copied().map(operand).collect();
        let mut pending: Vec<_> = results.iter().filter_map(|result| result.node()).collect();
        pending.extend(&cut.targets);

        let mut nodes = vec![Node::default(); graph.nodes.len()];
        let mut seen = vec![false; graph.nodes.len()];
        while let Some(position) = pending.pop() {
            if std::mem::replace(&mut seen[position], true) {
                continue;
            }
            let definition = &graph.nodes[position];
            let mut node = self.node(definition, &graph.encoded[position])?;
            for reference in &definition.input {
                let port = graph.listed_port(reference)?;
                if !reference.starts_with('^') {
                    node.inputs.push(operand(port));
                } else if !fed(port.node) {
                    node.after.push(port.node);
                }
            }
            pending.extend(node.predecessors());
            nodes[position] = node;
        }
        Ok(Draft {
            parameters: cut.inputs.len(),
            nodes,
            results,
            effects: cut.targets.clone(),
            ..Draft::default()
        })
    }

    pub(crate) fn add(&mut self, draft: Draft) -> Result<FunctionId, Flaw> {
        let function = raise(draft, &mut self.functions)?;
        self.functions.push(function);
        Ok(FunctionId(self.functions.len() - 1))
    }

    /// The functions that were added, with all those that they name.
    pub(crate) fn finish(mut self) -> Result<Vec<Function>, Flaw> {
        while let Some((FunctionId(position), encoded)) = self.pending.pop() {
            let draft = self.library_function(encoded)?;
            self.functions[position] = raise(draft, &mut self.functions)?;
        }
        Ok(self.functions)
    }

    /// The node, without its inputs.
    fn node(&mut self, definition: &NodeDef, encoded: &Bytes) -> Result<Node, Flaw> {
        let mut node = Node {
            name: definition.name.clone(),
            operator: definition.op.clone(),
            version: self.graph.producer,
            encoded: encoded.clone(),
            ..Node::default()
        };
        if self.graph.library.contains_key(&definition.op) {
            // TensorFlow 1 calls a function by using its name as an operator.
            node.operator = "PartitionedCall".into();
            node.attributes
                .push(("f".into(), self.function(&definition.op)));
        } else {
            // A leading underscore marks a hint for TensorFlow's runtime, or a cached shape.
            let entries = definition
                .attr
                .iter()
                .filter(|entry| !entry.key.starts_with(b"_"));
            node.attributes = self.attributes(entries)?;
            if node.operator == "XlaCallModule" {
                node.attributes = vec![("module".into(), self.module(&node))];
            }
        }
        Ok(node)
    }

    fn function(&mut self, name: &str) -> Attribute {
        let Some((name, encoded)) = self.graph.library.get_key_value(name) else {
            return Attribute::Unreadable(format!("the function {name:?} is not in the file"));
        };
        Attribute::Function(*self.named.entry(name).or_insert_with(|| {
            let id = FunctionId(self.functions.len());
            self.functions.push(Function::default());
            self.pending.push((id, encoded));
            id
        }))
    }
}
