//! `embed`, and the arena that `convert` and `inspect` state.

use crate::workspace::{Workspace, assert_says};

fn converted(name: &str) -> Workspace {
    let here = Workspace::with_example();
    here.run("convert model --target micro -o converted.tflite");
    here.write(name, here.read("converted.tflite"));
    here
}

fn text(here: &Workspace, name: &str) -> String {
    String::from_utf8(here.read(name)).unwrap()
}

/// The bytes of the first array in some source.
fn array(source: &str) -> Vec<u8> {
    let body = source.split("] = {").nth(1).unwrap().split('}').next();
    let words = body.unwrap().split(", ").flat_map(str::split_whitespace);
    let byte = |word: &str| u8::from_str_radix(&word[2..4], 16).unwrap();
    words.map(byte).collect()
}

#[test]
fn the_source_holds_the_file_its_arena_and_just_its_operators() {
    let here = converted("fashion.tflite");
    let summary = here.json("embed fashion.tflite -o out/source");
    let inspection = here.json("inspect fashion.tflite --target micro");
    assert_eq!(summary["arena"], inspection["arena"]);

    let operators = inspection["operators"].as_array().unwrap().len();
    let arena = format!("kArenaBytes = {};", inspection["arena_bytes"]);
    let resolver = format!("MicroMutableOpResolver<{operators}>");
    let header = text(&here, "out/source/fashion_model.h");
    assert_says(
        &header,
        &[&arena, &resolver, "\"image\", float32[1, 28, 28, 1]"],
    );
    let body = text(&here, "out/source/fashion_model.cc");
    assert_eq!(array(&body), here.read("fashion.tflite"));
    assert_eq!(body.matches("resolver.Add").count(), operators);
    assert_says(&body, &["resolver.AddConv2D()", "alignas(16) const"]);
    let test = text(&here, "out/source/fashion_model_self_test.cc");
    assert_eq!(array(&test).len(), 28 * 28 * 4);
}

#[test]
fn another_format_is_converted_first_and_named_after_its_folder() {
    let here = converted("fashion.tflite");
    assert_eq!(here.json("embed model -o .")["namespace"], "embedded_model");
    let body = text(&here, "embedded_model.cc");
    assert_eq!(array(&body), here.read("fashion.tflite"));
}

#[test]
fn any_file_name_gives_an_identifier() {
    let here = converted("fashion.tflite");
    let names = [
        ("2-fast", "model_2_fast"),
        ("class", "class_model"),
        ("__a*\\\"b@name@", "a_b_name_model"),
        ("模型", "embedded_model"),
        ("KWS.model", "kws_model"),
    ];
    for (name, namespace) in names {
        here.write(&format!("{name}.tflite"), here.read("fashion.tflite"));
        here.run(&format!("embed {name}.tflite -o out"));
        let header = text(&here, &format!("out/{namespace}.h"));
        assert_says(&header, &[&format!("namespace {namespace} {{")]);
    }
}

#[test]
fn what_cannot_be_embedded_leaves_no_folder() {
    let here = converted("fashion.tflite");
    here.refuses(
        "embed fashion.tflite --target litert -o out",
        &["not TFLite Micro"],
    );
    here.refuses(
        "embed fashion.tflite --inputs samples.npz -o out",
        &["do not fit"],
    );
    here.refuses(
        "embed fashion.tflite -o samples.npz",
        &["cannot make the folder"],
    );
    here.run("convert model --quantize fp16 -o half.tflite");
    here.refuses("embed half.tflite -o out", &["DEQUANTIZE", "float16"]);
}

#[test]
fn the_arena_is_shown_in_parts_and_only_for_micro() {
    let here = converted("fashion.tflite");
    let shown = here.run("inspect fashion.tflite --target micro");
    assert_says(
        &shown,
        &["tensors", "overhead", "vendors' kernels need more"],
    );
    let arena = |line: &str| here.json(line)["arena_bytes"].as_u64();
    let stated = arena("convert model --target micro -o again.tflite");
    assert!(stated.is_some());
    assert_eq!(arena("inspect model --target micro"), stated);
    assert_eq!(arena("inspect fashion.tflite --target micro"), stated);
    assert_eq!(arena("inspect fashion.tflite"), None);
}
