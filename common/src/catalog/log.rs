//! Reads and writes the objects of a table's log.
//!
//! Old commits are deleted, so a process that was paused could take a hole for the end of the log,
//! or fill one and think that it had won. But they are deleted strictly in order. So whatever was
//! read or written after a commit is genuine if that very commit is still there afterwards.

use std::{ops::Range, sync::Arc, time::SystemTime};

use futures::future::try_join_all;
use object_store::ObjectStoreExt;
use tokio::task::spawn_blocking;

use super::{
    checkpoint::Checkpoint,
    ledger::{Ledger, Position},
    paths::{self, Mark},
    record::Record,
    seal::{OPENING_BYTES, opening, seal, unseal},
    store::{Store, failure},
};
use crate::{Error, Result};

/// Hides the store's latency without flooding it.
pub(super) const COMMITS_AT_ONCE: u64 = 32;

#[derive(Clone)]
pub(super) struct Log {
    pub store: Arc<Store>,
    pub table: String,
}

/// A commit and its checksum.
pub(super) type Entry = (Record, u64);

impl Log {
    pub async fn get(&self, number: u64) -> Result<Option<Entry>> {
        let path = paths::commit(&self.table, number);
        let Some(line) = self.store.read(&path).await? else { return Ok(None) };
        match spawn_blocking(move || unseal::<Record>(&line)).await? {
            Ok(entry) if entry.0.number == number => Ok(Some(entry)),
            Ok(_) => Err(self.damage(number, "it is out of place")),
            Err(cause) => Err(self.damage(number, &cause)),
        }
    }

    pub async fn get_all(&self, numbers: Range<u64>) -> Result<Vec<Option<Entry>>> {
        try_join_all(numbers.map(|number| self.get(number))).await
    }

    /// Whether the log still reaches back to `position`. See the top of this file.
    pub async fn reaches(&self, position: Position) -> Result<bool> {
        if let Some(number) = position.next.checked_sub(1) {
            let path = paths::commit(&self.table, number);
            // The start of a commit identifies it, and the rest can be large.
            let start = self.store.objects.get_range(&path, 0..OPENING_BYTES as u64).await;
            if start.is_ok_and(|start| start == opening(position.checksum).as_bytes()) {
                return Ok(true);
            }
            match self.get(number).await {
                Ok(Some((_, checksum))) => return Ok(checksum == position.checksum),
                // Damage deletes nothing, and what the commit said is known.
                Err(Error::DataLoss(_)) => return Ok(true),
                Err(error) => return Err(error),
                Ok(None) => {}
            }
        }
        // Commits are deleted only before a checkpoint, and the newest checkpoint stays.
        Ok(self.newest_checkpoint().await? == position.next)
    }

    /// Gives the commit's checksum, or `None` if another took its number first.
    pub async fn create(&self, record: &Record) -> Result<Option<u64>> {
        let (line, checksum) = seal(record)?;
        let path = paths::commit(&self.table, record.number);
        Ok(self.store.create(&path, line.into()).await?.then_some(checksum))
    }

    /// With the time at which each was written, the newest first.
    pub async fn checkpoints(&self) -> Result<Vec<(Mark, SystemTime)>> {
        let objects = self.store.objects_in(&paths::checkpoints(&self.table)).await?;
        let mut marks: Vec<(Mark, SystemTime)> = (objects.into_iter())
            .filter_map(|it| Some((paths::mark_of(&it.location)?, it.last_modified.into())))
            .collect();
        marks.sort_unstable_by(|left, right| right.cmp(left));
        Ok(marks)
    }

    /// How many commits the newest checkpoint covers, sound or not.
    pub async fn newest_checkpoint(&self) -> Result<u64> {
        Ok(self.checkpoints().await?.first().map_or(0, |(mark, _)| mark.next))
    }

    /// The newest sound checkpoint among those that are wanted.
    pub async fn load_checkpoint(
        &self,
        is_wanted: impl Fn(Mark, SystemTime) -> bool,
    ) -> Result<Option<Ledger>> {
        for (mark, written) in self.checkpoints().await? {
            if !is_wanted(mark, written) {
                continue;
            }
            let (path, table) = (paths::checkpoint(&self.table, mark), self.table.clone());
            let Some(line) = self.store.read(&path).await? else { continue };
            let parse = move || match unseal::<Checkpoint>(&line)? {
                (checkpoint, _) if checkpoint.mark() == mark => checkpoint.into_ledger(&table),
                _ => Err("it is out of place".into()),
            };
            match spawn_blocking(parse).await? {
                Ok(ledger) => return Ok(Some(ledger)),
                Err(cause) => tracing::warn!(%path, cause, "passing over a damaged checkpoint"),
            }
        }
        Ok(None)
    }

    pub async fn write_checkpoint(&self, checkpoint: Checkpoint) -> Result<()> {
        let path = paths::checkpoint(&self.table, checkpoint.mark());
        let (line, _) = spawn_blocking(move || seal(&checkpoint)).await??;
        self.store.create(&path, line.into()).await.map(drop)
    }

    /// A commit that once existed. It lets a new process notice that the log has lost its end.
    pub async fn last_noted(&self) -> Result<Option<u64>> {
        let line = self.store.read(&paths::last(&self.table)).await?;
        Ok(line.and_then(|line| unseal(&line).ok()).map(|(number, _)| number))
    }

    /// Racing writers may put an earlier number last, which is still true.
    pub async fn note_last(&self, number: u64) -> Result<()> {
        let path = paths::last(&self.table);
        let written = self.store.objects.put(&path, seal(&number)?.0.into()).await;
        written.map(drop).map_err(|error| failure("write", &path, &error))
    }

    /// Deletes what a sound checkpoint from before `cutoff` has made needless.
    pub async fn trim(&self, cutoff: SystemTime) -> Result<()> {
        let checkpoints = self.checkpoints().await?;
        let Some(kept) = self.load_checkpoint(|_, written| written <= cutoff).await? else {
            return Ok(());
        };
        let next = kept.position.next;
        for (mark, _) in checkpoints.into_iter().filter(|(mark, _)| mark.next < next) {
            self.store.delete(&paths::checkpoint(&self.table, mark)).await?;
        }
        let commits = self.store.objects_in(&paths::commits(&self.table)).await?;
        let numbers = commits.iter().filter_map(|commit| paths::number_of(&commit.location));
        // The checkpoint's last commit stays, for its readers to check.
        let mut numbers: Vec<u64> =
            numbers.filter(|&number| number < next.saturating_sub(1)).collect();
        numbers.sort_unstable();
        for number in numbers {
            self.store.delete(&paths::commit(&self.table, number)).await?;
        }
        Ok(())
    }

    pub fn damage(&self, number: u64, cause: &str) -> Error {
        let path = paths::commit(&self.table, number);
        Error::DataLoss(format!("the commit {path} cannot be read: {cause}"))
    }
}
