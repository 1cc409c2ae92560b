//! Runs the float model and its quantized image side by side, an operator at a time over all calls,
//! so that each layer can be fitted to the inputs that it will really get.

use std::sync::Arc;

use litesmith_ir::ops::Effect;
use litesmith_ir::{Graph, Node, Op, Value};
use litesmith_tensor::Tensor;
use rustc_hash::{FxHashMap, FxHashSet};

use super::fit::{Fitted, Fitter};
use super::patches::Example;
use super::step::{Call, Step, snap};
use super::{Sharing, scheme};
use crate::draft::Draft;
use crate::integer::{Grids, data_uses, least_scales};
use crate::layer::Layer;
use crate::runner::Runner;
use crate::{Grid, Plan, Result, Sample, parallel};

/// How many times in one call the input of a layer inside a loop is kept.
const MOST_ITERATIONS: usize = 64;

/// Gives each layer of an entry compensated weights and a corrected bias.
pub(super) fn compensate(
    draft: &mut Draft,
    samples: &[Sample],
    sharing: &Sharing,
    runner: Runner,
) -> Result<()> {
    let (graph, plan) = (
        &draft.model.entries[runner.entry].graph.clone(),
        &draft.plans[runner.entry].clone(),
    );
    let mut streams = Streams {
        graph,
        plan,
        sharing,
        grids: Grids::of(graph, plan, |_| 0.0),
        calls: record(draft, samples, runner)?,
        fitter: Fitter::new(runner.threads)?,
        threads: runner.threads,
        fitted: Vec::new(),
    };
    let nodes: Vec<_> = graph.nodes(graph.body()).collect();
    let last_users: FxHashMap<_, _> = nodes
        .iter()
        .flat_map(|&node| graph.operands(node).iter().map(move |&value| (value, node)))
        .collect();
    let has_layers =
        |&node: &Node| Layer::of(graph, node).is_some() || !graph.regions(node).is_empty();
    let needed = nodes
        .iter()
        .rposition(has_layers)
        .map_or(0, |last| last + 1);
    for (done, &node) in (0..).zip(&nodes[..needed]) {
        runner
            .watcher
            .report("rounding", done, Some(needed as u64))?;
        streams.advance(node, |value| last_users[&value] == node)?;
    }
    let (graph, plan) = draft.entry_mut(runner.entry);
    for (layer, Fitted { rounded, bias }) in streams.fitted {
        layer.set_bias(graph, bias);
        plan.rounded.insert(layer.weights, rounded);
    }
    Ok(())
}

/// Whether an operator can run by itself. The results of any other are taken from the float model.
fn stands_alone(graph: &Graph, node: Node) -> bool {
    let mut tensors = graph.operands(node).iter().chain(graph.results(node));
    let is_plain = |&value: &Value| {
        graph.ty(value).ranked && !graph.ty(value).is_quantized() && graph.sparsity(value).is_none()
    };
    let op = graph.op(node);
    op.spec().is_inferred()
        && !matches!(op, Op::Opaque(_) | Op::State(_))
        && graph.effect(node) == Effect::None
        && tensors.all(is_plain)
}

/// The inputs of each call, and all that cannot be computed an operator at a time.
fn record(draft: &Draft, samples: &[Sample], runner: Runner) -> Result<Vec<Call>> {
    let graph = &draft.model.entries[runner.entry].graph;
    let bound = graph
        .nodes(graph.body())
        .filter(|&node| !stands_alone(graph, node));
    let outer: FxHashSet<_> = bound.flat_map(|node| graph.results(node)).collect();
    let nested = graph
        .walk(graph.body())
        .into_iter()
        .filter(|&node| graph.parent(node) != Some(graph.body()));
    let inner: FxHashSet<_> = nested
        .filter_map(|node| Some(Layer::of(graph, node)?.input))
        .collect();
    runner.each_call(&draft.model, samples, |engine, _, inputs| {
        let twice = |tensor: &Tensor| [tensor.clone(), tensor.clone()];
        let live = graph
            .inputs()
            .iter()
            .copied()
            .zip(inputs.iter().map(twice))
            .collect();
        let mut call = Call {
            live,
            ..Call::default()
        };
        if !outer.is_empty() {
            engine.observe(runner.entry, inputs, &mut |value, tensor| {
                call.live
                    .extend(outer.contains(&value).then(|| (value, twice(tensor))));
                if inner.contains(&value) {
                    let seen = call.inner.entry(value).or_default();
                    seen.extend((seen.len() < MOST_ITERATIONS).then(|| tensor.clone()));
                }
            })?;
        }
        Ok(call)
    })
}

struct Streams<'a> {
    graph: &'a Graph,
    plan: &'a Plan,
    sharing: &'a Sharing,
    grids: Grids,
    calls: Vec<Call>,
    fitter: Fitter,
    threads: usize,
    fitted: Vec<(Layer, Fitted)>,
}

impl Streams<'_> {
    fn advance(&mut self, node: Node, is_last_use: impl Fn(Value) -> bool + Sync) -> Result<()> {
        let graph = self.graph;
        if !stands_alone(graph, node) {
            let nested = graph
                .regions(node)
                .iter()
                .flat_map(|&region| graph.walk(region));
            return nested
                .filter_map(|node| Layer::of(graph, node))
                .try_for_each(|layer| self.fit_nested(&layer));
        }
        let wanted = self.operand_grids(node);
        let operands = graph
            .operands(node)
            .iter()
            .copied()
            .zip(wanted.iter().copied());
        let mut variables: Vec<_> = operands
            .clone()
            .filter(|&(value, _)| graph.home(value).is_some())
            .collect();
        for (value, grid) in &mut variables {
            *grid = grid.filter(|&grid| self.grids.result(graph, self.plan, *value) != Some(grid));
        }
        let threads = if variables.iter().any(|(_, grid)| grid.is_some()) {
            self.threads
        } else {
            1
        };
        parallel::map(
            threads,
            &mut self.calls,
            || Ok(()),
            |(), call| call.fetch(&variables, &is_last_use),
        )?;

        let constant = |(value, grid): (Value, Option<Grid>)| match (graph.constant(value), grid) {
            (Some(constant), Some(grid)) => Ok(Some([
                constant.clone(),
                snap(&constant.tensor(), grid)?.into(),
            ])),
            (constant, _) => Ok(constant.map(|constant| [constant.clone(), constant.clone()])),
        };
        let mut constants = operands.map(constant).collect::<Result<Vec<_>>>()?;
        if let Some(layer) =
            Layer::of(graph, node).filter(|layer| graph.home(layer.input).is_some())
        {
            let filter = layer.filter.tensor();
            let example = |call: &Call| Example::of(graph, &layer, &call.operands);
            let examples = self.calls.iter().filter_map(example).collect();
            if let Some(fitted) = self.fit(&layer, &filter, examples)? {
                let rounded = Tensor::new(filter.shape(), fitted.rounded.reals())?;
                constants[layer.weights_use().position] = Some([filter.into(), rounded.into()]);
                if let Some(Some([_, bias])) = constants.get_mut(layer.bias_use().position) {
                    *bias = Tensor::vector(fitted.bias).into();
                }
            }
        }
        let results = graph
            .results(node)
            .iter()
            .map(|&result| (result, self.grids.result(graph, self.plan, result)));
        let step = Step {
            graph,
            node,
            constants,
            results: results.collect(),
        };
        parallel::map(
            self.threads,
            &mut self.calls,
            || Ok(None),
            |prepared, call| step.run(prepared, call),
        )
        .map(drop)
    }

    fn operand_grids(&self, node: Node) -> Vec<Option<Grid>> {
        let mut grids = vec![None; self.graph.operands(node).len()];
        data_uses(self.graph, node)
            .for_each(|(at, _)| grids[at.position] = self.grids.operand(self.graph, self.plan, at));
        grids
    }

    fn fit_nested(&mut self, layer: &Layer) -> Result<()> {
        let grid = self.operand_grids(layer.node)[layer.kind.input()];
        let mut examples = Vec::new();
        for input in self
            .calls
            .iter()
            .filter_map(|call| call.inner.get(&layer.input))
            .flatten()
        {
            let rounded = grid.map_or_else(|| Ok(input.clone()), |grid| snap(input, grid))?;
            examples.extend(Example::of(self.graph, layer, &[[input.clone(), rounded]]));
        }
        self.fit(layer, &layer.filter.tensor(), examples).map(drop)
    }

    /// The weights and bias that a layer will have, unless they stay in float.
    fn fit(
        &mut self,
        layer: &Layer,
        filter: &Tensor,
        examples: Vec<Example>,
    ) -> Result<Option<Fitted>> {
        let Some(scheme) = scheme(self.graph, self.plan, layer) else {
            return Ok(None);
        };
        let earlier = self
            .fitted
            .iter()
            .find(|(other, _)| other.weights == layer.weights);
        let decided = self
            .plan
            .rounded
            .get(&layer.weights)
            .or(earlier.map(|(_, fitted)| &fitted.rounded));
        if let Some(rounded) = decided {
            return Ok(Some(Fitted {
                rounded: Arc::clone(rounded),
                bias: layer.bias_values(),
            }));
        }
        let input = self.operand_grids(layer.node)[layer.kind.input()];
        let sides = input.zip(self.grids.result(self.graph, self.plan, layer.output));
        let least = sides
            .map(|(input, output)| least_scales(layer, input, output))
            .unwrap_or_default();
        let fitted = self.fitter.fit(
            layer,
            filter,
            scheme,
            &least,
            &examples,
            self.sharing.is_shared(layer),
        )?;
        self.fitted
            .extend(fitted.clone().map(|fitted| (layer.clone(), fitted)));
        Ok(fitted)
    }
}
