//! Looks for inputs that a model accepts, at two sizes, and that move its outputs.

use litesmith_engine::{Engine, Options};
use litesmith_ir::{Entry, Model, Type};
use litesmith_tensor::{Tensor, limits};
use rustc_hash::FxHashSet;

use crate::Gap;
use crate::difference::has_moved;
use crate::flow::{follows_chance, follows_inputs, has_state};
use crate::inputs::{Generator, Shapes, Spread, candidates};
use crate::trial::{Call, Trial, counterpart, input_types};

/// An entry that does less work than this is called with more kinds of input than it needs.
const CHEAP: u64 = 1 << 24;

/// The most bytes of a tensor that a check gives to the reference, or has it compute.
pub(crate) const LARGEST_TENSOR: usize = limits::CHECKED_BYTES / 4;

/// Tiny calls cost more than their work says, so their number is bounded too.
const MOST_ATTEMPTS: usize = 120;

/// Valid inputs for the entry at a position, with a dynamic batch at 1.
pub fn sample(model: &Model, entry: usize, options: &Options) -> Result<Vec<Tensor>, Gap> {
    let mut search = Search::new(model, options.clone());
    let shapes = candidates(&model.entries[entry].graph, &[], 1);
    search.first_valid(&Goal::new(entry, Vec::new()), &shapes, &Spread::ALL)?;
    Ok(search.trial.calls.remove(0).inputs)
}

impl<'a> Trial<'a> {
    /// Calls of each entry, on inputs that `candidate` can take too, and what they leave out.
    pub fn generate(reference: &'a Model, candidate: &Model, options: Options) -> (Self, Vec<Gap>) {
        let mut search = Search::new(reference, options);
        if search.trial.options.budget.is_some() && weight_bytes(reference) > limits::CHECKED_BYTES
        {
            return (search.trial, vec![Gap::TooLarge]);
        }
        let mut gaps = Vec::new();
        for (position, entry) in reference.entries.iter().enumerate() {
            let other = counterpart(entry, candidate).map(|at| &candidate.entries[at]);
            let types = other.map(|other| input_types(entry, other));
            match search.cover(&Goal::new(position, types.unwrap_or_default())) {
                Ok(found) => gaps.extend(found),
                Err(gap) => gaps.push(gap),
            }
        }
        search.revisit();
        (search.trial, gaps)
    }
}

fn weight_bytes(model: &Model) -> usize {
    let (mut seen, mut bytes) = (FxHashSet::default(), 0_usize);
    for graph in model.graphs() {
        for node in graph.walk(graph.body()) {
            let constants = graph
                .operands(node)
                .iter()
                .filter_map(|&value| graph.constant(value));
            for constant in constants.filter(|constant| seen.insert(constant.fingerprint())) {
                bytes = bytes.saturating_add(constant.footprint());
            }
        }
    }
    bytes
}

/// The entry to call, and the types in which the other model takes its inputs.
struct Goal {
    entry: usize,
    types: Vec<Type>,
}

impl Goal {
    fn new(entry: usize, types: Vec<Type>) -> Self {
        Self { entry, types }
    }
}

/// Why an attempt gave no answer.
enum Refusal {
    /// Other inputs may do.
    Invalid(Gap),
    /// None will.
    Final(Gap),
}

struct Search<'a> {
    trial: Trial<'a>,
    generator: Generator,
    /// It has made the trial's calls, and none that was dropped and may have changed its state.
    engine: Option<Engine>,
    has_state: bool,
    budget: Option<u64>,
    attempts: usize,
    /// The bytes of the largest tensor of each attempt, together. A call that fails at once spends
    /// none of the budget, but its inputs had to be drawn.
    bytes: usize,
}

impl<'a> Search<'a> {
    fn new(reference: &'a Model, options: Options) -> Self {
        Self {
            generator: Generator::new(reference),
            engine: None,
            has_state: has_state(reference),
            budget: options.budget,
            attempts: 0,
            bytes: 0,
            trial: Trial {
                reference,
                options,
                calls: Vec::new(),
            },
        }
    }

    fn entry(&self, goal: &Goal) -> &'a Entry {
        &self.trial.reference.entries[goal.entry]
    }

    /// Adds the calls of one entry, and returns what they leave out.
    fn cover(&mut self, goal: &Goal) -> Result<Vec<Gap>, Gap> {
        (self.attempts, self.bytes) = (0, 0);
        let graph = &self.entry(goal).graph;
        let mut shapes = candidates(graph, &goal.types, 1);
        let open = Shapes::open_symbols(&shapes);
        let (first, spread) = self.first_valid(goal, &shapes, &Spread::ALL)?;

        let is_cheap = first.cost(graph).work < CHEAP;
        shapes = candidates(graph, &goal.types, if is_cheap { 3 } else { 2 });
        shapes.retain(|other| other.contrast(&first, &open) > 0.0);
        shapes.sort_by_key(|other| other.contrast(&first, &open) < 1.0);
        let mut others = Spread::ALL.to_vec();
        others.retain(|&other| other != spread);
        let second = match self.first_valid(goal, &shapes, &[&[spread], &others[..]].concat()) {
            Ok((second, _)) => Some(second),
            Err(Gap::Budget | Gap::TooLarge) => return Err(Gap::Budget),
            Err(_) => None,
        };

        let shapes = second.as_ref().filter(|_| is_cheap).unwrap_or(&first);
        for (tried, spread) in others.into_iter().enumerate() {
            if self.unmoved(goal).is_empty() && !(is_cheap && tried < 2) {
                break;
            }
            match self.attempt(goal, shapes, spread) {
                Ok(call) if undefined(&call) == 0 => self.trial.calls.push(call),
                _ => self.forget(),
            }
        }
        let name = |output: usize| self.entry(goal).outputs[output].clone();
        let random = follows_chance(graph).into_iter().enumerate();
        let random = random.filter(|&(_, is_random)| is_random);
        let mut gaps = Vec::from_iter(random.map(|(output, _)| Gap::Random(name(output))));
        gaps.extend(self.unmoved(goal).into_iter().map(name).map(Gap::Unmoved));
        gaps.extend((second.is_none() && !open.is_empty()).then_some(Gap::OneSize));
        Ok(gaps)
    }

    /// Calls each entry once more, so that each sees the state that the others leave.
    fn revisit(&mut self) {
        if !self.has_state || self.trial.reference.entries.len() == 1 {
            return;
        }
        let mut firsts = self.trial.calls.clone();
        firsts.dedup_by_key(|call| call.entry);
        for call in firsts {
            match self.call(call.entry, call.inputs) {
                Ok(call) => self.trial.calls.push(call),
                Err(_) => self.forget(),
            }
        }
    }

    /// Adds a call at the first of `shapes` that the model takes, with the first spread that gives
    /// finite answers, or else the most of them.
    fn first_valid(
        &mut self,
        goal: &Goal,
        shapes: &[Shapes],
        spreads: &[Spread],
    ) -> Result<(Shapes, Spread), Gap> {
        let mut reason = None;
        for shapes in shapes {
            let mut best: Option<(usize, Spread)> = None;
            for &spread in spreads {
                match self.attempt(goal, shapes, spread) {
                    Ok(call) if undefined(&call) == 0 => {
                        self.trial.calls.push(call);
                        return Ok((shapes.clone(), spread));
                    }
                    Ok(call) if best.is_some_and(|(least, _)| least <= undefined(&call)) => {}
                    Ok(call) => best = Some((undefined(&call), spread)),
                    Err(Refusal::Invalid(gap)) => _ = reason.get_or_insert(gap),
                    Err(Refusal::Final(gap)) => {
                        self.forget();
                        return Err(reason.unwrap_or(gap));
                    }
                }
                self.forget();
            }
            if let Some((_, spread)) = best {
                if let Ok(call) = self.attempt(goal, shapes, spread) {
                    self.trial.calls.push(call);
                    return Ok((shapes.clone(), spread));
                }
                self.forget();
            }
        }
        Err(reason.unwrap_or(Gap::OneSize))
    }

    fn attempt(&mut self, goal: &Goal, shapes: &Shapes, spread: Spread) -> Result<Call, Refusal> {
        let entry = self.entry(goal);
        let cost = shapes.cost(&entry.graph);
        self.attempts += 1;
        if cost.largest > LARGEST_TENSOR {
            return Err(Refusal::Final(Gap::TooLarge));
        }
        self.bytes += cost.largest;
        let has_tried_enough = self.attempts > MOST_ATTEMPTS || self.bytes > limits::CHECKED_BYTES;
        if has_tried_enough || self.budget.is_some_and(|budget| budget < cost.work) {
            return Err(Refusal::Final(Gap::Budget));
        }
        let undrawable = |at: usize| Refusal::Final(Gap::Undrawable(entry.inputs[at].clone()));
        let inputs = self
            .generator
            .draw(&entry.graph, &goal.types, shapes, spread);
        self.call(goal.entry, inputs.map_err(undrawable)?)
    }

    fn call(&mut self, entry: usize, inputs: Vec<Tensor>) -> Result<Call, Refusal> {
        let engine = match self.engine.take() {
            Some(engine) => engine,
            None => self
                .restored()
                .map_err(|error| Refusal::Final(Gap::from_failure(&error)))?,
        };
        let engine = self.engine.insert(engine);
        let outcome = Call::make(engine, self.trial.reference, entry, inputs);
        self.budget = engine.budget();
        outcome.map_err(|error| match Gap::of(&error) {
            Some(gap) => Refusal::Final(gap),
            None => Refusal::Invalid(Gap::from_failure(&error)),
        })
    }

    /// An engine that has made the trial's calls.
    fn restored(&self) -> Result<Engine, litesmith_engine::Error> {
        let options = Options {
            budget: self.budget,
            ..self.trial.options.clone()
        };
        let mut engine = Engine::with_options(self.trial.reference, &options)?;
        for call in self.trial.calls.iter().filter(|_| self.has_state) {
            engine.run(call.entry, &call.inputs)?;
        }
        Ok(engine)
    }

    /// Undoes the last attempt.
    fn forget(&mut self) {
        if self.has_state {
            self.engine = None;
        }
    }

    /// The positions of the outputs that inputs could move, and that none has.
    fn unmoved(&self, goal: &Goal) -> Vec<usize> {
        let calls = Vec::from_iter(
            self.trial
                .calls
                .iter()
                .filter(|call| call.entry == goal.entry),
        );
        let has_moved = |output: usize| {
            let mut later = calls.iter().skip(1);
            later.any(|call| has_moved(&calls[0].outputs[output], &call.outputs[output]))
        };
        let follows = follows_inputs(&self.entry(goal).graph);
        (0..follows.len())
            .filter(|&output| follows[output] && !has_moved(output))
            .collect()
    }
}

/// How many of the answers are NaN or infinite.
fn undefined(call: &Call) -> usize {
    let values = call.outputs.iter().flat_map(|output| &output.values);
    values.filter(|value| !value.is_finite()).count()
}

#[cfg(test)]
mod tests {
    use litesmith_tensor::DType;

    use super::*;
    use crate::tests::model;

    #[test]
    fn inputs_count_against_the_limit_though_every_call_fails_at_once() {
        let failing = model(DType::I32, &[1000], |b, x| b.floor_div(x, 0.0));
        let mut search = Search::new(&failing, Options::default());
        // There is room for two more inputs.
        search.bytes = limits::CHECKED_BYTES - 2 * 4000;
        let shapes = candidates(&failing.entries[0].graph, &[], 1);
        let found = search.first_valid(&Goal::new(0, Vec::new()), &shapes, &Spread::ALL);
        assert!(matches!(found, Err(Gap::NoValidInput(_))));
        assert_eq!(search.attempts, 3);
    }
}
