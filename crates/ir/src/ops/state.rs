//! Variables and hash tables, which last from one call to the next.

use super::declare::prelude::*;

operators! {
    /// An operator on a variable or a hash table.
    State;

    /// The handle of the variable with this name.
    VarHandle() {
        attributes {
            container: String => 0,
            shared_name: String => 1,
        }
        infer: handle,
        tflite: builtin_with(142, "VAR_HANDLE", First(111)),
        versions: [1 "2.6"],
    }

    /// A variable's value.
    ReadVariable(handle: Control) {
        effect: Effect::Reads,
        quantize: Quantizing::SameScale,
        tflite: builtin(143, "READ_VARIABLE"),
        versions: [1 "2.6"],
    }

    /// Sets a variable's value.
    AssignVariable(handle: Control, value) {
        infer: |_, _| Ok(Vec::new()),
        effect: Effect::Writes,
        quantize: Quantizing::SameScale,
        tflite: builtin(144, "ASSIGN_VARIABLE"),
        versions: [1 "2.6"],
    }

    /// The handle of the table with this number.
    Hashtable() {
        attributes {
            table_id: i32 => 0,
            key_type: DType => 1,
            value_type: DType => 2,
        }
        infer: |_, _| Ok(vec![Type::fixed(DType::Resource, &[1])]),
        tflite: builtin_with(136, "HASHTABLE", First(107)),
        versions: [1 "2.5"],
    }

    /// Each key's value in a table, or a default.
    HashtableFind(handle: Control, keys, default) {
        infer: |_, x| x.like(2, x.dims(1)),
        effect: Effect::Reads,
        tflite: builtin(137, "HASHTABLE_FIND"),
        versions: [1 "2.5"],
    }

    /// Fills a table, unless it has been filled.
    HashtableImport(handle: Control, keys, values) {
        infer: |_, _| Ok(Vec::new()),
        effect: Effect::Writes,
        tflite: builtin(138, "HASHTABLE_IMPORT"),
        versions: [1 "2.5"],
    }

    /// The number of keys in a table.
    HashtableSize(handle: Control) {
        infer: |_, _| Ok(vec![Type::fixed(DType::I64, &[1])]),
        effect: Effect::Reads,
        tflite: builtin(139, "HASHTABLE_SIZE"),
        versions: [1 "2.5"],
    }
}

fn handle(_: &VarHandle, _: &Inference) -> Result<Vec<Type>> {
    Ok(vec![Type::fixed(DType::Resource, &[])])
}
