//! Products, triangular systems and Fourier transforms.

use litesmith_compose::fourier::{self, Direction};
use litesmith_compose::linear_algebra::{self, Triangle};
use litesmith_compose::{Complex, einsum};

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("dot_general", dot_general).ignoring(ALGORITHM),
    Lowering::single("dot", |cx| {
        let [left, right] = factors(cx)?;
        let summed = [vec![cx.rank(left).saturating_sub(1)], vec![0]];
        Product {
            batch: Default::default(),
            summed,
        }
        .apply(cx, [left, right])
    }),
    Lowering::single("einsum", |cx| {
        einsum(cx, &cx.attribute::<String>("einsum_config")?, &factors(cx)?)
    }),
    Lowering::single("unary_einsum", |cx| {
        einsum(
            cx,
            &cx.attribute::<String>("einsum_config")?,
            &cx.all_operands()?,
        )
    }),
    Lowering::single("cholesky", |cx| {
        let turned = |x| {
            if cx.attribute_or("lower", false)? {
                Ok(x)
            } else {
                transposed(cx, x)
            }
        };
        turned(linear_algebra::cholesky(cx, turned(real(cx, 0)?)?)?)
    }),
    Lowering::single("triangular_solve", triangular_solve),
    Lowering::single("fft", fft),
];

/// A choice of how little precision a product may have.
const ALGORITHM: &[&str] = &[
    "algorithm",
    "accumulation_type",
    "allow_imprecise_accumulation",
    "lhs_component_count",
    "lhs_precision_type",
    "num_primitive_operations",
    "rhs_component_count",
    "rhs_precision_type",
];

/// XLA's general product. Each pair has the left operand's axes and then the right one's.
pub struct Product {
    /// The axes along which the operands pair up. They come first in the result.
    pub batch: [Vec<usize>; 2],
    /// The axes that are summed over.
    pub summed: [Vec<usize>; 2],
}

impl Product {
    /// Multiplies two operands of one type.
    pub fn apply(&self, b: &Builder, factors: [Value; 2]) -> Result<Value> {
        if b.dtype(factors[0]).is_complex() {
            let (left, right) = (Complex::of(b, factors[0])?, Complex::of(b, factors[1])?);
            return left
                .product(b, right, &|left, right| self.apply(b, [left, right]))?
                .join(b);
        }
        if b.dtype(factors[0]) == DType::Bool {
            let counts = self.apply(
                b,
                [
                    b.cast(factors[0], DType::F32)?,
                    b.cast(factors[1], DType::F32)?,
                ],
            )?;
            return b.greater(counts, 0.0);
        }
        let (batch, summed) = (self.batch[0].len(), self.summed[0].len());
        ensure!(
            self.batch[1].len() == batch && self.summed[1].len() == summed,
            "the axes do not pair up"
        );
        let mut unused = ('a'..='z').chain('A'..='Z').chain('α'..='ω');
        let paired: Vec<_> = unused.by_ref().take(batch + summed).collect();
        let (mut terms, mut result) = (Vec::new(), String::from_iter(paired.iter().take(batch)));
        for (side, factor) in factors.into_iter().enumerate() {
            let own = [&self.batch[side][..], &self.summed[side]].concat();
            other_axes(b.rank(factor), &[&own])?;
            let label = |axis| match own.iter().position(|&known| known == axis) {
                Some(place) => paired.get(place).copied(),
                None => unused.next().inspect(|&free| result.push(free)),
            };
            terms.push(String::from_iter((0..b.rank(factor)).filter_map(label)));
        }
        einsum(b, &format!("{}->{result}", terms.join(",")), &factors)
    }
}

/// The operands, in the type of the result.
fn factors(cx: &Context) -> Result<[Value; 2]> {
    let ([left, right], dtype) = (cx.operands()?, result_dtype(cx, 0)?);
    Ok([cx.cast(left, dtype)?, cx.cast(right, dtype)?])
}

fn dot_general(cx: &Context) -> Result<Value> {
    let both = |kind| -> Result<_> {
        Ok([
            sizes(cx, &format!("lhs_{kind}_dimensions"))?,
            sizes(cx, &format!("rhs_{kind}_dimensions"))?,
        ])
    };
    Product {
        batch: both("batching")?,
        summed: both("contracting")?,
    }
    .apply(cx, factors(cx)?)
}

fn real(cx: &Context, position: usize) -> Result<Value> {
    let matrices = cx.operand(position)?;
    ensure!(
        cx.dtype(matrices).is_float() && cx.rank(matrices) >= 2,
        "it takes real matrices, not {}",
        cx.ty(matrices)
    );
    Ok(matrices)
}

fn transposed(b: &Builder, matrices: Value) -> Result<Value> {
    b.swap_axes(matrices, b.rank(matrices) - 2, b.rank(matrices) - 1)
}

/// `x @ a = b` is `transpose(a) @ transpose(x) = transpose(b)`.
fn triangular_solve(cx: &Context) -> Result<Value> {
    let (mut matrices, is_left) = (real(cx, 0)?, cx.attribute::<bool>("left_side")?);
    let is_turned = cx.choice(
        "transpose_a",
        &[
            ("NO_TRANSPOSE", false),
            ("TRANSPOSE", true),
            ("ADJOINT", true),
        ],
    )? == is_left;
    if cx.attribute("unit_diagonal")? {
        let numbers = cx.iota(&cx.dim(matrices, cx.rank(matrices) - 1)?, &[matrices])?;
        matrices = cx.select(
            cx.equal(cx.append_axes(numbers, 1)?, numbers)?,
            1.0,
            matrices,
        )?;
    }
    let triangle = if cx.attribute::<bool>("lower")? == is_turned {
        Triangle::Upper
    } else {
        Triangle::Lower
    };
    let turned = |x, turns| if turns { transposed(cx, x) } else { Ok(x) };
    let right = turned(real(cx, 1)?, !is_left)?;
    turned(
        linear_algebra::solve_triangular(cx, turned(matrices, is_turned)?, right, triangle)?,
        !is_left,
    )
}

fn fft(cx: &Context) -> Result<Value> {
    let (input, lengths) = (
        cx.operand(0)?,
        Vec::from_iter(sizes(cx, "fft_length")?.into_iter().map(Dim::from)),
    );
    ensure!(
        (1..=cx.rank(input)).contains(&lengths.len()),
        "its lengths do not fit {}",
        cx.ty(input)
    );
    let transform =
        |direction| fourier::transform(cx, Complex::of(cx, input)?, &lengths, direction)?.join(cx);
    match &*cx.attribute::<String>("fft_type")? {
        "FFT" => transform(Direction::Forward),
        "IFFT" => transform(Direction::Inverse),
        "RFFT" => fourier::real_transform(cx, input, &lengths),
        "IRFFT" => fourier::inverse_real_transform(cx, Complex::of(cx, input)?, &lengths),
        other => Err(fault!("{other:?} is not a kind of transform")),
    }
}
