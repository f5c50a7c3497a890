//! What a table's commits add up to, and the rules that each must obey. No I/O.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use arrow::datatypes::SchemaRef;
use tamis_vector::Kind;

use super::{
    record::{Change, Column, NewFile, Record},
    snapshot::{Files, Snapshot, Totals},
    staged::is_id,
};
use crate::Result;

#[derive(Default)]
pub(super) struct Ledger {
    pub head: Head,
    /// The version that each request made.
    pub requests: HashMap<String, u64>,
    pub condemned: HashSet<String>,
    pub latest: Option<Arc<Snapshot>>,
}

/// The part of the state that decides whether a commit is well formed. It is cheap to copy.
#[derive(Clone, Default)]
pub(super) struct Head {
    /// The number of the next commit.
    pub next: u64,
    pub table_id: Option<String>,
    pub schema: Option<SchemaRef>,
    kinds: Vec<Kind>,
    pub version: u64,
    totals: Totals,
}

impl Head {
    /// Takes in one commit. A failure says what is wrong with it, and spoils `self`.
    pub fn advance(&mut self, record: &Record) -> Result<(), String> {
        let id = self.table_id.get_or_insert_with(|| record.table_id.clone());
        let is_claim = record.change == Change::Claim;
        if *id != record.table_id || !is_id(id) || is_claim != (self.next == 0) {
            return Err("it does not belong in this log".into());
        }
        self.next += 1;
        let Change::Load { columns, files, .. } = &record.change else { return Ok(()) };
        if columns.is_empty() == self.schema.is_none() {
            return Err("the first load, and no other, must have columns".into());
        }
        if self.schema.is_none() {
            self.define(columns).map_err(|error| error.to_string())?;
        }
        for NewFile { file, bounds } in files {
            let suits = bounds.len() == self.kinds.len()
                && bounds.iter().zip(&self.kinds).all(|(bounds, &kind)| bounds.suits(kind));
            let totals = self.totals.with(file).filter(|_| suits);
            self.totals = totals.ok_or_else(|| format!("{} does not fit the table", file.name))?;
        }
        self.version += 1;
        Ok(())
    }

    fn define(&mut self, columns: &[Column]) -> Result<()> {
        let schema = Column::schema(columns)?;
        let kinds = schema.fields().iter().map(|field| Kind::of(field.data_type()));
        self.kinds = kinds.collect::<Result<_, _>>()?;
        self.schema = Some(schema);
        Ok(())
    }
}

impl Ledger {
    /// Takes in the next commits and returns the totals of each version that they make. If one is
    /// malformed, nothing changes, and the failure has its number and what is wrong with it.
    pub fn apply(&mut self, name: &str, records: &[Record]) -> Result<Vec<Totals>, (u64, String)> {
        let (mut head, mut versions) = (self.head.clone(), Vec::new());
        for record in records {
            head.advance(record).map_err(|cause| (record.number, cause))?;
            if matches!(record.change, Change::Load { .. }) {
                versions.push(head.totals);
            }
        }
        let (mut version, mut added) = (self.head.version, Vec::new());
        for record in records {
            match &record.change {
                Change::Claim => {}
                Change::Load { request_id, files, .. } => {
                    version += 1;
                    self.requests.extend(request_id.clone().map(|id| (id, version)));
                    added.extend(files);
                }
                Change::Condemn { files } => self.condemned.extend(files.iter().cloned()),
            }
        }
        if let (Some(id), Some(schema), [.., totals]) =
            (&head.table_id, &head.schema, &versions[..])
        {
            let files = self.latest.as_ref().map_or_else(Files::default, |old| old.files.clone());
            self.latest = Some(Arc::new(Snapshot {
                name: name.to_owned(),
                id: id.clone(),
                version,
                schema: schema.clone(),
                totals: *totals,
                files: files.with(&head.kinds, &added),
            }));
        }
        self.head = head;
        Ok(versions)
    }
}
