//! Changes of element type and of storage.

use super::Levels;
use super::declare::prelude::*;

operators! {
    /// A change of element type or of storage.
    Conversion;

    /// Converts each element. Floats are rounded toward zero, and integers wrap.
    Cast(input) {
        attributes {
            /// A file states it as the type of the result.
            to: DType,
        }
        infer: |op, x| Ok(vec![x.ty(0).with_dtype(op.to)]),
        tflite: builtin(53, "CAST"),
        kernel: takes(CASTS).any_rank().unless(lacks_target),
        versions: [
            1 "1.5",
            2 "2.7" if Involves(U32),
            3 "2.8" if Involves(I8),
            4 "2.9" if Involves(U16),
            5 "2.12" if Involves(F16 | F64),
            7 "2.17" if Involves(BF16),
        ],
    }

    /// Reads the same bytes as another type. The last axis makes up for a change of width.
    Bitcast(input) {
        attributes {
            /// A file states it as the type of the result.
            to: DType,
        }
        infer: bitcast,
        tflite: builtin(159, "BITCAST"),
        kernel: takes(BYTES).any_rank(),
        versions: [1 "2.13"],
    }

    /// Stores real or quantized numbers in the result's quantized type.
    Quantize(input) {
        infer: unchanged,
        quantize: Quantizing::Boundary,
        tflite: builtin(114, "QUANTIZE"),
        kernel: takes(F32 | QUANTIZED | quantized(DType::I32)).any_rank(),
        versions: [
            1 "1.14",
            2 "1.15" if Involves(I16),
            3 "2.7" if When(|x| is_per_axis(x.result())),
            4 "2.21" if Involves(I4),
            5 "2.21" if Involves(U4),
        ],
    }

    /// The real numbers that quantized or float16 elements stand for.
    Dequantize(input) {
        infer: |_, x| Ok(vec![x.ty(0).with_dtype(DType::F32)]),
        quantize: Quantizing::Boundary,
        tflite: builtin(6, "DEQUANTIZE"),
        kernel: takes(F16 | QUANTIZED | NARROW).any_rank(),
        versions: [
            1 "1.13.1",
            2 "1.14" if On(I8),
            3 "1.15" if On(I16 | F16),
            5 "2.7" if When(|x| is_per_axis(x.ty(0))),
            6 "2.18" if On(I4),
            7 "2.21" if On(I2),
            8 "2.22" if On(U4),
        ],
    }

    /// Rounds floats to the levels that a trained range has in `num_bits`.
    FakeQuant(input) {
        attributes {
            min: f32 => 0,
            max: f32 => 1,
            num_bits: i32 => 2,
            narrow_range: bool => 3,
        }
        infer: unchanged,
        quantize: Quantizing::Boundary,
        tflite: builtin_with(80, "FAKE_QUANT", First(58)),
        kernel: takes(F32).any_rank().unless(narrow),
        versions: [1 "1.5"],
    }

    /// Rounds floats to trained levels: whole multiples of a step, from a lowest to a highest.
    Snap(input) {
        attributes {
            /// The axis that the lists run along, unless they have one element each.
            axis: i32,
            steps: Vec<f32>,
            /// The reciprocal of each step, as the source rounds it.
            densities: Vec<f32>,
            /// In steps from zero, which is always a level.
            lowest: Vec<i32>,
            highest: Vec<i32>,
            snapping: Snapping,
        }
        infer: snap,
        quantize: Quantizing::Boundary,
    }

    /// The dense form of a sparse constant.
    Densify(input) {
        infer: unchanged,
        quantize: Quantizing::Boundary,
        tflite: builtin(124, "DENSIFY"),
        kernel: takes(F32 | F16 | I8 | QI8).unless(dense),
        versions: [1 "2.2"],
    }
}

fn bitcast(op: &Bitcast, x: &Inference) -> Result<Vec<Type>> {
    let sizes = x.ty(0).dtype.size().zip(op.to.size());
    let (from, to) = sizes.ok_or_else(|| fault!("it takes whole-byte types"))?;
    let mut dims = x.dims(0).to_vec();
    if from > to {
        dims.push((from / to).into());
    } else if from < to {
        unify(&dims.pop().unwrap_or(Dim::new(1)), &(to / from).into())?;
    }
    Ok(vec![Type::new(op.to, dims)])
}

fn snap(op: &Snap, x: &Inference) -> Result<Vec<Type>> {
    let count = op.steps.len();
    let lengths = [op.densities.len(), op.lowest.len(), op.highest.len()];
    ensure!(lengths == [count; 3], "its lists differ in length");
    let ascend = |levels: &Levels| levels.step >= 0.0 && levels.lowest <= levels.highest;
    ensure!(op.levels().iter().all(ascend), "its levels must ascend");
    ensure!(x.ty(0).dtype == DType::F32, "it takes float32");
    if count != 1 {
        let axis = resolve_axis(op.axis, x.dims(0).len())?;
        unify(&x.dims(0)[axis], &count.into())?;
    }
    unchanged(op, x)
}

const CASTS: u64 = BYTES & !(U64 | C128 | QUANTIZED);
const NARROW: u64 = quantized(DType::I4) | quantized(DType::U4) | quantized(DType::I2);

fn lacks_target(x: Instance) -> Option<&'static str> {
    let lacking = CASTS & plain(x.result().dtype) == 0;
    lacking.then_some("cannot give this type")
}

fn narrow(x: Instance) -> Option<&'static str> {
    let narrow = x.op::<FakeQuant>().narrow_range;
    narrow.then_some("has no narrow range")
}

fn dense(x: Instance) -> Option<&'static str> {
    let dense = x.graph.sparsity(x.operand(0)).is_none();
    dense.then_some("takes only sparse constants")
}
