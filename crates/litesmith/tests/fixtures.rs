//! Every fixture converts, and the written file gives TensorFlow's answers in our engine.
//!
//! `FIXTURES=family/name` selects the cases whose names contain it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs, panic};

use litesmith::{Array, Arrays, Module, Options, Port, Runner};
use litesmith_tensor::{DType, Tensor};
use serde::Deserialize;

type Outcome = Result<(), Box<dyn std::error::Error>>;

/// A line of `cases.jsonl`. `tests/fixtures/case.py` says what each field means.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    name: String,
    model: PathBuf,
    signatures: Vec<String>,
    tags: Vec<String>,
    inputs: Vec<String>,
    outputs: Vec<String>,
    input_shapes: BTreeMap<String, Vec<Option<usize>>>,
    channels_last: bool,
    allow_flex: bool,
    allow_custom: bool,
    tolerance: f64,
    elementwise: bool,
    operators: BTreeMap<String, usize>,
    refused: Option<String>,
    kept: Vec<serde_json::Value>,
}

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)+).into());
        }
    };
}

impl Case {
    fn options(&self) -> Options {
        let options = self.tags.iter().fold(Options::new(), Options::tag);
        let options = self.inputs.iter().fold(options, Options::input);
        let options = self.outputs.iter().fold(options, Options::output);
        let options = options.channels_last(self.channels_last);
        let options = options.allow_flex(self.allow_flex);
        let options = options.allow_custom(self.allow_custom);
        let fix = |options: Options, (name, shape)| options.input_shape(name, shape);
        self.input_shapes.clone().into_iter().fold(options, fix)
    }

    fn check(&self, family: &Path) -> Outcome {
        let converted = litesmith::convert_to_bytes(family.join(&self.model), &self.options());
        if let Some(words) = &self.refused {
            let error = converted.err().ok_or("it was not refused")?.to_string();
            require!(
                error.contains(words),
                "the refusal lacks {words:?}: {error}"
            );
            return Ok(());
        }
        let converted = converted?;
        self.check_round_trip(family, &converted.bytes)?;
        if self.kept.is_empty() {
            self.check_calls(family, Runner::from_bytes(converted.bytes)?)?;
        }
        let found = converted.summary.operators;
        for code in self.kept.iter().filter_map(|kept| kept["code"].as_str()) {
            require!(found.contains_key(code), "expected {code} among {found:?}");
        }
        for (name, &count) in &self.operators {
            let fits = found.get(name).copied().unwrap_or(0) == count;
            require!(fits, "expected {count} {name} among {found:?}");
        }
        Ok(())
    }

    /// The model's MLIR converts to the same bytes. Only a source's own nodes can become Flex operators.
    fn check_round_trip(&self, family: &Path, expected: &[u8]) -> Outcome {
        if self.allow_flex {
            return Ok(());
        }
        let text = tempfile::NamedTempFile::new()?;
        Module::read(family.join(&self.model), &self.options())?.write(text.path())?;
        let again = litesmith::convert_to_bytes(text.path(), &Options::new().no_verify(true))?;
        require!(again.bytes == expected, "its MLIR converts to other bytes");
        Ok(())
    }

    fn check_calls(&self, family: &Path, mut runner: Runner) -> Outcome {
        let recorded = Arrays::read(family.join(format!("{}.npz", self.name)))?;
        let side = |call: usize, side: &str| -> Arrays {
            let prefix = format!("{call}/{side}/");
            let all = recorded.iter();
            all.filter_map(|(key, array)| Some((key.strip_prefix(&prefix)?, array.clone())))
                .collect()
        };
        for call in 0..self.signatures.len().max(2) {
            let key = self.signatures.get(call).map_or("serving_default", |k| k);
            let (inputs, expected) = (side(call, "inputs"), side(call, "outputs"));
            let signature = runner.signatures().iter().find(|each| each.key == key);
            let signature = signature.ok_or_else(|| format!("no signature is named {key}"))?;
            check_names(&signature.inputs, &inputs)?;
            check_names(&signature.outputs, &expected)?;
            let found = runner.run_signature(key, &inputs)?;
            for ((name, found), (_, expected)) in found.iter().zip(expected.iter()) {
                let compared = self.compare(found, expected);
                compared.map_err(|problem| format!("call {call}, {name}: {problem}"))?;
            }
        }
        Ok(())
    }

    fn compare(&self, found: &Array, expected: &Array) -> Outcome {
        let ty = |array: &Array| (array.element_type(), array.shape().to_vec());
        let differ = || format!("found {found:?}, expected {expected:?}");
        require!(ty(found) == ty(expected), "{}", differ());
        let Some((found, expected)) = reals(found).zip(reals(expected)) else {
            require!(found == expected, "{}", differ());
            return Ok(());
        };
        let finite = expected.iter().filter(|x| x.is_finite());
        let largest = finite.fold(0.0, |largest, x| x.abs().max(largest));
        for (index, (a, b)) in found.into_iter().zip(expected).enumerate() {
            let allowed = match self.elementwise {
                true => self.tolerance * b.abs() + f64::from(f32::MIN_POSITIVE),
                false => self.tolerance * largest,
            };
            let near = b.is_finite() && (a - b).abs() <= allowed;
            let agree = near || a == b || a.is_nan() && b.is_nan();
            require!(agree, "element {index} is {a:e}, expected {b:e}");
        }
        Ok(())
    }
}

fn check_names(ports: &[Port], arrays: &Arrays) -> Outcome {
    let found: Vec<_> = ports.iter().map(|port| port.name.as_str()).collect();
    let expected: Vec<_> = arrays.iter().map(|(name, _)| name).collect();
    require!(found == expected, "names {found:?}, expected {expected:?}");
    Ok(())
}

/// The elements of an array of floats, or the parts of those of a complex one.
fn reals(array: &Array) -> Option<Vec<f64>> {
    let part = match array.element_type().name() {
        "float16" => DType::F16,
        "float32" | "complex64" => DType::F32,
        "float64" | "complex128" => DType::F64,
        _ => return None,
    };
    let bytes = array.bytes()?.to_vec();
    let tensor = Tensor::from_storage(part, [bytes.len() / part.size()?], bytes.into());
    tensor.ok()?.to_f64s().ok()
}

#[test]
fn fixtures_give_tensorflows_answers() {
    let recorded = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/recorded");
    let filter = env::var("FIXTURES").unwrap_or_default();
    let (mut checked, mut failures) = (0, Vec::new());
    for family in recorded.read_dir().unwrap().map(Result::unwrap) {
        let index = fs::read_to_string(family.path().join("cases.jsonl")).unwrap();
        for line in index.lines() {
            let case: Case = serde_json::from_str(line).unwrap();
            let name = format!("{}/{}", family.file_name().display(), case.name);
            if name.contains(&filter) {
                checked += 1;
                let outcome = panic::catch_unwind(|| case.check(&family.path()));
                if let Err(problem) = outcome.unwrap_or_else(|_| Err("it panicked".into())) {
                    failures.push(format!("{name}: {problem}"));
                }
            }
        }
    }
    failures.sort();
    let (failed, report) = (failures.len(), failures.join("\n"));
    assert!(checked > 0, "no fixture is named like {filter:?}");
    assert!(failed == 0, "{failed} of {checked} failed:\n{report}");
}
