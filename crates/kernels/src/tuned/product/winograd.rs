//! Convolutions of 3 by 3 floats in Winograd's form, with 16 products for each 4 results.
//!
//! A square of 2 by 2 results is `Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A`, for the filter `g` and the 4 by 4 inputs
//! `d`. Summed over the channels, each of the 16 elements is a matrix product. The transforms only
//! add and halve, so they round about as a plain sum does, and no result meets an input outside
//! its own window. Larger squares would save more, and have neither property.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use bytemuck::cast_slice_mut;

use super::packing::{Depth, Packing, Panel, Sheet, panels};
use super::tile::{EVEN_ROWS, MOST_COLUMNS, Segment, Strip, WORD, Word};
use super::{Filtering, Padded, Product};
use crate::WindowAxis;
use crate::tuned::padding::{Margins, pad};
use crate::tuned::vector::{Instructions, MOST_LANES, Vector, dispatch, unroll};
use crate::tuned::{Bounds, Cpu, Kernel, Memory, Shared, Then, UNBOUNDED, cells};

/// The elements in a transformed square.
const POINTS: usize = 16;

/// The squares in a block.
const BLOCK: usize = EVEN_ROWS;

/// From fewer pairs of channels, the transforms cost what they save. Weights grow by 7 in 9, so
/// the many of a network's last layers, which have few pixels, are left as they are.
const CHANNEL_PAIRS: Range<usize> = 1 << 9..1 << 15;

/// The product, if a convolution without groups has this form and gains by it.
pub(super) fn convolution(cpu: &Cpu, sizes: &Filtering) -> Option<Product> {
    let ([depth, down, across], strides) = (sizes.window.0, sizes.strides);
    let fits =
        |axis: WindowAxis| (axis.size, axis.stride, axis.dilation) == (3, 1, 1) && axis.output >= 8;
    let gains =
        CHANNEL_PAIRS.contains(&(sizes.inputs * sizes.outputs)) && sizes.inputs >= MOST_LANES;
    if !(depth == WindowAxis::UNIT && fits(down) && fits(across) && gains) {
        return None;
    }
    let padded = Padded::new(sizes, |axis| Margins {
        before: axis.before,
        size: axis.input,
        padded: match axis.size {
            3 => (axis.output.next_multiple_of(2) + 2).max(axis.before + axis.input),
            _ => 1,
        },
    })?;
    let tap = |tap: usize| Segment {
        input: 0,
        words: sizes.inputs,
        elements: sizes.inputs,
        weights: tap * strides.tap,
    };
    let depth = Depth {
        segments: (0..9).map(tap).collect(),
        stages: Vec::new(),
        rows: POINTS * sizes.inputs,
    };
    let panels = panels(cpu.instructions, sizes.outputs);
    let packed = depth.rows * sizes.outputs.next_multiple_of(cpu.instructions.lanes()) * WORD;
    let packing = Packing {
        word: Word::Float,
        offsets: None,
        strides,
        panels: panels.clone(),
        sheets: vec![Sheet {
            weights: 0,
            packed: 0,
            depth: Arc::new(depth),
        }],
        size: packed,
    };
    let is_bare = padded.margins.iter().all(|axis| axis.padded == axis.size);
    Some(Product {
        preparation: if is_bare {
            Vec::new()
        } else {
            vec![pad(&padded.margins, &[0; WORD])?]
        },
        packing: Some(Box::new(Filters(packing))),
        kernel: Box::new(Winograd {
            instructions: cpu.instructions,
            batch: sizes.batch,
            channels: [sizes.inputs, sizes.outputs],
            padded: [padded.margins[2].padded, padded.margins[3].padded],
            results: [down.output, across.output],
            bounds: sizes.bounds,
            panels,
            packed,
            sources: std::array::from_fn(|square| (square * sizes.inputs * WORD) as u32),
        }),
    })
}

/// Applies `$transform`, from an array of `$from` vectors to one of `$to`, to the rows of a square
/// and then to its columns.
macro_rules! both_ways {
    ($square:expr, $from:literal => $to:literal, $transform:ident) => {{
        let (square, zero) = ($square, V::splat(0.0));
        let (mut turned, mut result) = ([[zero; $from]; $to], [[zero; $to]; $to]);
        unroll!(y < $from => {
            let row = $transform(square[y]);
            unroll!(x < $to => turned[x][y] = row[x]);
        });
        unroll!(x < $to => {
            let column = $transform(turned[x]);
            unroll!(y < $to => result[y][x] = column[y]);
        });
        result
    }};
}

/// `G g`.
#[inline(always)]
fn of_filter<V: Vector>([a, b, c]: [V; 3]) -> [V; 4] {
    [a, a.add(c).add(b).scale(0.5), a.add(c).sub(b).scale(0.5), c]
}

/// `Bᵀ d`.
#[inline(always)]
fn of_inputs<V: Vector>([a, b, c, d]: [V; 4]) -> [V; 4] {
    [a.sub(c), b.add(c), c.sub(b), b.sub(d)]
}

/// `Aᵀ m`.
#[inline(always)]
fn of_products<V: Vector>([a, b, c, d]: [V; 4]) -> [V; 2] {
    [a.add(b).add(c), b.sub(c).sub(d)]
}

/// Packs 9 taps into panels that have room for 16, and transforms them there.
struct Filters(Packing);

impl Kernel for Filters {
    fn size(&self) -> usize {
        self.0.size
    }

    fn run(&self, cpu: &Cpu, inputs: &[&[u8]], output: &mut [u8], then: Then) {
        #[inline(always)]
        fn transform<V: Vector>(panel: &mut [f32]) {
            let tap = panel.len() / POINTS;
            for first in (0..tap).step_by(V::LANES) {
                let mut filter = [[V::splat(0.0); 3]; 3];
                unroll!(y < 3 => unroll!(x < 3 => filter[y][x] = V::read(&panel[first + (3 * y + x) * tap..][..V::LANES])));
                let points = both_ways!(filter, 3 => 4, of_filter);
                unroll!(y < 4 => unroll!(x < 4 => points[y][x].write(&mut panel[first + (4 * y + x) * tap..][..V::LANES])));
            }
        }

        let finish = |start: usize, panel: &mut [u8]| {
            dispatch!(cpu.instructions, V => transform::<V>(cast_slice_mut(panel)));
            then.inspect(|then| then(start, panel));
        };
        self.0.run(cpu, inputs, output, Some(&finish));
    }
}

struct Winograd {
    instructions: Instructions,
    batch: usize,
    /// Of the input and of the output.
    channels: [usize; 2],
    /// The height and width of the input.
    padded: [usize; 2],
    /// Those of the output.
    results: [usize; 2],
    bounds: Bounds,
    panels: Vec<Panel>,
    /// The bytes of the weights.
    packed: usize,
    /// The byte at which each square's row starts in a matrix of transformed inputs.
    sources: [u32; BLOCK],
}

/// The image, row and column of a square's first result.
type Corner = [usize; 3];

/// The bytes from one matrix of products to the next. The odd line keeps the 16 from competing
/// for the same places in the cache.
const PRODUCTS: usize = BLOCK * MOST_COLUMNS * WORD + Memory::LINE;

impl Kernel for Winograd {
    fn size(&self) -> usize {
        self.batch * self.results[0] * self.results[1] * self.channels[1] * WORD
    }

    fn run(&self, cpu: &Cpu, inputs: &[&[u8]], output: &mut [u8], then: Then) {
        let input = &cells::<f32>(inputs[0])
            [..self.batch * self.padded[0] * self.padded[1] * self.channels[0]];
        let (weights, bias) = (
            &cells::<f32>(inputs[1])[..self.packed / WORD],
            cells(inputs[2]),
        );
        assert_eq!(cast_slice_mut::<_, f32>(output).len() * WORD, self.size());
        let [down, across] = self.results.map(|size| size.div_ceil(2));
        let squares = self.batch * down * across;
        let shares = cpu.shares(squares * self.packed / 128).min(squares);
        let output = Shared::new(output);
        cpu.for_each(
            shares,
            POINTS * (self.transformed() + PRODUCTS),
            &|share, scratch| {
                // Cuts fall between tiles of 6 or 8 rows, unless there are few squares.
                let unit = if squares >= 4 * BLOCK * shares {
                    BLOCK
                } else {
                    1
                };
                let edge = |at: usize| squares.min((at * squares / shares).next_multiple_of(unit));
                for first in (edge(share)..edge(share + 1)).step_by(BLOCK) {
                    let corner = |square: usize| {
                        [
                            square / across / down,
                            square / across % down * 2,
                            square % across * 2,
                        ]
                    };
                    let mut corners = [corner(first); BLOCK];
                    let corners = &mut corners[..BLOCK.min(edge(share + 1) - first)];
                    for at in 1..corners.len() {
                        let [image, y, x] = corners[at - 1];
                        corners[at] = if x + 2 < self.results[1] {
                            [image, y, x + 2]
                        } else {
                            corner(first + at)
                        };
                    }
                    // SAFETY: the arrays' sizes are checked above, and each square is in one block.
                    unsafe { self.block(corners, [input, weights, bias], scratch, &output, then) };
                }
            },
        );
    }
}

impl Winograd {
    /// The bytes from one matrix of transformed inputs to the next.
    fn transformed(&self) -> usize {
        (BLOCK * self.channels[0] * WORD).next_multiple_of(2 * Memory::LINE) + Memory::LINE
    }

    /// The byte of the output at which a pixel starts.
    #[inline(always)]
    fn place(&self, [image, y, x]: Corner) -> usize {
        ((image * self.results[0] + y) * self.results[1] + x) * self.channels[1] * WORD
    }

    /// # Safety
    ///
    /// The arrays must be whole and aligned, and nothing else may use these squares' results.
    unsafe fn block(
        &self,
        corners: &[Corner],
        [input, weights, bias]: [&[f32]; 3],
        scratch: &mut [u8],
        output: &Shared,
        then: Then,
    ) {
        let (instructions, [depth, columns], stride) =
            (self.instructions, self.channels, self.transformed());
        let (transformed, products) = scratch.split_at_mut(POINTS * stride);
        let (transformed, products) = (
            transformed.as_mut_ptr(),
            products[..POINTS * PRODUCTS].as_mut_ptr(),
        );
        // SAFETY: the caller promises the arrays, and the matrices have a row for each square.
        unsafe {
            dispatch!(instructions, V => self.gather::<V>(corners, input, transformed));
            for panel in &self.panels {
                let width = panel.vectors * instructions.lanes();
                for point in 0..POINTS {
                    let strip = Strip {
                        input: transformed.add(point * stride),
                        sources: &self.sources[..corners.len()],
                        segments: &[Segment {
                            input: 0,
                            words: depth,
                            elements: depth,
                            weights: 0,
                        }],
                        weights: weights[(panel.first * POINTS + point * width) * depth..]
                            .as_ptr()
                            .cast(),
                        vectors: panel.vectors,
                        initial: Some(Strip::ZEROS),
                        output: products.add(point * PRODUCTS),
                        targets: Strip::even_targets(corners.len()),
                        last_lanes: instructions.lanes(),
                        bounds: UNBOUNDED,
                    };
                    strip.compute(instructions, Word::Float);
                }
                dispatch!(instructions, V => self.scatter::<V>(corners, panel, bias, products, output));
            }
        }
        let Some(then) = then else { return };
        for run in corners.chunk_by(|corner, next| corner[2] < next[2]) {
            let [image, top, left] = run[0];
            let size = (2 * run.len()).min(self.results[1] - left) * columns * WORD;
            for start in (top..self.results[0].min(top + 2)).map(|y| self.place([image, y, left])) {
                // SAFETY: these are results of this block's squares.
                then(start, unsafe { output.part(start, size) });
            }
        }
    }

    /// Transforms each square's inputs. A last vector that would be short moves back.
    #[inline(always)]
    unsafe fn gather<V: Vector>(&self, corners: &[Corner], input: &[f32], transformed: *mut u8) {
        let (depth, stride) = (self.channels[0], self.transformed());
        let (pixel, line) = (depth * WORD, self.padded[1] * depth * WORD);
        for (square, &[image, y, x]) in corners.iter().enumerate() {
            let corner = (image * self.padded[0] + y) * line + x * pixel;
            for channel in (0..depth).step_by(V::LANES) {
                let channel = channel.min(depth - V::LANES) * WORD;
                // SAFETY: the input is padded to whole squares, and the matrices have this row.
                unsafe {
                    let from = input.as_ptr().cast::<u8>().add(corner + channel);
                    let mut values = [[V::splat(0.0); 4]; 4];
                    unroll!(y < 4 => unroll!(x < 4 => values[y][x] = V::load(from.add(y * line).add(x * pixel), V::LANES)));
                    let points = both_ways!(values, 4 => 4, of_inputs);
                    let to = transformed.add(square * pixel + channel);
                    unroll!(y < 4 => unroll!(x < 4 => points[y][x].store(to.add((4 * y + x) * stride), V::LANES)));
                }
            }
        }
    }

    /// Transforms each square's products with a panel into its results.
    #[inline(always)]
    unsafe fn scatter<V: Vector>(
        &self,
        corners: &[Corner],
        panel: &Panel,
        bias: &[f32],
        products: *const u8,
        output: &Shared,
    ) {
        let (bounds, pixel) = (self.bounds, self.channels[1] * WORD);
        let line = self.results[1] * pixel;
        for (square, &corner) in corners.iter().enumerate() {
            let inside = [
                corner[1] + 1 < self.results[0],
                corner[2] + 1 < self.results[1],
            ];
            let start = self.place(corner) + panel.first * WORD;
            for column in (0..panel.columns).step_by(V::LANES) {
                let bias = V::read(bias.get(panel.first + column..).unwrap_or_default());
                let lanes = V::LANES.min(panel.columns - column);
                // SAFETY: the matrices have this row, and only results inside the image are set.
                unsafe {
                    let from = products.add((square * MOST_COLUMNS + column) * WORD);
                    let mut points = [[V::splat(0.0); 4]; 4];
                    unroll!(y < 4 => unroll!(x < 4 => points[y][x] = V::load(from.add((4 * y + x) * PRODUCTS), V::LANES)));
                    let results = both_ways!(points, 4 => 2, of_products);
                    let to = output.start().add(start + column * WORD);
                    unroll!(y < 2 => unroll!(x < 2 => if (y == 0 || inside[0]) && (x == 0 || inside[1]) {
                        results[y][x].add(bias).clamp(bounds).store(to.add(y * line + x * pixel), lanes);
                    }));
                }
            }
        }
    }
}
