//! Builds a definition for one use of its operator.

use litesmith_ir::ops::Kept;
use litesmith_ir::{Builder, Dim, Fault, Foreign, Result, Value, ensure, fault};
use litesmith_lower::lower_call;
use litesmith_lower::source::{Attribute, PartialShape, Program};
use litesmith_stablehlo::Importer;
use litesmith_syntax::{Module, Type};
use litesmith_tensor::{Bytes, Constant, DType, Tensor, limits};
use litesmith_tensorflow::flexbuffer::{self, Field};

use super::Definition;
use crate::mixed::{Mixed, table};

/// Whether a value has the type of a parameter, as far as that says anything.
fn fits(b: &Builder, value: Value, ty: &Type) -> bool {
    let own = b.ty(value);
    let shape = PartialShape(
        own.ranked
            .then(|| own.shape.iter().map(Dim::size).collect()),
    );
    let is_proved = |merged: PartialShape| merged == shape;
    Some(own.dtype) == ty.dtype()
        && own.is_quantized() == ty.quantized().is_some()
        && shape
            .merge(&PartialShape(ty.sizes()))
            .is_some_and(is_proved)
}

impl Definition {
    pub(super) fn check_operands(
        &self,
        module: &Module,
        b: &Builder,
        call: &Foreign,
    ) -> Result<()> {
        let (taken, given) = (self.operands(module).count(), call.operands.len());
        ensure!(taken == given, "it takes {taken} operands, not {given}");
        for (position, (ty, &value)) in self.operands(module).zip(call.operands).enumerate() {
            ensure!(
                fits(b, value, ty),
                "it takes {ty} as operand {position}, not {}",
                b.ty(value)
            );
        }
        Ok(())
    }

    /// The attributes that the definition uses. Any other must be listed as one that it ignores.
    fn attributes(&self, call: &Foreign) -> Result<Vec<(String, Constant)>> {
        let used = || self.parameters.iter().flatten().chain(&self.named);
        let mut others = call
            .attributes
            .iter()
            .map(|(name, _)| name)
            .filter(|name| !used().any(|own| own == *name));
        if let Some(name) = others.find(|name| !self.ignored.contains(name)) {
            return Err(fault!(
                "it does not use the attribute {name:?}, and litesmith.ignores does not list it"
            ));
        }
        let value = |name: &String| {
            let default = self
                .defaults
                .iter()
                .find(|(known, _)| known == name)
                .map(|(_, value)| value.clone());
            let value = match call.attributes.iter().find(|(known, _)| known == name) {
                Some((_, given)) => given.clone().ok_or_else(|| fault!("the attribute {name:?} is no number, string, list or tensor")),
                None => default.ok_or_else(|| fault!("the attribute {name:?} is missing, and litesmith.defaults has no value for it")),
            };
            Ok((name.clone(), value?))
        };
        used().map(value).collect()
    }

    pub(super) fn build(
        &self,
        module: &Module,
        b: &Builder,
        call: &Foreign,
        keeps_custom: bool,
    ) -> Result<Vec<Value>> {
        self.check_operands(module, b, call)?;
        let (function, attributes) = (&module.operations[self.function], self.attributes(call)?);
        let given: Vec<_> = attributes
            .iter()
            .map(|(name, value)| (name.clone(), attribute(value)))
            .collect();
        let mut program = Program::default();
        let id = Importer::new(module, &Mixed(&given), &mut program.functions)
            .import(function)
            .map_err(|error| Fault(error.to_string()))?;
        let body = |operands: &[Value]| {
            let (mut operands, mut attributes) = (operands.iter().copied(), attributes.iter());
            let argument = |(&parameter, name): (_, &Option<String>)| match name {
                None => operands.next().map(Ok),
                Some(_) => attributes
                    .next()
                    .map(|(name, value)| argument(b, name, value, module.ty(parameter))),
            };
            let arguments: Vec<_> = function.regions[0]
                .parameters
                .iter()
                .zip(&self.parameters)
                .filter_map(argument)
                .collect::<Result<_>>()?;
            lower_call(b, &program, &table(), id, &arguments)
        };
        let Some(code) = self.custom.clone().filter(|_| keeps_custom) else {
            return body(call.operands);
        };
        let stated = call
            .attributes
            .iter()
            .filter_map(|(name, value)| Some((name, value.as_ref()?)));
        let all = attributes
            .iter()
            .map(|(name, value)| (name, value))
            .chain(stated);
        let fields = all.map(|(name, value)| Ok((Bytes::from(name.clone()), field(name, value)?)));
        let op = Kept {
            code,
            options: flexbuffer::map(fields.collect::<Result<_>>()?),
            integers: self.integers.clone(),
            range: self.range.clone(),
        };
        let region = b.region(
            &Vec::from_iter(call.operands.iter().map(|&operand| b.ty(operand))),
            body,
        )?;
        let results = b.graph().yields(region).to_vec();
        b.declare(
            op,
            call.operands,
            &[region],
            results.into_iter().map(|result| b.ty(result)).collect(),
        )
    }
}

/// An attribute as a constant of a parameter's type, which must hold it exactly if it is no float.
fn argument(b: &Builder, name: &str, value: &Constant, ty: &Type) -> Result<Value> {
    let (dtype, given) = (ty.dtype().unwrap_or_default(), value.tensor());
    let converted = || match (given.dtype() == dtype, dtype.is_float()) {
        (true, _) => Some(given.clone()),
        (_, true) => Tensor::from_f64s(dtype, given.shape(), &given.to_f64s().ok()?).ok(),
        _ => Tensor::from_i64s(dtype, given.shape(), &given.to_i64s().ok()?)
            .ok()
            .filter(|own| own.to_f64s().ok() == given.to_f64s().ok()),
    };
    let constant = converted()
        .map(|tensor| b.constant(tensor))
        .filter(|&constant| fits(b, constant, ty));
    constant.ok_or_else(|| {
        fault!(
            "the attribute {name:?}, which is {}{:?}, does not fit {ty}",
            value.dtype(),
            value.shape()
        )
    })
}

/// A scalar or a short vector as operators take their attributes. Anything else stays a tensor.
fn attribute(value: &Constant) -> Attribute {
    let tensor = value.tensor();
    let elements: Option<Vec<_>> = match tensor.dtype() {
        _ if value.len() > limits::RESULTS => None,
        DType::String => tensor
            .strings()
            .map(|all| all.iter().cloned().map(Attribute::Text).collect()),
        DType::Bool => tensor.to_i64s().ok().map(|all| {
            all.into_iter()
                .map(|bit| Attribute::Bool(bit != 0))
                .collect()
        }),
        dtype if dtype.is_integer() => tensor
            .to_i64s()
            .ok()
            .map(|all| all.into_iter().map(Attribute::Int).collect()),
        _ => tensor.to_f64s().ok().map(|all| {
            all.into_iter()
                .map(|real| Attribute::Float(real as f32))
                .collect()
        }),
    };
    match (elements, value.shape()) {
        (Some(mut only), []) => only.remove(0),
        (Some(list), [_]) => Attribute::List(list),
        _ => Attribute::Tensor(value.clone()),
    }
}

/// An attribute as one of a custom operator's options.
fn field(name: &str, value: &Constant) -> Result<Field> {
    ensure!(!name.contains('\0'), "{name:?} cannot name an option");
    let tensor = value.tensor();
    Ok(match (attribute(value), tensor.strings()) {
        (Attribute::Bool(truth), _) => Field::Bool(truth),
        (Attribute::Int(int), _) => Field::Int(int),
        (Attribute::Float(real), _) => Field::Float(real),
        (Attribute::Text(text), _) => Field::Text(text),
        (_, Some(texts)) => Field::Texts(texts.to_vec()),
        _ if tensor.dtype().is_float() => Field::Floats(
            tensor
                .to_f64s()?
                .into_iter()
                .map(|real| real as f32)
                .collect(),
        ),
        _ => Field::Ints(tensor.to_i64s()?),
    })
}
