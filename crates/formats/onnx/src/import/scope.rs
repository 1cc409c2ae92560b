//! The names of values within one graph or function.

use litesmith_lower::source::{Attribute, Draft, Node, Operand};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::{Error, Result};
use crate::lower::reader;
use crate::proto;

/// A function that is being built.
#[derive(Default)]
pub(super) struct Scope {
    pub draft: Draft,
    /// The names that it uses and does not define, in the order of their parameters.
    pub captures: Vec<String>,
    values: FxHashMap<String, Operand>,
    /// Inputs of the converted model, which stand in for whatever computes them.
    cuts: FxHashSet<String>,
}

impl Scope {
    pub(super) fn new(name: &str, parameters: usize) -> Self {
        let draft = Draft {
            name: name.into(),
            parameters,
            ..Draft::default()
        };
        let mut scope = Self {
            draft,
            ..Self::default()
        };
        // An empty name stands for an optional input that is left out.
        let absent = scope.add(reader::absent());
        scope.values.insert(String::new(), absent);
        scope
    }

    /// A function with parameters of these names.
    pub(super) fn of<'a>(name: &str, parameters: impl IntoIterator<Item = &'a String>) -> Self {
        let mut scope = Self::new(name, 0);
        for name in parameters {
            scope
                .values
                .entry(name.clone())
                .or_insert(Operand::Parameter(scope.draft.parameters));
            scope.draft.parameters += 1;
        }
        scope
    }

    /// Adds a node, and gives its first result.
    pub(super) fn add(&mut self, node: Node) -> Operand {
        self.draft.nodes.push(node);
        Operand::first(self.draft.nodes.len() - 1)
    }

    pub(super) fn cut(&mut self, name: &str, operand: Operand) {
        self.values.insert(name.into(), operand);
        self.cuts.insert(name.into());
    }

    /// Defines a constant. Where it is also an input, it is only that input's default.
    pub(super) fn initialize(&mut self, name: &str, value: Attribute) {
        if !self.values.contains_key(name) {
            let constant = self.add(reader::constant(name, value));
            self.values.insert(name.into(), constant);
        }
    }

    /// Names the results of `nodes`, and gives the first of the places that are kept for them.
    pub(super) fn reserve(&mut self, nodes: &[proto::Node]) -> Result<usize> {
        let first = self.draft.nodes.len();
        self.draft
            .nodes
            .resize(first + nodes.len(), Node::default());
        for (node, source) in (first..).zip(nodes) {
            for (index, name) in source.outputs.iter().enumerate() {
                if name.is_empty() || self.cuts.contains(name) {
                    continue;
                }
                if self
                    .values
                    .insert(name.clone(), Operand::Result { node, index })
                    .is_some()
                {
                    return Err(Error::Invalid(format!(
                        "the value {name:?} is defined twice"
                    )));
                }
            }
        }
        Ok(first)
    }

    /// The value of this name, which is captured if it is not defined here.
    pub(super) fn find(&mut self, name: &str) -> Operand {
        if let Some(&known) = self.values.get(name) {
            return known;
        }
        let parameter = Operand::Parameter(self.draft.parameters + self.captures.len());
        self.captures.push(name.into());
        self.values.insert(name.into(), parameter);
        parameter
    }
}
