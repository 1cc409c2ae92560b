//! Each rule agrees with a difference of two forward calls.

use litesmith_engine::{Engine, fold};
use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Graph, Type, Value};
use litesmith_tensor::{DType, Tensor};

use super::{Backward, Tape};
use crate::tuning::matrix::model_of;
use crate::tuning::noise::Noise;

type Build = fn(&Builder, Value) -> litesmith_ir::Result<Value>;

const SHAPE: [usize; 4] = [2, 5, 4, 4];

/// Distinct numbers from -2 to 2, none near 0 or near another.
fn numbers(shape: &[usize]) -> Tensor {
    let count: usize = shape.iter().product();
    let number = |at: usize| ((at * 61 % 163) as f32 - 81.5) / 41.0;
    Tensor::new(shape, (0..count).map(number).collect()).unwrap()
}

fn check(build: Build) {
    let mut graph = Graph::default();
    let b = Builder::new(&mut graph, fold);
    let input = b.input(Type::fixed(DType::F32, &SHAPE));
    let output = build(&b, input).unwrap();
    b.finish(&[output]);
    let mut engine = Engine::new(&model_of([graph.clone()])).unwrap();
    let operands = graph
        .nodes(graph.body())
        .flat_map(|node| graph.operands(node));
    let mut tape: Tape = operands
        .filter_map(|&value| Some((value, graph.constant(value)?.tensor())))
        .collect();
    engine
        .observe(0, &[numbers(&SHAPE)], &mut |value, tensor| {
            drop(tape.insert(value, tensor.clone()))
        })
        .unwrap();

    let (mut noise, mut gradient) = (Noise::new(0), Vec::new());
    let signs = noise.signs(tape[&output].len(), 1.0);
    let keep =
        |value, _: &[f32], found: &[f32]| gradient.extend(found.iter().filter(|_| value == input));
    Backward::new(&graph)
        .unwrap()
        .run(&tape, vec![(output, signs.clone())], &mut noise, keep)
        .unwrap();

    let mut sum_at = |position: usize, change: f32| -> f64 {
        let mut values = numbers(&SHAPE).values::<f32>().unwrap().into_owned();
        values[position] += change;
        let results = engine
            .run(0, &[Tensor::new(SHAPE, values).unwrap()])
            .unwrap()[0]
            .to_f64s()
            .unwrap();
        results
            .iter()
            .zip(&signs)
            .map(|(result, &sign)| result * f64::from(sign))
            .sum()
    };
    let gradient: Vec<f32> = gradient;
    let (mut error, mut size) = (0.0, 0.0);
    for (position, &found) in gradient.iter().enumerate() {
        let expected = (sum_at(position, 1e-3) - sum_at(position, -1e-3)) / 2e-3;
        error += (f64::from(found) - expected).powi(2);
        size += expected * expected;
    }
    assert!(
        error < 2e-3 * size,
        "{error} of {size} in {}",
        graph.op(graph.producer(output).unwrap())
    );
}

#[test]
fn layers_and_pools() {
    let cases: [Build; 8] = [
        |b, x| {
            b.op(
                Conv2d {
                    stride_h: 2,
                    activation: Activation::Relu,
                    ..Default::default()
                },
                [x, b.constant(numbers(&[3, 3, 2, 4]))],
            )
        },
        |b, x| {
            b.op(
                Conv2d {
                    dilation_h: 2,
                    ..Default::default()
                },
                [x, b.constant(numbers(&[6, 2, 2, 2]))],
            )
        },
        |b, x| {
            b.op(
                DepthwiseConv2d::default(),
                [x, b.constant(numbers(&[1, 3, 3, 4]))],
            )
        },
        |b, x| {
            b.op(
                DepthwiseConv2d {
                    depth_multiplier: 2,
                    ..Default::default()
                },
                [x, b.constant(numbers(&[1, 2, 3, 8]))],
            )
        },
        |b, x| {
            b.op(
                TransposeConv {
                    stride_h: 2,
                    stride_w: 2,
                    ..Default::default()
                },
                [
                    b.ints(&[2, 10, 8, 3]),
                    b.constant(numbers(&[3, 3, 4, 4])),
                    x,
                ],
            )
        },
        |b, x| b.op(FullyConnected::default(), [x, b.constant(numbers(&[3, 8]))]),
        |b, x| {
            b.op(
                AveragePool2d {
                    filter_h: 3,
                    filter_w: 2,
                    ..Default::default()
                },
                [x],
            )
        },
        |b, x| {
            b.op(
                MaxPool2d {
                    filter_h: 3,
                    stride_h: 2,
                    ..Default::default()
                },
                [x],
            )
        },
    ];
    cases.into_iter().for_each(check);
}

#[test]
fn matrix_products() {
    let cases: [Build; 3] = [
        |b, x| b.matmul(x, b.tanh(x)?),
        |b, x| {
            b.op(
                BatchMatMul {
                    adj_y: true,
                    ..Default::default()
                },
                [x, b.mean(x, &[1], true)?],
            )
        },
        |b, x| {
            b.op(
                BatchMatMul {
                    adj_x: true,
                    ..Default::default()
                },
                [x, b.logistic(x)?],
            )
        },
    ];
    cases.into_iter().for_each(check);
}

#[test]
fn arithmetic_and_moves() {
    let cases: [Build; 6] = [
        |b, x| {
            b.mul(
                b.sub(x, b.mean(x, &[3], true)?)?,
                b.rsqrt(b.sum(b.square(x)?, &[1, 2], true)?)?,
            )
        },
        |b, x| b.div(b.op(HardSwish, [x])?, b.exp(x)?),
        |b, x| b.op(Gelu::default(), [x]),
        |b, x| b.op(Softmax { beta: 2.0 }, [x]),
        |b, x| {
            b.concatenate(
                &[b.transpose(x, &[0, 1, 3, 2])?, b.slice(b.abs(x)?, 3, 1, 2)?],
                3,
            )
        },
        |b, x| {
            b.gather(
                b.pad_axis(x, 1, (1.into(), 2.into()), 0.0)?,
                b.ints(&[3, 0, 3]),
                1,
            )
        },
    ];
    cases.into_iter().for_each(check);
}
