//! Walking several strided arrays in step.

use litesmith_tensor::strides;

use crate::Result;
use crate::error::fits;

/// Where the elements of an array lie in a slice.
#[derive(Debug, Clone)]
pub(crate) struct Layout {
    pub start: usize,
    pub strides: Vec<isize>,
}

impl Layout {
    pub fn dense(shape: &[usize]) -> Self {
        let strides = strides(shape).into_iter().map(usize::cast_signed).collect();
        Self { start: 0, strides }
    }

    /// A dense array of `shape`, repeated to fill `target` as NumPy would.
    pub fn broadcast(shape: &[usize], target: &[usize]) -> Result<Self> {
        fits(shape.len() <= target.len())?;
        let added = target.len() - shape.len();
        let mut strides = vec![0; target.len()];
        let mut stride = 1;
        for (axis, &size) in shape.iter().enumerate().rev() {
            if size != 1 {
                fits(size == target[added + axis])?;
                strides[added + axis] = stride;
                stride *= size.cast_signed();
            }
        }
        Ok(Self { start: 0, strides })
    }
}

/// Evenly spaced elements of each of `N` arrays.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Run<const N: usize> {
    pub len: usize,
    pub start: [usize; N],
    pub step: [isize; N],
}

impl<const N: usize> Run<N> {
    /// The position of each element in each array.
    pub fn positions(self) -> impl Iterator<Item = [usize; N]> {
        (0..self.len.cast_signed()).map(move |i| {
            std::array::from_fn(|array| self.start[array].wrapping_add_signed(i * self.step[array]))
        })
    }
}

/// Visits the elements of `shape` in row-major order, in runs as long as the layouts allow.
pub(crate) fn walk<const N: usize>(
    shape: &[usize],
    layouts: [&Layout; N],
    visit: &mut dyn FnMut(Run<N>),
) {
    if shape.contains(&0) {
        return;
    }
    let mut axes = merged_axes(shape, layouts);
    let (len, step) = axes.pop().unwrap_or((1, [0; N]));
    let mut start = layouts.map(|layout| layout.start);
    let mut counters = vec![0; axes.len()];
    'runs: loop {
        visit(Run { len, start, step });
        for (counter, &(size, steps)) in counters.iter_mut().zip(&axes).rev() {
            *counter += 1;
            let carried = *counter == size;
            let moves = if carried { 1 - size.cast_signed() } else { 1 };
            for (start, step) in start.iter_mut().zip(steps) {
                *start = start.wrapping_add_signed(moves * step);
            }
            if !carried {
                continue 'runs;
            }
            *counter = 0;
        }
        return;
    }
}

/// Sizes and steps, without axes of size 1, and with neighbours that move together merged.
pub(crate) fn merged_axes<const N: usize>(
    shape: &[usize],
    layouts: [&Layout; N],
) -> Vec<(usize, [isize; N])> {
    let mut axes: Vec<(usize, [isize; N])> = Vec::new();
    for (axis, &size) in shape.iter().enumerate().filter(|&(_, &size)| size != 1) {
        let steps = layouts.map(|layout| layout.strides[axis]);
        match axes.last_mut() {
            Some(outer) if outer.1 == steps.map(|step| step * size.cast_signed()) => {
                *outer = (outer.0 * size, steps);
            }
            _ => axes.push((size, steps)),
        }
    }
    axes
}
