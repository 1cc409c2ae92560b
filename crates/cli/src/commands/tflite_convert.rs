//! `litesmith tflite-convert`: the flags of TensorFlow's `tflite_convert`, put into ours.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{ArgGroup, Args, ValueEnum};
use litesmith::Options;

use super::convert::{self, Converted};
use crate::embedded::parse;
use crate::{Command, Host, Refusal};

/// As Python's `argparse` does, this takes the start of a flag for the whole, and the last of two.
#[derive(Args)]
#[command(
    rename_all = "snake_case",
    infer_long_args = true,
    args_override_self = true,
    group(ArgGroup::new("source").required(true))
)]
pub struct Arguments {
    /// The file to write
    #[arg(long, value_name = "FILE")]
    output_file: PathBuf,
    /// A SavedModel
    #[arg(
        long,
        value_name = "FOLDER",
        group = "source",
        alias = "savedmodel_directory"
    )]
    saved_model_dir: Option<PathBuf>,
    /// An .h5 or .keras file
    #[arg(long, value_name = "FILE", group = "source")]
    keras_model_file: Option<PathBuf>,
    /// A frozen graph
    #[arg(long, value_name = "FILE", group = "source", alias = "input_file")]
    graph_def_file: Option<PathBuf>,
    /// The tags of the graph to take from a SavedModel
    #[arg(long, value_name = "A,B")]
    saved_model_tag_set: Option<String>,
    /// The signatures to take from a SavedModel
    #[arg(long, value_name = "A,B")]
    saved_model_signature_key: Option<String>,
    /// The names of the inputs
    #[arg(long, value_name = "A,B")]
    input_arrays: Option<String>,
    /// A shape for each of --input_arrays
    #[arg(long, value_name = "1,28,28:1,10", allow_hyphen_values = true)]
    input_shapes: Option<String>,
    /// The names of the outputs
    #[arg(long, value_name = "A,B")]
    output_arrays: Option<String>,
    /// What to compute in; integers need trained or default ranges
    #[arg(long, value_name = "TYPE", ignore_case = true, default_value = "FLOAT")]
    inference_type: Numbers,
    /// The type of the inputs; that of --inference_type by default
    #[arg(long, value_name = "TYPE", ignore_case = true)]
    inference_input_type: Option<Numbers>,
    /// For each integer input, the integer that stands for 0
    #[arg(
        long,
        value_name = "A,B",
        allow_hyphen_values = true,
        requires = "std_dev_values"
    )]
    mean_values: Option<String>,
    /// For each integer input, how many steps stand for 1
    #[arg(
        long,
        value_name = "A,B",
        requires = "mean_values",
        alias = "std_values"
    )]
    std_dev_values: Option<String>,
    /// The least value of each tensor that has no trained range
    #[arg(
        long,
        value_name = "MIN",
        allow_hyphen_values = true,
        requires = "default_ranges_max"
    )]
    default_ranges_min: Option<f32>,
    /// The greatest value of each tensor that has no trained range
    #[arg(
        long,
        value_name = "MAX",
        allow_hyphen_values = true,
        requires = "default_ranges_min"
    )]
    default_ranges_max: Option<f32>,
    /// Store weights as int8
    #[arg(long, alias = "quantize_weights")]
    post_training_quantize: bool,
    /// With --post_training_quantize, store weights as float16 instead
    #[arg(long)]
    quantize_to_float16: bool,
    /// Keep what has no builtin as custom operators
    #[arg(long, value_name = "BOOL", ignore_case = true, num_args = 0..=1, default_missing_value = "true")]
    allow_custom_ops: Option<Truth>,
    /// The operators that the file may have
    #[arg(long, value_name = "SETS", value_delimiter = ',')]
    target_ops: Vec<Operators>,
    /// Only TFLITE is written
    #[arg(long, value_name = "FORMAT", ignore_case = true, value_parser = ["TFLITE"])]
    output_format: Option<String>,
    #[command(flatten)]
    idle: Idle,
}

#[derive(Args)]
#[command(
    rename_all = "snake_case",
    next_help_heading = "Accepted, with no effect"
)]
struct Idle {
    /// The flags of version 1 always work
    #[arg(long)]
    enable_v1_converter: bool,
    /// There is one converter
    #[arg(long, value_name = "BOOL", ignore_case = true, num_args = 0..=1)]
    experimental_new_converter: Option<Option<Truth>>,
    /// There is one quantizer
    #[arg(long, value_name = "BOOL", ignore_case = true, num_args = 0..=1)]
    experimental_new_quantizer: Option<Option<Truth>>,
    /// Effects keep their order, and assertions go
    #[arg(long)]
    drop_control_dependency: bool,
    /// Trained ranges stay where they are
    #[arg(long)]
    reorder_across_fake_quant: bool,
    /// A concatenation gets the scales that its kernel needs
    #[arg(long, value_name = "BOOL", ignore_case = true)]
    change_concat_input_ranges: Option<Truth>,
    /// Definitions of custom operators
    #[arg(long, value_name = "TEXT")]
    custom_opdefs: Option<String>,
    /// SELECT_TF_OPS allows every operator of TensorFlow
    #[arg(long, value_name = "A,B")]
    experimental_select_user_tf_ops: Option<String>,
    /// No graphs are drawn
    #[arg(long, value_name = "FOLDER")]
    dump_graphviz_dir: Option<PathBuf>,
    /// No graphs are drawn
    #[arg(long)]
    dump_graphviz_video: bool,
    /// No logs are written
    #[arg(long, value_name = "FOLDER")]
    conversion_summary_dir: Option<PathBuf>,
    /// The model's content tells its format
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<String>,
    /// Types come from the graph
    #[arg(long, value_name = "TYPES")]
    input_data_types: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "UPPER")]
enum Numbers {
    Float,
    Int8,
    #[value(alias = "QUANTIZED_UINT8")]
    Uint8,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Truth {
    True,
    False,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Operators {
    #[value(name = "TFLITE_BUILTINS")]
    Builtins,
    #[value(name = "SELECT_TF_OPS")]
    Flex,
    #[value(name = "TFLITE_BUILTINS_INT8")]
    Int8,
    #[value(name = "EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8")]
    Int16,
}

/// A call of `litesmith convert`, and what its user should know of the translation.
#[derive(Default)]
struct Translation {
    words: Vec<OsString>,
    notices: Vec<String>,
}

impl Translation {
    fn flag(&mut self, name: &str, value: impl std::fmt::Display) {
        self.words.push(format!("--{name}={value}").into());
    }
}

pub fn run(arguments: Arguments, host: Host) -> Result<Converted, Refusal> {
    let mut translation = Translation::default();
    translation.words.push("convert".into());
    arguments.select(&mut translation)?;
    arguments.quantize(&mut translation)?;
    translation.notices.extend(arguments.idle.notices());
    let Translation { mut words, notices } = translation;
    let mut destination = OsString::from("-o=");
    destination.push(&arguments.output_file);
    words.extend([destination, "--".into(), arguments.model().into()]);
    let Command::Convert(converting) = parse(words)?.command else {
        unreachable!("the command is `convert`");
    };
    let mut converted = convert::run(*converting, host)?;
    converted.summary.notices.extend(notices);
    Ok(converted)
}

impl Arguments {
    fn model(&self) -> PathBuf {
        let sources = [
            &self.saved_model_dir,
            &self.keras_model_file,
            &self.graph_def_file,
        ];
        sources
            .into_iter()
            .find_map(Clone::clone)
            .unwrap_or_default()
    }

    fn select(&self, to: &mut Translation) -> Result<(), Refusal> {
        let (inputs, outputs) = (items(&self.input_arrays), items(&self.output_arrays));
        let lists = [
            ("tags", items(&self.saved_model_tag_set)),
            ("signature", items(&self.saved_model_signature_key)),
            ("input", inputs.clone()),
            ("output", outputs),
        ];
        for (flag, values) in lists {
            values.iter().for_each(|value| to.flag(flag, value));
        }
        if let Some(shapes) = self.input_shapes.as_ref().filter(|text| !text.is_empty()) {
            let shapes = Vec::from_iter(shapes.split(':'));
            same_length(
                ("--input_shapes", shapes.len()),
                ("--input_arrays", inputs.len()),
            )?;
            for (name, shape) in inputs.iter().zip(shapes) {
                to.flag("input-shape", format!("{name}={shape}"));
            }
        }
        if self.allow_custom_ops == Some(Truth::True) {
            to.words.push("--allow-custom".into());
        }
        if self.target_ops.contains(&Operators::Flex) {
            to.words.push("--allow-flex".into());
        }
        Ok(())
    }

    fn quantize(&self, to: &mut Translation) -> Result<(), Refusal> {
        let mut inside = self.inference_type;
        if self.post_training_quantize {
            if inside != Numbers::Float {
                to.notices
                    .push("--post_training_quantize makes --inference_type FLOAT".into());
                inside = Numbers::Float;
            }
            to.flag(
                "quantize",
                if self.quantize_to_float16 {
                    "fp16"
                } else {
                    "dynamic"
                },
            );
        } else if self.quantize_to_float16 {
            to.notices.push(
                "--quantize_to_float16 has no effect without --post_training_quantize".into(),
            );
        }
        let is_wanted = |set| self.target_ops.contains(&set) && !self.post_training_quantize;
        let is_integer = inside != Numbers::Float || is_wanted(Operators::Int8);
        if is_wanted(Operators::Int16) {
            to.flag("quantize", "int16x8");
        } else if is_integer {
            to.flag("quantize", "int8");
        }
        let input = self.inference_input_type.unwrap_or(inside);
        to.flag("input-type", input.name());
        to.flag("output-type", inside.name());
        if inside == Numbers::Uint8 {
            to.notices.push("the file computes in int8, which LiteRT runs faster and more exactly; only its edges are uint8".into());
        }
        let ranges = self.input_ranges(if input == Numbers::Float {
            inside
        } else {
            input
        })?;
        if is_integer || input != Numbers::Float {
            ranges
                .iter()
                .for_each(|range| to.flag("input-range", range));
        } else if !ranges.is_empty() {
            to.notices
                .push("--mean_values and --std_dev_values have no effect on float inputs".into());
        }
        match self.default_ranges_min.zip(self.default_ranges_max) {
            Some((min, max)) if is_integer => to.flag("default-range", format!("{min},{max}")),
            Some(_) => to
                .notices
                .push("the default ranges have no effect with --inference_type FLOAT".into()),
            None => {}
        }
        Ok(())
    }

    /// `NAME=MIN,MAX` for each input, where `real = (stored - mean) / std_dev`.
    fn input_ranges(&self, stored: Numbers) -> Result<Vec<String>, Refusal> {
        let (means, deviations) = (items(&self.mean_values), items(&self.std_dev_values));
        same_length(
            ("--mean_values", means.len()),
            ("--std_dev_values", deviations.len()),
        )?;
        if means.is_empty() {
            return Ok(Vec::new());
        }
        let mut names = items(&self.input_arrays);
        if names.is_empty() {
            let keys = items(&self.saved_model_signature_key).into_iter();
            let options = keys.fold(Options::new(), Options::signature);
            let options = items(&self.saved_model_tag_set)
                .into_iter()
                .fold(options, Options::tag);
            let options = items(&self.output_arrays)
                .into_iter()
                .fold(options, Options::output);
            let signatures = litesmith::Runner::load(self.model(), &options)?
                .signatures()
                .to_vec();
            names.extend(
                signatures
                    .into_iter()
                    .flat_map(|all| all.inputs)
                    .map(|port| port.name),
            );
            if names.len() > 1 {
                return Err(usage(format!(
                    "--mean_values needs --input_arrays, to say in which order it lists {names:?}"
                )));
            }
        }
        same_length(
            ("--mean_values", means.len()),
            ("--input_arrays", names.len()),
        )?;
        let (least, greatest) = match stored {
            Numbers::Int8 => (-128.0, 127.0),
            Numbers::Uint8 | Numbers::Float => (0.0, 255.0),
        };
        let number = |text: &String| {
            (text.parse::<f64>()).map_err(|_| usage(format!("{text:?} is not a number")))
        };
        let range = |(name, (mean, deviation)): (&String, _)| {
            let (mean, deviation) = (number(mean)?, number(deviation)?);
            if deviation <= 0.0 {
                return Err(usage("--std_dev_values must be above 0".into()));
            }
            let (min, max) = ((least - mean) / deviation, (greatest - mean) / deviation);
            let name = name.strip_suffix(":0").unwrap_or(name);
            Ok(format!("{name}={min},{max}"))
        };
        names
            .iter()
            .zip(means.iter().zip(&deviations))
            .map(range)
            .collect()
    }
}

impl Idle {
    /// Of the flags that ask for something which is not done.
    fn notices(&self) -> impl Iterator<Item = String> {
        let is_off = |flag: Option<Option<Truth>>| flag == Some(Some(Truth::False));
        let flags = [
            (
                "experimental_new_converter",
                is_off(self.experimental_new_converter),
            ),
            (
                "experimental_new_quantizer",
                is_off(self.experimental_new_quantizer),
            ),
            ("reorder_across_fake_quant", self.reorder_across_fake_quant),
            (
                "change_concat_input_ranges",
                self.change_concat_input_ranges == Some(Truth::True),
            ),
            ("custom_opdefs", self.custom_opdefs.is_some()),
            (
                "experimental_select_user_tf_ops",
                self.experimental_select_user_tf_ops.is_some(),
            ),
            ("dump_graphviz_dir", self.dump_graphviz_dir.is_some()),
            ("dump_graphviz_video", self.dump_graphviz_video),
            (
                "conversion_summary_dir",
                self.conversion_summary_dir.is_some(),
            ),
            ("input_data_types", self.input_data_types.is_some()),
        ];
        let given = flags.into_iter().filter(|&(_, is_given)| is_given);
        given.map(|(flag, _)| format!("--{flag} has no effect in litesmith"))
    }
}

impl Numbers {
    fn name(self) -> &'static str {
        match self {
            Self::Float => "float32",
            Self::Int8 => "int8",
            Self::Uint8 => "uint8",
        }
    }
}

fn items(list: &Option<String>) -> Vec<String> {
    let all = list.iter().flat_map(|list| list.split(',')).map(str::trim);
    all.filter(|item| !item.is_empty())
        .map(str::to_owned)
        .collect()
}

fn same_length(
    (first, some): (&str, usize),
    (second, others): (&str, usize),
) -> Result<(), Refusal> {
    match some == others {
        true => Ok(()),
        false => Err(usage(format!(
            "{first} has {some} and {second} has {others}, but they need the same number of items"
        ))),
    }
}

fn usage(message: String) -> Refusal {
    clap::Error::raw(ErrorKind::ValueValidation, message + "\n").into()
}
