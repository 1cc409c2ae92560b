//! Turning a product's sums of integers into its results.

#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::cast_slice_mut;

use super::multipliers::{Factor, Multipliers};
use super::{Dynamic, Store};
use crate::fixed_point::Multiplier;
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
    /// Where no step can leave 32 bits. The tables have a vector to spare.
    Vectors {
        bias: Vec<i32>,
        factors: Multipliers,
        store: Store,
    },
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

    /// Only stores sums of at most 16 bits.
    pub fn storing(channels: usize, store: Store) -> Self {
        let same = (0, Rescale::Twice(Multiplier::new(1.0)));
        Self::rescaling(vec![same; channels], store, 1 << 16)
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
        let Some((mut bias, factors)) = channels
            .iter()
            .map(narrow)
            .collect::<Option<(Vec<_>, Vec<_>)>>()
        else {
            return Self::Scalars { channels, store };
        };
        bias.extend([0; MOST_LANES]);
        let factors = Multipliers::new(&factors);
        Self::Vectors {
            bias,
            factors,
            store,
        }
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
            Self::Vectors { bias, factors, store } => match store.narrow {
                // The commonest type gets a loop that does not ask which it is.
                Narrow::I8 => results.vectors::<<V as Vector>::Integers>(sums, bias, factors, Store { narrow: Narrow::I8, ..*store }),
                _ => results.vectors::<<V as Vector>::Integers>(sums, bias, factors, *store),
            },
            Self::Scalars { channels, store } => results.scalars(sums, channels, *store),
            Self::Dynamic { scales, bounds, part, parts } => {
                let ranges = cells::<f32>(patch.inputs[3]);
                results.floats::<V>(sums, scales, &ranges[ranges.len() - parts..], *part, *bounds);
            }
        });
    }

    /// [`Self::apply`], for sums that may be past 32 bits.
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
    /// Gives `visit` each row's sums, its place in the output and its results, in `columns`.
    #[inline(always)]
    fn rows<T>(
        &self,
        sums: &[T],
        columns: Range<usize>,
        mut visit: impl FnMut(&[T], usize, &mut [u8]),
    ) {
        let (start, width, output) = (self.patch.start + columns.start, self.width, self.output);
        let (stride, size) = (self.patch.stride, columns.len() * width);
        let mut first = columns.start;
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
    fn vectors<I: Integers>(
        &self,
        sums: &[i32],
        bias: &[i32],
        factors: &Multipliers,
        store: Store,
    ) {
        let Range { start, end } = self.patch.channels;
        for first in (start..end).step_by(I::LANES) {
            let (bias, factor) = (
                I::read(&bias[first..][..I::LANES]),
                factors.read::<I>(first),
            );
            self.rows(
                sums,
                first - start..end.min(first + I::LANES) - start,
                #[inline(always)]
                |sums, _, results| {
                    store.write(factor.apply(I::read(&sums[..I::LANES]).add(bias)), results);
                },
            );
        }
    }

    #[inline(always)]
    fn scalars<T: Copy + Into<i64>>(&self, sums: &[T], channels: &[(i64, Rescale)], store: Store) {
        let channels = &channels[self.patch.channels.clone()];
        self.rows(
            sums,
            0..channels.len(),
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
            0..scales.len(),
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
