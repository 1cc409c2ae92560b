//! Placing an operator's windows over tensors of known size.

use litesmith_ir::{Dim, Shape, fault, ops};
use litesmith_kernels::{Window, WindowAxis};

use crate::error::Result;

/// `windows`, sliding over the spatial axes of `input` and stopping at each pixel of `output`.
pub(crate) fn placed(windows: &[ops::Window], input: &[usize], output: &[usize]) -> Result<Window> {
    let axis = |(window, axis): (&ops::Window, usize)| {
        let input = *input.get(axis)?;
        Some(WindowAxis {
            input,
            output: *output.get(axis)?,
            size: window.size.size()?,
            stride: window.stride.try_into().ok()?,
            dilation: window.dilation.try_into().ok()?,
            before: window.margins(&Dim::from(input)).0.size()?,
        })
    };
    let axes: Option<Vec<_>> = windows.iter().zip(1..).map(axis).collect();
    let axes = axes.ok_or_else(|| fault!("its window does not fit {}", Shape::of(input)))?;
    Ok(Window::new(&axes)?)
}
