//! The quantizer's inputs and results, in the terms of the public API.

use litesmith_quantize::Report;
use serde::Serialize;

use crate::{Error, ErrorKind, explain};

/// How closely an output of a quantized model follows the float model's.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Fidelity {
    /// The key of the signature.
    pub signature: String,
    /// The name of the output.
    pub output: String,
    /// The ratio of signal to noise, in decibels.
    pub sqnr_db: f64,
    /// The same for each part, in order, if the output joins several tensors.
    pub parts_sqnr_db: Vec<f64>,
    /// How many samples it was measured on.
    pub samples: usize,
}

impl Fidelity {
    pub(crate) fn all_of(report: &Report) -> impl Iterator<Item = Self> {
        report.fidelity.iter().map(|fidelity| Self {
            signature: fidelity.signature.clone(),
            output: fidelity.output.clone(),
            sqnr_db: fidelity.whole,
            parts_sqnr_db: fidelity.parts.clone(),
            samples: fidelity.samples,
        })
    }
}

pub(crate) fn explain(error: litesmith_quantize::Error) -> Error {
    use litesmith_quantize::Error::*;
    match error {
        Run(cause) => explain::running(cause),
        Request { message, help } => Error::new(ErrorKind::Options, message).with_help(help),
        Unreached { ref fidelity, .. } => {
            let line = |each: &litesmith_quantize::Fidelity| {
                let least = each.parts.iter().copied().fold(each.whole, f64::min);
                format!("{:?} of {:?}: {least:.1} dB", each.output, each.signature)
            };
            Error::new(ErrorKind::Check, error.to_string()).with_details(fidelity.iter().map(line))
.with_help("ask for less, leave the inputs and outputs in float32, or convert without quantizing")
        }
        Cancelled => Error::new(ErrorKind::Cancelled, error.to_string()),
        Internal(_) => Error::new(ErrorKind::Internal, error.to_string()),
    }
}
