//! The options of quantization, and the checks that they go together.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use litesmith_ir::Model;
use litesmith_optimize::target::Target;
use litesmith_quantize::{self as quantize, Range, Recipe, Request, Watcher};
use litesmith_tensor::DType;

use crate::calibration::{Normalization, Stored};
use crate::error::{Error, ErrorKind, Result, quoted};
use crate::source::map;
use crate::{Calibration, ElementType, Options, Statistics};

/// A ready recipe: how every operator stores its weights, and what it computes in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// Weights stored as float16.
    Fp16,
    /// Weights stored as bfloat16.
    Bf16,
    /// int8 weights, and float activations that a layer quantizes for itself at each call.
    Dynamic,
    /// int8 weights and activations. It needs calibration.
    Int8,
    /// int8 weights and int16 activations. It needs calibration.
    Int16x8,
    /// As [`Self::Dynamic`], with int4 weights.
    Int4,
}

/// How hard quantization works for accuracy.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Effort {
    /// Ranges from the least and the greatest value, and rounding to nearest.
    Fast,
    /// Every method that measurably helps.
    #[default]
    Best,
}

/// How far long work has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What is being done, in words for the user, such as `calibrating`.
    pub stage: &'static str,
    /// How many of its steps are done.
    pub done: u64,
    /// How many there are, if that is known.
    pub total: Option<u64>,
}

/// A recipe that has yet to be read.
#[derive(Debug, Clone)]
pub(crate) enum Written {
    File(PathBuf),
    Text(String),
}

impl Options {
    /// Quantizes every operator to which no [recipe](Self::recipe) gives another precision.
    pub fn quantize(mut self, precision: Precision) -> Self {
        self.precision = Some(precision);
        self
    }

    /// Quantizes by the rules of a recipe file: one of litesmith's, or of ai-edge-quantizer's.
    pub fn recipe(mut self, path: impl Into<PathBuf>) -> Self {
        self.recipe = Some(Written::File(path.into()));
        self
    }

    /// As [`Self::recipe`], from the text of such a file.
    pub fn recipe_json(mut self, text: impl Into<String>) -> Self {
        self.recipe = Some(Written::Text(text.into()));
        self
    }

    /// Adds calibration data.
    pub fn calibration(mut self, data: Calibration) -> Self {
        self.calibration.push(data);
        self
    }

    /// Says how image files become inputs: `(pixel - mean) / deviation`, for red, green and blue
    /// pixels from 0 to 255. Grey images take the numbers for red. It is stored as metadata too.
    pub fn normalize(mut self, mean: [f32; 3], deviation: [f32; 3]) -> Self {
        self.normalization = Some(Normalization { mean, deviation });
        self
    }

    /// Adds a file of [`Statistics`], in place of the data that they came from.
    pub fn stats(mut self, path: impl Into<PathBuf>) -> Self {
        self.statistics.push(Stored::File(path.into()));
        self
    }

    /// As [`Self::stats`], for statistics in memory.
    pub fn statistics(mut self, statistics: Statistics) -> Self {
        self.statistics.push(Stored::Memory(statistics));
        self
    }

    /// Says how hard quantization works for accuracy.
    pub fn effort(mut self, effort: Effort) -> Self {
        self.quantization.effort = match effort {
            Effort::Fast => quantize::Effort::Fast,
            Effort::Best => quantize::Effort::Best,
        };
        self
    }

    /// Raises the precision of sensitive layers until each output keeps this ratio of signal to
    /// noise. It starts from [`Precision::Int8`], unless a precision or a recipe is given.
    pub fn min_sqnr(mut self, decibels: f64) -> Self {
        self.quantization.min_sqnr = Some(decibels);
        self
    }

    /// Makes float inputs `i8`, `u8` or `i16`. They stay `f32` by default.
    pub fn input_type(mut self, element_type: ElementType) -> Self {
        self.quantization.input_type = Some(element_type.0).filter(|&dtype| dtype != DType::F32);
        self
    }

    /// Makes float outputs `i8`, `u8` or `i16`. They stay `f32` by default.
    pub fn output_type(mut self, element_type: ElementType) -> Self {
        self.quantization.output_type = Some(element_type.0).filter(|&dtype| dtype != DType::F32);
        self
    }

    /// Gives an input a known range, whatever the samples show.
    pub fn input_range(mut self, name: impl Into<String>, min: f32, max: f32) -> Self {
        let (name, ranges) = (name.into(), &mut self.quantization.input_ranges);
        ranges.retain(|(known, _)| *known != name);
        ranges.push((name, Range::new(min, max)));
        self
    }

    /// Gives this range to each tensor that has none from training or calibration.
    pub fn default_range(mut self, min: f32, max: f32) -> Self {
        self.quantization.default_range = Some(Range::new(min, max));
        self
    }

    /// Stores pruned weights in LiteRT's sparse encoding, where that makes the file smaller.
    pub fn sparse(mut self, sparse: bool) -> Self {
        self.quantization.sparse = sparse;
        self
    }

    /// Calls `listener` often during long work, on the thread that started it. If it breaks, the
    /// work ends with [`ErrorKind::Cancelled`], and no file is written.
    pub fn progress(
        mut self,
        listener: impl Fn(Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = move |stage, done, total| listener(Progress { stage, done, total });
        self.quantization.watcher = Watcher::new(Arc::new(listener));
        self
    }

    /// Tells the listener of a stage that has no steps. Fails if it asks to stop.
    pub(crate) fn begin(&self, stage: &'static str) -> Result<()> {
        let reported = self.quantization.watcher.report(stage, 0, None);
        reported.map_err(crate::quantization::explain)
    }

    pub(crate) fn has_samples(&self) -> bool {
        !self.calibration.is_empty() || !self.statistics.is_empty()
    }

    /// The data, statistics and recipe that are read from files.
    pub(crate) fn calibration_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::from_iter(self.calibration.iter().flat_map(Calibration::files));
        for stored in &self.statistics {
            if let Stored::File(path) = stored {
                files.push(path.clone());
            }
        }
        if let Some(Written::File(path)) = &self.recipe {
            files.push(path.clone());
        }
        files
    }

    /// These options with their recipe read into the quantizer's request, if they go together.
    pub(crate) fn with_recipe_read(&self) -> Result<Self> {
        let request = &self.quantization;
        self.normalization
            .iter()
            .try_for_each(Normalization::check)?;
        check_numbers(request)?;
        if request.min_sqnr.is_some() && !self.has_samples() {
            return Err(refusal(
                "--min-sqnr needs samples to measure on",
                "give --calibration DATA",
            ));
        }
        let implied = request
            .min_sqnr
            .filter(|_| self.recipe.is_none())
            .map(|_| Precision::Int8);
        let mut recipe = self.recipe.as_ref().map(Written::read).transpose()?;
        if let Some(precision) = self.precision.or(implied) {
            recipe = Some(recipe.unwrap_or_default().starting_from(precision.inner()));
        }
        if recipe.as_ref().is_some_and(Recipe::is_idle) {
            return Err(refusal(
                "the recipe leaves every operator in float32",
                "give a rule a \"precision\", or add --quantize for the rules to start from",
            ));
        }
        let dense_per_tensor = self.load_target()?.dense_per_tensor;
        let mut options = self.clone();
        options.quantization.recipe =
            recipe.map(|recipe| recipe.with_dense_per_tensor(dense_per_tensor));
        Ok(options)
    }

    /// Whether any operator or edge of this model is to be in integers.
    pub(crate) fn needs_ranges(&self, model: &Model) -> bool {
        let request = &self.quantization;
        request.recipe.as_ref().is_some_and(Recipe::needs_ranges)
            || request.input_type.or(request.output_type).is_some()
            || request.keeps_trained_ranges(model)
            || request.default_range.is_some() && request.recipe.is_none()
    }

    /// Refuses options that would do nothing to this model, since their user expects otherwise.
    pub(crate) fn check_useful(&self, model: &Model, target: &Target) -> Result<()> {
        let request = &self.quantization;
        let needs_ranges = self.needs_ranges(model);
        // Data and ranges serve the check in float16 too.
        let simulates = target.computes_in_float16;
        let quantizes = needs_ranges || request.recipe.is_some();
        let idle = [
            (
                "--calibration",
                !self.calibration.is_empty() && !quantizes && !simulates,
            ),
            ("--stats", !self.statistics.is_empty() && !quantizes),
            (
                "--effort",
                request.effort != quantize::Effort::default() && !quantizes,
            ),
            (
                "--input-range",
                !request.input_ranges.is_empty() && !needs_ranges && !simulates,
            ),
            (
                "--default-range",
                request.default_range.is_some() && !needs_ranges,
            ),
        ];
        match idle.into_iter().find(|&(_, is_idle)| is_idle) {
            None => Ok(()),
            Some((flag, _)) if quantizes => Err(refusal(
                format!("{flag} has no effect, since no operator is to compute in integers"),
                "leave it out, or use --quantize int8 or int16x8",
            )),
            Some((flag, _)) => Err(refusal(
                format!("{flag} has no effect, since nothing is being quantized"),
                "add --quantize, as in --quantize int8, or --recipe",
            )),
        }
    }
}

fn refusal(message: impl Into<String>, help: impl Into<String>) -> Error {
    Error::new(ErrorKind::Options, message).with_help(help)
}

fn check_numbers(request: &Request) -> Result<()> {
    for (flag, dtype) in [
        ("--input-type", request.input_type),
        ("--output-type", request.output_type),
    ] {
        if let Some(dtype) =
            dtype.filter(|dtype| !matches!(dtype, DType::I8 | DType::U8 | DType::I16))
        {
            return Err(refusal(
                format!("{flag} cannot be {dtype}"),
                "choose float32, int8, uint8 or int16",
            ));
        }
    }
    let inputs = request
        .input_ranges
        .iter()
        .map(|(_, range)| ("--input-range", range));
    let default = request
        .default_range
        .iter()
        .map(|range| ("--default-range", range));
    for (flag, &Range { min, max }) in inputs.chain(default) {
        if !(min < max && (max - min).is_finite()) {
            return Err(refusal(
                format!("{flag} cannot run from {min} to {max}"),
                "give two finite numbers, the lesser first",
            ));
        }
    }
    match request.min_sqnr {
        Some(decibels) if !(decibels.is_finite() && decibels > 0.0) => Err(refusal(
            format!("--min-sqnr cannot be {decibels}"),
            "give decibels above 0; 20 allows noise a tenth as large as the signal, and 40 a hundredth",
        )),
        _ => Ok(()),
    }
}

impl Precision {
    fn inner(self) -> quantize::Precision {
        match self {
            Self::Fp16 => quantize::Precision::Fp16,
            Self::Bf16 => quantize::Precision::Bf16,
            Self::Dynamic => quantize::Precision::Dynamic,
            Self::Int8 => quantize::Precision::Int8,
            Self::Int16x8 => quantize::Precision::Int16x8,
            Self::Int4 => quantize::Precision::Int4,
        }
    }
}

impl Written {
    fn read(&self) -> Result<Recipe> {
        let (name, parsed) = match self {
            Self::Text(text) => ("the recipe".into(), Recipe::parse(text.as_bytes())),
            Self::File(path) => (
                format!("the recipe {}", quoted(path)),
                Recipe::parse(&map(path)?),
            ),
        };
        parsed.map_err(|flaw| {
            refusal(format!("cannot read {name}"), flaw.help).with_detail(flaw.cause)
        })
    }
}
