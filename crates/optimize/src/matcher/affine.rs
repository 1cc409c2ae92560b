//! Arithmetic with a constant for each channel.

use litesmith_ir::ops::{Activation, Add, Binary, Mul, Unary};
use litesmith_ir::{Builder, Node, Op, Result, Value};
use litesmith_tensor::{DType, Tensor};

use super::{Matcher, either};

/// `activation(input * scale + shift)` in float32, with one finite scale and shift for each
/// position along the last axis, or one for all.
#[derive(Clone)]
pub(crate) struct Affine {
    pub input: Value,
    pub scale: Vec<f32>,
    pub shift: Vec<f32>,
    pub activation: Activation,
}

impl Matcher<'_> {
    /// An operator as an [`Affine`] whose result has the shape of its input.
    pub fn affine(self, node: Node) -> Option<Affine> {
        let pair = || self.operands(node).try_into().ok();
        let with = |input: Value, other| Some((input, self.per_channel(other, input)?));
        let map = |values: Vec<f32>, f: fn(f32) -> f32| values.into_iter().map(f).collect();
        let (input, scale, shift) = match self.op(node) {
            Op::Unary(Unary::Neg(_)) => (self.operands(node)[0], vec![-1.0], vec![0.0]),
            Op::Binary(Binary::Mul(_)) => either(pair()?, with).map(|(x, c)| (x, c, vec![0.0]))?,
            Op::Binary(Binary::Add(_)) => either(pair()?, with).map(|(x, c)| (x, vec![1.0], c))?,
            Op::Binary(Binary::Div(_)) => {
                let [x, divisor] = pair()?;
                (x, map(with(x, divisor)?.1, f32::recip), vec![0.0])
            }
            Op::Binary(Binary::Sub(_)) => match pair().map(|[a, b]| (with(a, b), with(b, a)))? {
                (Some((x, c)), _) => (x, vec![1.0], map(c, |c| -c)),
                (_, reversed) => reversed.map(|(x, c)| (x, vec![-1.0], c))?,
            },
            _ => return None,
        };
        require!(self.dtype(input) == DType::F32);
        Affine::new(
            input,
            scale,
            shift,
            self.op(node).activation().unwrap_or_default(),
        )
    }

    /// The elements of a constant that varies only along the last axis of `like`, and that
    /// does not change its shape by broadcasting.
    fn per_channel(self, constant: Value, like: Value) -> Option<Vec<f32>> {
        let (constant, dims) = (self.floats(constant)?, self.shape(like));
        let along_last = constant.shape().last() == Some(&constant.len())
            && dims
                .last()
                .is_some_and(|last| last.size() == Some(constant.len()));
        require!(constant.shape().len() <= dims.len() && (constant.len() == 1 || along_last));
        let tensor = constant.uniform().unwrap_or_else(|| constant.tensor());
        Some(tensor.values().ok()?.into_owned())
    }
}

impl Affine {
    fn new(input: Value, scale: Vec<f32>, shift: Vec<f32>, activation: Activation) -> Option<Self> {
        let valid = |values: &[f32]| !values.is_empty() && values.iter().all(|x| x.is_finite());
        (valid(&scale) && valid(&shift)).then_some(Self {
            input,
            scale,
            shift,
            activation,
        })
    }

    pub fn scales(&self) -> bool {
        self.scale.iter().any(|&scale| scale != 1.0)
    }

    pub fn shifts(&self) -> bool {
        self.shift.iter().any(|&shift| shift != 0.0)
    }

    /// The scale of each of `channels`.
    pub fn scale_of(&self, channels: usize) -> Vec<f32> {
        self.scale.iter().copied().cycle().take(channels).collect()
    }

    /// The shift of each of `channels`.
    pub fn shift_of(&self, channels: usize) -> Vec<f32> {
        self.shift.iter().copied().cycle().take(channels).collect()
    }

    /// Whether the shift is small enough to add at another time. A large one usually cancels an
    /// offset in the data, and the difference survives only if it is taken first.
    pub fn has_modest_shift(&self) -> bool {
        self.shift.iter().all(|shift| shift.abs() <= 256.0)
    }

    /// This and then `next`, as one.
    pub fn then(&self, next: &Self) -> Option<Self> {
        require!(self.activation == Activation::None);
        let pairs = |first: &[f32]| {
            let count = first.len().max(next.scale.len());
            let scaled = first.iter().cycle().zip(next.scale_of(count));
            // A product that underflows has lost what two steps would have kept.
            let product = |(&a, b): (&f32, f32)| {
                (a == 0.0 || b == 0.0 || (a * b).is_normal()).then_some(a * b)
            };
            scaled.map(product).collect::<Option<Vec<_>>>()
        };
        let moved = Self::new(
            self.input,
            pairs(&self.scale)?,
            pairs(&self.shift)?,
            next.activation,
        )?;
        require!(moved.has_modest_shift());
        let count = moved.shift.len().max(next.shift.len());
        let sums = moved.shift_of(count).into_iter().zip(next.shift_of(count));
        Self::new(
            self.input,
            moved.scale,
            sums.map(|(a, b)| a + b).collect(),
            next.activation,
        )
    }

    /// Adds a multiplication and an addition, or as few of them as are needed.
    pub fn build(&self, b: &Builder) -> Result<Value> {
        let constant = |values: &[f32]| match values {
            [only] => b.constant(Tensor::scalar(*only)),
            _ => b.constant(Tensor::vector(values.to_vec())),
        };
        let adds = self.shifts() || (!self.scales() && self.activation != Activation::None);
        let mut x = self.input;
        if self.scales() {
            let activation = if adds {
                Activation::None
            } else {
                self.activation
            };
            x = b.op(Mul { activation }, [x, constant(&self.scale)])?;
        }
        if adds {
            let activation = self.activation;
            x = b.op(
                Add {
                    activation,
                    ..Default::default()
                },
                [x, constant(&self.shift)],
            )?;
        }
        Ok(x)
    }
}
