//! Removes operators on tensors that are empty, or may well be, which many kernels mishandle.

use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Node, Result, Type, Value};
use litesmith_tensor::Tensor;

use super::site::{Site, spread};
use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "replace-empty",
        rewrite: replace_empty,
        #[cfg(test)]
        matches: &[
            |e| e.matmul(e.input(&[-1, 0, 3]), e.input(&[3, 2])),
            |e| e.matmul(e.input(&[-1, 0]), e.input(&[0, 2])),
            |e| e.dense(e.input(&[2, 0]), 3),
            |e| e.reduce_max(e.input(&[2, 0]), &[1], false),
            |e| e.reduce_min(e.typed(litesmith_tensor::DType::I16, &[0, -1]), &[0], true),
            |e| e.concatenate(&[e.input(&[2, 0]), e.input(&[2, 3])], 1),
        ],
        #[cfg(test)]
        leaves: &[|e| e.reduce_max(e.input(&[2, -1]), &[1], false)],
    },
    Rule {
        name: "unpack-by-slicing",
        rewrite: unpack_by_slicing,
        #[cfg(test)]
        matches: &[|e| {
            let places = e.op(Where, [e.greater(e.input(&[3, 4]), 0.0)?])?;
            Ok(e.multi(Unpack { count: 2, axis: 1 }, [places])?[1])
        }],
        #[cfg(test)]
        leaves: &[|e| Ok(e.multi(Unpack { count: 2, axis: 1 }, [e.input(&[-1, 2])])?[1])],
    },
];

fn is_empty(ty: &Type) -> bool {
    ty.ranked && ty.shape.iter().any(|dim| *dim == 0)
}

/// Every element of a result, where an operator combines none. Integers saturate.
fn neutral(op: &Op) -> Option<f64> {
    Some(match op {
        Op::Reduction(Reduction::ReduceMax(_)) => f64::NEG_INFINITY,
        Op::Reduction(Reduction::ReduceMin(_)) => f64::INFINITY,
        Op::Reduction(Reduction::Mean(_)) => f64::NAN,
        Op::Reduction(Reduction::ReduceProd(_) | Reduction::ReduceAll(_)) => 1.0,
        Op::Reduction(Reduction::Sum(_) | Reduction::ReduceAny(_))
        | Op::Bordering(Bordering::Pad(_))
        | Op::Matrix(Matrix::BatchMatMul(_) | Matrix::FullyConnected(_)) => 0.0,
        _ => return None,
    })
}

fn filled(b: &Builder, ty: &Type, element: Tensor, near: &[Value]) -> Result<Value> {
    spread(b, b.constant(element), &ty.shape, near)
}

fn replace_empty(g: Matcher, node: Node) -> Option<Patch> {
    let values = || g.operands(node).iter().chain(g.results(node));
    require!(values().any(|&value| is_empty(g.ty(value))));
    let op = g.op(node);
    require!(g.is_plain(node) && op.spec().is_inferred() && g.effect(node) == Effect::None);
    // These make the empty tensors that stand in for the others.
    require!(!op.is::<BroadcastTo>() && !op.is::<Fill>());
    let sized_elsewhere = |&result: &Value| {
        let mut symbols = g.shape(result).iter().filter_map(|dim| dim.symbol());
        symbols.all(|symbol| {
            g.carrier(symbol)
                .is_some_and(|(carrier, _)| g.producer(carrier) != Some(node))
        })
    };
    require!(!g.results(node).is_empty() && g.results(node).iter().all(sized_elsewhere));
    let mut site = Site::of(g, node);
    if site.results.iter().all(is_empty) {
        return Patch::multi(move |b| {
            let empty = |ty: &Type| filled(b, ty, Tensor::zeros(ty.dtype, [])?, &site.operands);
            site.results.iter().map(empty).collect()
        });
    }
    if op.is::<Concatenation>() && g.is_bare(node) {
        site.operands.retain(|&value| !is_empty(g.ty(value)));
        require!(!site.operands.is_empty());
        return Patch::new(move |b| match site.operands[..] {
            [only] => Ok(only),
            _ => site.once(b, &site.operands),
        });
    }
    require!(is_empty(g.ty(site.operands[0])));
    let number = neutral(op)?;
    Patch::new(move |b| {
        let ty = &site.results[0];
        let result = filled(
            b,
            ty,
            Tensor::from_f64s(ty.dtype, [], &[number])?,
            &site.operands,
        )?;
        let Some(bias) = site.operands.get(2).and_then(|bias| bias.present()) else {
            return Ok(result);
        };
        let add = Add {
            activation: site.op.activation().unwrap_or_default(),
            ..Default::default()
        };
        b.op(add, [result, bias])
    })
}

/// UNPACK fails on an empty tensor, as when a search has found nothing.
fn unpack_by_slicing(g: Matcher, node: Node) -> Option<Patch> {
    let (op, x) = (g.get::<Unpack>(node)?, g.operands(node)[0]);
    require!(g.is_plain(node) && g.is_sized_by_data(x));
    let (count, axis) = (
        op.count as usize,
        litesmith_ir::resolve_axis(op.axis, g.rank(x)).ok()?,
    );
    Patch::multi(move |b| (0..count).map(|position| b.at(x, axis, position)).collect())
}
