//! Brings the huge constants that mask a softmax within float16's range.

use litesmith_engine::fold;
use litesmith_ir::ops::{Binary, Quantizing, Softmax};
use litesmith_ir::{Builder, Graph, Node, Notice, Op, Use};
use litesmith_tensor::DType;

use super::{LARGEST, notice};

/// What a mask's constant becomes. Its exponential is still 0, and it needs no rescaling.
const MASK: f64 = 12000.0;

/// A huge mask swallows the logit that it is added to, so a row that is masked throughout comes out
/// uniform. Raising all masked logits to one floor keeps that.
const FLOOR: f64 = -MASK / 2.0;

/// A mask reaches its softmaxes through no more operators than this.
const MOST_STEPS: usize = 512;

/// Shortens every mask, and says where.
pub(super) fn shorten(graph: &mut Graph) -> Vec<Notice> {
    let (mut floored, mut notices) = (Vec::new(), Vec::new());
    for node in graph.walk(graph.body()) {
        let Some(position) = huge_operand(graph, node) else {
            continue;
        };
        let Some(softmaxes) = softmaxes_after(graph, node) else {
            continue;
        };
        limit(graph, Use { node, position }, -MASK, Some(MASK));
        for softmax in softmaxes {
            if !floored.contains(&softmax) {
                floored.push(softmax);
                limit(
                    graph,
                    Use {
                        node: softmax,
                        position: 0,
                    },
                    FLOOR,
                    None,
                );
            }
        }
        let message = format!("a softmax's mask is cut to {MASK}, to stay within float16");
        notices.push(notice(message, graph.location(node)));
    }
    notices
}

fn limit(graph: &mut Graph, at: Use, least: f64, most: Option<f64>) {
    let value = graph.operands(at.node)[at.position];
    let b = Builder::before(graph, at.node, fold);
    let limited = match most {
        Some(most) => b.clamp(value, least, most),
        None => b.maximum(value, least),
    };
    graph.set_operand(at, limited.expect("floats can be compared"));
}

fn huge_operand(graph: &Graph, node: Node) -> Option<usize> {
    let is_huge = |&value: &_| {
        let tensor = graph
            .constant(value)
            .filter(|c| c.dtype() == DType::F32)
            .map(|c| c.tensor());
        let is_beyond = |number: &f32| f64::from(number.abs()) > LARGEST;
        tensor.is_some_and(|tensor| {
            tensor
                .values::<f32>()
                .is_ok_and(|all| all.iter().any(is_beyond))
        })
    };
    passes_masks(graph.op(node)).then(|| graph.operands(node).iter().position(is_huge))?
}

fn passes_masks(op: &Op) -> bool {
    use Binary::*;
    op.spec().quantize == Quantizing::Copies
        || matches!(
            op,
            Op::Binary(Add(_) | Sub(_) | Mul(_) | Maximum(_) | Minimum(_))
        )
}

/// The softmaxes that an operator's result flows into, if it flows nowhere else.
fn softmaxes_after(graph: &Graph, start: Node) -> Option<Vec<Node>> {
    let (mut path, mut softmaxes) = (vec![start], Vec::new());
    for step in 0..MOST_STEPS {
        let Some(&node) = path.get(step) else {
            return Some(softmaxes);
        };
        for at in graph
            .results(node)
            .iter()
            .flat_map(|&value| graph.uses(value))
        {
            let list = match graph.op(at.node) {
                op if op.get::<Softmax>().is_some_and(|op| op.beta == 1.0) => &mut softmaxes,
                op if passes_masks(op) => &mut path,
                _ => return None,
            };
            if !list.contains(&at.node) {
                list.push(at.node);
            }
        }
    }
    None
}
