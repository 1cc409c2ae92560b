//! Keeps a list of temporary files and folders, so that an interrupt need leave none behind.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

static LISTED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn listed() -> MutexGuard<'static, Vec<PathBuf>> {
    LISTED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A temporary file or folder, which is on the list until this is dropped.
pub(crate) struct Scratch(PathBuf);

impl Scratch {
    pub(crate) fn new(path: &Path) -> Self {
        listed().push(path.to_owned());
        Self(path.to_owned())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        listed().retain(|path| *path != self.0);
    }
}

/// Removes every temporary file, and ends the process. It is for the command's own signal handler.
#[doc(hidden)]
pub fn abandon(status: i32) -> ! {
    // The lock is kept, so that a thread whose file has gone waits, and reports no failure.
    let paths = listed();
    for path in paths.iter() {
        let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
    }
    std::process::exit(status)
}
