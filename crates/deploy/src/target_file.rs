//! Reads targets from JSON: the built-in ones, and users' own.

use std::collections::BTreeMap;
use std::sync::Arc;

use litesmith_optimize::target::{Form, Partitions, Target};
use schemars::JsonSchema;
use serde::Deserialize;

/// The newest version of the format.
const VERSION: u32 = 1;

const BUILT_IN: &[(&str, &str)] = &[
    ("litert", include_str!("../targets/litert.json")),
    ("micro", include_str!("../targets/micro.json")),
];

/// A runtime or an accelerator, for litesmith's --target.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "litesmith target")]
struct TargetFile {
    /// The version of this format.
    #[serde(rename = "version")]
    #[schemars(range(min = 1, max = VERSION))]
    _version: u32,
    /// What messages call the target.
    name: String,
    /// A remark for readers of the file.
    #[serde(rename = "note")]
    _note: Option<String>,
    /// The built-in target that runs the operators which this one does not take. Without one,
    /// such operators are errors.
    fallback: Option<String>,
    /// Which runs of supported operators it takes over from its fallback.
    partitions: Option<Partitions>,
    /// Whether sizes may be left to the caller.
    dynamic_sizes: Option<bool>,
    /// Whether it computes float32 tensors in float16.
    computes_in_float16: Option<bool>,
    /// Whether the file carries a plan of TFLite Micro's arena.
    plans_memory: Option<bool>,
    /// Whether a dense layer's weights get one scale, unless a recipe says otherwise.
    dense_per_tensor: Option<bool>,
    /// Whether it rounds integers as TFLite Micro does, and not as LiteRT.
    rounds_as_micro: Option<bool>,
    /// The operators that it takes. By default, all that LiteRT's kernels take.
    operators: Option<Vec<Form>>,
}

/// The names of the built-in targets.
pub fn built_in_names() -> impl Iterator<Item = &'static str> {
    BUILT_IN.iter().map(|&(name, _)| name)
}

/// The built-in target of this name.
pub fn built_in(name: &str) -> Option<Target> {
    let (_, text) = BUILT_IN.iter().find(|(known, _)| *known == name)?;
    let file: TargetFile = serde_json::from_str(text).expect("a test reads each built-in target");
    let base = Target::default();
    let operators = file.operators.map(|forms| {
        let mut table = BTreeMap::<_, Vec<_>>::new();
        for form in &forms {
            for name in &form.names {
                table.entry(name.clone()).or_default().push(form.clone());
            }
        }
        table
    });
    Some(Target {
        name: file.name,
        operators,
        fallback: file.fallback.and_then(|name| built_in(&name).map(Arc::new)),
        partitions: file.partitions.unwrap_or(base.partitions),
        dynamic_sizes: file.dynamic_sizes.unwrap_or(base.dynamic_sizes),
        computes_in_float16: (file.computes_in_float16).unwrap_or(base.computes_in_float16),
        plans_memory: file.plans_memory.unwrap_or(base.plans_memory),
        dense_per_tensor: file.dense_per_tensor.unwrap_or(base.dense_per_tensor),
        rounds_as_micro: file.rounds_as_micro.unwrap_or(base.rounds_as_micro),
    })
}
