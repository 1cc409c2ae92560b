//! Rules that make a graph smaller or faster, by family.

pub(crate) mod activations;
pub(crate) mod arithmetic;
pub(crate) mod attention;
pub(crate) mod broken;
pub(crate) mod convolution;
pub(crate) mod delegation;
pub(crate) mod dense;
pub(crate) mod depthwise;
pub(crate) mod formulas;
pub(crate) mod fusion;
pub(crate) mod hoisting;
pub(crate) mod moved_scales;
pub(crate) mod needless;
pub(crate) mod normalization;
pub(crate) mod pooling;
pub(crate) mod rearrangements;
pub(crate) mod recurrent;
pub(crate) mod reshapes;
pub(crate) mod resizing;
pub(crate) mod scales;
pub(crate) mod scores;
pub(crate) mod selections;
pub(crate) mod siblings;
pub(crate) mod sinking;
pub(crate) mod sizes;
pub(crate) mod slices;
