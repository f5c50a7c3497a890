//! Memory accounting. State is reserved as it grows and released on drop.

use std::{
    io,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use crate::{Error, Result};

/// What all queries of a process may hold together.
#[derive(Debug)]
pub struct MemoryPool {
    limit_bytes: usize,
    used_bytes: AtomicUsize,
}

impl MemoryPool {
    pub fn new(limit_bytes: usize) -> Arc<Self> {
        Arc::new(Self { limit_bytes, used_bytes: AtomicUsize::new(0) })
    }

    pub fn limit_bytes(&self) -> usize {
        self.limit_bytes
    }

    pub fn used_bytes(&self) -> usize {
        self.used_bytes.load(Relaxed)
    }
}

/// Somewhere outside memory to keep bytes until the query ends.
pub trait Spill: Send + Sync {
    fn write(&self, bytes: &[u8]) -> io::Result<Range<u64>>;
    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>>;
    fn bytes_written(&self) -> u64;
}

/// One query's share of the pool.
pub struct Budget {
    pub pool: Arc<MemoryPool>,
    pub spill: Box<dyn Spill>,
    used_bytes: AtomicUsize,
    peak_bytes: AtomicUsize,
}

impl Budget {
    pub fn new(pool: Arc<MemoryPool>, spill: Box<dyn Spill>) -> Arc<Self> {
        Arc::new(Self { pool, spill, used_bytes: 0.into(), peak_bytes: 0.into() })
    }

    pub fn peak_bytes(&self) -> usize {
        self.peak_bytes.load(Relaxed)
    }

    /// Takes `bytes` unless the pool would then hold more than `ceiling_bytes`.
    fn acquire(&self, bytes: usize, ceiling_bytes: usize) -> bool {
        let grow = |used: usize| used.checked_add(bytes).filter(|&used| used <= ceiling_bytes);
        let acquired = self.pool.used_bytes.fetch_update(Relaxed, Relaxed, grow).is_ok();
        if acquired {
            self.peak_bytes.fetch_max(self.used_bytes.fetch_add(bytes, Relaxed) + bytes, Relaxed);
        }
        acquired
    }

    fn release(&self, bytes: usize) {
        self.pool.used_bytes.fetch_sub(bytes, Relaxed);
        self.used_bytes.fetch_sub(bytes, Relaxed);
    }
}

/// Spillable state stops at this share of the limit, leaving the rest for what cannot spill and
/// for the process itself.
const SPILLABLE_PERCENT: usize = 40;

pub struct Reservation {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Reservation {
    pub fn new(budget: &Arc<Budget>) -> Self {
        Self { budget: budget.clone(), bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        let limit_bytes = self.budget.pool.limit_bytes;
        if self.resize_under(bytes, limit_bytes) {
            Ok(())
        } else {
            Err(Error::MemoryLimit { limit_bytes })
        }
    }

    /// Grows for state that could be spilled instead, and says whether it did.
    pub fn grow_spillable(&mut self, bytes: usize) -> bool {
        self.resize_under(
            self.bytes + bytes,
            self.budget.pool.limit_bytes / 100 * SPILLABLE_PERCENT,
        )
    }

    fn resize_under(&mut self, bytes: usize, ceiling_bytes: usize) -> bool {
        if bytes < self.bytes {
            self.budget.release(self.bytes - bytes);
        } else if bytes > self.bytes && !self.budget.acquire(bytes - self.bytes, ceiling_bytes) {
            return false;
        }
        self.bytes = bytes;
        true
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize_under(0, 0);
    }
}
