//! Threads that stay awake from one kernel to the next.
//!
//! Each thread is dealt a run of consecutive tasks, so that it mostly reads what it wrote in the
//! kernel before. Once that is done it takes tasks from the ends of the others' runs. The caller
//! waits for tasks and not for threads, so a thread that is asleep or descheduled holds nothing up.

#![allow(unsafe_code)]

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::memory::Line;

/// How often a thread looks for something before it offers its core to others.
const SPINS: usize = 1000;

/// How long an idle thread stays awake. Waking it takes longer than many kernels do.
const PATIENCE: Duration = Duration::from_micros(500);

/// Is given the number of a task, and the thread's working memory.
pub(super) type Work<'a> = &'a (dyn Fn(usize, &mut [u8]) + Sync);

/// On cache lines of its own, so that writing it does not take its neighbours from other cores.
#[derive(Default)]
#[repr(align(128))]
struct Alone<T>(T);

struct Job<'a> {
    work: Work<'a>,
    /// Whether any thread is dealt more than one task.
    has_spare_tasks: bool,
    done: Alone<AtomicUsize>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// What belongs to one thread.
#[derive(Default)]
struct Seat {
    /// The tasks that no thread has taken: the first in the low half, and their end in the high.
    tasks: AtomicU64,
    /// The [`Job`] that they belong to.
    job: AtomicPtr<()>,
    asleep: AtomicBool,
    dismissed: AtomicBool,
    scratch: Alone<Mutex<Vec<Line>>>,
}

impl Seat {
    fn has_tasks(&self) -> bool {
        let tasks = self.tasks.load(SeqCst);
        tasks as u32 != (tasks >> 32) as u32
    }

    /// The first task for the seat's own thread, and the last for another.
    fn take(&self, is_own: bool) -> Option<usize> {
        let rest = |tasks: u64| match tasks as u32 == (tasks >> 32) as u32 {
            true => None,
            false if is_own => Some(tasks + 1),
            false => Some(tasks - (1 << 32)),
        };
        let tasks = self.tasks.fetch_update(Acquire, Relaxed, rest).ok()?;
        Some(if is_own {
            tasks as u32
        } else {
            (tasks >> 32) as u32 - 1
        } as usize)
    }
}

pub(super) struct Pool {
    /// The caller's is the first.
    seats: Arc<[Seat]>,
    workers: Vec<JoinHandle<()>>,
    /// The bytes of each seat's working memory. Its lock admits one caller at a time.
    scratch: Mutex<usize>,
}

impl Pool {
    /// Has fewer threads if no more can be started.
    pub fn new(threads: usize) -> Self {
        let seats: Arc<[Seat]> = (0..threads).map(|_| Seat::default()).collect();
        let start = |own| {
            let seats = Arc::clone(&seats);
            thread::Builder::new()
                .spawn(move || serve(&seats, own))
                .ok()
        };
        Self {
            workers: (1..threads).map_while(start).collect(),
            seats,
            scratch: Mutex::new(0),
        }
    }

    pub fn threads(&self) -> usize {
        self.workers.len() + 1
    }

    pub fn for_each(&self, count: usize, scratch: usize, work: Work) {
        let mut reserved = lock(&self.scratch);
        if *reserved < scratch {
            for seat in self.seats.iter() {
                *lock(&seat.scratch.0) = Line::zeros(scratch);
            }
            *reserved = scratch;
        }
        let threads = self.threads().min(count);
        if threads < 2 {
            let mut scratch = lock(&self.seats[0].scratch.0);
            return (0..count).for_each(|task| work(task, bytemuck::cast_slice_mut(&mut scratch)));
        }
        assert!(u32::try_from(count).is_ok());
        let job = Job {
            work,
            has_spare_tasks: count > threads,
            done: Alone::default(),
            panic: Mutex::new(None),
        };
        for (number, seat) in self.seats[..threads].iter().enumerate().rev() {
            let [first, end] = [number, number + 1].map(|at| (at * count).div_ceil(threads) as u64);
            seat.job.store((&raw const job).cast_mut().cast(), Relaxed);
            seat.tasks.store(end << 32 | first, SeqCst);
            if seat.asleep.load(SeqCst) {
                self.workers[number - 1].thread().unpark();
            }
        }
        drain(&self.seats, 0);
        while !spin_until(|| job.done.0.load(Acquire) == count) {
            thread::yield_now();
        }
        if let Some(panic) = lock(&job.panic).take() {
            resume_unwind(panic);
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        for (worker, seat) in self.workers.drain(..).zip(&self.seats[1..]) {
            seat.dismissed.store(true, SeqCst);
            worker.thread().unpark();
            // A worker hands its panics to the caller, so it has none to report.
            let _ = worker.join();
        }
    }
}

/// Nothing that is locked here is left half made by a panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether `holds` came true within a few tens of microseconds.
fn spin_until(holds: impl Fn() -> bool) -> bool {
    (0..SPINS).any(|_| {
        holds() || {
            std::hint::spin_loop();
            false
        }
    })
}

/// Does tasks until none is left to take.
fn drain(seats: &[Seat], own: usize) {
    let mut scratch = lock(&seats[own].scratch.0);
    let (mut current, mut done) = (None, 0);
    for number in (own..seats.len()).chain(0..own) {
        while let Some(task) = seats[number].take(number == own) {
            // SAFETY: a job is stored before its tasks, and lasts until they are all reported done.
            let job = unsafe { &*seats[number].job.load(Relaxed).cast::<Job>() };
            let work = || (job.work)(task, bytemuck::cast_slice_mut(&mut scratch));
            if let Err(panic) = catch_unwind(AssertUnwindSafe(work)) {
                *lock(&job.panic) = Some(panic);
            }
            (current, done) = (Some(job), done + 1);
        }
        // The caller always looks further, since a worker may be asleep.
        if own > 0 && !current.is_some_and(|job| job.has_spare_tasks) {
            break;
        }
    }
    drop(scratch);
    // No other job can start before this report, so all of the tasks were of one.
    if let Some(job) = current {
        job.done.0.fetch_add(done, Release);
    }
}

/// The life of a worker.
fn serve(seats: &[Seat], own: usize) {
    let seat = &seats[own];
    let mut idle_since = None;
    while !seat.dismissed.load(SeqCst) {
        if spin_until(|| seat.has_tasks()) {
            drain(seats, own);
            idle_since = None;
        } else if idle_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE {
            thread::yield_now();
        } else {
            seat.asleep.store(true, SeqCst);
            if !seat.has_tasks() {
                thread::park();
            }
            seat.asleep.store(false, SeqCst);
            idle_since = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_task_is_done_once_whether_workers_are_awake_or_asleep() {
        let pool = Pool::new(4);
        for count in 0..300 {
            if count % 100 == 0 {
                thread::sleep(4 * PATIENCE);
            }
            let visits: Vec<_> = (0..count).map(|_| AtomicUsize::new(0)).collect();
            pool.for_each(count, count, &|task, scratch| {
                scratch[..count].fill(1);
                visits[task].fetch_add(1, Relaxed);
            });
            assert!(visits.iter().all(|visits| visits.load(Relaxed) == 1));
        }
    }

    #[test]
    fn a_panic_reaches_the_caller_and_leaves_the_pool_working() {
        let pool = Pool::new(2);
        let fail = || pool.for_each(8, 0, &|task, _| assert_ne!(task, 6));
        assert!(catch_unwind(AssertUnwindSafe(fail)).is_err());
        let sum = AtomicUsize::new(0);
        pool.for_each(8, 0, &|task, _| _ = sum.fetch_add(task, Relaxed));
        assert_eq!(sum.into_inner(), 28);
    }
}
