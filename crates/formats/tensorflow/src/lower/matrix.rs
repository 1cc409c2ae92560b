//! Matrix products.

use litesmith_compose::conjugate;

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("MatMul", mat_mul).ignoring(&["grad_a", "grad_b"]),
    Lowering::single("SparseMatMul", mat_mul).ignoring(&["a_is_sparse", "b_is_sparse", "Ta", "Tb"]),
    Lowering::single("BatchMatMul", batch_mat_mul).ignoring(&["grad_x", "grad_y"]),
    Lowering::single("BatchMatMulV2", batch_mat_mul).ignoring(&["grad_x", "grad_y"]),
    Lowering::single("BatchMatMulV3", batch_mat_mul).ignoring(&["grad_x", "grad_y", "Ta", "Tb"]),
    Lowering::single("Einsum", einsum),
    Lowering::single("XlaEinsum", einsum),
];

/// The product of two operands, each transposed if the attribute of that name says so.
fn product(cx: &Context, operands: [Value; 2], [left, right]: [&str; 2]) -> Result<Value> {
    let (adj_x, adj_y) = (
        cx.attribute_or(left, false)?,
        cx.attribute_or(right, false)?,
    );
    cx.op(
        ops::BatchMatMul {
            adj_x,
            adj_y,
            ..Default::default()
        },
        operands,
    )
}

fn mat_mul(cx: &Context) -> Result<Value> {
    let operands @ [left, right] = cx.operands()?;
    let are_matrices = cx.rank(left) == 2 && cx.rank(right) == 2;
    ensure!(
        are_matrices,
        "{} and {} must be matrices",
        cx.ty(left),
        cx.ty(right)
    );
    product(cx, operands, ["transpose_a", "transpose_b"])
}

fn batch_mat_mul(cx: &Context) -> Result<Value> {
    let [left, right] = cx.operands()?;
    let dtype = cx.attribute_or("Tout", cx.dtype(left))?;
    let adjoint = |matrices, name| match cx.attribute_or(name, false)? {
        true => conjugate(cx, cx.cast(matrices, dtype)?),
        false => cx.cast(matrices, dtype),
    };
    product(
        cx,
        [adjoint(left, "adj_x")?, adjoint(right, "adj_y")?],
        ["adj_x", "adj_y"],
    )
}

fn einsum(cx: &Context) -> Result<Value> {
    litesmith_compose::einsum(
        cx,
        &cx.attribute::<String>("equation")?,
        &cx.all_operands()?,
    )
}
