//! A model as its own format describes it: functions of nodes whose meaning is only a name.

mod attribute;
mod equivalence;
mod function;

pub use attribute::{Attribute, Declared, FromAttribute, PartialShape};
pub use function::{Cycle, Draft, Function};

use litesmith_tensor::{Bytes, DType, Storage, limits};

/// Everything that a reader hands over to be lowered.
#[derive(Debug, Default)]
pub struct Program {
    /// Indexed by [`FunctionId`].
    pub functions: Vec<Function>,
    /// The ways in which the model can be called.
    pub entries: Vec<Entry>,
    /// Runs once, before any entry, to fill tables and variables.
    pub initializer: Option<FunctionId>,
    /// Files that came with the model, under the names by which its nodes know them.
    pub assets: Vec<(String, Storage)>,
    /// The scalar inputs that the user wants to give as vectors of one element.
    pub wrapped_scalars: Vec<String>,
    /// The dynamic sizes of inputs that have names. Those with one name are equal.
    pub named_sizes: Vec<NamedSize>,
}

impl Program {
    /// The nodes of each function and of all that it calls. Calls that nest too deep, or never end,
    /// count for nothing, since they are refused for that.
    pub(crate) fn inlined_sizes(&self) -> Vec<usize> {
        fn size(program: &Program, id: usize, depth: usize, sizes: &mut [Option<usize>]) -> usize {
            if sizes[id].is_none() && depth <= limits::NESTING {
                sizes[id] = Some(0);
                let nodes = &program.functions[id].nodes;
                let callees = nodes.iter().flat_map(Node::functions);
                let called = callees.map(|callee| size(program, callee.0, depth + 1, sizes));
                sizes[id] = Some(called.fold(nodes.len(), usize::saturating_add));
            }
            sizes[id].unwrap_or(0)
        }
        let mut sizes = vec![None; self.functions.len()];
        Vec::from_iter((0..sizes.len()).map(|id| size(self, id, 0, &mut sizes)))
    }
}

/// An axis of an input, and the name of its size.
#[derive(Debug, Clone)]
pub struct NamedSize {
    /// The input's name.
    pub input: String,
    /// Which of its axes.
    pub axis: usize,
    /// The size's name.
    pub name: String,
}

/// A position in [`Program::functions`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FunctionId(pub usize);

/// A function that the user calls.
#[derive(Debug)]
pub struct Entry {
    /// The signature's key.
    pub name: String,
    /// What it runs.
    pub function: FunctionId,
    /// One for each of the function's parameters.
    pub inputs: Vec<Input>,
    /// A name for each of the function's results.
    pub outputs: Vec<String>,
}

/// An input of an [`Entry`], as the source declares it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Input {
    /// The name that the converted model gives it.
    pub name: String,
    /// Its element type.
    pub dtype: DType,
    /// What is known of its shape.
    pub shape: PartialShape,
}

/// One use of an operator.
#[derive(Debug, Clone, Default)]
pub struct Node {
    /// Its name in the source, for errors and reports.
    pub name: String,
    /// The operator set that it belongs to; empty for the format's own.
    pub domain: String,
    /// The operator's name.
    pub operator: String,
    /// The version of the operator set.
    pub version: u32,
    /// The values that it takes.
    pub inputs: Vec<Operand>,
    /// The nodes that must run first, though it takes no value from them.
    pub after: Vec<usize>,
    /// Its attributes, by name.
    pub attributes: Vec<(String, Attribute)>,
    /// The node as the file encodes it, for a runtime that takes it whole.
    pub encoded: Bytes,
}

impl Node {
    /// The attribute called `name`.
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        let found = self.attributes.iter().find(|(known, _)| known == name);
        found.map(|(_, attribute)| attribute)
    }

    /// The functions that its attributes name.
    pub(crate) fn functions(&self) -> impl Iterator<Item = FunctionId> {
        self.attributes
            .iter()
            .flat_map(|(_, value)| value.functions())
    }

    /// The nodes that run before this one because it needs their values or their effects.
    pub fn predecessors(&self) -> impl Iterator<Item = usize> {
        let producers = self.inputs.iter().filter_map(|input| input.node());
        producers.chain(self.after.iter().copied())
    }
}

/// A value within a function.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Operand {
    /// The function's parameter at this position.
    Parameter(usize),
    /// A result of a node.
    Result {
        /// The node's position in its function.
        node: usize,
        /// Which of its results.
        index: usize,
    },
}

impl Operand {
    /// The first result of `node`.
    pub fn first(node: usize) -> Self {
        Self::Result { node, index: 0 }
    }

    /// The node that makes this value.
    pub fn node(self) -> Option<usize> {
        match self {
            Self::Parameter(_) => None,
            Self::Result { node, .. } => Some(node),
        }
    }
}
