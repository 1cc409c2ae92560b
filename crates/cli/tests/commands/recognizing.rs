//! A model is known by its content, and whatever is given in its place is named.

use crate::workspace::{Workspace, project};

const POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n";
const SHARD: &str = "model/variables/variables.data-00000-of-00001";

#[test]
fn the_name_of_a_file_does_not_matter() {
    for fixture in ["binary_graph.pb", "text_graph.pbtxt"] {
        let here = Workspace::with_fixture(fixture);
        here.write("graph.onnx", here.read(fixture));
        let summary = here.json("convert graph.onnx -o lite.pb");
        assert_eq!(summary["source_format"], "graph_def");
        assert_eq!(here.json("inspect lite.pb")["format"], "tflite");
    }
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let here = Workspace::with_example();
    let zip = |member: &str| [b"PK\x03\x04", &[0; 26][..], member.as_bytes()].concat();
    let files: [(&[u8], _); 15] = [
        (b"", "is empty"),
        (b" \n", "is empty"),
        (POINTER.as_bytes(), "git lfs pull"),
        (b"\n\n<!DOCTYPE html><title>Sign in</title>", "web page"),
        (b"<?xml version='1.0'?><Error>AccessDenied", "web page"),
        (b"{\"format\": \"layers-model\"}", "JSON"),
        (b"{\"class_name\": \"Sequential\"}", "without its weights"),
        (&zip("archive/data.pkl"), "PyTorch"),
        (b"\x80\x02\x8a\x0al\xfc\x9cF", "PyTorch"),
        (b"\x48\0\0\0\0\0\0\0{\"weight\":{", "safetensors"),
        (b"\xfd7zXZ\0", "unpack it"),
        (b"BZh91AY&SY", "unpack it"),
        (&here.read("samples.npz"), "NumPy arrays"),
        (&here.read("model/variables/variables.index"), "checkpoint"),
        (&[7; 100], "not a model that litesmith recognizes"),
    ];
    for (contents, phrase) in files {
        here.write("model.pb", contents);
        here.refuses("convert model.pb", &["\"model.pb\" is ", phrase, "help: "]);
    }
}

#[test]
fn a_bare_checkpoint_is_named_by_its_folder_prefix_or_shard() {
    let here = Workspace::new().copy(&project("examples/fashion/model/variables"), "run");
    for path in ["run", "run/variables", "run/variables.data-00000-of-00001"] {
        here.refuses(&format!("convert {path}"), &["checkpoint", "no graph"]);
    }
}

#[test]
fn a_folder_without_a_model_says_what_it_holds() {
    let here = Workspace::new().copy(&project("examples/fashion/model"), "export/1");
    here.refuses("convert export", &["no saved_model.pb", "\"export/1\""]);
    here.refuses("convert export/1/variables", &["the folder above it"]);
    here.write("export/1/keras_metadata.pb", [7; 9]);
    here.refuses(
        "convert export/1/keras_metadata.pb",
        &["the folder that it is in"],
    );
    here.write("notes/a.txt", "a");
    here.write("notes/b.txt", "b");
    here.refuses("inspect notes", &["it holds a.txt, b.txt"]);
    here.write("notes/model.onnx", b"\x08\x08\x12\x07pytorch");
    here.refuses("run notes", &["notes/model.onnx", "inside it"]);
    std::fs::create_dir(here.path("nothing")).unwrap();
    here.refuses("convert nothing", &["it is empty"]);
    here.refuses("convert absent", &["cannot read \"absent\""]);
}

#[test]
fn a_pointer_inside_a_saved_model_is_named() {
    for part in [
        "model/saved_model.pb",
        "model/variables/variables.index",
        SHARD,
    ] {
        let here = Workspace::with_example();
        here.write(part, POINTER);
        here.refuses("convert model", &[part, "git lfs pull"]);
    }
}

#[test]
fn a_truncated_download_is_named() {
    let graph = project("tests/fixtures/recorded/containers/binary_graph.pb");
    let here = Workspace::with_example().copy(&graph, "graph.pb");
    here.run("convert model -o whole.tflite");
    let parts = [
        ("model", "model/saved_model.pb"),
        ("model", SHARD),
        ("graph.pb", "graph.pb"),
        ("whole.tflite", "whole.tflite"),
    ];
    for (model, part) in parts {
        let whole = here.read(part);
        here.write(part, &whole[..whole.len() / 3]);
        for command in ["convert", "inspect", "run"] {
            here.refuses(&format!("{command} {model}"), &[part, "truncated"]);
        }
        here.write(part, whole);
    }
}
