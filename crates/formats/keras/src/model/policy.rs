//! The precision in which a layer computes.

use litesmith_tensor::DType;
use serde_json::Value as Json;

use super::dtype_named;

#[derive(Debug, Clone, Default)]
pub(crate) struct Policy {
    /// The type of the layer's results, where those are floats.
    pub dtype: Option<DType>,
    /// How Keras 3 has quantized it, such as `int8`.
    pub quantization: Option<String>,
}

impl Policy {
    /// Reads a type's name, a policy's name, or a serialized policy.
    pub fn parse(json: &Json) -> Self {
        let settings = &json["config"];
        let names = [json, &settings["name"], &settings["source_name"]];
        let name = names.into_iter().find_map(Json::as_str).unwrap_or_default();
        let (mode, name) = match name.split_once("_from_") {
            Some((mode, source)) => (Some(mode), source),
            None => (settings["mode"].as_str(), name),
        };
        let name = name.strip_prefix("mixed_").unwrap_or(name);
        Self {
            dtype: dtype_named(name),
            quantization: mode.map(str::to_owned),
        }
    }
}
