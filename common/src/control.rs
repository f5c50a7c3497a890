//! A request's deadline and cancellation, shared by all its tasks in one process.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Error, Result};

/// Longer timeouts are cut to this, which keeps arithmetic on instants in range.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Debug)]
pub struct Control {
    deadline: Instant,
    token: CancellationToken,
    /// Time spent on the pool, which serves the least served request first.
    served_nanos: AtomicU64,
}

impl Control {
    pub fn new(timeout: Duration) -> Arc<Self> {
        let deadline = Instant::now() + timeout.min(LONGEST);
        Arc::new(Self { deadline, token: CancellationToken::new(), served_nanos: 0.into() })
    }

    pub fn remaining(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    pub fn cancel(&self) {
        self.token.cancel();
    }

    pub fn cancel_on_drop(&self) -> DropGuard {
        self.token.clone().drop_guard()
    }

    /// Work that runs for long without yielding calls this every millisecond or so.
    pub fn check(&self) -> Result<()> {
        if Instant::now() >= self.deadline {
            Err(Error::Deadline)
        } else if self.token.is_cancelled() {
            Err(Error::Cancelled)
        } else {
            Ok(())
        }
    }

    /// Drops `work` at the deadline or on cancellation.
    pub async fn guard<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.token.cancelled() => Err(self.check().err().unwrap_or(Error::Cancelled)),
            result = work => result,
            () = tokio::time::sleep_until(self.deadline.into()) => Err(Error::Deadline),
        }
    }

    pub(crate) fn served_nanos(&self) -> u64 {
        self.served_nanos.load(Relaxed)
    }

    pub(crate) fn charge(&self, time: Duration) {
        self.served_nanos.fetch_add(time.as_nanos() as u64, Relaxed);
    }
}
