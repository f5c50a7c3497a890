//! The slots and queues of admission, as a state machine that is told the time.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use tamis_common::{Control, Error, Result};
use tokio::sync::oneshot;

use crate::api::caller::{Caller, Grant, WHOLE_PERCENT};

/// Far above a lookup's time even on a busy machine, and short enough to wait out.
pub(super) const QUICK_TIME: Duration = Duration::from_millis(200);
/// Enough to keep every core busy while most of these queries wait for the network.
const QUICK_SLOTS: usize = 32;
/// Each uses all cores, so more at once would only share memory more thinly.
const LONG_SLOTS: usize = 16;
/// Queries that turn out slow keep running beyond the long lane's slots, up to this many.
const MOST_LONG: usize = 96;
/// Absorbs a burst, yet a full queue of lookups drains in a tenth of a second.
const QUEUE_PLACES: usize = 224;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Quick,
    Long,
}

pub(super) struct Entry {
    pub id: u64,
    pub caller: Caller,
    pub sql: String,
    pub control: Arc<Control>,
    pub arrived: Instant,
    pub eviction: Option<Error>,
    shape: u64,
    started: Instant,
    turn: Option<oneshot::Sender<()>>,
}

#[derive(Default)]
struct Lane {
    running: Vec<Entry>,
    waiting: VecDeque<Entry>,
}

#[derive(Default)]
pub(super) struct Lanes {
    quick: Lane,
    long: Lane,
    /// Queries that were stopped to make room, until their owners notice.
    evicted: Vec<Entry>,
    last_id: u64,
}

impl Entry {
    pub fn new(
        caller: Caller,
        sql: String,
        shape: u64,
        control: Arc<Control>,
        now: Instant,
    ) -> Self {
        let (eviction, turn) = (None, None);
        Self { id: 0, caller, sql, control, arrived: now, eviction, shape, started: now, turn }
    }

    fn is_slow(&self, now: Instant) -> bool {
        now.saturating_duration_since(self.started) >= QUICK_TIME
    }
}

impl Kind {
    fn slots(self) -> usize {
        match self {
            Self::Quick => QUICK_SLOTS,
            Self::Long => LONG_SLOTS,
        }
    }

    fn refusal(self) -> Error {
        let what = if self == Self::Quick { "queries" } else { "long-running queries" };
        Error::Overloaded(format!(
            "too many {what} on this broker, or from this token; try again later"
        ))
    }
}

/// Whether `entry` fits among the holders of so many places, and within its token's share of them.
fn fits<'a>(
    entry: &Entry,
    holders: impl ExactSizeIterator<Item = &'a Entry>,
    places: usize,
) -> bool {
    let grant = &entry.caller.grant;
    let share = (places * grant.share_percent).div_ceil(WHOLE_PERCENT);
    holders.len() < share
        || (holders.len() < places
            && holders.filter(|other| other.caller.grant.name == grant.name).count() < share)
}

impl Lane {
    fn can_start(&self, entry: &Entry, slots: usize) -> bool {
        fits(entry, self.running.iter(), slots)
    }

    /// Only a token without a share may run more long queries than there are slots.
    fn can_take_over(&self, entry: &Entry) -> bool {
        let has_share = entry.caller.grant.share_percent < WHOLE_PERCENT;
        self.can_start(entry, if has_share { LONG_SLOTS } else { MOST_LONG })
    }

    fn can_queue(&self, entry: &Entry) -> bool {
        fits(entry, self.waiting.iter(), QUEUE_PLACES)
    }

    /// Whether the lane is full, and one more slot would let a query start.
    fn is_in_demand(&self, slots: usize) -> bool {
        self.running.len() >= slots && self.waiting.iter().any(|it| self.can_start(it, slots + 1))
    }

    fn start_waiting(&mut self, kind: Kind, now: Instant) {
        while self.running.len() < kind.slots()
            && let Some(next) = self.waiting.iter().position(|it| self.can_start(it, kind.slots()))
            && let Some(mut entry) = self.waiting.remove(next)
        {
            entry.started = now;
            if let Some(turn) = entry.turn.take() {
                // Its owner may be leaving, and then frees the slot at once.
                turn.send(()).ok();
            }
            self.running.push(entry);
        }
    }
}

impl Lanes {
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        let lanes = [&self.quick, &self.long].into_iter();
        lanes.flat_map(|lane| lane.running.iter().chain(&lane.waiting)).chain(&self.evicted)
    }

    pub fn running(&self) -> usize {
        self.quick.running.len() + self.long.running.len()
    }

    pub fn waiting(&self) -> usize {
        self.quick.waiting.len() + self.long.waiting.len()
    }

    pub fn overseen_by(&self, viewer: &Grant) -> impl Iterator<Item = &Entry> {
        self.entries().filter(|entry| viewer.oversees(&entry.caller.grant))
    }

    /// Returns the query's id, and what to wait for if it cannot run yet.
    pub fn enter(&mut self, mut entry: Entry) -> Result<(u64, Option<oneshot::Receiver<()>>)> {
        self.reclassify(entry.arrived);
        self.last_id += 1;
        entry.id = self.last_id;
        let (kind, lane) = match self.is_known_slow(entry.shape, entry.arrived) {
            true => (Kind::Long, &mut self.long),
            false => (Kind::Quick, &mut self.quick),
        };
        if lane.can_start(&entry, kind.slots()) {
            lane.running.push(entry);
            Ok((self.last_id, None))
        } else if lane.can_queue(&entry) {
            let (sender, receiver) = oneshot::channel();
            entry.turn = Some(sender);
            lane.waiting.push_back(entry);
            Ok((self.last_id, Some(receiver)))
        } else {
            Err(kind.refusal())
        }
    }

    pub fn leave(&mut self, id: u64, now: Instant) {
        for (kind, lane) in [(Kind::Quick, &mut self.quick), (Kind::Long, &mut self.long)] {
            if let Some(position) = lane.running.iter().position(|entry| entry.id == id) {
                lane.running.remove(position);
                return lane.start_waiting(kind, now);
            }
        }
        self.quick.waiting.retain(|entry| entry.id != id);
        self.long.waiting.retain(|entry| entry.id != id);
        self.evicted.retain(|entry| entry.id != id);
    }

    /// Frees the quick lane of queries that have turned out slow, and of those like them.
    pub fn reclassify(&mut self, now: Instant) {
        let mut has_moved = false;
        // The oldest are first.
        let mut index = 0;
        while let Some(entry) = self.quick.running.get(index).filter(|entry| entry.is_slow(now)) {
            if self.long.can_take_over(entry) {
                self.long.running.push(self.quick.running.remove(index));
            } else if self.quick.is_in_demand(QUICK_SLOTS) {
                let entry = self.quick.running.remove(index);
                self.evict(entry);
            } else {
                index += 1;
                continue;
            }
            has_moved = true;
        }
        if !has_moved {
            return;
        }
        for entry in std::mem::take(&mut self.quick.waiting) {
            if !self.is_known_slow(entry.shape, now) {
                self.quick.waiting.push_back(entry);
            } else if self.long.can_queue(&entry) {
                self.long.waiting.push_back(entry);
            } else {
                self.evict(entry);
            }
        }
        self.quick.start_waiting(Kind::Quick, now);
        self.long.start_waiting(Kind::Long, now);
    }

    fn is_known_slow(&self, shape: u64, now: Instant) -> bool {
        self.long.running.iter().any(|entry| entry.shape == shape && entry.is_slow(now))
    }

    fn evict(&mut self, mut entry: Entry) {
        entry.eviction = Some(Kind::Long.refusal());
        entry.control.cancel();
        self.evicted.push(entry);
    }
}

#[cfg(test)]
mod tests;
