//! Measures how far a quantized model's answers are from the float model's.

use litesmith_ir::{Model, Type, Value};

use litesmith_tensor::{DType, Tensor};

use crate::joins::Tail;
use crate::runner::Runner;
use crate::{Fidelity, Grid, Result, Sample};

/// What is stated of an output without any error, since JSON has no infinity.
const EXACT_DB: f64 = 200.0;

/// The sums of squares of some answers, and of their errors.
#[derive(Debug, Clone, Copy, Default)]
struct Energy {
    signal: f64,
    noise: f64,
}

impl Energy {
    fn add(self, other: Self) -> Self {
        Self {
            signal: self.signal + other.signal,
            noise: self.noise + other.noise,
        }
    }

    fn decibels(self) -> f64 {
        match self.noise {
            0.0 => EXACT_DB,
            noise => (10.0 * (self.signal / noise).log10()).clamp(-EXACT_DB, EXACT_DB),
        }
    }
}

/// One float output of one call.
struct Answer {
    tensor: Tensor,
    /// The part that each element belongs to. Empty for an output of one part.
    owners: Vec<usize>,
}

/// What the float model answers to some samples.
pub(crate) struct Reference<'a> {
    runner: Runner<'a>,
    samples: Vec<Sample>,
    /// Where there are none, whole numbers such as classes count, each as right or wrong.
    pub has_floats: bool,
    /// The position and the tail of each output that counts.
    outputs: Vec<(usize, Tail)>,
    /// For each call and float output.
    answers: Vec<Vec<Answer>>,
}

impl<'a> Reference<'a> {
    pub fn new(float: &Model, samples: Vec<Sample>, runner: Runner<'a>) -> Result<Self> {
        let graph = &float.entries[runner.entry].graph;
        let has_floats = graph
            .outputs()
            .iter()
            .any(|&output| graph.dtype(output) == DType::F32);
        let counts = |&(_, &output): &(usize, &Value)| match graph.dtype(output) {
            DType::F32 => true,
            dtype => {
                !has_floats
                    && (dtype.is_integer() || dtype == DType::Bool)
                    && !graph.ty(output).is_quantized()
            }
        };
        let outputs = graph.outputs().iter().enumerate().filter(counts);
        let outputs: Vec<_> = outputs
            .map(|(at, &output)| (at, Tail::of(graph, output)))
            .collect();
        let answers = runner.each_call(float, &samples, |engine, _, inputs| {
            let tensors = engine.run(runner.entry, inputs)?;
            let answer = |&(at, _): &(usize, _)| Answer {
                tensor: tensors[at].clone(),
                owners: Vec::new(),
            };
            Ok(outputs.iter().map(answer).collect::<Vec<_>>())
        })?;
        let mut this = Self {
            has_floats,
            runner,
            samples,
            outputs,
            answers,
        };
        for output in 0..this.outputs.len() {
            this.find_owners(float, output)?;
        }
        Ok(this)
    }

    /// Fills each part with a mark of its own, and sees where the marks come out.
    fn find_owners(&mut self, float: &Model, output: usize) -> Result<()> {
        const FIRST_MARK: u32 = 0x4b5a_0000;
        let (position, tail) = &self.outputs[output];
        if tail.parts.len() < 2 {
            return Ok(());
        }
        let owners = self
            .runner
            .each_call(float, &self.samples, |engine, _, inputs| {
                let marked = engine.observe(self.runner.entry, inputs, &mut |value, tensor| {
                    let part = tail.parts.iter().position(|&part| part == value);
                    let mark =
                        part.map(|part| Tensor::scalar(f32::from_bits(FIRST_MARK + part as u32)));
                    if let Some(marks) = mark.and_then(|mark| mark.repeated(tensor.shape()).ok()) {
                        *tensor = marks;
                    }
                });
                // Marks may lead an index astray, and the output then counts as a whole.
                let marks = marked
                    .ok()
                    .and_then(|all| Some(all[*position].values::<f32>().ok()?.into_owned()));
                let owner = |mark: &f32| mark.to_bits().wrapping_sub(FIRST_MARK) as usize;
                Ok(marks.iter().flatten().map(owner).collect::<Vec<_>>())
            })?;
        for (answers, owners) in self.answers.iter_mut().zip(owners) {
            if owners.len() == answers[output].tensor.len() {
                answers[output].owners = owners;
            }
        }
        Ok(())
    }

    /// Runs a quantized model on the samples.
    pub fn compare(&self, quantized: &Model) -> Result<Errors> {
        let entry = &quantized.entries[self.runner.entry];
        let graph = &entry.graph;
        let calls = self
            .runner
            .each_call(quantized, &self.samples, |engine, number, inputs| {
                let stored = inputs
                    .iter()
                    .zip(graph.inputs())
                    .map(|(real, &input)| store(real, graph.ty(input)));
                let found = engine.run(self.runner.entry, &stored.collect::<Result<Vec<_>>>()?)?;
                let outputs = self.outputs.iter().zip(&self.answers[number]);
                let energies = outputs.map(|((at, tail), answer)| {
                    let grid = Grid::of(graph.ty(graph.outputs()[*at]));
                    answer.energies(&found[*at], grid, tail.parts.len())
                });
                energies.collect::<Result<Vec<_>>>()
            })?;
        let names = self
            .outputs
            .iter()
            .map(|&(at, _)| entry.outputs[at].clone());
        Ok(Errors {
            signature: entry.name.clone(),
            outputs: names.collect(),
            samples: self.samples.len(),
            calls,
        })
    }
}

/// An input in the type that the quantized model takes.
fn store(real: &Tensor, ty: &Type) -> Result<Tensor> {
    let Some(grid) = Grid::of(ty).filter(|_| real.dtype() == DType::F32) else {
        return Ok(real.clone());
    };
    let levels: Vec<_> = real
        .values::<f32>()?
        .iter()
        .map(|&real| grid.level(real))
        .collect();
    Ok(Tensor::from_i64s(grid.dtype, real.shape(), &levels)?)
}

impl Answer {
    /// The energy of the whole, and then of each part if there are several.
    fn energies(&self, found: &Tensor, grid: Option<Grid>, parts: usize) -> Result<Vec<Energy>> {
        let mut energies = vec![Energy::default(); if parts > 1 { 1 + parts } else { 1 }];
        let real = |stored: f64| {
            grid.map_or(stored, |grid| {
                f64::from(grid.scale) * (stored - grid.zero_point as f64)
            })
        };
        // An answer whose size the data decides may come out longer or shorter.
        let found = found
            .to_f64s()?
            .into_iter()
            .map(real)
            .chain(std::iter::repeat(0.0));
        for (position, (expected, found)) in
            self.tensor.to_f64s()?.into_iter().zip(found).enumerate()
        {
            if !expected.is_finite() {
                continue;
            }
            let error = if found.is_finite() {
                found - expected
            } else {
                f64::from(f32::MAX)
            };
            let energy = match self.tensor.dtype() {
                DType::F32 => Energy {
                    signal: expected * expected,
                    noise: error * error,
                },
                _ => Energy {
                    signal: 1.0,
                    noise: f64::from(error != 0.0),
                },
            };
            let part = self.owners.get(position).filter(|&&part| part < parts);
            for slot in part.map(|part| part + 1).into_iter().chain([0]) {
                energies[slot] = energies[slot].add(energy);
            }
        }
        Ok(energies)
    }
}

/// How far one model's answers are from the float model's.
#[derive(Debug, Clone)]
pub(crate) struct Errors {
    signature: String,
    outputs: Vec<String>,
    samples: usize,
    /// For each call and float output: the whole, and then any parts.
    calls: Vec<Vec<Vec<Energy>>>,
}

impl Errors {
    /// The energies of an output over all calls.
    fn totals(&self, output: usize) -> Vec<Energy> {
        let add =
            |a: Vec<Energy>, b: Vec<Energy>| a.into_iter().zip(b).map(|(a, b)| a.add(b)).collect();
        self.calls
            .iter()
            .map(|call| call[output].clone())
            .reduce(add)
            .unwrap_or_default()
    }

    pub fn fidelity(&self) -> Vec<Fidelity> {
        let of_output = |(position, output): (usize, &String)| {
            let decibels: Vec<_> = self
                .totals(position)
                .into_iter()
                .map(Energy::decibels)
                .collect();
            let (&whole, parts) = decibels.split_first()?;
            let (signature, output) = (self.signature.clone(), output.clone());
            Some(Fidelity {
                signature,
                output,
                whole,
                parts: parts.to_vec(),
                samples: self.samples,
            })
        };
        self.outputs
            .iter()
            .enumerate()
            .filter_map(of_output)
            .collect()
    }

    /// The lowest ratio of signal to noise of any output or part that has a signal, in decibels.
    pub fn worst(&self) -> f64 {
        let energies = (0..self.outputs.len()).flat_map(|output| self.totals(output));
        energies
            .filter(|energy| energy.signal > 0.0)
            .map(Energy::decibels)
            .fold(EXACT_DB, f64::min)
    }

    /// By how many decibels these errors are below others on the same samples. Calls are compared
    /// in pairs and on a logarithmic scale, so that one near a decision's edge does not decide.
    pub fn gain_over(&self, other: &Self) -> f64 {
        let (mut sum, mut count) = (0.0, 0_usize);
        for output in 0..self.outputs.len() {
            for (slot, (own, others)) in self
                .totals(output)
                .iter()
                .zip(other.totals(output))
                .enumerate()
            {
                let floor =
                    0.2 * own.noise.min(others.noise) / self.calls.len() as f64 + f64::MIN_POSITIVE;
                let level =
                    |call: &Vec<Vec<Energy>>| 10.0 * (call[output][slot].noise + floor).log10();
                sum += other.calls.iter().map(level).sum::<f64>()
                    - self.calls.iter().map(level).sum::<f64>();
                count += self.calls.len();
            }
        }
        sum / count.max(1) as f64
    }
}
