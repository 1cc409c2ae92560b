//! Laying out every window over an image, for operators that look at each of its elements.

use litesmith_ir::ops::Window;
use litesmith_ir::{Builder, Dim, Result, Value, ensure};

use crate::{Border, Sliding};

/// The windows over a channels-last input, as `[batch, steps..., elements of a window, channels]`.
/// Past the edges lies `filler`.
pub fn windows(
    b: &Builder,
    mut input: Value,
    sizes: &[Dim],
    sliding: &Sliding,
    filler: f64,
) -> Result<Value> {
    let axes = sliding.check(b, &[input])?;
    ensure!(
        sizes.len() == axes,
        "the window needs a size for each spatial axis"
    );
    for (space, size) in sizes.iter().enumerate().rev() {
        let (stride, dilation) = (
            sliding.strides[space] as i32,
            sliding.dilations[space] as i32,
        );
        let window = Window::new(size, stride, dilation, sliding.padding());
        let margins = match &sliding.border {
            Border::Explicit(margins) => (margins[space][0].into(), margins[space][1].into()),
            _ => window.margins(&b.dim(input, space + 1)?),
        };
        let padded = b.pad_axis(input, space + 1, margins, filler)?;
        let length = b.dim(
            if sliding.border == Border::Same {
                input
            } else {
                padded
            },
            space + 1,
        )?;
        input = unfolded(b, padded, space + 1, &window, window.output(&length)?)?;
    }
    // Each spatial axis is now a pair of steps and elements.
    let (steps, elements) = ((0..axes).map(|n| 2 * n + 1), (0..axes).map(|n| 2 * n + 2));
    let order: Vec<_> = [0]
        .into_iter()
        .chain(steps)
        .chain(elements)
        .chain([2 * axes + 1])
        .collect();
    let sorted = b.transpose(input, &order)?;
    let mut dims = b.shape(sorted).to_vec();
    dims.splice(axes + 1..2 * axes + 1, [sizes.iter().product()]);
    b.reshape(sorted, &dims)
}

/// Makes two axes of one: the window's steps, and its elements.
pub(crate) fn unfolded(
    b: &Builder,
    input: Value,
    axis: usize,
    window: &Window,
    steps: Dim,
) -> Result<Value> {
    if window.size == window.stride && window.dilation == 1 {
        let mut dims = b.shape(input).to_vec();
        let covered = b.slice(input, axis, 0, &steps * &window.size)?;
        dims.splice(axis..=axis, [steps, window.size.clone()]);
        return b.reshape(covered, &dims);
    }
    let starts = b.mul(b.iota(&steps, &[input])?, window.stride as f64)?;
    let offsets = b.mul(b.iota(&window.size, &[])?, window.dilation as f64)?;
    b.gather(input, b.add(b.append_axes(starts, 1)?, offsets)?, axis)
}
