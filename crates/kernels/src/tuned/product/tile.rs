//! The inner loop of products: tiles of sums that stay in registers.
//!
//! Both matrices are read in 32-bit words, which hold a float, two 16-bit integers or four bytes,
//! so one loop serves every type.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

use crate::tuned::vector::{
    Instructions, Integers, MOST_LANES, Register, Vector, portable, unroll,
};
#[cfg(target_arch = "x86_64")]
use crate::tuned::vector::{avx2, avx512};
use crate::tuned::{Bounds, Memory};

/// The bytes in a word.
pub(super) const WORD: usize = 4;

/// What a word holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Word {
    Float,
    /// Distances from the zero points.
    Shorts,
    /// Unsigned in the input and signed in the weights.
    Bytes,
}

impl Word {
    /// The bytes in an element.
    pub fn width(self) -> usize {
        match self {
            Self::Float => 4,
            Self::Shorts => 2,
            Self::Bytes => 1,
        }
    }

    /// The elements in a word.
    pub fn elements(self) -> usize {
        WORD / self.width()
    }
}

/// Consecutive elements of each row of the left matrix.
#[derive(Debug, Clone, Copy)]
pub(super) struct Segment {
    /// How many bytes after the row's start it lies.
    pub input: usize,
    /// How many words it fills. What follows its last element meets weights of zero.
    pub words: usize,
    pub elements: usize,
    /// How many weights after a column's start its first weight lies, before they are packed.
    pub weights: usize,
}

/// The vectors in the widest panel of weights. Six rows of them fill three quarters of the
/// registers.
pub(super) fn widest(instructions: Instructions) -> usize {
    match instructions {
        #[cfg(target_arch = "x86_64")]
        Instructions::Avx512(_) => 4,
        _ => PORTABLE_WIDEST,
    }
}

const PORTABLE_WIDEST: usize = if cfg!(target_arch = "aarch64") { 4 } else { 2 };

/// A number of rows that tiles of every full height divide.
pub(super) const EVEN_ROWS: usize = 24;

/// The most rows in a strip.
pub(super) const MOST_ROWS: usize = 11 * EVEN_ROWS;

/// The columns in the widest panel of any processor.
pub(super) const MOST_COLUMNS: usize = 4 * MOST_LANES;

/// Rows of the left matrix, and the rows of one panel that go with their `segments`.
pub(super) struct Strip<'a> {
    pub input: *const u8,
    /// The byte of `input` at which each row starts.
    pub sources: &'a [u32],
    pub segments: &'a [Segment],
    /// For each word of the segments, a word for each lane of `vectors`.
    pub weights: *const u8,
    pub vectors: usize,
    /// The vectors that each row's sums start from, or `None` to go on from those in the output.
    pub initial: Option<*const u8>,
    pub output: *mut u8,
    /// The word of `output` at which each row starts.
    pub targets: &'a [u32],
    /// The lanes of the last vector that belong to the output.
    pub last_lanes: usize,
    /// For floats.
    pub bounds: Bounds,
}

/// How words are multiplied.
trait Arithmetic: Copy {
    type Register: Register;

    fn step(
        self,
        input: Self::Register,
        weights: Self::Register,
        sums: Self::Register,
    ) -> Self::Register;

    #[inline(always)]
    fn bound(self, sums: Self::Register, _: Bounds) -> Self::Register {
        sums
    }
}

#[derive(Clone, Copy)]
struct Floats<V>(PhantomData<V>);

impl<V: Vector> Arithmetic for Floats<V> {
    type Register = V;

    #[inline(always)]
    fn step(self, input: V, weights: V, sums: V) -> V {
        input.mul_add(weights, sums)
    }

    #[inline(always)]
    fn bound(self, sums: V, bounds: Bounds) -> V {
        sums.clamp(bounds)
    }
}

#[derive(Clone, Copy)]
struct Shorts<I>(PhantomData<I>);

impl<I: Integers> Arithmetic for Shorts<I> {
    type Register = I;

    #[inline(always)]
    fn step(self, input: I, weights: I, sums: I) -> I {
        sums.add(input.dot_halves(weights))
    }
}

#[cfg(target_arch = "x86_64")]
macro_rules! bytes {
    ($($extension:ident)*) => {$(
        impl Arithmetic for $extension::Vnni {
            type Register = $extension::Ints;

            #[inline(always)]
            fn step(self, input: Self::Register, weights: Self::Register, sums: Self::Register) -> Self::Register {
                self.dot_bytes(input, weights, sums)
            }
        }
    )*};
}

#[cfg(target_arch = "x86_64")]
bytes!(avx2 avx512);

/// Keeps a tile in a function of its own, so that the loops around it claim none of its registers.
struct Apart;

impl Apart {
    #[inline(never)]
    fn run(self, work: impl FnOnce()) {
        work();
    }
}

impl Strip<'_> {
    /// Initial sums for any panel.
    pub const ZEROS: *const u8 = std::ptr::from_ref(&[0_u32; MOST_COLUMNS]).cast();

    /// Targets for rows that lie [`MOST_COLUMNS`] apart.
    pub fn even_targets(rows: usize) -> &'static [u32] {
        static TARGETS: [u32; MOST_ROWS] = {
            let (mut targets, mut row) = ([0; MOST_ROWS], 0);
            while row < MOST_ROWS {
                targets[row] = (row * MOST_COLUMNS) as u32;
                row += 1;
            }
            targets
        };
        &TARGETS[..rows]
    }

    /// Sets each row of the output to its initial sums plus its products.
    ///
    /// # Safety
    ///
    /// All that the fields describe must be readable, aligned for words but for `input`, and for
    /// `output` also writable and not otherwise in use.
    pub unsafe fn compute(&self, instructions: Instructions, word: Word) {
        // Each pair is a panel's width, and the height of its full tiles.
        macro_rules! tiles {
            ($runner:expr, $arithmetic:expr, $widest:expr, $($width:literal x $height:literal),*) => {
                match self.vectors {
                    $($width if const { $width <= $widest } => {
                        let count = self.sources.len();
                        let full = match count % $height {
                            rest @ ..=4 => count - rest,
                            _ => count,
                        };
                        if full > 0 {
                            tiles!($runner, $arithmetic, $height, $width, 0..full);
                        }
                        match count - full {
                            0 => {}
                            1 => tiles!($runner, $arithmetic, 1, $width, full..count),
                            _ => tiles!($runner, $arithmetic, 4, $width, full..count),
                        }
                    })*
                    _ => unreachable!("panels are no wider than `widest` says"),
                }
            };
            ($runner:expr, $arithmetic:expr, $height:literal, $width:literal, $rows:expr) => {
                // SAFETY: the caller promises what the tiles need.
                $runner.run(#[inline(always)] || unsafe {
                    self.tiles::<_, $height, $width>($arithmetic, $rows);
                })
            };
        }
        macro_rules! words {
            ($runner:expr, $floats:ty, $($shapes:tt)*) => {
                match word {
                    Word::Float => tiles!($runner, Floats::<$floats>(PhantomData), $($shapes)*),
                    Word::Shorts => {
                        let shorts = Shorts::<<$floats as Vector>::Integers>(PhantomData);
                        tiles!($runner, shorts, $($shapes)*)
                    }
                    Word::Bytes => unreachable!("bytes are packed only for instructions that take them"),
                }
            };
        }
        match instructions {
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512(extension) => match (extension.vnni(), word) {
                (Some(vnni), Word::Bytes) => tiles!(vnni, vnni, 4, 1 x 8, 2 x 8, 3 x 8, 4 x 6),
                _ => words!(extension, avx512::Floats, 4, 1 x 8, 2 x 8, 3 x 8, 4 x 6),
            },
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2(extension) => match (extension.vnni(), word) {
                (Some(vnni), Word::Bytes) => tiles!(vnni, vnni, 2, 1 x 8, 2 x 6),
                _ => words!(extension, avx2::Floats, 2, 1 x 8, 2 x 6),
            },
            Instructions::Portable => {
                words!(Apart, portable::Plain<f32, 4>, PORTABLE_WIDEST, 1 x 8, 2 x 6, 3 x 8, 4 x 6);
            }
        }
    }

    /// Computes `rows`, `HEIGHT` at a time. A last tile that is short repeats its last row.
    #[inline(always)]
    unsafe fn tiles<A: Arithmetic, const HEIGHT: usize, const WIDTH: usize>(
        &self,
        arithmetic: A,
        rows: Range<usize>,
    ) {
        let lanes = A::Register::LANES;
        let (vector, zero) = (
            lanes * WORD,
            A::Register::splat(bytemuck::Zeroable::zeroed()),
        );
        let (sources, targets) = (&self.sources[..rows.end], &self.targets[..rows.end]);
        let Self {
            input,
            output,
            initial,
            last_lanes,
            bounds,
            segments,
            ..
        } = *self;
        let words: usize = segments.iter().map(|segment| segment.words).sum();
        let row = |first: usize, at: usize| first.wrapping_add(at).min(rows.end.wrapping_sub(1));
        let lanes_in = |at: usize| if at + 1 < WIDTH { lanes } else { last_lanes };
        for (number, first) in (rows.start / HEIGHT..).zip(rows.clone().step_by(HEIGHT)) {
            // The first few tiles each fetch a part of the weights that come next.
            let fetched = if number < WIDTH * vector / Memory::LINE {
                WIDTH * vector + number * Memory::LINE
            } else {
                0
            };
            let mut ahead = self.weights.wrapping_add(fetched * words);
            let mut weights = self.weights;
            let mut sums = [[zero; WIDTH]; HEIGHT];
            // SAFETY: every access is to what the fields describe.
            unsafe {
                match initial {
                    Some(initial) => unroll!(column < WIDTH => {
                        let initial = A::Register::load(initial.add(column * vector), lanes);
                        unroll!(at < HEIGHT => sums[at][column] = initial);
                    }),
                    None => unroll!(at < HEIGHT => {
                        let from = output.add(targets[row(first, at)] as usize * WORD);
                        unroll!(column < WIDTH => {
                            sums[at][column] = A::Register::load(from.add(column * vector), lanes_in(column));
                        });
                    }),
                }
                let mut starts = [input; HEIGHT];
                unroll!(at < HEIGHT => starts[at] = input.add(sources[row(first, at)] as usize));
                for segment in segments {
                    let mut place = segment.input;
                    for _ in 0..segment.words {
                        let mut panel = [zero; WIDTH];
                        unroll!(column < WIDTH => panel[column] = A::Register::load(weights.add(column * vector), lanes));
                        if const { WIDTH > 1 } {
                            prefetch(ahead);
                        }
                        unroll!(at < HEIGHT => {
                            let word = starts[at].add(place).cast::<<A::Register as Register>::Lane>();
                            let word = A::Register::splat(word.read_unaligned());
                            unroll!(column < WIDTH => sums[at][column] = arithmetic.step(word, panel[column], sums[at][column]));
                        });
                        place = place.wrapping_add(WORD);
                        weights = weights.add(WIDTH * vector);
                        ahead = ahead.wrapping_add(Memory::LINE);
                    }
                }
                unroll!(at < HEIGHT => {
                    let to = output.add(targets[row(first, at)] as usize * WORD);
                    unroll!(column < WIDTH => {
                        arithmetic.bound(sums[at][column], bounds).store(to.add(column * vector), lanes_in(column));
                    });
                });
            }
        }
    }
}

/// Asks for a cache line to be brought near, if there is one at this address.
#[inline(always)]
fn prefetch(address: *const u8) {
    // SAFETY: a prefetch is only a hint, at any address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
