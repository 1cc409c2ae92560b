//! Pairs the layers of two models by what they compute, to find where they part.
//!
//! Names do not survive fusion, or another converter, so each value is known by its sketch.

use litesmith_ir::{Graph, Model, Node, Value};
use litesmith_tensor::Tensor;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::numbers::Numbers;
use crate::sketch::Sketch;
use crate::trial::{Trial, counterpart, positions};

/// Two results of a ReLU reach a few decibels by chance, and no more.
const UNRELATED: f64 = 8.0;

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
    /// The names of the reference's operators, each with the length of its result.
    named: FxHashSet<(String, usize)>,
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
            named: FxHashSet::default(),
        })
    }

    /// Runs `model` and the trial's reference on its last call.
    pub fn beside_reference(trial: &Trial, model: &'a Model) -> Option<Self> {
        let (reference, mut layers) =
            (Layers::of(trial, trial.reference)?, Self::of(trial, model)?);
        for (value, sketch) in reference.sketches {
            let place = reference
                .graph
                .producer(value)
                .map(|node| reference.graph.location(node));
            layers
                .named
                .extend(place.map(|place| (place.name().to_owned(), sketch.len)));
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
        let best = self.best(sketch, Sketch::rescaled_fidelity_to)?;
        let name = (self.graph.location(node).name().to_owned(), sketch.len);
        (best > UNRELATED || self.named.contains(&name)).then_some(best)
    }

    fn best(&self, sketch: &Sketch, measure: fn(&Sketch, &Sketch) -> f64) -> Option<f64> {
        let rivals = self.expected.get(&sketch.len)?.iter();
        rivals
            .map(|expected| measure(sketch, expected))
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
        let agrees = |sketch: &Sketch| {
            self.best(sketch, Sketch::fidelity_to)
                .is_some_and(|found| found >= least)
        };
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
