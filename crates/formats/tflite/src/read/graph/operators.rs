//! Adds one operator of a file to the graph, as opaque where the table does not describe it.

use litesmith_ir::ops::*;
use litesmith_ir::{Location, Node, Origin, Quantization, Type, Value, fault};
use litesmith_tensor::DType;

use super::{Result, Scope};
use crate::read::{decode, options};
use crate::{Error, schema};

/// The tag of the options in which old files give a reshape its shape.
const RESHAPE_OPTIONS: Options = Options::First(17);

impl Scope<'_, '_, '_> {
    pub(super) fn operator(&mut self, operator: &decode::Operator) -> Result<()> {
        let file = self.reader.file;
        if file.codes[operator.code].builtin == schema::CALL_ONCE {
            return self.call_once(operator);
        }
        let first = operator
            .outputs
            .first()
            .map(|&tensor| &self.subgraph.tensors[tensor]);
        let dtype = first.map_or(DType::F32, |tensor| tensor.dtype);
        let (op, subgraphs) = options::operator(file, operator, dtype)?;
        let name = first
            .map(|tensor| &tensor.name)
            .filter(|name| !name.is_empty());
        let name = name.cloned().unwrap_or_else(|| op.to_string());
        let function = (self.reader.open.len() > 1).then(|| self.subgraph.name.as_str().into());
        let location = Location::new(name, function);
        let at = |fault: litesmith_ir::Fault| Error::from(fault.at(&location));

        let operands = self.operands(&op, operator)?;
        if let Some(state) = self.overwritten_state(operator)? {
            if !op.is::<ZerosLike>() && !self.quantizes_zeros(&op, &operands) {
                return Err(Error::Unsupported(format!(
                    "{op} writing a state tensor, in {location},"
                )));
            }
            self.builder.locate(location.clone());
            return self
                .builder
                .declare(ResetState, &[state], &[], Vec::new())
                .map(drop)
                .map_err(at);
        }
        let inferred = match self.builder.infer(&op, &operands) {
            Ok(inferred) => inferred,
            Err(_) if self.defies_inference(&op, &operands) => None,
            Err(fault) => return Err(at(fault)),
        };
        let (regions, yielded) = self.regions(&op, &operands, &subgraphs)?;
        let inferred = inferred.or(yielded).filter(|_| !has_workspace(&op));
        if let Some(types) = inferred
            .as_ref()
            .filter(|types| types.len() != operator.outputs.len())
        {
            let (given, listed) = (types.len(), operator.outputs.len());
            return Err(at(fault!("{op} gives {given} results, not {listed}")));
        }
        let (types, understood) = self.result_types(&op, operator, inferred)?;

        self.builder.locate(location.clone());
        let opaque = self.opaque(&op, operator)?;
        let annotated = !opaque.intermediates.is_empty() || !opaque.offsets.is_empty();
        let plain = understood && !annotated && !self.updates_input(&opaque, &operands);
        let added = if plain {
            op
        } else {
            Op::Opaque(opaque.clone().into())
        };
        let results = self
            .builder
            .declare(added, &operands, &regions, types)
            .map_err(at)?;
        if let Some(node) = results
            .first()
            .and_then(|&result| self.builder.graph().producer(result))
            && self.is_beyond_the_table(node)
        {
            self.builder
                .graph_mut()
                .set_op(node, Op::Opaque(opaque.into()));
        }
        for (&tensor, result) in operator.outputs.iter().zip(results) {
            self.bind(tensor, result);
        }
        Ok(())
    }

    fn call_once(&mut self, operator: &decode::Operator) -> Result<()> {
        let graph = self.builder.graph();
        let mut earlier = graph.nodes(graph.body()).map(|node| graph.effect(node));
        if self.reader.open.len() > 1 || earlier.any(|effect| effect != Effect::None) {
            let what = "CALL_ONCE after an operator with effects, or in a branch,";
            return Err(Error::Unsupported(what.into()));
        }
        let subgraph = options::initializer(self.reader.file, operator)?;
        if !self.reader.initializers.contains(&subgraph) {
            self.reader.initializers.push(subgraph);
        }
        Ok(())
    }

    fn operands(&mut self, op: &Op, operator: &decode::Operator) -> Result<Vec<Value>> {
        let is_shape = |tensor: usize| match self.values[tensor].map(|value| self.builder.ty(value))
        {
            Some(ty) => ty.dtype == DType::I32 && (ty.rank() == 1 || !ty.ranked),
            None => {
                let tensor = &self.subgraph.tensors[tensor];
                tensor.dtype == DType::I32 && tensor.sizes.len() == 1
            }
        };
        let shaped = matches!(operator.inputs[..], [_, Some(shape)] if is_shape(shape));
        if let (true, false, Some(&Some(input))) =
            (op.is::<Reshape>(), shaped, operator.inputs.first())
        {
            let options = operator.options(RESHAPE_OPTIONS)?;
            let mut sizes = options.map_or(Ok(Vec::new()), |options| options.vector::<i32>(0))?;
            // The oldest files could not hold an empty list.
            if sizes == [0] {
                sizes.clear();
            }
            let shape = self
                .builder
                .constant(litesmith_tensor::Tensor::vector(sizes));
            return Ok(vec![self.value(input)?, shape]);
        }
        let value =
            |input: &Option<_>| input.map_or(Ok(Value::ABSENT), |tensor| self.value(tensor));
        operator.inputs.iter().map(value).collect()
    }

    fn overwritten_state(&mut self, operator: &decode::Operator) -> Result<Option<Value>> {
        let tensors = &self.subgraph.tensors;
        let written = operator
            .outputs
            .iter()
            .find(|&&tensor| tensors[tensor].is_variable);
        written.map(|&tensor| self.value(tensor)).transpose()
    }

    /// Whether an operator is the QUANTIZE that clears a state of integers.
    fn quantizes_zeros(&self, op: &Op, operands: &[Value]) -> bool {
        let graph = self.builder.graph();
        let is_zero = |value: Value| {
            let element = graph.constant(value)?.uniform()?.to_i64s().ok()?;
            match **graph.ty(value).quantization.as_ref()? {
                Quantization::PerTensor { zero_point, .. } => Some(element == [zero_point]),
                _ => None,
            }
        };
        op.is::<Quantize>() && matches!(*operands, [value] if is_zero(value) == Some(true))
    }

    /// Whether LiteRT may run an operator whose type rule fails: because the rule needs what is
    /// only known at run time, or because the kernel is more lenient.
    fn defies_inference(&self, op: &Op, operands: &[Value]) -> bool {
        let graph = self.builder.graph();
        let mut types = operands.iter().map(|&value| graph.ty(value));
        let unknown = types
            .clone()
            .any(|ty| !ty.ranked || ty.shape.fixed().is_none());
        let joins_scalars = op.is::<Concatenation>() && types.all(|ty| ty.rank() == 0);
        let mut required = op.spec().operands.iter().enumerate();
        let complete = required.all(|(position, operand)| {
            operand.arity != Arity::Required
                || operands
                    .get(position)
                    .is_some_and(|v| v.present().is_some())
        });
        op.spec().is_inferred() && complete && (unknown || joins_scalars)
    }

    /// The types of the results, and whether they are what the table says of the operator.
    fn result_types(
        &mut self,
        op: &Op,
        operator: &decode::Operator,
        inferred: Option<Vec<Type>>,
    ) -> Result<(Vec<Type>, bool)> {
        if let Some(inferred) = inferred {
            let pairs = operator.outputs.iter().zip(&inferred);
            let types = pairs.map(|(&tensor, inferred)| {
                let mut ty = self.reconciled(tensor, inferred)?;
                // These kernels give their operands' type, whatever the file declares.
                if let (Op::Binary(_), Some(ty), true) = (op, &mut ty, inferred.is_quantized()) {
                    ty.dtype = inferred.dtype;
                    ty.quantization = self.subgraph.tensors[tensor].scales(self.subgraph)?;
                }
                Ok(ty)
            });
            // A quantized result, or a float one from a quantized table, states its own elements.
            let agree = |(stated, inferred): (&Type, &Type)| {
                let dequantizes = op.is::<EmbeddingLookup>() && inferred.is_quantized();
                stated.dtype == inferred.dtype || stated.is_quantized() || dequantizes
            };
            let types = types.collect::<Result<Option<Vec<_>>>>()?;
            if let Some(types) = types.filter(|types| types.iter().zip(&inferred).all(agree)) {
                return Ok((types, true));
            }
            self.trusts_shapes = false;
        }
        let types = operator.outputs.iter().map(|&tensor| self.declared(tensor));
        Ok((types.collect::<Result<_>>()?, !op.spec().is_inferred()))
    }

    fn opaque(&self, op: &Op, operator: &decode::Operator) -> Result<Opaque> {
        let intermediates = operator
            .intermediates
            .iter()
            .map(|&tensor| self.declared(tensor));
        let is_variable = |tensor: usize| self.subgraph.tensors[tensor].is_variable;
        let updated =
            (0..operator.inputs.len()).filter(|&at| operator.inputs[at].is_some_and(is_variable));
        let tensors = operator
            .inputs
            .iter()
            .copied()
            .chain(operator.outputs.iter().copied().map(Some));
        let offsets = tensors.map(|tensor| self.subgraph.tensors[tensor?].arena_offset);
        Ok(Opaque {
            op: op.clone(),
            version: self.reader.file.codes[operator.code].version,
            intermediates: intermediates.collect::<Result<_>>()?,
            updated: updated.collect(),
            offsets: offsets.filter(|_| self.reader.file.is_pinned).collect(),
        })
    }

    /// Whether an operator's state is one of the graph's inputs.
    fn updates_input(&self, opaque: &Opaque, operands: &[Value]) -> bool {
        let graph = self.builder.graph();
        let mut updated = opaque.updated.iter().filter_map(|&at| operands.get(at));
        updated.any(|&value| !matches!(graph.origin(value), Origin::State))
    }

    /// Whether an operator needs a kernel or a version that the table does not describe. The file's
    /// runtime may have it. Legalization can always mend the type of an index.
    fn is_beyond_the_table(&self, node: Node) -> bool {
        let graph = self.builder.graph();
        matches!(graph.op(node), Op::Carried(_) | Op::Stablehlo(_))
            || graph
                .misfit(node)
                .is_some_and(|misfit| !matches!(misfit, Misfit::Index(_)))
    }
}

/// Whether an operator has a second result for its kernel's own use.
fn has_workspace(op: &Op) -> bool {
    op.get::<FullyConnected>()
        .is_some_and(|op| op.weights_format == WeightsFormat::Shuffled)
}
