//! Nodes that are left to the runtime, in the form that TensorFlow's converter gives them.

pub mod flexbuffer;
pub(super) mod options;
mod shapes;

use litesmith_ir::Type;
use litesmith_lower::source::PartialShape;
use litesmith_tensor::Bytes;
use prost::Message;

use super::prelude::*;
use crate::definitions::Definitions;
use crate::proto::{ListValue, NodeDef, decode};
use crate::{Flaw, tensor};

/// Declares the types of the results of a node whose operator the file does not define.
pub(crate) const RESULT_TYPES: &str = "_output_types";
/// What TensorFlow had inferred of the shapes of a node's results.
pub(crate) const RESULT_SHAPES: &str = "_output_shapes";

/// The node as a Flex operator, or else as a custom one.
pub(super) fn keep(
    cx: &Context,
    definitions: &Definitions,
    known: Option<Vec<Type>>,
) -> Result<Vec<Value>> {
    let mut node = source(cx)?;
    let definition = definitions.find(&node.op);
    let numbers = match &definition {
        Some(definition) => {
            definition.complete(&mut node);
            definition.result_types(&node)
        }
        None => undefined_types(cx, &node)?,
    };
    let dtypes = dtypes(&numbers)?;
    ensure!(
        !dtypes.contains(&DType::Resource),
        "it cannot be left to the runtime, because nothing would fill its resource"
    );
    let mut values = cx.node().attributes.iter().map(|(_, value)| value);
    ensure!(
        values.all(|value| value.functions().next().is_none()),
        "it cannot be left to the runtime, because it calls a function"
    );
    let types = match known.filter(|known| known.iter().map(|ty| &ty.dtype).eq(&dtypes)) {
        Some(types) => types,
        None => result_types(cx, &node, dtypes, shapes::infer(cx, &node)),
    };

    let (allowed, is_stock) = (cx.allowed(), Definitions::is_in_stock_delegate(&node.op));
    let is_flex = allowed.flex && (is_stock || !allowed.custom);
    ensure!(
        !is_flex || definition.is_some(),
        "TensorFlow does not define it, so it needs --allow-custom"
    );
    ensure!(
        !is_flex || !node.op.contains("PyFunc"),
        "it calls Python code, which the model does not hold"
    );
    if is_flex && !is_stock {
        let operator = node.op.escape_debug();
        cx.notice(format!(
            "the stock Flex delegate for phones lacks {operator}"
        ));
    }
    node.attr.retain(|entry| !entry.key.starts_with(b"_"));
    node.attr.sort_by(|a, b| a.key.cmp(&b.key));
    let (code, options) = match is_flex {
        true => (
            [ops::Custom::FLEX_PREFIX, &node.op].concat(),
            flex_options(cx, node),
        ),
        false => (
            node.op.clone(),
            options::encode(options::fields(cx, &node)?),
        ),
    };
    let stateless = definition.is_some_and(|definition| !definition.is_stateful);
    custom(cx, code, options, stateless, types)
}

/// A custom operator on the node's inputs.
pub(super) fn custom(
    cx: &Context,
    code: String,
    options: Bytes,
    stateless: bool,
    types: Vec<Type>,
) -> Result<Vec<Value>> {
    let op = ops::Custom {
        code,
        options,
        stateless,
        ..Default::default()
    };
    cx.declare(op, &cx.all_operands()?, &[], types)
}

/// The node as the file has it.
pub(super) fn source(cx: &Context) -> Result<NodeDef> {
    decode(&cx.node().encoded).map_err(faulty)
}

fn faulty(flaw: Flaw) -> litesmith_ir::Fault {
    fault!("{flaw}")
}

/// A list attribute, which is empty if it is absent.
pub(super) fn list(node: &NodeDef, name: &str) -> ListValue {
    let value = node.attribute(name).and_then(|value| value.list);
    value.unwrap_or_default()
}

pub(super) fn dtypes(numbers: &[i32]) -> Result<Vec<DType>> {
    let dtype = |&number| tensor::dtype(number).map_err(faulty);
    numbers.iter().map(dtype).collect()
}

fn undefined_types(cx: &Context, node: &NodeDef) -> Result<Vec<i32>> {
    let lists = [RESULT_TYPES, "Tout"].map(|name| list(node, name).r#type);
    let numbers = lists.into_iter().find(|numbers| !numbers.is_empty());
    let numbers = numbers.ok_or_else(|| {
        fault!("nothing defines its results; export a SavedModel, or give the node {RESULT_TYPES}")
    })?;
    ensure!(
        numbers.len() == 1 || cx.location().function().is_none(),
        "a function names its results, which nothing defines; export a SavedModel"
    );
    Ok(numbers)
}

/// The results' types, from the shapes that we have `inferred` and those that the node states.
pub(super) fn result_types(
    cx: &Context,
    node: &NodeDef,
    dtypes: Vec<DType>,
    inferred: Vec<Vec<Dim>>,
) -> Vec<Type> {
    let stated = list(node, RESULT_SHAPES).shape;
    let mut inferred = inferred.into_iter();
    let ty = |(position, dtype): (usize, DType)| {
        let stated = stated.get(position).and_then(|shape| shape.sizes());
        let ty = match inferred.next() {
            Some(dims) => Type::new(dtype, dims),
            None => Type::unranked(dtype),
        };
        narrowed(cx, ty, PartialShape(stated))
    };
    dtypes.into_iter().enumerate().map(ty).collect()
}

/// A type, with the rank and the sizes that it leaves open taken from `stated`.
pub(super) fn narrowed(cx: &Context, ty: Type, PartialShape(stated): PartialShape) -> Type {
    let is_possible = |sizes: &Vec<Option<usize>>| {
        let least: Vec<_> = sizes.iter().map(|size| size.unwrap_or(1)).collect();
        litesmith_tensor::element_count(&least).is_ok() && (!ty.ranked || ty.rank() == sizes.len())
    };
    let Some(sizes) = stated.filter(is_possible) else {
        return ty;
    };
    let dim = |(axis, size): (usize, Option<usize>)| match (ty.shape.get(axis), size) {
        (Some(dim), _) if dim.fixed().is_some() || size.is_none() => dim.clone(),
        _ => size.map_or_else(|| cx.fresh_dim(), Dim::from),
    };
    ty.with_shape(sizes.into_iter().enumerate().map(dim).collect::<Vec<_>>())
}

/// The operator's name and the node, which the delegate connects by position and names itself.
fn flex_options(cx: &Context, mut node: NodeDef) -> Bytes {
    node.name.clear();
    node.input = vec![String::new(); cx.items().len()];
    flexbuffer::texts(&[node.op.as_bytes(), &node.encode_to_vec()])
}
