//! Reductions of the slices that share an id, and counts.

use litesmith_compose::segments::Combination::{self, Maximum, Minimum, Product, Sum};
use litesmith_compose::segments::Segments;

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    segments("SegmentSum", |cx| sorted(cx, Sum)),
    segments("SegmentProd", |cx| sorted(cx, Product)),
    segments("SegmentMax", |cx| sorted(cx, Maximum)),
    segments("SegmentMin", |cx| sorted(cx, Minimum)),
    segments("SegmentMean", |cx| {
        averaged(cx, cx.operand(0)?, by_ids(cx, 1)?, |_, size| Ok(size))
    }),
    segments("SegmentSumV2", |cx| counted(cx, Sum)),
    segments("SegmentProdV2", |cx| counted(cx, Product)),
    segments("SegmentMaxV2", |cx| counted(cx, Maximum)),
    segments("SegmentMinV2", |cx| counted(cx, Minimum)),
    segments("UnsortedSegmentSum", |cx| counted(cx, Sum)),
    segments("UnsortedSegmentProd", |cx| counted(cx, Product)),
    segments("UnsortedSegmentMax", |cx| counted(cx, Maximum)),
    segments("UnsortedSegmentMin", |cx| counted(cx, Minimum)),
    segments("SparseSegmentSum", picked_sum),
    segments("SparseSegmentSumWithNumSegments", picked_sum),
    segments("SparseSegmentMean", picked_mean),
    segments("SparseSegmentMeanWithNumSegments", picked_mean),
    segments("SparseSegmentSqrtN", picked_over_root),
    segments("SparseSegmentSqrtNWithNumSegments", picked_over_root),
    Lowering::single("Bincount", |cx| count_bins(cx, cx.flatten(cx.operand(0)?)?)),
    Lowering::single("DenseBincount", |cx| count_bins(cx, cx.operand(0)?)),
    Lowering::single("HistogramFixedWidth", histogram),
];

const fn segments(operator: &'static str, lower: fn(&Context) -> Result<Value>) -> Lowering {
    Lowering::single(operator, lower).ignoring(&["Tnumsegments", "Tsegmentids", "sparse_gradient"])
}

/// The segments whose ids are the input at `position`. Their number is the next input, if any.
fn by_ids(cx: &Context, position: usize) -> Result<Segments> {
    match cx.operand(position + 1) {
        Ok(count) => Segments::new(cx, cx.operand(position)?, count),
        Err(_) => Segments::covering(cx, cx.operand(position)?),
    }
}

fn counted(cx: &Context, combination: Combination) -> Result<Value> {
    by_ids(cx, 1)?.combine(cx, cx.operand(0)?, combination)
}

/// Here the extreme of an empty segment is 0.
fn sorted(cx: &Context, combination: Combination) -> Result<Value> {
    let segments = by_ids(cx, 1)?;
    let combined = segments.combine(cx, cx.operand(0)?, combination)?;
    if matches!(combination, Sum | Product) {
        return Ok(combined);
    }
    cx.select(
        cx.equal(segments.sizes_beside(cx, combined)?, 0.0)?,
        0.0,
        combined,
    )
}

/// Each segment's sum over a `divisor` of its size.
fn averaged(cx: &Context, data: Value, segments: Segments, divisor: Unary) -> Result<Value> {
    let sums = segments.combine(cx, data, Sum)?;
    let sizes = cx.maximum(segments.sizes_beside(cx, sums)?, 1.0)?;
    cx.div(sums, divisor(cx, cx.cast(sizes, cx.dtype(sums))?)?)
}

fn picked(cx: &Context) -> Result<Value> {
    cx.gather(cx.operand(0)?, cx.operand(1)?, 0)
}

fn picked_sum(cx: &Context) -> Result<Value> {
    by_ids(cx, 2)?.combine(cx, picked(cx)?, Sum)
}

fn picked_mean(cx: &Context) -> Result<Value> {
    averaged(cx, picked(cx)?, by_ids(cx, 2)?, |_, size| Ok(size))
}

fn picked_over_root(cx: &Context) -> Result<Value> {
    averaged(cx, picked(cx)?, by_ids(cx, 2)?, |b, size| b.sqrt(size))
}

/// Counts a vector of `numbers`, or each row of a matrix. Weights that are empty stand for ones.
fn count_bins(cx: &Context, numbers: Value) -> Result<Value> {
    let [_, size, weights] = cx.operands()?;
    let ([bins], (mut dims, [_])) = (cx.sizes(size)?, cx.split_dims(numbers)?);
    let is_counted = cx.less(numbers, cx.reshape(size, &[])?)?;
    let mut ids = cx.cast(numbers, DType::I32)?;
    if let [rows] = &dims[..] {
        let starts = cx.mul(cx.iota(rows, &[numbers])?, cx.dim_value(&bins, &[])?)?;
        ids = cx.add(ids, cx.append_axes(starts, 1)?)?;
    }
    dims.push(bins);
    let total = cx.dim_value(&dims.iter().product(), &[numbers])?;
    let segments = Segments::new(cx, cx.flatten(cx.select(is_counted, ids, -1.0)?)?, total)?;
    let counts = match (
        cx.attribute_or("binary_output", false)?,
        cx.shape(weights).count() == 0,
    ) {
        (true, _) => cx.minimum(segments.sizes(cx)?, 1.0),
        (false, true) => segments.sizes(cx),
        (false, false) => segments.combine(cx, cx.flatten(weights)?, Sum),
    };
    cx.reshape(cx.cast(counts?, cx.dtype(weights))?, &dims)
}

/// Values outside the range count for the outermost bins.
fn histogram(cx: &Context) -> Result<Value> {
    let [values, range, bins] = cx.operands()?;
    let dtype = if cx.dtype(values) == DType::F64 {
        DType::F64
    } else {
        DType::F32
    };
    let ([low, high], count) = (
        cx.components(cx.cast(range, dtype)?)?,
        cx.cast(bins, dtype)?,
    );
    let offsets = cx.sub(cx.cast(values, dtype)?, low)?;
    let places = cx.div(cx.mul(offsets, count)?, cx.sub(high, low)?)?;
    let counts = Segments::new(cx, cx.clamp(places, 0.0, cx.sub(count, 1.0)?)?, bins)?.sizes(cx)?;
    cx.cast(counts, cx.attribute_or("dtype", DType::I32)?)
}
