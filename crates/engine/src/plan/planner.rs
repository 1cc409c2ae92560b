//! Following shapes and constants through steps, to make a plan of them.

use std::sync::Arc;

use litesmith_ir::ops::{Effect, Generation, Image, Layout, Quantizing, Role};
use litesmith_ir::{Known, Op, Type};
use litesmith_kernels::tuned::rearrangement::rearrangement;
use litesmith_kernels::tuned::{Cpu, Floats, Kernel};
use litesmith_tensor::{Constant, DType, Tensor};
use rustc_hash::FxHashMap;

use super::arena::{self, Lifetime};
use super::selection::{Selected, Site};
use super::{Input, Instruction, Output, Place, Plan, Source, Workspace};
use crate::call::{Argument, Call, Outcome, bounds, infer};
use crate::program::{Initial, Program, Slot, Step};
use crate::scaling::widened;
use crate::{Rounding, operators, work};

/// The packed form of each step's constant weights, which outlasts a change of shapes.
pub(crate) type PackedWeights = FxHashMap<usize, Arc<Floats>>;

/// What the planner knows of a value.
#[derive(Clone)]
pub(super) struct Fact {
    pub dtype: DType,
    pub shape: Vec<usize>,
    source: Source,
}

impl Fact {
    fn known(constant: Constant) -> Self {
        Self {
            dtype: constant.dtype(),
            shape: constant.shape().to_vec(),
            source: Source::Known(constant),
        }
    }

    pub fn constant(&self) -> Option<&Constant> {
        match &self.source {
            Source::Known(constant) => Some(constant),
            Source::Computed(_) => None,
        }
    }

    fn len(&self) -> usize {
        self.shape.iter().product()
    }
}

pub(crate) struct Planner<'a> {
    program: &'a Program,
    values: &'a [Option<Tensor>],
    cpu: &'a Cpu,
    packed: &'a mut PackedWeights,
    rounding: Rounding,
    plan: Plan,
    /// The work of the step that is being planned.
    work: u64,
    lifetimes: Vec<Lifetime>,
    /// The values from before the plan that it has looked at.
    given: FxHashMap<Slot, Fact>,
    /// The results of its steps that are still needed.
    made: FxHashMap<Slot, Fact>,
}

impl<'a> Planner<'a> {
    pub fn new(
        program: &'a Program,
        values: &'a [Option<Tensor>],
        workspace: &'a Workspace,
        packed: &'a mut PackedWeights,
        rounding: Rounding,
    ) -> Self {
        Self {
            program,
            values,
            cpu: &workspace.cpu,
            packed,
            rounding,
            plan: Plan::default(),
            work: 0,
            lifetimes: Vec::new(),
            given: FxHashMap::default(),
            made: FxHashMap::default(),
        }
    }

    /// Plans as many of `steps` as it can. A step that fails is left for the reference kernels to
    /// report.
    pub fn plan(mut self, steps: &'a [Step]) -> Plan {
        for step in steps {
            let Some(results) = self.step(step) else {
                break;
            };
            self.made.extend(step.results.iter().copied().zip(results));
            for slot in &step.last_uses {
                self.made.remove(slot);
            }
            self.plan.steps += 1;
            self.plan.work = self.plan.work.saturating_add(self.work);
        }
        for (slot, Fact { shape, source, .. }) in self.made {
            if let Source::Computed(Place::Buffer(buffer)) = source {
                self.lifetimes[buffer].until = usize::MAX;
            }
            self.plan.outputs.push(Output {
                slot,
                shape,
                source,
            });
        }
        self.plan.buffers = arena::place(&self.lifetimes);
        self.plan
    }

    fn fact(&mut self, slot: Slot) -> Option<Fact> {
        if let Some(fact) = self.made.get(&slot).or(self.given.get(&slot)) {
            return Some(fact.clone());
        }
        let tensor = match &self.program.slots[slot].initial {
            Initial::Constant(constant) => return Some(Fact::known(constant.clone())),
            Initial::Zeros => return None,
            Initial::Nothing => self.values[slot].as_ref()?,
        };
        let (dtype, shape) = (tensor.dtype(), tensor.shape().to_vec());
        let fact = Fact {
            dtype,
            shape: shape.clone(),
            source: Source::Computed(Place::Input(self.plan.inputs.len())),
        };
        self.plan.inputs.push(Input { slot, dtype, shape });
        self.given.insert(slot, fact.clone());
        Some(fact)
    }

    fn step(&mut self, step: &'a Step) -> Option<Vec<Fact>> {
        let spec = step.op.spec();
        if spec.effect != Effect::None || !spec.is_inferred() || matches!(step.op, Op::State(_)) {
            return None;
        }
        let operands = step
            .operands
            .iter()
            .map(|slot| slot.map_or(Some(None), |slot| self.fact(slot).map(Some)));
        let operands: Vec<_> = operands.collect::<Option<_>>()?;
        let outcomes = self.outcomes(step, &operands)?;
        let shapes = operands
            .iter()
            .map(|fact| fact.as_ref().map_or(&[][..], |fact| &fact.shape));
        let results = outcomes.iter().map(|outcome| &outcome.shape[..]);
        self.work = work(&step.op, &Vec::from_iter(shapes), &Vec::from_iter(results));
        let known =
            |tensors: Vec<Tensor>| tensors.into_iter().map(|x| Fact::known(x.into())).collect();
        let first = operands.first()?.as_ref()?;
        if let Op::Generation(Generation::ShapeOf(_)) = step.op {
            let sizes: Vec<_> = first.shape.iter().map(|&size| size as i64).collect();
            return Some(known(vec![
                Tensor::from_i64s(outcomes[0].dtype, [sizes.len()], &sizes).ok()?,
            ]));
        }
        if operands
            .iter()
            .flatten()
            .all(|fact| fact.constant().is_some())
        {
            let tensors = operands
                .iter()
                .map(|fact| widened(fact.as_ref()?.constant()?.tensor()).ok());
            return self.evaluate(step, tensors.collect(), outcomes).map(known);
        }

        // What steers an operator must be known, and all else must be floats.
        let suits = |(position, fact): (usize, &Option<Fact>)| {
            fact.as_ref()
                .is_none_or(|fact| match steers(step, position) {
                    true => fact.constant().is_some(),
                    false => fact.dtype == DType::F32 && fact.len() > 0,
                })
        };
        let floats = |outcome: &Outcome| outcome.dtype == DType::F32 && !outcome.shape.contains(&0);
        if !operands.iter().enumerate().all(suits) || !outcomes.iter().all(floats) {
            return None;
        }
        let only_copies =
            spec.quantize == Quantizing::Copies && step.op.activation().and_then(bounds).is_none();
        let sources = match &step.op {
            Op::Layout(Layout::Reshape(_) | Layout::ExpandDims(_) | Layout::Squeeze(_)) => {
                vec![first.source.clone()]
            }
            Op::Image(Image::ResizeNearestNeighbor(_)) => {
                self.rearrange(step, &operands, &outcomes)?
            }
            _ if only_copies => self.rearrange(step, &operands, &outcomes)?,
            _ => vec![self.compute(step, &operands, &outcomes[0].shape)?],
        };
        let fact = |(outcome, source): (Outcome, Source)| Fact {
            dtype: outcome.dtype,
            shape: outcome.shape,
            source,
        };
        Some(outcomes.into_iter().zip(sources).map(fact).collect())
    }

    fn outcomes(&self, step: &Step, operands: &[Option<Fact>]) -> Option<Vec<Outcome<'a>>> {
        let ty = |(fact, slot): (&Option<Fact>, &Option<Slot>)| {
            let (fact, declared) = (fact.as_ref()?, &self.program.slots[(*slot)?]);
            let mut ty = Type::fixed(fact.dtype, &fact.shape);
            ty.quantization = declared.ty.quantization.clone();
            Some(ty)
        };
        let types: Vec<_> = operands.iter().zip(&step.operands).map(ty).collect();
        let known = types.iter().zip(operands).map(|(ty, fact)| {
            Some(Known {
                ty: ty.as_ref()?,
                constant: fact.as_ref()?.constant(),
                contents: None,
            })
        });
        let mut outcomes: Vec<_> = step
            .results
            .iter()
            .map(|&slot| self.program.outcome(slot))
            .collect();
        infer(&step.op, &known.collect::<Vec<_>>(), &mut outcomes).ok()?;
        Some(outcomes)
    }

    /// Runs a step's reference kernel now.
    fn evaluate(
        &self,
        step: &Step,
        tensors: Vec<Option<Tensor>>,
        outcomes: Vec<Outcome>,
    ) -> Option<Vec<Tensor>> {
        let argument = |(tensor, slot): (Option<Tensor>, &Option<Slot>)| {
            Some(Argument {
                tensor: tensor?,
                scaling: self.program.slots[(*slot)?].scaling.as_ref(),
            })
        };
        let call = Call {
            op: &step.op,
            arguments: tensors
                .into_iter()
                .zip(&step.operands)
                .map(argument)
                .collect(),
            outcomes,
            intermediates: &step.intermediates,
            rounding: self.rounding,
        };
        operators::evaluate(call).ok()
    }

    /// Plans an operator that only moves elements, by seeing where it moves their numbers.
    fn rearrange(
        &mut self,
        step: &Step,
        operands: &[Option<Fact>],
        outcomes: &[Outcome],
    ) -> Option<Vec<Source>> {
        let (mut tensors, mut places, mut lengths, mut next) =
            (Vec::new(), Vec::new(), Vec::new(), 1_u32);
        for (position, fact) in operands.iter().enumerate() {
            let fact = fact.as_ref()?;
            tensors.push(Some(if steers(step, position) {
                fact.constant()?.tensor()
            } else {
                let numbers = next..next.checked_add(fact.len().try_into().ok()?)?;
                next = numbers.end;
                places.push(place(fact)?);
                lengths.push(fact.len());
                Tensor::new(fact.shape.clone(), numbers.collect()).ok()?
            }));
        }
        let numbered = outcomes.iter().map(|outcome| Outcome {
            dtype: DType::U32,
            ..outcome.clone()
        });
        let results = self.evaluate(step, tensors, numbered.collect())?;
        let emit = |numbers: &Tensor| {
            let kernel = rearrangement(&lengths, &numbers.values().ok()?)?;
            Some(Source::Computed(self.emit(
                step,
                kernel,
                places.clone(),
                numbers.len(),
            )))
        };
        results.iter().map(emit).collect()
    }

    /// Plans an operator that has a kernel of its own.
    fn compute(
        &mut self,
        step: &Step,
        operands: &[Option<Fact>],
        output: &[usize],
    ) -> Option<Source> {
        let site = Site {
            cpu: self.cpu,
            op: &step.op,
            operands,
            output,
        };
        let fact = |position: usize| operands.get(position)?.as_ref();
        let places = |positions: &[usize]| {
            positions
                .iter()
                .filter_map(|&at| fact(at))
                .map(place)
                .collect::<Option<Vec<_>>>()
        };
        let (kernel, places) = match site.select()? {
            Selected::Direct(kernel, positions) => (kernel, places(positions)?),
            Selected::Packed(product, positions) => {
                let mut places = places(positions)?;
                places.insert(
                    1,
                    self.pack(step, fact(1)?, product.packing, product.packed_len)?,
                );
                (product.multiplication, places)
            }
        };
        Some(Source::Computed(self.emit(
            step,
            kernel,
            places,
            output.iter().product(),
        )))
    }

    /// Packs a step's weights: now if they are known, and else each time that the plan runs.
    fn pack(
        &mut self,
        step: &Step,
        weights: &Fact,
        packing: Box<dyn Kernel>,
        len: usize,
    ) -> Option<Place> {
        let Some(constant) = weights.constant() else {
            return Some(self.emit(step, packing, vec![place(weights)?], len));
        };
        if let Some(packed) = self.packed.get(&step.number) {
            return Some(Place::Constant(Arc::clone(packed)));
        }
        let mut packed = Floats::zeros(len).ok()?;
        packing.run(self.cpu, &[&constant.tensor().values().ok()?], &mut packed);
        constant.release();
        let packed = Arc::new(packed);
        // Weights that were computed may depend on shapes.
        if matches!(
            self.program.slots[step.operands[1]?].initial,
            Initial::Constant(_)
        ) {
            self.packed.insert(step.number, Arc::clone(&packed));
        }
        Some(Place::Constant(packed))
    }

    fn emit(
        &mut self,
        step: &Step,
        kernel: Box<dyn Kernel>,
        operands: Vec<Place>,
        len: usize,
    ) -> Place {
        let now = self.lifetimes.len();
        for operand in &operands {
            if let Place::Buffer(buffer) = *operand {
                self.lifetimes[buffer].until = now;
            }
        }
        self.lifetimes.push(Lifetime { len, until: now });
        self.plan.instructions.push(Instruction {
            node: step.node,
            kernel,
            operands,
        });
        Place::Buffer(now)
    }
}

/// Whether an operand says what to do, rather than holding numbers to do it with.
fn steers(step: &Step, position: usize) -> bool {
    let role = step.op.spec().operand(position).map(|operand| operand.role);
    matches!(role, Some(Role::Index | Role::Control))
}

/// Where a kernel finds a value. A constant is copied, so that it is aligned.
fn place(fact: &Fact) -> Option<Place> {
    match &fact.source {
        Source::Computed(place) => Some(place.clone()),
        Source::Known(constant) => {
            let mut floats = Floats::zeros(constant.len()).ok()?;
            floats.copy_from_slice(&constant.tensor().values().ok()?);
            Some(Place::Constant(Arc::new(floats)))
        }
    }
}
