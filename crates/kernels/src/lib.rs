//! The arithmetic of operators, on plain slices.
//!
//! A [`mod@reference`] kernel reads [`View`]s and fills a [`ViewMut`] whose type and shape the caller has
//! chosen. A [`tuned`] kernel is prepared once for its shapes. Neither knows of graphs, or of where
//! memory comes from.
//!
//! Internal to litesmith: any release may change this crate.

mod error;
mod fixed_point;
mod grid;
mod number;
pub mod reference;
pub mod tuned;
mod view;
mod walk;
mod window;

pub use error::KernelError;
pub use grid::{Grid, Operand, Target};
pub use reference::quantized::Rounding;
pub use view::{Buffer, View, ViewMut};
pub use window::{Window, WindowAxis};

/// What a kernel returns.
pub type Result<T = ()> = std::result::Result<T, KernelError>;
