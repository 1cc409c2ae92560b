//! TensorFlow's operators, each lowered to core operators by a small function in its family's table.

mod arithmetic;
mod assignment;
mod colour;
mod control;
mod convolution;
mod detection;
mod diagonals;
mod functions;
mod gradients;
mod image;
mod indexing;
mod kept;
mod layout;
mod linear_algebra;
mod list;
mod lookup;
mod losses;
pub(crate) mod marks;
mod matrix;
mod normalization;
mod passing;
mod patches;
mod quantization;
mod ragged;
mod random;
mod ranges;
mod ranking;
mod recurrent;
mod reduction;
mod resampling;
mod scatter;
mod segments;
mod shape;
mod signal;
mod sparse;
mod stacked;
mod suppression;
mod variable;
mod vocabulary;
mod xla;

use litesmith_ir::{Allowed, Folder, Model};
use litesmith_lower::source::Program;
use litesmith_lower::{Context, Lowering, Table};

pub use self::kept::flexbuffer;
pub(crate) use self::kept::{RESULT_SHAPES, RESULT_TYPES};
pub(crate) use self::variable::STORED_VALUE;
use crate::Error;
use crate::definitions::Definitions;

const FAMILIES: &[&[Lowering]] = &[
    arithmetic::LOWERINGS,
    assignment::LOWERINGS,
    colour::LOWERINGS,
    control::LOWERINGS,
    convolution::LOWERINGS,
    detection::LOWERINGS,
    diagonals::LOWERINGS,
    functions::LOWERINGS,
    gradients::LOWERINGS,
    image::LOWERINGS,
    indexing::LOWERINGS,
    layout::LOWERINGS,
    linear_algebra::LOWERINGS,
    list::LOWERINGS,
    lookup::LOWERINGS,
    marks::LOWERINGS,
    losses::LOWERINGS,
    matrix::LOWERINGS,
    normalization::LOWERINGS,
    passing::LOWERINGS,
    patches::LOWERINGS,
    quantization::LOWERINGS,
    ragged::LOWERINGS,
    random::LOWERINGS,
    ranges::LOWERINGS,
    ranking::LOWERINGS,
    recurrent::LOWERINGS,
    reduction::LOWERINGS,
    resampling::LOWERINGS,
    scatter::LOWERINGS,
    segments::LOWERINGS,
    shape::LOWERINGS,
    signal::LOWERINGS,
    sparse::LOWERINGS,
    suppression::LOWERINGS,
    variable::LOWERINGS,
    xla::LOWERINGS,
];

/// Attributes that only repeat the number or the types of an operator's inputs.
const INPUT_DESCRIPTIONS: &[&str] = &[
    "N",
    "T",
    "Taxis",
    "Tdim",
    "Tidx",
    "Tin",
    "Tindices",
    "Tpaddings",
    "Tparams",
    "Tshape",
];

/// The lowerings of TensorFlow's operators, for formats that hold some of those too.
pub fn table() -> Table {
    litesmith_stablehlo::add_lowerings(Table::new(FAMILIES, INPUT_DESCRIPTIONS))
}

pub(crate) fn lower(
    program: &Program,
    definitions: Definitions,
    allowed: &Allowed,
    folder: Folder,
) -> Result<Model, Error> {
    let keep = move |cx: &Context, types| kept::keep(cx, &definitions, types);
    let table = table().keeping(allowed.clone(), Box::new(keep));
    Ok(litesmith_lower::lower(program, &table, folder)?)
}

/// The names of the TensorFlow operators that can be converted, in order.
pub fn operators() -> Vec<&'static str> {
    let mut names = Lowering::names(FAMILIES);
    names.retain(|&name| name != marks::MARKED);
    names
}

/// What every family needs in scope.
mod prelude {
    pub(super) use litesmith_ir::{Builder, Dim, Op, Result, Value, ensure, fault, ops};
    pub(super) use litesmith_lower::{Binary, Unary, binary, direct, unary};
    pub(super) use litesmith_lower::{Context, Item, Lowering};
    pub(super) use litesmith_tensor::DType;

    /// An integer attribute, as core operators hold them.
    pub(super) fn small(cx: &Context, name: &str, default: i32) -> Result<i32> {
        let value = cx.attribute_or(name, i64::from(default))?;
        i32::try_from(value).map_err(|_| fault!("{name} = {value} is out of range"))
    }
}
