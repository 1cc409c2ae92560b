//! StableHLO's operators, each lowered to core operators by a small function in its family's table.

mod arith;
mod bits;
mod broadcasting;
mod calls;
mod control;
mod convolution;
mod elementwise;
mod formula;
mod gather;
mod idioms;
mod layout;
mod matrices;
mod prelude;
mod quantization;
mod reduction;
mod scatter;
mod sorting;
mod windows;

use litesmith_lower::{Lowering, Table};

pub use self::control::{branch, repeat};
pub use self::convolution::Convolution;
pub use self::gather::{Gathering, dynamic_slice};
pub use self::matrices::Product;
pub(crate) use self::quantization::QUANTIZE;
use crate::{OPERANDS, RESULTS};

/// The domain of the targets of `custom_call`.
pub(crate) const CUSTOM_CALL: &str = "custom_call";

const FAMILIES: &[&[Lowering]] = &[
    bits::LOWERINGS,
    broadcasting::LOWERINGS,
    control::LOWERINGS,
    convolution::LOWERINGS,
    elementwise::LOWERINGS,
    gather::LOWERINGS,
    layout::LOWERINGS,
    matrices::LOWERINGS,
    quantization::LOWERINGS,
    reduction::LOWERINGS,
    scatter::LOWERINGS,
    sorting::LOWERINGS,
    windows::LOWERINGS,
];

/// What importing adds, and choices of a precision that float32 meets.
const HARMLESS: &[&str] = &[RESULTS, OPERANDS, "precision_config", "result_accuracy"];

/// Adds StableHLO, and the dialects that its modules use beside it.
pub fn add_lowerings(table: Table) -> Table {
    table
        .with_domain("stablehlo", FAMILIES, HARMLESS)
        .with_domain(CUSTOM_CALL, &[calls::TARGETS], HARMLESS)
        .with_domain("chlo", &[calls::FUNCTIONS], HARMLESS)
        .with_domain("func", &[calls::CALL], HARMLESS)
        .with_domain("sdy", &[calls::SHARDING], HARMLESS)
        .with_domain(
            "arith",
            &[arith::LOWERINGS],
            &[RESULTS, "fastmath", "overflowFlags"],
        )
}

/// The StableHLO operators that can be converted, in alphabetical order.
pub fn operators() -> Vec<&'static str> {
    let mut names = Lowering::names(FAMILIES);
    names.retain(|&name| name != QUANTIZE);
    names
}
