//! Spells out what a small region computes, so that the common ones can be told by their text.

use litesmith_lower::source::{Attribute, FromAttribute, Function, Node, Operand};

use super::prelude::*;

/// No formula that is worth recognizing has more operators.
const MOST_OPERATORS: usize = 200;

/// The node whose one result an operand is.
pub(super) fn producer(function: &Function, operand: Operand) -> Option<&Node> {
    let node = &function.nodes[operand.node()?];
    (operand == Operand::first(operand.node()?) && matches!(&*node.domain, "stablehlo" | "arith"))
        .then_some(node)
}

/// A comparison's direction, or else the operator's name.
pub(super) fn verb(node: &Node) -> String {
    let direction = node
        .attribute("comparison_direction")
        .and_then(String::from_attribute);
    direction.unwrap_or_else(|| node.operator.clone())
}

pub(super) fn is_total(node: &Node) -> bool {
    node.attribute("compare_type")
        .and_then(String::from_attribute)
        .is_some_and(|kind| kind == "TOTALORDER")
}

/// An operand as text such as `add(0,1)`, in which `label` gives each parameter's number.
pub(super) fn formula(
    function: &Function,
    operand: Operand,
    label: &dyn Fn(usize) -> Option<usize>,
) -> Option<String> {
    spelled(function, operand, label, &mut { MOST_OPERATORS })
}

fn spelled(
    function: &Function,
    operand: Operand,
    label: &dyn Fn(usize) -> Option<usize>,
    budget: &mut usize,
) -> Option<String> {
    if let Operand::Parameter(index) = operand {
        return Some(label(index)?.to_string());
    }
    *budget = budget.checked_sub(1)?;
    let node = producer(function, operand)?;
    let inputs: Vec<_> = node
        .inputs
        .iter()
        .map(|&input| spelled(function, input, label, budget))
        .collect::<Option<_>>()?;
    let setting = |(name, value): &(String, Attribute)| match (&**name, value) {
        (_, Attribute::Tensor(constant)) => format!("{:?}", constant.fingerprint()),
        ("compare_type", _) if is_total(node) => "total".to_owned(),
        ("compare_type" | "comparison_direction", _) => String::new(),
        (crate::RESULTS, _) if !node.operator.contains("convert") => String::new(),
        _ => format!("{value:?}"),
    };
    let settings: String = node.attributes.iter().map(setting).collect();
    Some(format!("{}{settings}({})", verb(node), inputs.join(",")))
}

/// The formula of each of a region's results, which is empty where it is too long.
pub(super) fn formulas(cx: &Context, region: FunctionId) -> Vec<String> {
    let function = cx.function(region);
    function
        .results
        .iter()
        .map(|&result| formula(function, result, &Some).unwrap_or_default())
        .collect()
}

/// An associative operation that LiteRT reduces with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Monoid {
    Sum,
    Product,
    Maximum,
    Minimum,
    Any,
    All,
}

impl Monoid {
    /// What a region does with two real numbers or truth values of `dtype`, if it is one of these.
    pub(super) fn of(cx: &Context, region: FunctionId, dtype: DType) -> Option<Self> {
        let [only] = &formulas(cx, region)[..] else {
            return None;
        };
        Some(
            match (
                only.strip_suffix("(0,1)").or(only.strip_suffix("(1,0)"))?,
                dtype,
            ) {
                (_, DType::C64 | DType::C128) => return None,
                ("or" | "add" | "maximum", DType::Bool) => Self::Any,
                ("and" | "multiply" | "minimum", DType::Bool) => Self::All,
                ("add", _) => Self::Sum,
                ("multiply", _) => Self::Product,
                ("maximum", _) => Self::Maximum,
                ("minimum", _) => Self::Minimum,
                _ => return None,
            },
        )
    }

    /// The operand that changes nothing.
    pub(super) fn neutral(self, dtype: DType) -> f64 {
        let span = 2_f64.powi(dtype.bits() as i32);
        let lowest = if dtype.is_signed() { -span / 2.0 } else { 0.0 };
        match self {
            Self::Sum | Self::Any => 0.0,
            Self::Product | Self::All => 1.0,
            Self::Maximum if dtype.is_float() => f64::NEG_INFINITY,
            Self::Minimum if dtype.is_float() => f64::INFINITY,
            Self::Maximum => lowest,
            Self::Minimum => lowest + span - 1.0,
        }
    }

    pub(super) fn is_neutral(self, b: &Builder, value: Value) -> bool {
        b.graph().uniform(value) == Some(self.neutral(b.dtype(value)))
    }

    pub(super) fn combine(self, b: &Builder, x: Value, y: Value) -> Result<Value> {
        match self {
            _ if self.is_neutral(b, y) && b.rank(y) == 0 => Ok(x),
            Self::Sum => b.add(x, y),
            Self::Product => b.mul(x, y),
            Self::Maximum => b.maximum(x, y),
            Self::Minimum => b.minimum(x, y),
            Self::Any => b.or(x, y),
            Self::All => b.and(x, y),
        }
    }

    pub(super) fn reduce(self, b: &Builder, x: Value, axes: &[usize]) -> Result<Value> {
        match self {
            _ if axes.is_empty() => Ok(x),
            Self::Sum => b.sum(x, axes, false),
            Self::Product => b.reduce_prod(x, axes, false),
            Self::Maximum => b.reduce_max(x, axes, false),
            Self::Minimum => b.reduce_min(x, axes, false),
            Self::Any => b.reduce_any(x, axes, false),
            Self::All => b.reduce_all(x, axes, false),
        }
    }
}
