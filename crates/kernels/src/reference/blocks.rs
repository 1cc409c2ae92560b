//! Moving blocks of pixels into and out of the batch or the channels.

use super::movement::{Span, pad, slice, transpose};
use crate::error::{fits, require};
use crate::{Buffer, Result, View, ViewMut};

/// The order that exchanges the middle axes of `[batch, rows, a, b, c, channels]`.
const EXCHANGE: [usize; 6] = [0, 1, 3, 2, 4, 5];

/// Moves each square of `block` by `block` pixels into the channels of one.
pub fn space_to_depth(input: View, block: usize, output: &mut ViewMut) -> Result {
    let [batch, height, width, _] = output.view().sizes()?;
    let shape = [batch, height, block, width, block, input.depth()];
    transpose(input.reshaped(&shape)?, &EXCHANGE, output)
}

/// The inverse of [`space_to_depth`].
pub fn depth_to_space(input: View, block: usize, output: &mut ViewMut) -> Result {
    let [batch, height, width, _] = input.sizes()?;
    let shape = [batch, height, width, block, block, output.view().depth()];
    transpose(input.reshaped(&shape)?, &EXCHANGE, output)
}

/// An array in space, with its margins, that is cut into blocks.
struct Blocked {
    /// The shape with the margins.
    padded: Vec<usize>,
    /// Where the array lies between the margins.
    spans: Vec<Span>,
    /// `[batch, rows, block height, columns, block width, …, the rest]`.
    split: Vec<usize>,
    /// The order of the axes of `split` that puts those of the block first.
    order: Vec<usize>,
}

impl Blocked {
    fn new(space: &[usize], batched: View, block: &[usize], before: &[i64]) -> Result<Self> {
        let axes = block.len();
        fits(before.len() == axes && axes < space.len() && space.len() == batched.shape.len())?;
        require(!block.contains(&0), "block sizes must be positive")?;
        let mut padded = space.to_vec();
        let mut spans = vec![Span::from(0); space.len()];
        let mut split = vec![space[0]];
        for axis in 1..=axes {
            padded[axis] = batched.shape[axis].saturating_mul(block[axis - 1]);
            spans[axis].start = before[axis - 1];
            split.extend([batched.shape[axis], block[axis - 1]]);
        }
        split.push(batched.around(0..axes + 1)?[2]);
        let within = (1..=axes).map(|axis| 2 * axis);
        let across = (0..=axes).map(|axis| 2 * axis + 1);
        let order = within.chain([0]).chain(across).collect();
        Ok(Self {
            padded,
            spans,
            split,
            order,
        })
    }
}

/// Pads the axes after the first with `filler`, and moves each place in a block into the batch.
pub fn space_to_batch(
    input: View,
    block: &[usize],
    before: &[i64],
    filler: View,
    output: &mut ViewMut,
) -> Result {
    let blocked = Blocked::new(input.shape, output.view(), block, before)?;
    let mut padded = Buffer::zeros(input.dtype, blocked.padded)?;
    pad(input, &blocked.spans, filler, &mut padded.view_mut())?;
    transpose(
        padded.view().reshaped(&blocked.split)?,
        &blocked.order,
        output,
    )
}

/// The inverse of [`space_to_batch`].
pub fn batch_to_space(
    input: View,
    block: &[usize],
    before: &[i64],
    output: &mut ViewMut,
) -> Result {
    let blocked = Blocked::new(output.shape, input, block, before)?;
    let shape: Vec<_> = blocked.order.iter().map(|&i| blocked.split[i]).collect();
    let mut inverse: Vec<_> = (0..shape.len()).collect();
    inverse.sort_by_key(|&axis| blocked.order[axis]);
    let mut padded = Buffer::zeros(input.dtype, blocked.padded)?;
    transpose(input.reshaped(&shape)?, &inverse, &mut padded.view_mut())?;
    slice(padded.view(), &blocked.spans, output)
}
