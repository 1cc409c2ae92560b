//! Registers of AVX-512.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::{Integers, Narrow, Register, Vector, intrinsics};

/// Proof that the processor has the parts of AVX-512 that every server has.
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
        let present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl");
        let vnni = is_x86_feature_detected!("avx512vnni").then_some(Some(Vnni(())));
        let choices = vnni.into_iter().chain([None]).filter(move |_| present);
        choices.map(|vnni| Self { vnni })
    }

    pub fn vnni(self) -> Option<Vnni> {
        self.vnni
    }

    /// A shuffle picks among 16 entries, and an index's high bits say which shuffle's to keep.
    pub fn look_up<'a>(self, table: &[u8; 256], bytes: &'a mut [u8]) -> &'a mut [u8] {
        let (blocks, rest) = bytes.as_chunks_mut::<64>();
        // SAFETY: the processor has the extension, and each access is to a whole array.
        self.run(
            #[inline(always)]
            || unsafe {
                for block in blocks {
                    let indices = _mm512_loadu_si512(block.as_ptr().cast());
                    let (low, mut results) =
                        (_mm512_and_si512(indices, _mm512_set1_epi8(15)), indices);
                    for (number, entries) in table.as_chunks::<16>().0.iter().enumerate() {
                        let entries =
                            _mm512_broadcast_i32x4(_mm_loadu_si128(entries.as_ptr().cast()));
                        let reached =
                            _mm512_cmpge_epu8_mask(indices, _mm512_set1_epi8((16 * number) as i8));
                        results = _mm512_mask_shuffle_epi8(results, reached, entries, low);
                    }
                    _mm512_storeu_si512(block.as_mut_ptr().cast(), results);
                }
            },
        );
        rest
    }

    #[inline(always)]
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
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
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")]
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
        Ints(unsafe { _mm512_dpbusd_epi32(sums.0, unsigned.0, signed.0) })
    }
}

/// Picks the first `count` lanes, or all.
#[inline(always)]
fn mask(count: usize) -> __mmask16 {
    !(u32::MAX << count.min(Floats::LANES)) as u16
}

#[derive(Clone, Copy)]
pub(in crate::tuned) struct Floats(__m512);

#[derive(Clone, Copy)]
pub(in crate::tuned) struct Ints(__m512i);

impl Register for Floats {
    type Lane = f32;
    const LANES: usize = 16;

    #[inline(always)]
    fn splat(value: f32) -> Self {
        // SAFETY: the processor has the extension.
        Self(unsafe { _mm512_set1_ps(value) })
    }

    #[inline(always)]
    fn read(values: &[f32]) -> Self {
        // SAFETY: the processor has the extension, and the lanes that are read lie in the slice.
        Self(unsafe { _mm512_maskz_loadu_ps(mask(values.len()), values.as_ptr()) })
    }

    #[inline(always)]
    fn write(self, values: &mut [f32]) {
        // SAFETY: the processor has the extension, and the lanes that are written lie in the slice.
        unsafe { _mm512_mask_storeu_ps(values.as_mut_ptr(), mask(values.len()), self.0) }
    }

    intrinsics! {
        add(a, b) = _mm512_add_ps(a, b);
        sub(a, b) = _mm512_sub_ps(a, b);
        mul(a, b) = _mm512_mul_ps(a, b);
        max(a, b) = _mm512_max_ps(a, b);
        min(a, b) = _mm512_min_ps(a, b);
    }
}

impl Vector for Floats {
    type Integers = Ints;

    intrinsics! {
        div(a, b) = _mm512_div_ps(a, b);
        mul_add(a, b, c) = _mm512_fmadd_ps(a, b, c);
        sqrt(a) = _mm512_sqrt_ps(a);
        if_less(a, b, c, d) = _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b), d, c);
        or_nan(a, b) = _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_UNORD_Q>(b, b), a, b);
        exp2(a) = _mm512_scalef_ps(_mm512_set1_ps(1.0), a);
    }

    #[inline(always)]
    fn zip(self, other: Self) -> [Self; 2] {
        // SAFETY: the processor has the extension.
        unsafe {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            [
                Self(_mm512_permutex2var_ps(self.0, low, other.0)),
                Self(_mm512_permutex2var_ps(self.0, high, other.0)),
            ]
        }
    }

    #[inline(always)]
    fn any_less(self, other: Self) -> bool {
        // SAFETY: the processor has the extension.
        unsafe { _mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, other.0) != 0 }
    }

    #[inline(always)]
    fn truncate(self) -> Ints {
        // SAFETY: the processor has the extension.
        Ints(unsafe { _mm512_cvttps_epi32(self.0) })
    }

    #[inline(always)]
    fn convert(integers: Ints) -> Self {
        // SAFETY: the processor has the extension.
        Self(unsafe { _mm512_cvtepi32_ps(integers.0) })
    }
}

impl Register for Ints {
    type Lane = i32;
    const LANES: usize = Floats::LANES;

    #[inline(always)]
    fn splat(value: i32) -> Self {
        // SAFETY: the processor has the extension.
        Self(unsafe { _mm512_set1_epi32(value) })
    }

    #[inline(always)]
    fn read(values: &[i32]) -> Self {
        // SAFETY: the processor has the extension.
        Self(unsafe { _mm512_castps_si512(Floats::read(bytemuck::cast_slice(values)).0) })
    }

    #[inline(always)]
    fn write(self, values: &mut [i32]) {
        // SAFETY: the processor has the extension.
        Floats(unsafe { _mm512_castsi512_ps(self.0) }).write(bytemuck::cast_slice_mut(values));
    }

    intrinsics! {
        add(a, b) = _mm512_add_epi32(a, b);
        sub(a, b) = _mm512_sub_epi32(a, b);
        mul(a, b) = _mm512_mullo_epi32(a, b);
        max(a, b) = _mm512_max_epi32(a, b);
        min(a, b) = _mm512_min_epi32(a, b);
    }
}

impl Integers for Ints {
    intrinsics! {
        shift_left(a, bits) = _mm512_sllv_epi32(a, bits);
        shift_right(a, bits) = _mm512_srav_epi32(a, bits);
        dot_halves(a, b) = _mm512_madd_epi16(a, b);
        multiply_add_high(a, b, low, high) = {
            let even = _mm512_mask_blend_epi32(0xaaaa, low, _mm512_slli_epi64::<32>(high));
            let odd = _mm512_mask_blend_epi32(0xaaaa, _mm512_srli_epi64::<32>(low), high);
            let even = _mm512_add_epi64(_mm512_mul_epi32(a, b), even);
            let (a, b) = (_mm512_shuffle_epi32::<0xf5>(a), _mm512_srli_epi64::<32>(b));
            let odd = _mm512_add_epi64(_mm512_mul_epi32(a, b), odd);
            _mm512_mask_shuffle_epi32::<0xf5>(odd, 0x5555, even)
        };
        multiply_high(a, b) = {
            let half = _mm512_set1_epi64(1 << 30);
            let even = _mm512_add_epi64(_mm512_mul_epi32(a, b), half);
            let odd = _mm512_mul_epi32(_mm512_srli_epi64::<32>(a), _mm512_srli_epi64::<32>(b));
            let odd = _mm512_slli_epi64::<1>(_mm512_add_epi64(odd, half));
            _mm512_mask_blend_epi32(0xaaaa, _mm512_srli_epi64::<31>(even), odd)
        };
    }

    #[inline(always)]
    fn read_narrow(narrow: Narrow, bytes: &[u8]) -> Self {
        let (from, mask) = (bytes.as_ptr(), mask(bytes.len() / narrow.size()));
        // SAFETY: the processor has the extension, and the lanes that are read lie in the slice.
        Self(unsafe {
            match narrow {
                Narrow::I8 => _mm512_cvtepi8_epi32(_mm_maskz_loadu_epi8(mask, from.cast())),
                Narrow::U8 => _mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(mask, from.cast())),
                Narrow::I16 => _mm512_cvtepi16_epi32(_mm256_maskz_loadu_epi16(mask, from.cast())),
            }
        })
    }

    #[inline(always)]
    fn write_narrow(self, narrow: Narrow, bytes: &mut [u8]) {
        let (to, mask) = (bytes.as_mut_ptr(), mask(bytes.len() / narrow.size()));
        // SAFETY: the processor has the extension, and the lanes that are written lie in the slice.
        unsafe {
            match narrow {
                Narrow::I16 => {
                    _mm256_mask_storeu_epi16(to.cast(), mask, _mm512_cvtepi32_epi16(self.0))
                }
                _ => _mm_mask_storeu_epi8(to.cast(), mask, _mm512_cvtepi32_epi8(self.0)),
            }
        }
    }
}
