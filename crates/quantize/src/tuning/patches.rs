//! The inputs that a layer is fitted on.

use std::borrow::Cow;
use std::ops::Range;

use litesmith_ir::Graph;
use litesmith_tensor::Tensor;

use super::matrix::Matrix;
use super::noise::Noise;
use super::taps::Taps;
use crate::Result;
use crate::layer::{Kind, Layer};

/// The input of a layer in one call.
pub(super) struct Example {
    /// In the float model, and in the quantized one.
    inputs: [Tensor; 2],
    pub taps: Taps,
}

impl Example {
    /// `operands` are those of the layer that are not constant.
    pub fn of(graph: &Graph, layer: &Layer, operands: &[[Tensor; 2]]) -> Option<Self> {
        let inputs = operands
            .last()
            .filter(|[float, rounded]| float.shape() == rounded.shape())?
            .clone();
        let output = match (layer.kind, operands) {
            (Kind::Transposed, [[sizes, _], _]) => sizes.to_i64s().ok()?,
            (Kind::Transposed, _) => graph.ints(graph.operands(layer.node)[0])?,
            _ => Vec::new(),
        };
        let output: Vec<_> = output.into_iter().map(|size| size as usize).collect();
        let taps = Taps::of(
            graph.op(layer.node),
            inputs[0].shape(),
            layer.filter.shape(),
            &output,
        )?;
        Some(Self { inputs, taps })
    }
}

/// The windows of some output pixels, drawn evenly from all examples.
pub(super) struct Patches<'a> {
    inputs: Vec<[Cow<'a, [f32]>; 2]>,
    /// The example of each patch.
    pub examples: Vec<usize>,
    pub taps: usize,
    /// For each patch and tap, where its pixel starts, unless it is padding.
    starts: Vec<Option<usize>>,
}

impl<'a> Patches<'a> {
    pub fn draw(examples: &'a [Example], taps: usize, most: usize) -> Result<Self> {
        let values =
            |example: &'a Example| Ok([example.inputs[0].values()?, example.inputs[1].values()?]);
        let inputs = examples.iter().map(values).collect::<Result<_>>()?;
        let mut this = Self {
            inputs,
            examples: Vec::new(),
            taps,
            starts: Vec::new(),
        };
        let all: usize = examples.iter().map(|example| example.taps.outputs()).sum();
        let (count, mut noise) = (all.min(most), Noise::new(all));
        let (mut example, mut before) = (0, 0);
        for patch in 0..count {
            let stratum = patch * all / count..(patch + 1) * all / count;
            let pixel = stratum.start + noise.below(stratum.len());
            while pixel >= before + examples[example].taps.outputs() {
                before += examples[example].taps.outputs();
                example += 1;
            }
            this.examples.push(example);
            this.starts
                .extend(examples[example].taps.starts(pixel - before));
        }
        Ok(this)
    }

    /// A row for each patch, of these channels at each tap: the quantized model's inputs, and by
    /// how much the float model's exceed them.
    pub fn gather(&self, channels: Range<usize>) -> [Matrix; 2] {
        let blank = || Matrix::zeros(self.examples.len(), self.taps * channels.len());
        let (mut inputs, mut errors) = (blank(), blank());
        let slots = inputs
            .values
            .chunks_mut(channels.len())
            .zip(errors.values.chunks_mut(channels.len()));
        let sources = self
            .examples
            .iter()
            .flat_map(|&example| std::iter::repeat_n(&self.inputs[example], self.taps));
        for (((inputs, errors), [float, rounded]), start) in slots.zip(sources).zip(&self.starts) {
            let Some(start) = start.map(|start| start + channels.start) else {
                continue;
            };
            let pairs = float[start..].iter().zip(&rounded[start..]);
            for ((input, error), (float, &rounded)) in inputs.iter_mut().zip(errors).zip(pairs) {
                (*input, *error) = (rounded, float - rounded);
            }
        }
        [inputs, errors]
    }
}
