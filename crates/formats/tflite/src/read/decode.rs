//! Decodes a file's tables into plain lists, in which every index is in range.

use litesmith_ir::ops::Options;
use litesmith_tensor::{Bytes, DType, Storage, limits};

use crate::Error;
use crate::flatbuffer::{Flatbuffer, Table};
use crate::schema::{self, *};

/// A custom operator that holds no addresses.
const DETECTION: &str = "TFLite_Detection_PostProcess";

type Result<T> = std::result::Result<T, Error>;

pub struct File<'a> {
    pub codes: Vec<OperatorCode>,
    pub subgraphs: Vec<Subgraph<'a>>,
    pub signatures: Vec<Signature>,
    pub metadata: Vec<(String, Storage)>,
    /// Whether custom operators may rely on the memory plan, as Ethos-U's command streams do.
    pub is_pinned: bool,
}

pub struct OperatorCode {
    pub builtin: i32,
    pub custom: String,
    pub version: i32,
}

pub struct Signature {
    pub key: String,
    pub subgraph: usize,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

/// A name by which callers know a tensor.
#[derive(Clone, PartialEq)]
pub struct Port {
    pub name: String,
    pub tensor: usize,
}

pub struct Subgraph<'a> {
    pub name: String,
    pub tensors: Vec<Tensor<'a>>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    pub operators: Vec<Operator<'a>>,
}

pub struct Tensor<'a> {
    pub name: String,
    pub dtype: DType,
    /// The shape until a caller resizes an input.
    pub sizes: Vec<i32>,
    /// The shape, with a negative number for each dynamic size.
    pub signature: Vec<i32>,
    /// Whether an empty shape is a scalar's. Old files never say so.
    pub has_rank: bool,
    pub is_variable: bool,
    pub data: Option<Storage>,
    pub arena_offset: Option<u32>,
    pub quantization: Option<Table<'a>>,
    pub sparsity: Option<Table<'a>>,
}

pub struct Operator<'a> {
    pub code: usize,
    pub inputs: Vec<Option<usize>>,
    pub outputs: Vec<usize>,
    pub intermediates: Vec<usize>,
    pub custom_options: Bytes,
    table: Table<'a>,
}

impl<'a> Operator<'a> {
    /// The options table, if it is of this type. LiteRT ignores any other.
    pub fn options(&self, options: Options) -> Result<Option<Table<'a>>> {
        match options_slots(options) {
            Some((tag, tag_slot, slot)) if self.table.scalar::<u8>(tag_slot)? == tag => {
                Ok(self.table.table(slot)?)
            }
            _ => Ok(None),
        }
    }
}

/// An index into a list of `count` things called `what`.
pub fn index(index: impl Into<i64>, count: usize, what: &str) -> Result<usize> {
    let index = index.into();
    let valid = usize::try_from(index).ok().filter(|&index| index < count);
    valid.ok_or_else(|| Error::Invalid(format!("it refers to {what} {index}, but has {count}")))
}

fn tensor_list(table: Table, slot: u16, count: usize) -> Result<Vec<usize>> {
    let indices = table.vector::<i32>(slot)?.into_iter();
    indices.map(|each| index(each, count, "tensor")).collect()
}

struct Decoder<'a> {
    flatbuffer: &'a Flatbuffer<'a>,
    storage: &'a Storage,
    buffers: Vec<Storage>,
    codes: Vec<OperatorCode>,
}

pub fn decode<'a>(flatbuffer: &'a Flatbuffer<'a>, storage: &'a Storage) -> Result<File<'a>> {
    let root = flatbuffer.root()?;
    let version = root.scalar::<u32>(model::VERSION)?;
    if version != schema::VERSION {
        return Err(Error::Unsupported(format!(
            "version {version} of the format"
        )));
    }
    let mut decoder = Decoder {
        flatbuffer,
        storage,
        buffers: Vec::new(),
        codes: root.tables(model::OPERATOR_CODES, code)?,
    };
    decoder.buffers = root.tables(model::BUFFERS, |table| {
        decoder.data(table, [buffer::DATA, buffer::OFFSET, buffer::SIZE])
    })?;
    let mut subgraphs = root.tables(model::SUBGRAPHS, |table| decoder.subgraph(table))?;
    if subgraphs.is_empty() {
        return Err(Error::Invalid("it holds no graph".into()));
    }
    let signatures = root.tables(model::SIGNATURES, |table| signature(table, &subgraphs))?;
    let metadata = root.tables(model::METADATA, |table| -> Result<_> {
        let data = decoder.buffer(table.scalar(metadata::BUFFER)?)?;
        Ok((table.string(metadata::NAME)?, data))
    })?;
    let is_unknown = |code: &OperatorCode| !["", DETECTION].contains(&code.custom.as_str());
    let is_pinned = metadata.iter().any(|(name, _)| name == MEMORY_PLAN)
        && decoder.codes.iter().any(is_unknown);
    if is_pinned {
        let tensors = subgraphs
            .iter_mut()
            .flat_map(|subgraph| &mut subgraph.tensors);
        for (tensor, offset) in tensors.zip(planned_offsets(&metadata)) {
            tensor.arena_offset = offset;
        }
    }
    Ok(File {
        is_pinned,
        codes: decoder.codes,
        subgraphs,
        signatures,
        metadata,
    })
}

/// The offset that a file's memory plan gives each tensor, if it has a plan.
pub fn planned_offsets(metadata: &[(String, Storage)]) -> impl Iterator<Item = Option<u32>> {
    let plan = metadata.iter().find(|(name, _)| name == MEMORY_PLAN);
    let words = plan.into_iter().flat_map(|(_, plan)| plan.as_chunks().0);
    let offsets = words.skip(MEMORY_PLAN_HEADER);
    offsets.map(|&offset| i32::from_le_bytes(offset).try_into().ok())
}

fn code(table: Table) -> Result<OperatorCode> {
    let short = table.scalar::<i8>(operator_code::SHORT_CODE)?;
    Ok(OperatorCode {
        builtin: table.scalar::<i32>(operator_code::CODE)?.max(short.into()),
        custom: table.string(operator_code::CUSTOM_CODE)?,
        version: table.optional(operator_code::VERSION)?.unwrap_or(1),
    })
}

fn signature(table: Table, subgraphs: &[Subgraph]) -> Result<Signature> {
    let subgraph = table.scalar::<u32>(signature::SUBGRAPH)?;
    let subgraph = index(subgraph, subgraphs.len(), "subgraph")?;
    let tensors = subgraphs[subgraph].tensors.len();
    let port = |table: Table| -> Result<_> {
        Ok(Port {
            name: table.string(port::NAME)?,
            tensor: index(table.scalar::<u32>(port::TENSOR)?, tensors, "tensor")?,
        })
    };
    Ok(Signature {
        key: table.string(signature::KEY)?,
        subgraph,
        inputs: table.tables(signature::INPUTS, port)?,
        outputs: table.tables(signature::OUTPUTS, port)?,
    })
}

impl<'a> Decoder<'a> {
    /// Bytes that are a vector, or else lie behind the flatbuffer at an offset and have a size.
    fn data(&self, table: Table, [vector, offset, size]: [u16; 3]) -> Result<Storage> {
        let span = match (table.span::<u8>(vector)?, table.scalar::<u64>(offset)?) {
            // An offset of 1 is a writer's placeholder.
            (span, offset @ 2..) if span.is_empty() => {
                self.flatbuffer.span(offset, table.scalar(size)?)?
            }
            (span, _) => span,
        };
        Ok(self.storage.slice(span).unwrap_or_default())
    }

    fn buffer(&self, number: u32) -> Result<Storage> {
        match number {
            0 => Ok(Storage::default()),
            _ => Ok(self.buffers[index(number, self.buffers.len(), "buffer")?].clone()),
        }
    }

    fn subgraph(&self, table: Table<'a>) -> Result<Subgraph<'a>> {
        let tensors = table.tables(subgraph::TENSORS, |table| self.tensor(table))?;
        let count = tensors.len();
        Ok(Subgraph {
            name: table.string(subgraph::NAME)?,
            inputs: tensor_list(table, subgraph::INPUTS, count)?,
            outputs: tensor_list(table, subgraph::OUTPUTS, count)?,
            operators: table.tables(subgraph::OPERATORS, |table| self.operator(table, count))?,
            tensors,
        })
    }

    fn tensor(&self, table: Table<'a>) -> Result<Tensor<'a>> {
        let name = table.string(tensor::NAME)?;
        let unsupported = |what: String| Error::Unsupported(format!("{what} of tensor {name:?}"));
        if table.scalar::<u32>(tensor::EXTERNAL_BUFFER)? != 0 {
            return Err(unsupported("the external buffer".into()));
        }
        let code = table.scalar(tensor::TYPE)?;
        let dtype = dtype(code).ok_or_else(|| unsupported(format!("element type {code}")))?;
        let sizes = table.vector::<i32>(tensor::SHAPE)?;
        if sizes.len() > limits::RANK {
            return Err(unsupported(format!("the rank {}", sizes.len())));
        }
        let signature = Some(table.vector(tensor::SHAPE_SIGNATURE)?);
        let signature = signature.filter(|signature| signature.len() == sizes.len());
        let data = self.buffer(table.scalar(tensor::BUFFER)?)?;
        Ok(Tensor {
            name,
            dtype,
            signature: signature.unwrap_or_else(|| sizes.clone()),
            sizes,
            has_rank: table.flag(tensor::HAS_RANK)?,
            is_variable: table.flag(tensor::IS_VARIABLE)?,
            data: Some(data).filter(|data| !data.is_empty()),
            arena_offset: None,
            quantization: table.table(tensor::QUANTIZATION)?,
            sparsity: table.table(tensor::SPARSITY)?,
        })
    }

    fn operator(&self, table: Table<'a>, tensors: usize) -> Result<Operator<'a>> {
        use operator::*;
        let inputs = table.vector::<i32>(INPUTS)?.into_iter();
        let inputs = inputs.map(|each| (each != ABSENT).then(|| index(each, tensors, "tensor")));
        let custom = [CUSTOM_OPTIONS, LARGE_OPTIONS_OFFSET, LARGE_OPTIONS_SIZE];
        let code = table.scalar::<u32>(CODE_INDEX)?;
        Ok(Operator {
            code: index(code, self.codes.len(), "operator code")?,
            inputs: inputs.map(Option::transpose).collect::<Result<_>>()?,
            outputs: tensor_list(table, OUTPUTS, tensors)?,
            intermediates: tensor_list(table, INTERMEDIATES, tensors)?,
            custom_options: self.data(table, custom)?.to_bytes(),
            table,
        })
    }
}
