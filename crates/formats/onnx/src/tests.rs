//! Reading damaged and unusual files. Operators are tested with the recorded fixtures.

use std::path::Path;

use litesmith_engine::{Engine, fold};
use litesmith_ir::{Model, Selection};
use litesmith_tensor::{Bytes, Storage, Tensor};
use prost::Message;

use crate::{Error, is_onnx, proto, read};

fn node(operator: &str, inputs: &[&str], output: &str) -> proto::Node {
    proto::Node {
        operator: operator.into(),
        inputs: inputs.iter().map(|&name| name.into()).collect(),
        outputs: vec![output.into()],
        ..Default::default()
    }
}

/// A float32 value whose sizes are numbers or names.
fn value(name: &str, sizes: &[&str]) -> proto::ValueInfo {
    let dim = |&size: &&str| proto::Dimension {
        size: size.parse().ok(),
        name: size.into(),
    };
    let shape = Some(proto::Shape {
        dims: sizes.iter().map(dim).collect(),
    });
    let tensor = Some(proto::TensorType {
        data_type: 1,
        shape,
    });
    proto::ValueInfo {
        name: name.into(),
        ty: Some(proto::Type { tensor }),
    }
}

fn property(key: &str, value: &str) -> proto::Property {
    proto::Property {
        key: key.into(),
        value: Bytes::copy_from_slice(value.as_bytes()),
    }
}

/// A model whose output is `y`.
fn model(inputs: Vec<proto::ValueInfo>, nodes: Vec<proto::Node>) -> proto::Model {
    let outputs = vec![proto::ValueInfo {
        name: "y".into(),
        ty: None,
    }];
    proto::Model {
        graph: Some(proto::Graph {
            nodes,
            inputs,
            outputs,
            ..Default::default()
        }),
        operator_sets: vec![proto::OperatorSet {
            domain: String::new(),
            version: 17,
        }],
        ..Default::default()
    }
}

fn encoded(model: &proto::Model) -> Vec<u8> {
    const IR_VERSION: [u8; 2] = [0x08, 8];
    [&IR_VERSION, &model.encode_to_vec()[..]].concat()
}

fn lowered(model: &proto::Model, path: &Path, selection: &Selection) -> Result<Model, Error> {
    read(path, &Storage::from(encoded(model)), selection, fold)
}

fn whole(model: &proto::Model) -> Result<Model, Error> {
    lowered(model, Path::new("model.onnx"), &Selection::default())
}

fn run(model: &Model, input: Tensor) -> Option<Vec<f64>> {
    let outputs = Engine::new(model).unwrap().run(0, &[input]).ok()?;
    outputs[0].to_f64s().ok()
}

#[test]
fn every_truncation_is_an_error() {
    let bytes = encoded(&model(
        vec![value("x", &["2"])],
        vec![node("Relu", &["x"], "y")],
    ));
    assert!(is_onnx(&bytes));
    for length in 0..bytes.len() {
        let start = Storage::from(bytes[..length].to_vec());
        assert!(
            read(Path::new("model.onnx"), &start, &Selection::default(), fold).is_err(),
            "{length}"
        );
    }
}

#[test]
fn broken_graphs_are_named_for_their_fault() {
    let refusal = |nodes| {
        whole(&model(vec![value("x", &["2"])], nodes))
            .unwrap_err()
            .to_string()
    };
    assert!(refusal(vec![node("Relu", &["z"], "y")]).contains("nothing computes the value \"z\""));
    assert!(refusal(vec![node("Add", &["x", "y"], "y")]).contains("depends on itself"));
    assert!(refusal(vec![node("Relu", &["x"], "y"); 2]).contains("defined twice"));

    let mut endless = model(vec![value("x", &["2"])], vec![node("Again", &["x"], "y")]);
    endless.functions.push(proto::Function {
        name: "Again".into(),
        inputs: vec!["a".into()],
        outputs: vec!["b".into()],
        nodes: vec![node("Again", &["a"], "b")],
        ..Default::default()
    });
    assert!(
        whole(&endless)
            .unwrap_err()
            .to_string()
            .contains("calls itself")
    );
}

#[test]
fn weights_come_only_from_the_models_folder() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("model");
    std::fs::create_dir(&folder).unwrap();
    let bytes = [9.0_f32, 1.0, 2.0].map(f32::to_le_bytes).concat();
    for place in [root.path(), &folder] {
        std::fs::write(place.join("weights"), &bytes).unwrap();
    }
    let with = |location: &str, offset: &str| {
        let mut source = model(
            vec![value("x", &["2"])],
            vec![node("Add", &["x", "w"], "y")],
        );
        source
            .graph
            .as_mut()
            .unwrap()
            .initializers
            .push(proto::Tensor {
                name: "w".into(),
                dims: vec![2],
                data_type: 1,
                is_external: true,
                external: vec![property("location", location), property("offset", offset)],
                ..Default::default()
            });
        lowered(&source, &folder.join("model.onnx"), &Selection::default())
            .map_err(|error| error.to_string())
    };
    assert_eq!(
        run(
            &with("weights", "4").unwrap(),
            Tensor::vector(vec![10.0_f32, 20.0])
        ),
        Some(vec![11.0, 22.0])
    );
    assert!(with("weights", "8").unwrap_err().contains("truncated"));
    assert!(
        with("absent", "0")
            .unwrap_err()
            .contains("beside the model")
    );
    let outside = root.path().join("weights");
    assert!(with("../weights", "0").unwrap_err().contains("outside"));
    assert!(
        with(outside.to_str().unwrap(), "0")
            .unwrap_err()
            .contains("outside")
    );
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(outside, folder.join("link")).unwrap();
        assert!(with("link", "0").unwrap_err().contains("outside"));
    }
}

#[test]
fn sizes_with_one_name_are_equal_unless_the_name_says_nothing() {
    let inputs = vec![
        value("x", &["batch", "?", "side", "side"]),
        value("z", &["batch", "?", "side", "1"]),
    ];
    let source = model(inputs, vec![node("Add", &["x", "z"], "y")]);
    let shapes = |selection| {
        let graph = &lowered(&source, Path::new("model.onnx"), &selection)
            .unwrap()
            .entries[0]
            .graph;
        [0, 1].map(|input| graph.shape(graph.inputs()[input]).to_vec())
    };
    let [x, z] = shapes(Selection::default());
    assert!(x[0] == z[0] && x[1] != z[1] && x[2] != x[3] && x[2] != z[2]);
    let input_shapes = vec![("x".into(), vec![Some(3), None, None, None])];
    let [_, z] = shapes(Selection {
        input_shapes,
        ..Selection::default()
    });
    assert_eq!(z[0].size(), Some(3));
}

#[test]
fn a_graph_is_cut_at_values_whose_types_are_inferred() {
    let nodes = vec![
        node("Neg", &["x"], "a"),
        node("Relu", &["a"], "b"),
        node("Unheard", &["b"], "y"),
    ];
    let selection = Selection {
        inputs: vec!["a".into()],
        outputs: vec!["b".into()],
        ..Selection::default()
    };
    let part = lowered(
        &model(vec![value("x", &["2"])], nodes),
        Path::new("model.onnx"),
        &selection,
    )
    .unwrap();
    assert_eq!(part.entries[0].inputs, ["a"]);
    assert_eq!(
        run(&part, Tensor::vector(vec![-1.0_f32, 2.0])),
        Some(vec![0.0, 2.0])
    );
}

#[test]
fn a_branch_of_another_rank_fails_when_it_is_needed() {
    let branch = |name: &str, operator: &str, inputs: &[&str]| {
        let graph = model(Vec::new(), vec![node(operator, inputs, "y")])
            .graph
            .map(Box::new);
        proto::Attribute {
            name: name.into(),
            graph,
            ..Default::default()
        }
    };
    let mut choice = node("If", &["is_one"], "y");
    choice.attributes = vec![
        branch("then_branch", "Squeeze", &["x", "zero"]),
        branch("else_branch", "Identity", &["x"]),
    ];
    let nodes = vec![
        node("Size", &["x"], "size"),
        node("Equal", &["size", "one"], "is_one"),
        choice,
    ];
    let mut source = model(vec![value("x", &["length"])], nodes);
    let number = |name: &str, number| proto::Tensor {
        name: name.into(),
        dims: vec![1],
        data_type: 7,
        signed: vec![number],
        ..Default::default()
    };
    source.graph.as_mut().unwrap().initializers = vec![number("zero", 0), number("one", 1)];
    let lowered = whole(&source).unwrap();
    assert!(lowered.notices[0].message.contains("different ranks"));
    assert_eq!(
        run(&lowered, Tensor::vector(vec![4.0_f32])),
        Some(vec![4.0])
    );
    assert_eq!(run(&lowered, Tensor::vector(vec![4.0_f32, 5.0])), None);
}

#[test]
fn properties_become_metadata() {
    let mut source = model(vec![value("x", &["2"])], vec![node("Relu", &["x"], "y")]);
    source.metadata = vec![
        property("names", "{0: 'cat'}"),
        property("TFLITE_METADATA", "text"),
    ];
    let metadata = whole(&source).unwrap().metadata;
    assert_eq!(
        (&*metadata[0].0, &*metadata[0].1),
        ("names", &b"{0: 'cat'}"[..])
    );
    assert_eq!(metadata[1].0, "onnx.TFLITE_METADATA");
}

#[test]
fn a_table_and_its_transpose_are_stored_once() {
    let matrices = |last: f32| {
        let nodes = vec![
            node("Gather", &["table", "x"], "rows"),
            node("MatMul", &["rows", "head"], "y"),
        ];
        let mut source = model(vec![value("x", &[])], nodes);
        let graph = source.graph.as_mut().unwrap();
        graph.inputs[0]
            .ty
            .as_mut()
            .unwrap()
            .tensor
            .as_mut()
            .unwrap()
            .data_type = 6;
        let matrix = |name: &str, dims: [i64; 2], floats| proto::Tensor {
            name: name.into(),
            dims: dims.into(),
            data_type: 1,
            floats,
            ..Default::default()
        };
        let head = (0..64)
            .step_by(2)
            .chain((1..63).step_by(2))
            .map(|x| x as f32)
            .chain([last]);
        graph.initializers = vec![
            matrix("table", [32, 2], (0..64).map(|x| x as f32).collect()),
            matrix("head", [2, 32], head.collect()),
        ];
        let lowered = whole(&source).unwrap();
        assert_eq!(
            run(&lowered, Tensor::scalar(1_i32)).unwrap()[31],
            2.0 * 62.0 + 3.0 * f64::from(last)
        );
        let graph = &lowered.entries[0].graph;
        let operands = graph
            .walk(graph.body())
            .into_iter()
            .flat_map(|node| graph.operands(node));
        let large = operands.filter(|&&value| {
            graph
                .constant(value)
                .is_some_and(|constant| constant.len() == 64)
        });
        rustc_hash::FxHashSet::from_iter(large).len()
    };
    assert_eq!([matrices(63.0), matrices(5.0)], [1, 2]);
}
