//! Operators that pick or place elements by index or by condition.

use super::declare::prelude::*;

operators! {
    /// An operator that picks or places elements by index or by condition.
    Indexing;

    /// Slices along an axis, by index. The first `batch_dims` axes pair up.
    Gather(input, indices: Index) {
        attributes {
            axis: i32 => 0,
            batch_dims: i32 => 1,
        }
        infer: gather,
        quantize: Quantizing::Copies,
        tflite: builtin_with(36, "GATHER", First(23)),
        kernel: takes(COPIED | I16 | BOOL | STRING | Q16 | quantized(DType::I4)).any_rank().long_indices().unless(string_slices),
        versions: [
            1 "1.6",
            2 "1.14" if On(I8),
            3 "1.15" if On(BOOL),
            4 "2.4" if On(I16),
            5 "2.5" if When(|x| x.op::<Gather>().batch_dims != 0),
            7 "2.15" if On(I4),
        ],
    }

    /// Slices, by coordinates along the leading axes.
    GatherNd(input, indices: Index) {
        infer: gather_nd,
        quantize: Quantizing::Copies,
        tflite: builtin(107, "GATHER_ND"),
        kernel: takes(COPIED | I16 | BOOL | STRING | Q16).any_rank().long_indices().never_empty(),
        versions: [1 "1.14", 2 "2.3" if On(STRING), 3 "2.5" if On(I16), 5 "2.16" if On(BOOL)],
    }

    /// Rows of a table, by index.
    EmbeddingLookup(indices: Index, table: Weights) {
        infer: embedding_lookup,
        quantize: Quantizing::SameScale,
        tflite: builtin(7, "EMBEDDING_LOOKUP"),
        kernel: takes(F32 | Q8 | quantized(DType::I4) | quantized(DType::I2)).any_rank().never_empty(),
        versions: [
            1 "1.13",
            3 "1.14" if On(I8),
            4 "2.18" if On(I4),
            4 "2.18" if PER_CHANNEL,
            5 "2.21" if On(I2),
        ],
    }

    /// Adds slices into zeros, by coordinates along the leading axes.
    ScatterNd(indices: Index, updates, shape: Index) {
        infer: scatter_nd,
        tflite: builtin(122, "SCATTER_ND"),
        kernel: takes(F32 | I8 | U8 | I32 | I64 | BOOL).any_rank().unless(lone_update),
        versions: [1 "2.1"],
    }

    /// Places values by their coordinates, with a default elsewhere.
    SparseToDense(indices: Index, shape: Index, values, default) {
        attributes {
            validate_indices: bool => 0,
        }
        infer: |_, x| x.like(2, x.shape_in(1)?),
        quantize: Quantizing::Copies,
        tflite: builtin_with(68, "SPARSE_TO_DENSE", First(50)),
        kernel: takes(COPIED).rank(4).long_indices(),
        versions: [1 "1.9", 2 "1.14" if On(I64), 3 "1.15" if On(I8 | U8)],
    }

    /// Replaces a block. Its start is clamped so that it fits.
    DynamicUpdateSlice(input, update, start: Index) {
        infer: dynamic_update_slice,
        quantize: Quantizing::Copies,
        tflite: builtin(151, "DYNAMIC_UPDATE_SLICE"),
        kernel: takes(F32 | I8 | I16 | I32 | I64 | BOOL | QI8 | Q16).rank(8).unless(scalar),
        versions: [1 "2.9", 4 "2.20" if On(I16)],
    }

    /// Picks from two tensors of one shape, by a condition for each element, each row or all.
    Select(condition: Control, then, otherwise) {
        infer: select,
        quantize: Quantizing::Copies,
        tflite: builtin(64, "SELECT"),
        kernel: takes(COPIED | I16 | U32 | BOOL | Q16).rank(5),
        versions: [1 "1.14", 2 "1.14" if On(I8), 3 "2.12" if RankAbove(4), 4 "2.12" if On(U32)],
    }

    /// Picks from two tensors by a condition. All three broadcast.
    SelectV2(condition: Control, then, otherwise) {
        infer: select_v2,
        quantize: Quantizing::Copies,
        tflite: builtin(123, "SELECT_V2"),
        kernel: takes(COPIED | I16 | U32 | BOOL | Q16).broadcasts(5),
        versions: [1 "2.2", 2 "2.12" if On(U32)],
    }

    /// The coordinates of the elements that are not zero.
    Where(condition: Control) {
        infer: |_, x| Ok(vec![Type::new(DType::I64, [x.fresh(), x.dims(0).len().into()])]),
        tflite: builtin(109, "WHERE"),
        kernel: takes(F32 | I8 | U8 | I32 | I64 | U32 | BOOL).any_rank().unless(scalar_condition),
        versions: [1 "1.14", 2 "2.8" if On(!BOOL)],
    }

    /// `on` at each index along a new axis, and `off` elsewhere.
    OneHot(indices: Index, depth: Index, on, off) {
        attributes {
            axis: i32 => 0,
        }
        infer: one_hot,
        tflite: builtin_with(85, "ONE_HOT", First(61)),
        kernel: takes(F32 | I8 | U8 | I32 | I64 | BOOL).any_rank().long_indices().unless(inner_from_the_end),
        versions: [1 "1.11"],
    }
}

impl Gather {
    /// Its axis and the number of axes that pair up, given the ranks of the input and the indices.
    pub fn axes(&self, input: usize, indices: usize) -> Result<[usize; 2]> {
        let axis = resolve_axis(self.axis, input)?;
        let batch = match usize::try_from(self.batch_dims) {
            Ok(batch) => batch,
            Err(_) => resolve_axis(self.batch_dims, indices)?,
        };
        ensure!(batch <= axis.min(indices), "batch_dims is too large");
        Ok([axis, batch])
    }
}

fn gather(op: &Gather, x: &Inference) -> Result<Vec<Type>> {
    let (input, indices) = (x.dims(0), x.dims(1));
    let [axis, batch] = op.axes(input.len(), indices.len())?;
    let paired = unify_all(&input[..batch], &indices[..batch])?;
    let parts = [
        &paired,
        &input[batch..axis],
        &indices[batch..],
        &input[axis + 1..],
    ];
    x.like(0, parts.concat())
}

/// The leading dimensions of a tensor of coordinates, and the dimensions of one slice of `dims`.
fn coordinates<'a>(indices: &'a [Dim], dims: &'a [Dim]) -> Result<[&'a [Dim]; 2]> {
    let parts = indices.split_last();
    let parts = parts.and_then(|(depth, leading)| Some([leading, dims.get(depth.size()?..)?]));
    parts.ok_or_else(|| fault!("the last axis of the indices must be a fixed number of axes"))
}

fn gather_nd(_: &GatherNd, x: &Inference) -> Result<Vec<Type>> {
    x.like(0, coordinates(x.dims(1), x.dims(0))?.concat())
}

fn embedding_lookup(_: &EmbeddingLookup, x: &Inference) -> Result<Vec<Type>> {
    x.like(1, [x.ranked::<1>(0)?, &x.at_least(1, 2)?[1..]].concat())
}

fn scatter_nd(_: &ScatterNd, x: &Inference) -> Result<Vec<Type>> {
    let dims = x.shape_in(2)?;
    unify_all(&coordinates(x.dims(0), &dims)?.concat(), x.dims(1))?;
    x.like(1, dims)
}

fn dynamic_update_slice(_: &DynamicUpdateSlice, x: &Inference) -> Result<Vec<Type>> {
    x.same_dtype(0, 1)?;
    ensure!(x.dims(0).len() == x.dims(1).len(), "the ranks differ");
    x.exactly(2, x.dims(0).len())?;
    x.like(0, x.dims(0))
}

fn check_choice(x: &Inference) -> Result<()> {
    ensure!(
        x.ty(0).dtype == DType::Bool,
        "the condition must be boolean"
    );
    x.same_dtype(1, 2)
}

fn select(_: &Select, x: &Inference) -> Result<Vec<Type>> {
    check_choice(x)?;
    let dims = unify_all(x.dims(1), x.dims(2))?;
    match (x.dims(0), dims.first()) {
        ([], _) => {}
        ([rows], Some(first)) => drop(unify(rows, first)?),
        (condition, _) => drop(unify_all(condition, &dims)?),
    }
    x.like(1, dims)
}

fn select_v2(_: &SelectV2, x: &Inference) -> Result<Vec<Type>> {
    check_choice(x)?;
    x.like(1, broadcast(x.dims(0), &broadcast(x.dims(1), x.dims(2))?)?)
}

fn one_hot(op: &OneHot, x: &Inference) -> Result<Vec<Type>> {
    x.same_dtype(2, 3)?;
    let mut dims = x.dims(0).to_vec();
    dims.insert(
        resolve_axis(op.axis, dims.len() + 1)?,
        x.or_fresh(x.scalar(1)?),
    );
    x.like(2, dims)
}

fn string_slices(x: Instance) -> Option<&'static str> {
    let slices = x.ty(0).dtype == DType::String && x.ty(0).rank() != 1;
    slices.then_some("takes strings only from a vector")
}

fn lone_update(x: Instance) -> Option<&'static str> {
    (x.ty(0).rank() < 2).then_some("needs a list of coordinates")
}

fn scalar_condition(x: Instance) -> Option<&'static str> {
    (x.ty(0).rank() == 0).then_some("does not take scalars")
}

fn inner_from_the_end(x: Instance) -> Option<&'static str> {
    (x.op::<OneHot>().axis < -1).then_some("counts only the last axis from the end")
}
