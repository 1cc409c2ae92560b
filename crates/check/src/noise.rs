//! Measures how far rounding alone moves a model's answers.
//!
//! The model is run again with every computed number shaken by a little more than rounding would.
//! A value at a tie or a threshold then falls on both sides of it, and a sum that cancels shows how
//! few of its digits mean anything.

use fastrand::Rng;
use litesmith_ir::ops::Quantizing;
use litesmith_ir::{Graph, Value};
use litesmith_tensor::Tensor;

use crate::difference::{distance, outliers};
use crate::numbers::{Numbers, from_parts, parts, precision, typical};
use crate::trial::Trial;

/// The least shake, as a share of a value's size. A long sum in another order is off by a tenth.
const SHAKE: f64 = 1e-5;

/// How much further than the shaken runs an answer may stray.
const MARGIN: f64 = 4.0;

/// One in this many quantized values moves by a step.
const STEPPED: u8 = 32;

/// How far the answers to a trial's last call have moved.
#[derive(Debug, Clone)]
pub(crate) struct Noise {
    outputs: Vec<Scatter>,
    runs: u64,
    /// Whether a NaN arose on the way. What a maximum or a cast makes of one is anybody's choice.
    pub met_nan: bool,
}

#[derive(Debug, Clone)]
struct Scatter {
    /// The furthest that each element has moved.
    reach: Vec<f64>,
    changes_shape: bool,
}

impl Noise {
    /// None, until [`Self::measure`] is called.
    pub fn new(outputs: &[Numbers]) -> Self {
        let scatter = |output: &Numbers| Scatter {
            reach: vec![0.0; output.values.len()],
            changes_shape: false,
        };
        Self {
            outputs: outputs.iter().map(scatter).collect(),
            runs: 0,
            met_nan: false,
        }
    }

    /// Runs the trial twice more, with opposite shakes.
    pub fn measure(&mut self, trial: &Trial) {
        self.runs += 1;
        for direction in [1.0, -1.0] {
            let mut random = Rng::with_seed(self.runs);
            let mut observer = |call: usize, value: Value, tensor: &mut Tensor| {
                let graph = &trial.reference.entries[trial.calls[call].entry].graph;
                if is_rounded(graph, value) {
                    let is_quantized = graph.ty(value).is_quantized();
                    self.met_nan |= shake(tensor, is_quantized, direction, &mut random);
                }
            };
            let answers = trial.observe(trial.reference, Some(&mut observer));
            let last = trial.calls.len() - 1;
            if let Some(Ok(found)) = answers.get(last) {
                let pairs = trial.calls[last].outputs.iter().zip(found);
                for (scatter, (expected, found)) in self.outputs.iter_mut().zip(pairs) {
                    scatter.add(expected, found);
                }
            }
        }
    }

    /// Whether rounding accounts for all that differs in the output at a position.
    pub fn explains(&self, output: usize, expected: &Numbers, found: &Numbers) -> bool {
        let Scatter {
            reach,
            changes_shape,
        } = &self.outputs[output];
        if *changes_shape || expected.shape != found.shape || reach.len() != found.values.len() {
            return *changes_shape;
        }
        // Which of two tied indices wins says nothing of how far apart they are.
        let allowed = |reach: f64| match expected.are_exact() && reach > 0.0 {
            true => f64::INFINITY,
            false => MARGIN * reach,
        };
        // Noise upstream lands on other elements in each run, so the elements that have not moved
        // that far themselves must be no more, and no worse, than those that have.
        let strays = outliers(expected, found).into_iter();
        let strays = strays.filter(|&(at, excess)| excess > allowed(reach[at]));
        let mut strays = Vec::from_iter(strays.map(|(_, excess)| excess));
        let mut reach = reach.clone();
        strays.sort_by(|a, b| b.total_cmp(a));
        reach.sort_by(|a, b| b.total_cmp(a));
        (strays.iter().zip(reach)).all(|(&excess, reach)| excess <= allowed(reach))
    }

    /// Whether rounding moves most of an output so far that a fault could hide in it.
    pub fn drowns(&self, output: usize, expected: &Numbers) -> bool {
        let scatter = &self.outputs[output];
        let wide = typical(&expected.values) / MARGIN;
        let moved = scatter.reach.iter().filter(|&&reach| reach > wide).count();
        scatter.changes_shape || 2 * moved > scatter.reach.len()
    }
}

impl Scatter {
    fn add(&mut self, expected: &Numbers, found: &Numbers) {
        if expected.shape != found.shape {
            self.changes_shape = true;
            return;
        }
        let pairs = expected.values.iter().zip(&found.values);
        for (reach, (&expected, &found)) in self.reach.iter_mut().zip(pairs) {
            *reach = reach.max(distance(expected, found));
        }
    }
}

/// Whether arithmetic gives a value. A copy or a maximum is exact, and may be compared for equality.
fn is_rounded(graph: &Graph, value: Value) -> bool {
    let is_real = precision(graph.dtype(value)) > 0.0 || graph.ty(value).is_quantized();
    let computes = |node| {
        graph.regions(node).is_empty() && graph.op(node).spec().quantize != Quantizing::Copies
    };
    is_real && graph.producer(value).is_some_and(computes)
}

/// Moves each element a little, and returns whether one is NaN.
fn shake(tensor: &mut Tensor, is_quantized: bool, direction: f64, random: &mut Rng) -> bool {
    let Ok(mut values) = parts(tensor).to_f64s() else {
        return false;
    };
    let (share, usual) = (SHAKE.max(precision(tensor.dtype())), typical(&values));
    // Counts, masks and the results of rounding are exact, however they are computed.
    let are_whole = values.iter().all(|x| x.fract() == 0.0 && x.abs() < 1e6);
    for value in &mut values {
        let sign = if random.bool() { direction } else { -direction };
        if is_quantized {
            *value += sign * f64::from(random.u8(..STEPPED) == 0);
        } else if !are_whole && value.is_normal() {
            // A sum near zero has the error of its terms, which are as large as its neighbours.
            *value += sign * (0.5 + random.f64() / 2.0) * share * (value.abs() + usual);
        }
    }
    if let Some(shaken) = from_parts(tensor.dtype(), tensor.shape(), &values) {
        *tensor = shaken;
    }
    values.iter().any(|value| value.is_nan())
}

/// Inputs that are near these, and at no tie that these are at.
pub(crate) fn nudged(inputs: &[Tensor], random: &mut Rng) -> Vec<Tensor> {
    let mut nudge = |tensor: &Tensor| {
        let mut values = parts(tensor).to_f64s().ok()?;
        let fractions = values.iter_mut().filter(|value| value.fract() != 0.0);
        fractions.for_each(|value| *value *= 1.0 - random.f64() / 100.0);
        from_parts(tensor.dtype(), tensor.shape(), &values)
            .filter(|_| precision(tensor.dtype()) > 0.0)
    };
    (inputs
        .iter()
        .map(|tensor| nudge(tensor).unwrap_or_else(|| tensor.clone())))
    .collect()
}
