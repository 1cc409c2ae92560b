//! Outputs that LiteRT gets wrong unless the writer gives them tensors of their own.

use litesmith_ir::ops::{If, While};
use litesmith_ir::{Dim, Result, Type, Value};
use litesmith_tensor::DType;

use crate::sampler::{Sample, Sampler};

type Build = fn(&Sampler) -> Sample;

pub const SAMPLES: &[(&str, Build)] = &[
    ("EntryOutputs", |s| awkward(s, s.x()?)),
    ("BranchOutputs", branch_outputs),
    ("SwappingLoop", |s| {
        let (first, second) = (s.x()?, s.x()?);
        thrice(s, &[first, second], &[s.ty(first), s.ty(second)], |x| {
            Ok(vec![x[1], x[0]])
        })
    }),
    ("GrowingLoop", growing_loop),
];

/// A parameter, a result twice, a constant, and what LiteRT computes before the first call.
fn awkward(s: &Sampler, x: Value) -> Sample {
    let doubled = s.add(x, x)?;
    Ok(vec![x, doubled, doubled, s.ints(&[7, 8]), s.shape_of(x)?])
}

fn branch_outputs(s: &Sampler) -> Sample {
    let x = s.x()?;
    let condition = s.less(s.indices(&[], 1)?, 1.0)?;
    let branch = || s.region(&[s.ty(x)], |x| awkward(s, x[0]));
    let branches = [branch()?, branch()?];
    let yields = s.graph().yields(branches[0]).to_vec();
    let types = yields.into_iter().map(|value| s.ty(value)).collect();
    s.declare(If, &[condition, x], &branches, types)
}

/// Appends one row at a time to none.
fn growing_loop(s: &Sampler) -> Sample {
    let row = s.data(&[Dim::new(1), Dim::new(3)])?;
    let rows = s.ty(row).with_shape([s.fresh_dim(), Dim::new(3)]);
    let append = |x: &[Value]| Ok(vec![s.concatenate(x, 0)?, x[1]]);
    thrice(
        s,
        &[s.slice(row, 0, 0, 0)?, row],
        &[rows, s.ty(row)],
        append,
    )
}

fn thrice(
    s: &Sampler,
    start: &[Value],
    types: &[Type],
    step: impl Fn(&[Value]) -> Sample,
) -> Sample {
    let types = [&[Type::fixed(DType::I32, &[])], types].concat();
    let condition = s.region(&types, |x| -> Result<_> { Ok(vec![s.less(x[0], 3.0)?]) })?;
    let body = s.region(&types, |x| -> Sample {
        Ok([vec![s.add(x[0], 1.0)?], step(&x[1..])?].concat())
    })?;
    s.declare(
        While,
        &[&[s.int(0)], start].concat(),
        &[condition, body],
        types,
    )
}
