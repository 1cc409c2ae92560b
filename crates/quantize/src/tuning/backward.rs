//! How much each element of each tensor moves the outputs: gradients, by the chain rule.

mod elementwise;
mod moves;
#[cfg(test)]
mod tests;
mod windows;

use std::borrow::Cow;

use litesmith_ir::ops::{Activation, Image, Matrix, Normalization, Reduction};
use litesmith_ir::{Graph, Node, Op, Value};
use litesmith_tensor::{DType, Tensor};
use rustc_hash::FxHashMap;

use super::matrix::{Products, add_multiple};
use super::noise::Noise;
use crate::integer::{copies, data, float_results};
use crate::{Error, Result};

/// What every tensor held in one call, constants included.
pub(super) type Tape = FxHashMap<Value, Tensor>;

/// The gradient of each of some operands.
type Gradients = Vec<(Value, Vec<f32>)>;

/// Takes gradients through the body of one graph, for one call after another.
pub(super) struct Backward<'a> {
    graph: &'a Graph,
    products: Products,
    moves: moves::Known,
}

/// An operator in one call.
#[derive(Clone, Copy)]
struct Site<'a> {
    graph: &'a Graph,
    node: Node,
    tape: &'a Tape,
}

impl<'a> Site<'a> {
    fn tensor(self, value: Value) -> Result<&'a Tensor> {
        let missing = || Error::Internal(format!("{} lacks a tensor", self.graph.op(self.node)));
        self.tape.get(&value).ok_or_else(missing)
    }

    fn floats(self, value: Value) -> Result<Cow<'a, [f32]>> {
        Ok(self.tensor(value)?.values()?)
    }

    fn operand(self, position: usize) -> Value {
        self.graph.operands(self.node)[position]
    }

    fn result(self) -> Value {
        self.graph.results(self.node)[0]
    }

    fn is_variable(self, value: Value) -> bool {
        self.graph.constant(value).is_none()
    }
}

impl<'a> Backward<'a> {
    pub fn new(graph: &'a Graph) -> Result<Self> {
        Ok(Self {
            graph,
            products: Products::new(1)?,
            moves: moves::Known::default(),
        })
    }

    /// Shows `visit` the gradient of each float tensor that leads to one of `seeds`.
    pub fn run(
        &mut self,
        tape: &Tape,
        seeds: Gradients,
        noise: &mut Noise,
        mut visit: impl FnMut(Value, &[f32], &[f32]),
    ) -> Result<()> {
        let graph = self.graph;
        let mut pending = FxHashMap::default();
        accumulate(&mut pending, seeds);
        for node in Vec::from_iter(graph.nodes(graph.body())).into_iter().rev() {
            let (site, mut given) = (Site { graph, node, tape }, Gradients::new());
            for result in float_results(graph, node) {
                if let Some(gradient) = pending.remove(&result) {
                    visit(result, &site.floats(result)?, &gradient);
                    given.push((result, gradient));
                }
            }
            if given.iter().all(|(_, gradient)| gradient.is_empty()) {
                continue;
            }
            let gradients = match self.through(site, &mut given)? {
                Some(gradients) => gradients,
                None => alike(site, &given, noise)?,
            };
            accumulate(&mut pending, gradients);
        }
        for input in graph.inputs() {
            if let (Some(gradient), Some(tensor)) = (pending.get(input), tape.get(input)) {
                visit(*input, &tensor.values::<f32>()?, gradient);
            }
        }
        Ok(())
    }

    /// The gradients of an operator's operands, unless it has no rule here.
    fn through(&mut self, site: Site, given: &mut Gradients) -> Result<Option<Gradients>> {
        let Site { graph, node, .. } = site;
        let is_plain = |value: &Value| !graph.ty(*value).is_quantized();
        if !graph.operands(node).iter().all(is_plain) {
            return Ok(None);
        }
        let gradient = &mut given[0].1;
        if let Some([low, high]) = graph.op(node).activation().and_then(Activation::bounds) {
            let results = site.floats(site.result())?;
            let pairs = gradient.iter_mut().zip(results.iter());
            pairs.for_each(|(slope, &y)| *slope = if y > low && y < high { *slope } else { 0.0 });
        }
        match graph.op(node) {
            Op::Opaque(_) => Ok(None),
            Op::Image(Image::ResizeBilinear(_) | Image::ResizeNearestNeighbor(_)) => {
                self.moves.through(site, given)
            }
            _ if copies(graph, node) => self.moves.through(site, given),
            Op::Unary(op) => elementwise::unary(site, op, gradient),
            Op::Binary(op) => elementwise::binary(site, op, gradient),
            Op::Normalization(Normalization::Softmax(op)) => {
                elementwise::softmax(site, op.beta, gradient)
            }
            Op::Reduction(
                op @ (Reduction::Mean(_) | Reduction::Sum(_) | Reduction::ReduceMax(_)),
            ) => elementwise::reduction(site, op, gradient),
            Op::Image(Image::AveragePool2d(_) | Image::MaxPool2d(_)) => {
                windows::pool(site, gradient)
            }
            Op::Matrix(Matrix::BatchMatMul(op)) => {
                windows::matrices(site, op, gradient, &mut self.products)
            }
            _ => windows::layer(site, gradient, &mut self.products),
        }
    }
}

fn accumulate(pending: &mut FxHashMap<Value, Vec<f32>>, gradients: Gradients) {
    for (value, gradient) in gradients {
        match pending.get_mut(&value) {
            Some(sum) => add_multiple(sum, 1.0, &gradient),
            None => drop(pending.insert(value, gradient)),
        }
    }
}

/// Random gradients for an operator without a rule, such as a loop, on the assumption that it
/// passes a relative error on as it is.
fn alike(site: Site, given: &Gradients, noise: &mut Noise) -> Result<Gradients> {
    let power = |values: &[f32]| {
        values
            .iter()
            .map(|&value| f64::from(value).powi(2))
            .sum::<f64>()
    };
    let mut weight = 0.0;
    for (result, gradient) in given {
        weight += power(gradient) * power(&site.floats(*result)?) / gradient.len().max(1) as f64;
    }
    let mut gradients = Gradients::new();
    for operand in sources(site.graph, site.node) {
        let values = site.floats(operand)?;
        let size = (weight / power(&values)).sqrt() as f32;
        gradients.extend(
            size.is_finite()
                .then(|| (operand, noise.signs(values.len(), size))),
        );
    }
    Ok(gradients)
}

/// The computed floats that an operator or its regions read.
pub(super) fn sources(graph: &Graph, node: Node) -> Vec<Value> {
    let mut sources = Vec::from_iter(data(graph, node));
    sources.extend(graph.captures(node));
    sources.retain(|&value| graph.dtype(value) == DType::F32 && graph.home(value).is_some());
    sources
}
