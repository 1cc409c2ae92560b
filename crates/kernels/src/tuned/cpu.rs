//! The instructions and threads that tuned kernels run on.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use litesmith_tensor::limits;

use super::pool::{Pool, Work};
use super::vector::Instructions;

/// How many shares of a kernel there are for each thread, so that a slow thread can be helped.
const SHARES_PER_THREAD: usize = 8;

/// About how many cycles of work are worth leaving to a thread that has its input in its cache.
pub(super) const SHARE: usize = 2048;

/// The same, for a thread that must first fetch its input from the caller's cache.
const FIRST_SHARE: usize = 8 * SHARE;

/// The widest vector instructions of this processor, and a pool of threads.
///
/// No result depends on the number of threads.
pub struct Cpu {
    pub(super) instructions: Instructions,
    pool: Pool,
    /// Whether threads shared the last kernel.
    is_spread: AtomicBool,
}

impl Cpu {
    /// Uses up to `threads` threads, of which the caller's is one.
    pub fn new(threads: usize) -> Self {
        let widest = Instructions::available().next();
        Self::with_instructions(widest.unwrap_or(Instructions::Portable), threads)
    }

    pub(super) fn with_instructions(instructions: Instructions, threads: usize) -> Self {
        Self {
            instructions,
            is_spread: AtomicBool::new(false),
            pool: Pool::new(threads.clamp(1, limits::THREADS)),
        }
    }

    /// How many threads there are, with the caller's.
    pub fn threads(&self) -> usize {
        self.pool.threads()
    }

    /// How many shares the next kernel is best cut into, if it takes about `cycles`.
    pub(super) fn shares(&self, cycles: usize) -> usize {
        let (threads, was_spread) = (self.threads(), self.is_spread.load(Relaxed));
        let is_spread = threads > 1 && cycles >= 2 * if was_spread { SHARE } else { FIRST_SHARE };
        if is_spread != was_spread {
            self.is_spread.store(is_spread, Relaxed);
        }
        match cycles / SHARE {
            _ if !is_spread => 1,
            shares if shares <= threads => shares,
            // Further shares cost their own bookkeeping, and are worth it only if they are long.
            _ => threads * (cycles / threads / FIRST_SHARE).clamp(1, SHARES_PER_THREAD),
        }
    }

    /// Calls `work` with each number below `count`, and with `scratch` bytes or more that start on
    /// a cache line and hold anything.
    pub(super) fn for_each(&self, count: usize, scratch: usize, work: Work) {
        self.pool.for_each(count, scratch, work);
    }
}
