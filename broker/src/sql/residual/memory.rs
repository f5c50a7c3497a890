//! Charges the memory of DataFusion's operators to the query's budget.

use std::{fmt, sync::Arc};

use datafusion::{
    common::{DataFusionError, Result},
    execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation},
};
use parking_lot::Mutex;
use tamis_aggregate::{Budget, Reservation};

/// An operator that can spill may hold this share of the limit, however much others hold. Below
/// that, spilling would free too little to help.
const LEAST_SPILLED_SHARE: usize = 16;

pub struct QueryMemory {
    limit_bytes: usize,
    state: Mutex<State>,
}

struct State {
    /// More than is reserved only after an operator took memory without asking.
    used_bytes: usize,
    reservation: Reservation,
}

impl QueryMemory {
    pub fn new(budget: &Arc<Budget>) -> Self {
        let state = State { used_bytes: 0, reservation: Reservation::new(budget) };
        Self { limit_bytes: budget.pool.limit_bytes(), state: Mutex::new(state) }
    }

    fn adjust(&self, change: impl FnOnce(usize) -> usize) {
        let mut state = self.state.lock();
        let bytes = change(state.used_bytes);
        state.used_bytes = bytes;
        // If this fails, so does the next request that can.
        let _ = state.reservation.resize(bytes);
    }
}

impl MemoryPool for QueryMemory {
    fn name(&self) -> &str {
        "query"
    }

    fn grow(&self, _: &MemoryReservation, additional: usize) {
        self.adjust(|used| used.saturating_add(additional));
    }

    fn shrink(&self, _: &MemoryReservation, freed: usize) {
        self.adjust(|used| used.saturating_sub(freed));
    }

    fn try_grow(&self, holder: &MemoryReservation, additional: usize) -> Result<()> {
        let mut state = self.state.lock();
        let wanted = state.used_bytes.saturating_add(additional);
        let should_spill =
            holder.consumer().can_spill() && holder.size() > self.limit_bytes / LEAST_SPILLED_SHARE;
        let missing = wanted.saturating_sub(state.reservation.bytes());
        let is_granted = if should_spill {
            state.reservation.grow_spillable(missing)
        } else {
            state.reservation.resize(wanted).is_ok()
        };
        if !is_granted {
            let refusal = tamis_aggregate::Error::MemoryLimit { limit_bytes: self.limit_bytes };
            return Err(DataFusionError::ResourcesExhausted(refusal.to_string()));
        }
        state.used_bytes = wanted;
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.state.lock().used_bytes
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit_bytes)
    }
}

impl fmt::Debug for QueryMemory {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl fmt::Display for QueryMemory {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "a query's share of {} bytes", self.limit_bytes)
    }
}
