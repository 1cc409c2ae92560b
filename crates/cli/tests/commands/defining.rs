//! `--ops`: operators that the user defines.

use crate::mlir::answers;
use crate::workspace::{Workspace, assert_says, project};

const INT8: &str = "--quantize int8 --calibration samples.npz";
const VERIFY: &str = "verify out.tflite --inputs samples.npz --expect answers.npz";

fn example() -> Workspace {
    Workspace::new().copy(&project("examples/own-operator"), "")
}

/// The example, with a change to its definition.
fn edited(old: &str, new: &str) -> Workspace {
    let here = example();
    let text = String::from_utf8(here.read("ops.mlir")).unwrap();
    assert_says(&text, &[old]);
    here.write("ops.mlir", text.replace(old, new));
    here
}

#[test]
fn one_definition_converts_and_quantizes_from_any_format() {
    let here = example();
    for model in ["model.pb", "model.onnx"] {
        here.refuses(&format!("convert {model}"), &["ScaledSwish", "--ops"]);
        let convert = format!("convert {model} --ops ops.mlir -o out.tflite");
        // The scale has joined the last layer's weights.
        assert_eq!(here.json(&convert)["operators"]["MUL"], 2);
        assert_says(&here.run(VERIFY), &["the outputs agree"]);
        let operators = &here.json(&format!("{convert} {INT8}"))["operators"];
        assert_eq!([&operators["QUANTIZE"], &operators["DEQUANTIZE"]], [1, 1]);
        here.run(&format!("{VERIFY} --min-sqnr 30"));
    }
}

#[test]
fn a_keras_layer_gives_its_weights_as_attributes() {
    let here = edited(
        "%scale: tensor<?xf32>",
        "%scale: tensor<?xf32> {litesmith.attribute = \"weight_0\"}",
    );
    here.run("convert model.keras --ops ops.mlir -o out.tflite");
    assert_says(&here.run(VERIFY), &["the outputs agree"]);
}

#[test]
fn a_kept_operator_is_calibrated_by_its_body() {
    let here = example();
    let convert = "convert model.onnx --ops ops.mlir --allow-custom -o out.tflite";
    assert_says(
        &here.run(convert),
        &["1 ScaledSwish", "needs a kernel for \"ScaledSwish\""],
    );
    // In a .tflite file, the definition takes the operator's options.
    assert_says(
        &here.run(&format!("{VERIFY} --ops ops.mlir")),
        &["the outputs agree"],
    );
    let conversions =
        |flags: &str| here.json(&format!("{convert} {flags}"))["operators"]["QUANTIZE"].clone();
    assert_eq!(conversions(INT8), 1);
    here.run(&format!("{VERIFY} --ops ops.mlir --min-sqnr 30"));
    // Its kernel does not take int16, so it stays in float.
    assert_eq!(conversions(&INT8.replace("int8", "int16x8")), 2);
}

#[test]
fn a_kept_operator_may_fix_the_range_of_its_results() {
    let here = edited("[i8]", "[i8], litesmith.range = [-8.0, 8.0]");
    here.run(&format!(
        "convert model.pb --ops ops.mlir --allow-custom -o out.tflite {INT8}"
    ));
    let text = here.run("opt out.tflite");
    let custom = text
        .lines()
        .find(|line| line.contains("tfl.custom"))
        .unwrap();
    assert_says(custom, &["-> tensor<?x8x!quant.uniform<i8:f32, 0.0625>>"]);
}

#[test]
fn attributes_reach_the_operators_of_a_body() {
    let here = Workspace::new();
    here.write(
        "ops.mlir",
        r#"module attributes {litesmith.ops = 1} {
             func.func @leak(%x: tensor<*xi32>) -> tensor<*xi32> { return %x : tensor<*xi32> }
             func.func @of_floats(%x: tensor<*xf32>) -> tensor<*xf32>
                 attributes {litesmith.aliases = ["leak"], litesmith.defaults = {slope = 0.5}, litesmith.ignores = ["hint"]} {
               %0 = func.call @helper(%x) : (tensor<*xf32>) -> tensor<*xf32>
               return %0 : tensor<*xf32>
             }
             func.func private @helper(%x: tensor<*xf32>) -> tensor<*xf32> {
               %0 = "tf.LeakyRelu"(%x) {alpha = #litesmith.attribute<"slope">} : (tensor<*xf32>) -> tensor<*xf32>
               return %0 : tensor<*xf32>
             }
           }"#,
    );
    here.write(
        "m.mlir",
        r#"!v = tensor<?xf32>
           func.func @main(%x: !v) -> (!v, !v) {
             %0 = stablehlo.custom_call @leak(%x) {backend_config = {slope = 0.25 : f32, hint = "fast"}} : (!v) -> !v
             %1 = "mine.leak"(%x) : (!v) -> !v
             return %0, %1 : !v, !v
           }"#,
    );
    here.run("convert m.mlir --ops ops.mlir");
    assert_eq!(
        answers(&here, "m.tflite", &[-4.0, 2.0]),
        [[-1.0, 2.0], [-2.0, 2.0]]
    );
}

#[test]
fn a_wrong_definition_is_refused_with_its_cause() {
    for (old, new, phrase) in [
        (
            " attributes {litesmith.ops = 1}",
            "",
            "does not state its version",
        ),
        ("ops = 1", "ops = 2", "it has version 2"),
        (
            "tfl.logistic",
            "tfl.sigmoid",
            "line 8, column 10: there is no operator",
        ),
        (
            "litesmith.defaults",
            "litesmith.default",
            "no setting \"default\"",
        ),
        ("[i8]", "[f16]", "a list of i8 and i16"),
        (
            "\"beta\"",
            "\"slope\"",
            "does not use the attribute \"beta\"",
        ),
        (
            "tensor<?xf32>",
            "tensor<7xf32>",
            "takes float32[7] as operand 1, not float32[8]",
        ),
        (
            "tfl.logistic %0",
            "tfl.softmax %0",
            "\"beta\" is missing, in \"line 8, column 10\"",
        ),
    ] {
        edited(old, new).refuses("convert model.onnx --ops ops.mlir", &["ops.mlir", phrase]);
    }
    example().refuses(
        "convert model.pb --ops ops.mlir --ops ops.mlir",
        &["already defined"],
    );
    example().refuses("convert model.pb --ops model.onnx", &["is not MLIR"]);
}

#[test]
fn the_manual_shows_the_example_as_it_is() {
    let read = |path| std::fs::read_to_string(project(path)).unwrap();
    assert_says(
        &read("docs/defining-operators.md"),
        &[&read("examples/own-operator/ops.mlir")],
    );
}
