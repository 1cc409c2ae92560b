//! `keras.ops`, and the TensorFlow functions that Keras 2 makes layers of. They drop masks.

mod elementwise;
mod functions;
mod images;
mod indexing;
mod layout;
mod measures;
mod networks;
mod patterns;
mod products;
mod raw;
mod reductions;

use litesmith_lower::Lowering;

pub(crate) use self::functions::{name_function, parameter_name};

pub(super) const FAMILIES: &[&[Lowering]] = &[
    elementwise::LOWERINGS,
    images::LOWERINGS,
    indexing::LOWERINGS,
    layout::LOWERINGS,
    measures::LOWERINGS,
    networks::LOWERINGS,
    products::LOWERINGS,
    raw::LOWERINGS,
    reductions::LOWERINGS,
];

/// Keras 2's layers that call a function or an operator of TensorFlow.
pub(crate) const OPERATOR_LAYERS: &[&str] = &["TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer"];

/// Functions have small initials, and the classes of `keras.ops` capital ones.
fn is_class(name: &str) -> bool {
    name.starts_with(|initial: char| initial.is_ascii_uppercase())
}

pub(crate) fn is_operation(class: &str) -> bool {
    FAMILIES
        .iter()
        .copied()
        .flatten()
        .any(|known| known.operator() == class)
}

/// The classes of `keras.ops` that can be converted, in order.
pub fn operations() -> Vec<&'static str> {
    let mut names = Lowering::names(FAMILIES);
    names.retain(|name| is_class(name) && !OPERATOR_LAYERS.contains(name));
    names
}

/// The functions of `tf` that can be converted where Keras 2 has made layers of them, in order.
pub fn functions() -> Vec<&'static str> {
    let mut names = Lowering::names(FAMILIES);
    names.retain(|name| !is_class(name));
    names.extend(functions::EQUIVALENTS.iter().map(|row| row.0));
    names.sort_unstable();
    names
}
