//! A file's contents once everything is numbered.

use litesmith_ir::ops::{Attribute, Options, Release};
use litesmith_ir::{Sparsity, Type};
use litesmith_tensor::{Bytes, Constant, Fingerprint, Storage};
use rustc_hash::FxHashMap;

use crate::schema;

#[derive(Default)]
pub struct File<'m> {
    pub codes: Vec<OperatorCode>,
    pub subgraphs: Vec<Subgraph<'m>>,
    pub signatures: Vec<Signature<'m>>,
    pub metadata: Vec<(&'m str, Storage)>,
    /// What tensors hold, none of it strings. Some may turn out equal once they are computed.
    pub constants: Vec<Constant>,
    /// Whether the constants lie behind the flatbuffer, and are found by offset and size.
    pub outside: bool,
    /// The oldest runtime that has every operator.
    pub release: Release,
    constant_numbers: FxHashMap<Fingerprint, usize>,
    code_numbers: FxHashMap<(i32, Option<String>), usize>,
}

impl File<'_> {
    /// The number of a constant in [`File::constants`].
    pub fn constant(&mut self, constant: &Constant) -> usize {
        let number = self.constant_numbers.entry(constant.fingerprint());
        *number.or_insert_with(|| {
            self.constants.push(constant.clone());
            self.constants.len() - 1
        })
    }

    /// The number of an operator code in [`File::codes`]. Operators of one kind share a code,
    /// which has the highest version that any needs.
    pub fn code(&mut self, code: OperatorCode) -> usize {
        let key = (code.builtin, code.custom.clone());
        let number = *self.code_numbers.entry(key).or_insert(self.codes.len());
        match self.codes.get_mut(number) {
            Some(known) => known.version = known.version.max(code.version),
            None => self.codes.push(code),
        }
        number
    }

    pub fn move_constants_outside(&mut self) {
        let location = b"outside flatbuffers".to_vec().into();
        self.metadata.push((schema::BUFFER_LOCATION, location));
        self.outside = true;
    }
}

pub struct OperatorCode {
    pub builtin: i32,
    pub custom: Option<String>,
    pub version: i32,
}

pub struct Signature<'m> {
    pub key: &'m str,
    pub subgraph: usize,
    pub inputs: &'m [String],
    pub outputs: &'m [String],
}

#[derive(Default)]
pub struct Subgraph<'m> {
    pub name: String,
    pub tensors: Vec<Tensor<'m>>,
    pub inputs: Vec<i32>,
    pub outputs: Vec<i32>,
    pub operators: Vec<Operator>,
}

pub struct Tensor<'m> {
    pub name: String,
    pub ty: Type,
    /// The shape until a caller resizes an input.
    pub sizes: Vec<i32>,
    pub constant: Option<usize>,
    pub is_variable: bool,
    pub arena_offset: Option<u32>,
    pub sparsity: Option<&'m Sparsity>,
    /// The tensors that hold the scales and the zero points of blockwise quantization.
    pub block_parameters: Option<[i32; 2]>,
}

pub struct Operator {
    pub code: usize,
    pub inputs: Vec<i32>,
    pub outputs: Vec<i32>,
    pub intermediates: Vec<i32>,
    pub options: Options,
    /// The fields of the options table, by slot.
    pub fields: Vec<(u16, Attribute)>,
    pub custom_options: Option<Bytes>,
}
