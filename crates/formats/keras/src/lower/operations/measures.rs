//! Losses, and statistics that leave out what is not a number.

use std::f64::consts::LN_10;

use litesmith_compose::activations::softplus;
use litesmith_compose::elementary::is_nan;

use super::elementwise::{real_operand, real_pair};
use super::networks::floats;
use crate::lower::activations::along_last;
use crate::lower::categories::one_hot;
use crate::lower::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("BinaryCrossentropy", binary_entropy),
    Lowering::single("CategoricalCrossentropy", |cx| {
        entropy(cx, |_, target, _| Ok(target))
    }),
    Lowering::single("SparseCategoricalCrossentropy", |cx| {
        entropy(cx, one_hot_like)
    }),
    Lowering::single("PSNR", |cx| {
        let [x, y] = real_pair(cx)?;
        let error = cx.mean(cx.flatten(cx.squared_difference(x, y)?)?, &[0], false)?;
        let peak = 20.0 * cx.attribute::<Number>("max_val")?.0.log10();
        cx.sub(peak, cx.mul(cx.log(error)?, 10.0 / LN_10)?)
    }),
    Lowering::single("Nansum", |cx| {
        Numbers::of(cx)?.reduce(cx, 0.0, |b, x, axes| b.sum(x, axes, true))
    }),
    Lowering::single("Nanprod", |cx| {
        Numbers::of(cx)?.reduce(cx, 1.0, |b, x, axes| b.reduce_prod(x, axes, true))
    }),
    Lowering::single("Nanmax", |cx| extreme(cx, 1.0)),
    Lowering::single("Nanmin", |cx| extreme(cx, -1.0)),
    Lowering::single("Nanmean", |cx| {
        let numbers = Numbers::of(cx)?;
        numbers.finish(cx, numbers.mean(cx, numbers.x)?)
    }),
    Lowering::single("Nanvar", variance),
    Lowering::single("Nanstd", |cx| cx.sqrt(variance(cx)?)),
];

fn binary_entropy(cx: &Context) -> Result<Value> {
    let (target, output) = (floats(cx, 0, "target")?, floats(cx, 1, "output")?);
    if flag(cx, "from_logits", false)? {
        return cx.sub(softplus(cx, output)?, cx.mul(output, target)?);
    }
    let share = cx.clamp(output, EPSILON, 1.0 - EPSILON)?;
    let miss = cx.mul(cx.sub(target, 1.0)?, cx.log(cx.sub(1.0, share)?)?)?;
    cx.sub(miss, cx.mul(target, cx.log(share)?)?)
}

/// `spread` makes a distribution of the target, like the output's.
fn entropy(cx: &Context, spread: fn(&Context, Value, Value) -> Result<Value>) -> Result<Value> {
    let (target, output) = (floats(cx, 0, "target")?, floats(cx, 1, "output")?);
    let axes = [axis(cx, "axis", -1, cx.rank(output))?];
    let logarithms = match flag(cx, "from_logits", false)? {
        true => along_last(cx, output, &axes, &|x| cx.op(ops::LogSoftmax, [x]))?,
        false => {
            let shares = cx.div(output, cx.sum(output, &axes, true)?)?;
            cx.log(cx.clamp(shares, EPSILON, 1.0 - EPSILON)?)?
        }
    };
    cx.neg(cx.sum(
        cx.mul(spread(cx, target, output)?, logarithms)?,
        &axes,
        false,
    )?)
}

fn one_hot_like(cx: &Context, labels: Value, output: Value) -> Result<Value> {
    let (leading, [classes]) = cx.split_dims(output)?;
    ensure!(
        axis(cx, "axis", -1, cx.rank(output))? == leading.len(),
        "the classes must lie along the last axis"
    );
    let classes = classes
        .size()
        .ok_or_else(|| fault!("the number of classes must be fixed"))?;
    one_hot(
        cx,
        cx.reshape(labels, &leading)?,
        classes,
        leading.len(),
        DType::F32,
    )
}

/// An operand, and the axes along which its numbers are taken together.
struct Numbers {
    x: Value,
    is_missing: Value,
    axes: Vec<usize>,
}

type Reduction = fn(&Builder, Value, &[usize]) -> Result<Value>;

impl Numbers {
    fn of(cx: &Context) -> Result<Self> {
        let x = real_operand(cx)?;
        ensure!(
            cx.dtype(super::elementwise::operand(cx)?).is_float(),
            "it takes floats"
        );
        Ok(Self {
            x,
            is_missing: is_nan(cx, x)?,
            axes: all_axes(cx, "axis", cx.rank(x))?,
        })
    }

    fn finish(&self, cx: &Context, reduced: Value) -> Result<Value> {
        cx.squeeze(
            reduced,
            if flag(cx, "keepdims", false)? {
                &[]
            } else {
                &self.axes
            },
        )
    }

    fn reduce(&self, cx: &Context, neutral: f64, reduction: Reduction) -> Result<Value> {
        self.finish(
            cx,
            reduction(cx, cx.select(self.is_missing, neutral, self.x)?, &self.axes)?,
        )
    }

    /// The mean of `values` where the operand has numbers.
    fn mean(&self, b: &Builder, values: Value) -> Result<Value> {
        let count = b.sum(real(b, b.not(self.is_missing)?)?, &self.axes, true)?;
        b.div(
            b.sum(b.select(self.is_missing, 0.0, values)?, &self.axes, true)?,
            count,
        )
    }
}

/// The largest if `sign` is 1, and the smallest if it is -1.
fn extreme(cx: &Context, sign: f64) -> Result<Value> {
    let Numbers {
        x,
        is_missing,
        axes,
    } = &Numbers::of(cx)?;
    let keeps = flag(cx, "keepdims", false)?;
    let found = cx.reduce_max(
        cx.select(*is_missing, f64::NEG_INFINITY, cx.mul(*x, sign)?)?,
        axes,
        keeps,
    )?;
    cx.select(
        cx.reduce_all(*is_missing, axes, keeps)?,
        f64::NAN,
        cx.mul(found, sign)?,
    )
}

fn variance(cx: &Context) -> Result<Value> {
    let numbers = Numbers::of(cx)?;
    let squares = cx.squared_difference(numbers.x, numbers.mean(cx, numbers.x)?)?;
    numbers.finish(cx, numbers.mean(cx, squares)?)
}
