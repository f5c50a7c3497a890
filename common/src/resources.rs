//! The threads and memory of a process, and one request's claim on them.

use std::{ops::ControlFlow, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tamis_aggregate::{Budget, MemoryPool};

use crate::{Control, Pool, Result, Spread, spill::SpillFile};

#[derive(Clone, Copy, Debug)]
pub struct Resources {
    pub threads: usize,
    pub memory_limit_bytes: usize,
}

#[derive(Clone)]
pub struct Compute {
    pub pool: Arc<Pool>,
    pub memory: Arc<MemoryPool>,
}

/// What one request may use in one process.
#[derive(Clone)]
pub struct Allowance {
    pub control: Arc<Control>,
    pub budget: Arc<Budget>,
    pub pool: Arc<Pool>,
}

impl Compute {
    pub fn new(resources: Resources) -> Result<Self> {
        let pool = Arc::new(Pool::new(resources.threads)?);
        Ok(Self { pool, memory: MemoryPool::new(resources.memory_limit_bytes) })
    }

    pub fn allow(&self, timeout: Duration) -> Allowance {
        let budget = Budget::new(self.memory.clone(), Box::<SpillFile>::default());
        Allowance { control: Control::new(timeout), budget, pool: self.pool.clone() }
    }
}

impl Allowance {
    /// See [`Pool::for_each`].
    pub async fn for_each<S: Send + 'static>(
        &self,
        spread: Spread,
        count: usize,
        step: impl Fn(&mut Option<S>, usize) -> Result<ControlFlow<()>> + Send + Sync + 'static,
    ) -> Result<Vec<S>> {
        self.pool.for_each(&self.control, spread, count, step).await
    }

    /// The results of `step` for `0..count`, in that order.
    pub async fn map<T: Send + 'static>(
        &self,
        spread: Spread,
        count: usize,
        step: impl Fn(usize) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        let collect = move |results: &mut Option<Vec<_>>, index| {
            results.get_or_insert_default().push((index, step(index)?));
            Ok(ControlFlow::Continue(()))
        };
        let mut results: Vec<_> =
            self.for_each(spread, count, collect).await?.into_iter().flatten().collect();
        results.sort_by_key(|(index, _)| *index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    /// Hands each of `items` to `step`, in no particular order.
    pub async fn consume<T: Send + 'static>(
        &self,
        spread: Spread,
        items: Vec<T>,
        step: impl Fn(T) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let (count, items) = (items.len(), Mutex::new(items));
        let next = move |_| {
            let item = items.lock().pop();
            item.map_or(Ok(()), &step)
        };
        self.map(spread, count, next).await.map(drop)
    }

    /// See [`Pool::call`].
    pub async fn call<T: Send + 'static>(
        &self,
        spread: Spread,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.pool.call(&self.control, spread, work).await
    }
}
