//! Operators that add a border.

use super::declare::prelude::*;

operators! {
    /// An operator that adds a border, given as a count before and after each axis.
    Bordering;

    /// Pads with zeros.
    Pad(input, paddings: Index) {
        infer: padded,
        quantize: Quantizing::Copies,
        tflite: builtin(34, "PAD"),
        kernel: takes(COPIED | I16 | BOOL | Q16).rank(5).unless(scalar),
        versions: [
            1 "1.5",
            2 "1.14" if On(I8),
            3 "2.4" if On(I16),
            4 "2.6" if RankAbove(4),
            5 "2.20" if On(BOOL),
        ],
    }

    /// Pads with a value.
    PadV2(input, paddings: Index, value) {
        infer: pad_v2,
        quantize: Quantizing::Copies,
        tflite: builtin(60, "PADV2"),
        kernel: takes(COPIED | I16 | BOOL | Q16).rank(5).unless(scalar),
        versions: [
            1 "1.9",
            2 "1.14" if On(I8),
            3 "2.4" if On(I16),
            4 "2.6" if RankAbove(4),
            5 "2.20" if On(BOOL),
        ],
    }

    /// Pads with a mirror image of the edge.
    MirrorPad(input, paddings: Index) {
        attributes {
            mode: Mirror => 0,
        }
        infer: mirror_pad,
        quantize: Quantizing::Copies,
        tflite: builtin_with(100, "MIRROR_PAD", First(77)),
        kernel: takes(COPIED | I16 | Q16).rank(5).never_empty().unless(scalar),
        versions: [1 "1.13.1", 2 "2.3" if On(I8), 3 "2.12" if On(I16)],
    }
}

fn padded<T>(_: &T, x: &Inference) -> Result<Vec<Type>> {
    let paddings = x.exactly(1, 2 * x.dims(0).len())?;
    let negative = paddings.iter().flatten().any(|size| size.bounds().1 < 0);
    ensure!(!negative, "padding cannot be negative");
    let grow =
        |(dim, pair): (&Dim, &[Option<Dim>])| Some(dim + pair[0].as_ref()? + pair[1].as_ref()?);
    let dims = x.dims(0).iter().zip(paddings.chunks(2)).map(grow);
    x.like(0, dims.map(|dim| x.or_fresh(dim)).collect::<Vec<_>>())
}

fn pad_v2(op: &PadV2, x: &Inference) -> Result<Vec<Type>> {
    x.same_dtype(0, 2)?;
    unify(&x.ty(2).shape.count(), &Dim::new(1))?;
    padded(op, x)
}

fn mirror_pad(op: &MirrorPad, x: &Inference) -> Result<Vec<Type>> {
    let skipped = i64::from(op.mode == Mirror::Reflect);
    let paddings = x.exactly(1, 2 * x.dims(0).len())?;
    for (dim, pair) in x.dims(0).iter().zip(paddings.chunks(2)) {
        for margin in pair.iter().flatten().filter(|&margin| *margin != 0) {
            let too_wide = (dim + 1 - skipped).is_at_most(margin);
            ensure!(!too_wide, "{dim} elements are too few to mirror {margin}");
        }
    }
    padded(op, x)
}
