//! Plans of tuned kernels, against the reference kernels.

use std::sync::Arc;

use litesmith_engine::Rounding;
use litesmith_ir::Quantization;
use litesmith_tensor::Storage;

use super::*;

/// Calls the model with each input in turn. Results may differ by `tolerance` times their size.
#[track_caller]
fn agree(model: &Model, inputs: &[Tensor], tolerance: f64) {
    for (rounding, threads) in [(Rounding::LiteRt, 2), (Rounding::Micro, 1)] {
        let [mut tuned, mut plain] = [Kernels::Tuned, Kernels::Reference].map(|kernels| {
            let options = Options {
                kernels,
                threads,
                rounding,
                ..Options::default()
            };
            Engine::with_options(model, &options).unwrap()
        });
        // All results are kept until the end, so that no call may spoil an earlier one's.
        let calls = |engine: &mut Engine| {
            let call = |input| engine.run(0, std::slice::from_ref(input)).unwrap();
            inputs.iter().flat_map(call).collect::<Vec<_>>()
        };
        for (number, (found, expected)) in
            calls(&mut tuned).iter().zip(calls(&mut plain)).enumerate()
        {
            assert_eq!(
                (found.dtype(), found.shape()),
                (expected.dtype(), expected.shape())
            );
            for (found, expected) in found
                .to_f64s()
                .unwrap()
                .iter()
                .zip(expected.to_f64s().unwrap())
            {
                let error = (found - expected).abs();
                assert!(
                    error <= tolerance * (1.0 + expected.abs()),
                    "result {number} has {found} for {expected}"
                );
            }
        }
    }
}

/// Small whole numbers make every sum exact, in any order.
#[test]
fn plans_follow_a_changing_batch_and_agree_with_the_reference_kernels() {
    let model = model(|b| {
        let x = b.input(Type::new(
            DType::F32,
            [b.fresh_dim(), 5.into(), 4.into(), 3.into()],
        ));
        let margins = b.constant(Tensor::new([4, 2], vec![0, 0, 1, 0, 0, 2, 0, 0])?);
        let conv = Conv2d {
            activation: Activation::Relu,
            ..Conv2d::default()
        };
        let y = b.op(
            conv,
            [b.op(Pad, [x, margins])?, b.constant(ramp(&[7, 3, 3, 3]))],
        )?;
        let doubled = b.op(
            DepthwiseConv2d::default(),
            [y, b.constant(ramp(&[1, 2, 2, 14]))],
        )?;
        // Rounding down has no tuned kernel, so one plan ends here and another begins.
        let joined = b.op(
            Concatenation {
                axis: 3,
                ..Concatenation::default()
            },
            [b.op(Floor, [doubled])?, y],
        )?;
        let sizes = b.op(
            ShapeOf {
                output_type: DType::I32,
            },
            [joined],
        )?;
        let batch = b.op(Slice, [sizes, ints(b, &[0]), ints(b, &[1])])?;
        let flat = b.op(
            Reshape,
            [
                joined,
                b.op(Concatenation::default(), [batch, ints(b, &[-1])])?,
            ],
        )?;
        let halves = b.multi(Split { count: 2 }, [ints(b, &[1]), flat])?;
        let small = [halves[0], halves[1]].map(|half| b.op(Relu6, [half]).unwrap());
        let gram = b.op(
            BatchMatMul {
                adj_y: true,
                ..BatchMatMul::default()
            },
            small,
        )?;
        Ok(vec![gram, flat, sizes, y, x])
    });
    agree(
        &model,
        &[2, 2, 1, 0, 9].map(|batch| ramp(&[batch, 5, 4, 3])),
        0.0,
    );
}

#[test]
fn an_elementwise_operator_spoils_no_value_that_is_still_needed() {
    let model = model(|b| {
        let x = b.input(Type::fixed(DType::F32, &[4, 6]));
        let fresh = |factor: f32| b.op(Mul::default(), [x, b.constant(Tensor::scalar(factor))]);
        let (add, mul, sub) = (Add::default(), Mul::default(), Sub::default());
        // A view of the operand is needed later.
        let viewed = fresh(2.0)?;
        let view = b.op(Reshape, [viewed, ints(b, &[6, 4])])?;
        let first = b.op(Neg, [viewed])?;
        // An earlier operator has read the operand.
        let read = fresh(3.0)?;
        let turned = b.op(Transpose, [read, ints(b, &[1, 0])])?;
        let second = b.op(Abs, [read])?;
        // The other operand is set after this one, is this one, or is smaller and comes first.
        let (early, late, twice, whole) = (fresh(4.0)?, fresh(5.0)?, fresh(6.0)?, fresh(7.0)?);
        let third = b.op(add, [early, late])?;
        let fourth = b.op(mul.clone(), [twice, twice])?;
        let row = b.op(Mean { keep_dims: true }, [x, ints(b, &[0])])?;
        let fifth = b.op(sub, [row, whole])?;
        // The gate of a swish is needed too, and then its input.
        let (gated, kept) = (fresh(0.5)?, fresh(0.25)?);
        let gate = b.op(Logistic, [gated])?;
        let sixth = b.op(mul.clone(), [gated, gate])?;
        let seventh = b.op(mul, [b.op(Logistic, [kept])?, kept])?;
        Ok(vec![
            view, first, turned, second, late, third, fourth, fifth, gate, sixth, kept, seventh,
        ])
    });
    let other = Tensor::new([4, 6], vec![0.75_f32; 24]).unwrap();
    agree(&model, &[ramp(&[4, 6]), other], 1e-6);
}

#[test]
fn moves_agree_in_each_width_and_from_unaligned_inputs() {
    for dtype in [DType::I8, DType::I16, DType::F32, DType::I64] {
        let model = model(|b| {
            let x = b.input(Type::fixed(dtype, &[2, 4, 5, 3]));
            let pairs = |values: &[i32]| {
                b.constant(Tensor::new([values.len() / 2, 2], values.to_vec()).unwrap())
            };
            let (block, margins) = (ints(b, &[2, 3]), pairs(&[0, 1, 2, 1, 0, 3, 0, 0]));
            let batched = b.op(SpaceToBatchNd, [x, block, pairs(&[1, 1, 0, 1])])?;
            let backwards = [x, ints(b, &[1, 3]), ints(b, &[2, 0]), ints(b, &[1, -2])];
            let mut results = vec![
                b.op(BatchToSpaceNd, [batched, block, pairs(&[0, 1, 1, 0])])?,
                b.op(MirrorPad::default(), [x, margins])?,
                b.op(MirrorPad::default(), [x, pairs(&[0, 0, 0, 0, 0, 0, 1, 2])])?,
                b.op(
                    PadV2,
                    [x, margins, b.constant(Tensor::from_i64s(dtype, [], &[9])?)],
                )?,
                b.op(
                    Gather {
                        axis: 2,
                        batch_dims: 0,
                    },
                    [x, pairs(&[4, 0, 0, 1])],
                )?,
                b.op(
                    Gather {
                        axis: 3,
                        batch_dims: 0,
                    },
                    [x, ints(b, &[2, 0, 1])],
                )?,
                b.op(ResizeNearestNeighbor::default(), [x, ints(b, &[7, 3])])?,
                b.op(Tile, [x, ints(b, &[1, 2, 1, 3])])?,
                b.op(StridedSlice::default(), backwards)?,
                b.op(Pack { count: 40, axis: 2 }, [x; 40])?,
            ];
            results.extend(b.multi(Unpack { count: 5, axis: 2 }, [x])?);
            Ok(results)
        });
        let aligned = Tensor::from_i64s(dtype, [2, 4, 5, 3], &Vec::from_iter(0..120)).unwrap();
        let bytes = Storage::from([&[0][..], aligned.storage().unwrap()].concat());
        let shifted = bytes.slice(1..bytes.len()).unwrap();
        let unaligned = Tensor::from_storage(dtype, aligned.shape(), shifted).unwrap();
        agree(&model, &[aligned, unaligned], 0.0);
    }
}

/// A small network from `[batch, 24, 24, 3]` floats to floats, which computes in `dtype`.
pub(super) fn network(dtype: DType) -> Model {
    let grid =
        |scale: f32, zero_point| Some(Arc::new(Quantization::PerTensor { scale, zero_point }));
    model(|b| {
        // Each result spans about `reach` to either side of zero.
        let apply = |op: Op, operands: &[Value], reach: f32| {
            let mut ty = b.infer(&op, operands)?.unwrap().remove(0).with_dtype(dtype);
            ty.quantization = match dtype {
                DType::I8 => grid(reach / 128.0, -9),
                DType::I16 => grid(reach / 32768.0, 0),
                _ => None,
            };
            Result::<_>::Ok(b.declare(op, operands, &[], vec![ty])?[0])
        };
        let weights = |shape: &[usize]| {
            let values = ramp(shape).to_f64s().unwrap();
            match dtype {
                DType::F32 => b.constant(ramp(shape)),
                _ => {
                    let stored = Tensor::from_f64s(DType::I8, shape, &values).unwrap();
                    b.graph_mut().add_quantized(stored.into(), grid(0.1, 0))
                }
            }
        };
        let mut x = b.input(Type::new(
            DType::F32,
            [b.fresh_dim(), 24.into(), 24.into(), 3.into()],
        ));
        if dtype != DType::F32 {
            let mut ty = b.ty(x).with_dtype(dtype);
            ty.quantization = grid(if dtype == DType::I8 { 0.051 } else { 0.0003 }, 0);
            x = b.declare(Quantize, &[x], &[], vec![ty])?[0];
        }
        let rectified = Conv2d {
            activation: Activation::Relu,
            ..Conv2d::default()
        };
        let wide = apply(rectified.into(), &[x, weights(&[24, 3, 3, 3])], 21.0)?;
        let mixed = apply(
            Conv2d::default().into(),
            &[wide, weights(&[24, 3, 3, 24])],
            53.0,
        )?;
        let gate = apply(Tanh.into(), &[mixed], 1.0)?;
        let gated = apply(Mul::default().into(), &[mixed, gate], 47.0)?;
        let smooth = apply(
            DepthwiseConv2d::default().into(),
            &[gated, weights(&[1, 3, 3, 24])],
            61.0,
        )?;
        let sum = apply(Add::default().into(), &[wide, smooth], 67.0)?;
        let halving = MaxPool2d {
            stride_w: 2,
            stride_h: 2,
            filter_w: 2,
            filter_h: 2,
            ..MaxPool2d::default()
        };
        let pooled = apply(halving.into(), &[sum], 67.0)?;
        let mean = apply(Mean::default().into(), &[pooled, ints(b, &[1, 2])], 59.0)?;
        let scores = apply(
            FullyConnected::default().into(),
            &[mean, weights(&[10, 24])],
            83.0,
        )?;
        if dtype == DType::F32 {
            return Ok(vec![sum, scores]);
        }
        let real = Type::new(DType::F32, b.shape(scores));
        Ok(vec![
            sum,
            b.declare(Dequantize, &[scores], &[], vec![real])?[0],
        ])
    })
}

#[test]
fn quantized_networks_agree_exactly_under_both_roundings() {
    for dtype in [DType::I8, DType::I16] {
        agree(
            &network(dtype),
            &[1, 2].map(|batch| ramp(&[batch, 24, 24, 3])),
            0.0,
        );
    }
}
