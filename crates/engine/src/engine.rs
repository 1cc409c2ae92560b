//! A model that is ready to be called.

use litesmith_ir::{Dim, Model, Symbol, Type, Value};
use litesmith_kernels::Rounding;
use litesmith_tensor::{DType, Tensor};
use rustc_hash::FxHashMap;

use crate::execute::{Observer, Runner, Shared};
use crate::meter::Meter;
use crate::plan::Workspace;
use crate::program::Program;
use crate::resources::Resources;
use crate::{Error, Timing};

/// Which kernels compute real numbers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Kernels {
    /// The fast ones, for each operator that has one.
    #[default]
    Tuned,
    /// Only the plain ones, which folding uses too.
    Reference,
}

/// How an [`Engine`] computes.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Which kernels compute real numbers.
    pub kernels: Kernels,
    /// How many threads the tuned kernels use. With fewer than two they use the caller's.
    pub threads: usize,
    /// Whose integer arithmetic quantized operators follow.
    pub rounding: Rounding,
    /// The most [`work`](crate::work) that the initializer and all calls together may do.
    pub budget: Option<u64>,
    /// The most bytes that a computed tensor may take, where that is less than the limits allow.
    pub largest: Option<usize>,
}

struct Entry {
    names: Vec<String>,
    types: Vec<Type>,
    /// The types of the last inputs that were found to fit.
    accepted: Option<Vec<(DType, Vec<usize>)>>,
    runner: Runner,
}

/// A model that is ready to be called, and the state that it keeps between calls.
pub struct Engine {
    entries: Vec<Entry>,
    initializer: Option<Runner>,
    shared: Shared,
}

impl Engine {
    /// Prepares a model with the default options, and runs its initializer.
    pub fn new(model: &Model) -> Result<Self, Error> {
        Self::with_options(model, &Options::default())
    }

    /// Prepares a model, and runs its initializer.
    pub fn with_options(model: &Model, options: &Options) -> Result<Self, Error> {
        let runner = |graph| Runner::new(Program::new(graph));
        let entries = model.entries.iter().map(|entry| Entry {
            names: entry.inputs.clone(),
            types: entry
                .graph
                .inputs()
                .iter()
                .map(|&input| entry.graph.ty(input).clone())
                .collect(),
            accepted: None,
            runner: runner(&entry.graph),
        });
        let shared = Shared {
            resources: Resources::default(),
            workspace: (options.kernels == Kernels::Tuned).then(|| Workspace::new(options.threads)),
            rounding: options.rounding,
            meter: Meter {
                budget: options.budget,
                largest: options.largest,
                timings: None,
            },
        };
        let mut engine = Self {
            entries: entries.collect(),
            initializer: model.initializer.as_ref().map(runner),
            shared,
        };
        engine.reset().map(|()| engine)
    }

    /// Returns to the state before the first call, but keeps its plans and packed weights.
    pub fn reset(&mut self) -> Result<(), Error> {
        self.shared.resources = Resources::default();
        self.entries
            .iter_mut()
            .for_each(|entry| entry.runner.forget());
        if let Some(initializer) = &mut self.initializer {
            initializer.forget();
            initializer.run(&[], &mut Vec::new(), &mut self.shared, None)?;
        }
        Ok(())
    }

    /// Calls the entry at a position of [`Model::entries`], with its inputs in order.
    pub fn run(&mut self, entry: usize, inputs: &[Tensor]) -> Result<Vec<Tensor>, Error> {
        let mut outputs = Vec::new();
        self.run_into(entry, inputs, &mut outputs)?;
        Ok(outputs)
    }

    /// As [`Self::run`], with the results in place of what `outputs` holds.
    ///
    /// If every operator has a tuned kernel, a call allocates nothing once one has been made with
    /// inputs of the same shapes, unless that call's results are still in use.
    pub fn run_into(
        &mut self,
        entry: usize,
        inputs: &[Tensor],
        outputs: &mut Vec<Tensor>,
    ) -> Result<(), Error> {
        outputs.clear();
        self.call(entry, inputs, outputs, None)
    }

    /// As [`Self::run`], one operator at a time. `observer` is shown each input, parameter and
    /// result as soon as it is set, in loops and branches too, and may put another of the same
    /// type in its place. It is not shown constants, nor every result that nothing uses.
    pub fn observe(
        &mut self,
        entry: usize,
        inputs: &[Tensor],
        observer: &mut dyn FnMut(Value, &mut Tensor),
    ) -> Result<Vec<Tensor>, Error> {
        let mut outputs = Vec::new();
        self.call(entry, inputs, &mut outputs, Some(observer))?;
        Ok(outputs)
    }

    /// Calls an entry as [`Self::run`] does, and says when each operator ran.
    pub fn profile(&mut self, entry: usize, inputs: &[Tensor]) -> Result<Vec<Timing>, Error> {
        self.shared.meter.timings = Some(Vec::new());
        let outcome = self.run(entry, inputs);
        let timings = self.shared.meter.timings.take();
        outcome.map(|_| timings.unwrap_or_default())
    }

    /// What is left of [`Options::budget`].
    pub fn budget(&self) -> Option<u64> {
        self.shared.meter.budget
    }

    fn call(
        &mut self,
        entry: usize,
        inputs: &[Tensor],
        outputs: &mut Vec<Tensor>,
        observer: Option<Observer>,
    ) -> Result<(), Error> {
        let entry = self.entries.get_mut(entry).ok_or(Error::Entry(entry))?;
        let types = inputs.iter().map(|input| (input.dtype(), input.shape()));
        let accepted = entry
            .accepted
            .iter()
            .flatten()
            .map(|(dtype, shape)| (*dtype, &shape[..]));
        if entry.accepted.is_none() || !types.clone().eq(accepted) {
            entry.check(inputs)?;
            entry.accepted = Some(
                types
                    .map(|(dtype, shape)| (dtype, shape.to_vec()))
                    .collect(),
            );
        }
        entry
            .runner
            .run(inputs, outputs, &mut self.shared, observer)
    }
}

impl Entry {
    fn check(&self, inputs: &[Tensor]) -> Result<(), Error> {
        let (expected, found) = (self.types.len(), inputs.len());
        if expected != found {
            return Err(Error::InputCount { expected, found });
        }
        // The graph relies on axes that share a symbol having one size.
        let mut sizes = FxHashMap::<Symbol, usize>::default();
        for (position, (ty, input)) in self.types.iter().zip(inputs).enumerate() {
            let mut expected = ty.clone();
            let decided = |dim: &Dim| Some(Dim::from(*sizes.get(&dim.symbol()?)?));
            expected.shape = ty
                .shape
                .iter()
                .map(|dim| decided(dim).unwrap_or(dim.clone()))
                .collect();
            let found = Type::fixed(input.dtype(), input.shape());
            let mut symbols = ty.shape.iter().map(Dim::symbol).zip(input.shape());
            let consistent = symbols.all(|(symbol, &size)| {
                symbol.is_none_or(|symbol| *sizes.entry(symbol).or_insert(size) == size)
            });
            if !consistent || !expected.is_compatible(&found) {
                return Err(Error::Input {
                    name: self.names.get(position).cloned().unwrap_or_default(),
                    expected,
                    found,
                });
            }
        }
        Ok(())
    }
}
