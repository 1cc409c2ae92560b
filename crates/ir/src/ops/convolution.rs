//! Convolutions of channels-last images and volumes.

use super::declare::prelude::*;

operators! {
    /// A convolution of channels-last images or volumes.
    Convolution;

    /// Convolves with a filter `[out, height, width, in / groups]`.
    Conv2d(input, filter: Weights, bias: Bias [Optional]) {
        attributes {
            padding: Padding => 0,
            stride_w: i32 = 1 => 1,
            stride_h: i32 = 1 => 2,
            activation: Activation => 3,
            dilation_w: i32 = 1 => 4,
            dilation_h: i32 = 1 => 5,
            /// The accumulator of a quantized kernel; float32 stands for its default.
            quantized_bias_type: DType => 6,
        }
        infer: conv_2d,
        quantize: Quantizing::OwnScale,
        tflite: builtin_with(3, "CONV_2D", First(1)),
        kernel: takes(F32 | QUANTIZED).never_empty(),
        versions: [
            1 "1.5",
            2 "1.14" if HYBRID,
            3 "1.14" if On(I8),
            4 "2.3" if On(I16),
            5 "2.4" if All(&[HYBRID, PER_CHANNEL]),
            6 "2.9" if When(|x| x.ty(0).shape.last() != x.ty(1).shape.last()),
            7 "2.11" if Operand(1, I4),
            8 "2.15" if All(&[On(I16), When(|x| x.op::<Conv2d>().quantized_bias_type != DType::F32)]),
        ],
    }

    /// Convolves each channel by itself, with a filter `[1, height, width, in * multiplier]`.
    DepthwiseConv2d(input, filter: Weights, bias: Bias [Optional]) {
        attributes {
            padding: Padding => 0,
            stride_w: i32 = 1 => 1,
            stride_h: i32 = 1 => 2,
            depth_multiplier: i32 = 1 => 3,
            activation: Activation => 4,
            dilation_w: i32 = 1 => 5,
            dilation_h: i32 = 1 => 6,
        }
        infer: depthwise_conv_2d,
        quantize: Quantizing::OwnScale,
        tflite: builtin_with(4, "DEPTHWISE_CONV_2D", First(2)),
        kernel: takes(F32 | QUANTIZED).never_empty(),
        versions: [
            1 "1.5",
            2 "1.12" if When(is_dilated),
            3 "1.14" if On(I8),
            4 "2.2" if HYBRID,
            5 "2.3" if On(I16),
            6 "2.3" if All(&[HYBRID, PER_CHANNEL]),
            7 "2.11" if Operand(1, I4),
        ],
    }

    /// The transpose of a convolution, with a filter `[out, height, width, in]`.
    TransposeConv(output_shape: Index, filter: Weights, input, bias: Bias [Optional]) {
        attributes {
            padding: Padding => 0,
            stride_w: i32 = 1 => 1,
            stride_h: i32 = 1 => 2,
            activation: Activation => 3,
            /// The accumulator of a quantized kernel; float32 stands for its default.
            quantized_bias_type: DType => 4,
        }
        infer: transpose_conv,
        quantize: Quantizing::OwnScale,
        tflite: builtin_with(67, "TRANSPOSE_CONV", First(49)),
        kernel: takes(F32 | QUANTIZED).never_empty(),
        versions: [
            1 "1.9",
            2 "2.2" if Operand(1, I8),
            3 "2.3" if When(|x| x.operand(3).present().is_some()),
            4 "2.13" if When(|x| x.op::<TransposeConv>().activation != Activation::None),
            5 "2.15" if All(&[On(I16), When(|x| x.op::<TransposeConv>().quantized_bias_type != DType::F32)]),
        ],
    }

    /// Convolves volumes with a filter `[depth, height, width, in, out]`.
    Conv3d(input, filter: Weights, bias: Bias [Optional]) {
        attributes {
            padding: Padding => 0,
            stride_d: i32 = 1 => 1,
            stride_w: i32 = 1 => 2,
            stride_h: i32 = 1 => 3,
            activation: Activation => 4,
            dilation_d: i32 = 1 => 5,
            dilation_w: i32 = 1 => 6,
            dilation_h: i32 = 1 => 7,
        }
        infer: conv_3d,
        tflite: builtin_with(132, "CONV_3D", First(106)),
        kernel: takes(F32).never_empty(),
        versions: [1 "2.5"],
    }

    /// The transpose of a 3-D convolution, with a filter `[depth, height, width, out, in]`.
    Conv3dTranspose(output_shape: Index, filter: Weights, input, bias: Bias [Optional]) {
        attributes {
            padding: Padding => 0,
            stride_d: i32 = 1 => 1,
            stride_w: i32 = 1 => 2,
            stride_h: i32 = 1 => 3,
            activation: Activation => 4,
            dilation_d: i32 = 1 => 5,
            dilation_w: i32 = 1 => 6,
            dilation_h: i32 = 1 => 7,
        }
        infer: conv_3d_transpose,
        tflite: builtin_with(141, "CONV_3D_TRANSPOSE", First(106)),
        kernel: takes(F32).never_empty(),
        versions: [1 "2.6"],
    }
}

macro_rules! planar_windows {
    ($($op:ty),*) => {$(
        impl $op {
            /// The windows along the height and the width, given the filter's four dimensions.
            pub fn windows(&self, filter: &[Dim]) -> [Window; 2] {
                [
                    Window::new(&filter[1], self.stride_h, self.dilation_h, self.padding),
                    Window::new(&filter[2], self.stride_w, self.dilation_w, self.padding),
                ]
            }
        }
    )*};
}

planar_windows!(Conv2d, DepthwiseConv2d);

impl TransposeConv {
    /// The windows of the convolution that this transposes, given the filter's four dimensions.
    pub fn windows(&self, filter: &[Dim]) -> [Window; 2] {
        [
            Window::new(&filter[1], self.stride_h, 1, self.padding),
            Window::new(&filter[2], self.stride_w, 1, self.padding),
        ]
    }
}

macro_rules! solid_windows {
    ($($op:ty),*) => {$(
        impl $op {
            /// The windows along depth, height and width, given the filter's five dimensions.
            pub fn windows(&self, filter: &[Dim]) -> [Window; 3] {
                [
                    Window::new(&filter[0], self.stride_d, self.dilation_d, self.padding),
                    Window::new(&filter[1], self.stride_h, self.dilation_h, self.padding),
                    Window::new(&filter[2], self.stride_w, self.dilation_w, self.padding),
                ]
            }
        }
    )*};
}

solid_windows!(Conv3d, Conv3dTranspose);

fn check_bias(bias: Option<&Type>, channels: &Dim) -> Result<()> {
    bias.map_or(Ok(()), |bias| {
        unify(&bias.shape.count(), channels).map(drop)
    })
}

fn check_multiple(channels: &Dim, of: &Dim) -> Result<()> {
    if let (Some(channels), Some(of)) = (channels.fixed(), of.fixed()) {
        let divides = channels.checked_rem(of) == Some(0);
        ensure!(divides, "{channels} channels are no multiple of {of}");
    }
    Ok(())
}

fn convolved(x: &Inference, windows: &[Window], channels: &Dim) -> Result<Vec<Type>> {
    check_bias(x.optional(2), channels)?;
    let mut dims = x.dims(0).to_vec();
    for (dim, window) in dims[1..].iter_mut().zip(windows) {
        *dim = window.output(dim)?;
    }
    dims[windows.len() + 1] = channels.clone();
    x.like(0, dims)
}

fn conv_2d(op: &Conv2d, x: &Inference) -> Result<Vec<Type>> {
    let ([.., channels], filter) = (x.ranked::<4>(0)?, x.ranked::<4>(1)?);
    check_multiple(channels, &filter[3])?;
    check_multiple(&filter[0], &channels.floor_div(&filter[3]))?;
    convolved(x, &op.windows(filter), &filter[0])
}

fn depthwise_conv_2d(op: &DepthwiseConv2d, x: &Inference) -> Result<Vec<Type>> {
    let ([.., channels], filter) = (x.ranked::<4>(0)?, x.ranked::<4>(1)?);
    unify(&filter[0], &Dim::new(1))?;
    check_multiple(&filter[3], channels)?;
    convolved(x, &op.windows(filter), &filter[3])
}

fn conv_3d(op: &Conv3d, x: &Inference) -> Result<Vec<Type>> {
    let ([.., channels], filter) = (x.ranked::<5>(0)?, x.ranked::<5>(1)?);
    unify(channels, &filter[3])?;
    convolved(x, &op.windows(filter), &filter[4])
}

fn transposed(x: &Inference, windows: &[Window], channels: &Dim) -> Result<Vec<Type>> {
    check_bias(x.optional(3), channels)?;
    let sizes = x.exactly(0, windows.len() + 2)?.into_iter();
    let mut dims: Vec<_> = sizes.map(|size| x.or_fresh(size)).collect();
    for (dim, window) in dims[1..].iter().zip(windows) {
        window.output(dim)?;
    }
    dims[0] = unify(&x.dims(2)[0], &dims[0])?;
    dims[windows.len() + 1] = unify(&dims[windows.len() + 1], channels)?;
    x.like(2, dims)
}

fn transpose_conv(op: &TransposeConv, x: &Inference) -> Result<Vec<Type>> {
    let (filter, [.., channels]) = (x.ranked::<4>(1)?, x.ranked::<4>(2)?);
    unify(channels, &filter[3])?;
    transposed(x, &op.windows(filter), &filter[0])
}

fn conv_3d_transpose(op: &Conv3dTranspose, x: &Inference) -> Result<Vec<Type>> {
    let (filter, [.., channels]) = (x.ranked::<5>(1)?, x.ranked::<5>(2)?);
    unify(channels, &filter[4])?;
    transposed(x, &op.windows(filter), &filter[3])
}

fn is_dilated(x: Instance) -> bool {
    let op = x.op::<DepthwiseConv2d>();
    op.dilation_h != 1 || op.dilation_w != 1
}
