//! Pooling, resizing and regrouping of channels-last images, and suppression of boxes.

use super::declare::prelude::*;

operators! {
    /// An operator on channels-last images, or on boxes found in them.
    Image;

    /// The mean over each window. Padding does not count.
    AveragePool2d(input) {
        attributes {
            padding: Padding => 0,
            stride_w: i32 = 1 => 1,
            stride_h: i32 = 1 => 2,
            filter_w: i32 = 1 => 3,
            filter_h: i32 = 1 => 4,
            activation: Activation => 5,
        }
        infer: |op, x| pooled(x, op.windows()),
        quantize: Quantizing::SameScale,
        tflite: builtin_with(1, "AVERAGE_POOL_2D", First(5)),
        kernel: takes(F32 | QUANTIZED).never_empty(),
        versions: [1 "1.5", 2 "1.14" if On(I8), 3 "2.3" if On(I16)],
    }

    /// The maximum over each window. Padding does not count.
    MaxPool2d(input) {
        attributes {
            padding: Padding => 0,
            stride_w: i32 = 1 => 1,
            stride_h: i32 = 1 => 2,
            filter_w: i32 = 1 => 3,
            filter_h: i32 = 1 => 4,
            activation: Activation => 5,
        }
        infer: |op, x| pooled(x, op.windows()),
        quantize: Quantizing::SameScale,
        tflite: builtin_with(17, "MAX_POOL_2D", First(5)),
        kernel: takes(F32 | QUANTIZED).never_empty(),
        versions: [1 "1.5", 2 "1.14" if On(I8), 3 "2.3" if On(I16)],
    }

    /// The root mean square over each window.
    L2Pool2d(input) {
        attributes {
            padding: Padding => 0,
            stride_w: i32 = 1 => 1,
            stride_h: i32 = 1 => 2,
            filter_w: i32 = 1 => 3,
            filter_h: i32 = 1 => 4,
            activation: Activation => 5,
        }
        infer: |op, x| pooled(x, op.windows()),
        tflite: builtin_with(12, "L2_POOL_2D", First(5)),
        kernel: takes(F32).never_empty(),
        versions: [1 "1.5"],
    }

    /// Resizes by linear interpolation.
    ResizeBilinear(input, size: Index) {
        attributes {
            align_corners: bool => 2,
            half_pixel_centers: bool => 3,
        }
        infer: resized,
        quantize: Quantizing::SameScale,
        tflite: builtin_with(23, "RESIZE_BILINEAR", First(15)),
        kernel: takes(F32 | QUANTIZED).never_empty(),
        versions: [
            1 "1.7",
            2 "1.14" if On(I8),
            3 "2.2" if When(|x| x.op::<ResizeBilinear>().half_pixel_centers),
            4 "2.5" if On(I16),
        ],
    }

    /// Resizes by taking the nearest pixel.
    ResizeNearestNeighbor(input, size: Index) {
        attributes {
            align_corners: bool => 0,
            half_pixel_centers: bool => 1,
        }
        infer: resized,
        quantize: Quantizing::SameScale,
        tflite: builtin_with(97, "RESIZE_NEAREST_NEIGHBOR", First(74)),
        kernel: takes(F32 | I8 | U8 | I16 | QUANTIZED).never_empty(),
        versions: [
            1 "1.13.1",
            2 "1.14" if On(I8),
            3 "2.3" if When(|x| *x.op::<ResizeNearestNeighbor>() != Default::default()),
            4 "2.4" if On(I16),
        ],
    }

    /// Moves blocks of pixels into the channels.
    SpaceToDepth(input) {
        attributes {
            block_size: i32 => 0,
        }
        infer: space_to_depth,
        quantize: Quantizing::Copies,
        tflite: builtin_with(26, "SPACE_TO_DEPTH", First(19)),
        kernel: takes(COPIED).never_empty(),
        versions: [1 "1.5", 2 "1.14" if On(I8)],
    }

    /// Moves channels out into blocks of pixels.
    DepthToSpace(input) {
        attributes {
            block_size: i32 => 0,
        }
        infer: depth_to_space,
        quantize: Quantizing::Copies,
        tflite: builtin_with(5, "DEPTH_TO_SPACE", First(94)),
        kernel: takes(COPIED).never_empty(),
        versions: [1 "2.1", 2 "2.5" if On(I8)],
    }

    /// Pads with zeros, then moves the positions within each block into the batch.
    SpaceToBatchNd(input, block_shape: Index, paddings: Index) {
        infer: space_to_batch,
        quantize: Quantizing::Copies,
        tflite: builtin(38, "SPACE_TO_BATCH_ND"),
        kernel: takes(COPIED | I16 | Q16).unless(other_blocks),
        versions: [
            1 "1.6",
            2 "1.14" if On(I8),
            3 "2.3" if When(|x| x.rank() == 3),
            4 "2.12" if On(I16),
        ],
    }

    /// Moves part of the batch into blocks of positions, then crops.
    BatchToSpaceNd(input, block_shape: Index, crops: Index) {
        infer: batch_to_space,
        quantize: Quantizing::Copies,
        tflite: builtin(37, "BATCH_TO_SPACE_ND"),
        kernel: takes(COPIED | I16 | Q16).unless(other_blocks),
        versions: [
            1 "1.6",
            2 "1.14" if On(I8),
            3 "2.3" if When(|x| x.rank() == 3),
            4 "2.12" if On(I16),
        ],
    }

    /// The indices of the best boxes that overlap no better one, padded with zeros, and their count.
    NonMaxSuppressionV4(boxes, scores, max_output_size: Index, iou_threshold: Control, score_threshold: Control) {
        infer: |_, x| suppressed(x, &[DType::I32]),
        tflite: builtin(120, "NON_MAX_SUPPRESSION_V4"),
        kernel: takes(F32),
        versions: [1 "2.1"],
    }

    /// As V4, where overlap may lower a score; it gives indices, scores and their count.
    NonMaxSuppressionV5(boxes, scores, max_output_size: Index, iou_threshold: Control, score_threshold: Control, sigma: Control) {
        infer: |_, x| suppressed(x, &[DType::I32, x.ty(1).dtype]),
        tflite: builtin(121, "NON_MAX_SUPPRESSION_V5"),
        kernel: takes(F32),
        versions: [1 "2.1"],
    }
}

macro_rules! pool_windows {
    ($($op:ty),*) => {$(
        impl $op {
            /// The windows along the height and the width.
            pub fn windows(&self) -> [Window; 2] {
                [
                    Window::new(self.filter_h, self.stride_h, 1, self.padding),
                    Window::new(self.filter_w, self.stride_w, 1, self.padding),
                ]
            }
        }
    )*};
}

pool_windows!(AveragePool2d, MaxPool2d, L2Pool2d);

fn pooled(x: &Inference, [down, across]: [Window; 2]) -> Result<Vec<Type>> {
    let [batch, height, width, channels] = x.ranked(0)?.clone();
    x.like(
        0,
        [
            batch,
            down.output(&height)?,
            across.output(&width)?,
            channels,
        ],
    )
}

fn resized<T>(_: &T, x: &Inference) -> Result<Vec<Type>> {
    let mut dims = x.ranked::<4>(0)?.clone();
    for (dim, size) in dims[1..].iter_mut().zip(x.exactly(1, 2)?) {
        *dim = x.or_fresh(size);
    }
    x.like(0, dims)
}

/// A size over a positive block that must divide it.
fn blocks(size: &Dim, block: &Dim) -> Result<Dim> {
    ensure!(block.bounds().1 > 0, "a block must have a positive size");
    let divides = size.floor_mod(block).fixed().is_none_or(|rest| rest == 0);
    ensure!(divides, "{size} is no multiple of {block}");
    Ok(size.floor_div(block))
}

fn space_to_depth(op: &SpaceToDepth, x: &Inference) -> Result<Vec<Type>> {
    let [batch, height, width, channels] = x.ranked(0)?.clone();
    let side = Dim::from(op.block_size);
    let (height, width) = (blocks(&height, &side)?, blocks(&width, &side)?);
    x.like(0, [batch, height, width, channels * &side * &side])
}

fn depth_to_space(op: &DepthToSpace, x: &Inference) -> Result<Vec<Type>> {
    let [batch, height, width, channels] = x.ranked(0)?.clone();
    let side = Dim::from(op.block_size);
    let channels = blocks(&blocks(&channels, &side)?, &side)?;
    x.like(0, [batch, height * &side, width * &side, channels])
}

/// For each spatial axis, the block's size and the sum of the two margins.
fn blocks_and_margins(x: &Inference) -> Result<Vec<Option<(Dim, Dim)>>> {
    let block = x.elements(1)?;
    x.at_least(0, block.len() + 1)?;
    let margins = x.exactly(2, 2 * block.len())?;
    let both = block.into_iter().zip(margins.chunks(2));
    let known = both.map(|(block, pair)| Some((block?, pair[0].as_ref()? + pair[1].as_ref()?)));
    Ok(known.collect())
}

/// The number of positions in a block.
fn block_count(x: &Inference) -> Result<Option<Dim>> {
    Ok(x.elements(1)?.into_iter().product())
}

fn space_to_batch(_: &SpaceToBatchNd, x: &Inference) -> Result<Vec<Type>> {
    let mut dims = x.dims(0).to_vec();
    for (axis, known) in (1..).zip(blocks_and_margins(x)?) {
        let size = known.map(|(block, padding)| blocks(&(&dims[axis] + padding), &block));
        dims[axis] = x.or_fresh(size.transpose()?);
    }
    dims[0] = x.or_fresh(block_count(x)?.map(|count| &dims[0] * count));
    x.like(0, dims)
}

fn batch_to_space(_: &BatchToSpaceNd, x: &Inference) -> Result<Vec<Type>> {
    let mut dims = x.dims(0).to_vec();
    for (axis, known) in (1..).zip(blocks_and_margins(x)?) {
        dims[axis] = x.or_fresh(known.map(|(block, crop)| &dims[axis] * block - crop));
    }
    let batch = block_count(x)?.map(|count| blocks(&dims[0], &count));
    dims[0] = x.or_fresh(batch.transpose()?);
    x.like(0, dims)
}

fn suppressed(x: &Inference, lists: &[DType]) -> Result<Vec<Type>> {
    let ([boxes, corners], [scores]) = (x.ranked(0)?, x.ranked(1)?);
    unify(boxes, scores)?;
    unify(corners, &Dim::new(4))?;
    let most = x.or_fresh(x.scalar(2)?);
    let lists = lists.iter().map(|&dtype| Type::new(dtype, [most.clone()]));
    Ok(lists.chain([Type::fixed(DType::I32, &[])]).collect())
}

fn other_blocks(x: Instance) -> Option<&'static str> {
    let rank = x.ty(0).rank();
    let spatial = (3..=4).contains(&rank) && *x.ty(1).shape == [Dim::from(rank - 2)];
    (!spatial).then_some("needs a batch, one or two spatial axes, and channels")
}
