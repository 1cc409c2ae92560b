//! Passes the outer values that regions use as arguments, since a subgraph can see no others.

use litesmith_ir::ops::{Custom, If, Kept, Maximum, Op, Reshape, ShapeOf, While};
use litesmith_ir::{Graph, Node, Region, Type, Use, Value};
use litesmith_tensor::{DType, Tensor};
use rustc_hash::FxHashMap;

/// Leaves no region that uses a value from outside, constants aside.
pub(crate) fn close_regions(graph: &mut Graph) {
    // Inner operators go first: what they capture is then an operand, which the outer ones see.
    for node in graph.walk(graph.body()).into_iter().rev() {
        if graph.op(node).is::<If>() || graph.op(node).is::<While>() {
            close(graph, node);
        }
        if graph.op(node).is::<While>() {
            keep_dynamic(graph, node);
        }
    }
}

fn close(graph: &mut Graph, node: Node) {
    let captured = graph.captures(node);
    let is_loop = graph.op(node).is::<While>();
    for &value in &captured {
        graph.add_operand(node, value);
        if is_loop {
            graph.add_result(node, graph.ty(value).clone());
        }
    }
    for (index, region) in graph.regions(node).to_vec().into_iter().enumerate() {
        let parameters = pass_in(graph, region, &captured);
        if is_loop && index == 1 {
            for parameter in parameters {
                graph.add_operand(graph.terminator(region), parameter);
            }
        }
    }
}

/// LiteRT takes a loop's shapes to be fixed if a first axis only goes between 0 and 1 in the first
/// iteration, and then fails. A reshape to sizes that it cannot foresee shows that they are not.
fn keep_dynamic(graph: &mut Graph, node: Node) {
    let body = graph.regions(node)[1];
    let end = graph.terminator(body);
    let may_mislead = |&position: &usize| {
        let lists = [
            graph.operands(node),
            graph.parameters(body),
            graph.yields(body),
        ];
        let sizes = lists.map(|values| graph.shape(values[position]).first());
        let [Some(initial), Some(before), Some(after)] = sizes else {
            return false;
        };
        *initial == 0 && before != after || initial.bounds().0 <= 1 && before.differs_from(after)
    };
    let Some(position) = (0..graph.operands(node).len()).find(may_mislead) else {
        return;
    };
    let value = graph.yields(body)[position];
    let (ty, sizes) = (
        graph.ty(value).clone(),
        Type::fixed(DType::I32, &[graph.rank(value)]),
    );
    let zero = graph.add_constant(Tensor::scalar(0_i32).into());
    let mut add = |op: Op, operands: &[Value], ty| {
        let added = graph.insert(end, op, operands, graph.location(node).clone());
        graph.add_result(added, ty)
    };
    let shape = add(
        ShapeOf {
            output_type: DType::I32,
        }
        .into(),
        &[value],
        sizes.clone(),
    );
    let unforeseen = add(Maximum.into(), &[shape, zero], sizes);
    let reshaped = add(Reshape.into(), &[value, unforeseen], ty);
    graph.set_operand(
        Use {
            node: end,
            position,
        },
        reshaped,
    );
}

/// Gives a region a parameter for each of `captured`, and uses those in their place.
fn pass_in(graph: &mut Graph, region: Region, captured: &[Value]) -> Vec<Value> {
    let add = |&value: &Value| graph.add_parameter(region, graph.ty(value).clone());
    let parameters: Vec<_> = captured.iter().map(add).collect();
    let inside: FxHashMap<_, _> = captured.iter().zip(&parameters).collect();
    for node in graph
        .nodes(region)
        .chain([graph.terminator(region)])
        .collect::<Vec<_>>()
    {
        for position in 0..graph.operands(node).len() {
            if let Some(&&parameter) = inside.get(&graph.operands(node)[position]) {
                graph.set_operand(Use { node, position }, parameter);
            }
        }
    }
    parameters
}

/// Hands each kept operator to the application. Its body, which may use any value, goes.
pub(crate) fn drop_bodies(graph: &mut Graph) {
    for node in graph.walk(graph.body()) {
        let Some(Kept { code, options, .. }) = graph
            .get(node)
            .filter(|_| graph.parent(node).is_some())
            .cloned()
        else {
            continue;
        };
        let op = Custom {
            code,
            options,
            stateless: true,
            ..Custom::default()
        };
        let (operands, location) = (graph.operands(node).to_vec(), graph.location(node).clone());
        let custom = graph.insert(node, op.into(), &operands, location);
        for old in graph.results(node).to_vec() {
            let new = graph.add_result(custom, graph.ty(old).clone());
            graph.replace(old, new);
        }
        graph.erase(node);
    }
}
