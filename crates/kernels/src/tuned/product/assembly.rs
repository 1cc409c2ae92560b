//! Putting a product's kernels together, in the words that suit its numbers.

use std::sync::Arc;

use super::multiplication::{Multiplication, Pass, Sums};
use super::packing::{Depth, Offsets, Packing, Sheet, panels};
use super::tile::{Segment, WORD, Word};
use super::{Numbers, Product, Strides};
use crate::tuned::padding::{Margins, Recoding, recode};
use crate::tuned::quantized::finish::Finish;
use crate::tuned::vector::Narrow;
use crate::tuned::{Bounds, Cpu, Kernel};

/// The most words that are summed before the next panel's turn. Two such stages of the widest
/// panel, one of them being fetched, fit in a second-level cache.
const CACHED_WORDS: usize = 768;

/// A product that is being put together, one pass at a time.
pub(super) struct Assembly<'a> {
    cpu: &'a Cpu,
    numbers: &'a Numbers,
    packing: Packing,
    /// The most elements in a sum.
    deepest: usize,
    preparation: Vec<Box<dyn Kernel>>,
    pub passes: Vec<Pass>,
}

impl<'a> Assembly<'a> {
    /// For matrices of `columns`, whose rows are read from the input once it has these `margins`.
    pub fn new(
        cpu: &'a Cpu,
        numbers: &'a Numbers,
        margins: &[Margins],
        columns: usize,
        strides: Strides,
    ) -> Option<Self> {
        let word = match numbers {
            Numbers::Real => Word::Float,
            Numbers::Integer(integer) => {
                let (input, weights) = (integer.input, &integer.weights);
                let suits = input.narrow != Narrow::I16
                    && weights.narrow == Narrow::I8
                    && weights.zero_point == 0;
                if suits && cpu.instructions.multiplies_bytes() {
                    Word::Bytes
                } else {
                    Word::Shorts
                }
            }
            Numbers::Dynamic(_) => Word::Shorts,
        };
        let (mut preparation, mut input_zero) = (Vec::new(), 0);
        let mut recoding = Recoding::None;
        match numbers {
            Numbers::Real => {}
            Numbers::Integer(integer) if word == Word::Bytes => {
                input_zero = integer.input.zero_point - integer.input.narrow.range()[0];
                if integer.input.narrow == Narrow::I8 {
                    recoding = Recoding::Unsigned;
                }
            }
            Numbers::Integer(integer) => recoding = integer.input.centring()?,
            Numbers::Dynamic(dynamic) => {
                preparation.push(dynamic.quantizer(margins.iter().map(|axis| axis.size).product())?)
            }
        }
        if word != Word::Float || margins.iter().any(|axis| axis.padded > axis.size) {
            // A segment's last word may reach past the end.
            let filler = &input_zero.to_le_bytes()[..word.width()];
            preparation.push(recode(margins, recoding, filler, word.elements() - 1)?);
        }
        let packing = Packing {
            word,
            offsets: numbers.weights().map(|weights| Offsets {
                narrow: weights.narrow,
                zero_point: weights.zero_point,
                input_zero,
            }),
            strides,
            panels: panels(cpu.instructions, columns),
            sheets: Vec::new(),
            size: 0,
        };
        (columns > 0).then_some(Self {
            cpu,
            numbers,
            packing,
            deepest: 0,
            preparation,
            passes: Vec::new(),
        })
    }

    /// The bytes in an element of the input, once it is prepared.
    pub fn width(&self) -> usize {
        self.packing.word.width()
    }

    /// The sum over `runs`: for each, its first element in a row of the input, its first weight in
    /// a column, and its length.
    pub fn depth(&mut self, runs: impl Iterator<Item = [usize; 3]>) -> Arc<Depth> {
        let segment = |[input, weights, elements]: [usize; 3]| Segment {
            input: input * self.width(),
            words: 0,
            elements,
            weights,
        };
        let segments: Vec<_> = runs.map(segment).collect();
        self.deepest = self
            .deepest
            .max(segments.iter().map(|segment| segment.elements).sum());
        let word = self.packing.word;
        let most = match self.numbers.greatest_product() {
            None => CACHED_WORDS,
            // Bytes start from a correction, and must fit in one stage, which `finish` checks.
            Some(_) if word == Word::Bytes => usize::MAX,
            Some(product) => i32::MAX as usize / product / word.elements(),
        };
        Arc::new(Depth::new(&segments, word, self.packing.strides, most))
    }

    /// Packs the matrix that starts at weight `first`. Returns where its panels start.
    pub fn pack(&mut self, first: usize, depth: &Arc<Depth>) -> usize {
        let vectors: usize = self.packing.panels.iter().map(|panel| panel.vectors).sum();
        let packed = self.packing.size;
        self.packing.size += depth.rows * vectors * self.cpu.instructions.lanes() * WORD;
        self.packing.sheets.push(Sheet {
            weights: first,
            packed,
            depth: Arc::clone(depth),
        });
        packed
    }

    /// The output has `count` elements, in rows of `channels`.
    pub fn finish(self, bounds: Bounds, [count, channels]: [usize; 2]) -> Option<Product> {
        let sums = match self.numbers.greatest_product() {
            None => Sums::Floats(bounds),
            Some(product) => {
                let greatest = product.checked_mul(self.deepest)?;
                if self.packing.word == Word::Bytes && greatest > i32::MAX as usize {
                    return None;
                }
                Sums::Integers(Finish::new(
                    self.numbers,
                    bounds,
                    [count, channels],
                    greatest,
                )?)
            }
        };
        let panels = self.packing.panels.clone();
        let multiplication =
            Multiplication::new(self.cpu, self.packing.word, sums, self.passes, panels);
        Some(Product {
            preparation: self.preparation,
            packing: Some(Box::new(self.packing)),
            kernel: Box::new(multiplication),
        })
    }
}
