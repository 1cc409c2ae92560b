//! Gives each operator its code, its options and its tensors.

use std::sync::Arc;

use litesmith_ir::ops::*;
use litesmith_ir::{Node, Quantization, Result, Type, Value, fault};
use litesmith_tensor::{Constant, DType, Tensor};

use super::Maker;
use crate::schema;
use crate::write::layout::{Operator, OperatorCode};
use crate::write::plan::Job;

impl Maker<'_, '_> {
    pub(super) fn call_initializer(&mut self) {
        let Some(initializer) = self.job.entry.and(self.planner.initializer) else {
            return;
        };
        let code = self.planner.file.code(OperatorCode {
            builtin: schema::CALL_ONCE,
            custom: None,
            version: 1,
        });
        self.subgraph.operators.push(Operator {
            code,
            inputs: Vec::new(),
            outputs: Vec::new(),
            intermediates: Vec::new(),
            options: Options::First(schema::CALL_ONCE_OPTIONS),
            fields: vec![(0, Attribute::I32(initializer))],
            custom_options: None,
        });
    }

    pub(super) fn operator(&mut self, node: Node) -> Result<()> {
        let (graph, op) = (self.graph, self.graph.op(node));
        let spec = op.spec();
        let place = match graph.location(node).name() {
            "" => spec.name,
            name => name,
        };
        let mut inputs = Vec::new();
        for (position, &value) in graph.operands(node).iter().enumerate() {
            let role = spec
                .operand(position)
                .map_or("operand", |operand| operand.name);
            inputs.push(self.operand(value, || format!("{place}/{role}"))?);
        }
        if op.is::<ResetState>() {
            return self.reset(graph.ty(graph.operands(node)[0]), place, inputs);
        }
        self.settle_bias(node, place, &mut inputs)?;

        let results = graph.results(node).iter();
        let outputs: Vec<_> = results
            .map(|&v| self.define(v, place))
            .collect::<Result<_>>()?;
        let of_shape = matches!(
            op.inner(),
            Op::Generation(Generation::ShapeOf(_) | Generation::RankOf(_))
        );
        if of_shape || inputs.iter().all(|input| self.early.contains(input)) {
            self.early.extend(&outputs);
        }
        let intermediates = match op {
            Op::Opaque(opaque) => self.annotate(opaque, place, &inputs, &outputs)?,
            _ => Vec::new(),
        };
        let regions = self.queue_regions(node, place);
        let version = graph.version(node);
        self.planner.file.release = self.planner.file.release.max(version.release);
        let written = self.emit(op, version.number, inputs, outputs)?;
        written.intermediates = intermediates;
        written.fields.extend(regions);
        Ok(())
    }

    /// Writes zeros into a state. ZEROS_LIKE takes no narrow integers and knows no zero point, so
    /// there a QUANTIZE copies a constant. Unlike other copies, it is never done just once.
    fn reset(&mut self, ty: &Type, place: &str, state: Vec<i32>) -> Result<()> {
        let zeros = self.literal(&format!("{place}/zeros"), &zeros(ty)?)?;
        self.tensor_mut(zeros).ty = ty.clone();
        let (op, version) = match ty.is_quantized() {
            true => (Quantize.into(), 1 + i32::from(ty.dtype == DType::I16)),
            false => (ZerosLike.into(), 1),
        };
        self.emit(&op, version, vec![zeros], state).map(drop)
    }

    /// Marks an opaque operator's tensors as its source did, and returns its intermediates.
    fn annotate(
        &mut self,
        opaque: &Opaque,
        place: &str,
        inputs: &[i32],
        outputs: &[i32],
    ) -> Result<Vec<i32>> {
        let tensors = inputs.iter().chain(outputs).enumerate();
        for (position, &index) in tensors.filter(|(_, index)| **index != schema::ABSENT) {
            let tensor = self.tensor_mut(index);
            tensor.is_variable = opaque.updated.contains(&position);
            tensor.arena_offset = opaque.offsets.get(position).copied().flatten();
        }
        let intermediate = |ty: &Type| {
            let name = self.names.claim(&format!("{place}/intermediate"));
            self.tensor(name, ty.clone())
        };
        opaque.intermediates.iter().map(intermediate).collect()
    }

    pub(super) fn emit(
        &mut self,
        op: &Op,
        version: i32,
        inputs: Vec<i32>,
        outputs: Vec<i32>,
    ) -> Result<&mut Operator> {
        let spec = op.spec();
        let builtin = spec.tflite.ok_or_else(|| fault!("LiteRT has no {op}"))?;
        let custom = op.inner().get::<Custom>();
        let code = self.planner.file.code(OperatorCode {
            builtin: builtin.code,
            custom: custom.map(|custom| custom.code.clone()),
            version,
        });
        let fields = spec.attributes.iter().zip(op.attributes());
        let fields = fields.filter_map(|(attribute, value)| Some((attribute.slot?, value)));
        let position = self.subgraph.operators.len();
        self.subgraph.operators.push(Operator {
            code,
            inputs,
            outputs,
            intermediates: Vec::new(),
            options: builtin.options,
            fields: fields.collect(),
            custom_options: custom.map(|custom| custom.options.clone()),
        });
        Ok(&mut self.subgraph.operators[position])
    }

    /// The fields that hold the subgraph indices of an operator's regions.
    fn queue_regions(&mut self, node: Node, place: &str) -> Vec<(u16, Attribute)> {
        let spec = self.graph.op(node).spec();
        let (mut fields, mut listed) = (Vec::new(), Vec::new());
        for (position, &region) in self.graph.regions(node).iter().enumerate() {
            let named = spec.regions.get(position);
            let index = self.planner.queue(Job {
                name: format!("{place}/{}", named.map_or("branch", |(name, _)| name)),
                graph: self.graph,
                region,
                sizes: self.job.sizes.clone(),
                entry: None,
            });
            match named {
                Some(&(_, slot)) => fields.push((slot, Attribute::I32(index))),
                None => listed.push(index),
            }
        }
        fields.extend(spec.region_list.map(|slot| (slot, Attribute::I32s(listed))));
        fields
    }

    /// The kernels of 2-D convolutions need a bias, and those of the others a shorter list of
    /// operands where there is none.
    fn settle_bias(&mut self, node: Node, place: &str, inputs: &mut Vec<i32>) -> Result<()> {
        let (graph, op) = (self.graph, self.graph.op(node));
        if !matches!(op.inner(), Op::Convolution(_)) || inputs.last() != Some(&schema::ABSENT) {
            return Ok(());
        }
        inputs.pop();
        if let (&[input, filter, Value::ABSENT], &[result]) =
            (graph.operands(node), graph.results(node))
            && (op.is::<Conv2d>() || op.is::<DepthwiseConv2d>())
        {
            let channels = &graph.shape(result)[3..];
            let ty = bias_type(graph.ty(input), graph.ty(filter)).with_shape(channels);
            let bias = self.literal(&format!("{place}/bias"), &zeros(&ty)?)?;
            self.tensor_mut(bias).ty = ty;
            inputs.push(bias);
        }
        Ok(())
    }
}

fn zeros(ty: &Type) -> Result<Constant> {
    let shape = ty
        .shape
        .fixed()
        .ok_or_else(|| fault!("{ty} needs a fixed shape"))?;
    let zero = match ty.quantization.as_deref() {
        Some(&Quantization::PerTensor { zero_point, .. }) => zero_point,
        _ => 0,
    };
    Ok(Constant::splat(
        &Tensor::from_i64s(ty.dtype, [], &[zero])?,
        shape,
    )?)
}

/// The elements of a bias, which count in steps of the input's scale times the filter's.
fn bias_type(input: &Type, filter: &Type) -> Type {
    let Some(&Quantization::PerTensor { scale: step, .. }) = input.quantization.as_deref() else {
        return Type::fixed(input.dtype, &[]);
    };
    let quantization = match filter.quantization.as_deref() {
        Some(Quantization::PerAxis { scales, .. }) => Some(Quantization::PerAxis {
            axis: 0,
            scales: scales.iter().map(|scale| scale * step).collect(),
            zero_points: vec![0; scales.len()],
        }),
        Some(Quantization::PerTensor { scale, .. }) => Some(Quantization::PerTensor {
            scale: scale * step,
            zero_point: 0,
        }),
        _ => None,
    };
    let dtype = match input.dtype {
        DType::I16 => DType::I64,
        _ => DType::I32,
    };
    Type {
        quantization: quantization.map(Arc::new),
        ..Type::fixed(dtype, &[])
    }
}
