//! Operators that make a tensor from a shape, or a shape from a tensor.

use litesmith_ir::ops::Generation;
use litesmith_ir::{Dim, Shape, broadcast, ensure};
use litesmith_kernels::reference::random::Philox;
use litesmith_kernels::reference::{elementwise, movement};
use litesmith_tensor::Tensor;

use crate::Cause;
use crate::call::Call;
use crate::error::Result;

pub(super) fn evaluate(op: &Generation, call: &Call) -> Result<Vec<Tensor>> {
    let outcome = call.outcome(0)?;
    let ints = |ints: Vec<i64>| {
        Ok(vec![Tensor::from_i64s(
            outcome.dtype,
            outcome.shape.clone(),
            &ints,
        )?])
    };
    match op {
        Generation::ShapeOf(_) => ints(call.shape(0)?.iter().map(|&size| size as i64).collect()),
        Generation::RankOf(_) => ints(vec![call.shape(0)?.len() as i64]),
        Generation::BroadcastArgs(_) => {
            let shape = |sizes: Vec<i64>| sizes.into_iter().map(Dim::new).collect::<Shape>();
            let dims = broadcast(&shape(call.ints(0)?), &shape(call.ints(1)?))?;
            ints(dims.iter().filter_map(Dim::fixed).collect())
        }
        Generation::Fill(_) => {
            let value = call.view(1)?;
            call.fill(|output| movement::broadcast(value, output))
        }
        Generation::ZerosLike(_) => call.fill(|_| Ok(())),
        Generation::Range(_) => {
            let (start, step) = (call.view(0)?, call.view(2)?);
            call.fill(|output| elementwise::range(start, step, output))
        }
        Generation::RandomUniform(_)
        | Generation::RandomStandardNormal(_)
        | Generation::Multinomial(_) => Err(Cause::Unsupported),
    }
}

/// The generator of a random operator. Where it has no seeds, the runtimes pick any; here they
/// follow from the operator's `number`, so that a run can be repeated.
pub(crate) fn generator(op: &Generation, number: usize) -> Philox {
    let seeds = match op {
        Generation::RandomUniform(op) => [op.seed, op.seed2],
        Generation::RandomStandardNormal(op) => [op.seed, op.seed2],
        Generation::Multinomial(op) => [op.seed, op.seed2],
        _ => [0, 0],
    };
    // LiteRT keeps 32 bits of each.
    let seeds = seeds.map(|seed| i64::from(seed as i32));
    Philox::new(if seeds == [0, 0] {
        [-1, number as i64]
    } else {
        seeds
    })
}

/// The result of a random operator.
pub(crate) fn draw(op: &Generation, generator: &mut Philox, call: &Call) -> Result<Vec<Tensor>> {
    match op {
        Generation::RandomUniform(_) => call.fill(|output| generator.uniform(output)),
        Generation::RandomStandardNormal(_) => call.fill(|output| generator.normal(output)),
        Generation::Multinomial(_) => {
            let (logits, samples) = (call.view(0)?, call.number(1)?);
            ensure!(samples >= 0.0, "it cannot draw {samples} samples");
            let batch = call.shape(0)?.first().copied().unwrap_or(0);
            let outcome = call.outcome(0)?.with_shape([batch, samples as usize]);
            Ok(vec![outcome.make(|output| {
                Ok(generator.multinomial(logits, &mut output.view)?)
            })?])
        }
        _ => evaluate(op, call),
    }
}
