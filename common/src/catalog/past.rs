//! Earlier versions. They are read from the store when wanted, so they take no memory meanwhile.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use chrono::{DateTime, SecondsFormat};
use tamis_proto::v1;

use super::{
    Version,
    columns::Column,
    commit::{Landed, MAX_ATTEMPTS},
    ledger::Ledger,
    log::COMMITS_AT_ONCE,
    now_ms,
    proposal::check_expected,
    record::{Edit, Operation, Restored},
    settings::Settings,
    snapshot::Snapshot,
    table::{Table, no_version},
    view::Found,
};
use crate::{Error, Result};

impl Table {
    /// `version` is one that the table has had.
    pub async fn exactly(&self, version: u64) -> Result<Found> {
        let _turn = self.replaying.lock().await;
        let known = self.view.read().get(Version::Exactly(version), Duration::MAX);
        if let Some(found) = known {
            return Ok(found);
        }
        let (ledger, replaced_ms) = self.replay(version).await?;
        let found = Found { snapshot: ledger.latest, replaced_ms: Some(replaced_ms) };
        self.view.write().keep_replayed(found.clone());
        Ok(found)
    }

    /// The ledger as of a version that is not the latest, and when the next one was made.
    async fn replay(&self, version: u64) -> Result<(Ledger, u64)> {
        if version < self.view.read().floor {
            return Err(self.forgotten(version));
        }
        let start = self.log.load_checkpoint(|mark, _| mark.version <= version).await?;
        let mut ledger = start.unwrap_or_else(|| Ledger::new(&self.log.table));
        loop {
            let from = ledger.position;
            let entries = self.log.get_all(from.next..from.next + COMMITS_AT_ONCE).await?;
            // Nothing vouches for commit 0 but the ones that follow it, which have its table id.
            if from.next > 0 && !self.log.reaches(from).await? {
                return Err(self.forgotten(version));
            }
            for entry in entries {
                let (mut record, checksum) = entry.ok_or_else(|| self.forgotten(version))?;
                let is_last = record.edits.last().is_some_and(|edit| edit.version > version);
                record.edits.retain(|edit| edit.version <= version);
                let versions = ledger.versions(&record);
                let versions = versions.map_err(|cause| self.log.damage(record.number, &cause))?;
                ledger.advance(&record, checksum, &versions);
                if is_last {
                    return Ok((ledger, record.time_ms));
                }
            }
        }
    }

    /// Fails if a version is past the history period. Queries that already hold it may go on.
    pub fn check_in_history(&self, version: u64, replaced_ms: Option<u64>) -> Result<()> {
        let view = self.view.read();
        let is_kept = version >= view.floor && view.is_in_history(replaced_ms, now_ms());
        if is_kept { Ok(()) } else { Err(self.forgotten(version)) }
    }

    fn forgotten(&self, version: u64) -> Error {
        let name = &self.log.table;
        Error::NotFound(format!("version {version} of table {name} is past its history period"))
    }

    /// The versions that can still be queried or restored, the newest first.
    pub async fn history(&self, limit: usize) -> Result<Vec<v1::Commit>> {
        let mut end = self.current().await?.position.next;
        let (mut commits, mut replaced_ms) = (Vec::new(), None);
        while end > 0 {
            let start = end.saturating_sub(COMMITS_AT_ONCE);
            for entry in self.log.get_all(start..end).await?.into_iter().rev() {
                let Some((record, _)) = entry else { return Ok(commits) };
                for edit in record.edits.into_iter().rev() {
                    if commits.len() == limit
                        || self.check_in_history(edit.version, replaced_ms).is_err()
                    {
                        return Ok(commits);
                    }
                    commits.push(described(edit, record.time_ms));
                    replaced_ms = Some(record.time_ms);
                }
            }
            end = start;
        }
        Ok(commits)
    }

    pub async fn restore(&self, version: u64, expected: Option<u64>) -> Result<Landed> {
        let latest = self.current().await?.latest.clone();
        if !(1..=latest.version).contains(&version) {
            return Err(no_version(&latest, version));
        }
        if version == latest.version {
            check_restorable(&latest)?;
            check_expected(&latest, expected)?;
            return Ok(Landed { version, ..Landed::default() });
        }
        let (then, replaced_ms) = self.replay(version).await?;
        let mut ledger = self.ledger.lock().await;
        for _ in 0..MAX_ATTEMPTS {
            self.catch_up(&mut ledger).await?;
            // The log orders this with any commit that condemns one of the version's files.
            self.check_in_history(version, Some(replaced_ms))?;
            check_restorable(&then.latest)?;
            check_expected(&ledger.latest, expected)?;
            let edit = restoration(&ledger, &then)?;
            let landed = Landed::from(&edit);
            if self.try_append(&mut ledger, vec![edit], Vec::new()).await? {
                return Ok(landed);
            }
        }
        Err(self.contended())
    }
}

fn check_restorable(snapshot: &Snapshot) -> Result<()> {
    if snapshot.exists() {
        return Ok(());
    }
    let Snapshot { name, version, .. } = snapshot;
    Err(Error::Invalid(format!(
        "version {version} is the drop of table {name}; restore version {} to undo it",
        version - 1
    )))
}

/// Offsets and request ids go back with the rows, so what was undone can be loaded again.
fn restoration(now: &Ledger, then: &Ledger) -> Result<Edit> {
    let (latest, target) = (&*now.latest, &*then.latest);
    let remove = latest.live() - target.live();
    let add: Vec<Arc<_>> =
        target.files.iter().filter(|file| !latest.live().contains(file.number)).cloned().collect();
    let mut offsets: BTreeMap<_, _> =
        latest.offsets().map(|(name, _)| (name.to_owned(), None)).collect();
    offsets.extend(target.offsets().map(|(name, offset)| (name.to_owned(), Some(offset))));
    // A shorter history could put the restore itself beyond undoing.
    let history_seconds = latest.settings.history_seconds.max(target.settings.history_seconds);
    let has_other_columns = target.schema != latest.schema;
    Ok(Edit {
        version: latest.version + 1,
        operation: Operation::Restore,
        rows: target.rows(),
        rows_added: add.iter().map(|added| added.file.rows).sum(),
        rows_removed: remove.iter().map(|number| latest.file(number).rows).sum(),
        columns: has_other_columns.then(|| Column::all_of(&target.schema)).transpose()?,
        settings: Some(Settings { history_seconds, ..target.settings.clone() }),
        remove: remove.iter().collect(),
        add,
        request_id: None,
        offsets,
        restored: Some(Restored {
            version: target.version,
            forget: now.requests.beyond(&then.requests).map(|request| request.version).collect(),
            recall: then.requests.beyond(&now.requests).cloned().collect(),
        }),
    })
}

fn described(edit: Edit, time_ms: u64) -> v1::Commit {
    let time = i64::try_from(time_ms).ok().and_then(DateTime::from_timestamp_millis);
    v1::Commit {
        version: edit.version,
        time: time.unwrap_or_default().to_rfc3339_opts(SecondsFormat::Millis, true),
        operation: edit.operation.to_string(),
        rows_added: edit.rows_added,
        rows_removed: edit.rows_removed,
        rows: edit.rows,
        request_id: edit.request_id.unwrap_or_default(),
        restored_version: edit.restored.map(|restored| restored.version),
    }
}
