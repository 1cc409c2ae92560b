//! One way in which a target takes an operator, and why an operator does not fit it.

use std::fmt;

use litesmith_ir::ops::Role;
use litesmith_ir::{Graph, Node, Value};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Element;

/// Operators, and the limits within which the target takes them. An operator may be in several
/// entries, and is taken if it fits any. A limit that is left out does not apply.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Form {
    /// LiteRT's names for builtins, such as CONV_2D, or the names of custom operators.
    pub names: Vec<String>,
    /// A remark for readers of the file.
    pub note: Option<String>,
    /// The types of the operands that hold data.
    pub types: Option<Vec<Element>>,
    /// The types of a filter or a matrix of weights. By default, those of the data.
    pub weights: Option<Vec<Element>>,
    /// The types of the results.
    pub results: Option<Vec<Element>>,
    /// The types of the operands that are sizes, axes or positions.
    pub indices: Option<Vec<Element>>,
    /// The most axes that an operand or a result may have.
    pub max_rank: Option<usize>,
    /// The highest version of the operator.
    pub max_version: Option<i32>,
    /// The positions, from 0, of the operands that must be constants if they are present.
    #[serde(default)]
    pub constant_operands: Vec<usize>,
}

/// Why a target does not take an operator.
#[derive(Debug, Clone, PartialEq)]
pub enum Refusal {
    /// It has no such operator.
    Operator,
    /// The data is of this type.
    Type(Element),
    /// The weights are of this type.
    Weights(Element),
    /// A result is of this type.
    Result(Element),
    /// A size, an axis or a position is of this type.
    Index(Element),
    /// A tensor has more axes than this.
    Rank(usize),
    /// The operand of this name is computed.
    Computed(&'static str),
    /// The operator needs a version above this one.
    Version(i32),
}

impl Refusal {
    /// How many of a form's limits the operator passed.
    pub(super) fn progress(&self) -> usize {
        match self {
            Self::Operator => 0,
            Self::Type(_) => 1,
            Self::Weights(_) => 2,
            Self::Result(_) => 3,
            Self::Index(_) => 4,
            Self::Rank(_) => 5,
            Self::Computed(_) => 6,
            Self::Version(_) => 7,
        }
    }
}

/// What follows an operator's name.
impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operator => f.write_str("is not supported"),
            Self::Type(element) => write!(f, "is not supported on {element}"),
            Self::Weights(element) => write!(f, "is not supported with {element} weights here"),
            Self::Result(element) => write!(f, "cannot give {element} here"),
            Self::Index(element) => write!(f, "is not supported with {element} indices"),
            Self::Rank(most) => write!(f, "takes at most {most} axes"),
            Self::Computed(operand) => write!(f, "needs a constant as its {operand}"),
            Self::Version(most) => write!(f, "is supported up to version {most}"),
        }
    }
}

impl Form {
    pub(super) fn takes(&self, data: Element, weights: Option<Element>) -> bool {
        let allows = |list: Option<&Vec<_>>, element| list.is_none_or(|l| l.contains(&element));
        allows(self.types.as_ref(), data)
            && weights.is_none_or(|weights| allows(self.weight_types(), weights))
    }

    fn weight_types(&self) -> Option<&Vec<Element>> {
        self.weights.as_ref().or(self.types.as_ref())
    }

    pub(super) fn refusal(&self, graph: &Graph, node: Node) -> Option<Refusal> {
        let (operands, results) = (graph.operands(node), graph.results(node));
        let stranger = |allowed: Option<&Vec<Element>>, values: &mut dyn Iterator<Item = Value>| {
            let (allowed, mut found) = (allowed?, values.map(|v| Element::of(graph.ty(v))));
            found.find(|element| !allowed.contains(element))
        };
        let in_role = |role, allowed| stranger(allowed, &mut graph.operands_in_role(node, role));
        let rank = || {
            let most = self.max_rank?;
            let mut values = operands.iter().chain(results);
            (values.any(|&value| graph.rank(value) > most)).then_some(Refusal::Rank(most))
        };
        let computed = || {
            let position = self.constant_operands.iter().find(|&&position| {
                let operand = operands.get(position).and_then(|value| value.present());
                operand.is_some_and(|value| graph.constant(value).is_none())
            })?;
            let operand = graph.op(node).spec().operand(*position)?;
            Some(Refusal::Computed(operand.name))
        };
        let version = || {
            let most = self.max_version?;
            (graph.version(node).number > most).then_some(Refusal::Version(most))
        };
        (in_role(Role::Data, self.types.as_ref()).map(Refusal::Type))
            .or_else(|| in_role(Role::Weights, self.weight_types()).map(Refusal::Weights))
            .or_else(|| {
                stranger(self.results.as_ref(), &mut results.iter().copied()).map(Refusal::Result)
            })
            .or_else(|| in_role(Role::Index, self.indices.as_ref()).map(Refusal::Index))
            .or_else(rank)
            .or_else(computed)
            .or_else(version)
    }
}
