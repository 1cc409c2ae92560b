//! When each tensor and each kernel's scratch buffer needs its place in the arena.

use litesmith_ir::Op;
use litesmith_ir::ops::VarHandle;
use litesmith_tensor::limits;
use litesmith_tflite::outline::{Kind, Outline};

use super::demands::{Demand, bytes};
use super::{ALIGNMENT, TooLarge};

/// The time of what is never written, or never used.
const NEVER: i64 = -1;

/// Memory that is needed from one time to another, both included.
#[derive(Debug, Clone, Copy)]
pub struct Buffer {
    /// A multiple of the alignment, and 0 for a tensor that lies elsewhere.
    pub bytes: u64,
    pub first: i64,
    pub last: i64,
}

impl Buffer {
    fn new(bytes: u64) -> Self {
        Self {
            bytes: bytes.next_multiple_of(ALIGNMENT),
            first: NEVER,
            last: NEVER,
        }
    }

    pub fn coincides_with(&self, other: &Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }

    fn begin(&mut self, time: i64) {
        if self.first == NEVER {
            self.first = time;
        }
    }
}

/// An operator's turn.
#[derive(Debug, Clone, Copy)]
pub struct Turn {
    pub subgraph: usize,
    pub operator: usize,
    pub time: i64,
}

/// The buffers of a model, on the runtime's own clock. That ticks at each operator and subgraph,
/// and goes through both sides of a branch and once through a loop.
pub struct Lifetimes {
    /// One for each of [`Outline::tensors`], and then the scratch buffers.
    pub buffers: Vec<Buffer>,
    /// How many of them are tensors.
    pub tensors: usize,
    /// The number of the buffer of each subgraph's first tensor.
    pub starts: Vec<usize>,
    /// In order of time.
    pub turns: Vec<Turn>,
    /// The numbers of each operator's scratch buffers, by subgraph.
    scratch: Vec<Vec<std::ops::Range<usize>>>,
    time: i64,
}

impl Lifetimes {
    pub fn of(outline: &Outline) -> Result<Self, TooLarge> {
        let tensors = outline.tensors().count();
        if tensors.max(outline.operators().count()) > limits::ARENA_TENSORS {
            return Err(TooLarge);
        }
        let (mut buffers, mut starts, mut scratch) = (Vec::new(), Vec::new(), Vec::new());
        for subgraph in &outline.subgraphs {
            let start = buffers.len();
            starts.push(start);
            buffers.extend(subgraph.tensors.iter().map(|tensor| match tensor.kind {
                Kind::Constant => Buffer::new(0),
                Kind::State if tensor.offset.is_none() => Buffer::new(0),
                Kind::State | Kind::Computed => Buffer::new(bytes(tensor)),
            }));
            // A handle lies in its kernel's own data.
            let operators = subgraph.operators.iter();
            let handles =
                operators.filter(|each| each.op.as_ref().is_some_and(Op::is::<VarHandle>));
            for tensor in handles.flat_map(|operator| &operator.outputs) {
                buffers[start + tensor].bytes = 0;
            }
        }
        for subgraph in &outline.subgraphs {
            let ranges = subgraph.operators.iter().map(|operator| {
                let start = buffers.len();
                let sizes = Demand::of(subgraph, operator).scratch;
                buffers.extend(sizes.into_iter().map(Buffer::new));
                start..buffers.len()
            });
            scratch.push(ranges.collect());
        }
        if buffers.iter().any(|buffer| buffer.bytes > i32::MAX as u64) {
            return Err(TooLarge);
        }
        let mut lifetimes = Self {
            buffers,
            tensors,
            starts,
            turns: Vec::new(),
            scratch,
            time: 0,
        };
        lifetimes.mark(outline, 0, 0)?;
        Ok(lifetimes)
    }

    /// Which of the buffers the runtime's planner is given.
    pub fn placed(&self) -> impl DoubleEndedIterator<Item = usize> {
        let numbers = 0..self.buffers.len();
        numbers.filter(|&number| number >= self.tensors || self.buffers[number].bytes > 0)
    }

    fn mark(&mut self, outline: &Outline, number: usize, depth: usize) -> Result<(), TooLarge> {
        // Only subgraphs that call each other over and over get this far.
        if depth > limits::NESTING || self.time as usize > 4 * limits::ARENA_TENSORS {
            return Err(TooLarge);
        }
        let (subgraph, start) = (&outline.subgraphs[number], self.starts[number]);
        let numbered = |tensor: &usize| start + tensor;
        self.hold(subgraph.inputs.iter().map(numbered), self.time);
        for (position, operator) in subgraph.operators.iter().enumerate() {
            self.time += 1;
            let time = self.time;
            self.turns.push(Turn {
                subgraph: number,
                operator: position,
                time,
            });
            for &inner in &operator.subgraphs {
                self.time += 1;
                self.mark(outline, inner, depth + 1)?;
            }
            for operand in operator.inputs.iter().flatten().map(numbered) {
                self.buffers[operand].last = self.time;
            }
            let scratch = self.scratch[number][position].clone();
            self.hold(operator.outputs.iter().map(numbered).chain(scratch), time);
        }
        self.hold(subgraph.outputs.iter().map(numbered), self.time);
        Ok(())
    }

    /// Makes buffers last from `since` at the latest until now.
    fn hold(&mut self, buffers: impl Iterator<Item = usize>, since: i64) {
        for number in buffers {
            self.buffers[number].begin(since);
            self.buffers[number].last = self.time;
        }
    }
}
