//! A whole [`Ledger`] in one object, so that a reader needs only the commits that follow it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{
    columns::Column,
    file::NumberedFile,
    ledger::{Ledger, Position, Retirement},
    paths::Mark,
    requests::{Request, Requests},
    settings::Settings,
    snapshot::{Offset, Snapshot},
    staged::is_id,
};
use crate::Result;

/// The commits between checkpoints. The upper end bounds start-up on the largest tables.
const INTERVALS: (u64, u64) = (32, 8192);
/// Within those ends, each commit pays for copying at most this many files into a checkpoint,
const FILES_PER_COMMIT: u64 = 8;
/// or this many request ids and names of retired files.
const NAMES_PER_COMMIT: u64 = 64;

#[derive(Serialize, Deserialize)]
pub(super) struct Checkpoint {
    table_id: String,
    position: Position,
    time_ms: u64,
    version: u64,
    version_time_ms: u64,
    schema_version: u64,
    changed_version: u64,
    dropped_version: u64,
    floor: u64,
    next_file: u32,
    columns: Vec<Column>,
    settings: Settings,
    offsets: Arc<BTreeMap<Arc<str>, Offset>>,
    files: Vec<Arc<NumberedFile>>,
    requests: Vec<Request>,
    retired: HashMap<Box<str>, Retirement>,
    condemned: HashMap<Box<str>, u64>,
}

impl Checkpoint {
    /// Depends only on the log, so writers need not know of each other's checkpoints.
    pub fn is_due(ledger: &Ledger) -> bool {
        let names = (ledger.requests.iter().len() + ledger.retired.len()) as u64;
        let earned = ledger.latest.live().len() / FILES_PER_COMMIT + names / NAMES_PER_COMMIT;
        let interval = earned.next_power_of_two().clamp(INTERVALS.0, INTERVALS.1);
        ledger.position.next.is_multiple_of(interval)
    }

    pub fn of(ledger: &Ledger) -> Result<Self> {
        let latest = &ledger.latest;
        Ok(Self {
            table_id: latest.id.clone(),
            position: ledger.position,
            time_ms: ledger.time_ms,
            version: latest.version,
            version_time_ms: latest.time_ms,
            schema_version: latest.schema_version,
            changed_version: latest.changed_version,
            dropped_version: latest.dropped_version,
            floor: ledger.floor,
            next_file: latest.next_file,
            columns: Column::all_of(&latest.schema)?,
            settings: latest.settings.clone(),
            offsets: latest.offsets.clone(),
            files: latest.files.iter().cloned().collect(),
            requests: ledger.requests.iter().cloned().collect(),
            retired: ledger.retired.clone(),
            condemned: ledger.condemned.clone(),
        })
    }

    pub fn mark(&self) -> Mark {
        Mark { next: self.position.next, version: self.version }
    }

    /// A failure says what is wrong with the checkpoint.
    pub fn into_ledger(self, name: &str) -> Result<Ledger, String> {
        if !is_id(&self.table_id) {
            return Err("its table id is malformed".into());
        }
        let mut latest = Snapshot::empty(name, &self.table_id);
        latest.version = self.version;
        latest.time_ms = self.version_time_ms;
        latest.schema_version = self.schema_version;
        latest.changed_version = self.changed_version;
        latest.dropped_version = self.dropped_version;
        latest.next_file = self.next_file;
        latest.settings = self.settings;
        latest.offsets = self.offsets;
        latest.define(&self.columns)?;
        latest.add(&self.files)?;
        let mut requests = Requests::default();
        self.requests.into_iter().for_each(|request| requests.insert(request));
        Ok(Ledger {
            position: self.position,
            time_ms: self.time_ms,
            latest: Arc::new(latest),
            floor: self.floor,
            requests,
            retired: self.retired,
            condemned: self.condemned,
        })
    }
}
