//! One version of a table. Files are only ever added, so all versions share one list of them.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use roaring::RoaringBitmap;
use tamis_vector::{Kind, Predicate, Zones, first_bits, set_bits};

use super::record::{FileEntry, NewFile};

/// What [`Predicate::judge`] takes at a time.
const GROUP_FILES: usize = 64;

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub name: String,
    /// Never given to another table.
    pub id: String,
    /// Counts the loads, from 1.
    pub version: u64,
    pub schema: SchemaRef,
    pub(super) totals: Totals,
    /// May go on with the files of later versions.
    pub(super) files: Files,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Totals {
    files: u32,
    rows: u64,
    segments: u64,
    bytes: u64,
}

/// Every group but the last is full.
#[derive(Clone, Debug, Default)]
pub(super) struct Files(Arc<[Arc<Group>]>);

#[derive(Debug)]
struct Group {
    entries: Vec<FileEntry>,
    /// For each column, one zone per file.
    columns: Vec<Zones>,
}

impl Snapshot {
    pub fn file_count(&self) -> u32 {
        self.totals.files
    }

    /// Files are numbered from 0 in the order of the log. `number` is below [`Self::file_count`].
    pub fn file(&self, number: u32) -> &FileEntry {
        let number = number as usize;
        &self.files.0[number / GROUP_FILES].entries[number % GROUP_FILES]
    }

    pub fn rows(&self) -> u64 {
        self.totals.rows
    }

    pub fn segments(&self) -> u64 {
        self.totals.segments
    }

    pub fn bytes(&self) -> u64 {
        self.totals.bytes
    }

    /// The files in which a row may match, going by their min and max.
    pub fn prune(&self, predicate: &Predicate) -> RoaringBitmap {
        let firsts = (0..self.file_count()).step_by(GROUP_FILES);
        let kept = firsts.zip(self.files.0.iter()).flat_map(|(first, group)| {
            let count = GROUP_FILES.min((self.file_count() - first) as usize);
            let statistics = |column: usize| &group.columns[column];
            let verdict =
                predicate
                    .judge(&(0..count), first_bits(count), &statistics, &mut |_, _, mask| mask);
            set_bits(verdict.some).map(move |bit| first + bit as u32)
        });
        kept.collect()
    }
}

impl Totals {
    /// `None` if a total would overflow.
    pub fn with(self, file: &FileEntry) -> Option<Self> {
        Some(Self {
            files: self.files.checked_add(1)?,
            rows: self.rows.checked_add(file.rows)?,
            segments: self.segments.checked_add(file.segments)?,
            bytes: self.bytes.checked_add(file.bytes)?,
        })
    }
}

impl Files {
    /// Shares all full groups with `self`. The bounds of the `added` files suit `kinds`.
    pub fn with(&self, kinds: &[Kind], mut added: &[&NewFile]) -> Self {
        let mut groups = self.0.to_vec();
        while !added.is_empty() {
            let open = groups.pop_if(|last| last.entries.len() < GROUP_FILES);
            let mut entries = open.as_ref().map_or_else(Vec::new, |open| open.entries.clone());
            let (new, rest) = added.split_at(added.len().min(GROUP_FILES - entries.len()));
            entries.extend(new.iter().map(|new| new.file.clone()));
            let zones = |(column, &kind): (usize, &Kind)| {
                let old = open.iter().flat_map(|open| open.columns[column].iter());
                Zones::new(kind, old.chain(new.iter().map(|new| new.bounds[column].zone())))
            };
            let columns = kinds.iter().enumerate().map(zones).collect();
            groups.push(Arc::new(Group { entries, columns }));
            added = rest;
        }
        Self(groups.into())
    }
}
