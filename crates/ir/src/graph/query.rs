//! Questions that rules, lowerings and writers ask of a graph.

use litesmith_tensor::{Constant, DType};

use crate::infer::Known;
use crate::ops::{Custom, Effect, Operator};
use crate::{Dim, Graph, Node, Origin, Region, Shape, Symbol, Value};

impl Graph {
    /// A value's shape.
    pub fn shape(&self, value: Value) -> &Shape {
        &self.ty(value).shape
    }

    /// The number of a value's axes.
    pub fn rank(&self, value: Value) -> usize {
        self.ty(value).rank()
    }

    /// The type of a value's elements.
    pub fn dtype(&self, value: Value) -> DType {
        self.ty(value).dtype
    }

    /// The operator whose result this is.
    pub fn producer(&self, value: Value) -> Option<Node> {
        match self.origin(value) {
            Origin::Result(node, _) => Some(*node),
            _ => None,
        }
    }

    /// The operator's attributes, if it is a `T`.
    pub fn get<T: Operator>(&self, node: Node) -> Option<&T> {
        self.op(node).get()
    }

    /// The constant that a value is, quantized or not.
    pub fn constant(&self, value: Value) -> Option<&Constant> {
        match self.origin(value) {
            Origin::Constant(constant) => Some(constant),
            _ => None,
        }
    }

    /// The elements of an unquantized integer or boolean constant.
    pub fn ints(&self, value: Value) -> Option<Vec<i64>> {
        self.known(value)?.ints()
    }

    /// The number that every element of an unquantized, real constant is, whatever its shape.
    pub fn uniform(&self, value: Value) -> Option<f64> {
        let ty = self.ty(value);
        let plain = !ty.is_quantized() && !ty.dtype.is_complex();
        let element = self.constant(value).filter(|_| plain)?.uniform()?;
        element.to_f64s().ok()?.first().copied()
    }

    /// The elements of a small integer or boolean tensor, where all follow from sizes.
    pub fn dims_in(&self, value: Value) -> Option<Vec<Dim>> {
        self.known(value)?.elements()?.into_iter().collect()
    }

    /// What inference can know of a value, unless it is absent.
    pub fn known(&self, value: Value) -> Option<Known<'_>> {
        Some(Known {
            ty: self.ty(value.present()?),
            constant: self.constant(value),
            contents: self.values[value.index()].contents.as_deref(),
        })
    }

    /// A value that has `symbol` as a size, and along which axis.
    pub fn carrier(&self, symbol: Symbol) -> Option<(Value, usize)> {
        let (value, axis) = (*self.carriers.get(symbol.0 as usize)?)?;
        let erased = self.producer(value).map(|node| self.parent(node).is_none());
        (erased != Some(true)).then_some((value, axis))
    }

    /// Whether a value has a size that the sizes of the graph's inputs do not decide.
    pub fn is_sized_by_data(&self, value: Value) -> bool {
        let given = |symbol| {
            let mut sizes = self
                .inputs()
                .iter()
                .flat_map(|&input| self.shape(input).iter());
            sizes
                .any(|size| size.symbol() == Some(symbol))
                .then_some(1 << 8)
        };
        self.shape(value)
            .iter()
            .any(|size| size.evaluate(&given).is_none())
    }

    /// The operators of a region and of the regions inside it, each before those that it owns.
    /// Terminators are left out.
    pub fn walk(&self, region: Region) -> Vec<Node> {
        let mut order = Vec::new();
        let mut pending = vec![self.first(region)];
        while let Some(node) = pending.pop() {
            if let Some(next) = self.next(node) {
                order.push(node);
                pending.push(next);
                pending.extend(self.regions(node).iter().rev().map(|&r| self.first(r)));
            }
        }
        order
    }

    /// The strongest effect of an operator and of those in its regions.
    pub fn effect(&self, node: Node) -> Effect {
        let own = |node: Node| {
            let mut origins = self.operands(node).iter().map(|&value| self.origin(value));
            match origins.any(|origin| matches!(origin, Origin::State)) {
                true => Effect::Writes,
                false if self.get::<Custom>(node).is_some_and(|op| op.stateless) => Effect::None,
                false => self.op(node).spec().effect,
            }
        };
        let inner = self.regions(node).iter().flat_map(|&r| self.walk(r));
        inner.map(own).fold(own(node), Effect::max)
    }

    /// Whether an operator can go without anyone noticing.
    pub(crate) fn is_dead(&self, node: Node) -> bool {
        let unused = self.results(node).iter().all(|&v| self.uses(v).is_empty());
        unused && self.next(node).is_some() && self.effect(node) != Effect::Writes
    }

    /// The region in which a value is defined. Constants and state belong to none.
    pub fn home(&self, value: Value) -> Option<Region> {
        match self.origin(value) {
            Origin::Parameter(region, _) => Some(*region),
            Origin::Result(node, _) => self.parent(*node),
            Origin::Absent | Origin::Constant(_) | Origin::State => None,
        }
    }

    /// The values from outside that an operator's regions use, in the order of first use.
    pub fn captures(&self, node: Node) -> Vec<Value> {
        let mut regions = self.regions(node).to_vec();
        let mut nodes: Vec<_> = regions.iter().flat_map(|&r| self.walk(r)).collect();
        regions.extend(nodes.iter().flat_map(|&node| self.regions(node)));
        nodes.extend(regions.iter().map(|&region| self.terminator(region)));
        let inside: rustc_hash::FxHashSet<_> = regions.into_iter().collect();
        let mut seen = rustc_hash::FxHashSet::default();
        let operands = nodes.iter().flat_map(|&node| self.operands(node)).copied();
        operands
            .filter(|&value| self.home(value).is_some_and(|home| !inside.contains(&home)))
            .filter(|&value| seen.insert(value))
            .collect()
    }
}
