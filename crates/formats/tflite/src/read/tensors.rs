//! What a file says of one tensor: its quantization and its elements.

use std::sync::Arc;

use litesmith_ir::{Quantization, Sparsity};
use litesmith_tensor::{Constant, DType, Tensor, element_count};

use super::decode::{self, Subgraph};
use super::sparse;
use crate::flatbuffer::Table;
use crate::schema::{self, blockwise, quantization};
use crate::{Error, strings};

impl decode::Tensor<'_> {
    pub fn invalid(&self, reason: impl std::fmt::Display) -> Error {
        Error::Invalid(format!("tensor {:?}: {reason}", self.name))
    }

    /// The shape until a caller resizes an input, with 1 for a size that is not given.
    pub fn shape(&self) -> Result<Vec<usize>, Error> {
        let sizes = self
            .sizes
            .iter()
            .map(|&size| usize::try_from(size).unwrap_or(1));
        let shape: Vec<_> = sizes.collect();
        element_count(&shape).map_err(|error| self.invalid(error))?;
        Ok(shape)
    }

    /// The elements, and how they are stored if not densely. An empty tensor needs no data.
    pub fn constant(&self) -> Result<Option<(Constant, Option<Sparsity>)>, Error> {
        if self.data.is_none() && !self.sizes.contains(&0) && self.sparsity.is_none() {
            return Ok(None);
        }
        let (shape, data) = (self.shape()?, self.data.clone().unwrap_or_default());
        if let Some(table) = self.sparsity {
            let (dense, sparsity) = sparse::expand(self, table, &data)?;
            return Ok(Some((dense.into(), Some(sparsity))));
        }
        let tensor = match self.dtype {
            DType::String if data.is_empty() => Tensor::from_strings(shape, Vec::new()),
            DType::String => {
                let strings = strings::unpack(&data);
                let strings = strings.ok_or_else(|| self.invalid("its strings are cut short"))?;
                Tensor::from_strings(shape, strings)
            }
            dtype => {
                // LiteRT lets a buffer be longer than its tensor.
                let length = dtype.bytes_for(shape.iter().product());
                Tensor::from_storage(dtype, shape, data.slice(0..length).unwrap_or(data))
            }
        };
        Ok(Some((
            tensor.map_err(|error| self.invalid(error))?.into(),
            None,
        )))
    }

    /// What the stored integers stand for, if not themselves.
    pub fn quantization(&self, subgraph: &Subgraph) -> Result<Option<Arc<Quantization>>, Error> {
        match self.dtype.is_integer() {
            true => self.scales(subgraph),
            false => Ok(None),
        }
    }

    /// The stated quantization, whatever the type of the elements.
    pub fn scales(&self, subgraph: &Subgraph) -> Result<Option<Arc<Quantization>>, Error> {
        let Some(table) = self.quantization else {
            return Ok(None);
        };
        let how = match (
            table.scalar(quantization::DETAILS_TAG)?,
            table.table(quantization::DETAILS)?,
        ) {
            (schema::BLOCKWISE, Some(details)) => Some(self.blockwise(details, subgraph)?),
            (1.., Some(_)) => {
                let what = format!("the kind of quantization of tensor {:?}", self.name);
                return Err(Error::Unsupported(what));
            }
            _ => self.affine(table)?,
        };
        Ok(how.map(Arc::new))
    }

    fn affine(&self, table: Table) -> Result<Option<Quantization>, Error> {
        let scales = table.vector::<f32>(quantization::SCALE)?;
        let mut zero_points = table.vector::<i64>(quantization::ZERO_POINT)?;
        // Some writers give every tensor a scale, which is 0 for sizes and indices.
        let placeholder = scales == [0.0] && self.dtype.bits() >= 32;
        if scales.is_empty() || placeholder {
            return Ok(None);
        }
        if zero_points.len() <= 1 {
            zero_points.resize(scales.len(), zero_points.first().copied().unwrap_or(0));
        }
        if let (&[scale], &[zero_point]) = (&scales[..], &zero_points[..]) {
            return Ok(Some(Quantization::PerTensor { scale, zero_point }));
        }
        // Old writers give a bias the axis of its filter.
        let axis = match self.sizes.len() {
            1 => 0,
            _ => table.scalar::<u32>(quantization::AXIS)? as usize,
        };
        let size = self.sizes.get(axis).map(|&size| size as usize);
        if size != Some(scales.len()) || size != Some(zero_points.len()) {
            let (count, zeros, shape) = (scales.len(), zero_points.len(), &self.sizes);
            return Err(self.invalid(format!(
                "{count} scales and {zeros} zero points do not fit axis {axis} of {shape:?}"
            )));
        }
        Ok(Some(Quantization::PerAxis {
            axis,
            scales,
            zero_points,
        }))
    }

    fn blockwise(&self, details: Table, subgraph: &Subgraph) -> Result<Quantization, Error> {
        let size = details.scalar::<u32>(blockwise::BLOCK_SIZE)? as usize;
        let shape = self.shape()?;
        if shape.last().and_then(|last| last.checked_rem(size)) != Some(0) {
            return Err(self.invalid(format!("{shape:?} is no whole number of blocks of {size}")));
        }
        let parameters = |number: i32| {
            let tensor =
                &subgraph.tensors[decode::index(number, subgraph.tensors.len(), "tensor")?];
            let constant = tensor.constant()?.map(|(constant, _)| constant);
            let fits = |constant: &Constant| constant.len() * size == shape.iter().product();
            let lacking = || self.invalid("its blocks need one constant scale each");
            constant.filter(fits).ok_or_else(lacking)
        };
        let zero_points = Some(details.scalar(blockwise::ZERO_POINTS)?);
        let zero_points = zero_points.filter(|&number| number != schema::ABSENT);
        Ok(Quantization::PerBlock {
            size,
            scales: parameters(details.scalar(blockwise::SCALES)?)?,
            // LiteRT's kernels read no zero points, so files leave any number there.
            zero_points: zero_points.and_then(|number| parameters(number).ok()),
        })
    }
}
