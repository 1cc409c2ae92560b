//! An operator that LiteRT cannot run, taken out of its graph so that it can be built another way.

use litesmith_ir::ops::{Layout, Misfit, Role};
use litesmith_ir::{Builder, Dim, Node, Op, Result, Type, Value};
use litesmith_tensor::DType;

use crate::matcher::Matcher;

pub(super) struct Site {
    pub op: Op,
    pub operands: Vec<Value>,
    pub results: Vec<Type>,
}

impl Site {
    pub fn of(g: Matcher, node: Node) -> Self {
        Self {
            op: g.op(node).clone(),
            operands: g.operands(node).to_vec(),
            results: g.results(node).iter().map(|&v| g.ty(v).clone()).collect(),
        }
    }

    /// An operator with too many axes, and the most that its kernel takes.
    pub fn over_rank(g: Matcher, node: Node) -> Option<(Self, usize)> {
        match g.misfit(node)? {
            Misfit::Rank(most) => Some((Self::of(g, node), most)),
            _ => None,
        }
    }

    /// An operator on unquantized elements that its kernel lacks, and their type.
    pub fn mistyped(g: Matcher, node: Node) -> Option<(Self, DType)> {
        match g.misfit(node)? {
            Misfit::Type(ty) if !ty.is_quantized() => Some((Self::of(g, node), ty.dtype)),
            _ => None,
        }
    }

    /// An operator in a form that its kernel refuses.
    pub fn misshapen(g: Matcher, node: Node) -> Option<Self> {
        matches!(g.misfit(node)?, Misfit::Form(_)).then(|| Self::of(g, node))
    }

    pub fn takes(&self, dtype: DType) -> bool {
        self.op
            .spec()
            .kernel
            .is_some_and(|kernel| kernel.takes(dtype))
    }

    /// The positions of the operands that hold the numbers to compute with or to copy.
    pub fn data(&self) -> Vec<usize> {
        let holds_data = |&position: &usize| {
            let role = self.op.spec().operand(position).map(|operand| operand.role);
            let present = self.operands[position].present().is_some();
            present && matches!(role, Some(Role::Data | Role::Weights | Role::Bias))
        };
        (0..self.operands.len()).filter(holds_data).collect()
    }

    /// The operands, with each that holds data changed.
    pub fn map_data(&self, mut change: impl FnMut(Value) -> Result<Value>) -> Result<Vec<Value>> {
        let mut operands = self.operands.clone();
        for position in self.data() {
            operands[position] = change(operands[position])?;
        }
        Ok(operands)
    }

    /// Adds an operator whose results are quantized as this one's are.
    pub fn build(&self, b: &Builder, op: impl Into<Op>, operands: &[Value]) -> Result<Vec<Value>> {
        let op = op.into();
        let Some(types) = b.infer(&op, operands)? else {
            return b.declare(op, operands, &[], self.results.clone());
        };
        if !self.results.iter().chain(&types).any(Type::is_quantized) {
            return b.multi(op, operands);
        }
        let stored = |(new, old): (Type, &Type)| old.with_shape(new.shape);
        let types = types.into_iter().zip(&self.results).map(stored).collect();
        b.declare(op, operands, &[], types)
    }

    /// The same operator on other operands.
    pub fn again(&self, b: &Builder, operands: &[Value]) -> Result<Vec<Value>> {
        self.build(b, self.op.clone(), operands)
    }

    /// As [`Self::again`], for an operator with one result.
    pub fn once(&self, b: &Builder, operands: &[Value]) -> Result<Value> {
        Ok(self.again(b, operands)?[0])
    }

    /// The elements of `value` in the shape of the first result.
    pub fn restore(&self, b: &Builder, value: Value) -> Result<Value> {
        view(b, value, &self.results[0].shape)
    }
}

/// A reshape that looks through the one before it, so that neighbours whose axes are merged alike
/// need none between them.
pub(super) fn view(b: &Builder, value: Value, dims: &[Dim]) -> Result<Value> {
    let graph = b.graph();
    let reshapes = |&node: &Node| {
        use Layout::*;
        matches!(
            graph.op(node),
            Op::Layout(Reshape(_) | Squeeze(_) | ExpandDims(_))
        )
    };
    let earlier = graph
        .producer(value)
        .filter(reshapes)
        .filter(|_| **graph.shape(value) != *dims);
    let source = earlier.map_or(value, |node| graph.operands(node)[0]);
    drop(graph);
    b.reshape(source, dims)
}

/// Broadcasts explicitly. The result has exactly `dims`, which inference cannot always tell.
pub(super) fn spread(b: &Builder, value: Value, dims: &[Dim], near: &[Value]) -> Result<Value> {
    let result = b.broadcast_to(value, dims, near)?;
    b.graph_mut().set_shape(result, dims.into());
    Ok(result)
}
