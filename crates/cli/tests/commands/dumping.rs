//! `inspect --wire`.

use serde_json::Value;

use crate::workspace::{Workspace, assert_says};

fn number(value: &Value) -> usize {
    value.as_u64().unwrap() as usize
}

fn with_files() -> (Workspace, [&'static str; 2]) {
    let here = Workspace::with_example();
    here.run("convert model -o model.tflite --no-verify");
    (here, ["model/saved_model.pb", "model.tflite"])
}

#[test]
fn fields_are_named_and_lie_where_the_dump_says() {
    let (here, files) = with_files();
    for name in files {
        let (dump, bytes) = (
            here.json(&format!("inspect --wire {name}")),
            here.read(name),
        );
        assert_eq!(dump["breaks"].as_array().unwrap().len(), 0);
        let mut fields = dump["fields"].as_array().unwrap().iter();
        let key = fields
            .find(|field| field["value"] == "\"serving_default\"")
            .unwrap();
        let span = &bytes[number(&key["offset"])..][..number(&key["length"])];
        assert!(span.ends_with(b"serving_default"), "{key}");
    }
    let text = here.run("inspect --wire model.tflite");
    assert_says(
        &text,
        &[
            "(CONV_2D)",
            "stride_h: 1",
            "shape_signature: [-1, 28, 28, 1]",
            "every field is whole",
        ],
    );
    assert_says(&here.run("inspect --wire model"), &["op: \"Conv2D\""]);
}

#[test]
fn a_truncated_file_is_shown_up_to_its_break() {
    let (here, files) = with_files();
    for name in files {
        let bytes = here.read(name);
        let length = bytes.len() / 2;
        here.write("cut", &bytes[..length]);
        let dump = here.json("inspect --wire cut");
        assert!(dump["fields"].as_array().unwrap().len() > 50);
        assert!(number(&dump["breaks"][0]["offset"]) < length);
        assert_says(
            &here.run("inspect --wire cut"),
            &["it breaks at byte", &format!("at byte {length}")],
        );
    }
}

#[test]
fn a_spoilt_key_is_found_to_the_byte() {
    let here = Workspace::with_example();
    let dump = here.json("inspect --wire model");
    let mut fields = dump["fields"].as_array().unwrap().iter();
    let at = number(&fields.find(|field| field["name"] == "node[3]").unwrap()["offset"]);
    let mut bytes = here.read("model/saved_model.pb");
    // No field has the wire type 7.
    bytes[at] |= 7;
    here.write("model/saved_model.pb", bytes);
    let place = format!("it breaks at byte {at}, in meta_graphs[0].graph_def:");
    assert_says(&here.run("inspect --wire model"), &[&place]);
}

#[test]
fn other_files_are_refused() {
    let here = Workspace::with_example();
    here.refuses(
        "inspect --wire samples.npz",
        &["neither a binary protobuf nor a flatbuffer"],
    );
}
