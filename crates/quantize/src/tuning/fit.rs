//! Rounds one layer's weights so that its output, not each weight, comes closest to the float one.
//!
//! As in GPTQ, each weight's error is made up for by those that are not yet rounded, through the
//! covariance of their inputs. They also make up for whatever part of the earlier layers' error can
//! be predicted from those inputs, and the bias takes the mean of what is left.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use litesmith_tensor::{DType, Tensor};

use super::matrix::{Matrix, Products, add_multiple};
use super::patches::{Example, Patches};

use super::triangular::{Factored, Rounding};
use crate::layer::{Kind, Layer};
use crate::{Effort, Granularity, Result, Rounded, Scheme, parallel, weights};

/// The most weights of one output that are rounded together. The cost grows as its square.
const BLOCK: usize = 576;

/// How many patches a layer is fitted on, for each weight of one output and in all.
const PATCHES_PER_WEIGHT: usize = 8;
const PATCHES: RangeInclusive<usize> = 1024..=4096;

/// A layer's new constants.
#[derive(Clone)]
pub(super) struct Fitted {
    pub rounded: Arc<Rounded>,
    pub bias: Vec<f32>,
}

/// Fits one layer after another.
pub(super) struct Fitter {
    products: Products,
    threads: usize,
}

impl Fitter {
    pub fn new(threads: usize) -> Result<Self> {
        Ok(Self {
            products: Products::new(threads)?,
            threads,
        })
    }

    /// `least` bounds each channel's scale. Weights that are `shared` must suit their other uses
    /// too, so only their own error is made up for.
    pub fn fit(
        &mut self,
        layer: &Layer,
        filter: &Tensor,
        scheme: Scheme,
        least: &[f32],
        examples: &[Example],
        shared: bool,
    ) -> Result<Option<Fitted>> {
        let Some(first) = examples.iter().find(|example| example.taps.outputs() > 0) else {
            return Ok(None);
        };
        let weights = filter.values::<f32>()?;
        let inputs = if layer.kind == Kind::Depthwise {
            1
        } else {
            filter.shape()[filter.shape().len() - 1]
        };
        let (taps, groups) = (layer.depth() / inputs, first.taps.channels / inputs);
        let mut scales = weights::scales(
            scheme,
            filter.shape(),
            &weights,
            if scheme.dtype == DType::I4 {
                Effort::Best
            } else {
                Effort::Fast
            },
        );
        let count = scales.len();
        least.iter().enumerate().for_each(|(channel, &least)| {
            scales[channel % count] = scales[channel % count].max(least)
        });
        let patches = match groups {
            1 => (PATCHES_PER_WEIGHT * layer.depth()).clamp(*PATCHES.start(), *PATCHES.end()),
            _ => *PATCHES.start(),
        };
        let problem = Problem {
            layer,
            scheme,
            weights: &weights,
            scales: &scales,
            least,
            patches: Patches::draw(examples, taps, patches)?,
            inputs,
            outputs: layer.channels() / groups,
            shared,
        };
        let solutions = match groups {
            1 => vec![problem.solve(0, &mut self.products)?],
            _ => parallel::map(
                self.threads,
                0..groups,
                || Products::new(1),
                |products, group| problem.solve(group, products),
            )?,
        };
        let (mut levels, mut bias, mut chosen) =
            (vec![0; weights.len()], layer.bias_values(), scales.clone());
        for (group, solution) in solutions.into_iter().enumerate() {
            let first = group * problem.outputs;
            add_multiple(&mut bias[first..], 1.0, &solution.shifts);
            solution
                .scales
                .iter()
                .enumerate()
                .for_each(|(output, &scale)| chosen[first + output] = scale);
            for (output, own) in solution.levels.chunks(layer.depth()).enumerate() {
                own.iter().enumerate().for_each(|(term, &level)| {
                    levels[problem.position(first + output, term)] = level
                });
            }
        }
        let rounded = Arc::new(Rounded {
            scheme,
            shape: filter.shape().to_vec(),
            scales: chosen,
            levels,
        });
        Ok(bias
            .iter()
            .all(|bias| bias.is_finite())
            .then_some(Fitted { rounded, bias }))
    }
}

/// A layer whose channels fall into groups, each of which is fitted by itself.
struct Problem<'a> {
    layer: &'a Layer,
    scheme: Scheme,
    weights: &'a [f32],
    scales: &'a [f32],
    least: &'a [f32],
    patches: Patches<'a>,
    /// The channels of one group.
    inputs: usize,
    outputs: usize,
    shared: bool,
}

/// The weights of one group.
struct Solution {
    /// For each output, tap and input.
    levels: Vec<i8>,
    /// For each output, unless they stay as they were.
    scales: Vec<f32>,
    /// What to add to each output's bias.
    shifts: Vec<f32>,
}

impl Problem<'_> {
    /// Where an output's weight for a tap and an input, counted together, lies in the filter.
    fn position(&self, output: usize, term: usize) -> usize {
        match self.layer.kind {
            Kind::Depthwise => term * self.layer.channels() + output,
            _ => output * self.patches.taps * self.inputs + term,
        }
    }

    fn solve(&self, group: usize, products: &mut Products) -> Result<Solution> {
        let (taps, depth, first) = (self.patches.taps, self.layer.depth(), group * self.outputs);
        let count = self.inputs.div_ceil((BLOCK / taps).max(1));
        let blocks =
            (0..count).map(|block| block * self.inputs / count..(block + 1) * self.inputs / count);
        let gather = |block: &Range<usize>| {
            self.patches
                .gather(group * self.inputs + block.start..group * self.inputs + block.end)
        };
        let terms = |block: &Range<usize>| {
            Vec::from_iter(
                (0..taps).flat_map(|tap| block.clone().map(move |input| tap * self.inputs + input)),
            )
        };

        // By how much the float layer's outputs exceed this one's, at each patch.
        let mut residuals = Matrix::zeros(self.patches.examples.len(), self.outputs);
        let mut parts = Vec::new();
        for block in blocks {
            let ([inputs, errors], terms) = (gather(&block), terms(&block));
            let weights = Matrix::from_fn(terms.len(), self.outputs, |term, output| {
                self.weights[self.position(first + output, terms[term])]
            });
            if !self.shared {
                let passed =
                    products.multiply(&errors.into_tensor()?, &weights.clone().into_tensor()?)?;
                add_multiple(&mut residuals.values, 1.0, &passed.values::<f32>()?);
            }
            parts.push((inputs, weights, terms));
        }
        let has_bias = self.layer.bias.is_some() && !self.shared;
        let shifts = if has_bias {
            residuals.center()
        } else {
            vec![0.0; self.outputs]
        };
        let mut solution = Solution {
            levels: vec![0; self.outputs * depth],
            scales: Vec::new(),
            shifts,
        };
        for (block, (mut inputs, weights, terms)) in parts.into_iter().enumerate() {
            let means = if has_bias {
                inputs.center()
            } else {
                Vec::new()
            };
            let inputs = inputs.into_tensor()?;
            let factored = Factored::new(&inputs, &residuals, products)?;
            let sharing = self.scheme.sharing(self.layer.filter.shape());
            let step = |term: usize, output| match self.scheme.granularity {
                Granularity::Channel => self.scales[first + output],
                _ => {
                    self.scales
                        [self.position(first + output, terms[term]) / sharing.run % sharing.count]
                }
            };
            let least = |output: usize| self.least.get(first + output).copied().unwrap_or(0.0);
            let stretches = if count == 1 {
                self.stretches()
            } else {
                vec![1.0]
            };
            let step =
                |term, output, stretch: f32| (step(term, output) * stretch).max(least(output));
            let Rounding {
                levels,
                changes,
                stretches,
            } = factored.round(&weights, self.scheme.top(), step, &stretches, products)?;
            if count == 1 && self.scheme.granularity == Granularity::Channel {
                solution.scales = stretches
                    .iter()
                    .enumerate()
                    .map(|(output, &stretch)| step(0, output, stretch))
                    .collect();
            }
            for (row, &term) in terms.iter().enumerate() {
                let own = levels[row * self.outputs..][..self.outputs]
                    .iter()
                    .enumerate();
                own.for_each(|(output, &level)| solution.levels[output * depth + term] = level);
            }
            means.iter().enumerate().for_each(|(term, mean)| {
                add_multiple(&mut solution.shifts, -mean, changes.row(term))
            });
            if block + 1 < count {
                let moved = products.multiply(&inputs, &changes.into_tensor()?)?;
                add_multiple(&mut residuals.values, -1.0, &moved.values::<f32>()?);
            }
        }
        Ok(solution)
    }

    /// The multiples of each channel's scale to try. With few weights, one of them is far luckier.
    fn stretches(&self) -> Vec<f32> {
        const SPARE_WORK: usize = 2 << 20;
        let work = self.layer.depth() * self.layer.filter.len();
        let count = match self.scheme.granularity {
            Granularity::Channel => (SPARE_WORK / work).clamp(1, 32),
            _ => 1,
        };
        let reach = if self.scheme.dtype == DType::I4 {
            0.3
        } else {
            0.08
        };
        (0..count)
            .map(|stretch| 1.0 + reach * stretch as f32 / count as f32)
            .collect()
    }
}
