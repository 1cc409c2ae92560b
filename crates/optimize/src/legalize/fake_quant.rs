//! Expands the rounding of quantization-aware training, where the model stays in float.

use litesmith_compose::fake_quant;
use litesmith_ir::Node;
use litesmith_ir::ops::FakeQuant;

use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[Rule {
    name: "expand-fake-quant",
    rewrite: expand_fake_quant,
    #[cfg(test)]
    matches: &[
        |e| e.op(levels(-1.3, 2.1, false), [e.input(&[-1, 40])]),
        |e| e.op(levels(0.2, 0.9, true), [e.input(&[40])]),
        |e| {
            e.mul(
                e.input(&[9]),
                e.op(levels(-1.0, 0.8, true), [e.weights(&[9])])?,
            )
        },
    ],
    #[cfg(test)]
    leaves: &[|e| e.round(e.input(&[4]))],
}];

#[cfg(test)]
fn levels(min: f32, max: f32, narrow_range: bool) -> FakeQuant {
    FakeQuant {
        min,
        max,
        num_bits: 4,
        narrow_range,
    }
}

/// Unlike LiteRT's kernel, the arithmetic has a narrow range, folds on weights and is delegated.
fn expand_fake_quant(g: Matcher, node: Node) -> Option<Patch> {
    let (op, x) = (g.get::<FakeQuant>(node)?.clone(), g.operands(node)[0]);
    require!(g.is_plain(node));
    Patch::new(move |b| {
        // The levels are those of float32, whatever the type of the elements.
        let (floats, dtype) = (litesmith_tensor::DType::F32, b.dtype(x));
        let ends = [
            b.scalar(floats, op.min.into())?,
            b.scalar(floats, op.max.into())?,
        ];
        b.cast(fake_quant(b, b.cast(x, floats)?, ends, &op)?, dtype)
    })
}
