//! Kernels of quantized integers, which must agree bit for bit.

use proptest::collection::vec;
use proptest::sample::select;

use super::*;
use crate::fixed_point::Multiplier;
use crate::reference::convolution::{self, Convolution};
use crate::reference::quantized::product::{
    DynamicRange, Factors, Requantization, dynamic, integer,
};
use crate::reference::quantized::{self as plain, conversion::clamp};
use crate::reference::reduction::Reduction;
use crate::reference::{elementwise, matmul, pooling};
use crate::tuned::UNBOUNDED;
use crate::tuned::elementwise::{Binary, Pairing, Side};
use crate::tuned::product::{self, Filtering, Numbers, Strides};
use crate::tuned::quantized::{Coding, Dynamic, Integer, Weights, arithmetic, conversion, rows};
use crate::tuned::rows::{Extents, Statistic};
use crate::tuned::windowed::{self, Images, Pooling};
use crate::{Buffer, Grid, Operand, Result, Rounding, Target, Window};

const TYPES: &[DType] = &[DType::I8, DType::I8, DType::U8, DType::I16];

/// A type, with its scales and zero point.
#[derive(Debug, Clone)]
struct Quantized {
    dtype: DType,
    scales: Vec<f32>,
    zero_point: [i64; 1],
}

impl Quantized {
    /// Spans about `reach` to either side of a middle that `seed` shifts.
    fn new(dtype: DType, reach: f32, seed: u8) -> Self {
        let zero_point = match dtype {
            DType::I8 => seed.cast_signed().into(),
            DType::U8 => seed.into(),
            _ => 0,
        };
        Self {
            dtype,
            scales: vec![reach / (1 << (dtype.bits() - 1)) as f32],
            zero_point: [zero_point],
        }
    }

    /// Elements from all over the type, in no simple order.
    fn elements(&self, shape: &[usize]) -> Tensor {
        let count = shape.iter().product::<usize>() as u64;
        let mix = |at: u64| ((at + count).pow(2).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as i64;
        Tensor::from_i64s(self.dtype, shape, &Vec::from_iter((0..count).map(mix))).unwrap()
    }

    fn grid(&self) -> Option<Grid<'_>> {
        Some(Grid::new(&self.scales, &self.zero_point, 1).unwrap())
    }

    fn operand<'a>(&'a self, tensor: &'a Tensor) -> Operand<'a> {
        Operand {
            view: view(tensor),
            grid: self.grid(),
        }
    }

    fn coding(&self) -> Coding {
        Coding::new(self.dtype, self.scales[0], self.zero_point[0]).unwrap()
    }

    fn reference(
        &self,
        shape: &[usize],
        bounds: Bounds,
        kernel: impl Fn(&mut Target) -> Result,
    ) -> Tensor {
        let mut output = Buffer::zeros(self.dtype, shape).unwrap();
        let mut target = Target {
            view: output.view_mut(),
            grid: self.grid(),
        };
        kernel(&mut target).unwrap();
        clamp(bounds, &mut target).unwrap();
        output.into_tensor().unwrap()
    }
}

/// How a product is quantized.
#[derive(Debug, Clone)]
struct Scheme {
    dtype: DType,
    seeds: [u8; 3],
    requantization: Requantization,
    wide: bool,
    /// Biases are up to this many bits.
    bias_bits: u32,
    /// Whether the results use about all of their range, or the output's steps are far finer.
    spread: f32,
    bounds: Bounds,
    range: DynamicRange,
}

fn scheme() -> impl Strategy<Value = Scheme> {
    let requantization = select(
        &[
            Requantization::FixedPoint,
            Requantization::FixedPoint,
            Requantization::Float,
        ][..],
    );
    let choices = (
        select(&[12, 12, 31, 32][..]),
        select(&[1.0, 1.0, 1e-3, 1e-4][..]),
        select(&[BOUNDS, UNBOUNDED, [0.0, 60.0]][..]),
    );
    let range = select(&[DynamicRange::Symmetric, DynamicRange::Asymmetric][..]);
    (
        select(TYPES),
        any::<[u8; 3]>(),
        requantization,
        any::<bool>(),
        choices,
        range,
    )
        .prop_map(
            |(dtype, seeds, requantization, wide, (bias_bits, spread, bounds), range)| Scheme {
                dtype,
                seeds,
                requantization,
                wide: wide && dtype == DType::I16,
                bias_bits,
                spread,
                bounds,
                range,
            },
        )
}

impl Scheme {
    /// Checks a product of integers, and then one of floats in `parts` by the same weights.
    fn check(
        &self,
        [input, weights, output]: [&[usize]; 3],
        parts: usize,
        reference: plain::product::Product,
        tuned: impl Fn(&Cpu, &Numbers) -> Option<Product>,
    ) {
        let channels = output[output.len() - 1];
        let depth = weights.iter().product::<usize>() / channels;
        let from = Quantized::new(self.dtype, 2.0, self.seeds[0]);
        let to = Quantized::new(
            self.dtype,
            2.0 * self.spread * (depth as f32).sqrt(),
            self.seeds[1],
        );
        let by = match self.dtype {
            DType::U8 => Quantized::new(DType::U8, 1.0, self.seeds[2]),
            _ => Quantized {
                scales: (0..channels)
                    .map(|at| 0.001 * (1 + at % 11) as f32)
                    .collect(),
                ..Quantized::new(DType::I8, 1.0, 0)
            },
        };
        let (reals, input, weights) = (numbers(input), from.elements(input), by.elements(weights));
        let bias = (0..channels as i32)
            .map(|at| i64::from(at.wrapping_mul(0x6543_210f) >> (32 - self.bias_bits)));
        let bias = Tensor::vector(bias.collect());
        let factors = Factors {
            input: from.operand(&input),
            weights: by.operand(&weights),
            bias: Some(view(&bias)),
        };
        let stored = Weights::new(by.dtype, &by.scales, &by.zero_point).unwrap();
        let expected = to.reference(output, self.bounds, |to| {
            integer(reference, factors, self.requantization, self.wide, to)
        });
        let integers = Numbers::Integer(Integer {
            input: from.coding(),
            weights: stored.clone(),
            bias: bias.to_i64s().unwrap(),
            requantization: self.requantization,
            wide: self.wide,
            output: to.coding(),
        });
        let operands = [bytes(&input), bytes(&weights), &[]];
        assert_same(
            run_product(self.dtype, |cpu| tuned(cpu, &integers), operands),
            &expected,
        );

        let (bias, mut expected) = (
            numbers(&[channels]),
            Buffer::zeros(DType::F32, output).unwrap(),
        );
        let factors = Factors {
            input: Operand {
                view: view(&reals),
                grid: None,
            },
            bias: Some(view(&bias)),
            ..factors
        };
        dynamic(
            reference,
            factors,
            self.range,
            parts,
            &mut expected.view_mut(),
        )
        .unwrap();
        elementwise::clamp(self.bounds, &mut expected.view_mut()).unwrap();
        let rounded = Numbers::Dynamic(Dynamic {
            weights: stored,
            range: self.range,
            parts,
        });
        let found = run_product(
            DType::F32,
            |cpu| tuned(cpu, &rounded),
            [&reals, &weights, &bias].map(bytes),
        );
        assert_same(found, &expected.into_tensor().unwrap());
    }
}

#[test]
fn rounding_to_a_grid_agrees_at_ties_and_extremes() {
    let halves = (-600..600).map(|half| half as f32 / 8.0);
    let mut reals: Vec<_> = halves
        .flat_map(|x| [x.next_down(), x, x.next_up()])
        .collect();
    reals.extend([
        f32::NAN,
        f32::INFINITY,
        f32::NEG_INFINITY,
        1e30,
        -1e30,
        8191.9,
        -8192.2,
    ]);
    let reals = Tensor::vector(reals);
    for (&dtype, scale) in TYPES.iter().zip([0.25, 0.3, 0.25, 0.25]) {
        let grid = Quantized {
            scales: vec![scale],
            ..Quantized::new(dtype, 1.0, 99)
        };
        let input = Operand {
            view: view(&reals),
            grid: None,
        };
        let stored = grid.reference(reals.shape(), UNBOUNDED, |to| {
            plain::conversion::quantize(input, to)
        });
        assert_same(
            run_kernel(
                dtype,
                conversion::quantize(grid.coding(), reals.len()),
                &[&reals],
            ),
            &stored,
        );
        let back = Tensor::vector(grid.operand(&stored).reals().unwrap());
        assert_same(
            run_kernel(
                DType::F32,
                conversion::dequantize(grid.coding(), reals.len()),
                &[&stored],
            ),
            &back,
        );
    }
}

#[test]
fn sums_of_every_pair_of_bytes_agree() {
    let pairs = |byte: fn(i64) -> i64, dtype| {
        Tensor::from_i64s(dtype, [1 << 16], &Vec::from_iter((0..1 << 16).map(byte))).unwrap()
    };
    // The first scales make many exact ties.
    let reaches = [
        [1.0, 2.0, 4.0],
        [1.37, 2.91, 3.3],
        [5.1, 0.03, 4.9],
        [2.2, 2.2, 0.7],
    ];
    for (reaches, dtype) in reaches
        .into_iter()
        .zip([DType::I8, DType::I8, DType::U8, DType::I8])
    {
        let grids = [0, 1, 2].map(|at| Quantized::new(dtype, reaches[at], [128, 3, 250][at]));
        let (left, right) = (pairs(|at| at, dtype), pairs(|at| at >> 8, dtype));
        let (operands, shape) = (
            [grids[0].operand(&left), grids[1].operand(&right)],
            left.shape(),
        );
        for (function, sign) in [(Binary::Add, 1), (Binary::Sub, -1)] {
            let expected = grids[2].reference(shape, UNBOUNDED, |to| {
                plain::arithmetic::add(operands, sign, false, to)
            });
            let pairing = Pairing {
                side: Side::Right,
                other: shape,
                shape,
            };
            let update = arithmetic::binary(
                function,
                grids.each_ref().map(Quantized::coding),
                UNBOUNDED,
                pairing,
            )
            .unwrap();
            assert_same(run_update(&*update, &right, bytes(&left), shape), &expected);
        }
    }
}

#[test]
fn a_table_replaces_each_element() {
    for dtype in [DType::U8, DType::I16] {
        let grid = Quantized::new(dtype, 1.0, 0);
        let (table, input) = (grid.elements(&[1 << dtype.bits()]), grid.elements(&[5003]));
        let (entries, indices) = (table.to_i64s().unwrap(), input.to_i64s().unwrap());
        let expected = indices
            .iter()
            .map(|&index| entries[usize::from(index as u16)]);
        let update = conversion::table(bytes(&table)).unwrap();
        assert_same(
            run_update(&*update, &input, &[], input.shape()),
            &Tensor::vector(expected.collect()),
        );
    }
}

#[test]
fn the_greatest_sums_do_not_overflow() {
    for (dtype, depth) in [(DType::I8, 9000), (DType::I16, 1500)] {
        let (from, to) = (
            Quantized::new(dtype, 1.0, 127),
            Quantized::new(dtype, 3.0 * depth as f32, 0),
        );
        let least = |dtype: DType, rows| {
            Tensor::from_i64s(
                dtype,
                [rows, depth],
                &vec![-1 << (dtype.bits() - 1); rows * depth],
            )
            .unwrap()
        };
        let (input, weights, by) = (
            least(dtype, 2),
            least(DType::I8, 3),
            Quantized::new(DType::I8, 1.0, 0),
        );
        let factors = Factors {
            input: from.operand(&input),
            weights: by.operand(&weights),
            bias: None,
        };
        let (requantization, wide) = (Requantization::FixedPoint, dtype == DType::I16);
        let expected = to.reference(&[2, 3], UNBOUNDED, |to| {
            integer(&matmul::fully_connected, factors, requantization, wide, to)
        });
        let numbers = Numbers::Integer(Integer {
            input: from.coding(),
            weights: Weights::new(DType::I8, &by.scales, &[0]).unwrap(),
            bias: Vec::new(),
            requantization,
            wide,
            output: to.coding(),
        });
        let product = |cpu: &Cpu| {
            product::matrices(
                cpu,
                &numbers,
                [input.shape(), weights.shape(), &[2, 3]],
                true,
                UNBOUNDED,
            )
        };
        assert_same(
            run_product(dtype, product, [bytes(&input), bytes(&weights), &[]]),
            &expected,
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn convolutions_agree(
        scheme in scheme(),
        axes in vec(axis(), 1..3),
        (batch, groups, depth, filters) in (1..3_usize, 1..3_usize, 1..20_usize, 1..80_usize),
        is_transposed: bool,
    ) {
        let groups = if is_transposed { 1 } else { groups };
        let (window, inputs, outputs) = (Window::new(&axes).unwrap(), groups * depth, groups * filters);
        let mut sides: [fn(&WindowAxis) -> usize; 2] = [|axis| axis.input, |axis| axis.output];
        sides.rotate_left(is_transposed.into());
        let shapes = [shape(batch, &axes, sides[0], inputs), shape(outputs, &axes, |axis| axis.size, depth), shape(batch, &axes, sides[1], outputs)];
        let kernel = if is_transposed { convolution::transposed } else { convolution::convolve };
        let strides = Strides { output: window.size() * depth, tap: depth, input: 1 };
        let sizes = Filtering { window, batch, inputs, outputs, strides, bounds: scheme.bounds };
        let reference = |input: View, filter: View, bias: Option<View>, to: &mut crate::ViewMut| kernel(Convolution { input, filter, bias, window }, to);
        scheme.check(shapes.each_ref().map(|shape| &shape[..]), batch, &reference, |cpu, numbers| match is_transposed {
            true => product::transposed_convolution(cpu, numbers, sizes),
            false => product::convolution(cpu, numbers, sizes, groups),
        });
    }

    #[test]
    fn dense_layers_agree(scheme in scheme(), rows in select(&[1_usize, 2, 7, 29, 301][..]), columns in 1..90_usize, depth in select(&[1_usize, 7, 64, 1031][..])) {
        let shapes = [&[rows, depth][..], &[columns, depth], &[rows, columns]];
        scheme.check(shapes, rows, &matmul::fully_connected, |cpu, numbers| product::matrices(cpu, numbers, shapes, true, scheme.bounds));
    }

    #[test]
    fn windows_agree(scheme in scheme(), axes in vec(axis(), 2), batch in 1..3_usize, channels in prop_oneof![1..20_usize, 20..150_usize], multiplier in 2..4_usize) {
        let window = Window::new(&axes).unwrap();
        let (input, output) = (shape(batch, &axes, |axis| axis.input, channels), shape(batch, &axes, |axis| axis.output, channels));
        let images = Images { window, batch, channels, bounds: scheme.bounds };
        let reference = |input: View, filter: View, bias: Option<View>, to: &mut crate::ViewMut| convolution::depthwise(Convolution { input, filter, bias, window }, to);
        scheme.check([&input, &[window.size(), channels], &output], batch, &reference, |_, numbers| windowed::depthwise(numbers, images));

        let outputs = channels * multiplier;
        let strides = Strides { output: 1, tap: outputs, input: outputs };
        let sizes = Filtering { window, batch, inputs: channels, outputs, strides, bounds: scheme.bounds };
        let shapes = [&input, &[window.size(), outputs][..], &shape(batch, &axes, |axis| axis.output, outputs)];
        scheme.check(shapes, batch, &reference, |cpu, numbers| product::convolution(cpu, numbers, sizes, channels));

        let (grid, window) = (Quantized::new(scheme.dtype, 9.0, scheme.seeds[0]), Window::new(&Vec::from_iter(axes.iter().map(undilated))).unwrap());
        let input = grid.elements(&input);
        for (tuned, plain) in [(Pooling::Average, pooling::Pooling::Average), (Pooling::Maximum, pooling::Pooling::Maximum)] {
            let expected = grid.reference(&output, scheme.bounds, |to| pooling::pool(plain, view(&input), window, &mut to.view));
            let pool = |_: &Cpu| windowed::pool(tuned, Some(grid.coding()), Images { window, ..images });
            assert_same(run_product(grid.dtype, pool, [bytes(&input), &[], &[]]), &expected);
        }
    }

    #[test]
    fn binary_functions_agree(dtype in select(TYPES), shapes in broadcasting(), reaches in [1.1..9_f32, 1.1..9_f32, 3.1..40_f32], seeds: [u8; 3]) {
        let grids = [0, 1, 2].map(|at| Quantized::new(dtype, reaches[at], seeds[at]));
        let (left, right, shape) = (grids[0].elements(&shapes[0]), grids[1].elements(&shapes[1]), &shapes[2]);
        let operands = [grids[0].operand(&left), grids[1].operand(&right)];
        let stored = |integer, to: &mut Target| {
            let function = elementwise::Binary { integer: Some(integer), ..Default::default() };
            elementwise::binary(function, view(&left), view(&right), &mut to.view)
        };
        type Reference<'a> = &'a dyn Fn(&mut Target) -> Result;
        let functions: [(Binary, Reference); 7] = [
            (Binary::Add, &|to| plain::arithmetic::add(operands, 1, false, to)),
            (Binary::Sub, &|to| plain::arithmetic::add(operands, -1, false, to)),
            (Binary::Mul, &|to| plain::arithmetic::multiply(operands, to)),
            (Binary::Prelu, &|to| plain::arithmetic::prelu(operands, to)),
            (Binary::SquaredDifference, &|to| plain::arithmetic::squared_difference(operands, to)),
            (Binary::Maximum, &|to| stored(|a, b| Ok(a.max(b)), to)),
            (Binary::Minimum, &|to| stored(|a, b| Ok(a.min(b)), to)),
        ];
        for (function, reference) in functions {
            let expected = grids[2].reference(shape, BOUNDS, reference);
            for (side, own, other) in [(Side::Left, &left, &right), (Side::Right, &right, &left)] {
                let pairing = Pairing { side, other: other.shape(), shape };
                match arithmetic::binary(function, grids.each_ref().map(Quantized::coding), BOUNDS, pairing) {
                    Some(update) => assert_same(run_update(&*update, own, bytes(other), shape), &expected),
                    // Only 16 bits can come near the end of a word.
                    None => assert_eq!(dtype, DType::I16),
                }
            }
        }
    }

    #[test]
    fn rows_agree(dtype in select(TYPES), outer in 1..6_usize, size in 1..300_usize, inner in select(&[1, 3, 21, 96][..]), seeds: [u8; 2]) {
        let (from, to) = (Quantized::new(dtype, 5.0, seeds[0]), Quantized::new(dtype, 7.3, seeds[1]));
        let (input, codings) = (from.elements(&[outer, size, inner]), [from.coding(), to.coding()]);
        let pairs = [(Statistic::Maximum, Reduction::Maximum), (Statistic::Mean, Reduction::Mean), (Statistic::Minimum, Reduction::Minimum), (Statistic::Sum, Reduction::Sum)];
        for (statistic, how) in pairs {
            let expected = to.reference(&[outer, inner], UNBOUNDED, |to| plain::reduction::reduce(how, from.operand(&input), &[1], to));
            assert_same(run_kernel(dtype, rows::reduce(statistic, Extents { outer, size, inner }, codings), &[&input]), &expected);
        }
        for rounding in [Rounding::LiteRt, Rounding::Micro] {
            let expected = to.reference(input.shape(), UNBOUNDED, |to| plain::normalization::softmax(from.operand(&input), 0.7, rounding, to));
            assert_same(run_kernel(dtype, rows::softmax(0.7, rounding, [outer * size, inner], codings), &[&input]), &expected);
        }
    }

    #[test]
    fn a_multiplier_rounds_alike_in_every_lane(significand in 0.5..1_f64, exponent in -33..9, bits in 1..32_u32, tie: bool) {
        use crate::tuned::quantized::multipliers::Factor;
        use crate::tuned::vector::{Register, Vector, dispatch};

        let multiplier = Multiplier::new(libm::ldexp(if tie { 0.5 } else { significand }, exponent));
        let numbers = Vec::from_iter((0..4096_i32).map(|at| at.wrapping_mul(0x6543_210f) >> (32 - bits)));
        let Some((factor, greatest)) = Factor::new(multiplier, 1 << (bits - 1)) else {
            return Ok(());
        };
        for [cpu, _] in &*CPUS {
            let mut products = numbers.clone();
            dispatch!(cpu.instructions, V => for lanes in products.chunks_mut(V::LANES) {
                factor.splat().apply(<V as Vector>::Integers::read(lanes)).write(lanes);
            });
            for (&number, product) in numbers.iter().zip(products) {
                assert_eq!(i64::from(product), multiplier.apply(number.into()));
                assert!(u64::from(product.unsigned_abs()) <= greatest);
            }
        }
    }
}
