//! Calls of functions, the targets of custom calls, and the `chlo` functions that JAX leaves whole.

use litesmith_compose::{Extreme, elementary, special};

use super::elementwise::{composed, tan, unary};
use super::prelude::*;
use super::windows;

pub(super) const CALL: &[Lowering] =
    &[
        Lowering::general("call", |cx| cx.call(cx.attribute("callee")?, cx.items()))
            .ignoring(&["arg_attrs", "res_attrs", "no_inline"])
            .despite_failures()
            .on_any_rank(),
    ];

pub(super) const SHARDING: &[Lowering] = &[
    Lowering::general("sharding_constraint", pass_on).ignoring(&["sharding"]),
    Lowering::general("reshard", pass_on).ignoring(&["sharding"]),
];

pub(super) const FUNCTIONS: &[Lowering] = &[
    Lowering::single("acos", |cx| composed(cx, elementary::acos)),
    Lowering::single("acosh", |cx| composed(cx, elementary::acosh)),
    Lowering::single("asin", |cx| composed(cx, elementary::asin)),
    Lowering::single("asinh", |cx| composed(cx, elementary::asinh)),
    Lowering::single("atan", |cx| composed(cx, elementary::atan)),
    Lowering::single("atanh", |cx| composed(cx, elementary::atanh)),
    Lowering::single("bessel_i1e", |cx| composed(cx, special::scaled_bessel_i1)),
    Lowering::single("cosh", |cx| composed(cx, elementary::cosh)),
    Lowering::single("digamma", |cx| composed(cx, special::digamma)),
    Lowering::single("erf", erf),
    Lowering::single("erf_inv", |cx| composed(cx, special::erfinv)),
    Lowering::single("erfc", |cx| unary(cx, |b, x| b.op(ops::Erfc, [x]))),
    Lowering::single("lgamma", |cx| composed(cx, special::lgamma)),
    Lowering::single("sinh", |cx| composed(cx, elementary::sinh)),
    Lowering::single("square", |cx| unary(cx, |b, x| b.mul(x, x))),
    Lowering::single("tan", tan),
    Lowering::multiple("top_k", top).ignoring(&["is_stable"]),
];

pub(super) const TARGETS: &[Lowering] = &[
    Lowering::general("shape_assertion", shape_assertion).despite_failures(),
    Lowering::general("Sharding", pass_on).ignoring(&["backend_config"]),
    Lowering::general("LayoutConstraint", pass_on),
    Lowering::general("annotate_device_placement", pass_on),
    Lowering::general("xla.sdy.FuncResultSharding", pass_on),
    Lowering::single("mhlo.erf", erf),
    Lowering::single("mhlo.tan", tan),
    Lowering::multiple("mhlo.topk", top),
    Lowering::multiple("stablehlo.dynamic_top_k", |cx| {
        let (input, count) = (cx.operand(0)?, cx.cast(cx.operand(1)?, DType::I32)?);
        cx.multi(ops::TopK, [input, count])
    }),
    Lowering::multiple("stablehlo.dynamic_reduce_window", windows::dynamic),
];

pub(super) fn pass_on(cx: &Context) -> Result<Vec<Item>> {
    Ok(cx.items().to_vec())
}

fn erf(cx: &Context) -> Result<Value> {
    unary(cx, |b, x| b.op(ops::Erf, [x]))
}

fn top(cx: &Context) -> Result<Vec<Value>> {
    let (input, count) = (cx.operand(0)?, cx.int(cx.attribute("k")?));
    let extreme = if cx.attribute_or("largest", true)? {
        Extreme::Largest
    } else {
        Extreme::Smallest
    };
    Ok(extreme
        .take(cx, input, count, cx.rank(input).saturating_sub(1))?
        .into())
}

/// JAX's conditions on dynamic sizes. One that fixed sizes break is an error, and the others go.
fn shape_assertion(cx: &Context) -> Result<Vec<Item>> {
    let message: String = cx.attribute_or("error_message", String::new())?;
    let holds = cx
        .operand(0)
        .ok()
        .and_then(|condition| cx.graph().uniform(condition));
    let cause = message
        .split(" Using the following")
        .next()
        .unwrap_or_default();
    ensure!(
        holds != Some(0.0),
        "the sizes break one of JAX's conditions: {cause:?}"
    );
    Ok(Vec::new())
}
