//! Kernels for quantized arrays. Integer results equal those of a runtime's reference kernels.

pub mod activation;
pub mod arithmetic;
pub mod conversion;
pub mod micro_lstm;
pub mod normalization;
pub mod product;
pub mod recurrent;
pub mod reduction;
mod table;

/// Whose integer arithmetic quantized operators follow. An operator that only one of the runtimes
/// has follows that one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Rounding {
    /// LiteRT's reference kernels.
    #[default]
    LiteRt,
    /// TFLite Micro's reference kernels.
    Micro,
}
