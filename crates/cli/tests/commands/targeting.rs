//! `--target`, `--runtime-version` and `--labels`.

use serde_json::json;

use crate::workspace::{Workspace, assert_says, project};

fn with_target_file() -> Workspace {
    Workspace::with_example().copy(
        &project("crates/cli/tests/stored/target-1.json"),
        "acme.json",
    )
}

fn with_recorded(family: &str, name: &str) -> Workspace {
    let folder = project("tests/fixtures/recorded").join(family);
    let mut files = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let is_model = |path: &std::path::PathBuf| {
        path.file_stem().is_some_and(|stem| stem == name)
            && path.extension().is_none_or(|end| end != "npz")
    };
    Workspace::new().copy(&files.find(is_model).unwrap(), "model")
}

#[test]
fn a_target_file_of_version_1_divides_a_model() {
    let here = with_target_file();
    let summary = here.json("convert model --target acme.json -o m.tflite");
    assert_eq!(
        summary["signatures"][0]["inputs"][0]["shape"],
        json!([1, 28, 28, 1])
    );
    assert_eq!(
        summary["delegation"]["partitions"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    let inspected = here.json("inspect m.tflite --target acme.json");
    assert_eq!(
        inspected["delegation"]["partitions"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    assert_says(
        &here.run("inspect model --target acme.json"),
        &[
            "acme takes 5 of 7 operators, in 2 partitions",
            "MAX_POOL_2D takes windows up to 1 wide here",
            "SOFTMAX is not supported",
        ],
    );
    assert_says(
        &here.run("ops --target acme.json"),
        &["acme takes 5 operators", "stride up to 2"],
    );
    here.refuses(
        "convert model --target acme.json -o acme.json",
        &["acme.json"],
    );
}

#[test]
fn a_target_without_a_fallback_respells_or_refuses() {
    let here = Workspace::with_example();
    let without = |name| {
        let file = json!({"version": 1, "name": "mine", "extends": "micro", "without": [name]});
        here.write("mine.json", file.to_string());
    };
    without("SOFTMAX");
    let operators = &here.json("convert model --target mine.json")["operators"];
    assert_eq!(
        (&operators["SOFTMAX"], &operators["EXP"]),
        (&json!(null), &json!(1))
    );
    without("MAX_POOL_2D");
    here.refuses(
        "convert model --target mine.json -o other.tflite",
        &[
            "mine cannot run 1 operator",
            "MAX_POOL_2D is not supported, in \"",
        ],
    );
}

#[test]
fn a_faulty_target_is_refused_with_the_way_out() {
    let here = Workspace::with_example();
    here.refuses(
        "convert model --target npu",
        &["neither a built-in", "gpu, qualcomm"],
    );
    for (fields, phrase) in [
        (r#""version": 2, "novel": 0"#, "use a newer litesmith"),
        (r#""version": 1, "maxrank": 4"#, "unknown field `maxrank`"),
        (
            r#""version": 1, "extends": "cpu""#,
            "no built-in target \"cpu\"",
        ),
        (
            r#""version": 1, "operators": [{"names": ["Conv2D"]}]"#,
            "but there is CONV_2D",
        ),
        (
            r#""version": 1, "operators": [{"names": [], "types": ["f32"]}]"#,
            "such as float32",
        ),
        (
            r#""version": 1, "extends": "gpu", "without": ["WHILE"]"#,
            "does not take",
        ),
    ] {
        here.write("t.json", format!(r#"{{"name": "t", {fields}}}"#));
        here.refuses("inspect model --target t.json", &[phrase]);
    }
}

#[test]
fn sizes_other_than_the_batch_are_asked_for() {
    let here = with_recorded("networks", "segmenter_of_any_size");
    here.refuses(
        "convert model --target gpu",
        &["needs every size fixed", "=1,N,N,2"],
    );
    let summary = here.json("convert model --target xnnpack -o m.tflite");
    assert_eq!(
        summary["signatures"][0]["inputs"][0]["shape"],
        json!([null, null, null, 2])
    );
    here.refuses("convert m.tflite --target qualcomm", &["=1,N,N,2"]);
}

#[test]
fn an_integer_accelerator_asks_for_int8_and_then_takes_all_but_the_edges() {
    let here = Workspace::with_example();
    assert_says(
        &here.run("convert model --target edgetpu"),
        &["it needs --quantize int8"],
    );
    let quantize =
        "convert model --target edgetpu --calibration samples.npz --effort fast --quantize";
    here.refuses(
        &format!("{quantize} int16x8"),
        &["does not compute in int16"],
    );
    assert_says(
        &here.run(&format!("{quantize} int8")),
        &["takes 7 of 9 operators, in 1 partition"],
    );
}

#[test]
fn an_operator_that_is_too_new_is_refused_with_the_version_that_has_it() {
    let here = with_recorded("networks", "decoder");
    here.refuses(
        "convert model --runtime-version 2.2",
        &[
            "BATCH_MATMUL needs runtime 2.3.0",
            "raise --runtime-version to 2.3.0",
        ],
    );
    here.refuses("convert model --runtime-version latest", &["such as 2.14"]);
}

#[test]
fn labels_must_match_an_output() {
    let here = Workspace::with_example();
    here.write("nine.txt", "a\n".repeat(9));
    here.refuses(
        "convert model --labels nine.txt",
        &["has 9 labels", "float32[?, 10]"],
    );
    here.refuses("convert model --labels labels.npy", &["not UTF-8 text"]);
    here.write("ten.txt", "a\n".repeat(10));
    here.refuses("convert model --labels ten.txt -o ten.txt", &["ten.txt"]);
    assert_says(
        &here.run("convert model --labels ten.txt"),
        &["need --normalize"],
    );
}
