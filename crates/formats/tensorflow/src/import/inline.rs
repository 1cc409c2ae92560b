//! Brings the nodes of called functions into the main graph, so that it can be cut at them.

use litesmith_lower::source::{Draft, Operand};
use litesmith_tensor::{Bytes, limits};
use rustc_hash::FxHashSet;

use super::Importer;
use crate::Flaw;
use crate::graph::{Graph, Port};
use crate::proto::{FunctionDef, NodeDef, decode};

impl Graph {
    /// The graph in which each call that `outputs` depend on, or with none every call, is replaced
    /// by its function's nodes.
    /// A node keeps its name if that is free, and else gets its call's name in front.
    pub(crate) fn with_calls_inlined(&self, outputs: &[Port]) -> Result<Self, Flaw> {
        let mut graph = self.clone();
        let mut importer = Importer::new(self);
        let needed = match outputs {
            [] => (0..self.nodes.len()).collect(),
            _ => self.ancestors(outputs)?,
        };
        let mut pending: Vec<_> = needed.into_iter().map(|position| (position, 0)).collect();
        while let Some((position, depth)) = pending.pop() {
            let node = &graph.nodes[position];
            let is_call = matches!(&*node.op, "PartitionedCall" | "StatefulPartitionedCall");
            let callee = node.callee().filter(|_| is_call && depth < limits::NESTING);
            let Some(encoded) = callee.and_then(|name| self.library.get(&name)) else {
                continue;
            };

            // A marked function may stand for something other than its nodes.
            let attributes = decode::<FunctionDef>(encoded)?.attr;
            if attributes.iter().all(|entry| entry.key != "_implements") {
                let first = graph.nodes.len();
                graph.inline(position, &importer.library_function(encoded)?)?;
                if graph.nodes.len() > self.nodes.len() + limits::COPIED {
                    let fault = format!("its calls hold more than {} nodes", limits::COPIED);
                    return Err(Flaw::Invalid(fault));
                }
                pending.extend((first..graph.nodes.len()).map(|position| (position, depth + 1)));
            }
        }
        Ok(graph)
    }

    /// Appends the function's nodes, and makes the call pass their results on.
    fn inline(&mut self, position: usize, function: &Draft) -> Result<(), Flaw> {
        let call = self.nodes[position].clone();
        let (after, arguments): (Vec<_>, _) = call
            .input
            .into_iter()
            .partition(|input| input.starts_with('^'));
        if arguments.len() != function.parameters {
            return Err(Flaw::Invalid(format!(
                "the call {:?} cannot be inlined",
                call.name
            )));
        }
        let start = NodeDef {
            name: format!("{}/start", call.name),
            op: "NoOp".into(),
            input: after,
            ..NodeDef::default()
        };
        let start = self.append(start, Bytes::new(), &call.name);
        for node in &function.nodes {
            self.append(decode(&node.encoded)?, node.encoded.clone(), &call.name);
        }
        let inputs = |graph: &Self, operands: &[Operand], after: &[usize]| {
            let values = operands.iter().map(|&operand| match operand {
                Operand::Parameter(index) => arguments[index].clone(),
                Operand::Result { node, index } => graph.name(Port {
                    node: start + 1 + node,
                    index,
                }),
            });
            let after = after.iter().map(|node| start + 1 + node).chain([start]);
            values
                .chain(after.map(|node| format!("^{}", graph.nodes[node].name)))
                .collect()
        };
        for (offset, node) in function.nodes.iter().enumerate() {
            self.nodes[start + 1 + offset].input = inputs(self, &node.inputs, &node.after);
        }
        self.nodes[position].input = inputs(self, &function.results, &function.effects);
        let node = &mut self.nodes[position];
        node.op = "IdentityN".into();
        node.attr
            .retain(|entry| entry.key.starts_with(b"_") || entry.key == "Tout");
        for entry in node.attr.iter_mut().filter(|entry| entry.key == "Tout") {
            entry.key = "T".into();
        }
        Ok(())
    }

    /// A function's results wait for all its effects. Those that need a placeholder which `inputs`
    /// cut off belong to the part that is left behind, so nothing waits for them any longer.
    pub(crate) fn leave_effects_behind(&mut self, inputs: impl Iterator<Item = Port>) {
        let inputs: FxHashSet<_> = inputs.collect();
        if inputs.is_empty() {
            return;
        }
        let mut users = vec![Vec::new(); self.nodes.len()];
        for (position, node) in self.nodes.iter().enumerate() {
            let values = node.input.iter().filter(|input| !input.starts_with('^'));
            let ports = values.filter_map(|input| self.port(input));
            for port in ports.filter(|port| !inputs.contains(port)) {
                users[port.node].push(position);
            }
        }
        let mut pending: Vec<_> = (0..users.len())
            .filter(|&node| self.nodes[node].must_be_fed())
            .collect();
        let mut left = FxHashSet::default();
        while let Some(node) = pending.pop() {
            left.insert(format!("^{}", self.nodes[node].name));
            pending.append(&mut users[node]);
        }
        for node in &mut self.nodes {
            node.input.retain(|input| !left.contains(input));
        }
    }
}
