//! Keras's layers and operations, each lowered by a small function in its family's table.
//!
//! A node's attributes are its layer's settings and weights, and the arguments of the call. Floats
//! are computed in float32, whatever the layer's policy.

mod activations;
mod attention;
mod categories;
mod cells;
mod convolution;
mod dense;
mod images;
mod merging;
mod models;
mod normalization;
mod operands;
mod operations;
pub(crate) mod part;
mod pooling;
mod recurrent;
mod reshaping;
mod settings;
mod spectrograms;
pub(crate) mod toolkit;
mod training;

use litesmith_lower::{Lowering, Table};

pub(crate) use self::operations::{OPERATOR_LAYERS, is_operation, name_function, parameter_name};
pub use self::operations::{functions, operations};
pub(crate) use self::settings::text;
use crate::model::Family;

const FAMILIES: &[&[Lowering]] = &[
    activations::LOWERINGS,
    attention::LOWERINGS,
    categories::LOWERINGS,
    cells::LOWERINGS,
    convolution::LOWERINGS,
    dense::LOWERINGS,
    images::LOWERINGS,
    merging::LOWERINGS,
    models::LOWERINGS,
    normalization::LOWERINGS,
    pooling::LOWERINGS,
    recurrent::LOWERINGS,
    reshaping::LOWERINGS,
    spectrograms::LOWERINGS,
    toolkit::LOWERINGS,
    training::LOWERINGS,
];

/// Settings of any layer that only declare its input, seed its training, or say how Python runs it.
const HARMLESS: &[&str] = &[
    "batch_shape",
    "input_shape",
    "seed",
    "rng_type",
    "autocast",
    "dynamic",
];

/// The operators that the importer adds.
pub(crate) const INTERNAL_DOMAIN: &str = "litesmith";
/// Gives a float output the type of its layer's policy.
pub(crate) const NARROW: &str = "Narrow";
/// A tensor without its mask.
pub(crate) const UNMASK: &str = "Unmask";

/// The attribute that says that Keras has quantized a layer to int8.
pub(crate) const QUANTIZATION: &str = "quantization";
/// The classes that may have it.
pub(crate) const QUANTIZABLE: &[&str] = &["Dense", "EinsumDense", "Embedding"];
/// The attribute that names a stateful layer's variables.
pub(crate) const STATE_NAME: &str = "state_name";

pub(crate) fn domain(family: Family) -> &'static str {
    match family {
        Family::Layer => "keras.layers",
        Family::Operation => "keras.ops",
        Family::Custom => "custom",
    }
}

pub(crate) fn table() -> Table {
    litesmith_tensorflow::table()
        .with_domain(domain(Family::Layer), FAMILIES, HARMLESS)
        .with_domain(domain(Family::Operation), operations::FAMILIES, &[])
        .with_domain(
            domain(Family::Custom),
            &[],
            &["dtype", "batch_shape", "input_shape"],
        )
        .with_domain(INTERNAL_DOMAIN, &[models::INTERNAL], &[])
}

/// The classes of layer that can be converted, in order.
pub fn layers() -> Vec<&'static str> {
    Lowering::names(FAMILIES)
}

/// What every family needs in scope.
mod prelude {
    pub(super) use litesmith_compose::Channels;
    pub(super) use litesmith_ir::{Builder, Dim, Result, Value, ensure, fault, ops, resolve_axis};
    pub(super) use litesmith_lower::source::Attribute;
    pub(super) use litesmith_lower::{Context, Item, Lowering};
    pub(super) use litesmith_tensor::DType;

    pub(super) use super::operands::*;
    pub(super) use super::part::tensorflow;
    pub(super) use super::settings::*;
    pub(super) use crate::version::Version;
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_function_has_both_a_lowering_and_an_equivalent() {
        let names = super::functions();
        assert_eq!(names.windows(2).find(|pair| pair[0] == pair[1]), None);
    }
}
