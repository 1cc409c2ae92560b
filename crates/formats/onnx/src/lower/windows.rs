//! How the windows of a convolution or a pool move, by the node's attributes.

use litesmith_compose::{Border, Channels, Sliding};

use super::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum AutoPad {
    Stated,
    Valid,
    /// The size is kept, and an odd element of padding comes last.
    Upper,
    /// The same, but it comes first.
    Lower,
}

/// How a node's windows move over a channels-last input.
pub(super) struct Windows {
    /// It leaves the border to the caller.
    pub sliding: Sliding,
    pub sizes: Vec<Dim>,
    pub auto_pad: AutoPad,
    pads: Vec<i64>,
}

impl Windows {
    /// The node's windows, which have these `sizes`.
    pub(super) fn of(cx: &Context, x: Value, sizes: Vec<Dim>) -> Result<Self> {
        let axes = sizes.len();
        ensure!(
            cx.rank(x) == axes + 2,
            "a window of {axes} axes does not fit {}",
            cx.ty(x)
        );
        Self::sized(cx, sizes)
    }

    /// The same, whatever they move over.
    pub(super) fn sized(cx: &Context, sizes: Vec<Dim>) -> Result<Self> {
        let axes = sizes.len();
        ensure!(axes > 0, "a window needs an axis");
        let steps = |name| {
            let steps = cx
                .optional::<Vec<usize>>(name)?
                .filter(|steps| !steps.is_empty());
            let steps = steps.unwrap_or_else(|| vec![1; axes]);
            ensure!(
                steps.len() == axes && !steps.contains(&0),
                "the {name} must be {axes} positive numbers"
            );
            Ok::<_, litesmith_ir::Fault>(steps)
        };
        let pads = cx
            .optional::<Vec<i64>>("pads")?
            .filter(|pads| !pads.is_empty())
            .unwrap_or_else(|| vec![0; 2 * axes]);
        let is_margin = |pad: &i64| (0..=i32::MAX.into()).contains(pad);
        ensure!(
            pads.len() == 2 * axes && pads.iter().all(is_margin),
            "the pads {pads:?} do not fit {axes} axes"
        );
        let modes = [
            ("NOTSET", AutoPad::Stated),
            ("", AutoPad::Stated),
            ("VALID", AutoPad::Valid),
            ("SAME_UPPER", AutoPad::Upper),
            ("SAME_LOWER", AutoPad::Lower),
        ];
        let sliding = Sliding {
            strides: steps("strides")?,
            dilations: steps("dilations")?,
            border: Border::Valid,
            channels: Channels::Last,
        };
        Ok(Self {
            sliding,
            sizes,
            auto_pad: cx.choice("auto_pad", &modes)?,
            pads,
        })
    }

    /// The window along one spatial axis, with LiteRT's `SAME` padding.
    pub(super) fn along(&self, axis: usize) -> ops::Window {
        let (stride, dilation) = (self.sliding.strides[axis], self.sliding.dilations[axis]);
        ops::Window::new(
            &self.sizes[axis],
            stride as i32,
            dilation as i32,
            ops::Padding::Same,
        )
    }

    /// The padding that the node states, before and after a spatial axis.
    pub(super) fn stated(&self, axis: usize) -> (Dim, Dim) {
        (
            self.pads[axis].into(),
            self.pads[axis + self.sizes.len()].into(),
        )
    }

    /// The padding before and after each axis of a channels-last image.
    pub(super) fn margins(&self, image: &[Dim]) -> Vec<(Dim, Dim)> {
        let mut margins = vec![(Dim::new(0), Dim::new(0)); image.len()];
        for axis in 0..self.sizes.len() {
            let (less, more) = self.along(axis).margins(&image[axis + 1]);
            margins[axis + 1] = match self.auto_pad {
                AutoPad::Stated => self.stated(axis),
                AutoPad::Valid => continue,
                AutoPad::Upper => (less, more),
                AutoPad::Lower => (more, less),
            };
        }
        margins
    }
}
