//! Builds a graph of one operator, with random inputs of a chosen type and rank.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::ops::Deref;

use litesmith_engine::fold;
use litesmith_ir::ops::{Quantizing, Role};
use litesmith_ir::{Builder, Dim, Entry, Graph, Model, Op, Quantization, Result, Type, Value};
use litesmith_tensor::{Complex32, Complex64, DType, Tensor};

#[derive(Clone, Copy, PartialEq)]
pub enum Elements {
    Plain(DType),
    Quantized(DType),
}

impl Elements {
    pub fn dtype(self) -> DType {
        let (Self::Plain(dtype) | Self::Quantized(dtype)) = self;
        dtype
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sizes {
    Fixed,
    /// The first and the third axis are dynamic.
    Dynamic,
    EmptyFirst,
    EmptyLast,
}

/// What the main operand is like.
#[derive(Clone, Copy)]
pub struct Variant {
    pub elements: Elements,
    pub rank: usize,
    pub sizes: Sizes,
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.elements {
            Elements::Plain(_) => "",
            Elements::Quantized(_) => "q",
        };
        write!(
            f,
            "{kind}{}.{}.{:?}",
            self.elements.dtype(),
            self.rank,
            self.sizes
        )
    }
}

impl Variant {
    /// The error allowed in a float, relative to the larger of it and 1; in a quantized number, as
    /// a count of steps. The runtimes round integers differently, and 16-bit kernels use tables.
    pub fn tolerance(self) -> f64 {
        match self.elements {
            Elements::Quantized(DType::I16) => 64.0,
            Elements::Quantized(_) => 1.0,
            Elements::Plain(DType::F16) => 4e-3,
            Elements::Plain(DType::BF16) => 3e-2,
            Elements::Plain(_) => 1e-4,
        }
    }
}

/// The outputs of a graph.
pub type Sample = Result<Vec<Value>>;

/// The size that every dynamic dimension is called with.
const DYNAMIC_SIZE: usize = 2;

pub struct Sampler<'g> {
    builder: Builder<'g>,
    elements: Elements,
    /// The shape of the main operand.
    pub dims: Vec<Dim>,
    inputs: RefCell<Vec<Tensor>>,
    seed: Cell<u64>,
}

impl<'g> Deref for Sampler<'g> {
    type Target = Builder<'g>;

    fn deref(&self) -> &Builder<'g> {
        &self.builder
    }
}

/// The model that `sample` builds, and inputs for it; unless the operator refuses the variant.
pub fn build(
    variant: Variant,
    sample: impl FnOnce(&Sampler) -> Sample,
) -> Option<(Model, Vec<Tensor>)> {
    let mut graph = Graph::default();
    let dim = |axis: usize| match (variant.sizes, axis) {
        (Sizes::Dynamic, 0 | 2) => graph.fresh_dim(),
        (Sizes::EmptyFirst, 0) | (Sizes::EmptyLast, 3) => Dim::new(0),
        (_, 3) => Dim::new(4),
        _ => Dim::new(2),
    };
    let sampler = Sampler {
        dims: (0..variant.rank).map(dim).collect(),
        builder: Builder::new(&mut graph, fold),
        elements: variant.elements,
        inputs: RefCell::default(),
        seed: Cell::new(1),
    };
    let outputs = sample(&sampler).ok()?;
    sampler.builder.finish(&outputs);
    let inputs = sampler.inputs.into_inner();
    let names = |kind, count| {
        (0..count)
            .map(|number| format!("{kind}_{number}"))
            .collect()
    };
    let entry = Entry {
        name: Entry::DEFAULT_NAME.into(),
        aliases: Vec::new(),
        inputs: names("input", inputs.len()),
        outputs: names("output", outputs.len()),
        graph,
    };
    let model = Model {
        entries: vec![entry],
        ..Model::default()
    };
    Some((model, inputs))
}

fn per_tensor(ty: Type, scale: f32, zero_point: i64) -> Type {
    let quantization = Some(Quantization::PerTensor { scale, zero_point }.into());
    Type { quantization, ..ty }
}

impl Sampler<'_> {
    fn uniform(&self, low: f64, high: f64) -> f64 {
        let seed = self
            .seed
            .get()
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        self.seed.set(seed);
        low + (high - low) * (seed >> 40) as f64 / f64::from(1 << 24)
    }

    /// The size of a step and the zero point of a quantized operand.
    fn scale(&self) -> (f32, i64) {
        match self.elements.dtype() {
            DType::I16 => (1.0 / 512.0, 0),
            DType::U8 => (0.125, 120),
            _ => (0.125, -8),
        }
    }

    fn swept(&self, dims: &[Dim]) -> Type {
        let (ty, (scale, zero_point)) = (Type::new(self.elements.dtype(), dims), self.scale());
        match self.elements {
            Elements::Plain(_) => ty,
            Elements::Quantized(_) => per_tensor(ty, scale, zero_point),
        }
    }

    /// Elements that stand for numbers from `low` to `high`.
    fn random(&self, ty: &Type, low: f64, high: f64) -> Result<Tensor> {
        let shape: Vec<_> = ty
            .shape
            .iter()
            .map(|dim| dim.size().unwrap_or(DYNAMIC_SIZE))
            .collect();
        let (count, next) = (0..shape.iter().product(), || self.uniform(low, high));
        let numbers: Vec<_> = match (ty.dtype, ty.quantization.as_deref()) {
            (_, Some(&Quantization::PerTensor { scale, zero_point })) => count
                .map(|_| next() / f64::from(scale) + zero_point as f64)
                .collect(),
            (DType::C64, _) => {
                return Ok(Tensor::new(
                    shape,
                    count
                        .map(|_| Complex32::new(next() as f32, next() as f32))
                        .collect(),
                )?);
            }
            (DType::C128, _) => {
                return Ok(Tensor::new(
                    shape,
                    count.map(|_| Complex64::new(next(), next())).collect(),
                )?);
            }
            (DType::String, _) => {
                return Ok(Tensor::from_strings(
                    shape,
                    count.map(|_| format!("{:.0}", next()).into()).collect(),
                )?);
            }
            (DType::Bool, _) => count.map(|_| self.uniform(0.0, 1.0).round()).collect(),
            (dtype, _) if dtype.is_unsigned() => count.map(|_| next().abs()).collect(),
            _ => count.map(|_| next()).collect(),
        };
        Ok(Tensor::from_f64s(ty.dtype, shape, &numbers)?)
    }

    /// An input of any type, with elements from `low` to `high`.
    pub fn between(&self, ty: Type, low: f64, high: f64) -> Result<Value> {
        self.inputs.borrow_mut().push(self.random(&ty, low, high)?);
        Ok(self.input(ty))
    }

    /// An input with the swept elements, of either sign.
    pub fn data(&self, dims: &[Dim]) -> Result<Value> {
        self.between(self.swept(dims), -4.0, 4.0)
    }

    pub fn positive(&self, dims: &[Dim]) -> Result<Value> {
        self.between(self.swept(dims), 1.0, 3.0)
    }

    /// The main operand.
    pub fn x(&self) -> Result<Value> {
        self.data(&self.dims)
    }

    /// An int32 input with elements below `end`.
    pub fn indices(&self, dims: &[Dim], end: usize) -> Result<Value> {
        self.between(Type::new(DType::I32, dims), 0.0, end as f64)
    }

    /// Constant weights and a bias, stored as kernels need them for the swept elements.
    pub fn layer(&self, dims: &[Dim], channels: &Dim) -> Result<[Value; 2]> {
        let (mut weights, mut bias) =
            (self.swept(dims), self.swept(std::slice::from_ref(channels)));
        if let Elements::Quantized(dtype) = self.elements {
            let (stored, zero_point, summed) = match dtype {
                DType::U8 => (DType::U8, 128, DType::I32),
                DType::I16 => (DType::I8, 0, DType::I64),
                _ => (DType::I8, 0, DType::I32),
            };
            weights = per_tensor(weights.with_dtype(stored), 1.0 / 32.0, zero_point);
            bias = per_tensor(bias.with_dtype(summed), self.scale().0 / 32.0, 0);
        }
        let constant = |ty: Type| -> Result<_> {
            let elements = self.random(&ty, -1.5, 1.5)?.into();
            Ok(self.graph_mut().add_quantized(elements, ty.quantization))
        };
        Ok([constant(weights)?, constant(bias)?])
    }

    /// Adds the operator, unfolded, with the scales that the table asks of its results.
    pub fn apply(&self, op: impl Into<Op>, operands: &[Value]) -> Result<Vec<Value>> {
        let op = op.into();
        let mut types = self.infer(&op, operands)?.unwrap_or_default();
        let is_data = |at| {
            op.spec()
                .operand(at)
                .is_some_and(|operand| operand.role == Role::Data)
        };
        let quantized =
            (0..operands.len()).any(|at| is_data(at) && self.ty(operands[at]).is_quantized());
        if let (Quantizing::Range(low, high), true) = (op.spec().quantize, quantized) {
            let (scale, zero_point) = match types[0].dtype {
                DType::I16 => (1.0 / 32768.0, 0),
                dtype => {
                    let zero = (256.0 * low / (low - high)).min(255.0) as i64;
                    (
                        (high - low) / 256.0,
                        zero - 128 * i64::from(dtype == DType::I8),
                    )
                }
            };
            types[0] = per_tensor(types[0].clone(), scale, zero_point);
        }
        self.declare(op, operands, &[], types)
    }

    /// A float32 input, stored as the swept quantized elements.
    pub fn stored(&self, op: Op) -> Result<Vec<Value>> {
        let x = self.between(Type::new(DType::F32, &self.dims[..]), -4.0, 4.0)?;
        let ty = Some(self.swept(&self.dims)).filter(Type::is_quantized);
        self.declare(
            op,
            &[x],
            &[],
            vec![ty.ok_or_else(|| litesmith_ir::fault!("it needs a scale"))?],
        )
    }
}
