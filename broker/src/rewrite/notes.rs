//! What a broker remembers about tables to spare itself work. Losing it changes no answer.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use dashmap::DashMap;
use tokio::sync::Mutex;

#[derive(Default)]
pub struct Notes(DashMap<String, Arc<Note>>);

#[derive(Default)]
pub struct Note {
    last_written_version: AtomicU64,
    /// Held by a merge, and by a delete or replace that has lost a race, so as not to lose another.
    pub turn: Mutex<()>,
}

impl Notes {
    pub fn about(&self, table: &str) -> Arc<Note> {
        self.0.entry(table.to_ascii_lowercase()).or_default().clone()
    }
}

impl Note {
    pub fn wrote(&self, version: u64) {
        self.last_written_version.fetch_max(version, Relaxed);
    }

    pub fn has_written(&self, version: u64) -> bool {
        self.last_written_version.load(Relaxed) >= version
    }
}
