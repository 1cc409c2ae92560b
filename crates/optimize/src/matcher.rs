//! What rules ask of a graph.

mod affine;
mod factors;
mod layer;
mod scalars;
mod scan;
mod steps;
mod view;

use std::ops::Deref;

use litesmith_ir::ops::{Activation, Binary, Cast, Misfit, Operator, Pad, Reduction, Role, Unary};
use litesmith_ir::{Builder, Dim, Graph, Node, Op, Quantization, Result, Value, resolve_axis};
use litesmith_tensor::{Constant, DType};

use crate::legalize::fitting;
use crate::target::{Refusal, Target};

pub(crate) use affine::Affine;
pub(crate) use factors::{Factors, Form, chain_before};
pub(crate) use layer::Layer;
pub(crate) use scalars::is_near;
pub(crate) use scan::Scan;
pub(crate) use steps::{subsampled, subsampling};
pub(crate) use view::View;

/// A graph, with the patterns that rules share, and the target that it is being fitted to, if any.
#[derive(Clone, Copy)]
pub(crate) struct Matcher<'g>(pub &'g Graph, pub Option<&'g Target>);

impl Deref for Matcher<'_> {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        self.0
    }
}

/// A reduction along constant axes.
pub(crate) struct Reduce {
    pub op: Reduction,
    pub input: Value,
    /// Ascending, and counted from the front.
    pub axes: Vec<usize>,
    pub keep_dims: bool,
}

impl<'g> Matcher<'g> {
    /// Whether an operator is one that optimizing rules may look into.
    pub fn is_plain(self, node: Node) -> bool {
        let mut values = self.operands(node).iter().chain(self.results(node));
        !matches!(self.op(node), Op::Opaque(_))
            && !self.results(node).is_empty()
            && values.all(|&value| self.ty(value).ranked && !self.ty(value).is_quantized())
    }

    /// Why the target that is being fitted to, or else LiteRT, cannot run an operator as it is.
    pub fn misfit(self, node: Node) -> Option<Misfit> {
        match self.1 {
            Some(target) => fitting::misfit(target, self.0, node),
            None => self.0.misfit(node),
        }
    }

    /// Why the target that is being fitted to does not take an operator.
    pub fn refusal(self, node: Node) -> Option<Refusal> {
        self.1?.refusal(self.0, node)
    }

    /// An operator's first result.
    pub fn output(self, node: Node) -> Value {
        self.results(node)[0]
    }

    /// The plain operator that gives a value.
    pub fn source(self, value: Value) -> Option<Node> {
        self.producer(value).filter(|&node| self.is_plain(node))
    }

    /// The plain operator that gives a value to a single user in its own region. Replacing that
    /// user removes the operator too.
    pub fn sole(self, value: Value) -> Option<Node> {
        let (node, [first, rest @ ..]) = (self.source(value)?, self.uses(value)) else {
            return None;
        };
        require!(rest.iter().all(|at| at.node == first.node));
        (self.parent(first.node) == self.parent(node)).then_some(node)
    }

    /// The operators that use a value, if all are plain and in its region, and there are few.
    pub fn users(self, value: Value) -> Option<Vec<Node>> {
        const FEW: usize = 8;
        require!(self.uses(value).len() <= FEW);
        let mut users: Vec<_> = self.uses(value).iter().map(|at| at.node).collect();
        // Names give an order that does not depend on the graph's history.
        users.sort_by_key(|&node| (self.location(node).name(), node.index()));
        users.dedup();
        let near = |&node: &Node| self.is_plain(node) && self.parent(node) == self.home(value);
        users.iter().all(near).then_some(users)
    }

    /// Whether an operator has no activation fused into it.
    pub fn is_bare(self, node: Node) -> bool {
        self.op(node)
            .activation()
            .is_none_or(|activation| activation == Activation::None)
    }

    /// The `N` operands of an operator, if it is a `T` with no activation.
    pub fn bare<T: Operator, const N: usize>(self, node: Node) -> Option<[Value; N]> {
        self.get::<T>(node)?;
        self.operands(node)
            .try_into()
            .ok()
            .filter(|_| self.is_bare(node))
    }

    /// The operands of the `T` with no activation that gives a value.
    pub fn of<T: Operator, const N: usize>(self, value: Value) -> Option<[Value; N]> {
        self.bare::<T, N>(self.source(value)?)
    }

    /// As [`Self::of`], where the value has a single user.
    pub fn sole_of<T: Operator, const N: usize>(self, value: Value) -> Option<[Value; N]> {
        self.bare::<T, N>(self.sole(value)?)
    }

    /// An unquantized float32 constant.
    pub fn floats(self, value: Value) -> Option<&'g Constant> {
        self.0
            .constant(value)
            .filter(|constant| constant.dtype() == DType::F32)
    }

    /// Whether two values are proved to have the same shape.
    pub fn same_shape(self, a: Value, b: Value) -> bool {
        self.shape(a) == self.shape(b)
    }

    /// Whether each element of an operator's result depends only on the matching operands'.
    pub fn is_elementwise(self, node: Node) -> bool {
        let op = self.op(node);
        matches!(op, Op::Unary(_) | Op::Binary(_)) || op.is::<Cast>()
    }

    /// Whether an operator's data and results all have one scale, or none.
    pub fn keeps_scale(self, node: Node) -> bool {
        let data = self.operands_in_role(node, Role::Data);
        let values = data.chain(self.results(node).iter().copied());
        let scales: Vec<_> = values.map(|value| &self.0.ty(value).quantization).collect();
        let is_per_tensor =
            |scales: &Quantization| matches!(scales, Quantization::PerTensor { .. });
        scales.windows(2).all(|pair| pair[0] == pair[1])
            && (scales.iter()).all(|scales| scales.as_deref().is_none_or(is_per_tensor))
    }

    /// The axes, among `rank`, that a constant lists.
    pub fn axes(self, value: Value, rank: usize) -> Option<Vec<usize>> {
        let axes = self.ints(value)?.into_iter();
        axes.map(|axis| resolve_axis(axis, rank).ok()).collect()
    }

    /// An operator as a reduction along constant axes.
    pub fn reduce(self, node: Node) -> Option<Reduce> {
        let (Op::Reduction(op), &[input, axes]) = (self.op(node), self.operands(node)) else {
            return None;
        };
        let keep_dims = op.keep_dims()?;
        let mut axes = self.axes(axes, self.rank(input))?;
        axes.sort_unstable();
        axes.dedup();
        Some(Reduce {
            op: op.clone(),
            input,
            axes,
            keep_dims,
        })
    }

    /// The sizes before and after each axis that a tensor of paddings holds.
    pub fn margins(self, paddings: Value) -> Option<Vec<(Dim, Dim)>> {
        let sizes = self.dims_in(paddings)?;
        let pairs = sizes.chunks_exact(2);
        Some(
            pairs
                .map(|pair| (pair[0].clone(), pair[1].clone()))
                .collect(),
        )
    }

    /// Whether an operator makes the border of a convolution or a pool, which takes it along for free.
    pub fn pads_for_window(self, node: Node) -> bool {
        let mut users = self
            .uses(self.output(node))
            .iter()
            .map(|at| self.op(at.node));
        self.op(node).is::<Pad>() && users.any(|op| matches!(op, Op::Convolution(_) | Op::Image(_)))
    }

    /// Whether a change in a value's last bit is harmless: no nearby user rounds or compares it.
    /// `floor(x / 49)` and `floor(x * (1 / 49))` differ at 49.
    pub fn tolerates_rounding(self, value: Value) -> bool {
        const REACH: usize = 24;
        let mut values = vec![value];
        for index in 0..REACH {
            let Some(&value) = values.get(index) else {
                break;
            };
            for at in self.uses(value).iter().take(REACH) {
                match self.op(at.node) {
                    Op::Unary(
                        Unary::Floor(_) | Unary::Ceil(_) | Unary::Round(_) | Unary::Sign(_),
                    )
                    | Op::Binary(Binary::FloorDiv(_) | Binary::FloorMod(_)) => return false,
                    Op::Unary(_)
                    | Op::Binary(_)
                    | Op::Conversion(_)
                    | Op::Layout(_)
                    | Op::Slicing(_) => {
                        if !self.dtype(self.output(at.node)).is_float() {
                            return false;
                        }
                        values.extend(self.results(at.node));
                    }
                    _ => {}
                }
            }
        }
        true
    }
}

impl Reduce {
    /// The same kind of reduction, on other operands.
    pub fn build(
        &self,
        b: &Builder,
        input: Value,
        axes: &[usize],
        keep_dims: bool,
    ) -> Result<Value> {
        let mut op = self.op.clone();
        op.keep_dims_mut()
            .into_iter()
            .for_each(|slot| *slot = keep_dims);
        b.op(Op::Reduction(op), [input, b.axes(axes)])
    }
}

/// The first match of a pattern on a commutative operator's operands, in either order.
pub(crate) fn either<T>(
    [a, b]: [Value; 2],
    pattern: impl Fn(Value, Value) -> Option<T>,
) -> Option<T> {
    pattern(a, b).or_else(|| pattern(b, a))
}
