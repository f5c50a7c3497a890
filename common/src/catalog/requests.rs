//! The request ids of the loads that a table holds.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

/// An id is forgotten once it is this old, which outlasts any client's retries,
const KEPT_MS: u64 = 24 * 3600 * 1000;
/// and this many newer ones are known, so that a daily job can be rerun years later.
pub(super) const KEPT_COUNT: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Request {
    pub id: Arc<str>,
    /// The version that it made.
    pub version: u64,
    pub time_ms: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Requests {
    by_version: BTreeMap<u64, Request>,
    versions: HashMap<Arc<str>, u64>,
}

impl Requests {
    pub fn version_of(&self, id: &str) -> Option<u64> {
        self.versions.get(id).copied()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Request> {
        self.by_version.values()
    }

    /// Those that `other` lacks.
    pub fn beyond<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Request> {
        self.iter().filter(|request| !other.by_version.contains_key(&request.version))
    }

    pub fn insert(&mut self, request: Request) {
        self.versions.insert(request.id.clone(), request.version);
        self.by_version.insert(request.version, request);
    }

    pub fn forget(&mut self, version: u64) {
        if let Some(request) = self.by_version.remove(&version) {
            self.versions.remove(&request.id);
        }
    }

    pub fn expire(&mut self, now_ms: u64) {
        while self.by_version.len() > KEPT_COUNT
            && let Some((&version, oldest)) = self.by_version.first_key_value()
            && now_ms.saturating_sub(oldest.time_ms) > KEPT_MS
        {
            self.forget(version);
        }
    }
}
