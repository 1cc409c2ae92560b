//! Sees through arithmetic with single numbers, however it was spelled.

use litesmith_ir::ops::{Activation, Binary, Div, Mul, Unary};
use litesmith_ir::{Node, Op, Value};

use super::{Matcher, either};

/// How many operators deep a pattern looks.
const DEPTH: usize = 7;

/// Whether a number is what a formula asks for, to the five digits that people type.
pub(crate) fn is_near(found: f64, wanted: f64) -> bool {
    (found - wanted).abs() <= 2e-5 * wanted.abs()
}

/// The coefficients of `1`, `x`, `x^2` and `x^3`.
type Cubic = [f64; 4];

fn times(a: Cubic, b: Cubic) -> Option<Cubic> {
    let mut product = [0.0; 7];
    for (i, j) in (0..4).flat_map(|i| (0..4).map(move |j| (i, j))) {
        product[i + j] += a[i] * b[j];
    }
    require!(product[4..] == [0.0; 3]);
    product[..4].try_into().ok()
}

impl Matcher<'_> {
    /// The number in a float constant that leaves the shape of `like` as it is.
    pub fn number(self, constant: Value, like: Value) -> Option<f64> {
        let number = self
            .uniform(constant)
            .filter(|_| self.dtype(constant).is_float())?;
        let shape = litesmith_ir::broadcast(self.shape(constant), self.shape(like)).ok()?;
        (shape == **self.shape(like)).then_some(number)
    }

    /// An operator's result as a number times other values, none of them a product that only
    /// this one uses.
    pub fn factors(self, node: Node) -> Option<(f64, Vec<Value>)> {
        let mut product = (1.0, Vec::new());
        self.collect_factors(node, DEPTH, &mut product)?;
        Some(product)
    }

    fn collect_factors(
        self,
        node: Node,
        depth: usize,
        product: &mut (f64, Vec<Value>),
    ) -> Option<()> {
        let operands = if let Some(pair) = self.bare::<Mul, 2>(node) {
            match either(pair, |x, k| Some((x, self.number(k, x)?))) {
                Some((x, number)) => {
                    product.0 *= number;
                    vec![x]
                }
                None => pair.to_vec(),
            }
        } else {
            let [x, divisor] = self.bare::<Div, 2>(node)?;
            product.0 /= self.number(divisor, x)?;
            vec![x]
        };
        for value in operands {
            let inner = self.sole(value).filter(|_| depth > 0);
            if inner
                .and_then(|inner| self.collect_factors(inner, depth - 1, product))
                .is_none()
            {
                product.1.push(value);
            }
        }
        Some(())
    }

    /// A value as a polynomial in `x`, of the same shape.
    pub fn polynomial(self, value: Value, x: Value) -> Option<Cubic> {
        self.polynomial_within(value, x, DEPTH)
    }

    fn polynomial_within(self, value: Value, x: Value, depth: usize) -> Option<Cubic> {
        if value == x {
            return Some([0.0, 1.0, 0.0, 0.0]);
        }
        if let Some(number) = self.number(value, x) {
            return Some([number, 0.0, 0.0, 0.0]);
        }
        let node = self
            .source(value)
            .filter(|&node| depth > 0 && self.is_bare(node))?;
        let operand =
            |index: usize| self.polynomial_within(self.operands(node)[index], x, depth - 1);
        let number = || self.number(self.operands(node)[1], x);
        let sum = |a: Cubic, sign: f64, b: Cubic| std::array::from_fn(|i| a[i] + sign * b[i]);
        match self.op(node) {
            Op::Unary(Unary::Neg(_)) => Some(operand(0)?.map(|k| -k)),
            Op::Unary(Unary::Square(_)) => operand(0).and_then(|base| times(base, base)),
            Op::Binary(Binary::Add(_)) => Some(sum(operand(0)?, 1.0, operand(1)?)),
            Op::Binary(Binary::Sub(_)) => Some(sum(operand(0)?, -1.0, operand(1)?)),
            Op::Binary(Binary::Mul(_)) => times(operand(0)?, operand(1)?),
            Op::Binary(Binary::Div(_)) => times(operand(0)?, [number()?.recip(), 0.0, 0.0, 0.0]),
            Op::Binary(Binary::Pow(_)) if number() == Some(3.0) => {
                operand(0).and_then(|base| times(times(base, base)?, base))
            }
            _ => None,
        }
    }

    /// An operator as a clamp of a float value between two numbers, either perhaps infinite.
    pub fn clamp(self, node: Node) -> Option<(Value, [f64; 2])> {
        let bound = || {
            either(self.operands(node).try_into().ok()?, |x, k| {
                Some((x, self.number(k, x)?))
            })
        };
        let unary = |range| Some((self.operands(node)[0], range));
        let (x, range) = match self.op(node) {
            Op::Unary(Unary::Relu(_)) => unary([0.0, f64::INFINITY]),
            Op::Unary(Unary::Relu6(_)) => unary([0.0, 6.0]),
            Op::Unary(Unary::Relu0To1(_)) => unary([0.0, 1.0]),
            Op::Unary(Unary::ReluN1To1(_)) => unary([-1.0, 1.0]),
            Op::Binary(Binary::Maximum(_)) => bound().map(|(x, low)| (x, [low, f64::INFINITY])),
            Op::Binary(Binary::Minimum(_)) => {
                bound().map(|(x, high)| (x, [f64::NEG_INFINITY, high]))
            }
            _ => None,
        }?;
        (self.dtype(x).is_float() && range[0] <= range[1]).then_some((x, range))
    }

    /// An operator as an activation that a kernel can apply to its own result.
    pub fn fusable_activation(self, node: Node) -> Option<(Value, Activation)> {
        let (x, range) = self.clamp(node)?;
        let mut clamps = [Activation::Relu, Activation::Relu6, Activation::ReluN1To1].into_iter();
        let fits =
            |clamp: &Activation| clamp.bounds().map(|ends| ends.map(f64::from)) == Some(range);
        Some((x, clamps.find(fits)?))
    }
}
