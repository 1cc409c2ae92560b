//! Matrix products and determinants.

use litesmith_compose::linear_algebra::determinant;
use litesmith_ir::Graph;
use litesmith_lower::unary;
use litesmith_tensor::Constant;

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Det", |cx| unary(cx, determinant)),
    Lowering::single("Einsum", |cx| {
        let equation = cx.attribute::<String>("equation")?.replace(' ', "");
        compose::einsum(cx, &equation, &cx.all_operands()?)
    }),
    Lowering::single("Gemm", gemm),
    Lowering::single("GroupedMatMul", grouped_product),
    Lowering::single("MatMul", |cx| product(cx, cx.operand(0)?, cx.operand(1)?)),
    Lowering::single("com.microsoft.FusedGemm", fused_gemm),
    Lowering::single("com.microsoft.FusedMatMul", fused_product),
];

/// The table of embeddings that these weights are the transpose of. Exporters store such a tied
/// matrix twice, and it may be a third of a language model.
fn tied_table(graph: &Graph, weights: Value) -> Option<Value> {
    /// No other layer is so much wider than it is deep.
    const WIDENING: usize = 16;
    let matrix = graph.constant(weights)?;
    let &[depth, words] = matrix.shape() else {
        return None;
    };
    if depth == 0 || words < WIDENING * depth {
        return None;
    }
    let is_transpose = |table: &Constant| {
        let (rows, columns) = (table.tensor(), matrix.tensor());
        let (rows, columns) = (rows.values::<f32>().ok()?, columns.values::<f32>().ok()?);
        let is_column =
            |(word, row): (usize, &[f32])| row.iter().eq(columns[word..].iter().step_by(words));
        Some(rows.chunks(depth).enumerate().all(is_column))
    };
    let lookups = graph
        .walk(graph.body())
        .into_iter()
        .filter(|&node| graph.op(node).is::<ops::Gather>());
    lookups.map(|node| graph.operands(node)[0]).find(|&table| {
        let table = graph
            .constant(table)
            .filter(|table| table.shape() == [words, depth]);
        table.and_then(is_transpose) == Some(true)
    })
}

/// NumPy's product, in which a vector is a row on the left and a column on the right.
pub(super) fn product(cx: &Context, left: Value, right: Value) -> Result<Value> {
    let (is_row, is_column) = (cx.rank(left) == 1, cx.rank(right) == 1);
    let left = if is_row {
        cx.expand_dims(left, &[0])?
    } else {
        left
    };
    let right = if is_column {
        cx.expand_dims(right, &[1])?
    } else {
        right
    };
    let table = tied_table(&cx.graph(), right);
    let op = ops::BatchMatMul {
        adj_y: table.is_some(),
        ..Default::default()
    };
    let matrices = cx.op(op, [left, table.unwrap_or(right)])?;
    let last = cx.rank(matrices) - 1;
    let added = [is_row.then_some(last - 1), is_column.then_some(last)];
    cx.squeeze(matrices, &Vec::from_iter(added.into_iter().flatten()))
}

/// `alpha` times the product of the first two inputs, each perhaps transposed.
pub(super) fn scaled_product(cx: &Context, operands: [Value; 2]) -> Result<Value> {
    let op = ops::BatchMatMul {
        adj_x: cx.flag("transA", false)?,
        adj_y: cx.flag("transB", false)?,
        ..Default::default()
    };
    scaled(cx, cx.op(op, operands)?, "alpha")
}

fn scaled(cx: &Context, x: Value, attribute: &str) -> Result<Value> {
    let factor = cx.real(attribute, 1.0)?;
    ensure!(
        cx.dtype(x).is_float() || factor.fract() == 0.0,
        "{attribute} must be whole for integers"
    );
    if factor == 1.0 {
        Ok(x)
    } else {
        cx.mul(x, factor)
    }
}

fn gemm(cx: &Context) -> Result<Value> {
    // Before opset 7 this only allowed what later ones always do.
    cx.flag("broadcast", false)?;
    let (left, right) = (cx.operand(0)?, cx.operand(1)?);
    let product = match cx.rank(left) {
        // A vector is a row, whether or not it is transposed.
        1 => {
            let added = [usize::from(cx.flag("transA", false)?)];
            cx.squeeze(
                scaled_product(cx, [cx.expand_dims(left, &added)?, right])?,
                &[0],
            )?
        }
        _ => scaled_product(cx, [left, right])?,
    };
    let counts = cx.real("beta", 1.0)? != 0.0;
    let addend = cx
        .given(2)?
        .filter(|_| counts)
        .map(|addend| scaled(cx, addend, "beta"));
    cx.plus(product, addend.transpose()?)
}

fn fused_gemm(cx: &Context) -> Result<Value> {
    let (alpha, beta) = (
        cx.optional("activation_alpha")?,
        cx.optional("activation_beta")?,
    );
    let activation = super::activation::named(
        &cx.attribute::<String>("activation")?,
        &mut || alpha,
        &mut || beta,
    )?;
    activation(cx, gemm(cx)?)
}

fn fused_product(cx: &Context) -> Result<Value> {
    let [left, right] = cx.operands()?;
    if cx.rank(left).min(cx.rank(right)) < 2
        && !cx.flag("transA", false)?
        && !cx.flag("transB", false)?
    {
        return scaled(cx, product(cx, left, right)?, "alpha");
    }
    // The first axis goes behind the others of the batch.
    let arranged = |x: Value, attribute| match (cx.flag(attribute, false)?, cx.rank(x)) {
        (true, rank @ 3..) => cx.transpose(x, &Vec::from_iter((1..rank - 1).chain([0, rank - 1]))),
        _ => Ok(x),
    };
    scaled_product(
        cx,
        [
            arranged(left, "transBatchA")?,
            arranged(right, "transBatchB")?,
        ],
    )
}

/// Every group's product is computed, since picking the weights would copy them for each row.
fn grouped_product(cx: &Context) -> Result<Value> {
    let (rows, weights, groups) = (cx.operand(0)?, cx.operand(1)?, cx.operand(2)?);
    let weights = match cx.flag("transB", false)? {
        true => weights,
        false => cx.swap_axes(weights, 1, 2)?,
    };
    let [count, units, _] = cx.dims(weights)?;
    let all = cx.matmul(rows, cx.swap_axes(cx.merge_leading(weights, 2)?, 0, 1)?)?;
    let all = cx.plus(
        cx.reshape(all, &[cx.dim(rows, 0)?, count, units])?,
        cx.given(3)?,
    )?;
    cx.gather_paired(all, cx.cast(groups, DType::I32)?, 1)
}
