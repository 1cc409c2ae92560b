//! Stepping through a program: branches, loops, and the values between steps.

use litesmith_ir::ops::{Control, Effect};
use litesmith_ir::{Op, ensure, fault};
use litesmith_kernels::reference::random::Philox;
use litesmith_tensor::{Tensor, limits};
use rustc_hash::FxHashMap;

use crate::call::{Argument, Call, Outcome};
use crate::error::Result;
use crate::operators::{self, generation, recurrent};
use crate::program::{Block, Initial, Program, Slot, Step};
use crate::resources::Resources;
use crate::scaling::widened;
use crate::{Cause, Error, Options};

/// A program, and what it keeps from one call to the next.
pub(crate) struct Runner {
    program: Program,
    options: Options,
    /// Constants are read on first use. They and state tensors stay; the rest are freed.
    values: Vec<Option<Tensor>>,
    generators: FxHashMap<usize, Philox>,
}

impl Runner {
    pub fn new(program: Program, options: Options) -> Self {
        Self {
            values: vec![None; program.slots.len()],
            generators: FxHashMap::default(),
            program,
            options,
        }
    }

    pub fn run(&mut self, inputs: &[Tensor], resources: &mut Resources) -> Stepped<Vec<Tensor>> {
        let mut execution = Execution {
            program: &self.program,
            options: &self.options,
            values: &mut self.values,
            generators: &mut self.generators,
            resources,
            iterations: 0,
        };
        execution
            .block(&self.program.body, inputs.to_vec())
            .map_err(|failure| failure.at(None))
    }
}

type Stepped<T> = std::result::Result<T, Error>;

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
    options: &'a Options,
    values: &'a mut [Option<Tensor>],
    generators: &'a mut FxHashMap<usize, Philox>,
    resources: &'a mut Resources,
    iterations: usize,
}

impl<'a> Execution<'a> {
    fn read(&mut self, slot: Slot) -> Result<Tensor> {
        if let Some(tensor) = &self.values[slot] {
            return Ok(tensor.clone());
        }
        let declared = &self.program.slots[slot];
        let tensor = match &declared.initial {
            Initial::Constant(constant) => widened(constant.tensor())?,
            Initial::Zeros => recurrent::initial_state(&self.outcome(slot))?,
            Initial::Nothing => return Err(fault!("it uses a value that nothing has set").into()),
        };
        Ok(self.values[slot].insert(tensor).clone())
    }

    fn write(&mut self, slots: &[Slot], tensors: Vec<Tensor>) -> Result<()> {
        let (expected, found) = (slots.len(), tensors.len());
        ensure!(expected == found, "{found} values stand for {expected}");
        for (&slot, tensor) in slots.iter().zip(tensors) {
            self.values[slot] = Some(tensor);
        }
        Ok(())
    }

    fn free(&mut self, slots: &[Slot]) {
        slots.iter().for_each(|&slot| self.values[slot] = None);
    }

    fn outcome(&self, slot: Slot) -> Outcome<'a> {
        let declared = &self.program.slots[slot];
        Outcome::new(&declared.ty, declared.scaling.as_ref())
    }

    fn block(&mut self, block: &'a Block, arguments: Vec<Tensor>) -> Flow<Vec<Tensor>> {
        self.write(&block.parameters, arguments)?;
        for step in &block.steps {
            let blame = |failure: Failure| Failure::Inside(failure.at(Some(step)).into());
            self.step(step).map_err(blame)?;
            self.free(&step.last_uses);
        }
        let results: Result<_> = block.yields.iter().map(|&slot| self.read(slot)).collect();
        self.free(&block.leftovers);
        Ok(results?)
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
                    if self.iterations > limits::ITERATIONS {
                        return Err(Cause::Endless.into());
                    }
                    carried = self.block(body, carried)?;
                }
                carried
            }
            (Op::Control(Control::Composite(_)), [decomposition]) => {
                let arguments = self.operands(step)?;
                self.block(decomposition, arguments)?
            }
            _ => self.operator(step)?,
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
                .map(|&slot| self.outcome(slot))
                .collect(),
            intermediates: &step.intermediates,
            rounding: self.options.rounding,
        };
        call.infer(step.operands.iter().map(|slot| Some(&slots[(*slot)?].ty)))?;
        match &step.op {
            Op::State(op) => self.resources.evaluate(op, &call),
            Op::Generation(op) if step.op.spec().effect != Effect::None => {
                let generator = self.generators.entry(step.number);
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
