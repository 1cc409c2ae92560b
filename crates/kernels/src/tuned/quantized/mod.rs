//! Kernels of quantized integers, and the descriptions of them that products take.

pub mod arithmetic;
pub mod conversion;
pub(super) mod finish;
pub(super) mod multipliers;
pub mod rows;

use litesmith_tensor::DType;

use super::Bounds;
use super::padding::Recoding;
use super::vector::{Integers, Narrow};
use crate::grid::Affine;
use crate::reference::quantized::product::{DynamicRange, Requantization};

/// The narrow type that has `zero_point` among its elements.
fn holding(dtype: DType, zero_point: i64) -> Option<Narrow> {
    let narrow = match dtype {
        DType::I8 => Narrow::I8,
        DType::U8 => Narrow::U8,
        DType::I16 => Narrow::I16,
        _ => return None,
    };
    let [least, greatest] = narrow.range().map(i64::from);
    (least..=greatest).contains(&zero_point).then_some(narrow)
}

/// The greatest distance of an element from `zero_point`.
fn reach(narrow: Narrow, zero_point: i32) -> usize {
    let [below, above] = narrow.range().map(|end| end.abs_diff(zero_point));
    below.max(above) as usize
}

/// What the elements of a tensor with one scale stand for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Coding {
    pub(super) narrow: Narrow,
    scale: f32,
    pub(super) zero_point: i32,
}

impl Coding {
    /// Takes 8 and 16-bit types whose zero point is among their elements.
    pub fn new(dtype: DType, scale: f32, zero_point: i64) -> Option<Self> {
        let narrow = holding(dtype, zero_point)?;
        let zero_point = zero_point as i32;
        (scale > 0.0 && scale.is_finite()).then_some(Self {
            narrow,
            scale,
            zero_point,
        })
    }

    pub(super) fn reach(self) -> usize {
        reach(self.narrow, self.zero_point)
    }

    /// What turns elements into their 16-bit distances from the zero point.
    pub(super) fn centring(self) -> Option<Recoding> {
        match self.narrow {
            Narrow::I16 => (self.zero_point == 0).then_some(Recoding::None),
            narrow => Some(Recoding::Centred(narrow, self.zero_point as i16)),
        }
    }

    /// How results are stored, after an activation of these bounds.
    pub(super) fn store(self, bounds: Bounds) -> Store {
        let affine = Affine {
            scale: self.scale,
            zero_point: self.zero_point.into(),
        };
        let [least, greatest] = self.narrow.range().map(i64::from);
        Store {
            narrow: self.narrow,
            zero_point: self.zero_point,
            bounds: bounds.map(|bound| affine.quantize(bound).clamp(least, greatest) as i32),
        }
    }
}

/// How distances from a zero point become elements.
#[derive(Debug, Clone, Copy)]
pub(super) struct Store {
    pub narrow: Narrow,
    pub zero_point: i32,
    pub bounds: [i32; 2],
}

impl Store {
    #[inline(always)]
    fn write<I: Integers>(self, offsets: I, bytes: &mut [u8]) {
        let [least, greatest] = self.bounds;
        let stored = offsets.add(I::splat(self.zero_point));
        stored
            .max(I::splat(least))
            .min(I::splat(greatest))
            .write_narrow(self.narrow, bytes);
    }

    #[inline(always)]
    fn set(self, bytes: &mut [u8], at: usize, offset: i64) {
        let [least, greatest] = self.bounds;
        let stored = offset.saturating_add(self.zero_point.into());
        self.narrow.set(
            bytes,
            at,
            stored.max(least.into()).min(greatest.into()) as i32,
        );
    }
}

/// What 8-bit weights stand for.
#[derive(Debug, Clone)]
pub struct Weights {
    pub(super) narrow: Narrow,
    scales: Vec<f32>,
    pub(super) zero_point: i32,
}

impl Weights {
    /// Takes one scale or one for each channel of the result, and zero points that are all alike.
    pub fn new(dtype: DType, scales: &[f32], zero_points: &[i64]) -> Option<Self> {
        let zero_point = *zero_points.first()?;
        let narrow = holding(dtype, zero_point).filter(|narrow| narrow.size() == 1)?;
        zero_points
            .iter()
            .all(|&point| point == zero_point)
            .then(|| Self {
                narrow,
                scales: scales.to_vec(),
                zero_point: zero_point as i32,
            })
    }

    pub(super) fn reach(&self) -> usize {
        reach(self.narrow, self.zero_point)
    }

    fn scales(&self, channels: usize) -> Option<Vec<f32>> {
        match self.scales[..] {
            [scale] => Some(vec![scale; channels]),
            _ => (self.scales.len() == channels).then(|| self.scales.clone()),
        }
    }
}

/// A product of quantized integers, as the reference kernel is told of it.
#[derive(Debug, Clone)]
pub struct Integer {
    /// The input.
    pub input: Coding,
    /// The weights.
    pub weights: Weights,
    /// A term for each channel, or none.
    pub bias: Vec<i64>,
    /// How sums are brought to the output's scale.
    pub requantization: Requantization,
    /// Whether the runtimes sum in 64 bits.
    pub wide: bool,
    /// The output.
    pub output: Coding,
}

/// A product of floats and quantized weights, as the reference kernel is told of it.
#[derive(Debug, Clone)]
pub struct Dynamic {
    /// The weights.
    pub weights: Weights,
    /// The grid that the input is rounded to.
    pub range: DynamicRange,
    /// How many equal parts of the input each get a grid, and decide that part of the output.
    pub parts: usize,
}
