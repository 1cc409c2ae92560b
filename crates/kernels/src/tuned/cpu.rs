//! The instructions and threads that tuned kernels run on.

use litesmith_tensor::limits;

use super::pool::{Pool, Work};
use super::vector::Instructions;

/// How many shares of a kernel there are for each thread, so that a slow thread can be helped.
const SHARES_PER_THREAD: usize = 8;

/// About how many cycles of work are worth handing to another thread.
const SHARE: usize = 2048;

/// The widest vector instructions of this processor, and a pool of threads.
///
/// No result depends on the number of threads.
pub struct Cpu {
    pub(super) instructions: Instructions,
    pool: Pool,
}

impl Cpu {
    /// Uses up to `threads` threads, of which the caller's is one.
    pub fn new(threads: usize) -> Self {
        let widest = Instructions::available()
            .nth(std::env::var("TUNE_ISA").map_or(0, |x| x.parse().unwrap()));
        Self::with_instructions(widest.unwrap_or(Instructions::Portable), threads)
    }

    pub(super) fn with_instructions(instructions: Instructions, threads: usize) -> Self {
        Self {
            instructions,
            pool: Pool::new(threads.clamp(1, limits::THREADS)),
        }
    }

    pub(super) fn threads(&self) -> usize {
        self.pool.threads()
    }

    /// How many shares work of about `cycles` is best cut into.
    pub(super) fn shares(&self, cycles: usize) -> usize {
        match (self.threads(), cycles / SHARE) {
            (1, _) | (_, 0) => 1,
            (threads, shares) if shares <= threads => shares,
            // Further shares cost their own bookkeeping, and are worth it only if they are long.
            (threads, shares) => threads * (shares / threads / 4).clamp(1, SHARES_PER_THREAD),
        }
    }

    /// Calls `work` with each number below `count`, and with `scratch` bytes or more that start on
    /// a cache line and hold anything.
    pub(super) fn for_each(&self, count: usize, scratch: usize, work: Work) {
        self.pool.for_each(count, scratch, work);
    }
}
