//! The Model Optimization toolkit's wrappers. Quantization becomes the `FakeQuant` operators that
//! the model's SavedModel would have.

use litesmith_lower::source::FromAttribute;

use super::activations::named;
use super::models::{call_inner, forward_arguments};
use super::part::{Part, only};
use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("QuantizeLayer", quantize_input).ignoring(&["optimizer_step"]),
    Lowering::single("QuantizeWrapper", quantize_layer).ignoring(&["optimizer_step"]),
    Lowering::single("QuantizeWrapperV2", quantize_layer).ignoring(&["optimizer_step"]),
    // The masks are in the weights by now. A wrapper passes on no mask of steps.
    Lowering::multiple("PruneLowMagnitude", |cx| {
        call_inner(cx)?
            .iter()
            .map(|result| cx.tensor(result))
            .collect()
    })
    .ignoring(&[
        "pruning_schedule",
        "block_size",
        "block_pooling_type",
        "sparsity_m_by_n",
    ]),
];

/// Wrappers that list their layer's weights ahead of their own.
pub(crate) const WRAPPERS: &[&str] = &["QuantizeWrapper", "QuantizeWrapperV2", "PruneLowMagnitude"];

/// The activation of a layer whose result is left for the next one to round.
pub(crate) const NO_ACTIVATION: &str = "NoOpActivation";

const BEFORE: &str = "pre_activation";
const AFTER: &str = "post_activation";
const OUTPUT: &str = "output";

/// Where a wrapper rounds, and to how many bits.
pub(crate) struct Scheme {
    weights: Vec<String>,
    /// Of [`BEFORE`], [`AFTER`] and [`OUTPUT`].
    results: Vec<&'static str>,
    wraps_activation: bool,
    weight_bits: i64,
    result_bits: i64,
}

impl Scheme {
    /// Reads one of the toolkit's own `QuantizeConfig`s, for a layer with this activation.
    pub fn parse(serialized: &Attribute, activation: Option<&str>) -> Result<Self> {
        let class = String::from_attribute(entry(serialized, "class_name")).unwrap_or_default();
        let setting = |key| entry(entry(serialized, "config"), key);
        let names = |key| Vec::<String>::from_attribute(setting(key)).unwrap_or_default();
        let is_among = |names: &[&str]| activation.is_some_and(|name| names.contains(&name));
        let is_stated = bool::from_attribute(setting("quantize_output"));
        let kind = class
            .strip_prefix("Default8Bit")
            .or(class.strip_prefix("DefaultNBit"));
        let rounds_output = match kind.unwrap_or(&class) {
            "NoOpQuantizeConfig" => false,
            "OutputQuantizeConfig" if kind.is_some() => is_stated != Some(false),
            "ActivationQuantizeConfig" if kind.is_some() => {
                is_stated != Some(false) && is_among(&["relu", "relu6", "swish", "gelu"])
            }
            "QuantizeConfig" | "ConvQuantizeConfig" | "ConvTransposeQuantizeConfig"
                if kind.is_some() =>
            {
                is_stated == Some(true)
            }
            _ => return Err(fault!("only Python code says how {class:?} quantizes")),
        };
        let wraps_activation = !names("activation_attrs").is_empty();
        let results = [
            (
                BEFORE,
                wraps_activation && is_among(&["softmax", "sigmoid", "tanh", "gelu"]),
            ),
            (
                AFTER,
                wraps_activation && is_among(&["linear", "relu", "swish", "gelu"]),
            ),
            (OUTPUT, rounds_output),
        ];
        Ok(Self {
            weights: names("weight_attrs"),
            results: results
                .into_iter()
                .filter_map(|(place, is_rounded)| is_rounded.then_some(place))
                .collect(),
            wraps_activation,
            weight_bits: i64::from_attribute(setting("num_bits_weight")).unwrap_or(8),
            result_bits: i64::from_attribute(setting("num_bits_activation")).unwrap_or(8),
        })
    }

    /// What has a range among the wrapper's weights, in their order.
    pub fn places(&self) -> Vec<String> {
        let results = self.results.iter().map(|&place| place.to_owned());
        self.weights.iter().cloned().chain(results).collect()
    }
}

/// Rounds to the range that was learned for `place`.
fn round(cx: &Context, x: Value, place: &str, bits: i64, is_narrow: bool) -> Result<Value> {
    let (low, high) = (
        weight(cx, &format!("{place}_min"))?,
        weight(cx, &format!("{place}_max"))?,
    );
    let operator = match cx.rank(low) {
        0 => "FakeQuantWithMinMaxVars",
        _ => "FakeQuantWithMinMaxVarsPerChannel",
    };
    let settings = [
        ("num_bits", Attribute::Int(bits)),
        ("narrow_range", Attribute::Bool(is_narrow)),
    ];
    tensorflow(cx, operator, &[real(cx, x)?, low, high], &settings)
}

fn quantize_input(cx: &Context) -> Result<Value> {
    let Some(quantizer) = setting::<Attribute>(cx, "quantizer")? else {
        return input(cx);
    };
    let class = String::from_attribute(entry(&quantizer, "class_name")).unwrap_or_default();
    let is_known = [
        "AllValuesQuantizer",
        "MovingAverageQuantizer",
        "LastValueQuantizer",
    ]
    .contains(&&*class);
    ensure!(is_known, "the quantizer {class:?} is not supported");
    let settings = entry(&quantizer, "config");
    let bits = i64::from_attribute(entry(settings, "num_bits")).unwrap_or(8);
    round(
        cx,
        input(cx)?,
        "input",
        bits,
        *entry(settings, "narrow_range") == Attribute::Bool(true),
    )
}

fn quantize_layer(cx: &Context) -> Result<Value> {
    let (mut layer, mut inputs) = (
        forward_arguments(cx, Part::of(cx, "layer")?)?,
        cx.items().to_vec(),
    );
    let activation = layer
        .0
        .attribute("activation")
        .and_then(String::from_attribute);
    let scheme = Scheme::parse(&cx.attribute("quantize_config")?, activation.as_deref())?;
    for place in &scheme.weights {
        let name = if layer.0.attribute(place).is_some() {
            place
        } else {
            "kernel"
        };
        let stored = layer
            .0
            .attribute(name)
            .ok_or_else(|| fault!("its layer has no weight {place:?}"))?;
        inputs.push(round(cx, tensor(cx, stored)?, place, scheme.weight_bits, true)?.into());
        layer = layer.with(name, Attribute::Input(inputs.len() - 1));
    }
    let activation = activation.filter(|name| scheme.wraps_activation || name == NO_ACTIVATION);
    if activation.is_some() {
        layer = layer.with("activation", Attribute::Null);
    }
    let rounded = |x, place| match scheme.results.contains(&place) {
        true => round(cx, x, place, scheme.result_bits, false),
        false => Ok(x),
    };
    let mut result = rounded(only(cx, &cx.lower_part(&layer.0, inputs)?)?, BEFORE)?;
    if let Some(name) = activation.filter(|name| name != NO_ACTIVATION) {
        result = named(cx, &name, result)?;
    }
    rounded(rounded(result, AFTER)?, OUTPUT)
}
