//! Turning a product's sums of integers into its results.

#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::cast_slice_mut;

use super::multipliers::{Columns, Factor};
use super::{Dynamic, Store};
use crate::reference::quantized::product::Rescale;
use crate::tuned::product::Numbers;
use crate::tuned::vector::{
    Instructions, Integers, MOST_LANES, Narrow, Register, Vector, dispatch,
};
use crate::tuned::{Bounds, Shared, cells};

/// Rows of sums, and where their results go.
pub(in crate::tuned) struct Patch<'a> {
    /// How far apart the rows of sums lie. Each can be read in whole vectors.
    pub stride: usize,
    /// The channels of a row.
    pub channels: Range<usize>,
    /// The element of the whole output at which the part that is written to starts.
    pub origin: usize,
    /// The element of that part that `targets` count from.
    pub start: usize,
    pub targets: &'a [u32],
    /// The inputs of the product's kernel.
    pub inputs: &'a [&'a [u8]],
}

/// For each channel, a bias and a factor.
pub(in crate::tuned) enum Finish {
    /// Where no step can leave 32 bits.
    Vectors { method: Method, store: Store },
    /// As the reference kernel does it.
    Scalars {
        channels: Vec<(i64, Rescale)>,
        store: Store,
    },
    /// To floats.
    Dynamic {
        scales: Vec<f32>,
        bounds: Bounds,
        /// The elements of the output that share a scale of the input, and how many scales there are.
        part: usize,
        parts: usize,
    },
}

/// What is done to a vector of sums before it is stored.
pub(in crate::tuned) enum Method {
    Nothing,
    Rescale(Columns<5>),
    /// Where no result is below zero.
    Rectify(Columns<4>),
}

impl Finish {
    /// For `count` sums in rows of `channels`, none of a magnitude above `greatest`.
    pub fn new(
        numbers: &Numbers,
        bounds: Bounds,
        [count, channels]: [usize; 2],
        greatest: usize,
    ) -> Option<Self> {
        let scales = numbers.weights()?.scales(channels)?;
        match numbers {
            Numbers::Real => None,
            Numbers::Integer(integer) => {
                let bias = match integer.bias.len() {
                    0 => vec![0; channels],
                    len => (len == channels).then(|| integer.bias.clone())?,
                };
                let (from, to) = (integer.input.scale, integer.output.scale);
                let rescale = |scale| {
                    integer
                        .requantization
                        .rescale([from, scale, to], integer.wide)
                };
                let channels = bias.into_iter().zip(scales.into_iter().map(rescale));
                Some(Self::rescaling(
                    channels.collect(),
                    integer.output.store(bounds),
                    greatest,
                ))
            }
            &Numbers::Dynamic(Dynamic { parts, .. }) => {
                let fits =
                    i32::try_from(greatest).is_ok() && count.is_multiple_of(parts * channels);
                fits.then(|| Self::Dynamic {
                    scales,
                    bounds,
                    part: count / parts,
                    parts,
                })
            }
        }
    }

    /// Only stores the sums.
    pub fn storing(store: Store) -> Self {
        let method = Method::Nothing;
        Self::Vectors { method, store }
    }

    fn rescaling(channels: Vec<(i64, Rescale)>, store: Store, greatest: usize) -> Self {
        let narrow = |&(bias, rescale): &(i64, Rescale)| match rescale {
            Rescale::Twice(multiplier) => {
                let (factor, _) = Factor::new(
                    multiplier,
                    bias.unsigned_abs().checked_add(greatest as u64)?,
                )?;
                Some((bias as i32, factor))
            }
            Rescale::Wide(_) | Rescale::Float(_) => None,
        };
        let Some(factors) = channels.iter().map(narrow).collect::<Option<Vec<_>>>() else {
            return Self::Scalars { channels, store };
        };
        let rectifiers =
            (store.bounds[0] >= store.zero_point).then(|| Columns::of_rectifiers(&factors));
        let method = match rectifiers.flatten() {
            Some(rectifiers) => Method::Rectify(rectifiers),
            None => Method::Rescale(Columns::of_factors(&factors)),
        };
        Self::Vectors { method, store }
    }

    /// The bytes in a result.
    pub fn width(&self) -> usize {
        match self {
            Self::Vectors { store, .. } | Self::Scalars { store, .. } => store.narrow.size(),
            Self::Dynamic { .. } => size_of::<f32>(),
        }
    }

    /// Sets the results of a patch.
    ///
    /// # Safety
    ///
    /// Nothing else may use them meanwhile.
    pub unsafe fn apply(
        &self,
        instructions: Instructions,
        sums: &[i32],
        patch: &Patch,
        output: &Shared,
    ) {
        let results = Results {
            patch,
            output,
            width: self.width(),
        };
        dispatch!(instructions, V => match self {
            Self::Vectors { method, store } => results.vectors::<<V as Vector>::Integers>(sums, method, *store),
            Self::Scalars { channels, store } => results.scalars(sums, channels, *store),
            Self::Dynamic { scales, bounds, part, parts } => {
                let ranges = cells::<f32>(patch.inputs[3]);
                results.floats::<V>(sums, scales, &ranges[ranges.len() - parts..], *part, *bounds);
            }
        });
    }

    /// [`Self::apply`], for sums that may be past 32 bits.
    ///
    /// # Safety
    ///
    /// As for that.
    pub unsafe fn apply_wide(
        &self,
        instructions: Instructions,
        sums: &[i64],
        patch: &Patch,
        output: &Shared,
    ) {
        let results = Results {
            patch,
            output,
            width: self.width(),
        };
        match self {
            Self::Scalars { channels, store } => {
                dispatch!(instructions, V => results.scalars(sums, channels, *store));
            }
            // Words that are not full can make several stages of a sum that is known to fit.
            _ => {
                for (row, sums) in sums
                    .chunks(patch.stride)
                    .take(patch.targets.len())
                    .enumerate()
                {
                    let mut narrow = [0; 4 * MOST_LANES];
                    narrow
                        .iter_mut()
                        .zip(sums)
                        .for_each(|(to, &sum)| *to = sum as i32);
                    let (channels, targets) = (patch.channels.clone(), &patch.targets[row..=row]);
                    // SAFETY: the row is one of the caller's.
                    unsafe {
                        self.apply(
                            instructions,
                            &narrow,
                            &Patch {
                                channels,
                                targets,
                                ..*patch
                            },
                            output,
                        )
                    };
                }
            }
        }
    }
}

/// The results of a patch, which nothing else is using.
struct Results<'a> {
    patch: &'a Patch<'a>,
    output: &'a Shared<'a>,
    width: usize,
}

impl Results<'_> {
    /// Gives `visit` each row's sums, its place in the output and its results.
    #[inline(always)]
    fn rows<T>(&self, sums: &[T], mut visit: impl FnMut(&[T], usize, &mut [u8])) {
        let (start, width, output) = (self.patch.start, self.width, self.output);
        let (stride, size) = (self.patch.stride, self.patch.channels.len() * width);
        let mut first = 0;
        for &target in self.patch.targets {
            let place = start + target as usize;
            // SAFETY: these are results of the patch, and one row is borrowed at a time.
            visit(&sums[first..], place, unsafe {
                output.part(place * width, size)
            });
            first += stride;
        }
    }

    #[inline(always)]
    fn vectors<I: Integers>(&self, sums: &[i32], method: &Method, store: Store) {
        let Patch {
            stride,
            targets,
            ref channels,
            ..
        } = *self.patch;
        // Checking the last row for all leaves the loops nothing to do but compute.
        let Some(&last) = targets.iter().max() else {
            return;
        };
        let sums =
            &sums[..(targets.len() - 1) * stride + channels.len().next_multiple_of(I::LANES)];
        assert!(
            (self.patch.start + last as usize + channels.len()) * self.width <= self.output.size()
        );
        for column in (0..channels.len()).step_by(I::LANES) {
            let (first, count) = (
                channels.start + column,
                I::LANES.min(channels.len() - column),
            );
            let output = self
                .output
                .start()
                .wrapping_add((self.patch.start + column) * self.width);
            macro_rules! rows {
                (as $narrow:expr, |$sums:ident| $offsets:expr) => {{
                    let (store, mut from) = (Store { narrow: $narrow, ..store }, sums[column..].as_ptr());
                    let width = store.narrow.size();
                    for &target in targets {
                        // SAFETY: both lie inside their arrays, and the results are the patch's.
                        let ($sums, results) = unsafe {
                            let results = output.add(target as usize * width);
                            (I::load(from.cast(), I::LANES), std::slice::from_raw_parts_mut(results, count * width))
                        };
                        store.write($offsets, results);
                        from = from.wrapping_add(stride);
                    }
                }};
                // The commonest type gets a loop that does not ask which it is.
                (|$sums:ident| $offsets:expr) => {
                    match store.narrow {
                        Narrow::I8 => rows!(as Narrow::I8, |$sums| $offsets),
                        other => rows!(as other, |$sums| $offsets),
                    }
                };
            }
            match method {
                Method::Nothing => rows!(as store.narrow, |sums| sums),
                Method::Rescale(columns) => {
                    let (bias, factor) = columns.factors::<I>(first);
                    rows!(|sums| factor.apply(sums.add(bias)));
                }
                Method::Rectify(columns) => {
                    let rectifier = columns.rectifiers::<I>(first);
                    rows!(|sums| rectifier.apply(sums));
                }
            }
        }
    }

    #[inline(always)]
    fn scalars<T: Copy + Into<i64>>(&self, sums: &[T], channels: &[(i64, Rescale)], store: Store) {
        let channels = &channels[self.patch.channels.clone()];
        self.rows(
            sums,
            #[inline(always)]
            |sums, _, results| {
                for (at, (&sum, &(bias, rescale))) in sums.iter().zip(channels).enumerate() {
                    store.set(results, at, rescale.apply(bias.wrapping_add(sum.into())));
                }
            },
        );
    }

    #[inline(always)]
    fn floats<V: Vector>(
        &self,
        sums: &[i32],
        scales: &[f32],
        ranges: &[f32],
        part: usize,
        bounds: Bounds,
    ) {
        let channels = self.patch.channels.clone();
        let bias = cells::<f32>(self.patch.inputs[2])
            .get(channels.clone())
            .unwrap_or_default();
        let scales = &scales[channels];
        self.rows(
            sums,
            #[inline(always)]
            |sums, place, results| {
                let range = V::splat(ranges[(self.patch.origin + place) / part]);
                let results = cast_slice_mut::<_, f32>(results).chunks_mut(V::LANES);
                for (at, results) in (0..).step_by(V::LANES).zip(results) {
                    let sums = V::convert(V::Integers::read(&sums[at..]));
                    let bias = V::read(bias.get(at..).unwrap_or_default());
                    sums.mul(V::read(&scales[at..]))
                        .mul(range)
                        .add(bias)
                        .clamp(bounds)
                        .write(results);
                }
            },
        );
    }
}
