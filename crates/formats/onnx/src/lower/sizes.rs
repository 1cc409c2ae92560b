//! Follows sizes through the floats in which exporters compute them, as in `ceil(height / 2)`.

use litesmith_ir::ops::{Binary, Conversion, Layout, Unary};
use litesmith_ir::{Graph, Op};

use super::prelude::*;

/// How many operators are looked at for one list of sizes.
const REACH: usize = 256;

/// Float32 computes exactly with sizes and a few binary digits more, as far as images go.
const FINEST: i64 = 256;

/// `whole / parts`, where `parts` is positive.
#[derive(Clone)]
struct Fraction {
    whole: Dim,
    parts: i64,
}

impl Fraction {
    fn new(whole: Dim, parts: i64) -> Option<Self> {
        let is_modest = |factor: i64| factor.unsigned_abs() <= FINEST.unsigned_abs();
        let fits = whole.terms().len() <= 4
            && whole.terms().iter().all(|(_, factor)| is_modest(*factor))
            && whole.offset().unsigned_abs() < 1 << 20;
        (fits && parts > 0 && is_modest(parts)).then_some(Self { whole, parts })
    }

    fn of(number: f64) -> Option<Self> {
        let parts = (0..=FINEST.ilog2())
            .map(|digits| 1 << digits)
            .find(|&parts| (number * parts as f64).fract() == 0.0)?;
        Self::new(Dim::new((number * parts as f64) as i64), parts)
    }

    /// A third is not: it is only ever rounded to a whole number.
    fn is_exact(&self) -> bool {
        self.parts.count_ones() == 1
    }

    /// Rounded towards zero.
    fn truncated(&self) -> Dim {
        let zero = Dim::new(0);
        self.whole.maximum(&zero).floor_div(self.parts)
            - (-&self.whole).maximum(&zero).floor_div(self.parts)
    }

    fn combine(op: &Binary, a: Self, b: Self) -> Option<Self> {
        if !a.is_exact() || !b.is_exact() {
            return None;
        }
        let parts = a.parts.max(b.parts);
        let [left, right] = [&a, &b].map(|each| &each.whole * (parts / each.parts));
        match op {
            Binary::Add(_) => Self::new(left + right, parts),
            Binary::Sub(_) => Self::new(left - right, parts),
            Binary::Maximum(_) => Self::new(left.maximum(&right), parts),
            Binary::Minimum(_) => Self::new(left.minimum(&right), parts),
            Binary::Mul(_) if a.whole.fixed().or(b.whole.fixed()).is_some() => {
                Self::new(a.whole * b.whole, a.parts * b.parts)
            }
            Binary::Div(_) => Self::new(a.whole * b.parts, a.parts * b.whole.fixed()?),
            _ => None,
        }
    }
}

/// The elements of a short list, if they follow from sizes and nothing was rounded on the way.
fn fractions(graph: &Graph, value: Value, budget: &mut usize) -> Option<Vec<Fraction>> {
    *budget = budget.checked_sub(1)?;
    let count = graph
        .shape(value)
        .count()
        .size()
        .filter(|&count| count <= 2 * limits::RANK && graph.rank(value) <= 1)?;
    if graph.dtype(value).is_integer() {
        return graph
            .dims_in(value)?
            .into_iter()
            .map(|size| Fraction::new(size, 1))
            .collect();
    }
    if let Some(constant) = graph.constant(value) {
        return constant
            .tensor()
            .to_f64s()
            .ok()?
            .into_iter()
            .map(Fraction::of)
            .collect();
    }
    let node = graph
        .producer(value)
        .filter(|_| matches!(graph.dtype(value), DType::F32 | DType::F64))?;
    let operands = graph.operands(node);
    let mut operand = |position: usize| fractions(graph, operands[position], budget);
    let rounded = |all: Vec<Fraction>, round: fn(&Dim, i64) -> Dim| {
        all.iter()
            .map(|each| Fraction::new(round(&each.whole, each.parts), 1))
            .collect()
    };
    match graph.op(node) {
        Op::Conversion(Conversion::Cast(_)) | Op::Layout(Layout::Reshape(_)) => operand(0),
        Op::Layout(Layout::Concatenation(_)) => {
            Some(Option::<Vec<_>>::from_iter((0..operands.len()).map(operand))?.concat())
        }
        Op::Unary(Unary::Floor(_)) => rounded(operand(0)?, |whole, parts| whole.floor_div(parts)),
        Op::Unary(Unary::Ceil(_)) => rounded(operand(0)?, Dim::ceil_div),
        Op::Binary(op) => {
            let pairs = operand(0)?
                .into_iter()
                .cycle()
                .zip(operand(1)?.into_iter().cycle());
            pairs
                .take(count)
                .map(|(a, b)| Fraction::combine(op, a, b))
                .collect()
        }
        _ => None,
    }
}

/// Floats as integers of a type, if those are sizes that inference can follow.
pub(super) fn truncated(cx: &Context, x: Value, to: DType) -> Result<Option<Value>> {
    let applies = cx.dtype(x).is_float()
        && matches!(to, DType::I32 | DType::I64)
        && cx.graph().constant(x).is_none();
    let Some(all) = applies
        .then(|| fractions(&cx.graph(), x, &mut { REACH }))
        .flatten()
    else {
        return Ok(None);
    };
    let sizes = Vec::from_iter(all.iter().map(|each| {
        if each.parts == 1 {
            each.whole.clone()
        } else {
            each.truncated()
        }
    }));
    let sizes = match (cx.rank(x), &sizes[..]) {
        (0, [only]) => cx.dim_value(only, &[])?,
        _ => cx.dims_value(&sizes, &[])?,
    };
    cx.cast(sizes, to).map(Some)
}
