//! Which part of a source model the user asked for.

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
}
