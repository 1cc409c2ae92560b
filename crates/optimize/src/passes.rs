//! Passes that look at a whole graph rather than at one operator.

mod clean_up;
mod regions;
mod schedule;

pub(crate) use clean_up::{clean_up, fold_constants};
pub(crate) use regions::close_regions;
pub(crate) use schedule::group_flex_operators;
