//! Rotary position embeddings, and the heads of attention that they work on.

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("RotaryEmbedding", standard),
    Lowering::single("com.microsoft.RotaryEmbedding", fused),
];

/// Makes `[batch, heads, steps, depth]` of `[batch, steps, heads * depth]`.
pub(super) fn split_heads(cx: &Context, x: Value, heads: usize) -> Result<Value> {
    let [batch, steps, width] = cx.dims(x)?;
    ensure!(heads > 0, "the number of heads is missing");
    cx.swap_axes(
        cx.reshape(x, &[batch, steps, heads.into(), width.floor_div(heads)])?,
        1,
        2,
    )
}

/// The inverse of [`split_heads`].
pub(super) fn join_heads(cx: &Context, x: Value) -> Result<Value> {
    let [batch, heads, steps, depth] = cx.dims(x)?;
    cx.reshape(cx.swap_axes(x, 1, 2)?, &[batch, steps, heads * depth])
}

/// The cosines and sines `[batch, steps, pairs]` by which pairs of elements turn.
pub(super) struct Rotation {
    pub angles: [Value; 2],
    /// Whether a pair is two neighbours, rather than one element from each half.
    pub is_interleaved: bool,
}

impl Rotation {
    /// The rows of two tables at `[batch, steps]` positions.
    pub(super) fn at(
        cx: &Context,
        [cosines, sines]: [Value; 2],
        positions: Value,
        is_interleaved: bool,
    ) -> Result<Self> {
        let positions = cx.cast(positions, DType::I32)?;
        Ok(Self {
            angles: [
                cx.gather(cosines, positions, 0)?,
                cx.gather(sines, positions, 0)?,
            ],
            is_interleaved,
        })
    }

    /// Turns the first elements of each head of `[batch, heads, steps, depth]`.
    pub(super) fn apply(&self, cx: &Context, x: Value) -> Result<Value> {
        let ([.., depth], [_, _, pairs]) = (cx.dims::<4>(x)?, cx.dims(self.angles[0])?);
        let sizes = depth
            .size()
            .zip(pairs.size())
            .filter(|&(depth, pairs)| pairs > 0 && 2 * pairs <= depth);
        let (depth, pairs) =
            sizes.ok_or_else(|| fault!("{pairs} angles do not fit heads of {depth}"))?;
        let [cosines, sines] = [
            cx.expand_dims(self.angles[0], &[1])?,
            cx.expand_dims(self.angles[1], &[1])?,
        ];
        let joined = |first, second| match self.is_interleaved {
            true => cx.reshape(
                cx.pack(&[first, second], 4)?,
                &[&cx.shape(first)[..3], &[(2 * pairs).into()]].concat(),
            ),
            false => cx.concatenate(&[first, second], 3),
        };
        let turned = cx.slice(x, 3, 0, 2 * pairs)?;
        let partners = match self.is_interleaved {
            true => cx.gather(
                turned,
                cx.axes(&Vec::from_iter((0..2 * pairs).map(|place| place ^ 1))),
                3,
            )?,
            false => cx
                .split(turned, 3, &[pairs; 2])
                .and_then(|halves| joined(halves[1], halves[0]))?,
        };
        let own = cx.mul(turned, joined(cosines, cosines)?)?;
        let turned = cx.add(own, cx.mul(partners, joined(cx.neg(sines)?, sines)?)?)?;
        match depth - 2 * pairs {
            0 => Ok(turned),
            rest => cx.concatenate(&[turned, cx.slice(x, 3, 2 * pairs, rest)?], 3),
        }
    }

    /// The same on the node's first input, whose heads may be joined.
    fn apply_to_input(mut self, cx: &Context) -> Result<Value> {
        let (x, heads) = (cx.operand(0)?, cx.attribute_or("num_heads", 0_usize)?);
        if let turned @ 1.. = cx.attribute_or("rotary_embedding_dim", 0_usize)? {
            for angles in &mut self.angles {
                *angles = cx.slice(*angles, 2, 0, turned / 2)?;
            }
        }
        if cx.rank(x) == 4 {
            return self.apply(cx, x);
        }
        let implied = cx
            .dim(x, 2)?
            .floor_div(cx.dim(self.angles[0], 2)? * 2)
            .size();
        let heads = if heads == 0 {
            implied.unwrap_or(0)
        } else {
            heads
        };
        join_heads(cx, self.apply(cx, split_heads(cx, x, heads)?)?)
    }
}

fn standard(cx: &Context) -> Result<Value> {
    let (angles, is_interleaved) = (
        [cx.operand(1)?, cx.operand(2)?],
        cx.flag("interleaved", false)?,
    );
    match cx.given(3)? {
        Some(positions) => Rotation::at(cx, angles, positions, is_interleaved)?.apply_to_input(cx),
        None => Rotation {
            angles,
            is_interleaved,
        }
        .apply_to_input(cx),
    }
}

fn fused(cx: &Context) -> Result<Value> {
    let [x, mut positions, cosines, sines] = cx.operands()?;
    let is_plain = !cx.flag("is_packed_batching", false)? && cx.real("scale", 1.0)? == 1.0;
    ensure!(is_plain, "packed batches and a scale are not supported");
    // A single position is that of the first step.
    if cx.rank(positions) < 2 {
        let steps = cx.iota(&cx.dim(x, cx.rank(x).saturating_sub(2))?, &[x])?;
        positions = cx.add(
            cx.expand_dims(steps, &[0])?,
            cx.cast(positions, DType::I32)?,
        )?;
    }
    Rotation::at(
        cx,
        [cosines, sines],
        positions,
        cx.flag("interleaved", false)?,
    )?
    .apply_to_input(cx)
}
