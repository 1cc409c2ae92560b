//! Reads the recipes of ai-edge-quantizer, with the meaning that its version 0.10 gives them.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::file::{Flaw, block, integers, operator, pattern};
use super::{Precision, Recipe, Rule, Settings};
use crate::Granularity;

const ALL: &str = "*";
const UNSUPPORTED: &str =
    "litesmith has float16 weights, int8 and int4 weights, and int8 and int16 activations";

#[derive(Deserialize)]
struct Entry {
    regex: String,
    operation: String,
    algorithm_key: String,
    op_config: Option<Configuration>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Configuration {
    activation_tensor_config: Option<Storage>,
    weight_tensor_config: Option<Storage>,
    #[serde(default)]
    compute_precision: Arithmetic,
    #[serde(default)]
    min_weight_elements: usize,
    /// Float arithmetic on narrow weights needs a DEQUANTIZE, whatever this says.
    #[serde(rename = "explicit_dequantize")]
    _explicit_dequantize: Option<IgnoredAny>,
    /// We write only what LiteRT runs.
    #[serde(rename = "skip_checks")]
    _skip_checks: Option<IgnoredAny>,
}

/// Further fields are parameters of the algorithm.
#[derive(Deserialize)]
struct Storage {
    num_bits: u8,
    symmetric: Option<bool>,
    granularity: Option<String>,
    #[serde(default)]
    block_size: usize,
    #[serde(default)]
    dtype: Kind,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Arithmetic {
    Integer,
    #[default]
    Float,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Kind {
    #[default]
    Int,
    Float,
}

pub(super) fn parse(text: &str) -> Result<Recipe, Flaw> {
    let entries: Vec<Entry> = serde_json::from_str(text).map_err(|error| {
        Flaw::new(error, "a list is read as a recipe of ai-edge-quantizer; one of litesmith's is an object with \"version\" and \"rules\"")
    })?;
    let mut recipe = Recipe::default();
    // Rules take the place at which their pattern first appears, and one for all operators
    // replaces those before it that have the same pattern.
    let mut scopes: Vec<(&str, Vec<Rule>)> = Vec::new();
    for (number, entry) in (1..).zip(&entries) {
        let rule = entry.rule(number, &mut recipe.remarks);
        let Some(rule) = rule.map_err(|flaw| flaw.in_rule(number))? else {
            continue;
        };
        match scopes.iter_mut().find(|(regex, _)| *regex == entry.regex) {
            Some((_, rules)) if entry.operation == ALL => *rules = vec![rule],
            Some((_, rules)) => rules.push(rule),
            None => scopes.push((&entry.regex, vec![rule])),
        }
    }
    recipe.rules = scopes.into_iter().flat_map(|(_, rules)| rules).collect();
    Ok(recipe)
}

impl Entry {
    fn rule(&self, number: usize, remarks: &mut Vec<String>) -> Result<Option<Rule>, Flaw> {
        let settings = self.settings(remarks)?;
        let is_static = matches!(
            settings.precision,
            Some(Precision::Int8 | Precision::Int16x8)
        );
        if is_static && matches!(&*self.operation, ALL | "INPUT" | "OUTPUT") {
            remarks.push("a recipe does not make inputs and outputs integers, as it does in ai-edge-quantizer; --input-type and --output-type do".into());
        }
        let operators: &[&str] = match &*self.operation {
            "INPUT" | "OUTPUT" | "CUSTOM_OP" => return Ok(None),
            // It passes over operators that cannot have what a rule asks for.
            ALL if matches!(settings.granularity, Some(Granularity::Block(_))) => {
                &["FULLY_CONNECTED", "EMBEDDING_LOOKUP", "GATHER"]
            }
            ALL => &[],
            "CONV_2D_TRANSPOSE" => &["TRANSPOSE_CONV"],
            "EMBEDDING_LOOKUP" => &["EMBEDDING_LOOKUP", "GATHER"],
            other => &[other],
        };
        Ok(Some(Rule {
            number,
            operators: operators
                .iter()
                .map(|name| operator(name))
                .collect::<Result<_, _>>()?,
            name: Some(pattern(&self.regex)?),
            name_ending: ";",
            needs_weights: !is_static && settings.precision != Some(Precision::Float32),
            settings,
        }))
    }

    fn settings(&self, remarks: &mut Vec<String>) -> Result<Settings, Flaw> {
        match &*self.algorithm_key {
            "no_quantize" => {
                return Ok(Settings {
                    precision: Some(Precision::Float32),
                    ..Settings::default()
                });
            }
            "min_max_uniform_quantize" | "float_casting" => {}
            other @ ("dequantized_weight_recovery" | "OCTAV" | "MSE" | "GPTQ" | "OSCAR"
            | "HADAMARD_ROTATION" | "DECOMPOSED_HADAMARD_ROTATION") => remarks.push(format!(
                "the recipe's algorithm {other} is replaced by litesmith's own rounding, at the same precision"
            )),
            other => {
                let cause = format!("the algorithm {other:?} is unknown");
                return Err(Flaw::new(cause, "use min_max_uniform_quantize; --effort chooses how litesmith rounds"));
            }
        }
        let missing = || {
            Flaw::new(
                "it has no \"op_config\" with a \"weight_tensor_config\"",
                "add one, or use the algorithm no_quantize",
            )
        };
        let configuration = self.op_config.as_ref().ok_or_else(missing)?;
        let weights = configuration
            .weight_tensor_config
            .as_ref()
            .ok_or_else(missing)?;
        let activations = configuration.activation_tensor_config.as_ref();
        let is_integer = configuration.compute_precision == Arithmetic::Integer;
        let precision = match (weights.dtype, activations.map(|a| (a.dtype, a.num_bits))) {
            (Kind::Float, None | Some((Kind::Float, _))) if weights.num_bits == 16 => {
                Precision::Fp16
            }
            (Kind::Int, None | Some((Kind::Float, _))) => Precision::Dynamic,
            (Kind::Int, Some((Kind::Int, 8))) if is_integer => Precision::Int8,
            (Kind::Int, Some((Kind::Int, 16))) if is_integer => Precision::Int16x8,
            _ => {
                return Err(Flaw::new(
                    "its weights, activations and compute precision do not go together",
                    UNSUPPORTED,
                ));
            }
        };
        let has_integers = weights.dtype == Kind::Int;
        if has_integers && weights.symmetric == Some(false) {
            remarks.push("the recipe's asymmetric weights are stored symmetric".into());
        }
        if precision == Precision::Int8 && activations.is_some_and(|a| a.symmetric != Some(false)) {
            remarks.push("the recipe's symmetric int8 activations get zero points".into());
        }
        Ok(Settings {
            precision: Some(precision),
            integers: has_integers
                .then(|| integers(weights.num_bits))
                .transpose()?,
            granularity: Some(weights.granularity()?),
            weights_only: Some(!is_integer),
            min_weight_elements: Some(configuration.min_weight_elements),
        })
    }
}

impl Storage {
    fn granularity(&self) -> Result<Granularity, Flaw> {
        match self.granularity.as_deref() {
            _ if self.block_size > 0 => block(self.block_size),
            None | Some("TENSORWISE") => Ok(Granularity::Tensor),
            Some("CHANNELWISE") => Ok(Granularity::Channel),
            Some(other) => match other.strip_prefix("BLOCKWISE_").map(str::parse) {
                Some(Ok(size)) => block(size),
                _ => Err(Flaw::new(
                    format!("the granularity {other:?} is unknown"),
                    "choose TENSORWISE, CHANNELWISE or one such as BLOCKWISE_32",
                )),
            },
        }
    }
}
