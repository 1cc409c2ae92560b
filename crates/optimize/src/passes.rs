//! Passes that look at a whole graph rather than at one operator.

mod clean_up;
mod regions;

pub(crate) use clean_up::{clean_up, fold_constants};
pub(crate) use regions::close_regions;
