//! Rules that make a graph one that LiteRT's kernels accept.

mod composites;

use crate::rule::Rule;

pub(crate) use composites::RULES as COMPOSITES;

/// Rules that fit each builtin to the types, ranks and operands that its kernel takes.
pub(crate) const KERNELS: &[&[Rule]] = &[];
