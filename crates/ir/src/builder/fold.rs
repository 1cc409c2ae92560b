//! Computes an operator as it is added, where its results are constant and not too large.

use litesmith_tensor::{Constant, DType, Tensor, limits};

use crate::ops::{Effect, Generation, Layout, Quantizing};
use crate::{Builder, Graph, Op, Type, Value, resolve_axis};

/// How many bytes a folded operator that only repeats its operand may add. Repeating is cheap at
/// run time, and rules can often remove it.
const REPEATED_GROWTH: usize = 4096;

impl Builder<'_> {
    /// Constants for the results that `op` would have, if they can be known now.
    pub fn fold(&self, op: &Op, operands: &[Value], types: &[Type]) -> Option<Vec<Value>> {
        let spec = op.spec();
        let foldable = spec.effect == Effect::None
            && spec.quantize != Quantizing::Boundary
            && spec.is_inferred()
            && !matches!(op, Op::Opaque(_) | Op::State(_))
            && !types.iter().any(Type::is_quantized);
        if !foldable {
            return None;
        }
        let deferred = || Some(vec![deferred(&self.graph(), op, operands, types.first()?)?]);
        let constants = deferred()
            .or_else(|| self.computed(op, operands, types))
            .or_else(|| self.implied(op, operands, types))?;
        Some(constants.into_iter().map(|c| self.constant(c)).collect())
    }

    /// The results of an operator whose operands are all constant.
    fn computed(&self, op: &Op, operands: &[Value], types: &[Type]) -> Option<Vec<Constant>> {
        let graph = self.graph();
        let constants = operands.iter().map(|&value| match value.present() {
            Some(value) => plain_constant(&graph, value).map(Some),
            None => Some(None),
        });
        let constants: Vec<Option<&Constant>> = constants.collect::<Option<_>>()?;
        let elementwise = matches!(op, Op::Unary(_) | Op::Binary(_) | Op::Conversion(_));
        if elementwise && let Some(splat) = self.splat(op, &constants, types.first()?) {
            return Some(vec![splat]);
        }

        let repeats = matches!(op, Op::Layout(Layout::Tile(_) | Layout::BroadcastTo(_)));
        let growth = if repeats {
            REPEATED_GROWTH
        } else {
            limits::FOLDED_GROWTH
        };
        let stored = constants.iter().flatten().filter(|c| c.uniform().is_none());
        let budget = stored.map(|constant| constant.byte_len()).sum::<usize>() + growth;
        let bytes = |ty: &Type| ty.dtype.bytes_for(ty.shape.count().size().unwrap_or(0));
        let largest = constants.iter().flatten().map(|c| c.byte_len()).max();
        if types.iter().map(bytes).sum::<usize>() > budget || largest > Some(budget.max(1 << 26)) {
            return None;
        }
        let tensors: Vec<_> = constants.iter().map(|c| c.map(Constant::tensor)).collect();
        let results = (self.folder)(op, &tensors, types)?;
        constants.into_iter().flatten().for_each(Constant::release);
        Some(results.into_iter().map(Constant::from).collect())
    }

    /// The result of an elementwise operator whose operands each repeat one element.
    fn splat(&self, op: &Op, constants: &[Option<&Constant>], ty: &Type) -> Option<Constant> {
        let shape = ty.shape.fixed().filter(|shape| !shape.is_empty())?;
        let elements = constants
            .iter()
            .map(|constant| (*constant)?.uniform().map(Some));
        let elements: Vec<_> = elements.collect::<Option<_>>()?;
        let element = (self.folder)(op, &elements, &[Type::fixed(ty.dtype, &[])])?.pop()?;
        Constant::splat(&element, shape).ok()
    }

    /// Results that follow from the operands' types.
    fn implied(&self, op: &Op, operands: &[Value], types: &[Type]) -> Option<Vec<Constant>> {
        let contents = self.contents(op, operands, types)?;
        let constants = contents.into_iter().zip(types).map(|(elements, ty)| {
            let ints: Vec<i64> = elements
                .into_iter()
                .map(|e| e?.fixed())
                .collect::<Option<_>>()?;
            Some(
                Tensor::from_i64s(ty.dtype, ty.shape.fixed()?, &ints)
                    .ok()?
                    .into(),
            )
        });
        constants.collect()
    }
}

fn plain_constant(graph: &Graph, value: Value) -> Option<&Constant> {
    graph
        .constant(value)
        .filter(|_| !graph.ty(value).is_quantized())
}

/// A result that costs neither time nor memory until it is read.
fn deferred(graph: &Graph, op: &Op, operands: &[Value], ty: &Type) -> Option<Constant> {
    let operand = |position: usize| plain_constant(graph, *operands.get(position)?);
    let splat = |element: Tensor| Constant::splat(&element, ty.shape.fixed()?).ok();
    match op {
        Op::Layout(Layout::Reshape(_) | Layout::ExpandDims(_) | Layout::Squeeze(_)) => {
            operand(0)?.reshaped(ty.shape.fixed()?).ok()
        }
        Op::Layout(Layout::Transpose(_)) => {
            let (input, order) = (operand(0)?, graph.ints(operands[1])?);
            let order = order
                .into_iter()
                .map(|axis| resolve_axis(axis, ty.rank()).ok());
            input.permuted(&order.collect::<Option<Vec<_>>>()?).ok()
        }
        Op::Layout(Layout::Tile(_) | Layout::BroadcastTo(_)) => splat(operand(0)?.uniform()?),
        Op::Generation(Generation::Fill(_)) => splat(operand(1)?.tensor()),
        Op::Generation(Generation::ZerosLike(_)) if ty.dtype != DType::Variant => {
            splat(Tensor::zeros(ty.dtype, []).ok()?)
        }
        _ => None,
    }
}
