//! Reads targets from JSON: the built-in ones, and users' own.

use std::collections::BTreeMap;

use litesmith_ir::Op;
use litesmith_optimize::target::{Condition, Form, Partitions, Target};
use schemars::JsonSchema;
use serde::Deserialize;

/// The newest version of the format.
const VERSION: u64 = 1;

const BUILT_IN: &[(&str, &str)] = &[
    ("litert", include_str!("../targets/litert.json")),
    ("xnnpack", include_str!("../targets/xnnpack.json")),
    ("gpu", include_str!("../targets/gpu.json")),
    ("qualcomm", include_str!("../targets/qualcomm.json")),
    ("edgetpu", include_str!("../targets/edgetpu.json")),
    ("micro", include_str!("../targets/micro.json")),
    ("ethos-u", include_str!("../targets/ethos-u.json")),
];

/// Why a text is no target.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It is not JSON, or not of the target's form.
    #[error(transparent)]
    Malformed(#[from] serde_json::Error),
    /// It is of a version that this program does not read.
    #[error("it is of version {0}, and this litesmith reads version {VERSION}")]
    Version(u64),
    /// It builds on a target that does not exist.
    #[error("there is no built-in target {0:?}")]
    UnknownTarget(String),
    /// It has a name that is nearly a builtin's, and so hardly a custom operator's.
    #[error("there is no operator {0:?}, but there is {1}")]
    Misspelled(String, &'static str),
    /// It leaves out an operator that is not there.
    #[error("\"without\" names {0:?}, which the extended target does not take")]
    NotTaken(String),
}

/// A runtime or an accelerator, for litesmith's --target.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "litesmith target")]
struct TargetFile {
    /// Where an editor finds this schema.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// The version of this format.
    #[serde(rename = "version")]
    #[schemars(range(min = 1, max = VERSION))]
    _version: u64,
    /// What messages call the target.
    name: String,
    /// A remark for readers of the file.
    #[serde(rename = "note")]
    _note: Option<String>,
    /// The built-in target whose settings and operators this one starts from.
    extends: Option<String>,
    /// The built-in target that runs the operators which this one does not take. Without one,
    /// such operators are errors.
    fallback: Option<String>,
    /// Which runs of supported operators it takes over from its fallback; all, by default.
    partitions: Option<Partitions>,
    /// Whether sizes may be left to the caller and to the data; true by default.
    dynamic_sizes: Option<bool>,
    /// Whether int64 arithmetic becomes int32.
    narrows_int64: Option<bool>,
    /// Whether it computes float32 tensors in float16.
    computes_in_float16: Option<bool>,
    /// Whether the file carries a plan of TFLite Micro's arena.
    plans_memory: Option<bool>,
    /// Whether a dense layer's weights get one scale, unless a recipe says otherwise.
    dense_per_tensor: Option<bool>,
    /// Whether it rounds integers as TFLite Micro does, and not as LiteRT.
    rounds_as_micro: Option<bool>,
    /// Whether operators that are slow or inexact beside XNNPACK are respelled for it.
    tunes_for_xnnpack: Option<bool>,
    /// The most axes that any tensor may have.
    max_rank: Option<usize>,
    /// What must hold of every operator that this file lists.
    #[serde(default)]
    requires: Vec<Condition>,
    /// Operators to respell even where the fallback must run part of what replaces them.
    avoid: Option<Vec<String>>,
    /// Operators of the extended target that this one lacks.
    #[serde(default)]
    without: Vec<String>,
    /// The operators that it takes. They replace those of the same names in the extended target.
    /// With neither, it takes all that LiteRT's kernels take.
    operators: Option<Vec<Form>>,
}

/// What every version of the format has.
#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

/// The names of the built-in targets.
pub fn built_in_names() -> impl Iterator<Item = &'static str> {
    BUILT_IN.iter().map(|&(name, _)| name)
}

/// The built-in target of this name.
pub fn built_in(name: &str) -> Option<Target> {
    let (_, text) = BUILT_IN.iter().find(|(known, _)| *known == name)?;
    Some(parse(text).expect("a test reads each built-in target"))
}

/// The target that a file's text describes.
pub fn parse(text: &str) -> Result<Target, Error> {
    let Versioned { version } = serde_json::from_str(text)?;
    if version != VERSION {
        return Err(Error::Version(version));
    }
    let file: TargetFile = serde_json::from_str(text)?;
    let named = |name: &String| built_in(name).ok_or_else(|| Error::UnknownTarget(name.clone()));
    let base = file.extends.as_ref().map(named).transpose()?;
    let operators = file.table(base.as_ref())?;
    let tunes_for_xnnpack = base.as_ref().is_some_and(|base| base.tunes_for_xnnpack);
    let (base, fallback) = (base.unwrap_or_default(), file.fallback.as_ref().map(named));
    Ok(Target {
        name: file.name,
        operators,
        max_rank: file.max_rank.or(base.max_rank),
        avoided: file.avoid.unwrap_or(base.avoided),
        release: None,
        fallback: fallback.transpose()?.map(Into::into).or(base.fallback),
        partitions: file.partitions.unwrap_or(base.partitions),
        dynamic_sizes: file.dynamic_sizes.unwrap_or(base.dynamic_sizes),
        narrows_int64: file.narrows_int64.unwrap_or(base.narrows_int64),
        computes_in_float16: (file.computes_in_float16).unwrap_or(base.computes_in_float16),
        plans_memory: file.plans_memory.unwrap_or(base.plans_memory),
        dense_per_tensor: file.dense_per_tensor.unwrap_or(base.dense_per_tensor),
        rounds_as_micro: file.rounds_as_micro.unwrap_or(base.rounds_as_micro),
        tunes_for_xnnpack: file.tunes_for_xnnpack.unwrap_or(tunes_for_xnnpack),
    })
}

type Table = BTreeMap<String, Vec<Form>>;

impl TargetFile {
    fn table(&self, base: Option<&Target>) -> Result<Option<Table>, Error> {
        let forms = self.operators.iter().flatten();
        let listed = forms.clone().flat_map(|form| &form.names);
        let mut named = listed
            .chain(&self.without)
            .chain(self.avoid.iter().flatten());
        named.try_for_each(|name| check_spelling(name))?;

        let inherited = base.and_then(|base| base.operators.clone());
        if self.operators.is_none() && self.without.is_empty() {
            return Ok(inherited);
        }
        let unlimited = |name: &str| (name.to_owned(), vec![Form::default()]);
        let mut table = inherited.unwrap_or_else(|| match (base, &self.operators) {
            (None, Some(_)) => Table::new(),
            _ => builtins().map(unlimited).collect(),
        });
        for name in &self.without {
            table
                .remove(name)
                .ok_or_else(|| Error::NotTaken(name.clone()))?;
        }
        let mut own = Table::new();
        for mut form in forms.cloned() {
            form.requires.extend(&self.requires);
            for name in &form.names {
                own.entry(name.clone()).or_default().push(form.clone());
            }
        }
        table.extend(own);
        Ok(Some(table))
    }
}

fn builtins() -> impl Iterator<Item = &'static str> {
    Op::specs().filter_map(|spec| Some(spec.tflite?.name))
}

/// Any name may be a custom operator's, so only a near miss can be told from one.
fn check_spelling(name: &str) -> Result<(), Error> {
    if builtins().any(|builtin| builtin == name) {
        return Ok(());
    }
    let letters = |name: &str| name.to_uppercase().replace(['_', ' ', '-'], "");
    let own = letters(name);
    let distance = |builtin: &&str| strsim::damerau_levenshtein(&letters(builtin), &own);
    let near = builtins()
        .min_by_key(distance)
        .filter(|near| distance(near) <= 1);
    near.map_or(Ok(()), |near| Err(Error::Misspelled(name.to_owned(), near)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn built_in_targets_are_read_and_name_only_builtins() {
        for name in built_in_names() {
            let target = built_in(name).unwrap();
            assert_eq!(target.name, name);
            // TFLite Micro has custom operators of its own.
            let table = target.operators.filter(|_| name != "micro");
            for operator in table.iter().flat_map(Table::keys) {
                assert!(builtins().any(|known| known == operator), "{operator}");
            }
        }
    }

    #[test]
    fn the_published_schema_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/target.schema.json");
        let schema = schemars::schema_for!(TargetFile);
        let current = serde_json::to_string_pretty(&schema).unwrap() + "\n";
        if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
            std::fs::write(path, &current).unwrap();
        }
        let is_current = std::fs::read_to_string(path).unwrap() == current;
        assert!(is_current, "run .ci/snapshots");
    }
}
