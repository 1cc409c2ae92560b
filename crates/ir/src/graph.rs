//! Values, operators and regions, in arenas behind handles.

mod edit;
mod query;

use std::sync::Arc;

use litesmith_tensor::{Constant, Fingerprint};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{Dim, Location, Op, Sparsity, Symbol, Type};

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $name(u32);

        impl $name {
            /// A small number for side tables. Nothing that is written may depend on it.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

handles! {
    /// A tensor that is defined once: an input, a constant or an operator's result.
    Value;
    /// An operator in a graph.
    Node;
    /// A list of operators with parameters and results: a graph's body, a branch or a loop's part.
    Region;
}

impl Value {
    /// Stands in for an optional operand that is left out.
    pub const ABSENT: Self = Self(0);

    /// The value, unless it is [`Value::ABSENT`].
    pub fn present(self) -> Option<Self> {
        (self != Self::ABSENT).then_some(self)
    }
}

/// Where a value comes from.
#[derive(Debug, Clone)]
pub enum Origin {
    /// It is [`Value::ABSENT`].
    Absent,
    /// A parameter of a region, by position.
    Parameter(Region, usize),
    /// A result of an operator, by position.
    Result(Node, usize),
    /// A constant, which every region of the graph can use.
    Constant(Constant),
    /// A tensor that starts as zeros, that operators update in place, and that lasts from one call
    /// to the next: a fused recurrent layer's state.
    State,
}

/// One place where a value is an operand.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Use {
    /// The operator.
    pub node: Node,
    /// Which of its operands.
    pub position: usize,
}

/// What is known of each element of a small integer or boolean tensor.
pub(crate) type Contents = Arc<[Option<Dim>]>;

#[derive(Debug, Clone)]
struct ValueData {
    ty: Type,
    origin: Origin,
    uses: Vec<Use>,
    name: Option<Arc<str>>,
    contents: Option<Contents>,
}

#[derive(Debug, Clone)]
struct NodeData {
    op: Op,
    operands: SmallVec<[Value; 4]>,
    /// Where each operand's use stands in that value's list, so that removing it takes one step.
    slots: SmallVec<[u32; 4]>,
    results: SmallVec<[Value; 2]>,
    regions: SmallVec<[Region; 2]>,
    location: Location,
    /// `None` once the operator is erased.
    parent: Option<Region>,
    previous: Option<Node>,
    next: Option<Node>,
}

#[derive(Debug, Clone)]
struct RegionData {
    parameters: Vec<Value>,
    first: Node,
    /// The `Yield` that ends the region; its operands are the region's results.
    last: Node,
    owner: Option<Node>,
}

/// A computation in SSA form.
///
/// Each region lists its operators in an order in which they can run. Operators with effects
/// keep their order. A region may use values of the regions around it.
#[derive(Debug, Clone)]
pub struct Graph {
    values: Vec<ValueData>,
    nodes: Vec<NodeData>,
    regions: Vec<RegionData>,
    constants: FxHashMap<Fingerprint, Value>,
    /// For each symbol, a value that has it as the size of an axis.
    carriers: Vec<Option<(Value, usize)>>,
    port_names: Vec<String>,
    default_sizes: FxHashMap<Symbol, usize>,
    sparse_forms: FxHashMap<Value, Arc<Sparsity>>,
    trained_steps: Vec<f32>,
}

impl Graph {
    /// The outermost region.
    pub fn body(&self) -> Region {
        Region(0)
    }

    /// The parameters of the body.
    pub fn inputs(&self) -> &[Value] {
        self.parameters(self.body())
    }

    /// The results of the body.
    pub fn outputs(&self) -> &[Value] {
        self.yields(self.body())
    }

    /// What a region is given.
    pub fn parameters(&self, region: Region) -> &[Value] {
        &self.regions[region.index()].parameters
    }

    /// What a region returns.
    pub fn yields(&self, region: Region) -> &[Value] {
        self.operands(self.terminator(region))
    }

    /// The `Yield` that ends a region.
    pub fn terminator(&self, region: Region) -> Node {
        self.regions[region.index()].last
    }

    /// The operator that a region belongs to.
    pub fn owner(&self, region: Region) -> Option<Node> {
        self.regions[region.index()].owner
    }

    /// A region's first operator, which is its terminator if it has no other.
    pub fn first(&self, region: Region) -> Node {
        self.regions[region.index()].first
    }

    /// A region's operators in order, without its terminator or those of nested regions.
    pub fn nodes(&self, region: Region) -> impl Iterator<Item = Node> + '_ {
        let all = std::iter::successors(Some(self.first(region)), |&node| self.next(node));
        all.filter(move |&node| node != self.terminator(region))
    }

    /// The operator after this one in its region, which may be the terminator.
    pub fn next(&self, node: Node) -> Option<Node> {
        self.nodes[node.index()].next
    }

    /// The operator before this one in its region.
    pub fn previous(&self, node: Node) -> Option<Node> {
        self.nodes[node.index()].previous
    }

    /// The region that holds an operator, unless it has been erased.
    pub fn parent(&self, node: Node) -> Option<Region> {
        self.nodes[node.index()].parent
    }

    /// What an operator does.
    pub fn op(&self, node: Node) -> &Op {
        &self.nodes[node.index()].op
    }

    /// An operator's operands. One that is left out is [`Value::ABSENT`].
    pub fn operands(&self, node: Node) -> &[Value] {
        &self.nodes[node.index()].operands
    }

    /// An operator's results.
    pub fn results(&self, node: Node) -> &[Value] {
        &self.nodes[node.index()].results
    }

    /// The regions that an operator owns.
    pub fn regions(&self, node: Node) -> &[Region] {
        &self.nodes[node.index()].regions
    }

    /// An operator's place in the source model.
    pub fn location(&self, node: Node) -> &Location {
        &self.nodes[node.index()].location
    }

    /// A value's type.
    pub fn ty(&self, value: Value) -> &Type {
        &self.values[value.index()].ty
    }

    /// Where a value comes from.
    pub fn origin(&self, value: Value) -> &Origin {
        &self.values[value.index()].origin
    }

    /// Everywhere a value is an operand, terminators included, in no particular order.
    pub fn uses(&self, value: Value) -> &[Use] {
        &self.values[value.index()].uses
    }

    /// The name that the source gave a value.
    pub fn name(&self, value: Value) -> Option<&str> {
        self.values[value.index()].name.as_deref()
    }

    /// The names that a `.tflite` source gave the tensors of the inputs and then of the outputs,
    /// which may differ from its signature's. Other sources give none.
    pub fn port_names(&self) -> &[String] {
        &self.port_names
    }

    /// The size that the source gives a dynamic dimension until a caller resizes it.
    pub fn default_size(&self, symbol: Symbol) -> Option<usize> {
        self.default_sizes.get(&symbol).copied()
    }

    /// The compressed form of a constant, if it is to be stored in one.
    pub fn sparsity(&self, value: Value) -> Option<&Sparsity> {
        self.sparse_forms.get(&value).map(|sparsity| &**sparsity)
    }

    /// The steps of the levels that training rounded any of the constants to, in no order. Rules
    /// may since have moved, joined or scaled those constants.
    pub fn trained_steps(&self) -> &[f32] {
        &self.trained_steps
    }

    /// A number above every value's index.
    pub fn value_bound(&self) -> usize {
        self.values.len()
    }

    /// A number above every operator's index. Later operators have indices from here on.
    pub fn node_bound(&self) -> usize {
        self.nodes.len()
    }
}
