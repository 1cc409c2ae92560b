//! The parts of ONNX's protocol buffers that a conversion reads.

use litesmith_tensor::{Bytes, Storage};
use litesmith_wire::{Described, Kind, messages};
use prost::Message;

use crate::error::{Error, Result};

messages! {
    /// A whole file.
    Model {
        7 graph: Option<Graph> = [message, optional];
        8 operator_sets: Vec<OperatorSet> = [message, repeated];
        14 metadata: Vec<Property> = [message, repeated];
        25 functions: Vec<Function> = [message, repeated];
    }
    OperatorSet {
        1 domain: String = [string];
        2 version: i64 = [int64];
    }
    Property {
        1 key: String = [string];
        2 value: Bytes = [bytes = "bytes"];
    }
    Graph {
        1 nodes: Vec<Node> = [message, repeated];
        5 initializers: Vec<Tensor> = [message, repeated];
        11 inputs: Vec<ValueInfo> = [message, repeated];
        12 outputs: Vec<ValueInfo> = [message, repeated];
        13 values: Vec<ValueInfo> = [message, repeated];
        15 sparse_initializers: Vec<SparseTensor> = [message, repeated];
    }
    Function {
        1 name: String = [string];
        4 inputs: Vec<String> = [string, repeated];
        5 outputs: Vec<String> = [string, repeated];
        7 nodes: Vec<Node> = [message, repeated];
        9 operator_sets: Vec<OperatorSet> = [message, repeated];
        10 domain: String = [string];
        11 defaults: Vec<Attribute> = [message, repeated];
        13 overload: String = [string];
    }
    Node {
        1 inputs: Vec<String> = [string, repeated];
        2 outputs: Vec<String> = [string, repeated];
        3 name: String = [string];
        4 operator: String = [string];
        5 attributes: Vec<Attribute> = [message, repeated];
        7 domain: String = [string];
        8 overload: String = [string];
    }
    Attribute {
        1 name: String = [string];
        2 float: Option<f32> = [float, optional];
        3 int: Option<i64> = [int64, optional];
        4 text: Option<Bytes> = [bytes = "bytes", optional];
        5 tensor: Option<Box<Tensor>> = [message, optional, boxed];
        6 graph: Option<Box<Graph>> = [message, optional, boxed];
        7 floats: Vec<f32> = [float, repeated];
        8 ints: Vec<i64> = [int64, repeated];
        9 texts: Vec<Bytes> = [bytes = "bytes", repeated];
        20 kind: i32 = [int32];
        21 reference: String = [string];
        22 sparse: Option<Box<SparseTensor>> = [message, optional, boxed];
    }
    Tensor {
        1 dims: Vec<i64> = [int64, repeated];
        2 data_type: i32 = [int32];
        4 floats: Vec<f32> = [float, repeated];
        5 narrow: Vec<i32> = [int32, repeated];
        6 strings: Vec<Bytes> = [bytes = "bytes", repeated];
        7 signed: Vec<i64> = [int64, repeated];
        8 name: String = [string];
        9 raw: Option<Bytes> = [bytes = "bytes", optional];
        10 doubles: Vec<f64> = [double, repeated];
        11 unsigned: Vec<u64> = [uint64, repeated];
        13 external: Vec<Property> = [message, repeated];
        14 is_external: bool = [bool];
    }
    SparseTensor {
        1 values: Option<Tensor> = [message, optional];
        2 indices: Option<Tensor> = [message, optional];
        3 dims: Vec<i64> = [int64, repeated];
    }
    ValueInfo {
        1 name: String = [string];
        2 ty: Option<Type> = [message, optional];
    }
    /// Sequences, maps and optional values have no `tensor`.
    Type {
        1 tensor: Option<TensorType> = [message, optional];
    }
    TensorType {
        1 data_type: i32 = [int32];
        2 shape: Option<Shape> = [message, optional];
    }
    Shape {
        1 dims: Vec<Dimension> = [message, repeated];
    }
    Dimension {
        1 size: Option<i64> = [int64, optional];
        2 name: String = [string];
    }
}

/// The fields of an ONNX file.
pub const MODEL: Kind = Model::KIND;

impl Model {
    /// Decodes a file, of which the `Bytes` fields are views.
    pub(crate) fn of(file: &Storage) -> Result<Self> {
        Self::decode(file.to_bytes()).map_err(|error| match error.to_string() {
            text if text.ends_with("buffer underflow") => Error::Truncated,
            text => Error::Invalid(text),
        })
    }

    /// The main graph.
    pub(crate) fn main(&self) -> Result<&Graph> {
        self.graph.as_ref().ok_or(Error::Truncated)
    }

    /// Every node, in any graph or function.
    pub(crate) fn nodes(&self) -> Vec<&Node> {
        let main = self.graph.iter().flat_map(|graph| &graph.nodes);
        let local = self.functions.iter().flat_map(|function| &function.nodes);
        let mut nodes: Vec<_> = main.chain(local).collect();
        let mut next = 0;
        while let Some(&node) = nodes.get(next) {
            nodes.extend(node.graphs().flat_map(|graph| &graph.nodes));
            next += 1;
        }
        nodes
    }
}

impl Node {
    /// Its branches, or its body.
    pub(crate) fn graphs(&self) -> impl Iterator<Item = &Graph> {
        self.attributes
            .iter()
            .filter_map(|attribute| attribute.graph.as_deref())
    }
}

impl ValueInfo {
    pub(crate) fn tensor(&self) -> Option<&TensorType> {
        self.ty.as_ref()?.tensor.as_ref()
    }
}
