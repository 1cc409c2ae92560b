//! The rounding of quantization-aware training: done on weights, and expanded where a model stays
//! in float.

use litesmith_compose::{fake_quant, snap};
#[cfg(test)]
use litesmith_ir::ops::Snapping;
use litesmith_ir::ops::{Dequantize, FakeQuant, Quantize, Snap};
use litesmith_ir::{Node, Quantization};
use litesmith_tensor::{DType, Tensor};

use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[
    Rule {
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
    },
    Rule {
        name: "expand-snap",
        rewrite: expand_snap,
        #[cfg(test)]
        matches: &[
            |e| e.op(by_channel(Snapping::FromLowest), [e.input(&[-1, 2, 20])]),
            |e| e.op(by_channel(Snapping::HalfEven), [e.input(&[20, 2])]),
            |e| e.op(by_channel(Snapping::HalfUp), [e.input(&[20, 2])]),
        ],
        #[cfg(test)]
        leaves: &[|e| e.round(e.input(&[4]))],
    },
];

pub(crate) const ON_WEIGHTS: &[Rule] = &[
    Rule {
        name: "snap-weights",
        rewrite: snap_weights,
        #[cfg(test)]
        matches: &[
            |e| {
                e.mul(
                    e.input(&[9]),
                    e.op(levels(-1.0, 0.8, true), [e.weights(&[9])])?,
                )
            },
            |e| {
                e.mul(
                    e.input(&[2]),
                    e.op(by_channel(Snapping::HalfEven), [e.weights(&[9, 2])])?,
                )
            },
        ],
        #[cfg(test)]
        leaves: &[|e| e.op(levels(-1.0, 0.8, true), [e.input(&[9])])],
    },
    Rule {
        name: "round-weights-once",
        rewrite: round_weights_once,
        #[cfg(test)]
        matches: &[
            |e| {
                e.mul(
                    e.input(&[9]),
                    e.op(Dequantize, [e.quantized(e.weights(&[9]))?])?,
                )
            },
            |e| {
                let how = Quantization::PerAxis {
                    axis: 1,
                    scales: vec![0.001, 0.3],
                    zero_points: vec![0, 9],
                };
                let stored = e.quantized_as(e.weights(&[4, 2, 3]), how)?;
                e.mul(e.input(&[3]), e.op(Dequantize, [stored])?)
            },
        ],
        #[cfg(test)]
        leaves: &[|e| e.op(Dequantize, [e.quantized(e.input(&[9]))?])],
    },
];

#[cfg(test)]
fn by_channel(snapping: Snapping) -> Snap {
    let ranges = [levels(-1.0, 0.5, true), levels(-0.2, 2.0, false)];
    Snap::new(1, &ranges.map(|op| op.levels().unwrap()), snapping)
}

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
        let (floats, dtype) = (DType::F32, b.dtype(x));
        let ends = [
            b.scalar(floats, op.min.into())?,
            b.scalar(floats, op.max.into())?,
        ];
        b.cast(fake_quant(b, b.cast(x, floats)?, ends, &op)?, dtype)
    })
}

fn expand_snap(g: Matcher, node: Node) -> Option<Patch> {
    let (op, x) = (g.get::<Snap>(node)?.clone(), g.operands(node)[0]);
    Patch::new(move |b| snap(b, x, &op))
}

/// Rounded weights are plain constants, which every rule can transpose, join and scale. They stay
/// whole multiples of a step in each output channel, and a quantizer finds that step again.
fn snap_weights(g: Matcher, node: Node) -> Option<Patch> {
    let op = Snap::of(g.op(node))?;
    let weights = g.floats(g.operands(node)[0])?.clone();
    Patch::new(move |b| {
        b.graph_mut().note_trained_steps(&op.steps);
        let (key, round) = (format!("{op:?}"), move |weights: &_| op.apply(weights));
        Ok(b.constant(weights.derived(weights.dtype(), weights.shape(), key, round)))
    })
}

/// Float weights that every call would quantize and dequantize are rounded here instead.
fn round_weights_once(g: Matcher, node: Node) -> Option<Patch> {
    let [stored] = g.bare::<Dequantize, 1>(node)?;
    let [reals] = g.bare::<Quantize, 1>(g.producer(stored)?)?;
    let (weights, ty) = (g.floats(reals)?.clone(), g.ty(stored));
    let (grids, run): (Vec<_>, usize) = match ty.quantization.as_deref()? {
        &Quantization::PerTensor { scale, zero_point } => (vec![(scale, zero_point)], 1),
        Quantization::PerAxis {
            axis,
            scales,
            zero_points,
        } => (
            scales
                .iter()
                .copied()
                .zip(zero_points.iter().copied())
                .collect(),
            weights.shape()[axis + 1..].iter().product(),
        ),
        Quantization::PerBlock { .. } => return None,
    };
    require!(matches!(ty.dtype, DType::I8 | DType::U8 | DType::I16));
    require!(g.dtype(g.output(node)) == DType::F32);
    let count = 1_i64 << ty.dtype.bits();
    let lowest = if ty.dtype.is_signed() { -count / 2 } else { 0 };
    let key = format!("{ty:?}");
    let round = move |weights: &Tensor| {
        let mut values = weights.values::<f32>()?.into_owned();
        for (run, &(scale, zero)) in values.chunks_mut(run.max(1)).zip(grids.iter().cycle()) {
            let ends = [lowest, lowest + count - 1].map(|end| end.saturating_sub(zero) as f32);
            for value in run {
                *value = (*value / scale).round().clamp(ends[0], ends[1]) * scale;
            }
        }
        Tensor::new(weights.shape(), values)
    };
    Patch::new(move |b| Ok(b.constant(weights.derived(DType::F32, weights.shape(), key, round))))
}
