//! A graph as lists of steps, each of which says what can be freed after it.

use litesmith_ir::ops::FullyConnected;
use litesmith_ir::{Graph, Location, Node, Op, Origin, Region, Type, Value};
use litesmith_tensor::Constant;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Rounding;
use crate::call::Outcome;
use crate::scaling::Scaling;

/// The position of a value in a [`Program`].
pub(crate) type Slot = usize;

/// What a slot holds before any step has set it.
pub(crate) enum Initial {
    Nothing,
    Constant(Constant),
    Zeros,
}

/// What is known of a value before the program runs.
pub(crate) struct Declared {
    pub value: Value,
    pub ty: Type,
    pub scaling: Option<Scaling>,
    pub initial: Initial,
}

/// An operator.
pub(crate) struct Step {
    /// Tells the operator from the others of its program.
    pub number: usize,
    pub node: Node,
    pub op: Op,
    /// The scales of the kernel's inner steps.
    pub intermediates: Vec<Option<Scaling>>,
    /// Whether it is a dense layer whose weights are stored sparse.
    is_sparse: bool,
    pub location: Location,
    pub operands: Vec<Option<Slot>>,
    pub results: Vec<Slot>,
    pub blocks: Vec<Block>,
    /// The values of this block that no later step needs.
    pub last_uses: Vec<Slot>,
}

impl Step {
    /// Whose arithmetic it follows in a runtime. LiteRT's sparse kernel rescales in fixed point, as
    /// TFLite Micro's dense one does.
    pub fn rounding(&self, runtime: Rounding) -> Rounding {
        if self.is_sparse {
            Rounding::Micro
        } else {
            runtime
        }
    }
}

/// A region.
pub(crate) struct Block {
    pub parameters: Vec<Slot>,
    pub steps: Vec<Step>,
    pub yields: Vec<Slot>,
    /// The parameters and results that are still held after the last step.
    pub leftovers: Vec<Slot>,
}

/// A graph that borrows nothing from its model.
pub(crate) struct Program {
    pub slots: Vec<Declared>,
    pub body: Block,
}

impl Program {
    pub fn new(graph: &Graph) -> Self {
        let mut compiler = Compiler {
            graph,
            slots: Vec::new(),
            numbers: FxHashMap::default(),
            steps: 0,
        };
        let body = compiler.block(graph.body());
        let slots = compiler.slots;
        Self { slots, body }
    }

    /// The declared type of a value.
    pub fn outcome(&self, slot: Slot) -> Outcome<'_> {
        let declared = &self.slots[slot];
        Outcome::new(&declared.ty, declared.scaling.as_ref())
    }
}

struct Compiler<'a> {
    graph: &'a Graph,
    slots: Vec<Declared>,
    numbers: FxHashMap<Value, Slot>,
    steps: usize,
}

impl Compiler<'_> {
    fn slot(&mut self, value: Value) -> Slot {
        *self.numbers.entry(value).or_insert_with(|| {
            let ty = self.graph.ty(value).clone();
            self.slots.push(Declared {
                value,
                scaling: Scaling::of(&ty),
                ty,
                initial: match self.graph.origin(value) {
                    Origin::Constant(constant) => Initial::Constant(constant.clone()),
                    Origin::State => Initial::Zeros,
                    Origin::Absent | Origin::Parameter(..) | Origin::Result(..) => Initial::Nothing,
                },
            });
            self.slots.len() - 1
        })
    }

    fn slots(&mut self, values: &[Value]) -> Vec<Slot> {
        values.iter().map(|&value| self.slot(value)).collect()
    }

    fn block(&mut self, region: Region) -> Block {
        let graph = self.graph;
        let nodes: Vec<_> = graph.nodes(region).collect();
        let mut steps: Vec<_> = nodes.iter().map(|&node| self.step(node)).collect();
        let own = |value: &Value| graph.home(*value) == Some(region);
        let mut leftovers: Vec<_> = graph.yields(region).iter().copied().filter(own).collect();
        let mut needed: FxHashSet<_> = leftovers.iter().copied().collect();
        for (step, &node) in steps.iter_mut().zip(&nodes).rev() {
            let mut touched = [graph.operands(node), graph.results(node)].concat();
            touched.extend(graph.captures(node));
            touched.retain(|value| own(value) && needed.insert(*value));
            step.last_uses = self.slots(&touched);
        }
        leftovers.extend(
            graph
                .parameters(region)
                .iter()
                .filter(|p| !needed.contains(p)),
        );
        Block {
            parameters: self.slots(graph.parameters(region)),
            steps,
            yields: self.slots(graph.yields(region)),
            leftovers: self.slots(&leftovers),
        }
    }

    fn step(&mut self, node: Node) -> Step {
        let graph = self.graph;
        let (op, intermediates) = match graph.op(node) {
            Op::Opaque(opaque) => (&opaque.op, &opaque.intermediates[..]),
            op => (op, &[][..]),
        };
        self.steps += 1;
        let weights = graph.operands(node).get(1);
        let operands = graph.operands(node).iter();
        Step {
            number: self.steps,
            node,
            op: op.clone(),
            intermediates: intermediates.iter().map(Scaling::of).collect(),
            is_sparse: op.is::<FullyConnected>()
                && weights.is_some_and(|&w| graph.sparsity(w).is_some()),
            location: graph.location(node).clone(),
            operands: operands
                .map(|value| Some(self.slot(value.present()?)))
                .collect(),
            results: self.slots(graph.results(node)),
            blocks: graph
                .regions(node)
                .iter()
                .map(|&region| self.block(region))
                .collect(),
            last_uses: Vec::new(),
        }
    }
}
