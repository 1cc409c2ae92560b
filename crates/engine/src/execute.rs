//! Stepping through a program: branches, loops, and the values between steps.

use litesmith_ir::ops::{Control, Effect};
use litesmith_ir::{Op, Value, ensure, fault};
use litesmith_kernels::reference::random::Philox;
use litesmith_tensor::{Tensor, limits};
use rustc_hash::FxHashMap;

use crate::call::{Argument, Call};
use crate::error::Result;
use crate::meter::{ITERATION, Meter, REFERENCE_SLOWNESS, work};
use crate::operators::{self, generation, recurrent};
use crate::plan::{PackedWeights, Plan, Planner, Workspace};
use crate::program::{Block, Initial, Program, Slot, Step};
use crate::resources::Resources;
use crate::storage::loaded;
use crate::{Cause, Error, Rounding};

/// What all the programs of a model use.
pub(crate) struct Shared {
    pub resources: Resources,
    /// `None` keeps to the reference kernels.
    pub workspace: Option<Workspace>,
    pub rounding: Rounding,
    pub meter: Meter,
}

/// Is shown each value as it is set, and may replace it.
pub(crate) type Observer<'a> = &'a mut dyn FnMut(Value, &mut Tensor);

/// What a program keeps from one call to the next. The maps are by the number of a step.
#[derive(Default)]
struct Memory {
    /// Constants are read on first use. They and state tensors stay; the rest are freed.
    values: Vec<Option<Tensor>>,
    generators: FxHashMap<usize, Philox>,
    plans: FxHashMap<usize, Plan>,
    /// Plans of one step each, for calls that are observed.
    single_plans: FxHashMap<usize, Plan>,
    packed: PackedWeights,
}

/// A program that is ready to be called.
pub(crate) struct Runner {
    program: Program,
    memory: Memory,
}

impl Runner {
    pub fn new(program: Program) -> Self {
        let memory = Memory {
            values: vec![None; program.slots.len()],
            ..Memory::default()
        };
        Self { program, memory }
    }

    /// Returns state tensors and random generators to their start.
    pub fn forget(&mut self) {
        self.memory.generators.clear();
        for (value, declared) in self.memory.values.iter_mut().zip(&self.program.slots) {
            if matches!(declared.initial, Initial::Zeros) {
                *value = None;
            }
        }
    }

    pub fn run(
        &mut self,
        inputs: &[Tensor],
        outputs: &mut Vec<Tensor>,
        shared: &mut Shared,
        observer: Option<Observer>,
    ) -> std::result::Result<(), Error> {
        let mut execution = Execution {
            program: &self.program,
            memory: &mut self.memory,
            shared,
            observer: observer.map(|observer| observer as Observer),
            iterations: 0,
        };
        let results = execution.block_into(&self.program.body, inputs.iter().cloned(), outputs);
        results.map_err(|failure| failure.at(None))
    }
}

/// A failure on its way out of the regions around it.
enum Failure {
    Here(Cause),
    Inside(Box<Error>),
}

impl<T: Into<Cause>> From<T> for Failure {
    fn from(cause: T) -> Self {
        Self::Here(cause.into())
    }
}

impl Failure {
    /// Blames `step`, unless an operator inside it has been blamed.
    fn at(self, step: Option<&Step>) -> Error {
        let name = |step: &Step| match &step.op {
            Op::Control(Control::Custom(custom)) => {
                format!("the custom operator {:?}", custom.code)
            }
            op => op.to_string(),
        };
        match self {
            Self::Inside(error) => *error,
            Self::Here(cause) => Error::Operator {
                operator: step.map_or("the graph".into(), name),
                location: step.map(|step| step.location.clone()).unwrap_or_default(),
                cause,
            },
        }
    }
}

type Flow<T> = std::result::Result<T, Failure>;

/// One call of a program.
struct Execution<'a> {
    program: &'a Program,
    memory: &'a mut Memory,
    shared: &'a mut Shared,
    observer: Option<Observer<'a>>,
    iterations: usize,
}

impl<'a> Execution<'a> {
    fn read(&mut self, slot: Slot) -> Result<Tensor> {
        if let Some(tensor) = &self.memory.values[slot] {
            return Ok(tensor.clone());
        }
        let declared = &self.program.slots[slot];
        let tensor = match &declared.initial {
            Initial::Constant(constant) => loaded(constant)?,
            Initial::Zeros => recurrent::initial_state(&self.program.outcome(slot))?,
            Initial::Nothing => return Err(fault!("it uses a value that nothing has set").into()),
        };
        Ok(self.memory.values[slot].insert(tensor).clone())
    }

    fn write(
        &mut self,
        slots: &[Slot],
        tensors: impl IntoIterator<Item = Tensor, IntoIter: ExactSizeIterator>,
    ) -> Result<()> {
        let tensors = tensors.into_iter();
        let (expected, found) = (slots.len(), tensors.len());
        ensure!(expected == found, "{found} values stand for {expected}");
        for (&slot, tensor) in slots.iter().zip(tensors) {
            self.memory.values[slot] = Some(tensor);
        }
        Ok(())
    }

    fn show(&mut self, slots: &[Slot]) {
        let Some(observer) = &mut self.observer else {
            return;
        };
        for &slot in slots {
            if let Some(tensor) = &mut self.memory.values[slot] {
                observer(self.program.slots[slot].value, tensor);
            }
        }
    }

    fn free(&mut self, slots: &[Slot]) {
        slots
            .iter()
            .for_each(|&slot| self.memory.values[slot] = None);
    }

    fn block(&mut self, block: &'a Block, arguments: Vec<Tensor>) -> Flow<Vec<Tensor>> {
        let mut results = Vec::new();
        self.block_into(block, arguments.into_iter(), &mut results)?;
        Ok(results)
    }

    fn block_into(
        &mut self,
        block: &'a Block,
        arguments: impl ExactSizeIterator<Item = Tensor>,
        results: &mut Vec<Tensor>,
    ) -> Flow<()> {
        self.write(&block.parameters, arguments)?;
        self.show(&block.parameters);
        let mut steps = &block.steps[..];
        while let Some(first) = steps.first() {
            let blame = |failure: Failure| Failure::Inside(failure.at(Some(first)).into());
            let (done, rest) = steps.split_at(self.advance(steps).map_err(blame)?);
            self.show(&first.results);
            done.iter().for_each(|step| self.free(&step.last_uses));
            steps = rest;
        }
        for &slot in &block.yields {
            results.push(self.read(slot)?);
        }
        self.free(&block.leftovers);
        Ok(())
    }

    /// Runs the first of `steps`, or as many as one plan takes in, and returns their number.
    fn advance(&mut self, steps: &'a [Step]) -> Flow<usize> {
        let Memory {
            values,
            plans,
            single_plans,
            packed,
            ..
        } = self.memory;
        let is_observed = self.observer.is_some();
        let (plans, steps) = match self.observer {
            Some(_) => (single_plans, &steps[..1]),
            None => (plans, steps),
        };
        if let Some(workspace) = &mut self.shared.workspace {
            let number = steps[0].number;
            if !plans.get(&number).is_some_and(|plan| plan.fits(values)) {
                let planner = Planner::new(
                    self.program,
                    values,
                    workspace,
                    packed,
                    &self.shared.meter,
                    self.shared.rounding,
                );
                plans.insert(number, planner.plan(steps));
            }
            if let Some(plan) = plans.get_mut(&number).filter(|plan| plan.steps > 0) {
                self.shared.meter.charge(plan.work)?;
                // Holding on to every plan's results would keep all of a model's in memory.
                let recycles = !is_observed && plan.steps == steps.len();
                plan.run(values, workspace, &mut self.shared.meter, recycles)?;
                return Ok(plan.steps);
            }
        }
        self.step(&steps[0]).map(|()| 1)
    }

    fn step(&mut self, step: &'a Step) -> Flow<()> {
        let results = match (&step.op, &step.blocks[..]) {
            (Op::Control(Control::If(_)), [then, otherwise]) => {
                let mut arguments = self.operands(step)?;
                let holds = is_true(arguments.get(..1).unwrap_or_default())?;
                arguments.remove(0);
                self.block(if holds { then } else { otherwise }, arguments)?
            }
            (Op::Control(Control::While(_)), [condition, body]) => {
                let mut carried = self.operands(step)?;
                while is_true(&self.block(condition, carried.clone())?)? {
                    self.iterations += 1;
                    self.shared.meter.charge(ITERATION)?;
                    if self.iterations > limits::ITERATIONS {
                        return Err(Cause::Endless.into());
                    }
                    carried = self.block(body, carried)?;
                }
                carried
            }
            (Op::Control(Control::Composite(_) | Control::Kept(_)), [decomposition]) => {
                let arguments = self.operands(step)?;
                self.block(decomposition, arguments)?
            }
            _ => {
                let start = self.shared.meter.now();
                let results = self.operator(step)?;
                self.shared.meter.record(step.node, start);
                results
            }
        };
        Ok(self.write(&step.results, results)?)
    }

    fn operands(&mut self, step: &Step) -> Result<Vec<Tensor>> {
        step.operands
            .iter()
            .flatten()
            .map(|&slot| self.read(slot))
            .collect()
    }

    /// Runs an operator that has no regions.
    fn operator(&mut self, step: &'a Step) -> Result<Vec<Tensor>> {
        let slots = &self.program.slots;
        let mut argument = |slot: Slot| {
            let scaling = slots[slot].scaling.as_ref();
            self.read(slot).map(|tensor| Argument { tensor, scaling })
        };
        let arguments = step
            .operands
            .iter()
            .map(|slot| slot.map(&mut argument).transpose());
        let mut call = Call {
            op: &step.op,
            arguments: arguments.collect::<Result<_>>()?,
            outcomes: step
                .results
                .iter()
                .map(|&slot| self.program.outcome(slot))
                .collect(),
            intermediates: &step.intermediates,
            rounding: step.rounding(self.shared.rounding),
        };
        call.infer(step.operands.iter().map(|slot| Some(&slots[(*slot)?].ty)))?;
        self.shared.meter.admit(&call.outcomes)?;
        let operands = (0..call.arguments.len()).map(|at| call.shape(at).unwrap_or_default());
        let results = call.outcomes.iter().map(|outcome| &outcome.shape[..]);
        let work = work(call.op, &Vec::from_iter(operands), &Vec::from_iter(results));
        self.shared
            .meter
            .charge(work.saturating_mul(REFERENCE_SLOWNESS))?;
        match &step.op {
            Op::State(op) => self.shared.resources.evaluate(op, &call),
            Op::Generation(op) if step.op.spec().effect != Effect::None => {
                let generator = self.memory.generators.entry(step.number);
                let generator = generator.or_insert_with(|| generation::generator(op, step.number));
                generation::draw(op, generator, &call)
            }
            Op::Recurrent(_) | Op::Carried(_) => {
                // The new states follow the results, in the order of the operands.
                let mut results = operators::evaluate(call)?;
                let mut states: Vec<_> = step.operands.iter().flatten().copied().collect();
                states.retain(|&slot| matches!(slots[slot].initial, Initial::Zeros));
                self.write(
                    &states,
                    results.split_off(step.results.len().min(results.len())),
                )?;
                Ok(results)
            }
            _ => operators::evaluate(call),
        }
    }
}

fn is_true(condition: &[Tensor]) -> Result<bool> {
    match condition {
        [tensor] if tensor.len() == 1 => Ok(tensor.to_f64s()? != [0.0]),
        _ => Err(fault!("a condition must be one element").into()),
    }
}
