//! Changing a graph. Nothing here infers or checks types: that is the builder's job.

use std::sync::Arc;

use litesmith_tensor::{Constant, DType};

use super::{Contents, Node, NodeData, Region, RegionData, Value, ValueData};
use crate::ops::Yield;
use crate::{Atom, Dim, Graph, Location, Op, Origin, Quantization};
use crate::{Shape, Sparsity, Symbol, Type, Use};

impl Default for Graph {
    fn default() -> Self {
        let mut graph = Self {
            values: Vec::new(),
            nodes: Vec::new(),
            regions: Vec::new(),
            constants: Default::default(),
            carriers: Vec::new(),
            port_names: Vec::new(),
            default_sizes: Default::default(),
            sparse_forms: Default::default(),
            trained_steps: Vec::new(),
        };
        graph.add_value(Type::fixed(DType::F32, &[]), Origin::Absent);
        graph.add_region();
        graph
    }
}

impl Graph {
    /// A dimension that equals no other, as far as anything can prove.
    pub fn fresh_dim(&mut self) -> Dim {
        self.carriers.push(None);
        Atom::Symbol(Symbol(self.carriers.len() as u32 - 1)).into()
    }

    pub(crate) fn symbol_count(&self) -> u32 {
        self.carriers.len() as u32
    }

    pub(crate) fn reserve_symbols(&mut self, count: u32) {
        self.carriers.resize(count as usize, None);
    }

    fn add_value(&mut self, ty: Type, origin: Origin) -> Value {
        let value = Value(self.values.len() as u32);
        self.values.push(ValueData {
            ty,
            origin,
            uses: Vec::new(),
            name: None,
            contents: None,
        });
        self.offer_as_carrier(value);
        value
    }

    fn offer_as_carrier(&mut self, value: Value) {
        for (axis, dim) in self.values[value.index()].ty.shape.iter().enumerate() {
            if let Some(symbol) = dim.symbol() {
                self.carriers[symbol.0 as usize].get_or_insert((value, axis));
            }
        }
    }

    /// A value for an unquantized constant. Equal constants are one value.
    pub fn add_constant(&mut self, constant: Constant) -> Value {
        let fingerprint = constant.fingerprint();
        if let Some(&value) = self.constants.get(&fingerprint) {
            return value;
        }
        let ty = Type::fixed(constant.dtype(), constant.shape());
        let value = self.add_value(ty, Origin::Constant(constant));
        self.constants.insert(fingerprint, value);
        value
    }

    /// Lets go of the constants that nothing uses, so that an equal one starts anew, without a name.
    pub fn forget_unused_constants(&mut self) {
        self.constants
            .retain(|_, value| !self.values[value.index()].uses.is_empty());
    }

    /// A value of its own for a constant, which may be quantized.
    pub fn add_quantized(&mut self, constant: Constant, how: Option<Arc<Quantization>>) -> Value {
        let ty = Type {
            quantization: how,
            ..Type::fixed(constant.dtype(), constant.shape())
        };
        self.add_value(ty, Origin::Constant(constant))
    }

    /// A new tensor of [`Origin::State`].
    pub fn add_state(&mut self, ty: Type) -> Value {
        self.add_value(ty, Origin::State)
    }

    /// An empty region that no operator owns yet.
    pub(crate) fn add_region(&mut self) -> Region {
        let region = Region(self.regions.len() as u32);
        let last = self.add_node(Yield.into(), Location::default());
        self.nodes[last.index()].parent = Some(region);
        self.regions.push(RegionData {
            parameters: Vec::new(),
            first: last,
            last,
            owner: None,
        });
        region
    }

    /// Gives a region one more parameter.
    pub fn add_parameter(&mut self, region: Region, ty: Type) -> Value {
        let value = self.add_value(ty, Origin::Parameter(region, self.parameters(region).len()));
        self.regions[region.index()].parameters.push(value);
        value
    }

    /// Gives an operator one more result.
    pub fn add_result(&mut self, node: Node, ty: Type) -> Value {
        let value = self.add_value(ty, Origin::Result(node, self.results(node).len()));
        self.nodes[node.index()].results.push(value);
        value
    }

    /// Gives an operator one more operand.
    pub fn add_operand(&mut self, node: Node, value: Value) {
        let position = self.operands(node).len();
        self.nodes[node.index()].operands.push(value);
        self.nodes[node.index()].slots.push(0);
        self.attach(Use { node, position });
    }

    /// Makes an operator the owner of one more region.
    pub(crate) fn adopt_region(&mut self, node: Node, region: Region) {
        self.regions[region.index()].owner = Some(node);
        self.nodes[node.index()].regions.push(region);
    }

    fn add_node(&mut self, op: Op, location: Location) -> Node {
        self.nodes.push(NodeData {
            op,
            operands: Default::default(),
            slots: Default::default(),
            results: Default::default(),
            regions: Default::default(),
            location,
            parent: None,
            previous: None,
            next: None,
        });
        Node(self.nodes.len() as u32 - 1)
    }

    /// Adds an operator with no results yet, just before another.
    pub fn insert(&mut self, before: Node, op: Op, operands: &[Value], location: Location) -> Node {
        let node = self.add_node(op, location);
        self.link(node, before);
        self.set_operands(node, operands);
        node
    }

    /// Moves an operator to just before another.
    pub fn move_before(&mut self, node: Node, before: Node) {
        self.unlink(node);
        self.link(node, before);
    }

    fn link(&mut self, node: Node, before: Node) {
        let (parent, previous) = (self.parent(before), self.previous(before));
        let data = &mut self.nodes[node.index()];
        (data.parent, data.previous, data.next) = (parent, previous, Some(before));
        self.nodes[before.index()].previous = Some(node);
        self.point_past(previous, parent, node);
    }

    fn unlink(&mut self, node: Node) {
        let data = &mut self.nodes[node.index()];
        let (parent, previous) = (data.parent.take(), data.previous.take());
        if let Some(next) = data.next.take() {
            self.nodes[next.index()].previous = previous;
            self.point_past(previous, parent, next);
        }
    }

    /// Makes `node` follow `previous`, or start `parent` if there is none.
    fn point_past(&mut self, previous: Option<Node>, parent: Option<Region>, node: Node) {
        match (previous, parent) {
            (Some(previous), _) => self.nodes[previous.index()].next = Some(node),
            (None, Some(parent)) => self.regions[parent.index()].first = node,
            (None, None) => {}
        }
    }

    fn attach(&mut self, at: Use) {
        let node = &mut self.nodes[at.node.index()];
        let uses = &mut self.values[node.operands[at.position].index()].uses;
        node.slots[at.position] = uses.len() as u32;
        uses.push(at);
    }

    fn detach(&mut self, at: Use) {
        let node = &self.nodes[at.node.index()];
        let slot = node.slots[at.position];
        let uses = &mut self.values[node.operands[at.position].index()].uses;
        uses.swap_remove(slot as usize);
        if let Some(moved) = uses.get(slot as usize) {
            self.nodes[moved.node.index()].slots[moved.position] = slot;
        }
    }

    /// Changes what an operator does.
    pub fn set_op(&mut self, node: Node, op: Op) {
        self.nodes[node.index()].op = op;
    }

    /// Changes one operand.
    pub fn set_operand(&mut self, at: Use, value: Value) {
        self.detach(at);
        self.nodes[at.node.index()].operands[at.position] = value;
        self.attach(at);
    }

    /// Changes all of an operator's operands.
    pub fn set_operands(&mut self, node: Node, operands: &[Value]) {
        for position in 0..self.operands(node).len() {
            self.detach(Use { node, position });
        }
        self.nodes[node.index()].operands.clear();
        self.nodes[node.index()].slots.clear();
        for &value in operands {
            self.add_operand(node, value);
        }
    }

    /// Sets what a region returns.
    pub fn set_yields(&mut self, region: Region, values: &[Value]) {
        self.set_operands(self.terminator(region), values);
    }

    /// Sets a value's type to one that is true of it.
    pub fn set_type(&mut self, value: Value, ty: Type) {
        self.values[value.index()].ty = ty;
        self.offer_as_carrier(value);
    }

    /// Sets a value's shape to one that is true of it.
    pub fn set_shape(&mut self, value: Value, shape: Shape) {
        self.set_type(value, self.ty(value).with_shape(shape));
    }

    /// Reorders a parameter's axes. Its users must be told.
    pub fn permute_parameter(&mut self, parameter: Value, order: &[usize]) {
        for carrier in &mut self.carriers {
            carrier.take_if(|(value, _)| *value == parameter);
        }
        let shape = self.shape(parameter);
        self.set_shape(
            parameter,
            order.iter().map(|&axis| shape[axis].clone()).collect(),
        );
    }

    /// Gives a dynamic dimension the size that it has until a caller resizes it, unless it has one.
    pub fn offer_default_size(&mut self, symbol: Symbol, size: usize) {
        self.default_sizes.entry(symbol).or_insert(size);
    }

    /// Sets [`Graph::port_names`].
    pub fn set_port_names(&mut self, names: Vec<String>) {
        self.port_names = names;
    }

    /// Records the compressed form of a constant.
    pub fn set_sparsity(&mut self, value: Value, sparsity: Sparsity) {
        self.sparse_forms.insert(value, sparsity.into());
    }

    /// Adds to [`Graph::trained_steps`].
    pub fn note_trained_steps(&mut self, steps: &[f32]) {
        self.trained_steps.extend(steps);
    }

    /// Names a value, unless it has a name.
    pub fn offer_name(&mut self, value: Value, name: impl Into<Arc<str>>) {
        let slot = &mut self.values[value.index()].name;
        slot.get_or_insert_with(|| name.into());
    }

    pub(crate) fn set_contents(&mut self, value: Value, contents: Contents) {
        self.values[value.index()].contents = Some(contents);
    }

    /// Makes every user of `old` use `new`, which must hold the same tensor. It inherits the name.
    pub fn replace(&mut self, old: Value, new: Value) {
        if old == new {
            return;
        }
        while let Some(&at) = self.uses(old).last() {
            self.set_operand(at, new);
        }
        let data = &self.values[old.index()];
        for symbol in data.ty.shape.iter().filter_map(Dim::symbol) {
            if let Some((carrier, _)) = &mut self.carriers[symbol.0 as usize]
                && *carrier == old
            {
                *carrier = new;
            }
        }
        if let Some(name) = data.name.clone() {
            self.offer_name(new, name);
        }
    }

    /// Removes an operator whose results are unused, with the regions that it owns.
    pub fn erase(&mut self, node: Node) {
        for region in std::mem::take(&mut self.nodes[node.index()].regions) {
            self.erase_region(region);
        }
        self.set_operands(node, &[]);
        self.unlink(node);
    }

    /// Empties a region that will not be used after all.
    pub fn erase_region(&mut self, region: Region) {
        let terminator = self.terminator(region);
        while let Some(node) = self.previous(terminator) {
            self.erase(node);
        }
        self.erase(terminator);
    }

    /// Removes an operator if nothing needs it, and then whatever only it needed.
    pub fn erase_if_dead(&mut self, node: Node) {
        let mut candidates = vec![node];
        while let Some(node) = candidates.pop() {
            if self.parent(node).is_some() && self.is_dead(node) {
                candidates.extend(self.operands(node).iter().flat_map(|&v| self.producer(v)));
                self.erase(node);
            }
        }
    }
}
