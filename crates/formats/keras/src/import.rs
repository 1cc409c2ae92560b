//! Turns a tree of layers into source functions: one for each model, with a node for each call.

use litesmith_lower::source::{Attribute, Draft, Function, FunctionId, Node, Operand};
use litesmith_tensor::DType;
use litesmith_tensorflow::Flaw;
use rustc_hash::FxHashMap;

use crate::error::{Result, invalid};
use crate::lower::{self, part, text};
use crate::model::{Call, Family, INPUT_LAYER, Layer, Source, Wiring};
use crate::version::Version;

/// Where a function starts and ends within a model.
pub(crate) struct Ends<'a> {
    pub inputs: &'a [Source],
    pub outputs: &'a [Source],
}

pub(crate) struct Importer {
    pub version: Version,
    pub functions: Vec<Function>,
}

impl Importer {
    /// The function that the user calls. It gives its results the types that Keras does.
    pub fn entry(&mut self, model: &Layer, wiring: &Wiring, ends: &Ends) -> Result<FunctionId> {
        let mut draft = self.draft(model, wiring, ends, "")?;
        for (result, &source) in draft.results.iter_mut().zip(ends.outputs) {
            if let Some(dtype) = result_type(model, source).filter(|&dtype| dtype != DType::F32) {
                let name = &model.parts[wiring.calls[source.call].layer].layer.name;
                let mut node = self.internal(lower::NARROW, name, *result);
                node.attributes
                    .push(("dtype".into(), Attribute::Type(dtype)));
                *result = Operand::first(draft.nodes.len());
                draft.nodes.push(node);
            }
        }
        self.add(draft)
    }

    fn add(&mut self, draft: Draft) -> Result<FunctionId> {
        self.functions.push(draft.sorted().map_err(Flaw::from)?);
        Ok(FunctionId(self.functions.len() - 1))
    }

    fn internal(&self, operator: &str, name: &str, input: Operand) -> Node {
        Node {
            name: name.into(),
            domain: lower::INTERNAL_DOMAIN.into(),
            operator: operator.into(),
            inputs: vec![input],
            ..Node::default()
        }
    }

    /// `scope` is the names of the layers around this model, each with a slash.
    fn draft(&mut self, model: &Layer, wiring: &Wiring, ends: &Ends, scope: &str) -> Result<Draft> {
        let mut draft = Draft {
            name: scope.trim_end_matches('/').into(),
            parameters: ends.inputs.len(),
            ..Draft::default()
        };
        let templates = model.parts.iter().map(|part| self.node(&part.layer, scope));
        let templates = templates.collect::<Result<Vec<_>>>()?;
        let parameters: FxHashMap<_, _> = ends.inputs.iter().copied().zip(0..).collect();
        let mut replaced = FxHashMap::default();
        let mut positions = Vec::new();
        let operand =
            |source: &Source, positions: &[usize], replaced: &FxHashMap<Source, Operand>| {
                let made = || {
                    Some(Operand::Result {
                        node: *positions.get(source.call)?,
                        index: source.result,
                    })
                };
                let operand = replaced.get(source).copied().or_else(made);
                operand.ok_or_else(|| invalid("a layer is called before its inputs are"))
            };
        for (&source, &position) in &parameters {
            if model.parts[wiring.calls[source.call].layer].layer.class != INPUT_LAYER {
                replaced.insert(source, Operand::Parameter(position));
            }
        }
        for (number, call) in wiring.calls.iter().enumerate() {
            let mut node = templates[call.layer].clone();
            let sources = call.sources.iter();
            node.inputs = sources
                .map(|source| operand(source, &positions, &replaced))
                .collect::<Result<_>>()?;
            if node.operator == INPUT_LAYER {
                let parameter = parameters.get(&Source {
                    call: number,
                    result: 0,
                });
                node.inputs
                    .extend(parameter.copied().map(Operand::Parameter));
            }
            self.add_arguments(&mut node, call);
            let takes_masks = node.operator == "MultiHeadAttention"
                && self.version >= Version::ATTENTION_TAKES_MASKS;
            let unmasked = node.inputs.iter().filter(|_| takes_masks);
            let unmasked: Vec<_> = unmasked
                .map(|&input| self.internal(lower::UNMASK, "", input))
                .collect();
            positions.push(draft.nodes.len());
            draft.nodes.push(node);
            for (&source, node) in call.sources.iter().zip(unmasked) {
                replaced.insert(source, Operand::first(draft.nodes.len()));
                draft.nodes.push(node);
            }
        }
        let results = ends
            .outputs
            .iter()
            .map(|source| operand(source, &positions, &replaced));
        draft.results = results.collect::<Result<_>>()?;
        Ok(draft)
    }

    fn add_arguments(&self, node: &mut Node, call: &Call) {
        let is_overridden = (Version::KERAS_3..Version::TRAINING_IS_KEPT).contains(&self.version);
        for (name, value) in &call.arguments {
            let value = match (&**name, value) {
                ("name", _) | ("mask" | "constants", Attribute::Null) => continue,
                ("training", Attribute::Null | Attribute::Bool(false) | Attribute::Int(0)) => {
                    continue;
                }
                ("training", _) if is_overridden => continue,
                ("training", _) => Attribute::Bool(true),
                _ => value.clone(),
            };
            let name = lower::parameter_name(node, name);
            // A deprecated spelling of a parameter is `None` beside the current one.
            if value == Attribute::Null && node.attribute(name).is_some() {
                continue;
            }
            node.attributes.retain(|(known, _)| known != name);
            node.attributes.push((name.into(), value));
        }
    }

    /// A call of a layer, without its arguments.
    fn node(&mut self, layer: &Layer, scope: &str) -> Result<Node> {
        let mut node = Node {
            name: layer.name.clone(),
            domain: lower::domain(layer.family).into(),
            operator: layer.class.clone(),
            version: self.version.0,
            attributes: layer.attributes(),
            ..Node::default()
        };
        let path = format!("{scope}{}/", layer.name);
        if let Some(mode) = &layer.policy.quantization {
            node.attributes
                .push((lower::QUANTIZATION.into(), Attribute::Bool(true)));
            if mode != "int8" || !lower::QUANTIZABLE.contains(&&*layer.class) {
                // The weights do not fit either, and this is why.
                let reason = format!("Keras's {mode:?} quantization is not supported");
                for (_, value) in node
                    .attributes
                    .iter_mut()
                    .rev()
                    .take(layer.weights.len() + 1)
                {
                    *value = Attribute::Unreadable(reason.clone());
                }
            }
        }
        let mut add = |name: &str, value| node.attributes.push((name.into(), value));
        if layer.flag("stateful", false) {
            add(
                lower::STATE_NAME,
                text(&layer.identity.map_or(path.clone(), |identity| {
                    format!("{}/{identity}/", layer.name)
                })),
            );
        }
        if let Some(wiring) = &layer.wiring {
            let ends = Ends {
                inputs: &wiring.inputs,
                outputs: &wiring.outputs,
            };
            let draft = self.draft(layer, wiring, &ends, &path)?;
            add("body", Attribute::Function(self.add(draft)?));
            add(
                "keys",
                Attribute::List(wiring.keys.iter().map(|key| text(key)).collect()),
            );
            return Ok(node);
        }
        for parts in layer.parts.chunk_by(|a, b| a.role == b.role) {
            let scope = format!("{path}{}/", parts[0].role);
            let nodes = parts
                .iter()
                .map(|part| self.node(&part.layer, &scope).map(part::pack));
            add(
                parts[0].role,
                Attribute::List(nodes.collect::<Result<_>>()?),
            );
        }
        if layer.class == "TimeDistributed" {
            let mut is_stateful = false;
            layer.visit(&mut |inner| is_stateful |= inner.flag("stateful", false));
            node.attributes
                .push(("stateful".into(), Attribute::Bool(is_stateful)));
        }
        if layer.family == Family::Operation {
            lower::name_function(&mut node);
        }
        Ok(node)
    }
}

/// The type that Keras gives a result if it is a float. An operation keeps that of its operand.
fn result_type(model: &Layer, mut source: Source) -> Option<DType> {
    let is_double = |(_, value): &(String, Attribute)| matches!(value, Attribute::Tensor(array) if array.dtype() == DType::F64);
    let wiring = model.wiring.as_ref()?;
    loop {
        let call = &wiring.calls[source.call];
        let layer = &model.parts[call.layer].layer;
        if let Some(inner) = &layer.wiring {
            return result_type(layer, *inner.outputs.get(source.result)?);
        }
        let is_typed = call.arguments.iter().any(|(name, _)| name == "dtype");
        let is_typed = is_typed
            || layer.setting("dtype").is_string() && !layer.settings.contains_key("function");
        match layer.family {
            Family::Operation if is_typed => return None,
            Family::Operation if call.arguments.iter().any(is_double) => return Some(DType::F64),
            Family::Operation => source = *call.sources.first()?,
            _ => return layer.policy.dtype.filter(|dtype| dtype.is_float()),
        }
    }
}
