//! A step as the planner sees it: what is known of its operands and results.

use std::sync::Arc;

use litesmith_ir::ops::{Activation, Role};
use litesmith_ir::resolve_axis;
use litesmith_kernels::tuned::quantized::Coding;
use litesmith_kernels::tuned::{Bounds, Memory, UNBOUNDED};
use litesmith_tensor::{Constant, DType, Tensor};

use super::{Place, Source};
use crate::call::{Argument, Call, Outcome};
use crate::program::{Program, Step};
use crate::scaling::Scaling;
use crate::storage::loaded;
use crate::{Rounding, operators};

/// What the planner knows of a value.
#[derive(Clone)]
pub(super) struct Fact {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub source: Source,
    /// Whether it is known, and would be the same at any shapes of the inputs.
    pub is_fixed: bool,
}

impl Fact {
    pub fn known(constant: Constant, is_fixed: bool) -> Self {
        Self {
            dtype: constant.dtype(),
            shape: constant.shape().to_vec(),
            source: Source::Known(constant),
            is_fixed,
        }
    }

    pub fn constant(&self) -> Option<&Constant> {
        match &self.source {
            Source::Known(constant) => Some(constant),
            Source::Computed(_) => None,
        }
    }

    /// The elements, if they are known.
    pub fn tensor(&self) -> Option<Tensor> {
        loaded(self.constant()?).ok()
    }

    /// Where it is computed, unless it is known.
    pub fn computed(&self) -> Option<&Place> {
        match &self.source {
            Source::Known(_) => None,
            Source::Computed(place) => Some(place),
        }
    }

    /// Where a kernel finds it. A constant is copied, so that it is aligned.
    pub fn place(&self) -> Option<Place> {
        self.computed().cloned().or_else(|| {
            let copy = Memory::copy_of(self.tensor()?.storage()?).ok()?;
            Some(Place::Constant(Arc::new(copy)))
        })
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }
}

/// A step whose operands have passed its type rule.
pub(super) struct Site<'a> {
    pub program: &'a Program,
    pub step: &'a Step,
    pub operands: Vec<Option<Fact>>,
    pub outcomes: Vec<Outcome<'a>>,
    pub rounding: Rounding,
}

/// What kind of numbers a tensor holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Real,
    Quantized(Coding),
}

impl Kind {
    fn new(dtype: DType, scaling: Option<&Scaling>) -> Option<Self> {
        match scaling.map(|scaling| (&scaling.scales[..], &scaling.zero_points[..])) {
            None if dtype == DType::F32 => Some(Self::Real),
            Some((&[scale], &[zero_point])) => {
                Coding::new(dtype, scale, zero_point).map(Self::Quantized)
            }
            _ => None,
        }
    }
}

impl<'a> Site<'a> {
    pub fn operand(&self, position: usize) -> Option<&Fact> {
        self.operands.get(position)?.as_ref()
    }

    pub fn shape(&self, position: usize) -> Option<&[usize]> {
        Some(&self.operand(position)?.shape)
    }

    pub fn scaling(&self, position: usize) -> Option<&'a Scaling> {
        self.program.slots[(*self.step.operands.get(position)?)?]
            .scaling
            .as_ref()
    }

    /// `None` for what tuned kernels do not compute with.
    pub fn kind(&self, position: usize) -> Option<Kind> {
        Kind::new(self.operand(position)?.dtype, self.scaling(position))
    }

    /// The first result.
    pub fn result(&self) -> &Outcome<'a> {
        &self.outcomes[0]
    }

    pub fn result_kind(&self) -> Option<Kind> {
        Kind::new(self.result().dtype, self.result().scaling)
    }

    pub fn ints(&self, position: usize) -> Option<Vec<i64>> {
        self.operand(position)?.tensor()?.to_i64s().ok()
    }

    /// The axes of operand `of` that operand `position` names.
    pub fn axes(&self, position: usize, of: usize) -> Option<Vec<usize>> {
        let (axes, rank) = (self.ints(position)?, self.shape(of)?.len());
        axes.into_iter()
            .map(|axis| resolve_axis(axis, rank).ok())
            .collect()
    }

    /// The bounds of the fused activation.
    pub fn bounds(&self) -> Bounds {
        self.step
            .op
            .activation()
            .and_then(Activation::bounds)
            .unwrap_or(UNBOUNDED)
    }

    /// Whether an operand says what to do, rather than holding numbers to do it with.
    pub fn steers(&self, position: usize) -> bool {
        let role = self
            .step
            .op
            .spec()
            .operand(position)
            .map(|operand| operand.role);
        matches!(role, Some(Role::Index | Role::Control))
    }

    /// Runs the step's reference kernel now, on any operands.
    pub fn evaluate(
        &self,
        tensors: Vec<Option<Tensor>>,
        outcomes: Vec<Outcome>,
    ) -> Option<Vec<Tensor>> {
        let argument = |(position, tensor): (usize, Option<Tensor>)| {
            Some(Argument {
                tensor: tensor?,
                scaling: self.scaling(position),
            })
        };
        let call = Call {
            op: &self.step.op,
            arguments: tensors.into_iter().enumerate().map(argument).collect(),
            outcomes,
            intermediates: &self.step.intermediates,
            rounding: self.rounding,
        };
        operators::evaluate(call).ok()
    }
}
