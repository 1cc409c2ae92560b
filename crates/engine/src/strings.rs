//! Operators on strings, which only move or compare them, and so can run on their numbers.

use litesmith_ir::Op;
use litesmith_ir::ops::{Binary, Generation, Indexing, Reduction};
use litesmith_kernels::KernelError;
use litesmith_tensor::{Bytes, DType, Tensor};
use rustc_hash::FxHashMap;

use crate::call::Call;
use crate::error::Result;

/// Whether any operand holds strings.
pub(crate) fn occur_in(call: &Call) -> bool {
    let mut arguments = call.arguments.iter().flatten();
    arguments.any(|argument| argument.tensor.dtype() == DType::String)
}

fn is_meaningful(op: &Op) -> bool {
    match op {
        Op::Layout(_) | Op::Slicing(_) | Op::Bordering(_) => true,
        Op::Indexing(op) => !matches!(op, Indexing::ScatterNd(_)),
        Op::Generation(op) => !matches!(op, Generation::Range(_)),
        Op::Binary(op) => matches!(op, Binary::Equal(_) | Binary::NotEqual(_)),
        Op::Reduction(op) => matches!(op, Reduction::Unique(_)),
        _ => false,
    }
}

/// Evaluates a call with each distinct string replaced by a number. The empty string is 0.
pub(crate) fn numbered(
    mut call: Call,
    evaluate: fn(&Call) -> Result<Vec<Tensor>>,
) -> Result<Vec<Tensor>> {
    if !is_meaningful(call.op) {
        return Err(KernelError::Type(DType::String).into());
    }
    let mut distinct = vec![Bytes::new()];
    let mut numbers = FxHashMap::from_iter([(Bytes::new(), 0)]);
    for argument in call.arguments.iter_mut().flatten() {
        let Some(strings) = argument.tensor.strings() else {
            continue;
        };
        let number = |string: &Bytes| {
            *numbers.entry(string.clone()).or_insert_with(|| {
                distinct.push(string.clone());
                distinct.len() as u64 - 1
            })
        };
        argument.tensor = Tensor::new(
            argument.tensor.shape(),
            strings.iter().map(number).collect(),
        )?;
    }
    let dtypes: Vec<_> = call.outcomes.iter().map(|outcome| outcome.dtype).collect();
    for outcome in call
        .outcomes
        .iter_mut()
        .filter(|o| o.dtype == DType::String)
    {
        outcome.dtype = DType::U64;
    }
    let restored = |(result, dtype): (Tensor, DType)| {
        if dtype != DType::String {
            return Ok(result);
        }
        let string = |&number: &u64| distinct.get(number as usize).cloned().unwrap_or_default();
        let strings = result.values::<u64>()?.iter().map(string).collect();
        Ok(Tensor::from_strings(result.shape(), strings)?)
    };
    evaluate(&call)?
        .into_iter()
        .zip(dtypes)
        .map(restored)
        .collect()
}
