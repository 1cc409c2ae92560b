//! The values that no operator gives: constants, state, and operands that are left out.

use litesmith_ir::{Level, Quantization, Result, Sparsity, Value, ensure, fault};
use litesmith_lower::source::{Attribute as Plain, Declared, PartialShape};
use litesmith_stablehlo::{declared, plain_attribute};
use litesmith_syntax::{Attribute, Operation, ValueId};
use litesmith_tensor::{Constant, Tensor};

use super::Scope;
use crate::operators::{CONSTANTS, NO_VALUE, completed};

impl Scope<'_, '_> {
    /// The result of an operation, if it only stands for such a value.
    pub(super) fn leaf(&mut self, operation: &Operation) -> Result<Option<(ValueId, Value)>> {
        let (name, &[id]) = (&*operation.name, &operation.results[..]) else {
            return Ok(None);
        };
        let ty = self.module.ty(id);
        let value = if name == NO_VALUE || CONSTANTS.contains(&name) && ty.is("none") {
            Value::ABSENT
        } else if name == "litesmith.state" {
            let ty = completed(self.builder, &declared(ty)?, None);
            self.builder.graph_mut().add_state(ty)
        } else if CONSTANTS.contains(&name) {
            self.constant(operation, declared(ty)?)?
        } else {
            return Ok(None);
        };
        Ok(Some((id, value)))
    }

    fn constant(&mut self, operation: &Operation, mut ty: Declared) -> Result<Value> {
        let constant = match operation.attribute("value").map(plain_attribute) {
            Some(Plain::Unreadable(reason)) => return Err(fault!("{reason}")),
            Some(Plain::Tensor(constant)) => Some(constant),
            number => number.and_then(|number| converted(&number.to_tensor()?, &ty)),
        };
        let constant = constant.ok_or_else(|| fault!("a constant needs a tensor as its value"))?;
        let (dtype, shape) = (
            constant.dtype(),
            PartialShape(Some(constant.shape().iter().copied().map(Some).collect())),
        );
        // MLIR spells the elements of an unsigned quantized type as signless.
        let is_signless = dtype != ty.dtype
            && ty.quantization.is_some()
            && dtype.is_integer()
            && dtype.bits() == ty.dtype.bits();
        let constant = match is_signless
            .then(|| constant.tensor().storage().cloned())
            .flatten()
        {
            Some(bytes) => Tensor::from_storage(ty.dtype, constant.shape(), bytes)?.into(),
            None => constant,
        };
        ensure!(
            constant.dtype() == ty.dtype && shape.merge(&ty.shape).is_some(),
            "the value is {dtype}{shape}, but the type says {}{}",
            ty.dtype,
            ty.shape
        );
        if let Some(Quantization::PerBlock {
            size,
            scales,
            zero_points,
        }) = ty.quantization.as_deref()
        {
            let stored = |name: &str, numbers: Option<&Constant>| match operation
                .attribute(name)
                .map(plain_attribute)
            {
                Some(Plain::Declared(ty)) => {
                    let zeros = || {
                        Tensor::zeros(ty.dtype, scales.shape())
                            .ok()
                            .map(Constant::from)
                    };
                    let numbers = numbers
                        .cloned()
                        .or_else(zeros)
                        .and_then(|numbers| converted(&numbers, &ty));
                    numbers
                        .map(Some)
                        .ok_or_else(|| fault!("{name} does not fit the blocks"))
                }
                _ => Ok(numbers.cloned()),
            };
            let zero_points = stored("litesmith.zero_points", zero_points.as_ref())?;
            let scales =
                stored("litesmith.scales", Some(scales))?.unwrap_or_else(|| scales.clone());
            ty.quantization = Some(
                Quantization::PerBlock {
                    size: *size,
                    scales,
                    zero_points,
                }
                .into(),
            );
        }
        let sparse = operation.attribute("litesmith.sparsity").map(sparsity);
        let sparse = sparse
            .map(|form| {
                form.ok_or_else(|| fault!("litesmith.sparsity is not as `litesmith opt` writes it"))
            })
            .transpose()?;
        let mut graph = self.builder.graph_mut();
        let shared = (ty.quantization.is_none() && sparse.is_none())
            .then(|| graph.add_constant(constant.clone()));
        // Printed twins were two values, such as a stored constant and a transposed one.
        let shared = shared.filter(|&value| self.constants.insert(value) || !self.is_printed);
        let value = shared.unwrap_or_else(|| graph.add_quantized(constant, ty.quantization));
        sparse
            .into_iter()
            .for_each(|form| graph.set_sparsity(value, form));
        Ok(value)
    }
}

/// The same numbers in a type with fixed sizes.
fn converted(numbers: &Constant, ty: &Declared) -> Option<Constant> {
    let (shape, numbers): (Vec<_>, _) = (
        ty.shape.0.clone()?.into_iter().collect::<Option<_>>()?,
        numbers.tensor(),
    );
    let tensor = match numbers.dtype().is_float() {
        true => Tensor::from_f64s(ty.dtype, shape, &numbers.to_f64s().ok()?),
        false => Tensor::from_i64s(ty.dtype, shape, &numbers.to_i64s().ok()?),
    };
    tensor.ok().map(Constant::from)
}

fn sparsity(form: &Attribute) -> Option<Sparsity> {
    fn list<T: TryFrom<i64>>(owner: &Attribute, name: &str) -> Option<Vec<T>> {
        owner.get(name)?.each(|each| each.int()?.try_into().ok())
    }
    let level = |level: &Attribute| match level.int() {
        Some(size) => Some(Level::Dense(size.try_into().ok()?)),
        None => Some(Level::Compressed {
            segments: list(level, "segments")?,
            indices: list(level, "indices")?,
        }),
    };
    let Attribute::Elements(values) = form.get("values")?.clone() else {
        return None;
    };
    Some(Sparsity {
        traversal_order: list(form, "traversal_order")?,
        block_map: list(form, "block_map")?,
        levels: form.get("levels")?.each(level)?,
        values,
    })
}
