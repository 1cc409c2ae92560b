//! The inner loops of products: tiles of results that stay in registers.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use super::vector::{Task, Vector};
use super::{Bounds, Cpu, Kernel};

/// The rows in a tile. With two vectors each, the sums take 12 of AVX2's 16 registers.
pub(super) const ROWS: usize = 6;

/// Where the rows of a left matrix lie, and where their results go.
pub(super) struct Rows {
    /// The number of pieces in a row.
    pub taps: usize,
    /// The length of a piece.
    pub depth: usize,
    /// For each row, where each piece starts in the input. Past its end lie zeros.
    pub sources: Vec<u32>,
    /// Where each row starts in the output.
    pub targets: Vec<u32>,
}

impl Rows {
    pub fn new(taps: usize, depth: usize) -> Self {
        Self {
            taps,
            depth,
            sources: Vec::new(),
            targets: Vec::new(),
        }
    }
}

/// One matrix product, and where its part of each array starts.
pub(super) struct Pass {
    pub rows: Arc<Rows>,
    pub input: usize,
    pub weights: usize,
    pub bias: usize,
    pub output: usize,
}

/// A part of a pass. Its columns start at a panel.
pub(super) struct Block {
    pub pass: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

/// Matrix products that together set each element of the output exactly once.
pub(super) struct Multiplication {
    pub passes: Vec<Pass>,
    pub blocks: Vec<Block>,
    pub bounds: Bounds,
    pub panel_width: usize,
    pub zeros: Vec<f32>,
}

/// An output whose elements several threads write, each its own.
struct Shared<'a> {
    start: *mut f32,
    len: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: the only access is `write`, whose callers keep threads to different elements.
#[allow(unsafe_code)]
unsafe impl Sync for Shared<'_> {}

impl Shared<'_> {
    /// Stores the first `count` lanes at `at`.
    ///
    /// # Safety
    ///
    /// No other thread may write those elements meanwhile.
    #[allow(unsafe_code)]
    #[inline(always)]
    unsafe fn write<V: Vector>(&self, at: usize, count: usize, vector: V) {
        assert!(at <= self.len && count <= self.len - at);
        // SAFETY: the elements lie inside the borrowed slice, and the caller has them to itself.
        vector.write(unsafe { std::slice::from_raw_parts_mut(self.start.add(at), count) });
    }
}

impl Kernel for Multiplication {
    fn run(&self, cpu: &Cpu, inputs: &[&[f32]], output: &mut [f32]) {
        assert_eq!(self.panel_width, 2 * cpu.instructions.lanes());
        let output = Shared {
            start: output.as_mut_ptr(),
            len: output.len(),
            borrow: PhantomData,
        };
        cpu.for_each(self.blocks.len(), &|number| {
            let block = &self.blocks[number];
            let pass = &self.passes[block.pass];
            cpu.instructions.run(Tiles {
                block,
                table: &pass.rows,
                input: &inputs[0][pass.input..],
                weights: &inputs[1][pass.weights..],
                bias: inputs.get(2).map_or(&[], |bias| &bias[pass.bias..]),
                zeros: &self.zeros,
                bounds: self.bounds,
                output: &output,
                start: pass.output,
            });
        });
    }
}

/// A block, and the arrays of its pass.
struct Tiles<'a> {
    block: &'a Block,
    table: &'a Rows,
    input: &'a [f32],
    weights: &'a [f32],
    bias: &'a [f32],
    zeros: &'a [f32],
    bounds: Bounds,
    output: &'a Shared<'a>,
    start: usize,
}

impl Task for Tiles<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let mut rows = self.block.rows.clone();
        while !rows.is_empty() {
            // Tiles of even height, because a low one waits on its own sums.
            let height = rows.len().div_ceil(rows.len().div_ceil(ROWS));
            match height {
                1 => self.strip::<V, 1>(rows.start),
                2 => self.strip::<V, 2>(rows.start),
                3 => self.strip::<V, 3>(rows.start),
                4 => self.strip::<V, 4>(rows.start),
                5 => self.strip::<V, 5>(rows.start),
                _ => self.strip::<V, ROWS>(rows.start),
            }
            rows.start += height;
        }
    }
}

impl Tiles<'_> {
    /// All of the block's columns in `HEIGHT` rows.
    #[inline(always)]
    fn strip<V: Vector, const HEIGHT: usize>(&self, row: usize) {
        let Range {
            start: mut column,
            end,
        } = self.block.columns;
        while column + V::LANES < end {
            self.tile::<V, HEIGHT, 2>(row, column);
            column += 2 * V::LANES;
        }
        if column < end {
            self.tile::<V, HEIGHT, 1>(row, column);
        }
    }

    /// `HEIGHT` rows of `WIDTH` vectors, of which the last may reach past the block.
    #[allow(unsafe_code)]
    #[inline(always)]
    fn tile<V: Vector, const HEIGHT: usize, const WIDTH: usize>(&self, row: usize, column: usize) {
        let (taps, depth) = (self.table.taps, self.table.depth);
        let sources = &self.table.sources[row * taps..][..HEIGHT * taps];
        let mut bias = [V::splat(0.0); WIDTH];
        for (at, bias) in bias.iter_mut().enumerate() {
            *bias = V::read(self.bias.get(column + at * V::LANES..).unwrap_or_default());
        }
        let mut sums = [bias; HEIGHT];
        let mut panel = self.weights[column * taps * depth..].chunks_exact(2 * V::LANES);
        for tap in 0..taps {
            let mut pieces = [&self.zeros[..depth]; HEIGHT];
            for (at, piece) in pieces.iter_mut().enumerate() {
                let start = sources[at * taps + tap] as usize;
                *piece = self
                    .input
                    .get(start..start.saturating_add(depth))
                    .unwrap_or(piece);
            }
            for (k, weights) in (0..depth).zip(&mut panel) {
                let mut vectors = [V::splat(0.0); WIDTH];
                for (at, vector) in vectors.iter_mut().enumerate() {
                    *vector = V::read(&weights[at * V::LANES..]);
                }
                for (sums, piece) in sums.iter_mut().zip(pieces) {
                    // SAFETY: every piece has `depth` elements.
                    let x = V::splat(unsafe { *piece.get_unchecked(k) });
                    for (sum, vector) in sums.iter_mut().zip(vectors) {
                        *sum = x.mul_add(vector, *sum);
                    }
                }
            }
        }
        for (sums, &target) in sums.iter().zip(&self.table.targets[row..][..HEIGHT]) {
            for (at, sum) in sums.iter().enumerate() {
                let column = column + at * V::LANES;
                let count = V::LANES.min(self.block.columns.end - column);
                let place = self.start + target as usize + column;
                // SAFETY: these elements belong to this block, and no two blocks share any.
                unsafe { self.output.write(place, count, sum.clamp(self.bounds)) };
            }
        }
    }
}
