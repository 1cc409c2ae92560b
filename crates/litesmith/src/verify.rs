//! Compares a model's answers with those of its source, or with answers that a user recorded.

mod recorded;
mod source;

use std::path::{Path, PathBuf};

use litesmith_check::{Coverage, Difference, Gap, Layers, Mismatch, Numbers, Trial, retyped, sqnr};
use litesmith_ir::{Entry, Graph, Model, Node, Selection, Type};
use litesmith_tensor::{DType, Tensor};
use serde::Serialize;

pub(crate) use self::source::read_counterpart;
use crate::arguments::{arguments, array_for};
use crate::check::described;
use crate::error::{Error, ErrorKind, Result, quoted};
use crate::source::Source;
use crate::{Arrays, Check, CheckStatus, ElementType, Options, Signature, census};

/// Quantizing seldom leaves less, and a wrong layout, scale or weight seldom leaves more.
const LEAST_QUANTIZED_SQNR: f64 = 10.0;

/// Rounding in float32 leaves more than this in any layer that is right.
const LEAST_FLOAT_SQNR: f64 = 80.0;

/// What [`verify`] compares a model with.
///
/// ```
/// let standard = litesmith::Standard::source("saved_model");
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Standard {
    pub(crate) source: Option<PathBuf>,
    pub(crate) inputs: Option<Arrays>,
    answers: Option<Arrays>,
    min_sqnr: Option<f64>,
}

impl Standard {
    /// The model at this path, of any format. Inputs are generated unless some are given.
    pub fn source(path: impl Into<PathBuf>) -> Self {
        Self {
            source: Some(path.into()),
            inputs: None,
            answers: None,
            min_sqnr: None,
        }
    }

    /// What a framework answered, by output name. Arrays of other names are taken for the results
    /// of its layers, in order.
    pub fn answers(answers: Arrays) -> Self {
        Self {
            source: None,
            inputs: None,
            answers: Some(answers),
            min_sqnr: None,
        }
    }

    /// Both of those: the answers decide, and the source shows at which layer the model parts.
    pub fn and_answers(mut self, answers: Arrays) -> Self {
        self.answers = Some(answers);
        self
    }

    /// Asks each output for this ratio of signal to noise, in decibels, and for nothing more.
    pub fn min_sqnr(mut self, decibels: f64) -> Self {
        self.min_sqnr = Some(decibels);
        self
    }

    /// The inputs of the one call to compare.
    pub fn on_inputs(mut self, inputs: Arrays) -> Self {
        self.inputs = Some(inputs);
        self
    }
}

/// How well a model that has passed [`verify`] agrees.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// The fidelity that each output had to reach, in decibels. Without one, outputs had to be
    /// equal but for rounding.
    pub min_sqnr: Option<f64>,
    /// Each output that was compared.
    pub outputs: Vec<Agreement>,
    /// What the comparison has covered.
    pub check: Check,
}

/// How far one output is from what it should be, over all calls.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Agreement {
    /// The key of its signature.
    pub signature: String,
    /// Its name.
    pub name: String,
    /// The ratio of signal to noise in decibels, unless there is no noise.
    pub sqnr: Option<f64>,
    /// The largest difference of one element.
    pub max_difference: f64,
}

/// Compares the model at `path` with a standard. One that differs is an error of the kind
/// [`Check`](ErrorKind::Check), which names the first layer that diverges.
///
/// A float model must agree but for rounding. A quantized one must reach
/// [`Standard::min_sqnr`], or else 10 dB. Options that cut a graph or fix shapes apply to the source,
/// if there is one.
pub fn verify(
    path: impl AsRef<Path>,
    standard: &Standard,
    options: &Options,
) -> Result<Verification> {
    let file = Source::open(path.as_ref())?;
    let source = standard.source.as_deref().map(Source::open).transpose()?;
    let (model, source) = match source {
        Some(source) => {
            let model = file.read(&Selection::default())?;
            let source = read_counterpart(&model, &source, options)?;
            (model, Some(source))
        }
        None => (file.read(&options.selected()?)?, None),
    };
    let is_narrowed = [&model].into_iter().chain(&source).any(has_narrow_numbers);
    let judge = Judge {
        model: &model,
        engine: options.engine_options()?,
        min_sqnr: standard
            .min_sqnr
            .or(is_narrowed.then_some(LEAST_QUANTIZED_SQNR)),
    };
    let inputs = standard.inputs.as_ref();
    match (&standard.answers, &source) {
        (Some(answers), _) => judge.beside_answers(inputs, answers, source.as_ref()),
        (None, Some(source)) => judge.beside_source(inputs, source),
        (None, None) => unreachable!("a standard is made from a source or from answers"),
    }
}

/// Whether a model has quantized tensors, or weights of 16 bits.
fn has_narrow_numbers(model: &Model) -> bool {
    census::nodes(model).any(|(graph, node)| {
        graph.operands(node).iter().any(|&value| {
            let is_half = matches!(graph.dtype(value), DType::F16 | DType::BF16);
            graph.ty(value).is_quantized() || is_half && graph.constant(value).is_some()
        })
    })
}

/// A model, and how strictly to compare it.
struct Judge<'a> {
    model: &'a Model,
    engine: litesmith_engine::Options,
    min_sqnr: Option<f64>,
}

/// An output of one call, as it should be and as it is.
struct Pair<'a> {
    entry: &'a Entry,
    output: usize,
    expected: &'a Numbers,
    found: &'a Numbers,
}

impl Pair<'_> {
    fn values(&self) -> impl Iterator<Item = (f64, f64)> {
        let expected = self.expected.values.iter().copied();
        expected.zip(self.found.values.iter().copied())
    }

    fn are_exact(&self) -> bool {
        self.expected.are_exact() && self.found.are_exact()
    }

    fn is_of(&self, other: &Self) -> bool {
        self.entry.name == other.entry.name && self.output == other.output
    }
}

impl Judge<'_> {
    fn passed(&self, pairs: &[Pair], coverage: Coverage) -> Result<Verification> {
        if coverage.calls == 0 {
            return Err(uncompared(&coverage.gaps));
        }
        let firsts = pairs.iter().enumerate();
        let firsts =
            firsts.filter(|(at, pair)| !pairs[..*at].iter().any(|other| other.is_of(pair)));
        let agreement = |(_, first): (usize, &Pair)| {
            let values = || {
                pairs
                    .iter()
                    .filter(|pair| pair.is_of(first))
                    .flat_map(Pair::values)
            };
            let differences = values().map(|(expected, found)| (expected - found).abs());
            Agreement {
                signature: first.entry.name.clone(),
                name: first.entry.outputs[first.output].clone(),
                sqnr: Some(sqnr(values())).filter(|sqnr| sqnr.is_finite()),
                max_difference: differences.fold(0.0, f64::max),
            }
        };
        let mut check = Check::of(&[coverage]);
        for pair in pairs
            .iter()
            .filter(|pair| self.min_sqnr.is_some() && pair.are_exact())
        {
            let name = quoted(&pair.entry.outputs[pair.output]);
            let reason =
                format!("output {name} holds integers that differ, as noise may make them");
            if pair.values().any(|(a, b)| a != b) && !check.reasons.contains(&reason) {
                check.status = CheckStatus::Partial;
                check.reasons.push(reason);
            }
        }
        Ok(Verification {
            min_sqnr: self.min_sqnr,
            outputs: firsts.map(agreement).collect(),
            check,
        })
    }

    /// Why an output is not faithful enough. Indices and classes change with any noise, so they
    /// have no fidelity to reach.
    fn shortfall(&self, pair: &Pair) -> Option<String> {
        let (least, name) = (self.min_sqnr?, quoted(&pair.entry.outputs[pair.output]));
        let found = sqnr(pair.values());
        match Difference::between(pair.expected, pair.found) {
            Some(shape @ Difference::Shape { .. }) => Some(format!("output {name}: {shape}")),
            _ if found >= least || pair.are_exact() => None,
            _ => Some(format!("output {name} reaches {found:.1} dB, not {least}")),
        }
    }

    /// The fidelity below which a layer counts as wrong.
    fn least_of_a_layer(&self) -> f64 {
        self.min_sqnr.unwrap_or(LEAST_FLOAT_SQNR)
    }

    /// Where the model parts from the reference of a trial, on the way to an output of that one.
    fn first_divergence(&self, trial: &Trial, output: usize) -> Option<String> {
        let layers = Layers::beside_reference(trial, self.model)?;
        let found = layers.divergence(trial, output, self.least_of_a_layer())?;
        let first = format!(
            "the first layer that diverges is {}",
            layer(layers.graph, found.node)
        );
        Some(match found.after {
            Some(after) => format!("{first}, after {}", layer(layers.graph, after)),
            None => first,
        })
    }
}

/// The error for a comparison in which no call could be made.
pub(crate) fn uncompared(gaps: &[Gap]) -> Error {
    Error::new(ErrorKind::Run, "no call could be compared")
        .with_details(gaps.iter().map(Gap::to_string))
        .with_help("give inputs with --inputs, if none could be generated")
}

fn layer(graph: &Graph, node: Node) -> String {
    format!("{} ({})", graph.location(node), graph.op(node).file_name())
}

fn mismatch(what: &str, details: impl IntoIterator<Item = String>) -> Error {
    Error::new(ErrorKind::Check, format!("the model differs from {what}")).with_details(details)
}

fn explained(what: &str, found: &Mismatch) -> Error {
    mismatch(what, described(found))
}

/// The position of the entry to call, and tensors for it. Floats are quantized where it takes
/// integers, since a framework was given floats.
pub(crate) fn call_of(model: &Model, arrays: Option<&Arrays>) -> Result<(usize, Vec<Tensor>)> {
    let mut signatures = Signature::all_of(model);
    let position = Signature::default_among(&signatures)?;
    let (signature, none) = (&mut signatures[position], Arrays::new());
    let arrays = arrays.unwrap_or(&none);
    for input in 0..signature.inputs.len() {
        let array = array_for(&signature.inputs, input, arrays);
        let port = &mut signature.inputs[input];
        if port.quantization.is_some() && array.is_some_and(|(_, array)| array.0.dtype().is_float())
        {
            (port.element_type, port.quantization) = (ElementType::of::<f32>(), None);
        }
    }
    let graph = &model.entries[position].graph;
    let fitted = |(tensor, &input): (&Tensor, _)| match graph.ty(input) {
        ty if ty.dtype == tensor.dtype() => tensor.clone(),
        ty => retyped(tensor, &Type::fixed(tensor.dtype(), &[]), ty),
    };
    let tensors = arguments(signature, arrays)?;
    Ok((
        position,
        tensors.iter().zip(graph.inputs()).map(fitted).collect(),
    ))
}
