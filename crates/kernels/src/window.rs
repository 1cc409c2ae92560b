//! The geometry of a window that slides over images or volumes.

use std::ops::Range;

use crate::error::{fits, require};
use crate::{Result, View};

/// How a window moves along one axis.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WindowAxis {
    /// The size of the axis that the window slides over.
    pub input: usize,
    /// The number of places where the window stops.
    pub output: usize,
    /// The number of taps in the window.
    pub size: usize,
    /// The distance between stops.
    pub stride: usize,
    /// The distance between taps.
    pub dilation: usize,
    /// How far before the input the first tap of the first stop lies.
    pub before: usize,
}

impl WindowAxis {
    pub(crate) const UNIT: Self = Self {
        input: 1,
        output: 1,
        size: 1,
        stride: 1,
        dilation: 1,
        before: 0,
    };

    /// The taps that lie inside the input at `stop`.
    pub(crate) fn taps(&self, stop: usize) -> Range<usize> {
        let reach = |edge: usize| {
            let distance = (edge + self.before).saturating_sub(stop * self.stride);
            distance.div_ceil(self.dilation).min(self.size)
        };
        reach(0)..reach(self.input)
    }

    /// Where one of [`Self::taps`] lies in the input.
    pub(crate) fn place(&self, stop: usize, tap: usize) -> usize {
        stop * self.stride + tap * self.dilation - self.before
    }
}

/// How a window moves through depth, height and width, in arrays whose channels come last.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Window(pub(crate) [WindowAxis; 3]);

impl Window {
    /// A window over up to three axes.
    pub fn new(axes: &[WindowAxis]) -> Result<Self> {
        let mut all = [WindowAxis::UNIT; 3];
        require(axes.len() <= all.len(), "a window has at most three axes")?;
        let steps = axes.iter().flat_map(|a| [a.size, a.stride, a.dilation]);
        require(
            steps.into_iter().all(|step| (1..1 << 31).contains(&step)),
            "window sizes, strides and dilations must be positive 32-bit integers",
        )?;
        all[3 - axes.len()..].copy_from_slice(axes);
        Ok(Self(all))
    }

    /// The pixels in one input image.
    pub(crate) fn inputs(&self) -> usize {
        self.count(|axis| axis.input)
    }

    /// The stops in one image.
    pub(crate) fn outputs(&self) -> usize {
        self.count(|axis| axis.output)
    }

    /// The taps in the window.
    pub(crate) fn size(&self) -> usize {
        self.count(|axis| axis.size)
    }

    fn count(&self, along: fn(&WindowAxis) -> usize) -> usize {
        self.0.iter().map(along).fold(1, usize::saturating_mul)
    }

    /// Checks that the window slides over `input` and stops at each pixel of `output`.
    pub(crate) fn check(&self, input: View, output: View) -> Result {
        let rank = input.shape.len();
        fits(rank >= 2 && rank == output.shape.len() && input.shape[0] == output.shape[0])?;
        fits(input.around(1..rank - 1)?[1] == self.inputs())?;
        fits(output.around(1..rank - 1)?[1] == self.outputs())
    }

    /// Calls `visit(tap, pixel)` for each tap that lies inside the input at `stop`. Stops and
    /// pixels are counted through the whole batch.
    pub(crate) fn for_each_tap(&self, stop: usize, mut visit: impl FnMut(usize, usize)) {
        let [depth, height, width] = &self.0;
        let (x, stop) = (stop % width.output, stop / width.output);
        let (y, stop) = (stop % height.output, stop / height.output);
        let (z, image) = (stop % depth.output, stop / depth.output);
        let (rows, columns) = (height.taps(y), width.taps(x));
        for tap_z in depth.taps(z) {
            let plane = image * depth.input + depth.place(z, tap_z);
            for tap_y in rows.clone() {
                let row = plane * height.input + height.place(y, tap_y);
                for tap_x in columns.clone() {
                    let tap = (tap_z * height.size + tap_y).wrapping_mul(width.size);
                    visit(
                        tap.wrapping_add(tap_x),
                        row * width.input + width.place(x, tap_x),
                    );
                }
            }
        }
    }
}
