//! Times the stages of a conversion, for whoever on the same thread is recording.

use std::cell::RefCell;
use std::time::{Duration, Instant};

/// A stage that has run. Those that it holds lie within its time.
#[derive(Debug, Clone, Copy)]
pub struct Stage {
    /// What it is called.
    pub name: &'static str,
    /// When it began.
    pub start: Instant,
    /// How long it took.
    pub duration: Duration,
}

thread_local! {
    static RECORDED: RefCell<Option<Vec<Stage>>> = const { RefCell::new(None) };
}

/// Does `work` as a stage of this name.
pub fn stage<T>(name: &'static str, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    let duration = start.elapsed();
    RECORDED.with_borrow_mut(|recorded| {
        if let Some(stages) = recorded {
            stages.push(Stage {
                name,
                start,
                duration,
            });
        }
    });
    result
}

/// Does `work`, and returns the stages in it too.
pub fn record<T>(work: impl FnOnce() -> T) -> (T, Vec<Stage>) {
    let outer = RECORDED.replace(Some(Vec::new()));
    let result = work();
    (result, RECORDED.replace(outer).unwrap_or_default())
}
