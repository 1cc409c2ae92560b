//! Plain kernels for every rank and element type. They define what the tuned ones must compute.

pub mod blocks;
pub mod boxes;
pub mod cast;
pub mod convolution;
pub mod detection;
pub mod elementwise;
pub mod fourier;
pub mod indexing;
pub mod matmul;
pub mod movement;
pub mod normalization;
pub mod pooling;
pub mod quantized;
pub mod random;
pub mod recurrent;
pub mod reduction;
pub mod resize;
pub mod scalar;
pub mod search;
