//! Random numbers that are the same in every run.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A stream of random numbers, which are hashes of a counter.
pub(super) struct Noise {
    seed: u64,
    drawn: u64,
}

impl Noise {
    pub fn new(seed: usize) -> Self {
        Self {
            seed: seed as u64,
            drawn: 0,
        }
    }

    /// A number below `bound`, which must not be 0.
    pub fn below(&mut self, bound: usize) -> usize {
        self.drawn += 1;
        (xxh3_64_with_seed(&self.drawn.to_le_bytes(), self.seed) % bound as u64) as usize
    }

    /// Numbers that are `size` or its opposite.
    pub fn signs(&mut self, count: usize, size: f32) -> Vec<f32> {
        (0..count).map(|_| [size, -size][self.below(2)]).collect()
    }
}
