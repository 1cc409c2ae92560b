//! Complex arithmetic on real and imaginary parts.

use litesmith_ir::ops::{Bitcast, Cast, ComplexAbs, Imag, Pack, Real};
use litesmith_ir::{Builder, Graph, Result, Value, ensure};
use litesmith_tensor::DType;

use crate::elementary::{cosh, sinh};

/// Complex numbers, as two real tensors of one shape.
#[derive(Debug, Clone, Copy)]
pub struct Complex {
    /// The real parts.
    pub re: Value,
    /// The imaginary parts.
    pub im: Value,
}

impl Complex {
    /// The parts of a complex or real value.
    pub fn of(b: &Builder, z: Value) -> Result<Self> {
        if !b.dtype(z).is_complex() {
            return Ok(Self {
                re: z,
                im: b.full_like(z, 0.0)?,
            });
        }
        let (joined, real) = (Self::joined(&b.graph(), z), cast_from_real(&b.graph(), z));
        match (joined, real) {
            (Some(parts), _) => Ok(parts),
            (_, Some(real)) => Self::of(b, b.cast(real, part_type(b.dtype(z)))?),
            _ => Ok(Self {
                re: b.op(Real, [z])?,
                im: b.op(Imag, [z])?,
            }),
        }
    }

    /// The parts that [`Complex::join`] made `z` from, if it did.
    fn joined(graph: &Graph, z: Value) -> Option<Self> {
        let bitcast = graph
            .producer(z)
            .filter(|&node| graph.op(node).is::<Bitcast>())?;
        let pack = graph.producer(graph.operands(bitcast)[0])?;
        let [re, im] = graph.operands(pack).try_into().ok()?;
        let interleaved = graph.get::<Pack>(pack)?.axis == graph.rank(z) as i32;
        (interleaved && graph.dtype(re) == part_type(graph.dtype(z))).then_some(Self { re, im })
    }

    /// One complex tensor. LiteRT has no operator for that, but it stores the parts interleaved.
    pub fn join(self, b: &Builder) -> Result<Value> {
        let part = b.dtype(self.re);
        ensure!(
            matches!(part, DType::F32 | DType::F64),
            "no complex type has parts of {part}"
        );
        let dims = litesmith_ir::broadcast(&b.shape(self.re), &b.shape(self.im))?;
        let Self { re, im } = self.map(&|part| b.broadcast_to(part, &dims, &[self.re, self.im]))?;
        let dtype = if part == DType::F32 {
            DType::C64
        } else {
            DType::C128
        };
        b.bitcast(b.pack(&[re, im], dims.len())?, dtype)
    }

    /// Applies a real, linear function to both parts.
    pub fn map(self, linear: &dyn Fn(Value) -> Result<Value>) -> Result<Self> {
        Ok(Self {
            re: linear(self.re)?,
            im: linear(self.im)?,
        })
    }

    /// Combines the real parts of two numbers, and the imaginary ones.
    pub fn zip(self, other: Self, each: &dyn Fn(Value, Value) -> Result<Value>) -> Result<Self> {
        Ok(Self {
            re: each(self.re, other.re)?,
            im: each(self.im, other.im)?,
        })
    }

    /// Extends a real product of any kind to complex operands.
    pub fn product(
        self,
        b: &Builder,
        other: Self,
        times: &dyn Fn(Value, Value) -> Result<Value>,
    ) -> Result<Self> {
        Ok(Self {
            re: b.sub(times(self.re, other.re)?, times(self.im, other.im)?)?,
            im: b.add(times(self.re, other.im)?, times(self.im, other.re)?)?,
        })
    }

    /// The product, element by element.
    pub fn times(self, b: &Builder, other: Self) -> Result<Self> {
        self.product(b, other, &|x, y| b.mul(x, y))
    }

    /// The quotient. The divisor is scaled first, so that its square cannot overflow or vanish.
    pub fn over(self, b: &Builder, divisor: Self) -> Result<Self> {
        let scale = b.maximum(b.abs(divisor.re)?, b.abs(divisor.im)?)?;
        let scaled = divisor.map(&|part| b.div(part, scale))?;
        let norm = b.add(b.mul(scaled.re, divisor.re)?, b.mul(scaled.im, divisor.im)?)?;
        self.times(b, scaled.conjugate(b)?)?
            .map(&|part| b.div(part, norm))
    }

    /// The conjugate.
    pub fn conjugate(self, b: &Builder) -> Result<Self> {
        Ok(Self {
            im: b.neg(self.im)?,
            ..self
        })
    }

    /// The magnitude.
    fn magnitude(self, b: &Builder) -> Result<Value> {
        b.op(ComplexAbs, [self.join(b)?])
    }

    /// The angle from the positive real axis.
    pub fn angle(self, b: &Builder) -> Result<Value> {
        b.atan2(self.im, self.re)
    }

    /// The number of magnitude 1 in the same direction, or 0.
    pub fn sign(self, b: &Builder) -> Result<Self> {
        let size = self.magnitude(b)?;
        let divisor = b.select(b.equal(size, 0.0)?, 1.0, size)?;
        self.map(&|part| b.div(part, divisor))
    }

    /// The exponential.
    pub fn exp(self, b: &Builder) -> Result<Self> {
        let (size, re, im) = (b.exp(self.re)?, b.cos(self.im)?, b.sin(self.im)?);
        Self { re, im }.map(&|part| b.mul(part, size))
    }

    /// The principal logarithm.
    pub fn log(self, b: &Builder) -> Result<Self> {
        Ok(Self {
            re: b.log(self.magnitude(b)?)?,
            im: self.angle(b)?,
        })
    }

    /// The principal power. Zero to the power of zero is 1.
    pub fn pow(self, b: &Builder, exponent: Self) -> Result<Self> {
        let log = self.log(b)?;
        let finite = Self {
            re: b.maximum(log.re, -1e30)?,
            ..log
        };
        let Self { re, im } = finite.times(b, exponent)?;
        // The angle of a vanishing result may be too large to have a sine.
        Self {
            re,
            im: b.select(b.less(re, -1e3)?, 0.0, im)?,
        }
        .exp(b)
    }

    /// The principal square root. Its larger part comes first, since nothing cancels in that.
    pub fn sqrt(self, b: &Builder) -> Result<Self> {
        let larger = b.sqrt(b.mul(b.add(self.magnitude(b)?, b.abs(self.re)?)?, 0.5)?)?;
        let divisor = b.select(b.equal(larger, 0.0)?, 1.0, b.mul(larger, 2.0)?)?;
        let smaller = b.div(self.im, divisor)?;
        let (is_left, is_below) = (b.less(self.re, 0.0)?, b.less(self.angle(b)?, 0.0)?);
        Ok(Self {
            re: b.select(is_left, b.abs(smaller)?, larger)?,
            im: b.select(
                is_left,
                b.select(is_below, b.neg(larger)?, larger)?,
                smaller,
            )?,
        })
    }

    /// The sine.
    pub fn sin(self, b: &Builder) -> Result<Self> {
        Ok(Self {
            re: b.mul(b.sin(self.re)?, cosh(b, self.im)?)?,
            im: b.mul(b.cos(self.re)?, sinh(b, self.im)?)?,
        })
    }

    /// The cosine.
    pub fn cos(self, b: &Builder) -> Result<Self> {
        Ok(Self {
            re: b.mul(b.cos(self.re)?, cosh(b, self.im)?)?,
            im: b.neg(b.mul(b.sin(self.re)?, sinh(b, self.im)?)?)?,
        })
    }

    /// The hyperbolic tangent, with both its sine and its cosine divided by `cosh(re)`.
    pub fn tanh(self, b: &Builder) -> Result<Self> {
        let (tanh, cos, sin) = (b.tanh(self.re)?, b.cos(self.im)?, b.sin(self.im)?);
        let sine = Self {
            re: b.mul(tanh, cos)?,
            im: sin,
        };
        sine.over(
            b,
            Self {
                re: cos,
                im: b.mul(tanh, sin)?,
            },
        )
    }
}

/// The conjugate of a complex value; any other is its own.
pub fn conjugate(b: &Builder, z: Value) -> Result<Value> {
    match b.dtype(z).is_complex() {
        true => Complex::of(b, z)?.conjugate(b)?.join(b),
        false => Ok(z),
    }
}

fn part_type(complex: DType) -> DType {
    if complex == DType::C128 {
        DType::F64
    } else {
        DType::F32
    }
}

fn cast_from_real(graph: &Graph, z: Value) -> Option<Value> {
    let cast = graph
        .producer(z)
        .filter(|&node| graph.op(node).is::<Cast>())?;
    Some(graph.operands(cast)[0]).filter(|&x| !graph.dtype(x).is_complex())
}
