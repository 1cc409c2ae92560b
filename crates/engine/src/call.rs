//! One use of an operator: its operands, and the types of the results to make.

use litesmith_ir::ops::Activation;
use litesmith_ir::{Fault, Known, Op, Type, ensure, fault, resolve_axis};
use litesmith_kernels::reference::{elementwise, movement, quantized};
use litesmith_kernels::{Buffer, Grid, Operand, Target, View, ViewMut};
use litesmith_tensor::{Constant, DType, Tensor};

use crate::Rounding;
use crate::error::Result;
use crate::scaling::Scaling;
use crate::storage::stored_as;

/// An operand.
#[derive(Clone)]
pub(crate) struct Argument<'a> {
    pub tensor: Tensor,
    pub scaling: Option<&'a Scaling>,
}

impl Argument<'_> {
    pub fn operand(&self) -> Result<Operand<'_>> {
        let grid = self
            .scaling
            .map(|scaling| scaling.grid(self.tensor.shape()));
        Ok(Operand {
            view: View::of(&self.tensor)?,
            grid: grid.transpose()?,
        })
    }
}

/// The type of a result. A size that the operator's data decides is 0.
#[derive(Clone)]
pub(crate) struct Outcome<'a> {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub scaling: Option<&'a Scaling>,
}

impl<'a> Outcome<'a> {
    pub fn new(ty: &Type, scaling: Option<&'a Scaling>) -> Self {
        Self {
            dtype: stored_as(ty.dtype),
            shape: ty.shape.iter().map(|dim| dim.size().unwrap_or(0)).collect(),
            scaling,
        }
    }

    /// The same type in another shape.
    pub fn with_shape(&self, shape: impl Into<Vec<usize>>) -> Self {
        let shape = shape.into();
        Self { shape, ..*self }
    }

    /// Memory for a tensor of this type, all zero bits.
    pub fn draft(&self) -> Result<Draft<'a>> {
        let grid = self.scaling.map(|scaling| scaling.grid(&self.shape));
        Ok(Draft {
            buffer: Buffer::zeros(self.dtype, self.shape.clone())?,
            grid: grid.transpose()?,
        })
    }

    /// A tensor of this type, once `fill` has set its elements.
    pub fn make(&self, fill: impl FnOnce(&mut Target) -> Result<()>) -> Result<Tensor> {
        let mut draft = self.draft()?;
        fill(&mut draft.target())?;
        draft.finish()
    }

    /// A tensor of this type that holds `values`, and then zeros.
    pub fn starting_with(&self, values: impl Iterator<Item = f64>) -> Result<Tensor> {
        let values: Vec<_> = values.collect();
        let values = Tensor::from_f64s(self.dtype, [values.len()], &values)?;
        let count = [litesmith_tensor::element_count(&self.shape)?];
        self.make(|output| {
            let mut flat = output.view.reshaped(&count)?;
            Ok(movement::embed(
                View::of(&values)?,
                &[movement::Span::from(0)],
                &mut flat,
            )?)
        })
    }

    /// The element that stands for zero.
    pub fn zero(&self) -> Result<Tensor> {
        let zero_point = self.scaling.and_then(|scaling| scaling.zero_points.first());
        Ok(Tensor::from_i64s(
            self.dtype,
            [],
            &[zero_point.copied().unwrap_or(0)],
        )?)
    }
}

/// A result that is being computed.
pub(crate) struct Draft<'a> {
    buffer: Buffer,
    grid: Option<Grid<'a>>,
}

impl Draft<'_> {
    pub fn target(&mut self) -> Target<'_> {
        Target {
            view: self.buffer.view_mut(),
            grid: self.grid,
        }
    }

    pub fn finish(self) -> Result<Tensor> {
        Ok(self.buffer.into_tensor()?)
    }
}

/// An operator, its operands, and the types of its results.
pub(crate) struct Call<'a> {
    pub op: &'a Op,
    pub arguments: Vec<Option<Argument<'a>>>,
    pub outcomes: Vec<Outcome<'a>>,
    /// The scales of the kernel's inner steps.
    pub intermediates: &'a [Option<Scaling>],
    pub rounding: Rounding,
}

impl<'a> Call<'a> {
    /// Checks the operands by the operator's type rule, and takes the results' shapes from it.
    pub fn infer(&mut self, types: impl Iterator<Item = Option<&'a Type>>) -> Result<()> {
        let concrete = |(argument, ty): (&Option<Argument>, Option<&Type>)| {
            let tensor = &argument.as_ref()?.tensor;
            let mut concrete = Type::fixed(tensor.dtype(), tensor.shape());
            concrete.quantization = ty.and_then(|ty| ty.quantization.clone());
            Some((concrete, Constant::from(tensor.clone())))
        };
        let operands: Vec<_> = self.arguments.iter().zip(types).map(concrete).collect();
        let known = operands.iter().map(|operand| {
            operand.as_ref().map(|(ty, constant)| Known {
                ty,
                constant: Some(constant),
                contents: None,
            })
        });
        infer(self.op, &known.collect::<Vec<_>>(), &mut self.outcomes)
    }

    pub fn optional(&self, position: usize) -> Option<&Argument<'a>> {
        self.arguments.get(position)?.as_ref()
    }

    pub fn argument(&self, position: usize) -> Result<&Argument<'a>> {
        let missing = || fault!("operand {position} is missing").into();
        self.optional(position).ok_or_else(missing)
    }

    pub fn tensor(&self, position: usize) -> Result<&Tensor> {
        Ok(&self.argument(position)?.tensor)
    }

    pub fn shape(&self, position: usize) -> Result<&[usize]> {
        Ok(self.tensor(position)?.shape())
    }

    pub fn view(&self, position: usize) -> Result<View<'_>> {
        Ok(View::of(self.tensor(position)?)?)
    }

    pub fn operand(&self, position: usize) -> Result<Operand<'_>> {
        self.argument(position)?.operand()
    }

    pub fn optional_operand(&self, position: usize) -> Result<Option<Operand<'_>>> {
        self.optional(position).map(Argument::operand).transpose()
    }

    pub fn optional_view(&self, position: usize) -> Result<Option<View<'_>>> {
        self.optional(position)
            .map(|_| self.view(position))
            .transpose()
    }

    /// Whether an operand takes a quantized kernel. Wider integers are taken as they are stored.
    pub fn is_quantized(&self, position: usize) -> bool {
        let quantized = |a: &Argument| a.scaling.is_some() && a.tensor.dtype().bits() <= 16;
        self.optional(position).is_some_and(quantized)
    }

    pub fn ints(&self, position: usize) -> Result<Vec<i64>> {
        Ok(self.tensor(position)?.to_i64s()?)
    }

    /// The one element of an operand.
    pub fn number(&self, position: usize) -> Result<f64> {
        match self.tensor(position)?.to_f64s()?[..] {
            [number] => Ok(number),
            _ => Err(fault!("operand {position} must have one element").into()),
        }
    }

    /// The axis of operand `of` that operand `position` names.
    pub fn axis(&self, position: usize, of: usize) -> Result<usize> {
        Ok(resolve_axis(
            self.number(position)? as i64,
            self.shape(of)?.len(),
        )?)
    }

    /// The axes of the first operand that operand `position` names. A scalar has none.
    pub fn axes(&self, position: usize) -> Result<Vec<usize>> {
        let rank = self.shape(0)?.len();
        let axes = self.ints(position)?.into_iter().filter(|_| rank > 0);
        Ok(axes
            .map(|axis| resolve_axis(axis, rank))
            .collect::<std::result::Result<_, Fault>>()?)
    }

    pub fn outcome(&self, position: usize) -> Result<&Outcome<'a>> {
        let missing = || fault!("result {position} is missing").into();
        self.outcomes.get(position).ok_or_else(missing)
    }

    /// The only result: what `kernel` writes, with the operator's fused activation applied.
    pub fn target(&self, kernel: impl FnOnce(&mut Target) -> Result<()>) -> Result<Vec<Tensor>> {
        let result = self.outcome(0)?.make(|output| {
            kernel(output)?;
            self.activate(output)
        });
        Ok(vec![result?])
    }

    /// [`Self::target`], for a kernel that takes no notice of quantization.
    pub fn fill(
        &self,
        kernel: impl FnOnce(&mut ViewMut) -> litesmith_kernels::Result,
    ) -> Result<Vec<Tensor>> {
        self.target(|output| Ok(kernel(&mut output.view)?))
    }

    fn activate(&self, output: &mut Target) -> Result<()> {
        match (
            self.op.activation().and_then(Activation::bounds),
            output.grid,
        ) {
            (None, _) => Ok(()),
            (Some(bounds), None) => Ok(elementwise::clamp(bounds, &mut output.view)?),
            (Some(bounds), Some(_)) => Ok(quantized::conversion::clamp(bounds, output)?),
        }
    }
}

/// Checks operands by an operator's type rule, if it has one, and sets the shapes of `outcomes`.
pub(crate) fn infer(op: &Op, operands: &[Option<Known>], outcomes: &mut [Outcome]) -> Result<()> {
    if let Some(types) = op.infer(operands, &mut 0)? {
        ensure!(
            types.len() == outcomes.len(),
            "it has {} results",
            types.len()
        );
        for (outcome, ty) in outcomes.iter_mut().zip(&types) {
            outcome.shape = Outcome::new(ty, None).shape;
        }
    }
    Ok(())
}
