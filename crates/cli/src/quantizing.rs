//! The flags of quantization and of its calibration data.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use litesmith::{Calibration, ElementType, Options};

#[derive(Args)]
#[command(next_help_heading = "Quantization")]
pub struct Quantizing {
    /// A ready recipe; int8 and int16x8 need calibration
    #[arg(long, value_name = "MODE")]
    quantize: Option<Mode>,
    /// Rules that give operators their precision, by kind or by name
    #[arg(long, value_name = "FILE")]
    recipe: Option<PathBuf>,
    /// Plain min and max, or every accuracy method
    #[arg(long, default_value = "best")]
    effort: Effort,
    /// Raise the precision of sensitive layers until each output keeps this ratio of signal to noise
    #[arg(long, value_name = "DB", allow_negative_numbers = true)]
    min_sqnr: Option<f64>,
    /// The type of the inputs that are floats in the source
    #[arg(long, value_name = "TYPE", default_value = "float32")]
    input_type: Edge,
    /// The type of the outputs that are floats in the source
    #[arg(long, value_name = "TYPE", default_value = "float32")]
    output_type: Edge,
    /// A known range for an input; repeatable
    #[arg(long = "input-range", value_name = "NAME=MIN,MAX", value_parser = input_range)]
    input_ranges: Vec<(String, [f32; 2])>,
    /// A range for every tensor that has none from training or calibration
    #[arg(long, value_name = "MIN,MAX", value_parser = range, allow_hyphen_values = true)]
    default_range: Option<[f32; 2]>,
    /// Store pruned weights sparse, where that makes the file smaller
    #[arg(long)]
    sparse: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Calibration")]
pub struct Samples {
    /// An .npz with samples stacked on axis 0, an .npy, or a folder of these or of images; repeatable
    #[arg(long, value_name = "[SIGNATURE=]DATA")]
    calibration: Vec<OsString>,
    /// Pixels from 0 to 255 become (pixel - MEAN) / STD, in calibration and metadata; or three of each
    #[arg(long, value_name = "MEAN,STD", value_parser = normalization, allow_hyphen_values = true)]
    normalize: Option<[[f32; 3]; 2]>,
    /// Statistics that `litesmith calibrate` stored, in place of data; repeatable
    #[arg(long, value_name = "STATS")]
    stats: Vec<PathBuf>,
    /// How many threads to compute with; one for each core by default
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    #[value(alias = "float16")]
    Fp16,
    #[value(alias = "bfloat16")]
    Bf16,
    Dynamic,
    Int8,
    Int16x8,
    Int4,
}

#[derive(Clone, Copy, ValueEnum)]
enum Effort {
    Fast,
    Best,
}

#[derive(Clone, Copy, ValueEnum)]
enum Edge {
    Float32,
    Int8,
    Uint8,
    Int16,
}

impl Quantizing {
    pub fn add_to(&self, mut options: Options) -> Options {
        options = self
            .quantize
            .map(Mode::precision)
            .into_iter()
            .fold(options, Options::quantize);
        options = self.recipe.iter().fold(options, Options::recipe);
        options = self.min_sqnr.into_iter().fold(options, Options::min_sqnr);
        for (name, [min, max]) in &self.input_ranges {
            options = options.input_range(name, *min, *max);
        }
        if let Some([min, max]) = self.default_range {
            options = options.default_range(min, max);
        }
        options
            .effort(match self.effort {
                Effort::Fast => litesmith::Effort::Fast,
                Effort::Best => litesmith::Effort::Best,
            })
            .input_type(self.input_type.element_type())
            .output_type(self.output_type.element_type())
            .sparse(self.sparse)
    }
}

impl Samples {
    pub fn add_to(&self, mut options: Options) -> Options {
        options = self
            .calibration
            .iter()
            .map(calibration)
            .fold(options, Options::calibration);
        options = self.stats.iter().fold(options, Options::stats);
        options = self
            .threads
            .map(usize::from)
            .into_iter()
            .fold(options, Options::threads);
        match self.normalize {
            Some([mean, deviation]) => options.normalize(mean, deviation),
            None => options,
        }
    }
}

impl Mode {
    fn precision(self) -> litesmith::Precision {
        match self {
            Self::Fp16 => litesmith::Precision::Fp16,
            Self::Bf16 => litesmith::Precision::Bf16,
            Self::Dynamic => litesmith::Precision::Dynamic,
            Self::Int8 => litesmith::Precision::Int8,
            Self::Int16x8 => litesmith::Precision::Int16x8,
            Self::Int4 => litesmith::Precision::Int4,
        }
    }
}

impl Edge {
    fn element_type(self) -> ElementType {
        match self {
            Self::Float32 => ElementType::of::<f32>(),
            Self::Int8 => ElementType::of::<i8>(),
            Self::Uint8 => ElementType::of::<u8>(),
            Self::Int16 => ElementType::of::<i16>(),
        }
    }
}

/// A path may hold `=` too, as in `data/split=train`.
fn calibration(text: &OsString) -> Calibration {
    let parts = text.to_str().and_then(|text| text.split_once('='));
    match parts.filter(|(key, _)| !Path::new(text).exists() && !key.contains(['/', '\\'])) {
        Some((key, path)) => Calibration::path(path).signature(key),
        None => Calibration::path(text),
    }
}

fn numbers(text: &str) -> Result<Vec<f32>, String> {
    let number = |text: &str| {
        let text = text.trim_matches(['[', ']', '(', ')', ' ']);
        text.parse().or(Err(format!("{text:?} is not a number")))
    };
    text.split(',').map(number).collect()
}

fn range(text: &str) -> Result<[f32; 2], String> {
    let ends = numbers(text)?.try_into();
    ends.or(Err("write two numbers, as in -1,1".into()))
}

fn input_range(text: &str) -> Result<(String, [f32; 2]), String> {
    let parts = text.rsplit_once('=');
    let (name, ends) = parts.ok_or("write the input's name, then =, then MIN,MAX")?;
    Ok((name.to_owned(), range(ends)?))
}

fn normalization(text: &str) -> Result<[[f32; 3]; 2], String> {
    match numbers(text)?[..] {
        [mean, deviation] => Ok([[mean; 3], [deviation; 3]]),
        [red, green, blue, a, b, c] => Ok([[red, green, blue], [a, b, c]]),
        _ => Err("write MEAN,STD, or the means of red, green and blue and then their STDs".into()),
    }
}
