//! Cutting products into blocks that suit the caches and the threads, and computing those.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};

use super::packing::{Depth, Panel};
use super::tile::{EVEN_ROWS, MOST_COLUMNS, MOST_ROWS, Strip, WORD, Word};
use crate::tuned::cpu::SHARE;
use crate::tuned::quantized::finish::{Finish, Patch};
use crate::tuned::vector::Instructions;
use crate::tuned::{Bounds, Cpu, Kernel, Shared, Then, UNBOUNDED, cells};

/// The bytes of weights that stay in the first-level cache, and in the second.
const CACHED_WEIGHTS: [usize; 2] = [24 << 10, 256 << 10];

/// Where the rows of a left matrix lie, and where their results go. Both increase.
#[derive(Default)]
pub(super) struct Rows {
    /// In bytes.
    pub sources: Vec<u32>,
    /// In elements.
    pub targets: Vec<u32>,
}

/// One matrix product, and where its part of each array starts.
pub(super) struct Pass {
    pub rows: Arc<Rows>,
    pub depth: Arc<Depth>,
    /// In bytes.
    pub input: usize,
    /// In bytes.
    pub packed: usize,
    pub channel: usize,
    /// In elements.
    pub output: usize,
}

/// A part of a pass.
struct Block {
    pass: usize,
    rows: Range<usize>,
    panels: Range<usize>,
}

/// What becomes of the sums.
pub(super) enum Sums {
    Floats(Bounds),
    Integers(Finish),
}

/// Matrix products that together set each element of the output exactly once.
pub(super) struct Multiplication {
    instructions: Instructions,
    word: Word,
    sums: Sums,
    passes: Vec<Pass>,
    panels: Vec<Panel>,
    blocks: Vec<Block>,
    /// About how long they take.
    cycles: usize,
    /// The bytes that are read of the input and of the packed weights.
    reach: [usize; 2],
    size: usize,
}

impl Multiplication {
    pub fn new(
        cpu: &Cpu,
        word: Word,
        sums: Sums,
        mut passes: Vec<Pass>,
        panels: Vec<Panel>,
    ) -> Self {
        passes.retain(|pass| !pass.rows.sources.is_empty());
        let vectors: usize = panels.iter().map(|panel| panel.vectors).sum();
        let columns: usize = panels.iter().map(|panel| panel.columns).sum();
        let row = vectors * cpu.instructions.lanes() * WORD;
        let (mut reach, mut count, mut cycles) = ([0; 2], 0, 0_usize);
        for Pass {
            rows,
            depth,
            input,
            packed,
            output,
            ..
        } in &passes
        {
            let last = rows.sources.len() - 1;
            let ends = depth
                .segments
                .iter()
                .map(|segment| segment.input + segment.words * WORD);
            reach[0] = reach[0].max(input + rows.sources[last] as usize + ends.max().unwrap_or(0));
            reach[1] = reach[1].max(packed + depth.rows * row);
            count = count.max(output + rows.targets[last] as usize + columns);
            // Even one row has to wait for each weight to arrive.
            cycles = cycles.saturating_add((last + 8) * vectors * (depth.rows / 2 + 4));
        }
        let is_shared = cycles >= 2 * SHARE;
        let wanted = if is_shared {
            cpu.threads().div_ceil(passes.len())
        } else {
            1
        };
        let mut blocks = Vec::new();
        for (number, pass) in passes.iter().enumerate() {
            cut(number, pass, panels.len(), row, wanted, &mut blocks);
        }
        Self {
            instructions: cpu.instructions,
            word,
            cycles,
            size: count * sums.width(),
            sums,
            passes,
            panels,
            blocks,
            reach,
        }
    }
}

impl Sums {
    /// The bytes in an element of the output.
    fn width(&self) -> usize {
        match self {
            Self::Floats(_) => size_of::<f32>(),
            Self::Integers(finish) => finish.width(),
        }
    }
}

/// Adds the blocks of a pass, so that `threads` can share them evenly. A `row` of all panels has
/// this many bytes.
fn cut(
    number: usize,
    pass: &Pass,
    panels: usize,
    row: usize,
    threads: usize,
    blocks: &mut Vec<Block>,
) {
    let (rows, weights) = (pass.rows.sources.len(), pass.depth.rows * row);
    // The further away weights lie, the more rows share each journey.
    let height = match weights {
        _ if weights <= CACHED_WEIGHTS[0] => {
            (CACHED_WEIGHTS[0] / row / EVEN_ROWS).clamp(1, 4) * EVEN_ROWS
        }
        _ if weights <= CACHED_WEIGHTS[1] => 2 * EVEN_ROWS,
        _ => MOST_ROWS - EVEN_ROWS,
    };
    let (mut down, mut across) = (
        rows.div_ceil(height),
        weights.div_ceil(CACHED_WEIGHTS[1]).clamp(1, panels),
    );
    // Threads that share the columns read less of the weights, but trade their inputs and results,
    // which is slower than reading.
    let by_columns = weights > 3 * rows * (pass.depth.rows * WORD + row) && panels >= threads;
    match by_columns {
        true => across = across.next_multiple_of(threads).min(panels),
        false => down = down.next_multiple_of(threads),
    }
    let unit = [EVEN_ROWS, EVEN_ROWS / 2, 1]
        .into_iter()
        .find(|unit| rows >= 2 * unit * down || rows.is_multiple_of(unit * down))
        .unwrap_or(1);
    let edge = |at: usize| {
        if at == down {
            rows
        } else {
            (at * rows / down + unit / 2) / unit * unit
        }
    };
    for block in 0..down * across {
        let (y, x) = if by_columns {
            (block % down, block / down)
        } else {
            (block / across, block % across)
        };
        if edge(y) < edge(y + 1) {
            blocks.push(Block {
                pass: number,
                rows: edge(y)..edge(y + 1),
                panels: x * panels / across..(x + 1) * panels / across,
            });
        }
    }
}

impl Kernel for Multiplication {
    fn size(&self) -> usize {
        self.size
    }

    fn run(&self, cpu: &Cpu, inputs: &[&[u8]], output: &mut [u8], then: Then) {
        assert!(inputs[0].len() >= self.reach[0] && inputs[1].len() >= self.reach[1]);
        assert!(inputs[1].as_ptr().cast::<u32>().is_aligned() || self.reach[1] == 0);
        assert!(
            output.len() == self.size && output.as_ptr().addr().is_multiple_of(self.sums.width())
        );
        let scratch = match self.sums {
            Sums::Floats(_) => 0,
            Sums::Integers(_) => MOST_ROWS * MOST_COLUMNS * (size_of::<i32>() + size_of::<i64>()),
        };
        let (output, count) = (Shared::new(output), self.blocks.len());
        // Blocks are short, so long products are shared more finely than other kernels.
        let shares = match cpu.shares(self.cycles) {
            1 => 1,
            shares => count.min(shares.max((self.cycles >> 15).next_multiple_of(cpu.threads()))),
        };
        cpu.for_each(shares, scratch, &|share, scratch| {
            for block in &self.blocks[share * count / shares..(share + 1) * count / shares] {
                for panel in &self.panels[block.panels.clone()] {
                    let work = Work {
                        of: self,
                        block,
                        pass: &self.passes[block.pass],
                        panel,
                        inputs,
                        output: &output,
                    };
                    match &self.sums {
                        Sums::Floats(bounds) => work.floats(*bounds),
                        Sums::Integers(finish) => work.integers(finish, scratch),
                    }
                }
                if let Some(then) = then {
                    self.hand_over(block, &output, then);
                }
            }
        });
    }
}

impl Multiplication {
    fn hand_over(&self, block: &Block, output: &Shared, then: &dyn Fn(usize, &mut [u8])) {
        let (pass, width) = (&self.passes[block.pass], self.sums.width());
        let (first, last) = (
            self.panels[block.panels.start],
            self.panels[block.panels.end - 1],
        );
        let columns = last.first + last.columns - first.first;
        let targets = &pass.rows.targets[block.rows.clone()];
        for run in targets.chunk_by(|&row, &next| row as usize + columns == next as usize) {
            let start = (pass.output + run[0] as usize + first.first) * width;
            // SAFETY: these elements belong to this block, and no two blocks share any.
            then(start, unsafe {
                output.part(start, run.len() * columns * width)
            });
        }
    }
}

/// One panel of a block.
struct Work<'a> {
    of: &'a Multiplication,
    block: &'a Block,
    pass: &'a Pass,
    panel: &'a Panel,
    inputs: &'a [&'a [u8]],
    output: &'a Shared<'a>,
}

impl Work<'_> {
    /// Where a row of the panel starts.
    fn weights(&self, row: usize) -> *const u8 {
        let width = self.panel.vectors * self.of.instructions.lanes();
        let start = self.panel.first * self.pass.depth.rows + row * width;
        self.inputs[1]
            .as_ptr()
            .wrapping_add(self.pass.packed + start * WORD)
    }

    /// A stage's strip, which goes on from the sums in the output.
    fn strip(&self, stage: usize) -> Strip<'_> {
        let (
            Pass {
                rows,
                depth,
                input,
                output,
                ..
            },
            panel,
        ) = (self.pass, self.panel);
        let (segments, weights) = &depth.stages[stage];
        Strip {
            input: self.inputs[0].as_ptr().wrapping_add(*input),
            sources: &rows.sources[self.block.rows.clone()],
            segments: &depth.segments[segments.clone()],
            weights: self.weights(weights.start),
            vectors: panel.vectors,
            initial: None,
            output: self
                .output
                .start()
                .wrapping_add((output + panel.first) * WORD),
            targets: &rows.targets[self.block.rows.clone()],
            last_lanes: panel.columns - (panel.vectors - 1) * self.of.instructions.lanes(),
            bounds: UNBOUNDED,
        }
    }

    fn floats(&self, bounds: Bounds) {
        let (first, columns) = (self.pass.channel + self.panel.first, self.panel.columns);
        let (bias, mut padded) = (cells::<f32>(self.inputs[2]), [0.0; MOST_COLUMNS]);
        let initial = match bias.get(first..first + MOST_COLUMNS) {
            Some(bias) => bias,
            None if bias.is_empty() => &padded,
            None => {
                padded[..columns].copy_from_slice(&bias[first..][..columns]);
                &padded
            }
        };
        let stages = self.pass.depth.stages.len();
        for stage in 0..stages {
            let strip = Strip {
                initial: (stage == 0).then_some(initial.as_ptr().cast()),
                bounds: if stage + 1 == stages {
                    bounds
                } else {
                    UNBOUNDED
                },
                ..self.strip(stage)
            };
            // SAFETY: `run` has checked the arrays' reach, and no two blocks share any results.
            unsafe { strip.compute(self.of.instructions, Word::Float) };
        }
    }

    /// Sums each stage in 32 bits, and if there are several, those sums in 64.
    fn integers(&self, finish: &Finish, scratch: &mut [u8]) {
        let (instructions, rows) = (self.of.instructions, self.block.rows.len());
        let (sums, totals) = scratch.split_at_mut(rows * MOST_COLUMNS * size_of::<i32>());
        let totals = &mut cast_slice_mut::<_, i64>(totals)[..rows * MOST_COLUMNS];
        let stages = self.pass.depth.stages.len();
        if stages > 1 {
            totals.fill(0);
        }
        for stage in 0..stages {
            let strip = Strip {
                initial: Some(if stage == 0 {
                    self.weights(0)
                } else {
                    Strip::ZEROS
                }),
                output: sums.as_mut_ptr(),
                targets: Strip::even_targets(rows),
                last_lanes: instructions.lanes(),
                ..self.strip(stage)
            };
            // SAFETY: `run` has checked the arrays' reach, and `sums` has a row for each target.
            unsafe { strip.compute(instructions, self.of.word) };
            if stages > 1 {
                for (total, &sum) in totals.iter_mut().zip(cast_slice::<_, i32>(sums)) {
                    *total = total.wrapping_add(sum.into());
                }
            }
        }
        let patch = Patch {
            stride: MOST_COLUMNS,
            channels: self.pass.channel + self.panel.first
                ..self.pass.channel + self.panel.first + self.panel.columns,
            origin: 0,
            start: self.pass.output + self.panel.first,
            targets: &self.pass.rows.targets[self.block.rows.clone()],
            inputs: self.inputs,
        };
        // SAFETY: no two blocks share any results.
        unsafe {
            match stages {
                1 => finish.apply(instructions, cast_slice(sums), &patch, self.output),
                _ => finish.apply_wide(instructions, totals, &patch, self.output),
            }
        }
    }
}
