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
    }

    /// The logarithm of the softmax along the last axis.
    LogSoftmax(input) {
        infer: along_last_axis,
        quantize: Quantizing::Range(-16.0, 0.0),
        tflite: builtin(50, "LOG_SOFTMAX"),
    }

    /// Divides by the Euclidean norm along the last axis, or by 1e-6 if that is larger.
    L2Normalization(input) {
        attributes {
            activation: Activation => 0,
        }
        infer: along_last_axis,
        quantize: Quantizing::Range(-1.0, 1.0),
        tflite: builtin_with(11, "L2_NORMALIZATION", First(12)),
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
