//! Operators that combine, rank or count elements.

use litesmith_ir::ops::Reduction;
use litesmith_kernels::View;
use litesmith_kernels::reference::quantized::reduction as quantized;
use litesmith_kernels::reference::reduction::Reduction::{Maximum, Mean, Minimum, Product, Sum};
use litesmith_kernels::reference::reduction::{self, Scan};
use litesmith_kernels::reference::search::{self, Extreme};
use litesmith_kernels::reference::{elementwise, indexing};
use litesmith_tensor::Tensor;

use super::binary::ADD;
use crate::call::Call;
use crate::error::Result;

pub(super) fn evaluate(op: &Reduction, call: &Call) -> Result<Vec<Tensor>> {
    let (operand, input) = (call.operand(0)?, call.view(0)?);
    let reduce = |how| {
        let axes = call.axes(1)?;
        match call.is_quantized(0) {
            true => call.target(|output| Ok(quantized::reduce(how, operand, &axes, output)?)),
            false => call.fill(|output| reduction::reduce(how, input, &axes, output)),
        }
    };
    let position = |extreme| {
        let axis = call.axis(1, 0)?;
        call.fill(|output| search::arg_extreme(extreme, input, axis, output))
    };
    let by_segment = |how| {
        let segments = call.view(1)?;
        call.fill(|output| reduction::reduce_segments(how, input, segments, output))
    };
    match op {
        Reduction::Mean(_) => reduce(Mean),
        Reduction::Sum(_) => reduce(Sum),
        Reduction::ReduceProd(_) => reduce(Product),
        Reduction::ReduceMax(_) | Reduction::ReduceAny(_) => reduce(Maximum),
        Reduction::ReduceMin(_) | Reduction::ReduceAll(_) => reduce(Minimum),
        Reduction::ArgMax(_) => position(Extreme::Greatest),
        Reduction::ArgMin(_) => position(Extreme::Least),
        Reduction::SegmentSum(_) | Reduction::UnsortedSegmentSum(_) => by_segment(Sum),
        Reduction::UnsortedSegmentProd(_) => by_segment(Product),
        Reduction::UnsortedSegmentMax(_) => by_segment(Maximum),
        Reduction::UnsortedSegmentMin(_) => by_segment(Minimum),
        Reduction::Cumsum(op) => {
            let scan = Scan {
                axis: call.axis(1, 0)?,
                exclusive: op.exclusive,
                reverse: op.reverse,
            };
            match call.is_quantized(0) {
                true => call.target(|output| {
                    Ok(quantized::cumulative_sum(
                        operand,
                        scan,
                        call.rounding,
                        output,
                    )?)
                }),
                false => call.fill(|output| reduction::cumulative_sum(input, scan, output)),
            }
        }
        Reduction::AddN(_) if call.is_quantized(0) => {
            let terms = (0..call.arguments.len()).map(|position| call.operand(position));
            let terms: Vec<_> = terms.collect::<Result<_>>()?;
            call.target(|output| Ok(quantized::add_all(&terms, call.rounding, output)?))
        }
        Reduction::AddN(_) => {
            let mut sum = vec![call.tensor(0)?.clone()];
            for position in 1..call.arguments.len() {
                let (so_far, term) = (View::of(&sum[0])?, call.view(position)?);
                sum = call.fill(|output| elementwise::binary(ADD, so_far, term, output))?;
            }
            Ok(sum)
        }
        Reduction::TopK(_) => {
            let (mut values, mut positions) =
                (call.outcome(0)?.draft()?, call.outcome(1)?.draft()?);
            search::top_k(
                input,
                &mut values.target().view,
                &mut positions.target().view,
            )?;
            Ok(vec![values.finish()?, positions.finish()?])
        }
        Reduction::Unique(_) => {
            let mut numbers = call.outcome(1)?.draft()?;
            let firsts = Tensor::vector(search::unique(input, &mut numbers.target().view)?);
            let mut distinct = call.outcome(0)?.with_shape(firsts.shape()).draft()?;
            indexing::gather(input, View::of(&firsts)?, 0, 0, &mut distinct.target().view)?;
            Ok(vec![distinct.finish()?, numbers.finish()?])
        }
    }
}
