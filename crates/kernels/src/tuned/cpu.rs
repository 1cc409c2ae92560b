//! The instructions, threads and memory that tuned kernels run on.

use std::ops::{Deref, DerefMut, Range};

use litesmith_tensor::limits;
use rayon_core::{ThreadPool, ThreadPoolBuilder, join};

use super::vector::Instructions;
use crate::Result;
use crate::view::zeros;

/// How many pieces of a kernel there are for each thread, so that a slow thread can be helped.
const PIECES_PER_THREAD: usize = 8;

/// The widest vector instructions of this processor, and a pool of threads.
///
/// No result depends on the number of threads.
pub struct Cpu {
    pub(super) instructions: Instructions,
    pool: Option<ThreadPool>,
}

impl Cpu {
    /// Uses up to `threads` threads, or only the caller's if no more can be started.
    pub fn new(threads: usize) -> Self {
        Self::with_instructions(
            Instructions::available().next().unwrap_or_default(),
            threads,
        )
    }

    pub(super) fn with_instructions(instructions: Instructions, threads: usize) -> Self {
        let threads = threads.min(limits::THREADS);
        let pool = (threads > 1).then(|| ThreadPoolBuilder::new().num_threads(threads).build());
        Self {
            instructions,
            pool: pool.and_then(|pool| pool.ok()),
        }
    }

    /// Does `work` inside the pool, whose threads then stay awake from one kernel to the next.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match &self.pool {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    /// Calls `work` with each number below `count`.
    pub(super) fn for_each(&self, count: usize, work: &(dyn Fn(usize) + Sync)) {
        fn halve(numbers: Range<usize>, work: &(dyn Fn(usize) + Sync)) {
            if numbers.len() < 2 {
                return numbers.for_each(work);
            }
            let middle = numbers.start.midpoint(numbers.end);
            join(
                || halve(numbers.start..middle, work),
                || halve(middle..numbers.end, work),
            );
        }

        match &self.pool {
            Some(pool) => pool.install(|| halve(0..count, work)),
            None => (0..count).for_each(work),
        }
    }

    /// Calls `work(start, piece)` for pieces of `output`, which is cut at multiples of `unit`, and
    /// only where the parts have about `least` elements or more.
    pub(super) fn split(&self, output: &mut [f32], unit: usize, least: usize, work: Work) {
        fn halve(start: usize, piece: &mut [f32], unit: usize, least: usize, work: Work) {
            let middle = piece.len() / unit / 2 * unit;
            if middle < least {
                return work(start, piece);
            }
            let (first, second) = piece.split_at_mut(middle);
            join(
                || halve(start, first, unit, least, work),
                || halve(start + middle, second, unit, least, work),
            );
        }

        match &self.pool {
            _ if output.is_empty() => {}
            Some(pool) => {
                let fair = output.len() / (PIECES_PER_THREAD * pool.current_num_threads());
                pool.install(|| halve(0, output, unit, least.max(fair), work));
            }
            None => work(0, output),
        }
    }
}

type Work<'a> = &'a (dyn Fn(usize, &mut [f32]) + Sync);

/// Floats that start on a cache line.
#[derive(Default)]
pub struct Floats {
    values: Vec<f32>,
    used: Range<usize>,
}

impl Floats {
    /// The floats in a cache line.
    pub const LINE: usize = 16;

    /// `count` zeros, unless they are too many.
    pub fn zeros(count: usize) -> Result<Self> {
        let values: Vec<f32> = zeros(&[count.saturating_add(Self::LINE)])?;
        let start = (values.as_ptr().addr() / size_of::<f32>()).wrapping_neg() % Self::LINE;
        let used = start..start + count;
        Ok(Self { values, used })
    }
}

impl Deref for Floats {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.values[self.used.clone()]
    }
}

impl DerefMut for Floats {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.values[self.used.clone()]
    }
}
