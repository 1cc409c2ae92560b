//! Consecutive steps, compiled for fixed shapes into tuned kernels over one arena.
//!
//! A plan starts wherever execution stands, and takes in steps for as long as each either has a
//! tuned kernel or follows from constants and shapes. It serves until an input changes its shape.

mod arena;
mod planner;
mod selection;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use litesmith_ir::Node;
use litesmith_kernels::tuned::{Cpu, Floats, Kernel};
use litesmith_tensor::{Constant, DType, Tensor};
use smallvec::SmallVec;

use crate::error::Result;
use crate::meter::Meter;
use crate::program::Slot;
pub(crate) use planner::{PackedWeights, Planner};

/// The processor and the memory that all of an engine's plans share.
pub(crate) struct Workspace {
    cpu: Cpu,
    arena: Floats,
}

impl Workspace {
    pub fn new(threads: usize) -> Self {
        Self {
            cpu: Cpu::new(threads),
            arena: Floats::default(),
        }
    }
}

/// A value from before the plan, and what the plan assumes of it.
struct Input {
    slot: Slot,
    dtype: DType,
    shape: Vec<usize>,
}

/// Where an array is kept while a plan runs.
#[derive(Clone)]
enum Place {
    Input(usize),
    Constant(Arc<Floats>),
    /// By its position in [`Plan::buffers`].
    Buffer(usize),
}

struct Instruction {
    /// The operator that its time counts for.
    node: Node,
    kernel: Box<dyn Kernel>,
    operands: Vec<Place>,
}

/// Where a value comes from.
#[derive(Clone)]
enum Source {
    Known(Constant),
    Computed(Place),
}

/// A value that outlives the plan.
struct Output {
    slot: Slot,
    shape: Vec<usize>,
    source: Source,
}

#[derive(Default)]
pub(crate) struct Plan {
    /// How many steps it stands for, which may be none.
    pub steps: usize,
    /// The [`work`](crate::work) of those steps together.
    pub work: u64,
    inputs: Vec<Input>,
    instructions: Vec<Instruction>,
    /// The part of the arena that each instruction writes.
    buffers: Vec<Range<usize>>,
    outputs: Vec<Output>,
}

impl Plan {
    /// Whether the values have the types that the plan was made for.
    pub fn fits(&self, values: &[Option<Tensor>]) -> bool {
        self.inputs.iter().all(|input| {
            let value = values[input.slot].as_ref();
            value.is_some_and(|value| value.dtype() == input.dtype && value.shape() == input.shape)
        })
    }

    /// Sets the values that later steps need. The plan must [fit](Self::fits).
    pub fn run(
        &self,
        values: &mut [Option<Tensor>],
        workspace: &mut Workspace,
        meter: &mut Meter,
    ) -> Result<()> {
        let needed = self
            .buffers
            .iter()
            .map(|buffer| buffer.end)
            .max()
            .unwrap_or(0);
        if workspace.arena.len() < needed {
            workspace.arena = Floats::zeros(needed)?;
        }
        let Workspace { cpu, arena } = workspace;
        let tensors = self
            .inputs
            .iter()
            .filter_map(|input| values[input.slot].clone());
        let tensors: Vec<_> = tensors.collect();
        if !self.instructions.is_empty() {
            // Inputs of other types lend only their shapes.
            let inputs: Vec<_> = tensors
                .iter()
                .map(|x| x.values().unwrap_or_default())
                .collect();
            cpu.enter(|| self.compute(cpu, &inputs, arena, meter));
        }
        for Output {
            slot,
            shape,
            source,
        } in &self.outputs
        {
            values[*slot] = Some(match source {
                Source::Known(constant) => constant.tensor(),
                Source::Computed(Place::Input(at)) => tensors[*at].reshaped(shape.clone())?,
                Source::Computed(Place::Constant(floats)) => {
                    Tensor::new(shape.clone(), floats.to_vec())?
                }
                Source::Computed(Place::Buffer(at)) => {
                    Tensor::new(shape.clone(), arena[self.buffers[*at].clone()].to_vec())?
                }
            });
        }
        Ok(())
    }

    fn compute(&self, cpu: &Cpu, inputs: &[Cow<[f32]>], arena: &mut [f32], meter: &mut Meter) {
        for (instruction, written) in self.instructions.iter().zip(&self.buffers) {
            let (before, rest) = arena.split_at_mut(written.start);
            let (output, after) = rest.split_at_mut(written.len());
            let operands = instruction.operands.iter().map(|place| match place {
                Place::Input(at) => &*inputs[*at],
                Place::Constant(floats) => floats,
                Place::Buffer(at) => match self.buffers[*at].clone() {
                    read if read.start < written.start => &before[read],
                    read => &after[read.start - written.end..][..read.len()],
                },
            });
            let start = meter.now();
            instruction
                .kernel
                .run(cpu, &operands.collect::<SmallVec<[_; 8]>>(), output);
            meter.record(instruction.node, start);
        }
    }
}
