//! Single operators, with the examples in TensorFlow's documentation and NumPy's answers.

use litesmith_engine::fold;
use litesmith_ir::ops::*;
use litesmith_ir::{Known, Op, Type};
use litesmith_tensor::{Bool, Complex32, Constant, DType, Element, Tensor, bf16, f16};

fn try_apply(op: impl Into<Op>, operands: &[Tensor]) -> Option<Vec<Tensor>> {
    let op = op.into();
    let describe = |x: &Tensor| (Type::fixed(x.dtype(), x.shape()), Constant::from(x.clone()));
    let described: Vec<_> = operands.iter().map(describe).collect();
    let known = described.iter().map(|(ty, constant)| {
        Some(Known {
            ty,
            constant: Some(constant),
            contents: None,
        })
    });
    let types = op.infer(&known.collect::<Vec<_>>(), &mut 0).ok()??;
    fold(
        &op,
        &operands.iter().cloned().map(Some).collect::<Vec<_>>(),
        &types,
    )
}

#[track_caller]
fn check(op: impl Into<Op>, operands: &[Tensor], expected: Tensor) {
    assert_eq!(try_apply(op, operands), Some(vec![expected]));
}

fn list<T: Element>(values: &[T]) -> Tensor {
    Tensor::vector(values.to_vec())
}

fn array(shape: &[usize], values: &[i32]) -> Tensor {
    Tensor::new(shape, values.to_vec()).unwrap()
}

/// 1, 2, 3 and so on.
fn counting(shape: &[usize]) -> Tensor {
    Tensor::new(
        shape,
        (1..).take(shape.iter().product()).collect::<Vec<i32>>(),
    )
    .unwrap()
}

fn words(words: &[&'static str]) -> Tensor {
    Tensor::from_strings(
        [words.len()],
        words.iter().map(|&word| word.into()).collect(),
    )
    .unwrap()
}

#[test]
fn integers_wrap_and_keep_all_their_bits() {
    check(
        Add::default(),
        &[list(&[127_i8]), list(&[2_i8])],
        list(&[-127_i8]),
    );
    check(
        Div::default(),
        &[list(&[u64::MAX]), list(&[2_u64])],
        list(&[u64::MAX / 2]),
    );
    check(
        Div::default(),
        &[list(&[i32::MIN, -7]), list(&[-1, 2])],
        list(&[i32::MIN, -3]),
    );
    check(
        Pow,
        &[list(&[3_i64]), list(&[39_i64])],
        list(&[4_052_555_153_018_976_267_i64]),
    );
    check(
        RightShift,
        &[list(&[-128_i8, 64]), list(&[100_i8, -1])],
        list(&[-1_i8, 64]),
    );
    check(
        Less,
        &[list(&[1, u64::MAX]), list(&[2_u64])],
        list(&[true, false].map(Bool::from)),
    );
}

#[test]
fn narrow_floats_and_complex_numbers_compute() {
    let halves = |values: [f32; 1]| list(&values.map(f16::from_f32));
    check(
        Add::default(),
        &[halves([2048.0]), halves([1.0])],
        halves([2048.0]),
    );
    let z = list(&[Complex32::new(3.0, 4.0)]);
    check(
        Mul::default(),
        &[z.clone(), z.clone()],
        list(&[Complex32::new(-7.0, 24.0)]),
    );
    check(ComplexAbs, &[z], list(&[5_f32]));
}

#[test]
fn casts_truncate_and_ties_round_to_even() {
    check(
        Cast { to: DType::I32 },
        &[list(&[-1.9_f32, 1e20])],
        list(&[-1, i32::MAX]),
    );
    check(
        Cast { to: DType::Bool },
        &[list(&[0, 256])],
        list(&[false, true].map(Bool::from)),
    );
    check(
        Round,
        &[list(&[0.5_f32, 1.5, -2.5])],
        list(&[0_f32, 2.0, -2.0]),
    );
    let nibbles = Tensor::from_storage(DType::I4, [3], vec![0xf7, 0x08].into()).unwrap();
    check(Cast { to: DType::I32 }, &[nibbles], list(&[7, -1, -8]));
}

#[test]
fn strings_are_moved_and_compared() {
    check(
        Gather::default(),
        &[words(&["a", "", "bc"]), list(&[2, 0])],
        words(&["bc", "a"]),
    );
    check(
        Pad,
        &[words(&["a"]), array(&[1, 2], &[1, 0])],
        words(&["", "a"]),
    );
    check(
        Equal,
        &[words(&["a", "b"]), words(&["b"])],
        list(&[false, true].map(Bool::from)),
    );
    assert_eq!(
        try_apply(Add::default(), &[words(&["a"]), words(&["b"])]),
        None
    );
}

#[test]
fn borders_mirror() {
    let operands = [counting(&[3]), array(&[1, 2], &[2, 1])];
    check(
        MirrorPad {
            mode: Mirror::Reflect,
        },
        &operands,
        list(&[3, 2, 1, 2, 3, 2]),
    );
    check(
        MirrorPad {
            mode: Mirror::Symmetric,
        },
        &operands,
        list(&[2, 1, 1, 2, 3, 3]),
    );
}

#[test]
fn slices_run_backwards_and_drop_axes() {
    let op = StridedSlice {
        end_mask: 2,
        shrink_axis_mask: 1,
        ..StridedSlice::default()
    };
    check(
        op,
        &[
            counting(&[2, 5]),
            list(&[-1, -1]),
            list(&[0, 0]),
            list(&[1, -2]),
        ],
        list(&[10, 8, 6]),
    );
    let op = ReverseSequence {
        sequence_axis: 1,
        batch_axis: 0,
    };
    check(
        op,
        &[counting(&[2, 3]), list(&[2, 0])],
        array(&[2, 3], &[2, 1, 3, 4, 5, 6]),
    );
    check(
        DynamicUpdateSlice,
        &[counting(&[4]), list(&[8, 9]), list(&[7])],
        list(&[1, 2, 8, 9]),
    );
}

#[test]
fn blocks_move_between_space_and_batch_or_depth() {
    let (space, margins) = (counting(&[1, 2, 4, 1]), array(&[2, 2], &[0, 0, 2, 0]));
    let batched = array(&[4, 1, 3, 1], &[0, 1, 3, 0, 2, 4, 0, 5, 7, 0, 6, 8]);
    check(
        SpaceToBatchNd,
        &[space.clone(), list(&[2, 2]), margins.clone()],
        batched.clone(),
    );
    check(
        BatchToSpaceNd,
        &[batched, list(&[2, 2]), margins],
        space.clone(),
    );
    check(
        SpaceToDepth { block_size: 2 },
        &[space],
        array(&[1, 1, 2, 4], &[1, 2, 5, 6, 3, 4, 7, 8]),
    );
}

#[test]
fn indices_pick_and_place() {
    let op = Gather {
        axis: 1,
        batch_dims: 1,
    };
    check(
        op,
        &[counting(&[2, 3]), array(&[2, 2], &[2, 0, 1, 1])],
        array(&[2, 2], &[3, 1, 5, 5]),
    );
    check(
        GatherNd,
        &[counting(&[2, 2]), array(&[2, 2], &[1, 0, 0, 1])],
        list(&[3, 2]),
    );
    check(
        ScatterNd,
        &[array(&[3, 1], &[2, 0, 2]), list(&[9, 10, 11]), list(&[4])],
        list(&[10, 0, 20, 0]),
    );
    let [depth, on, off] = [2, 5, 0].map(Tensor::scalar);
    check(
        OneHot { axis: 0 },
        &[list(&[1, -1, 0]), depth, on, off],
        array(&[2, 3], &[0, 0, 5, 5, 0, 0]),
    );
    check(
        Where,
        &[array(&[2, 2], &[0, 3, 4, 0])],
        Tensor::new([2, 2], vec![0_i64, 1, 1, 0]).unwrap(),
    );
}

#[test]
fn ranks_keep_the_first_of_equals() {
    let values = list(&[1, 7, 4, 7, 1]);
    check(
        ArgMax {
            output_type: DType::I32,
        },
        &[values.clone(), Tensor::scalar(0)],
        Tensor::scalar(1),
    );
    assert_eq!(
        try_apply(TopK, &[values.clone(), Tensor::scalar(3)]).unwrap(),
        [list(&[7, 7, 4]), list(&[1, 3, 2])]
    );
    assert_eq!(
        try_apply(Unique::default(), &[values]).unwrap(),
        [list(&[1, 7, 4]), list(&[0, 1, 2, 1, 0])]
    );
}

#[test]
fn sums_run_and_fall_into_segments() {
    check(
        Cumsum {
            exclusive: true,
            reverse: true,
        },
        &[counting(&[3]), Tensor::scalar(0)],
        list(&[5, 3, 0]),
    );
    check(
        SegmentSum,
        &[counting(&[3]), list(&[0, 0, 2])],
        list(&[3, 0, 3]),
    );
    let operands = [
        list(&[1_f32, 5.0, 2.0]),
        list(&[0, -1, 0]),
        Tensor::scalar(2),
    ];
    check(UnsortedSegmentMax, &operands, list(&[2.0, f32::MIN]));
}

#[test]
fn empty_tensors_give_identities_or_nothing() {
    let empty = counting(&[2, 0]);
    check(
        ReduceProd::default(),
        &[empty.clone(), list(&[1])],
        list(&[1, 1]),
    );
    check(
        BatchMatMul::default(),
        &[empty.clone(), counting(&[0, 1])],
        array(&[2, 1], &[0, 0]),
    );
    check(Tile, &[empty.clone(), list(&[2, 3])], counting(&[4, 0]));
    check(Reverse, &[empty.clone(), list(&[1])], empty);
}

#[test]
fn bad_data_is_declined() {
    assert_eq!(try_apply(FloorMod, &[list(&[1]), list(&[0])]), None);
    assert_eq!(
        try_apply(GatherNd, &[counting(&[2]), array(&[1, 1], &[-1])]),
        None
    );
    assert_eq!(
        try_apply(
            MirrorPad::default(),
            &[counting(&[2]), array(&[1, 2], &[2, 0])]
        ),
        None
    );
    assert_eq!(
        try_apply(Fill, &[list(&[1 << 18, 1 << 17]), Tensor::scalar(0_f32)]),
        None
    );
}

#[test]
fn levels_that_descend_are_refused() {
    let snapped = |step: f32, lowest: i32| {
        let levels = Levels {
            step,
            density: step.recip(),
            lowest,
            highest: 4,
        };
        try_apply(
            Snap::new(0, &[levels], Snapping::HalfEven),
            &[list(&[0.7_f32, 9.0])],
        )
    };
    assert_eq!(snapped(0.5, -4), Some(vec![list(&[0.5_f32, 2.0])]));
    assert_eq!([snapped(0.5, 5), snapped(-0.5, -4)], [None, None]);
}

/// The bits are those that NumPy and `ml_dtypes` give.
#[test]
fn a_float_just_past_a_tie_is_rounded_away_from_it() {
    let floats = |bits: [u32; 2]| [list(&bits.map(f32::from_bits))];
    check(
        Cast { to: DType::BF16 },
        &floats([0x3f80_8000, 0x3f80_8001]),
        list(&[0x3f80, 0x3f81].map(bf16::from_bits)),
    );
    check(
        Cast { to: DType::F16 },
        &floats([0x3f80_1000, 0x3f80_1001]),
        list(&[0x3c00, 0x3c01].map(f16::from_bits)),
    );
}
