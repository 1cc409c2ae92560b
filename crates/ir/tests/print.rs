//! Graphs print as MLIR. A changed snapshot must still parse, with unregistered dialects allowed.

use std::sync::Arc;

use insta::assert_snapshot;
use litesmith_ir::ops::{Activation, Conv2d, Erf, If, Padding, Unpack};
use litesmith_ir::{
    Builder, Dim, Entry, Graph, Location, Model, Quantization, Result, Type, Value,
};
use litesmith_tensor::{Bool, Complex32, DType, Tensor};

fn graph(build: impl FnOnce(&Builder) -> Result<Vec<Value>>) -> Graph {
    let mut graph = Graph::default();
    let b = Builder::new(&mut graph, |_, _, _| None);
    let outputs = build(&b).unwrap();
    b.finish(&outputs);
    graph
}

fn convolution(b: &Builder) -> Result<Vec<Value>> {
    let shape = [b.fresh_dim(), b.fresh_dim(), Dim::new(4), Dim::new(1)];
    let image = b.input(Type::new(DType::F32, shape));
    let filter = Tensor::new([2, 3, 3, 1], (0..18).map(|i| i as f32).collect())?;
    let op = Conv2d {
        padding: Padding::Valid,
        stride_h: 2,
        activation: Activation::Relu6,
        ..Conv2d::default()
    };
    b.locate(Location::new("stem/conv", Some("serve".into())));
    let features = b.op(op, [image, b.constant(filter)])?;
    b.locate(Location::new("\"odd\"\n\u{1b}name", None));
    b.multi(Unpack { count: 2, axis: 3 }, [b.op(Erf, [features])?])
}

#[test]
fn a_model_has_its_names_places_and_sizes() {
    let model = Model {
        entries: vec![Entry {
            aliases: Vec::new(),
            name: "classify".into(),
            inputs: vec!["image".into()],
            outputs: vec!["left".into(), "right".into()],
            graph: graph(convolution),
        }],
        initializer: Some(Graph::default()),
        metadata: vec![("note".into(), b"1.5\0".to_vec().into())],
        ..Model::default()
    };
    assert_snapshot!(model);
}

#[test]
fn the_alternate_form_elides_nothing() {
    let text = format!("{:#}", graph(convolution));
    assert!(
        text.contains("dense<\"0x000000000000803F00000040"),
        "{text}"
    );
    assert!(!text.contains("elided"));
}

#[test]
fn numbering_does_not_depend_on_handles() {
    let padded = graph(|b| {
        b.fresh_dim();
        b.constant(Tensor::scalar(7_i32));
        convolution(b)
    });
    assert_eq!(padded.to_string(), graph(convolution).to_string());
}

#[test]
fn regions_see_the_constants_that_they_share() {
    let graph = graph(|b| {
        let ty = Type::fixed(DType::F32, &[3]);
        let (condition, x) = (b.input(Type::fixed(DType::Bool, &[])), b.input(ty.clone()));
        let types = [ty];
        let then = b.region(&types, |p| b.add(p[0], 2.0).map(|y| vec![y]))?;
        let otherwise = b.region(&types, |_| b.mul(x, 2.0).map(|y| vec![y]))?;
        b.declare(If, &[condition, x], &[then, otherwise], types.to_vec())
    });
    assert_snapshot!(graph);
}

#[test]
fn constants_of_every_kind_are_exact() {
    let graph = graph(|b| {
        let tensors = [
            Tensor::vector(vec![0.1_f32, -0.0, 1e-30, 3e38, f32::NEG_INFINITY]),
            Tensor::from_f64s(DType::F16, [2], &[0.5, f64::INFINITY])?,
            Tensor::new([2, 2], vec![i64::MIN, -1, 0, 1])?,
            Tensor::scalar(u64::MAX),
            Tensor::vector(vec![Bool::from(true), Bool::from(false)]),
            Tensor::scalar(Complex32::new(1.0, -2.0)),
            Tensor::from_storage(DType::I4, [3], vec![0x7F, 0x08].into())?,
            Tensor::from_strings([2], vec!["a".into(), "é".into()])?,
            Tensor::zeros(DType::F32, [100, 100])?,
            Tensor::zeros(DType::I32, [2, 0])?,
        ];
        Ok(tensors.map(|tensor| b.constant(tensor)).to_vec())
    });
    assert_snapshot!(graph);
}

#[test]
fn quantization_is_part_of_the_type() {
    let graph = graph(|b| {
        let kinds = [
            Quantization::PerTensor {
                scale: 0.5,
                zero_point: -3,
            },
            Quantization::PerAxis {
                axis: 0,
                scales: vec![0.25, 2.0],
                zero_points: vec![0, 1],
            },
            Quantization::PerBlock {
                size: 2,
                scales: Tensor::vector(vec![1.0_f32, 2.0, 3.0, 4.0]).into(),
                zero_points: None,
            },
        ];
        let weights = Tensor::new([2, 4], (0..8_i8).collect())?;
        let add = |how| {
            b.graph_mut()
                .add_quantized(weights.clone().into(), Some(Arc::new(how)))
        };
        Ok(kinds.map(add).to_vec())
    });
    assert_snapshot!(graph);
}
