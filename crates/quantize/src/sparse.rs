//! Storing pruned weights without their zeros, where that makes the file smaller.

mod encoding;
mod route;

use std::collections::hash_map::Entry;

use litesmith_ir::ops::{Densify, Reshape};
use litesmith_ir::{Builder, Graph, Location, Model, Node, Notice, Quantization, Use, Value};
use litesmith_tensor::{Constant, DType, limits};
use rustc_hash::{FxHashMap, FxHashSet};

use encoding::{Block, Pattern};
use route::Route;

use crate::Result;

/// About the bytes of one more operator with its result, and of the tables of a sparse tensor.
const OVERHEAD: usize = 256;

/// Stores the pruned constants of a model sparse.
pub(crate) fn store(model: &mut Model) -> Result<()> {
    let (mut notices, mut any) = (Vec::new(), false);
    for graph in model.graphs_mut() {
        let mut seen = FxHashSet::default();
        for node in graph.walk(graph.body()) {
            for value in graph.operands(node).to_vec() {
                if seen.insert(value) {
                    any |= store_constant(graph, node, value, &mut notices)?;
                }
            }
        }
    }
    if !any && notices.is_empty() {
        let message = "no weights have enough zeros to be smaller in sparse form".to_owned();
        let location = Location::default();
        notices.push(Notice { message, location });
    }
    model.notices.append(&mut notices);
    Ok(())
}

/// Returns whether the constant is now sparse. `node` is its first user.
fn store_constant(
    graph: &mut Graph,
    node: Node,
    value: Value,
    notices: &mut Vec<Notice>,
) -> Result<bool> {
    if graph.sparsity(value).is_some() {
        return Ok(true);
    }
    let is_candidate = |constant: &&Constant| {
        let dense = [DType::F32, DType::F16, DType::I8].contains(&constant.dtype());
        dense && constant.shape().len() >= 2 && constant.byte_len() > 2 * OVERHEAD
    };
    let Some(constant) = graph.constant(value).filter(is_candidate).cloned() else {
        return Ok(false);
    };
    let pattern = Pattern::of(&constant.tensor());
    constant.release();
    let Some(pattern) = pattern else {
        return Ok(false);
    };
    let (route, location) = (Route::of(graph, value), graph.location(node).clone());
    // Each tensor between the constant and its layer repeats the scales and the zero points.
    let operator = match graph.ty(value).quantization.as_deref() {
        Some(Quantization::PerAxis { scales, .. }) => OVERHEAD + 12 * scales.len(),
        _ => OVERHEAD,
    };
    let operators = 1 + usize::from(route == Route::Hidden);
    let sized = |block: Block| Some((pattern.bytes(block)? + OVERHEAD, block));
    let smaller = |&(bytes, _): &(usize, Block)| {
        // The reader refuses a constant that is nearly all zeros, as it might be a bomb.
        let is_readable = constant.byte_len() / limits::SPARSE_GROWTH < bytes / 8;
        bytes < constant.byte_len() && (is_readable || constant.byte_len() <= limits::FOLDED_GROWTH)
    };
    let densified = Block::all().filter_map(sized);
    let densified = densified.map(|(bytes, block)| (bytes + operators * operator, block));
    let densified = densified.filter(smaller).min();
    let direct = route::kernel_blocks(graph, value)
        .into_iter()
        .filter_map(sized);
    // A sparse kernel also saves memory and work, which is worth a few bytes.
    let is_close =
        |&(bytes, _): &(usize, Block)| densified.is_none_or(|(best, _)| bytes <= best + best / 16);
    let direct = direct.filter(smaller).min().filter(is_close);
    let Some((_, block)) = direct.or(densified) else {
        return Ok(false);
    };
    let mut notify = |message: &str| {
        let (message, location) = (message.to_owned(), location.clone());
        notices.push(Notice { message, location });
    };
    match (direct, route) {
        (Some(_), _) => notify(
            "a dense layer with sparse weights runs in LiteRT's sparse kernel, not in XNNPACK",
        ),
        (None, Route::Hidden) => {
            notify("XNNPACK cannot unpack such a layer's sparse int8 weights, so it runs slower")
        }
        (None, Route::Closed) => {
            notify("pruned weights stay dense, since LiteRT would misread them in sparse form");
            return Ok(false);
        }
        (None, Route::Open) => {}
    }
    let sparse = graph.add_quantized(constant.clone(), graph.ty(value).quantization.clone());
    graph.set_sparsity(sparse, pattern.encode(&constant, block));
    match direct {
        Some(_) => graph.replace(value, sparse),
        None => densify(graph, value, sparse, route)?,
    }
    Ok(true)
}

/// Makes the users of a dense constant read a DENSIFY of the sparse one, one in each region.
fn densify(graph: &mut Graph, dense: Value, sparse: Value, route: Route) -> Result<()> {
    let (ty, uses) = (graph.ty(dense).clone(), graph.uses(dense).to_vec());
    let mut unpacked = FxHashMap::default();
    for at @ Use { node, .. } in uses {
        let region = graph.parent(node).unwrap_or(graph.body());
        if let Entry::Vacant(slot) = unpacked.entry(region) {
            let location = graph.location(node).clone();
            let b = Builder::before(graph, graph.first(region), litesmith_engine::fold);
            b.locate(location);
            let mut value = b.declare(Densify, &[sparse], &[], vec![ty.clone()])?[0];
            if route == Route::Hidden {
                let sizes = b.dims_value(&ty.shape, &[])?;
                value = b.declare(Reshape, &[value, sizes], &[], vec![ty.clone()])?[0];
            }
            slot.insert(value);
        }
        graph.set_operand(at, unpacked[&region]);
    }
    Ok(())
}
