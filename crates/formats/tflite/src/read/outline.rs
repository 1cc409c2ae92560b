//! A file's tensors and operators by number, as a runtime that plans memory sees them.

use litesmith_ir::Op;
use litesmith_tensor::{DType, Storage};

use super::{decode, options};
use crate::flatbuffer::Flatbuffer;
use crate::{Error, INITIALIZER_CALL, schema};

/// A file's subgraphs. Every number in them is in range.
#[derive(Debug)]
pub struct Outline {
    /// The first is the one that a caller gets who names no signature.
    pub subgraphs: Vec<Subgraph>,
    /// Whether custom operators may rely on the offsets of its memory plan.
    pub is_pinned: bool,
}

/// One of a file's graphs.
#[derive(Debug)]
pub struct Subgraph {
    /// All that it holds or computes.
    pub tensors: Vec<Tensor>,
    /// The numbers of the tensors that it takes.
    pub inputs: Vec<usize>,
    /// The numbers of the tensors that it gives.
    pub outputs: Vec<usize>,
    /// In the order in which they run.
    pub operators: Vec<Operator>,
}

/// Where a tensor's elements come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The file holds them.
    Constant,
    /// They last from one call to the next.
    State,
    /// A caller or an operator sets them.
    Computed,
}

/// A tensor of a subgraph.
#[derive(Debug)]
pub struct Tensor {
    /// What the file calls it.
    pub name: String,
    /// The type of its elements.
    pub dtype: DType,
    /// Its shape until a caller resizes an input.
    pub shape: Vec<usize>,
    /// Where its elements come from.
    pub kind: Kind,
    /// How many scales it has.
    pub scales: usize,
    /// Where the file's memory plan puts it.
    pub offset: Option<u32>,
}

/// An operator of a subgraph.
#[derive(Debug)]
pub struct Operator {
    /// `None` for the call of the initializer.
    pub op: Option<Op>,
    /// The numbers of its operands, unless they are left out.
    pub inputs: Vec<Option<usize>>,
    /// The numbers of its results.
    pub outputs: Vec<usize>,
    /// The numbers of the subgraphs that it runs.
    pub subgraphs: Vec<usize>,
}

impl Operator {
    /// LiteRT's name for a builtin, or a custom operator's own.
    pub fn name(&self) -> &str {
        self.op.as_ref().map_or(INITIALIZER_CALL, Op::file_name)
    }
}

impl Outline {
    /// Decodes a file.
    pub fn of(storage: &Storage) -> Result<Self, Error> {
        let flatbuffer = Flatbuffer::new(storage);
        let file = decode::decode(&flatbuffer, storage)?;
        let mut offsets = decode::planned_offsets(&file.metadata);
        let mut subgraphs = Vec::new();
        for subgraph in &file.subgraphs {
            let tensors = subgraph.tensors.iter();
            let tensors = tensors.map(|each| tensor(each, offsets.next().flatten()));
            let operators = subgraph.operators.iter();
            let operators = operators.map(|each| operator(&file, subgraph, each));
            subgraphs.push(Subgraph {
                tensors: tensors.collect::<Result<_, _>>()?,
                inputs: subgraph.inputs.clone(),
                outputs: subgraph.outputs.clone(),
                operators: operators.collect::<Result<_, _>>()?,
            });
        }
        Ok(Self {
            subgraphs,
            is_pinned: file.is_pinned,
        })
    }

    /// The tensors of all subgraphs, in the order of a memory plan.
    pub fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.subgraphs.iter().flat_map(|subgraph| &subgraph.tensors)
    }

    /// Every operator, with its subgraph.
    pub fn operators(&self) -> impl Iterator<Item = (&Subgraph, &Operator)> {
        let subgraphs = self.subgraphs.iter();
        subgraphs.flat_map(|graph| graph.operators.iter().map(move |each| (graph, each)))
    }

    /// Gives each of [`Self::tensors`] a place in TFLite Micro's arena, and returns the metadata
    /// that says so.
    pub fn adopt_plan(&mut self, offsets: &[Option<u32>]) -> (String, Storage) {
        let tensors = self.subgraphs.iter_mut().flat_map(|each| &mut each.tensors);
        for (tensor, &offset) in tensors.zip(offsets) {
            tensor.offset = offset;
        }
        let plan = schema::memory_plan(self.subgraphs.len(), offsets);
        (schema::MEMORY_PLAN.to_owned(), plan)
    }
}

fn tensor(tensor: &decode::Tensor, offset: Option<u32>) -> Result<Tensor, Error> {
    let scales = tensor.quantization;
    let scales = scales.map(|table| table.vector::<f32>(schema::quantization::SCALE));
    Ok(Tensor {
        name: tensor.name.clone(),
        dtype: tensor.dtype,
        shape: tensor.shape()?,
        kind: match tensor.data {
            _ if tensor.is_variable => Kind::State,
            Some(_) => Kind::Constant,
            None => Kind::Computed,
        },
        scales: scales.transpose()?.map_or(0, |scales| scales.len()),
        offset,
    })
}

fn operator(
    file: &decode::File,
    subgraph: &decode::Subgraph,
    operator: &decode::Operator,
) -> Result<Operator, Error> {
    let (op, subgraphs) = if file.codes[operator.code].builtin == schema::CALL_ONCE {
        (None, vec![options::initializer(file, operator)?])
    } else {
        let first = operator.outputs.first();
        let result = first.map_or(DType::F32, |&tensor| subgraph.tensors[tensor].dtype);
        let (op, subgraphs) = options::operator(file, operator, result)?;
        (Some(op), subgraphs)
    };
    Ok(Operator {
        op,
        inputs: operator.inputs.clone(),
        outputs: operator.outputs.clone(),
        subgraphs,
    })
}
