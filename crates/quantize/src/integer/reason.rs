//! Why an operator stays in float, though integers were asked for.

use std::fmt;

/// Why an operator stays in float, though integers were asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reason {
    NoKernel,
    Target,
    ComputedWeights,
    Division,
    Comparison,
    Overflow,
    MayBeEmpty,
    NoRange,
    Unbounded,
    Sizes,
    Decides,
    Steep,
    Joined,
    Isolated,
}

/// What follows "stays in float, since".
impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoKernel => "LiteRT has no kernel for it in these integers",
            Self::Target => "the target does not take it in these integers",
            Self::ComputedWeights => "its weights or bias are not float constants",
            Self::Division => "the integer kernel fails when a divisor rounds to 0",
            Self::Comparison => "the integer kernel takes numbers within 1/256 to be equal",
            Self::Overflow => "its sum could overflow 32 bits",
            Self::MayBeEmpty => "the integer kernel writes no result when its input is empty",
            Self::NoRange => "nothing shows the range of its tensors",
            Self::Unbounded => "it holds huge or infinite numbers, as guards do",
            Self::Sizes => "it computes with the sizes of tensors",
            Self::Decides => "whole numbers or choices are made from its result",
            Self::Steep => "a quotient, root or logarithm magnifies the error of its small values",
            Self::Joined => "it leads to an output that joins unlike ranges",
            Self::Isolated => "it only moves floats between float operators",
        })
    }
}
