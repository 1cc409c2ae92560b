//! Operators that add a border.

use litesmith_ir::ops::{Bordering, Mirror};
use litesmith_kernels::View;
use litesmith_kernels::reference::movement::{self, Span};
use litesmith_tensor::Tensor;

use crate::call::Call;
use crate::error::Result;

/// The first of each pair of margins in an operand.
pub(super) fn leading(call: &Call, position: usize) -> Result<Vec<i64>> {
    Ok(call.ints(position)?.into_iter().step_by(2).collect())
}

pub(super) fn evaluate(op: &Bordering, call: &Call) -> Result<Vec<Tensor>> {
    let (input, before) = (call.view(0)?, leading(call, 1)?);
    let pad = |filler: &Tensor| {
        let spans: Vec<_> = before.iter().copied().map(Span::from).collect();
        call.fill(|output| movement::pad(input, &spans, View::of(filler)?, output))
    };
    match op {
        Bordering::Pad(_) => pad(&call.outcome(0)?.zero()?),
        Bordering::PadV2(_) => pad(call.tensor(2)?),
        Bordering::MirrorPad(op) => {
            let mirror = match op.mode {
                Mirror::Reflect => movement::Mirror::Reflect,
                Mirror::Symmetric => movement::Mirror::Symmetric,
            };
            call.fill(|output| movement::mirror_pad(input, &before, mirror, output))
        }
    }
}
