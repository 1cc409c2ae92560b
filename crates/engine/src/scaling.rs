//! A type's quantization, in the form that kernels take.

use litesmith_ir::{Quantization, Type};
use litesmith_kernels::{Grid, KernelError};
use litesmith_tensor::Constant;

use crate::error::Result;
use crate::storage::loaded;

/// Which elements share a scale.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Granularity {
    Tensor,
    Axis(usize),
    Block(usize),
}

/// The scales and zero points of a value.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Scaling {
    pub granularity: Granularity,
    pub scales: Vec<f32>,
    pub zero_points: Vec<i64>,
}

impl Scaling {
    pub fn of(ty: &Type) -> Option<Self> {
        let quantization = ty
            .quantization
            .as_deref()
            .filter(|_| ty.dtype.is_integer())?;
        let (granularity, scales, zero_points) = match quantization {
            Quantization::PerTensor { scale, zero_point } => {
                (Granularity::Tensor, vec![*scale], vec![*zero_point])
            }
            Quantization::PerAxis {
                axis,
                scales,
                zero_points,
            } => (
                Granularity::Axis(*axis),
                scales.clone(),
                zero_points.clone(),
            ),
            Quantization::PerBlock {
                size,
                scales,
                zero_points,
            } => {
                // Lists that cannot be read are left empty, which makes no grid.
                let scales = scales.tensor().to_f64s().unwrap_or_default();
                let scales = scales.into_iter().map(|scale| scale as f32).collect();
                let read = |points: &Constant| loaded(points).ok()?.to_i64s().ok();
                let zero_points = zero_points.as_ref().map_or(Some(vec![0]), read);
                (
                    Granularity::Block(*size),
                    scales,
                    zero_points.unwrap_or_default(),
                )
            }
        };
        Some(Self {
            granularity,
            scales,
            zero_points,
        })
    }

    /// The scaling of some of a tensor's `count` rows, which must be among them.
    pub fn of_rows(&self, rows: &[i64], count: usize) -> Self {
        fn pick<T: Copy>(values: &[T], rows: &[i64], count: usize) -> Vec<T> {
            let each = values.len() / count.max(1);
            let picked = rows
                .iter()
                .flat_map(|&row| &values[row as usize * each..][..each]);
            match values {
                [only] => vec![*only],
                _ => picked.copied().collect(),
            }
        }

        match self.granularity {
            Granularity::Axis(0) | Granularity::Block(_) => Self {
                granularity: self.granularity,
                scales: pick(&self.scales, rows, count),
                zero_points: pick(&self.zero_points, rows, count),
            },
            _ => self.clone(),
        }
    }

    /// The grid of a tensor of this shape.
    pub fn grid(&self, shape: &[usize]) -> Result<Grid<'_>> {
        let count = self.scales.len();
        let run = match self.granularity {
            _ if count == 1 => Some(1),
            Granularity::Tensor => None,
            Granularity::Axis(axis) => {
                (shape.get(axis) == Some(&count)).then(|| shape[axis + 1..].iter().product())
            }
            Granularity::Block(size) => {
                (size.checked_mul(count) == Some(shape.iter().product())).then_some(size)
            }
        };
        let run = run.ok_or(KernelError::Requirement(
            "a tensor's scales must fit its shape",
        ))?;
        Ok(Grid::new(&self.scales, &self.zero_points, run)?)
    }
}
