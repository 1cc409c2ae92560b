//! Kernels of floats.

use proptest::collection::vec;
use proptest::sample::select;

use super::*;
use crate::reference::convolution::{self, Convolution};
use crate::reference::reduction::{self, Reduction};
use crate::reference::{elementwise, matmul, normalization, pooling, scalar};
use crate::tuned::UNBOUNDED;
use crate::tuned::elementwise::{Binary, Pairing, Side, Unary, binary};
use crate::tuned::product::{self, Filtering, Numbers, Strides};
use crate::tuned::rows::{Extents, Normalization, Statistic, normalize, reduce};
use crate::tuned::windowed::{self, Images, Pooling};
use crate::{Buffer, Result, ViewMut, Window};

fn reference(shape: &[usize], bounds: Bounds, kernel: impl Fn(&mut ViewMut) -> Result) -> Vec<f32> {
    let mut output = Buffer::zeros(DType::F32, shape).unwrap();
    kernel(&mut output.view_mut()).unwrap();
    elementwise::clamp(bounds, &mut output.view_mut()).unwrap();
    output.view().cells().into_owned()
}

/// The error allowed is `relative` times the sum of `floor` and the expected magnitude.
#[track_caller]
pub(super) fn assert_close(found: Vec<Tensor>, expected: &[f32], relative: f32, floor: f32) {
    for (path, found) in found.iter().enumerate() {
        assert_eq!(found.len(), expected.len());
        for (at, (&found, &expected)) in found
            .values::<f32>()
            .unwrap()
            .iter()
            .zip(expected)
            .enumerate()
        {
            let close = expected.is_finite()
                && (found - expected).abs() <= relative * (floor + expected.abs());
            let same = found == expected || found.is_nan() && expected.is_nan();
            assert!(
                close || same,
                "element {at} on path {path} is {found}, not {expected}"
            );
        }
    }
}

#[track_caller]
fn check(kernel: Option<Box<dyn Kernel>>, input: &Tensor, expected: &[f32]) {
    assert_close(
        run_kernel(DType::F32, kernel, &[input]),
        expected,
        2e-5,
        1.0,
    );
}

#[track_caller]
fn check_product(
    product: impl Fn(&Cpu) -> Option<Product>,
    operands: [&[u8]; 3],
    expected: &[f32],
) {
    assert_close(
        run_product(DType::F32, product, operands),
        expected,
        2e-5,
        10.0,
    );
}

#[test]
fn functions_keep_their_accuracy_at_every_magnitude() {
    let magnitudes = (-400..400).map(|step| 1.1_f32.powi(step));
    let mut inputs: Vec<_> = magnitudes.flat_map(|x| [x, -x]).collect();
    inputs.extend([
        0.0,
        88.5,
        -100.0,
        f32::INFINITY,
        f32::NEG_INFINITY,
        f32::NAN,
    ]);
    let input = Tensor::vector(inputs.clone());
    let check = |function: Unary, exact: fn(f64) -> f64, relative| {
        let expected: Vec<_> = inputs.iter().map(|&x| exact(x.into()) as f32).collect();
        assert_close(
            run_update(&function, &input, &[], input.shape()),
            &expected,
            relative,
            1e-30,
        );
    };
    check(Unary::Abs, f64::abs, 0.0);
    check(Unary::Clamp(BOUNDS), |x| x.clamp(-1.0, 6.0), 0.0);
    check(
        Unary::LeakyRelu(0.25),
        |x| if x < 0.0 { x / 4.0 } else { x },
        0.0,
    );
    check(Unary::Neg, |x| -x, 0.0);
    check(Unary::Sqrt, f64::sqrt, 0.0);
    check(Unary::Square, |x| x * x, 0.0);
    check(Unary::Elu, |x| if x < 0.0 { x.exp_m1() } else { x }, 3e-7);
    // A logistic function that would be subnormal is 0.
    let flushed = |x: f64| {
        if x < -87.0 {
            0.0 * x
        } else {
            x * scalar::logistic(x)
        }
    };
    check(Unary::Swish, flushed, 4e-7);
    check(Unary::Erf, scalar::erf, 1e-6);
    check(Unary::Exp, f64::exp, 3e-7);
    check(Unary::HardSwish, scalar::hard_swish, 3e-7);
    check(Unary::Logistic, scalar::logistic, 3e-7);
    check(Unary::Rsqrt, |x| x.sqrt().recip(), 3e-7);
    check(Unary::Tanh, f64::tanh, 3e-7);
    // In the far tails, the rounding of an exponent near 80 dominates.
    check(Unary::Erfc, scalar::erfc, 2e-5);
    check(Unary::Gelu, scalar::gelu, 2e-5);
    check(Unary::ApproximateGelu, scalar::approximate_gelu, 2e-5);
}

#[test]
fn a_large_broadcast_is_shared_among_threads() {
    for other in [&[300, 301][..], &[301], &[300, 1]] {
        let (left, right) = (numbers(&[300, 301]), numbers(other));
        check_binary(Binary::Sub, |a, b| a - b, &left, &right, left.shape());
    }
}

fn check_binary(
    function: Binary,
    exact: fn(f64, f64) -> f64,
    left: &Tensor,
    right: &Tensor,
    shape: &[usize],
) {
    let exact = elementwise::Binary {
        real: Some(exact),
        ..Default::default()
    };
    let expected = reference(shape, BOUNDS, |to| {
        elementwise::binary(exact, view(left), view(right), to)
    });
    for (side, own, other) in [(Side::Left, left, right), (Side::Right, right, left)] {
        let update = binary(
            function,
            BOUNDS,
            Pairing {
                side,
                other: other.shape(),
                shape,
            },
        )
        .unwrap();
        assert_close(
            run_update(&*update, own, bytes(other), shape),
            &expected,
            2e-5,
            1.0,
        );
    }
}

/// Eighths multiply and add exactly, so no order of summing changes the result.
#[test]
fn products_larger_than_the_caches_agree() {
    let eighths = |shape: &[usize]| {
        let values = numbers(shape)
            .values::<f32>()
            .unwrap()
            .iter()
            .map(|x| (x * 8.0).round() / 8.0)
            .collect();
        Tensor::new::<f32>(shape, values).unwrap()
    };
    for (rows, columns, depth) in [(1, 333, 1601), (50, 211, 801), (531, 90, 777), (700, 35, 5)] {
        let (left, right, bias) = (
            eighths(&[rows, depth]),
            eighths(&[columns, depth]),
            eighths(&[columns]),
        );
        let (output, bounds) = ([rows, columns], [-20.0, 30.0]);
        let expected = reference(&output, bounds, |to| {
            matmul::fully_connected(view(&left), view(&right), Some(view(&bias)), to)
        });
        let product = |cpu: &Cpu| {
            product::matrices(
                cpu,
                &Numbers::Real,
                [left.shape(), right.shape(), &output],
                true,
                bounds,
            )
        };
        assert_close(
            run_product(DType::F32, product, [&left, &right, &bias].map(bytes)),
            &expected,
            0.0,
            0.0,
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn convolutions_in_winograds_form_agree(sides in vec((8..20_usize, 0..2_usize), 2), (batch, inputs, outputs) in (1..3_usize, 16..40_usize, 32..70_usize)) {
        let axis = |&(output, before): &(usize, usize)| WindowAxis { input: output + 2 - 2 * before, output, size: 3, stride: 1, dilation: 1, before };
        let axes = Vec::from_iter(sides.iter().map(axis));
        let (window, input) = (Window::new(&axes).unwrap(), numbers(&shape(batch, &axes, |axis| axis.input, inputs)));
        let (filter, bias) = (numbers(&[outputs, 3, 3, inputs]), numbers(&[outputs]));
        let operands = Convolution { input: view(&input), filter: view(&filter), bias: Some(view(&bias)), window };
        let bounds = [-20.0, 30.0];
        let expected = reference(&shape(batch, &axes, |axis| axis.output, outputs), bounds, |to| convolution::convolve(operands, to));
        let sizes = Filtering { window, batch, inputs, outputs, strides: Strides { output: 9 * inputs, tap: inputs, input: 1 }, bounds };
        check_product(|cpu| product::convolution(cpu, &Numbers::Real, sizes, 1), [&input, &filter, &bias].map(bytes), &expected);
    }

    #[test]
    fn binary_functions_broadcast([left, right, result] in broadcasting()) {
        let (left, right) = (numbers(&left), numbers(&right));
        let check = |function, exact| check_binary(function, exact, &left, &right, &result);
        check(Binary::Add, |a, b| a + b);
        check(Binary::Div, |a, b| a / b);
        check(Binary::Maximum, scalar::maximum);
        check(Binary::Minimum, scalar::minimum);
        check(Binary::Mul, |a, b| a * b);
        check(Binary::Prelu, |a, b| if a < 0.0 { a * b } else { a });
        check(Binary::SquaredDifference, |a, b| (a - b) * (a - b));
        check(Binary::Sub, |a, b| a - b);
    }

    #[test]
    fn convolutions_agree(
        axes in vec(axis(), 1..3),
        (batch, groups, depth, filters) in (1..3_usize, 1..3_usize, 1..20_usize, 1..80_usize),
        is_transposed: bool,
    ) {
        let groups = if is_transposed { 1 } else { groups };
        let (window, inputs, outputs) = (Window::new(&axes).unwrap(), groups * depth, groups * filters);
        let mut sides: [fn(&WindowAxis) -> usize; 2] = [|axis| axis.input, |axis| axis.output];
        sides.rotate_left(is_transposed.into());
        let input = numbers(&shape(batch, &axes, sides[0], inputs));
        let (filter, bias) = (numbers(&shape(outputs, &axes, |axis| axis.size, depth)), numbers(&[outputs]));
        let operands = Convolution { input: view(&input), filter: view(&filter), bias: Some(view(&bias)), window };
        let kernel = if is_transposed { convolution::transposed } else { convolution::convolve };
        let expected = reference(&shape(batch, &axes, sides[1], outputs), BOUNDS, |to| kernel(operands, to));
        let strides = Strides { output: window.size() * depth, tap: depth, input: 1 };
        let sizes = Filtering { window, batch, inputs, outputs, strides, bounds: BOUNDS };
        let product = |cpu: &Cpu| match is_transposed {
            true => product::transposed_convolution(cpu, &Numbers::Real, sizes),
            false => product::convolution(cpu, &Numbers::Real, sizes, groups),
        };
        check_product(product, [&input, &filter, &bias].map(bytes), &expected);
    }

    #[test]
    fn matrix_products_agree(
        (rows, columns, depth) in (1..60_usize, 1..150_usize, select(&[1, 7, 64, 333][..])),
        [outer, inner] in [1..3_usize, 1..3_usize],
        transposed: bool,
    ) {
        let (left, right) = (numbers(&[outer, 1, rows, depth]), numbers(&[inner, columns, depth]));
        let output = [outer, inner, rows, columns];
        let expected = reference(&output, UNBOUNDED, |to| matmul::batch_matmul(view(&left), view(&right), to));
        let stored = if transposed { right.clone() } else { right.permuted(&[0, 2, 1]).unwrap() };
        let product = |cpu: &Cpu| product::matrices(cpu, &Numbers::Real, [left.shape(), right.shape(), &output], transposed, UNBOUNDED);
        check_product(product, [bytes(&left), bytes(&stored), &[]], &expected);
    }

    #[test]
    fn windows_agree(axes in vec(axis(), 2), batch in 1..3_usize, channels in prop_oneof![1..20_usize, 20..150_usize]) {
        let window = Window::new(&axes).unwrap();
        let input = numbers(&shape(batch, &axes, |axis| axis.input, channels));
        let output = shape(batch, &axes, |axis| axis.output, channels);
        let (filter, bias) = (numbers(&[window.size(), channels]), numbers(&[channels]));
        let images = Images { window, batch, channels, bounds: BOUNDS };
        let operands = Convolution { input: view(&input), filter: view(&filter), bias: Some(view(&bias)), window };
        let expected = reference(&output, BOUNDS, |to| convolution::depthwise(operands, to));
        check_product(|_| windowed::depthwise(&Numbers::Real, images), [&input, &filter, &bias].map(bytes), &expected);
        let window = Window::new(&Vec::from_iter(axes.iter().map(undilated))).unwrap();
        for (tuned, plain) in [(Pooling::Average, pooling::Pooling::Average), (Pooling::Maximum, pooling::Pooling::Maximum)] {
            let expected = reference(&output, BOUNDS, |to| pooling::pool(plain, view(&input), window, to));
            check_product(|_| windowed::pool(tuned, None, Images { window, ..images }), [bytes(&input), &[], &[]], &expected);
        }
    }

    #[test]
    fn reductions_agree(outer in 1..6_usize, size in 1..300_usize, inner in select(&[1, 3, 21, 96][..])) {
        let input = numbers(&[outer, size, inner]);
        let pairs = [(Statistic::Maximum, Reduction::Maximum), (Statistic::Mean, Reduction::Mean), (Statistic::Minimum, Reduction::Minimum), (Statistic::Sum, Reduction::Sum)];
        for (statistic, how) in pairs {
            let expected = reference(&[outer, inner], UNBOUNDED, |to| reduction::reduce(how, view(&input), &[1], to));
            check(reduce(statistic, Extents { outer, size, inner }), &input, &expected);
        }
    }

    #[test]
    fn normalizations_agree(rows in 1..99_usize, width in 1..200_usize) {
        let input = numbers(&[rows, width]);
        let expected = reference(input.shape(), UNBOUNDED, |to| normalization::softmax(view(&input), 30.0, to));
        check(normalize(Normalization::Softmax(30.0), rows, width), &input, &expected);
        let expected = reference(input.shape(), UNBOUNDED, |to| normalization::layer_norm(view(&input), &[1], 0.01, to));
        check(normalize(Normalization::Layer(0.01), rows, width), &input, &expected);
    }
}
