//! Reading and replacing blocks at computed places, which are clamped so that each block fits.

use litesmith_compose::{as_int32, gather_blocks, move_axis};

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("gather", |cx| gather(cx, &fixed_sizes(cx)?))
        .ignoring(&["indices_are_sorted"]),
    Lowering::single("dynamic_gather", |cx| {
        gather(cx, &cx.sizes_in(cx.operand(2)?)?)
    })
    .ignoring(&["indices_are_sorted"]),
    Lowering::single("dynamic_slice", |cx| {
        dynamic_slice(
            cx,
            cx.operand(0)?,
            &cx.all_operands()?[1..],
            &fixed_sizes(cx)?,
        )
    }),
    Lowering::single("dynamic_update_slice", |cx| {
        updated(cx, cx.operand(0)?, cx.operand(1)?, &cx.all_operands()?[2..])
    }),
];

fn fixed_sizes(cx: &Context) -> Result<Vec<Dim>> {
    Ok(sizes(cx, "slice_sizes")?
        .into_iter()
        .map(Dim::from)
        .collect())
}

/// Starts along an axis, moved so that blocks of `size` fit.
fn clamped(b: &Builder, starts: Value, input: Value, axis: usize, size: &Dim) -> Result<Value> {
    let slack = b.dim(input, axis)? - size;
    ensure!(
        slack.bounds().1 >= 0,
        "a block of {size} does not fit axis {axis} of {}",
        b.ty(input)
    );
    b.clamp(as_int32(b, starts)?, 0.0, b.dim_value(&slack, &[input])?)
}

/// The block of `sizes` that begins at a scalar for each axis.
pub fn dynamic_slice(
    b: &Builder,
    mut input: Value,
    starts: &[Value],
    sizes: &[Dim],
) -> Result<Value> {
    ensure!(
        [starts.len(), sizes.len()] == [b.rank(input); 2],
        "it needs a start and a size for each axis"
    );
    for (axis, (&start, size)) in starts.iter().zip(sizes).enumerate() {
        if b.dim(input, axis)? == *size {
            continue;
        }
        let start = clamped(b, start, input, axis, size)?;
        let known = b.graph().dims_in(start);
        input = match known.as_deref() {
            Some([start]) => b.slice(input, axis, start, size)?,
            _ if *size == 1 => b.expand_dims(b.gather(input, start, axis)?, &[axis])?,
            _ => b.gather(input, b.add(b.iota(size, &[input])?, start)?, axis)?,
        };
    }
    Ok(input)
}

/// The input, with the block that begins at a scalar for each axis replaced.
pub(super) fn updated(b: &Builder, input: Value, update: Value, starts: &[Value]) -> Result<Value> {
    if b.shape(input) == b.shape(update) {
        return Ok(update);
    }
    let starts: Vec<_> = starts
        .iter()
        .map(|&start| as_int32(b, start))
        .collect::<Result<_>>()?;
    b.op(
        ops::DynamicUpdateSlice,
        [input, update, b.pack(&starts, 0)?],
    )
}

/// How XLA's gather and scatter pair an operand's blocks with their starts.
pub struct Gathering {
    /// The axes of the blocks' tensor that lie within a block.
    pub offsets: Vec<usize>,
    /// The operand's axes along which a block has size 1, and no axis of its own.
    pub collapsed: Vec<usize>,
    /// The operand's axis for each part of a start.
    pub indexed: Vec<usize>,
    /// The axis of the starts along which their parts lie. It may be one past the last.
    pub index_vector: usize,
    /// The axes of the operand, and then those of the starts, along which the two pair up.
    pub batch: [Vec<usize>; 2],
}

fn gather(cx: &Context, block: &[Dim]) -> Result<Value> {
    let names = [
        "offset_dims",
        "collapsed_slice_dims",
        "start_index_map",
        "operand_batching_dims",
        "start_indices_batching_dims",
    ];
    Gathering::stated(cx, names)?.gather(cx, cx.operand(0)?, cx.operand(1)?, block)
}

impl Gathering {
    /// Reads the lists under these names, in the order of the fields.
    pub(super) fn stated(cx: &Context, names: [&str; 5]) -> Result<Self> {
        let [offsets, collapsed, indexed, of_operand, of_starts] =
            names.map(|name| sizes(cx, name));
        let index_vector = cx.attribute_or("index_vector_dim", 0)?;
        Ok(Self {
            offsets: offsets?,
            collapsed: collapsed?,
            indexed: indexed?,
            index_vector,
            batch: [of_operand?, of_starts?],
        })
    }

    /// The int32 starts with their parts along the last axis, and the operand's axis for each part.
    /// A position along a paired axis is one more part.
    pub(super) fn starts(&self, b: &Builder, starts: Value) -> Result<(Value, Vec<usize>)> {
        let starts = b.append_axes(
            as_int32(b, starts)?,
            usize::from(self.index_vector == b.rank(starts)),
        )?;
        let last = b.rank(starts).saturating_sub(1);
        let starts = move_axis(b, starts, self.index_vector, last)?;
        let (mut dims, mut parts) = (b.shape(starts).to_vec(), vec![starts]);
        ensure!(
            dims[last] == self.indexed.len() as i64 && self.batch[0].len() == self.batch[1].len(),
            "the indices do not fit their axes"
        );
        dims[last] = Dim::new(1);
        for &axis in &self.batch[1] {
            let axis = axis - usize::from(axis > self.index_vector);
            let positions = b.iota(&b.dim(starts, axis)?, &[starts])?;
            parts.push(b.broadcast_to(b.append_axes(positions, last - axis)?, &dims, &[starts])?);
        }
        Ok((
            b.concatenate(&parts, last)?,
            [&self.indexed[..], &self.batch[0]].concat(),
        ))
    }

    /// Gathers the blocks of `sizes`.
    pub fn gather(&self, b: &Builder, input: Value, starts: Value, sizes: &[Dim]) -> Result<Value> {
        let ((starts, axes), shape) = (self.starts(b, starts)?, b.shape(input));
        let (batch, others) = (b.rank(starts) - 1, other_axes(shape.len(), &[&axes])?);
        let kept = other_axes(shape.len(), &[&self.collapsed, &self.batch[0]])?;
        ensure!(
            sizes.len() == shape.len() && kept.len() == self.offsets.len(),
            "the blocks do not fit {shape}"
        );
        let places = [
            other_axes(batch + kept.len(), &[&self.offsets])?,
            self.offsets.clone(),
        ]
        .concat();
        if let [axis] = axes[..]
            && !kept.contains(&axis)
            && kept == others
            && others.iter().all(|&other| sizes[other] == shape[other])
        {
            let rows = b.gather(
                input,
                clamped(b, b.squeeze(starts, &[batch])?, input, axis, &Dim::new(1))?,
                axis,
            )?;
            let (of_starts, of_block) = places.split_at(batch);
            return placed(
                b,
                rows,
                &[&of_block[..axis], of_starts, &of_block[axis..]].concat(),
            );
        }
        let blocks = if batch == 0 {
            let start = |axis| {
                axes.iter()
                    .position(|&own| own == axis)
                    .map_or(Ok(b.int(0)), |part| b.at(starts, 0, part))
            };
            dynamic_slice(
                b,
                input,
                &(0..shape.len()).map(start).collect::<Result<Vec<_>>>()?,
                sizes,
            )?
        } else {
            gather_blocks(b, input, starts, &axes, sizes)?
        };
        let gone: Vec<_> = (0..shape.len())
            .filter(|axis| !kept.contains(axis))
            .map(|axis| batch + axis)
            .collect();
        placed(b, b.squeeze(blocks, &gone)?, &places)
    }
}
