//! Kernels for quantized arrays. Integer results equal those of LiteRT's reference kernels.

pub mod activation;
pub mod arithmetic;
pub mod conversion;
pub mod normalization;
pub mod product;
pub mod recurrent;
mod table;
