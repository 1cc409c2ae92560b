//! Rewrites the forms of an operator that its kernel refuses or gets wrong.

use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Dim, Node, Result, Value};
use litesmith_tensor::DType;

use super::site::{Site, spread, view};
use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "unfuse-activation",
        rewrite: unfuse_activation,
        #[cfg(test)]
        matches: &[|e| {
            let (axis, activation) = (0, Activation::Relu6);
            e.op(
                Concatenation { axis, activation },
                [e.input(&[4]), e.input(&[4])],
            )
        }],
        #[cfg(test)]
        leaves: &[|e| {
            e.op(
                Mul {
                    activation: Activation::Relu,
                },
                [e.input(&[4]), e.input(&[4])],
            )
        }],
    },
    Rule {
        name: "respell-operator",
        rewrite: respell_operator,
        #[cfg(test)]
        matches: &[
            |e| e.floor_div(e.input(&[9]), e.input(&[9])),
            |e| e.op(Prelu, [e.input(&[4]), e.input(&[3, 4])]),
            |e| e.op(ZerosLike, [e.typed(DType::U8, &[-1])]),
            |e| {
                Ok(e.multi(
                    Unpack { count: 2, axis: 1 },
                    [e.typed(DType::I64, &[-1, 2])],
                )?[1])
            },
            |e| e.op(SegmentSum, [e.input(&[3, 2]), e.ints(&[1, 1, 4])]),
            |e| {
                e.op(
                    ArgMax {
                        output_type: DType::I16,
                    },
                    [e.input(&[5]), e.int(0)],
                )
            },
            |e| e.op(Reverse, [e.input(&[2, 3, 4]), e.ints(&[0, -1])]),
            |e| e.op(ScatterNd, [e.ints(&[1, 2]), e.input(&[]), e.ints(&[2, 3])]),
            |e| {
                e.op(
                    OneHot { axis: -2 },
                    [
                        e.typed(DType::I32, &[4, 2]),
                        e.int(3),
                        e.input(&[]),
                        e.input(&[]),
                    ],
                )
            },
            |e| e.sum(e.input(&[3]), &[], false),
        ],
        #[cfg(test)]
        leaves: &[
            |e| e.op(Reverse, [e.input(&[2, 3, 4]), e.ints(&[2, 1])]),
            |e| e.op(SegmentSum, [e.input(&[3, 2]), e.ints(&[0, 1, 1])]),
        ],
    },
    Rule {
        name: "separate-matmul-operands",
        rewrite: separate_matmul_operands,
        #[cfg(test)]
        matches: &[|e| {
            let x = e.transpose(e.input(&[3, 3, -1]), &[2, 1, 0])?;
            e.matmul(x, x)
        }],
        #[cfg(test)]
        leaves: &[|e| {
            let x = e.input(&[2, 3, 3]);
            e.matmul(x, x)
        }],
    },
];

/// XNNPACK changes the transpose behind a product's right operand to suit its kernel, even where
/// that is the left operand too. So the right gets a transpose of its own.
fn separate_matmul_operands(g: Matcher, node: Node) -> Option<Patch> {
    let (mut op, [left, right]) = (
        g.get::<BatchMatMul>(node)?.clone(),
        g.bare::<BatchMatMul, 2>(node)?,
    );
    require!(left == right && g.is_plain(node));
    let view = g.view(g.source(right)?)?;
    let (mut order, last) = (view.order?, g.rank(right) - 1);
    order.swap(last - 1, last);
    op.adj_y ^= true;
    Patch::new(move |b| b.op(op, [left, b.transpose(view.source, &order)?]))
}

fn unfuse_activation(g: Matcher, node: Node) -> Option<Patch> {
    require!(!g.is_bare(node) && g.is_plain(node));
    require!(matches!(g.misfit(node)?, Misfit::Form(_) | Misfit::Type(_)));
    let mut site = Site::of(g, node);
    let separate: Op = match std::mem::take(site.op.activation_mut()?) {
        Activation::Relu => Relu.into(),
        Activation::ReluN1To1 => ReluN1To1.into(),
        Activation::Relu6 => Relu6.into(),
        Activation::Tanh => Tanh.into(),
        Activation::None | Activation::SignBit => return None,
    };
    Patch::new(move |b| b.op(separate, [site.once(b, &site.operands)?]))
}

fn respell_operator(g: Matcher, node: Node) -> Option<Patch> {
    // Each of these answers one objection of LiteRT's own kernel, and no target's.
    let misfit = g.0.misfit(node)?;
    let mut site = Site::of(g, node);
    let (x, result) = (*site.operands.first()?, site.results.first()?.clone());
    match (&site.op, misfit) {
        // The kernel divides in float64, and fails on a zero divisor.
        (Op::Binary(Binary::FloorDiv(_)), Misfit::Type(_)) if result.dtype.is_float() => {
            Patch::new(move |b| b.floor(b.div(x, site.operands[1])?))
        }
        (Op::Generation(Generation::ZerosLike(_)), Misfit::Type(_)) if !result.is_quantized() => {
            let zero = litesmith_tensor::Tensor::zeros(result.dtype, []).ok()?;
            Patch::new(move |b| spread(b, b.constant(zero), &result.shape, &[x]))
        }
        (Op::Slicing(Slicing::Unpack(op)), Misfit::Type(_)) if result.dtype.bits() == 64 => {
            let (count, axis) = (op.count, op.axis.into());
            Patch::multi(move |b| {
                let parts = b.multi(Split { count }, [b.int(axis), x])?.into_iter();
                parts.map(|part| site.restore(b, part)).collect()
            })
        }
        (Op::Indexing(Indexing::EmbeddingLookup(_)), Misfit::Type(_)) if g.is_plain(node) => {
            Patch::new(move |b| b.gather(site.operands[1], x, 0))
        }
        (Op::Layout(Layout::Squeeze(_)), Misfit::Rank(_)) => {
            Patch::new(move |b| b.op(Reshape, [x, b.dims_value(&result.shape, &[x])?]))
        }
        (Op::Layout(Layout::BroadcastTo(_)), Misfit::Rank(_)) => Patch::new(move |b| {
            let added: Vec<_> = (0..result.rank() - b.rank(x)).collect();
            let x = b.expand_dims(x, &added)?;
            let times = b.floor_div(site.operands[1], b.maximum(b.shape_of(x)?, 1.0)?)?;
            b.op(Tile, [x, times])
        }),
        (Op::Indexing(Indexing::SparseToDense(_)), Misfit::Rank(_)) => {
            Patch::new(move |b| sparse_to_dense(b, &site.operands))
        }
        (_, Misfit::Form(_)) => {
            if let Some(reduce) = g.reduce(node) {
                require!(reduce.axes.is_empty() && g.ty(x).quantization == result.quantization);
                return Patch::forward(x);
            }
            if let Some(patch) = without_axes(&site, g) {
                return Some(patch);
            }
            site.op = restated(g, &site);
            reformed(g, node, site)
        }
        _ => None,
    }
}

/// An operator that has nothing to do, for want of axes or of other operands.
fn without_axes(site: &Site, g: Matcher) -> Option<Patch> {
    let source = match &site.op {
        Op::Reduction(Reduction::AddN(_)) => site.operands[0],
        Op::Reduction(op) if op.keep_dims().is_some() && g.rank(site.operands[0]) == 0 => {
            site.operands[0]
        }
        _ if site.results[0].rank() > 0 => return None,
        Op::Indexing(Indexing::DynamicUpdateSlice(_)) => site.operands[1],
        Op::Layout(Layout::Transpose(_) | Layout::Tile(_) | Layout::BroadcastTo(_))
        | Op::Bordering(_)
        | Op::Slicing(Slicing::Slice(_)) => site.operands[0],
        _ => return None,
    };
    require!(g.ty(source).quantization == site.results[0].quantization);
    Patch::forward(source)
}

/// The same operator, with attributes that its kernel reads rightly.
fn restated(g: Matcher, site: &Site) -> Op {
    let front = |axis: i32, rank: usize| axis.rem_euclid(rank.max(1) as i32);
    match &site.op {
        Op::Indexing(Indexing::OneHot(op)) => OneHot {
            axis: front(op.axis, site.results[0].rank()),
        }
        .into(),
        Op::Layout(Layout::ReverseSequence(op)) => ReverseSequence {
            sequence_axis: front(op.sequence_axis, g.rank(site.operands[0])),
            batch_axis: front(op.batch_axis, g.rank(site.operands[0])),
        }
        .into(),
        Op::Binary(Binary::Add(op)) if g.dtype(site.operands[0]) == DType::I16 => Add {
            pot_scale_int16: false,
            ..op.clone()
        }
        .into(),
        op => op.clone(),
    }
}

fn reformed(g: Matcher, node: Node, site: Site) -> Option<Patch> {
    let (x, result) = (site.operands[0], site.results[0].clone());
    match site.op.clone() {
        op if op != *g.op(node) => Patch::multi(move |b| site.again(b, &site.operands)),
        Op::Layout(Layout::Reverse(_)) if g.ty(x).quantization == result.quantization => {
            let mut axes = g.axes(site.operands[1], result.rank())?;
            axes.sort_unstable();
            axes.dedup();
            Patch::new(move |b| {
                let mut runs = axes.chunk_by(|a, b| a + 1 == *b);
                runs.try_fold(x, |x, run| b.op(Reverse, [x, b.axes(run)]))
            })
        }
        _ if !g.is_plain(node) => None,
        Op::Binary(Binary::Prelu(_)) => Patch::new(move |b| {
            b.add(
                b.maximum(x, 0.0)?,
                b.mul(b.minimum(x, 0.0)?, site.operands[1])?,
            )
        }),
        Op::Generation(Generation::Range(_)) => {
            Patch::new(move |b| site.once(b, &site.map_data(|bound| view(b, bound, &[]))?))
        }
        Op::Indexing(Indexing::ScatterNd(_)) => Patch::new(move |b| {
            let listed = |position: usize| b.expand_dims(site.operands[position], &[0]);
            site.once(b, &[listed(0)?, listed(1)?, site.operands[2]])
        }),
        Op::Indexing(Indexing::Where(_)) => Patch::new(move |b| {
            let found = b.op(Where, [view(b, x, &[Dim::new(1)])?])?;
            let dims = [b.shape(found)[0].clone(), Dim::new(0)];
            spread(b, b.scalar(DType::I64, 0.0)?, &dims, &[found])
        }),
        Op::Reduction(op @ (Reduction::ArgMax(_) | Reduction::ArgMin(_))) => Patch::new(move |b| {
            let output_type = DType::I32;
            let op: Op = match op {
                Reduction::ArgMax(_) => ArgMax { output_type }.into(),
                _ => ArgMin { output_type }.into(),
            };
            b.cast(b.op(op, &site.operands)?, result.dtype)
        }),
        Op::Reduction(Reduction::SegmentSum(_)) => Patch::new(move |b| {
            let ids = site.operands[1];
            let last = b.maximum(b.reduce_max(ids, &[0], false)?, -1.0)?;
            b.op(UnsortedSegmentSum, [x, ids, b.add(last, 1.0)?])
        }),
        _ => None,
    }
}

/// Places the values in a vector, by their row-major positions.
fn sparse_to_dense(b: &Builder, operands: &[Value]) -> Result<Value> {
    let (indices, shape) = (b.cast(operands[0], DType::I32)?, operands[1]);
    let rank = b.shape(shape).count().size().unwrap_or(0);
    let stride =
        |axis: usize| b.reduce_prod(b.slice(shape, 0, axis + 1, rank - axis - 1)?, &[0], false);
    let strides = b.pack(&(0..rank).map(stride).collect::<Result<Vec<_>>>()?, 0)?;
    let positions = b.sum(b.mul(indices, strides)?, &[1], false)?;
    let count = b.reduce_prod(shape, &[0], true)?;
    let flat = b.op(
        SparseToDense::default(),
        [positions, count, operands[2], operands[3]],
    )?;
    b.op(Reshape, [flat, shape])
}
