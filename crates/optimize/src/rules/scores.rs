//! Spares attention the work that exporters add around its two products.

use std::iter::successors;

use litesmith_ir::ops::*;
use litesmith_ir::{Dim, Node, Value};
use litesmith_tensor::DType;

use crate::matcher::{Matcher, either};
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[
    Rule {
        name: "empty-rows-from-mask",
        rewrite: empty_rows_from_mask,
        #[cfg(test)]
        matches: &[
            |e| examples::guarded(e, examples::masked(e, f64::NEG_INFINITY)?),
            |e| {
                e.matmul(
                    examples::guarded(e, examples::masked(e, f64::NEG_INFINITY)?)?,
                    e.input(&[-1, 2, 2, 3]),
                )
            },
            |e| examples::guarded(e, examples::masked(e, f32::MIN.into())?),
            |e| examples::guarded(e, e.matmul(e.input(&[2, 3]), e.input(&[3, 4]))?),
        ],
        #[cfg(test)]
        leaves: &[|e| examples::guarded(e, e.log(e.input(&[3, 2]))?)],
    },
    Rule {
        name: "mask-from-condition",
        rewrite: mask_from_condition,
        #[cfg(test)]
        matches: &[
            |e| e.maximum(examples::mask(e, f64::NEG_INFINITY)?, -9.0),
            |e| e.greater(examples::mask(e, -9.0)?, -9.0),
            |e| e.greater(examples::mask(e, 9.0)?, 1.0),
        ],
        #[cfg(test)]
        leaves: &[
            |e| e.maximum(examples::mask(e, -9.0)?, e.weights(&[2])),
            |e| e.greater(examples::mask(e, 9.0)?, -1.0),
        ],
    },
    Rule {
        name: "one-scale-for-product",
        rewrite: one_scale_for_product,
        #[cfg(test)]
        matches: &[|e| e.matmul(e.mul(e.input(&[2, 3]), 0.5)?, e.mul(e.input(&[3, 4]), 0.3)?)],
        #[cfg(test)]
        leaves: &[|e| {
            e.matmul(
                e.mul(e.input(&[2, 3]), 0.5)?,
                e.mul(e.input(&[3, 4]), e.weights(&[4]))?,
            )
        }],
    },
    Rule {
        name: "share-keys-between-heads",
        rewrite: share_keys_between_heads,
        #[cfg(test)]
        matches: &[
            |e| e.matmul(e.input(&[-1, 6, -2, -3]), examples::repeated(e, 2)?),
            |e| {
                e.matmul(
                    e.input(&[-1, 6, 5, 4]),
                    e.swap_axes(examples::repeated(e, 2)?, 2, 3)?,
                )
            },
        ],
        #[cfg(test)]
        leaves: &[
            |e| e.matmul(e.input(&[-1, 6, 5, -3]), examples::repeated(e, 1)?),
            |e| e.matmul(e.input(&[-1, 1, 5, -3]), examples::repeated(e, 2)?),
        ],
    },
];

/// Whether a value is a matrix product, perhaps scaled or reshaped.
fn is_product(g: Matcher, value: Value) -> bool {
    let earlier = |&value: &Value| {
        let node = g.source(value)?;
        g.reshape(node)
            .map(|view| view.source)
            .or_else(|| Some(g.affine(node)?.input))
    };
    successors(Some(value), earlier)
        .take(3)
        .any(|value| g.of::<BatchMatMul, 2>(value).is_some())
}

/// Whether a mask is known to hold no infinity.
fn is_finite(g: Matcher, mask: Value) -> bool {
    let is_finite = |value| {
        g.floats(value).is_some_and(|constant| {
            constant
                .tensor()
                .values::<f32>()
                .is_ok_and(|all| all.iter().all(|x| x.is_finite()))
        })
    };
    is_finite(mask)
        || g.of::<SelectV2, 3>(mask)
            .is_some_and(|[_, then, otherwise]| is_finite(then) && is_finite(otherwise))
}

/// PyTorch replaces the NaNs that a softmax gives where a mask hides a whole row. XNNPACK takes no
/// such selection, and LiteRT's own sum turns the mask's infinity into a number, so that no NaN
/// arises. The mask itself says which rows are empty, once for all layers.
fn empty_rows_from_mask(g: Matcher, node: Node) -> Option<Patch> {
    let [is_nan, zero, weights] = g.bare::<SelectV2, 3>(node)?;
    require!(
        g.of::<NotEqual, 2>(is_nan)? == [weights; 2]
            && g.number(zero, weights)? == 0.0
            && g.dtype(weights) == DType::F32
    );
    let [scores] = g.of::<Softmax, 1>(weights)?;
    if is_product(g, scores) {
        return Patch::forward(weights);
    }
    let (product, mask) = either(g.of::<Add, 2>(scores)?, |product, mask| {
        is_product(g, product).then_some((product, mask))
    })?;
    if is_finite(g, mask) {
        return Patch::forward(weights);
    }
    let (softmax, last) = (
        g.op(g.source(weights)?).clone(),
        g.rank(mask).checked_sub(1)?,
    );
    Patch::new(move |b| {
        let counts = b.reduce_any(b.greater(mask, f64::NEG_INFINITY)?, &[last], true)?;
        let weights = b.op(
            softmax,
            [b.add(product, b.maximum(mask, f64::from(f32::MIN))?)?],
        )?;
        b.mul(weights, b.cast(counts, DType::F32)?)
    })
}

/// A bound on a mask of two numbers changes those, and a test of it is its condition.
fn mask_from_condition(g: Matcher, node: Node) -> Option<Patch> {
    let [mask, bound] = g.bare::<Maximum, 2>(node).or(g.bare::<Greater, 2>(node))?;
    let [condition, then, otherwise] = g.of::<SelectV2, 3>(mask)?;
    let [first, second] = [g.number(then, condition)?, g.number(otherwise, condition)?];
    let limit = g.number(bound, mask)?;
    match (g.op(node).is::<Maximum>(), first > limit, second > limit) {
        (true, ..) => Patch::new(move |b| {
            b.select(
                condition,
                b.maximum(then, bound)?,
                b.maximum(otherwise, bound)?,
            )
        }),
        (_, true, false) => Patch::forward(condition),
        (_, false, true) => Patch::new(move |b| b.not(condition)),
        _ => None,
    }
}

/// `(q * s) @ (k * t)` is `(q * s * t) @ k`, which leaves a cache of keys as it is.
fn one_scale_for_product(g: Matcher, node: Node) -> Option<Patch> {
    let scaled = |value| {
        either(g.sole_of::<Mul, 2>(value)?, |x, scale| {
            Some((x, g.number(scale, x)?))
        })
    };
    let [left, right] = g.bare::<BatchMatMul, 2>(node)?;
    let ((left, first), (right, second)) = (scaled(left)?, scaled(right)?);
    let op = g.op(node).clone();
    require!(((first * second) as f32).is_normal());
    Patch::new(move |b| b.op(op, [b.mul(left, first * second)?, right]))
}

/// Keys or values that are repeated for several heads need not be: the heads that share them count
/// as more rows of the other matrix.
fn share_keys_between_heads(g: Matcher, node: Node) -> Option<Patch> {
    let (mut op, [rows, matrices]) = (
        g.get::<BatchMatMul>(node)?.clone(),
        g.bare::<BatchMatMul, 2>(node)?,
    );
    let earlier = |value: &Value| Some(g.view(g.source(*value)?)?.source);
    let (shared, all, distance) = successors(Some(matrices), earlier)
        .take(5)
        .enumerate()
        .find_map(|(views, value)| {
            let node = g
                .source(value)
                .filter(|&node| g.op(node).is::<BroadcastTo>() || g.op(node).is::<Tile>())?;
            Some((g.operands(node)[0], value, views))
        })?;

    let [batch, groups, times, steps, depth] = &**g.shape(all) else {
        return None;
    };
    require!(
        **g.shape(shared)
            == [
                batch.clone(),
                groups.clone(),
                Dim::new(1),
                steps.clone(),
                depth.clone()
            ]
    );

    // The views may join the copies to the heads, and exchange the last two axes.
    let views = successors(Some(matrices), earlier)
        .take(distance)
        .map(|value| g.view(g.source(value)?));
    let mut own = [steps.clone(), depth.clone()];
    for view in views.collect::<Option<Vec<_>>>()?.into_iter().rev() {
        if let Some(order) = view.order {
            let (leading, last) = order.split_last_chunk::<2>()?;
            require!(leading.iter().copied().eq(0..leading.len()) && last[0] > last[1]);
            own.reverse();
            op.adj_y ^= true;
        }
        require!(view.to.ends_with(&own));
    }
    let heads = [batch.clone(), groups * times];
    let [leading @ .., count, width] = &**g.shape(rows) else {
        return None;
    };
    require!(
        !op.adj_x && *leading == heads && g.shape(matrices)[..] == [&heads[..], &own].concat()
    );
    let grouped = [batch.clone(), groups.clone(), times * count, width.clone()];
    let (source, plain) = (
        g.source(shared)
            .and_then(|node| g.reshape(node))
            .map_or(shared, |view| view.source),
        [batch, groups, steps, depth].map(Dim::clone),
    );
    let result = g.shape(g.output(node)).clone();
    Patch::new(move |b| {
        b.reshape(
            b.op(op, [b.reshape(rows, &grouped)?, b.reshape(source, &plain)?])?,
            &result,
        )
    })
}

#[cfg(test)]
mod examples {
    use litesmith_ir::Result;

    use super::*;
    use crate::rule::example::Example;

    /// Scores of two keys, so that some rows have none.
    pub fn masked(e: &Example, hidden: f64) -> Result<Value> {
        let scores = e.matmul(e.input(&[-1, 2, 6, 3]), e.input(&[-1, 2, 3, 2]))?;
        e.add(scores, mask(e, hidden)?)
    }

    pub fn mask(e: &Example, hidden: f64) -> Result<Value> {
        let zero = e.scalar(DType::F32, 0.0)?;
        e.select(e.typed(DType::Bool, &[-1, 1, 6, 2]), zero, hidden)
    }

    pub fn guarded(e: &Example, scores: Value) -> Result<Value> {
        let weights = e.op(Softmax { beta: 1.0 }, [scores])?;
        e.select(e.not_equal(weights, weights)?, 0.0, weights)
    }

    /// Six heads of two, which are repeated along an axis that is added at `axis`.
    pub fn repeated(e: &Example, axis: usize) -> Result<Value> {
        let shared = e.expand_dims(e.input(&[-1, 2, -3, 4]), &[axis])?;
        let mut dims = e.shape(shared).to_vec();
        dims[axis] = 3.into();
        e.view(e.broadcast_to(shared, &dims, &[])?, &[-1, 6, -3, 4])
    }
}
