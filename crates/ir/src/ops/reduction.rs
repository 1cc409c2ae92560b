//! Operators that combine, rank or count elements.

use super::declare::prelude::*;

operators! {
    /// An operator that combines, ranks or counts elements.
    Reduction;

    /// The mean along axes.
    Mean(input, axes: Index) {
        attributes {
            keep_dims: bool => 0,
        }
        infer: |op, x| reduced(x, op.keep_dims),
        quantize: Quantizing::OwnScale,
        tflite: builtin_with(40, "MEAN", First(27)),
        kernel: takes(F32 | I32 | I64 | QUANTIZED).never_empty().unless(no_axes),
        versions: [1 "1.6", 2 "1.14" if On(I8), 3 "2.4" if On(I16)],
    }

    /// The sum along axes.
    Sum(input, axes: Index) {
        attributes {
            keep_dims: bool => 0,
        }
        infer: |op, x| reduced(x, op.keep_dims),
        quantize: Quantizing::OwnScale,
        tflite: builtin_with(74, "SUM", First(27)),
        kernel: takes(F32 | I32 | I64 | QUANTIZED).unless(no_axes),
        versions: [1 "1.10", 2 "1.15" if On(I8 | I16)],
    }

    /// The product along axes.
    ReduceProd(input, axes: Index) {
        attributes {
            keep_dims: bool => 0,
        }
        infer: |op, x| reduced(x, op.keep_dims),
        quantize: Quantizing::OwnScale,
        tflite: builtin_with(81, "REDUCE_PROD", First(27)),
        kernel: takes(F32 | I32 | I64 | QI8 | Q16).unless(no_axes),
        versions: [1 "1.11", 2 "2.6" if On(I8 | I16)],
    }

    /// The maximum along axes.
    ReduceMax(input, axes: Index) {
        attributes {
            keep_dims: bool => 0,
        }
        infer: |op, x| reduced(x, op.keep_dims),
        quantize: Quantizing::SameScale,
        tflite: builtin_with(82, "REDUCE_MAX", First(27)),
        kernel: takes(COPIED | I16 | Q16).never_empty().unless(no_axes),
        versions: [1 "1.11", 2 "1.14" if On(I8), 3 "2.5" if On(I16)],
    }

    /// The minimum along axes.
    ReduceMin(input, axes: Index) {
        attributes {
            keep_dims: bool => 0,
        }
        infer: |op, x| reduced(x, op.keep_dims),
        quantize: Quantizing::SameScale,
        tflite: builtin_with(89, "REDUCE_MIN", First(27)),
        kernel: takes(COPIED | I16 | Q16).never_empty().unless(no_axes),
        versions: [1 "1.11", 2 "1.14" if On(I8), 3 "2.5" if On(I16)],
    }

    /// Whether any along axes is true.
    ReduceAny(input, axes: Index) {
        attributes {
            keep_dims: bool => 0,
        }
        infer: |op, x| reduced(x, op.keep_dims),
        tflite: builtin_with(91, "REDUCE_ANY", First(27)),
        kernel: takes(BOOL).unless(no_axes),
        versions: [1 "1.11"],
    }

    /// Whether all along axes are true.
    ReduceAll(input, axes: Index) {
        attributes {
            keep_dims: bool => 0,
        }
        infer: |op, x| reduced(x, op.keep_dims),
        tflite: builtin_with(140, "REDUCE_ALL", First(27)),
        kernel: takes(BOOL).unless(no_axes),
        versions: [1 "2.6"],
    }

    /// The position of the first maximum along an axis.
    ArgMax(input, axis: Index) {
        attributes {
            output_type: DType => 0,
        }
        infer: |op, x| position(x, op.output_type),
        quantize: Quantizing::OwnScale,
        tflite: builtin_with(56, "ARG_MAX", First(40)),
        kernel: takes(F32 | I8 | U8 | I32 | BOOL | Q8).any_rank().unless(short_positions),
        versions: [1 "1.9", 2 "1.14" if On(I8), 3 "2.9" if On(BOOL)],
    }

    /// The position of the first minimum along an axis.
    ArgMin(input, axis: Index) {
        attributes {
            output_type: DType => 0,
        }
        infer: |op, x| position(x, op.output_type),
        quantize: Quantizing::OwnScale,
        tflite: builtin_with(79, "ARG_MIN", First(57)),
        kernel: takes(F32 | I8 | U8 | I32 | BOOL | Q8).any_rank().unless(short_positions),
        versions: [1 "1.9", 2 "1.14" if On(I8), 3 "2.9" if On(BOOL)],
    }

    /// Running sums along an axis.
    Cumsum(input, axis: Index) {
        attributes {
            exclusive: bool => 0,
            reverse: bool => 1,
        }
        infer: cumsum,
        tflite: builtin_with(128, "CUMSUM", First(102)),
        kernel: takes(F32 | I32 | I64).any_rank(),
        versions: [1 "2.4"],
    }

    /// The sum of tensors of one shape.
    AddN(first, rest [Variadic]) {
        infer: add_n,
        tflite: builtin(106, "ADD_N"),
        kernel: takes(F32 | I32).any_rank().unless(lone_term),
        versions: [1 "1.14"],
    }

    /// The `k` largest along the last axis, in descending order, and their positions.
    TopK(input, k: Index) {
        infer: top_k,
        quantize: Quantizing::SameScale,
        tflite: builtin(48, "TOPK_V2"),
        kernel: takes(COPIED | I16 | Q16).any_rank(),
        versions: [1 "1.7", 2 "1.14" if On(I8), 3 "2.13" if On(I16)],
    }

    /// The distinct elements in order of appearance, and the position of each element among them.
    Unique(input) {
        attributes {
            index_type: DType = DType::I32 => 0,
        }
        infer: unique,
        tflite: builtin_with(103, "UNIQUE", First(80)),
        kernel: takes(F32 | I8 | U8 | I16 | I32 | I64),
        versions: [1 "1.14"],
    }

    /// The sum of the slices with each id. The ids are sorted.
    SegmentSum(input, ids: Index) {
        infer: segment_sum,
        tflite: builtin(125, "SEGMENT_SUM"),
        kernel: takes(F32 | I32).any_rank().unless(skips_ids),
        versions: [1 "2.2"],
    }

    /// The sum of the slices with each id. Those with a negative id are dropped.
    UnsortedSegmentSum(input, ids: Index, segments: Index) {
        infer: unsorted_segments,
        tflite: builtin(155, "UNSORTED_SEGMENT_SUM"),
        kernel: takes(F32 | I32).any_rank(),
        versions: [1 "2.10"],
    }

    /// The product of the slices with each id. Those with a negative id are dropped.
    UnsortedSegmentProd(input, ids: Index, segments: Index) {
        infer: unsorted_segments,
        tflite: builtin(153, "UNSORTED_SEGMENT_PROD"),
        kernel: takes(F32 | I32).any_rank(),
        versions: [1 "2.10"],
    }

    /// The maximum of the slices with each id. Those with a negative id are dropped.
    UnsortedSegmentMax(input, ids: Index, segments: Index) {
        infer: unsorted_segments,
        tflite: builtin(154, "UNSORTED_SEGMENT_MAX"),
        kernel: takes(F32 | I32).any_rank(),
        versions: [1 "2.10"],
    }

    /// The minimum of the slices with each id. Those with a negative id are dropped.
    UnsortedSegmentMin(input, ids: Index, segments: Index) {
        infer: unsorted_segments,
        tflite: builtin(157, "UNSORTED_SEGMENT_MIN"),
        kernel: takes(F32 | I32).any_rank(),
        versions: [1 "2.11"],
    }
}

/// A reduction's `keep_dims`, borrowed as `$op` is.
macro_rules! keep_dims {
    ($op:expr) => {
        match $op {
            Reduction::Mean(Mean { keep_dims })
            | Reduction::Sum(Sum { keep_dims })
            | Reduction::ReduceProd(ReduceProd { keep_dims })
            | Reduction::ReduceMax(ReduceMax { keep_dims })
            | Reduction::ReduceMin(ReduceMin { keep_dims })
            | Reduction::ReduceAny(ReduceAny { keep_dims })
            | Reduction::ReduceAll(ReduceAll { keep_dims }) => Some(keep_dims),
            _ => None,
        }
    };
}

impl Reduction {
    /// For a reduction along axes, whether they stay, with size 1.
    pub fn keep_dims(&self) -> Option<bool> {
        keep_dims!(self).copied()
    }

    /// For a reduction along axes, whether they stay, with size 1.
    pub fn keep_dims_mut(&mut self) -> Option<&mut bool> {
        keep_dims!(self)
    }
}

fn reduced(x: &Inference, keep_dims: bool) -> Result<Vec<Type>> {
    let dims = x.dims(0);
    let Some(axes) = x.ints(1) else {
        let removed = if keep_dims { 0 } else { x.elements(1)?.len() };
        return x.like(0, x.fresh_dims(dims.len().saturating_sub(removed)));
    };
    let mut gone = vec![false; dims.len()];
    for axis in axes.into_iter().filter(|_| !dims.is_empty()) {
        gone[resolve_axis(axis, dims.len())?] = true;
    }
    let kept = dims.iter().zip(gone).filter_map(|(dim, gone)| match gone {
        true => keep_dims.then_some(Dim::new(1)),
        false => Some(dim.clone()),
    });
    x.like(0, kept.collect::<Vec<_>>())
}

fn position(x: &Inference, dtype: DType) -> Result<Vec<Type>> {
    let mut dims = x.at_least(0, 1)?.to_vec();
    match x.axis(1, dims.len())? {
        Some(axis) => drop(dims.remove(axis)),
        None => dims = x.fresh_dims(dims.len() - 1),
    }
    Ok(vec![Type::new(dtype, dims)])
}

fn cumsum(_: &Cumsum, x: &Inference) -> Result<Vec<Type>> {
    x.axis(1, x.dims(0).len())?;
    x.like(0, x.dims(0))
}

fn add_n(_: &AddN, x: &Inference) -> Result<Vec<Type>> {
    let mut dims = x.dims(0).to_vec();
    for position in 1..x.count() {
        x.same_dtype(0, position)?;
        dims = unify_all(&dims, x.dims(position))?;
    }
    x.like(0, dims)
}

fn top_k(_: &TopK, x: &Inference) -> Result<Vec<Type>> {
    let mut dims = x.at_least(0, 1)?.to_vec();
    let (k, last) = (x.or_fresh(x.scalar(1)?), dims.len() - 1);
    let fits = !(&dims[last] + 1).is_at_most(&k);
    ensure!(fits, "k is {k}, more than the last axis has");
    dims[last] = k;
    let values = x.ty(0).with_shape(dims);
    let positions = values.with_dtype(DType::I32);
    Ok(vec![values, positions])
}

fn unique(op: &Unique, x: &Inference) -> Result<Vec<Type>> {
    x.ranked::<1>(0)?;
    let input = x.ty(0);
    Ok(vec![
        input.with_shape([x.fresh()]),
        input.with_dtype(op.index_type),
    ])
}

fn segment_sum(_: &SegmentSum, x: &Inference) -> Result<Vec<Type>> {
    let mut dims = x.at_least(0, 1)?.to_vec();
    unify(&dims[0], &x.ranked::<1>(1)?[0])?;
    let segments = x
        .ints(1)
        .map(|ids| ids.last().map_or(Dim::new(0), |&id| Dim::new(id) + 1));
    dims[0] = x.or_fresh(segments);
    x.like(0, dims)
}

fn unsorted_segments<T>(_: &T, x: &Inference) -> Result<Vec<Type>> {
    let ids = x.dims(1);
    let (leading, slice) = x.at_least(0, ids.len())?.split_at(ids.len());
    unify_all(leading, ids)?;
    x.like(0, [&[x.or_fresh(x.scalar(2)?)], slice].concat())
}

fn short_positions(x: Instance) -> Option<&'static str> {
    let short = !matches!(x.result().dtype, DType::I32 | DType::I64);
    short.then_some("gives only int32 or int64")
}

fn lone_term(x: Instance) -> Option<&'static str> {
    let lone = x.operand(1).present().is_none();
    lone.then_some("needs two operands or more")
}

fn skips_ids(x: Instance) -> Option<&'static str> {
    let gapless = |ids: Vec<i64>| {
        ids.first() == Some(&0) && ids.windows(2).all(|pair| pair[1] <= pair[0] + 1)
    };
    (!x.ints(1).is_some_and(gapless)).then_some("needs ids that are known to skip no number")
}

fn no_axes(x: Instance) -> Option<&'static str> {
    let none = x.ty(0).rank() == 0 || x.ty(1).shape.count() == 0;
    none.then_some("needs an axis")
}
