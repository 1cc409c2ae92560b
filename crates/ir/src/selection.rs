//! Which part of a source model the user asked for.

use rustc_hash::FxHashMap;

use crate::{Defined, Fault, Location};

/// Which part of a source model to read. Each empty list means the model's own default.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Selection {
    /// The keys of the signatures to keep.
    pub signatures: Vec<String>,
    /// The tags of a SavedModel's graph.
    pub tags: Vec<String>,
    /// Where the graph starts, each as `NAME` or `NAME:N`.
    pub inputs: Vec<String>,
    /// Where the graph ends, each as `NAME` or `NAME:N`.
    pub outputs: Vec<String>,
    /// Shapes by input name. `None` leaves a dimension as the model has it.
    pub input_shapes: Vec<(String, Vec<Option<usize>>)>,
    /// Whether a batch that is still dynamic becomes 1.
    pub single_batch: bool,
    /// Whether images among the inputs and outputs get their channels last.
    pub channels_last: bool,
    /// Which operators other than LiteRT's builtins may be used.
    pub allowed: Allowed,
}

/// Which operators other than LiteRT's builtins a converted model may have.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Allowed {
    /// TensorFlow's own, which need the Flex delegate.
    pub flex: bool,
    /// Those that the application registers.
    pub custom: bool,
    /// Those that the user has defined.
    pub defined: Defined,
    /// Nodes that must become one of those, because LiteRT refuses the builtins that they give.
    pub refused: FxHashMap<Location, Fault>,
}

impl Allowed {
    /// Whether there is any way to leave an operator to the runtime.
    pub fn any(&self) -> bool {
        self.flex || self.custom
    }
}
