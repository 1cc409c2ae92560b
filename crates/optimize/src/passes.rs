//! Passes that look at a whole graph rather than at one operator.

mod clean_up;
mod int64;
mod layout;
mod memory;
mod refill;
mod regions;
mod schedule;

pub(crate) use clean_up::{clean_up, fold_constants};
pub(crate) use int64::narrow_int64;
pub use layout::channels_last;
pub(crate) use layout::{LAYOUT, choose_layout};
pub(crate) use memory::lower_peak_memory;
pub(crate) use refill::refill_uniform_constants;
pub(crate) use regions::{close_regions, drop_bodies};
pub(crate) use schedule::{group_delegated_operators, group_flex_operators};
