//! Whole models: inputs, control flow, state, and plans.

mod allocation;
mod building;
mod plans;

use litesmith_engine::{Cause, Engine, Error, Kernels, Options, fold};
use litesmith_ir::ops::*;
use litesmith_ir::{
    Builder, Dim, Entry, Graph, Location, Model, Quantization, Result, Type, Value,
};
use litesmith_kernels::KernelError;
use litesmith_tensor::{DType, Tensor};

fn graph(body: impl FnOnce(&Builder) -> Result<Vec<Value>>) -> Graph {
    let mut graph = Graph::default();
    let builder = Builder::new(&mut graph, fold);
    let outputs = body(&builder).unwrap();
    builder.finish(&outputs);
    graph
}

fn model(body: impl FnOnce(&Builder) -> Result<Vec<Value>>) -> Model {
    let graph = graph(body);
    let names = |count: usize| (0..count).map(|at| format!("x{at}")).collect();
    let entry = Entry {
        name: Entry::DEFAULT_NAME.into(),
        inputs: names(graph.inputs().len()),
        outputs: names(graph.outputs().len()),
        aliases: Default::default(),
        graph,
    };
    Model {
        entries: vec![entry],
        ..Model::default()
    }
}

fn ramp(shape: &[usize]) -> Tensor {
    let values = (0..shape.iter().product()).map(|at: usize| (at * 7 % 13) as f32 - 6.0);
    Tensor::new(shape, values.collect()).unwrap()
}

fn ints(b: &Builder, values: &[i32]) -> Value {
    b.constant(Tensor::vector(values.to_vec()))
}

#[test]
fn inputs_that_share_a_dimension_must_agree_on_it() {
    let model = model(|b| {
        let ty = Type::new(DType::F32, [b.fresh_dim(), Dim::new(2)]);
        Ok(vec![
            b.op(Add::default(), [b.input(ty.clone()), b.input(ty)])?,
        ])
    });
    let mut engine = Engine::new(&model).unwrap();
    let error = engine.run(0, &[ramp(&[3, 2]), ramp(&[1, 2])]).unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"input "x1" must be float32[3, 2], but is float32[1, 2]"#
    );
    assert!(matches!(engine.run(0, &[]), Err(Error::InputCount { .. })));
}

#[test]
fn a_failure_names_its_place() {
    let model = model(|b| {
        b.locate(Location::new("embedding", None));
        let index = b.input(Type::fixed(DType::I32, &[]));
        Ok(vec![
            b.op(Gather::default(), [b.constant(ramp(&[4])), index])?,
        ])
    });
    let error = Engine::new(&model).unwrap().run(0, &[Tensor::scalar(4)]);
    assert_eq!(
        error.unwrap_err().to_string(),
        r#"cannot run GATHER in "embedding": index 4 is outside an axis of size 4"#
    );
}

#[test]
fn a_loop_sees_the_values_around_it() {
    let model = model(|b| {
        let ty = Type::fixed(DType::F32, &[]);
        let (limit, factor) = (b.input(ty.clone()), b.op(Neg, [b.input(ty.clone())])?);
        let types = vec![ty];
        let condition = b.region(&types, |x| b.multi(Less, [x[0], limit]))?;
        let body = b.region(&types, |x| b.multi(Mul::default(), [x[0], factor]))?;
        b.declare(
            While,
            &[b.constant(Tensor::scalar(1_f32))],
            &[condition, body],
            types,
        )
    });
    let mut engine = Engine::new(&model).unwrap();
    for (limit, power) in [(100_f32, 243_f32), (0.0, 1.0), (5.0, 9.0)] {
        let results = engine.run(0, &[Tensor::scalar(limit), Tensor::scalar(-3_f32)]);
        assert_eq!(results.unwrap(), [Tensor::scalar(power)]);
    }
}

#[test]
fn only_the_branch_that_is_taken_runs() {
    let model = model(|b| {
        let ty = Type::fixed(DType::I32, &[]);
        let (x, guard) = (b.input(ty.clone()), b.input(ty.clone()));
        let positive = b.op(Greater, [guard, b.constant(Tensor::scalar(0))])?;
        let then = b.region(&[], |_| {
            b.multi(FloorDiv, [b.constant(Tensor::scalar(-7)), x])
        })?;
        let otherwise = b.region(&[], |_| Result::<_>::Ok(vec![x]))?;
        b.declare(If, &[positive], &[then, otherwise], vec![ty])
    });
    let mut engine = Engine::new(&model).unwrap();
    let mut run = |x: i32, guard: i32| engine.run(0, &[x, guard].map(Tensor::scalar));
    assert_eq!(run(0, 0).unwrap(), [Tensor::scalar(0)]);
    let Err(Error::Operator { cause, .. }) = run(0, 1) else {
        panic!("a division by zero went unnoticed");
    };
    assert_eq!(cause, Cause::Kernel(KernelError::DivisionByZero));
    assert_eq!(run(2, 1).unwrap(), [Tensor::scalar(-4)]);
}

#[test]
fn a_variable_is_initialized_once_and_lasts_between_calls() {
    let ty = Type::fixed(DType::I32, &[]);
    let mut model = model(|b| {
        let handle = b.op(VarHandle::default(), [])?;
        let old = b.declare(ReadVariable, &[handle], &[], vec![ty.clone()])?[0];
        b.multi(
            AssignVariable,
            [handle, b.op(Add::default(), [old, b.input(ty)])?],
        )?;
        Ok(vec![old])
    });
    let error = Engine::new(&model).unwrap().run(0, &[Tensor::scalar(1)]);
    assert!(matches!(
        error,
        Err(Error::Operator {
            cause: Cause::Uninitialized,
            ..
        })
    ));
    model.initializer = Some(graph(|b| {
        b.multi(
            AssignVariable,
            [
                b.op(VarHandle::default(), [])?,
                b.constant(Tensor::scalar(10)),
            ],
        )
    }));
    let mut engine = Engine::new(&model).unwrap();
    let totals = [1, 2, 3].map(|x| engine.run(0, &[Tensor::scalar(x)]).unwrap());
    assert_eq!(totals, [10, 11, 13].map(|total| [Tensor::scalar(total)]));
}

#[test]
fn a_table_gives_its_default_for_an_unknown_key() {
    let words = |words: &[&'static str]| {
        Tensor::from_strings(
            [words.len()],
            words.iter().map(|&word| word.into()).collect(),
        )
        .unwrap()
    };
    let model = model(|b| {
        let table = b.op(Hashtable::default(), [])?;
        let (keys, values) = (
            b.constant(words(&["a", "bc"])),
            b.constant(Tensor::vector(vec![5_i64, 7])),
        );
        b.multi(HashtableImport, [table, keys, values])?;
        let keys = b.input(Type::fixed(DType::String, &[3]));
        b.multi(
            HashtableFind,
            [table, keys, b.constant(Tensor::scalar(-1_i64))],
        )
    });
    let found = Engine::new(&model)
        .unwrap()
        .run(0, &[words(&["bc", "b", "a"])]);
    assert_eq!(found.unwrap(), [Tensor::vector(vec![7_i64, -1, 5])]);
}

#[test]
fn any_row_of_a_quantized_table_without_columns_is_empty() {
    let model = model(|b| {
        let scales = Quantization::PerAxis {
            axis: 0,
            scales: vec![1.0; 3],
            zero_points: vec![0; 3],
        };
        let table = Tensor::zeros(DType::I8, [3, 0])?.into();
        let table = b.graph_mut().add_quantized(table, Some(scales.into()));
        let operands = [b.input(Type::fixed(DType::I32, &[1])), table];
        let rows = Type::fixed(DType::F32, &[1, 0]);
        b.declare(EmbeddingLookup, &operands, &[], vec![rows])
    });
    let found = Engine::new(&model)
        .unwrap()
        .run(0, &[Tensor::vector(vec![99])]);
    assert_eq!(found.unwrap(), [Tensor::zeros(DType::F32, [1, 0]).unwrap()]);
}
