//! Which copies a folder holds, and which goes next: the oldest that has not been used since its
//! last turn came (CLOCK).

use std::{
    collections::BTreeMap,
    fs, io,
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use bytes::Bytes;
use dashmap::DashMap;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tamis_common::telemetry::metrics;

use crate::holdings::{MAPPINGS, folder::Folder};

/// What file systems round a file's size up to.
pub const BLOCK_BYTES: u64 = 4 << 10;

pub struct Ledger {
    pub folder: Folder,
    limit_bytes: u64,
    /// Entries come and go only under the lock of `queue`.
    copies: DashMap<String, Copy>,
    queue: Mutex<Queue>,
    mappings: Cache<String, Bytes>,
}

struct Copy {
    disk_bytes: u64,
    turn: u64,
    is_verified: bool,
    was_used: AtomicBool,
}

#[derive(Default)]
struct Queue {
    /// Names by turn.
    turns: BTreeMap<u64, String>,
    /// Of the copies, and of the room that is kept for downloads.
    taken_bytes: u64,
}

/// Room that is kept for a download, and given back if that fails.
pub struct Room<'a> {
    ledger: &'a Ledger,
    disk_bytes: u64,
}

pub fn on_disk(size_bytes: u64) -> u64 {
    size_bytes.next_multiple_of(BLOCK_BYTES)
}

impl Ledger {
    pub fn recover(folder: Folder, limit_bytes: u64) -> io::Result<Self> {
        let (found, mappings) = (folder.recover()?, Cache::new(MAPPINGS));
        let ledger =
            Self { folder, limit_bytes, copies: DashMap::new(), queue: Mutex::default(), mappings };
        for (name, size_bytes) in found {
            let mut queue = ledger.queue.lock();
            queue.taken_bytes += on_disk(size_bytes);
            ledger.add(&mut queue, name, on_disk(size_bytes), false);
        }
        // The limit may be lower than last time.
        drop(ledger.make_room(0));
        Ok(ledger)
    }

    pub fn taken_bytes(&self) -> u64 {
        self.queue.lock().taken_bytes
    }

    pub fn lists(&self, name: &str) -> bool {
        self.copies.contains_key(name)
    }

    /// Counts as a use, since a read is about to follow.
    pub fn is_verified(&self, name: &str) -> bool {
        self.copies.get(name).is_some_and(|copy| copy.note_use())
    }

    pub fn mark_verified(&self, name: &str) {
        if let Some(mut copy) = self.copies.get_mut(name) {
            copy.is_verified = true;
        }
    }

    pub fn mapping(&self, name: &str) -> Option<Bytes> {
        // While this is held, the copy cannot be evicted and leave its mapping behind.
        let _copy = self.copies.get(name).filter(|copy| copy.note_use())?;
        let map = || tamis_segment::map(&self.folder.path.join(name));
        self.mappings.get_or_insert_with(name, map).ok()
    }

    pub fn remove(&self, name: &str) {
        self.unlink(&mut self.queue.lock(), name);
    }

    pub fn remove_unverified(&self) {
        let copies = self.copies.iter().filter(|copy| !copy.is_verified);
        let names: Vec<String> = copies.map(|copy| copy.key().clone()).collect();
        names.iter().for_each(|name| self.remove(name));
    }

    /// A copy that is larger than the limit gets the whole cache, until the next one comes.
    pub fn make_room(&self, disk_bytes: u64) -> Room<'_> {
        let mut queue = self.queue.lock();
        queue.taken_bytes += disk_bytes;
        let mut reprieves = queue.turns.len();
        while queue.taken_bytes > self.limit_bytes
            && let Some((_, name)) = queue.turns.pop_first()
        {
            match self.copies.get_mut(&name) {
                Some(mut copy) if reprieves > 0 && copy.was_used.swap(false, Relaxed) => {
                    reprieves -= 1;
                    copy.turn = queue.push(name.clone());
                    continue;
                }
                _ => {}
            }
            self.unlink(&mut queue, &name);
            metrics().cache_evictions.add(1);
        }
        Room { ledger: self, disk_bytes }
    }

    fn add(&self, queue: &mut Queue, name: String, disk_bytes: u64, is_verified: bool) {
        let turn = queue.push(name.clone());
        self.copies.insert(name, Copy { disk_bytes, turn, is_verified, was_used: false.into() });
    }

    fn unlink(&self, queue: &mut Queue, name: &str) {
        let Some((_, copy)) = self.copies.remove(name) else { return };
        queue.turns.remove(&copy.turn);
        queue.taken_bytes -= copy.disk_bytes;
        self.mappings.remove(name);
        // Someone may have cleared the folder already.
        fs::remove_file(self.folder.path.join(name)).ok();
    }
}

impl Copy {
    /// Says whether the copy may be used.
    fn note_use(&self) -> bool {
        self.was_used.store(true, Relaxed);
        self.is_verified
    }
}

impl Queue {
    fn push(&mut self, name: String) -> u64 {
        let turn = self.turns.last_key_value().map_or(0, |(last, _)| last + 1);
        self.turns.insert(turn, name);
        turn
    }
}

impl Room<'_> {
    /// Gives a verified download its name.
    pub fn fill(mut self, name: &str, unfinished: &Path) -> io::Result<()> {
        let ledger = self.ledger;
        fs::rename(unfinished, ledger.folder.path.join(name))?;
        let disk_bytes = std::mem::take(&mut self.disk_bytes);
        ledger.add(&mut ledger.queue.lock(), name.to_owned(), disk_bytes, true);
        Ok(())
    }
}

impl Drop for Room<'_> {
    fn drop(&mut self) {
        self.ledger.queue.lock().taken_bytes -= self.disk_bytes;
    }
}
