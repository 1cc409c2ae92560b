//! Keras files: what is said of them, how they are cut, and what is refused.

use serde_json::json;

use crate::workspace::{Workspace, assert_says, project};

fn with_model(name: &str) -> Workspace {
    let recorded = project("tests/fixtures/recorded/keras_models");
    Workspace::new().copy(&recorded.join(name), name)
}

#[test]
fn each_container_is_known_by_its_content() {
    for (name, format) in [("stored.keras", "keras"), ("theano.h5", "keras_hdf5")] {
        let here = with_model(name);
        here.write("model.pb", here.read(name));
        assert_eq!(here.json("convert model.pb")["source_format"], format);
    }
    let here = with_model("sharded");
    assert_eq!(here.json("inspect sharded")["format"], "keras");
    here.refuses("convert sharded/config.json", &["the folder that it is in"]);
}

#[test]
fn a_lambda_is_named_with_the_line_that_exports_it() {
    let here = with_model("lambda.keras");
    let export = "keras.models.load_model(\"lambda.keras\"";
    here.refuses(
        "convert lambda.keras",
        &["Lambda", "in \"lambda\"", export, ".export("],
    );
    assert_says(
        &here.run("inspect lambda.keras"),
        &["x0", "2 Keras layers", export],
    );
}

#[test]
fn a_model_is_cut_at_its_layers() {
    let here = with_model("stored.keras");
    let tail = &here.json("convert stored.keras --input dense")["signatures"][0];
    assert_eq!(tail["inputs"][0]["name"], "dense");
    assert_eq!(tail["inputs"][0]["shape"], json!([null, 4]));
    let head = &here.json("convert stored.keras --output dense")["signatures"][0];
    assert_eq!(head["outputs"][0]["shape"], json!([null, 4]));
    here.refuses(
        "convert stored.keras --output dens",
        &["no layer \"dens\"", "\"dense_1\""],
    );
}

#[test]
fn a_lambda_can_be_cut_off() {
    let here = with_model("lambda.keras");
    here.refuses(
        "convert lambda.keras --input lambda",
        &["--input-shape lambda="],
    );
    here.run("convert lambda.keras --input lambda --input-shape lambda=1,2");
}

#[test]
fn a_file_of_weights_is_named_as_one() {
    let here = with_model("sharded");
    here.write("best.h5", here.read("sharded/model_00000.weights.h5"));
    here.refuses("convert best.h5", &["weights-only", "load_weights"]);
}

#[test]
fn a_damaged_file_is_named() {
    for name in ["stored.keras", "theano.h5"] {
        let here = with_model(name);
        let whole = here.read(name);
        here.write(name, &whole[..whole.len() / 2]);
        here.refuses(&format!("convert {name}"), &[name, "truncated"]);
    }
    let here = with_model("stored.keras");
    let mut altered = here.read("stored.keras");
    let middle = altered.len() / 2;
    altered[middle] ^= 1;
    here.write("stored.keras", altered);
    here.refuses("convert stored.keras", &["model.weights.h5", "checksum"]);
}

#[test]
fn a_shard_outside_the_folder_is_not_read() {
    let here = with_model("sharded");
    here.write(
        "other.weights.h5",
        here.read("sharded/model_00000.weights.h5"),
    );
    let index = json!({"weight_map": {"/layers/dense/vars": "../other.weights.h5"}});
    here.write("sharded/model.weights.json", index.to_string());
    here.refuses("convert sharded", &["outside the model's folder"]);
}
