//! Folds padding into windows, and recovers and trims dilated ones.

use litesmith_ir::ops::*;
use litesmith_ir::{Dim, Node, Value};

use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[
    Rule {
        name: "padding-into-window",
        rewrite: padding_into_window,
        #[cfg(test)]
        matches: &[
            |e| {
                e.conv(
                    e.border(e.input(&[1, 6, 6, 2]), &[[0, 0], [0, 1], [0, 1], [0, 0]])?,
                    3,
                    [3, 2],
                    Padding::Valid,
                )
            },
            |e| {
                e.depthwise(
                    e.border(e.input(&[1, -1, -2, 2]), &[[0, 0], [1, 1], [1, 1], [0, 0]])?,
                    1,
                    Padding::Valid,
                )
            },
            |e| {
                e.conv(
                    e.border(e.input(&[1, 7, 7, 2]), &[[0, 0], [1, 2], [1, 2], [0, 0]])?,
                    3,
                    [3, 2],
                    Padding::Valid,
                )
            },
        ],
        #[cfg(test)]
        leaves: &[
            |e| {
                e.conv(
                    e.border(e.input(&[1, 6, 6, 2]), &[[0, 0], [1, 1], [1, 1], [0, 0]])?,
                    3,
                    [3, 2],
                    Padding::Valid,
                )
            },
            |e| {
                e.conv(
                    e.border(e.input(&[1, -1, -2, 2]), &[[0, 0], [0, 1], [0, 1], [0, 0]])?,
                    3,
                    [3, 2],
                    Padding::Valid,
                )
            },
            |e| {
                e.depthwise(
                    e.border(e.input(&[1, 4, 4, 2]), &[[0, 0], [1, 1], [1, 1], [0, 1]])?,
                    1,
                    Padding::Valid,
                )
            },
        ],
    },
    Rule {
        name: "window-past-the-image",
        rewrite: window_past_the_image,
        #[cfg(test)]
        matches: &[
            |e| examples::dilated(e, e.input(&[-1, 6, 6, 2]), 6),
            |e| examples::dilated(e, e.input(&[1, -1, 4, 2]), 6),
        ],
        #[cfg(test)]
        leaves: &[
            |e| examples::dilated(e, e.input(&[-1, 7, 7, 2]), 6),
            |e| examples::dilated(e, e.input(&[-1, 1, 1, 2]), 1),
        ],
    },
    Rule {
        name: "dilated-convolution",
        rewrite: dilated_convolution,
        #[cfg(test)]
        matches: &[
            |e| examples::atrous(e, e.input(&[-1, 7, 7, 2]), [2, 3], [0, 1], 1),
            |e| examples::atrous(e, e.input(&[1, 8, 8, 2]), [2, 2], [1, 0], 1),
            |e| examples::atrous_sequence(e),
            |e| examples::atrous_volume(e),
        ],
        #[cfg(test)]
        leaves: &[|e| examples::atrous(e, e.input(&[1, 8, 8, 2]), [2, 2], [0, 0], 2)],
    },
];

/// A border of zeros is the convolution's own, where that puts the same windows in the same places.
fn padding_into_window(g: Matcher, node: Node) -> Option<Patch> {
    let mut layer = g.any_layer(node)?;
    let [x, paddings] = g.of::<Pad, 2>(layer.input)?;
    let (mut windows, margins) = (layer.windows()?, g.margins(paddings)?);
    require!(
        [&margins[0], margins.last()?]
            .iter()
            .all(|(before, after)| *before == 0 && *after == 0)
    );
    for (axis, window) in (1..).zip(&mut windows) {
        require!(window.padding == Padding::Valid);
        window.padding = Padding::Same;
        let size = &g.shape(x)[axis];
        require!(window.margins(size).0 == margins[axis].0);
        require!(window.output(size).ok()? == g.shape(g.output(node))[axis]);
    }
    layer.set_windows(&windows);
    Patch::new(move |b| layer.build_on(b, x))
}

/// Where a dilation is as long as the image, as in DeepLab's pyramid on a small one, only a window's
/// centre ever reads a pixel. Windows without dilation stay whole, in case an app enlarges the input.
fn window_past_the_image(g: Matcher, node: Node) -> Option<Patch> {
    let mut layer = g.layer(node).filter(|layer| g.rank(layer.input) == 4)?;
    let mut windows = layer.windows()?;
    let (axis, window) = (1..).zip(&mut windows).find(|(axis, window)| {
        let is_centred = window.padding == Padding::Same && window.stride == 1;
        let has_centre = layer.weights.shape()[*axis] % 2 == 1;
        let size = &g.shape(layer.input)[*axis];
        is_centred && has_centre && window.dilation > 1 && size.is_at_most(&window.dilation.into())
    })?;
    window.dilation = 1;
    layer.set_windows(&windows);
    let (filter, centre) = (g.operands(node)[1], layer.weights.shape()[axis] / 2);
    Patch::new(move |b| {
        let taps = b.slice(filter, axis, centre, 1)?;
        let bias = layer.bias.map_or(Value::ABSENT, |bias| b.constant(bias));
        b.op(layer.op, [layer.input, taps, bias])
    })
}

/// A convolution between a space-to-batch and its inverse is a dilated one. A 1-D convolution has
/// a reshape on each side as well, to and from an image of height or width 1.
fn dilated_convolution(g: Matcher, node: Node) -> Option<Patch> {
    let [batched, block, crops] = g.bare::<BatchToSpaceNd, 3>(node)?;
    let through_reshape = |value| g.sole(value).and_then(|node| g.reshape(node));
    let after = through_reshape(batched);
    let mut layer = g.layer(g.sole(after.as_ref().map_or(batched, |view| view.source))?)?;
    let before = through_reshape(layer.input);
    let spread = before.as_ref().map_or(layer.input, |view| view.source);
    let [x, first_block, paddings] = g.of::<SpaceToBatchNd, 3>(spread)?;
    let rates = g.ints(block)?;
    require!(g.ints(first_block)? == rates && g.rank(x) == rates.len() + 2);

    // The axis of the image that the reshapes add and remove.
    let unit = match (&before, &after) {
        (None, None) => None,
        (Some(before), Some(after)) if rates.len() == 1 => {
            let without = |dims: &[Dim], axis: usize| [&dims[..axis], &dims[axis + 1..]].concat();
            let adds =
                |axis: &usize| before.to[*axis] == 1 && without(&before.to, *axis) == *before.from;
            let unit = (1..3).find(adds).filter(|_| before.to.len() == 4)?;
            require!(after.from[unit] == 1 && without(&after.from, unit) == *after.to);
            Some(unit)
        }
        _ => return None,
    };
    let mut windows = layer.windows()?;
    let none = (Dim::new(0), Dim::new(0));
    let mut margins = vec![none; windows.len() + 2];
    let (paddings, crops) = (g.margins(paddings)?, g.margins(crops)?);
    for (index, axis) in (1..=windows.len())
        .filter(|&axis| Some(axis) != unit)
        .enumerate()
    {
        let window = &mut windows[axis - 1];
        require!(window.padding == Padding::Valid && window.stride == 1 && window.dilation == 1);
        window.dilation = rates[index];
        // Cropping the result is the same as padding the input less.
        margins[axis] = (
            &paddings[index].0 - &crops[index].0,
            &paddings[index].1 - &crops[index].1,
        );
        require!(margins[axis].0.size().and(margins[axis].1.size()).is_some());
    }
    layer.set_windows(&windows);
    Patch::new(move |b| {
        let image = b.pad(b.expand_dims(x, unit.as_slice())?, &margins)?;
        b.squeeze(layer.build_on(b, image)?, unit.as_slice())
    })
}

#[cfg(test)]
mod examples {
    use litesmith_ir::Result;

    use super::*;
    use crate::rule::example::Example;

    pub fn dilated(e: &Example, x: Value, dilation: i32) -> Result<Value> {
        let conv = Conv2d {
            padding: Padding::Same,
            dilation_h: dilation,
            dilation_w: dilation,
            ..Default::default()
        };
        e.op(conv, [x, e.weights(&[4, 3, 5, 2]), e.weights(&[4])])
    }

    pub fn atrous(
        e: &Example,
        x: Value,
        padding: [i64; 2],
        crop: [i64; 2],
        stride: usize,
    ) -> Result<Value> {
        let twice = |pair: [i64; 2]| e.view(e.ints(&pair.repeat(2)), &[2, 2]);
        let batched = e.op(SpaceToBatchNd, [x, e.ints(&[2, 2]), twice(padding)?])?;
        let convolved = e.conv(batched, 3, [3, stride], Padding::Valid)?;
        e.op(BatchToSpaceNd, [convolved, e.ints(&[2, 2]), twice(crop)?])
    }

    pub fn atrous_volume(e: &Example) -> Result<Value> {
        let (block, margins) = (e.ints(&[2, 1, 2]), |size| {
            e.view(e.ints(&[size; 6]), &[3, 2])
        });
        let batched = e.op(
            SpaceToBatchNd,
            [e.input(&[1, 4, 3, 4, 2]), block, margins(1)?],
        )?;
        let conv = Conv3d {
            padding: Padding::Valid,
            ..Default::default()
        };
        let volume = e.op(conv, [batched, e.weights(&[2, 3, 2, 2, 3])])?;
        e.op(BatchToSpaceNd, [volume, block, margins(0)?])
    }

    /// A causal convolution of rate 3 over any length, padded up to a multiple of the rate.
    pub fn atrous_sequence(e: &Example) -> Result<Value> {
        let x = e.input(&[-1, -2, 2]);
        let extra = (-&e.shape(x)[1]).floor_mod(3);
        let margins = |before: i64| e.paddings(x, &[(before.into(), extra.clone())]);
        let batched = e.op(SpaceToBatchNd, [x, e.ints(&[3]), margins(3)?])?;
        let conv = Conv2d {
            padding: Padding::Valid,
            ..Default::default()
        };
        let image = e.op(
            conv,
            [e.expand_dims(batched, &[1])?, e.weights(&[4, 1, 2, 2])],
        )?;
        e.op(
            BatchToSpaceNd,
            [e.squeeze(image, &[1])?, e.ints(&[3]), margins(0)?],
        )
    }
}
