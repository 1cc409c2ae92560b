//! Fast kernels. Each is prepared for fixed shapes, and then runs without allocating.
//!
//! A constructor returns `None` for what it does not take, which the reference kernels do. Kernels
//! of quantized integers give exactly the reference kernels' results.

mod cpu;
pub mod elementwise;
mod functions;
mod lines;
mod memory;
pub mod movement;
pub mod padding;
mod pool;
pub mod product;
pub mod quantized;
pub mod rearrangement;
pub mod resize;
pub mod rows;
#[cfg(test)]
mod tests;
mod transposition;
mod vector;
pub mod windowed;

pub use cpu::Cpu;
use memory::Shared;
pub use memory::{Memory, Stock};
use vector::Instructions;

/// A computation whose shapes are fixed. Arrays are bytes that are aligned for their elements.
pub trait Kernel: Send + Sync {
    /// The bytes in the output.
    fn size(&self) -> usize;

    /// Sets all of `output`.
    ///
    /// # Panics
    ///
    /// May panic if the slices do not have the lengths that the kernel was prepared for.
    fn run(&self, cpu: &Cpu, inputs: &[&[u8]], output: &mut [u8], then: Then);
}

/// Is given each piece of an output once, with the byte at which it starts, as soon as the piece is
/// set and while it is still in the cache.
pub type Then<'a> = Option<&'a (dyn Fn(usize, &mut [u8]) + Sync)>;

/// A change to each element of an array, in place, which can follow any kernel as its [`Then`].
pub trait Update: Send + Sync {
    /// Changes the piece that starts at byte `start`. `operand` is a whole second array, or empty.
    fn apply(&self, cpu: &Cpu, operand: &[u8], start: usize, piece: &mut [u8]);
}

/// The least and greatest result of a kernel.
pub type Bounds = [f32; 2];

/// No bounds.
pub const UNBOUNDED: Bounds = [f32::NEG_INFINITY, f32::INFINITY];

/// The bytes of output that stay in the first-level cache until they are updated.
const CACHED_PIECE: usize = 16 << 10;

/// The elements of an array, which may be absent.
fn cells<T: bytemuck::Pod>(bytes: &[u8]) -> &[T] {
    match bytes {
        [] => &[],
        _ => bytemuck::cast_slice(bytes),
    }
}

/// The number of elements in `shape`, if there are any and 32 bits can address their bytes.
fn addressable(shape: &[usize]) -> Option<usize> {
    let count = shape
        .iter()
        .try_fold(1_usize, |count, &size| count.checked_mul(size))?;
    (1..1 << 30).contains(&count).then_some(count)
}

/// How an output can be cut into pieces that are computed apart.
#[derive(Debug, Clone, Copy)]
struct Cuts {
    /// The bytes in the output.
    size: usize,
    /// The bytes that each cut is a multiple of.
    unit: usize,
    /// About how many times longer than a copy the output takes.
    cost: usize,
    /// The bytes of working memory that a piece needs.
    scratch: usize,
}

impl Cuts {
    fn new(size: usize, unit: usize, cost: usize) -> Self {
        Self {
            size,
            unit,
            cost,
            scratch: 0,
        }
    }
}

/// What a piece is computed from.
struct Context<'a> {
    instructions: Instructions,
    inputs: &'a [&'a [u8]],
    scratch: &'a mut [u8],
}

/// A kernel that can compute any consecutive part of its output.
trait Piecewise: Send + Sync {
    fn cuts(&self) -> Cuts;

    /// Computes the piece of the output that begins at byte `start`.
    fn compute(&self, context: &mut Context, start: usize, piece: &mut [u8]);
}

impl<K: Piecewise> Kernel for K {
    fn size(&self) -> usize {
        self.cuts().size
    }

    fn run(&self, cpu: &Cpu, inputs: &[&[u8]], output: &mut [u8], then: Then) {
        run_in_pieces(self, cpu, inputs, output, then);
    }
}

#[allow(unsafe_code)]
fn run_in_pieces(
    kernel: &dyn Piecewise,
    cpu: &Cpu,
    inputs: &[&[u8]],
    output: &mut [u8],
    then: Then,
) {
    let cuts = kernel.cuts();
    assert_eq!(output.len(), cuts.size);
    let units = cuts.size.div_ceil(cuts.unit);
    let cost = cuts.cost + 2 * usize::from(then.is_some());
    let shares = cpu.shares((cuts.size / Memory::LINE).saturating_mul(cost));
    let shares = shares.min(units);
    let step = match then {
        Some(_) => (CACHED_PIECE / cuts.unit).max(1) * cuts.unit,
        None => cuts.size,
    };
    let output = Shared::new(output);
    cpu.for_each(shares, cuts.scratch, &|share, scratch| {
        let [start, end] =
            [share, share + 1].map(|at| cuts.size.min(at * units / shares * cuts.unit));
        let mut context = Context {
            instructions: cpu.instructions,
            inputs,
            scratch,
        };
        // SAFETY: the shares do not overlap, and each is computed once.
        let share = unsafe { output.part(start, end - start) };
        for (number, piece) in share.chunks_mut(step).enumerate() {
            kernel.compute(&mut context, start + number * step, piece);
            if let Some(then) = then {
                then(start + number * step, piece);
            }
        }
    });
}
