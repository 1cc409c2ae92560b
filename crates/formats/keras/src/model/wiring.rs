//! Which of a model's layers are called on what.

use litesmith_lower::source::Attribute;
use rustc_hash::FxHashMap;
use serde_json::{Value as Json, json};

use super::values::convert;
use super::{Family, INPUT_LAYER, LAYERS, Layer, Part, Policy, order};
use crate::error::{Result, invalid, unsupported};
use crate::version::Version;

/// What Keras 2 writes in place of a layer's name where an argument is a constant.
const CONSTANT: &str = "_CONSTANT_VALUE";

#[derive(Debug, Clone, Default)]
pub(crate) struct Wiring {
    /// In the order in which Keras runs them.
    pub calls: Vec<Call>,
    pub inputs: Vec<Source>,
    /// For each input, its key in a dictionary of them.
    pub keys: Vec<String>,
    pub outputs: Vec<Source>,
}

/// One use of a layer.
#[derive(Debug, Clone, Default)]
pub(crate) struct Call {
    /// Its position among the model's parts.
    pub layer: usize,
    pub sources: Vec<Source>,
    /// By name, or by position from `0`. An [`Attribute::Input`] is one of the sources.
    pub arguments: Vec<(String, Attribute)>,
}

/// A result of a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    pub call: usize,
    pub result: usize,
}

/// A result as the file names it: by a layer, one of its calls, and a position.
#[derive(Clone, Copy)]
struct Reference {
    layer: usize,
    call: usize,
    result: usize,
}

impl Wiring {
    /// The wiring of a layer that is a model. `nodes` are the calls of each of its parts.
    pub(super) fn of(
        model: &mut Layer,
        entry: &Json,
        nodes: &[Json],
        version: Version,
    ) -> Result<Option<Self>> {
        match &*model.class {
            "Sequential" | "Pipeline" => {
                let built = model.settings.remove("build_input_shape");
                let built = built.unwrap_or_else(|| entry["build_config"]["input_shape"].clone());
                add_input_layer(model, built);
                if version >= Version::KERAS_3 {
                    free_the_batch(model);
                }
                Self::chain(&model.parts).map(Some)
            }
            "Functional" | "Model" if model.settings.contains_key("output_layers") => {
                Self::graph(model, nodes, version).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn chain(parts: &[Part]) -> Result<Self> {
        let results = |call: usize| -> Result<Vec<Source>> {
            let layer = &parts[call].layer;
            let has_several = layer.flag("return_state", false)
                || layer.settings.get("merge_mode") == Some(&Json::Null);
            if has_several {
                let name = &layer.name;
                return Err(unsupported(format!(
                    "{name:?}, with several results in a Sequential model,"
                )));
            }
            let count = layer
                .wiring
                .as_ref()
                .map_or(1, |wiring| wiring.outputs.len());
            Ok((0..count).map(|result| Source { call, result }).collect())
        };
        let mut calls = vec![Call::default()];
        for layer in 1..parts.len() {
            let sources = results(layer - 1)?;
            let argument = match sources.len() {
                1 => Attribute::Input(0),
                count => Attribute::List((0..count).map(Attribute::Input).collect()),
            };
            let arguments = vec![("0".into(), argument)];
            calls.push(Call {
                layer,
                sources,
                arguments,
            });
        }
        Ok(Self {
            calls,
            inputs: results(0)?,
            keys: vec![parts[0].layer.name.clone()],
            outputs: results(parts.len() - 1)?,
        })
    }

    fn graph(model: &mut Layer, nodes: &[Json], version: Version) -> Result<Self> {
        let [inputs, outputs] = ["input_layers", "output_layers"]
            .map(|key| model.settings.remove(key).unwrap_or_default());
        let layers: Vec<_> = model.parts.iter().map(|part| &part.layer).collect();
        let names = Names(
            layers
                .iter()
                .zip(0..)
                .map(|(layer, at)| (&*layer.name, at))
                .collect(),
        );

        let (mut calls, mut references, mut spans) = (Vec::new(), Vec::new(), Vec::new());
        for (position, (layer, nodes)) in layers.iter().zip(nodes).enumerate() {
            let first = calls.len();
            let nodes = match &*layer.class {
                INPUT_LAYER => &[Json::Null][..],
                _ => nodes.as_array().map_or(&[][..], |nodes| nodes),
            };
            for node in nodes {
                let mut taken = Vec::new();
                let arguments = names.arguments(node, layer, &mut taken)?;
                calls.push(Call {
                    layer: position,
                    sources: Vec::new(),
                    arguments,
                });
                references.push(taken);
            }
            spans.push(first..calls.len());
        }
        let (ends, starts) = (names.ports(&outputs)?, names.ports(&inputs)?);

        // Keras 2 counts the making of a model as its first call, if it had inputs by then. Every
        // call is referred to, so the lowest number tells. Keras 3 does so only among the outputs.
        let mut lowest = vec![usize::MAX; layers.len()];
        for reference in references.iter().flatten().chain(&ends) {
            lowest[reference.layer] = lowest[reference.layer].min(reference.call);
        }
        let resolve = |reference: &Reference, is_output: bool| {
            let (layer, span) = (layers[reference.layer], &spans[reference.layer]);
            let skipped = match version >= Version::KERAS_3 {
                true => is_output && layer.class == "Functional",
                false => lowest[reference.layer] > 0,
            };
            let number = reference.call.checked_sub(skipped.into());
            let call = number
                .filter(|_| span.len() > 1)
                .or((span.len() == 1).then_some(0));
            let call = call.and_then(|number| span.clone().nth(number));
            let missing = || {
                invalid(format!(
                    "the model refers to a call of {:?} that it lacks",
                    layer.name
                ))
            };
            Ok(Source {
                call: call.ok_or_else(missing)?,
                result: reference.result,
            })
        };
        let all = |references: &[Reference], is_output| -> Result<Vec<Source>> {
            references
                .iter()
                .map(|reference| resolve(reference, is_output))
                .collect()
        };
        for (call, references) in calls.iter_mut().zip(&references) {
            call.sources = all(references, false)?;
        }
        let keys = match inputs.as_object() {
            Some(entries) if entries.len() == starts.len() => entries.keys().cloned().collect(),
            _ => starts
                .iter()
                .map(|start| layers[start.layer].name.clone())
                .collect(),
        };
        let (inputs, outputs) = (all(&starts, false)?, all(&ends, true)?);
        order::as_keras_runs(Self {
            calls,
            inputs,
            keys,
            outputs,
        })
    }
}

/// Where `fit` or a call builds a Sequential model, Keras 3 records that batch as if the author had
/// stated it. It takes any batch all the same, and exports a dynamic one. A recurrent layer's batch
/// is kept, since its state, and fusing it, depend on that.
fn free_the_batch(model: &mut Layer) {
    fn has_state(layer: &Layer) -> bool {
        layer.settings.contains_key("stateful")
            || layer.parts.iter().any(|part| has_state(&part.layer))
    }
    if has_state(model) {
        return;
    }
    let shape = model.parts[0].layer.settings.get_mut("batch_shape");
    if let Some(batch) = shape.and_then(|shape| shape.get_mut(0))
        && *batch != 1
    {
        *batch = Json::Null;
    }
}

/// Gives a Sequential model the input layer that its first layer or its first call implies.
fn add_input_layer(model: &mut Layer, built: Json) {
    let first = model.parts.first().map(|part| &part.layer);
    if first.is_some_and(|first| first.class == INPUT_LAYER) {
        return;
    }
    // A nested model knows its own input.
    let nested = first.and_then(|first| {
        let wiring = first.wiring.as_ref()?;
        Some(&first.parts[wiring.calls[wiring.inputs.first()?.call].layer].layer)
    });
    let stated = nested
        .or(first)
        .filter(|layer| !layer.setting("batch_shape").is_null());
    let mut settings =
        json!({ "batch_shape": stated.map_or(&built, |layer| layer.setting("batch_shape")) });
    if let Some(dtype) = stated.and_then(|layer| layer.policy.dtype) {
        settings["dtype"] = dtype.name().into();
    }
    let layer = Layer {
        class: INPUT_LAYER.into(),
        family: Family::Layer,
        name: format!("{}_input", first.map_or("", |first| &first.name)),
        settings: settings.as_object().cloned().unwrap_or_default(),
        trainable: true,
        policy: Policy::default(),
        identity: None,
        parts: Vec::new(),
        wiring: None,
        weights: Vec::new(),
    };
    model.parts.insert(
        0,
        Part {
            role: LAYERS,
            layer,
        },
    );
}

/// The position of each of a model's layers.
struct Names<'a>(FxHashMap<&'a str, usize>);

impl Names<'_> {
    /// Reads `[layer, call, result, …]`.
    fn reference(&self, json: &Json) -> Option<Result<Reference>> {
        let (name, call, result) = (json[0].as_str()?, json[1].as_u64()?, json[2].as_u64()?);
        let missing = || {
            invalid(format!(
                "the model refers to a layer {name:?} that it lacks"
            ))
        };
        Some(
            self.0
                .get(name)
                .ok_or_else(missing)
                .map(|&layer| Reference {
                    layer,
                    call: call as usize,
                    result: result as usize,
                }),
        )
    }

    /// A model's inputs or outputs, flattened as Keras does it: dictionaries by their keys.
    fn ports(&self, json: &Json) -> Result<Vec<Reference>> {
        let mut ports = Vec::new();
        self.value(json, Version::KERAS_2, &mut ports)?;
        Ok(ports)
    }

    /// A value as the generation `form` writes it. Its symbolic tensors are added to `taken`.
    fn value(&self, json: &Json, form: Version, taken: &mut Vec<Reference>) -> Result<Attribute> {
        let mut failure = None;
        let value = convert(json, &mut |json| {
            let reference = match form >= Version::KERAS_3 {
                true => self.reference(&json["config"]["keras_history"])?,
                false if json[0] == CONSTANT => return Some(super::values::plain(&json[2])),
                false => self.reference(json)?,
            };
            match reference {
                Ok(reference) => taken.push(reference),
                Err(error) => failure = Some(error),
            }
            Some(Attribute::Input(taken.len().saturating_sub(1)))
        });
        failure.map_or(Ok(value), Err)
    }

    fn arguments(
        &self,
        node: &Json,
        layer: &Layer,
        taken: &mut Vec<Reference>,
    ) -> Result<Vec<(String, Attribute)>> {
        let (form, positional, named) = match (node.get("args"), node) {
            (Some(Json::Array(positional)), _) => {
                (Version::KERAS_3, &positional[..], &node["kwargs"])
            }
            (_, Json::Null) => return Ok(Vec::new()),
            // A layer's one tensor stands in a list, and an operation's does not.
            (_, Json::Array(only)) if only.len() == 1 && layer.family != Family::Operation => {
                (Version::KERAS_2, &only[..], keywords(node))
            }
            _ => (Version::KERAS_2, std::slice::from_ref(node), keywords(node)),
        };
        let positional = positional
            .iter()
            .enumerate()
            .map(|(at, json)| (at.to_string(), json));
        let named = named.as_object().into_iter().flatten();
        let all = positional.chain(named.map(|(name, json)| (name.clone(), json)));
        all.map(|(name, json)| Ok((name, self.value(json, form, taken)?)))
            .collect()
    }
}

/// Keras 2 repeats a call's keyword arguments after each tensor of its first argument.
fn keywords(node: &Json) -> &Json {
    let first = match node {
        Json::Array(_) if node[0].is_string() => return &node[3],
        Json::Array(items) => items.first(),
        Json::Object(entries) => entries.values().next(),
        _ => None,
    };
    first.map_or(&Json::Null, keywords)
}
