//! Numbers the tensors and operators of one region.

mod operators;
mod outputs;

use litesmith_ir::ops::{Densify, ReadVariable, Role};
use litesmith_ir::{Graph, Located, Location, Op, Origin, Quantization, Result, Sparsity};
use litesmith_ir::{Type, Use, Value, ensure, fault};
use litesmith_tensor::Constant;
use rustc_hash::{FxHashMap, FxHashSet};

use super::layout::{Subgraph, Tensor};
use super::plan::{Job, Planner};
use crate::names::Names;
use crate::{schema, strings};

struct Maker<'p, 'm> {
    planner: &'p mut Planner<'m>,
    graph: &'m Graph,
    job: Job<'m>,
    subgraph: Subgraph<'m>,
    names: Names,
    indices: FxHashMap<Value, i32>,
    /// The names that are kept for the values that an entry takes and gives.
    reserved: FxHashMap<Value, String>,
    /// The tensors that LiteRT may compute before the first call.
    early: FxHashSet<i32>,
}

pub fn make<'m>(planner: &mut Planner<'m>, job: Job<'m>) -> Result<Subgraph<'m>, Located> {
    let (graph, region) = (job.graph, job.region);
    let mut maker = Maker {
        planner,
        graph,
        job,
        subgraph: Subgraph::default(),
        names: Names::default(),
        indices: FxHashMap::default(),
        reserved: FxHashMap::default(),
        early: FxHashSet::default(),
    };
    let whole = Location::new(&*maker.job.name, None);
    maker.inputs().map_err(|fault| fault.at(&whole))?;
    let output_names = maker.reserve_output_names();
    maker.call_initializer();
    for node in graph.nodes(region) {
        let added = maker.operator(node);
        added.map_err(|fault| fault.at(graph.location(node)))?;
    }
    maker
        .outputs(output_names)
        .map_err(|fault| fault.at(&whole))?;
    maker.subgraph.name = maker.job.name;
    Ok(maker.subgraph)
}

impl<'m> Maker<'_, 'm> {
    fn inputs(&mut self) -> Result<()> {
        for (position, &input) in self.graph.parameters(self.job.region).iter().enumerate() {
            if let Some(name) = self.port_name(position) {
                self.reserved.insert(input, self.names.claim(name));
            }
            let index = self.define(input, &format!("argument_{position}"))?;
            self.subgraph.inputs.push(index);
        }
        Ok(())
    }

    /// The name for the tensor of an entry's port, counting the inputs and then the outputs.
    fn port_name(&self, position: usize) -> Option<&'m str> {
        let entry = self.job.entry?;
        let output = || entry.outputs.get(position - entry.inputs.len());
        let kept = self
            .graph
            .port_names()
            .get(position)
            .filter(|name| !name.is_empty());
        Some(kept.or(entry.inputs.get(position)).or_else(output)?)
    }

    /// Adds a tensor that holds nothing yet. Its name must have been claimed.
    fn tensor(&mut self, name: String, ty: Type) -> Result<i32> {
        let sizes = ty
            .shape
            .iter()
            .map(|dim| i32::try_from(self.job.sizes.of(dim)));
        let sizes: Result<_, _> = sizes.collect();
        let sizes = sizes.map_err(|_| fault!("{ty} is too large for a .tflite file"))?;
        let block_parameters = match ty.quantization.as_deref() {
            Some(Quantization::PerBlock {
                scales,
                zero_points,
                ..
            }) => {
                let scales = self.literal(&format!("{name}/scales"), scales)?;
                let zeros = zero_points.as_ref();
                let zeros = zeros.map(|zeros| self.literal(&format!("{name}/zero_points"), zeros));
                Some([scales, zeros.unwrap_or(Ok(schema::ABSENT))?])
            }
            _ => None,
        };
        self.subgraph.tensors.push(Tensor {
            name,
            ty,
            sizes,
            constant: None,
            is_variable: false,
            arena_offset: None,
            sparsity: None,
            block_parameters,
        });
        Ok(self.subgraph.tensors.len() as i32 - 1)
    }

    fn tensor_mut(&mut self, index: i32) -> &mut Tensor<'m> {
        &mut self.subgraph.tensors[index as usize]
    }

    /// Gives a tensor its elements.
    fn fill(&mut self, index: i32, constant: &Constant) -> Result<()> {
        let number = match constant.dtype() {
            litesmith_tensor::DType::String => {
                let packed = constant.tensor().strings().and_then(strings::pack);
                let packed = packed.ok_or_else(|| fault!("strings take more than 2 GB"))?;
                self.planner
                    .file
                    .constant(&litesmith_tensor::Tensor::vector(packed).into())
            }
            _ => self.planner.file.constant(constant),
        };
        self.tensor_mut(index).constant = Some(number);
        self.early.insert(index);
        Ok(())
    }

    /// Adds a constant that the graph does not have.
    fn literal(&mut self, name: &str, constant: &Constant) -> Result<i32> {
        let name = self.names.claim(name);
        let index = self.tensor(name, Type::fixed(constant.dtype(), constant.shape()))?;
        self.fill(index, constant)?;
        Ok(index)
    }

    /// Adds the tensor of a value, which is called `name` unless the source named it.
    fn define(&mut self, value: Value, name: &str) -> Result<i32> {
        let graph = self.graph;
        let reserved = self.reserved.remove(&value);
        let name = reserved.unwrap_or_else(|| self.names.claim(graph.name(value).unwrap_or(name)));
        let mut ty = graph.ty(value).clone();
        // READ_VARIABLE resizes its result only if that has no axes.
        let read = graph
            .producer(value)
            .and_then(|node| graph.get::<ReadVariable>(node));
        if read.is_some() && ty.shape.fixed().is_none() {
            (ty.shape, ty.ranked) = (Default::default(), false);
        }
        let index = self.tensor(name, ty)?;
        self.indices.insert(value, index);
        Ok(index)
    }

    /// The tensor of an operand. A constant or a state gets one, with `name`, at its first use.
    fn operand(&mut self, value: Value, name: impl FnOnce() -> String) -> Result<i32> {
        if let Some(&index) = self.indices.get(&value) {
            return Ok(index);
        }
        match self.graph.origin(value) {
            Origin::Absent => Ok(schema::ABSENT),
            Origin::Constant(constant) => {
                let index = self.define(value, &name())?;
                let sparsity = self.sparsity(value);
                self.tensor_mut(index).sparsity = sparsity;
                self.fill(index, sparsity.map_or(constant, |sparse| &sparse.values))?;
                Ok(index)
            }
            Origin::State => {
                let first = self.planner.states.insert((self.graph, value));
                ensure!(first, "subgraphs cannot share a recurrent layer's state");
                let index = self.define(value, &name())?;
                self.tensor_mut(index).is_variable = true;
                Ok(index)
            }
            Origin::Parameter(..) | Origin::Result(..) => {
                Err(fault!("a branch or a loop uses a value from outside it"))
            }
        }
    }

    /// A constant's compressed form, if each of its users reads that.
    fn sparsity(&self, value: Value) -> Option<&'m Sparsity> {
        let graph = self.graph;
        let reads_sparse = |at: &Use| {
            let op = graph.op(at.node);
            let weights = op
                .spec()
                .operand(at.position)
                .is_some_and(|o| o.role == Role::Weights);
            op.is::<Densify>()
                || matches!(op, Op::Opaque(_))
                || weights && matches!(op, Op::Matrix(_))
        };
        graph
            .sparsity(value)
            .filter(|_| graph.uses(value).iter().all(reads_sparse))
    }
}
