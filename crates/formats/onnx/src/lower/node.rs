//! ONNX's conventions for a node's inputs and attributes.

use litesmith_compose::elementary::working_type;

use super::prelude::*;
use crate::tensor::dtype;

/// What lowerings ask of an ONNX node.
pub(super) trait OnnxNode {
    /// The opset that it belongs to.
    fn version(&self) -> u32;

    /// An optional input.
    fn given(&self, position: usize) -> Result<Option<Value>>;

    /// The first `N` inputs, of which any may be left out. There must be no others.
    fn up_to<const N: usize>(&self) -> Result<[Option<Value>; N]>;

    /// An integer attribute that stands for a truth value.
    fn flag(&self, name: &str, default: bool) -> Result<bool>;

    /// A float attribute.
    fn real(&self, name: &str, default: f32) -> Result<f64>;

    /// An attribute that names an axis among `rank`.
    fn axis(&self, name: &str, default: i64, rank: usize) -> Result<usize>;

    /// An attribute that names an element type, as it is computed.
    fn element_type(&self, name: &str) -> Result<Option<DType>>;

    /// Integers that were an attribute in early opsets, and are a constant input in later ones.
    fn listed(&self, name: &str, position: usize) -> Result<Option<Vec<i64>>>;

    /// As [`Self::listed`], for distinct axes among `rank`. They keep their order.
    fn listed_axes(&self, name: &str, position: usize, rank: usize) -> Result<Option<Vec<usize>>>;

    /// The same integers as a value, which need not be constant.
    fn list(&self, name: &str, position: usize) -> Result<Option<Value>>;

    /// An int32 scalar for each element of a short integer tensor. Larger numbers saturate.
    fn scalars(&self, list: Value) -> Result<Vec<Value>>;

    /// `x + term`, if there is a term.
    fn plus(&self, x: Value, term: Option<Value>) -> Result<Value>;
}

impl OnnxNode for Context<'_, '_> {
    fn version(&self) -> u32 {
        self.node().version
    }

    fn given(&self, position: usize) -> Result<Option<Value>> {
        match self.items().get(position) {
            None | Some(Item::Unused) => Ok(None),
            Some(item) => self.tensor(item).map(Some),
        }
    }

    fn up_to<const N: usize>(&self) -> Result<[Option<Value>; N]> {
        let mut inputs = [None; N];
        for position in 0..self.items().len() {
            if let Some(value) = self.given(position)? {
                let slot = inputs.get_mut(position);
                *slot.ok_or_else(|| fault!("input {position} is not supported"))? = Some(value);
            }
        }
        Ok(inputs)
    }

    fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.attribute_or(name, i64::from(default))? != 0)
    }

    fn real(&self, name: &str, default: f32) -> Result<f64> {
        self.attribute_or(name, default).map(f64::from)
    }

    fn axis(&self, name: &str, default: i64, rank: usize) -> Result<usize> {
        resolve_axis(self.attribute_or(name, default)?, rank)
    }

    fn element_type(&self, name: &str) -> Result<Option<DType>> {
        let code = self.optional::<i64>(name)?.filter(|&code| code != 0);
        let stated = code
            .map(dtype)
            .transpose()
            .map_err(|error| fault!("{error}"))?;
        Ok(stated.map(working_type))
    }

    fn listed(&self, name: &str, position: usize) -> Result<Option<Vec<i64>>> {
        match self.given(position)? {
            Some(list) => self.constant_ints(list, &format!("the {name}")).map(Some),
            None => self.optional(name),
        }
    }

    fn listed_axes(&self, name: &str, position: usize, rank: usize) -> Result<Option<Vec<usize>>> {
        let Some(listed) = self.listed(name, position)? else {
            return Ok(None);
        };
        let mut axes = Vec::new();
        for axis in listed {
            let axis = resolve_axis(axis, rank)?;
            ensure!(!axes.contains(&axis), "axis {axis} is named twice");
            axes.push(axis);
        }
        Ok(Some(axes))
    }

    fn list(&self, name: &str, position: usize) -> Result<Option<Value>> {
        let stated = self.optional::<Vec<i64>>(name)?;
        Ok(self
            .given(position)?
            .or(stated.map(|ints| self.ints(&ints))))
    }

    fn scalars(&self, list: Value) -> Result<Vec<Value>> {
        let known = self.graph().known(list).and_then(|known| known.elements());
        let known = known
            .ok_or_else(|| fault!("{} must have a fixed number of integers", self.ty(list)))?;
        let scalar = |(position, size): (usize, Option<Dim>)| match size {
            Some(size) => self.dim_value(&size, &[]),
            None => {
                let element = self.at(self.flatten(list)?, 0, position)?;
                self.cast(
                    self.clamp(element, f64::from(i32::MIN), f64::from(i32::MAX))?,
                    DType::I32,
                )
            }
        };
        known.into_iter().enumerate().map(scalar).collect()
    }

    fn plus(&self, x: Value, term: Option<Value>) -> Result<Value> {
        term.map_or(Ok(x), |term| self.add(x, term))
    }
}
