//! Vector registers, so that a kernel is written once and compiled for each instruction set.
//!
//! Code that is generic over them must be `#[inline(always)]`, and must keep them out of closures:
//! only what is inlined into the body of a [`dispatch!`] gets the wider instructions.

#[cfg(target_arch = "x86_64")]
pub(super) mod avx2;
#[cfg(target_arch = "x86_64")]
pub(super) mod avx512;
pub(super) mod portable;

use bytemuck::Pod;

use super::Bounds;

/// The most lanes that any register has.
pub(super) const MOST_LANES: usize = 16;

/// A register of 32-bit lanes.
pub(super) trait Register: Copy {
    type Lane: Pod;
    const LANES: usize;

    fn splat(value: Self::Lane) -> Self;
    /// The first values. If there are too few, the other lanes are zero.
    fn read(values: &[Self::Lane]) -> Self;
    /// Sets the first values, as many as there are room for.
    fn write(self, values: &mut [Self::Lane]);
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    /// The greater lane, or that of `other` if either is a NaN.
    fn max(self, other: Self) -> Self;
    /// The lesser lane, or that of `other` if either is a NaN.
    fn min(self, other: Self) -> Self;

    /// [`Self::read`], of `count` lanes.
    ///
    /// # Safety
    ///
    /// They must be aligned and readable.
    #[allow(unsafe_code)]
    #[inline(always)]
    unsafe fn load(from: *const u8, count: usize) -> Self {
        // SAFETY: the caller promises it.
        Self::read(unsafe { std::slice::from_raw_parts(from.cast(), count) })
    }

    /// [`Self::write`], of `count` lanes.
    ///
    /// # Safety
    ///
    /// They must be aligned, writable and not otherwise in use.
    #[allow(unsafe_code)]
    #[inline(always)]
    unsafe fn store(self, to: *mut u8, count: usize) {
        // SAFETY: the caller promises it.
        self.write(unsafe { std::slice::from_raw_parts_mut(to.cast(), count) });
    }
}

/// A register of floats.
pub(super) trait Vector: Register<Lane = f32> {
    /// The register of as many integers.
    type Integers: Integers;

    fn div(self, other: Self) -> Self;
    /// `self * factor + term`.
    fn mul_add(self, factor: Self, term: Self) -> Self;
    fn sqrt(self) -> Self;
    /// `then` where `self < other`, else `otherwise`.
    fn if_less(self, other: Self, then: Self, otherwise: Self) -> Self;
    /// `self`, but `probe` where that is a NaN.
    fn or_nan(self, probe: Self) -> Self;
    /// 2 to the power of a whole number from -126 to 127.
    fn exp2(self) -> Self;
    /// The lanes of the two in turn.
    fn zip(self, other: Self) -> [Self; 2];
    /// Whether any lane is less than that of `other`.
    fn any_less(self, other: Self) -> bool;
    /// The whole parts, which must fit.
    fn truncate(self) -> Self::Integers;
    fn convert(integers: Self::Integers) -> Self;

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

    /// The nearest whole numbers, up to 2^22. The sum with `1.5 * 2^23` has no bits for a fraction.
    #[inline(always)]
    fn round(self) -> Self {
        self.offset(12_582_912.0).offset(-12_582_912.0)
    }

    /// The nearest integers, with ties away from zero. They must fit.
    #[inline(always)]
    fn round_away(self) -> Self::Integers {
        // A whole half would carry the number just below it up to 1.
        let half = 0.5_f32.next_down();
        let nudge = self.if_less(Self::splat(0.0), Self::splat(-half), Self::splat(half));
        self.add(nudge).truncate()
    }

    #[inline(always)]
    fn first(self) -> f32 {
        let mut lanes = [0.0; MOST_LANES];
        self.write(&mut lanes);
        lanes[0]
    }
}

/// An element type of quantized tensors.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Narrow {
    I8,
    U8,
    I16,
}

impl Narrow {
    /// The bytes in an element.
    #[inline(always)]
    pub fn size(self) -> usize {
        if self == Self::I16 { 2 } else { 1 }
    }

    /// The least and greatest element.
    pub fn range(self) -> [i32; 2] {
        match self {
            Self::I8 => [-128, 127],
            Self::U8 => [0, 255],
            Self::I16 => [-32768, 32767],
        }
    }

    /// The element at a position.
    #[inline(always)]
    pub fn get(self, bytes: &[u8], at: usize) -> i32 {
        match self {
            Self::I8 => bytes[at].cast_signed().into(),
            Self::U8 => bytes[at].into(),
            Self::I16 => i16::from_le_bytes([bytes[2 * at], bytes[2 * at + 1]]).into(),
        }
    }

    /// Sets the element at a position to a value that fits.
    #[inline(always)]
    pub fn set(self, bytes: &mut [u8], at: usize, value: i32) {
        match self {
            Self::I8 | Self::U8 => bytes[at] = value as u8,
            Self::I16 => bytes[2 * at..][..2].copy_from_slice(&(value as i16).to_le_bytes()),
        }
    }
}

/// A register of 32-bit integers, whose arithmetic wraps.
pub(super) trait Integers: Register<Lane = i32> {
    /// By 0 to 31 bits.
    fn shift_left(self, bits: Self) -> Self;
    /// By 0 to 31 bits, keeping the sign.
    fn shift_right(self, bits: Self) -> Self;
    /// `self * other / 2^31`, with ties rounded up.
    fn multiply_high(self, other: Self) -> Self;
    /// The high half of `self * factor + term` in 64 bits, given the low and high halves of `term`.
    fn multiply_add_high(self, factor: Self, low: Self, high: Self) -> Self;
    /// The sum of the products of each lane's two 16-bit halves.
    fn dot_halves(self, other: Self) -> Self;
    /// The first elements. If there are too few, the other lanes are zero.
    fn read_narrow(narrow: Narrow, bytes: &[u8]) -> Self;
    /// Sets the first elements, as many as there are room for, to lanes that fit in them.
    fn write_narrow(self, narrow: Narrow, bytes: &mut [u8]);
}

/// An instruction set that this processor has.
#[derive(Debug, Clone, Copy)]
pub(super) enum Instructions {
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Extension),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Extension),
    /// Four lanes, which the compiler turns into SSE2 or NEON.
    Portable,
}

impl Instructions {
    /// The fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let wide = avx512::Extension::available()
            .map(Self::Avx512)
            .chain(avx2::Extension::available().map(Self::Avx2));
        #[cfg(not(target_arch = "x86_64"))]
        let wide = std::iter::empty();
        wide.chain([Self::Portable])
    }

    pub fn lanes(self) -> usize {
        dispatch!(self, V => V::LANES)
    }

    /// Whether one instruction sums the products of four bytes.
    pub fn multiplies_bytes(self) -> bool {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(extension) => extension.vnni().is_some(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(extension) => extension.vnni().is_some(),
            Self::Portable => false,
        }
    }

    /// Replaces leading bytes by those of `table` that they number, and returns the rest.
    pub fn look_up<'a>(self, table: &[u8; 256], bytes: &'a mut [u8]) -> &'a mut [u8] {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(extension) => extension.look_up(table, bytes),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(extension) => extension.look_up(table, bytes),
            Self::Portable => {
                let _ = table;
                bytes
            }
        }
    }

    /// These instructions, or the next narrower whose registers `count` elements fill.
    pub fn filled_by(self, count: usize) -> Self {
        match self {
            _ if self.lanes() <= count => self,
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(extension) => {
                Self::Avx2(avx2::Extension::within(extension)).filled_by(count)
            }
            _ => Self::Portable,
        }
    }
}

/// Evaluates `$body` with `$V` as the [`Vector`] of `$instructions`, and compiled for them.
///
/// Only this and the tiles of products name the x86 registers, so their instructions run only on a
/// processor that has them.
macro_rules! dispatch {
    ($instructions:expr, $V:ident => $body:expr) => {
        match $instructions {
            #[cfg(target_arch = "x86_64")]
            $crate::tuned::vector::Instructions::Avx512(extension) => extension.run(
                #[inline(always)]
                || {
                    #[allow(unused)]
                    type $V = $crate::tuned::vector::avx512::Floats;
                    $body
                },
            ),
            #[cfg(target_arch = "x86_64")]
            $crate::tuned::vector::Instructions::Avx2(extension) => extension.run(
                #[inline(always)]
                || {
                    #[allow(unused)]
                    type $V = $crate::tuned::vector::avx2::Floats;
                    $body
                },
            ),
            $crate::tuned::vector::Instructions::Portable => {
                #[allow(unused)]
                type $V = $crate::tuned::vector::portable::Plain<f32, 4>;
                $body
            }
        }
    };
}

/// Runs `$body` with each `$at` below the constant `$count`, which is at most 8, or else is a
/// register's lanes. A loop that the compiler left rolled would keep an array of registers in memory.
macro_rules! unroll {
    ($at:ident < $V:ident::LANES => $body:expr) => {
        unroll!($at, $V::LANES, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($at:ident < $count:expr => $body:expr) => {
        unroll!($at, $count, $body, 0 1 2 3 4 5 6 7)
    };
    ($at:ident, $count:expr, $body:expr, $($number:literal)*) => {{$(
        if const { $number < $count } {
            let $at = $crate::tuned::vector::position($number);
            $body;
        }
    )*}};
}

/// Keeps the compiler from refusing an index in a branch of [`unroll!`] that is never taken.
#[inline(always)]
pub(super) fn position(at: usize) -> usize {
    at
}

/// Sets `$output` to `$result`, a vector at a time. Each `$x` is read from its `$input`, and `$old`
/// from the output.
macro_rules! for_vectors {
    ($output:expr $(, $x:ident in $input:expr)* => |$old:pat_param| $result:expr) => {{
        let count = $output.len();
        $(let $x = &$input[..count];)*
        let mut at = 0;
        // Whole vectors have a loop of their own, which needs no masks.
        for output in $output.chunks_exact_mut(V::LANES) {
            $(let $x = V::read(&$x[at..][..V::LANES]);)*
            let $old = V::read(output);
            $result.write(output);
            at += V::LANES;
        }
        if at < count {
            $(let $x = V::read(&$x[at..]);)*
            let $old = V::read(&$output[at..]);
            $result.write(&mut $output[at..]);
        }
    }};
}

/// Defines methods by intrinsics that touch only registers.
#[cfg(target_arch = "x86_64")]
macro_rules! intrinsics {
    ($($name:ident($first:ident $(, $rest:ident)*) = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self $(, $rest: Self)*) -> Self {
            let $first = self.0;
            $(let $rest = $rest.0;)*
            // SAFETY: the processor has the extension, as `dispatch!` explains.
            Self(unsafe { $body })
        }
    )*};
}

#[cfg(target_arch = "x86_64")]
use intrinsics;
pub(super) use {dispatch, for_vectors, unroll};
