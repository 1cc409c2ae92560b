//! Which channels can be multiplied by a factor in one layer, and divided by it in the next.
//!
//! Between the two may lie any operators for which `f(s x) = s f(x)`. Those that combine tensors,
//! such as a residual sum, tie their operands' channels to one factor.

use litesmith_ir::ops::{Activation, Binary, Bordering, Image, Layout, Reduction, Slicing, Unary};
use litesmith_ir::{Graph, Node, Op, Value, resolve_axis};
use rustc_hash::FxHashMap;

use crate::Plan;
use crate::integer::{data, float_results};
use crate::layer::{Kind, Layer};

/// What a channel's factor must respect.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Freedom {
    /// Nothing.
    Full,
    /// It passes a RELU6, which then clips it sooner.
    Capped,
    /// It must be 1.
    None,
}

/// The factor of each position along the last axis of each tensor that has any.
#[derive(Default)]
pub(super) struct Channels {
    /// In the order of the graph.
    pub tensors: Vec<Value>,
    factors: FxHashMap<Value, Vec<usize>>,
    /// For each factor, an earlier one that it is tied to, or itself.
    ties: Vec<usize>,
    freedoms: Vec<Freedom>,
}

impl Channels {
    /// Only the layers that `can_scale` give or take factors.
    pub fn of(graph: &Graph, plan: &Plan, can_scale: impl Fn(&Layer) -> bool) -> Self {
        let mut this = Self::default();
        let nodes = graph.walk(graph.body());
        for &node in &nodes {
            let mut absorbed = Vec::new();
            let factors = match Layer::of(graph, node).filter(&can_scale) {
                Some(layer) => {
                    absorbed.extend(takes_factors(graph, &layer).then_some(layer.input));
                    Some(this.fresh(layer.channels()))
                }
                None => this.passed(graph, node, &mut absorbed),
            };
            let others = graph
                .operands(node)
                .iter()
                .filter(|operand| !absorbed.contains(operand));
            others.for_each(|&operand| this.limit(operand, Freedom::None));
            if let Some(factors) = factors {
                this.enter(graph, plan, node, factors);
            }
        }
        let regions = nodes
            .iter()
            .flat_map(|&node| graph.regions(node))
            .copied()
            .chain([graph.body()]);
        regions
            .flat_map(|region| graph.yields(region))
            .for_each(|&value| this.limit(value, Freedom::None));
        for factor in 0..this.ties.len() {
            let root = this.root(factor);
            this.ties[factor] = root;
            this.freedoms[root] = this.freedoms[root].max(this.freedoms[factor]);
        }
        this.factors
            .values_mut()
            .flatten()
            .for_each(|factor| *factor = this.ties[*factor]);
        this
    }

    /// A number above every factor's.
    pub fn bound(&self) -> usize {
        self.ties.len()
    }

    /// The number of the factor of each channel; none if the tensor is never scaled.
    pub fn factors(&self, value: Value) -> &[usize] {
        self.factors.get(&value).map_or(&[], Vec::as_slice)
    }

    pub fn freedom(&self, factor: usize) -> Freedom {
        self.freedoms[factor]
    }

    fn fresh(&mut self, count: usize) -> Vec<usize> {
        let factors = self.ties.len()..self.ties.len() + count;
        self.ties.extend(factors.clone());
        self.freedoms.resize(factors.end, Freedom::Full);
        factors.collect()
    }

    fn root(&self, mut factor: usize) -> usize {
        while self.ties[factor] != factor {
            factor = self.ties[factor];
        }
        factor
    }

    fn limit(&mut self, value: Value, freedom: Freedom) {
        for &factor in self.factors.get(&value).into_iter().flatten() {
            self.freedoms[factor] = self.freedoms[factor].max(freedom);
        }
    }

    fn enter(&mut self, graph: &Graph, plan: &Plan, node: Node, factors: Vec<usize>) {
        let (op, result) = (graph.op(node), graph.results(node)[0]);
        let is_known = plan.spreads.get(&result).is_some_and(|spread| {
            spread.channels.len() == factors.len() && spread.range.magnitude().is_finite()
        });
        let freedom = match op.activation() {
            _ if !is_known || plan.grids.contains_key(&result) => Freedom::None,
            _ if matches!(op, Op::Unary(Unary::Relu6(_))) => Freedom::Capped,
            None | Some(Activation::None | Activation::Relu) => Freedom::Full,
            Some(Activation::Relu6) => Freedom::Capped,
            Some(_) => Freedom::None,
        };
        self.factors.insert(result, factors);
        self.tensors.push(result);
        self.limit(result, freedom);
    }

    /// The factors of the result of an operator that passes those of the `absorbed` operands on.
    fn passed(
        &mut self,
        graph: &Graph,
        node: Node,
        absorbed: &mut Vec<Value>,
    ) -> Option<Vec<usize>> {
        let result = float_results(graph, node)
            .next()
            .filter(|_| graph.results(node).len() == 1)?;
        let width = |value| graph.shape(value).last()?.size();
        let (mut operands, channels) = (Vec::from_iter(data(graph, node)), width(result)?);
        let rank = graph.rank(*operands.first()?);
        let is_last = |axis: i64| resolve_axis(axis, rank).is_ok_and(|axis| axis + 1 == rank);
        let steering = || graph.ints(*graph.operands(node).get(1)?);
        let passes = match graph.op(node) {
            Op::Layout(Layout::Concatenation(op)) if is_last(op.axis.into()) => {
                let parts = operands.iter().map(|part| self.factors.get(part).cloned());
                let factors = parts.collect::<Option<Vec<_>>>()?.concat();
                absorbed.extend(operands);
                return Some(factors);
            }
            Op::Layout(Layout::Reshape(_) | Layout::Squeeze(_) | Layout::ExpandDims(_)) => {
                let own = self
                    .factors
                    .get(&operands[0])
                    .filter(|own| channels.is_multiple_of(own.len()))?;
                absorbed.push(operands[0]);
                return Some(own.repeat(channels / own.len()));
            }
            Op::Binary(Binary::Mul(_) | Binary::Prelu(_)) => {
                // One side carries the factor, and the other is a gate or a constant.
                let is_product = matches!(graph.op(node), Op::Binary(Binary::Mul(_)));
                let side = usize::from(is_product && !self.factors.contains_key(&operands[0]));
                let is_square = operands[0] == operands[1];
                operands = vec![operands[side]];
                !is_square
            }
            Op::Binary(op) => matches!(
                op,
                Binary::Add(_) | Binary::Sub(_) | Binary::Maximum(_) | Binary::Minimum(_)
            ),
            Op::Unary(op) => matches!(op, Unary::Relu(_) | Unary::Relu6(_) | Unary::LeakyRelu(_)),
            Op::Image(op) => matches!(
                op,
                Image::AveragePool2d(_)
                    | Image::MaxPool2d(_)
                    | Image::ResizeBilinear(_)
                    | Image::ResizeNearestNeighbor(_)
            ),
            Op::Reduction(Reduction::Mean(_) | Reduction::Sum(_) | Reduction::ReduceMax(_)) => {
                !steering()?.into_iter().any(is_last)
            }
            Op::Layout(Layout::Transpose(_)) => is_last(*steering()?.last()?),
            Op::Layout(Layout::Concatenation(_)) | Op::Slicing(Slicing::Slice(_)) => true,
            Op::Bordering(Bordering::Pad(_) | Bordering::MirrorPad(_)) => true,
            _ => false,
        };
        let all = operands.iter().map(|operand| {
            self.factors
                .get(operand)
                .filter(|own| own.len() == channels)
                .cloned()
        });
        let all = all.collect::<Option<Vec<_>>>().filter(|_| passes)?;
        for (&one, &other) in all[1..].iter().flat_map(|others| all[0].iter().zip(others)) {
            let (one, other) = (self.root(one), self.root(other));
            self.ties[one.max(other)] = one.min(other);
        }
        absorbed.extend(operands);
        all.into_iter().next()
    }
}

/// Whether the last axis of a layer's weights runs along that of its input, once or several times.
pub(super) fn takes_factors(graph: &Graph, layer: &Layer) -> bool {
    let channels = graph.shape(layer.input).last().and_then(|size| size.size());
    let pairs = |(channels, &depth): (usize, &usize)| match layer.kind {
        Kind::Dense => depth.is_multiple_of(channels),
        _ => depth == channels,
    };
    channels.zip(layer.filter.shape().last()).is_some_and(pairs)
}
