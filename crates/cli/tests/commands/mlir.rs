//! MLIR that people write or edit, and `opt`.

use litesmith::{Array, Arrays, Runner};

use crate::workspace::{Workspace, assert_says, project};

/// What a converted module gives for a vector of floats.
pub fn answers(here: &Workspace, file: &str, input: &[f32]) -> Vec<Vec<f32>> {
    let mut runner = Runner::from_bytes(here.read(file)).unwrap();
    let name = runner.signatures()[0].inputs[0].name.clone();
    let inputs = Arrays::new().with(name, Array::new(&[input.len()], input.to_vec()).unwrap());
    let outputs = runner.run(&inputs).unwrap();
    outputs
        .iter()
        .map(|(_, array)| array.to_vec().unwrap())
        .collect()
}

/// A module whose `main` takes `%x`, four floats, and ends with `body`.
fn module(body: &str) -> Workspace {
    let here = Workspace::new();
    here.write(
        "m.mlir",
        format!(
            "!v = tensor<4xf32>\n!s = tensor<f32>\nfunc.func @main(%x: !v) -> !v {{\n{body}\n}}"
        ),
    );
    here
}

#[track_caller]
fn check(body: &str, input: [f32; 4], expected: [f32; 4]) {
    let here = module(body);
    here.run("convert m.mlir");
    assert_eq!(answers(&here, "m.tflite", &input), [expected]);
}

#[test]
fn dialects_can_be_mixed() {
    let body = r#"%two = arith.constant dense<2.0> : !v
        %0 = "tf.Square"(%x) : (!v) -> !v
        %1 = tfl.sub %0, %two {fused_activation_function = "RELU"} : !v
        %2 = arith.mulf %1, %two : !v
        %3 = stablehlo.reverse %2, dims = [0] : !v
        return %3 : !v"#;
    check(body, [1.0, 2.0, -3.0, 4.0], [28.0, 14.0, 4.0, 0.0]);
}

#[test]
fn any_comparator_sorts_stably() {
    let body = r#"%0 = "stablehlo.sort"(%x) ({
        ^bb0(%a: !s, %b: !s):
          %squares:2 = stablehlo.optimization_barrier %a, %b : !s, !s
          %left = stablehlo.abs %squares#0 : !s
          %right = stablehlo.abs %squares#1 : !s
          %gap = stablehlo.subtract %left, %right : !s
          %zero = stablehlo.constant dense<0.0> : !s
          %less = stablehlo.compare LT, %gap, %zero : (!s, !s) -> tensor<i1>
          stablehlo.return %less : tensor<i1>
        }) {dimension = 0 : i64} : (!v) -> !v
        return %0 : !v"#;
    check(body, [3.0, -2.0, 1.0, 2.0], [1.0, -2.0, 2.0, 3.0]);
}

#[test]
fn regions_see_the_values_around_them() {
    let body = r#"%first = stablehlo.slice %x [0:1] : (!v) -> tensor<1xf32>
        %s = stablehlo.reshape %first : (tensor<1xf32>) -> !s
        %zero = stablehlo.constant dense<0.0> : !s
        %is = stablehlo.compare GT, %s, %zero : (!s, !s) -> tensor<i1>
        %0 = "stablehlo.if"(%is) ({
          %1 = "stablehlo.map"(%x) ({
          ^bb0(%a: !s):
            %2 = stablehlo.multiply %a, %s : !s
            stablehlo.return %2 : !s
          }) {dimensions = array<i64: 0>} : (!v) -> !v
          stablehlo.return %1 : !v
        }, {
          stablehlo.return %x : !v
        }) : (tensor<i1>) -> !v
        return %0 : !v"#;
    check(body, [2.0, 1.0, 0.0, -1.0], [4.0, 2.0, 0.0, -2.0]);
    check(body, [-2.0, 1.0, 0.0, -1.0], [-2.0, 1.0, 0.0, -1.0]);
}

#[test]
fn quantized_operators_round_to_their_types() {
    let (halves, ones) = (
        "tensor<4x!quant.uniform<i8:f32, 0.5:3>>",
        "tensor<4x!quant.uniform<i8<-4:4>:f32, 1.0>>",
    );
    let body = format!(
        "%0 = stablehlo.uniform_quantize %x : (!v) -> {halves}
         %1 = stablehlo.add %0, %0 : ({halves}, {halves}) -> {ones}
         %2 = stablehlo.uniform_dequantize %1 : ({ones}) -> !v
         return %2 : !v"
    );
    check(&body, [0.2, 0.7, -1.3, 9.0], [0.0, 1.0, -3.0, 4.0]);
}

#[test]
fn a_fault_is_reported_at_its_line_and_column() {
    for (line, phrase) in [
        (
            "%0 = tfl.abs %y : !v",
            "line 4, column 14: %y is not defined",
        ),
        (
            "%0 = tfl.absolute %x : !v",
            "line 4, column 6: there is no operator \"tfl.absolute\"",
        ),
        (
            "%0 = tfl.softmax %x : !v",
            "line 4, column 6: the attribute \"beta\" is missing",
        ),
        (
            "%0 = tfl.abs %x {beta = 1.0} : !v",
            "line 4, column 6: tfl.abs has no attribute \"beta\"",
        ),
        (
            "%0 = tfl.abs(%x) : (!v) -> tensor<5xf32>",
            "line 4, column 6: ABS gives float32[4], but the type says float32[5]",
        ),
        (
            "%0 = arith.constant dense_resource<__elided__> : !v",
            "line 4, column 6: the elements are left out",
        ),
        (
            "%0 = stablehlo.all_to_all %x : !v",
            "all_to_all   in \"line 4, column 6\"",
        ),
        (
            "%0 = stablehlo.reverse %x, dims = [3] : !v",
            "in \"line 4, column 6\" of function \"main\"",
        ),
    ] {
        module(&format!("{line}\nreturn %0 : !v")).refuses("convert m.mlir", &[phrase]);
    }
}

#[test]
fn a_signature_picks_another_function() {
    let here = Workspace::new();
    let function = |name, op| {
        format!(
            "func.func @{name}(%x: tensor<?xf32>) -> tensor<?xf32> {{\n%0 = tfl.{op} %x : tensor<?xf32>\nreturn %0 : tensor<?xf32>\n}}\n"
        )
    };
    here.write(
        "m.mlir",
        function("negate", "neg") + &function("square", "square"),
    );
    here.refuses(
        "convert m.mlir",
        &["no function named main", "--signature negate"],
    );
    here.refuses("convert m.mlir --signature squar", &["\"square\""]);
    here.run("convert m.mlir --signature square");
    assert_eq!(answers(&here, "m.tflite", &[3.0, -2.0]), [[9.0, 4.0]]);
}

#[test]
fn damaged_bytecode_is_refused_without_a_panic() {
    let whole = std::fs::read(project("tests/fixtures/recorded/jax_models/masked.mlirbc")).unwrap();
    let here = Workspace::new();
    here.write("cut.mlirbc", &whole[..whole.len() / 2]);
    here.refuses("convert cut.mlirbc", &["truncated or damaged"]);
    for position in (4..whole.len()).step_by(3) {
        let mut changed = whole.clone();
        changed[position] ^= 1 << (position % 8);
        here.write("changed.mlirbc", changed);
        let read = litesmith::Module::read(here.path("changed.mlirbc"), &Default::default());
        assert!(
            read.err()
                .is_none_or(|error| error.kind() != litesmith::ErrorKind::Internal)
        );
    }
}

#[test]
fn quantized_files_survive_their_text() {
    let here = Workspace::with_example();
    for flags in [
        "int8 --calibration samples.npz --effort fast --input-type int8",
        "int4",
        "fp16 --sparse",
    ] {
        here.run(&format!(
            "convert model --no-verify -o q.tflite --quantize {flags}"
        ));
        here.run("convert q.tflite --no-verify -o direct.tflite");
        here.write("q.mlir", here.run("opt q.tflite"));
        here.run("convert q.mlir --no-verify -o again.tflite");
        assert!(
            here.read("direct.tflite") == here.read("again.tflite"),
            "{flags}"
        );
    }
}

#[test]
fn printed_sizes_follow_a_fixed_input_and_an_edit() {
    let here = module("return %x : !v");
    here.write(
        "m.mlir",
        "func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
           %0 = \"tfl.concatenation\"(%x, %x) {axis = 0 : i32} : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
           return %0 : tensor<?xf32>
         }",
    );
    let text = here.run("opt m.mlir");
    assert_says(&text, &["litesmith.sizes = [\"2*s0\"]"]);
    here.write("stale.mlir", text.replace("2*s0", "3*s0"));
    assert_eq!(here.run("opt stale.mlir"), text);
    let summary = here.json("convert stale.mlir --input-shape arg0=3");
    assert_eq!(summary["signatures"][0]["outputs"][0]["shape"][0], 6);
}

#[test]
fn passes_run_by_name_and_show_their_work() {
    let here = module("%0 = tfl.add %x, %x : !v\n%1 = tfl.relu %0 : !v\nreturn %1 : !v");
    assert_says(
        &here.run("opt --list-passes"),
        &["recognize\n", "fuse\n  fuse-activation"],
    );
    let shown = here.run("opt m.mlir --passes recognize,fuse --print-after-each");
    assert_says(
        &shown,
        &[
            "// after recognize: 2 operators\n",
            "// after fuse: 1 operator, 1 fuse-activation\n",
        ],
    );
    assert_says(
        &here.run("opt m.mlir --passes all --disable fuse-activation"),
        &["tfl.relu"],
    );
    here.run("opt m.mlir --passes all -o fused.mlir");
    here.run("convert fused.mlir");
    assert_eq!(
        answers(&here, "fused.tflite", &[1.0, -1.0, 2.0, 0.0]),
        [[2.0, 0.0, 4.0, 0.0]]
    );
    here.refuses(
        "opt m.mlir --passes fuze",
        &["no pass named \"fuze\"", "--list-passes"],
    );
    here.refuses("opt m.mlir -o m.mlir", &["would overwrite the input"]);
}
