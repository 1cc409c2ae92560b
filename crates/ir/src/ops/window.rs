//! The geometry of a window that slides along one axis.

use crate::ops::Padding;
use crate::{Dim, Result, ensure};

/// A window that slides along one axis.
#[derive(Debug, Clone, PartialEq)]
pub struct Window {
    /// How many elements it takes.
    pub size: Dim,
    /// How far it moves with each step.
    pub stride: i64,
    /// How far apart its elements are.
    pub dilation: i64,
    /// What lies past the input's edges.
    pub padding: Padding,
}

impl Window {
    /// A window, from an operator's attributes.
    pub fn new(size: impl Into<Dim>, stride: i32, dilation: i32, padding: Padding) -> Self {
        Self {
            size: size.into(),
            stride: stride.into(),
            dilation: dilation.into(),
            padding,
        }
    }

    /// The distance from its first element to just past its last.
    pub fn span(&self) -> Dim {
        (&self.size - 1) * self.dilation + 1
    }

    /// How many steps it takes along an input.
    pub fn output(&self, input: &Dim) -> Result<Dim> {
        ensure!(
            self.stride > 0 && self.dilation > 0 && self.size.bounds().1 > 0,
            "window sizes, strides and dilations must be positive"
        );
        let positions = match self.padding {
            Padding::Same => input.clone(),
            Padding::Valid => input - self.span() + 1,
        };
        let steps = positions.ceil_div(self.stride);
        ensure!(
            steps.bounds().1 >= 0,
            "a window of {} does not fit in {input}",
            self.span()
        );
        Ok(steps)
    }

    /// The padding before and after an input.
    pub fn margins(&self, input: &Dim) -> (Dim, Dim) {
        let total = match self.padding {
            Padding::Same => (input.ceil_div(self.stride) - 1) * self.stride + self.span() - input,
            Padding::Valid => Dim::new(0),
        };
        let total = total.maximum(&Dim::new(0));
        let before = total.floor_div(2);
        (before.clone(), total - before)
    }
}
