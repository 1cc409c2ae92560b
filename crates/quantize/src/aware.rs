//! Ranges that were learned in training.

use litesmith_ir::{Graph, Model};

use crate::{Plan, Request, Result};

/// Whether the model's trained ranges are to become integer operators.
pub(crate) fn applies(_: &Model, _: &Request) -> bool {
    false
}

/// Moves a graph's trained ranges into its plan.
pub(crate) fn adopt(_: &mut Graph, _: &mut Plan, _: &Request) -> Result<()> {
    Ok(())
}
