//! What each operator computes, by family, in terms of the reference kernels.

mod binary;
mod carried;
mod conversion;
pub(crate) mod convolution;
mod custom;
pub(crate) mod generation;
mod image;
mod indexing;
mod layout;
pub(crate) mod matrix;
mod normalization;
mod padding;
pub(crate) mod product;
pub(crate) mod recurrent;
mod reduction;
pub(crate) mod slicing;
mod unary;
pub(crate) mod window;

use litesmith_ir::Op;
use litesmith_ir::ops::Control;
use litesmith_tensor::Tensor;

use crate::call::Call;
use crate::error::Result;
use crate::{Cause, strings};

/// The results of an operator that needs nothing but its operands.
pub(crate) fn evaluate(call: Call) -> Result<Vec<Tensor>> {
    match strings::occur_in(&call) && !matches!(call.op, Op::Control(_)) {
        true => strings::numbered(call, dispatch),
        false => dispatch(&call),
    }
}

fn dispatch(call: &Call) -> Result<Vec<Tensor>> {
    match call.op {
        Op::Binary(op) => binary::evaluate(op, call),
        Op::Bordering(op) => padding::evaluate(op, call),
        Op::Carried(op) => carried::evaluate(op, call),
        Op::Control(Control::Custom(op)) => custom::evaluate(op, call),
        Op::Conversion(op) => conversion::evaluate(op, call),
        Op::Convolution(op) => convolution::evaluate(op, call),
        Op::Generation(op) => generation::evaluate(op, call),
        Op::Image(op) => image::evaluate(op, call),
        Op::Indexing(op) => indexing::evaluate(op, call),
        Op::Layout(op) => layout::evaluate(op, call),
        Op::Matrix(op) => matrix::evaluate(op, call),
        Op::Normalization(op) => normalization::evaluate(op, call),
        Op::Recurrent(op) => recurrent::evaluate(op, call),
        Op::Reduction(op) => reduction::evaluate(op, call),
        Op::Slicing(op) => slicing::evaluate(op, call),
        Op::Unary(op) => unary::evaluate(op, call),
        Op::Control(_) | Op::Opaque(_) | Op::Stablehlo(_) | Op::State(_) => Err(Cause::Unsupported),
    }
}
