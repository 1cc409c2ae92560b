//! Lowers the nodes that the user has defined, and the functions that define them.

use litesmith_ir::{Builder, Fault, Foreign, Location, Result, Value, ensure, fault};

use crate::driver::Driver;
use crate::source::{Attribute, FunctionId, Program};
use crate::{Context, Item, Lowering, Table};

/// A definition that fails is the user's to mend, so it is never left to the runtime.
pub(crate) static DEFINED: Lowering = Lowering::general("", |cx| {
    let (node, mut attributes) = (cx.node(), Vec::new());
    for (name, value) in &node.attributes {
        let _ = cx.optional::<Attribute>(name);
        // Element types follow from the operands, which some formats list among their attributes too.
        let is_of_operands = |value: &Attribute| {
            matches!(
                value,
                Attribute::Type(_) | Attribute::Declared(_) | Attribute::Input(_) | Attribute::Null
            )
        };
        let is_implied = match value {
            Attribute::List(list) => list.first().is_some_and(is_of_operands),
            value => is_of_operands(value),
        };
        if !is_implied {
            attributes.push((name.clone(), value.to_tensor()));
        }
    }
    let definitions = cx
        .allowed()
        .defined
        .0
        .as_ref()
        .ok_or_else(|| fault!("it is not defined"))?;
    let harmless = cx.driver.table.harmless(node);
    attributes.retain(|(name, _)| !harmless.contains(&&**name));
    let call = Foreign {
        domain: &node.domain,
        operator: &node.operator,
        operands: &tensors(cx)?,
        attributes,
    };
    Ok(definitions
        .build(cx, &call)?
        .into_iter()
        .map(Item::from)
        .collect())
});

/// The inputs, without the optional ones that are left off their end.
fn tensors(cx: &Context) -> Result<Vec<Value>> {
    let given = cx
        .items()
        .iter()
        .rposition(|item| *item != Item::Unused)
        .map_or(0, |last| last + 1);
    (0..given).map(|position| cx.operand(position)).collect()
}

/// Lowers a function of `program` into another graph, where all of it takes the builder's place in
/// the source. Faults name the function's own nodes.
pub fn lower_call(
    builder: &Builder,
    program: &Program,
    table: &Table,
    function: FunctionId,
    arguments: &[Value],
) -> Result<Vec<Value>> {
    let mut driver = Driver::new(program, table, builder.folder());
    let place = builder.locate(Location::default());
    builder.locate(place.clone());
    driver.place = Some(place);
    driver.state.borrow_mut().is_serving = true;
    let arguments: Vec<_> = arguments.iter().copied().map(Item::from).collect();
    let results = driver.inline(builder, function, &arguments, &|_| true)?;
    driver.require(&results);
    let fatal = driver.findings.take().fatal;
    if !fatal.is_empty() {
        let problems = driver.failures.take().report(&fatal);
        let unknown = problems
            .unsupported
            .iter()
            .map(|each| format!("{:?} is not supported, in {}", each.operator, each.location));
        let all = unknown.chain(problems.faults.iter().map(ToString::to_string));
        return Err(Fault(Vec::from_iter(all.take(2)).join(", and ")));
    }
    let tensor = |item: &Item| {
        ensure!(
            matches!(item, Item::Tensor(_)),
            "a result must be a tensor, not {}",
            item.kind()
        );
        Ok(item.value().unwrap_or(Value::ABSENT))
    };
    results.iter().map(tensor).collect()
}
