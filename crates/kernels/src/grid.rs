//! Arrays of integers that stand for real numbers: `real = scale * (stored - zero_point)`.

use std::ops::RangeInclusive;

use litesmith_tensor::DType;

use crate::error::require;
use crate::{Buffer, KernelError, Result, View, ViewMut};

/// The scales and zero points of an array. In row-major order, each pair serves a run of elements
/// in turn.
#[derive(Debug, Clone, Copy)]
pub struct Grid<'a> {
    scales: &'a [f32],
    zero_points: &'a [i64],
    run: usize,
}

impl<'a> Grid<'a> {
    /// A grid with a zero point for each scale, or one for all.
    pub fn new(scales: &'a [f32], zero_points: &'a [i64], run: usize) -> Result<Self> {
        let paired = !scales.is_empty() && [1, scales.len()].contains(&zero_points.len());
        require(paired, "each scale must have a zero point")?;
        let usable = scales
            .iter()
            .all(|scale| scale.is_finite() && *scale >= 0.0);
        require(usable, "scales must be finite and not negative")?;
        let narrow = zero_points
            .iter()
            .all(|&point| i32::try_from(point).is_ok());
        require(narrow, "zero points must be 32-bit integers")?;
        Ok(Self {
            scales,
            zero_points,
            run: run.max(1),
        })
    }

    /// The scale and zero point of each element, without end.
    pub(crate) fn each(self) -> impl Iterator<Item = Affine> {
        let pairs = self.scales.iter().zip(self.zero_points.iter().cycle());
        let pairs = pairs.map(|(&scale, &zero_point)| Affine { scale, zero_point });
        pairs
            .cycle()
            .flat_map(move |pair| std::iter::repeat_n(pair, self.run))
    }

    pub(crate) fn scales(self) -> &'a [f32] {
        self.scales
    }

    /// The one scale and zero point of the whole array.
    pub(crate) fn single(self) -> Result<Affine> {
        require(
            self.scales.len() == 1,
            "this tensor must have a single scale",
        )?;
        Ok(Affine {
            scale: self.scales[0],
            zero_point: self.zero_points[0],
        })
    }
}

/// One scale and zero point.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Affine {
    pub scale: f32,
    pub zero_point: i64,
}

impl Affine {
    /// The nearest integer, with ties away from zero, not yet clamped.
    pub fn quantize(self, real: f32) -> i64 {
        i64::from((real / self.scale).round() as i32) + self.zero_point
    }
}

const MISSING: KernelError = KernelError::Requirement("its tensors must all be quantized");

/// An array that a kernel reads, which may be quantized.
#[derive(Debug, Clone, Copy)]
pub struct Operand<'a> {
    /// The stored elements.
    pub view: View<'a>,
    /// What they stand for.
    pub grid: Option<Grid<'a>>,
}

impl<'a> Operand<'a> {
    pub(crate) fn grid(&self) -> Result<Grid<'a>> {
        self.grid.ok_or(MISSING)
    }

    pub(crate) fn affine(&self) -> Result<Affine> {
        self.grid()?.single()
    }

    pub(crate) fn scale(&self) -> Result<f32> {
        Ok(self.affine()?.scale)
    }

    /// How many of the output's steps one of this array's is.
    pub(crate) fn ratio_to(&self, output: &Target) -> Result<f64> {
        Ok(f64::from(self.scale()?) / f64::from(output.scale()?))
    }

    /// The elements less their zero points, as `int64`.
    pub(crate) fn centred(&self) -> Result<Buffer> {
        let narrow = self.view.dtype.is_integer() && self.view.dtype.bits() <= 32;
        narrow
            .then_some(())
            .ok_or(KernelError::Type(self.view.dtype))?;
        let mut centred = Buffer::zeros(DType::I64, self.view.shape)?;
        let mut view = centred.view_mut();
        crate::reference::cast::cast(self.view, &mut view)?;
        for (x, affine) in view.cells::<i64>().iter_mut().zip(self.grid()?.each()) {
            *x -= affine.zero_point;
        }
        Ok(centred)
    }

    /// [`Self::centred`], as a vector.
    pub(crate) fn offsets(&self) -> Result<Vec<i64>> {
        Ok(self.centred()?.view().cells().into_owned())
    }

    /// The real numbers that the elements are or stand for.
    pub(crate) fn reals(&self) -> Result<Vec<f32>> {
        let Some(grid) = self.grid else {
            return Ok(self.view.widened()?.into_owned());
        };
        let mut stored = Buffer::zeros(DType::F64, self.view.shape)?;
        crate::reference::cast::cast(self.view, &mut stored.view_mut())?;
        let real = |(x, affine): (&f64, Affine)| {
            (f64::from(affine.scale) * (x - affine.zero_point as f64)) as f32
        };
        Ok(stored
            .view()
            .cells()
            .iter()
            .zip(grid.each())
            .map(real)
            .collect())
    }
}

/// An array that a kernel fills, which may be quantized.
#[derive(Debug)]
pub struct Target<'a> {
    /// The stored elements.
    pub view: ViewMut<'a>,
    /// What they stand for.
    pub grid: Option<Grid<'a>>,
}

impl Target<'_> {
    pub(crate) fn operand(&self) -> Operand<'_> {
        Operand {
            view: self.view.view(),
            grid: self.grid,
        }
    }

    pub(crate) fn scale(&self) -> Result<f32> {
        self.operand().scale()
    }

    /// The integers that can be stored.
    pub(crate) fn range(&self) -> Result<RangeInclusive<i64>> {
        match self.view.dtype {
            DType::I8 => Ok(-128..=127),
            DType::U8 => Ok(0..=255),
            DType::I16 => Ok(-32768..=32767),
            DType::U16 => Ok(0..=65535),
            DType::I32 => Ok(i32::MIN.into()..=i32::MAX.into()),
            other => Err(KernelError::Type(other)),
        }
    }

    /// Stores integers, clamped to the element type.
    pub(crate) fn saturate(&mut self, values: impl IntoIterator<Item = i64>) -> Result {
        let (least, greatest) = self.range()?.into_inner();
        let clamped = values.into_iter().map(|x| x.clamp(least, greatest));
        self.view.store(&clamped.collect::<Vec<_>>())
    }

    /// Stores integers that count from the zero point, clamped to the element type.
    pub(crate) fn store(&mut self, offsets: impl IntoIterator<Item = i64>) -> Result {
        let zero_point = self.operand().affine()?.zero_point;
        self.saturate(offsets.into_iter().map(|x| x.saturating_add(zero_point)))
    }
}
