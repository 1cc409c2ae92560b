//! The `arith` dialect, on numbers and on tensors alike.

use super::broadcasting::pointwise;
use super::elementwise::{self, binary, unary};
use super::prelude::*;
use super::{bits, layout};

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("constant", layout::constant),
    Lowering::single("addf", |cx| binary(cx, elementwise::add)),
    Lowering::single("addi", |cx| {
        binary(cx, |b, x, y| {
            if b.dtype(x) == DType::Bool {
                bits::xor(b, x, y)
            } else {
                b.add(x, y)
            }
        })
    }),
    Lowering::single("subf", |cx| binary(cx, elementwise::subtract)),
    Lowering::single("subi", |cx| binary(cx, elementwise::subtract)),
    Lowering::single("mulf", |cx| binary(cx, elementwise::multiply)),
    Lowering::single("muli", |cx| binary(cx, elementwise::multiply)),
    Lowering::single("divf", |cx| binary(cx, elementwise::divide)),
    Lowering::single("divsi", |cx| binary(cx, elementwise::divide)),
    Lowering::single("floordivsi", |cx| binary(cx, |b, x, y| b.floor_div(x, y))),
    Lowering::single("remf", |cx| {
        binary(cx, litesmith_compose::elementary::remainder)
    }),
    Lowering::single("remsi", |cx| {
        binary(cx, litesmith_compose::elementary::remainder)
    }),
    Lowering::single("negf", |cx| unary(cx, elementwise::negate)),
    Lowering::single("maximumf", |cx| binary(cx, elementwise::maximum)),
    Lowering::single("maxsi", |cx| binary(cx, |b, x, y| b.maximum(x, y))),
    Lowering::single("minimumf", |cx| binary(cx, elementwise::minimum)),
    Lowering::single("minsi", |cx| binary(cx, |b, x, y| b.minimum(x, y))),
    Lowering::single("andi", |cx| binary(cx, bits::and)),
    Lowering::single("ori", |cx| binary(cx, bits::or)),
    Lowering::single("xori", |cx| binary(cx, bits::xor)),
    Lowering::single("select", elementwise::select),
    Lowering::single("extf", elementwise::convert),
    Lowering::single("truncf", elementwise::convert),
    Lowering::single("trunci", convert_signed),
    Lowering::single("extsi", convert_signed),
    Lowering::single("index_cast", convert_signed),
    Lowering::single("sitofp", convert_signed),
    Lowering::single("fptosi", convert_signed),
    Lowering::single("cmpi", |cx| {
        compare(cx, &["eq", "ne", "slt", "sle", "sgt", "sge"])
    }),
    Lowering::single("cmpf", |cx| {
        compare(
            cx,
            &[
                "", "oeq", "ogt", "oge", "olt", "ole", "", "", "", "", "", "", "", "une",
            ],
        )
    }),
];

/// As a signed integer a set bit is -1, which a cast of truth values would not give.
fn convert_signed(cx: &Context) -> Result<Value> {
    ensure!(
        cx.dtype(cx.operand(0)?) != DType::Bool && result_dtype(cx, 0)? != DType::Bool,
        "i1 is not supported"
    );
    elementwise::convert(cx)
}

/// The custom form names a predicate, and the generic form gives its position in `predicates`.
fn compare(cx: &Context, predicates: &[&str]) -> Result<Value> {
    let numbered = cx
        .attribute::<usize>("predicate")
        .ok()
        .and_then(|number| predicates.get(number));
    let name = numbered.map_or_else(|| cx.attribute("predicate"), |&name| Ok(name.to_owned()))?;
    ensure!(
        !name.is_empty() && predicates.contains(&&*name),
        "this predicate is not supported"
    );
    let direction = name[name.len() - 2..].to_uppercase();
    pointwise(cx, cx.operands()?, |[x, y]| {
        elementwise::compared(cx, x, y, &direction)
    })
}
