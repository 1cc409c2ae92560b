//! Work on several threads, with results that do not depend on their number.

use std::sync::Mutex;
use std::{panic, thread};

use crate::Result;

/// Does `work` on each item, and returns the results in order. Each thread first makes a tool of
/// its own with `start`, which must not carry anything from one item to the next.
pub(crate) fn map<Item: Send, Tool, Done: Send>(
    threads: usize,
    items: impl IntoIterator<Item = Item, IntoIter: Send + ExactSizeIterator>,
    start: impl Fn() -> Result<Tool> + Sync,
    work: impl Fn(&mut Tool, Item) -> Result<Done> + Sync,
) -> Result<Vec<Done>> {
    let items = items.into_iter();
    let helpers = threads.min(items.len()).saturating_sub(1);
    let queue = Mutex::new(items.enumerate());
    let run = || {
        let (mut tool, mut done) = (None, Vec::new());
        while let Some((position, item)) = queue.lock().ok().and_then(|mut queue| queue.next()) {
            let outcome = match tool.get_or_insert_with(&start) {
                Ok(tool) => work(tool, item),
                Err(error) => Err(error.clone()),
            };
            done.push((position, outcome));
        }
        done
    };
    let mut done = thread::scope(|scope| {
        let helpers: Vec<_> = (0..helpers).map(|_| scope.spawn(run)).collect();
        let mut done = run();
        for helper in helpers {
            done.extend(
                helper
                    .join()
                    .unwrap_or_else(|cause| panic::resume_unwind(cause)),
            );
        }
        done
    });
    done.sort_by_key(|&(position, _)| position);
    done.into_iter().map(|(_, outcome)| outcome).collect()
}
