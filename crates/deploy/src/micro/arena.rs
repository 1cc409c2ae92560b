//! Follows TFLite Micro's allocator on a 64-bit host, to learn how large an arena it needs.
//!
//! Tensors share the arena's front. What lasts is stacked from its back. While the model is set up,
//! the front holds the kernels' and the planner's own working data, which can be the larger part.

use std::collections::BTreeSet;

use litesmith_ir::Op;
use litesmith_ir::ops::{AssignVariable, Role, VarHandle};
use litesmith_tflite::outline::{Kind, Operator, Outline, Subgraph, Tensor};
use rustc_hash::FxHashSet;

use super::demands::{Demand, EVALUATED_TENSOR, bytes, list};
use super::kernels::Kernel;
use super::lifetimes::Lifetimes;
use super::placement::{complete, span};
use super::{ALIGNMENT, TooLarge};

/// The bytes of the runtime's own structures, in a build that can decompress weights. In any other
/// they are no larger.
mod size {
    /// The allocators and the planner, in the larger form that records what they do.
    pub const ALLOCATORS: u64 = 448;
    pub const POINTER: u64 = 8;
    /// The object that holds the variables.
    pub const VARIABLES: u64 = 16;
    pub const VARIABLE: u64 = 40;
    /// The object that allocates operators' options.
    pub const OPTIONS_ALLOCATOR: u64 = 16;
    pub const SUBGRAPH: u64 = 24;
    pub const OPERATOR: u64 = 64;
    /// A tensor as applications see it, and as kernels do when they are prepared.
    pub const TENSOR: u64 = 64;
    pub const QUANTIZATION: u64 = 24;
    /// A kernel's request for a scratch buffer.
    pub const REQUEST: u64 = 16;
    /// What the allocator notes of each tensor and scratch buffer.
    pub const RECORD: u64 = 32;
    /// What the planner notes of each that it places.
    pub const PLACEMENT: u64 = 40;
}

/// How many more requests for scratch buffers the allocator keeps room for.
const SPARE_REQUESTS: u64 = 12;

/// The runtime's structures differ a little between releases, so this share of them is added.
const MARGIN: u64 = 256;

/// The memory that a file needs with the reference kernels.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Arena {
    /// All of it.
    pub bytes: u64,
    /// The part that computed tensors and scratch buffers share.
    pub tensor_bytes: u64,
    /// The part that holds variables and recurrent layers' state.
    pub state_bytes: u64,
    /// How many resource variables there are.
    pub variables: usize,
    /// Whether the file has a memory plan.
    pub is_planned: bool,
    /// The shared bytes that are in use during each operator of the first subgraph.
    pub timeline: Vec<u64>,
    /// The operators whose kernels' needs are not known, and so not counted.
    pub uncounted: Vec<String>,
}

/// The bytes that are stacked from the arena's back.
struct Back(u64);

impl Back {
    fn take(&mut self, bytes: u64, alignment: u64) {
        self.0 = (self.0 + bytes).next_multiple_of(alignment);
    }

    fn take_buffer(&mut self, bytes: u64) {
        self.take(bytes, ALIGNMENT);
    }

    fn take_structures(&mut self, bytes: u64, count: usize) {
        self.take(bytes * count as u64, size::POINTER);
    }
}

impl Arena {
    /// Works out the arena of a file as it is, with or without a plan.
    pub fn of(outline: &Outline) -> Result<Self, TooLarge> {
        let lifetimes = Lifetimes::of(outline)?;
        let planned: Vec<_> = outline.tensors().map(|tensor| tensor.offset).collect();
        let offsets = complete(&lifetimes, &planned);
        let tensor_bytes = span(&lifetimes.buffers, &offsets);

        let handles = outline.operators().filter_map(|(_, each)| variable(each));
        let variables = FxHashSet::from_iter(handles).len();
        let mut back = before_kernels_are_prepared(outline, variables);
        let (mut needed, mut requests, mut state_bytes) = (0, SPARE_REQUESTS, 0);
        let mut assigned = FxHashSet::default();
        for (subgraph, operator) in outline.operators() {
            let demand = Demand::of(subgraph, operator);
            demand
                .lasting
                .iter()
                .for_each(|&bytes| back.take_buffer(bytes));
            if let Some((name, value)) = assignment(subgraph, operator)
                && assigned.insert(name)
            {
                back.take_buffer(bytes(value));
                state_bytes += bytes(value);
            }
            let front = size::REQUEST * requests + descriptions(subgraph, operator);
            needed = needed.max(front + back.0);
            requests += demand.scratch.len() as u64;
        }

        back.take_structures(size::POINTER, lifetimes.buffers.len() - lifetimes.tensors);
        let is_state = |tensor: &&Tensor| tensor.kind == Kind::State && tensor.offset.is_none();
        for tensor in outline.tensors().filter(is_state) {
            back.take_buffer(bytes(tensor));
            state_bytes += bytes(tensor);
        }
        let records = size::REQUEST * requests
            + size::POINTER * outline.subgraphs.len() as u64
            + size::RECORD * lifetimes.buffers.len() as u64;
        let planning = [
            records,
            size::PLACEMENT * lifetimes.placed().count() as u64,
            back.0,
        ];
        needed = needed.max(
            planning
                .iter()
                .map(|part| part.next_multiple_of(ALIGNMENT))
                .sum(),
        );

        let main = &outline.subgraphs[0];
        for ports in [&main.inputs, &main.outputs] {
            back.take_buffer(size::POINTER * ports.len() as u64);
            let parts = ports.iter().map(|&port| description(&main.tensors[port]));
            parts.for_each(|bytes| back.take_structures(bytes, 1));
        }
        let names = outline.operators().map(|(_, operator)| operator.name());
        let unknown = names.filter(|name| Kernel::named(name).is_none_or(|k| k.data.is_none()));
        Ok(Self {
            bytes: needed
                .max(tensor_bytes + back.0 + back.0 / MARGIN)
                .next_multiple_of(ALIGNMENT),
            tensor_bytes,
            state_bytes,
            variables,
            is_planned: planned.iter().any(Option::is_some),
            timeline: timeline(&lifetimes, &offsets),
            uncounted: Vec::from_iter(BTreeSet::from_iter(unknown.map(str::to_owned))),
        })
    }
}

fn before_kernels_are_prepared(outline: &Outline, variables: usize) -> Back {
    let mut back = Back(size::ALLOCATORS);
    if variables > 0 {
        back.take_buffer(size::VARIABLES);
        back.take_buffer(size::VARIABLE * variables as u64);
    }
    back.take_structures(size::OPTIONS_ALLOCATOR, 1);
    back.take_structures(size::SUBGRAPH, outline.subgraphs.len());
    back.take_structures(EVALUATED_TENSOR, outline.tensors().count());
    back.take_structures(size::OPERATOR, outline.operators().count());
    let kernels = || {
        outline
            .operators()
            .filter_map(|(_, each)| Kernel::named(each.name()))
    };
    for kernel in kernels().filter(|kernel| kernel.options > 0) {
        back.take(kernel.options, kernel.options_alignment());
    }
    for data in kernels()
        .filter_map(|kernel| kernel.data)
        .filter(|&data| data > 0)
    {
        back.take_buffer(data);
    }
    back
}

/// The container and the name of the variable whose handle an operator gives.
fn variable(operator: &Operator) -> Option<(&str, &str)> {
    let handle = operator.op.as_ref()?.get::<VarHandle>()?;
    Some((&handle.container, &handle.shared_name))
}

/// The variable that an operator sets, and the value. Its first such operator allocates it.
fn assignment<'a>(
    subgraph: &'a Subgraph,
    operator: &Operator,
) -> Option<((&'a str, &'a str), &'a Tensor)> {
    let (true, &[Some(handle), Some(value)]) = (
        operator.op.as_ref().is_some_and(Op::is::<AssignVariable>),
        &operator.inputs[..],
    ) else {
        return None;
    };
    let producer = subgraph
        .operators
        .iter()
        .find(|each| each.outputs == [handle])?;
    Some((variable(producer)?, &subgraph.tensors[value]))
}

/// The bytes that describe a tensor in full.
fn description(tensor: &Tensor) -> u64 {
    let quantization = size::QUANTIZATION + list(tensor.scales).next_multiple_of(size::POINTER);
    size::TENSOR + if tensor.scales > 0 { quantization } else { 0 }
}

/// The bytes of the descriptions that a kernel asks for when it is prepared. None is freed before
/// it has finished.
fn descriptions(subgraph: &Subgraph, operator: &Operator) -> u64 {
    let times = Kernel::named(operator.name()).map_or(1, |kernel| kernel.descriptions);
    let spec = operator.op.as_ref().map(Op::spec);
    let operands = operator
        .inputs
        .iter()
        .enumerate()
        .map(|(position, tensor)| {
            let role = spec
                .and_then(|spec| spec.operand(position))
                .map(|operand| operand.role);
            let times = match role {
                Some(Role::Bias) => times.min(1),
                _ if position == 0 && operator.name() == "CONCATENATION" => 2,
                _ => times,
            };
            tensor.map_or(0, |tensor| times * description(&subgraph.tensors[tensor]))
        });
    let results = operator.outputs.iter();
    let results = results.map(|&tensor| times * description(&subgraph.tensors[tensor]));
    operands.chain(results).sum()
}

fn timeline(lifetimes: &Lifetimes, offsets: &[u64]) -> Vec<u64> {
    let mut placed: Vec<_> = offsets.iter().zip(&lifetimes.buffers).collect();
    placed.sort_by_key(|&(offset, _)| offset);
    let in_use = |time: i64| {
        let alive = placed
            .iter()
            .filter(|(_, buffer)| (buffer.first..=buffer.last).contains(&time));
        let covered = alive.fold((0, 0), |(total, end), &(&offset, buffer)| {
            let reach = (offset + buffer.bytes).max(end);
            (total + reach - offset.max(end), reach)
        });
        covered.0
    };
    // The operators inside a branch or a loop count towards its own.
    let mut timeline = Vec::new();
    for turn in &lifetimes.turns {
        match timeline.last_mut() {
            Some(most) if turn.subgraph != 0 => *most = in_use(turn.time).max(*most),
            _ => timeline.push(in_use(turn.time)),
        }
    }
    timeline
}
