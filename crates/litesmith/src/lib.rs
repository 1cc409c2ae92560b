//! Converts models to optimized, quantized `.tflite` files for LiteRT, without TensorFlow.
//!
//! [`convert()`] does the main job, [`inspect()`] says what is in a model, and a [`Runner`] calls
//! one. Each takes a SavedModel's folder, a Keras file, a frozen GraphDef, an ONNX model, MLIR or a
//! `.tflite` file, and tells them apart by their content.
//!
//! ```
//! use litesmith::{Arrays, Options, Runner};
//!
//! # std::env::set_current_dir("../..").unwrap();
//! let converted = litesmith::convert_to_bytes("examples/fashion/model", &Options::new())?;
//! assert_eq!(converted.summary.signatures[0].inputs[0].name, "image");
//!
//! let mut runner = Runner::from_bytes(converted.bytes)?;
//! let outputs = runner.run(&Arrays::read("examples/fashion/samples.npz")?)?;
//! assert_eq!(outputs.get("probabilities").unwrap().shape(), [300, 10]);
//! # Ok::<(), litesmith::Error>(())
//! ```

mod arena;
mod arguments;
mod array;
mod arrays;
mod bench;
mod calibration;
mod census;
mod check;
mod convert;
mod delegation;
mod depfile;
mod destination;
mod embed;
mod error;
mod explain;
mod fallback;
mod fitting;
mod float16;
mod inspect;
mod metadata;
mod module;
mod options;
mod quantization;
mod report;
mod runner;
mod scratch;
mod signature;
mod source;
mod support;
mod target;
mod trace;
mod verify;
mod wire;

pub use arena::Arena;
pub use array::{Array, Element, ElementType};
pub use arrays::Arrays;
pub use bench::{Benchmark, LayerTime, bench};
pub use calibration::{Calibrated, Calibration, Call, Coverage, Statistics, calibrate};
pub use census::{Granularity, OperatorUse, TensorGroup};
pub use check::{Check, CheckStatus};
pub use convert::{Converted, Summary, convert, convert_to_bytes};
pub use delegation::{Delegation, LeftOut, Partition};
pub use destination::check_distinct;
pub use embed::{Embedded, embed};
pub use error::{Error, ErrorKind, Result};
pub use float16::Float16Check;
pub use inspect::{Inspection, inspect};
pub use module::{Module, Pass, passes};
pub use options::{Effort, Options, Precision, Progress};
pub use quantization::Fidelity;
pub use report::report;
pub use runner::Runner;
pub use scratch::abandon;
pub use signature::{Port, Quantization, Signature};
pub use source::Format;
pub use support::{Builtin, Support, support};
pub use target::{TargetSupport, target_support};
pub use verify::{Agreement, Standard, Verification, verify};
pub use wire::{Wire, WireBreak, WireField, inspect_wire};

/// The examples in the manual compile.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;
