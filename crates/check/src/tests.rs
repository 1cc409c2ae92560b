//! Pairs of small models that must pass, and pairs that must not.

use litesmith_engine::{Options, fold};
use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Dim, Entry, Graph, Location, Model, Result, Type, Value};
use litesmith_tensor::{DType, Tensor};

use crate::{Coverage, Fault, Gap, Layers, Trial, check};

/// A model with one input, in whose shape -1 is dynamic.
pub(crate) fn model(
    dtype: DType,
    sizes: &[i64],
    body: impl Fn(&Builder, Value) -> Result<Value>,
) -> Model {
    let mut graph = Graph::default();
    let mut dim = |&size: &i64| {
        if size < 0 {
            graph.fresh_dim()
        } else {
            size.into()
        }
    };
    let dims: Vec<Dim> = sizes.iter().map(&mut dim).collect();
    let builder = Builder::new(&mut graph, fold);
    let input = builder.input(Type::new(dtype, dims));
    let output = body(&builder, input).unwrap();
    builder.finish(&[output]);
    let entry = Entry {
        name: Entry::DEFAULT_NAME.into(),
        aliases: Vec::new(),
        inputs: vec!["x".into()],
        outputs: vec!["y".into()],
        graph,
    };
    Model {
        entries: vec![entry],
        ..Model::default()
    }
}

fn floats(sizes: &[i64], body: impl Fn(&Builder, Value) -> Result<Value>) -> Model {
    model(DType::F32, sizes, body)
}

fn number(b: &Builder, value: f32) -> Value {
    b.constant(Tensor::scalar(value))
}

#[track_caller]
fn passes(reference: &Model, candidate: &Model) -> Coverage {
    check(reference, candidate, 1).unwrap_or_else(|found| panic!("{:?}", found.fault))
}

#[track_caller]
fn fails(reference: &Model, candidate: &Model) -> Fault {
    check(reference, candidate, 1).unwrap_err().fault
}

#[test]
fn a_tenth_of_a_percent_is_caught() {
    let scaled = |factor| floats(&[-1, 8], move |b, x| b.mul(x, number(b, factor)));
    assert_eq!(passes(&scaled(3.0), &scaled(3.000_001)).gaps, []);
    assert!(matches!(
        fails(&scaled(3.0), &scaled(3.003)),
        Fault::Differs(0, _)
    ));
}

#[test]
fn a_fault_that_needs_a_second_size_is_caught() {
    let mean = |axes: &'static [i64]| {
        let op = Mean { keep_dims: true };
        floats(&[-1, 8], move |b, x| {
            b.sub(x, b.op(op.clone(), [x, b.ints(axes)])?)
        })
    };
    fails(&mean(&[1]), &mean(&[0, 1]));
}

#[test]
fn a_size_that_must_be_the_sum_of_two_others_is_found() {
    let decoder = floats(&[1, -1, -1, -1], |b, x| {
        let [cache, new, mask] = [[2, 3], [1, 3], [1, 2]].map(|others| b.sum(x, &others, false));
        b.mul(b.concatenate(&[cache?, new?], 1)?, mask?)
    });
    assert_eq!(passes(&decoder, &decoder).gaps, []);
}

#[test]
fn a_clamp_that_usual_inputs_never_reach_is_caught() {
    let open = floats(&[64], |b, x| b.op(Relu, [x]));
    fails(&floats(&[64], |b, x| b.op(Relu6, [x])), &open);
}

#[test]
fn small_values_do_not_hide_beside_large_ones() {
    let head = |gain: f32| {
        floats(&[1, 80], move |b, x| {
            let factors = (0..80).map(|at| if at < 4 { 640.0 } else { gain });
            b.mul(
                b.op(Logistic, [x])?,
                b.constant(Tensor::vector(factors.collect())),
            )
        })
    };
    fails(&head(1.0), &head(1.01));
}

#[test]
fn rounding_at_a_threshold_passes_and_a_moved_threshold_does_not() {
    let floored = |first: f32, second: f32| {
        floats(&[200_000], move |b, x| {
            b.op(
                Floor,
                [b.mul(b.mul(x, number(b, first))?, number(b, second))?],
            )
        })
    };
    let (apart, joined) = (floored(0.3, 700.0), floored(1.0, 210.0));
    let (trial, _) = Trial::generate(&apart, &joined, Options::default());
    let mut answers = trial.calls.iter().zip(trial.replay(&joined));
    assert!(answers.any(|(call, answer)| call.outputs != answer.unwrap()));
    assert_eq!(passes(&apart, &joined).gaps, []);
    fails(&apart, &floored(1.0, 210.5));
}

#[test]
fn a_tie_that_rounding_decides_passes() {
    let winner = |first: f32, second: f32| {
        floats(&[500, 1], move |b, x| {
            let twin = b.mul(b.mul(x, number(b, first))?, number(b, second))?;
            let both = b.concatenate(&[b.mul(x, number(b, 2.1))?, twin], 1)?;
            b.op(
                ArgMax {
                    output_type: DType::I32,
                },
                [both, b.int(1)],
            )
        })
    };
    passes(&winner(0.3, 7.0), &winner(0.7, 3.0));
}

#[test]
fn indices_stay_in_range_and_reach_the_whole_table() {
    let lookup = |last: f32| {
        model(DType::I32, &[-1, 400], move |b, ids| {
            let table = (0..50).map(|row| if row == 49 { last } else { row as f32 });
            let flat = b.reshape(ids, &[b.shape(ids).count()])?;
            b.gather(b.constant(Tensor::vector(table.collect())), flat, 0)
        })
    };
    assert_eq!(passes(&lookup(49.0), &lookup(49.0)).gaps, []);
    fails(&lookup(49.0), &lookup(0.0));
}

#[test]
fn inputs_are_found_inside_a_functions_domain() {
    let logarithm = |gain| floats(&[32], move |b, x| b.mul(b.op(Log, [x])?, number(b, gain)));
    let right = logarithm(2.0);
    let (trial, gaps) = Trial::generate(&right, &right, Options::default());
    let mut values = trial.calls.iter().flat_map(|call| &call.outputs[0].values);
    assert!(gaps.is_empty() && values.all(|value| value.is_finite()));
    fails(&right, &logarithm(2.1));
}

#[test]
fn sizes_are_found_that_a_reshape_takes() {
    let patches = floats(&[1, -1], |b, x| b.op(Reshape, [x, b.ints(&[-1, 16])]));
    let (trial, gaps) = Trial::generate(&patches, &patches, Options::default());
    let lengths = Vec::from_iter(trial.calls.iter().map(|call| call.inputs[0].len()));
    assert_eq!((&lengths[..2], &gaps[..]), (&[16, 32][..], &[][..]));
}

#[test]
fn an_output_that_never_moves_is_reported() {
    let dead = floats(&[4], |b, x| b.op(Relu, [b.sub(x, number(b, 1e6))?]));
    assert_eq!(passes(&dead, &dead).gaps, [Gap::Unmoved("y".into())]);
}

#[test]
fn a_model_past_the_limits_is_left_unchecked() {
    let huge = floats(&[1 << 15, 1 << 15], |b, x| b.op(Relu, [x]));
    let coverage = passes(&huge, &huge);
    assert_eq!((coverage.calls, coverage.gaps), (0, vec![Gap::TooLarge]));

    let small = floats(&[1000], |b, x| b.op(Relu, [x]));
    let options = Options {
        budget: Some(20_000),
        ..Options::default()
    };
    let (trial, gaps) = Trial::generate(&small, &small, options);
    assert_eq!((trial.calls.len(), gaps), (1, vec![Gap::Budget]));
}

#[test]
fn a_size_that_data_decides_is_held_to_the_limit_too() {
    let sum = model(DType::I32, &[1], |b, x| {
        let size = b.maximum(x, f64::from(1 << 27))?;
        b.sum(b.op(Fill, [size, number(b, 1.0)])?, &[0], false)
    });
    let coverage = passes(&sum, &sum);
    assert_eq!((coverage.calls, coverage.gaps), (0, vec![Gap::TooLarge]));
}

#[test]
fn the_first_layer_that_diverges_is_found_past_one_that_was_rewritten() {
    let chain = |is_rewritten: bool, shift: f32| {
        floats(&[2000], move |b, x| {
            let named = |name: &str| b.locate(Location::new(name, None));
            named("first");
            let x = match is_rewritten {
                true => b.mul(b.mul(x, number(b, 5.0))?, number(b, 0.4))?,
                false => b.mul(x, number(b, 2.0))?,
            };
            named("second");
            let x = b.op(Tanh, [x])?;
            named("third");
            let x = b.add(x, number(b, shift))?;
            named("fourth");
            b.op(Exp, [x])
        })
    };
    let (reference, wrong) = (chain(false, 0.5), chain(true, 0.6));
    let trial = check(&reference, &wrong, 1).unwrap_err().trial;
    let layers = Layers::beside_reference(&trial, &wrong).unwrap();
    let found = layers.divergence(&trial, 0, 80.0).unwrap();
    let name = |node| layers.graph.location(node).name();
    assert_eq!(
        (name(found.node), found.after.map(name)),
        ("third", Some("second"))
    );
}
