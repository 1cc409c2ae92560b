//! Passes the outer values that regions use as arguments, since a subgraph can see no others.

use litesmith_ir::ops::{If, While};
use litesmith_ir::{Graph, Node, Region, Use, Value};
use rustc_hash::FxHashMap;

/// Leaves no region that uses a value from outside, constants aside.
pub(crate) fn close_regions(graph: &mut Graph) {
    // Inner operators go first: what they capture is then an operand, which the outer ones see.
    for node in graph.walk(graph.body()).into_iter().rev() {
        if graph.op(node).is::<If>() || graph.op(node).is::<While>() {
            close(graph, node);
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
