//! `bench` and `--trace`. Nothing here depends on how long anything takes.

use serde_json::{Value, json};

use crate::workspace::Workspace;

/// The names of the events in a trace, each of which must be a complete one.
fn events(here: &Workspace, name: &str) -> Vec<String> {
    let trace: Value = serde_json::from_slice(&here.read(name)).unwrap();
    let name = |event: &Value| {
        assert!(event["ph"] == "X" && event["ts"].is_number() && event["dur"].is_number());
        event["name"].as_str().unwrap().to_owned()
    };
    trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .map(name)
        .collect()
}

#[test]
fn a_benchmark_times_each_operator_on_generated_inputs() {
    let here = Workspace::with_example();
    let found = here.json("bench model --trace call.json");
    assert_eq!(found["input_shapes"], json!({"image": [1, 28, 28, 1]}));
    assert!(found["min_ms"].as_f64() <= found["median_ms"].as_f64());
    let layers = found["layers"].as_array().unwrap();
    let operators = Vec::from_iter(layers.iter().map(|layer| &layer["operator"]));
    assert_eq!(
        (operators[0], operators[operators.len() - 1]),
        (&json!("CONV_2D"), &json!("SOFTMAX"))
    );
    assert_eq!(events(&here, "call.json")[0], "CONV_2D");
}

#[test]
fn a_conversions_trace_has_its_passes_in_order() {
    let here = Workspace::with_example();
    here.run("convert model --trace passes.json");
    let mut names = events(&here, "passes.json").into_iter();
    for expected in ["read", "recognize", "fuse", "legalize", "write", "check"] {
        assert!(names.any(|name| name == expected), "{expected}");
    }
}

#[test]
fn a_trace_takes_the_place_of_no_other_file() {
    let here = Workspace::with_example();
    here.refuses("convert model -o same --trace same", &["would overwrite"]);
    here.refuses(
        "bench model --inputs samples.npz --trace samples.npz",
        &["would overwrite"],
    );
}
