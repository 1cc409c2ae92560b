//! How a call ends: a status, and the text of the last error. No panic gets past here.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use litesmith::ErrorKind;
use litesmith_cli::Refusal;

use crate::pointers::to_c;

/// How a call ended. For any but OK, `litesmith_last_error` says more. The first four are the
/// command's exit statuses.
#[repr(C)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LitesmithStatus {
    /// It is done.
    Ok = 0,
    /// The model, the arrays or a file was refused.
    Refused = 1,
    /// A flag or an argument is wrong in itself.
    Usage = 2,
    /// A check of the numbers failed.
    CheckFailed = 3,
    /// litesmith itself is at fault. Free any model that the call used.
    Internal = 4,
}

pub(crate) struct Failure(LitesmithStatus, String);

pub(crate) type Outcome<T> = Result<T, Failure>;

impl Failure {
    pub fn usage(message: String) -> Self {
        Self(LitesmithStatus::Usage, message)
    }

    pub fn refused(message: String) -> Self {
        Self(LitesmithStatus::Refused, message)
    }
}

impl<T: Into<Refusal>> From<T> for Failure {
    fn from(refusal: T) -> Self {
        let refusal = refusal.into();
        let status = match &refusal {
            Refusal::Usage(_) => LitesmithStatus::Usage,
            Refusal::Failed(error) => match error.kind() {
                ErrorKind::Check => LitesmithStatus::CheckFailed,
                ErrorKind::Internal => LitesmithStatus::Internal,
                _ => LitesmithStatus::Refused,
            },
        };
        Self(status, refusal.into_message())
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// What went wrong in this thread's last call that failed, and what to do about it; "" before any.
///
/// It lasts until another call fails on this thread. It may hold names from the model, unescaped.
#[unsafe(no_mangle)]
pub extern "C" fn litesmith_last_error() -> *const c_char {
    let last = LAST_ERROR.try_with(|error| error.borrow().as_ptr());
    last.unwrap_or(c"".as_ptr())
}

pub(crate) fn guarded(work: impl FnOnce() -> Outcome<()>) -> LitesmithStatus {
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = format!(
            "litesmith has a fault: {}",
            litesmith_cli::cause_of(&*panic)
        );
        Err(Failure(LitesmithStatus::Internal, message))
    });
    let Err(Failure(status, message)) = outcome else {
        return LitesmithStatus::Ok;
    };
    // A thread that is ending has no place for it.
    let _ = LAST_ERROR.try_with(|error| error.replace(to_c(&message)));
    status
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status() {
        assert_eq!(
            guarded(|| panic!("out of {}", "luck")),
            LitesmithStatus::Internal
        );
        let text = LAST_ERROR.with_borrow(CString::clone);
        assert_eq!(text, c"litesmith has a fault: out of luck");
    }
}
