//! One table as this process knows it, kept in step with its log.

use std::{
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use arrow::datatypes::Schema;
use parking_lot::RwLock;
use tokio::sync::Mutex;

use super::{
    Version,
    ledger::Ledger,
    log::Log,
    record::{Change, Column, Record},
    snapshot::{Snapshot, Totals},
    staged::{Staged, new_id},
    store::Store,
};
use crate::{Error, Result};

/// For this long after reading the log, its latest version is taken to be still the latest.
pub(super) const FRESH_FOR: Duration = Duration::from_secs(1);
/// Queries ride out a failure of the store for this long, and are then refused.
pub(super) const STALE_AFTER: Duration = Duration::from_secs(10);
/// Each lost race means that another commit landed, so this is reached only in a stampede.
const MAX_COMMIT_ATTEMPTS: usize = 1000;

pub(super) struct Table {
    log: Log,
    /// Held while the log is read or written.
    pub ledger: Mutex<Ledger>,
    /// What queries read. Never held across I/O.
    pub view: RwLock<View>,
}

#[derive(Default)]
pub(super) struct View {
    latest: Option<Arc<Snapshot>>,
    /// Those of version 1 come first.
    totals: Vec<Totals>,
    /// Every commit made before this moment is known.
    pub read_at: Option<Instant>,
}

/// The table that a load is about to write to.
pub struct Target {
    pub table_id: String,
    /// `None` until the first load.
    pub latest: Option<Arc<Snapshot>>,
    /// The version that an earlier load with the same request id made.
    pub loaded_as: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Landed {
    pub version: u64,
    /// An earlier load had the same request id, so nothing was added.
    pub is_repeat: bool,
}

impl View {
    fn get(&self, version: Version, max_age: Duration) -> Option<Arc<Snapshot>> {
        let latest = self.latest.as_ref()?;
        let is_fresh = || self.read_at.is_some_and(|read_at| read_at.elapsed() <= max_age);
        match version {
            Version::Latest => is_fresh().then(|| latest.clone()),
            Version::AtLeast(least) => {
                (latest.version >= least && is_fresh()).then(|| latest.clone())
            }
            Version::Exactly(version) if version == latest.version => Some(latest.clone()),
            Version::Exactly(version) => {
                let totals = *self.totals.get(usize::try_from(version).ok()?.checked_sub(1)?)?;
                Some(Arc::new(Snapshot { version, totals, ..Snapshot::clone(latest) }))
            }
        }
    }
}

impl Table {
    pub fn new(store: Arc<Store>, name: &str) -> Self {
        let log = Log { store, table: name.to_owned() };
        Self { log, ledger: Mutex::default(), view: RwLock::default() }
    }

    pub fn exists(&self) -> bool {
        self.view.read().latest.is_some()
    }

    pub fn known(&self, version: Version) -> Option<Arc<Snapshot>> {
        self.view.read().get(version, FRESH_FOR)
    }

    /// `None` if nothing was ever loaded into the table.
    pub async fn find(self: Arc<Self>, version: Version) -> Result<Option<Arc<Snapshot>>> {
        if let Some(snapshot) = self.known(version) {
            return Ok(Some(snapshot));
        }
        // In a task of its own, so that queries with short deadlines cannot keep starting it over.
        let table = self.clone();
        let refreshed = tokio::spawn(async move { table.refresh().await }).await?;
        let view = self.view.read();
        match refreshed {
            Ok(()) => {}
            Err(error @ Error::Unavailable(_)) => {
                return view.get(version, STALE_AFTER).map(Some).ok_or(error);
            }
            Err(error) => return Err(error),
        }
        match (view.get(version, Duration::MAX), &view.latest, version) {
            (None, Some(latest), Version::AtLeast(wanted) | Version::Exactly(wanted)) => {
                Err(Error::NotFound(format!(
                    "table {} has no version {wanted}; its latest is {}",
                    latest.name, latest.version
                )))
            }
            (found, ..) => Ok(found),
        }
    }

    /// Learns of every commit made before the call.
    pub async fn refresh(&self) -> Result<()> {
        let asked_at = Instant::now();
        let mut ledger = self.ledger.lock().await;
        // Callers that waited together share one reading.
        let is_done = self.view.read().read_at > Some(asked_at);
        if is_done { Ok(()) } else { self.catch_up(&mut ledger).await }
    }

    pub async fn catch_up(&self, ledger: &mut Ledger) -> Result<()> {
        let started = Instant::now();
        let records = self.log.read_from(ledger.head.next).await?;
        if records.is_empty() {
            self.confirm_identity(ledger).await?;
        }
        self.apply(ledger, &records)?;
        self.view.write().read_at = Some(started);
        Ok(())
    }

    /// A store that was unmounted, or a log that was deleted, also has no new commits.
    async fn confirm_identity(&self, ledger: &Ledger) -> Result<()> {
        let Some(id) = &ledger.head.table_id else { return Ok(()) };
        let is_gone = match self.log.get(0).await {
            // What it said is already known.
            Err(Error::DataLoss(_)) => false,
            claim => claim?.is_none_or(|claim| claim.table_id != *id),
        };
        if is_gone {
            let name = &self.log.table;
            return Err(Error::Unavailable(format!("the log of table {name} has left the store")));
        }
        Ok(())
    }

    fn apply(&self, ledger: &mut Ledger, records: &[Record]) -> Result<()> {
        let applied = ledger.apply(&self.log.table, records);
        let versions = applied.map_err(|(number, cause)| self.log.damage(number, &cause))?;
        let mut view = self.view.write();
        view.totals.extend(versions);
        view.latest.clone_from(&ledger.latest);
        Ok(())
    }

    /// Tries to make `change` the next commit. If another writer was first, catches up and hands
    /// the change back, since it may no longer be right. After an error it may have landed.
    pub async fn try_append(&self, ledger: &mut Ledger, change: Change) -> Result<Option<Change>> {
        let table_id = ledger.head.table_id.clone().unwrap_or_else(new_id);
        let record = Record { table_id, number: ledger.head.next, writer: new_id(), change };
        // A commit that readers would refuse must never reach the log.
        let checked = ledger.head.clone().advance(&record);
        checked.map_err(|cause| Error::Internal(format!("a commit is malformed: {cause}")))?;
        if self.log.append(&record).await? {
            self.apply(ledger, &[record])?;
            return Ok(None);
        }
        self.catch_up(ledger).await?;
        Ok(Some(record.change))
    }

    pub async fn begin_load(&self, request_id: Option<&str>) -> Result<Target> {
        let mut ledger = self.ledger.lock().await;
        self.catch_up(&mut ledger).await?;
        if ledger.head.table_id.is_none() {
            self.try_append(&mut ledger, Change::Claim).await?;
        }
        Ok(Target {
            table_id: ledger.head.table_id.clone().ok_or_else(|| self.contended())?,
            latest: ledger.latest.clone(),
            loaded_as: request_id.and_then(|id| ledger.requests.get(id)).copied(),
        })
    }

    pub async fn commit(
        &self,
        schema: &Schema,
        request_id: Option<&str>,
        mut staged: Staged,
    ) -> Result<Landed> {
        let mut ledger = self.ledger.lock().await;
        self.catch_up(&mut ledger).await?;
        for _ in 0..MAX_COMMIT_ATTEMPTS {
            if let Some(&version) = request_id.and_then(|id| ledger.requests.get(id)) {
                return Ok(Landed { version, is_repeat: true });
            }
            self.check_load(&ledger, schema, &staged)?;
            let change = Change::Load {
                columns: if ledger.latest.is_none() { Column::all_of(schema) } else { Vec::new() },
                request_id: request_id.map(str::to_owned),
                // From here on the files may be in the log, so a failure must not delete them.
                files: mem::take(&mut staged.files),
            };
            match self.try_append(&mut ledger, change).await? {
                Some(Change::Load { files, .. }) => staged.files = files,
                _ => return Ok(Landed { version: ledger.head.version, is_repeat: false }),
            }
        }
        Err(self.contended())
    }

    /// Whether a load is still right after all that has been committed since it began.
    fn check_load(&self, ledger: &Ledger, schema: &Schema, staged: &Staged) -> Result<()> {
        let columns = ledger.head.schema.as_deref().map(Column::all_of);
        let cause = if ledger.head.table_id.as_ref() != Some(&staged.table_id) {
            "the table was replaced while it ran"
        } else if columns.is_some_and(|columns| columns != Column::all_of(schema)) {
            "another load created the table meanwhile, with other columns or types"
        } else if staged.files().any(|file| ledger.condemned.contains(&file.name)) {
            "it took so long that its files were collected"
        } else {
            return Ok(());
        };
        Err(Error::Unavailable(format!("the load into {} added nothing: {cause}", self.log.table)))
    }

    fn contended(&self) -> Error {
        Error::Overloaded(format!("too many loads are racing for table {}", self.log.table))
    }
}
