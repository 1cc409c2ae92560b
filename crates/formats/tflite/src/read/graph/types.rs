//! Weighs the types that a file declares against those that follow from the graph.

use litesmith_ir::{Dim, Shape, Type};
use litesmith_lower::Error as Refusal;
use litesmith_lower::source::PartialShape;
use litesmith_tensor::element_count;

use super::{Result, Scope};
use crate::read::decode::{Port, Tensor};

impl Tensor<'_> {
    /// The declared sizes. An empty shape may stand for any, unless the file says otherwise.
    pub(in crate::read) fn stated(&self) -> Option<Vec<Option<usize>>> {
        let sizes = self
            .signature
            .iter()
            .map(|&size| usize::try_from(size).ok());
        (self.has_rank || !self.sizes.is_empty()).then(|| sizes.collect())
    }
}

impl Scope<'_, '_, '_> {
    /// A tensor's type with these sizes, and a new symbol for each that is missing.
    pub(super) fn sized(&self, number: usize, sizes: Option<Vec<Option<usize>>>) -> Result<Type> {
        let tensor = &self.subgraph.tensors[number];
        let least: Vec<_> = sizes
            .iter()
            .flatten()
            .map(|size| size.unwrap_or(1))
            .collect();
        element_count(&least).map_err(|error| tensor.invalid(error))?;
        let dim = |size: &Option<usize>| size.map_or_else(|| self.builder.fresh_dim(), Dim::from);
        let shape = match &sizes {
            Some(sizes) => sizes.iter().map(dim).collect(),
            // TFLite Micro goes by the declared shape, so it is written back.
            None => Shape::of(&tensor.shape()?),
        };
        self.keep_default_sizes(tensor, &shape);
        Ok(Type {
            dtype: tensor.dtype,
            shape,
            quantization: tensor.quantization(self.subgraph)?,
            ranked: sizes.is_some(),
        })
    }

    fn keep_default_sizes(&self, tensor: &Tensor, shape: &Shape) {
        for (dim, &size) in shape.iter().zip(&tensor.sizes) {
            if let (Some(symbol), Ok(size)) = (dim.symbol(), size.try_into()) {
                self.builder.graph_mut().offer_default_size(symbol, size);
            }
        }
    }

    /// The type of a tensor of which nothing else is known.
    pub(super) fn declared(&self, number: usize) -> Result<Type> {
        let stated = self.subgraph.tensors[number].stated();
        self.sized(number, stated.filter(|_| self.trusts_shapes))
    }

    pub(super) fn input_type(
        &self,
        port: &Port,
        given: Option<&Vec<Option<usize>>>,
    ) -> Result<Type> {
        let scalar = || (!self.reader.states_ranks && given.is_none()).then(Vec::new);
        let declared = PartialShape(self.subgraph.tensors[port.tensor].stated().or_else(scalar));
        let given = PartialShape(given.cloned());
        match declared.merge(&given) {
            Some(merged) => self.sized(port.tensor, merged.0),
            None => Err(Refusal::ShapeConflict {
                input: port.name.clone(),
                declared,
                given,
            }
            .into()),
        }
    }

    /// The inferred shape with the declared elements, unless the two contradict each other.
    pub(super) fn reconciled(&self, number: usize, inferred: &Type) -> Result<Option<Type>> {
        let tensor = &self.subgraph.tensors[number];
        if !inferred.ranked {
            return self.declared(number).map(Some);
        }
        let mut dims = inferred.shape.to_vec();
        if let Some(stated) = tensor.stated() {
            if stated.len() != dims.len() {
                return Ok(None);
            }
            for (dim, size) in dims.iter_mut().zip(stated) {
                let Some(size) = size.map(Dim::from) else {
                    continue;
                };
                if dim.fixed().is_some() && *dim != size {
                    return Ok(None);
                }
                // The converter that wrote the file may have known what data decides.
                let is_new = |symbol| self.builder.graph().carrier(symbol).is_none();
                if tensor.has_rank && self.trusts_shapes && dim.symbol().is_some_and(is_new) {
                    *dim = size;
                }
            }
        }
        let shape = dims.into();
        self.keep_default_sizes(tensor, &shape);
        Ok(Some(Type {
            quantization: tensor.quantization(self.subgraph)?,
            ..Type::new(tensor.dtype, shape)
        }))
    }
}
