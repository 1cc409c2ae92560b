//! Computes large values at a smaller scale.
//!
//! Each value has an exponent `e`, and holds its true numbers times `2^-e`. An operator that
//! commutes with scaling passes the exponent on. Any other gets its operands at their true size.

use litesmith_engine::fold;
use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Graph, Location, Node, Op, Use, Value};
use litesmith_optimize::target::Target;
use litesmith_tensor::DType;
use rustc_hash::FxHashMap;

use super::LARGEST;
use super::measure::{Peaks, factors};

/// By what factor real data may pass what the samples have shown.
const HEADROOM: f64 = 4.0;

/// Float16 holds `2^14` and `2^-14`, so a larger change of scale takes several products.
const LONGEST_STEP: i32 = 14;

/// Numbers beyond this stand in for an infinity, and scaling would lose those beside them.
const HOPELESS: f64 = 1e15;

/// Rescales what comes near float16's limit, and returns the places where it does.
pub(super) fn rescale(graph: &mut Graph, target: &Target, peaks: &Peaks) -> Vec<Location> {
    let nodes = graph.walk(graph.body());
    let regions = nodes.iter().flat_map(|&node| graph.regions(node)).copied();
    let ends = Vec::from_iter(
        regions
            .chain([graph.body()])
            .map(|region| graph.terminator(region)),
    );
    let (mut exponents, mut places) = (FxHashMap::default(), Vec::new());
    for node in nodes.into_iter().chain(ends) {
        let scales = Scales {
            graph,
            peaks,
            exponents: &exponents,
        };
        let is_taken = graph.next(node).is_some() && target.refusal(graph, node).is_none();
        let plan = is_taken.then(|| scales.plan(node)).flatten();
        let plan = plan.unwrap_or_else(|| Plan::uniform(graph, node, 0));
        if plan.result > 0 && scales.own_need(node) > 0 {
            places.push(graph.location(node).clone());
        }
        for (position, wanted) in plan.operands.into_iter().enumerate() {
            let operand = graph.operands(node)[position];
            let change = exponents.get(&operand).unwrap_or(&0) - wanted;
            if change != 0 {
                let scaled = multiply(graph, node, operand, change);
                graph.set_operand(Use { node, position }, scaled);
            }
        }
        let floats = graph
            .results(node)
            .iter()
            .filter(|&&value| is_float(graph, value));
        exponents.extend(floats.map(|&result| (result, plan.result)));
    }
    places
}

/// `value * 2^power`, just before its user.
fn multiply(graph: &mut Graph, user: Node, mut value: Value, mut power: i32) -> Value {
    let b = Builder::before(graph, user, fold);
    while power != 0 {
        let step = power.clamp(-LONGEST_STEP, LONGEST_STEP);
        value = b
            .mul(value, 2_f64.powi(step))
            .expect("floats can be multiplied");
        power -= step;
    }
    value
}

fn is_float(graph: &Graph, value: Value) -> bool {
    value.present().is_some() && graph.dtype(value) == DType::F32
}

/// The least exponent at which a magnitude has room to spare.
fn need(peak: f64) -> i32 {
    match peak < HOPELESS {
        true => (peak * HEADROOM / LARGEST).log2().ceil().max(0.0) as i32,
        false => 0,
    }
}

/// The exponents of an operator's operands, and of its float results.
struct Plan {
    operands: Vec<i32>,
    result: i32,
}

impl Plan {
    /// One exponent for every float.
    fn uniform(graph: &Graph, node: Node, result: i32) -> Self {
        let exponent = |&value: &Value| if is_float(graph, value) { result } else { 0 };
        let operands = graph.operands(node).iter().map(exponent).collect();
        Self { operands, result }
    }
}

#[derive(Clone, Copy)]
struct Scales<'a> {
    graph: &'a Graph,
    peaks: &'a Peaks,
    exponents: &'a FxHashMap<Value, i32>,
}

impl Scales<'_> {
    /// The least exponent at which a value can be had: it is not enlarged past the limit.
    fn floor(self, value: Value) -> i32 {
        match self.exponents.get(&value) {
            Some(&exponent @ 1..) => exponent.min(need(self.peaks.of(self.graph, value))),
            _ => 0,
        }
    }

    /// The exponent that an operator's result and its partial sums call for.
    fn own_need(self, node: Node) -> i32 {
        let Some(&result) = self.graph.results(node).first() else {
            return 0;
        };
        // The bound for a sum of products is reached only in the worst order, so it has room.
        let room = if factors(self.graph, node).len() > 1 {
            HEADROOM
        } else {
            1.0
        };
        need(
            self.peaks
                .of(self.graph, result)
                .max(self.peaks.of_sums(node) / room),
        )
    }

    /// How to run an operator, if it commutes with scaling.
    fn plan(self, node: Node) -> Option<Plan> {
        let (graph, op, operands) = (self.graph, self.graph.op(node), self.graph.operands(node));
        let is_scalable = matches!(
            op.activation(),
            None | Some(Activation::None | Activation::Relu)
        );
        let mut values = operands.iter().chain(graph.results(node));
        if !is_scalable || values.any(|&value| graph.ty(value).is_quantized()) {
            return None;
        }
        let floor = operands.iter().map(|&value| self.floor(value)).max()?;
        let own = self.own_need(node);
        let power = |operands: i32, result: i32| {
            let plan = Plan::uniform(graph, node, operands);
            Some(Plan { result, ..plan })
        };
        let (root, even) = (floor.max((own + 1) / 2), (floor + 1) / 2 * 2);
        match op {
            _ if !is_float(graph, *graph.results(node).first()?) => None,
            Op::Binary(Binary::Add(_) | Binary::Sub(_))
            | Op::Reduction(
                Reduction::Mean(_) | Reduction::Sum(_) | Reduction::Cumsum(_) | Reduction::AddN(_),
            )
            | Op::Image(Image::AveragePool2d(_)) => power(floor.max(own), floor.max(own)),
            Op::Unary(Unary::Square(_)) | Op::Binary(Binary::SquaredDifference(_)) => {
                power(root, 2 * root)
            }
            Op::Unary(Unary::Sqrt(_)) => power(even, even / 2),
            Op::Unary(Unary::Rsqrt(_)) => power(even, -even / 2),
            Op::Binary(Binary::Div(_)) => {
                let divisor = self.floor(operands[1]);
                let dividend = self
                    .floor(operands[0])
                    .max(if own > 0 { own + divisor } else { 0 });
                Some(Plan {
                    operands: vec![dividend, divisor],
                    result: dividend - divisor,
                })
            }
            Op::Binary(Binary::Mul(_))
            | Op::Convolution(_)
            | Op::Matrix(Matrix::FullyConnected(_) | Matrix::BatchMatMul(_)) => {
                Some(self.product(node, own))
            }
            Op::Unary(Unary::Relu(_) | Unary::LeakyRelu(_) | Unary::Abs(_) | Unary::Neg(_))
            | Op::Binary(Binary::Maximum(_) | Binary::Minimum(_))
            | Op::Reduction(Reduction::ReduceMax(_) | Reduction::ReduceMin(_))
            | Op::Image(
                Image::MaxPool2d(_) | Image::ResizeBilinear(_) | Image::ResizeNearestNeighbor(_),
            ) => power(floor, floor),
            _ if op.spec().quantize == Quantizing::Copies => power(floor, floor),
            _ => None,
        }
    }

    /// The exponents of the factors add up. The larger factor gives way, since the smaller is
    /// nearer to losing its digits, and a bias follows the result.
    fn product(self, node: Node, own: i32) -> Plan {
        let (operands, factors) = (self.graph.operands(node), factors(self.graph, node));
        let peak = |at: usize| self.peaks.of(self.graph, operands[factors[at]]);
        let least = |at: usize| match self.graph.constant(operands[factors[at]]) {
            Some(_) if own > 0 => need(peak(at)),
            _ => self.floor(operands[factors[at]]),
        };
        let mut exponents = [least(0), least(1)];
        let held = |at: usize, exponents: [i32; 2]| peak(at) / 2_f64.powi(exponents[at]);
        let mut sizes =
            (own > exponents[0] + exponents[1]).then(|| [held(0, exponents), held(1, exponents)]);
        while let Some(sizes) = sizes.as_mut().filter(|_| own > exponents[0] + exponents[1]) {
            let larger = usize::from(sizes[1] > sizes[0]);
            sizes[larger] /= 2.0;
            exponents[larger] += 1;
        }
        let mut plan = Plan::uniform(self.graph, node, exponents[0] + exponents[1]);
        for (position, exponent) in factors.into_iter().zip(exponents) {
            plan.operands[position] = exponent;
        }
        plan
    }
}
