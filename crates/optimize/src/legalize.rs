//! Rules that make a graph one that LiteRT's kernels accept.

mod axes;
mod broadcasts;
mod complex;
mod composites;
mod empty;
mod fake_quant;
pub(crate) mod fitting;
mod forms;
mod integers;
mod site;
mod slices;
mod types;

use crate::rule::Rule;

pub(crate) use composites::RULES as COMPOSITES;
pub(crate) use fake_quant::{ON_WEIGHTS as SNAP_WEIGHTS, RULES as FAKE_QUANT};

/// Rules that fit each builtin to the types, ranks and operands that its kernel takes. Those
/// that are exact come before those that may lose precision.
pub(crate) const KERNELS: &[&[Rule]] = &[
    empty::RULES,
    forms::RULES,
    slices::RULES,
    integers::RULES,
    complex::RULES,
    types::RULES,
    broadcasts::RULES,
    axes::RULES,
    types::LAST_RESORT,
];
