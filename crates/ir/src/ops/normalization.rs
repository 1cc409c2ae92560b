//! Operators that rescale a tensor by statistics of its own.

use super::declare::prelude::*;

operators! {
    /// An operator that rescales a tensor by statistics of its own.
    Normalization;

    /// `exp(beta x)` over its sum along the last axis.
    Softmax(input) {
        attributes {
            beta: f32 => 0,
        }
        infer: along_last_axis,
        quantize: Quantizing::Range(0.0, 1.0),
        tflite: builtin_with(25, "SOFTMAX", First(9)),
        kernel: takes(F32 | QUANTIZED).never_empty(),
        versions: [1 "1.5", 2 "1.14" if On(I8), 3 "2.3" if On(I16)],
    }

    /// The logarithm of the softmax along the last axis.
    LogSoftmax(input) {
        infer: along_last_axis,
        quantize: Quantizing::Range(-16.0, 0.0),
        tflite: builtin(50, "LOG_SOFTMAX"),
        kernel: takes(F32 | Q8).rank(4).never_empty(),
        versions: [1 "1.14", 2 "1.14" if On(I8)],
    }

    /// Divides by the Euclidean norm along the last axis, or by 1e-6 if that is larger.
    L2Normalization(input) {
        attributes {
            activation: Activation => 0,
        }
        infer: along_last_axis,
        quantize: Quantizing::Range(-1.0, 1.0),
        tflite: builtin_with(11, "L2_NORMALIZATION", First(12)),
        kernel: takes(F32 | Q8).rank(4).never_empty(),
        versions: [1 "1.5", 2 "1.14" if On(I8)],
    }

    /// Divides by `(bias + alpha s) ^ beta`, where `s` sums the squares of nearby channels.
    LocalResponseNormalization(input) {
        attributes {
            radius: i32 => 0,
            bias: f32 => 1,
            alpha: f32 => 2,
            beta: f32 => 3,
        }
        infer: along_last_axis,
        tflite: builtin_with(13, "LOCAL_RESPONSE_NORMALIZATION", First(13)),
        kernel: takes(F32).rank(4).unless(no_image),
        versions: [1 "1.5"],
    }

    /// `(x - mean) / sqrt(variance + epsilon)` over some axes, with no scale or offset.
    LayerNorm(input) {
        attributes {
            /// Ascending, and counted from the front.
            axes: Vec<i32>,
            epsilon: f32,
        }
        infer: layer_norm,
    }
}

fn along_last_axis<T>(_: &T, x: &Inference) -> Result<Vec<Type>> {
    x.like(0, x.at_least(0, 1)?)
}

fn layer_norm(op: &LayerNorm, x: &Inference) -> Result<Vec<Type>> {
    for &axis in &op.axes {
        resolve_axis(axis, x.dims(0).len())?;
    }
    x.like(0, x.dims(0))
}

fn no_image(x: Instance) -> Option<&'static str> {
    (x.rank() != 4).then_some("needs 4 axes")
}
