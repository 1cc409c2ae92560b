//! Vectors for AVX2 with FMA, and for AVX-512.
//!
//! The vector types are private, and only [`Extension::run`] names them, so their instructions
//! run only on a processor that has them.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::{Task, Vector};

#[derive(Debug, Clone, Copy)]
enum Kind {
    Avx512,
    Avx2,
}

/// Proof that the processor has an extension.
#[derive(Debug, Clone, Copy)]
pub(in crate::tuned) struct Extension(Kind);

impl Extension {
    /// The widest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        let avx512 = avx2 && is_x86_feature_detected!("avx512f");
        let kinds = [avx512.then_some(Kind::Avx512), avx2.then_some(Kind::Avx2)];
        kinds.into_iter().flatten().map(Self)
    }

    pub fn lanes(self) -> usize {
        match self.0 {
            Kind::Avx512 => Avx512::LANES,
            Kind::Avx2 => Avx2::LANES,
        }
    }

    pub fn run(self, task: impl Task) {
        #[target_feature(enable = "avx512f")]
        fn avx512(task: impl Task) {
            task.run::<Avx512>();
        }

        #[target_feature(enable = "avx2,fma")]
        fn avx2(task: impl Task) {
            task.run::<Avx2>();
        }

        // SAFETY: `available` makes an extension only once it has detected these features.
        unsafe {
            match self.0 {
                Kind::Avx512 => avx512(task),
                Kind::Avx2 => avx2(task),
            }
        }
    }
}

/// Defines methods by intrinsics that touch only registers.
macro_rules! intrinsics {
    ($($name:ident($first:ident $(, $rest:ident)*) = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self $(, $rest: Self)*) -> Self {
            let $first = self.0;
            $(let $rest = $rest.0;)*
            // SAFETY: the processor has the extension, as the top of this file explains.
            Self(unsafe { $body })
        }
    )*};
}

#[derive(Clone, Copy)]
struct Avx2(__m256);

impl Avx2 {
    /// Picks the first `count` lanes.
    #[inline(always)]
    fn mask(count: usize) -> __m256i {
        // SAFETY: the processor has AVX2.
        unsafe {
            let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
            _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), lanes)
        }
    }
}

impl Vector for Avx2 {
    const LANES: usize = 8;

    #[inline(always)]
    fn splat(value: f32) -> Self {
        // SAFETY: the processor has AVX2.
        Self(unsafe { _mm256_set1_ps(value) })
    }

    #[inline(always)]
    fn read(values: &[f32]) -> Self {
        // SAFETY: the processor has AVX2, and the lanes that are read lie inside the slice.
        Self(unsafe {
            match values.len() {
                Self::LANES.. => _mm256_loadu_ps(values.as_ptr()),
                0 => _mm256_setzero_ps(),
                count => _mm256_maskload_ps(values.as_ptr(), Self::mask(count)),
            }
        })
    }

    #[inline(always)]
    fn write(self, values: &mut [f32]) {
        // SAFETY: the processor has AVX2, and the lanes that are written lie inside the slice.
        unsafe {
            match values.len() {
                Self::LANES.. => _mm256_storeu_ps(values.as_mut_ptr(), self.0),
                0 => {}
                count => _mm256_maskstore_ps(values.as_mut_ptr(), Self::mask(count), self.0),
            }
        }
    }

    intrinsics! {
        add(a, b) = _mm256_add_ps(a, b);
        sub(a, b) = _mm256_sub_ps(a, b);
        mul(a, b) = _mm256_mul_ps(a, b);
        div(a, b) = _mm256_div_ps(a, b);
        mul_add(a, b, c) = _mm256_fmadd_ps(a, b, c);
        sqrt(a) = _mm256_sqrt_ps(a);
        max(a, b) = _mm256_max_ps(a, b);
        min(a, b) = _mm256_min_ps(a, b);
        if_less(a, b, c, d) = _mm256_blendv_ps(d, c, _mm256_cmp_ps::<_CMP_LT_OQ>(a, b));
        or_nan(a, b) = _mm256_blendv_ps(a, b, _mm256_cmp_ps::<_CMP_UNORD_Q>(b, b));
        exp2(a) = {
            let biased = _mm256_add_epi32(_mm256_cvtps_epi32(a), _mm256_set1_epi32(127));
            _mm256_castsi256_ps(_mm256_slli_epi32::<23>(biased))
        };
    }
}

#[derive(Clone, Copy)]
struct Avx512(__m512);

impl Vector for Avx512 {
    const LANES: usize = 16;

    #[inline(always)]
    fn splat(value: f32) -> Self {
        // SAFETY: the processor has AVX-512.
        Self(unsafe { _mm512_set1_ps(value) })
    }

    #[inline(always)]
    fn read(values: &[f32]) -> Self {
        // SAFETY: the processor has AVX-512, and the lanes that are read lie inside the slice.
        Self(unsafe {
            match values.len() {
                Self::LANES.. => _mm512_loadu_ps(values.as_ptr()),
                0 => _mm512_setzero_ps(),
                count => _mm512_maskz_loadu_ps((1 << count) - 1, values.as_ptr()),
            }
        })
    }

    #[inline(always)]
    fn write(self, values: &mut [f32]) {
        // SAFETY: the processor has AVX-512, and the lanes that are written lie inside the slice.
        unsafe {
            match values.len() {
                Self::LANES.. => _mm512_storeu_ps(values.as_mut_ptr(), self.0),
                0 => {}
                count => _mm512_mask_storeu_ps(values.as_mut_ptr(), (1 << count) - 1, self.0),
            }
        }
    }

    intrinsics! {
        add(a, b) = _mm512_add_ps(a, b);
        sub(a, b) = _mm512_sub_ps(a, b);
        mul(a, b) = _mm512_mul_ps(a, b);
        div(a, b) = _mm512_div_ps(a, b);
        mul_add(a, b, c) = _mm512_fmadd_ps(a, b, c);
        sqrt(a) = _mm512_sqrt_ps(a);
        max(a, b) = _mm512_max_ps(a, b);
        min(a, b) = _mm512_min_ps(a, b);
        if_less(a, b, c, d) = _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b), d, c);
        or_nan(a, b) = _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_UNORD_Q>(b, b), a, b);
        exp2(a) = {
            let biased = _mm512_add_epi32(_mm512_cvtps_epi32(a), _mm512_set1_epi32(127));
            _mm512_castsi512_ps(_mm512_slli_epi32::<23>(biased))
        };
    }
}
