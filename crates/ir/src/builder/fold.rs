//! Computes an operator as it is added, where its results are constant and not too large.

use litesmith_tensor::{Constant, DType, Tensor, footprint, limits};

use crate::ops::{Effect, Generation, Layout, Quantizing};
use crate::{Builder, Graph, Op, Type, Value, resolve_axis};

/// How many bytes a folded operator that only repeats its operand may add. Repeating is cheap at
/// run time, and rules can often remove it.
const REPEATED_GROWTH: usize = 4096;

/// The most bytes of an operand of one number that are spelled out for a kernel to read.
const SPELLED_OUT: usize = 64 << 20;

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

        let budget = budget(op, &constants);
        if !is_affordable(op, &constants, types, budget) {
            return None;
        }
        let tensors: Vec<_> = constants.iter().map(|c| c.map(Constant::tensor)).collect();
        let results = (self.folder)(op, &tensors, types)?;
        constants.into_iter().flatten().for_each(Constant::release);
        // Only now are the sizes known that data decides.
        let results: Vec<_> = results.into_iter().map(Constant::from).collect();
        (results.iter().map(Constant::footprint).sum::<usize>() <= budget).then_some(results)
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

/// The most bytes that the results of folding may take: those of the stored operands, and a few more.
fn budget(op: &Op, constants: &[Option<&Constant>]) -> usize {
    let constants = constants.iter().flatten();
    // Kernels that repeat strings are few.
    let repeats = matches!(op, Op::Layout(Layout::Tile(_) | Layout::BroadcastTo(_)))
        && constants.clone().all(|c| c.dtype() != DType::String);
    let growth = match repeats {
        true => REPEATED_GROWTH,
        false => limits::FOLDED_GROWTH,
    };
    let stored = constants.filter(|c| c.uniform().is_none());
    stored.map(|c| c.footprint()).sum::<usize>() + growth
}

/// Whether the results, the operands and the work are all in proportion to the budget, as far as
/// types tell.
fn is_affordable(op: &Op, constants: &[Option<&Constant>], types: &[Type], budget: usize) -> bool {
    let shapes: Option<Vec<_>> = types.iter().map(|ty| ty.shape.fixed()).collect();
    let sizes = constants.iter().flatten().map(|c| c.footprint());
    let largest = sizes.max().unwrap_or(0);
    let Some(shapes) = shapes else {
        return largest <= budget;
    };
    let bytes = |(ty, shape): (&Type, &Vec<usize>)| footprint(ty.dtype, shape.iter().product());
    let operands = Vec::from_iter(constants.iter().map(|c| c.map_or(&[][..], Constant::shape)));
    let terms = op.terms(&operands, shapes.first().map_or(&[], Vec::as_slice));
    types.iter().zip(&shapes).map(bytes).sum::<usize>() <= budget
        && largest <= budget.max(SPELLED_OUT)
        && terms / limits::FOLDED_WORK <= budget as u64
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
