//! Reads and writes a table's commits.
//!
//! A checkpoint is a copy of an aligned run of 32, 1,024 or more commits in one object. Reading a
//! log of n commits therefore takes O(log n) requests and no listing, and each commit is copied
//! O(log n) times. Checkpoints are only a short cut: one that is missing or damaged is passed over.

use std::sync::Arc;

use object_store::path::Path;

use super::{
    record::Record,
    store::{Store, checkpoint_file, commit_file},
};
use crate::{Error, Result};

/// The commits in a checkpoint. Each size is a multiple of the one before.
const CHECKPOINT_SIZES: [u64; 4] = [1 << 5, 1 << 10, 1 << 15, 1 << 20];

#[derive(Clone)]
pub(super) struct Log {
    pub store: Arc<Store>,
    pub table: String,
}

impl Log {
    /// The commits from `first` to the end of the log.
    pub async fn read_from(&self, first: u64) -> Result<Vec<Record>> {
        let records = self.read(first, u64::MAX).await?;
        // A lost commit must not pass for the end of the log. A commit is written only after the
        // one before it, so if that is still missing once its successor is seen, it was lost.
        let end = first + records.len() as u64;
        if self.has(end + 1).await? && !self.has(end).await? {
            return Err(self.damage(end, "it is missing"));
        }
        Ok(records)
    }

    async fn has(&self, number: u64) -> Result<bool> {
        Ok(self.store.read(&commit_file(&self.table, number)).await?.is_some())
    }

    pub async fn get(&self, number: u64) -> Result<Option<Record>> {
        let found = self.fetch(&commit_file(&self.table, number), number, 1).await?;
        Ok(found.and_then(|mut records| records.pop()))
    }

    async fn read(&self, first: u64, end: u64) -> Result<Vec<Record>> {
        let (mut records, mut next) = (Vec::new(), first);
        while next < end {
            match self.checkpoint_at(next, end).await {
                Some(run) => records.extend(run),
                None => match self.get(next).await? {
                    Some(record) => records.push(record),
                    None => break,
                },
            }
            next = first + records.len() as u64;
        }
        Ok(records)
    }

    /// The longest sound checkpoint that starts at `first` and stops by `end`.
    async fn checkpoint_at(&self, first: u64, end: u64) -> Option<Vec<Record>> {
        for count in CHECKPOINT_SIZES.into_iter().rev() {
            if first.is_multiple_of(count) && first + count <= end {
                let path = checkpoint_file(&self.table, first, count);
                if let Ok(Some(records)) = self.fetch(&path, first, count).await {
                    return Some(records);
                }
            }
        }
        None
    }

    async fn fetch(&self, path: &Path, first: u64, count: u64) -> Result<Option<Vec<Record>>> {
        let Some(bytes) = self.store.read(path).await? else { return Ok(None) };
        let parse = move || {
            let lines = bytes.split_inclusive(|&byte| byte == b'\n');
            let records = lines.map(Record::decode).collect::<Result<Vec<_>, _>>()?;
            let is_whole = records.iter().map(|record| record.number).eq(first..first + count);
            if is_whole { Ok(records) } else { Err("it is empty or out of place".to_owned()) }
        };
        let parsed = tokio::task::spawn_blocking(parse).await?;
        parsed.map(Some).map_err(|cause| damaged(path, &cause))
    }

    /// Says whether the commit was written, which it is not if another took its number first.
    pub async fn append(&self, record: &Record) -> Result<bool> {
        let path = commit_file(&self.table, record.number);
        let is_written = self.store.create(&path, record.encode()?.into()).await?;
        let end = record.number + 1;
        if is_written && end.is_multiple_of(CHECKPOINT_SIZES[0]) {
            // Nobody waits for this. If it fails, the next larger checkpoint covers the gap.
            tokio::spawn(self.clone().write_checkpoints(end));
        }
        Ok(is_written)
    }

    async fn write_checkpoints(self, end: u64) -> Result<()> {
        for count in CHECKPOINT_SIZES.into_iter().filter(|&count| end.is_multiple_of(count)) {
            let records = self.read(end - count, end).await?;
            let encode = move || records.iter().map(Record::encode).collect::<Result<Vec<_>>>();
            let lines = tokio::task::spawn_blocking(encode).await??;
            let path = checkpoint_file(&self.table, end - count, count);
            self.store.create(&path, lines.concat().into()).await?;
        }
        Ok(())
    }

    pub fn damage(&self, number: u64, cause: &str) -> Error {
        damaged(&commit_file(&self.table, number), cause)
    }
}

fn damaged(path: &Path, cause: &str) -> Error {
    Error::DataLoss(format!("the commit {path} cannot be read: {cause}"))
}
