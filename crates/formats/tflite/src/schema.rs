//! The numbers that the format gives to fields and to element types.

use litesmith_ir::ops::Options;
pub use litesmith_ir::ops::{coded_dtype as dtype, dtype_code};
use litesmith_tensor::Storage;

pub const IDENTIFIER: &str = "TFL3";
pub const VERSION: u32 = 3;

/// The tensor index of an operand that is left out.
pub const ABSENT: i32 = -1;

/// The operator that runs the initializer, which a graph holds as no operator of its own.
pub const CALL_ONCE: i32 = 129;
pub const CALL_ONCE_OPTIONS: u8 = 103;

/// The metadata that names the oldest runtime with every operator's version.
pub const MINIMUM_RUNTIME: &str = "min_runtime_version";
/// The metadata that says that the constants lie behind the flatbuffer.
pub const BUFFER_LOCATION: &str = "buffer_location";

/// The metadata with each tensor's offset in TFLite Micro's arena, or -1, as 32-bit integers.
pub const MEMORY_PLAN: &str = "OfflineMemoryAllocation";
/// How many integers precede the offsets: a version, and the counts of subgraphs and tensors.
pub const MEMORY_PLAN_HEADER: usize = 3;

/// The contents of [`MEMORY_PLAN`].
pub fn memory_plan(subgraphs: usize, offsets: &[Option<u32>]) -> Storage {
    let mut plan = vec![0, subgraphs as u32, offsets.len() as u32];
    plan.extend(offsets.iter().map(|offset| offset.unwrap_or(u32::MAX)));
    Storage::from_vec(plan)
}

/// Declares a module for each table, with the slot of each field that is read or written.
macro_rules! tables {
    ($($table:ident { $($field:ident $slot:literal),* })*) => {$(
        pub mod $table {
            $(pub const $field: u16 = $slot;)*
        }
    )*};
}

tables! {
    model {
        VERSION 0, OPERATOR_CODES 1, SUBGRAPHS 2, DESCRIPTION 3, BUFFERS 4, METADATA 6, SIGNATURES 7
    }
    operator_code { SHORT_CODE 0, CUSTOM_CODE 1, VERSION 2, CODE 3 }
    subgraph { TENSORS 0, INPUTS 1, OUTPUTS 2, OPERATORS 3, NAME 4 }
    tensor {
        SHAPE 0, TYPE 1, BUFFER 2, NAME 3, QUANTIZATION 4, IS_VARIABLE 5, SPARSITY 6,
        SHAPE_SIGNATURE 7, HAS_RANK 8, EXTERNAL_BUFFER 10
    }
    quantization { SCALE 2, ZERO_POINT 3, DETAILS_TAG 4, DETAILS 5, AXIS 6 }
    blockwise { SCALES 0, ZERO_POINTS 1, BLOCK_SIZE 2 }
    sparsity { TRAVERSAL_ORDER 0, BLOCK_MAP 1, LEVELS 2 }
    level { FORMAT 0, DENSE_SIZE 1, SEGMENTS_TAG 2, SEGMENTS 3, INDICES_TAG 4, INDICES 5 }
    operator {
        CODE_INDEX 0, INPUTS 1, OUTPUTS 2, OPTIONS_TAG 3, OPTIONS 4, CUSTOM_OPTIONS 5,
        INTERMEDIATES 8, LARGE_OPTIONS_OFFSET 9, LARGE_OPTIONS_SIZE 10, SECOND_OPTIONS_TAG 11,
        SECOND_OPTIONS 12
    }
    buffer { DATA 0, OFFSET 1, SIZE 2 }
    metadata { NAME 0, BUFFER 1 }
    signature { INPUTS 0, OUTPUTS 1, KEY 2, SUBGRAPH 4 }
    port { NAME 0, TENSOR 1 }
}

/// The tag of an options table, the operator's slot for that tag, and its slot for the table.
pub fn options_slots(options: Options) -> Option<(u8, u16, u16)> {
    match options {
        Options::None => None,
        Options::First(tag) => Some((tag, operator::OPTIONS_TAG, operator::OPTIONS)),
        Options::Second(tag) => Some((tag, operator::SECOND_OPTIONS_TAG, operator::SECOND_OPTIONS)),
    }
}

/// The tag of blockwise quantization among a tensor's quantization details.
pub const BLOCKWISE: u8 = 2;

/// The tags of a sparse tensor's index vectors, by the width of their elements.
pub mod index_width {
    pub const WORD: u8 = 1;
    pub const HALF: u8 = 2;
    pub const BYTE: u8 = 3;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_element_type_has_a_code() {
        for &each in litesmith_tensor::DType::ALL {
            assert_eq!(dtype(dtype_code(each)), Some(each));
        }
    }
}
