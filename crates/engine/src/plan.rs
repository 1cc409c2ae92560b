//! Consecutive steps, compiled for fixed shapes into tuned kernels over one arena.
//!
//! A plan starts wherever execution stands, and takes in steps for as long as each either has a
//! tuned kernel or follows from constants and shapes. It serves until an input changes its shape.

mod arena;
mod elementwise;
mod listing;
mod movement;
mod planner;
mod products;
mod site;
mod statistics;

use std::ops::Range;
use std::sync::Arc;

use litesmith_ir::Node;
use litesmith_kernels::tuned::{Cpu, Kernel, Memory, Stock, Update};
use litesmith_tensor::{Constant, DType, Storage, Tensor};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::error::Result;
use crate::meter::Meter;
use crate::program::Slot;
pub(crate) use planner::Planner;

/// The most operands of an instruction.
const MOST_OPERANDS: usize = 16;

/// The processor and the memory that all of an engine's plans share.
pub(crate) struct Workspace {
    cpu: Cpu,
    arena: Memory,
}

impl Workspace {
    pub fn new(threads: usize) -> Self {
        Self {
            cpu: Cpu::new(threads),
            arena: Memory::default(),
        }
    }
}

/// The packed form of each step's constant weights, which outlasts a change of shapes.
#[derive(Default)]
pub(crate) struct PackedWeights {
    /// By the number of the step, and the size of the form.
    packed: FxHashMap<[usize; 2], Arc<Memory>>,
    stock: Stock,
}

/// A value from before the plan, and what the plan assumes of it.
struct Input {
    slot: Slot,
    dtype: DType,
    shape: Vec<usize>,
    /// Holds a copy of a value that is not aligned for its elements.
    realigned: Memory,
}

/// Where an array is kept while a plan runs.
#[derive(Clone)]
enum Place {
    /// An operand that is absent, which kernels see as empty.
    Nowhere,
    Input(usize),
    Constant(Arc<Memory>),
    /// By its position in [`Plan::buffers`].
    Buffer(usize),
}

struct Instruction {
    /// The operator that its time counts for.
    node: Node,
    kernel: Box<dyn Kernel>,
    operands: Vec<Place>,
    /// The elementwise operators that follow, each with its other operand.
    updates: Vec<(Box<dyn Update>, Place)>,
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
    dtype: DType,
    shape: Vec<usize>,
    source: Source,
    /// The last call's, whose memory serves again once it is no longer in use.
    last: Option<Tensor>,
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
    arena_size: usize,
    outputs: Vec<Output>,
}

impl Input {
    /// Values without bytes lend only their shapes.
    fn stored<'a>(&self, values: &'a [Option<Tensor>]) -> &'a [u8] {
        let storage = values[self.slot].as_ref().and_then(Tensor::storage);
        storage.map_or(&[], |storage| storage)
    }

    fn is_aligned(&self, bytes: &[u8]) -> bool {
        bytes.as_ptr().addr() & (self.dtype.size().unwrap_or(1) - 1) == 0
    }

    fn realign(&mut self, values: &[Option<Tensor>]) -> Result<()> {
        let stored = self.stored(values);
        match self.realigned.len() == stored.len() {
            _ if self.is_aligned(stored) => {}
            true => self.realigned.copy_from_slice(stored),
            false => self.realigned = Memory::copy_of(stored)?,
        }
        Ok(())
    }

    fn bytes<'a>(&'a self, values: &'a [Option<Tensor>]) -> &'a [u8] {
        let stored = self.stored(values);
        if self.is_aligned(stored) {
            stored
        } else {
            &self.realigned
        }
    }
}

impl Plan {
    /// Whether the values have the types that the plan was made for.
    pub fn fits(&self, values: &[Option<Tensor>]) -> bool {
        self.inputs.iter().all(|input| {
            let value = values[input.slot].as_ref();
            value.is_some_and(|value| value.dtype() == input.dtype && value.shape() == input.shape)
        })
    }

    /// Sets the values that later steps need. The plan must [fit](Self::fits). If it `recycles`,
    /// it keeps hold of them until its next run.
    pub fn run(
        &mut self,
        values: &mut [Option<Tensor>],
        workspace: &mut Workspace,
        meter: &mut Meter,
        recycles: bool,
    ) -> Result<()> {
        if workspace.arena.len() < self.arena_size {
            workspace.arena = Memory::default();
            workspace.arena = Memory::zeros(self.arena_size)?;
        }
        for input in &mut self.inputs {
            input.realign(values)?;
        }
        self.compute(values, workspace, meter);
        for output in &mut self.outputs {
            let Output { dtype, shape, .. } = output;
            let bytes = match &output.source {
                Source::Known(_) | Source::Computed(Place::Nowhere) => &[],
                Source::Computed(Place::Input(at)) => self.inputs[*at].stored(values),
                Source::Computed(Place::Constant(memory)) => memory,
                Source::Computed(Place::Buffer(at)) => &workspace.arena[self.buffers[*at].clone()],
            };
            let tensor = match (&output.source, output.last.take()) {
                (Source::Known(constant), last) => last.unwrap_or_else(|| constant.tensor()),
                (_, Some(last)) => last.refilled(bytes)?,
                (_, None) => Tensor::from_storage(*dtype, shape.clone(), Storage::copy_of(bytes))?,
            };
            output.last = recycles.then(|| tensor.clone());
            values[output.slot] = Some(tensor);
        }
        Ok(())
    }

    fn compute(&self, values: &[Option<Tensor>], workspace: &mut Workspace, meter: &mut Meter) {
        let Workspace { cpu, arena } = workspace;
        for (instruction, written) in self.instructions.iter().zip(&self.buffers) {
            let (before, rest) = arena.split_at_mut(written.start);
            let (output, after) = rest.split_at_mut(written.len());
            let arrays = Arrays {
                plan: self,
                values,
                before,
                after,
                written,
            };
            let operands = instruction.operands.iter().map(|place| arrays.at(place));
            let operands: SmallVec<[_; MOST_OPERANDS]> = operands.collect();
            let update = |start: usize, piece: &mut [u8]| {
                for (update, operand) in &instruction.updates {
                    update.apply(cpu, arrays.at(operand), start, piece);
                }
            };
            let then = (!instruction.updates.is_empty()).then_some(&update as _);
            let start = meter.now();
            instruction.kernel.run(cpu, &operands, output, then);
            meter.record(instruction.node, start);
        }
    }
}

/// What an instruction can read: all but the part of the arena that it writes.
struct Arrays<'a> {
    plan: &'a Plan,
    values: &'a [Option<Tensor>],
    before: &'a [u8],
    after: &'a [u8],
    written: &'a Range<usize>,
}

impl<'a> Arrays<'a> {
    fn at(&self, place: &'a Place) -> &'a [u8] {
        match place {
            Place::Nowhere => &[],
            Place::Input(at) => self.plan.inputs[*at].bytes(self.values),
            Place::Constant(memory) => memory,
            Place::Buffer(at) => match self.plan.buffers[*at].clone() {
                read if read.start < self.written.start => &self.before[read],
                read => &self.after[read.start - self.written.end..][..read.len()],
            },
        }
    }
}
