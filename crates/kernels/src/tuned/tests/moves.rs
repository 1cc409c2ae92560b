//! Kernels that move or resample elements.

use proptest::collection::vec;
use proptest::sample::select;

use super::*;
use crate::Buffer;
use crate::reference::movement::{self as plain, Span};
use crate::reference::resize::{self, Sampling};
use crate::tuned::padding::{Margins, pad};
use crate::tuned::rearrangement::rearrangement;

const TYPES: &[DType] = &[DType::U8, DType::I16, DType::I32, DType::I64];

fn counting(dtype: DType, shape: &[usize]) -> Tensor {
    let values = Vec::from_iter((1..).take(shape.iter().product()));
    Tensor::from_i64s(dtype, shape, &values).unwrap()
}

fn reference(
    dtype: DType,
    shape: &[usize],
    kernel: impl Fn(&mut crate::ViewMut) -> crate::Result,
) -> Tensor {
    let mut output = Buffer::zeros(dtype, shape).unwrap();
    kernel(&mut output.view_mut()).unwrap();
    output.into_tensor().unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn transposes_agree(dtype in select(TYPES), sizes in vec(1..40_usize, 3), order in Just(vec![0, 1, 2]).prop_shuffle()) {
        for dtype in [dtype, DType::I32] {
            let input = counting(dtype, &sizes);
            let kernel = movement::transpose(dtype.size().unwrap(), &sizes, &order);
            assert_same(run_kernel(dtype, kernel, &[&input]), &input.permuted(&order).unwrap());
        }
    }

    #[test]
    fn slices_agree(dtype in select(TYPES), axes in vec((0..3_usize, 1..20_usize, select(&[-2_i64, -1, 1, 1, 3][..])), 1..4)) {
        let reach = |&(_, count, step): &(usize, usize, i64)| (count - 1) * step.unsigned_abs() as usize;
        let whole = Vec::from_iter(axes.iter().map(|axis| axis.0 + reach(axis) + 1));
        let start = |axis: &(usize, usize, i64)| axis.0 + if axis.2 < 0 { reach(axis) } else { 0 };
        let spans = Vec::from_iter(axes.iter().map(|axis| Span { start: start(axis) as i64, step: axis.2 }));
        let (input, part) = (counting(dtype, &whole), Vec::from_iter(axes.iter().map(|axis| axis.1)));
        let expected = reference(dtype, &part, |to| plain::slice(view(&input), &spans, to));
        let kernel = movement::slice(dtype.size().unwrap(), &whole, &spans, &part);
        assert_same(run_kernel(dtype, kernel, &[&input]), &expected);
    }

    #[test]
    fn borders_agree(dtype in select(TYPES), axes in vec((0..3_usize, 1..25_usize, 0..2_usize), 1..4)) {
        let margins = Vec::from_iter(axes.iter().map(|&(before, size, after)| Margins { before, size, padded: before + size + after }));
        let input = counting(dtype, &Vec::from_iter(margins.iter().map(|axis| axis.size)));
        let spans = Vec::from_iter(margins.iter().map(|axis| Span::from(axis.before as i64)));
        let (filler, padded) = (Tensor::from_i64s(dtype, [], &[77]).unwrap(), Vec::from_iter(margins.iter().map(|axis| axis.padded)));
        let expected = reference(dtype, &padded, |to| plain::pad(view(&input), &spans, view(&filler), to));
        assert_same(run_kernel(dtype, pad(&margins, bytes(&filler)), &[&input]), &expected);
    }

    #[test]
    fn resizing_agrees(from in [1..3_usize, 1..9, 1..9, 1..40], sizes in [1..30_usize, 1..30], mode in 0..3) {
        let sampling = Sampling { align_corners: mode == 1, half_pixel_centers: mode == 2 };
        let (reals, shape) = (numbers(&from), [from[0], sizes[0], sizes[1], from[3]]);
        for (dtype, scale) in [(DType::I8, 63.0), (DType::I16, 16000.0), (DType::F32, 1.0)] {
            let values = Vec::from_iter(reals.to_f64s().unwrap().iter().map(|x| x * scale));
            let input = Tensor::from_f64s(dtype, from, &values).unwrap();
            let expected = reference(dtype, &shape, |to| resize::bilinear(view(&input), sampling, to));
            let found = run_kernel(dtype, crate::tuned::resize::bilinear(dtype, sampling, from, sizes), &[&input]);
            match dtype {
                DType::F32 => floats::assert_close(found, &expected.values().unwrap(), 1e-6, 1.0),
                _ => assert_same(found, &expected),
            }
        }
    }

    #[test]
    fn joins_agree(dtype in select(TYPES), rounds in 1..3000_usize, widths in vec(select(&[1_usize, 1, 1, 37][..]), 1..4)) {
        let parts = Vec::from_iter(widths.iter().map(|&width| counting(dtype, &[rounds, width])));
        let kernel = movement::join(rounds, widths.iter().map(|width| width * dtype.size().unwrap()).collect());
        assert_same(run_kernel(dtype, kernel, &Vec::from_iter(&parts)), &Tensor::concatenate(&parts, 1).unwrap());
    }

    #[test]
    fn a_rearrangement_takes_the_elements_named(dtype in select(TYPES), runs in vec((0..99_i64, -2..3_i64, 1..3000_i64), 1..20)) {
        let run = |&(start, step, count): &(i64, i64, i64)| (0..count).map(move |at| (start + at * step).rem_euclid(99));
        let named = Vec::from_iter(runs.iter().flat_map(run));
        let (all, numbers) = (counting(dtype, &[98]), Vec::from_iter(named.iter().map(|&number| number as u32)));
        let inputs = [0..40, 40..40, 40..98].map(|rows| all.rows(rows).unwrap());
        let kernel = rearrangement(&[40, 0, 58], &numbers, vec![0; dtype.size().unwrap()]);
        assert_same(run_kernel(dtype, kernel, &inputs.each_ref()), &Tensor::vector(named));
    }
}
