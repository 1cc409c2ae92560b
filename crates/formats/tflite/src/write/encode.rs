//! Encodes everything but the data as a flatbuffer, noting the fields that depend on the data.

use flatbuffers::{FlatBufferBuilder, Push, UnionWIPOffset, WIPOffset};
use litesmith_ir::ops::Attribute;
use litesmith_ir::{Level, Quantization, Sparsity};

use super::layout::{File, Operator, OperatorCode, Signature, Subgraph, Tensor};
use crate::schema::{self, *};

/// The start of a file. Positions count from its first byte.
#[derive(Default)]
pub struct Head {
    pub bytes: Vec<u8>,
    /// The position of the number of buffers.
    pub buffer_count: usize,
    /// For each buffer but the first, which stays empty: the metadata, then the constants.
    pub buffers: Vec<BufferFields>,
    /// The position of each tensor's buffer index, and the number of its constant.
    pub tensors: Vec<(usize, usize)>,
}

/// The positions of the fields that say where a buffer's data is.
#[derive(Clone, Copy)]
pub enum BufferFields {
    Inside { data: usize },
    Outside { offset: usize, size: usize },
}

type Offset = WIPOffset<UnionWIPOffset>;

/// A field's value. One that is 0 is still written, as not every default is.
#[derive(Clone, Copy)]
enum Field {
    Absent,
    Byte(u8),
    Word(u32),
    Long(u64),
    Child(Offset),
}

use Field::*;

fn int(value: i32) -> Field {
    Word(value as u32)
}

fn flag(value: bool) -> Field {
    if value { Byte(1) } else { Absent }
}

struct Encoder {
    builder: FlatBufferBuilder<'static>,
    /// The builder works backward, so until the end positions count from the last byte.
    head: Head,
}

pub fn encode(file: &File) -> Head {
    let mut encoder = Encoder {
        builder: FlatBufferBuilder::new(),
        head: Head::default(),
    };
    let root = encoder.model(file);
    encoder.builder.finish(root, Some(schema::IDENTIFIER));
    let mut head = encoder.head;
    head.bytes = encoder.builder.finished_data().to_vec();
    let end = head.bytes.len();
    let flip = |position: &mut usize| *position = end - *position;
    flip(&mut head.buffer_count);
    head.tensors
        .iter_mut()
        .for_each(|(position, _)| flip(position));
    for fields in &mut head.buffers {
        match fields {
            BufferFields::Inside { data } => flip(data),
            BufferFields::Outside { offset, size } => [offset, size].into_iter().for_each(flip),
        }
    }
    head
}

impl Encoder {
    /// Writes a table, and tells `placed` the slot and the position of each field.
    fn table_with(
        &mut self,
        fields: &[(u16, Field)],
        mut placed: impl FnMut(u16, usize),
    ) -> Offset {
        let builder = &mut self.builder;
        let start = builder.start_table();
        // Bytes go last, where they need no padding.
        let is_byte = |(_, field): &&(u16, Field)| matches!(field, Byte(_));
        let wide = fields.iter().filter(|field| !is_byte(field));
        for &(slot, field) in wide.chain(fields.iter().filter(is_byte)) {
            let entry = flatbuffers::field_index_to_field_offset(slot);
            match field {
                Absent => continue,
                Byte(value) => builder.push_slot_always(entry, value),
                Word(value) => builder.push_slot_always(entry, value),
                Long(value) => builder.push_slot_always(entry, value),
                Child(offset) => builder.push_slot_always(entry, offset),
            }
            placed(slot, builder.unfinished_data().len());
        }
        builder.end_table(start).as_union_value()
    }

    fn table(&mut self, fields: &[(u16, Field)]) -> Offset {
        self.table_with(fields, |_, _| ())
    }

    fn vector<T: Push<Output: 'static>>(&mut self, items: &[T]) -> Field {
        Child(self.builder.create_vector(items).as_union_value())
    }

    fn string(&mut self, text: &str) -> Field {
        Child(self.builder.create_string(text).as_union_value())
    }

    fn tables<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> Offset,
    ) -> Field {
        let offsets: Vec<_> = items.into_iter().map(|item| write(self, item)).collect();
        self.vector(&offsets)
    }

    fn model(&mut self, file: &File) -> Offset {
        let mut buffers = vec![self.table(&[])];
        buffers.extend(file.metadata.iter().map(|_| self.buffer_inside()));
        buffers.extend(file.constants.iter().map(|_| match file.outside {
            true => self.buffer_outside(),
            false => self.buffer_inside(),
        }));
        let buffers = self.vector(&buffers);
        self.head.buffer_count = self.builder.unfinished_data().len();
        let metadata = self.tables((1..).zip(&file.metadata), |this, (buffer, (name, _))| {
            let name = this.string(name);
            this.table(&[(metadata::NAME, name), (metadata::BUFFER, Word(buffer))])
        });
        let signatures = self.tables(&file.signatures, |this, signature| {
            this.signature(signature, &file.subgraphs[signature.subgraph])
        });
        let fields = [
            (model::VERSION, Word(schema::VERSION)),
            (
                model::SUBGRAPHS,
                self.tables(&file.subgraphs, Self::subgraph),
            ),
            (model::OPERATOR_CODES, self.tables(&file.codes, Self::code)),
            (model::DESCRIPTION, self.string("Converted by litesmith.")),
            (model::BUFFERS, buffers),
            (model::METADATA, metadata),
            (model::SIGNATURES, signatures),
        ];
        self.table(&fields)
    }

    fn buffer_inside(&mut self) -> Offset {
        let mut data = 0;
        let table = self.table_with(&[(buffer::DATA, Word(0))], |_, at| data = at);
        self.head.buffers.push(BufferFields::Inside { data });
        table
    }

    fn buffer_outside(&mut self) -> Offset {
        let (mut offset, mut size) = (0, 0);
        let fields = [(buffer::OFFSET, Long(0)), (buffer::SIZE, Long(0))];
        let table = self.table_with(&fields, |slot, at| match slot {
            buffer::OFFSET => offset = at,
            _ => size = at,
        });
        self.head
            .buffers
            .push(BufferFields::Outside { offset, size });
        table
    }

    fn code(&mut self, code: &OperatorCode) -> Offset {
        // Old runtimes read a signed byte, whose largest value stands for all later codes.
        let short = code.builtin.min(i8::MAX.into()) as u8;
        let custom = code
            .custom
            .as_ref()
            .map_or(Absent, |name| self.string(name));
        self.table(&[
            (operator_code::SHORT_CODE, Byte(short)),
            (operator_code::CUSTOM_CODE, custom),
            (operator_code::VERSION, int(code.version)),
            (operator_code::CODE, int(code.builtin)),
        ])
    }

    fn signature(&mut self, signature: &Signature, subgraph: &Subgraph) -> Offset {
        let mut ports = |names: &[String], tensors: &[i32]| {
            self.tables(names.iter().zip(tensors), |this, (name, &tensor)| {
                let name = this.string(name);
                this.table(&[(port::NAME, name), (port::TENSOR, int(tensor))])
            })
        };
        let fields = [
            (signature::INPUTS, ports(signature.inputs, &subgraph.inputs)),
            (
                signature::OUTPUTS,
                ports(signature.outputs, &subgraph.outputs),
            ),
            (signature::KEY, self.string(signature.key)),
            (signature::SUBGRAPH, Word(signature.subgraph as u32)),
        ];
        self.table(&fields)
    }

    fn subgraph(&mut self, subgraph: &Subgraph) -> Offset {
        let fields = [
            (
                subgraph::TENSORS,
                self.tables(&subgraph.tensors, Self::tensor),
            ),
            (subgraph::INPUTS, self.vector(&subgraph.inputs)),
            (subgraph::OUTPUTS, self.vector(&subgraph.outputs)),
            (
                subgraph::OPERATORS,
                self.tables(&subgraph.operators, Self::operator),
            ),
            (subgraph::NAME, self.string(&subgraph.name)),
        ];
        self.table(&fields)
    }

    fn tensor(&mut self, tensor: &Tensor) -> Offset {
        let ty = &tensor.ty;
        let dims = ty
            .shape
            .iter()
            .map(|dim| dim.fixed().map_or(-1, |size| size as i32));
        let dims: Vec<_> = dims.collect();
        let signature = if dims == tensor.sizes {
            Absent
        } else {
            self.vector(&dims)
        };
        let quantization = ty.quantization.as_deref();
        let quantization = quantization.map_or(Absent, |how| self.quantization(how, tensor));
        let fields = [
            (tensor::SHAPE, self.vector(&tensor.sizes)),
            (tensor::TYPE, Byte(dtype_code(ty.dtype))),
            (tensor::BUFFER, tensor.constant.map_or(Absent, |_| Word(0))),
            (tensor::NAME, self.string(&tensor.name)),
            (tensor::QUANTIZATION, quantization),
            (tensor::IS_VARIABLE, flag(tensor.is_variable)),
            (
                tensor::SPARSITY,
                tensor.sparsity.map_or(Absent, |how| self.sparsity(how)),
            ),
            (tensor::SHAPE_SIGNATURE, signature),
            (tensor::HAS_RANK, flag(ty.ranked)),
        ];
        let mut buffer = None;
        let table = self.table_with(&fields, |slot, at| {
            if slot == tensor::BUFFER {
                buffer = Some(at);
            }
        });
        self.head.tensors.extend(buffer.zip(tensor.constant));
        table
    }

    fn quantization(&mut self, how: &Quantization, tensor: &Tensor) -> Field {
        let fields = match how {
            &Quantization::PerTensor { scale, zero_point } => vec![
                (quantization::SCALE, self.vector(&[scale])),
                (quantization::ZERO_POINT, self.vector(&[zero_point])),
            ],
            Quantization::PerAxis {
                axis,
                scales,
                zero_points,
            } => vec![
                (quantization::SCALE, self.vector(scales)),
                (quantization::ZERO_POINT, self.vector(zero_points)),
                (quantization::AXIS, Word(*axis as u32)),
            ],
            Quantization::PerBlock { size, .. } => {
                let [scales, zero_points] = tensor.block_parameters.unwrap_or([ABSENT; 2]);
                let details = self.table(&[
                    (blockwise::SCALES, int(scales)),
                    (blockwise::ZERO_POINTS, int(zero_points)),
                    (blockwise::BLOCK_SIZE, Word(*size as u32)),
                ]);
                vec![
                    (quantization::DETAILS_TAG, Byte(BLOCKWISE)),
                    (quantization::DETAILS, Child(details)),
                ]
            }
        };
        Child(self.table(&fields))
    }

    fn sparsity(&mut self, how: &Sparsity) -> Field {
        let fields = [
            (sparsity::TRAVERSAL_ORDER, self.vector(&how.traversal_order)),
            (sparsity::BLOCK_MAP, self.vector(&how.block_map)),
            (sparsity::LEVELS, self.tables(&how.levels, Self::level)),
        ];
        Child(self.table(&fields))
    }

    fn level(&mut self, stored: &Level) -> Offset {
        match stored {
            Level::Dense(size) => self.table(&[(level::DENSE_SIZE, Word(*size as u32))]),
            Level::Compressed { segments, indices } => {
                let (segments_tag, segments) = self.narrowest(segments);
                let (indices_tag, indices) = self.narrowest(indices);
                self.table(&[
                    (level::FORMAT, Byte(1)),
                    (level::SEGMENTS_TAG, Byte(segments_tag)),
                    (level::SEGMENTS, Child(segments)),
                    (level::INDICES_TAG, Byte(indices_tag)),
                    (level::INDICES, Child(indices)),
                ])
            }
        }
    }

    /// A vector of indices in the fewest bytes, and its tag.
    fn narrowest(&mut self, indices: &[u32]) -> (u8, Offset) {
        fn narrowed<T: TryFrom<u32>>(indices: &[u32]) -> Option<Vec<T>> {
            indices.iter().map(|&index| index.try_into().ok()).collect()
        }
        let (tag, vector) = if let Some(bytes) = narrowed::<u8>(indices) {
            (index_width::BYTE, self.vector(&bytes))
        } else if let Some(halves) = narrowed::<u16>(indices) {
            (index_width::HALF, self.vector(&halves))
        } else {
            (index_width::WORD, self.vector(indices))
        };
        (tag, self.table(&[(0, vector)]))
    }

    fn operator(&mut self, op: &Operator) -> Offset {
        let mut fields = vec![
            (operator::CODE_INDEX, Word(op.code as u32)),
            (operator::INPUTS, self.vector(&op.inputs)),
            (operator::OUTPUTS, self.vector(&op.outputs)),
        ];
        if let Some((tag, tag_slot, slot)) = options_slots(op.options) {
            let options = op
                .fields
                .iter()
                .map(|(slot, value)| (*slot, self.attribute(value)));
            let options: Vec<_> = options.collect();
            fields.extend([(tag_slot, Byte(tag)), (slot, Child(self.table(&options)))]);
        }
        if let Some(options) = &op.custom_options {
            // Kernels may read their options in place, as words of any width.
            self.builder.push(0_u64);
            for _ in options.len()..options.len().next_multiple_of(8) {
                self.builder.push(0_u8);
            }
            fields.push((operator::CUSTOM_OPTIONS, self.vector(options)));
        }
        if !op.intermediates.is_empty() {
            fields.push((operator::INTERMEDIATES, self.vector(&op.intermediates)));
        }
        self.table(&fields)
    }

    fn attribute(&mut self, value: &Attribute) -> Field {
        match value {
            Attribute::Bool(value) => Byte((*value).into()),
            Attribute::I32(value) => int(*value),
            Attribute::I64(value) => Long(*value as u64),
            Attribute::F32(value) => Word(value.to_bits()),
            Attribute::Choice(code, _) => Byte(*code as u8),
            Attribute::DType(dtype) => Byte(dtype_code(*dtype)),
            Attribute::Text(text) => self.string(text),
            Attribute::Bytes(bytes) => self.vector(bytes),
            Attribute::Bools(values) => self.vector(values),
            Attribute::I32s(values) => self.vector(values),
            Attribute::I64s(values) => self.vector(values),
            Attribute::F32s(values) => self.vector(values),
        }
    }
}
