//! Builds the examples of each rule, and runs them before and after it.

use std::cell::{Cell, RefCell};
use std::ops::Deref;

use litesmith_engine::{Engine, fold};
use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Dim, Entry, Graph, Model, Quantization, Result, Type, Value};
use litesmith_tensor::{DType, Tensor};

use crate::legalize::fitting::examples as fitting;
use crate::pipeline::all_rules;
use crate::rewrite::{Context, Purpose};
use crate::rule::Rule;
use crate::{Settings, compile, passes};

/// Builds a small graph, and gives its output.
pub(crate) type Sketch = fn(&Example<'_>) -> Result<Value>;

/// A builder, with shorthand for inputs, random weights and layers.
pub(crate) struct Example<'g> {
    builder: Builder<'g>,
    dynamic: [Dim; 3],
    kept: RefCell<Vec<Value>>,
    seed: Cell<u64>,
}

impl<'g> Deref for Example<'g> {
    type Target = Builder<'g>;

    fn deref(&self) -> &Builder<'g> {
        &self.builder
    }
}

/// Repeatable numbers from -2 to 2; integers from 0 to 2, which serve as indices too.
fn random(dtype: DType, shape: &[usize], seed: &Cell<u64>) -> Tensor {
    let next = |_| {
        seed.set(
            seed.get()
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1),
        );
        let unit = (seed.get() >> 40) as f64 / f64::from(1 << 24);
        match dtype {
            DType::Bool => unit.round(),
            _ if dtype.is_integer() => 3.0 * unit,
            _ => 4.0 * unit - 2.0,
        }
    };
    let values: Vec<_> = (0..shape.iter().product()).map(next).collect();
    Tensor::from_f64s(dtype, shape, &values).unwrap()
}

impl Example<'_> {
    /// Dimensions, in which -1, -2 and -3 each stand for a dynamic size.
    pub fn dims(&self, sizes: &[i64]) -> Vec<Dim> {
        let dim = |&size: &i64| match size {
            ..0 => self.dynamic[(-1 - size) as usize].clone(),
            _ => size.into(),
        };
        sizes.iter().map(dim).collect()
    }

    /// A float32 input.
    pub fn input(&self, sizes: &[i64]) -> Value {
        self.typed(DType::F32, sizes)
    }

    /// An input of any type.
    pub fn typed(&self, dtype: DType, sizes: &[i64]) -> Value {
        self.builder.input(Type::new(dtype, self.dims(sizes)))
    }

    /// A random float32 constant.
    pub fn weights(&self, shape: &[usize]) -> Value {
        self.constant(random(DType::F32, shape, &self.seed))
    }

    /// Makes a value an output as well, so that it has another user.
    pub fn keep(&self, value: Value) -> Value {
        self.kept.borrow_mut().push(value);
        value
    }

    pub fn view(&self, x: Value, sizes: &[i64]) -> Result<Value> {
        self.reshape(x, &self.dims(sizes))
    }

    fn channels(&self, x: Value) -> usize {
        self.shape(x).last().and_then(Dim::size).unwrap()
    }

    pub fn dense(&self, x: Value, units: usize) -> Result<Value> {
        let op = FullyConnected {
            keep_num_dims: true,
            ..Default::default()
        };
        let weights = self.weights(&[units, self.channels(x)]);
        self.op(op, [x, weights, self.weights(&[units])])
    }

    /// A convolution with a square window of `side`.
    pub fn conv(
        &self,
        x: Value,
        channels: usize,
        [side, stride]: [usize; 2],
        padding: Padding,
    ) -> Result<Value> {
        let op = Conv2d {
            padding,
            stride_h: stride as i32,
            stride_w: stride as i32,
            ..Default::default()
        };
        let filter = self.weights(&[channels, side, side, self.channels(x)]);
        self.op(op, [x, filter, self.weights(&[channels])])
    }

    pub fn pointwise(&self, x: Value, channels: usize) -> Result<Value> {
        self.conv(x, channels, [1, 1], Padding::Valid)
    }

    pub fn depthwise(&self, x: Value, depth_multiplier: i32, padding: Padding) -> Result<Value> {
        let op = DepthwiseConv2d {
            padding,
            depth_multiplier,
            ..Default::default()
        };
        let channels = self.channels(x) * depth_multiplier as usize;
        self.op(op, [x, self.weights(&[1, 3, 3, channels])])
    }

    pub fn average_pool(
        &self,
        x: Value,
        [side, stride]: [i32; 2],
        padding: Padding,
    ) -> Result<Value> {
        let op = AveragePool2d {
            padding,
            stride_h: stride,
            stride_w: stride,
            filter_h: side,
            filter_w: side,
            activation: Activation::None,
        };
        self.op(op, [x])
    }

    pub fn layer_norm(&self, x: Value, axes: &[i32]) -> Result<Value> {
        let (axes, epsilon) = (axes.to_vec(), 0.1);
        self.op(LayerNorm { axes, epsilon }, [x])
    }

    /// Stores floats as int8, in steps of an eighth.
    pub fn quantized(&self, x: Value) -> Result<Value> {
        let (scale, zero_point) = (0.125, 3);
        self.quantized_as(x, Quantization::PerTensor { scale, zero_point })
    }

    pub fn quantized_as(&self, x: Value, how: Quantization) -> Result<Value> {
        let ty = Type {
            quantization: Some(how.into()),
            ..self.ty(x).with_dtype(DType::I8)
        };
        Ok(self.declare(Quantize, &[x], &[], vec![ty])?[0])
    }

    /// Pads with zeros.
    pub fn border(&self, x: Value, margins: &[[i64; 2]]) -> Result<Value> {
        let margins: Vec<_> = margins.iter().map(|&[a, b]| (a.into(), b.into())).collect();
        self.pad(x, &margins)
    }
}

/// The model that `sketch` builds.
pub(crate) fn build(sketch: impl FnOnce(&Example<'_>) -> Result<Value>) -> Model {
    let mut graph = Graph::default();
    let example = Example {
        dynamic: [(); 3].map(|()| graph.fresh_dim()),
        builder: Builder::new(&mut graph, fold),
        kept: RefCell::default(),
        seed: 1.into(),
    };
    example.keep(sketch(&example).unwrap());
    example.builder.finish(&example.kept.into_inner());
    passes::clean_up(&mut graph, fold);
    let names = |values: &[Value]| (0..values.len()).map(|i| i.to_string()).collect();
    let entry = Entry {
        aliases: Vec::new(),
        name: Entry::DEFAULT_NAME.into(),
        inputs: names(graph.inputs()),
        outputs: names(graph.outputs()),
        graph,
    };
    Model {
        entries: vec![entry],
        ..Model::default()
    }
}

/// Checks that two models give the same answers, at two sizes of each dynamic dimension.
/// The tolerance is a share of the largest magnitude.
pub(crate) fn compare(before: &Model, after: &Model, tolerance: f64) -> Result<(), String> {
    let graph = &before.entries[0].graph;
    after.entries[0]
        .graph
        .verify()
        .map_err(|fault| fault.to_string())?;
    for size in [5, 8] {
        let seed = Cell::new(size as u64);
        let input = |&value: &Value| {
            let sizes = graph
                .shape(value)
                .iter()
                .map(|dim| dim.size().unwrap_or(size));
            random(graph.dtype(value), &sizes.collect::<Vec<_>>(), &seed)
        };
        let inputs: Vec<_> = graph.inputs().iter().map(input).collect();
        let run = |model| run(model, &inputs);
        for (want, got) in run(before)?.iter().zip(&run(after)?) {
            let (wanted, found) = (want.to_f64s().unwrap(), got.to_f64s().unwrap());
            let finite = wanted.iter().filter(|x| x.is_finite());
            let tolerance = tolerance * finite.fold(1e-2, |most, x| x.abs().max(most));
            let agree = |(a, b): (&f64, &f64)| a.total_cmp(b).is_eq() || (a - b).abs() <= tolerance;
            if (want.dtype(), want.shape()) != (got.dtype(), got.shape())
                || !wanted.iter().zip(&found).all(agree)
            {
                return Err(format!("expected {want:?}, found {got:?}"));
            }
        }
    }
    Ok(())
}

fn run(model: &Model, inputs: &[Tensor]) -> Result<Vec<Tensor>, String> {
    let outputs = Engine::new(model).and_then(|mut engine| engine.run(0, inputs));
    outputs.map_err(|error| error.to_string())
}

fn check(rule: &Rule, sketch: Sketch, must_match: bool) -> Result<(), String> {
    let (before, mut settings) = (build(sketch), Settings::default());
    let mut purpose = Purpose::Legalize;
    if fitting::needs_target(rule.name) {
        settings.target = fitting::refusing_last(&before.entries[0].graph);
        purpose = Purpose::Fit(0);
    }
    let mut after = before.clone();
    let graph = &mut after.entries[0].graph;
    let count = Context::new(&settings, fold).rewrite(graph, &[rule], purpose);
    if (count > 0) != must_match || count > 50 {
        return Err(format!("matched {count} times"));
    }
    compare(&before, &after, 2e-5)?;
    let mut compiled = before.clone();
    compile(&mut compiled, &settings, fold).map_err(|error| error.to_string())?;
    compare(&before, &compiled, 2e-5).map_err(|error| format!("after every pass, {error}"))
}

#[test]
fn every_rule_keeps_the_numbers_of_its_examples() {
    let mut failures = Vec::new();
    for rule in all_rules() {
        assert!(
            !rule.matches.is_empty() && !rule.leaves.is_empty(),
            "{} lacks examples",
            rule.name
        );
        for (kind, sketches) in [("matches", rule.matches), ("leaves", rule.leaves)] {
            for (index, &sketch) in sketches.iter().enumerate() {
                if let Err(problem) = check(rule, sketch, kind == "matches") {
                    failures.push(format!("{} {kind}[{index}]: {problem}", rule.name));
                }
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
