//! Does work on a thread of its own, so that Python's thread holds no GIL and hears Ctrl-C.
//!
//! The user's generators and callbacks still run on the user's thread: the work asks for them.

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};
use std::{iter, thread};

use litesmith::{Calibration, Call, Progress};
use pyo3::prelude::*;
use serde_json::json;

use crate::arrays::{self, Given, Ownership};
use crate::errors::described;

/// How often Python may handle its signals.
const PULSE: Duration = Duration::from_millis(50);

/// How long stopped work gets to remove its unfinished file. After that it ends unattended.
const GRACE: Duration = Duration::from_millis(500);

/// As much as the command's own thread has.
const STACK: usize = 8 << 20;

enum Request {
    /// The next call of a stream, or `None` at its end.
    Next(usize, Sender<Option<Call>>),
    Show(Progress),
}

/// The work's line to Python's thread.
#[derive(Clone)]
pub struct Caller {
    requests: Sender<Request>,
    has_left: Arc<AtomicBool>,
}

impl Caller {
    pub fn report(&self, progress: Progress) -> ControlFlow<()> {
        let is_heard = self.requests.send(Request::Show(progress)).is_ok();
        match is_heard && !self.has_left.load(Ordering::SeqCst) {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        }
    }

    /// If Python's iterator raises, this one just ends, and the report that follows stops the work.
    pub fn stream(&self, number: usize) -> Calibration {
        let requests = self.requests.clone();
        Calibration::stream(iter::from_fn(move || {
            let (answer, answers) = channel();
            requests.send(Request::Next(number, answer)).ok()?;
            answers.recv().ok()?.map(Ok::<_, Infallible>)
        }))
    }
}

/// Gives the result of `work`, or the first exception of a signal handler, a stream or `progress`.
pub fn run<T: Send + 'static>(
    py: Python<'_>,
    streams: &[Bound<'_, PyAny>],
    progress: Option<&Bound<'_, PyAny>>,
    work: impl FnOnce(Caller) -> T + Send + 'static,
) -> PyResult<T> {
    let (requests, mut incoming) = channel();
    let has_left = Arc::<AtomicBool>::default();
    let caller = Caller {
        requests,
        has_left: has_left.clone(),
    };
    // The channel closes when the work has returned, or has panicked.
    let worker = thread::Builder::new().stack_size(STACK);
    let worker = worker.spawn(move || work(Caller::clone(&caller)))?;
    loop {
        let request = next(py, &mut incoming);
        let served = py.check_signals().and_then(|()| match &request {
            Ok(request) => serve(py, request, streams, progress),
            Err(_) => Ok(()),
        });
        if let Err(exception) = served {
            // The flag comes first, so that the work never takes a broken stream for a whole one.
            has_left.store(true, Ordering::SeqCst);
            drop(request);
            let end = Instant::now() + GRACE;
            while Instant::now() < end && !is_closed(&next(py, &mut incoming)) {}
            return Err(exception);
        }
        if is_closed(&request) {
            break;
        }
    }
    py.detach(|| worker.join()).map_err(|panic| {
        let message = format!(
            "litesmith has a fault: {}",
            litesmith_cli::cause_of(&*panic)
        );
        described(py, json!({"kind": "internal", "message": message}))
    })
}

fn next(py: Python<'_>, incoming: &mut Receiver<Request>) -> Result<Request, RecvTimeoutError> {
    py.detach(move || incoming.recv_timeout(PULSE))
}

fn is_closed(received: &Result<Request, RecvTimeoutError>) -> bool {
    matches!(received, Err(RecvTimeoutError::Disconnected))
}

fn serve(
    py: Python<'_>,
    request: &Request,
    streams: &[Bound<'_, PyAny>],
    progress: Option<&Bound<'_, PyAny>>,
) -> PyResult<()> {
    match (request, progress) {
        (Request::Next(number, answer), _) => {
            let item = streams[*number].try_iter()?.next().transpose()?;
            let _ = answer.send(item.map(|item| call(py, &item)).transpose()?);
        }
        (
            &Request::Show(Progress {
                stage, done, total, ..
            }),
            Some(listener),
        ) => {
            listener.call1((stage, done, total))?;
        }
        (Request::Show(_), None) => {}
    }
    Ok(())
}

fn call(py: Python<'_>, item: &Bound<'_, PyAny>) -> PyResult<Call> {
    let (signature, inputs, begins_run): (Option<String>, Given<'_>, bool) = item.extract()?;
    let call = Call::new(arrays::taken(py, inputs, Ownership::Copied)?);
    let call = signature.into_iter().fold(call, Call::signature);
    Ok(if begins_run {
        call.beginning_run()
    } else {
        call
    })
}
