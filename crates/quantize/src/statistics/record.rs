//! Runs the float model on a stream of calls, on every core, and notes what its values hold.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex};
use std::{mem, panic, thread};

use litesmith_engine::{Engine, Options};
use litesmith_ir::ops::Effect;
use litesmith_ir::{Graph, Model, Value};
use litesmith_tensor::{Tensor, limits};

use super::extremes::Extremes;
use super::fingerprint::{Key, keys};
use super::{Section, Statistics, widen};
use crate::samples::{call_bytes, detached, has_state};
use crate::{Sample, Spread};

/// Each engine packs its own copy of the weights, so larger models get fewer, with more threads.
const COPIED_WEIGHTS: usize = 1 << 30;

/// One thread reads the data, and cannot keep more engines than this busy.
const MOST_ENGINES: usize = 16;

/// One call of a model.
#[derive(Debug, Clone)]
pub struct Fed {
    /// The position of the entry in the model.
    pub entry: usize,
    /// Its inputs, in order.
    pub inputs: Vec<Tensor>,
    /// Whether a model with state starts afresh. For any other, each call is a sample.
    pub begins_run: bool,
    /// Where the call is in the user's data.
    pub origin: String,
}

/// A call on which the model failed.
#[derive(Debug)]
pub struct Rejected {
    /// Its [`Fed::origin`].
    pub origin: String,
    /// What went wrong.
    pub cause: litesmith_engine::Error,
}

type Queue = Arc<Mutex<Receiver<(usize, Fed)>>>;

/// The spreads of each entry.
type Spreads = Vec<BTreeMap<Key, Spread>>;

impl Statistics {
    /// Makes the calls that `feed` hands to its argument, which waits while a few are pending, and
    /// says whether to go on. With 0 `threads` there is one for each core; the result does not
    /// depend on their number.
    pub fn record(
        model: &Model,
        threads: usize,
        feed: impl FnOnce(&mut dyn FnMut(Fed) -> bool),
    ) -> Result<Self, Box<Rejected>> {
        let cores = || thread::available_parallelism().ok();
        let threads = (NonZeroUsize::new(threads).or_else(cores)).map_or(1, NonZeroUsize::get);
        let is_stateful = has_state(model);
        let engines = match is_stateful {
            true => 1,
            false => (COPIED_WEIGHTS / weight_bytes(model)).clamp(1, threads.min(MOST_ENGINES)),
        };
        let crew = Crew {
            model,
            keys: keys(model),
            threads: threads / engines,
            has_failed: AtomicBool::new(false),
        };
        let mut tallies = Vec::from_iter(model.entries.iter().map(|_| Tally::default()));
        let outcomes = thread::scope(|scope| {
            let (sender, receiver) = sync_channel(2 * engines);
            let queues = std::iter::repeat_n(Arc::new(Mutex::new(receiver)), engines);
            let start = |queue| scope.spawn(|| crew.work(queue));
            let workers = Vec::from_iter(queues.map(start));
            let mut number = 0;
            feed(&mut |mut call| {
                call.begins_run |= !is_stateful;
                if call.begins_run {
                    tallies.iter_mut().for_each(Tally::end_run);
                }
                tallies[call.entry].add(&call.inputs, is_stateful);
                number += 1;
                !crew.has_failed.load(Ordering::Relaxed) && sender.send((number, call)).is_ok()
            });
            drop(sender);
            let joined = workers.into_iter().map(|worker| worker.join());
            Vec::from_iter(
                joined.map(|outcome| outcome.unwrap_or_else(|p| panic::resume_unwind(p))),
            )
        });

        let mut failures = Vec::new();
        for outcome in outcomes {
            match outcome {
                Ok(spreads) => (tallies.iter_mut().zip(spreads)).for_each(|(t, s)| t.widen(s)),
                Err(failure) => failures.push(failure),
            }
        }
        // Every earlier call was made, so this one is the same whichever engine made it.
        if let Some((_, rejected)) = failures.into_iter().min_by_key(|&(number, _)| number) {
            return Err(rejected);
        }
        let mut sections = BTreeMap::new();
        for (entry, mut tally) in model.entries.iter().zip(tallies) {
            tally.end_run();
            if tally.section.calls > 0 {
                tally.section.inputs = entry.inputs.clone();
                sections.insert(entry.name.clone(), tally.section);
            }
        }
        Ok(Self { sections })
    }
}

/// At least 1.
fn weight_bytes(model: &Model) -> usize {
    let of = |graph: &Graph| -> usize {
        let nodes = graph.walk(graph.body()).into_iter();
        let constants = nodes.flat_map(|node| graph.operands(node).iter());
        (constants.filter_map(|&value| Some(graph.constant(value)?.byte_len()))).sum()
    };
    1 + model.graphs().map(of).sum::<usize>()
}

/// A section, and the run of calls that is still open.
#[derive(Default)]
struct Tally {
    section: Section,
    run: Vec<Vec<Tensor>>,
    run_bytes: usize,
}

impl Tally {
    fn add(&mut self, inputs: &[Tensor], is_stateful: bool) {
        self.section.calls += 1;
        if self.run_bytes < limits::KEPT_RUN {
            self.run_bytes += call_bytes(inputs);
            self.run.push(match is_stateful {
                true => detached(inputs),
                false => inputs.to_vec(),
            });
        }
    }

    fn end_run(&mut self) {
        if mem::take(&mut self.run_bytes) > 0 {
            let calls = mem::take(&mut self.run);
            self.section.samples += 1;
            self.section.kept.offer(&Sample { calls });
        }
    }

    fn widen(&mut self, spreads: BTreeMap<Key, Spread>) {
        for (key, spread) in spreads {
            let known = self.section.spreads.entry(key);
            known
                .and_modify(|ours| widen(ours, &spread))
                .or_insert(spread);
        }
    }
}

/// What the threads that make calls share.
struct Crew<'a> {
    model: &'a Model,
    keys: Vec<Vec<(Value, Key)>>,
    /// Of each engine.
    threads: usize,
    has_failed: AtomicBool,
}

impl Crew<'_> {
    /// Makes calls until there are none, or gives the number of the one that failed.
    fn work(&self, queue: Queue) -> Result<Spreads, (usize, Box<Rejected>)> {
        let entries = self.model.entries.iter().zip(&self.keys);
        let mut seen = Vec::from_iter(entries.map(|(entry, keys)| Seen::new(&entry.graph, keys)));
        let writes = |graph: &Graph| {
            let mut nodes = graph.nodes(graph.body());
            nodes.any(|node| graph.effect(node) == Effect::Writes)
        };
        // Random numbers start afresh too, or ranges would depend on which engine made a call.
        let changes = self.model.entries.iter().any(|entry| writes(&entry.graph));
        let options = Options {
            threads: self.threads,
            ..Options::default()
        };
        let mut engine: Option<Engine> = None;
        let mut make = |call: &Fed| {
            let engine = match &mut engine {
                Some(engine) if changes && call.begins_run => engine.reset().map(|()| engine)?,
                Some(engine) => engine,
                None => engine.insert(Engine::with_options(self.model, &options)?),
            };
            let seen = &mut seen[call.entry];
            engine.observe(call.entry, &call.inputs, &mut |value, tensor| {
                seen.add(value, tensor);
            })
        };
        let next = || queue.lock().ok()?.recv().ok();
        while let Some((number, call)) = next() {
            if let Err(cause) = make(&call) {
                self.has_failed.store(true, Ordering::Relaxed);
                let origin = call.origin;
                return Err((number, Box::new(Rejected { origin, cause })));
            }
        }
        let entries = seen.iter().zip(&self.keys);
        Ok(entries.map(|(seen, keys)| seen.spreads(keys)).collect())
    }
}

/// The extremes of each float value of a graph, by its index.
struct Seen(Vec<Option<Extremes>>);

impl Seen {
    fn new(graph: &Graph, keys: &[(Value, Key)]) -> Self {
        let mut all = vec![None; graph.value_bound()];
        for &(value, _) in keys {
            all[value.index()] = Some(Extremes::new(graph.ty(value)));
        }
        Self(all)
    }

    fn add(&mut self, value: Value, tensor: &Tensor) {
        if let Some(extremes) = &mut self.0[value.index()]
            && let Ok(values) = tensor.values::<f32>()
        {
            extremes.add(&values);
        }
    }

    fn spreads(&self, keys: &[(Value, Key)]) -> BTreeMap<Key, Spread> {
        let mut all = BTreeMap::new();
        for &(value, key) in keys {
            if let Some(spread) = self.0[value.index()].as_ref().map(Extremes::spread) {
                // Of two twins, the engine may have skipped one that nothing uses.
                let known = all.entry(key);
                known
                    .and_modify(|ours| widen(ours, &spread))
                    .or_insert(spread);
            }
        }
        all
    }
}
