//! How `run` takes arrays, and what it answers.

use litesmith::{Array, Arrays, Element};

use crate::workspace::{Workspace, assert_says, project};

/// Subtracts the int32 input `b` from `a`.
const DIFFERENCE: &str = "
    node { name: 'a' op: 'Placeholder' attr { key: 'dtype' value { type: DT_INT32 } } }
    node { name: 'b' op: 'Placeholder' attr { key: 'dtype' value { type: DT_INT32 } } }
    node { name: 'y' op: 'Sub' input: ['a', 'b'] attr { key: 'T' value { type: DT_INT32 } } }
    versions { producer: 1000 }";
const SUBTRACT: &str = "run graph --input-shape a=2 --input-shape b=2 --inputs in.npz -o out.npz";

fn values<T: Element>(here: &Workspace, file: &str, name: &str) -> Vec<T> {
    let arrays = Arrays::read(here.path(file)).unwrap();
    arrays.get(name).unwrap().to_vec().unwrap()
}

fn save<const N: usize>(here: &Workspace, file: &str, arrays: [(&str, Array); N]) {
    Arrays::from_iter(arrays).write(here.path(file)).unwrap();
}

fn pair<T: Element>(first: T, second: T) -> Array {
    Array::new(&[2], vec![first, second]).unwrap()
}

fn assert_tensorflows_answers(here: &Workspace, found: &[f32], samples: usize) {
    let expected = values::<f32>(here, "answers.npz", "probabilities");
    assert_eq!(found.len(), samples * 10);
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() < 1e-5, "{found}, not {expected}");
    }
}

#[test]
fn the_example_answers_as_tensorflow_does_before_and_after_conversion() {
    let here = Workspace::with_example();
    here.run("convert model");
    for model in ["model", "model.tflite"] {
        let text = here.run(&format!("run {model} --inputs samples.npz -o out.npz"));
        assert_says(&text, &["probabilities", "float32[300, 10]"]);
        assert_tensorflows_answers(&here, &values(&here, "out.npz", "probabilities"), 300);
    }
}

#[test]
fn a_lone_array_of_another_numeric_type_fits_a_lone_input() {
    let here = Workspace::with_example();
    let image = &values::<f32>(&here, "samples.npz", "image")[..28 * 28];
    let doubles = Array::new(&[1, 28, 28, 1], image.iter().map(|&x| x as f64).collect());
    let bytes = Array::new(&[1, 28, 28, 1], image.iter().map(|&x| x as u8).collect());
    for (file, array) in [("in.npy", doubles), ("in.npz", bytes)] {
        save(&here, file, [("pixels", array.unwrap())]);
        here.run(&format!("run model --inputs {file} -o out.npy"));
        assert_tensorflows_answers(&here, &values(&here, "out.npy", "arr_0"), 1);
    }
}

#[test]
fn arrays_go_by_name_and_integers_must_keep_their_values() {
    let here = Workspace::new();
    here.write("graph", DIFFERENCE);
    save(
        &here,
        "in.npz",
        [("b", pair(1_i64, 2)), ("a", pair(10_i64, -20))],
    );
    here.run(SUBTRACT);
    assert_eq!(values::<i32>(&here, "out.npz", "y"), [9, -22]);

    save(
        &here,
        "in.npz",
        [("a", pair(1_i64 << 40, 0)), ("b", pair(0.5, 1.0))],
    );
    let phrases = [
        "not int64[2]; some of its values do not fit",
        "not float64[2]",
    ];
    here.refuses(SUBTRACT, &phrases);

    save(&here, "in.npz", [("a", pair(1, 2)), ("c", pair(1, 2))]);
    let phrases = [
        "input \"b\" is int32[2], and no array",
        "no input is named \"c\"",
    ];
    here.refuses(SUBTRACT, &phrases);
}

#[test]
fn arrays_without_names_go_to_the_inputs_in_order() {
    let here = Workspace::new();
    here.write("graph", DIFFERENCE);
    save(
        &here,
        "in.npz",
        [("arr_1", pair(1, 2)), ("arr_0", pair(10, -20))],
    );
    here.run(&format!("{SUBTRACT} --input a --input b"));
    assert_eq!(values::<i32>(&here, "out.npz", "y"), [9, -22]);

    save(
        &here,
        "in.npz",
        [("b", pair(1, 2)), ("arr_0", pair(10, -20))],
    );
    here.refuses(SUBTRACT, &["no input is named \"arr_0\""]);
}

#[test]
fn a_wrong_shape_gets_advice() {
    let here = Workspace::with_example();
    let shapes: [(&[usize], _); 3] = [
        (&[28, 28, 1], "add the batch axis"),
        (&[2, 1, 28, 28], "move the channels last"),
        (&[2, 784], "is float32[?, 28, 28, 1], not float32[2, 784]"),
    ];
    for (shape, phrase) in shapes {
        let zeros = Array::new(shape, vec![0.0_f32; shape.iter().product()]).unwrap();
        save(&here, "in.npz", [("image", zeros)]);
        here.refuses("run model --inputs in.npz -o out.npz", &[phrase]);
    }
    here.refuses("run model", &["input \"image\"", "--inputs"]);
}

#[test]
fn a_file_that_holds_no_plain_arrays_is_explained() {
    let pickled = project("crates/tensor/tests/arrays/pickled.npz");
    let here = Workspace::with_example().copy(&pickled, "pickled.npz");
    here.refuses(
        "run model --inputs pickled.npz",
        &["ragged", "pickled Python"],
    );
    here.refuses(
        "run model --inputs train.py",
        &["not a NumPy array", "savez"],
    );
    here.write("cut.npz", &here.read("samples.npz")[..1000]);
    here.refuses("run model --inputs cut.npz", &["cut short"]);
}

#[test]
fn one_of_several_signatures_must_be_chosen() {
    let here = Workspace::with_fixture("two_signatures");
    here.run("convert two_signatures");
    save(
        &here,
        "in.npy",
        [("", Array::new(&[1, 3], vec![1.0; 3]).unwrap())],
    );
    for model in ["two_signatures", "two_signatures.tflite"] {
        let line = format!("run {model} --inputs in.npy");
        here.refuses(&line, &["--signature", "decode", "encode"]);
        let answer = here.json(&format!("{line} --signature decode"));
        assert_eq!(answer["outputs"][0]["name"], "image");
        assert_eq!(answer["outputs"][0]["shape"], serde_json::json!([1, 6]));
    }
}
