//! Operators that reshape, reorder, join or repeat whole tensors.

use super::declare::prelude::*;

operators! {
    /// An operator that reshapes, reorders, joins or repeats whole tensors.
    Layout;

    /// The same elements in another shape, in which one size may be -1.
    Reshape(input, shape: Index) {
        infer: reshape,
        quantize: Quantizing::Copies,
        tflite: builtin(22, "RESHAPE"),
        kernel: takes(u64::MAX).any_rank(),
        versions: [1 "1.5"],
    }

    /// Adds an axis of size 1.
    ExpandDims(input, axis: Index) {
        infer: expand_dims,
        quantize: Quantizing::Copies,
        tflite: builtin(70, "EXPAND_DIMS"),
        kernel: takes(u64::MAX).any_rank(),
        versions: [1 "1.10"],
    }

    /// Removes these axes of size 1, or all such axes if none is named.
    Squeeze(input) {
        attributes {
            axes: Vec<i32> => 0,
        }
        infer: squeeze,
        quantize: Quantizing::Copies,
        tflite: builtin_with(43, "SQUEEZE", First(30)),
        kernel: takes(u64::MAX).rank(8),
        versions: [1 "1.6", 2 "2.5" if On(STRING)],
    }

    /// Axis `i` of the result is the input's axis `order[i]`.
    Transpose(input, order: Index) {
        infer: transpose,
        quantize: Quantizing::Copies,
        tflite: builtin(39, "TRANSPOSE"),
        kernel: takes(COPIED | I16 | BOOL | Q16).unless(scalar),
        versions: [
            1 "1.6",
            2 "1.14" if On(I8),
            3 "1.15" if On(BOOL),
            4 "2.3" if RankAbove(4),
            5 "2.4" if On(I16),
            6 "2.12" if RankAbove(5),
        ],
    }

    /// Reverses along axes.
    Reverse(input, axes: Index) {
        infer: reverse,
        quantize: Quantizing::Copies,
        tflite: builtin(105, "REVERSE_V2"),
        kernel: takes(COPIED | I16 | BOOL | Q16).unless(scattered_axes),
        versions: [1 "1.14", 2 "2.2" if On(BOOL), 3 "2.5" if On(I8)],
    }

    /// Reverses the start of each sequence, up to its length.
    ReverseSequence(input, lengths: Index) {
        attributes {
            sequence_axis: i32 => 0,
            batch_axis: i32 => 1,
        }
        infer: reverse_sequence,
        quantize: Quantizing::Copies,
        tflite: builtin_with(112, "REVERSE_SEQUENCE", First(87)),
        kernel: takes(F32 | U8 | I16 | I32 | I64 | QU8 | Q16).any_rank().never_empty().unless(negative_axes),
        versions: [1 "1.14"],
    }

    /// Joins tensors along an axis.
    Concatenation(first, rest [Variadic]) {
        attributes {
            axis: i32 => 0,
            activation: Activation => 1,
        }
        infer: concatenation,
        quantize: Quantizing::Copies,
        tflite: builtin_with(2, "CONCATENATION", First(10)),
        kernel: takes(COPIED | I16 | U32 | BOOL | Q16).unless(activated),
        versions: [1 "1.5", 2 "1.14" if On(I8), 3 "2.3" if On(I16), 4 "2.14" if On(U32)],
    }

    /// Stacks tensors along a new axis.
    Pack(first, rest [Variadic]) {
        attributes {
            count: i32 => 0,
            axis: i32 => 1,
        }
        infer: pack,
        quantize: Quantizing::Copies,
        tflite: builtin_with(83, "PACK", First(59)),
        kernel: takes(COPIED | I16 | U32 | Q16).any_rank(),
        versions: [1 "1.11", 2 "1.14" if On(I8), 3 "2.3" if On(I16), 4 "2.13" if On(U32)],
    }

    /// Repeats a tensor along each axis.
    Tile(input, multiples: Index) {
        infer: tile,
        quantize: Quantizing::Copies,
        tflite: builtin(69, "TILE"),
        kernel: takes(COPIED | BOOL | STRING).any_rank().unless(scalar),
        versions: [1 "1.10.1", 2 "2.2" if On(STRING), 3 "2.8" if On(I8)],
    }

    /// Broadcasts to a shape.
    BroadcastTo(input, shape: Index) {
        infer: broadcast_to,
        quantize: Quantizing::Copies,
        tflite: builtin(130, "BROADCAST_TO"),
        kernel: takes(BYTES).rank(8).unless(scalar),
        versions: [2 "2.5", 3 "2.5" if On(I8 | I16)],
    }
}

fn reshape(_: &Reshape, x: &Inference) -> Result<Vec<Type>> {
    let mut sizes = x.elements(1)?;
    let count = x.ty(0).shape.count();
    let wildcard = Some(Dim::new(-1));
    let wildcards = sizes.iter().filter(|&size| *size == wildcard).count();
    ensure!(wildcards <= 1, "only one size may be -1");
    // A size that may be -1 at run time says nothing about the result.
    for size in &mut sizes {
        size.take_if(|size| {
            size.bounds().0 < 0
                && size.fixed().is_none_or(|size| size == -1)
                && !x.dims(0).contains(size)
        });
    }
    let stated: Dim = sizes.iter().flatten().product();
    let open = sizes.iter().filter(|size| size.is_none()).count();
    let fits = match open {
        0 => !count.differs_from(&stated),
        _ => stated == 0 || !count.floor_mod(&stated).differs_from(&Dim::new(0)),
    };
    let rest = (open == 1 && stated != 0).then(|| count.floor_div(&stated));
    let dims = sizes
        .into_iter()
        .map(|size| x.or_fresh(size.or(rest.clone())));
    let result = x.ty(0).with_shape(dims.collect::<Vec<_>>());
    ensure!(fits, "{count} elements do not fill {}", result.shape);
    Ok(vec![result])
}

fn expand_dims(_: &ExpandDims, x: &Inference) -> Result<Vec<Type>> {
    let mut dims = x.dims(0).to_vec();
    match x.axis(1, dims.len() + 1)? {
        Some(axis) => dims.insert(axis, Dim::new(1)),
        None => dims = x.fresh_dims(dims.len() + 1),
    }
    x.like(0, dims)
}

fn squeeze(op: &Squeeze, x: &Inference) -> Result<Vec<Type>> {
    let mut dims: Vec<_> = x.dims(0).iter().map(Some).collect();
    let one = Dim::new(1);
    for &axis in &op.axes {
        let axis = resolve_axis(axis, dims.len())?;
        unify(&x.dims(0)[axis], &one)?;
        dims[axis] = None;
    }
    if op.axes.is_empty() {
        dims.retain(|&dim| dim != Some(&one));
        ensure!(
            dims.iter().flatten().all(|dim| dim.differs_from(&one)),
            "no axes are named, so the result's rank depends on a dynamic size"
        );
    }
    x.like(0, dims.into_iter().flatten().cloned().collect::<Vec<_>>())
}

fn transpose(_: &Transpose, x: &Inference) -> Result<Vec<Type>> {
    let rank = x.dims(0).len();
    x.exactly(1, rank)?;
    let Some(order) = x.ints(1) else {
        return x.like(0, x.fresh_dims(rank));
    };
    let mut unused: Vec<_> = x.dims(0).iter().cloned().map(Some).collect();
    let dims = order.iter().map(|&axis| {
        let dim = unused[resolve_axis(axis, rank)?].take();
        dim.ok_or_else(|| fault!("{order:?} is not a permutation"))
    });
    x.like(0, dims.collect::<Result<Vec<_>>>()?)
}

fn reverse(_: &Reverse, x: &Inference) -> Result<Vec<Type>> {
    for axis in x.ints(1).unwrap_or_default() {
        resolve_axis(axis, x.dims(0).len())?;
    }
    x.like(0, x.dims(0))
}

fn reverse_sequence(op: &ReverseSequence, x: &Inference) -> Result<Vec<Type>> {
    let dims = x.dims(0);
    let batch = resolve_axis(op.batch_axis, dims.len())?;
    let distinct = batch != resolve_axis(op.sequence_axis, dims.len())?;
    ensure!(distinct, "the batch and sequence axes must differ");
    unify(&dims[batch], &x.ranked::<1>(1)?[0])?;
    x.like(0, dims)
}

fn concatenation(op: &Concatenation, x: &Inference) -> Result<Vec<Type>> {
    let mut dims = x.dims(0).to_vec();
    let axis = resolve_axis(op.axis, dims.len())?;
    for position in 1..x.count() {
        x.same_dtype(0, position)?;
        let part = x.dims(position);
        ensure!(part.len() == dims.len(), "the ranks differ");
        for (index, (dim, size)) in dims.iter_mut().zip(part).enumerate() {
            *dim = if index == axis {
                &*dim + size
            } else {
                unify(dim, size)?
            };
        }
    }
    x.like(0, dims)
}

fn pack(op: &Pack, x: &Inference) -> Result<Vec<Type>> {
    unify(&op.count.into(), &x.count().into())?;
    let mut dims = x.dims(0).to_vec();
    for position in 1..x.count() {
        x.same_dtype(0, position)?;
        dims = unify_all(&dims, x.dims(position))?;
    }
    dims.insert(resolve_axis(op.axis, dims.len() + 1)?, x.count().into());
    x.like(0, dims)
}

fn tile(_: &Tile, x: &Inference) -> Result<Vec<Type>> {
    let multiples = x.exactly(1, x.dims(0).len())?.into_iter().zip(x.dims(0));
    let dims = multiples.map(|(times, dim)| x.or_fresh(times.map(|times| times * dim)));
    x.like(0, dims.collect::<Vec<_>>())
}

fn broadcast_to(_: &BroadcastTo, x: &Inference) -> Result<Vec<Type>> {
    let mut dims = x.shape_in(1)?;
    ensure!(dims.len() >= x.dims(0).len(), "the shape has too few axes");
    for (dim, own) in dims.iter_mut().rev().zip(x.dims(0).iter().rev()) {
        if own.differs_from(&Dim::new(1)) {
            *dim = unify(dim, own)?;
        }
    }
    x.like(0, dims)
}

fn scattered_axes(x: Instance) -> Option<&'static str> {
    let axes = x.ints(1)?.into_iter();
    let mut axes: Vec<_> = axes
        .flat_map(|axis| resolve_axis(axis, x.ty(0).rank()))
        .collect();
    axes.sort_unstable();
    let adjacent = !axes.is_empty() && axes.windows(2).all(|pair| pair[0] + 1 == pair[1]);
    (!adjacent || x.ty(1).rank() != 1).then_some("needs a list of adjacent axes")
}

fn negative_axes(x: Instance) -> Option<&'static str> {
    let op = x.op::<ReverseSequence>();
    (op.batch_axis.min(op.sequence_axis) < 0).then_some("counts axes from the front only")
}

fn activated(x: Instance) -> Option<&'static str> {
    let activated = x.op::<Concatenation>().activation != Activation::None;
    activated.then_some("has no fused activation")
}
