//! Convolutions and matrix products, all as products of gathered rows and packed weights.
//!
//! The input is first given its padding, so that a row of the left matrix is a few runs of
//! elements at fixed distances from the window's corner, and no border is special.

mod assembly;
mod multiplication;
mod packing;
mod tile;
mod winograd;

use std::sync::Arc;

use super::padding::Margins;
use super::quantized::{Dynamic, Integer, Weights};
use super::{Bounds, Cpu, Kernel, Memory, addressable};
use crate::reference::matmul::Batches;
use crate::{Result, Window, WindowAxis};
use assembly::Assembly;
use multiplication::{Pass, Rows};

/// The kernels that compute a product.
pub struct Product {
    /// The first reads the input, and each other what the one before it made.
    pub preparation: Vec<Box<dyn Kernel>>,
    /// From `[weights]` to the form that the kernel reads, unless it reads them as they are. The
    /// same weights have only one form of each size, whatever the input's shape.
    pub packing: Option<Box<dyn Kernel>>,
    /// From `[prepared input, packed weights, bias of floats, what the first preparation made]`,
    /// of which those that do not exist are empty.
    pub kernel: Box<dyn Kernel>,
}

impl Product {
    /// Runs all the kernels once, in memory of their own. `bias` may be empty.
    pub fn compute(&self, cpu: &Cpu, [input, weights, bias]: [&[u8]; 3]) -> Result<Memory> {
        let run = |kernel: &dyn Kernel, inputs: &[&[u8]]| -> Result<Memory> {
            let mut output = Memory::zeros(kernel.size())?;
            kernel.run(cpu, inputs, &mut output, None);
            Ok(output)
        };
        let mut prepared = Vec::<Memory>::new();
        for kernel in &self.preparation {
            prepared.push(run(
                &**kernel,
                &[prepared.last().map_or(input, |last| last)],
            )?);
        }
        let packed = self
            .packing
            .as_deref()
            .map(|kernel| run(kernel, &[weights]))
            .transpose()?;
        let (input, first) = (
            prepared.last().map_or(input, |last| last),
            prepared.first().map_or(&[][..], |first| first),
        );
        run(
            &*self.kernel,
            &[input, packed.as_deref().unwrap_or(weights), bias, first],
        )
    }
}

/// What is multiplied.
#[derive(Debug, Clone)]
pub enum Numbers {
    /// Floats.
    Real,
    /// Quantized integers.
    Integer(Integer),
    /// Floats that are rounded while the model runs, and quantized weights.
    Dynamic(Dynamic),
}

impl Numbers {
    pub(super) fn weights(&self) -> Option<&Weights> {
        match self {
            Self::Real => None,
            Self::Integer(integer) => Some(&integer.weights),
            Self::Dynamic(dynamic) => Some(&dynamic.weights),
        }
    }

    /// The greatest magnitude of one product of integers.
    pub(super) fn greatest_product(&self) -> Option<usize> {
        let input = match self {
            Self::Integer(integer) => integer.input.reach(),
            _ => u8::MAX.into(),
        };
        Some(input * self.weights()?.reach())
    }
}

/// How far apart neighbouring weights lie. Either `output` or `input` is 1.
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

/// Products of `[…, rows, depth]` and `[…, columns, depth]ᵀ` whose leading axes broadcast. With
/// `transposed` false, the right matrices are stored as `[…, depth, columns]`.
pub fn matrices(
    cpu: &Cpu,
    numbers: &Numbers,
    [left, right, output]: [&[usize]; 3],
    transposed: bool,
    bounds: Bounds,
) -> Option<Product> {
    let (margins, results) = (Margins::none(addressable(left)?), addressable(output)?);
    let Batches {
        rows,
        columns,
        depth,
        pairs,
    } = Batches::new(left, right, output).ok()?;
    let (output, input) = if transposed { (depth, 1) } else { (1, columns) };
    let strides = Strides {
        output,
        tap: 0,
        input,
    };
    let mut assembly = Assembly::new(cpu, numbers, &[margins], columns, strides)?;
    let (sum, width) = (
        assembly.depth([[0, 0, depth]].into_iter()),
        assembly.width(),
    );
    let count = right.iter().product::<usize>() / (columns * depth);
    let packed: Vec<_> = (0..count)
        .map(|matrix| assembly.pack(matrix * columns * depth, &sum))
        .collect();
    // Matrices that share their weights are one tall matrix.
    let (rows, pairs) = if count == 1 {
        (rows * pairs.len(), vec![[0, 0]])
    } else {
        (rows, pairs)
    };
    let table = Arc::new(Rows {
        sources: (0..rows).map(|row| (row * depth * width) as u32).collect(),
        targets: (0..rows).map(|row| (row * columns) as u32).collect(),
    });
    for (result, [left, right]) in pairs.into_iter().enumerate() {
        assembly.passes.push(Pass {
            rows: Arc::clone(&table),
            depth: Arc::clone(&sum),
            input: left * rows * depth * width,
            packed: packed[right],
            channel: 0,
            output: result * rows * columns,
        });
    }
    assembly.finish(bounds, [results, columns])
}

/// A batch of images with their margins.
struct Padded {
    /// For the batch, the window's three axes and the channels.
    margins: [Margins; 5],
}

impl Padded {
    /// The most elements that margins may bring an input to, unless it is nearly that large itself.
    const MOST: usize = 1 << 26;

    fn new(sizes: &Filtering, along: impl Fn(&WindowAxis) -> Margins) -> Option<Self> {
        let [depth, height, width] = sizes.window.0.each_ref().map(along);
        let margins = [
            Margins::none(sizes.batch),
            depth,
            height,
            width,
            Margins::none(sizes.inputs),
        ];
        let bare = addressable(&margins.map(|axis| axis.size))?;
        let padded = addressable(&margins.map(|axis| axis.padded))?;
        (padded <= Self::MOST.max(4 * bare)).then_some(Self { margins })
    }

    /// The first element of a pixel.
    fn place(&self, image: usize, at: [usize; 3]) -> usize {
        let inner = at.iter().chain(&[0]).zip(&self.margins[1..]);
        inner.fold(image, |outer, (at, axis)| outer * axis.padded + at)
    }

    /// A row for each image and each choice of one pair from each of `stops`. A pair is a place in
    /// this array, whose elements have `width` bytes, and one in an output of `shape`.
    fn rows(&self, width: usize, stops: [Vec<[usize; 2]>; 3], shape: [usize; 4]) -> Arc<Rows> {
        let (mut rows, channels) = (Rows::default(), self.margins[4].size);
        for image in 0..self.margins[0].size {
            for z in &stops[0] {
                for y in &stops[1] {
                    let source = self.place(image, [z[0], y[0], 0]);
                    let line = ((image * shape[0] + z[1]) * shape[1] + y[1]) * shape[2];
                    rows.sources.extend(
                        stops[2]
                            .iter()
                            .map(|x| ((source + x[0] * channels) * width) as u32),
                    );
                    rows.targets
                        .extend(stops[2].iter().map(|x| ((line + x[1]) * shape[3]) as u32));
                }
            }
        }
        Arc::new(rows)
    }
}

/// A convolution whose channels fall into `groups`.
pub fn convolution(
    cpu: &Cpu,
    numbers: &Numbers,
    sizes: Filtering,
    groups: usize,
) -> Option<Product> {
    let (axes, strides) = (sizes.window.0, sizes.strides);
    let (depth, columns) = (sizes.inputs.checked_div(groups)?, sizes.outputs / groups);
    let results = addressable(&[sizes.batch, sizes.window.outputs(), sizes.outputs])?;
    if let (Numbers::Real, 1) = (numbers, groups)
        && let Some(product) = winograd::convolution(cpu, &sizes)
    {
        return Some(product);
    }
    let padded = Padded::new(&sizes, |axis| Margins {
        before: axis.before,
        size: axis.input,
        padded: ((axis.output - 1) * axis.stride + (axis.size - 1) * axis.dilation + 1)
            .max(axis.before + axis.input),
    })?;
    let mut assembly = Assembly::new(cpu, numbers, &padded.margins, columns, strides)?;
    let stops = axes.map(|axis| {
        (0..axis.output)
            .map(|stop| [stop * axis.stride, stop])
            .collect()
    });
    let shape = [
        axes[0].output,
        axes[1].output,
        axes[2].output,
        sizes.outputs,
    ];
    let rows = padded.rows(assembly.width(), stops, shape);
    // Neighbouring taps are one run if both their pixels and their weights follow each other.
    let follow = groups == 1 && axes[2].dilation == 1 && strides.tap == depth * strides.input;
    let joined = if follow { axes[2].size } else { 1 };
    let sum = assembly.depth((0..sizes.window.size()).step_by(joined).map(|tap| {
        let at = coordinates(tap, axes.map(|axis| axis.size));
        let reach = [0, 1, 2].map(|i| at[i] * axes[i].dilation);
        [padded.place(0, reach), tap * strides.tap, joined * depth]
    }));
    for group in 0..groups {
        let pass = Pass {
            rows: Arc::clone(&rows),
            depth: Arc::clone(&sum),
            input: group * depth * assembly.width(),
            packed: assembly.pack(group * columns * strides.output, &sum),
            channel: group * columns,
            output: group * columns,
        };
        assembly.passes.push(pass);
    }
    assembly.finish(sizes.bounds, [results, sizes.outputs])
}

/// A transposed convolution, whose window slides over the output.
///
/// Output pixels that lie at the same phase of the stride are reached by the same taps, so each
/// phase is an ordinary product, and none is spent on the gaps between the input's pixels.
pub fn transposed_convolution(cpu: &Cpu, numbers: &Numbers, sizes: Filtering) -> Option<Product> {
    let (axes, strides) = (sizes.window.0, sizes.strides);
    let results = addressable(&[sizes.batch, sizes.window.inputs(), sizes.outputs])?;
    let phases = addressable(&axes.map(|axis| axis.stride)).filter(|&phases| phases <= 1 << 12)?;
    // How many stops back from a pixel's own the last tap reaches.
    let back = |axis: &WindowAxis| (axis.size - 1) * axis.dilation / axis.stride;
    let padded = Padded::new(&sizes, |axis| Margins {
        before: back(axis),
        size: axis.output,
        padded: back(axis)
            + axis
                .output
                .max((axis.input - 1 + axis.before) / axis.stride + 1),
    })?;
    let mut assembly = Assembly::new(cpu, numbers, &padded.margins, sizes.outputs, strides)?;
    for phase in 0..phases {
        let phase = coordinates(phase, axes.map(|axis| axis.stride));
        let sum = assembly.depth((0..sizes.window.size()).filter_map(|tap| {
            let at = coordinates(tap, axes.map(|axis| axis.size));
            let reach = [0, 1, 2].map(|i| at[i] * axes[i].dilation);
            let place = padded.place(
                0,
                [0, 1, 2].map(|i| back(&axes[i]) - reach[i] / axes[i].stride),
            );
            let fits = (0..3).all(|i| reach[i] % axes[i].stride == phase[i]);
            fits.then_some([place, tap * strides.tap, sizes.inputs])
        }));
        let stops = [0, 1, 2].map(|i| {
            let WindowAxis {
                input,
                before,
                stride,
                ..
            } = axes[i];
            let pixels = (0..input).filter(|at| (at + before) % stride == phase[i]);
            pixels.map(|at| [(at + before) / stride, at]).collect()
        });
        let shape = [axes[0].input, axes[1].input, axes[2].input, sizes.outputs];
        let pass = Pass {
            rows: padded.rows(assembly.width(), stops, shape),
            packed: assembly.pack(0, &sum),
            depth: sum,
            input: 0,
            channel: 0,
            output: 0,
        };
        assembly.passes.push(pass);
    }
    assembly.finish(sizes.bounds, [results, sizes.outputs])
}

/// The place of a row-major position in a block of `sizes`.
fn coordinates(position: usize, [_, height, width]: [usize; 3]) -> [usize; 3] {
    [
        position / width / height,
        position / width % height,
        position % width,
    ]
}
