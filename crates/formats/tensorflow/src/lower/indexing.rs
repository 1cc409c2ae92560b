//! Operators that pick elements by position, by index or by condition.

use litesmith_ir::resolve_axis;

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Slice", |cx| direct(cx, ops::Slice)).ignoring(&["Index"]),
    Lowering::single("StridedSlice", |cx| direct(cx, masks(cx)?)).ignoring(&["Index"]),
    Lowering::single("Gather", |cx| {
        gather(cx, cx.operand(0)?, cx.operand(1)?, None)
    })
    .ignoring(&["validate_indices"]),
    Lowering::single("GatherV2", gather_along_axis),
    Lowering::single("GatherNd", gather_nd),
    Lowering::single("Select", select),
    Lowering::single("SelectV2", |cx| direct(cx, ops::SelectV2)),
    Lowering::single("Where", |cx| direct(cx, ops::Where)),
    Lowering::single("OneHot", one_hot).ignoring(&["TI"]),
];

/// The strided slice that the node's masks describe.
pub(super) fn masks(cx: &Context) -> Result<ops::StridedSlice> {
    Ok(ops::StridedSlice {
        begin_mask: small(cx, "begin_mask", 0)?,
        end_mask: small(cx, "end_mask", 0)?,
        ellipsis_mask: small(cx, "ellipsis_mask", 0)?,
        new_axis_mask: small(cx, "new_axis_mask", 0)?,
        shrink_axis_mask: small(cx, "shrink_axis_mask", 0)?,
        offset: false,
    })
}

/// Gathers along `axis`, or else along the first axis past the node's `batch_dims`.
pub(super) fn gather(
    cx: &Context,
    input: Value,
    indices: Value,
    axis: Option<usize>,
) -> Result<Value> {
    let batch_dims = match small(cx, "batch_dims", 0)? {
        from_end @ ..0 => resolve_axis(from_end, cx.rank(indices))? as i32,
        count => count,
    };
    let axis = axis.map_or(batch_dims, |axis| axis as i32);
    cx.op(ops::Gather { axis, batch_dims }, [input, indices])
}

fn gather_along_axis(cx: &Context) -> Result<Value> {
    let [input, indices, axis] = cx.operands()?;
    gather(cx, input, indices, Some(cx.constant_axis(axis, input)?))
}

/// LiteRT fails on an index that is out of range, and cannot be told to skip it.
pub(super) fn require_valid_indices(cx: &Context) -> Result<()> {
    cx.choice(
        "bad_indices_policy",
        &[("", ()), ("DEFAULT", ()), ("ERROR", ())],
    )
}

fn gather_nd(cx: &Context) -> Result<Value> {
    require_valid_indices(cx)?;
    direct(cx, ops::GatherNd)
}

/// A condition that is a vector picks whole rows.
fn select(cx: &Context) -> Result<Value> {
    let [mut condition, then, otherwise] = cx.operands()?;
    if cx.rank(condition) == 1 {
        condition = cx.expand_dims(condition, &(1..cx.rank(then)).collect::<Vec<_>>())?;
    }
    cx.select(condition, then, otherwise)
}

fn one_hot(cx: &Context) -> Result<Value> {
    let axis = small(cx, "axis", -1)?;
    direct(cx, ops::OneHot { axis })
}
