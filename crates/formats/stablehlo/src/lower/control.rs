//! Branches, loops, composites, tuples and tokens.

use litesmith_lower::source::{Attribute, Node};

use super::calls;
use super::prelude::*;
use crate::REGIONS;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::general("if", |cx| branch(cx, &[])).despite_failures(),
    Lowering::general("case", case).despite_failures(),
    Lowering::general("while", repeat).despite_failures(),
    Lowering::general("composite", composite).ignoring(&["version"]),
    Lowering::multiple("map", |cx| {
        apply(cx, regions::<1>(cx)?[0], &own_operands(cx)?)
    })
    .ignoring(&["dimensions"]),
    Lowering::general("optimization_barrier", calls::pass_on).despite_failures(),
    Lowering::general("tuple", |cx| Ok(vec![Item::Tuple(cx.all_operands()?)])),
    Lowering::single("get_tuple_element", |cx| {
        match (cx.item(0)?, cx.attribute::<usize>("index")?) {
            (Item::Tuple(values), index) if index < values.len() => Ok(values[index]),
            (item, index) => Err(fault!("{} has no element {index}", item.kind())),
        }
    }),
    Lowering::general("create_token", |_| Ok(vec![Item::Unused])),
    Lowering::general("after_all", |_| Ok(vec![Item::Unused])),
    Lowering::single("partition_id", |cx| cx.scalar(DType::U32, 0.0)),
    Lowering::single("replica_id", |cx| cx.scalar(DType::U32, 0.0)),
];

/// Runs one of the node's two regions on `arguments`, as its first input decides.
pub fn branch(cx: &Context, arguments: &[Item]) -> Result<Vec<Item>> {
    let [then, otherwise] = regions(cx)?;
    cx.branch(cx.item(0)?, &|| enter(cx, then, arguments), &|| {
        enter(cx, otherwise, arguments)
    })
}

fn case(cx: &Context) -> Result<Vec<Item>> {
    let branches: Vec<FunctionId> = cx.attribute(REGIONS)?;
    cx.choose(cx.item(0)?, branches.len(), &|number| {
        enter(cx, branches[number], &[])
    })
}

/// Runs the node's second region on its own results while the first holds of them.
pub fn repeat(cx: &Context) -> Result<Vec<Item>> {
    let ([condition, body], (initial, _)) = (regions(cx)?, inputs(cx));
    let counts = [condition, body].map(|region| cx.function(region).results.len());
    ensure!(
        counts == [1, initial.len()],
        "its regions give the wrong numbers of results"
    );
    cx.repeat_while(initial, &|state| enter(cx, condition, state), &|state| {
        enter(cx, body, state)
    })
}

/// A composite is its decomposition, unless it is a function that has a better form.
fn composite(cx: &Context) -> Result<Vec<Item>> {
    let (name, decomposition): (String, _) =
        (cx.attribute("name")?, cx.attribute("decomposition")?);
    let attributes = match cx.optional("composite_attributes")? {
        Some(Attribute::Map(attributes)) => attributes,
        _ => Vec::new(),
    };
    let is_known = |operator: &&str| {
        calls::FUNCTIONS
            .iter()
            .any(|known| known.operator() == *operator)
    };
    let is_float = |operands: Vec<Value>| matches!(operands[..], [only] if cx.dtype(only).is_float() && cx.dtype(only) != DType::F64);
    match name.strip_prefix("chlo.").filter(is_known) {
        Some(operator) if cx.all_operands().is_ok_and(is_float) => {
            let part = Node {
                domain: "chlo".into(),
                operator: operator.into(),
                attributes,
                ..Node::default()
            };
            cx.lower_part(&part, cx.items().to_vec())
        }
        _ => cx.call(decomposition, cx.items()),
    }
}
