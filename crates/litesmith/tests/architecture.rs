//! Crates depend on each other only as the architecture allows.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

/// What each crate may use. It may also use whatever those may.
const MAY_USE: &[(&str, &[&str])] = &[
    ("tensor", &[]),
    ("ir", &["tensor"]),
    ("compose", &["ir"]),
    ("lower", &["compose"]),
    ("wire", &["tensor"]),
    ("tflite", &["lower", "wire"]),
    ("onnx", &["lower", "wire"]),
    ("syntax", &["tensor"]),
    ("stablehlo", &["lower", "syntax", "wire"]),
    ("tensorflow", &["stablehlo"]),
    ("keras", &["tensorflow"]),
    ("mlir", &["tensorflow", "tflite", "onnx"]),
    ("kernels", &["tensor"]),
    ("engine", &["ir", "kernels"]),
    ("check", &["engine"]),
    ("optimize", &["compose", "check"]),
    ("quantize", &["optimize"]),
    ("deploy", &["optimize", "tflite"]),
    ("litesmith", &["keras", "mlir", "quantize", "deploy"]),
];

/// These use the public API and nothing beneath it. The bindings read their options as flags.
const FRONT_ENDS: &[&str] = &["cli", "python", "capi"];

fn allowed(user: &str) -> BTreeSet<&'static str> {
    if FRONT_ENDS.contains(&user) {
        return ["litesmith", "cli"].into();
    }
    let entry = MAY_USE.iter().find(|(name, _)| *name == user);
    let (_, direct) = entry.unwrap_or_else(|| panic!("{user} has no place in the architecture"));
    let indirect = direct.iter().flat_map(|used| allowed(used));
    indirect.chain(direct.iter().copied()).collect()
}

fn short_name(package: &Value) -> &str {
    let name = package["name"].as_str().unwrap();
    name.strip_prefix("litesmith-").unwrap_or(name)
}

#[test]
fn every_dependency_is_an_allowed_arrow() {
    let arguments = ["metadata", "--no-deps", "--offline", "--format-version=1"];
    let output = Command::new(env!("CARGO")).args(arguments).output();
    let workspace: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    let (mut arrows, mut forbidden) = (0, Vec::new());
    for package in workspace["packages"].as_array().unwrap() {
        let allowed = allowed(short_name(package));
        for dependency in package["dependencies"].as_array().unwrap() {
            if dependency["path"].is_string() && dependency["kind"] != "dev" {
                arrows += 1;
                if !allowed.contains(short_name(dependency)) {
                    forbidden.push((short_name(package), short_name(dependency)));
                }
            }
        }
    }
    assert!(arrows > 0);
    assert_eq!(forbidden, []);
}
