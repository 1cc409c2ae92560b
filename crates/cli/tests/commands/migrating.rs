//! `tflite-convert`, with the command lines that TensorFlow's tool took.

use serde_json::json;

use crate::workspace::{Workspace, assert_says};

#[test]
fn old_flags_give_the_file_that_ours_give() {
    let here = Workspace::with_example();
    let old = "tflite-convert --saved_model_dir model --output_file=old.tflite";
    for (theirs, ours) in [
        (" --experimental_new_converter=True --allow_custom_ops", ""),
        (
            " --enable_v1_converter --post_training_quantize",
            " --quantize dynamic",
        ),
        (
            " --quantize_weights --quantize_to_float16",
            " --quantize fp16",
        ),
        (
            " --input_array=image --input_shape=2,28,28,1",
            " --input image --input-shape image=2,28,28,1",
        ),
        (
            " --saved_model_signature_key=serve --saved_model_tag_set=serve",
            " --signature serve",
        ),
    ] {
        here.run(&format!("{old}{theirs}"));
        here.run(&format!("convert model -o new.tflite{ours}"));
        assert!(
            here.read("old.tflite") == here.read("new.tflite"),
            "{theirs}"
        );
    }
    let said = here.run(&format!("{old} --dump_graphviz_dir=graphs"));
    assert_says(&said, &["--dump_graphviz_dir has no effect"]);
}

#[test]
fn uint8_throughout_is_int8_inside() {
    let here = Workspace::with_fixture("binary_graph.pb");
    let converted = here.json(concat!(
        "tflite-convert --graph_def_file=binary_graph.pb --output_file=out.tflite ",
        "--input_arrays=x0 --output_arrays=y0 --inference_type=QUANTIZED_UINT8 ",
        "--mean_values=100 --std_dev_values=64 --default_ranges_min -6 --default_ranges_max=6",
    ));
    let signature = &converted["signatures"][0];
    assert_eq!(signature["inputs"][0]["element_type"], "uint8");
    assert_eq!(signature["outputs"][0]["element_type"], "uint8");
    assert_eq!(
        signature["inputs"][0]["quantization"],
        json!({"scale": 1.0 / 64.0, "zero_point": 100})
    );
    assert_says(&converted["notices"].to_string(), &["computes in int8"]);
}

#[test]
fn lists_of_unequal_length_give_both_counts() {
    let here = Workspace::with_fixture("binary_graph.pb");
    let start = "tflite-convert --graph_def_file=binary_graph.pb --output_file=out.tflite";
    for (flags, counts) in [
        (
            "--input_arrays=a,b --input_shapes=1:2,2:3",
            "--input_shapes has 3 and --input_arrays has 2",
        ),
        (
            "--mean_values=1,2 --std_dev_values=1",
            "--mean_values has 2 and --std_dev_values has 1",
        ),
        (
            "--input_arrays=x0 --mean_values=1,2 --std_dev_values=1,2",
            "--mean_values has 2 and --input_arrays has 1",
        ),
    ] {
        let output = here.ends_with(2, &format!("{start} {flags}"));
        assert_says(&String::from_utf8_lossy(&output.stderr), &[counts]);
    }
}
