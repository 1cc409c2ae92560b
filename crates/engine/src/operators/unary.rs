//! Functions of each element of one tensor.

use litesmith_ir::ops::Unary;
use litesmith_kernels::reference::quantized::activation;
use litesmith_kernels::reference::{elementwise, scalar, search};
use litesmith_tensor::{Complex64, Tensor};

use crate::Rounding;
use crate::call::Call;
use crate::error::Result;

type Real<'a> = &'a dyn Fn(f64) -> f64;
type Integer<'a> = Option<&'a dyn Fn(i128) -> i128>;
type Complex<'a> = Option<&'a dyn Fn(Complex64) -> Complex64>;

pub(super) fn evaluate(op: &Unary, call: &Call) -> Result<Vec<Tensor>> {
    let apply = |real: Real, integer: Integer, complex: Complex| {
        let input = call.operand(0)?;
        // LiteRT negates the stored integers, whatever they stand for.
        if call.is_quantized(0) && !matches!(op, Unary::Neg(_)) {
            return call.target(|output| Ok(quantized(op, real, input, call.rounding, output)?));
        }
        let function = elementwise::Unary {
            real: Some(real),
            integer,
            complex,
        };
        call.fill(|output| elementwise::unary(function, input.view, output))
    };
    let real = |real: Real| apply(real, None, None);
    let clamp = |[least, greatest]: [f32; 2]| {
        if call.is_quantized(0) {
            let input = call.operand(0)?;
            return call.target(|output| Ok(activation::relu([least, greatest], input, output)?));
        }
        let integer = |x: i128| x.clamp(least as i128, greatest as i128);
        apply(
            &|x| x.clamp(least.into(), greatest.into()),
            Some(&integer),
            None,
        )
    };
    let unit = |z: Complex64| {
        if z == Complex64::ZERO {
            z
        } else {
            z / z.norm()
        }
    };
    match op {
        Unary::Abs(_) | Unary::ComplexAbs(_) => {
            apply(&f64::abs, Some(&i128::abs), Some(&|z| z.norm().into()))
        }
        Unary::Neg(_) => apply(&|x| -x, Some(&|x| -x), Some(&|z| -z)),
        Unary::Sign(_) => apply(&scalar::sign, Some(&i128::signum), Some(&unit)),
        Unary::Square(_) => apply(&|x| x * x, Some(&|x| x.wrapping_mul(x)), Some(&|z| z * z)),
        Unary::Sqrt(_) => apply(&f64::sqrt, None, Some(&Complex64::sqrt)),
        Unary::Rsqrt(_) => apply(&|x| x.sqrt().recip(), None, Some(&|z| z.sqrt().inv())),
        Unary::Exp(_) => apply(&f64::exp, None, Some(&Complex64::exp)),
        Unary::Log(_) => apply(&f64::ln, None, Some(&Complex64::ln)),
        Unary::Sin(_) => apply(&f64::sin, None, Some(&Complex64::sin)),
        Unary::Cos(_) => apply(&f64::cos, None, Some(&Complex64::cos)),
        Unary::Tanh(_) => apply(&f64::tanh, None, Some(&Complex64::tanh)),
        Unary::Floor(_) => apply(&f64::floor, Some(&|x| x), None),
        Unary::Ceil(_) => apply(&f64::ceil, Some(&|x| x), None),
        Unary::Round(_) => apply(&f64::round_ties_even, Some(&|x| x), None),
        Unary::LogicalNot(_) => apply(&|x| 1.0 - x, Some(&|x| 1 - x), None),
        Unary::Real(_) => apply(&|x| x, None, Some(&|z| z)),
        Unary::Imag(_) => apply(&|_| 0.0, None, Some(&|z| z.im.into())),
        Unary::Relu(_) => clamp([0.0, f32::INFINITY]),
        Unary::Relu6(_) if call.is_quantized(0) => {
            let input = call.operand(0)?;
            call.target(|output| Ok(activation::relu6(input, call.rounding, output)?))
        }
        Unary::Relu6(_) => clamp([0.0, 6.0]),
        Unary::ReluN1To1(_) => clamp([-1.0, 1.0]),
        Unary::Relu0To1(_) => clamp([0.0, 1.0]),
        Unary::LeakyRelu(op) => real(&|x| if x > 0.0 { x } else { x * f64::from(op.alpha) }),
        Unary::Elu(_) => real(&|x| if x < 0.0 { x.exp_m1() } else { x }),
        Unary::Logistic(_) => real(&scalar::logistic),
        Unary::HardSwish(_) => real(&scalar::hard_swish),
        Unary::Gelu(op) if op.approximate => real(&scalar::approximate_gelu),
        Unary::Gelu(_) => real(&scalar::gelu),
        Unary::Erf(_) => real(&scalar::erf),
        Unary::Erfc(_) => real(&scalar::erfc),
        Unary::Bucketize(op) => {
            let input = call.view(0)?;
            call.fill(|output| search::bucketize(input, &op.boundaries, output))
        }
    }
}

/// The runtime's own integer form of a function where it has one, and else a table of `real`.
fn quantized(
    op: &Unary,
    real: Real,
    input: litesmith_kernels::Operand,
    rounding: Rounding,
    output: &mut litesmith_kernels::Target,
) -> litesmith_kernels::Result {
    match op {
        Unary::Abs(_) => activation::abs(input, output),
        Unary::Sqrt(_) => activation::sqrt(input, output),
        Unary::Rsqrt(_) => activation::rsqrt(input, output),
        Unary::Log(_) => activation::log(input, output),
        Unary::Tanh(_) => activation::tanh(input, rounding, output),
        Unary::LeakyRelu(op) => activation::leaky_relu(op.alpha, input, output),
        Unary::Logistic(_) => activation::logistic(input, rounding, output),
        Unary::HardSwish(_) => activation::hard_swish(input, rounding, output),
        Unary::Exp(_) => activation::tabulated(&f32::exp, input, output),
        Unary::Elu(_) => activation::elu(input, rounding, output),
        Unary::Gelu(op) if op.approximate => activation::approximate_gelu(input, output),
        Unary::Gelu(_) => activation::gelu(input, output),
        _ => activation::tabulated(&|x| real(x.into()) as f32, input, output),
    }
}
