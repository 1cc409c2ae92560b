//! Pools, and the inverse of one.

use litesmith_compose::segments::scatter;
use litesmith_compose::{Channels, Extreme, Pooling, padded_pool};

use super::prelude::*;
use super::windows::{AutoPad, Windows};

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("AveragePool", |cx| average(cx, cx.operand(0)?)),
    Lowering::single("GlobalAveragePool", |cx| {
        globally(cx, &|x, axes| cx.mean(x, axes, true))
    }),
    Lowering::single("GlobalLpPool", |cx| {
        globally(cx, &|x, axes| {
            norm(cx, x, &|powers| cx.sum(powers, axes, true))
        })
    }),
    Lowering::single("GlobalMaxPool", |cx| {
        globally(cx, &|x, axes| cx.reduce_max(x, axes, true))
    }),
    Lowering::single("LpPool", by_norm),
    Lowering::multiple("MaxPool", maximum),
    Lowering::single("MaxUnpool", unpool),
];

fn globally(cx: &Context, reduce: &dyn Fn(Value, &[usize]) -> Result<Value>) -> Result<Value> {
    let [x] = cx.operands()?;
    ensure!(cx.rank(x) > 1, "{} has no channels", cx.ty(x));
    Channels::First.as_last(cx, x, &|image| {
        reduce(image, &Vec::from_iter(1..cx.rank(x) - 1))
    })
}

/// A node's pool over a channels-last image.
struct Pool {
    windows: Windows,
    sizes: Vec<usize>,
    /// The padding that the node states.
    stated: Vec<(Dim, Dim)>,
    /// The same, and what `ceil_mode` adds for a last window that would not fit.
    margins: Vec<(Dim, Dim)>,
}

impl Pool {
    fn of(cx: &Context, x: Value) -> Result<Self> {
        let sizes: Vec<usize> = cx.attribute("kernel_shape")?;
        ensure!(!sizes.contains(&0), "the window is empty");
        let windows = Windows::of(cx, x, sizes.iter().map(|&size| size.into()).collect())?;
        let shape = cx.shape(x);
        let image: Vec<_> = Channels::First
            .last_order(shape.len())
            .iter()
            .map(|&axis| shape[axis].clone())
            .collect();
        let stated = windows.margins(&image);
        let mut margins = stated.clone();
        if cx.flag("ceil_mode", false)?
            && matches!(windows.auto_pad, AutoPad::Stated | AutoPad::Valid)
        {
            for (axis, (before, after)) in margins[1..=sizes.len()].iter_mut().enumerate() {
                let (window, end) = (windows.along(axis), &image[axis + 1] + &*before);
                // This much makes any size round up, unless a window could then lie wholly in it.
                let enough = &*after + (window.stride - 1);
                if end.fixed().is_none() && (&enough + 1).is_at_most(&window.span()) {
                    *after = enough;
                    continue;
                }
                // No window starts in the padding at the end.
                let steps = ((&end + &*after - window.span()).ceil_div(window.stride) + 1)
                    .minimum(&end.ceil_div(window.stride));
                *after = after.maximum(&((steps - 1) * window.stride + window.span() - end));
            }
        }
        Ok(Self {
            windows,
            sizes,
            stated,
            margins,
        })
    }

    fn apply(
        &self,
        cx: &Context,
        image: Value,
        pooling: Pooling,
        margins: &[(Dim, Dim)],
    ) -> Result<Value> {
        padded_pool(
            cx,
            image,
            pooling,
            &self.sizes,
            &self.windows.sliding,
            margins,
        )
    }

    /// The elements of each window, along the axis before the channels.
    fn unfolded(&self, cx: &Context, mut image: Value, filler: f64) -> Result<Value> {
        for (axis, margins) in self.margins.iter().enumerate() {
            image = cx.pad_axis(image, axis, margins.clone(), filler)?;
        }
        compose::windows(
            cx,
            image,
            &self.windows.sizes,
            &self.windows.sliding,
            filler,
        )
    }
}

/// The node's average pool, of this value.
pub(super) fn average(cx: &Context, x: Value) -> Result<Value> {
    let (pool, counts_padding) = (Pool::of(cx, x)?, cx.flag("count_include_pad", false)?);
    Channels::First.as_last(cx, x, &|image| {
        if !counts_padding {
            return pool.apply(cx, image, Pooling::Average, &pool.margins);
        }
        let pairs = pool.margins.iter().zip(&pool.stated);
        let beyond: Vec<_> = pairs
            .map(|(all, stated)| (Dim::new(0), &all.1 - &stated.1))
            .collect();
        pool.apply(cx, cx.pad(image, &pool.stated)?, Pooling::Average, &beyond)
    })
}

/// The `p`-norm, where `sum` adds up the powers.
fn norm(cx: &Context, x: Value, sum: &dyn Fn(Value) -> Result<Value>) -> Result<Value> {
    let p = cx.attribute_or("p", 2_i64)? as f64;
    cx.pow(sum(cx.pow(cx.abs(x)?, p)?)?, p.recip())
}

fn by_norm(cx: &Context) -> Result<Value> {
    let pool = Pool::of(cx, cx.operand(0)?)?;
    let count: f64 = pool.sizes.iter().map(|&size| size as f64).product();
    let none = vec![(Dim::new(0), Dim::new(0)); pool.margins.len()];
    let sum = |powers| {
        cx.mul(
            pool.apply(cx, cx.pad(powers, &pool.margins)?, Pooling::Average, &none)?,
            count,
        )
    };
    Channels::First.as_last(cx, cx.operand(0)?, &|image| norm(cx, image, &sum))
}

fn maximum(cx: &Context) -> Result<Vec<Value>> {
    let ([x], pool) = (cx.operands()?, Pool::of(cx, cx.operand(0)?)?);
    let is_column_major = cx.flag("storage_order", false)?;
    let largest = Channels::First.as_last(cx, x, &|image| {
        let real = if cx.dtype(x).is_float() {
            image
        } else {
            cx.cast(image, DType::F32)?
        };
        cx.cast(
            pool.apply(cx, real, Pooling::Maximum, &pool.margins)?,
            cx.dtype(x),
        )
    })?;
    if !cx.is_wanted(1) {
        return Ok(vec![largest]);
    }
    let (shape, rank) = (cx.shape(x), cx.rank(x));
    let mut order: Vec<_> = (0..rank).collect();
    if is_column_major {
        order[2..].reverse();
    }
    let stored: Vec<_> = order.iter().map(|&axis| shape[axis].clone()).collect();
    let positions = cx.transpose(cx.reshape(cx.iota(&shape.count(), &[x])?, &stored)?, &order)?;
    let found = Channels::First.as_last(cx, positions, &|positions| {
        let image = cx.transpose(cx.cast(x, DType::F32)?, &Channels::First.last_order(rank))?;
        let rows = |image, filler| cx.swap_axes(pool.unfolded(cx, image, filler)?, rank - 1, rank);
        let best = Extreme::Largest.position(cx, rows(image, f64::NEG_INFINITY)?, rank)?;
        cx.gather_paired(rows(positions, 0.0)?, best, rank)
    })?;
    Ok(vec![largest, cx.cast(found, DType::I64)?])
}

/// The indices are positions in the output, as in ONNX Runtime and PyTorch.
fn unpool(cx: &Context) -> Result<Value> {
    let (x, indices, pool) = (
        cx.operand(0)?,
        cx.operand(1)?,
        Pool::of(cx, cx.operand(0)?)?,
    );
    let mut dims = cx.shape(x).to_vec();
    for (axis, (before, after)) in pool.stated[1..=pool.sizes.len()].iter().enumerate() {
        let window = pool.windows.along(axis);
        dims[axis + 2] = (&dims[axis + 2] - 1) * window.stride + window.span() - before - after;
    }
    let dims = cx.given(2)?.map_or(Ok(dims), |shape| cx.sizes_in(shape))?;
    let zeros = cx.broadcast_to(cx.scalar(cx.dtype(x), 0.0)?, &[dims.iter().product()], &[x])?;
    let positions = cx.append_axes(cx.flatten(cx.cast(indices, DType::I32)?)?, 1)?;
    cx.reshape(scatter(cx, zeros, positions, cx.flatten(x)?, None)?, &dims)
}
