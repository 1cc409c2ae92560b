//! The inner loops of products: tiles of results that stay in registers.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use super::vector::{Instructions, Task, Vector};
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

// SAFETY: the only access is `part`, whose callers keep threads to different elements.
#[allow(unsafe_code)]
unsafe impl Sync for Shared<'_> {}

impl Shared<'_> {
    /// The `count` elements from `at` on.
    ///
    /// # Safety
    ///
    /// Nothing else may use those elements while the slice lasts.
    #[allow(unsafe_code, clippy::mut_from_ref)]
    #[inline(always)]
    unsafe fn part(&self, at: usize, count: usize) -> &mut [f32] {
        assert!(at <= self.len && count <= self.len - at);
        // SAFETY: the elements lie inside the borrowed slice, and the caller has them to itself.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(at), count) }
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
            let tiles = Tiles {
                instructions: cpu.instructions,
                block,
                table: &pass.rows,
                input: &inputs[0][pass.input..],
                weights: &inputs[1][pass.weights..],
                bias: inputs.get(2).map_or(&[], |bias| &bias[pass.bias..]),
                zeros: &self.zeros,
                bounds: self.bounds,
                output: &output,
                start: pass.output,
            };
            tiles.compute();
        });
    }
}

/// A block, and the arrays of its pass.
struct Tiles<'a> {
    instructions: Instructions,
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

/// A tile is a task of its own, so that the loops around it claim none of its registers.
struct Tile<'a, const HEIGHT: usize, const WIDTH: usize> {
    tiles: &'a Tiles<'a>,
    row: usize,
    column: usize,
}

impl<const HEIGHT: usize, const WIDTH: usize> Task for Tile<'_, HEIGHT, WIDTH> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        self.tiles.tile::<V, HEIGHT, WIDTH>(self.row, self.column);
    }
}

impl Tiles<'_> {
    fn compute(&self) {
        let mut rows = self.block.rows.clone();
        while !rows.is_empty() {
            // The last tiles are of even height, because a low one waits on its own sums.
            let height = match rows.len() {
                left if left > 3 * ROWS => ROWS,
                left => left.div_ceil(left.div_ceil(ROWS)),
            };
            match height {
                1 => self.strip::<1>(rows.start),
                2 => self.strip::<2>(rows.start),
                3 => self.strip::<3>(rows.start),
                4 => self.strip::<4>(rows.start),
                5 => self.strip::<5>(rows.start),
                _ => self.strip::<ROWS>(rows.start),
            }
            rows.start += height;
        }
    }

    /// All of the block's columns in `HEIGHT` rows.
    fn strip<const HEIGHT: usize>(&self, row: usize) {
        let (tiles, lanes, end) = (self, self.instructions.lanes(), self.block.columns.end);
        let mut column = self.block.columns.start;
        while column + lanes < end {
            self.instructions
                .run(Tile::<HEIGHT, 2> { tiles, row, column });
            column += 2 * lanes;
        }
        if column < end {
            self.instructions
                .run(Tile::<HEIGHT, 1> { tiles, row, column });
        }
    }

    /// `HEIGHT` rows of `WIDTH` vectors, of which the last may reach past the block.
    #[inline(always)]
    fn tile<V: Vector, const HEIGHT: usize, const WIDTH: usize>(&self, row: usize, column: usize) {
        let (taps, depth) = (self.table.taps, self.table.depth);
        let sources = &self.table.sources[row * taps..][..HEIGHT * taps];
        let mut bias = [V::splat(0.0); WIDTH];
        for (at, bias) in bias.iter_mut().enumerate() {
            *bias = V::read(self.bias.get(column + at * V::LANES..).unwrap_or_default());
        }
        let mut sums = [bias; HEIGHT];
        for tap in 0..taps {
            let mut pieces = [&self.zeros[..depth]; HEIGHT];
            for (at, piece) in pieces.iter_mut().enumerate() {
                let start = sources[at * taps + tap] as usize;
                *piece = self
                    .input
                    .get(start..start.saturating_add(depth))
                    .unwrap_or(piece);
            }
            let weights = &self.weights[(column * taps + tap * 2 * V::LANES) * depth..];
            sums = accumulate(sums, pieces, weights, depth);
        }
        let targets = &self.table.targets[row..][..HEIGHT];
        // A loop that the compiler left rolled would keep the sums in memory throughout.
        macro_rules! store {
            ($($at:literal)*) => {$(
                if let (Some(&sums), Some(&target)) = (sums.get($at), targets.get($at)) {
                    self.store(sums, target as usize, column);
                }
            )*};
        }
        store!(0 1 2 3 4 5);
    }

    #[allow(unsafe_code)]
    #[inline(always)]
    fn store<V: Vector, const WIDTH: usize>(&self, sums: [V; WIDTH], row: usize, column: usize) {
        let count = (WIDTH * V::LANES).min(self.block.columns.end - column);
        // SAFETY: these elements belong to this block, and no two blocks share any.
        let output = unsafe { self.output.part(self.start + row + column, count) };
        let (whole, last) = output.split_at_mut((WIDTH - 1) * V::LANES);
        if WIDTH > 1 {
            sums[0].clamp(self.bounds).write(whole);
        }
        sums[WIDTH - 1].clamp(self.bounds).write(last);
    }
}

/// Adds the products of `depth` elements of each piece and as many rows of a panel.
#[allow(unsafe_code)]
#[inline(always)]
fn accumulate<V: Vector, const HEIGHT: usize, const WIDTH: usize>(
    mut sums: [[V; WIDTH]; HEIGHT],
    pieces: [&[f32]; HEIGHT],
    panel: &[f32],
    depth: usize,
) -> [[V; WIDTH]; HEIGHT] {
    assert!(panel.len() / (2 * V::LANES) >= depth && pieces.iter().all(|x| x.len() >= depth));
    for k in 0..depth {
        let mut weights = [V::splat(0.0); WIDTH];
        for (at, weight) in weights.iter_mut().enumerate() {
            let start = (2 * k + at.min(1)) * V::LANES;
            // SAFETY: the panel has `depth` rows of two vectors.
            *weight = V::read(unsafe { panel.get_unchecked(start..start + V::LANES) });
        }
        for (sums, piece) in sums.iter_mut().zip(pieces) {
            // SAFETY: every piece has `depth` elements.
            let x = V::splat(unsafe { *piece.get_unchecked(k) });
            for (sum, weight) in sums.iter_mut().zip(weights) {
                *sum = x.mul_add(weight, *sum);
            }
        }
    }
    sums
}
