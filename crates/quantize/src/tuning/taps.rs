//! Which pixels of an input each pixel of a layer's or a pool's output is computed from.

use litesmith_ir::ops::{Convolution, Image, Window};
use litesmith_ir::{Dim, Op, Shape};

/// The taps along one axis.
struct Axis {
    /// The sizes of the input and of the output.
    sizes: [usize; 2],
    taps: usize,
    /// For each output position and tap, the input position, unless it is padding.
    sources: Vec<Option<usize>>,
}

impl Axis {
    fn sliding(window: &Window, input: usize) -> Option<Self> {
        let output = window.output(&Dim::from(input)).ok()?.size()?;
        let (taps, before) = (
            window.size.size()?,
            window.margins(&Dim::from(input)).0.size()?,
        );
        let source = |at: usize| {
            let reach = at / taps * window.stride as usize + at % taps * window.dilation as usize;
            reach.checked_sub(before).filter(|&source| source < input)
        };
        Some(Self {
            sizes: [input, output],
            taps,
            sources: (0..output * taps).map(source).collect(),
        })
    }

    /// The same taps from the other side, for an input of `len` positions.
    fn transposed(self, len: usize) -> Self {
        let mut sources = vec![None; self.sizes[0] * self.taps];
        for (at, target) in self.sources.iter().enumerate().take(len * self.taps) {
            if let Some(target) = target {
                sources[target * self.taps + at % self.taps] = Some(at / self.taps);
            }
        }
        Self {
            sizes: [len, self.sizes[0]],
            taps: self.taps,
            sources,
        }
    }
}

/// The pixels under each window. A dense layer has one tap, and its rows are its pixels.
pub(super) struct Taps {
    images: usize,
    axes: [Axis; 2],
    /// The elements in a pixel of the input.
    pub channels: usize,
}

impl Taps {
    /// `filter` is empty for a pool.
    pub fn of(op: &Op, input: &[usize], filter: &[usize], output: &[usize]) -> Option<Self> {
        let kernel = Shape::of(filter);
        let windows = match op {
            Op::Convolution(Convolution::Conv2d(op)) => op.windows(&kernel),
            Op::Convolution(Convolution::DepthwiseConv2d(op)) => op.windows(&kernel),
            Op::Convolution(Convolution::TransposeConv(op)) => op.windows(&kernel),
            Op::Image(Image::AveragePool2d(op)) => op.windows(),
            Op::Image(Image::MaxPool2d(op)) => op.windows(),
            _ => {
                let point = || Axis {
                    sizes: [1, 1],
                    taps: 1,
                    sources: vec![Some(0)],
                };
                let channels = *filter.last()?;
                let images = input.iter().product::<usize>().checked_div(channels)?;
                return Some(Self {
                    images,
                    axes: [point(), point()],
                    channels,
                });
            }
        };
        let axis = |at: usize| match op {
            Op::Convolution(Convolution::TransposeConv(_)) => {
                Some(Axis::sliding(&windows[at], output[at + 1])?.transposed(input[at + 1]))
            }
            _ => Axis::sliding(&windows[at], input[at + 1]),
        };
        Some(Self {
            images: input[0],
            axes: [axis(0)?, axis(1)?],
            channels: input[3],
        })
    }

    /// The pixels of the output.
    pub fn outputs(&self) -> usize {
        self.images * self.axes[0].sizes[1] * self.axes[1].sizes[1]
    }

    /// For each tap of an output pixel, where its pixel starts in the input, unless it is padding.
    pub fn starts(&self, pixel: usize) -> impl Iterator<Item = Option<usize>> {
        let [down, across] = &self.axes;
        let (line, x) = (pixel / across.sizes[1], pixel % across.sizes[1]);
        let (image, y) = (line / down.sizes[1], line % down.sizes[1]);
        let rows = &down.sources[y * down.taps..][..down.taps];
        let columns = &across.sources[x * across.taps..][..across.taps];
        rows.iter().flat_map(move |&row| {
            columns.iter().map(move |&column| {
                Some(((image * down.sizes[0] + row?) * across.sizes[0] + column?) * self.channels)
            })
        })
    }
}
