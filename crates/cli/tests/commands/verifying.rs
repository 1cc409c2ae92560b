//! `verify`, and what `convert` says of its own check.

use serde_json::json;

use crate::workspace::{Workspace, assert_says};

/// The example, converted.
fn with_files() -> Workspace {
    let here = Workspace::with_example();
    here.run("convert model -o good.tflite");
    here
}

fn complaint(here: &Workspace, line: &str) -> String {
    String::from_utf8(here.ends_with(3, line).stderr).unwrap()
}

#[test]
fn the_summary_says_what_was_checked() {
    let here = Workspace::with_example();
    let check = &here.json("convert model")["check"];
    assert_eq!(
        (&check["status"], &check["reasons"]),
        (&json!("full"), &json!([]))
    );
    let skipped = json!({"status": "skipped", "calls": 0, "reasons": ["it was switched off"]});
    assert_eq!(here.json("convert model --no-verify")["check"], skipped);
}

#[test]
fn a_converted_file_agrees_with_its_source_and_with_the_frameworks_answers() {
    let here = with_files();
    for standard in [
        "--against model",
        "--inputs samples.npz --expect answers.npz",
    ] {
        let found = here.json(&format!("verify good.tflite {standard}"));
        assert_eq!(found["check"]["status"], "full");
        assert_eq!(found["outputs"][0]["name"], "probabilities");
        assert!(found["outputs"][0]["sqnr"].as_f64().unwrap() > 100.0);
    }
    here.ends_with(2, "verify good.tflite");
}

#[test]
fn damaged_weights_are_traced_to_their_layer() {
    let here = with_files();
    // The middle of the file is among the weights of the last convolution.
    let mut bytes = here.read("good.tflite");
    let middle = bytes.len() / 32 * 16;
    bytes[middle..][..4096].fill(0);
    here.write("bad.tflite", bytes);

    let layer = "the first layer that diverges is \"functional/re_lu_2/Relu\"";
    let text = complaint(&here, "verify bad.tflite --against model");
    assert_says(
        &text,
        &["differs from its source", "output \"probabilities\"", layer],
    );
    let recorded = "verify bad.tflite --inputs samples.npz --expect answers.npz";
    assert_says(
        &complaint(&here, recorded),
        &["differs from the recorded answers", "--against"],
    );
    assert_says(
        &complaint(&here, &format!("{recorded} --against model")),
        &[layer],
    );
}

#[test]
fn a_stated_fidelity_replaces_the_test_of_rounding() {
    let here = with_files();
    let line = "verify good.tflite --against model --inputs samples.npz --min-sqnr";
    assert_says(
        &here.run(&format!("{line} 60")),
        &["the outputs reach 60 dB"],
    );
    assert_says(&complaint(&here, &format!("{line} 200")), &["dB, not 200"]);
}

#[test]
fn a_lone_array_is_taken_for_a_lone_output() {
    let here = with_files();
    here.run("run model --inputs samples.npz -o mine.npz");
    here.run("verify good.tflite --inputs samples.npz --expect mine.npz");
    let line = "verify good.tflite --inputs samples.npz --expect samples.npz";
    assert_says(
        &complaint(&here, line),
        &["its shape is [300, 10], not [300, 28, 28, 1]"],
    );
}
