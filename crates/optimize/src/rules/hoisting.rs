//! Moves slices and strides earlier, so that layers do not compute what is thrown away.

use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Dim, Node, Op, Result, Value};

use crate::matcher::{Layer, Matcher, subsampled, subsampling};
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[
    Rule {
        name: "hoist-slice",
        rewrite: hoist_slice,
        #[cfg(test)]
        matches: &[
            |e| examples::first_token(e),
            |e| {
                examples::subsample(
                    e,
                    e.relu(e.conv(e.input(&[-1, 7, 7, 2]), 3, [3, 1], Padding::Same)?)?,
                )
            },
            |e| examples::subsample(e, e.depthwise(e.input(&[1, -1, -2, 2]), 1, Padding::Same)?),
            |e| {
                examples::subsample(
                    e,
                    e.conv(e.input(&[-1, 7, 7, 2]), 3, [2, 2], Padding::Valid)?,
                )
            },
            |e| {
                e.slice(
                    e.mul(e.dense(e.input(&[4, 3]), 2)?, e.weights(&[4, 1]))?,
                    0,
                    1,
                    2,
                )
            },
        ],
        #[cfg(test)]
        leaves: &[
            |e| e.slice(e.keep(e.dense(e.input(&[4, 3]), 2)?), 0, 0, 1),
            |e| e.slice(e.layer_norm(e.dense(e.input(&[4, 3]), 2)?, &[0])?, 0, 0, 1),
            |e| e.slice(e.tanh(e.input(&[4, 3]))?, 0, 0, 1),
            |e| e.slice(e.view(e.dense(e.input(&[4, 3]), 3)?, &[3, 4])?, 0, 0, 1),
        ],
    },
    Rule {
        name: "stride-as-slice",
        rewrite: stride_as_slice,
        #[cfg(test)]
        matches: &[|e| {
            let x = e.relu(e.pointwise(e.input(&[-1, 7, 7, 2]), 3)?)?;
            e.add(
                e.conv(x, 4, [1, 2], Padding::Valid)?,
                e.conv(x, 4, [1, 2], Padding::Same)?,
            )
        }],
        #[cfg(test)]
        leaves: &[
            |e| {
                let x = e.pointwise(e.input(&[-1, 7, 7, 2]), 3)?;
                e.add(
                    e.conv(x, 4, [1, 2], Padding::Same)?,
                    e.conv(x, 4, [3, 2], Padding::Same)?,
                )
            },
            |e| e.conv(e.input(&[-1, 7, 7, 2]), 4, [1, 2], Padding::Same),
        ],
    },
];

/// Builds an operator again, on only the parts of its operands that a slice of its result needs.
type Narrowed = Box<dyn FnOnce(&Builder) -> Result<Value>>;

/// `slice(f(x))` is `f(slice(x))`, where `f` treats the sliced positions apart, and a layer or a
/// matrix product behind it will have less to do.
fn hoist_slice(g: Matcher, node: Node) -> Option<Patch> {
    let (x, steps) = g.ranges(node)?;
    let slices = g.users(x)?;
    require!(
        slices
            .iter()
            .all(|&user| g.ranges(user).is_some_and(|other| other.1 == steps))
    );
    let drops_half = |(steps, size): (&Steps, &Dim)| match size.fixed() {
        Some(size) => steps.count.is_at_most(&Dim::new((size + 1) / 2)) && size > 1,
        None => steps.stride > 1 || steps.count.fixed().is_some(),
    };
    require!(steps.iter().zip(g.shape(x).iter()).any(drops_half) && is_costly(g, x, REACH));
    let (source, results) = (
        g.source(x)?,
        slices.iter().map(|&slice| g.output(slice)).collect(),
    );
    let (narrowed, location) = (narrow(g, source, steps)?, g.location(source).clone());
    Patch::siblings(results, x, move |b| {
        b.locate(location);
        Ok(vec![narrowed(b)?; slices.len()])
    })
}

/// How many cheap operators may lie between a slice and the work that it saves.
const REACH: usize = 6;

/// Whether a layer or a matrix product lies behind a value, and serves nothing else.
fn is_costly(g: Matcher, value: Value, reach: usize) -> bool {
    g.source(value).is_some_and(|node| {
        let behind =
            |&operand: &Value| g.uses(operand).len() <= 2 && is_costly(g, operand, reach - 1);
        let cheap = g.is_elementwise(node)
            || g.view(node).is_some()
            || matches!(g.op(node), Op::Normalization(_));
        g.layer(node).is_some()
            || g.op(node).is::<BatchMatMul>()
            || (cheap && reach > 0 && g.operands(node).iter().any(behind))
    })
}

fn narrow(g: Matcher, node: Node, steps: Vec<Steps>) -> Option<Narrowed> {
    let result = g.shape(g.output(node));
    let cut: Vec<_> = (0..steps.len())
        .filter(|&axis| steps[axis] != Steps::all(&result[axis]))
        .collect();
    let last = result.len() - 1;
    let layer = g.layer(node);
    if let Some(layer) = layer
        .clone()
        .filter(|layer| layer.windows().is_some() && !layer.is_pointwise())
    {
        return with_longer_stride(g, layer, subsampling(&steps, result)?);
    }
    let view = g.view(node);

    // The axis of an operand that a cut axis of the result comes from, unless it is broadcast.
    let traced = |position: usize, dims: &[Dim], axis: usize| -> Option<Option<usize>> {
        Some(match g.op(node) {
            _ if g.is_elementwise(node) => (axis + dims.len())
                .checked_sub(result.len())
                .filter(|&own| dims[own] != 1),
            Op::Matrix(Matrix::BatchMatMul(op)) if axis + 1 >= last => {
                let (side, transposed) = if axis == last {
                    (1, op.adj_y)
                } else {
                    (0, op.adj_x)
                };
                (position == side).then(|| dims.len() - 2 + (side ^ usize::from(transposed)))
            }
            _ if position > 0 => None,
            Op::Normalization(Normalization::LayerNorm(norm))
                if !norm.axes.contains(&(axis as i32)) =>
            {
                Some(axis)
            }
            Op::Normalization(Normalization::Softmax(_)) if axis < last => Some(axis),
            Op::Matrix(_) | Op::Convolution(Convolution::Conv2d(_))
                if layer.is_some() && axis < last =>
            {
                Some(axis)
            }
            _ => Some(view.as_ref()?.source_axis(axis)?),
        })
    };
    let mut operands = Vec::new();
    for (position, &operand) in g.operands(node).iter().enumerate() {
        let dims = g.shape(operand);
        let mut own: Vec<_> = dims.iter().map(Steps::all).collect();
        for &axis in &cut {
            if let Some(source) = traced(position, dims, axis)? {
                require!(dims[source] == result[axis]);
                own[source] = steps[axis].clone();
            }
        }
        operands.push((operand, own));
    }
    let (op, to) = (
        g.op(node).clone(),
        steps.into_iter().map(|steps| steps.count),
    );
    Some(Box::new(move |b| {
        let sliced = operands
            .iter()
            .map(|(operand, steps)| b.strided_slice(*operand, steps));
        let sliced = sliced.collect::<Result<Vec<_>>>()?;
        match view {
            Some(view) => view.redo(b, sliced[0], &to.collect::<Vec<_>>()),
            None => b.op(op, sliced),
        }
    }))
}

/// Every `factor`-th result of a convolution is one with a longer stride, and the same border.
fn with_longer_stride(g: Matcher, mut layer: Layer, factor: i64) -> Option<Narrowed> {
    let mut windows = layer.windows()?;
    let mut margins = vec![(Dim::new(0), Dim::new(0)); 4];
    for (axis, window) in (1..).zip(&mut windows) {
        margins[axis] = window.margins(&g.shape(layer.input)[axis]);
        require!(
            window.dilation == 1
                && margins[axis]
                    .0
                    .fixed()
                    .and(margins[axis].1.fixed())
                    .is_some()
        );
        window.stride = i32::try_from(window.stride.checked_mul(factor)?)
            .ok()?
            .into();
        window.padding = Padding::Valid;
    }
    layer.set_windows(&windows);
    Some(Box::new(move |b| {
        layer.build_on(b, b.pad(layer.input, &margins)?)
    }))
}

/// Where only strided 1x1 convolutions read a tensor, their stride is a slice of it, which
/// `hoist-slice` then moves into the layers before.
fn stride_as_slice(g: Matcher, node: Node) -> Option<Patch> {
    let strided = |node| {
        let layer = g.layer(node).filter(|layer| layer.op.is::<Conv2d>())?;
        let [down, across]: [Window; 2] = layer.windows()?.try_into().ok()?;
        require!(
            down.size == 1 && across.size == 1 && down.stride == across.stride && down.stride > 1
        );
        Some((layer, down.stride))
    };
    let (Layer { input: x, .. }, stride) = strided(node)?;
    let users = g.users(x)?;
    let layers = users
        .iter()
        .map(|&user| Some(strided(user).filter(|other| other.1 == stride)?.0));
    let layers: Vec<_> = layers.collect::<Option<_>>()?;
    require!(is_costly(g, x, REACH));
    let steps = subsampled(g.shape(x), stride);
    Patch::siblings(
        users.iter().map(|&user| g.output(user)).collect(),
        x,
        move |b| {
            let (x, single) = (
                b.strided_slice(x, &steps)?,
                Window::new(1, 1, 1, Padding::Valid),
            );
            let rebuilt = layers.into_iter().map(|mut layer| {
                layer.set_windows(&[single.clone(), single.clone()]);
                layer.build_on(b, x)
            });
            rebuilt.collect()
        },
    )
}

#[cfg(test)]
mod examples {
    use super::*;
    use crate::rule::example::Example;

    pub fn subsample(e: &Example, x: Value) -> Result<Value> {
        e.strided_slice(x, &subsampled(&e.shape(x), 2))
    }

    /// Attention and a residual layer, of which only one position is used.
    pub fn first_token(e: &Example) -> Result<Value> {
        let x = e.input(&[-1, 6, 4]);
        let heads = |order: &[usize]| e.transpose(e.view(e.dense(x, 4)?, &[-1, 6, 2, 2])?, order);
        let scores = e.mul(e.matmul(heads(&[0, 2, 1, 3])?, heads(&[0, 2, 3, 1])?)?, 0.1)?;
        let mixed = e.matmul(
            e.op(Softmax { beta: 1.0 }, [scores])?,
            heads(&[0, 2, 1, 3])?,
        )?;
        let y = e.add(x, e.view(e.transpose(mixed, &[0, 2, 1, 3])?, &[-1, 6, 4])?)?;
        e.slice(e.add(y, e.dense(e.layer_norm(y, &[2])?, 4)?)?, 1, 0, 1)
    }
}
