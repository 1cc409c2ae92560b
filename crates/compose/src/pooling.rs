//! Pooling over any number of spatial axes.

use litesmith_ir::ops::{Activation, AveragePool2d, MaxPool2d, PadV2};
use litesmith_ir::{Builder, Dim, Result, Value, ensure};

use crate::Sliding;
use crate::sliding::widened;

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
    ensure!(
        sliding.dilations.iter().all(|&step| step == 1),
        "a dilated pool is not supported"
    );
    let pool = |input| by_planes(b, input, pooling, window, sliding);
    sliding
        .channels
        .as_last(b, input, &|input| match (sliding.margins(), pooling) {
            (None, _) => pool(input),
            (Some(margins), Pooling::Maximum) => {
                let lowest = b.scalar(b.dtype(input), f64::NEG_INFINITY)?;
                pool(b.op(PadV2, [input, b.paddings(input, &margins)?, lowest])?)
            }
            (Some(margins), Pooling::Average) => {
                let share_inside = pool(b.pad(b.full_like(input, 1.0)?, &margins)?)?;
                b.div(pool(b.pad(input, &margins)?)?, share_inside)
            }
        })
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
