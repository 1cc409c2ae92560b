//! Attributes and operands that suit each operator, at whatever type and rank is being swept.

use litesmith_ir::ops::*;
use litesmith_ir::{Dim, Result, Type, Value, ensure, fault};
use litesmith_tensor::DType;

use crate::sampler::{Elements, Sample, Sampler, Sizes, Variant};

/// Operators that need more than types and ranks: state, a sparse constant, or a source of random
/// numbers. The fixtures and the tests of `.tflite` files run them.
pub const UNSWEPT: &[&str] = &[
    "UnidirectionalSequenceLstm",
    "Densify",
    "RandomUniform",
    "RandomStandardNormal",
    "Multinomial",
];

/// Whether legalization is expected to leave a case for the writer to refuse.
pub fn is_refused(op: &Op, variant: Variant) -> bool {
    let is_among = |names: &str| names.split_whitespace().any(|name| name == op.spec().name);
    let Elements::Plain(dtype) = variant.elements else {
        return false;
    };
    match dtype {
        // No kernel joins strings from two tensors.
        DType::String => is_among(
            "Concatenation Pack Pad PadV2 Select SelectV2 OneHot SparseToDense DynamicUpdateSlice
             Unique Where",
        ),
        _ if dtype.is_complex() => is_among(
            "Less LessEqual Greater GreaterEqual Abs Bucketize Range
             Conv2d DepthwiseConv2d TransposeConv AveragePool2d MaxPool2d L2Pool2d ResizeBilinear
             ResizeNearestNeighbor NonMaxSuppressionV4 NonMaxSuppressionV5 Rfft2d ReduceProd
             UnsortedSegmentProd",
        ),
        _ if dtype.is_integer() => is_among("AveragePool2d ResizeBilinear ReduceAny ReduceAll"),
        DType::Bool => is_among("AveragePool2d ResizeBilinear"),
        _ => {
            is_among("ReduceAny ReduceAll")
                || op.is::<DynamicUpdateSlice>() && variant.rank > 8
                || op.is::<Rfft2d>() && variant.sizes == Sizes::EmptyLast
        }
    }
}

pub fn sample(s: &Sampler, op: Op) -> Sample {
    match op {
        Op::Unary(_) | Op::Conversion(_) | Op::Normalization(_) => unary(s, op),
        Op::Binary(_) => binary(s, op),
        Op::Generation(op) => generation(s, op),
        Op::Layout(op) => layout(s, op),
        Op::Reduction(op) => reduction(s, op),
        Op::Indexing(op) => indexing(s, op),
        Op::Slicing(op) => slicing(s, op),
        Op::Bordering(op) => bordering(s, op),
        Op::Matrix(op) => matrix(s, op),
        Op::Convolution(op) => convolution(s, op),
        Op::Image(op) => image(s, op),
        _ => Err(fault!("there is no sample")),
    }
}

fn fixed(sizes: &[usize]) -> Vec<Dim> {
    sizes.iter().map(|&size| size.into()).collect()
}

/// The main operand's shape with every other size 1.
fn alternate(s: &Sampler, parity: usize) -> Vec<Dim> {
    let dim = |(axis, dim): (usize, &Dim)| {
        if axis % 2 == parity {
            dim.clone()
        } else {
            Dim::new(1)
        }
    };
    s.dims.iter().enumerate().map(dim).collect()
}

/// The dimensions before the last, and the last.
fn last<'s>(s: &'s Sampler) -> Result<(&'s [Dim], &'s Dim)> {
    let (last, leading) = s
        .dims
        .split_last()
        .ok_or_else(|| fault!("it needs an axis"))?;
    Ok((leading, last))
}

/// An int32 vector with an element for each axis, taken in turn from `pattern`.
fn each_axis(s: &Sampler, pattern: &[i64]) -> Value {
    s.ints(
        &pattern
            .iter()
            .copied()
            .cycle()
            .take(s.dims.len())
            .collect::<Vec<_>>(),
    )
}

fn even_axes(s: &Sampler) -> Value {
    s.axes(&(0..s.dims.len()).rev().step_by(2).collect::<Vec<_>>())
}

fn unary(s: &Sampler, op: Op) -> Sample {
    use {Conversion as C, Normalization as N, Unary as U};
    let op = match op {
        Op::Unary(U::Sqrt(_) | U::Rsqrt(_) | U::Log(_) | U::Exp(_)) => {
            return s.apply(op, &[s.positive(&s.dims)?]);
        }
        Op::Conversion(C::Quantize(_)) => return s.stored(op),
        Op::Conversion(C::Dequantize(_)) => {
            let x = s.x()?;
            ensure!(
                s.ty(x).is_quantized() || s.dtype(x) == DType::F16,
                "it needs a scale"
            );
            return s.apply(op, &[x]);
        }
        Op::Unary(U::LeakyRelu(_)) => LeakyRelu { alpha: 0.25 }.into(),
        Op::Unary(U::Bucketize(_)) => Bucketize {
            boundaries: vec![-1.0, 0.5, 2.0],
        }
        .into(),
        Op::Conversion(C::Cast(_)) => Cast { to: DType::I32 }.into(),
        Op::Conversion(C::Bitcast(_)) => Bitcast { to: DType::U8 }.into(),
        Op::Conversion(C::FakeQuant(_)) => FakeQuant {
            min: -2.0,
            max: 3.0,
            num_bits: 4,
            narrow_range: false,
        }
        .into(),
        Op::Normalization(N::Softmax(_)) => Softmax { beta: 1.0 }.into(),
        Op::Normalization(N::LocalResponseNormalization(_)) => LocalResponseNormalization {
            radius: 1,
            bias: 1.0,
            alpha: 0.5,
            beta: 0.75,
        }
        .into(),
        op => op,
    };
    s.apply(op, &[s.x()?])
}

fn binary(s: &Sampler, op: Op) -> Sample {
    let left = match op {
        Op::Binary(Binary::Pow(_)) => s.positive(&alternate(s, 0))?,
        Op::Binary(Binary::Prelu(_)) => s.x()?,
        _ => s.data(&alternate(s, 0))?,
    };
    s.apply(op, &[left, s.positive(&alternate(s, 1))?])
}

fn generation(s: &Sampler, op: Generation) -> Sample {
    let operands = match op {
        Generation::ShapeOf(_) => {
            return s.apply(
                ShapeOf {
                    output_type: DType::I64,
                },
                &[s.x()?],
            );
        }
        Generation::BroadcastArgs(_) => vec![
            s.shape_of(s.x()?)?,
            s.between(Type::fixed(DType::I32, &[1]), 1.0, 2.0)?,
        ],
        Generation::Fill(_) => vec![s.shape_of(s.x()?)?, s.data(&[])?],
        Generation::Range(_) => {
            let step = s.positive(&[])?;
            vec![s.data(&[])?, s.scalar(s.dtype(step), 9.0)?, step]
        }
        _ => vec![s.x()?],
    };
    s.apply(Op::Generation(op), &operands)
}

fn layout(s: &Sampler, op: Layout) -> Sample {
    let rank = s.dims.len();
    match op {
        Layout::Reshape(op) => s.apply(op, &[s.x()?, s.ints(&[1, -1])]),
        Layout::ExpandDims(op) => s.apply(op, &[s.x()?, s.int(-1)]),
        Layout::Squeeze(_) => s.apply(
            Squeeze { axes: vec![-1] },
            &[s.data(&alternate(s, rank % 2))?],
        ),
        Layout::Transpose(op) => {
            s.apply(op, &[s.x()?, s.axes(&(0..rank).rev().collect::<Vec<_>>())])
        }
        Layout::Reverse(op) => s.apply(op, &[s.x()?, even_axes(s)]),
        Layout::ReverseSequence(_) => {
            let op = ReverseSequence {
                sequence_axis: -1,
                batch_axis: 0,
            };
            s.apply(op, &[s.x()?, s.indices(&s.dims[..rank.min(1)], 3)?])
        }
        Layout::Concatenation(op) => s.apply(
            Concatenation {
                axis: rank as i32 / 2,
                ..op
            },
            &[s.x()?, s.x()?],
        ),
        Layout::Pack(_) => s.apply(Pack { count: 2, axis: -1 }, &[s.x()?, s.x()?]),
        Layout::Tile(op) => s.apply(op, &[s.x()?, each_axis(s, &[2, 1, 1])]),
        Layout::BroadcastTo(op) => s.apply(op, &[s.data(&alternate(s, 1))?, s.shape_of(s.x()?)?]),
    }
}

fn reduction(s: &Sampler, op: Reduction) -> Sample {
    use Reduction as R;
    let (x, output_type) = (s.x()?, DType::I64);
    let rows = &s.dims[..s.dims.len().min(1)];
    let operands = match op {
        R::ArgMax(_) => return s.apply(ArgMax { output_type }, &[x, s.int(-1)]),
        R::ArgMin(_) => return s.apply(ArgMin { output_type }, &[x, s.int(0)]),
        R::Cumsum(_) => {
            return s.apply(
                Cumsum {
                    exclusive: true,
                    reverse: true,
                },
                &[x, s.int(-1)],
            );
        }
        R::AddN(_) => vec![x, s.x()?, s.x()?],
        R::TopK(_) => vec![x, s.int(2)],
        R::Unique(_) => vec![s.data(&fixed(&[9]))?],
        R::SegmentSum(_) => vec![x, s.ints(&[0, 0])],
        R::UnsortedSegmentSum(_)
        | R::UnsortedSegmentProd(_)
        | R::UnsortedSegmentMax(_)
        | R::UnsortedSegmentMin(_) => {
            vec![x, s.indices(rows, 1)?, s.int(1)]
        }
        R::ReduceProd(_) => vec![x, s.axes(&(0..rows.len()).collect::<Vec<_>>())],
        _ => vec![x, even_axes(s)],
    };
    s.apply(Op::Reduction(op), &operands)
}

fn indexing(s: &Sampler, op: Indexing) -> Sample {
    use Indexing as I;
    let rank = s.dims.len();
    let condition = |dims: &[Dim]| s.between(Type::new(DType::Bool, dims), 0.0, 1.0);
    let operands = match op {
        I::Gather(op) => {
            return s.apply(
                Gather { axis: -1, ..op },
                &[s.x()?, s.indices(&fixed(&[3]), 2)?],
            );
        }
        I::OneHot(_) => {
            let operands = [s.indices(&s.dims, 4)?, s.int(3), s.data(&[])?, s.data(&[])?];
            return s.apply(OneHot { axis: -1 }, &operands);
        }
        I::GatherNd(_) => vec![s.x()?, s.indices(&fixed(&[3, 1]), 2)?],
        I::EmbeddingLookup(_) => vec![s.indices(&fixed(&[3]), 2)?, s.x()?],
        I::ScatterNd(_) => {
            let updates = s.x()?;
            vec![
                s.indices(&[&s.dims[..rank.min(1)], &fixed(&[1])].concat(), 1)?,
                updates,
                s.shape_of(updates)?,
            ]
        }
        I::SparseToDense(_) => {
            ensure!(rank > 0, "it needs an axis");
            vec![
                s.indices(&fixed(&[1, rank]), 2)?,
                s.axes(&vec![2; rank]),
                s.data(&fixed(&[1]))?,
                s.data(&[])?,
            ]
        }
        I::DynamicUpdateSlice(_) => vec![
            s.x()?,
            s.data(&alternate(s, 0))?,
            s.indices(&fixed(&[rank]), 3)?,
        ],
        I::Select(_) => vec![condition(&s.dims[..rank.min(1)])?, s.x()?, s.x()?],
        I::SelectV2(_) => vec![
            condition(&alternate(s, 0))?,
            s.data(&alternate(s, 1))?,
            s.x()?,
        ],
        I::Where(_) => vec![s.x()?],
    };
    s.apply(Op::Indexing(op), &operands)
}

fn slicing(s: &Sampler, op: Slicing) -> Sample {
    let x = s.x()?;
    match op {
        Slicing::Slice(op) => s.apply(op, &[x, each_axis(s, &[0, 1]), each_axis(s, &[-1, 1, 1])]),
        Slicing::StridedSlice(op) => {
            let op = StridedSlice {
                end_mask: 0x155,
                shrink_axis_mask: 0b10,
                ..op
            };
            s.apply(
                op,
                &[
                    x,
                    each_axis(s, &[1]),
                    each_axis(s, &[0, 4]),
                    each_axis(s, &[-1, 2]),
                ],
            )
        }
        Slicing::Split(_) => s.apply(Split { count: 2 }, &[s.int(-1), x]),
        Slicing::SplitV(_) => s.apply(SplitV { count: 2 }, &[x, s.ints(&[1, -1]), s.int(-1)]),
        Slicing::Unpack(_) => s.apply(
            Unpack {
                count: 2,
                axis: i32::from(s.dims.len() > 1),
            },
            &[x],
        ),
    }
}

fn bordering(s: &Sampler, op: Bordering) -> Sample {
    let x = s.x()?;
    let margin = |axis: usize| (Dim::from(axis % 2), Dim::from(usize::from(axis % 4 == 2)));
    let mut operands = vec![
        x,
        s.paddings(x, &(0..s.dims.len()).map(margin).collect::<Vec<_>>())?,
    ];
    if let Bordering::PadV2(_) = op {
        operands.push(s.data(&[])?);
    }
    s.apply(Op::Bordering(op), &operands)
}

fn matrix(s: &Sampler, op: Matrix) -> Sample {
    let (leading, depth) = last(s)?;
    let three = Dim::new(3);
    match op {
        Matrix::FullyConnected(op) => {
            ensure!(depth.fixed().is_some(), "weights have a fixed shape");
            let [weights, bias] = s.layer(&[three.clone(), depth.clone()], &three)?;
            s.apply(
                FullyConnected {
                    keep_num_dims: true,
                    ..op
                },
                &[s.x()?, weights, bias],
            )
        }
        Matrix::BatchMatMul(op) => {
            let mut right = alternate(s, 0);
            right.splice(leading.len().saturating_sub(1).., [three, depth.clone()]);
            s.apply(
                BatchMatMul { adj_y: true, ..op },
                &[s.x()?, s.data(&right)?],
            )
        }
        Matrix::MatrixDiag(op) => s.apply(op, &[s.x()?]),
        Matrix::MatrixSetDiag(op) => s.apply(op, &[s.x()?, s.data(leading)?]),
        Matrix::Rfft2d(op) => s.apply(op, &[s.x()?, s.ints(&[2, 4])]),
    }
}

fn convolution(s: &Sampler, op: Convolution) -> Sample {
    use Convolution as C;
    ensure!(
        s.dims.len() >= 4 && *last(s)?.1 != 0,
        "it needs an image with channels"
    );
    let (x, channels, three) = (s.x()?, last(s)?.1.size().unwrap_or(1), Dim::new(3));
    let operands = match op {
        C::Conv2d(_) => [&[x][..], &s.layer(&fixed(&[3, 2, 2, channels]), &three)?].concat(),
        C::DepthwiseConv2d(_) => [
            &[x][..],
            &s.layer(&fixed(&[1, 2, 2, channels]), &channels.into())?,
        ]
        .concat(),
        C::Conv3d(_) => [&[x][..], &s.layer(&fixed(&[2, 2, 2, channels, 3]), &three)?].concat(),
        C::TransposeConv(_) | C::Conv3dTranspose(_) => {
            let filter = match op {
                C::TransposeConv(_) => fixed(&[3, 2, 2, channels]),
                _ => fixed(&[2, 2, 2, 3, channels]),
            };
            let [filter, bias] = s.layer(&filter, &three)?;
            vec![
                s.dims_value(&[last(s)?.0, &[three]].concat(), &[x])?,
                filter,
                x,
                bias,
            ]
        }
    };
    s.apply(Op::Convolution(op), &operands)
}

fn image(s: &Sampler, op: Image) -> Sample {
    use Image as I;
    let (filter_w, block_size) = (2, 2);
    let spatial = s.dims.len().saturating_sub(2).clamp(1, 3);
    let margins = |x| s.paddings(x, &vec![(Dim::new(0), Dim::new(0)); spatial]);
    let blocks = s.axes(&[2, 1, 1][..spatial]);
    let x = s.x()?;
    let operands = match op {
        I::AveragePool2d(op) => return s.apply(AveragePool2d { filter_w, ..op }, &[x]),
        I::MaxPool2d(op) => return s.apply(MaxPool2d { filter_w, ..op }, &[x]),
        I::L2Pool2d(op) => return s.apply(L2Pool2d { filter_w, ..op }, &[x]),
        I::SpaceToDepth(_) => return s.apply(SpaceToDepth { block_size }, &[x]),
        I::DepthToSpace(_) => return s.apply(DepthToSpace { block_size }, &[x]),
        I::ResizeBilinear(_) | I::ResizeNearestNeighbor(_) => vec![x, s.ints(&[4, 4])],
        I::SpaceToBatchNd(_) | I::BatchToSpaceNd(_) => vec![x, blocks, margins(x)?],
        I::NonMaxSuppressionV4(_) | I::NonMaxSuppressionV5(_) => {
            let threshold = |number| s.scalar(s.dtype(x), number);
            let (boxes, scores) = (s.data(&fixed(&[6, 4]))?, s.positive(&fixed(&[6]))?);
            let all = [
                boxes,
                scores,
                s.int(4),
                threshold(0.25)?,
                threshold(0.0)?,
                threshold(0.5)?,
            ];
            all[..Op::Image(op.clone()).spec().operands.len()].to_vec()
        }
    };
    s.apply(Op::Image(op), &operands)
}
