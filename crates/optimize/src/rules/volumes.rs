//! Makes 2-D convolutions of 3-D ones, which no delegate takes and which have no integer kernel.

use litesmith_compose::frames;
use litesmith_ir::ops::*;
use litesmith_ir::{Dim, Node};

use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[Rule {
    name: "volume-as-images",
    rewrite: volume_as_images,
    #[cfg(test)]
    matches: &[
        |e| examples::conv(e, [-1, 4, 5, 6], [3, 3, 3], [1, 1, 1], Padding::Same),
        |e| examples::conv(e, [2, -1, 5, 6], [3, 2, 3], [2, 2, 1], Padding::Same),
        |e| examples::conv(e, [-1, 7, 5, 6], [2, 3, 1], [3, 1, 2], Padding::Valid),
        |e| examples::conv(e, [-1, 4, 5, 6], [1, 3, 3], [1, 2, 1], Padding::Same),
        |e| examples::conv(e, [2, -1, 5, 6], [3, 1, 1], [2, 1, 1], Padding::Same),
    ],
    #[cfg(test)]
    leaves: &[|e| examples::conv(e, [-1, -2, 5, 6], [3, 3, 3], [1, 1, 1], Padding::Same)],
}];

/// Each tap along the depth costs a copy of the input.
const DEEPEST: usize = 16;

/// A window along the depth alone sees each frame as one row of pixels. Any other convolves each
/// frame as an image, whose channels are those of all the frames under the window.
fn volume_as_images(g: Matcher, node: Node) -> Option<Patch> {
    let mut layer = g.layer(node).filter(|layer| layer.op.is::<Conv3d>())?;
    let [deep, down, across]: [Window; 3] = layer.windows()?.try_into().ok()?;
    let [depth, height, width, inputs, outputs] = layer.weights.shape().try_into().ok()?;
    let (from, to) = (
        g.shape(layer.input).clone(),
        g.shape(g.output(node)).clone(),
    );
    // Otherwise the reshapes would split the graph themselves.
    require!(from.has_constant_form() && to.has_constant_form() && depth <= DEEPEST);

    let is_single = |window: &Window| window.size == 1 && window.stride == 1;
    let is_along_depth = is_single(&down) && is_single(&across);
    let down = if is_along_depth { deep.clone() } else { down };
    let conv = Conv2d {
        activation: layer.activation(),
        ..Default::default()
    };
    layer.op = conv.into();
    layer.set_windows(&[down, across]);
    Patch::new(move |b| {
        let (images, shape) = if is_along_depth {
            let rows: [Dim; 4] = [
                from[0].clone(),
                from[1].clone(),
                &from[2] * &from[3],
                inputs.into(),
            ];
            (b.reshape(layer.input, &rows)?, [outputs, depth, 1, inputs])
        } else {
            let stacked = b.concatenate(&frames(b, layer.input, &deep)?, 3)?;
            (stacked, [outputs, height, width, depth * inputs])
        };
        layer.weights = layer.weights.permuted(&[4, 1, 2, 0, 3])?.reshaped(shape)?;
        b.reshape(layer.build_on(b, images)?, &to)
    })
}

#[cfg(test)]
mod examples {
    use litesmith_ir::{Result, Value};

    use super::*;
    use crate::rule::example::Example;

    /// With one stride for the depth, another for the other axes, and a dilation for all.
    pub fn conv(
        e: &Example,
        sizes: [i64; 4],
        [depth, height, width]: [usize; 3],
        [stride_d, stride, dilation]: [i32; 3],
        padding: Padding,
    ) -> Result<Value> {
        let conv = Conv3d {
            padding,
            stride_d,
            stride_h: stride,
            stride_w: stride,
            dilation_d: dilation,
            dilation_h: dilation,
            dilation_w: dilation,
            activation: Activation::Relu,
        };
        let x = e.input(&[&sizes[..], &[2]].concat());
        let filter = e.weights(&[depth, height, width, 2, 3]);
        e.op(conv, [x, filter, e.weights(&[3])])
    }
}
