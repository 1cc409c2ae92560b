//! Tells the caller how far long work has come, and lets it stop that work.

use std::fmt;
use std::ops::ControlFlow;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use crate::{Error, Result};

type Listener = dyn Fn(&'static str, u64, Option<u64>) -> ControlFlow<()> + Send + Sync;

/// Whoever wants to know how far long work has come. The default is nobody.
#[derive(Default)]
pub struct Watcher(Option<AssertUnwindSafe<Arc<Listener>>>);

impl Watcher {
    /// Calls `listener` with the arguments of each [`Self::report`].
    pub fn new(listener: Arc<Listener>) -> Self {
        Self(Some(AssertUnwindSafe(listener)))
    }

    /// Says that `done` of `total` steps of a stage, such as "calibrating", are done. Fails if the
    /// caller wants to stop. Only the thread that the caller called on may report.
    pub fn report(&self, stage: &'static str, done: u64, total: Option<u64>) -> Result<()> {
        match self.0.as_ref().map(|listener| listener(stage, done, total)) {
            Some(ControlFlow::Break(())) => Err(Error::Cancelled),
            _ => Ok(()),
        }
    }
}

impl Clone for Watcher {
    fn clone(&self) -> Self {
        (self.0.as_ref()).map_or_else(Self::default, |listener| Self::new(listener.0.clone()))
    }
}

impl fmt::Debug for Watcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watcher").finish_non_exhaustive()
    }
}
