//! Finds again what JAX spells out at length.

use litesmith_ir::Op;
use rustc_hash::FxHashMap;

use super::prelude::*;

/// The expansion of `erfc` has about 60 operators.
const MOST_OPERATORS: usize = 100;

/// `erfc(x)`, if `chosen` picks by `|x| < 1` between two long formulas in `x` alone, which together
/// give that function to within rounding wherever it is not 0 or 2, and far beyond.
pub(super) fn erfc(b: &Builder, chosen: Value) -> Option<Value> {
    let test = made_by::<ops::Less>(b, made_by::<ops::SelectV2>(b, chosen)?[0])?;
    let x = made_by::<ops::Abs>(b, test[0])?[0];
    if b.dtype(x) != DType::F32
        || b.dtype(chosen) != DType::F32
        || b.graph().uniform(test[1]) != Some(1.0)
    {
        return None;
    }
    let near = (-640..=640).map(|step| f64::from(step) / 64.0);
    let far = (4..60).flat_map(|power| [2_f64.powi(power), -2_f64.powi(power)]);
    let probes = b
        .vector(DType::F32, &Vec::from_iter(near.chain(far)))
        .ok()?;
    let (mut known, mut budget) = (FxHashMap::from_iter([(x, probes)]), MOST_OPERATORS);
    let numbers = |value| b.graph().constant(value)?.tensor().to_f64s().ok();
    let found = numbers(evaluated(b, chosen, &mut known, &mut budget)?)?;
    let expected = numbers(b.op(ops::Erfc, [probes]).ok()?)?;
    let agree = found
        .iter()
        .zip(&expected)
        .all(|(found, expected)| (found - expected).abs() <= 2e-5 * expected + 1e-37);
    (agree && found.len() == expected.len()).then(|| b.op(ops::Erfc, [x]).ok())?
}

/// An elementwise formula, with constants in place of the values in `known`.
fn evaluated(
    b: &Builder,
    value: Value,
    known: &mut FxHashMap<Value, Value>,
    budget: &mut usize,
) -> Option<Value> {
    if b.rank(value) == 0 && b.graph().constant(value).is_some() {
        return Some(value);
    }
    if let Some(&constant) = known.get(&value) {
        return Some(constant);
    }
    *budget = budget.checked_sub(1)?;
    let node = b.graph().producer(value)?;
    let (op, operands) = (
        b.graph().op(node).clone(),
        b.graph().operands(node).to_vec(),
    );
    if !matches!(op, Op::Unary(_) | Op::Binary(_)) && !op.is::<ops::SelectV2>() {
        return None;
    }
    let operands: Vec<_> = operands
        .into_iter()
        .map(|operand| evaluated(b, operand, known, budget))
        .collect::<Option<_>>()?;
    let constant = b.op(op, operands).ok()?;
    known.insert(value, constant);
    Some(constant)
}

/// A floor division, if `chosen` takes one from a quotient of integers where their signs differ and
/// something remains. JAX computes dynamic sizes so, and as one operator they stay sizes.
pub(super) fn floor_division(b: &Builder, chosen: Value) -> Option<Value> {
    let [condition, lowered, quotient] = made_by::<ops::SelectV2>(b, chosen)?.try_into().ok()?;
    let (both, parts) = (
        made_by::<ops::LogicalAnd>(b, condition)?,
        made_by::<ops::Div>(b, quotient)?,
    );
    let (signs, rest) = (
        made_by::<ops::NotEqual>(b, both[0])?,
        made_by::<ops::NotEqual>(b, both[1])?,
    );
    let (step, difference) = (
        made_by::<ops::Sub>(b, lowered)?,
        made_by::<ops::Sub>(b, rest[0])?,
    );
    let product = made_by::<ops::Mul>(b, difference[1])?;
    let number = |value| b.graph().uniform(value);
    let is_sign = |(&sign, &of): (&Value, &Value)| match number(of) {
        Some(known) => known != 0.0 && number(sign) == Some(known.signum()),
        None => made_by::<ops::Sign>(b, sign) == Some(vec![of]),
    };
    let is_rest =
        [difference[0], product[1]] == parts[..] && made_by::<ops::Div>(b, product[0])? == parts;
    let fits =
        is_rest && step[0] == quotient && [step[1], rest[1]].map(number) == [Some(1.0), Some(0.0)];
    (fits && b.dtype(chosen).is_signed() && signs.iter().zip(&parts).all(is_sign))
        .then(|| b.floor_div(parts[0], parts[1]).ok())?
}
