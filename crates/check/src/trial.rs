//! A run of calls, with a reference model's answers to them.

use litesmith_engine::{Engine, Error, Options};
use litesmith_ir::ops::Quantize;
use litesmith_ir::{Entry, Model, Type, Value};
use litesmith_tensor::Tensor;

use crate::flow::has_state;
use crate::numbers::{Numbers, retyped};

/// One call of the reference model.
#[derive(Debug, Clone)]
pub struct Call {
    /// The position of its entry.
    pub entry: usize,
    /// What it was given.
    pub inputs: Vec<Tensor>,
    /// What it answered.
    pub outputs: Vec<Numbers>,
}

/// Calls that are made in order, from a model's initial state.
#[derive(Debug, Clone)]
pub struct Trial<'a> {
    /// The model whose answers count as right.
    pub reference: &'a Model,
    /// How models are run. Each run of the calls has the whole budget.
    pub options: Options,
    /// The calls.
    pub calls: Vec<Call>,
}

/// Is shown the values of a call, by its position in the trial.
pub(crate) type Observer<'a> = &'a mut dyn FnMut(usize, Value, &mut Tensor);

impl<'a> Trial<'a> {
    /// Records the answers to these inputs, each for the entry at a position.
    pub fn record(
        reference: &'a Model,
        options: Options,
        calls: impl IntoIterator<Item = (usize, Vec<Tensor>)>,
    ) -> Result<Self, Error> {
        let mut engine = Engine::with_options(reference, &options)?;
        let calls = calls.into_iter();
        let calls = calls.map(|(entry, inputs)| Call::make(&mut engine, reference, entry, inputs));
        Ok(Self {
            reference,
            calls: calls.collect::<Result<_, _>>()?,
            options,
        })
    }

    /// What `model` answers to each call, in the order of the reference's outputs. The list ends
    /// at the first call that fails.
    pub fn replay(&self, model: &Model) -> Vec<Result<Vec<Numbers>, Error>> {
        self.observe(model, None)
    }

    pub(crate) fn observe(
        &self,
        model: &Model,
        mut observer: Option<Observer>,
    ) -> Vec<Result<Vec<Numbers>, Error>> {
        let mut engine = match Engine::with_options(model, &self.options) {
            Ok(engine) => engine,
            Err(error) => return vec![Err(error)],
        };
        let mut answers = Vec::new();
        for (position, call) in self.calls.iter().enumerate() {
            let mut answer = || {
                let ours = &self.reference.entries[call.entry];
                let entry = counterpart(ours, model).ok_or(Error::Entry(call.entry))?;
                let theirs = &model.entries[entry];
                let inputs = arguments(ours, &call.inputs, theirs);
                let results = match &mut observer {
                    Some(observer) => engine.observe(entry, &inputs, &mut |value, tensor| {
                        observer(position, value, tensor);
                    }),
                    None => engine.run(entry, &inputs),
                };
                let outputs = numbers(theirs, &results?);
                let order = positions(&ours.outputs, &theirs.outputs);
                Ok(order.filter_map(|at| outputs.get(at).cloned()).collect())
            };
            answers.push(answer());
            if answers.last().is_some_and(Result::is_err) {
                break;
            }
        }
        answers
    }

    /// The least trial that ends with the call at a position.
    pub fn excerpt(&self, last: usize) -> Self {
        let first = if has_state(self.reference) { 0 } else { last };
        Self {
            reference: self.reference,
            options: self.options.clone(),
            calls: self.calls[first..=last].to_vec(),
        }
    }
}

impl Call {
    pub(crate) fn make(
        engine: &mut Engine,
        model: &Model,
        entry: usize,
        inputs: Vec<Tensor>,
    ) -> Result<Self, Error> {
        let results = engine.run(entry, &inputs)?;
        Ok(Self {
            entry,
            inputs,
            outputs: numbers(&model.entries[entry], &results),
        })
    }
}

/// The position in `model` of the entry that stands for `entry`: one with the same key, or else
/// its only one.
pub fn counterpart(entry: &Entry, model: &Model) -> Option<usize> {
    let shares_a_key = |other: &Entry| other.keys().any(|key| entry.keys().any(|own| own == key));
    let lone = (model.entries.len() == 1).then_some(0);
    model.entries.iter().position(shares_a_key).or(lone)
}

/// Where each of `names` stands among `others`: by name if all are there, and else by position.
pub(crate) fn positions<'a>(
    names: &'a [String],
    others: &'a [String],
) -> impl Iterator<Item = usize> + 'a {
    let find = |name| others.iter().position(|other| other == name);
    let by_name = names != others && names.iter().all(|name| find(name).is_some());
    let names = names.iter().enumerate();
    names.map(move |(position, name)| by_name.then(|| find(name)).flatten().unwrap_or(position))
}

/// The types in which `theirs` computes with its inputs, in the order of the inputs of `ours`.
pub(crate) fn input_types(ours: &Entry, theirs: &Entry) -> Vec<Type> {
    let graph = &theirs.graph;
    let inputs = positions(&ours.inputs, &theirs.inputs).filter_map(|at| graph.inputs().get(at));
    let computed = |&input: &Value| match graph.uses(input) {
        [only] if graph.op(only.node).is::<Quantize>() => graph.results(only.node)[0],
        _ => input,
    };
    inputs
        .map(|input| graph.ty(computed(input)).clone())
        .collect()
}

/// The inputs of `ours` in the order and types of `theirs`.
pub(crate) fn arguments(ours: &Entry, inputs: &[Tensor], theirs: &Entry) -> Vec<Tensor> {
    let pairs = positions(&theirs.inputs, &ours.inputs).zip(theirs.graph.inputs());
    let argument = |(at, &to): (usize, &Value)| {
        let from = ours.graph.ty(*ours.graph.inputs().get(at)?);
        Some(retyped(inputs.get(at)?, from, theirs.graph.ty(to)))
    };
    pairs.filter_map(argument).collect()
}

fn numbers(entry: &Entry, results: &[Tensor]) -> Vec<Numbers> {
    let pairs = results.iter().zip(entry.graph.outputs());
    (pairs.map(|(tensor, &output)| Numbers::of(tensor, entry.graph.ty(output)))).collect()
}
