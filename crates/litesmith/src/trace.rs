//! Writes timings in Chrome's trace format, which Perfetto opens.

use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::Options;
use crate::destination::{Destination, check_distinct};
use crate::error::Result;

/// Something that took time.
pub(crate) struct Span<'a> {
    pub name: &'a str,
    /// The layer that it belongs to.
    pub layer: Option<&'a str>,
    pub start: Instant,
    pub duration: Duration,
}

/// A "complete" event, with its times in microseconds.
#[derive(Serialize)]
struct Event<'a> {
    name: &'a str,
    ph: char,
    ts: f64,
    dur: f64,
    pid: u32,
    tid: u32,
    args: Details<'a>,
}

#[derive(Serialize)]
struct Details<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    layer: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Trace<'a> {
    trace_events: Vec<Event<'a>>,
}

/// Opens the trace, if the options ask for one, so that a bad path costs no work. It must be none
/// of the `others`.
pub(crate) fn create<'a>(
    options: &Options,
    others: impl Iterator<Item = &'a Path>,
) -> Result<Option<Destination>> {
    let create = |path| check_distinct(path, others).and_then(|()| Destination::create(path));
    options.trace.as_deref().map(create).transpose()
}

pub(crate) fn write(mut spans: Vec<Span>, mut file: Destination) -> Result<()> {
    spans.sort_by_key(|span| (span.start, std::cmp::Reverse(span.duration)));
    let microseconds = |duration: Duration| duration.as_nanos() as f64 / 1000.0;
    let events = spans.iter().map(|span| Event {
        name: span.name,
        ph: 'X',
        ts: microseconds(span.start - spans[0].start),
        dur: microseconds(span.duration),
        pid: 1,
        tid: 1,
        args: Details { layer: span.layer },
    });
    let trace = Trace {
        trace_events: events.collect(),
    };
    let written = serde_json::to_writer(file.writer(), &trace);
    written.map_err(|error| file.failure(error.into()))?;
    file.finish()
}

/// Does `work`, and writes the stages in it to the trace, if the options ask for one.
pub(crate) fn traced<'a, T>(
    options: &Options,
    others: impl Iterator<Item = &'a Path>,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let Some(file) = create(options, others)? else {
        return work();
    };
    let (result, stages) = litesmith_ir::trace::record(work);
    let spans = stages.iter().map(|stage| Span {
        name: stage.name,
        layer: None,
        start: stage.start,
        duration: stage.duration,
    });
    let result = result?;
    write(spans.collect(), file)?;
    Ok(result)
}
