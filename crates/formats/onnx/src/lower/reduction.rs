//! Reductions, running sums and rankings.

use litesmith_compose::elementary::log_add_exp;
use litesmith_compose::segments::{Combination, Segments};
use litesmith_compose::{Extreme, Scan};

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("ArgMax", |cx| position(cx, Extreme::Largest)),
    Lowering::single("ArgMin", |cx| position(cx, Extreme::Smallest)),
    Lowering::single("CumProd", running_product),
    Lowering::single("CumSum", running_sum),
    Lowering::single("LogCumSumExp", running_log_sum_exp),
    Lowering::single("ReduceL1", |cx| {
        Reduce::of(cx)?.sum(cx.abs(cx.operand(0)?)?)
    }),
    Lowering::single("ReduceL2", |cx| {
        on_reals(cx, &|reduce, x| cx.sqrt(reduce.sum(cx.square(x)?)?))
    }),
    Lowering::single("ReduceLogSum", |cx| {
        on_reals(cx, &|reduce, x| cx.log(reduce.sum(x)?))
    }),
    Lowering::single("ReduceLogSumExp", |cx| {
        on_reals(cx, &|reduce, x| log_sum_exp(cx, reduce, x))
    }),
    Lowering::single("ReduceMax", |cx| extreme(cx, Extreme::Largest)),
    Lowering::single("ReduceMean", |cx| {
        Reduce::of(cx)?.by(cx.operand(0)?, |keep_dims| ops::Mean { keep_dims })
    }),
    Lowering::single("ReduceMin", |cx| extreme(cx, Extreme::Smallest)),
    Lowering::single("ReduceProd", |cx| {
        Reduce::of(cx)?.by(cx.operand(0)?, |keep_dims| ops::ReduceProd { keep_dims })
    }),
    Lowering::single("ReduceSum", |cx| Reduce::of(cx)?.sum(cx.operand(0)?)),
    Lowering::single("ReduceSumSquare", |cx| {
        Reduce::of(cx)?.sum(cx.mul(cx.operand(0)?, cx.operand(0)?)?)
    }),
    Lowering::multiple("TopK", top).ignoring(&["sorted"]),
    Lowering::multiple("Unique", unique),
];

/// The axes that a node reduces.
struct Reduce<'a, 'g> {
    cx: &'a Context<'a, 'g>,
    axes: Vec<usize>,
    keep_dims: bool,
}

impl<'a, 'g> Reduce<'a, 'g> {
    fn of(cx: &'a Context<'a, 'g>) -> Result<Self> {
        let rank = cx.rank(cx.operand(0)?);
        let is_empty = cx.given(1)?.is_some_and(|axes| cx.shape(axes).count() == 0);
        let listed = if is_empty {
            None
        } else {
            cx.listed("axes", 1)?
        };
        let axes = listed
            .into_iter()
            .flatten()
            .map(|axis| resolve_axis(axis, rank));
        let mut axes = axes.collect::<Result<Vec<_>>>()?;
        if !cx.flag("noop_with_empty_axes", false)? && axes.is_empty() {
            axes.extend(0..rank);
        }
        axes.sort_unstable();
        axes.dedup();
        Ok(Self {
            cx,
            axes,
            keep_dims: cx.flag("keepdims", true)?,
        })
    }

    fn by<T: Into<litesmith_ir::Op>>(&self, x: Value, op: fn(bool) -> T) -> Result<Value> {
        match self.axes.is_empty() {
            true => Ok(x),
            false => self
                .cx
                .op(op(self.keep_dims), [x, self.cx.axes(&self.axes)]),
        }
    }

    fn sum(&self, x: Value) -> Result<Value> {
        self.by(x, |keep_dims| ops::Sum { keep_dims })
    }
}

/// Integers are reduced as floats, and the result is truncated.
fn on_reals(cx: &Context, work: &dyn Fn(&Reduce, Value) -> Result<Value>) -> Result<Value> {
    let x = cx.operand(0)?;
    let real = if cx.dtype(x).is_float() {
        x
    } else {
        cx.cast(x, DType::F32)?
    };
    cx.cast(work(&Reduce::of(cx)?, real)?, cx.dtype(x))
}

fn log_sum_exp(cx: &Context, reduce: &Reduce, x: Value) -> Result<Value> {
    if reduce.axes.is_empty() {
        return Ok(x);
    }
    // An infinite shift would give no number.
    let shift = cx.clamp(
        cx.reduce_max(x, &reduce.axes, true)?,
        f64::from(f32::MIN),
        f64::from(f32::MAX),
    )?;
    let total = cx.log(reduce.sum(cx.exp(cx.sub(x, shift)?)?)?)?;
    cx.add(total, cx.reshape(shift, &cx.shape(total))?)
}

fn extreme(cx: &Context, extreme: Extreme) -> Result<Value> {
    let (x, reduce) = (cx.operand(0)?, Reduce::of(cx)?);
    match (cx.dtype(x), extreme) {
        (DType::Bool, Extreme::Largest) => reduce.by(x, |keep_dims| ops::ReduceAny { keep_dims }),
        (DType::Bool, Extreme::Smallest) => reduce.by(x, |keep_dims| ops::ReduceAll { keep_dims }),
        (_, Extreme::Largest) => reduce.by(x, |keep_dims| ops::ReduceMax { keep_dims }),
        (_, Extreme::Smallest) => reduce.by(x, |keep_dims| ops::ReduceMin { keep_dims }),
    }
}

fn position(cx: &Context, extreme: Extreme) -> Result<Value> {
    let [x] = cx.operands()?;
    let (axis, output_type) = (cx.axis("axis", 0, cx.rank(x))?, DType::I64);
    let first = |x| match extreme {
        Extreme::Largest => cx.op(ops::ArgMax { output_type }, [x, cx.int(axis as i64)]),
        Extreme::Smallest => cx.op(ops::ArgMin { output_type }, [x, cx.int(axis as i64)]),
    };
    let found = match cx.flag("select_last_index", false)? {
        true => {
            let last = cx.dim_as(output_type, &(cx.dim(x, axis)? - 1), &[x])?;
            cx.sub(last, first(cx.op(ops::Reverse, [x, cx.axes(&[axis])])?)?)?
        }
        false => first(x)?,
    };
    match cx.flag("keepdims", true)? {
        true => cx.expand_dims(found, &[axis]),
        false => Ok(found),
    }
}

fn running_sum(cx: &Context) -> Result<Value> {
    let [x, axis] = cx.operands()?;
    let (exclusive, reverse) = (cx.flag("exclusive", false)?, cx.flag("reverse", false)?);
    cx.op(
        ops::Cumsum { exclusive, reverse },
        [x, cx.reshape(cx.cast(axis, DType::I32)?, &[])?],
    )
}

fn running_product(cx: &Context) -> Result<Value> {
    let [x, axis] = cx.operands()?;
    let scan = Scan {
        combine: &|a, b| cx.mul(a, b),
        neutral: 1.0,
        exclusive: cx.flag("exclusive", false)?,
        reverse: cx.flag("reverse", false)?,
    };
    scan.apply(cx, x, cx.constant_axis(axis, x)?)
}

fn running_log_sum_exp(cx: &Context) -> Result<Value> {
    let [x] = cx.operands()?;
    let scan = Scan {
        combine: &|a, b| log_add_exp(cx, a, b),
        neutral: f64::NEG_INFINITY,
        exclusive: false,
        reverse: false,
    };
    scan.apply(cx, x, cx.axis("axis", 0, cx.rank(x))?)
}

fn top(cx: &Context) -> Result<Vec<Value>> {
    let x = cx.operand(0)?;
    let count = match cx.given(1)? {
        Some(count) => cx.reshape(cx.cast(count, DType::I32)?, &[])?,
        None => cx.int(cx.attribute("k")?),
    };
    let extreme = if cx.flag("largest", true)? {
        Extreme::Largest
    } else {
        Extreme::Smallest
    };
    let [values, positions] = extreme.take(cx, x, count, cx.axis("axis", -1, cx.rank(x))?)?;
    Ok(vec![values, cx.cast(positions, DType::I64)?])
}

/// The distinct elements, where each first occurs, which of them each element is, and their counts.
fn unique(cx: &Context) -> Result<Vec<Value>> {
    let [x] = cx.operands()?;
    ensure!(
        cx.optional::<i64>("axis")?.is_none() || cx.rank(x) == 1,
        "only single elements can be compared, not slices"
    );
    let found = cx.multi(ops::Unique::default(), [cx.flatten(x)?])?;
    let (mut distinct, mut ids) = (found[0], found[1]);
    let count = cx.dim_value(&cx.dim(distinct, 0)?, &[distinct])?;
    if cx.flag("sorted", true)? {
        let [sorted, order] = Extreme::Smallest.take(cx, distinct, count, 0)?;
        let places = Segments::new(cx, order, count)?.last_positions(cx)?;
        (distinct, ids) = (sorted, cx.gather(places, ids, 0)?);
    }
    let segments = Segments::new(cx, ids, count)?;
    let first = segments.combine(cx, cx.iota(&cx.dim(ids, 0)?, &[ids])?, Combination::Minimum)?;
    let numbers = [first, ids, segments.sizes(cx)?].map(|numbers| cx.cast(numbers, DType::I64));
    [Ok(distinct)].into_iter().chain(numbers).collect()
}
