//! Files that are in the store but in no commit.

use std::{
    mem,
    sync::Arc,
    time::{Duration, SystemTime},
};

use tokio::runtime::Handle;
use uuid::Uuid;

use super::{
    file::{Bounds, FileEntry, NewFile},
    paths::{FILE_SUFFIX, data_file},
    store::Store,
};
use crate::{Error, Result};

/// Older files cannot be committed, so the log need not remember for ever which it condemned.
pub(super) const LONGEST_STAGING: Duration = Duration::from_hours(7 * 24);

pub(super) fn new_id() -> String {
    Uuid::new_v4().to_string()
}

pub(super) fn is_id(text: &str) -> bool {
    Uuid::try_parse(text).is_ok()
}

/// Deletes its files when dropped, so a load that fails leaves nothing behind. That needs no
/// condemning commit, since only the owner could have committed them.
pub struct Staged {
    store: Arc<Store>,
    pub(super) table_id: String,
    pub(super) files: Vec<NewFile>,
    /// The files may be in the log, so they must not be deleted.
    pub(super) is_released: bool,
    began: SystemTime,
}

impl Staged {
    pub(super) fn new(store: Arc<Store>, table_id: &str) -> Result<Self> {
        if !is_id(table_id) {
            return Err(Error::Invalid("the table id is malformed".into()));
        }
        let (table_id, began) = (table_id.to_owned(), SystemTime::now());
        Ok(Self { store, table_id, files: Vec::new(), is_released: false, began })
    }

    /// An empty set for the same table.
    pub(super) fn emptied(&self) -> Self {
        let (store, table_id) = (self.store.clone(), self.table_id.clone());
        Self { store, table_id, files: Vec::new(), is_released: false, began: self.began }
    }

    /// Takes the files from position `at` on.
    pub fn split_off(&mut self, at: usize) -> Self {
        let mut rest = self.emptied();
        rest.files = self.files.split_off(at);
        rest
    }

    pub(super) fn is_too_old(&self) -> bool {
        self.began.elapsed().is_ok_and(|age| age > LONGEST_STAGING)
    }

    pub fn files(&self) -> impl Iterator<Item = &FileEntry> {
        self.files.iter().map(|new| &new.file)
    }

    /// Writes a segment file durably, under a new name.
    pub async fn write(
        &mut self,
        contents: Vec<u8>,
        rows: u64,
        segments: u64,
        bounds: Vec<Bounds>,
    ) -> Result<()> {
        let name = new_id() + FILE_SUFFIX;
        let path = data_file(&self.table_id, &name);
        // Listed first, since a write that fails may still have left the file.
        let file = FileEntry { name, rows, segments, bytes: contents.len() as u64 };
        self.files.push(NewFile { file, bounds });
        let is_written = self.store.create(&path, contents.into()).await?;
        if is_written { Ok(()) } else { Err(Error::Unavailable(format!("cannot create {path}"))) }
    }

    pub fn append(&mut self, mut other: Self) {
        self.files.append(&mut other.files);
        self.began = self.began.min(other.began);
    }

    /// Gives the files up, in the form that another process can [`Self::adopt`].
    pub fn hand_over(mut self) -> Result<Vec<u8>> {
        let files = mem::take(&mut self.files);
        serde_json::to_vec(&files).map_err(|error| Error::Internal(error.to_string()))
    }

    pub fn adopt(&mut self, handed_over: &[u8]) -> Result<()> {
        let files: Vec<NewFile> = serde_json::from_slice(handed_over)
            .map_err(|error| Error::Internal(format!("a list of files is malformed: {error}")))?;
        self.files.extend(files);
        Ok(())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let Ok(runtime) = Handle::try_current() else { return };
        if self.is_released || self.files.is_empty() {
            return;
        }
        let paths: Vec<_> =
            self.files().map(|file| data_file(&self.table_id, &file.name)).collect();
        let store = self.store.clone();
        runtime.spawn(async move {
            for path in paths {
                // What cannot be deleted now is collected later.
                drop(store.delete(&path).await);
            }
        });
    }
}
