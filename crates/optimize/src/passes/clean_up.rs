//! Folds constants, merges common subexpressions and removes dead code.

use litesmith_ir::ops::{Cast, Effect, Generation};
use litesmith_ir::{Builder, Folder, Graph, Node, Op, Region, Value};
use litesmith_tensor::DType;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The operators seen so far, by name and operands. Those of a region leave with it.
type Seen = FxHashMap<(&'static str, SmallVec<[Value; 4]>), SmallVec<[Node; 1]>>;

/// How many operators with the same name and operands, but other attributes, are compared.
const MOST_ALIKE: usize = 16;

/// Folds constants, merges common subexpressions and removes dead code.
pub(crate) fn clean_up(graph: &mut Graph, folder: Folder) {
    merge_twins(graph, graph.body(), folder, &mut Seen::default());
    for node in graph.walk(graph.body()).into_iter().rev() {
        graph.erase_if_dead(node);
    }
}

fn merge_twins(graph: &mut Graph, region: Region, folder: Folder, seen: &mut Seen) {
    let mut added = Vec::new();
    for node in graph.nodes(region).collect::<Vec<_>>() {
        if graph.parent(node).is_none() || fold_constants(graph, node, folder) {
            continue;
        }
        for inner in graph.regions(node).to_vec() {
            merge_twins(graph, inner, folder, seen);
        }
        if !graph.regions(node).is_empty() || graph.effect(node) != Effect::None {
            continue;
        }
        let key = (graph.op(node).spec().name, graph.operands(node).into());
        let alike = seen.entry(key.clone()).or_default();
        match alike
            .iter()
            .take(MOST_ALIKE)
            .find(|&&earlier| is_twin(graph, earlier, node))
        {
            Some(&twin) => replace(graph, node, graph.results(twin).to_vec()),
            None => {
                alike.push(node);
                added.push(key);
            }
        }
    }
    if graph.owner(region).is_some() {
        for key in added {
            seen.entry(key).or_default().pop();
        }
    }
}

/// Whether two operators with the same operands give the same results.
fn is_twin(graph: &Graph, a: Node, b: Node) -> bool {
    let storage = |&value: &Value| (graph.dtype(value), &graph.ty(value).quantization);
    graph.op(a) == graph.op(b)
        && graph
            .results(a)
            .iter()
            .map(storage)
            .eq(graph.results(b).iter().map(storage))
}

fn replace(graph: &mut Graph, node: Node, values: Vec<Value>) {
    for (old, new) in graph.results(node).to_vec().into_iter().zip(values) {
        graph.replace(old, new);
    }
    graph.erase(node);
}

/// Replaces an operator with constants, if its results are known. Says whether it did.
pub(crate) fn fold_constants(graph: &mut Graph, node: Node, folder: Folder) -> bool {
    let constant = |&value: &Value| value == Value::ABSENT || graph.constant(value).is_some();
    let reads_only_sizes = matches!(
        graph.op(node),
        Op::Generation(Generation::ShapeOf(_) | Generation::RankOf(_) | Generation::ZerosLike(_))
    );
    let quantized = |&value: &Value| graph.ty(value).is_quantized();
    let known = reads_only_sizes || graph.operands(node).iter().all(constant);
    // CAST is to bfloat16 weights what DEQUANTIZE is to float16 ones.
    let widens = graph.op(node).is::<Cast>() && graph.dtype(graph.operands(node)[0]) == DType::BF16;
    if !known || widens || graph.results(node).iter().any(quantized) {
        return false;
    }
    let (op, operands) = (graph.op(node).clone(), graph.operands(node).to_vec());
    let declared: Vec<_> = graph
        .results(node)
        .iter()
        .map(|&value| graph.dtype(value))
        .collect();
    let builder = Builder::before(graph, node, folder);
    let types = builder.infer(&op, &operands).ok().flatten();
    let types = types.filter(|types| types.iter().map(|ty| ty.dtype).eq(declared));
    let constants = types.and_then(|types| builder.fold(&op, &operands, &types));
    constants
        .map(|constants| replace(graph, node, constants))
        .is_some()
}
