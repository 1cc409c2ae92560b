//! Imports a function of the graph's library.

use litesmith_lower::source::{Draft, Operand};
use litesmith_tensor::Bytes;
use rustc_hash::FxHashMap;

use super::Importer;
use crate::Flaw;
use crate::graph::{Graph, split_reference};
use crate::proto::{FunctionDef, NodeDef, OpDef, decode};

impl Importer<'_> {
    pub(super) fn library_function(&mut self, encoded: &Bytes) -> Result<Draft, Flaw> {
        let function: FunctionDef = decode(encoded)?;
        let unsigned = OpDef::default();
        let signature = function.signature.as_ref().unwrap_or(&unsigned);
        let definitions = function.node_def.iter().map(decode);
        let definitions: Vec<NodeDef> = definitions.collect::<Result<_, _>>()?;
        let scope = Scope {
            function: &signature.name,
            graph: self.graph,
            definitions: &definitions,
            nodes: definitions
                .iter()
                .map(|node| &*node.name)
                .zip(0..)
                .collect(),
            parameters: signature
                .input_arg
                .iter()
                .map(|input| &*input.name)
                .zip(0..)
                .collect(),
        };
        let mut draft = Draft {
            name: signature.name.clone(),
            parameters: signature.input_arg.len(),

            ..Draft::default()
        };
        for (definition, encoded) in definitions.iter().zip(&function.node_def) {
            let mut node = self.node(definition, encoded)?;
            for reference in &definition.input {
                match reference.strip_prefix('^') {
                    Some(name) if scope.parameters.contains_key(name) => {}
                    Some(name) => node.after.push(scope.node(name)?),
                    None => node.inputs.push(scope.operand(reference)?),
                }
            }
            draft.nodes.push(node);
        }
        let returned = function.ret.iter().map(|entry| (&entry.key, &entry.value));
        let returned: FxHashMap<_, _> = returned.collect();
        for output in &signature.output_arg {
            let reference = returned.get(&output.name);
            let reference = reference.ok_or_else(|| scope.lacks(&output.name))?;
            draft.results.push(scope.operand(reference)?);
        }
        for effect in &function.control_ret {
            draft.effects.push(scope.node(&effect.value)?);
        }
        if signature.is_stateful && draft.effects.is_empty() {
            // Older functions list no effects: all their nodes run.
            draft.effects.extend(0..draft.nodes.len());
        }
        self.marked(&function, draft)
    }
}

/// The names within a function.
struct Scope<'a> {
    function: &'a str,
    graph: &'a Graph,
    definitions: &'a [NodeDef],
    nodes: FxHashMap<&'a str, usize>,
    parameters: FxHashMap<&'a str, usize>,
}

impl Scope<'_> {
    fn node(&self, name: &str) -> Result<usize, Flaw> {
        self.nodes
            .get(name)
            .copied()
            .ok_or_else(|| self.lacks(name))
    }

    /// What `PARAMETER` or `NODE:RESULT:N` refers to.
    fn operand(&self, reference: &str) -> Result<Operand, Flaw> {
        let (name, offset) = split_reference(reference);
        let Some((name, result)) = name.split_once(':') else {
            let parameter = self.parameters.get(name).ok_or_else(|| self.lacks(name))?;
            return Ok(Operand::Parameter(*parameter));
        };
        let node = self.node(name)?;
        let operator = &self.definitions[node].op;
        let first = match self.graph.library.get(operator) {
            Some(callee) => {
                let signature = decode::<FunctionDef>(callee)?.signature.unwrap_or_default();
                signature
                    .output_arg
                    .iter()
                    .position(|output| output.name == result)
            }
            None => (self.graph.definitions).position(&self.definitions[node], result),
        };
        let index = first.ok_or_else(|| self.lacks(reference))? + offset;
        Ok(Operand::Result { node, index })
    }

    fn lacks(&self, name: &str) -> Flaw {
        let function = self.function;
        Flaw::Invalid(format!(
            "the function {function:?} refers to {name:?}, but lacks it"
        ))
    }
}
