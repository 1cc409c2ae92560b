//! How windows slide over an input with any number of spatial axes, in either layout.

use litesmith_ir::ops::{PadV2, Padding, Window};
use litesmith_ir::{Builder, Dim, Result, Value, ensure};

/// Where the channels lie. The batch always comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Channels {
    /// After the spatial axes, as in NHWC.
    Last,
    /// Before the spatial axes, as in NCHW.
    First,
}

impl Channels {
    /// The axis of the channels, in a tensor of two or more axes.
    pub fn axis(self, rank: usize) -> usize {
        match self {
            Self::Last => rank.saturating_sub(1),
            Self::First => 1,
        }
    }

    /// A tensor's axes in the order batch, space, channels.
    pub fn last_order(self, rank: usize) -> Vec<usize> {
        let channels = self.axis(rank);
        (0..rank)
            .filter(|&axis| axis != channels)
            .chain([channels])
            .collect()
    }

    /// Applies `work`, which takes and gives channels last, to `input`.
    pub fn as_last(
        self,
        b: &Builder,
        input: Value,
        work: &dyn Fn(Value) -> Result<Value>,
    ) -> Result<Value> {
        let rank = b.rank(input);
        let result = work(b.transpose(input, &self.last_order(rank))?)?;
        let mut order: Vec<_> = (0..rank.saturating_sub(1)).collect();
        order.insert(self.axis(rank).min(order.len()), order.len());
        b.transpose(result, &order)
    }
}

/// What lies past the input's edges.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Border {
    /// Nothing.
    Valid,
    /// Enough padding to keep the size, with an odd element at the end.
    Same,
    /// This much padding before and after each spatial axis.
    Explicit(Vec<[usize; 2]>),
}

/// How a window moves. Each list has an element for each spatial axis.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sliding {
    /// How far it moves with each step.
    pub strides: Vec<usize>,
    /// How far apart its elements are.
    pub dilations: Vec<usize>,
    /// What lies past the edges.
    pub border: Border,
    /// The layout of the input and the result.
    pub channels: Channels,
}

impl Sliding {
    /// The number of spatial axes, once it is checked that `values` have two more.
    pub(crate) fn check(&self, b: &Builder, values: &[Value]) -> Result<usize> {
        let axes = self.strides.len();
        let margins = match &self.border {
            Border::Explicit(margins) => margins.len(),
            _ => axes,
        };
        ensure!(
            self.dilations.len() == axes && margins == axes,
            "strides, dilations and padding must cover the same axes"
        );
        let mut steps = self.strides.iter().chain(&self.dilations);
        ensure!(
            steps.all(|step| (1..=i32::MAX as usize).contains(step)),
            "strides and dilations must be positive"
        );
        for &value in values {
            ensure!(
                b.rank(value) == axes + 2,
                "{} must have {} axes",
                b.ty(value),
                axes + 2
            );
        }
        Ok(axes)
    }

    /// A channels-last input and a border that together give windows of `sizes` these `margins`,
    /// which are for all its axes. The input is padded only where LiteRT's own padding differs.
    pub fn bordered(
        &self,
        b: &Builder,
        input: Value,
        sizes: &[Dim],
        margins: &[(Dim, Dim)],
        filler: f64,
    ) -> Result<(Value, Border)> {
        if margins
            .iter()
            .all(|(before, after)| *before == 0 && *after == 0)
        {
            return Ok((input, Border::Valid));
        }
        if self.pads_alike(&b.shape(input), sizes, margins) {
            return Ok((input, Border::Same));
        }
        let padded = match filler == 0.0 {
            true => b.pad(input, margins)?,
            false => b.op(
                PadV2,
                [
                    input,
                    b.paddings(input, margins)?,
                    b.scalar(b.dtype(input), filler)?,
                ],
            )?,
        };
        Ok((padded, Border::Valid))
    }

    /// Whether [`Border::Same`] puts the windows where these margins do.
    fn pads_alike(&self, image: &[Dim], sizes: &[Dim], margins: &[(Dim, Dim)]) -> bool {
        sizes.iter().enumerate().all(|(axis, size)| {
            let window = Window::new(
                size,
                self.strides[axis] as i32,
                self.dilations[axis] as i32,
                Padding::Same,
            );
            let (length, (before, after)) = (&image[axis + 1], &margins[axis + 1]);
            let own = window.margins(length);
            let steps = (length + before + after - window.span() + 1).ceil_div(window.stride);
            own.0 == *before && (own.1 == *after || steps == length.ceil_div(window.stride))
        })
    }

    /// The padding that the core operator adds itself.
    pub(crate) fn padding(&self) -> Padding {
        match self.border {
            Border::Same => Padding::Same,
            Border::Valid | Border::Explicit(_) => Padding::Valid,
        }
    }

    /// The explicit padding of each axis of a channels-last input, if there is any.
    pub(crate) fn margins(&self) -> Option<Vec<(Dim, Dim)>> {
        let Border::Explicit(margins) = &self.border else {
            return None;
        };
        let all = [&[[0, 0]], &margins[..], &[[0, 0]]].concat();
        let dims = all
            .iter()
            .map(|&[before, after]| (before.into(), after.into()));
        all.iter()
            .any(|&pair| pair != [0, 0])
            .then(|| dims.collect())
    }
}

/// Strides, dilations or sizes for `N` axes, of which the first are added ones of size 1.
pub(crate) fn widened<const N: usize>(steps: &[usize]) -> [i32; N] {
    let mut all = [1; N];
    for (slot, &step) in all.iter_mut().rev().zip(steps.iter().rev()) {
        *slot = step as i32;
    }
    all
}
