//! Registers of AVX2 with FMA.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::{Integers, Narrow, Register, Vector, intrinsics};

/// Proof that the processor has AVX2 and FMA.
#[derive(Debug, Clone, Copy)]
pub(in crate::tuned) struct Extension {
    vnni: Option<Vnni>,
}

/// Proof that it also has their products of bytes.
#[derive(Debug, Clone, Copy)]
pub(in crate::tuned) struct Vnni(());

impl Extension {
    /// With VNNI, and then without.
    pub fn available() -> impl Iterator<Item = Self> {
        let present = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        let vnni = is_x86_feature_detected!("avxvnni").then_some(Some(Vnni(())));
        let choices = vnni.into_iter().chain([None]).filter(move |_| present);
        choices.map(|vnni| Self { vnni })
    }

    pub fn vnni(self) -> Option<Vnni> {
        self.vnni
    }

    /// AVX-512 includes this extension.
    pub(super) fn within(_: super::avx512::Extension) -> Self {
        Self { vnni: None }
    }

    /// A shuffle picks among 16 entries, and gives zero where an index has its top bit.
    pub fn look_up<'a>(self, table: &[u8; 256], bytes: &'a mut [u8]) -> &'a mut [u8] {
        let (blocks, rest) = bytes.as_chunks_mut::<32>();
        // SAFETY: the processor has the extension, and each access is to a whole array.
        self.run(
            #[inline(always)]
            || unsafe {
                for block in blocks {
                    let (mut indices, mut results) = (
                        _mm256_loadu_si256(block.as_ptr().cast()),
                        _mm256_setzero_si256(),
                    );
                    for entries in table.as_chunks::<16>().0 {
                        let entries =
                            _mm256_broadcastsi128_si256(_mm_loadu_si128(entries.as_ptr().cast()));
                        let near = _mm256_adds_epu8(indices, _mm256_set1_epi8(0x70));
                        results = _mm256_or_si256(results, _mm256_shuffle_epi8(entries, near));
                        indices = _mm256_sub_epi8(indices, _mm256_set1_epi8(16));
                    }
                    _mm256_storeu_si256(block.as_mut_ptr().cast(), results);
                }
            },
        );
        rest
    }

    #[inline(always)]
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,fma")]
        fn run<T>(work: impl FnOnce() -> T) -> T {
            work()
        }

        // SAFETY: `available` has detected these features.
        unsafe { run(work) }
    }
}

impl Vnni {
    #[inline(always)]
    pub fn run(self, work: impl FnOnce()) {
        #[target_feature(enable = "avx2,fma,avxvnni")]
        fn run(work: impl FnOnce()) {
            work();
        }

        // SAFETY: `Extension::available` has detected these features.
        unsafe { run(work) }
    }

    /// Adds to each lane of `sums` the four products of its unsigned and signed bytes.
    #[inline(always)]
    pub fn dot_bytes(self, unsigned: Ints, signed: Ints, sums: Ints) -> Ints {
        // SAFETY: `self` is the proof that the processor has the extension.
        Ints(unsafe { _mm256_dpbusd_avx_epi32(sums.0, unsigned.0, signed.0) })
    }
}

/// Picks the first `count` lanes.
#[inline(always)]
fn mask(count: usize) -> __m256i {
    // SAFETY: the processor has the extension.
    unsafe {
        let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
        _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), lanes)
    }
}

#[derive(Clone, Copy)]
pub(in crate::tuned) struct Floats(__m256);

#[derive(Clone, Copy)]
pub(in crate::tuned) struct Ints(__m256i);

impl Register for Floats {
    type Lane = f32;
    const LANES: usize = 8;

    #[inline(always)]
    fn splat(value: f32) -> Self {
        // SAFETY: the processor has the extension.
        Self(unsafe { _mm256_set1_ps(value) })
    }

    #[inline(always)]
    fn read(values: &[f32]) -> Self {
        // SAFETY: the processor has the extension, and the lanes that are read lie in the slice.
        Self(unsafe {
            match values.len() {
                Self::LANES.. => _mm256_loadu_ps(values.as_ptr()),
                0 => _mm256_setzero_ps(),
                count => _mm256_maskload_ps(values.as_ptr(), mask(count)),
            }
        })
    }

    #[inline(always)]
    fn write(self, values: &mut [f32]) {
        // SAFETY: the processor has the extension, and the lanes that are written lie in the slice.
        unsafe {
            match values.len() {
                Self::LANES.. => _mm256_storeu_ps(values.as_mut_ptr(), self.0),
                0 => {}
                count => _mm256_maskstore_ps(values.as_mut_ptr(), mask(count), self.0),
            }
        }
    }

    intrinsics! {
        add(a, b) = _mm256_add_ps(a, b);
        sub(a, b) = _mm256_sub_ps(a, b);
        mul(a, b) = _mm256_mul_ps(a, b);
        max(a, b) = _mm256_max_ps(a, b);
        min(a, b) = _mm256_min_ps(a, b);
    }
}

impl Vector for Floats {
    type Integers = Ints;

    intrinsics! {
        div(a, b) = _mm256_div_ps(a, b);
        mul_add(a, b, c) = _mm256_fmadd_ps(a, b, c);
        sqrt(a) = _mm256_sqrt_ps(a);
        if_less(a, b, c, d) = _mm256_blendv_ps(d, c, _mm256_cmp_ps::<_CMP_LT_OQ>(a, b));
        or_nan(a, b) = _mm256_blendv_ps(a, b, _mm256_cmp_ps::<_CMP_UNORD_Q>(b, b));
        exp2(a) = {
            let biased = _mm256_add_epi32(_mm256_cvtps_epi32(a), _mm256_set1_epi32(127));
            _mm256_castsi256_ps(_mm256_slli_epi32::<23>(biased))
        };
    }

    #[inline(always)]
    fn zip(self, other: Self) -> [Self; 2] {
        // SAFETY: the processor has the extension.
        unsafe {
            let low = _mm256_unpacklo_ps(self.0, other.0);
            let high = _mm256_unpackhi_ps(self.0, other.0);
            [
                Self(_mm256_permute2f128_ps::<0x20>(low, high)),
                Self(_mm256_permute2f128_ps::<0x31>(low, high)),
            ]
        }
    }

    #[inline(always)]
    fn any_less(self, other: Self) -> bool {
        // SAFETY: the processor has the extension.
        unsafe { _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_LT_OQ>(self.0, other.0)) != 0 }
    }

    #[inline(always)]
    fn truncate(self) -> Ints {
        // SAFETY: the processor has the extension.
        Ints(unsafe { _mm256_cvttps_epi32(self.0) })
    }

    #[inline(always)]
    fn convert(integers: Ints) -> Self {
        // SAFETY: the processor has the extension.
        Self(unsafe { _mm256_cvtepi32_ps(integers.0) })
    }
}

impl Register for Ints {
    type Lane = i32;
    const LANES: usize = Floats::LANES;

    #[inline(always)]
    fn splat(value: i32) -> Self {
        // SAFETY: the processor has the extension.
        Self(unsafe { _mm256_set1_epi32(value) })
    }

    #[inline(always)]
    fn read(values: &[i32]) -> Self {
        // SAFETY: the processor has the extension.
        Self(unsafe { _mm256_castps_si256(Floats::read(bytemuck::cast_slice(values)).0) })
    }

    #[inline(always)]
    fn write(self, values: &mut [i32]) {
        // SAFETY: the processor has the extension.
        Floats(unsafe { _mm256_castsi256_ps(self.0) }).write(bytemuck::cast_slice_mut(values));
    }

    intrinsics! {
        add(a, b) = _mm256_add_epi32(a, b);
        sub(a, b) = _mm256_sub_epi32(a, b);
        mul(a, b) = _mm256_mullo_epi32(a, b);
        max(a, b) = _mm256_max_epi32(a, b);
        min(a, b) = _mm256_min_epi32(a, b);
    }
}

impl Integers for Ints {
    intrinsics! {
        shift_left(a, bits) = _mm256_sllv_epi32(a, bits);
        shift_right(a, bits) = _mm256_srav_epi32(a, bits);
        dot_halves(a, b) = _mm256_madd_epi16(a, b);
        multiply_add_high(a, b, low, high) = {
            let even = _mm256_blend_epi32::<0xaa>(low, _mm256_slli_epi64::<32>(high));
            let odd = _mm256_blend_epi32::<0xaa>(_mm256_srli_epi64::<32>(low), high);
            let even = _mm256_add_epi64(_mm256_mul_epi32(a, b), even);
            let (a, b) = (_mm256_shuffle_epi32::<0xf5>(a), _mm256_srli_epi64::<32>(b));
            let odd = _mm256_add_epi64(_mm256_mul_epi32(a, b), odd);
            _mm256_blend_epi32::<0xaa>(_mm256_shuffle_epi32::<0xf5>(even), odd)
        };
        multiply_high(a, b) = {
            let half = _mm256_set1_epi64x(1 << 30);
            let even = _mm256_add_epi64(_mm256_mul_epi32(a, b), half);
            let odd = _mm256_mul_epi32(_mm256_srli_epi64::<32>(a), _mm256_srli_epi64::<32>(b));
            let odd = _mm256_slli_epi64::<1>(_mm256_add_epi64(odd, half));
            _mm256_blend_epi32::<0xaa>(_mm256_srli_epi64::<31>(even), odd)
        };
    }

    #[inline(always)]
    fn read_narrow(narrow: Narrow, bytes: &[u8]) -> Self {
        let mut padded = [0_u8; 16];
        let from = if bytes.len() >= Self::LANES * narrow.size() {
            bytes.as_ptr()
        } else {
            padded[..bytes.len()].copy_from_slice(bytes);
            padded.as_ptr()
        };
        // SAFETY: the processor has the extension, and `from` has an element for each lane.
        Self(unsafe {
            match narrow {
                Narrow::I8 => _mm256_cvtepi8_epi32(_mm_loadl_epi64(from.cast())),
                Narrow::U8 => _mm256_cvtepu8_epi32(_mm_loadl_epi64(from.cast())),
                Narrow::I16 => _mm256_cvtepi16_epi32(_mm_loadu_si128(from.cast())),
            }
        })
    }

    #[inline(always)]
    fn write_narrow(self, narrow: Narrow, bytes: &mut [u8]) {
        // SAFETY: the processor has the extension.
        let packed: [u8; 16] = bytemuck::cast(unsafe {
            let high = _mm256_extracti128_si256::<1>(self.0);
            let shorts = _mm_packs_epi32(_mm256_castsi256_si128(self.0), high);
            match narrow {
                Narrow::I8 => _mm_packs_epi16(shorts, shorts),
                Narrow::U8 => _mm_packus_epi16(shorts, shorts),
                Narrow::I16 => shorts,
            }
        });
        match (narrow, bytes.len()) {
            (Narrow::I16, 16..) => bytes[..16].copy_from_slice(&packed),
            (Narrow::I8 | Narrow::U8, 8..) => bytes[..8].copy_from_slice(&packed[..8]),
            (_, size) => bytes.copy_from_slice(&packed[..size]),
        }
    }
}
