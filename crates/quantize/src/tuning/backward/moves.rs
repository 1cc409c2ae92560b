//! Gradients of operators that only move elements, found by moving the elements' positions.

use litesmith_engine::fold;
use litesmith_ir::ops::{Image, Layout, ResizeNearestNeighbor};
use litesmith_ir::{Node, Op, Type};
use litesmith_tensor::{DType, Tensor};
use rustc_hash::FxHashMap;

use super::{Gradients, Site};
use crate::Result;
use crate::integer::data_uses;

/// What an operator's moves depend on: the shape of each operand, and all of those that steer it.
type Steering = Vec<(Vec<usize>, Option<Tensor>)>;

/// For each operator, where each element of each result came from in its last call.
#[derive(Default)]
pub(super) struct Known(FxHashMap<Node, (Steering, Option<Vec<Tensor>>)>);

impl Known {
    pub fn through(&mut self, site: Site, given: &mut Gradients) -> Result<Option<Gradients>> {
        let Site { graph, node, tape } = site;
        if let Op::Layout(Layout::Reshape(_) | Layout::Squeeze(_) | Layout::ExpandDims(_)) =
            graph.op(node)
        {
            return Ok(Some(vec![(
                site.operand(0),
                std::mem::take(&mut given[0].1),
            )]));
        }
        let steer = |tensor: &Tensor| {
            (
                tensor.shape().to_vec(),
                (tensor.dtype() != DType::F32).then(|| tensor.clone()),
            )
        };
        let steering: Steering = graph
            .operands(node)
            .iter()
            .filter_map(|value| tape.get(value))
            .map(steer)
            .collect();
        if self
            .0
            .get(&node)
            .is_none_or(|(known, _)| *known != steering)
        {
            self.0.insert(node, (steering, origins(site)));
        }
        let Some(origins) = &self.0[&node].1 else {
            return Ok(None);
        };
        let lens = data_uses(graph, node).map(|(_, value)| Ok((value, site.tensor(value)?.len())));
        let lens: Vec<_> = lens.collect::<Result<_>>()?;
        let mut sums = vec![0.0; 1 + lens.iter().map(|(_, len)| len).sum::<usize>()];
        for (result, origins) in graph.results(node).iter().zip(origins) {
            if let Some((_, gradient)) = given.iter().find(|(value, _)| value == result) {
                let pairs = origins.values::<f32>()?;
                pairs
                    .iter()
                    .zip(gradient)
                    .for_each(|(&origin, slope)| sums[origin as usize] += slope);
            }
        }
        let mut gradients: Gradients = lens
            .iter()
            .rev()
            .map(|&(value, len)| (value, sums.split_off(sums.len() - len)))
            .collect();
        gradients.retain(|&(value, _)| site.is_variable(value));
        Ok(Some(gradients))
    }
}

/// The results, where the data are numbered from 1 on. Padding is 0.
fn origins(site: Site) -> Option<Vec<Tensor>> {
    /// A float32 counts no further.
    const MOST_ELEMENTS: usize = 1 << 24;
    let Site { graph, node, tape } = site;
    let mut operands: Vec<_> = graph
        .operands(node)
        .iter()
        .map(|value| tape.get(value).cloned())
        .collect();
    let mut next = 1;
    for (at, value) in data_uses(graph, node) {
        let tensor = tape
            .get(&value)
            .filter(|tensor| next + tensor.len() < MOST_ELEMENTS)?;
        let numbers = (next..next + tensor.len()).map(|number| number as f32);
        operands[at.position] = Tensor::new(tensor.shape(), numbers.collect()).ok();
        next += tensor.len();
    }
    let op = match graph.op(node) {
        // The nearest pixel stands in for the four that are mixed.
        Op::Image(Image::ResizeBilinear(_)) => ResizeNearestNeighbor::default().into(),
        op => op.clone(),
    };
    let ty = |result| {
        tape.get(result).map_or_else(
            || graph.ty(*result).clone(),
            |t| Type::fixed(DType::F32, t.shape()),
        )
    };
    fold(
        &op,
        &operands,
        &Vec::from_iter(graph.results(node).iter().map(ty)),
    )
}
