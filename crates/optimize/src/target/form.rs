//! One way in which a target takes an operator.

use std::fmt;

use litesmith_ir::ops::{Convolution, Image, Role, Window};
use litesmith_ir::{Graph, Node, Op, Value};
use litesmith_tensor::DType;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Condition, Element, Refusal, Target};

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
    /// The positions, from 0, of the operands that must be constants if they are present.
    #[serde(default)]
    pub constant_operands: Vec<usize>,
    /// The most axes that an operand or a result may have.
    pub max_rank: Option<usize>,
    /// The fewest axes that the first operand with data may have.
    pub min_rank: Option<usize>,
    /// The most operands.
    pub max_operands: Option<usize>,
    /// The most results.
    pub max_results: Option<usize>,
    /// The greatest stride of a 2-D convolution or pool.
    pub max_stride: Option<usize>,
    /// The greatest height and width of a 2-D convolution's or pool's window.
    pub max_window: Option<usize>,
    /// What else must hold.
    #[serde(default)]
    pub requires: Vec<Condition>,
    /// The highest version of the operator.
    pub max_version: Option<i32>,
}

impl Form {
    /// Whether it takes such data, with such weights if there are any.
    pub fn takes(&self, data: Element, weights: Option<Element>) -> bool {
        let allows = |list: Option<&Vec<_>>, element| list.is_none_or(|l| l.contains(&element));
        allows(self.types.as_ref(), data)
            && weights.is_none_or(|weights| allows(self.weight_types(), weights))
    }

    fn weight_types(&self) -> Option<&Vec<Element>> {
        self.weights.as_ref().or(self.types.as_ref())
    }

    /// Allows float32 wherever a quantized type is allowed.
    pub(super) fn admit_floats(&mut self) {
        let lists = [&mut self.types, &mut self.weights, &mut self.results];
        for list in lists.into_iter().flatten() {
            if list.iter().any(|element| element.quantized) {
                list.push(Element::plain(DType::F32));
            }
        }
    }

    pub(super) fn refusal(&self, target: &Target, graph: &Graph, node: Node) -> Option<Refusal> {
        let computed = || {
            let position = self.constant_operands.iter().find(|&&position| {
                let operand = graph.operands(node).get(position);
                let operand = operand.and_then(|value| value.present());
                operand.is_some_and(|value| !target.is_constant(graph, value))
            })?;
            let operand = graph.op(node).spec().operand(*position)?;
            Some(Refusal::Computed(operand.name))
        };
        let unmet = || {
            let mut all = self.requires.iter();
            (all.find(|condition| !condition.holds(graph, node)).copied()).map(Refusal::Needs)
        };
        let too_new = |&most: &i32| graph.version(node).number > most;
        (self.wrong_type(graph, node))
            .or_else(computed)
            .or_else(|| self.wrong_size(graph, node))
            .or_else(unmet)
            .or_else(|| self.max_version.filter(too_new).map(Refusal::Version))
    }

    fn wrong_type(&self, graph: &Graph, node: Node) -> Option<Refusal> {
        let stranger = |allowed: Option<&Vec<Element>>, values: &mut dyn Iterator<Item = Value>| {
            let (allowed, mut found) = (allowed?, values.map(|v| Element::of(graph.ty(v))));
            found.find(|element| !allowed.contains(element))
        };
        let in_role = |role, allowed| stranger(allowed, &mut graph.operands_in_role(node, role));
        let mut results = graph.results(node).iter().copied();
        (in_role(Role::Data, self.types.as_ref()).map(Refusal::Type))
            .or_else(|| in_role(Role::Weights, self.weight_types()).map(Refusal::Weights))
            .or_else(|| stranger(self.results.as_ref(), &mut results).map(Refusal::Result))
            .or_else(|| in_role(Role::Index, self.indices.as_ref()).map(Refusal::Index))
    }

    fn wrong_size(&self, graph: &Graph, node: Node) -> Option<Refusal> {
        let (operands, results) = (graph.operands(node), graph.results(node));
        let ranks = operands.iter().chain(results).map(|&v| graph.rank(v));
        let subject = graph.subject(node).map(|value| graph.rank(value));
        let windows = windows(graph, node).into_iter().flatten();
        let strides = windows.clone().map(|window| window.stride as usize);
        let sizes = windows.filter_map(|window| window.size.size());
        let passed = |most: Option<usize>, found| most.filter(|&most| found > Some(most));
        let missed = |&least: &usize| subject.is_some_and(|rank| rank < least);
        (passed(self.max_rank, ranks.max()).map(Refusal::Rank))
            .or(self.min_rank.filter(missed).map(Refusal::LowRank))
            .or(passed(self.max_operands, Some(operands.len())).map(Refusal::Operands))
            .or(passed(self.max_results, Some(results.len())).map(Refusal::Results))
            .or(passed(self.max_stride, strides.max()).map(Refusal::Stride))
            .or(passed(self.max_window, sizes.max()).map(Refusal::Window))
    }
}

/// The windows of a 2-D convolution or pool, along the height and the width.
pub(super) fn windows(graph: &Graph, node: Node) -> Option<[Window; 2]> {
    let filter = || Some(graph.shape(*graph.operands(node).get(1)?)).filter(|dims| dims.len() == 4);
    Some(match graph.op(node).inner() {
        Op::Convolution(Convolution::Conv2d(op)) => op.windows(filter()?),
        Op::Convolution(Convolution::DepthwiseConv2d(op)) => op.windows(filter()?),
        Op::Convolution(Convolution::TransposeConv(op)) => op.windows(filter()?),
        Op::Image(Image::AveragePool2d(op)) => op.windows(),
        Op::Image(Image::MaxPool2d(op)) => op.windows(),
        Op::Image(Image::L2Pool2d(op)) => op.windows(),
        _ => return None,
    })
}

/// The limits in words, without the names.
impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn listed<T: ToString>(title: &str, all: &[T]) -> Option<String> {
            let all = Vec::from_iter(all.iter().map(T::to_string)).join(", ");
            (!all.is_empty()).then(|| format!("{title}{all}"))
        }
        let types = |title, list: &Option<Vec<Element>>| listed(title, list.as_deref()?);
        let limits = [
            types("", &self.types),
            types("weights ", &self.weights),
            types("results ", &self.results),
            types("indices ", &self.indices),
            listed("constant operands ", &self.constant_operands),
            self.min_rank.map(|least| format!("rank from {least}")),
            self.max_rank.map(|most| format!("rank up to {most}")),
            self.max_operands
                .map(|most| format!("up to {most} operands")),
            self.max_results.map(|most| format!("up to {most} results")),
            self.max_stride.map(|most| format!("stride up to {most}")),
            self.max_window.map(|most| format!("window up to {most}")),
            self.max_version.map(|most| format!("version up to {most}")),
        ];
        let conditions = self.requires.iter().map(Condition::to_string);
        let all = limits.into_iter().flatten().chain(conditions);
        f.write_str(&Vec::from_iter(all).join("; "))
    }
}
