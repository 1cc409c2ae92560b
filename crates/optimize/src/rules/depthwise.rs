//! Splits the depthwise windows that are too wide for XNNPACK's depthwise kernels.

use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Node, Quantization, Result, Shape, Value};
use litesmith_tensor::{Constant, DType, Tensor};

use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[Rule {
    name: "split-wide-depthwise",
    rewrite: split_wide_depthwise,
    #[cfg(test)]
    matches: &[
        |e| examples::depthwise(e, [-1, -2, 8], [7, 7], [1, 1], Padding::Same),
        |e| examples::depthwise(e, [-1, 9, 8], [7, 7], [2, 1], Padding::Same),
        |e| examples::depthwise(e, [9, 12, 8], [6, 6], [1, 2], Padding::Same),
        |e| examples::depthwise(e, [-1, 40, 8], [1, 31], [1, 1], Padding::Valid),
        |e| examples::depthwise(e, [14, 15, 8], [9, 8], [3, 1], Padding::Valid),
    ],
    #[cfg(test)]
    leaves: &[
        |e| examples::depthwise(e, [9, 9, 8], [5, 5], [1, 1], Padding::Same),
        |e| examples::depthwise(e, [9, 9, 3], [7, 7], [1, 1], Padding::Same),
        |e| examples::depthwise(e, [-1, -2, 8], [7, 7], [7, 1], Padding::Same),
    ],
}];

/// XNNPACK runs a window of more taps as a matrix product for each channel, several times slower.
const KERNEL_TAPS: usize = 25;

/// A window of more taps would take dozens of operators.
const MOST_TAPS: usize = 225;

/// Fewer channels leave the depthwise kernels' vectors too empty to gain.
const FEWEST_CHANNELS: usize = 8;

/// Evenly spaced taps along one axis of a window, which leave out `inset` at each end. They have
/// the window's centre, so the same kind of padding puts them in the same places.
#[derive(Clone, Copy)]
struct Taps {
    inset: usize,
    step: usize,
}

impl Taps {
    /// Every second tap and those between them, or of an even number, the two ends and the rest.
    fn halves(size: usize) -> [Self; 2] {
        let (outer, inner) = if size % 2 == 1 { (2, 2) } else { (size - 1, 1) };
        [(0, outer), (1, inner)].map(|(inset, step)| Self { inset, step })
    }

    fn take(self, filter: &Constant, axis: usize) -> Result<Constant> {
        let mut swap = [0, 1, 2, 3];
        swap.swap(0, axis);
        let all = filter.tensor().permuted(&swap)?;
        let places = (self.inset..all.shape()[0] - self.inset).step_by(self.step);
        let taps: Result<Vec<_>, _> = places.map(|place| all.rows(place..place + 1)).collect();
        Ok(Tensor::concatenate(&taps?, 0)?.permuted(&swap)?.into())
    }
}

/// A convolution is the sum of two, each with some of its taps.
fn split_wide_depthwise(g: Matcher, node: Node) -> Option<Patch> {
    let conv = g.get::<DepthwiseConv2d>(node)?.clone();
    let [x, filter, bias] = g.operands(node).try_into().ok()?;
    let widening = g.producer(filter).filter(|&at| g.op(at).is::<Dequantize>());
    let stored = widening.map_or(filter, |widening| g.operands(widening)[0]);
    let (weights, quantization) = (
        g.constant(stored)?.clone(),
        g.ty(stored).quantization.clone(),
    );
    let &[1, height, width, channels] = weights.shape() else {
        return None;
    };
    require!((KERNEL_TAPS + 1..=MOST_TAPS).contains(&(height * width)));
    require!(channels >= FEWEST_CHANNELS && g.shape(x)[3].size() == Some(channels));
    require!(g.is_plain(node) && g.dtype(x) == DType::F32 && weights.dtype().size().is_some());
    require!(
        quantization
            .as_deref()
            .is_none_or(|how| !matches!(how, Quantization::PerAxis { axis: ..3, .. }))
    );

    // An odd number of taps divides more evenly.
    let sizes = [(1, height), (2, width)].into_iter();
    let (axis, size) = sizes.max_by_key(|&(_, size)| (size > 2, size % 2, size))?;
    let window = conv.windows(&Shape::of(weights.shape()))[axis - 1].clone();
    let [outer, inner] = Taps::halves(size);
    require!(window.dilation * outer.step as i64 <= i16::MAX.into());
    // A window that is shorter than its stride would need a negative border.
    let inner_span = (size as i64 - 3) * window.dilation + 1;
    require!(window.padding == Padding::Valid || inner_span >= window.stride);

    let half = move |b: &Builder, taps: Taps, bias: Value| {
        let mut conv = conv.clone();
        conv.activation = Activation::None;
        *[&mut conv.dilation_h, &mut conv.dilation_w][axis - 1] *= taps.step as i32;
        let part = taps.take(&weights, axis)?;
        let filter = match widening {
            Some(_) => {
                let narrow = b.graph_mut().add_quantized(part, quantization.clone());
                b.op(Dequantize, [narrow])?
            }
            None => b.constant(part),
        };
        let margin = match window.padding {
            Padding::Same => 0,
            Padding::Valid => taps.inset as i64 * window.dilation,
        };
        let seen = b.slice(x, axis, margin, &b.shape(x)[axis] - 2 * margin)?;
        b.op(conv, [seen, filter, bias])
    };
    let sum = Add {
        activation: g.op(node).activation()?,
        ..Default::default()
    };
    Patch::new(move |b| {
        let zeros = b.constant(Tensor::zeros(DType::F32, [channels])?);
        b.op(sum, [half(b, outer, bias)?, half(b, inner, zeros)?])
    })
}

#[cfg(test)]
mod examples {
    use super::*;
    use crate::rule::example::Example;

    pub fn depthwise(
        e: &Example,
        [height, width, channels]: [i64; 3],
        window: [usize; 2],
        [stride, dilation]: [i32; 2],
        padding: Padding,
    ) -> Result<Value> {
        let conv = DepthwiseConv2d {
            padding,
            stride_h: stride,
            stride_w: stride,
            dilation_h: dilation,
            dilation_w: dilation,
            activation: Activation::Relu,
            ..Default::default()
        };
        let x = e.input(&[2, height, width, channels]);
        let filter = e.weights(&[1, window[0], window[1], channels as usize]);
        e.op(conv, [x, filter, e.weights(&[channels as usize])])
    }
}
