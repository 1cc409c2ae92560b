//! Respells operators that XNNPACK does not take, since each one splits the graph.

use litesmith_ir::ops::*;
use litesmith_ir::{Dim, Node, Shape};
use litesmith_tensor::{Constant, DType, Tensor};

use crate::matcher::{Layer, Matcher, subsampling};
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[
    Rule {
        name: "subsample-as-convolution",
        rewrite: subsample_as_convolution,
        #[cfg(test)]
        matches: &[
            |e| examples::subsample(e, e.input(&[-1, 7, 7, 2]), 0),
            |e| e.pointwise(examples::subsample(e, e.input(&[-1, 7, 7, 2]), 0)?, 3),
        ],
        #[cfg(test)]
        leaves: &[|e| examples::subsample(e, e.input(&[-1, 7, 7, 2]), 1)],
    },
    Rule {
        name: "transposed-as-convolution",
        rewrite: transposed_as_convolution,
        #[cfg(test)]
        matches: &[
            |e| examples::upsample(e, -1, [2, 2], Padding::Valid),
            |e| examples::upsample(e, -1, [4, 2], Padding::Same),
            |e| examples::upsample(e, -1, [6, 3], Padding::Same),
            |e| examples::upsample(e, -1, [4, 2], Padding::Valid),
            |e| examples::upsample(e, -1, [3, 1], Padding::Same),
        ],
        #[cfg(test)]
        leaves: &[
            |e| examples::upsample(e, 1, [2, 2], Padding::Valid),
            |e| examples::upsample(e, -1, [3, 2], Padding::Same),
        ],
    },
    Rule {
        name: "uneven-split-as-slices",
        rewrite: uneven_split_as_slices,
        #[cfg(test)]
        matches: &[
            |e| Ok(e.split(e.input(&[-1, 7]), 1, &[2, 5])?[1]),
            |e| {
                Ok(e.multi(
                    SplitV { count: 2 },
                    [e.input(&[4]), e.ints(&[2, -1]), e.int(0)],
                )?[1])
            },
        ],
        #[cfg(test)]
        leaves: &[|e| Ok(e.split(e.input(&[-1, 6]), 1, &[3, 3])?[1])],
    },
];

/// Taking every n-th pixel is the stride of the pointwise layer that follows, or else of a
/// depthwise one that multiplies by 1.
fn subsample_as_convolution(g: Matcher, node: Node) -> Option<Patch> {
    let (x, steps) = g.ranges(node)?;
    let (stride, sliced) = (
        i32::try_from(subsampling(&steps, g.shape(x))?).ok()?,
        g.output(node),
    );
    let channels = g.shape(x)[3].size().filter(|_| g.dtype(x) == DType::F32)?;
    let users = g.users(sliced).unwrap_or_default();
    let layers = users
        .iter()
        .map(|&user| g.layer(user).filter(Layer::is_pointwise));
    if let Some(layers) = layers
        .collect::<Option<Vec<_>>>()
        .filter(|layers| !layers.is_empty())
    {
        let window = Window::new(1, stride, 1, Padding::Valid);
        return Patch::siblings(
            users.iter().map(|&user| g.output(user)).collect(),
            sliced,
            move |b| {
                let strided = layers.into_iter().map(|mut layer| {
                    layer.set_windows(&[window.clone(), window.clone()]);
                    layer.build_on(b, x)
                });
                strided.collect()
            },
        );
    }
    let conv = DepthwiseConv2d {
        padding: Padding::Valid,
        stride_h: stride,
        stride_w: stride,
        ..Default::default()
    };
    Patch::new(move |b| {
        let ones = Constant::splat(&Tensor::scalar(1.0_f32), [1, 1, 1, channels])?;
        b.op(conv, [x, b.constant(ones)])
    })
}

/// XNNPACK takes no transposed convolution whose result's shape is computed. Where the stride
/// divides the window, a plain convolution gives each of the `stride * stride` phases of the
/// result as channels, with the same arithmetic:
/// `y[stride * m + phase] = sum over t of x[m - t] * w[stride * t + phase]`.
fn transposed_as_convolution(g: Matcher, node: Node) -> Option<Patch> {
    let (op, layer) = (g.get::<TransposeConv>(node)?, g.layer(node)?);
    let (&[channels, height, width, depth], stride) = (layer.weights.shape(), op.stride_h as usize)
    else {
        return None;
    };
    require!(g.constant(g.operands(node)[0]).is_none() && op.stride_w == op.stride_h);
    require!(height % stride == 0 && width % stride == 0);
    let taps = [height / stride, width / stride];

    let (input, result) = (g.shape(layer.input), g.shape(g.output(node)));
    let mut margins = vec![(Dim::new(0), Dim::new(0)); 4];
    let mut kept: Vec<_> = result.iter().map(Steps::all).collect();
    for (axis, window) in (1..).zip(op.windows(&Shape::of(layer.weights.shape()))) {
        let reach = Dim::from(taps[axis - 1] - 1);
        kept[axis].start = window.margins(&result[axis]).0.fixed()?.into();
        let spare = (&input[axis] + &reach) * stride - &kept[axis].start - &result[axis];
        spare.size()?;
        margins[axis] = (reach.clone(), reach);
    }
    let conv = Conv2d {
        padding: Padding::Valid,
        activation: op.activation,
        ..Default::default()
    };
    Patch::new(move |b| {
        let phased = layer
            .weights
            .reshaped([channels, taps[0], stride, taps[1], stride, depth])?;
        let filter = phased.permuted(&[2, 4, 0, 1, 3, 5])?;
        let filter =
            b.constant(filter.reshaped([stride * stride * channels, taps[0], taps[1], depth])?);
        let bias = b.constant(Tensor::vector(layer.bias_values()?.repeat(stride * stride)));
        let flipped = b.op(Reverse, [filter, b.axes(&[1, 2])])?;
        let mut image = b.op(conv, [b.pad(layer.input, &margins)?, flipped, bias])?;
        if stride > 1 {
            image = b.op(
                DepthToSpace {
                    block_size: stride as i32,
                },
                [image],
            )?;
        }
        b.strided_slice(image, &kept)
    })
}

/// XNNPACK takes slices and even splits, but no SPLIT_V.
fn uneven_split_as_slices(g: Matcher, node: Node) -> Option<Patch> {
    let [x, _, axis] = g.bare::<SplitV, 3>(node)?;
    let axis = *g.axes(axis, g.rank(x))?.first()?;
    let sizes = g
        .results(node)
        .iter()
        .map(|&part| g.shape(part)[axis].size().filter(|&size| size > 0));
    let sizes: Vec<_> = sizes.collect::<Option<_>>()?;
    require!(g.dtype(x) == DType::F32 && g.shape(x)[axis].size() == Some(sizes.iter().sum()));
    Patch::multi(move |b| {
        if sizes.iter().all(|&size| size == sizes[0]) {
            return b.split(x, axis, &sizes);
        }
        let starts = sizes
            .iter()
            .scan(0, |end, size| Some(std::mem::replace(end, *end + size)));
        starts
            .zip(&sizes)
            .map(|(start, &size)| b.slice(x, axis, start, size))
            .collect()
    })
}

#[cfg(test)]
mod examples {
    use litesmith_ir::{Result, Value};

    use super::*;
    use crate::matcher::subsampled;
    use crate::rule::example::Example;

    pub fn subsample(e: &Example, x: Value, top: i64) -> Result<Value> {
        let mut steps = subsampled(&e.shape(x), 2);
        (steps[1].start, steps[1].count) = (top.into(), (&e.shape(x)[1] - top).ceil_div(2));
        e.strided_slice(x, &steps)
    }

    pub fn upsample(
        e: &Example,
        height: i64,
        [side, stride]: [usize; 2],
        padding: Padding,
    ) -> Result<Value> {
        let x = e.input(&[2, height, 4, 2]);
        let extra = if padding == Padding::Valid {
            side - stride
        } else {
            0
        };
        let grown = |axis: usize| &e.shape(x)[axis] * stride + extra;
        let shape = e.dims_value(&[2.into(), grown(1), grown(2), 3.into()], &[])?;
        let op = TransposeConv {
            padding,
            stride_h: stride as i32,
            stride_w: stride as i32,
            ..Default::default()
        };
        e.op(
            op,
            [shape, e.weights(&[3, side, side, 2]), x, e.weights(&[3])],
        )
    }
}
