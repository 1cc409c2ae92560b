//! Gives each output of a subgraph a tensor of its own.
//!
//! A tensor has one name. And LiteRT's control flow shares memory with its subgraphs: IF points
//! each output at the caller's tensor, which loses one that is listed twice or was computed before
//! the call, and WHILE overwrites its inputs one by one, which spoils any that change places.

use litesmith_ir::ops::{Cast, ExpandDims, Gather, Operator, Reshape, ShapeOf, Squeeze, While};
use litesmith_ir::{Dim, Node, Op, Origin, Result, Type, Value};
use litesmith_tensor::{DType, Tensor};
use rustc_hash::FxHashSet;

use super::Maker;

impl Maker<'_, '_> {
    /// Keeps the names of an entry's outputs from other tensors. Returns those that no operator's
    /// result can take.
    pub(super) fn reserve_output_names(&mut self) -> Vec<Option<String>> {
        let graph = self.graph;
        let outputs = (graph.inputs().len()..).zip(graph.yields(self.job.region));
        let spare = outputs.map(|(position, &value)| {
            let name = self.names.claim(self.port_name(position)?);
            if graph.producer(value).is_none()
                || self.may_be_unreadable(value)
                || self.reserved.contains_key(&value)
            {
                return Some(name);
            }
            self.reserved.insert(value, name);
            None
        });
        spare.collect()
    }

    pub(super) fn outputs(&mut self, mut names: Vec<Option<String>>) -> Result<()> {
        let (graph, region) = (self.graph, self.job.region);
        let in_loop = graph
            .owner(region)
            .is_some_and(|owner| graph.op(owner).inner().is::<While>());
        let in_branch = graph.owner(region).is_some() && !in_loop;
        let mut given = FxHashSet::default();
        for (position, &value) in graph.yields(region).iter().enumerate() {
            if let Some(index) = self.shared_output(position) {
                self.subgraph.outputs.push(index);
                continue;
            }
            let name = names.get_mut(position).and_then(Option::take);
            let name = name.unwrap_or_else(|| self.names.claim(&format!("result_{position}")));
            let index = if self.may_be_unreadable(value) {
                let index = self.operand(value, || "empty".to_owned())?;
                self.copy(index, name)?
            } else if let Some(constant) = graph.constant(value) {
                let index = self.tensor(name, graph.ty(value).clone())?;
                self.fill(index, constant)?;
                index
            } else {
                let index = self.operand(value, || "state".to_owned())?;
                let own = match *graph.origin(value) {
                    _ if matches!(graph.dtype(value), DType::Resource | DType::Variant) => true,
                    Origin::Parameter(_, place) => in_loop && place == position,
                    Origin::Result(..) if in_branch && self.early.contains(&index) => false,
                    Origin::Result(..) => given.insert(index),
                    _ => false,
                };
                if self.changes_length(position) {
                    self.copy_unpredictably(index, name)?
                } else if own {
                    index
                } else {
                    self.copy(index, name)?
                }
            };
            self.subgraph.outputs.push(index);
        }
        Ok(())
    }

    /// LiteRT's Python interface refuses to read an empty output unless it lies in the arena, and
    /// neither a constant does nor a result that its kernel sizes while it runs.
    fn may_be_unreadable(&self, value: Value) -> bool {
        let graph = self.graph;
        let in_arena = graph.producer(value).is_some_and(|node| {
            let op = graph.op(node);
            matches!(op, Op::Unary(_) | Op::Conversion(_) | Op::Opaque(_)) || op.is::<Gather>()
        });
        let may_be_empty = graph.shape(value).count() == 0 || graph.is_sized_by_data(value);
        self.job.entry.is_some()
            && graph.ty(value).ranked
            && graph.dtype(value).size().is_some()
            && may_be_empty
            && !in_arena
    }

    /// The tensor of an entry's output that has its name already: a `.tflite` source may list one
    /// tensor as several ports.
    fn shared_output(&self, position: usize) -> Option<i32> {
        let graph = self.graph;
        let name = self
            .job
            .entry
            .and(graph.port_names().get(graph.inputs().len() + position))?;
        let index = *self.indices.get(&graph.outputs()[position])?;
        (self.subgraph.tensors[index as usize].name == *name).then_some(index)
    }

    /// Whether a loop's body gives a value with another first dimension than it was given.
    fn changes_length(&self, position: usize) -> bool {
        let (graph, region) = (self.graph, self.job.region);
        let is_body = |&owner: &Node| {
            graph.op(owner).inner().is::<While>() && graph.regions(owner)[1] == region
        };
        let lengths = || {
            let start = graph.operands(graph.owner(region).filter(is_body)?);
            let length = |values: &[Value]| graph.shape(*values.get(position)?).first();
            Some([
                length(start)?,
                length(graph.parameters(region))?,
                length(graph.yields(region))?,
            ])
        };
        lengths().is_some_and(|[start, before, after]| {
            after.differs_from(before) || *start == 0 && after != before
        })
    }

    /// Copies into a shape that LiteRT cannot foresee. Otherwise WHILE takes a first dimension that
    /// goes from 0 to 1, or from 1 to 0, for one that never changes.
    fn copy_unpredictably(&mut self, source: i32, name: String) -> Result<i32> {
        let (ty, output_type) = (self.tensor_mut(source).ty.clone(), DType::I32);
        let sizes = self.names.claim(&format!("{name}/shape"));
        let sizes = self.tensor(sizes, Type::fixed(output_type, &[ty.rank()]))?;
        self.emit(
            &ShapeOf { output_type }.into(),
            1,
            vec![source],
            vec![sizes],
        )?;
        let late = self.names.claim(&format!("{name}/shape"));
        let (late, copy) = (self.copy(sizes, late)?, self.tensor(name, ty)?);
        self.emit(&Reshape.into(), 1, vec![source, late], vec![copy])?;
        Ok(copy)
    }

    /// Copies by operators that need no shape, and that LiteRT never computes ahead of the call.
    fn copy(&mut self, source: i32, name: String) -> Result<i32> {
        let ty = self.tensor_mut(source).ty.clone();
        let cast = Cast::SPEC
            .kernel
            .is_some_and(|kernel| kernel.takes(ty.dtype));
        if cast && !ty.is_quantized() {
            let op = Cast { to: ty.dtype }.into();
            let copy = self.tensor(name, ty)?;
            self.emit(&op, 1, vec![source], vec![copy])?;
            return Ok(copy);
        }
        let axis = self.literal(&format!("{name}/axis"), &Tensor::scalar(0).into())?;
        let expanded = self.names.claim(&format!("{name}/expanded"));
        let dims = [&[Dim::new(1)], &*ty.shape].concat();
        let expanded = self.tensor(expanded, ty.with_shape(dims))?;
        let copy = self.tensor(name, ty)?;
        self.emit(&ExpandDims.into(), 1, vec![source, axis], vec![expanded])?;
        self.emit(
            &Squeeze { axes: vec![0] }.into(),
            1,
            vec![expanded],
            vec![copy],
        )?;
        Ok(copy)
    }
}
