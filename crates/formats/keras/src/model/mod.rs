//! A model as its configuration describes it: a tree of layers, some of which are models.

mod order;
mod policy;
mod spelling;
mod values;
mod wiring;

use litesmith_lower::source::Attribute;
use litesmith_tensor::DType;
use serde_json::{Map, Value as Json};

pub(crate) use self::policy::Policy;
pub(crate) use self::values::{literal, plain};
pub(crate) use self::wiring::{Call, Source, Wiring};
use crate::error::{Error, Result, invalid};
use crate::file::Description;
use crate::lower;
use crate::version::Version;

pub(crate) const INPUT_LAYER: &str = "InputLayer";
/// The role of a model's layers, and of any others that come as a list.
pub(crate) const LAYERS: &str = "layers";

/// The packages whose classes mean what litesmith takes them to.
const KNOWN_PACKAGES: &[&str] = &[
    "keras",
    "tf_keras",
    "tensorflow",
    "tensorflow_model_optimization",
];

/// The settings that hold other layers.
const ROLES: &[&str] = &[
    "layer",
    "backward_layer",
    "cell",
    "cells",
    LAYERS,
    "activation",
];

/// Where the code of a class comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    Layer,
    /// One of `keras.ops`, or a TensorFlow function that Keras 2 has made a layer of.
    Operation,
    /// The user's.
    Custom,
}

#[derive(Debug, Clone)]
pub(crate) struct Layer {
    pub class: String,
    pub family: Family,
    pub name: String,
    /// The configuration, less what the other fields hold.
    pub settings: Map<String, Json>,
    pub trainable: bool,
    pub policy: Policy,
    /// The same in each place where a shared layer occurs.
    pub identity: Option<u64>,
    /// The layers that it holds.
    pub parts: Vec<Part>,
    /// How a model's parts call each other.
    pub wiring: Option<Wiring>,
    /// Its own, by name.
    pub weights: Vec<(String, Attribute)>,
}

#[derive(Debug, Clone)]
pub(crate) struct Part {
    /// The attribute under which Keras keeps it.
    pub role: &'static str,
    pub layer: Layer,
}

pub(crate) fn dtype_named(name: &str) -> Option<DType> {
    DType::ALL
        .iter()
        .copied()
        .find(|dtype| dtype.name() == name)
}

impl Layer {
    /// The model that a file describes.
    pub fn model(mut description: Description) -> Result<Self> {
        let model = Self::parse(description.configuration.take(), &description)?;
        match model.wiring {
            Some(_) => Ok(model),
            None => Err(Error::Subclassed(model.class)),
        }
    }

    fn parse(mut entry: Json, file: &Description) -> Result<Self> {
        let class = entry["class_name"].as_str().map(str::to_owned);
        let class = class.ok_or_else(|| invalid("its configuration has a layer with no class"))?;
        let mut settings = match entry.get_mut("config").map(Json::take).unwrap_or_default() {
            Json::Object(settings) => settings,
            // Before Keras 2.2.3, a Sequential model is a bare list.
            layers @ Json::Array(_) => Map::from_iter([(LAYERS.to_owned(), layers)]),
            _ => Map::new(),
        };
        let family = family(&class, &entry, &settings, file.version);
        let own_name = settings.remove("name").unwrap_or_default();
        let name = entry["name"].as_str().or(own_name.as_str());
        let mut layer = Self {
            class,
            family,
            name: name.unwrap_or_default().to_owned(),
            trainable: settings.remove("trainable") != Some(false.into()),
            settings,
            policy: Policy::default(),
            identity: entry["shared_object_id"].as_u64(),
            parts: Vec::new(),
            wiring: None,
            weights: Vec::new(),
        };
        if family == Family::Layer {
            let nodes = layer.parse_parts(file)?;
            layer.wiring = Wiring::of(&mut layer, &entry, &nodes, file.version)?;
            spelling::modernize(&mut layer, file);
        }
        Ok(layer)
    }

    /// Moves the layers among the settings into the parts, and gives the calls of each.
    fn parse_parts(&mut self, file: &Description) -> Result<Vec<Json>> {
        let is_layer = |entry: &Json| {
            let class = entry["class_name"].as_str();
            class.is_some_and(|class| class != "function" && !class.starts_with("__"))
        };
        if let Some(activation) = self.settings.get_mut("activation") {
            spelling::unwrap_activation(activation);
        }
        let mut nodes = Vec::new();
        for &role in ROLES {
            let entries = match self.settings.remove(role) {
                Some(Json::Array(entries)) => entries,
                Some(entry) if is_layer(&entry) => vec![entry],
                other => {
                    self.settings
                        .extend(other.map(|other| (role.to_owned(), other)));
                    continue;
                }
            };
            for mut entry in entries {
                let calls = entry.get_mut("inbound_nodes").map(Json::take);
                nodes.push(calls.unwrap_or_default());
                let layer = Self::parse(entry, file)?;
                self.parts.push(Part { role, layer });
            }
        }
        Ok(nodes)
    }

    pub fn setting(&self, key: &str) -> &Json {
        self.settings.get(key).unwrap_or(&Json::Null)
    }

    pub fn flag(&self, key: &str, default: bool) -> bool {
        let setting = self.setting(key);
        let number = setting.as_i64().map(|number| number != 0);
        setting.as_bool().or(number).unwrap_or(default)
    }

    /// Visits this layer and all that it holds, parents first.
    pub fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Self)) {
        visitor(self);
        self.parts.iter().for_each(|part| part.layer.visit(visitor));
    }

    /// The settings as attributes, with the weights.
    pub fn attributes(&self) -> Vec<(String, Attribute)> {
        let is_for_training = |key: &str| {
            let mut endings = ["_initializer", "_regularizer", "_constraint"].into_iter();
            endings.any(|ending| key.ends_with(ending))
        };
        let settings = self
            .settings
            .iter()
            .filter(|(key, _)| !is_for_training(key));
        let settings = settings.map(|(key, json)| (key.clone(), values::plain(json)));
        settings.chain(self.weights.iter().cloned()).collect()
    }
}

fn family(class: &str, entry: &Json, settings: &Map<String, Json>, version: Version) -> Family {
    let is_operation = match entry.get("module") {
        Some(module) => {
            let mut path = module.as_str().unwrap_or_default().split('.');
            if !path
                .next()
                .is_some_and(|package| KNOWN_PACKAGES.contains(&package))
            {
                return Family::Custom;
            }
            matches!(
                path.find(|&part| part != "src"),
                Some("ops" | "activations")
            )
        }
        // An .h5 file names no modules. Layers and operations share names such as `Add`.
        None => {
            version >= Version::KERAS_3
                && !settings.contains_key("trainable")
                && lower::is_operation(class)
        }
    };
    match is_operation || lower::OPERATOR_LAYERS.contains(&class) {
        true => Family::Operation,
        false => Family::Layer,
    }
}
