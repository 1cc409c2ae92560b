//! Narrow weights for operators that compute in float.

use litesmith_ir::{Graph, Notice};

use crate::{Plan, Result};

/// Stores the constants of each float operator as its choice says.
pub(crate) fn narrow(_: &mut Graph, _: &Plan, _: &mut Vec<Notice>) -> Result<()> {
    Ok(())
}
