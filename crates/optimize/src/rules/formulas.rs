//! Recognizes means and exponential functions that a model spells in arithmetic.

use litesmith_ir::ops::*;
use litesmith_ir::{Dim, Node, Op, Value};
use litesmith_tensor::DType;

use crate::matcher::{Matcher, either};
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[
    Rule {
        name: "sum-as-mean",
        rewrite: sum_as_mean,
        #[cfg(test)]
        matches: &[
            |e| e.div(e.sum(e.input(&[2, 3, 7]), &[1, 2], true)?, 21.0),
            |e| e.mul(0.25, e.sum(e.input(&[2, 4]), &[1], false)?),
            |e| {
                let x = e.input(&[2, -1]);
                e.div(
                    e.sum(x, &[1], false)?,
                    e.dim_as(DType::F32, &e.dim(x, 1)?, &[])?,
                )
            },
        ],
        #[cfg(test)]
        leaves: &[
            |e| e.div(e.sum(e.input(&[2, 7]), &[1], true)?, 6.0),
            |e| {
                let x = e.input(&[-2, -1]);
                e.div(
                    e.sum(x, &[1], false)?,
                    e.dim_as(DType::F32, &e.dim(x, 0)?, &[])?,
                )
            },
        ],
    },
    Rule {
        name: "logistic",
        rewrite: logistic,
        #[cfg(test)]
        matches: &[|e| e.div(1.0, e.add(1.0, e.exp(e.neg(e.input(&[40]))?)?)?)],
        #[cfg(test)]
        leaves: &[|e| e.div(1.0, e.add(2.0, e.exp(e.neg(e.input(&[40]))?)?)?)],
    },
    Rule {
        name: "softmax",
        rewrite: softmax,
        #[cfg(test)]
        matches: &[|e| examples::softmax(e, 1, 1)],
        #[cfg(test)]
        leaves: &[
            |e| examples::softmax(e, 0, 0),
            |e| examples::softmax(e, 1, 0),
        ],
    },
    Rule {
        name: "unshifted-softmax",
        rewrite: unshifted_softmax,
        #[cfg(test)]
        matches: &[|e| {
            let powers = e.exp(e.input(&[3, 5]))?;
            e.div(powers, e.sum(powers, &[1], true)?)
        }],
        #[cfg(test)]
        leaves: &[|e| {
            let powers = e.exp(e.input(&[3, 5]))?;
            e.div(powers, e.sum(powers, &[0], true)?)
        }],
    },
    Rule {
        name: "log-softmax",
        rewrite: log_softmax,
        #[cfg(test)]
        matches: &[|e| {
            let x = e.input(&[3, 5]);
            let shifted = e.sub(x, e.reduce_max(x, &[1], true)?)?;
            e.sub(shifted, e.log(e.sum(e.exp(shifted)?, &[1], true)?)?)
        }],
        #[cfg(test)]
        leaves: &[|e| {
            let x = e.input(&[3, 5]);
            let shifted = e.sub(x, e.reduce_max(x, &[1], true)?)?;
            e.sub(shifted, e.log(e.sum(e.exp(shifted)?, &[0], true)?)?)
        }],
    },
];

/// A sum that is divided by the number of its terms.
fn sum_as_mean(g: Matcher, node: Node) -> Option<Patch> {
    let averaged = |total, is_count: &dyn Fn(Dim) -> Option<bool>| {
        let sum = g
            .reduce(g.sole(total)?)
            .filter(|reduce| matches!(reduce.op, Reduction::Sum(_)))?;
        is_count(
            sum.axes
                .iter()
                .map(|&axis| &g.shape(sum.input)[axis])
                .product(),
        )?
        .then_some(sum)
    };
    let sum = match g.bare::<Div, 2>(node) {
        Some([total, divisor]) => averaged(total, &|count| match count.size() {
            Some(count) => Some(count > 0 && g.number(divisor, total)? == count as f64),
            None => Some(
                g.same_shape(total, g.output(node))
                    && g.dims_in(g.of::<Cast, 1>(divisor)?[0])? == [count],
            ),
        }),
        None => either(g.bare::<Mul, 2>(node)?, |total, factor| {
            averaged(total, &|count| {
                Some(
                    g.number(factor, total)? as f32
                        == (count.size().filter(|&count| count > 0)? as f32).recip(),
                )
            })
        }),
    }?;
    require!(
        g.dtype(sum.input) == DType::F32
            && !sum.axes.is_empty()
            && g.tolerates_rounding(g.output(node))
    );
    Patch::new(move |b| b.mean(sum.input, &sum.axes, sum.keep_dims))
}

/// `1 / (1 + exp(-x))`.
fn logistic(g: Matcher, node: Node) -> Option<Patch> {
    let [one, sum] = g.bare::<Div, 2>(node)?;
    let power = either(g.of::<Add, 2>(sum)?, |power, one| {
        (g.number(one, power)? == 1.0).then_some(power)
    })?;
    let [x] = g.of::<Neg, 1>(g.of::<Exp, 1>(power)?[0])?;
    require!(g.number(one, x)? == 1.0 && g.tolerates_rounding(g.output(node)));
    Patch::new(move |b| b.logistic(x))
}

/// What `op`, a reduction that keeps its axes, has reduced along the last one to give `value`.
fn along_last(g: Matcher, value: Value, op: impl Into<Op>) -> Option<Value> {
    let reduce = g.reduce(g.source(value)?)?;
    let is_last = reduce.axes == [g.rank(reduce.input).checked_sub(1)?];
    (is_last && g.dtype(value).is_float() && Op::Reduction(reduce.op) == op.into())
        .then_some(reduce.input)
}

/// The `x` in `exp(x) / sum(exp(x))` along the last axis.
fn exponent_of_shares(g: Matcher, node: Node) -> Option<Value> {
    let [powers, total] = g.bare::<Div, 2>(node)?;
    let [x] = g.of::<Exp, 1>(powers)?;
    (along_last(g, total, Sum { keep_dims: true })? == powers).then_some(x)
}

/// `exp(x - max(x)) / sum(exp(x - max(x)))` along the last axis.
fn softmax(g: Matcher, node: Node) -> Option<Patch> {
    let [x, largest] = g.of::<Sub, 2>(exponent_of_shares(g, node)?)?;
    require!(along_last(g, largest, ReduceMax { keep_dims: true })? == x);
    Patch::new(move |b| b.op(Softmax { beta: 1.0 }, [x]))
}

/// `exp(x) / sum(exp(x))`. The kernel also gives the right answer where those overflow.
fn unshifted_softmax(g: Matcher, node: Node) -> Option<Patch> {
    let x = exponent_of_shares(g, node)?;
    Patch::new(move |b| b.op(Softmax { beta: 1.0 }, [x]))
}

/// `y - log(sum(exp(y)))`, where `y` is `x - max(x)`.
fn log_softmax(g: Matcher, node: Node) -> Option<Patch> {
    let [shifted, logarithm] = g.bare::<Sub, 2>(node)?;
    let powers = along_last(
        g,
        g.sole_of::<Log, 1>(logarithm)?[0],
        Sum { keep_dims: true },
    )?;
    let [x, largest] = g.of::<Sub, 2>(shifted)?;
    require!(
        g.sole_of::<Exp, 1>(powers)? == [shifted]
            && along_last(g, largest, ReduceMax { keep_dims: true })? == x
    );
    Patch::new(move |b| b.op(LogSoftmax, [x]))
}

#[cfg(test)]
mod examples {
    use litesmith_ir::{Result, Value};

    use crate::rule::example::Example;

    pub fn softmax(e: &Example, sum_axis: usize, max_axis: usize) -> Result<Value> {
        let x = e.input(&[4, 4]);
        let powers = e.exp(e.sub(x, e.reduce_max(x, &[max_axis], true)?)?)?;
        e.div(powers, e.sum(powers, &[sum_axis], true)?)
    }
}
