//! What `inspect` says of a model.

use serde_json::{Value, json};

use crate::workspace::{Workspace, assert_says, project};

fn multiply_adds(inspection: &Value, operator: &str) -> Value {
    let mut operators = inspection["operators"].as_array().unwrap().iter();
    let usage = operators.find(|usage| usage["name"] == operator);
    usage.unwrap()["multiply_adds"].clone()
}

#[test]
fn a_source_and_its_converted_file_have_the_layers_arithmetic() {
    let here = Workspace::with_example();
    here.run("convert model");
    let convolutions = 14 * 14 * 16 * 9 + 7 * 7 * 32 * (9 * 16) + 7 * 7 * 64 * 32;
    for model in ["model", "model.tflite"] {
        let found = here.json(&format!("inspect {model}"));
        assert_eq!(multiply_adds(&found, "CONV_2D"), convolutions);
        assert_eq!(multiply_adds(&found, "DEPTHWISE_CONV_2D"), 7 * 7 * 32 * 9);
        assert_eq!(multiply_adds(&found, "FULLY_CONNECTED"), 3 * 3 * 64 * 10);
        assert_eq!(found["tensors"][0]["element_type"], "float32");
        let phrases = ["float32[?, 28, 28, 1]", "374 k multiply-adds"];
        assert_says(&here.run(&format!("inspect {model}")), &phrases);
    }
}

#[test]
fn arithmetic_that_depends_on_a_dynamic_size_is_not_guessed() {
    let here = Workspace::with_fixture("binary_graph.pb");
    let dynamic = here.json("inspect binary_graph.pb");
    assert_eq!(multiply_adds(&dynamic, "CONV_2D"), Value::Null);
    let fixed = here.json("inspect binary_graph.pb --input-shape x0=?,5,7,2");
    assert_eq!(multiply_adds(&fixed, "CONV_2D"), 5 * 7 * 4 * (9 * 2));
}

#[test]
fn a_graph_that_cannot_be_converted_still_shows_its_ends_and_operators() {
    let here = Workspace::with_fixture("unsupported_operator.pb");
    let found = here.json("inspect unsupported_operator.pb");
    assert_eq!(found["likely_inputs"][0]["shape"], json!([3, 3]));
    assert_eq!(found["likely_outputs"], json!(["y0"]));
    assert_eq!(found["source_operators"]["Eig"], 1);
    assert_eq!(found["obstacle"]["kind"], "unsupported");
}

#[test]
fn a_saved_model_that_cannot_be_converted_still_shows_its_signatures() {
    let here = Workspace::with_fixture("unsupported_in_a_function");
    let text = here.run("inspect unsupported_in_a_function");
    let phrases = ["tags serve", "x0", "float32[?, 3, 3]", "float32[?, 3]"];
    assert_says(&text, &phrases);
    assert_says(&text, &["cannot be converted", "Eig"]);
    here.refuses(
        "inspect unsupported_in_a_function --signature nope",
        &["nope"],
    );
}

#[test]
fn an_onnx_models_operators_are_not_called_tensorflows() {
    let model = project("tests/fixtures/recorded/onnx_images/channels_last.onnx");
    let text = Workspace::new().copy(&model, "model").run("inspect model");
    assert_says(&text, &["ONNX operators in the file"]);
}
