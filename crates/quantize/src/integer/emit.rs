//! Rewrites a float graph as its settled plan says. Operators keep their handles.

use litesmith_ir::ops::{Add, Dequantize, Generation, Kept, Quantize, Sub};
use litesmith_ir::{Entry, Graph, Node, Op, Origin, Use, Value};
use litesmith_tensor::DType;
use rustc_hash::FxHashMap;

use super::groups::signed;
use super::{Grids, data_uses, layers};
use crate::layer::Layer;
use crate::{Error, Grid, Plan, Result, recurrent};

/// Gives integer operators their types, and converts tensors wherever two sides differ.
pub(crate) fn emit(entry: &mut Entry, plan: &Plan) -> Result<()> {
    let float = &entry.graph.clone();
    let nodes = float.walk(float.body());
    let mut weights = FxHashMap::default();
    for &node in nodes.iter().filter(|&&node| plan.integers(node).is_some()) {
        if let Some(layer) = Layer::of(float, node) {
            weights.insert(node, (layers::round(float, plan, &layer)?, layer));
        }
    }
    let grids = Grids::of(float, plan, |node| {
        let scales = weights
            .get(&node)
            .iter()
            .flat_map(|(rounded, _)| &rounded.scales)
            .copied()
            .reduce(f32::max);
        scales.unwrap_or(0.0)
    });
    let ports = |names: &[String], values: &[Value], dtype| -> Result<Vec<_>> {
        let port = |(name, &value): (&String, &Value)| port(float, &grids, name, value, dtype);
        names.iter().zip(values).map(port).collect()
    };
    let inputs = ports(&entry.inputs, float.inputs(), plan.input_type)?;
    let outputs = ports(&entry.outputs, float.outputs(), plan.output_type)?;

    let mut forms = Forms {
        graph: &mut entry.graph,
        made: FxHashMap::default(),
    };
    let results = nodes.iter().flat_map(|&node| float.results(node));
    let results = results.map(|&value| (value, grids.result(float, plan, value)));
    for (value, grid) in float.inputs().iter().copied().zip(inputs).chain(results) {
        if let Some(grid) = grid {
            forms.graph.set_type(value, grid.ty(float.ty(value)));
        }
    }
    let regions = nodes.iter().flat_map(|&node| float.regions(node));
    let ends = regions.map(|&region| float.terminator(region));
    for node in nodes.iter().copied().chain(ends) {
        if matches!(
            float.op(node),
            Op::Generation(Generation::ShapeOf(_) | Generation::RankOf(_))
        ) {
            continue;
        }
        let mut wanted = vec![None; float.operands(node).len()];
        data_uses(float, node)
            .for_each(|(at, _)| wanted[at.position] = grids.operand(float, plan, at));
        if let Some(kept) = float
            .parent(node)
            .and_then(|body| float.owner(body))
            .filter(|&owner| float.op(owner).is::<Kept>() && float.next(node).is_none())
        {
            wanted = float
                .results(kept)
                .iter()
                .map(|&result| grids.result(float, plan, result))
                .collect();
        }
        forms.supply(float, node, &wanted)?;
        // A kept operator's body takes and gives what the operator does, and converts it inside.
        for &body in float
            .regions(node)
            .iter()
            .filter(|_| float.op(node).is::<Kept>())
        {
            for (&parameter, grid) in float.parameters(body).iter().zip(&wanted) {
                grid.iter().for_each(|grid| {
                    forms
                        .graph
                        .set_type(parameter, grid.ty(float.ty(parameter)))
                });
            }
        }
        if let Some((rounded, layer)) = weights.remove(&node) {
            let sides = wanted[layer.kind.input()].zip(grids.result(float, plan, layer.output));
            let sides = sides.ok_or_else(|| Error::Internal("a layer has no scales".into()))?;
            layers::attach(forms.graph, &layer, rounded, sides.into())?;
        }
        if let Some(op) = recurrent::lstm(float, node).filter(|_| plan.integers(node).is_some()) {
            recurrent::attach(forms.graph, plan, node, op)?;
        }
        if plan.integers(node) == Some(DType::I16) {
            forms.graph.set_op(node, at_any_scales(float.op(node)));
        }
    }
    forms.supply(float, float.terminator(float.body()), &outputs)
}

/// The levels of an input or output that is to be of `dtype`.
fn port(
    graph: &Graph,
    grids: &Grids,
    name: &str,
    value: Value,
    dtype: Option<DType>,
) -> Result<Option<Grid>> {
    let Some(dtype) = dtype.filter(|_| graph.dtype(value) == DType::F32) else {
        return Ok(None);
    };
    let grid = grids
        .get(value, signed(dtype))
        .filter(|grid| grid.scale.is_finite());
    let missing = || {
        let message = format!("{name:?} cannot be {dtype}, since it has no known, finite range");
        Error::request(
            message,
            "give --calibration data that reaches it, or --input-range or --default-range",
        )
    };
    Ok(Some(grid.ok_or_else(missing)?.stored_as(dtype)))
}

/// By default, int16 sums whose scales are all powers of two take a path that is for LSTM cells.
fn at_any_scales(op: &Op) -> Op {
    let pot_scale_int16 = false;
    match (op.get::<Add>(), op.get::<Sub>()) {
        (Some(add), _) => Add {
            pot_scale_int16,
            ..*add
        }
        .into(),
        (_, Some(sub)) => Sub {
            pot_scale_int16,
            ..*sub
        }
        .into(),
        _ => op.clone(),
    }
}

/// Each tensor in each form that an operator has wanted, made once.
struct Forms<'a> {
    graph: &'a mut Graph,
    made: FxHashMap<Value, Vec<(Option<Grid>, Value)>>,
}

impl Forms<'_> {
    /// Gives an operator each operand that was float32 at the wanted levels, or else in float.
    fn supply(&mut self, float: &Graph, node: Node, wanted: &[Option<Grid>]) -> Result<()> {
        for (position, (&value, &grid)) in float.operands(node).iter().zip(wanted).enumerate() {
            if value.present().is_some() && float.dtype(value) == DType::F32 {
                let form = self.form(value, grid)?;
                self.graph.set_operand(Use { node, position }, form);
            }
        }
        Ok(())
    }

    fn form(&mut self, value: Value, wanted: Option<Grid>) -> Result<Value> {
        let held = Grid::of(self.graph.ty(value));
        let mut made = self.made.get(&value).into_iter().flatten();
        if let Some(&(_, form)) = made.find(|(grid, _)| *grid == wanted) {
            return Ok(form);
        }
        let form = match (self.graph.constant(value), held, wanted) {
            _ if held == wanted => return Ok(value),
            (Some(constant), _, Some(grid)) => {
                let reals = constant.tensor();
                grid.add_constant(self.graph, &reals)?
            }
            (_, Some(held), Some(grid)) if !can_requantize(held, grid) => {
                let real = self.form(value, None)?;
                self.convert(real, wanted)
            }
            _ => self.convert(value, wanted),
        };
        self.made.entry(value).or_default().push((wanted, form));
        Ok(form)
    }

    /// Converts just after the definition, which every use follows, in any region.
    fn convert(&mut self, value: Value, wanted: Option<Grid>) -> Value {
        let graph = &mut *self.graph;
        let before = match *graph.origin(value) {
            Origin::Result(node, _) => graph.next(node).unwrap_or(node),
            Origin::Parameter(region, _) => graph.first(region),
            _ => graph.first(graph.body()),
        };
        let location = graph
            .location(graph.producer(value).unwrap_or(before))
            .clone();
        let (op, ty): (Op, _) = match wanted {
            Some(grid) => (Quantize.into(), grid.ty(graph.ty(value))),
            None => (Dequantize.into(), graph.ty(value).with_dtype(DType::F32)),
        };
        let node = graph.insert(before, op, &[value], location);
        graph.add_result(node, ty)
    }
}

/// Whether LiteRT's QUANTIZE goes straight from one to the other.
pub(super) fn can_requantize(from: Grid, to: Grid) -> bool {
    let mixes = |one, other| [from.dtype, to.dtype] == [one, other];
    let is_plain = |grid: Grid| matches!(grid.dtype, DType::I8 | DType::U8 | DType::I16);
    let in_reach = (2_f32.powi(-30)..2_f32.powi(14)).contains(&(from.scale / to.scale));
    is_plain(from)
        && is_plain(to)
        && in_reach
        && !mixes(DType::I16, DType::U8)
        && !mixes(DType::U8, DType::I16)
}
