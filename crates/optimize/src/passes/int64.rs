//! Computes in int32 what a source computes in int64, which accelerators lack.
//!
//! Frameworks use int64 for every count and position, so most of it is small. Values that flow
//! into each other are narrowed together, or not at all: where there is a sign that they need their
//! width, as a hash does. The graph's inputs and outputs keep their types.

use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Folder, Graph, Node, Notice, Op, Origin, Use, Value};
use litesmith_tensor::DType::{self, I32, I64};
use rustc_hash::FxHashSet;

use crate::rewrite::Context;

/// By how much constant factors may enlarge values that are taken to be small.
const MOST_GROWTH: f64 = 32768.0;

const ASSUMPTION: &str = "int64 is computed in int32 for the target, which is wrong from 2^31 up";

/// Narrows what can be, and says where that rests on the values being small.
pub(crate) fn narrow_int64(graph: &mut Graph, context: &mut Context<'_>) {
    if !context.settings.target.narrows_int64 {
        return;
    }
    let mut seen = FxHashSet::default();
    for node in graph.walk(graph.body()) {
        if seen.contains(&node) || wide_values(graph, node).next().is_none() {
            continue;
        }
        let web = Web::around(graph, node, &mut seen);
        if web.may_be_narrowed(graph) {
            context.notices.extend(web.assumption(graph));
            web.narrow(graph, context.folder);
        }
    }
}

/// An operator's computed int64 operands and results.
fn wide_values(graph: &Graph, node: Node) -> impl Iterator<Item = Value> {
    let values = graph.operands(node).iter().chain(graph.results(node));
    (values.copied()).filter(|&value| graph.dtype(value) == I64 && graph.constant(value).is_none())
}

/// Operators that computed int64 values connect.
struct Web {
    nodes: Vec<Node>,
    values: Vec<Value>,
}

impl Web {
    fn around(graph: &Graph, start: Node, seen: &mut FxHashSet<Node>) -> Self {
        let (mut nodes, mut values, mut found) = (vec![start], Vec::new(), FxHashSet::default());
        seen.insert(start);
        let mut next = 0;
        while let Some(&node) = nodes.get(next) {
            for value in wide_values(graph, node).filter(|&value| found.insert(value)) {
                let users = graph.uses(value).iter().map(|at| at.node);
                let others = graph.producer(value).into_iter().chain(users);
                let end = graph.terminator(graph.body());
                nodes.extend(others.filter(|&other| other != end && seen.insert(other)));
                values.push(value);
            }
            next += 1;
        }
        Self { nodes, values }
    }

    fn may_be_narrowed(&self, graph: &Graph) -> bool {
        let is_ordinary = |&value: &Value| match *graph.origin(value) {
            Origin::Parameter(region, _) => region == graph.body(),
            _ => !graph.ty(value).is_quantized(),
        };
        let growth = self.nodes.iter().map(|&node| growth(graph, node));
        // An input that is cut down to size is an identifier or a time.
        let divides = |&node: &Node| {
            let op = graph.op(node);
            op.is::<FloorMod>() || op.is::<FloorDiv>() || op.is::<Div>()
        };
        self.values.iter().all(is_ordinary)
            && !(self.has_input(graph) && self.nodes.iter().any(divides))
            && growth
                .product::<Option<f64>>()
                .is_some_and(|growth| growth <= MOST_GROWTH)
            && !self
                .nodes
                .iter()
                .all(|&node| graph.op(node).is::<Cast>() && self.is_at_edge(graph, node))
    }

    fn has_input(&self, graph: &Graph) -> bool {
        self.values
            .iter()
            .any(|value| graph.inputs().contains(value))
    }

    /// Whether an operator reads an int64 input or gives an int64 output.
    fn is_at_edge(&self, graph: &Graph, node: Node) -> bool {
        wide_values(graph, node)
            .any(|v| graph.inputs().contains(&v) || graph.outputs().contains(&v))
    }

    /// Sizes, positions and what is copied from int32 fit. Anything else is only assumed to.
    fn assumption(&self, graph: &Graph) -> Option<Notice> {
        let is_given = self.has_input(graph);
        let may_pass = |&&node: &&Node| {
            let mut sized = graph.results(node).iter();
            let mut data = graph.operands_in_role(node, Role::Data);
            let op = graph.op(node);
            match op {
                _ if sized.all(|&value| graph.dims_in(value).is_some()) => false,
                Op::Conversion(_) if data.any(|value| graph.dtype(value).is_float()) => true,
                Op::Binary(_) | Op::Reduction(Reduction::Sum(_) | Reduction::Cumsum(_)) => true,
                _ => is_given && data.any(|value| graph.dtype(value) == I64),
            }
        };
        let &node = self.nodes.iter().find(may_pass)?;
        Some(Notice {
            message: ASSUMPTION.to_owned(),
            location: graph.location(node).clone(),
        })
    }

    fn narrow(&self, graph: &mut Graph, folder: Folder) {
        let end = graph.terminator(graph.body());
        let cast = |graph: &mut Graph, value, to, before| {
            let b = Builder::before(graph, before, folder);
            b.cast(value, to).expect("integers can be cast")
        };
        for &node in &self.nodes {
            let mut op = graph.op(node).clone();
            output_type(&mut op)
                .into_iter()
                .filter(|ty| **ty == I64)
                .for_each(|ty| *ty = I32);
            graph.set_op(node, op);
            for (position, operand) in graph.operands(node).to_vec().into_iter().enumerate() {
                if graph.dtype(operand) == I64 && graph.producer(operand).is_none() {
                    let narrow = cast(graph, operand, I32, node);
                    graph.set_operand(Use { node, position }, narrow);
                }
            }
        }
        let computed = self
            .values
            .iter()
            .filter(|&&value| graph.producer(value).is_some());
        for value in Vec::from_iter(computed.copied()) {
            graph.set_type(value, graph.ty(value).with_dtype(I32));
            for position in 0..graph.outputs().len() {
                if graph.outputs()[position] == value {
                    let wide = cast(graph, value, I64, end);
                    graph.set_operand(
                        Use {
                            node: end,
                            position,
                        },
                        wide,
                    );
                }
            }
        }
    }
}

fn output_type(op: &mut Op) -> Option<&mut DType> {
    match op {
        Op::Conversion(Conversion::Cast(Cast { to: output_type }))
        | Op::Reduction(
            Reduction::ArgMax(ArgMax { output_type }) | Reduction::ArgMin(ArgMin { output_type }),
        )
        | Op::Generation(Generation::ShapeOf(ShapeOf { output_type })) => Some(output_type),
        _ => None,
    }
}

/// By what factor an operator may enlarge small values, unless it needs all 64 bits.
fn growth(graph: &Graph, node: Node) -> Option<f64> {
    let operands = graph.operands(node);
    let mut largest = None::<f64>;
    for &operand in operands
        .iter()
        .filter(|&&v| graph.dtype(v) == I64 && graph.constant(v).is_some())
    {
        let magnitudes = graph.ints(operand)?.into_iter().map(i64::unsigned_abs);
        let magnitude = i32::try_from(magnitudes.max().unwrap_or(0)).ok()?;
        largest = Some(largest.unwrap_or(1.0).max(magnitude.into()));
    }
    let is_mask = |&value: &Value| {
        let source = graph
            .producer(value)
            .and_then(|node| graph.operands(node).first());
        source.is_some_and(|&source| graph.dtype(source) == DType::Bool)
    };
    let is_size = graph
        .results(node)
        .first()
        .is_some_and(|&v| graph.dims_in(v).is_some());
    let keeps_small = match graph.op(node) {
        Op::Binary(Binary::Mul(_)) if is_size || operands.iter().any(is_mask) => true,
        Op::Binary(Binary::Mul(_)) => return largest,
        // Adding to a large constant may pass the limit at once.
        Op::Binary(Binary::Add(_) | Binary::Sub(_)) => largest.is_none_or(|size| size < 1e9),
        Op::Binary(op) => !matches!(
            op,
            Binary::Pow(_)
                | Binary::SquaredDifference(_)
                | Binary::BitwiseXor(_)
                | Binary::RightShift(_)
        ),
        Op::Unary(op) => matches!(
            op,
            Unary::Abs(_) | Unary::Neg(_) | Unary::Sign(_) | Unary::Relu(_)
        ),
        Op::Conversion(Conversion::Cast(_)) => !matches!(
            graph.dtype(operands[0]),
            DType::U32 | DType::U64 | DType::F64
        ),
        Op::Reduction(op) => {
            use Reduction::*;
            matches!(
                op,
                Sum(_) | Cumsum(_) | ReduceMax(_) | ReduceMin(_) | ArgMax(_) | ArgMin(_) | TopK(_)
            )
        }
        Op::Generation(op) => {
            use Generation::*;
            matches!(op, ShapeOf(_) | Range(_) | Fill(_) | ZerosLike(_))
        }
        Op::Indexing(Indexing::Where(_)) => false,
        Op::Layout(_) | Op::Slicing(_) | Op::Bordering(_) | Op::Indexing(_) => true,
        _ => false,
    };
    keeps_small.then_some(1.0)
}
