//! Finds how large each value, and each sum on its way, gets in float32.

use litesmith_check::Trial;
use litesmith_engine::{Engine, Error, fold};
use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Dim, Graph, Model, Node, Op, Result, Value};
use litesmith_tensor::{DType, Tensor};
use rustc_hash::FxHashMap;

use super::LARGEST;

/// Sums that cannot pass this need no closer look.
const HARMLESS: f64 = LARGEST / 8.0;

/// The largest magnitudes in one entry's graph.
#[derive(Debug, Clone, Default)]
pub(super) struct Peaks {
    values: FxHashMap<Value, f64>,
    /// For each operator that adds terms up, a bound on its partial sums, in whatever order.
    sums: FxHashMap<Node, f64>,
}

impl Peaks {
    /// The peaks of each entry over a trial's calls.
    pub fn measure(model: &Model, trial: &Trial) -> Result<Vec<Self>, Error> {
        let mut all = vec![Self::default(); model.entries.len()];
        observe(model, trial, &mut all)?;
        let (mut probed, mut probes) = (model.clone(), Vec::new());
        for (position, (entry, peaks)) in probed.entries.iter_mut().zip(&mut all).enumerate() {
            let graph = &mut entry.graph;
            for node in graph.walk(graph.body()) {
                let Some(bound) = peaks.rough_sum(graph, node) else {
                    continue;
                };
                peaks.sums.insert(node, bound);
                if bound > HARMLESS
                    && graph.parent(node) == Some(graph.body())
                    && let Ok(probe) = probe(graph, node)
                {
                    graph.add_operand(graph.terminator(graph.body()), probe);
                    entry.outputs.push(String::new());
                    probes.push((position, node, probe));
                }
            }
        }
        if !probes.is_empty() {
            observe(&probed, trial, &mut all)?;
        }
        for (entry, node, probe) in probes {
            let bound = all[entry].of(&probed.entries[entry].graph, probe);
            all[entry].sums.insert(node, bound);
        }
        Ok(all)
    }

    /// The largest finite magnitude of a float32 value; 0 for any other.
    pub fn of(&self, graph: &Graph, value: Value) -> f64 {
        match graph.constant(value) {
            Some(constant) if constant.dtype() == DType::F32 => peak(&constant.tensor()),
            _ => self.values.get(&value).copied().unwrap_or(0.0),
        }
    }

    /// A bound on an operator's partial sums; 0 if it has none.
    pub fn of_sums(&self, node: Node) -> f64 {
        self.sums.get(&node).copied().unwrap_or(0.0)
    }

    /// The largest term, times the number of terms.
    fn rough_sum(&self, graph: &Graph, node: Node) -> Option<f64> {
        let count = terms(graph, node)? as f64;
        let factors = factors(graph, node).into_iter();
        Some(factors.fold(count, |bound, at| {
            bound * self.of(graph, graph.operands(node)[at])
        }))
    }
}

fn observe(model: &Model, trial: &Trial, all: &mut [Peaks]) -> Result<(), Error> {
    let mut engine = Engine::with_options(model, &trial.options)?;
    for call in &trial.calls {
        engine.observe(call.entry, &call.inputs, &mut |value, tensor| {
            let known = all[call.entry].values.entry(value).or_default();
            *known = known.max(peak(tensor));
        })?;
    }
    Ok(())
}

fn peak(tensor: &Tensor) -> f64 {
    let values = tensor.values::<f32>().unwrap_or_default();
    let finite = values.iter().filter(|value| value.is_finite());
    finite
        .fold(0.0_f32, |peak, value| peak.max(value.abs()))
        .into()
}

/// The positions of the operands whose elements, multiplied, are the terms of an operator's sums.
pub(super) fn factors(graph: &Graph, node: Node) -> Vec<usize> {
    match graph.op(node) {
        Op::Convolution(Convolution::TransposeConv(_) | Convolution::Conv3dTranspose(_)) => {
            vec![2, 1]
        }
        Op::Convolution(_) | Op::Matrix(_) | Op::Binary(_) => vec![0, 1],
        _ => vec![0],
    }
}

/// At most how many terms an operator on float32 adds up for one element of its result.
fn terms(graph: &Graph, node: Node) -> Option<usize> {
    let (&result, operands) = (graph.results(node).first()?, graph.operands(node));
    let count = |value| graph.shape(value).count();
    let terms: Dim = match graph.op(node) {
        _ if graph.dtype(result) != DType::F32 => return None,
        Op::Image(Image::AveragePool2d(op)) => {
            Dim::new(i64::from(op.filter_h) * i64::from(op.filter_w))
        }
        Op::Reduction(Reduction::Mean(_) | Reduction::Sum(_)) => {
            count(operands[0]).floor_div(count(result))
        }
        Op::Matrix(Matrix::BatchMatMul(op)) => graph
            .shape(operands[0])
            .iter()
            .nth_back(op.adj_x.into())?
            .clone(),
        Op::Convolution(_) | Op::Matrix(Matrix::FullyConnected(_)) => {
            count(operands[1]).floor_div(graph.shape(result).last()?)
        }
        _ => return None,
    };
    terms.size()
}

/// Adds a value that holds, for each sum, the larger of what its positive and its negative terms
/// come to: half the sum of the magnitudes, and half the magnitude of the sum.
fn probe(graph: &mut Graph, node: Node) -> Result<Value> {
    let (mut op, mut operands) = (graph.op(node).clone(), graph.operands(node).to_vec());
    let averages = op.is::<Mean>() || op.is::<AveragePool2d>();
    let divisor = terms(graph, node).filter(|_| averages).unwrap_or(1);
    op.activation_mut().map(std::mem::take);
    let roles = op.spec().operands.iter().map(|operand| operand.role);
    let biases = operands
        .iter_mut()
        .zip(roles)
        .filter(|(_, role)| *role == Role::Bias);
    biases.for_each(|(bias, _)| *bias = Value::ABSENT);

    let (factors, b) = (factors(graph, node), Builder::before(graph, node, fold));
    let sum = b.op(op.clone(), &operands)?;
    for position in factors {
        operands[position] = b.abs(operands[position])?;
    }
    let both = b.add(b.op(op, &operands)?, b.abs(sum)?)?;
    let halves = b.mul(both, divisor as f64 / 2.0)?;
    b.reduce_max(halves, &Vec::from_iter(0..b.rank(halves)), false)
}
