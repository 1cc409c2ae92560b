//! Placing buffers in one arena, so that those in use at the same time do not overlap.

use std::collections::BTreeMap;
use std::ops::Range;

use litesmith_kernels::tuned::Memory;
use rustc_hash::FxHashMap;

/// A buffer that the instruction at its own position writes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Lifetime {
    /// In bytes.
    pub len: usize,
    /// The last instruction that needs it.
    pub until: usize,
}

/// The bytes that an arena of these buffers takes.
pub(super) fn size(buffers: &[Range<usize>]) -> usize {
    buffers.iter().map(|buffer| buffer.end).max().unwrap_or(0)
}

/// Where each buffer lies.
///
/// Writing to memory that another core has in its cache is slow. Threads cut buffers of one size at
/// the same places, so for them a buffer takes over only from its like, if that costs little memory.
pub(super) fn place(lifetimes: &[Lifetime], threads: usize) -> Vec<Range<usize>> {
    const LITTLE: usize = 4 << 20;
    let tight = tightly(lifetimes);
    let alike = (threads > 1).then(|| by_size(lifetimes));
    alike
        .filter(|alike| size(alike) <= 2 * size(&tight) + LITTLE)
        .unwrap_or(tight)
}

/// Gives each buffer in turn the place of the last of its size that is no longer needed.
fn by_size(lifetimes: &[Lifetime]) -> Vec<Range<usize>> {
    let (mut free, mut end) = (FxHashMap::<usize, Vec<usize>>::default(), 0);
    let mut expiring = vec![Vec::new(); lifetimes.len()];
    let mut buffers = Vec::with_capacity(lifetimes.len());
    for (now, &Lifetime { len, until }) in lifetimes.iter().enumerate() {
        let start = free.get_mut(&len).and_then(Vec::pop).unwrap_or(end);
        end = end.max(start + len.next_multiple_of(Memory::LINE));
        buffers.push(start..start + len);
        if let Some(expiring) = expiring.get_mut(until.max(now)) {
            expiring.push(start..start + len);
        }
        for freed in std::mem::take(&mut expiring[now]) {
            free.entry(freed.len()).or_default().push(freed.start);
        }
    }
    buffers
}

/// Gives each buffer in turn the lowest gap that holds it, which keeps recently used memory in use.
fn tightly(lifetimes: &[Lifetime]) -> Vec<Range<usize>> {
    let padded = |len: usize| len.next_multiple_of(Memory::LINE);
    let mut gaps = BTreeMap::from([(0, usize::MAX)]);
    let mut expiring = vec![Vec::new(); lifetimes.len()];
    let mut buffers = Vec::with_capacity(lifetimes.len());
    for (now, &Lifetime { len, until }) in lifetimes.iter().enumerate() {
        let fitting = gaps.iter().find(|&(start, end)| end - start >= padded(len));
        let (&start, &end) = fitting.expect("the last gap has no end");
        gaps.remove(&start);
        if start + padded(len) < end {
            gaps.insert(start + padded(len), end);
        }
        buffers.push(start..start + len);
        if let Some(expiring) = expiring.get_mut(until.max(now)) {
            expiring.push(start..start + padded(len));
        }
        for freed in std::mem::take(&mut expiring[now]) {
            let end = gaps.remove(&freed.end).unwrap_or(freed.end);
            let before = gaps
                .range(..freed.start)
                .next_back()
                .filter(|(_, end)| **end == freed.start);
            gaps.insert(before.map_or(freed.start, |(&start, _)| start), end);
        }
    }
    buffers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_reused_once_its_last_reader_has_run() {
        let lifetimes = [(64, 1), (40, 2), (64, 3), (64, 4), (128, usize::MAX)];
        let buffers = tightly(&lifetimes.map(|(len, until)| Lifetime { len, until }));
        assert_eq!(buffers, [0..64, 64..104, 0..64, 64..128, 128..256]);
    }

    #[test]
    fn threads_reuse_only_buffers_of_the_same_size() {
        let lifetimes = [(128, 1), (64, 2), (64, 3), (128, 4), (64, usize::MAX)];
        let buffers = place(&lifetimes.map(|(len, until)| Lifetime { len, until }), 2);
        assert_eq!(buffers, [0..128, 128..192, 192..256, 0..128, 192..256]);
    }

    #[test]
    fn neighbouring_gaps_merge() {
        let lifetimes = [(64, 2), (64, 2), (64, 3), (128, 3)];
        let buffers = tightly(&lifetimes.map(|(len, until)| Lifetime { len, until }));
        assert_eq!(buffers[3], 0..128);
    }
}
