//! Bounds the queries that run and wait, and keeps heavy ones from crowding out cheap ones.
//!
//! Nobody knows a query's cost beforehand, so it starts in the quick lane and moves to the long
//! lane if it turns out slow. While it is there, queries of the same shape go straight to the long
//! lane. So no quick slot is held for more than [`QUICK_TIME`] against a query that waits for one.

mod lanes;
mod shape;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tamis_common::{Control, Error, Result, telemetry::metrics};
use tokio::{sync::oneshot, time::timeout};

use self::lanes::{Entry, Lanes, QUICK_TIME};
use super::caller::{Caller, Grant};

/// How much of a statement is kept for SHOW QUERIES.
const SHOWN_SQL_BYTES: usize = 1024;

pub struct Admission {
    lanes: Mutex<Lanes>,
}

/// A place in a lane or its queue, given up on drop.
pub struct Ticket {
    admission: Arc<Admission>,
    pub id: u64,
}

/// Resolves when a waiting query may run.
pub struct Turn(oneshot::Receiver<()>);

pub struct Listing {
    pub id: u64,
    pub caller: Caller,
    pub elapsed: Duration,
    pub sql: String,
}

impl Admission {
    pub fn new() -> Arc<Self> {
        let admission = Arc::new(Self { lanes: Mutex::default() });
        metrics().queries_running.follow(&admission, |it| it.lanes.lock().running() as u64);
        metrics().queries_waiting.follow(&admission, |it| it.lanes.lock().waiting() as u64);
        admission
    }

    /// Takes a slot, or a place in a queue along with the turn to wait for.
    pub fn enter(
        self: &Arc<Self>,
        caller: &Caller,
        sql: &str,
        control: Arc<Control>,
    ) -> Result<(Ticket, Option<Turn>)> {
        let shown = sql[..sql.floor_char_boundary(SHOWN_SQL_BYTES)].to_owned();
        let entry = Entry::new(caller.clone(), shown, shape::of(sql), control, Instant::now());
        let (id, turn) = self.lanes.lock().enter(entry)?;
        Ok((Ticket { admission: self.clone(), id }, turn.map(Turn)))
    }

    pub async fn wait(&self, mut turn: Turn) -> Result<()> {
        // Those who wait are the ones to notice that a running query has turned out slow.
        loop {
            match timeout(QUICK_TIME / 2, &mut turn.0).await {
                Ok(outcome) => return outcome.map_err(|_| Error::Cancelled),
                Err(_) => self.lanes.lock().reclassify(Instant::now()),
            }
        }
    }

    /// The running and waiting queries that `viewer` oversees, oldest first.
    pub fn list(&self, viewer: &Grant) -> Vec<Listing> {
        let describe = |entry: &Entry| Listing {
            id: entry.id,
            caller: entry.caller.clone(),
            elapsed: entry.arrived.elapsed(),
            sql: entry.sql.clone(),
        };
        let mut listings: Vec<_> = self.lanes.lock().overseen_by(viewer).map(describe).collect();
        listings.sort_by_key(|listing| listing.id);
        listings
    }

    /// Says whether there was such a query among those that `killer` oversees.
    pub fn kill(&self, id: u64, killer: &Grant) -> bool {
        let lanes = self.lanes.lock();
        let found = lanes.overseen_by(killer).find(|entry| entry.id == id);
        found.map(|entry| entry.control.cancel()).is_some()
    }
}

impl Ticket {
    /// Set if the query was stopped to make room.
    pub fn reason_for_stop(&self) -> Option<Error> {
        let lanes = self.admission.lanes.lock();
        lanes.entries().find(|entry| entry.id == self.id)?.eviction.clone()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.admission.lanes.lock().leave(self.id, Instant::now());
    }
}
