//! Runs one operator of one call, in the float model and in its quantized image.

use litesmith_engine::{Engine, fold};
use litesmith_ir::{Builder, Graph, Node, Type, Value};
use litesmith_tensor::{Constant, DType, Tensor};
use rustc_hash::FxHashMap;

use super::matrix::model_of;
use crate::rounding::nearest;
use crate::{Error, Grid, Result};

/// A tensor in the float model, and in the quantized one as real numbers.
pub(super) type Pair = [Tensor; 2];

/// What one call holds.
#[derive(Default)]
pub(super) struct Call {
    pub live: FxHashMap<Value, Pair>,
    /// The float inputs of the layers inside regions.
    pub inner: FxHashMap<Value, Vec<Tensor>>,
    /// The operands of the operator at hand that are not constant.
    pub operands: Vec<Pair>,
}

impl Call {
    /// Takes up an operator's operands, each rounded to any levels given.
    pub fn fetch(
        &mut self,
        operands: &[(Value, Option<Grid>)],
        is_last_use: impl Fn(Value) -> bool,
    ) -> Result<()> {
        for (value, grid) in operands {
            let missing = || Error::Internal("a tensor is used before it is computed".into());
            let [float, rounded] = self.live.get(value).ok_or_else(missing)?.clone();
            self.operands.push([
                float,
                grid.map_or(Ok(rounded.clone()), |grid| snap(&rounded, grid))?,
            ]);
        }
        for (value, _) in operands.iter().filter(|&&(value, _)| is_last_use(value)) {
            self.live.remove(value);
        }
        Ok(())
    }
}

/// One operator, in both streams.
pub(super) struct Step<'a> {
    pub graph: &'a Graph,
    pub node: Node,
    /// For each operand, unless it is computed or absent.
    pub constants: Vec<Option<[Constant; 2]>>,
    pub results: Vec<(Value, Option<Grid>)>,
}

/// What an engine for one operator is made for: each operand's type, and any sizes that it holds.
pub(super) type Form = [Vec<(Type, Option<Tensor>)>; 2];

impl Step<'_> {
    pub fn run(&self, prepared: &mut Option<(Form, Engine)>, call: &mut Call) -> Result<()> {
        let operands = std::mem::take(&mut call.operands);
        let describe = |tensor: &Tensor| {
            let holds_sizes =
                matches!(tensor.dtype(), DType::I32 | DType::I64) && tensor.len() <= 8;
            (
                Type::fixed(tensor.dtype(), tensor.shape()),
                holds_sizes.then(|| tensor.clone()),
            )
        };
        let form: Form = [0, 1].map(|stream| {
            operands
                .iter()
                .map(|pair| describe(&pair[stream]))
                .collect()
        });
        let engine = match prepared.take_if(|(known, _)| *known == form) {
            Some((_, engine)) => engine,
            None => Engine::new(&model_of([
                self.graph_for(&form, 0)?,
                self.graph_for(&form, 1)?,
            ]))?,
        };
        let (_, engine) = prepared.insert((form, engine));
        let mut run = |stream: usize| {
            engine.run(
                stream,
                &Vec::from_iter(operands.iter().map(|pair| pair[stream].clone())),
            )
        };
        let (floats, rounded) = (run(0)?, run(1)?);
        for ((&(result, grid), float), rounded) in self.results.iter().zip(floats).zip(rounded) {
            let rounded = grid.map_or(Ok(rounded.clone()), |grid| snap(&rounded, grid))?;
            call.live.insert(result, [float, rounded]);
        }
        Ok(())
    }

    fn graph_for(&self, form: &Form, stream: usize) -> Result<Graph> {
        let mut graph = Graph::default();
        let b = Builder::new(&mut graph, fold);
        let mut variables = form[stream].iter().map(|(ty, sizes)| {
            let input = b.input(ty.clone());
            sizes.clone().map_or(input, |sizes| b.constant(sizes))
        });
        let operand = |(value, constants): (&Value, &Option<[Constant; 2]>)| match constants {
            Some(constants) => b.constant(constants[stream].clone()),
            None => value
                .present()
                .and_then(|_| variables.next())
                .unwrap_or(Value::ABSENT),
        };
        let operands: Vec<_> = self
            .graph
            .operands(self.node)
            .iter()
            .zip(&self.constants)
            .map(operand)
            .collect();
        let results = b.multi(self.graph.op(self.node).clone(), operands)?;
        b.finish(&results);
        Ok(graph)
    }
}

/// Each element at its nearest level, as a real number.
pub(super) fn snap(tensor: &Tensor, grid: Grid) -> Result<Tensor> {
    let (range, per_step) = (grid.range(), grid.scale.recip());
    let snap = |x: &f32| nearest(x.clamp(range.min, range.max) * per_step) * grid.scale;
    Ok(Tensor::new(
        tensor.shape(),
        tensor.values::<f32>()?.iter().map(snap).collect(),
    )?)
}
