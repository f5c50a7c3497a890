//! The threads that do a process's CPU work, apart from those that do its I/O.
//!
//! Work comes in short steps. After each, a thread turns to the request that has been served
//! least, so a cheap query overtakes a heavy one within a step.

use std::{
    ops::ControlFlow,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

use crate::{Control, Error, Result};

/// Several times what it costs to wake a thread and be woken by it.
const INLINE_TIME: Duration = Duration::from_micros(300);

/// Requests that have had this much take turns, or a stream of shorter ones would starve a long one.
const HEAD_START_NANOS: u64 = 50_000_000;

/// Where the steps of a job run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    /// On the calling thread, moving to the pool if they turn out to take long. Each must be short.
    Inline,
    Parallel,
    /// On the pool, one at a time.
    Serial,
}

pub struct Pool {
    shared: Arc<Shared>,
    threads: usize,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    has_work: Condvar,
}

#[derive(Default)]
struct Queue {
    jobs: Vec<Entry>,
    is_closed: bool,
}

struct Entry {
    job: Arc<dyn Job>,
    control: Arc<Control>,
    free_slots: usize,
}

trait Job: Send + Sync {
    /// Runs one step, and says whether there may be another.
    fn step(&self, thread: usize, control: &Control) -> bool;
}

struct Progress<S> {
    next: usize,
    end: usize,
    running: usize,
    /// Each thread's state, while it is not using it. A serial job has just one.
    states: Vec<Option<S>>,
    failure: Option<Error>,
    done: Option<oneshot::Sender<Result<Vec<S>>>>,
}

struct Steps<S, F> {
    progress: Mutex<Progress<S>>,
    run: F,
}

/// A panic fails its request and nothing else.
fn contain<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Err(Error::Internal(format!("internal error: {cause}")))
    })
}

impl<S: Send, F: Fn(&mut Option<S>, usize) -> Result<ControlFlow<()>> + Send + Sync> Job
    for Steps<S, F>
{
    fn step(&self, thread: usize, control: &Control) -> bool {
        let mut progress = self.progress.lock();
        let (index, slot) = (progress.next, thread % progress.states.len());
        if index >= progress.end {
            return false;
        }
        let is_awaited = progress.done.as_ref().is_some_and(|done| !done.is_closed());
        let mut state = progress.states[slot].take();
        progress.next += 1;
        progress.running += 1;
        drop(progress);

        let wanted = if is_awaited { control.check() } else { Err(Error::Cancelled) };
        let outcome = wanted.and_then(|()| contain(|| (self.run)(&mut state, index)));

        let mut progress = self.progress.lock();
        progress.states[slot] = state;
        progress.running -= 1;
        if !matches!(outcome, Ok(ControlFlow::Continue(()))) {
            progress.end = 0;
            progress.failure = progress.failure.take().or(outcome.err());
        }
        let has_more = progress.next < progress.end;
        if !has_more
            && progress.running == 0
            && let Some(done) = progress.done.take()
        {
            let states = progress.states.iter_mut().filter_map(Option::take).collect();
            let _ = done.send(progress.failure.take().map_or(Ok(states), Err));
        }
        has_more
    }
}

impl Shared {
    fn work(&self, thread: usize) {
        let mut queue = self.queue.lock();
        while !queue.is_closed {
            let open = queue.jobs.iter_mut().filter(|entry| entry.free_slots > 0);
            // A job that has been given up goes first, since that frees its memory.
            let rank = |entry: &&mut Entry| {
                (entry.control.check().is_ok(), entry.control.served_nanos().min(HEAD_START_NANOS))
            };
            let Some(entry) = open.min_by_key(rank) else {
                self.has_work.wait(&mut queue);
                continue;
            };
            entry.free_slots -= 1;
            let (job, control) = (entry.job.clone(), entry.control.clone());
            drop(queue);

            let started = Instant::now();
            let has_more = job.step(thread, &control);
            control.charge(started.elapsed());

            queue = self.queue.lock();
            match queue.jobs.iter().position(|entry| Arc::ptr_eq(&entry.job, &job)) {
                Some(position) if has_more => {
                    queue.jobs[position].free_slots += 1;
                    queue.jobs[position..].rotate_left(1);
                }
                Some(position) => drop(queue.jobs.remove(position)),
                None => {}
            }
            if !has_more {
                // The job may hold the last reference to much memory.
                parking_lot::MutexGuard::unlocked(&mut queue, || drop(job));
            }
        }
    }
}

impl Pool {
    pub fn new(threads: usize) -> Result<Self> {
        /// DataFusion recurses over plans and expressions.
        const STACK_BYTES: usize = 64 << 20;
        let pool = Self { shared: Arc::default(), threads: threads.max(1) };
        for thread in 0..pool.threads {
            let shared = pool.shared.clone();
            let builder = std::thread::Builder::new().name(format!("tamis-cpu-{thread}"));
            let spawned = builder.stack_size(STACK_BYTES).spawn(move || shared.work(thread));
            spawned.map_err(|error| Error::Internal(format!("cannot start a thread: {error}")))?;
        }
        Ok(pool)
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Runs `step` for `0..count`, starting them in order, until one breaks or fails. Each thread
    /// has its own state, at first `None`; the states that were set are returned.
    pub async fn for_each<S: Send + 'static>(
        &self,
        control: &Arc<Control>,
        spread: Spread,
        count: usize,
        step: impl Fn(&mut Option<S>, usize) -> Result<ControlFlow<()>> + Send + Sync + 'static,
    ) -> Result<Vec<S>> {
        let (mut next, mut end, mut state) = (0, count, None);
        if spread == Spread::Inline {
            control.check()?;
            let started = Instant::now();
            while next < end && started.elapsed() < INLINE_TIME {
                if contain(|| step(&mut state, next))?.is_break() {
                    end = 0;
                }
                next += 1;
            }
        }
        if next >= end {
            return Ok(state.into_iter().collect());
        }
        let slots = if spread == Spread::Serial { 1 } else { self.threads };
        let states = std::iter::once(state).chain((1..slots).map(|_| None)).collect();
        let (done, result) = oneshot::channel();
        let progress = Progress { next, end, running: 0, states, failure: None, done: Some(done) };
        let job = Arc::new(Steps { progress: Mutex::new(progress), run: step });
        self.shared.queue.lock().jobs.push(Entry {
            job,
            control: control.clone(),
            free_slots: slots,
        });
        for _ in 0..slots.min(end - next) {
            self.shared.has_work.notify_one();
        }
        control.guard(async { result.await.unwrap_or(Err(Error::Cancelled)) }).await
    }

    /// Runs one piece of work: on the calling thread if `spread` is inline, else on the pool.
    pub async fn call<T: Send + 'static>(
        &self,
        control: &Arc<Control>,
        spread: Spread,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if spread == Spread::Inline {
            return contain(work);
        }
        let work = Mutex::new(Some(work));
        let step = move |result: &mut Option<T>, _| {
            *result = work.lock().take().map(|work| work()).transpose()?;
            Ok(ControlFlow::Break(()))
        };
        self.for_each(control, Spread::Serial, 1, step).await?.pop().ok_or(Error::Cancelled)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.queue.lock().is_closed = true;
        self.shared.has_work.notify_all();
    }
}
