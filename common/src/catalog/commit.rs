//! Lands proposals. Appends that wait together share one commit, each as a version of its own.

use std::{
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use tamis_proto::v1;
use tokio::{sync::oneshot, time::sleep};
use uuid::Uuid;

use super::{
    ledger::Ledger,
    proposal::{Proposal, check_origin},
    record::{Edit, Operation},
    snapshot::Snapshot,
    table::{Table, malformed},
};
use crate::{Error, Result};

/// Each lost race means that another commit landed, so this is reached only in a stampede.
pub(super) const MAX_ATTEMPTS: usize = 1000;
/// Leaves room among the recent versions for those that running queries have chosen.
const MAX_BATCH: usize = super::view::RECENT_VERSIONS / 4;
/// About what a commit to a bucket takes.
const LONGEST_GAP: Duration = Duration::from_millis(200);

/// The table that a load is about to write to.
pub struct Target {
    pub table_id: String,
    /// `None` before the first load, and after a drop.
    pub latest: Option<Arc<Snapshot>>,
    /// A version that already holds the rows of this request id or source offset.
    pub loaded_as: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Landed {
    pub version: u64,
    /// The request id or the source's offset had landed before, so nothing changed.
    pub is_repeat: bool,
    pub rows_removed: u64,
    pub files_added: u64,
    pub files_removed: u64,
}

pub(super) struct Pending {
    proposal: Proposal,
    /// Also hands back the files that did not land.
    reply: oneshot::Sender<(Result<Landed>, Proposal)>,
}

/// The commit that is being put together.
struct Draft<'a> {
    ledger: &'a Ledger,
    latest: Arc<Snapshot>,
    edits: Vec<Edit>,
}

impl From<&Edit> for Landed {
    fn from(edit: &Edit) -> Self {
        Self {
            version: edit.version,
            is_repeat: false,
            rows_removed: edit.rows_removed,
            files_added: edit.add.len() as u64,
            files_removed: edit.remove.len() as u64,
        }
    }
}

impl<'a> Draft<'a> {
    fn new(ledger: &'a Ledger) -> Self {
        Self { ledger, latest: ledger.latest.clone(), edits: Vec::new() }
    }

    fn loaded_as(
        &self,
        request_id: Option<&str>,
        source: Option<&v1::SourceOffset>,
    ) -> Option<u64> {
        let by_id = request_id.and_then(|id| {
            let drafted = self.edits.iter().find(|edit| edit.request_id.as_deref() == Some(id));
            drafted.map(|edit| edit.version).or_else(|| self.ledger.requests.version_of(id))
        });
        by_id.or_else(|| {
            let source = source?;
            let held = self.latest.offsets.get(source.name.as_str())?;
            (held.offset >= source.offset).then_some(held.version)
        })
    }

    /// What becomes of the proposal if this commit lands.
    fn take(&mut self, proposal: &mut Proposal) -> Result<Landed> {
        let (request_id, source) = (proposal.request_id.as_deref(), proposal.source.as_ref());
        if let Some(version) = self.loaded_as(request_id, source) {
            return Ok(Landed { version, is_repeat: true, ..Landed::default() });
        }
        let Some(edit) = proposal.edit(&self.latest, self.ledger)? else {
            return Ok(Landed { version: self.latest.version, ..Landed::default() });
        };
        self.latest = Arc::new(self.latest.edited(&edit, self.ledger.time_ms).map_err(malformed)?);
        proposal.add.is_released = true;
        let landed = Landed::from(&edit);
        self.edits.push(edit);
        Ok(landed)
    }
}

impl Table {
    pub async fn begin_load(
        &self,
        request_id: Option<&str>,
        source: Option<&v1::SourceOffset>,
    ) -> Result<Target> {
        check_origin(request_id, source)?;
        let mut ledger = self.current().await?;
        if ledger.position.next == 0
            && !self.try_append(&mut ledger, Vec::new(), Vec::new()).await?
        {
            self.catch_up(&mut ledger).await?;
        }
        Ok(Target {
            table_id: ledger.latest.id.clone(),
            latest: Some(ledger.latest.clone()).filter(|latest| latest.exists()),
            loaded_as: Draft::new(&ledger).loaded_as(request_id, source),
        })
    }

    /// If the caller stops waiting before the commit is being written, it is withdrawn.
    pub async fn commit(self: Arc<Self>, offered: &mut Proposal) -> Result<Landed> {
        check_origin(offered.request_id.as_deref(), offered.source.as_ref())?;
        let blank = Proposal::new(offered.operation, offered.schema.clone(), offered.add.emptied());
        let proposal = mem::replace(offered, blank);
        let (reply, outcome) = oneshot::channel();
        self.queue.lock().push_back(Pending { proposal, reply });
        // Each task lands at least the first that waits, unless an earlier one has taken them all.
        tokio::spawn(async move { self.land_next().await });
        let (outcome, returned) = outcome.await.map_err(|_| Error::Cancelled)?;
        *offered = returned;
        if offered.add.is_released {
            offered.add = offered.add.emptied();
        }
        outcome
    }

    async fn land_next(&self) {
        let _turn = self.landing.lock().await;
        let mut ledger = self.ledger.lock().await;
        let started = Instant::now();
        let mut batch: Vec<Pending> = {
            let mut queue = self.queue.lock();
            let is_append = |pending: &&Pending| pending.proposal.operation == Operation::Append;
            let appends = queue.iter().take_while(is_append).count();
            let count = appends.clamp(1, MAX_BATCH).min(queue.len());
            queue.drain(..count).collect()
        };
        if batch.is_empty() {
            return;
        }
        let outcomes = self.land(&mut ledger, &mut batch).await;
        drop(ledger);
        let outcomes = outcomes.unwrap_or_else(|error| vec![Err(error); batch.len()]);
        for (pending, outcome) in batch.into_iter().zip(outcomes) {
            // The caller may have left.
            drop(pending.reply.send((outcome, pending.proposal)));
        }
        // The winner of a race is the quickest to try again. With a backlog it would win them all,
        // so it leaves other brokers a gap, in which its next batch grows.
        if !self.queue.lock().is_empty() {
            let chance = u32::from(Uuid::new_v4().as_bytes()[0]);
            sleep(started.elapsed().min(LONGEST_GAP) * chance / u32::from(u8::MAX)).await;
        }
    }

    async fn land(
        &self,
        ledger: &mut Ledger,
        batch: &mut Vec<Pending>,
    ) -> Result<Vec<Result<Landed>>> {
        for _ in 0..MAX_ATTEMPTS {
            self.catch_up(ledger).await?;
            batch.retain(|pending| !pending.reply.is_closed());
            let mut draft = Draft::new(ledger);
            let outcomes: Vec<_> =
                batch.iter_mut().map(|pending| draft.take(&mut pending.proposal)).collect();
            let edits = draft.edits;
            if edits.is_empty() || self.try_append(ledger, edits, Vec::new()).await? {
                return Ok(outcomes);
            }
            batch.iter_mut().for_each(|pending| pending.proposal.add.is_released = false);
        }
        Err(self.contended())
    }

    pub fn contended(&self) -> Error {
        Error::Overloaded(format!("too many writers are racing for table {}", self.log.table))
    }
}
