//! Files that are in the store but in no commit.

use std::{mem, sync::Arc};

use tokio::runtime::Handle;
use uuid::Uuid;

use super::{
    record::{Bounds, FileEntry, NewFile},
    store::{Store, data_file},
};
use crate::{Error, Result};

pub(super) const FILE_SUFFIX: &str = ".seg";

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
}

impl Staged {
    pub(super) fn new(store: Arc<Store>, table_id: &str) -> Result<Self> {
        if !is_id(table_id) {
            return Err(Error::Invalid("the table id is malformed".into()));
        }
        Ok(Self { store, table_id: table_id.to_owned(), files: Vec::new() })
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
        if self.files.is_empty() {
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
