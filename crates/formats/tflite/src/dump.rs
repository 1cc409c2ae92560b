//! Dumps a file's tables. Each is found by its own offset, so a break spoils only what it leads to.

use bytemuck::Pod;
use litesmith_ir::ops::{Attribute, Spec};
use litesmith_wire::{Dump, show_bytes, show_list};

use crate::flatbuffer::{Fault, Flatbuffer, Table};
use crate::read::spec_of;
use crate::schema::{self, buffer, metadata, model, operator, operator_code, port};
use crate::schema::{quantization, signature, sparsity, subgraph, tensor};

/// What a field holds.
#[derive(Clone, Copy)]
enum Kind {
    Byte,
    Int,
    Long,
    Float,
    ElementType,
    /// The code of a builtin operator.
    Code,
    /// A position among the file's operator codes.
    CodeIndex,
    Text,
    Ints,
    Longs,
    Floats,
    Table(Fields),
    Tables(Fields),
    /// A table whose fields the operator decides.
    Options,
}

type Fields = &'static [(u16, &'static str, Kind)];

use Kind::{Byte, Float, Floats, Int, Ints, Long, Longs, Tables, Text};

const MODEL: Fields = &[
    (model::VERSION, "version", Int),
    (model::DESCRIPTION, "description", Text),
    (
        model::OPERATOR_CODES,
        "operator_codes",
        Tables(OPERATOR_CODE),
    ),
    (model::SIGNATURES, "signature_defs", Tables(SIGNATURE)),
    (model::METADATA, "metadata", Tables(METADATA)),
    (model::SUBGRAPHS, "subgraphs", Tables(SUBGRAPH)),
    (model::BUFFERS, "buffers", Tables(BUFFER)),
];

const OPERATOR_CODE: Fields = &[
    (operator_code::SHORT_CODE, "deprecated_builtin_code", Byte),
    (operator_code::CODE, "builtin_code", Kind::Code),
    (operator_code::CUSTOM_CODE, "custom_code", Text),
    (operator_code::VERSION, "version", Int),
];

const SIGNATURE: Fields = &[
    (signature::KEY, "signature_key", Text),
    (signature::SUBGRAPH, "subgraph_index", Int),
    (signature::INPUTS, "inputs", Tables(PORT)),
    (signature::OUTPUTS, "outputs", Tables(PORT)),
];

const PORT: Fields = &[
    (port::NAME, "name", Text),
    (port::TENSOR, "tensor_index", Int),
];

const METADATA: Fields = &[
    (metadata::NAME, "name", Text),
    (metadata::BUFFER, "buffer", Int),
];

const SUBGRAPH: Fields = &[
    (subgraph::NAME, "name", Text),
    (subgraph::INPUTS, "inputs", Ints),
    (subgraph::OUTPUTS, "outputs", Ints),
    (subgraph::TENSORS, "tensors", Tables(TENSOR)),
    (subgraph::OPERATORS, "operators", Tables(OPERATOR)),
];

const TENSOR: Fields = &[
    (tensor::NAME, "name", Text),
    (tensor::TYPE, "type", Kind::ElementType),
    (tensor::SHAPE, "shape", Ints),
    (tensor::SHAPE_SIGNATURE, "shape_signature", Ints),
    (tensor::HAS_RANK, "has_rank", Byte),
    (tensor::BUFFER, "buffer", Int),
    (tensor::IS_VARIABLE, "is_variable", Byte),
    (
        tensor::QUANTIZATION,
        "quantization",
        Kind::Table(QUANTIZATION),
    ),
    (tensor::SPARSITY, "sparsity", Kind::Table(SPARSITY)),
];

const QUANTIZATION: Fields = &[
    (quantization::SCALE, "scale", Floats),
    (quantization::ZERO_POINT, "zero_point", Longs),
    (quantization::AXIS, "quantized_dimension", Int),
    (quantization::DETAILS_TAG, "details_type", Byte),
];

const SPARSITY: Fields = &[
    (sparsity::TRAVERSAL_ORDER, "traversal_order", Ints),
    (sparsity::BLOCK_MAP, "block_map", Ints),
];

const OPERATOR: Fields = &[
    (operator::CODE_INDEX, "opcode_index", Kind::CodeIndex),
    (operator::INPUTS, "inputs", Ints),
    (operator::OUTPUTS, "outputs", Ints),
    (operator::INTERMEDIATES, "intermediates", Ints),
    (operator::OPTIONS, "builtin_options", Kind::Options),
    (operator::SECOND_OPTIONS, "builtin_options_2", Kind::Options),
    (operator::CUSTOM_OPTIONS, "custom_options", Text),
];

const BUFFER: Fields = &[
    (buffer::DATA, "data", Text),
    (buffer::OFFSET, "offset", Long),
    (buffer::SIZE, "size", Long),
];

/// The fields of a `.tflite` file.
pub fn dump(bytes: &[u8]) -> Dump {
    let (file, mut dump) = (Flatbuffer::new(bytes), Dump::default());
    match bytes.get(4..8) {
        Some(mark) if mark == schema::IDENTIFIER.as_bytes() => {
            dump.leaf(4..8, "identifier".into(), show_bytes(mark));
        }
        _ => dump.fail(4, Some("identifier"), "it is not \"TFL3\""),
    }
    let mut dumper = Dumper {
        bytes,
        file: &file,
        builtins: Vec::new(),
    };
    match file.root() {
        Ok(root) => {
            let builtin = |code: Table| {
                let short = code.scalar::<i8>(operator_code::SHORT_CODE)?;
                Ok::<_, Fault>(spec_of(
                    code.scalar::<i32>(operator_code::CODE)?.max(short.into()),
                ))
            };
            dumper.builtins = root
                .tables(model::OPERATOR_CODES, builtin)
                .unwrap_or_default();
            dumper.table(root, MODEL, &mut dump);
        }
        Err(fault) => dump.fail(0, None, dumper.reason(fault)),
    }
    dump
}

struct Dumper<'a> {
    bytes: &'a [u8],
    file: &'a Flatbuffer<'a>,
    /// What each of the file's operator codes stands for.
    builtins: Vec<Option<&'static Spec>>,
}

impl Dumper<'_> {
    fn reason(&self, fault: Fault) -> String {
        match fault {
            Fault::PastEnd(end) => format!(
                "it reaches byte {end}, but the file ends at byte {}",
                self.bytes.len()
            ),
            Fault::BadTable(at) => format!("the table at byte {at} has no valid list of fields"),
            Fault::Repetitive => "the same parts are referred to again and again".to_owned(),
        }
    }

    fn table(&self, table: Table, fields: &[(u16, &str, Kind)], dump: &mut Dump) {
        for &(slot, name, kind) in fields {
            if let Some(at) = table.field(slot).filter(|_| !dump.is_full())
                && let Err(fault) = self.field(table, (slot, name, kind), at, dump)
            {
                dump.fail(at.min(self.bytes.len()), Some(name), self.reason(fault));
            }
        }
        // Constants past 2 GB lie behind the flatbuffer, and only a buffer has two long fields.
        if let [_, (start, _, Long), (size, _, Long)] = *fields
            && let (Ok(offset), Ok(length)) = (table.scalar(start), table.scalar(size))
            && let Err(fault) = self.file.span(offset, length)
        {
            dump.fail(table.extent().start, None, self.reason(fault));
        }
    }

    fn field(
        &self,
        table: Table,
        (slot, name, kind): (u16, &str, Kind),
        at: usize,
        dump: &mut Dump,
    ) -> Result<(), Fault> {
        let named = |number: i32, spec: Option<&Spec>| {
            let name = spec
                .and_then(|spec| spec.tflite)
                .map_or("unknown", |builtin| builtin.name);
            format!("{number} ({name})")
        };
        let (span, value) = match kind {
            Byte => (at..at + 1, table.scalar::<u8>(slot)?.to_string()),
            Int => (at..at + 4, table.scalar::<i32>(slot)?.to_string()),
            Long => (at..at + 8, table.scalar::<i64>(slot)?.to_string()),
            Float => (at..at + 4, format!("{:?}", table.scalar::<f32>(slot)?)),
            Kind::ElementType => {
                let code = table.scalar(slot)?;
                let name = schema::dtype(code).map_or("unknown", |dtype| dtype.name());
                (at..at + 1, format!("{code} ({name})"))
            }
            Kind::Code => (
                at..at + 4,
                named(table.scalar(slot)?, spec_of(table.scalar(slot)?)),
            ),
            Kind::CodeIndex => (at..at + 4, named(table.scalar(slot)?, self.builtin(table))),
            Text => {
                let span = table.span::<u8>(slot)?;
                (span.clone(), show_bytes(&self.bytes[span]))
            }
            Ints => self.list::<i32>(table, slot)?,
            Longs => self.list::<i64>(table, slot)?,
            Floats => self.list::<f32>(table, slot)?,
            Kind::Table(fields) => {
                return self.nested(table.table(slot)?, name.into(), fields, dump);
            }
            Kind::Options => {
                let fields = self.builtin(table).map(options).unwrap_or_default();
                return self.nested(table.table(slot)?, name.into(), &fields, dump);
            }
            Tables(fields) => {
                for (index, at) in table.span::<u32>(slot)?.step_by(4).enumerate() {
                    let name = format!("{name}[{index}]");
                    match self.file.table_from(at) {
                        _ if dump.is_full() => break,
                        Ok(element) => self.nested(Some(element), name, fields, dump)?,
                        Err(fault) => dump.fail(at, Some(&name), self.reason(fault)),
                    }
                }
                return Ok(());
            }
        };
        dump.leaf(span, name.into(), value);
        Ok(())
    }

    fn nested(
        &self,
        table: Option<Table>,
        name: String,
        fields: &[(u16, &str, Kind)],
        dump: &mut Dump,
    ) -> Result<(), Fault> {
        if let Some(table) = table {
            dump.nest(table.extent(), name, |dump| self.table(table, fields, dump));
        }
        Ok(())
    }

    fn list<T: Pod + std::fmt::Debug>(
        &self,
        table: Table,
        slot: u16,
    ) -> Result<(std::ops::Range<usize>, String), Fault> {
        let span = table.span::<T>(slot)?;
        let elements = self.bytes[span.clone()].chunks(size_of::<T>());
        let shown = elements.map(|bytes| format!("{:?}", bytemuck::pod_read_unaligned::<T>(bytes)));
        Ok((span, show_list(shown)))
    }

    /// What an operator does.
    fn builtin(&self, operator: Table) -> Option<&'static Spec> {
        let index: u32 = operator.scalar(operator::CODE_INDEX).ok()?;
        *self.builtins.get(index as usize)?
    }
}

/// The fields of an operator's options, by its entry in the table.
fn options(spec: &Spec) -> Vec<(u16, &'static str, Kind)> {
    let attributes = spec.attributes.iter().zip((spec.default)().attributes());
    let attributes = attributes.filter_map(|(attribute, default)| {
        let kind = match default {
            Attribute::Bool(_) | Attribute::Choice(..) => Byte,
            Attribute::I32(_) => Int,
            Attribute::I64(_) => Long,
            Attribute::F32(_) => Float,
            Attribute::DType(_) => Kind::ElementType,
            Attribute::Text(_) | Attribute::Bytes(_) | Attribute::Bools(_) => Text,
            Attribute::I32s(_) => Ints,
            Attribute::I64s(_) => Longs,
            Attribute::F32s(_) => Floats,
        };
        Some((attribute.slot?, attribute.name, kind))
    });
    let regions = spec.regions.iter().map(|&(name, slot)| (slot, name, Int));
    attributes.chain(regions).collect()
}
