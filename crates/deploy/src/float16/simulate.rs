//! Runs a model with every number that the target holds rounded to float16.

use half::f16;
use half::slice::HalfFloatSliceExt;
use half::vec::HalfFloatVecExt;
use litesmith_check::{Numbers, Trial};
use litesmith_engine::{Engine, Error};
use litesmith_ir::{Graph, Location, Model, Node, Notice, Use, Value};
use litesmith_optimize::target::Target;
use litesmith_tensor::{DType, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};

use super::measure::Peaks;
use super::{LARGEST, SOUND, fidelity, notice, pairs};

/// How a model has fared in float16.
pub(super) struct Simulation {
    /// Whether each output is finite wherever it is in float32.
    pub is_finite: bool,
    /// The signal over the noise, in decibels, of the worst output.
    pub fidelity: f64,
    /// Each operator or input that is not finite though its operands are, by name and place.
    origins: Vec<(String, Location)>,
}

impl Simulation {
    pub fn run(
        model: &Model,
        target: &Target,
        trial: &Trial,
        peaks: &[Peaks],
    ) -> Result<Self, Error> {
        let mut rounded = model.clone();
        let graphs = rounded.entries.iter_mut().map(|entry| &mut entry.graph);
        let held: Vec<_> = graphs.map(|graph| round_constants(graph, target)).collect();
        let mut engine = Engine::with_options(&rounded, &trial.options)?;
        let (mut answers, mut origins) = (Vec::new(), Vec::new());
        for call in &trial.calls {
            let (entry, peaks) = (&rounded.entries[call.entry], &peaks[call.entry]);
            let (graph, mut spoiled) = (&entry.graph, FxHashSet::default());
            let outputs = engine.observe(call.entry, &call.inputs, &mut |value, tensor| {
                if graph.dtype(value) != DType::F32 {
                    return;
                }
                let producer = graph.producer(value);
                let sums = producer.filter(|&node| target.refusal(graph, node).is_none());
                let has_overflowed = sums.is_some_and(|node| peaks.of_sums(node) > LARGEST);
                if held[call.entry].contains(&value) {
                    *tensor = round(tensor, has_overflowed);
                }
                let numbers = tensor.values::<f32>().unwrap_or_default();
                if numbers.iter().all(|number| number.is_finite()) {
                    return;
                }
                let mut operands = producer.iter().flat_map(|&node| graph.operands(node));
                if !operands.any(|operand| spoiled.contains(operand)) {
                    let origin = describe(graph, value, producer);
                    origins.extend((!origins.contains(&origin)).then_some(origin));
                }
                spoiled.insert(value);
            });
            let Ok(outputs) = outputs else {
                // What overflowed has become a size or an index.
                return Ok(Self {
                    is_finite: false,
                    fidelity: f64::NEG_INFINITY,
                    origins,
                });
            };
            let typed = outputs.iter().zip(graph.outputs());
            answers.push(
                typed
                    .map(|(tensor, &v)| Numbers::of(tensor, graph.ty(v)))
                    .collect(),
            );
        }
        let stays_finite = |(expected, found): (&Numbers, &Numbers)| {
            let mut both = expected.values.iter().zip(&found.values);
            both.all(|(expected, found)| found.is_finite() || !expected.is_finite())
        };
        let is_finite = pairs(trial, &answers).all(stays_finite);
        Ok(Self {
            is_finite,
            fidelity: if is_finite {
                fidelity(trial, &answers)
            } else {
                f64::NEG_INFINITY
            },
            origins,
        })
    }

    /// Names the overflows, unless the outputs are sound all the same, as after `1 / (1 + exp(x))`.
    pub fn harmful_overflows(&self, notices: &mut Vec<Notice>) -> Vec<Location> {
        if self.fidelity >= SOUND {
            return Vec::new();
        }
        let harm = if self.is_finite {
            "wrong"
        } else {
            "NaN or infinite"
        };
        for (what, location) in &self.origins {
            let message = format!(
                "outputs are {harm} unless the target computes in float32, since {what} overflows float16"
            );
            notices.push(notice(message, location));
        }
        if self.origins.is_empty() {
            let message =
                "float16 has too few digits for this model, so have the target compute in float32";
            notices.push(notice(message, &Location::default()));
        }
        self.origins
            .iter()
            .map(|(_, location)| location.clone())
            .collect()
    }
}

fn describe(graph: &Graph, value: Value, producer: Option<Node>) -> (String, Location) {
    match producer {
        Some(node) => (graph.op(node).to_string(), graph.location(node).clone()),
        None => (
            "an input".to_owned(),
            Location::new(graph.name(value).unwrap_or_default(), None),
        ),
    }
}

/// Rounds the constants of the operators that the target takes, and returns their other values.
fn round_constants(graph: &mut Graph, target: &Target) -> FxHashSet<Value> {
    let (mut held, mut rounded) = (FxHashSet::default(), FxHashMap::default());
    for node in graph.walk(graph.body()) {
        if target.refusal(graph, node).is_some() {
            continue;
        }
        held.extend(graph.operands(node).iter().chain(graph.results(node)));
        for (position, value) in graph.operands(node).to_vec().into_iter().enumerate() {
            if let Some(constant) = graph
                .constant(value)
                .filter(|c| c.dtype() == DType::F32)
                .cloned()
            {
                let add = || graph.add_constant(round(&constant.tensor(), false).into());
                let value = *rounded.entry(value).or_insert_with(add);
                graph.set_operand(Use { node, position }, value);
            }
        }
    }
    held
}

/// The nearest float16 numbers, or infinities after a sum that has overflowed.
fn round(tensor: &Tensor, has_overflowed: bool) -> Tensor {
    let numbers = tensor.values::<f32>().unwrap_or_default();
    let halves = match has_overflowed {
        true => vec![f16::INFINITY; numbers.len()],
        false => Vec::<f16>::from_f32_slice(&numbers),
    };
    Tensor::new(tensor.shape(), halves.to_f32_vec()).unwrap_or_else(|_| tensor.clone())
}
