//! Pooling over any number of spatial axes.

use litesmith_ir::ops::{Activation, AveragePool2d, Fill, MaxPool2d};
use litesmith_ir::{Builder, Dim, Fault, Result, Value, ensure};

use crate::sliding::widened;
use crate::{Sliding, windows};

/// What a pool takes of each window. Padding never counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pooling {
    /// The largest element.
    Maximum,
    /// The mean.
    Average,
}

/// Pools over windows with a size for each spatial axis.
pub fn pool(
    b: &Builder,
    input: Value,
    pooling: Pooling,
    window: &[usize],
    sliding: &Sliding,
) -> Result<Value> {
    let axes = sliding.check(b, &[input])?;
    ensure!(
        window.len() == axes && axes > 0,
        "the window needs a size for each spatial axis"
    );
    sliding
        .channels
        .as_last(b, input, &|input| match sliding.margins() {
            Some(margins) => padded_pool(b, input, pooling, window, sliding, &margins),
            None => unpadded_pool(b, input, pooling, window, sliding),
        })
}

/// Pools a channels-last input with these margins around each of its axes, whatever `sliding`
/// says of the layout and the border.
pub fn padded_pool(
    b: &Builder,
    input: Value,
    pooling: Pooling,
    window: &[usize],
    sliding: &Sliding,
    margins: &[(Dim, Dim)],
) -> Result<Value> {
    let sizes: Vec<_> = window.iter().map(|&size| Dim::from(size)).collect();
    let filler = match pooling {
        Pooling::Maximum => f64::NEG_INFINITY,
        Pooling::Average => 0.0,
    };
    let pool = |input| {
        let (padded, border) = sliding.bordered(b, input, &sizes, margins, filler)?;
        let pooled = unpadded_pool(
            b,
            padded,
            pooling,
            window,
            &Sliding {
                border,
                ..sliding.clone()
            },
        )?;
        Ok::<_, Fault>((pooled, padded != input))
    };
    let (pooled, counts_padding) = pool(input)?;
    if pooling == Pooling::Maximum || !counts_padding {
        return Ok(pooled);
    }
    let mut plane = b.shape(input).to_vec();
    (plane[0], plane[window.len() + 1]) = (Dim::new(1), Dim::new(1));
    let ones = b.op(
        Fill,
        [
            b.dims_value(&plane, &[input])?,
            b.scalar(b.dtype(input), 1.0)?,
        ],
    )?;
    b.div(pooled, pool(ones)?.0)
}

/// Channels last, with no explicit padding.
fn unpadded_pool(
    b: &Builder,
    input: Value,
    pooling: Pooling,
    window: &[usize],
    sliding: &Sliding,
) -> Result<Value> {
    if sliding.dilations.iter().all(|&step| step == 1) {
        return by_planes(b, input, pooling, window, sliding);
    }
    // LiteRT's pools have no dilation.
    let (sizes, elements) = (
        Vec::from_iter(window.iter().map(|&size| Dim::from(size))),
        [window.len() + 1],
    );
    let total = |input| b.sum(windows(b, input, &sizes, sliding, 0.0)?, &elements, false);
    match pooling {
        Pooling::Maximum => b.reduce_max(
            windows(b, input, &sizes, sliding, f64::NEG_INFINITY)?,
            &elements,
            false,
        ),
        Pooling::Average => b.div(total(input)?, total(b.full_like(input, 1.0)?)?),
    }
}

/// A window's maximum or mean can be taken axis by axis: the last two first, then each other.
fn by_planes(
    b: &Builder,
    mut input: Value,
    pooling: Pooling,
    window: &[usize],
    sliding: &Sliding,
) -> Result<Value> {
    let mut end = window.len();
    while end > 0 {
        let start = if end == window.len() {
            end.saturating_sub(2)
        } else {
            end - 1
        };
        let mut dims = b.shape(input).to_vec();
        let (batch, rest) = dims.split_at(start + 1);
        let (plane, trailing) = rest.split_at(end - start);
        let height = if plane.len() == 2 {
            plane[0].clone()
        } else {
            Dim::new(1)
        };
        let image = [
            batch.iter().product(),
            height,
            dims[end].clone(),
            trailing.iter().product(),
        ];

        let [filter_h, filter_w] = widened(&window[start..end]);
        let [stride_h, stride_w] = widened(&sliding.strides[start..end]);
        let (padding, activation) = (sliding.padding(), Activation::None);
        let image = [b.reshape(input, &image)?];
        let pooled = match pooling {
            Pooling::Maximum => b.op(
                MaxPool2d {
                    padding,
                    stride_w,
                    stride_h,
                    filter_w,
                    filter_h,
                    activation,
                },
                image,
            ),
            Pooling::Average => b.op(
                AveragePool2d {
                    padding,
                    stride_w,
                    stride_h,
                    filter_w,
                    filter_h,
                    activation,
                },
                image,
            ),
        }?;
        dims[start + 1..=end].clone_from_slice(&b.shape(pooled)[3 - (end - start)..3]);
        (input, end) = (b.reshape(pooled, &dims)?, start);
    }
    Ok(input)
}
