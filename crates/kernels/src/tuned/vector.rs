//! Vectors of floats, so that a kernel is written once and compiled for each instruction set.
//!
//! Code that is generic over [`Vector`] must be `#[inline(always)]`, and must keep vectors out of
//! closures: only what is inlined into [`Instructions::run`] gets the wider instructions.

mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

use super::Bounds;

/// The most lanes that any vector has.
pub(super) const MOST_LANES: usize = 16;

/// A register of floats.
pub(super) trait Vector: Copy {
    const LANES: usize;

    fn splat(value: f32) -> Self;
    /// The first values. If there are too few, the other lanes are zero.
    fn read(values: &[f32]) -> Self;
    /// Sets the first values, as many as there are room for.
    fn write(self, values: &mut [f32]);
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn div(self, other: Self) -> Self;
    /// `self * factor + term`.
    fn mul_add(self, factor: Self, term: Self) -> Self;
    fn sqrt(self) -> Self;
    /// The greater lane, or that of `other` if either is a NaN.
    fn max(self, other: Self) -> Self;
    /// The lesser lane, or that of `other` if either is a NaN.
    fn min(self, other: Self) -> Self;
    /// `then` where `self < other`, else `otherwise`.
    fn if_less(self, other: Self, then: Self, otherwise: Self) -> Self;
    /// `self`, but `probe` where that is a NaN.
    fn or_nan(self, probe: Self) -> Self;
    /// 2 to the power of a whole number from -126 to 127.
    fn exp2(self) -> Self;

    #[inline(always)]
    fn scale(self, factor: f32) -> Self {
        self.mul(Self::splat(factor))
    }

    #[inline(always)]
    fn offset(self, term: f32) -> Self {
        self.add(Self::splat(term))
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self.max(self.scale(-1.0)).offset(0.0)
    }

    /// The greater lane, or a NaN if either is one.
    #[inline(always)]
    fn maximum(self, other: Self) -> Self {
        self.max(other).or_nan(self)
    }

    /// A NaN stays one.
    #[inline(always)]
    fn clamp(self, [least, greatest]: Bounds) -> Self {
        Self::splat(greatest).min(Self::splat(least).max(self))
    }

    /// Combines the lanes, in order.
    #[inline(always)]
    fn fold(self, combine: impl Fn(f32, f32) -> f32) -> f32 {
        let mut lanes = [0.0; MOST_LANES];
        self.write(&mut lanes);
        lanes[1..Self::LANES]
            .iter()
            .copied()
            .fold(lanes[0], combine)
    }
}

/// Sets `$output` to `$result`, a vector at a time, with each `$x` read from its `$input`.
macro_rules! for_vectors {
    ($output:expr $(, $x:ident in $input:expr)* => $result:expr) => {{
        let count = $output.len();
        $(let $x = &$input[..count];)*
        let mut at = 0;
        // Whole vectors have a loop of their own, which needs no masks.
        while count - at >= V::LANES {
            $(let $x = V::read(&$x[at..][..V::LANES]);)*
            $result.write(&mut $output[at..][..V::LANES]);
            at += V::LANES;
        }
        if at < count {
            $(let $x = V::read(&$x[at..]);)*
            $result.write(&mut $output[at..]);
        }
    }};
}

pub(super) use for_vectors;

/// Work that is generic over the vector.
pub(super) trait Task {
    fn run<V: Vector>(self);
}

/// An instruction set that this processor has.
#[derive(Debug, Clone, Copy, Default)]
pub(super) enum Instructions {
    #[cfg(target_arch = "x86_64")]
    X86(x86::Extension),
    /// Four lanes, which the compiler turns into SSE2 or NEON.
    #[default]
    Portable,
    /// As many lanes as AVX-512, so that any processor tests kernels at that width.
    #[cfg(test)]
    Emulated,
}

impl Instructions {
    /// The widest first.
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let wide = x86::Extension::available().map(Self::X86);
        #[cfg(not(target_arch = "x86_64"))]
        let wide = std::iter::empty();
        #[cfg(test)]
        let wide = wide.chain([Self::Emulated]);
        wide.chain([Self::Portable])
    }

    pub fn lanes(self) -> usize {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::X86(extension) => extension.lanes(),
            Self::Portable => portable::Plain::<4>::LANES,
            #[cfg(test)]
            Self::Emulated => MOST_LANES,
        }
    }

    pub fn run(self, task: impl Task) {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::X86(extension) => extension.run(task),
            Self::Portable => task.run::<portable::Plain<4>>(),
            #[cfg(test)]
            Self::Emulated => task.run::<portable::Plain<MOST_LANES>>(),
        }
    }
}
