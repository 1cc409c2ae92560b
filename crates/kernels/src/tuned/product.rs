//! Convolutions and matrix products, all as products of gathered rows and packed weights.
//!
//! A row of the left matrix is the pixels under a window, which a table finds in the input. The
//! weights are packed into panels two vectors wide, in the order that the inner loop reads them.

use std::ops::Range;
use std::sync::Arc;

use super::taps::{self, PADDING, addressable};
use super::tile::{Block, Multiplication, Pass, ROWS, Rows};
use super::vector::Vector;
use super::{Bounds, Cpu, Kernel, Piecewise};
use crate::reference::matmul::Batches;
use crate::{Window, WindowAxis};

/// How many weights are multiplied by all rows before the next are read. They stay in the L2 cache.
const CACHED_WEIGHTS: usize = 32 << 10;

/// About how many multiplications a block has, which is what a thread takes on at once.
const BLOCK_WORK: usize = 1 << 18;

/// Pixels with fewer channels are too short for the inner loop, so neighbours are read together.
const SHORT_PIXEL: usize = 16;

/// Two kernels, of which the first need only run once if the weights are constant.
pub struct Product {
    /// From `[weights]` to the packed weights, which do not depend on the other operand's shape.
    pub packing: Box<dyn Kernel>,
    /// The length of the packed weights.
    pub packed_len: usize,
    /// From `[input, packed weights]`, and perhaps a bias, to the result.
    pub multiplication: Box<dyn Kernel>,
}

/// How far apart neighbouring weights lie.
#[derive(Debug, Clone, Copy)]
pub struct Strides {
    /// From one output channel to the next.
    pub output: usize,
    /// From one tap to the next.
    pub tap: usize,
    /// From one input channel to the next.
    pub input: usize,
}

/// The sizes of a convolution.
#[derive(Debug, Clone, Copy)]
pub struct Filtering {
    /// How the filter moves.
    pub window: Window,
    /// The number of images.
    pub batch: usize,
    /// The channels of the input.
    pub inputs: usize,
    /// The channels of the output.
    pub outputs: usize,
    /// The layout of the filter.
    pub strides: Strides,
    /// The bounds of the results.
    pub bounds: Bounds,
}

/// Packs matrices of `columns` columns, each of which has `depth` rows for each of its taps.
struct Packing {
    columns: usize,
    depth: usize,
    strides: Strides,
    panel_width: usize,
    /// For each panel in turn and each of its taps: the first weight, and the number of columns.
    slabs: Vec<(usize, usize)>,
}

impl Piecewise for Packing {
    fn unit(&self) -> usize {
        self.depth * self.panel_width
    }

    #[inline(always)]
    fn compute<V: Vector>(&self, inputs: &[&[f32]], start: usize, output: &mut [f32]) {
        let slabs = output
            .chunks_exact_mut(self.unit())
            .zip(&self.slabs[start / self.unit()..]);
        for (slab, &(first, columns)) in slabs {
            for (row, packed) in slab.chunks_exact_mut(2 * V::LANES).enumerate() {
                let weights = &inputs[0][first + row * self.strides.input..];
                for (column, to) in packed.iter_mut().enumerate() {
                    *to = if column < columns {
                        weights[column * self.strides.output]
                    } else {
                        0.0
                    };
                }
            }
        }
    }
}

/// A product that is being put together, one pass at a time.
struct Assembly {
    packing: Packing,
    passes: Vec<Pass>,
}

impl Assembly {
    fn new(cpu: &Cpu, columns: usize, depth: usize, strides: Strides) -> Option<Self> {
        let packing = Packing {
            columns,
            depth,
            strides,
            panel_width: 2 * cpu.instructions.lanes(),
            slabs: Vec::new(),
        };
        let passes = Vec::new();
        (columns > 0 && depth > 0).then_some(Self { packing, passes })
    }

    /// Packs some taps of the matrix that starts at `first`. Returns where its panels start.
    fn pack(&mut self, first: usize, taps: &[usize]) -> usize {
        let (start, packing) = (self.packed_len(), &mut self.packing);
        for column in (0..packing.columns).step_by(packing.panel_width) {
            let first = first + column * packing.strides.output;
            let columns = packing.panel_width.min(packing.columns - column);
            packing.slabs.extend(
                taps.iter()
                    .map(|tap| (first + tap * packing.strides.tap, columns)),
            );
        }
        start
    }

    fn packed_len(&self) -> usize {
        self.packing.slabs.len() * self.packing.unit()
    }

    fn finish(self, bounds: Bounds) -> Product {
        let (columns, panel_width) = (self.packing.columns, self.packing.panel_width);
        let mut blocks = Vec::new();
        for (pass, Pass { rows, .. }) in self.passes.iter().enumerate() {
            let (count, length) = (rows.targets.len(), (rows.taps * rows.depth).max(1));
            let width = (CACHED_WEIGHTS / length / panel_width).max(1) * panel_width;
            let height = (BLOCK_WORK / (length * width.min(columns)) / ROWS).max(4) * ROWS;
            for first in (0..columns).step_by(width) {
                blocks.extend(runs(count, height).map(|rows| Block {
                    pass,
                    rows,
                    columns: first..columns.min(first + width),
                }));
            }
        }
        let deepest = self.passes.iter().map(|pass| pass.rows.depth).max();
        Product {
            packed_len: self.packed_len(),
            packing: Box::new(self.packing),
            multiplication: Box::new(Multiplication {
                passes: self.passes,
                blocks,
                bounds,
                panel_width,
                zeros: vec![0.0; deepest.unwrap_or(0)],
            }),
        }
    }
}

/// Cuts `0..count` into runs of `length`. The last takes in what is left over.
fn runs(count: usize, length: usize) -> impl Iterator<Item = Range<usize>> {
    let runs = (count / length).max(count.min(1));
    (0..runs).map(move |run| {
        run * length..if run + 1 == runs {
            count
        } else {
            (run + 1) * length
        }
    })
}

/// Products of `[…, rows, depth]` and `[…, columns, depth]ᵀ` whose leading axes broadcast. With
/// `transposed` false, the right matrices are stored as `[…, depth, columns]`.
pub fn matrices(
    cpu: &Cpu,
    [left, right, output]: [&[usize]; 3],
    transposed: bool,
    bounds: Bounds,
) -> Option<Product> {
    addressable(left.iter().product())?;
    addressable(output.iter().product())?;
    let Batches {
        rows,
        columns,
        depth,
        pairs,
    } = Batches::new(left, right, output).ok()?;
    let (output, input) = if transposed { (depth, 1) } else { (1, columns) };
    let mut assembly = Assembly::new(
        cpu,
        columns,
        depth,
        Strides {
            output,
            tap: 0,
            input,
        },
    )?;
    let count = right.iter().product::<usize>() / (columns * depth);
    let packed: Vec<_> = (0..count)
        .map(|matrix| assembly.pack(matrix * columns * depth, &[0]))
        .collect();
    // Matrices that share their weights are one tall matrix.
    let (rows, pairs) = if count == 1 {
        (rows * pairs.len(), vec![[0, 0]])
    } else {
        (rows, pairs)
    };
    let table = Arc::new(Rows {
        taps: 1,
        depth,
        sources: (0..rows).map(|row| (row * depth) as u32).collect(),
        targets: (0..rows).map(|row| (row * columns) as u32).collect(),
    });
    assembly.passes.extend(
        pairs
            .iter()
            .enumerate()
            .map(|(result, &[left, right])| Pass {
                rows: Arc::clone(&table),
                input: left * rows * depth,
                weights: packed[right],
                bias: 0,
                output: result * rows * columns,
            }),
    );
    Some(assembly.finish(bounds))
}

/// A convolution whose channels fall into `groups`.
pub fn convolution(cpu: &Cpu, sizes: Filtering, groups: usize) -> Option<Product> {
    let (window, size) = (sizes.window, sizes.window.size());
    let (depth, columns) = (sizes.inputs.checked_div(groups)?, sizes.outputs / groups);
    addressable(sizes.batch * window.outputs() * sizes.outputs)?;
    let table = taps::table(&window, sizes.batch, sizes.inputs)?;
    let across = window.0[2];
    let joined = if depth < SHORT_PIXEL && groups == 1 && across.dilation == 1 {
        across.size
    } else {
        1
    };
    let mut apart = Rows::new(size, depth);
    let mut together = Rows::new(size / joined, depth * joined);
    for (stop, taps) in table.chunks_exact(size).enumerate() {
        let whole = joined > 1 && across.taps(stop % across.output).len() == joined;
        let (rows, step) = if whole {
            (&mut together, joined)
        } else {
            (&mut apart, 1)
        };
        rows.sources.extend(taps.iter().step_by(step));
        rows.targets.push((stop * sizes.outputs) as u32);
    }
    let tables = [together, apart].map(Arc::new);
    let mut assembly = Assembly::new(cpu, columns, depth, sizes.strides)?;
    let taps: Vec<_> = (0..size).collect();
    for group in 0..groups {
        let weights = assembly.pack(group * columns * sizes.strides.output, &taps);
        assembly.passes.extend(tables.iter().map(|rows| Pass {
            rows: Arc::clone(rows),
            input: group * depth,
            weights,
            bias: group * columns,
            output: group * columns,
        }));
    }
    Some(assembly.finish(sizes.bounds))
}

/// A transposed convolution, whose window slides over the output.
///
/// Output pixels that lie at the same phase of the stride are reached by the same taps, so each
/// phase is an ordinary product, and none is spent on the gaps between the input's pixels.
pub fn transposed_convolution(cpu: &Cpu, sizes: Filtering) -> Option<Product> {
    let (window, axes) = (sizes.window, sizes.window.0);
    addressable(sizes.batch * window.outputs() * sizes.inputs)?;
    addressable(sizes.batch * window.inputs() * sizes.outputs)?;
    addressable((sizes.batch * window.inputs()).checked_mul(window.size())?)?;
    let phases = axes
        .iter()
        .try_fold(1_usize, |count, axis| count.checked_mul(axis.stride))?;
    if phases > 1 << 12 {
        return None;
    }
    let mut assembly = Assembly::new(cpu, sizes.outputs, sizes.inputs, sizes.strides)?;
    for phase in 0..phases {
        let phase = coordinates(phase, axes.map(|axis| axis.stride));
        let fits = |places: [usize; 3]| (0..3).all(|i| places[i] % axes[i].stride == phase[i]);
        let reach = |tap| {
            let tap = coordinates(tap, axes.map(|axis| axis.size));
            [0, 1, 2].map(|i| tap[i] * axes[i].dilation)
        };
        let taps: Vec<_> = (0..window.size()).filter(|&tap| fits(reach(tap))).collect();
        let reaches: Vec<_> = taps.iter().map(|&tap| reach(tap)).collect();
        let mut rows = Rows::new(taps.len(), sizes.inputs);
        for pixel in 0..sizes.batch * window.inputs() {
            let at = coordinates(pixel, axes.map(|axis| axis.input));
            let padded = [0, 1, 2].map(|i| at[i] + axes[i].before);
            if fits(padded) {
                let stop =
                    |reach: &[usize; 3]| stop_of(&axes, pixel / window.inputs(), padded, *reach);
                let stops = reaches.iter().map(stop);
                rows.sources.extend(
                    stops.map(|stop| stop.map_or(PADDING, |stop| (stop * sizes.inputs) as u32)),
                );
                rows.targets.push((pixel * sizes.outputs) as u32);
            }
        }
        let weights = assembly.pack(0, &taps);
        assembly.passes.push(Pass {
            rows: Arc::new(rows),
            input: 0,
            weights,
            bias: 0,
            output: 0,
        });
    }
    Some(assembly.finish(sizes.bounds))
}

/// The place of a row-major position in a block of `sizes`, which repeats.
fn coordinates(position: usize, [depth, height, width]: [usize; 3]) -> [usize; 3] {
    [
        position / width / height % depth,
        position / width % height,
        position % width,
    ]
}

/// The stop, counted through the batch, whose tap at `reach` lies on the pixel at `padded`.
fn stop_of(
    axes: &[WindowAxis; 3],
    image: usize,
    padded: [usize; 3],
    reach: [usize; 3],
) -> Option<usize> {
    (0..3).try_fold(image, |outer, i| {
        let stop = padded[i].checked_sub(reach[i])? / axes[i].stride;
        (stop < axes[i].output).then_some(outer * axes[i].output + stop)
    })
}
