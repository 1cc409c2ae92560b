//! Times calls of a model in litesmith's engine.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use litesmith_engine::{Engine, Timing};
use litesmith_ir::Graph;
use serde::Serialize;

use crate::arguments::arguments;
use crate::convert::compile;
use crate::destination::Destination;
use crate::error::{Error, ErrorKind, Result};
use crate::source::Source;
use crate::trace::{self, Span};
use crate::{Arrays, Format, Options, Signature, explain};

const WARMING: Duration = Duration::from_millis(100);
const TIMING: Duration = Duration::from_millis(700);
const PROFILING: Duration = Duration::from_millis(200);

/// A median needs this many calls, however slow they are.
const LEAST_CALLS: usize = 5;

/// How long a model takes. Times are in milliseconds.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Benchmark {
    /// The signature that was called.
    pub signature: String,
    /// The shape of each input, by name.
    pub input_shapes: BTreeMap<String, Vec<usize>>,
    /// How many threads computed.
    pub threads: usize,
    /// How many calls were timed.
    pub calls: usize,
    /// The median call.
    pub median_ms: f64,
    /// The fastest.
    pub min_ms: f64,
    /// The call that nine in ten are no slower than.
    pub p90_ms: f64,
    /// The first call, which plans memory and packs weights, and is not among those timed.
    pub first_call_ms: f64,
    /// Each operator that took time, in the order in which they first ran.
    pub layers: Vec<LayerTime>,
}

/// The time of one operator in a call. One that is fused into another counts for that one.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LayerTime {
    /// Its place in the source model.
    pub name: String,
    /// LiteRT's name for what it does.
    pub operator: String,
    /// Its mean time, over every iteration of a loop together.
    pub ms: f64,
}

/// Times the model at `path`, on generated inputs unless some are given.
///
/// A `.tflite` file is run as it is, and any other model as [`convert`](crate::convert()) would
/// write it.
pub fn bench(
    path: impl AsRef<Path>,
    inputs: Option<&Arrays>,
    options: &Options,
) -> Result<Benchmark> {
    let source = Source::open(path.as_ref())?;
    let read = source.files_with(options);
    let trace_file = trace::create(options, read.iter().map(PathBuf::as_path))?;
    let model = match source.format {
        Format::Tflite => source.read(&options.selected()?)?,
        _ => compile(&source, options)?.model,
    };
    let signatures = Signature::all_of(&model);
    let position = Signature::default_among(&signatures)?;
    let (entry, settings) = (&model.entries[position], options.engine_options()?);
    let inputs = match inputs {
        Some(arrays) => arguments(&signatures[position], arrays)?,
        None => litesmith_check::sample(&model, position, &settings).map_err(|gap| {
            Error::new(ErrorKind::Run, gap.to_string()).with_help("give inputs with --inputs")
        })?,
    };

    let mut engine = Engine::with_options(&model, &settings).map_err(explain::running)?;
    let mut outputs = Vec::new();
    let mut time = || {
        let start = Instant::now();
        engine
            .run_into(position, &inputs, &mut outputs)
            .map_err(explain::running)?;
        Ok(milliseconds(start.elapsed()))
    };
    let first_call_ms = time()?;
    repeat(WARMING, 0, &mut time)?;
    let mut times = repeat(TIMING, LEAST_CALLS, time)?;
    times.sort_by(f64::total_cmp);
    let profile = || engine.profile(position, &inputs).map_err(explain::running);
    let profiles = repeat(PROFILING, 1, profile)?;

    if let Some(file) = trace_file {
        write_trace(&entry.graph, &profiles[profiles.len() - 1], file)?;
    }
    let shapes = inputs.iter().map(|input| input.shape().to_vec());
    Ok(Benchmark {
        signature: entry.name.clone(),
        input_shapes: entry.inputs.iter().cloned().zip(shapes).collect(),
        threads: settings.threads.max(1),
        calls: times.len(),
        median_ms: times[times.len() / 2],
        min_ms: times[0],
        p90_ms: times[times.len() * 9 / 10],
        first_call_ms,
        layers: layers(&entry.graph, &profiles),
    })
}

fn repeat<T>(time: Duration, least: usize, mut call: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
    let (start, mut results) = (Instant::now(), Vec::new());
    while results.len() < least || start.elapsed() < time {
        results.push(call()?);
    }
    Ok(results)
}

fn layers(graph: &Graph, profiles: &[Vec<Timing>]) -> Vec<LayerTime> {
    let (mut layers, mut positions) = (Vec::new(), HashMap::new());
    for timing in profiles.iter().flatten() {
        let position = *positions.entry(timing.node).or_insert_with(|| {
            layers.push(LayerTime {
                name: graph.location(timing.node).name().to_owned(),
                operator: graph.op(timing.node).file_name().to_owned(),
                ms: 0.0,
            });
            layers.len() - 1
        });
        layers[position].ms += milliseconds(timing.duration) / profiles.len() as f64;
    }
    layers
}

fn write_trace(graph: &Graph, timings: &[Timing], file: Destination) -> Result<()> {
    let spans = timings.iter().map(|timing| Span {
        name: graph.op(timing.node).file_name(),
        layer: Some(graph.location(timing.node).name()),
        start: timing.start,
        duration: timing.duration,
    });
    trace::write(spans.collect(), file)
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}
