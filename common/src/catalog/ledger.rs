//! What a table's commits add up to. It grows with the live files and the history period, not
//! with the length of the log. No I/O.

use std::{collections::HashMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    record::{Edit, Operation, Record},
    requests::{Request, Requests},
    snapshot::Snapshot,
    staged::{LONGEST_STAGING, is_id},
};

/// An orphan's name is kept well past the time in which a load could still try to commit it.
const CONDEMNED_KEPT_MS: u64 = 4 * LONGEST_STAGING.as_millis() as u64;

#[derive(Clone, Debug)]
pub(super) struct Ledger {
    pub position: Position,
    /// That of the last commit.
    pub time_ms: u64,
    /// Its id is empty before commit 0.
    pub latest: Arc<Snapshot>,
    /// Each version before this one may have lost files.
    pub floor: u64,
    pub requests: Requests,
    /// Files that only earlier versions hold, by name.
    pub retired: HashMap<Box<str>, Retirement>,
    /// When each recent orphan was condemned, by name.
    pub condemned: HashMap<Box<str>, u64>,
}

/// A place between two commits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Position {
    pub next: u64,
    /// That of the commit before.
    pub checksum: u64,
}

/// The version that removed a file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Retirement {
    pub version: u64,
    pub time_ms: u64,
}

impl Ledger {
    pub fn new(name: &str) -> Self {
        Self {
            position: Position::default(),
            time_ms: 0,
            latest: Arc::new(Snapshot::empty(name, "")),
            floor: 0,
            requests: Requests::default(),
            retired: HashMap::new(),
            condemned: HashMap::new(),
        }
    }

    /// The versions that the next commit makes. A failure says what is wrong with it.
    pub fn versions(&self, record: &Record) -> Result<Vec<Arc<Snapshot>>, String> {
        let belongs = match self.position.next {
            0 => is_id(&record.table_id) && record.edits.is_empty(),
            _ => record.table_id == self.latest.id,
        };
        if !belongs {
            return Err("it does not belong in this log".into());
        }
        let mut versions: Vec<Arc<Snapshot>> = Vec::with_capacity(record.edits.len());
        for edit in &record.edits {
            let next = versions.last().unwrap_or(&self.latest).edited(edit, record.time_ms)?;
            versions.push(Arc::new(next));
        }
        Ok(versions)
    }

    /// Takes in the next commit, with its [`Self::versions`].
    pub fn advance(&mut self, record: &Record, checksum: u64, versions: &[Arc<Snapshot>]) {
        if self.position.next == 0 {
            self.latest = Arc::new(Snapshot::empty(&self.latest.name, &record.table_id));
        }
        self.position = Position { next: self.position.next + 1, checksum };
        self.time_ms = record.time_ms;
        for (edit, snapshot) in record.edits.iter().zip(versions) {
            self.retire_files(edit);
            self.note_requests(edit);
            self.latest = snapshot.clone();
        }
        self.condemn(&record.condemn);
    }

    fn retire_files(&mut self, edit: &Edit) {
        let retirement = Retirement { version: edit.version, time_ms: self.time_ms };
        for &number in &edit.remove {
            self.retired.insert(self.latest.file(number).name.as_str().into(), retirement);
        }
        for added in &edit.add {
            self.retired.remove(added.file.name.as_str());
        }
    }

    fn note_requests(&mut self, edit: &Edit) {
        if edit.operation == Operation::Drop {
            self.requests = Requests::default();
        }
        if let Some(restored) = &edit.restored {
            restored.forget.iter().for_each(|&version| self.requests.forget(version));
            restored.recall.iter().for_each(|request| self.requests.insert(request.clone()));
        }
        if let Some(id) = &edit.request_id {
            let (version, time_ms) = (edit.version, self.time_ms);
            self.requests.insert(Request { id: id.as_str().into(), version, time_ms });
        }
        self.requests.expire(self.time_ms);
    }

    fn condemn(&mut self, names: &[String]) {
        if names.is_empty() {
            return;
        }
        self.condemned.retain(|_, at_ms| self.time_ms.saturating_sub(*at_ms) < CONDEMNED_KEPT_MS);
        for name in names {
            match self.retired.remove(name.as_str()) {
                Some(retirement) => self.floor = self.floor.max(retirement.version),
                None => drop(self.condemned.insert(name.as_str().into(), self.time_ms)),
            }
        }
    }
}
