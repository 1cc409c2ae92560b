//! The instructions of a plan that is being made, and who needs their results.

use std::ops::Range;

use litesmith_ir::Node;
use litesmith_kernels::tuned::{Kernel, Update};

use super::arena::{self, Lifetime};
use super::{Instruction, Place};

#[derive(Default)]
pub(super) struct Listing {
    instructions: Vec<Instruction>,
    /// The last instruction that reads each one's result, if any does.
    last_readers: Vec<Option<usize>>,
    /// How many values that are still needed lie in each one's result.
    holders: Vec<usize>,
}

impl Listing {
    /// Adds an instruction, and returns where its result lies.
    pub fn emit(&mut self, node: Node, kernel: Box<dyn Kernel>, operands: Vec<Place>) -> Place {
        let now = self.instructions.len();
        operands.iter().for_each(|operand| self.read(operand, now));
        self.instructions.push(Instruction {
            node,
            kernel,
            operands,
            updates: Vec::new(),
        });
        self.last_readers.push(None);
        self.holders.push(0);
        Place::Buffer(now)
    }

    /// Whether the instruction that sets `place` may go on to change it, reading `operand`, given
    /// that one value in it is not needed afterwards.
    pub fn can_update(&self, place: &Place, operand: Option<&Place>) -> bool {
        let &Place::Buffer(writer) = place else {
            return false;
        };
        let is_ready = !matches!(operand, Some(&Place::Buffer(other)) if other >= writer);
        is_ready && self.holders[writer] == 1 && self.last_readers[writer].is_none()
    }

    /// Has the instruction that sets `place` go on to change it.
    pub fn update(&mut self, place: &Place, update: Box<dyn Update>, operand: Place) {
        if let &Place::Buffer(writer) = place {
            self.read(&operand, writer);
            self.instructions[writer].updates.push((update, operand));
        }
    }

    fn read(&mut self, place: &Place, reader: usize) {
        if let &Place::Buffer(buffer) = place {
            self.last_readers[buffer] = self.last_readers[buffer].max(Some(reader));
        }
    }

    /// Notes that a value in `place` has become needed, or has ceased to be.
    pub fn hold(&mut self, place: Option<&Place>, change: isize) {
        if let Some(&Place::Buffer(buffer)) = place {
            self.holders[buffer] = self.holders[buffer].saturating_add_signed(change);
        }
    }

    /// The instructions, and the part of the arena that each writes. Results that are still held
    /// last to the end.
    pub fn finish(self, threads: usize) -> (Vec<Instruction>, Vec<Range<usize>>) {
        let lifetime = |(at, instruction): (usize, &Instruction)| Lifetime {
            len: instruction.kernel.size(),
            until: match self.holders[at] {
                0 => self.last_readers[at].unwrap_or(at),
                _ => usize::MAX,
            },
        };
        let lifetimes: Vec<_> = self.instructions.iter().enumerate().map(lifetime).collect();
        (self.instructions, arena::place(&lifetimes, threads))
    }
}
