//! A change that a writer asks for, and whether it is still right after all that has been
//! committed since the writer looked. No I/O.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use roaring::RoaringBitmap;
use tamis_proto::v1;

use super::{
    columns::Column,
    file::{NewFile, NumberedFile},
    ledger::Ledger,
    record::{Edit, Operation},
    schema::merged,
    settings::Settings,
    snapshot::Snapshot,
    staged::Staged,
};
use crate::{Error, Result};

/// Every process keeps request ids and the names of sources in memory.
const MAX_LABEL_BYTES: usize = 256;
/// More than the partitions of the largest topics.
const MAX_SOURCES: usize = 10_000;

pub type Check = Box<dyn Fn(&Snapshot) -> Result<()> + Send + Sync>;

pub struct Proposal {
    pub operation: Operation,
    /// The columns of the added files, each of which has all of them or only the first.
    pub schema: SchemaRef,
    /// What to change.
    pub settings: v1::TableSettings,
    pub add: Staged,
    pub remove: Removal,
    /// The rows of a replace that only move from removed files to added ones.
    pub rows_kept: u64,
    pub request_id: Option<String>,
    pub source: Option<v1::SourceOffset>,
    /// Fails if rows or columns have changed since. 0 expects that there is no table.
    pub expected_version: Option<u64>,
    /// The version that the writer started from. Fails if the table has been dropped since.
    pub began_at: Option<u64>,
    /// A condition of the writer's own on the version that this one would follow.
    pub check: Option<Check>,
}

#[derive(Clone, Debug)]
pub enum Removal {
    Files(RoaringBitmap),
    /// Whatever the table holds by then. A replace also puts its columns in place of the table's.
    All,
}

impl Proposal {
    pub fn new(operation: Operation, schema: SchemaRef, add: Staged) -> Self {
        Self {
            operation,
            schema,
            settings: v1::TableSettings::default(),
            add,
            remove: Removal::Files(RoaringBitmap::new()),
            rows_kept: 0,
            request_id: None,
            source: None,
            expected_version: None,
            began_at: None,
            check: None,
        }
    }

    /// The edit that follows `latest`, or `None` if it would change nothing.
    pub(super) fn edit(&self, latest: &Snapshot, ledger: &Ledger) -> Result<Option<Edit>> {
        self.check_table(latest)?;
        self.check_files(latest, ledger)?;
        if let Some(check) = &self.check {
            check(latest)?;
        }
        let (columns, settings) = self.definition(latest)?;
        let remove = match &self.remove {
            Removal::Files(files) => files,
            Removal::All => latest.live(),
        };
        let written: u64 = self.add.files().map(|file| file.rows).sum();
        let removed: u64 = remove.iter().map(|number| latest.file(number).rows).sum();
        let kept = if self.operation.only_rewrites() { written } else { self.rows_kept };
        let loses_rows = self.operation == Operation::Compact && kept < removed;
        if kept > written.min(removed) || loses_rows {
            let (operation, name) = (self.operation, &latest.name);
            return Err(Error::Internal(format!(
                "a {operation} of {name} would keep {kept} of {removed} rows, in {written} written"
            )));
        }
        let number = |(number, new): (u32, &NewFile)| {
            let (file, bounds) = (new.file.clone(), new.bounds.as_slice().into());
            Arc::new(NumberedFile { number, file, bounds })
        };
        let edit = Edit {
            version: latest.version + 1,
            operation: self.operation,
            rows: latest.rows() - removed + written,
            rows_added: written - kept,
            rows_removed: removed - kept,
            columns: Some(columns).filter(|columns| Column::schema(columns) != latest.schema),
            settings: Some(settings).filter(|settings| *settings != latest.settings),
            remove: remove.iter().collect(),
            add: (latest.next_file..=u32::MAX).zip(&self.add.files).map(number).collect(),
            request_id: self.request_id.clone(),
            offsets: self.offsets(latest)?.into_iter().collect(),
            restored: None,
        };
        let is_load = matches!(self.operation, Operation::Append | Operation::Replace);
        let is_idle = edit.columns.is_none() && edit.settings.is_none() && remove.is_empty();
        Ok((is_load || !is_idle).then_some(edit))
    }

    fn check_table(&self, latest: &Snapshot) -> Result<()> {
        let name = &latest.name;
        if self.began_at.is_some_and(|began_at| began_at < latest.dropped_version) {
            return Err(self.conflict(latest, "the table was dropped meanwhile"));
        }
        match self.operation {
            Operation::Create if latest.exists() => {
                return Err(Error::Invalid(format!("there is already a table named {name}")));
            }
            Operation::Create | Operation::Append | Operation::Replace => {}
            _ if latest.exists() => {}
            _ => return Err(Error::NotFound(format!("there is no table named {name}"))),
        }
        check_expected(latest, self.expected_version)
    }

    fn check_files(&self, latest: &Snapshot, ledger: &Ledger) -> Result<()> {
        let is_condemned = |name: &str| ledger.condemned.contains_key(name);
        if self.add.table_id != latest.id {
            return Err(self.conflict(latest, "its files were written for another table"));
        }
        if self.add.is_too_old() || self.add.files().any(|file| is_condemned(&file.name)) {
            let cause = self.conflict(latest, "it took so long that its files were collected");
            return Err(Error::Unavailable(cause.to_string()));
        }
        if matches!(&self.remove, Removal::Files(files) if !files.is_subset(latest.live())) {
            return Err(self.conflict(latest, "another change has replaced some of its files"));
        }
        if self.add.files.len() > (u32::MAX - latest.next_file) as usize {
            return Err(Error::TooLarge(format!("table {} has no file numbers left", latest.name)));
        }
        Ok(())
    }

    /// The table's columns and settings afterwards.
    fn definition(&self, latest: &Snapshot) -> Result<(Vec<Column>, Settings)> {
        // The history period decides how long a drop can be undone, so it outlasts the drop.
        let fresh =
            Settings { history_seconds: latest.settings.history_seconds, ..Settings::default() };
        if self.operation == Operation::Drop {
            return Ok((Vec::new(), fresh));
        }
        let before = if latest.exists() { latest.settings.clone() } else { fresh };
        let is_fixed = before.fixed_columns && self.operation != Operation::Alter;
        let starts_over =
            matches!((self.operation, &self.remove), (Operation::Replace, Removal::All));
        let columns = if starts_over && !is_fixed {
            Column::all_of(&self.schema)?
        } else {
            let both = merged(&latest.schema, &self.schema);
            Column::all_of(&both.map_err(|cause| self.conflict(latest, &cause))?)?
        };
        if columns.is_empty() {
            return Err(Error::Invalid("a table needs at least one column".into()));
        }
        let schema = Column::schema(&columns);
        if (is_fixed || self.operation.only_rewrites()) && schema != latest.schema {
            return Err(self.conflict(latest, "it would add to or widen the table's columns"));
        }
        let settings = before.changed(&self.settings, &schema)?;
        let moves_retention =
            before.retention_seconds.is_some() && settings.time_column != before.time_column;
        if moves_retention && self.operation != Operation::Alter {
            return Err(Error::Invalid(format!(
                "a load cannot change the time column of {}, since retention would then drop other \
                 rows; alter the table first",
                latest.name
            )));
        }
        Ok((columns, settings))
    }

    fn offsets(&self, latest: &Snapshot) -> Result<Vec<(String, Option<u64>)>> {
        if self.operation == Operation::Drop {
            return Ok(latest.offsets().map(|(name, _)| (name.to_owned(), None)).collect());
        }
        let Some(v1::SourceOffset { name, offset, from_offset }) = &self.source else {
            return Ok(Vec::new());
        };
        let held = latest.offsets.get(name.as_str()).map(|held| held.offset);
        if held.is_none() && latest.offsets.len() >= MAX_SOURCES {
            return Err(Error::TooLarge(format!("a table has at most {MAX_SOURCES} sources")));
        }
        let held = held.unwrap_or(0);
        if let Some(from) = from_offset.filter(|&from| from != held) {
            let cause = format!("source {name} resumes at offset {held}, not at {from}");
            return Err(self.conflict(latest, &cause));
        }
        Ok(vec![(name.clone(), Some(*offset))])
    }

    fn conflict(&self, latest: &Snapshot, cause: &str) -> Error {
        let (operation, name) = (self.operation, &latest.name);
        Error::Conflict(format!("the {operation} left table {name} as it was: {cause}"))
    }
}

pub(super) fn check_expected(latest: &Snapshot, expected: Option<u64>) -> Result<()> {
    let Snapshot { name, version, changed_version: changed, .. } = latest;
    let cause = match expected {
        Some(0) if !latest.exists() => return Ok(()),
        Some(0) => format!("table {name} exists, at version {version}"),
        Some(expected) if expected > *version => {
            format!("table {name} has no version {expected}; its latest is {version}")
        }
        Some(expected) if expected < *changed => {
            format!("table {name} changed in version {changed}, after the expected {expected}")
        }
        _ => return Ok(()),
    };
    Err(Error::Conflict(cause))
}

/// Checks what a load says about where its rows come from.
pub(super) fn check_origin(
    request_id: Option<&str>,
    source: Option<&v1::SourceOffset>,
) -> Result<()> {
    let labels = [("request id", request_id), ("source's name", source.map(|it| it.name.as_str()))];
    for (what, label) in labels {
        if label.is_some_and(|label| !(1..=MAX_LABEL_BYTES).contains(&label.len())) {
            return Err(Error::Invalid(format!("a {what} has 1 to {MAX_LABEL_BYTES} bytes")));
        }
    }
    if source.is_some_and(|source| source.from_offset > Some(source.offset)) {
        return Err(Error::Invalid("a source's from_offset cannot be past its offset".into()));
    }
    Ok(())
}
