//! Operators that make a tensor from a shape, or a shape from a tensor.

use super::declare::prelude::*;

operators! {
    /// An operator that makes a tensor from a shape, or a shape from a tensor.
    Generation;

    /// The size of each axis.
    ShapeOf(input) {
        attributes {
            output_type: DType => 0,
        }
        infer: |op, x| Ok(vec![Type::fixed(op.output_type, &[x.dims(0).len()])]),
        quantize: Quantizing::OwnScale,
        tflite: builtin_with(77, "SHAPE", First(55)),
        kernel: takes(u64::MAX).any_rank(),
        versions: [1 "1.10"],
    }

    /// The number of axes.
    RankOf(input) {
        infer: |_, _| Ok(vec![Type::fixed(DType::I32, &[])]),
        quantize: Quantizing::OwnScale,
        tflite: builtin(110, "RANK"),
        kernel: takes(u64::MAX).any_rank(),
        versions: [1 "1.14"],
    }

    /// The shape that two shapes broadcast to.
    BroadcastArgs(left: Index, right: Index) {
        infer: broadcast_args,
        tflite: builtin(145, "BROADCAST_ARGS"),
        kernel: takes(0).any_rank(),
        versions: [1 "2.6"],
    }

    /// A shape filled with one value.
    Fill(shape: Index, value) {
        infer: fill,
        quantize: Quantizing::Copies,
        tflite: builtin(94, "FILL"),
        kernel: takes(F32 | I8 | I16 | I32 | I64 | BOOL | QI8 | Q16).any_rank(),
        versions: [1 "1.13", 2 "2.3" if On(BOOL), 3 "2.5" if On(I8 | I16)],
    }

    /// Zeros in the shape of a tensor.
    ZerosLike(input) {
        infer: unchanged,
        tflite: builtin(93, "ZEROS_LIKE"),
        kernel: takes(F32 | I32 | I64).any_rank(),
        versions: [1 "1.12"],
    }

    /// Numbers from `start` up to but not including `limit`, `delta` apart.
    Range(start, limit, delta) {
        infer: range,
        tflite: builtin(96, "RANGE"),
        kernel: takes(F32 | I32 | I64).unless(vector_bounds),
        versions: [1 "1.13", 2 "2.14" if On(I64)],
    }

    /// Random numbers from 0 up to 1.
    RandomUniform(shape: Index) {
        attributes {
            seed: i64 => 0,
            seed2: i64 => 1,
        }
        infer: random,
        effect: Effect::Reads,
        tflite: builtin_with(148, "RANDOM_UNIFORM", First(114)),
        kernel: takes(0).any_rank(),
        versions: [1 "2.8"],
    }

    /// Normally distributed random numbers.
    RandomStandardNormal(shape: Index) {
        attributes {
            seed: i64 => 0,
            seed2: i64 => 1,
        }
        infer: random,
        effect: Effect::Reads,
        tflite: builtin_with(146, "RANDOM_STANDARD_NORMAL", First(114)),
        kernel: takes(0).any_rank(),
        versions: [1 "2.8"],
    }

    /// Random classes for each row of logits.
    Multinomial(logits, samples: Index) {
        attributes {
            seed: i64 => 0,
            seed2: i64 => 1,
        }
        effect: Effect::Reads,
        tflite: builtin_with(149, "MULTINOMIAL", First(114)),
        kernel: takes(F32),
        versions: [1 "2.8"],
    }
}

fn broadcast_args(_: &BroadcastArgs, x: &Inference) -> Result<Vec<Type>> {
    x.same_dtype(0, 1)?;
    x.like(0, [x.ranked::<1>(0)?[0].maximum(&x.ranked::<1>(1)?[0])])
}

fn fill(_: &Fill, x: &Inference) -> Result<Vec<Type>> {
    x.ranked::<0>(1)?;
    x.like(1, x.shape_in(0)?)
}

fn random<T>(_: &T, x: &Inference) -> Result<Vec<Type>> {
    Ok(vec![Type::new(DType::F32, x.shape_in(0)?)])
}

fn range(_: &Range, x: &Inference) -> Result<Vec<Type>> {
    for position in 0..3 {
        x.same_dtype(0, position)?;
        unify(&x.ty(position).shape.count(), &Dim::new(1))?;
    }
    let number = |position| x.constant(position)?.tensor().to_f64s().ok()?.pop();
    ensure!(number(2) != Some(0.0), "delta cannot be 0");
    let count = if x.ty(0).dtype.is_integer() {
        let distance = x
            .scalar(1)?
            .zip(x.scalar(0)?)
            .map(|(limit, start)| limit - start);
        let delta = x.scalar(2)?.and_then(|delta| delta.fixed());
        let both = distance.zip(delta);
        both.map(|(distance, delta)| (distance * delta.signum()).ceil_div(delta.saturating_abs()))
    } else {
        // The runtimes count in the element type, and rounding can change the count.
        let steps = |((start, limit), delta): ((f64, f64), f64)| match x.ty(0).dtype {
            DType::F64 => (limit - start) / delta,
            _ => ((limit as f32 - start as f32) / delta as f32).into(),
        };
        let steps = number(0).zip(number(1)).zip(number(2)).map(steps);
        steps.map(|steps| Dim::new(steps.ceil() as i64))
    };
    x.like(0, [x.or_fresh(count)])
}

fn vector_bounds(x: Instance) -> Option<&'static str> {
    let vector = (0..3).any(|position| x.ty(position).rank() > 0);
    vector.then_some("takes only scalars")
}
