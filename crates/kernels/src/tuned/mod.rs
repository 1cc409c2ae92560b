//! Fast kernels for `float32`. Each is prepared for fixed shapes, and then runs without allocating.
//!
//! A constructor returns `None` for shapes that it does not take, which the reference kernels do.

mod cpu;
pub mod elementwise;
mod functions;
pub mod product;
pub mod rearrangement;
pub mod rows;
mod taps;
#[cfg(test)]
mod tests;
mod tile;
mod vector;
pub mod windowed;

pub use cpu::{Cpu, Floats};
use vector::{Task, Vector};

/// A computation whose shapes are fixed.
pub trait Kernel: Send + Sync {
    /// Sets every element of `output`.
    ///
    /// # Panics
    ///
    /// May panic if the slices do not have the lengths that the kernel was prepared for.
    fn run(&self, cpu: &Cpu, inputs: &[&[f32]], output: &mut [f32]);
}

/// The least and greatest result of a kernel.
pub type Bounds = [f32; 2];

/// No bounds.
pub const UNBOUNDED: Bounds = [f32::NEG_INFINITY, f32::INFINITY];

/// About how many simple operations are worth handing to another thread.
const SHARE: usize = 1 << 14;

/// A kernel whose output can be cut into pieces that are computed apart.
trait Piecewise: Send + Sync {
    /// The number of elements that each cut is a multiple of.
    fn unit(&self) -> usize;

    /// About how many simple operations an element takes.
    fn cost(&self) -> usize {
        1
    }

    /// Computes the piece of the output that begins at `start`. Must be `#[inline(always)]`.
    fn compute<V: Vector>(&self, inputs: &[&[f32]], start: usize, piece: &mut [f32]);
}

struct Piece<'a, K> {
    kernel: &'a K,
    inputs: &'a [&'a [f32]],
    start: usize,
    output: &'a mut [f32],
}

impl<K: Piecewise> Task for Piece<'_, K> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        self.kernel
            .compute::<V>(self.inputs, self.start, self.output);
    }
}

impl<K: Piecewise> Kernel for K {
    fn run(&self, cpu: &Cpu, inputs: &[&[f32]], output: &mut [f32]) {
        let least = (SHARE / self.cost().max(1)).max(1);
        cpu.split(output, self.unit(), least, &|start, output| {
            cpu.instructions.run(Piece {
                kernel: self,
                inputs,
                start,
                output,
            });
        });
    }
}
