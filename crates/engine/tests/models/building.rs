//! What the builder makes of slices and of constants.

use litesmith_engine::Engine;
use litesmith_ir::ops::{Steps, Where};
use litesmith_ir::{Dim, Type};
use litesmith_tensor::{Bool, Constant, DType, Tensor};

use crate::{graph, model};

/// What the steps take of 0, 1, 2 and so on, at a length that is unknown while they are built.
fn sliced(length: i32, steps: impl Fn(&Dim) -> Steps) -> Vec<i64> {
    let model = model(|b| {
        let size = b.fresh_dim();
        let input = b.input(Type::new(DType::I32, [size.clone()]));
        Ok(vec![b.strided_slice(input, &[steps(&size)])?])
    });
    let input = Tensor::vector((0..length).collect());
    let results = Engine::new(&model).unwrap().run(0, &[input]).unwrap();
    results[0].to_i64s().unwrap()
}

#[test]
fn a_slice_may_turn_out_empty() {
    // Python's `x[0 : len(x) - 2 : 2]`.
    let steps = |size: &Dim| Steps {
        start: Dim::new(0),
        stride: 2,
        count: (size - 2).ceil_div(2),
    };
    assert_eq!(sliced(7, steps), [0, 2, 4]);
    assert_eq!(sliced(2, steps), [0; 0]);
}

#[test]
fn a_backward_slice_may_turn_out_to_reach_the_front() {
    // Python's `x[-1:-5:-1]`.
    let steps = |size: &Dim| Steps {
        start: size - 1,
        stride: -1,
        count: size.minimum(&Dim::new(4)),
    };
    assert_eq!(sliced(6, steps), [5, 4, 3, 2]);
    assert_eq!(sliced(3, steps), [2, 1, 0]);
}

#[test]
fn a_result_whose_size_data_decides_is_folded_only_if_it_is_small() {
    let is_folded = |side: usize| {
        let truths = Constant::splat(&Tensor::scalar(Bool::from(true)), [side, side]).unwrap();
        let graph = graph(|b| b.multi(Where, [b.constant(truths)]));
        graph.constant(graph.outputs()[0]).is_some()
    };
    assert_eq!([100, 300, 2000].map(is_folded), [true, false, false]);
}
