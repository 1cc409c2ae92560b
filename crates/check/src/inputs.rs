//! Makes up inputs for a graph.

mod indices;
mod sizes;

use fastrand::Rng;
use litesmith_ir::{Graph, Model, Type};
use litesmith_tensor::{Bytes, DType, Tensor};

use crate::numbers::{from_parts, part_type, retyped};
pub(crate) use sizes::{Shapes, candidates};

/// How the elements of inputs are spread.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Spread {
    /// Floats about 0, and integers of every valid index.
    Normal,
    /// Floats that reach clamps and saturate curves.
    Wide,
    /// Floats of which roots and logarithms exist, and integers that can be counts and divisors.
    Unit,
    /// The floats of an image that is not normalized, and integers that can be a mask.
    Pixels,
    /// Floats that saturate nothing, and sorted integers, such as the ids of segments.
    Narrow,
    /// Floats above 1, and integers that are all 1.
    AboveOne,
}

impl Spread {
    /// In the order in which they are tried.
    pub const ALL: [Self; 6] = [
        Self::Normal,
        Self::Wide,
        Self::Unit,
        Self::Pixels,
        Self::Narrow,
        Self::AboveOne,
    ];

    fn float(self, random: &mut Rng) -> f64 {
        // Four uniform numbers from one draw add up to nearly a normal one.
        let mut normal = || {
            let bits = random.u64(..);
            let sum: u64 = [0, 16, 32, 48]
                .map(|shift| (bits >> shift) & 0xffff)
                .iter()
                .sum();
            (sum as f64 / 65_535.0 - 2.0) * 3_f64.sqrt()
        };
        match self {
            Self::Normal => normal(),
            Self::Wide => 5.0 * normal(),
            Self::Narrow => 0.1 * normal(),
            Self::Unit => 0.01 + 0.98 * random.f64(),
            Self::Pixels => 255.0 * random.f64(),
            Self::AboveOne => 1.0 + 2.0 * random.f64(),
        }
    }

    /// The integers to draw from, for an input of type `ty` that may index `count` elements.
    fn integers(self, ty: &Type, count: Option<i64>) -> (i64, i64) {
        let is_signal = ty.is_quantized() || ty.dtype == DType::U8 && ty.rank() > 1;
        let (least, most) = match self {
            _ if ty.dtype == DType::Bool => (0, 1),
            Self::Normal | Self::Wide if is_signal || count.is_some() => {
                let half = 1 << (ty.dtype.bits().min(32) - 1);
                match (count, ty.dtype.is_signed()) {
                    (Some(_), true) => (0, half - 1),
                    (None, true) => (-half, half - 1),
                    (_, false) => (0, 2 * half - 1),
                }
            }
            Self::Wide if ty.dtype.is_signed() => (-20, 20),
            Self::Normal | Self::Wide | Self::Narrow => (0, 9),
            Self::Unit => (1, 3),
            Self::Pixels => (0, 1),
            Self::AboveOne => (1, 1),
        };
        let most = count.map_or(most, |count| most.min(count - 1));
        (least.min(most), most)
    }
}

/// A source of inputs, which gives the same ones on every run.
pub(crate) struct Generator {
    random: Rng,
    /// The model's own strings, which are likely keys of its tables, and one that is not.
    words: Vec<Bytes>,
}

impl Generator {
    pub fn new(model: &Model) -> Self {
        const WORDS_OF_A_CONSTANT: usize = 64;

        let mut words = vec![Bytes::from_static(b"an unknown word")];
        for graph in model.graphs() {
            let nodes = graph.walk(graph.body());
            let operands = nodes.iter().flat_map(|&node| graph.operands(node));
            let constants = operands.filter_map(|&value| graph.constant(value));
            for constant in constants.filter(|constant| constant.dtype() == DType::String) {
                let tensor = constant.tensor();
                let strings = tensor.strings().unwrap_or_default();
                words.extend(strings.iter().take(WORDS_OF_A_CONSTANT).cloned());
            }
        }
        Self {
            random: Rng::with_seed(0),
            words,
        }
    }

    /// A tensor for each input, or else the position of one whose type has no elements to draw.
    /// Another model that takes them in the types `others` gets the same numbers, within its range.
    pub fn draw(
        &mut self,
        graph: &Graph,
        others: &[Type],
        shapes: &Shapes,
        spread: Spread,
    ) -> Result<Vec<Tensor>, usize> {
        let inputs = graph.inputs().iter().zip(&shapes.inputs).enumerate();
        inputs
            .map(|(position, (&input, shape))| {
                let count = indices::indexed_count(graph, input, &|dim| shapes.size(dim));
                let own = graph.ty(input);
                let other = others.get(position).unwrap_or(own);
                let drawn = if other.is_quantized() && own.dtype.is_float() {
                    other
                } else {
                    own
                };
                let tensor = self.tensor(drawn, shape, spread, count).ok_or(position)?;
                Ok(retyped(&retyped(&tensor, drawn, other), other, own))
            })
            .collect()
    }

    fn tensor(
        &mut self,
        ty: &Type,
        shape: &[usize],
        spread: Spread,
        count: Option<i64>,
    ) -> Option<Tensor> {
        let elements = 0..shape.iter().product::<usize>() * part_type(ty.dtype).1;
        let random = &mut self.random;
        if ty.dtype == DType::String {
            let word = |_| self.words[random.usize(..self.words.len())].clone();
            return Tensor::from_strings(shape, elements.map(word).collect()).ok();
        }
        // Keras gives an embedding float inputs unless it is told otherwise.
        let values = if ty.dtype.is_integer() || ty.dtype == DType::Bool || count.is_some() {
            let (least, most) = spread.integers(ty, count);
            let mut values = Vec::from_iter(elements.map(|_| random.i64(least..=most) as f64));
            if spread == Spread::Narrow {
                values.sort_by(f64::total_cmp);
            }
            values
        } else {
            elements.map(|_| spread.float(random)).collect()
        };
        from_parts(ty.dtype, shape, &values)
    }
}
