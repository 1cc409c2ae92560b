//! The inner loops of windows: a few pixels and vectors of channels, in registers.

#![allow(unsafe_code)]

use super::Pooling;
use crate::tuned::Bounds;
use crate::tuned::vector::portable::Plain;
use crate::tuned::vector::{Instructions, Integers, Narrow, Register, Vector, dispatch, unroll};

/// What the input and the weights hold. The results are words of the same kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Element {
    Float,
    Short,
}

impl Element {
    pub fn size(self) -> usize {
        match self {
            Self::Float => size_of::<f32>(),
            Self::Short => size_of::<i16>(),
        }
    }
}

/// Neighbouring pixels of the output that have the same taps. Distances are in bytes.
#[derive(Clone, Copy)]
pub(super) struct Area<'a> {
    /// The first tap of the first pixel.
    pub input: *const u8,
    /// The weights of the first tap.
    pub weights: *const u8,
    /// For floats.
    pub bias: Option<&'a [f32]>,
    pub output: *mut u8,
    pub channels: usize,
    pub pixels: usize,
    /// How many there are down and across.
    pub taps: [usize; 2],
    /// From a tap to the next down and across, in the input.
    pub steps: [usize; 2],
    /// The same, in the weights.
    pub weight_steps: [usize; 2],
    /// From a pixel's first tap to the next pixel's.
    pub next: usize,
    pub pooling: Option<Pooling>,
    /// For floats.
    pub bounds: Bounds,
}

/// How a type of element is combined.
trait Arithmetic {
    type Register: Register;
    const SIZE: usize;

    /// A whole vector of elements.
    unsafe fn load(from: *const u8) -> Self::Register;
    fn least() -> Self::Register;
    fn bias(area: &Area, channel: usize) -> Self::Register;
    fn greater(a: Self::Register, b: Self::Register) -> Self::Register;
    fn accumulate(x: Self::Register, weight: Self::Register, sum: Self::Register)
    -> Self::Register;
    fn average(sum: Self::Register, count: usize) -> Self::Register;
    fn bound(result: Self::Register, bounds: Bounds) -> Self::Register;
}

struct Floats<V>(V);

impl<V: Vector> Arithmetic for Floats<V> {
    type Register = V;
    const SIZE: usize = size_of::<f32>();

    #[inline(always)]
    unsafe fn load(from: *const u8) -> V {
        // SAFETY: the caller promises a whole vector.
        unsafe { V::load(from, V::LANES) }
    }

    #[inline(always)]
    fn least() -> V {
        V::splat(f32::NEG_INFINITY)
    }

    #[inline(always)]
    fn bias(area: &Area, channel: usize) -> V {
        match area.bias {
            Some(bias) => V::read(&bias[channel..][..V::LANES]),
            None => V::splat(0.0),
        }
    }

    #[inline(always)]
    fn greater(a: V, b: V) -> V {
        a.maximum(b)
    }

    #[inline(always)]
    fn accumulate(x: V, weight: V, sum: V) -> V {
        x.mul_add(weight, sum)
    }

    #[inline(always)]
    fn average(sum: V, count: usize) -> V {
        sum.div(V::splat(count as f32))
    }

    #[inline(always)]
    fn bound(result: V, bounds: Bounds) -> V {
        result.clamp(bounds)
    }
}

struct Shorts<V>(V);

impl<V: Vector> Arithmetic for Shorts<V> {
    type Register = V::Integers;
    const SIZE: usize = size_of::<i16>();

    #[inline(always)]
    unsafe fn load(from: *const u8) -> V::Integers {
        // SAFETY: the caller promises a whole vector.
        let bytes = unsafe { std::slice::from_raw_parts(from, Self::SIZE * V::LANES) };
        Integers::read_narrow(Narrow::I16, bytes)
    }

    #[inline(always)]
    fn least() -> V::Integers {
        Register::splat(i32::MIN)
    }

    #[inline(always)]
    fn bias(_: &Area, _: usize) -> V::Integers {
        Register::splat(0)
    }

    #[inline(always)]
    fn greater(a: V::Integers, b: V::Integers) -> V::Integers {
        a.max(b)
    }

    #[inline(always)]
    fn accumulate(x: V::Integers, weight: V::Integers, sum: V::Integers) -> V::Integers {
        sum.add(x.mul(weight))
    }

    /// To nearest, with ties away from zero.
    #[inline(always)]
    fn average(sum: V::Integers, count: usize) -> V::Integers {
        let (sum, half) = (V::convert(sum), (count / 2) as f32);
        let nudged = sum.if_less(V::splat(0.0), sum.offset(-half), sum.offset(half));
        nudged.div(V::splat(count as f32)).truncate()
    }

    #[inline(always)]
    fn bound(result: V::Integers, _: Bounds) -> V::Integers {
        result
    }
}

impl Area<'_> {
    /// # Safety
    ///
    /// All that the fields describe must be readable and aligned, and for `output` also writable
    /// and not otherwise in use.
    pub unsafe fn compute(&self, instructions: Instructions, element: Element) {
        macro_rules! arithmetic {
            ($arithmetic:ident, $greatest:literal) => {
                match self.channels {
                    // SAFETY: the caller promises the memory, and any channel fills one lane.
                    ..4 => unsafe { self.pixels::<$arithmetic<Plain<f32, 1>>, $greatest>() },
                    channels => dispatch!(instructions.filled_by(channels), V => {
                        // SAFETY: the caller promises the memory, and the channels fill a vector.
                        unsafe { self.pixels::<$arithmetic<V>, $greatest>() }
                    }),
                }
            };
        }
        match (element, self.pooling == Some(Pooling::Maximum)) {
            (Element::Float, false) => arithmetic!(Floats, false),
            (Element::Float, true) => arithmetic!(Floats, true),
            (Element::Short, false) => arithmetic!(Shorts, false),
            (Element::Short, true) => arithmetic!(Shorts, true),
        }
    }

    /// A last tile of pixels or channels that would be short moves back over the one before.
    #[inline(always)]
    unsafe fn pixels<A: Arithmetic, const GREATEST: bool>(self) {
        let (lanes, mut pixel) = (A::Register::LANES, 0);
        macro_rules! channels {
            ($pixels:literal, $vectors:literal) => {{
                let mut channel = 0;
                // SAFETY: each tile lies among the area's pixels and channels.
                unsafe {
                    while channel + $vectors * lanes <= self.channels {
                        self.tile::<A, GREATEST, $pixels, $vectors>(pixel, channel);
                        channel += $vectors * lanes;
                    }
                    while channel < self.channels {
                        self.tile::<A, GREATEST, $pixels, 1>(
                            pixel,
                            channel.min(self.channels - lanes),
                        );
                        channel += lanes;
                    }
                }
                pixel += $pixels;
            }};
        }
        while self.pixels >= 4 && pixel + 1 < self.pixels {
            pixel = pixel.min(self.pixels - 4);
            channels!(4, 2);
        }
        while pixel < self.pixels {
            channels!(1, 4);
        }
    }

    #[inline(always)]
    unsafe fn tile<
        A: Arithmetic,
        const GREATEST: bool,
        const PIXELS: usize,
        const VECTORS: usize,
    >(
        &self,
        pixel: usize,
        channel: usize,
    ) {
        let lanes = A::Register::LANES;
        let mut results = [[A::least(); PIXELS]; VECTORS];
        if !GREATEST {
            unroll!(vector < VECTORS => results[vector] = [A::bias(self, channel + vector * lanes); PIXELS]);
        }
        let mut row = self
            .input
            .wrapping_add(pixel * self.next + channel * A::SIZE);
        let mut weight_row = self.weights.wrapping_add(channel * A::SIZE);
        for _ in 0..self.taps[0] {
            let (mut tap, mut weights) = (row, weight_row);
            for _ in 0..self.taps[1] {
                // SAFETY: these are taps of the area's pixels, and their weights.
                unroll!(vector < VECTORS => unsafe {
                    let weight = A::load(weights.add(vector * lanes * A::SIZE));
                    let mut from = tap.add(vector * lanes * A::SIZE);
                    unroll!(at < PIXELS => {
                        let (x, result) = (A::load(from), results[vector][at]);
                        results[vector][at] = if GREATEST { A::greater(result, x) } else { A::accumulate(x, weight, result) };
                        from = from.wrapping_add(self.next);
                    });
                });
                (tap, weights) = (
                    tap.wrapping_add(self.steps[1]),
                    weights.wrapping_add(self.weight_steps[1]),
                );
            }
            (row, weight_row) = (
                row.wrapping_add(self.steps[0]),
                weight_row.wrapping_add(self.weight_steps[0]),
            );
        }
        if !GREATEST && self.pooling.is_some() {
            let count = self.taps[0] * self.taps[1];
            unroll!(vector < VECTORS => unroll!(at < PIXELS => results[vector][at] = A::average(results[vector][at], count)));
        }
        // SAFETY: these are results of the area.
        unroll!(at < PIXELS => unsafe {
            let to = self.output.add(((pixel + at) * self.channels + channel) * size_of::<u32>());
            unroll!(vector < VECTORS => A::bound(results[vector][at], self.bounds).store(to.add(vector * lanes * size_of::<u32>()), lanes));
        });
    }
}
