//! Laying out weights in the order that tiles read them.
//!
//! A matrix is cut into panels of a few vectors' worth of columns. A panel has a row for each word
//! of the depth. With integers, a row of initial sums comes first.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};

use super::Strides;
use super::tile::{Segment, WORD, Word, widest};
use crate::tuned::transposition::{Matrix, transpose};
use crate::tuned::vector::{Instructions, MOST_LANES, Narrow, dispatch};
use crate::tuned::{Cpu, Kernel, Shared, Then};

/// Neighbouring columns.
#[derive(Debug, Clone, Copy)]
pub(super) struct Panel {
    pub first: usize,
    pub columns: usize,
    pub vectors: usize,
}

/// Cuts `columns` into panels that are about equally wide.
pub(super) fn panels(instructions: Instructions, columns: usize) -> Vec<Panel> {
    let lanes = instructions.lanes();
    let vectors = columns.div_ceil(lanes);
    let count = vectors.div_ceil(widest(instructions));
    let panel = |number: usize| {
        let [first, end] = [number, number + 1].map(|at| (at * vectors).div_ceil(count));
        Panel {
            first: first * lanes,
            columns: columns.min(end * lanes) - first * lanes,
            vectors: end - first,
        }
    };
    (0..count).map(panel).collect()
}

/// The elements that each sum runs over.
pub(super) struct Depth {
    pub segments: Vec<Segment>,
    /// Runs of the segments that are summed apart, each with the rows of a panel that it takes.
    pub stages: Vec<(Range<usize>, Range<usize>)>,
    /// The rows of a panel.
    pub rows: usize,
}

impl Depth {
    /// Cuts segments, whose `words` need not be set, so that no stage has more than `most` words.
    pub fn new(whole: &[Segment], word: Word, strides: Strides, most: usize) -> Self {
        let head = usize::from(word != Word::Float);
        let (mut segments, mut stages) = (Vec::new(), vec![(0..0, head..head)]);
        for segment in whole {
            let words = segment.elements.div_ceil(word.elements());
            let each = words.div_ceil(words.div_ceil(most)) * word.elements();
            for first in (0..segment.elements).step_by(each) {
                let elements = each.min(segment.elements - first);
                let words = elements.div_ceil(word.elements());
                let (members, rows) = stages.pop().unwrap_or_default();
                if rows.len() + words > most {
                    let next = (members.end..members.end + 1, rows.end..rows.end + words);
                    stages.extend([(members, rows), next]);
                } else {
                    stages.push((members.start..members.end + 1, rows.start..rows.end + words));
                }
                segments.push(Segment {
                    input: segment.input + first * word.width(),
                    words,
                    elements,
                    weights: segment.weights + first * strides.input,
                });
            }
        }
        let rows = stages.last().map_or(head, |(_, rows)| rows.end);
        Self {
            segments,
            stages,
            rows,
        }
    }
}

/// A matrix of weights.
pub(super) struct Sheet {
    /// Its first weight.
    pub weights: usize,
    /// The byte at which its first panel starts.
    pub packed: usize,
    pub depth: Arc<Depth>,
}

/// How integer weights are stored, and what inputs they will meet.
#[derive(Debug, Clone, Copy)]
pub(super) struct Offsets {
    pub narrow: Narrow,
    pub zero_point: i32,
    /// What stands for zero in the words of the input.
    pub input_zero: i32,
}

/// A kernel from `[weights]` to their panels.
pub(super) struct Packing {
    pub word: Word,
    /// For integers.
    pub offsets: Option<Offsets>,
    pub strides: Strides,
    pub panels: Vec<Panel>,
    pub sheets: Vec<Sheet>,
    pub size: usize,
}

impl Kernel for Packing {
    fn size(&self) -> usize {
        self.size
    }

    #[allow(unsafe_code)]
    fn run(&self, cpu: &Cpu, inputs: &[&[u8]], output: &mut [u8], then: Then) {
        let count = self.sheets.len() * self.panels.len();
        let shares = cpu.shares(self.size / 16).min(count);
        let segments = self.sheets.iter().flat_map(|sheet| &sheet.depth.segments);
        let longest = segments.map(|segment| segment.words).max().unwrap_or(0);
        let output = Shared::new(output);
        cpu.for_each(shares, longest * WORD * MOST_LANES, &|share, scratch| {
            for number in share * count / shares..(share + 1) * count / shares {
                let sheet = &self.sheets[number / self.panels.len()];
                let panel = self.panels[number % self.panels.len()];
                let column = sheet.depth.rows * WORD;
                let start = sheet.packed + panel.first * column;
                // SAFETY: panels do not overlap, and each is packed once.
                let packed = unsafe {
                    output.part(start, panel.vectors * cpu.instructions.lanes() * column)
                };
                let source = Source {
                    instructions: cpu.instructions,
                    weights: inputs[0],
                    first: sheet.weights + panel.first * self.strides.output,
                    segments: &sheet.depth.segments,
                    panel,
                };
                if panel.columns < panel.vectors * cpu.instructions.lanes() {
                    packed.fill(0);
                }
                match self.offsets {
                    _ if packed.is_empty() => {}
                    None => self.floats(&source, cast_slice_mut(packed)),
                    Some(offsets) => {
                        self.integers(&source, offsets, scratch, cast_slice_mut(packed))
                    }
                }
                if let Some(then) = then {
                    then(start, packed);
                }
            }
        });
    }
}

/// The weights of one panel.
struct Source<'a> {
    instructions: Instructions,
    weights: &'a [u8],
    first: usize,
    segments: &'a [Segment],
    panel: Panel,
}

impl Packing {
    fn floats(&self, source: &Source, mut packed: &mut [f32]) {
        let Panel {
            columns, vectors, ..
        } = source.panel;
        let (width, Strides { output, input, .. }) =
            (vectors * source.instructions.lanes(), self.strides);
        for segment in source.segments {
            let weights = &cast_slice::<_, f32>(source.weights)[source.first + segment.weights..];
            if output == 1 {
                for (at, row) in packed.chunks_mut(width).take(segment.words).enumerate() {
                    row[..columns].copy_from_slice(&weights[at * input..][..columns]);
                }
            } else {
                assert_eq!(
                    input, 1,
                    "either the rows or the columns of weights are consecutive"
                );
                let matrix = Matrix {
                    rows: columns,
                    columns: segment.words,
                    from: output,
                    to: width,
                };
                transpose(source.instructions, matrix, weights, packed);
            }
            packed = &mut packed[segment.words * width..];
        }
    }

    /// Spells a vector's worth of columns in words, in `scratch`, and then turns those.
    fn integers(&self, source: &Source, offsets: Offsets, scratch: &mut [u8], packed: &mut [i32]) {
        let (lanes, strides) = (source.instructions.lanes(), self.strides);
        let width = source.panel.vectors * lanes;
        let (initial, mut packed) = packed.split_at_mut(width);
        initial.fill(0);
        for segment in source.segments {
            for first in (0..source.panel.columns).step_by(lanes) {
                let count = lanes.min(source.panel.columns - first);
                let spelt = &mut scratch[..count * segment.words * WORD];
                let columns = spelt.chunks_exact_mut(segment.words * WORD).zip(first..);
                dispatch!(source.instructions, V => for (words, column) in columns {
                    let weights = &source.weights[source.first + segment.weights + column * strides.output..];
                    let sum = match strides.input {
                        1 => self.spell(offsets, weights[..segment.elements].iter(), words),
                        step => self.spell(offsets, weights.iter().step_by(step).take(segment.elements), words),
                    };
                    initial[column] = initial[column].wrapping_sub(sum.wrapping_mul(offsets.input_zero));
                });
                let matrix = Matrix {
                    rows: count,
                    columns: segment.words,
                    from: segment.words,
                    to: width,
                };
                transpose(
                    source.instructions,
                    matrix,
                    cast_slice(spelt),
                    cast_slice_mut(&mut packed[first..]),
                );
            }
            packed = &mut packed[segment.words * width..];
        }
    }

    /// Sets `words` to the weights and then zeros. Returns the sum of what must be corrected for.
    #[inline(always)]
    fn spell<'a>(
        &self,
        offsets: Offsets,
        weights: impl Iterator<Item = &'a u8>,
        words: &mut [u8],
    ) -> i32 {
        let last = words.len() - WORD;
        words[last..].fill(0);
        let mut sum = 0_i32;
        if self.word == Word::Bytes {
            for (to, &weight) in words.iter_mut().zip(weights) {
                *to = weight;
                sum = sum.wrapping_add(weight.cast_signed().into());
            }
        } else {
            let raise = if offsets.narrow == Narrow::I8 {
                0x80
            } else {
                0
            };
            let zero_point = offsets.zero_point as i16 + i16::from(raise);
            for (to, weight) in cast_slice_mut::<_, i16>(words).iter_mut().zip(weights) {
                *to = i16::from(weight ^ raise).wrapping_sub(zero_point);
            }
        }
        sum
    }
}
