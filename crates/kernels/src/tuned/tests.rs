//! Each tuned kernel against its reference, with every instruction set that this processor has.

use std::sync::LazyLock;

use litesmith_tensor::{DType, Tensor};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::elementwise::{Binary, Unary, binary, unary};
use super::product::{self, Filtering, Product, Strides};
use super::rearrangement::rearrangement;
use super::rows::{Normalization, Statistic, normalize, reduce};
use super::vector::Instructions;
use super::windowed::{Combination, windowed};
use super::{Bounds, Cpu, Kernel, UNBOUNDED};
use crate::reference::convolution::{self, Convolution};
use crate::reference::pooling::{Pooling, pool};
use crate::reference::reduction::{self, Reduction};
use crate::reference::{elementwise, matmul, normalization, scalar};
use crate::{Buffer, Result, View, ViewMut, Window, WindowAxis};

const BOUNDS: Bounds = [-1.0, 6.0];

static CPUS: LazyLock<Vec<Cpu>> = LazyLock::new(|| {
    let each = |instructions| [1, 3].map(|threads| Cpu::with_instructions(instructions, threads));
    Instructions::available().flat_map(each).collect()
});

/// Numbers between -2 and 2 in no simple order.
fn numbers(shape: &[usize]) -> Tensor {
    let count = shape.iter().product::<usize>();
    let number = |at: usize| ((at * at + 31 * at + count) % 1009) as f32 / 252.0 - 2.0;
    Tensor::new(shape, (0..count).map(number).collect()).unwrap()
}

fn view(tensor: &Tensor) -> View<'_> {
    View::of(tensor).unwrap()
}

fn reference(shape: &[usize], bounds: Bounds, kernel: impl Fn(&mut ViewMut) -> Result) -> Vec<f32> {
    let mut output = Buffer::zeros(DType::F32, shape).unwrap();
    kernel(&mut output.view_mut()).unwrap();
    elementwise::clamp(bounds, &mut output.view_mut()).unwrap();
    output.view().cells().into_owned()
}

fn run(cpu: &Cpu, kernel: &dyn Kernel, inputs: &[&Tensor], len: usize) -> Vec<f32> {
    let inputs: Vec<_> = inputs.iter().map(|input| input.values().unwrap()).collect();
    let mut output = vec![12345.0; len];
    kernel.run(
        cpu,
        &inputs.iter().map(|input| &**input).collect::<Vec<_>>(),
        &mut output,
    );
    output
}

/// The error allowed is `relative` times the sum of `floor` and the expected magnitude.
fn assert_close(found: &[f32], expected: &[f32], relative: f32, floor: f32) {
    for (at, (&found, &expected)) in found.iter().zip(expected).enumerate() {
        let close =
            expected.is_finite() && (found - expected).abs() <= relative * (floor + expected.abs());
        let same = found == expected || found.is_nan() && expected.is_nan();
        assert!(close || same, "element {at} is {found}, not {expected}");
    }
}

fn check(kernel: Option<Box<dyn Kernel>>, inputs: &[&Tensor], expected: &[f32]) {
    let kernel = kernel.unwrap();
    for cpu in &*CPUS {
        assert_close(
            &run(cpu, &*kernel, inputs, expected.len()),
            expected,
            2e-5,
            1.0,
        );
    }
}

fn check_product(product: impl Fn(&Cpu) -> Option<Product>, inputs: &[&Tensor], expected: &[f32]) {
    for cpu in &*CPUS {
        let product = product(cpu).unwrap();
        let packed = Tensor::vector(run(
            cpu,
            &*product.packing,
            &inputs[1..2],
            product.packed_len,
        ));
        let inputs = [&[inputs[0], &packed], &inputs[2..]].concat();
        assert_close(
            &run(cpu, &*product.multiplication, &inputs, expected.len()),
            expected,
            2e-5,
            10.0,
        );
    }
}

/// An axis that is padded so that the window stops at every stride.
fn axis() -> impl Strategy<Value = WindowAxis> {
    (1..12_usize, 1..4_usize, 1..4_usize, 1..3_usize).prop_map(|(input, size, stride, dilation)| {
        let output = input.div_ceil(stride);
        let reach = (output - 1) * stride + (size - 1) * dilation + 1;
        WindowAxis {
            input,
            output,
            size,
            stride,
            dilation,
            before: reach.saturating_sub(input) / 2,
        }
    })
}

/// `[first, the size of each axis…, last]`.
fn shape(
    first: usize,
    axes: &[WindowAxis],
    size: fn(&WindowAxis) -> usize,
    last: usize,
) -> Vec<usize> {
    [first]
        .into_iter()
        .chain(axes.iter().map(size))
        .chain([last])
        .collect()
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
    let check = |function, exact: fn(f64) -> f64, relative| {
        let expected: Vec<_> = inputs.iter().map(|&x| exact(x.into()) as f32).collect();
        for cpu in &*CPUS {
            assert_close(
                &run(cpu, &*unary(function), &[&input], inputs.len()),
                &expected,
                relative,
                1e-30,
            );
        }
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
    check(
        binary(function, BOUNDS, [left.shape(), right.shape()], shape),
        &[left, right],
        &expected,
    );
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn binary_functions_broadcast(axes in vec((1..20_usize, 0..3_usize), 0..4)) {
        let side = |lacking| axes.iter().map(|&(size, which)| if which == lacking { 1 } else { size }).collect::<Vec<_>>();
        let (left, right) = (numbers(&side(0)), numbers(&side(1)));
        let check = |function, exact| check_binary(function, exact, &left, &right, &side(3));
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
        (batch, groups, depth, filters) in (1..3_usize, 1..3_usize, 1..20_usize, 1..40_usize),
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
            true => product::transposed_convolution(cpu, sizes),
            false => product::convolution(cpu, sizes, groups),
        };
        check_product(product, &[&input, &filter, &bias], &expected);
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
        let product = |cpu: &Cpu| product::matrices(cpu, [left.shape(), right.shape(), &output], transposed, UNBOUNDED);
        check_product(product, &[&left, &stored], &expected);
    }

    #[test]
    fn windows_agree(axes in vec(axis(), 2), batch in 1..3_usize, channels in 1..250_usize) {
        let window = Window::new(&axes).unwrap();
        let input = numbers(&shape(batch, &axes, |axis| axis.input, channels));
        let output = shape(batch, &axes, |axis| axis.output, channels);
        let (filter, bias) = (numbers(&[window.size(), channels]), numbers(&[channels]));
        let kernel = |combination| windowed(combination, BOUNDS, &window, [batch, channels]);
        let operands = Convolution { input: view(&input), filter: view(&filter), bias: Some(view(&bias)), window };
        let expected = reference(&output, BOUNDS, |to| convolution::depthwise(operands, to));
        check(kernel(Combination::Weighted), &[&input, &filter, &bias], &expected);
        for (combination, pooling) in [(Combination::Average, Pooling::Average), (Combination::Maximum, Pooling::Maximum)] {
            check(kernel(combination), &[&input], &reference(&output, BOUNDS, |to| pool(pooling, view(&input), window, to)));
        }
    }

    #[test]
    fn reductions_agree(outer in 1..6_usize, size in 1..300_usize, inner in select(&[1, 3, 21, 96][..])) {
        let input = numbers(&[outer, size, inner]);
        let pairs = [(Statistic::Maximum, Reduction::Maximum), (Statistic::Mean, Reduction::Mean), (Statistic::Sum, Reduction::Sum)];
        for (statistic, how) in pairs {
            let expected = reference(&[outer, inner], UNBOUNDED, |to| reduction::reduce(how, view(&input), &[1], to));
            check(reduce(statistic, size, inner), &[&input], &expected);
        }
    }

    #[test]
    fn normalizations_agree(rows in 1..99_usize, width in 1..200_usize) {
        let input = numbers(&[rows, width]);
        let expected = reference(input.shape(), UNBOUNDED, |to| normalization::softmax(view(&input), 30.0, to));
        check(normalize(Normalization::Softmax(30.0), width), &[&input], &expected);
        let expected = reference(input.shape(), UNBOUNDED, |to| normalization::layer_norm(view(&input), &[1], 0.01, to));
        check(normalize(Normalization::Layer(0.01), width), &[&input], &expected);
    }

    #[test]
    fn a_rearrangement_takes_the_elements_named(runs in vec((0..99_i64, -2..3_i64, 1..9000_i64), 1..20)) {
        let run = |&(start, step, count): &(i64, i64, i64)| (0..count).map(move |at| (start + at * step).rem_euclid(99) as u32);
        let named: Vec<_> = runs.iter().flat_map(run).collect();
        let input = |numbers: std::ops::Range<u8>| Tensor::vector(numbers.map(f32::from).collect());
        let expected: Vec<_> = named.iter().map(|&number| number as f32).collect();
        check(rearrangement(&[40, 0, 58], &named), &[&input(1..41), &input(0..0), &input(41..99)], &expected);
    }
}
