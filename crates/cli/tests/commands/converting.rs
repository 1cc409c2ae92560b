//! What `convert` writes, what it says, and what it leaves alone.

use serde_json::{Value, json};

use crate::workspace::{Workspace, assert_says, project};

#[test]
fn the_summary_describes_the_file() {
    let here = Workspace::with_example();
    let summary = here.json("convert model -o out.tflite --signature serve");
    assert_eq!(summary["path"], "out.tflite");
    assert_eq!(summary["bytes"], here.read("out.tflite").len());
    assert_eq!(summary["operators"]["CONV_2D"], 3);
    let port = |name, shape| json!([{"name": name, "element_type": "float32", "shape": shape, "quantization": null}]);
    let inputs = port("image", json!([null, 28, 28, 1]));
    let outputs = port("probabilities", json!([null, 10]));
    let signature = json!({"key": "serve", "aliases": [], "inputs": inputs, "outputs": outputs});
    assert_eq!(summary["signatures"], json!([signature]));
}

#[test]
fn the_file_is_named_after_the_model() {
    let here = Workspace::with_example();
    let here = here.copy(&project("examples/fashion/model"), "v1.0_224");
    let names = [
        ("model/", "model.tflite"),
        ("model/variables/..", "model.tflite"),
        ("model/saved_model.pb", "model.tflite"),
        ("v1.0_224", "v1.0_224.tflite"),
        ("model.tflite", "model.optimized.tflite"),
    ];
    for (model, name) in names {
        assert_eq!(here.json(&format!("convert {model}"))["path"], name);
        assert_eq!(here.read(name)[4..8], *b"TFL3");
    }
}

#[test]
fn the_same_model_gives_the_same_bytes() {
    let here = Workspace::with_example();
    here.run("convert model -o first");
    here.run("convert ./model/saved_model.pb -o second");
    assert_eq!(here.read("first"), here.read("second"));
}

#[test]
fn an_existing_file_survives_a_failure() {
    let here = Workspace::with_fixture("unsupported_operator.pb");
    here.write("out.tflite", "precious");
    let phrases = ["1 operator has no LiteRT", "Eig", "help: "];
    here.refuses("convert unsupported_operator.pb -o out.tflite", &phrases);
    assert_eq!(here.read("out.tflite"), b"precious");
}

#[test]
fn the_input_is_never_overwritten() {
    let here = Workspace::with_example();
    here.run("convert model");
    here.write("own.json", r#"{"version": 1, "name": "own"}"#);
    let lines = [
        "run model --inputs samples.npz --target own.json -o own.json",
        "calibrate model --calibration samples.npz --target own.json -o own.json",
        "bench model --target own.json --trace own.json",
        "convert model.tflite -o ./model/../model.tflite",
        "convert model -o model/saved_model.pb",
        "convert model -o model/variables/variables.index",
        "run model.tflite --inputs samples.npz -o model.tflite",
        "run model.tflite --inputs samples.npz -o samples.npz",
    ];
    for line in lines {
        here.refuses(line, &["would overwrite the input"]);
    }
}

#[test]
fn a_place_that_cannot_be_written_is_named() {
    let here = Workspace::with_example();
    here.refuses(
        "convert model -o absent/out",
        &["cannot write \"absent/out\""],
    );
    here.refuses("convert model -o model", &["cannot write \"model\""]);
}

#[cfg(unix)]
#[test]
fn a_replaced_file_keeps_its_links_and_permissions() {
    use std::fs::{Permissions, set_permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    let here = Workspace::with_example();
    let mode = |name| here.path(name).metadata().unwrap().permissions().mode() & 0o777;
    here.write("real", "old");
    here.run("convert model -o new");
    assert_eq!(mode("new"), mode("real"));

    set_permissions(here.path("real"), Permissions::from_mode(0o640)).unwrap();
    symlink("real", here.path("link")).unwrap();
    here.run("convert model -o link");
    assert_eq!(here.read("real"), here.read("new"));
    assert_eq!(mode("real"), 0o640);
}

#[test]
fn a_wrong_name_lists_the_right_ones() {
    let here = Workspace::with_example();
    here.refuses(
        "convert model --signature nope",
        &["nope", "serving_default"],
    );
    here.refuses(
        "convert model --tags gpu,serve",
        &["gpu,serve", "\"serve\""],
    );
    here.refuses("convert model --output probability", &["probabilities"]);
    here.refuses(
        "convert model --input-shape img=1,28,28,1",
        &["img", "image"],
    );
    here.refuses("convert model --disable nope", &["nope", "litesmith ops"]);
}

#[test]
fn shapes_are_fixed_asked_for_and_checked() {
    let here = Workspace::with_example();
    let summary = here.json("convert model --input-shape image=4,?,-1,1");
    assert_eq!(
        summary["signatures"][0]["outputs"][0]["shape"],
        json!([4, 10])
    );
    let both = ["[?, 28, 28, 1]", "[1, 32, 32, 3]"];
    here.refuses("convert model --input-shape image=1,32,32,3", &both);

    here.write("graph", tanh_of("x"));
    here.refuses("convert graph", &["--input-shape x="]);
    let summary = here.json("convert graph --input-shape x=");
    assert_eq!(summary["signatures"][0]["outputs"][0]["shape"], json!([]));
}

#[test]
fn a_rule_can_be_switched_off() {
    let here = Workspace::with_example();
    let count = |flags: &str| -> u64 {
        let summary = here.json(&format!("convert model{flags}"));
        let counts = summary["operators"].as_object().unwrap().values();
        counts.filter_map(Value::as_u64).sum()
    };
    let listing = here.json("ops");
    let rules = listing["rules"].as_array().unwrap().iter();
    let fusions = rules
        .filter_map(Value::as_str)
        .filter(|rule| rule.contains("activation"));
    let flags: String = fusions.map(|rule| format!(" --disable {rule}")).collect();
    assert!(count(&flags) > count(""));
}

#[test]
fn wrong_usage_has_status_2() {
    let here = Workspace::with_example();
    let lines = [
        ("convert", "<MODEL>"),
        ("convert model --input-shape 1,2", "the input's name"),
        ("convert model --output out.tflite", "-o"),
        ("run model --input samples.npz", "--inputs"),
    ];
    for (line, phrase) in lines {
        let complaint = here.ends_with(2, line).stderr;
        assert_says(&String::from_utf8_lossy(&complaint), &[phrase]);
    }
}

#[test]
fn a_refusal_is_json_too() {
    let output = Workspace::new().ends_with(1, "convert absent --json");
    let refusal: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(refusal["error"]["kind"], "io");
}

#[test]
fn names_stay_text_in_a_terminal() {
    let (here, name) = (Workspace::new(), "a\u{1b}[2J\u{9b}\u{202e}b");
    here.write("graph", tanh_of(&name.replace('\u{1b}', "\\033")));
    let line = format!("convert graph --input-shape {name}=2");
    let texts = [
        here.run(&line),
        here.run(&format!("{line} --json")),
        here.run("inspect graph"),
        here.refuses("convert graph", &[]),
        here.refuses(&format!("convert {name}"), &[]),
    ];
    for text in texts {
        assert!(text.contains("[2J"), "{text}");
        assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{text:?}");
    }
    assert_eq!(here.json(&line)["signatures"][0]["inputs"][0]["name"], name);
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let here = Workspace::with_example();
    for (line, status) in [("convert model", 0), ("ops", 0), ("convert absent", 1)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = here.command(line);
        command.stdout(writer.try_clone().unwrap()).stderr(writer);
        assert_eq!(command.status().unwrap().code(), Some(status), "{line}");
    }
}

/// A text GraphDef whose input has no declared shape.
fn tanh_of(input: &str) -> String {
    let float = "value { type: DT_FLOAT }";
    format!(
        "node {{ name: '{input}' op: 'Placeholder' attr {{ key: 'dtype' {float} }} }}
         node {{ name: 'y' op: 'Tanh' input: '{input}' attr {{ key: 'T' {float} }} }}
         versions {{ producer: 1000 }}"
    )
}
