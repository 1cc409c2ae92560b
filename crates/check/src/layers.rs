//! Pairs the layers of two models by what they compute, to find where they part.
//!
//! Names do not survive fusion, or another converter, so each value is known by a sketch of its
//! elements: sums with random signs, whose distances are those of the tensors to about 6%.

use std::hash::BuildHasher;

use litesmith_ir::{Graph, Model, Node, Value};
use litesmith_tensor::Tensor;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::difference::sqnr;
use crate::numbers::Numbers;
use crate::trial::{Trial, counterpart, positions};

const SUMS: usize = 512;

/// A value whose sketch differs from another's by more than its own size is not that value.
const UNRELATED: f64 = 1.0;

#[derive(Debug, Clone)]
struct Sketch {
    len: usize,
    sums: Vec<f64>,
    /// Whether its elements are varied enough that no unrelated value has them by chance.
    is_telling: bool,
}

impl Sketch {
    fn of(numbers: &Numbers) -> Self {
        let values = &numbers.values;
        let mut sums = vec![0.0; SUMS.min(values.len())];
        for (position, &value) in values.iter().enumerate() {
            let value = if value.is_finite() {
                value
            } else {
                f32::MAX.into()
            };
            let hash = FxBuildHasher.hash_one(FxBuildHasher.hash_one(position));
            match values.len() <= SUMS {
                true => sums[position] = value,
                false if hash & 1 == 0 => sums[(hash >> 1) as usize % SUMS] += value,
                false => sums[(hash >> 1) as usize % SUMS] -= value,
            }
        }
        Self {
            len: values.len(),
            sums,
            is_telling: !numbers.are_exact() && values.iter().any(|value| value.fract() != 0.0),
        }
    }

    fn fidelity_to(&self, expected: &Self) -> f64 {
        sqnr(expected.sums.iter().copied().zip(self.sums.iter().copied()))
    }
}

/// Where a model parts from its reference.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Divergence {
    /// The first operator whose result is wrong.
    pub node: Node,
    /// The last operator before it whose result is right, if any is.
    pub after: Option<Node>,
}

/// How well each operator of a model agrees with a reference, on one call.
#[derive(Debug, Clone)]
pub struct Layers<'a> {
    /// The model's graph for that call.
    pub graph: &'a Graph,
    outputs: &'a [String],
    sketches: FxHashMap<Value, Sketch>,
    /// The reference's values by their number of elements.
    expected: FxHashMap<usize, Vec<Sketch>>,
}

impl<'a> Layers<'a> {
    /// Runs `model` on the last call of a trial, and has nothing to compare it with yet.
    pub fn of(trial: &Trial, model: &'a Model) -> Option<Self> {
        let last = trial.calls.len().checked_sub(1)?;
        let entry = counterpart(&trial.reference.entries[trial.calls[last].entry], model)?;
        let (graph, mut sketches) = (&model.entries[entry].graph, FxHashMap::default());
        let mut observer = |call: usize, value: Value, tensor: &mut Tensor| {
            if call == last && graph.home(value) == Some(graph.body()) {
                sketches.insert(value, Sketch::of(&Numbers::of(tensor, graph.ty(value))));
            }
        };
        trial.observe(model, Some(&mut observer));
        Some(Self {
            graph,
            outputs: &model.entries[entry].outputs,
            sketches,
            expected: FxHashMap::default(),
        })
    }

    /// Runs `model` and the trial's reference on its last call.
    pub fn beside_reference(trial: &Trial, model: &'a Model) -> Option<Self> {
        let (reference, mut layers) =
            (Layers::of(trial, trial.reference)?, Self::of(trial, model)?);
        for sketch in reference.sketches.into_values() {
            layers.expected.entry(sketch.len).or_default().push(sketch);
        }
        Some(layers)
    }

    /// Whether the model computes these numbers anywhere, to at least `least` decibels.
    pub fn has(&self, numbers: &Numbers, least: f64) -> bool {
        let expected = Sketch::of(numbers);
        let mut rivals = self
            .sketches
            .values()
            .filter(|sketch| sketch.len == expected.len);
        rivals.any(|sketch| sketch.fidelity_to(&expected) >= least)
    }

    /// The ratio of signal to noise, in decibels, between an operator's result and the value of the
    /// reference that is most like it. A rewrite may leave a result that is like none.
    pub fn fidelity(&self, node: Node) -> Option<f64> {
        let sketch = self.sketches.get(self.graph.results(node).first()?)?;
        self.best(sketch).filter(|&fidelity| fidelity > UNRELATED)
    }

    fn best(&self, sketch: &Sketch) -> Option<f64> {
        let rivals = self.expected.get(&sketch.len)?.iter();
        rivals
            .map(|expected| sketch.fidelity_to(expected))
            .max_by(f64::total_cmp)
    }

    /// The first operator on the way to an output of the trial's reference, after which no result
    /// reaches `least` decibels.
    pub fn divergence(&self, trial: &Trial, output: usize, least: f64) -> Option<Divergence> {
        let (graph, theirs) = (
            self.graph,
            &trial.reference.entries[trial.calls.last()?.entry],
        );
        let output = *graph
            .outputs()
            .get(positions(&theirs.outputs, self.outputs).nth(output)?)?;
        let nodes = Vec::from_iter(graph.nodes(graph.body()));
        let sketches = |node| {
            graph
                .results(node)
                .iter()
                .filter_map(|value| self.sketches.get(value))
        };
        let agrees = |sketch: &Sketch| self.best(sketch).is_some_and(|found| found >= least);
        let producers = |node| {
            let used = [graph.operands(node), &graph.captures(node)].concat();
            Vec::from_iter(used.into_iter().filter_map(|value| graph.producer(value)))
        };

        // What feeds a right result is right too, though the reference may not have its like.
        let mut suspects = FxHashSet::from_iter(graph.producer(output));
        let (mut cleared, mut agreeing) = (FxHashSet::default(), FxHashSet::default());
        for &node in nodes.iter().rev() {
            let is_right = sketches(node).next().is_some() && sketches(node).all(agrees);
            if is_right && graph.producer(output) != Some(node) {
                agreeing.insert(node);
            }
            let is_proof =
                agreeing.contains(&node) && sketches(node).any(|sketch| sketch.is_telling);
            if is_proof || cleared.contains(&node) {
                cleared.extend(producers(node));
            } else if suspects.contains(&node) {
                suspects.extend(producers(node));
            }
        }
        let is_wrong = |node: &&Node| {
            // Weights that are unpacked on the way have no like in a reference that holds them whole.
            let is_computed = graph
                .operands(**node)
                .iter()
                .any(|&value| graph.home(value).is_some());
            suspects.contains(node)
                && !cleared.contains(node)
                && !agreeing.contains(node)
                && is_computed
        };
        let wrong = || nodes.iter().filter(is_wrong);
        let has_rival =
            |node: &&Node| sketches(**node).any(|sketch| self.expected.contains_key(&sketch.len));
        let &node = wrong().find(has_rival).or(wrong().next())?;
        let mut before =
            std::iter::successors(Some(node), |&node| producers(node).first().copied());
        let after = before.find(|node| agreeing.contains(node));
        Some(Divergence { node, after })
    }
}
