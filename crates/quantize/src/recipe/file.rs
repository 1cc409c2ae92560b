//! Recipes as users write them. The comments on these types are the published JSON Schema's text.

use litesmith_ir::Op;
use litesmith_tensor::limits;
use regex_lite::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Precision, Recipe, Rule, Settings, edge_quantizer};
use crate::{Granularity, Weights};

const VERSION: u64 = 1;

const OUTLINE: &str = r#"a recipe looks like {"version": 1, "rules": [{"precision": "int8"}]}"#;

/// Why text is not a recipe.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Flaw {
    /// What is wrong, and where.
    pub cause: String,
    /// What to do about it.
    pub help: String,
}

impl Flaw {
    pub(super) fn new(cause: impl ToString, help: impl ToString) -> Self {
        let (cause, help) = (cause.to_string(), help.to_string());
        Self { cause, help }
    }

    pub(super) fn in_rule(self, number: usize) -> Self {
        Self::new(format!("in rule {number}: {}", self.cause), self.help)
    }
}

/// Says which precision litesmith gives each operator of a model.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "litesmith recipe")]
pub(super) struct File {
    /// Where an editor finds this schema.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// The version of this format.
    #[serde(rename = "version")]
    #[schemars(range(min = 1, max = VERSION))]
    _version: u64,
    /// Each setting of an operator comes from the last rule that matches it and has that setting.
    rules: Vec<WrittenRule>,
}

/// Settings for the operators that match both `operators` and `name`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Rule")]
struct WrittenRule {
    /// For people to read.
    #[serde(rename = "comment")]
    _comment: Option<String>,
    /// Operators by LiteRT's names, such as CONV_2D. By default, all.
    #[schemars(length(min = 1))]
    operators: Option<Vec<String>>,
    /// A regular expression to find in the name of the layer or of its output. By default, any.
    name: Option<String>,
    /// By default, that of --quantize, or else float32.
    precision: Option<Precision>,
    /// The width of integer weights. By default 4 for int4, and otherwise 8.
    #[schemars(extend("enum" = [4, 8, null]))]
    weight_bits: Option<u8>,
    /// How many integer weights share a scale.
    granularity: Option<WrittenGranularity>,
    /// Stores the weights narrow, and computes in float.
    weights_only: Option<bool>,
    /// Leaves in float32 an operator that has fewer weights than this. By default 1024 for dynamic
    /// and int4, and otherwise 0.
    min_weight_elements: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Granularity")]
enum WrittenGranularity {
    /// All of them.
    Tensor,
    /// Those of one output channel.
    Channel,
    /// Each run of this many in a row of a dense layer or an embedding.
    Block(#[schemars(range(min = 32), extend("multipleOf" = 32))] usize),
}

impl Recipe {
    /// Reads a recipe of ours, or one of ai-edge-quantizer's.
    pub fn parse(bytes: &[u8]) -> Result<Self, Flaw> {
        if bytes.len() > limits::RECIPE {
            return Err(Flaw::new("it is too large to be one", OUTLINE));
        }
        let text =
            str::from_utf8(bytes).or(Err(Flaw::new("it is not UTF-8 text", "save it as UTF-8")))?;
        let text = text.trim_start_matches('\u{feff}');
        let malformed = |error| Flaw::new(error, OUTLINE);
        let outline: Value = serde_json::from_str(text).map_err(malformed)?;
        if outline.is_array() {
            return edge_quantizer::parse(text);
        }
        if let Some(version) = outline["version"]
            .as_u64()
            .filter(|&found| found != VERSION)
        {
            let cause =
                format!("it has version {version}, and this litesmith reads version {VERSION}");
            let help = if version > VERSION {
                "upgrade litesmith"
            } else {
                OUTLINE
            };
            return Err(Flaw::new(cause, help));
        }
        let file: File = serde_json::from_str(text).map_err(malformed)?;
        let rule = |(number, written): (usize, WrittenRule)| {
            (written.checked(number)).map_err(|flaw| flaw.in_rule(number))
        };
        Ok(Self {
            rules: (1..).zip(file.rules).map(rule).collect::<Result<_, _>>()?,
            ..Self::default()
        })
    }
}

impl WrittenRule {
    fn checked(self, number: usize) -> Result<Rule, Flaw> {
        let settings = Settings {
            precision: self.precision,
            integers: self.weight_bits.map(integers).transpose()?,
            granularity: match self.granularity {
                Some(WrittenGranularity::Tensor) => Some(Granularity::Tensor),
                Some(WrittenGranularity::Channel) => Some(Granularity::Channel),
                Some(WrittenGranularity::Block(size)) => Some(block(size)?),
                None => None,
            },
            weights_only: self.weights_only,
            min_weight_elements: self.min_weight_elements,
        };
        if settings == Settings::default() {
            return Err(Flaw::new("it sets nothing", "give it a \"precision\""));
        }
        let is_float = |precision: Precision| precision.choice().weights.integers().is_none();
        let shapes_integers = settings.integers.is_some() || settings.granularity.is_some();
        if shapes_integers && settings.precision.is_some_and(is_float) {
            return Err(Flaw::new(
                "\"weight_bits\" and \"granularity\" are for integer weights, and its precision has floats",
                "remove them, or choose dynamic, int8, int16x8 or int4",
            ));
        }
        if self.operators.as_ref().is_some_and(Vec::is_empty) {
            return Err(Flaw::new(
                "\"operators\" is empty",
                "leave it out to match all",
            ));
        }
        let operators = self.operators.iter().flatten().map(|name| operator(name));
        Ok(Rule {
            number,
            operators: operators.collect::<Result<_, _>>()?,
            name: self.name.as_deref().map(pattern).transpose()?,
            settings,
            ..Rule::default()
        })
    }
}

pub(super) fn integers(bits: u8) -> Result<Weights, Flaw> {
    match bits {
        4 => Ok(Weights::Int4),
        8 => Ok(Weights::Int8),
        _ => Err(Flaw::new(
            format!("integer weights cannot have {bits} bits"),
            "choose 4 or 8",
        )),
    }
}

pub(super) fn block(size: usize) -> Result<Granularity, Flaw> {
    match size > 0 && size.is_multiple_of(32) {
        true => Ok(Granularity::Block(size)),
        false => Err(Flaw::new(
            format!("LiteRT runs no blocks of {size} weights"),
            "choose a multiple of 32",
        )),
    }
}

pub(super) fn pattern(text: &str) -> Result<Regex, Flaw> {
    Regex::new(text).map_err(|error| {
        Flaw::new(
            format!("{text:?} is not a regular expression: {error}"),
            "it is searched for anywhere in a name; .* stands for any text, and a later rule can make exceptions",
        )
    })
}

/// LiteRT's name for an operator, given in either case.
pub(super) fn operator(written: &str) -> Result<String, Flaw> {
    let name = written.to_uppercase();
    let known = || Op::specs().filter_map(|spec| Some(spec.tflite.as_ref()?.name));
    if known().any(|known| known == name) {
        return Ok(name);
    }
    let nearest = known().min_by_key(|known| strsim::levenshtein(known, &name));
    let hint = nearest.filter(|nearest| strsim::levenshtein(nearest, &name) <= 2);
    let hint = hint.map(|nearest| format!("did you mean {nearest}? "));
    Err(Flaw::new(
        format!("LiteRT has no operator {written:?}"),
        hint.unwrap_or_default() + "`litesmith inspect` lists a model's operators",
    ))
}
